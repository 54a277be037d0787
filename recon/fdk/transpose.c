#include "recon/fdk/transpose.h"

#include <string.h>

#include "hal/base.h"
#include "hal/transpose.h"
#include "recon/base/image.h"
#include "recon/engine/engine.h"
#include "recon/engine/floats.h"
#include "recon/geometry/redundancy.h"
#include "recon/reference/transpose.h"

/* Views go through the steps in groups of about this many pixels, which fill any GPU. */
#define GROUP_PIXELS (1 << 21)
/* Voxels x views in a call on a GPU, which take about 70 ms on an H100. */
#define UPDATES_PER_CALL 2e9

enum { HOST_TABLES, TABLES, SCRATCH };

/* The constants that the steps read. On the device they are one block, in this order. */
typedef struct tables {
  hal_view *views;
  float *taps, *taper, *smoothing, *redundancy;
} tables;

static void *buffer(const cone_pipeline *pipeline, int name, int part) {
  return cone_pipeline_part(pipeline, CONE_WORKLOAD_BUFFERS + name, part);
}

static int is_reference(const cone_problem *problem) {
  return problem->settings.hardware == CONE_HARDWARE_REFERENCE;
}

static int64_t redundancy_count(const cone_acquisition *acquisition) {
  return cone_has_redundancy(acquisition) ? acquisition->view_count * acquisition->columns : 0;
}

static int64_t tables_bytes(const cone_problem *problem) {
  const int64_t floats = problem->columns + 2 * (int64_t)problem->ramp.padding +
                         problem->ramp.smoothing_radius + 1 +
                         redundancy_count(&problem->acquisition);
  return problem->acquisition.view_count * (int64_t)sizeof(hal_view) +
         floats * (int64_t)sizeof(float);
}

static tables tables_at(const cone_problem *problem, void *block) {
  tables t = {.views = block};
  t.taps = (float *)(t.views + problem->acquisition.view_count);
  t.taper = t.taps + problem->columns + problem->ramp.padding;
  t.smoothing = t.taper + problem->ramp.padding;
  t.redundancy = redundancy_count(&problem->acquisition)
                     ? t.smoothing + problem->ramp.smoothing_radius + 1
                     : NULL;
  return t;
}

static void narrow(const double *from, int64_t count, float *to) {
  for (int64_t k = 0; k < count; ++k) {
    to[k] = (float)from[k];
  }
}

static void fill_tables(const cone_problem *problem, tables t) {
  const cone_acquisition *acquisition = &problem->acquisition;
  const cone_ramp *ramp = &problem->ramp;
  memcpy(t.views, problem->views, (size_t)acquisition->view_count * sizeof *t.views);
  narrow(ramp->taps, problem->columns + ramp->padding, t.taps);
  narrow(ramp->taper, ramp->padding, t.taper);
  narrow(ramp->smoothing, ramp->smoothing_radius + 1, t.smoothing);
  for (int64_t k = 0; t.redundancy && k < redundancy_count(acquisition); ++k) {
    t.redundancy[k] =
        (float)cone_redundancy_weight(acquisition, &acquisition->views[k / acquisition->columns],
                                      (int32_t)(k % acquisition->columns));
  }
}

static int64_t padded_pixels(const cone_problem *problem) {
  return (problem->columns + 2 * (int64_t)problem->ramp.padding) * problem->acquisition.rows;
}

/* Each thread of the CPU takes a whole view. */
static int64_t group_views(const cone_transpose *transpose, const cone_plan *plan) {
  const int64_t threads = cone_is_remote(plan->devices[0]) ? 1 : transpose->workload.limits.threads;
  return cone_min(cone_max(GROUP_PIXELS / padded_pixels(transpose->problem), threads),
                  plan->slab_slices);
}

static cone_status advise(const void *self, const cone_plan *plan, hal_advice *advice,
                          cone_error *error) {
  (void)self, (void)plan, (void)error;
  *advice = (hal_advice){.kernel = "transpose",
                         .precision = CONE_PRECISION_SINGLE,
                         .slab_alignment = 1,
                         .batch_views = CONE_MAX_GRID_SIZE,
                         .updates_per_call = UPDATES_PER_CALL};
  return CONE_OK;
}

static hal_range band(const void *self, hal_range slices) {
  (void)slices;
  return (hal_range){0, ((const cone_transpose *)self)->input.hal.rows};
}

