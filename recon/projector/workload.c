#include "recon/projector/workload.h"

#include <string.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "hal/rays.h"
#include "recon/engine/floats.h"
#include "recon/reference/projector.h"

/* Pixels added to each side of a band, for the rounding of a kernel's float coordinates. */
#define BAND_MARGIN 0.5

enum { HOST_RAYS, DEVICE_RAYS, LOADED, REFERENCE_SUMS };

static void *buffer(const cone_pipeline *pipeline, int name) {
  return pipeline->buffers[CONE_WORKLOAD_BUFFERS + name];
}

static int is_forward(const cone_projector_workload *workload) {
  return workload->operation == CONE_OPERATOR_FORWARD;
}

static int is_reference(const cone_projector_workload *workload) {
  return workload->problem->settings.hardware == CONE_HARDWARE_REFERENCE;
}

/* Both stages are on one device. */
static hal_device *device_of(const cone_plan *plan) {
  return plan->devices[CONE_VOLUME_STAGE];
}

static int64_t view_of(const cone_projector_workload *workload, int64_t place) {
  return workload->subset.views ? workload->subset.views[place] : place;
}

static hal_projector_setup stage_setup(const cone_projector_workload *workload,
                                       const cone_plan *plan) {
  const cone_projector_problem *problem = workload->problem;
  const int32_t *size = problem->volume.size;
  const int by_rays = is_forward(workload) || workload->operation == CONE_OPERATOR_TRANSPOSE;
  hal_projector_setup setup = {
      .operation = workload->operation,
      .beam = problem->beam,
      .size = {size[0], size[1], size[2]},
      .precision = problem->settings.precision,
      .kernel = by_rays && !is_reference(workload) ? problem->settings.kernel : NULL,
      .max_views = is_forward(workload) ? plan->slab_slices : plan->batch_views};
  const int32_t planes = is_forward(workload) ? plan->batch_views : plan->slab_slices;
  for (int m = 0; m < 3; ++m) {
    const int is_cut = (is_forward(workload) ? problem->volume.axes[m] : m) == 2;
    setup.planned[m] = is_cut ? planes : size[m];
  }
  return setup;
}

static hal_backprojector_setup backprojector_setup(const cone_projector_workload *workload,
                                                   const cone_plan *plan) {
  const cone_projector_problem *problem = workload->problem;
  const int32_t *size = problem->volume.size;
  return (hal_backprojector_setup){.columns = problem->beam.columns,
                                   .rows = problem->beam.rows,
                                   .size = {size[0], size[1], size[2]},
                                   .precision = problem->settings.precision,
                                   .views = workload->views,
                                   .view_count = (int32_t)problem->view_count,
                                   .max_views = plan->batch_views,
                                   .max_rows = plan->band_rows};
}

static cone_status advise(const void *self, const cone_plan *plan, hal_advice *advice,
                          cone_error *error) {
  const cone_projector_workload *workload = self;
  const hal_device *device = device_of(plan);
  if (workload->views) {
    const hal_backprojector_setup setup = backprojector_setup(workload, plan);
    return device->backend->backproject->advise(device, &setup, advice, error);
  }
  const hal_projector_setup setup = stage_setup(workload, plan);
  CONE_TRY(device->backend->project->advise(device, &setup, advice, error));
  if (is_reference(workload)) {
    advice->kernel = "reference";
    advice->batch_views = CONE_MAX_VIEWS;
  }
  return CONE_OK;
}

static hal_range band(const void *self, hal_range slices) {
  const cone_projector_workload *workload = self;
  const cone_projector_problem *problem = workload->problem;
  if (is_forward(workload) || is_reference(workload)) {
    return (hal_range){0, workload->input.hal.rows};
  }
  /* The transpose reaches one voxel further, and a sample one pixel. */
  const int by_rays = workload->operation == CONE_OPERATOR_TRANSPOSE;
  const int32_t first[3] = {0, 0, slices.first};
  const int32_t size[3] = {problem->volume.size[0], problem->volume.size[1], slices.count};
  int64_t least = problem->beam.rows, end = 0;
  for (int64_t k = 0; k < workload->subset.count; ++k) {
    const hal_range rows = cone_hal_shadow(&problem->beam, &problem->rays[view_of(workload, k)],
                                           first, size, by_rays, !by_rays + BAND_MARGIN)
                               .rows;
    least = rows.count ? cone_min(least, rows.first) : least;
    end = rows.count ? cone_max(end, rows.first + rows.count) : end;
  }
  /* A slab that no ray meets still takes a row, so that its zeros are written the usual way. */
  return least < end ? (hal_range){(int32_t)least, (int32_t)(end - least)} : (hal_range){0, 1};
}

