#include "hal/cpu/store.h"

#include <string.h>

#include "hal/base.h"

cpu_layout cone_hal_cpu_layout(int32_t columns, hal_range band) {
  cpu_layout layout = {.columns = columns, .band = band};
  layout.rows = (int32_t)cone_round_up(band.count, CPU_BLOCK_ROWS);
  /* An odd number of cache lines spreads neighbouring columns over all sets of the cache. */
  layout.plane_pitch = (layout.rows / 2 + CPU_PLANE_MARGIN) | CPU_MOST_LANES;
  layout.column_pitch = 2 * layout.plane_pitch;
  layout.view_pitch =
      CPU_PLANE_MARGIN + (int64_t)(columns + 2 * CPU_SIDE_COLUMNS) * layout.column_pitch;
  return layout;
}

cpu_window cone_hal_cpu_window(const cpu_store *store, int64_t view, hal_range columns,
                               hal_range rows) {
  const int32_t first = rows.first / CPU_BLOCK_ROWS * (CPU_BLOCK_ROWS / 2);
  const int64_t offset = (int64_t)columns.first * store->layout.column_pitch + first;
  return (cpu_window){cone_hal_cpu_view(store, view) + offset,
                      (rows.first + rows.count + 1) / 2 - first, 2 * columns.count};
}

typedef struct store_job {
  const cpu_store *store;
  const cpu_device *device;
  const float *plain;
} store_job;

static cone_status write_border(void *user, int64_t index, int32_t worker, cone_error *error) {
  (void)worker;
  const store_job *job = user;
  CONE_TRY(cone_hal_cpu_poll(job->device, error));
  const cpu_layout *layout = &job->store->layout;
  const int64_t view = job->store->bordered_views + index;
  float *from = job->store->memory + view * layout->view_pitch;
  float *const end = from + layout->view_pitch;
  for (int64_t plane = 0; plane < 2 * (int64_t)layout->columns; ++plane) {
    float *const start = cone_hal_cpu_view(job->store, view) + plane * layout->plane_pitch;
    memset(from, 0, (size_t)(start - from) * sizeof *from);
    from = start + layout->rows / 2;
  }
  memset(from, 0, (size_t)(end - from) * sizeof *from);
  return CONE_OK;
}

cone_status cone_hal_cpu_store_prepare(cpu_store *store, cpu_device *device, const hal_batch *batch,
                                       cone_error *error) {
  const cpu_layout layout = cone_hal_cpu_layout(store->layout.columns, batch->rows);
  if (layout.rows != store->layout.rows) {
    store->bordered_views = 0;
  }
  store->layout = layout;
  if (batch->view_count > store->bordered_views) {
    store_job job = {store, device, NULL};
    CONE_TRY(cone_hal_pool_run(device->pool, batch->view_count - store->bordered_views,
                               write_border, &job, error));
    store->bordered_views = batch->view_count;
  }
  return CONE_OK;
}

static cone_status load_block(void *user, int64_t index, int32_t worker, cone_error *error) {
  (void)worker;
  const store_job *job = user;
  CONE_TRY(cone_hal_cpu_poll(job->device, error));
  const cpu_layout *layout = &job->store->layout;
  const int32_t blocks = layout->rows / CPU_BLOCK_ROWS;
  const int32_t first = (int32_t)(index % blocks) * CPU_BLOCK_ROWS;
  const float *from = job->plain + index / blocks * layout->band.count * layout->columns;
  float *to = cone_hal_cpu_view(job->store, index / blocks);
  for (int64_t i = 0; i < layout->columns; ++i) {
    for (int32_t row = first; row < first + CPU_BLOCK_ROWS; ++row) {
      to[i * layout->column_pitch + cone_hal_cpu_row_offset(layout, row)] =
          row < layout->band.count ? from[(int64_t)row * layout->columns + i] : 0;
    }
  }
  return CONE_OK;
}

cone_status cone_hal_cpu_store_load(cpu_store *store, cpu_device *device, const hal_batch *batch,
                                    const float *plain, cone_error *error) {
  CONE_TRY(cone_hal_cpu_store_prepare(store, device, batch, error));
  store_job job = {store, device, plain};
  const int64_t blocks = (int64_t)batch->view_count * (store->layout.rows / CPU_BLOCK_ROWS);
  return cone_hal_pool_run(device->pool, blocks, load_block, &job, error);
}