static void list_buffers(const void *self, const cone_plan *plan,
                         cone_buffer b[CONE_MOST_WORKLOAD_BUFFERS]) {
  const cone_transpose *transpose = self;
  const cone_problem *problem = transpose->problem;
  if (is_reference(problem)) {
    b[SCRATCH] = (cone_buffer){CONE_VOLUME_STAGE, HAL_DEVICE, 1,
                               cone_reference_transpose_scratch(problem) * (int64_t)sizeof(double)};
    return;
  }
  const int64_t group = group_views(transpose, plan) * padded_pixels(problem);
  b[HOST_TABLES] = (cone_buffer){CONE_VOLUME_STAGE, HAL_STAGING, 1, tables_bytes(problem)};
  b[TABLES] = (cone_buffer){CONE_VOLUME_STAGE, HAL_DEVICE, 1, tables_bytes(problem)};
  b[SCRATCH] = (cone_buffer){CONE_VOLUME_STAGE, HAL_DEVICE, 2, group * (int64_t)sizeof(float)};
}

static hal_needs needs(const void *self, const cone_plan *plan) {
  (void)self, (void)plan;
  return (hal_needs){0, 0};
}

static cone_status open_stage(void *self, cone_pipeline *pipeline, cone_stage *blamed,
                              cone_error *error) {
  cone_transpose *transpose = self;
  const cone_problem *problem = transpose->problem;
  *blamed = CONE_VOLUME_STAGE;
  if (is_reference(problem)) {
    return CONE_OK;
  }
  CONE_TRY(CONE_ON(pipeline, *blamed, transpose->create, &transpose->stage, error));
  /* The buffers' zeros may still be on their way. */
  CONE_TRY(CONE_ON(pipeline, *blamed, drain, error));
  fill_tables(problem, tables_at(problem, buffer(pipeline, HOST_TABLES, 0)));
  CONE_TRY(CONE_ON(pipeline, *blamed, copy, HAL_COMPUTE, HAL_TO_DEVICE, buffer(pipeline, TABLES, 0),
                   buffer(pipeline, HOST_TABLES, 0), (size_t)tables_bytes(problem), error));
  return CONE_ON(pipeline, *blamed, drain, error);
}

static void close_stage(void *self, cone_pipeline *pipeline) {
  cone_transpose *transpose = self;
  pipeline->plan.devices[CONE_VOLUME_STAGE]->backend->transpose->destroy(transpose->stage);
  transpose->stage = NULL;
}

static cone_status begin(void *self, cone_pipeline *pipeline, cone_error *error) {
  (void)self, (void)pipeline, (void)error;
  return CONE_OK;
}

static cone_status take_planes(void *self, cone_pipeline *pipeline, const cone_item *item,
                               const hal_raw *raw, cone_error *error) {
  (void)pipeline, (void)error;
  cone_transpose *transpose = self;
  const hal_block planes = cone_block_of_batch(&transpose->workload, item, raw);
  transpose->voxels = cone_block_permuted(&planes, transpose->problem->volume.axes);
  return CONE_OK;
}

static void add_reference(const cone_transpose *transpose, const hal_block *view, int overwrite) {
  const double *raw =
      cone_reference_transpose(transpose->problem, view->first[2], &transpose->voxels,
                               buffer(&transpose->pipeline, SCRATCH, 0));
  for (int64_t j = 0; j < view->size[1]; ++j) {
    for (int64_t i = 0; i < view->size[0]; ++i) {
      float *pixel = view->data + i * view->stride[0] + j * view->stride[1];
      *pixel = (float)((overwrite ? 0 : *pixel) + *raw++);
    }
  }
}

static cone_status add_group(const cone_transpose *transpose, const hal_block *views, int overwrite,
                             cone_error *error) {
  const cone_problem *problem = transpose->problem;
  const cone_pipeline *pipeline = &transpose->pipeline;
  const tables t = tables_at(problem, buffer(pipeline, TABLES, 0));
  hal_transposition job = {.views = t.views + views->first[2],
                           .redundancy = t.redundancy,
                           .taper = t.taper,
                           .taps = t.taps,
                           .smoothing = t.smoothing,
                           .columns = problem->columns,
                           .shift = problem->shift,
                           .padding = problem->ramp.padding,
                           .pivots = {problem->pivots[0], problem->pivots[1]},
                           .smoothing_radius = problem->ramp.smoothing_radius,
                           .masked = problem->settings.mask_field_of_view,
                           .field = problem->field,
                           .voxels = transpose->voxels,
                           .pixels = *views,
                           .overwrite = overwrite,
                           .scratch = {buffer(pipeline, SCRATCH, 0), buffer(pipeline, SCRATCH, 1)}};
  const hal_backend *backend = pipeline->plan.devices[CONE_VOLUME_STAGE]->backend;
  for (int step = 0; step < HAL_TRANSPOSE_STEPS; ++step) {
    job.step = (hal_transpose_step)step;
    CONE_TRY(backend->transpose->run(transpose->stage, &job, error));
  }
  return CONE_OK;
}