static void list_buffers(const void *self, const cone_plan *plan,
                         cone_buffer b[CONE_MOST_WORKLOAD_BUFFERS]) {
  const cone_projector_workload *workload = self;
  const cone_projector_problem *problem = workload->problem;
  const int64_t rays = problem->view_count * (int64_t)sizeof(hal_rays);
  const int64_t pixels = cone_round_up(plan->band_rows, HAL_ROW_GROUP) * problem->beam.columns;
  const int32_t *output = workload->base.volume.size;
  b[HOST_RAYS] = (cone_buffer){CONE_VOLUME_STAGE, HAL_STAGING, 1, rays};
  b[DEVICE_RAYS] = (cone_buffer){CONE_VOLUME_STAGE, HAL_DEVICE, 1, rays};
  b[LOADED] =
      (cone_buffer){CONE_VOLUME_STAGE, HAL_DEVICE, !is_forward(workload) && !is_reference(workload),
                    pixels * plan->batch_views * (int64_t)sizeof(float)};
  b[REFERENCE_SUMS] = (cone_buffer){CONE_VOLUME_STAGE, HAL_DEVICE, is_reference(workload),
                                    (int64_t)sizeof(double) * output[0] * output[1] *
                                        (is_forward(workload) ? 1 : plan->slab_slices)};
}

static hal_needs needs(const void *self, const cone_plan *plan) {
  const cone_projector_workload *workload = self;
  const hal_device *device = device_of(plan);
  const hal_projector_setup setup = stage_setup(workload, plan);
  hal_needs all = device->backend->project->needs(device, &setup);
  all.host += workload->problem->view_count *
              (int64_t)(sizeof(hal_rays) + sizeof(cone_pose) + sizeof(hal_view));
  if (workload->views) {
    const hal_backprojector_setup fast = backprojector_setup(workload, plan);
    const hal_needs more = device->backend->backproject->needs(device, &fast, &plan->advice);
    all.host += more.host;
    all.device += more.device;
  }
  return all;
}

static cone_status open_stages(void *self, cone_pipeline *pipeline, cone_stage *blamed,
                               cone_error *error) {
  cone_projector_workload *workload = self;
  *blamed = CONE_VOLUME_STAGE;
  const hal_projector_setup setup = stage_setup(workload, &pipeline->plan);
  CONE_TRY(CONE_ON(pipeline, *blamed, project->create, &setup, &workload->stage, error));
  if (workload->views) {
    const hal_backprojector_setup fast = backprojector_setup(workload, &pipeline->plan);
    CONE_TRY(CONE_ON(pipeline, *blamed, backproject->create, &fast, &pipeline->plan.advice,
                     &workload->backprojector, error));
  }
  return CONE_ON(pipeline, *blamed, drain, error);
}

static void close_stages(void *self, cone_pipeline *pipeline) {
  cone_projector_workload *workload = self;
  const hal_backend *backend = device_of(&pipeline->plan)->backend;
  backend->project->destroy(workload->stage);
  backend->backproject->destroy(workload->backprojector);
  workload->stage = NULL;
  workload->backprojector = NULL;
}

static cone_status send_rays(void *self, cone_pipeline *pipeline, cone_error *error) {
  const cone_projector_workload *workload = self;
  const cone_projector_problem *problem = workload->problem;
  hal_rays *rays = buffer(pipeline, HOST_RAYS);
  for (int64_t k = 0; k < workload->subset.count; ++k) {
    rays[k] = problem->rays[view_of(workload, k)];
    if (workload->views) {
      rays[k].gain /= problem->middle_t * problem->middle_t;
    }
  }
  return CONE_ON(pipeline, CONE_VOLUME_STAGE, copy, HAL_COMPUTE, HAL_TO_DEVICE,
                 buffer(pipeline, DEVICE_RAYS), rays, (size_t)workload->subset.count * sizeof *rays,
                 error);
}

/* From the detector's own indices to the HAL's, or back. */
static hal_block turned(const cone_projector_problem *problem, const hal_block *pixels) {
  return cone_block_permuted(pixels, (int[]){problem->turned, !problem->turned, 2});
}

static cone_status load(void *self, cone_pipeline *pipeline, const cone_item *item,
                        const hal_raw *raw, cone_error *error) {
  cone_projector_workload *workload = self;
  const hal_block input = cone_block_of_batch(&workload->base, item, raw);
  hal_projection *job = &workload->job;
  *job = (hal_projection){.loaded = buffer(pipeline, LOADED)};
  if (is_forward(workload)) {
    job->voxels = cone_block_permuted(&input, workload->problem->volume.axes);
  } else {
    job->pixels = input;
    job->rays = (const hal_rays *)buffer(pipeline, DEVICE_RAYS) + item->first_view;
  }
  if (is_reference(workload)) {
    return CONE_OK;
  }
  const hal_backend *backend = device_of(&pipeline->plan)->backend;
  CONE_TRY(backend->project->load(workload->stage, job, error));
  const hal_batch batch = cone_compute_views(pipeline, item, CONE_VOLUME_STAGE);
  return workload->backprojector
             ? backend->backproject->load(workload->backprojector, &batch, job->loaded, error)
             : CONE_OK;
}

static void add_sums(const double *sums, const hal_block *to, int overwrite) {
  for (int32_t c = 0; c < to->size[2]; ++c) {
    for (int32_t b = 0; b < to->size[1]; ++b) {
      for (int32_t a = 0; a < to->size[0]; ++a) {
        float *element = cone_hal_element(to, a, b, c);
        *element = (float)((overwrite ? 0 : *element) + *sums++);
      }
    }
  }
}

