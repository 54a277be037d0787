/* The projector's stage on the CPU.
 *
 * A takes the volume a few bricks at a time: the threads pack those, and then share out the rays.
 * For the transpose each task owns a brick, and for the voxel-driven operators some lines of
 * voxels. The bricks follow from the blocks' sizes alone, so no sum depends on the number of
 * threads.
 */
#include <stdlib.h>
#include <string.h>

#include "hal/base.h"
#include "hal/cpu/device.h"
#include "hal/cpu/simd/variants.h"
#include "hal/os/memory.h"
#include "hal/rays.h"

/* Tuned on Zen 3, whose L2 cache of 512 KiB should hold most of a brick. */
enum {
  BATCH_VIEWS = 64,
  SUMMED_SIDE = 48, /* across z, of A's bricks */
  SPREAD_SIDE = 32, /* and of the transpose's */
  SLAB_ALIGNMENT = 16,
  BRICKS_A_THREAD = 4, /* that A packs at a time */
  TASKS_A_THREAD = 4,
  SAMPLED_VOXELS = 128, /* along x at a time */
  SAMPLED_LINES = 16    /* in a task */
};

typedef struct cpu_projector {
  cpu_device *device;
  hal_projector_setup setup;
  const cpu_kernels *kernels;
  int32_t sides[3]; /* of a whole brick */
  int64_t room;     /* bricks */
  float *bricks;
} cpu_projector;

typedef struct task {
  const cpu_projector *projector;
  const hal_projection *job;
  /* For A: the bricks that are packed, the shares that each view is cut into, and the tasks. */
  int64_t first_brick, brick_count;
  int64_t shares, tasks;
} task;

/* Bricks */

/* Bricks are as equal as can be. Returns how many a planned block has. */
static int64_t choose_sides(const hal_projector_setup *setup, int32_t sides[3]) {
  const int32_t across = setup->operation == CONE_OPERATOR_FORWARD ? SUMMED_SIDE : SPREAD_SIDE;
  int64_t count = 1;
  for (int m = 0; m < 3; ++m) {
    const int64_t parts = cone_divide_up(setup->planned[m], m < 2 ? across : CPU_BRICK_SIDE);
    sides[m] = (int32_t)cone_divide_up(setup->planned[m], parts);
    count *= parts;
  }
  return count;
}

static int64_t brick_floats(const int32_t size[3]) {
  return (int64_t)(size[0] + 2) * (size[1] + 2) * (size[2] + 2) + CPU_BRICK_TAIL;
}

static void clear_brick(const cpu_brick *brick) {
  memset(brick->data, 0, (size_t)brick_floats(brick->size) * sizeof(float));
}

static int64_t brick_count(const cpu_projector *projector, const hal_block *voxels) {
  int64_t count = 1;
  for (int m = 0; m < 3; ++m) {
    count *= cone_divide_up(voxels->size[m], projector->sides[m]);
  }
  return count;
}

/* Brick number `index` of the block, to be held at some place in the projector's room. */
static cpu_brick brick_at(const cpu_projector *projector, const hal_block *voxels, int64_t index,
                          int64_t place) {
  cpu_brick brick = {.data = projector->bricks + place * brick_floats(projector->sides)};
  for (int m = 0; m < 3; ++m) {
    const int64_t parts = cone_divide_up(voxels->size[m], projector->sides[m]);
    const int32_t offset = (int32_t)(index % parts) * projector->sides[m];
    brick.first[m] = voxels->first[m] + offset;
    brick.size[m] = (int32_t)cone_min(voxels->size[m] - offset, projector->sides[m]);
    index /= parts;
  }
  brick.stride[2] = 1;
  brick.stride[0] = brick.size[2] + 2;
  brick.stride[1] = brick.stride[0] * (brick.size[0] + 2);
  return brick;
}

/* The first voxel of the brick's row y, in the block. */
static float *row_in(const hal_block *voxels, const cpu_brick *brick, int32_t y) {
  return cone_hal_element(voxels, brick->first[0] - voxels->first[0],
                          brick->first[1] - voxels->first[1] + y,
                          brick->first[2] - voxels->first[2]);
}

