/* The projector's stage on the CPU. Each task owns a part of the output, and the parts do not
 * depend on the number of threads, so neither do the sums. */
#include "hal/base.h"
#include "hal/cpu/device.h"
#include "hal/os/memory.h"
#include "hal/rays.h"

#include <string.h>

enum { BATCH_VIEWS = 64, LAYER_SLICES = 8 };

#define UPDATES_A_THREAD 1e7

typedef struct cpu_projector {
  cpu_device *device;
  hal_projector_setup setup;
} cpu_projector;

typedef struct task {
  const cpu_projector *projector;
  const hal_projection *job;
} task;

static cone_status advise(const hal_device *device, const hal_projector_setup *setup,
                          hal_advice *advice, cone_error *error) {
  if (setup->kernel && strcmp(setup->kernel, "portable") != 0) {
    return cone_error_set(error, CONE_UNSUPPORTED,
                          "the CPU's projector has no kernel \"%s\"; it has portable",
                          setup->kernel);
  }
  const int forward = setup->operation == CONE_OPERATOR_FORWARD;
  *advice = (hal_advice){.kernel = "portable",
                         .precision = CONE_PRECISION_SINGLE,
                         .slab_alignment = forward ? 1 : LAYER_SLICES,
                         .batch_views = forward ? CONE_MAX_GRID_SIZE : BATCH_VIEWS,
                         .updates_per_call = UPDATES_A_THREAD * device->options.threads};
  return CONE_OK;
}

static hal_needs needs(const hal_device *device, const hal_projector_setup *setup) {
  (void)device, (void)setup;
  return (hal_needs){sizeof(cpu_projector), 0};
}

static cone_status create(hal_device *device, const hal_projector_setup *setup,
                          hal_projector **projector, cone_error *error) {
  cpu_projector *made = cone_hal_allocate(&device->options.allocator, sizeof *made, error);
  *projector = (hal_projector *)made;
  if (!made) {
    return CONE_OUT_OF_MEMORY;
  }
  *made = (cpu_projector){(cpu_device *)device, *setup};
  return CONE_OK;
}

static void destroy(hal_projector *projector) {
  if (projector) {
    cone_hal_release(&((cpu_projector *)projector)->device->base.options.allocator, projector);
  }
}

/* Sums the block's voxels along a ray. If `spreads`, it adds `value` to them instead. */
static inline float walk(const hal_beam *beam, const hal_rays *rays, const hal_ray *ray,
                         const hal_block *block, int spreads, float value) {
  const double *d = ray->direction;
  const int m = cone_hal_main_axis(beam, (float)d[0], (float)d[1], (float)d[2]);
  const int axes[2] = {(m + 1) % 3, (m + 2) % 3};
  const double at = ray->pixel[m] - block->first[m];
  const double ends[2] = {at + (rays->reach[0] - 1) * d[m], at + (rays->reach[1] - 1) * d[m]};
  const double from = fmin(ends[0], ends[1]), to = fmax(ends[0], ends[1]);
  double first = fmax(from - 0.5, 0), last = fmin(to + 0.5, block->size[m] - 1);
  double start[2], slope[2];
  for (int n = 0; n < 2; ++n) {
    slope[n] = d[axes[n]] / d[m];
    start[n] = ray->pixel[axes[n]] - block->first[axes[n]] - at * slope[n];
    const double a = (-1 - start[n]) / slope[n], b = (block->size[axes[n]] - start[n]) / slope[n];
    first = fmax(first, fmin(a, b));
    last = fmin(last, fmax(a, b));
  }
  float sum = 0;
  for (int32_t k = first <= last ? (int32_t)ceil(first) : INT32_MAX; k <= last; ++k) {
    const double p = start[0] + k * slope[0], q = start[1] + k * slope[1];
    const int32_t cell[2] = {(int32_t)(p + 1) - 1, (int32_t)(q + 1) - 1};
    const float right = (float)(p - cell[0]), down = (float)(q - cell[1]);
    const float share =
        k - 0.5 >= from && k + 0.5 <= to ? 1 : (float)(fmin(k + 0.5, to) - fmax(k - 0.5, from));
    for (int corner = 0; corner < 4; ++corner) {
      const int32_t a = cell[0] + corner % 2, b = cell[1] + corner / 2;
      if (a >= 0 && a < block->size[axes[0]] && b >= 0 && b < block->size[axes[1]]) {
        float *voxel = block->data + k * block->stride[m] + a * block->stride[axes[0]] +
                       b * block->stride[axes[1]];
        const float weight =
            share * (corner % 2 ? right : 1 - right) * (corner / 2 ? down : 1 - down);
        if (spreads) {
          *voxel += weight * value;
        } else {
          sum += weight * *voxel;
        }
      }
    }
  }
  return sum;
}

static cone_status project_row(void *user, int64_t index, int32_t worker, cone_error *error) {
  (void)worker;
  const task *self = user;
  const hal_beam *beam = &self->projector->setup.beam;
  const hal_projection *job = self->job;
  const int32_t j = (int32_t)(index % beam->rows), view = (int32_t)(index / beam->rows);
  for (int32_t i = 0; i < beam->columns; ++i) {
    const hal_ray ray = cone_hal_ray(beam, &job->rays[view], i, j);
    float *pixel = cone_hal_element(&job->pixels, i, j, view);
    *pixel =
        (job->overwrite ? 0 : *pixel) +
        cone_hal_step_length(beam, &ray) * walk(beam, &job->rays[view], &ray, &job->voxels, 0, 0);
  }
  return cone_hal_cpu_poll(self->projector->device, error);
}

