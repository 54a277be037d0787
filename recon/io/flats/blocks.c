#include "recon/io/flats/blocks.h"

#include <math.h>
#include <stdlib.h>

#include "hal/base.h"
#include "recon/io/readers/stack_pass.h"

/* Pixels along a block's side, where the frame has that many. Fewer would leave too much noise. */
enum { LEAST_SIDE = 2 };

typedef struct measuring {
  const int64_t *size;
  cone_io_blocks *blocks;
} measuring;

static void measure_block(const float *pixels, const int64_t size[2], int block,
                          cone_io_blocks *blocks) {
  const int64_t across = block % blocks->size[0], down = block / blocks->size[0];
  const int64_t left = across * size[0] / blocks->size[0];
  const int64_t right = (across + 1) * size[0] / blocks->size[0];
  double sums[2] = {0, 0}, counts[2] = {0, 0};
  for (int64_t j = down * size[1] / blocks->size[1]; j < (down + 1) * size[1] / blocks->size[1];
       ++j) {
    for (int64_t i = left; i < right; ++i) {
      const float pixel = pixels[j * size[0] + i];
      sums[(i + j) & 1] += isfinite(pixel) ? pixel : 0;
      counts[(i + j) & 1] += isfinite(pixel) != 0;
    }
  }
  blocks->means[block] = (sums[0] + sums[1]) / fmax(counts[0] + counts[1], 1);
  blocks->noise[block] = (sums[0] / fmax(counts[0], 1) - sums[1] / fmax(counts[1], 1)) / 2;
}

static cone_status measure_frame(void *user, int64_t index, int64_t view, float *pixels,
                                 cone_error *error) {
  (void)view, (void)error;
  const measuring *work = user;
  cone_io_blocks *blocks = &work->blocks[index];
  for (int axis = 0; axis < 2; ++axis) {
    blocks->size[axis] =
        (int)cone_max(cone_min(work->size[axis] / LEAST_SIDE, CONE_IO_BLOCKS_A_SIDE), 1);
  }
  blocks->count = blocks->size[0] * blocks->size[1];
  for (int block = 0; block < blocks->count; ++block) {
    measure_block(pixels, work->size, block, blocks);
  }
  return CONE_OK;
}

cone_status cone_io_measure_blocks(const cone_io_stack *frames, int64_t first, int64_t count,
                                   cone_io_blocks *blocks, cone_error *error) {
  const cone_io_stack_pass pass = {.measure = measure_frame,
                                   .user = &(measuring){frames->detector.size, blocks},
                                   .first = first,
                                   .count = count,
                                   .is_consecutive = 1};
  return cone_io_run_pass(frames, &pass, error);
}

double cone_io_brightest_block(const cone_io_blocks *blocks) {
  double brightest = -INFINITY;
  for (int block = 0; block < blocks->count; ++block) {
    brightest = fmax(brightest, blocks->means[block]);
  }
  return brightest;
}

static int compare_doubles(const void *left, const void *right) {
  const double a = *(const double *)left, b = *(const double *)right;
  return (a > b) - (a < b);
}

double cone_io_median(double *values, int64_t count) {
  qsort(values, (size_t)count, sizeof *values, compare_doubles);
  return values[count / 2];
}