/* The pixels of a view whose rays may meet the brick. Both counts are 0 if there are none. */
static cpu_sweep sweep_of(const cpu_projector *projector, const hal_rays *rays,
                          const hal_block *pixels, int32_t view, const cpu_brick *brick) {
  const hal_beam *beam = &projector->setup.beam;
  const hal_shadow shadow = cone_hal_shadow(beam, rays, brick->first, brick->size, 1, 0);
  const int64_t first = cone_max(shadow.rows.first, pixels->first[1]);
  const int64_t end =
      cone_min(shadow.rows.first + shadow.rows.count, pixels->first[1] + pixels->size[1]);
  if (first >= end) {
    return (cpu_sweep){.pixels = pixels->data};
  }
  return (cpu_sweep){.beam = beam,
                     .rays = rays,
                     .pixels = cone_hal_element(pixels, shadow.columns.first,
                                                (int32_t)first - pixels->first[1], view),
                     .stride = {pixels->stride[0], pixels->stride[1]},
                     .ranges = {shadow.columns, {(int32_t)first, (int32_t)(end - first)}},
                     .axis = 2 * (end - first) >= projector->kernels->lanes};
}

/* The life cycle */

/* The most bricks that are held at once. */
static int64_t room_of(const hal_device *device, const hal_projector_setup *setup) {
  const int64_t threads = device->options.threads;
  int32_t sides[3];
  const int64_t count = choose_sides(setup, sides);
  if (setup->operation == CONE_OPERATOR_FORWARD) {
    return threads > 1 ? cone_min(BRICKS_A_THREAD * threads, count) : 1;
  }
  return setup->operation == CONE_OPERATOR_TRANSPOSE ? threads : 0;
}

static int64_t bytes_of(const hal_device *device, const hal_projector_setup *setup) {
  int32_t sides[3];
  (void)choose_sides(setup, sides);
  return (int64_t)sizeof(cpu_projector) +
         room_of(device, setup) * brick_floats(sides) * (int64_t)sizeof(float);
}

/* The projector's kernels have the names of the instruction sets, with no suffix. */
static cone_status find_variant(const char *name, const cpu_variant **variant, cone_error *error) {
  if (name && strcmp(name, "avx512") != 0 && strcmp(name, "avx2") != 0 &&
      strcmp(name, "portable") != 0) {
    return cone_error_set(error, CONE_UNSUPPORTED,
                          "the CPU's projector has no kernel \"%s\"; its kernels are avx512, avx2 "
                          "and portable",
                          name);
  }
  return cone_hal_cpu_find_variant(name, variant, error);
}

static cone_status advise(const hal_device *device, const hal_projector_setup *setup,
                          hal_advice *advice, cone_error *error) {
  (void)device;
  const cpu_variant *variant = NULL;
  CONE_TRY(find_variant(setup->kernel, &variant, error));
  const int forward = setup->operation == CONE_OPERATOR_FORWARD;
  *advice = (hal_advice){.kernel = variant->name,
                         .precision = CONE_PRECISION_SINGLE,
                         .slab_alignment = forward ? 1 : SLAB_ALIGNMENT,
                         .batch_views = forward ? CONE_MAX_GRID_SIZE : BATCH_VIEWS};
  return CONE_OK;
}

static hal_needs needs(const hal_device *device, const hal_projector_setup *setup) {
  return (hal_needs){bytes_of(device, setup), 0};
}

static cone_status create(hal_device *device, const hal_projector_setup *setup,
                          hal_projector **projector, cone_error *error) {
  const cpu_variant *variant = NULL;
  *projector = NULL;
  CONE_TRY(find_variant(setup->kernel, &variant, error));
  cpu_projector *made =
      cone_hal_allocate(&device->options.allocator, (size_t)bytes_of(device, setup), error);
  if (!made) {
    return CONE_OUT_OF_MEMORY;
  }
  *made = (cpu_projector){.device = (cpu_device *)device,
                          .setup = *setup,
                          .kernels = variant->kernels(),
                          .room = room_of(device, setup),
                          .bricks = (float *)(made + 1)};
  (void)choose_sides(setup, made->sides);
  *projector = (hal_projector *)made;
  return CONE_OK;
}

static void destroy(hal_projector *projector) {
  if (projector) {
    cone_hal_release(&((cpu_projector *)projector)->device->base.options.allocator, projector);
  }
}

/* A */

static cone_status clear_view(void *user, int64_t view, int32_t worker, cone_error *error) {
  (void)worker;
  const task *self = user;
  const hal_block *pixels = &self->job->pixels;
  const int fast = llabs(pixels->stride[1]) < llabs(pixels->stride[0]);
  for (int64_t line = 0; line < pixels->size[!fast]; ++line) {
    float *to = cone_hal_element(pixels, 0, 0, (int32_t)view) + line * pixels->stride[!fast];
    for (int64_t k = 0; k < pixels->size[fast]; ++k) {
      to[k * pixels->stride[fast]] = 0;
    }
  }
  return cone_hal_cpu_poll(self->projector->device, error);
}