static cone_status add_planes(void *self, cone_pipeline *pipeline, const hal_batch *batch,
                              const hal_slab *slab, cone_error *error) {
  (void)batch;
  const cone_transpose *transpose = self;
  const int turned = transpose->problem->acquisition.turned;
  const int reference = is_reference(transpose->problem);
  const int64_t group = reference ? 1 : group_views(transpose, &pipeline->plan);
  const hal_block stack = cone_block_of_slab(slab);
  for (int64_t done = 0; done < slab->slices.count; done += group) {
    CONE_TRY(cone_pipeline_check(pipeline, error));
    hal_block views = cone_block_permuted(&stack, (int[]){turned, !turned, 2});
    views.data += done * views.stride[2];
    views.first[2] += (int32_t)done;
    views.size[2] = (int32_t)cone_min(group, slab->slices.count - done);
    if (reference) {
      add_reference(transpose, &views, slab->overwrite);
    } else {
      CONE_TRY(add_group(transpose, &views, slab->overwrite, error));
    }
  }
  return CONE_OK;
}

static const cone_workload_calls calls = {.advise = advise,
                                          .band = band,
                                          .list_buffers = list_buffers,
                                          .needs = needs,
                                          .open = open_stage,
                                          .close = close_stage,
                                          .begin = begin,
                                          .prepare = take_planes,
                                          .accumulate = add_planes};

static const char *obstacle(const cone_problem *problem) {
  if (problem->acquisition.is_resampled) {
    return "a helical scan or a cylindrical detector";
  }
  const cone_fdk_settings *settings = &problem->settings;
  const hal_corrections *c = &problem->corrector.hal;
  if (c->logarithm || c->repairs || c->rings || c->outlier_threshold > 0 || c->polynomial_terms) {
    return "`corrections`; correct the projections first";
  }
  if (settings->water > 0) {
    return "`water`, which adds a constant";
  }
  if (settings->padding_object.attenuation != 0) {
    return "`padding_object`, which is not linear";
  }
  if (settings->motion) {
    return "`motion`";
  }
  return settings->method != CONE_METHOD_DIRECT ? "a `method` other than direct" : NULL;
}

cone_status cone_transpose_check(const cone_problem *problem, cone_error *error) {
  const char *name = obstacle(problem);
  return name ? cone_error_set(error, CONE_UNSUPPORTED, "a filter cannot be `transposable` with %s",
                               name)
              : CONE_OK;
}

cone_status cone_transpose_plan(cone_transpose *transpose, const cone_problem *problem,
                                hal_device *device, const cone_limits *limits, cone_error *error) {
  const int64_t *voxels = problem->grid.size, *pixels = problem->acquisition.detector.size;
  *transpose = (cone_transpose){
      .problem = problem, .input.hal = {.columns = (int32_t)voxels[0], .rows = (int32_t)voxels[1]}};
  transpose->workload = (cone_workload){.calls = &calls,
                                        .self = transpose,
                                        .view_count = voxels[2],
                                        .corrector = &transpose->input,
                                        .prepared_columns = (int32_t)voxels[0],
                                        .volume = {{0, 1, 2},
                                                   {(int32_t)pixels[0], (int32_t)pixels[1],
                                                    (int32_t)problem->acquisition.view_count}},
                                        .limits = {.slab_slices = problem->settings.batch_views,
                                                   .batch_views = problem->settings.slab_slices,
                                                   .threads = limits->threads,
                                                   .host_memory = limits->host_memory,
                                                   .device_memory = limits->device_memory},
                                        .allocator = problem->settings.allocator,
                                        .progress = problem->settings.progress};
  transpose->plan = (cone_plan){.devices = {device, device}};
  return cone_plan_make(&transpose->plan, &transpose->workload, error);
}

cone_status cone_transpose_run(cone_transpose *transpose, const cone_image *volume,
                               const cone_image *projections, cone_error *error) {
  const cone_problem *problem = transpose->problem;
  const int64_t *pixels = problem->acquisition.detector.size;
  const int64_t stack[3] = {pixels[0], pixels[1], problem->acquisition.view_count};
  CONE_TRY(cone_image_check(volume, "the volume", problem->grid.size, error));
  CONE_TRY(cone_volume_check(projections, "the projections", stack, error));
  cone_input input = {0};
  cone_output output = {0};
  CONE_TRY(cone_place_floats(&transpose->pipeline, "filter", volume, projections, &input, &output,
                             error));
  const cone_source given = input.source;
  input.source = cone_source_of_floats(&given);
  CONE_TRY(cone_engine_begin(&transpose->pipeline, error));
  return cone_engine_run(&transpose->pipeline, &input, &output, error);
}