static cone_status load_view(void *user, int64_t view, int32_t worker, cone_error *error) {
  (void)worker;
  const task *self = user;
  const hal_projector_setup *setup = &self->projector->setup;
  const hal_block *pixels = &self->job->pixels;
  float *to = self->job->loaded + view * pixels->size[0] * pixels->size[1];
  for (int32_t row = 0; row < pixels->size[1]; ++row) {
    for (int32_t i = 0; i < pixels->size[0]; ++i) {
      *to++ = *cone_hal_element(pixels, i, row, (int32_t)view) *
              cone_hal_pixel_weight(&setup->beam, &self->job->rays[view], setup->operation, i,
                                    pixels->first[1] + row);
    }
  }
  return cone_hal_cpu_poll(self->projector->device, error);
}

static void spread_view(const hal_beam *beam, const hal_rays *rays, const float *view,
                        hal_range rows, const hal_block *layer) {
  const hal_shadow shadow = cone_hal_shadow(beam, rays, layer->first, layer->size, 1, 0);
  const int64_t end = cone_min(shadow.rows.first + shadow.rows.count, rows.first + rows.count);
  for (int64_t j = cone_max(shadow.rows.first, rows.first); j < end; ++j) {
    for (int32_t i = shadow.columns.first; i < shadow.columns.first + shadow.columns.count; ++i) {
      const hal_ray ray = cone_hal_ray(beam, rays, i, (double)j);
      (void)walk(beam, rays, &ray, layer, 1, view[(j - rows.first) * beam->columns + i]);
    }
  }
}

static void sample_view(const hal_projector_setup *setup, const hal_rays *rays, const float *view,
                        hal_range rows, const hal_block *layer) {
  for (int32_t z = 0; z < layer->size[2]; ++z) {
    for (int32_t y = 0; y < layer->size[1]; ++y) {
      for (int32_t x = 0; x < layer->size[0]; ++x) {
        *cone_hal_element(layer, x, y, z) += cone_hal_voxel_sample(
            &setup->beam, rays, setup->operation == CONE_OPERATOR_VOXEL,
            cone_hal_homogeneous(rays, x, y, layer->first[2] + z), view, rows);
      }
    }
  }
}

static cone_status backproject_layer(void *user, int64_t index, int32_t worker, cone_error *error) {
  (void)worker;
  const task *self = user;
  const hal_projector_setup *setup = &self->projector->setup;
  const hal_projection *job = self->job;
  hal_block layer = job->voxels;
  layer.data += index * LAYER_SLICES * layer.stride[2];
  layer.first[2] += (int32_t)index * LAYER_SLICES;
  layer.size[2] = (int32_t)cone_min(layer.size[2] - index * LAYER_SLICES, LAYER_SLICES);
  for (int32_t z = 0; job->overwrite && z < layer.size[2]; ++z) {
    for (int32_t y = 0; y < layer.size[1]; ++y) {
      for (int32_t x = 0; x < layer.size[0]; ++x) {
        *cone_hal_element(&layer, x, y, z) = 0;
      }
    }
  }
  const hal_range rows = {job->pixels.first[1], job->pixels.size[1]};
  for (int64_t k = 0; k < job->pixels.size[2]; ++k) {
    CONE_TRY(cone_hal_cpu_poll(self->projector->device, error));
    const float *view = job->loaded + k * rows.count * setup->beam.columns;
    if (setup->operation == CONE_OPERATOR_TRANSPOSE) {
      spread_view(&setup->beam, &job->rays[k], view, rows, &layer);
    } else {
      sample_view(setup, &job->rays[k], view, rows, &layer);
    }
  }
  return CONE_OK;
}

static cone_status load(hal_projector *projector, const hal_projection *job, cone_error *error) {
  task all = {(cpu_projector *)projector, job};
  return all.projector->setup.operation == CONE_OPERATOR_FORWARD
             ? CONE_OK
             : cone_hal_pool_run(all.projector->device->pool, job->pixels.size[2], load_view, &all,
                                 error);
}

static cone_status run(hal_projector *projector, const hal_projection *job, cone_error *error) {
  task all = {(cpu_projector *)projector, job};
  hal_pool *pool = all.projector->device->pool;
  if (all.projector->setup.operation == CONE_OPERATOR_FORWARD) {
    return cone_hal_pool_run(pool, (int64_t)job->pixels.size[1] * job->pixels.size[2], project_row,
                             &all, error);
  }
  return cone_hal_pool_run(pool, cone_divide_up(job->voxels.size[2], LAYER_SLICES),
                           backproject_layer, &all, error);
}

const hal_project_stage cone_hal_cpu_project = {.advise = advise,
                                                .needs = needs,
                                                .create = create,
                                                .destroy = destroy,
                                                .load = load,
                                                .run = run};