static cone_status run_reference(const cone_projector_workload *workload,
                                 const cone_pipeline *pipeline, cone_error *error) {
  const cone_projector_problem *problem = workload->problem;
  const hal_projection *job = &workload->job;
  int inverse[3] = {0};
  for (int m = 0; m < 3; ++m) {
    inverse[problem->volume.axes[m]] = m;
  }
  const hal_block voxels = cone_block_permuted(&job->voxels, inverse);
  hal_block view = turned(problem, &job->pixels);
  view.size[2] = 1;
  const hal_block *output = is_forward(workload) ? &view : &voxels;
  double *sums = buffer(pipeline, REFERENCE_SUMS);
  for (int32_t k = 0; k < job->pixels.size[2]; ++k) {
    CONE_TRY(cone_pipeline_check(pipeline, error));
    view.data = cone_hal_element(&job->pixels, 0, 0, k);
    if (is_forward(workload) || k == 0) {
      memset(sums, 0, sizeof *sums * output->size[0] * output->size[1] * output->size[2]);
    }
    cone_reference_project(problem, workload->operation, view_of(workload, view.first[2] + k),
                           &voxels, &view, sums);
    if (is_forward(workload) || k == job->pixels.size[2] - 1) {
      add_sums(sums, output, job->overwrite);
    }
  }
  return CONE_OK;
}

static cone_status apply(void *self, cone_pipeline *pipeline, const hal_batch *batch,
                         const hal_slab *slab, cone_error *error) {
  cone_projector_workload *workload = self;
  const hal_backend *backend = device_of(&pipeline->plan)->backend;
  if (workload->backprojector) {
    return backend->backproject->run(workload->backprojector, batch, slab, error);
  }
  const hal_block output = cone_block_of_slab(slab);
  hal_projection *job = &workload->job;
  job->overwrite = slab->overwrite;
  if (is_forward(workload)) {
    job->pixels = turned(workload->problem, &output);
    job->rays = (const hal_rays *)buffer(pipeline, DEVICE_RAYS) + slab->slices.first;
  } else {
    job->voxels = output;
  }
  return is_reference(workload) ? run_reference(workload, pipeline, error)
                                : backend->project->run(workload->stage, job, error);
}

static const cone_workload_calls calls = {.advise = advise,
                                          .band = band,
                                          .list_buffers = list_buffers,
                                          .needs = needs,
                                          .open = open_stages,
                                          .close = close_stages,
                                          .begin = send_rays,
                                          .prepare = load,
                                          .accumulate = apply};

void cone_projector_workload_select(cone_projector_workload *workload, cone_subset subset) {
  const cone_projector_problem *problem = workload->problem;
  workload->subset = subset;
  if (is_forward(workload)) {
    workload->base.volume.size[2] = (int32_t)subset.count;
  } else {
    workload->base.view_count = subset.count;
  }
  for (int64_t k = 0; workload->views && k < subset.count; ++k) {
    for (int m = 0; m < 12; ++m) {
      workload->views[k].matrix[m] =
          problem->rays[view_of(workload, k)].matrix[m] / problem->middle_t;
    }
  }
}

cone_status cone_projector_workload_open(cone_projector_workload *workload,
                                         const cone_projector_problem *problem,
                                         cone_operator operation, cone_error *error) {
  const cone_projector_settings *settings = &problem->settings;
  *workload = (cone_projector_workload){.problem = problem, .operation = operation};
  if (operation == CONE_OPERATOR_VOXEL && problem->middle_t != 0 && !is_reference(workload)) {
    workload->views = cone_hal_allocate_zeros(
        &settings->allocator, (size_t)problem->view_count * sizeof(hal_view), error);
    if (!workload->views) {
      return CONE_OUT_OF_MEMORY;
    }
  }
  const int forward = is_forward(workload);
  const int64_t *voxels = problem->grid.size, *pixels = problem->detector.size;
  const cone_volume_shape stack = {{0, 1, 2}, {(int32_t)pixels[0], (int32_t)pixels[1], 0}};
  workload->input =
      (cone_corrector){.hal = {.columns = forward ? (int32_t)voxels[0] : problem->beam.columns,
                               .rows = forward ? (int32_t)voxels[1] : problem->beam.rows},
                       .turned = !forward && problem->turned};
  workload->base = (cone_workload){
      .calls = &calls,
      .self = workload,
      .views = workload->views,
      .view_count = voxels[2],
      .corrector = &workload->input,
      .prepared_columns = workload->input.hal.columns,
      .volume = forward ? stack : problem->volume,
      .limits = {.slab_slices = forward ? settings->batch_views : settings->slab_slices,
                 .batch_views = forward ? settings->slab_slices : settings->batch_views,
                 .threads = settings->threads},
      .allocator = settings->allocator,
      .progress = settings->progress};
  cone_projector_workload_select(workload, (cone_subset){NULL, problem->view_count});
  return CONE_OK;
}

void cone_projector_workload_close(cone_projector_workload *workload) {
  cone_hal_release(&workload->base.allocator, workload->views);
  workload->views = NULL;
}