static cone_status pack_brick(void *user, int64_t place, int32_t worker, cone_error *error) {
  (void)worker, (void)error;
  const task *self = user;
  const hal_block *voxels = &self->job->voxels;
  const cpu_brick brick = brick_at(self->projector, voxels, self->first_brick + place, place);
  clear_brick(&brick);
  self->projector->kernels->fill_brick(row_in(voxels, &brick, 0), voxels->stride, &brick);
  return CONE_OK;
}

/* Share s of view k is number k * shares + s. It has whole vectors of the detector's columns, so
 * the packets are the same however many shares there are, and no two shares add to one pixel. */
static void project_share(const task *self, const cpu_brick *brick, int64_t number) {
  const cpu_projector *projector = self->projector;
  const int64_t lanes = projector->kernels->lanes;
  const int32_t view = (int32_t)(number / self->shares);
  cpu_sweep sweep = sweep_of(projector, &self->job->rays[view], &self->job->pixels, view, brick);
  hal_range *columns = &sweep.ranges[0];
  const int64_t width =
      cone_round_up(cone_divide_up(projector->setup.beam.columns, self->shares), lanes);
  const int64_t aligned = sweep.axis ? columns->first : columns->first / lanes * lanes;
  const int64_t first = cone_max(number % self->shares * width, aligned);
  const int64_t end =
      cone_min((number % self->shares + 1) * width, columns->first + columns->count);
  if (first < end) {
    sweep.pixels += (first - columns->first) * sweep.stride[0];
    *columns = (hal_range){(int32_t)first, (int32_t)(end - first)};
    projector->kernels->trace_sweep(&sweep, brick, 0);
  }
}

static cone_status project_shares(void *user, int64_t index, int32_t worker, cone_error *error) {
  (void)worker;
  const task *self = user;
  const int64_t all = self->job->pixels.size[2] * self->shares;
  for (int64_t place = 0; place < self->brick_count; ++place) {
    const cpu_brick brick =
        brick_at(self->projector, &self->job->voxels, self->first_brick + place, place);
    for (int64_t k = index * all / self->tasks; k < (index + 1) * all / self->tasks; ++k) {
      CONE_TRY(cone_hal_cpu_poll(self->projector->device, error));
      project_share(self, &brick, k);
    }
  }
  return CONE_OK;
}

static cone_status project(task *all, cone_error *error) {
  hal_pool *pool = all->projector->device->pool;
  const int64_t threads = all->projector->device->base.options.threads;
  const int64_t views = all->job->pixels.size[2];
  const int64_t bricks = brick_count(all->projector, &all->job->voxels);
  CONE_TRY(cone_hal_pool_run(pool, all->job->overwrite ? views : 0, clear_view, all, error));
  all->tasks = threads > 1 ? TASKS_A_THREAD * threads : 1;
  all->shares = cone_divide_up(all->tasks, views);
  for (; all->first_brick < bricks; all->first_brick += all->brick_count) {
    all->brick_count = cone_min(bricks - all->first_brick, all->projector->room);
    CONE_TRY(cone_hal_pool_run(pool, all->brick_count, pack_brick, all, error));
    CONE_TRY(cone_hal_pool_run(pool, all->tasks, project_shares, all, error));
  }
  return CONE_OK;
}

/* The backprojections */

/* The transpose's kernel weights the pixels itself. */
static cone_status load_view(void *user, int64_t view, int32_t worker, cone_error *error) {
  (void)worker;
  const task *self = user;
  const hal_projector_setup *setup = &self->projector->setup;
  const hal_rays *rays = &self->job->rays[view];
  const hal_block *pixels = &self->job->pixels;
  const int weighted = setup->operation == CONE_OPERATOR_VOXEL;
  float *to = self->job->loaded + view * pixels->size[0] * pixels->size[1];
  for (int32_t row = 0; row < pixels->size[1]; ++row, to += pixels->size[0]) {
    const int32_t j = pixels->first[1] + row;
    const float *from = cone_hal_element(pixels, 0, row, (int32_t)view);
    for (int32_t i = 0; i < pixels->size[0]; ++i) {
      to[i] = from[i * pixels->stride[0]];
    }
    for (int32_t i = 0; weighted && setup->beam.curved && i < pixels->size[0]; ++i) {
      to[i] *= cone_hal_pixel_weight(&setup->beam, rays, setup->operation, i, j);
    }
    if (weighted && !setup->beam.curved) {
      self->projector->kernels->weight_flat_row(&setup->beam, rays, j, to);
    }
  }
  return cone_hal_cpu_poll(self->projector->device, error);
}

