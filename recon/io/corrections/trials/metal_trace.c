#include "recon/io/corrections/trials/metal_trace.h"

#include <math.h>
#include <stdlib.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/base/corrector.h"
#include "recon/io/files/files.h"

/* A bridge rests on the mean of so many pixels at each end, or their noise would become streaks. */
enum { END_PIXELS = 3 };

/* The ratio beside the trace, from `first` on in the direction `step`; NaN past the row's end. */
static float ratio_beside(const float *row, const float *prior, int64_t columns, float floor,
                          int64_t first, int64_t step) {
  float sum = 0;
  int count = 0;
  for (int64_t i = first; count < END_PIXELS && i >= 0 && i < columns && prior[i] > 0; i += step) {
    sum += (row[i] + floor) / prior[i];
    ++count;
  }
  return count ? sum / (float)count : NAN;
}

void cone_bridge_trace(float *row, const float *prior, int64_t columns, float floor) {
  for (int64_t start = 0, end = 0; start < columns; start = ++end) {
    while (end < columns && prior[end] < 0) {
      ++end;
    }
    if (end == start) {
      continue;
    }
    float left = ratio_beside(row, prior, columns, floor, start - 1, -1);
    float right = ratio_beside(row, prior, columns, floor, end, 1);
    left = !isnan(left) ? left : !isnan(right) ? right : 1;
    right = !isnan(right) ? right : left;
    for (int64_t i = start; i < end; ++i) {
      const float share = (float)(i - start + 1) / (float)(end - start + 1);
      row[i] = (left + share * (right - left)) * -prior[i] - floor;
    }
  }
}

typedef struct bridging {
  cone_io_stack inner;
  cone_corrector corrector;
  cone_metal_trace *trace;
  cone_allocator allocator; /* of the trace */
} bridging;

/* The two binned pixels about pixel `index`, within the first `count`, and the second's share. */
static float find_neighbours(int64_t index, int64_t factor, int64_t count, int64_t pair[2]) {
  const float place =
      fminf(fmaxf(((float)index + 0.5F) / (float)factor - 0.5F, 0), (float)count - 1);
  pair[0] = (int64_t)place;
  pair[1] = cone_min(pair[0] + 1, count - 1);
  return place - (float)pair[0];
}

/* Interpolates one row of the prior at the scan's own pixels. */
static void enlarge_row(const cone_metal_trace *trace, int64_t view, int64_t row, int64_t columns,
                        float *prior) {
  int64_t rows[2], pair[2];
  const float lower = find_neighbours(row - trace->first_row * trace->factors[1], trace->factors[1],
                                      trace->rows, rows);
  const float *above = trace->priors + (view * trace->rows + rows[0]) * trace->columns;
  const float *below = trace->priors + (view * trace->rows + rows[1]) * trace->columns;
  for (int64_t column = 0; column < columns; ++column) {
    const float right = find_neighbours(column, trace->factors[0], trace->columns, pair);
    const float size =
        (1 - lower) * ((1 - right) * fabsf(above[pair[0]]) + right * fabsf(above[pair[1]])) +
        lower * ((1 - right) * fabsf(below[pair[0]]) + right * fabsf(below[pair[1]]));
    prior[column] = copysignf(size, (lower < 0.5F ? above : below)[pair[right >= 0.5F]]);
  }
}

/* Rows that the binning left over belong to the last binned one. */
static int crosses_trace(const bridging *work, int64_t row) {
  const cone_metal_trace *trace = work->trace;
  const int64_t binned =
      cone_min(row / trace->factors[1], work->corrector.hal.rows / trace->factors[1] - 1);
  return binned >= trace->first_row && binned < trace->first_row + trace->rows;
}

static cone_status read_bridged(void *user, const cone_region *region, void *pixels,
                                cone_error *error) {
  const bridging *work = user;
  const cone_corrector *corrector = &work->corrector;
  const int across = corrector->turned, along = 1 - across;
  const int64_t columns = corrector->hal.columns, view = region->first[2];
  const hal_range rows = {(int32_t)region->first[along], (int32_t)region->size[along]};
  const int64_t read_rows = cone_corrector_widen(corrector, rows, corrector->halo).count;
  float *lines = cone_hal_allocate(&work->inner.allocator,
                                   (rows.count + read_rows) * columns * sizeof *lines, error);
  if (!lines) {
    return CONE_OUT_OF_MEMORY;
  }
  float *scratch = lines + rows.count * columns;
  const cone_status status =
      cone_corrector_read(corrector, &work->inner.source, view, rows, scratch, lines, error);
  const int64_t strides[2] = {1, region->size[0]};
  for (int64_t row = 0; status == CONE_OK && row < rows.count; ++row) {
    float *line = lines + row * columns;
    if (crosses_trace(work, rows.first + row)) {
      enlarge_row(work->trace, view, rows.first + row, columns, scratch);
      cone_bridge_trace(line, scratch, columns, work->trace->floor);
    }
    for (int64_t column = 0; column < region->size[across]; ++column) {
      ((float *)pixels)[row * strides[along] + column * strides[across]] =
          line[region->first[across] + column];
    }
  }
  cone_hal_release(&work->inner.allocator, lines);
  return status;
}

static void close_bridging(void *user) {
  bridging *work = user;
  cone_io_stack_close(&work->inner);
  cone_corrector_close(&work->corrector);
  cone_hal_release(&work->allocator, work->trace);
  free(work);
}

cone_status cone_io_scan_bridge_trace(cone_io_scan *scan, cone_metal_trace *trace,
                                      cone_error *error) {
  cone_io_stack *stack = &scan->stack;
  bridging *work = malloc(sizeof *work);
  if (!work) {
    cone_io_scan_release(scan, trace);
    return cone_io_out_of_memory(error);
  }
  *work = (bridging){.inner = *stack, .trace = trace, .allocator = scan->allocator};
  stack->source.user = work;
  stack->source.read = read_bridged;
  stack->source.type = CONE_FLOAT32;
  stack->close = close_bridging;
  stack->open_beam = 0;
  stack->read_memory +=
      2 * stack->detector.size[0] * stack->detector.size[1] * (int64_t)sizeof(float);
  CONE_TRY(cone_corrector_open(&work->corrector, &scan->corrections, &stack->detector,
                               stack->view_count, trace->turned, &scan->allocator, error));
  scan->cache_bytes += work->corrector.bytes + trace->bytes;
  cone_io_scan_drop_corrections(scan);
  return CONE_OK;
}
