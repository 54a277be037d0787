/* The transpose of FDK on the CPU. It has no state, so the device stands for the stage. */
#include "hal/transpose.h"

#include <string.h>

#include "hal/base.h"
#include "hal/cpu/device.h"

typedef struct task {
  const cpu_device *device;
  const hal_transposition *job;
} task;

static cone_status create(hal_device *device, hal_transposer **stage, cone_error *error) {
  (void)error;
  *stage = (hal_transposer *)device;
  return CONE_OK;
}

static void destroy(hal_transposer *stage) {
  (void)stage;
}

static void splat_line(const hal_transposition *job, int32_t view, int32_t y, int32_t z) {
  const int32_t *first = job->voxels.first;
  const int32_t columns = job->columns, rows = job->pixels.size[1];
  const int64_t pitch = cone_hal_transpose_pitch(job);
  const double *m = job->views[view].matrix;
  float *pixels = cone_hal_transposed_row(job, HAL_SPLAT, view, 0);
  double start[3];
  for (int64_t n = 0; n < 3; ++n) {
    const double *row = m + 4 * n;
    start[n] = row[0] * first[0] + row[1] * (first[1] + y) + row[2] * (first[2] + z) + row[3];
  }
  for (int32_t x = 0; x < job->voxels.size[0]; ++x) {
    const double inverse = 1 / (start[2] + m[8] * x);
    const double i = (start[0] + m[0] * x) * inverse, j = (start[1] + m[4] * x) * inverse;
    if (!(i > -1 && i < columns && j > -1 && j < rows)) {
      continue;
    }
    const int32_t column = (int32_t)(i + 1) - 1, row = (int32_t)(j + 1) - 1;
    const float value = cone_hal_masked_voxel(job, x, y, z) * (float)(inverse * inverse);
    const float right = (float)(i - column), lower = value * (float)(j - row);
#pragma GCC unroll 4
    for (int corner = 0; corner < 4; ++corner) {
      const int32_t a = column + corner % 2, b = row + corner / 2;
      if (a >= 0 && a < columns && b >= 0 && b < rows) {
        pixels[b * pitch + a] +=
            (corner / 2 ? lower : value - lower) * (corner % 2 ? right : 1 - right);
      }
    }
  }
}

/* One thread has the whole view, so the voxels can add to their pixels. That is several times less
 * work than cone_hal_splat's search for each pixel's voxels. */
static cone_status splat_view(void *user, int64_t view, int32_t worker, cone_error *error) {
  (void)worker;
  const task *self = user;
  const hal_transposition *job = self->job;
  memset(cone_hal_transposed_row(job, HAL_SPLAT, (int32_t)view, 0) - job->padding, 0,
         (size_t)(cone_hal_transpose_pitch(job) * job->pixels.size[1]) * sizeof(float));
  for (int32_t z = 0; z < job->voxels.size[2]; ++z) {
    CONE_TRY(cone_hal_cpu_poll(self->device, error));
    for (int32_t y = 0; y < job->voxels.size[1]; ++y) {
      splat_line(job, (int32_t)view, y, z);
    }
  }
  return CONE_OK;
}

static cone_status step_row(void *user, int64_t line, int32_t worker, cone_error *error) {
  (void)worker;
  const task *self = user;
  const hal_range columns = cone_hal_transposed_columns(self->job);
  const int32_t rows = self->job->pixels.size[1];
  for (int32_t i = columns.first; i < columns.first + columns.count; ++i) {
    cone_hal_transpose_pixel(self->job, (int32_t)(line / rows), i, (int32_t)(line % rows));
  }
  return cone_hal_cpu_poll(self->device, error);
}

static cone_status run(hal_transposer *stage, const hal_transposition *job, cone_error *error) {
  task all = {(const cpu_device *)stage, job};
  const int64_t views = job->pixels.size[2];
  return job->step == HAL_SPLAT
             ? cone_hal_pool_run(all.device->pool, views, splat_view, &all, error)
             : cone_hal_pool_run(all.device->pool, views * job->pixels.size[1], step_row, &all,
                                 error);
}

const hal_transpose_stage cone_hal_cpu_transpose = {
    .create = create, .destroy = destroy, .run = run};