static void write_line(const float *from, int64_t from_stride, float *to, int64_t to_stride,
                       int32_t count, int overwrite) {
  for (int64_t k = 0; k < count; ++k) {
    to[k * to_stride] = (overwrite ? 0 : to[k * to_stride]) + from[k * from_stride];
  }
}

static cone_status spread_brick(void *user, int64_t index, int32_t worker, cone_error *error) {
  const task *self = user;
  const hal_projection *job = self->job;
  const cpu_brick brick = brick_at(self->projector, &job->voxels, index, worker);
  clear_brick(&brick);
  hal_block loaded = job->pixels;
  loaded.data = job->loaded;
  loaded.stride[0] = 1;
  loaded.stride[1] = loaded.size[0];
  loaded.stride[2] = (int64_t)loaded.size[0] * loaded.size[1];
  for (int32_t view = 0; view < loaded.size[2]; ++view) {
    CONE_TRY(cone_hal_cpu_poll(self->projector->device, error));
    const cpu_sweep sweep = sweep_of(self->projector, &job->rays[view], &loaded, view, &brick);
    self->projector->kernels->trace_sweep(&sweep, &brick, 1);
  }
  for (int32_t y = 0; y < brick.size[1]; ++y) {
    const float *from = brick.data + (int64_t)(y + 1) * brick.stride[1] + brick.stride[0] + 1;
    float *to = row_in(&job->voxels, &brick, y);
    for (int64_t z = 0; z < brick.size[2]; ++z) {
      write_line(from + z, brick.stride[0], to + z * job->voxels.stride[2], job->voxels.stride[0],
                 brick.size[0], job->overwrite);
    }
  }
  return CONE_OK;
}

static cone_status sample_lines(void *user, int64_t index, int32_t worker, cone_error *error) {
  (void)worker;
  const task *self = user;
  const hal_projector_setup *setup = &self->projector->setup;
  const hal_projection *job = self->job;
  const hal_block *voxels = &job->voxels;
  const cpu_samples samples = {.beam = &setup->beam,
                               .rays = job->rays,
                               .pixels = job->loaded,
                               .rows = {job->pixels.first[1], job->pixels.size[1]},
                               .view_count = job->pixels.size[2],
                               .weighted = setup->operation == CONE_OPERATOR_VOXEL};
  const int64_t end =
      cone_min((index + 1) * SAMPLED_LINES, (int64_t)voxels->size[1] * voxels->size[2]);
  for (int32_t x = 0; x < voxels->size[0]; x += SAMPLED_VOXELS) {
    const int32_t count = (int32_t)cone_min(voxels->size[0] - x, SAMPLED_VOXELS);
    for (int64_t line = index * SAMPLED_LINES; line < end; ++line) {
      const int32_t y = (int32_t)(line % voxels->size[1]), z = (int32_t)(line / voxels->size[1]);
      const int32_t first[3] = {voxels->first[0] + x, voxels->first[1] + y, voxels->first[2] + z};
      float sums[SAMPLED_VOXELS] = {0};
      self->projector->kernels->sample_views(&samples, first, count, sums);
      write_line(sums, 1, cone_hal_element(voxels, x, y, z), voxels->stride[0], count,
                 job->overwrite);
    }
  }
  return cone_hal_cpu_poll(self->projector->device, error);
}

static cone_status load(hal_projector *projector, const hal_projection *job, cone_error *error) {
  task all = {.projector = (cpu_projector *)projector, .job = job};
  return all.projector->setup.operation == CONE_OPERATOR_FORWARD
             ? CONE_OK
             : cone_hal_pool_run(all.projector->device->pool, job->pixels.size[2], load_view, &all,
                                 error);
}

static cone_status run(hal_projector *projector, const hal_projection *job, cone_error *error) {
  task all = {.projector = (cpu_projector *)projector, .job = job};
  hal_pool *pool = all.projector->device->pool;
  switch (all.projector->setup.operation) {
  case CONE_OPERATOR_FORWARD:
    return project(&all, error);
  case CONE_OPERATOR_TRANSPOSE:
    return cone_hal_pool_run(pool, brick_count(all.projector, &job->voxels), spread_brick, &all,
                             error);
  default:
    return cone_hal_pool_run(
        pool, cone_divide_up((int64_t)job->voxels.size[1] * job->voxels.size[2], SAMPLED_LINES),
        sample_lines, &all, error);
  }
}

const hal_project_stage cone_hal_cpu_project = {.advise = advise,
                                                .needs = needs,
                                                .create = create,
                                                .destroy = destroy,
                                                .load = load,
                                                .run = run};
