#include "recon/fdk/workload.h"

#include "hal/base.h"
#include "recon/geometry/redundancy.h"

enum {
  PLAIN_HOST, /* a filtered batch, for another back end or for the hierarchical stage */
  PLAIN_DEVICE,
  COUNTS,
  HOST_COUNTS,
  REDUNDANCY, /* a row of weights for each view */
  DARK,       /* a GPU's copies of the corrections' images */
  FLATS,
  REPAIRS,
  RINGS,
  MOTION, /* and of the motion's field */
  BUFFER_COUNT
};

_Static_assert((int)BUFFER_COUNT <= (int)CONE_MOST_WORKLOAD_BUFFERS, "the plan must have room");

/* NULL if the plan has no use for it. */
static void *buffer(const cone_pipeline *pipeline, int name) {
  return pipeline->buffers[CONE_WORKLOAD_BUFFERS + name];
}

static const cone_problem *problem_of(const void *self) {
  return ((const cone_fdk_workload *)self)->problem;
}

static const cone_orbit_stages *orbit_of(const void *self) {
  return &((const cone_fdk_workload *)self)->orbit;
}

/* Whether another stage than the backprojector takes the filtered views, as plain float32. */
static int only_masks(const cone_problem *problem) {
  return problem->hierarchy || cone_is_helical(&problem->acquisition);
}

static const hal_filter_stage *filter_stage(const cone_plan *plan) {
  return plan->devices[CONE_VIEW_STAGE]->backend->filter;
}

static const hal_backproject_stage *backproject_stage(const cone_plan *plan) {
  return plan->devices[CONE_VOLUME_STAGE]->backend->backproject;
}

static const hal_hierarchical_stage *hierarchical_stage(const cone_plan *plan) {
  return plan->devices[CONE_VOLUME_STAGE]->backend->hierarchical;
}

/* Its pointers to device memory are still to be set. */
static hal_filter_setup filter_setup(const cone_plan *plan, const cone_problem *problem) {
  return (hal_filter_setup){.corrections = problem->corrector.hal,
                            .columns = problem->columns,
                            .shift = problem->shift,
                            .padding = problem->ramp.padding,
                            .continues = problem->ramp.continues,
                            .pivots = {problem->pivots[0], problem->pivots[1]},
                            .smoothing_radius = problem->ramp.smoothing_radius,
                            .taper = problem->ramp.taper,
                            .taps = problem->ramp.taps,
                            .smoothing = problem->ramp.smoothing,
                            .max_views = plan->batch_views,
                            .max_rows = plan->band_rows};
}

static hal_backprojector_setup backprojector_setup(const cone_plan *plan,
                                                   const cone_problem *problem) {
  hal_backprojector_setup setup = {
      .columns = problem->columns,
      .rows = problem->acquisition.rows,
      .size = {problem->volume.size[0], problem->volume.size[1], problem->volume.size[2]},
      .precision = problem->settings.precision,
      .kernel = problem->settings.kernel,
      .views = problem->views,
      .view_count = (int32_t)problem->acquisition.view_count,
      .max_views = plan->batch_views,
      .max_rows = plan->band_rows,
      .motion = problem->motion.hal};
  if (only_masks(problem)) {
    setup.kernel = NULL;
    setup.view_count = setup.max_views = setup.max_rows = 1;
  }
  return setup;
}

/* The plan's own advice is the hierarchical or the helical stage's, if there is one. */
static hal_advice backprojector_advice(const cone_plan *plan, const cone_problem *problem) {
  hal_advice advice = plan->advice;
  if (only_masks(problem)) {
    const hal_backprojector_setup setup = backprojector_setup(plan, problem);
    (void)backproject_stage(plan)->advise(plan->devices[CONE_VOLUME_STAGE], &setup, &advice, NULL);
  }
  return advice;
}

static hal_hierarchical_setup hierarchical_setup(const cone_plan *plan,
                                                 const cone_problem *problem) {
  const cone_hierarchy *hierarchy = problem->hierarchy;
  hal_hierarchical_setup setup = {
      .hierarchy = &hierarchy->hal,
      .filters = &hierarchy->filters,
      .views = hierarchy->views,
      .view_count = hierarchy->job.view_count,
      .columns = problem->columns,
      .size = {problem->volume.size[0], problem->volume.size[1], problem->volume.size[2]},
      .precision = problem->settings.precision,
      .kernel = problem->settings.kernel,
      .max_views = plan->batch_views,
      .max_slices = plan->slab_slices};
  for (int32_t slab = 0; slab < plan->slab_count; ++slab) {
    const hal_range slices = cone_slab_slices(&problem->volume, plan->slab_slices, slab);
    setup.max_rows =
        (int32_t)cone_max(setup.max_rows, cone_hierarchy_rectified_rows(hierarchy, slices).count);
  }
  return setup;
}

static cone_status advise(const void *self, const cone_plan *plan, hal_advice *advice,
                          cone_error *error) {
  const cone_problem *problem = problem_of(self);
  const hal_device *device = plan->devices[CONE_VOLUME_STAGE];
  if (cone_is_helical(&problem->acquisition)) {
    return cone_orbit_stages_advise(orbit_of(self), plan, advice, error);
  }
  if (problem->hierarchy) {
    const hal_hierarchical_setup setup = hierarchical_setup(plan, problem);
    return hierarchical_stage(plan)->advise(device, &setup, advice, error);
  }
  const hal_backprojector_setup setup = backprojector_setup(plan, problem);
  return backproject_stage(plan)->advise(device, &setup, advice, error);
}

static hal_range band(const void *self, hal_range slices) {
  const cone_problem *problem = problem_of(self);
  if (problem->hierarchy) {
    return cone_hierarchy_band(problem->hierarchy, slices);
  }
  return cone_is_helical(&problem->acquisition)
             ? (hal_range){0, problem->acquisition.rows}
             : cone_problem_reach(problem, problem->views, problem->acquisition.view_count, slices,
                                  1);
}

/* A slab of a helix is seen by only some of the views, each in other rows. */
static hal_range batch_band(const void *self, hal_range slices, hal_range views) {
  const cone_problem *problem = problem_of(self);
  return cone_problem_reach(problem, problem->views + views.first, views.count, slices, 1);
}

static void list_buffers(const void *self, const cone_plan *plan,
                         cone_buffer b[CONE_MOST_WORKLOAD_BUFFERS]) {
  const cone_problem *problem = problem_of(self);
  const hal_corrections *c = &problem->corrector.hal;
  const int filters_remotely = cone_is_remote(plan->devices[CONE_VIEW_STAGE]);
  const int mixed = filters_remotely != cone_is_remote(plan->devices[CONE_VOLUME_STAGE]);
  const cone_stage gpu = cone_plan_gpu_stage(plan);
  const int64_t word = sizeof(float);
  const int64_t image = filters_remotely ? word * c->columns * c->rows : 0;
  const int64_t plain =
      word * cone_orbit_most_layers(orbit_of(self), plan) * plan->band_rows * problem->columns;
  b[PLAIN_HOST] = (cone_buffer){gpu, HAL_STAGING, mixed, plain};
  b[PLAIN_DEVICE] = (cone_buffer){gpu, HAL_DEVICE, mixed || only_masks(problem), plain};
  b[COUNTS] = (cone_buffer){CONE_VIEW_STAGE, HAL_DEVICE, 1, sizeof(hal_counts)};
  b[HOST_COUNTS] = (cone_buffer){CONE_VIEW_STAGE, HAL_STAGING, 1, sizeof(hal_counts)};
  b[REDUNDANCY] =
      (cone_buffer){CONE_VIEW_STAGE, HAL_DEVICE, cone_has_redundancy(&problem->acquisition),
                    word * problem->acquisition.columns * problem->acquisition.view_count};
  b[DARK] = (cone_buffer){CONE_VIEW_STAGE, HAL_DEVICE, image && c->dark, image};
  b[FLATS] = (cone_buffer){CONE_VIEW_STAGE, HAL_DEVICE, image && c->flats, image * c->flat_count};
  b[REPAIRS] = (cone_buffer){CONE_VIEW_STAGE, HAL_DEVICE, image && c->repairs, image};
  b[RINGS] = (cone_buffer){CONE_VIEW_STAGE, HAL_DEVICE, image && c->rings, image};
  const int64_t field =
      cone_is_remote(plan->devices[CONE_VOLUME_STAGE]) ? problem->motion.field_bytes : 0;
  b[MOTION] = (cone_buffer){CONE_VOLUME_STAGE, HAL_DEVICE, field > 0, field};
}

static hal_needs needs(const void *self, const cone_plan *plan) {
  const cone_problem *problem = problem_of(self);
  hal_filter_setup filter = filter_setup(plan, problem);
  const hal_needs orbit = cone_orbit_stages_needs(orbit_of(self), plan, &filter);
  const hal_backprojector_setup backprojector = backprojector_setup(plan, problem);
  const hal_needs first = filter_stage(plan)->needs(plan->devices[CONE_VIEW_STAGE], &filter);
  const hal_device *device = plan->devices[CONE_VOLUME_STAGE];
  const hal_advice advice = backprojector_advice(plan, problem);
  const hal_needs second = backproject_stage(plan)->needs(device, &backprojector, &advice);
  hal_needs third = {0, 0};
  if (problem->hierarchy) {
    const hal_hierarchical_setup setup = hierarchical_setup(plan, problem);
    third = hierarchical_stage(plan)->needs(device, &setup);
  }
  return (hal_needs){cone_problem_bytes(problem) + first.host + second.host + third.host +
                         orbit.host,
                     first.device + second.device + third.device + orbit.device};
}

/* Computes one view's row of the redundancy table, and sends it through a reader's upload slot. */
static cone_status weigh_view(void *user, int64_t view, int32_t reader, cone_error *error) {
  cone_pipeline *pipeline = user;
  const cone_acquisition *acquisition = &problem_of(pipeline->workload->self)->acquisition;
  float *row = (float *)buffer(pipeline, REDUNDANCY) + view * acquisition->columns;
  void *slot = NULL;
  CONE_TRY(cone_transfer_slot(pipeline, reader, row, &slot, error));
  for (int32_t column = 0; column < acquisition->columns; ++column) {
    ((float *)slot)[column] =
        (float)cone_redundancy_weight(acquisition, &acquisition->views[view], column);
  }
  return cone_transfer_send(pipeline, reader, row, (size_t)acquisition->columns * sizeof *row,
                            error);
}

/* Gives a GPU its copy of some images, if there are any. */
static cone_status upload(cone_pipeline *pipeline, int name, const void *images, size_t bytes,
                          cone_error *error) {
  return images ? CONE_ON(pipeline, CONE_VIEW_STAGE, copy, HAL_UPLOAD, HAL_TO_DEVICE,
                          buffer(pipeline, name), images, bytes, error)
                : CONE_OK;
}

static cone_status upload_corrections(cone_pipeline *pipeline, hal_corrections *c,
                                      cone_error *error) {
  _Static_assert(sizeof(hal_repair) == sizeof(float), "all images have pixels of one size");
  const size_t image = (size_t)c->columns * (size_t)c->rows * sizeof(float);
  CONE_TRY(upload(pipeline, DARK, c->dark, image, error));
  CONE_TRY(upload(pipeline, FLATS, c->flats, image * (size_t)c->flat_count, error));
  CONE_TRY(upload(pipeline, REPAIRS, c->repairs, image, error));
  CONE_TRY(upload(pipeline, RINGS, c->rings, image, error));
  c->dark = buffer(pipeline, DARK);
  c->flats = buffer(pipeline, FLATS);
  c->repairs = buffer(pipeline, REPAIRS);
  c->rings = buffer(pipeline, RINGS);
  return CONE_OK;
}

static cone_status create_filter(cone_fdk_workload *fdk, cone_pipeline *pipeline,
                                 cone_error *error) {
  hal_filter_setup setup = filter_setup(&pipeline->plan, fdk->problem);
  setup.counts = buffer(pipeline, COUNTS);
  setup.redundancy = buffer(pipeline, REDUNDANCY);
  if (setup.redundancy) {
    CONE_TRY(cone_hal_pool_run(pipeline->reader_pool, fdk->base.view_count, weigh_view, pipeline,
                               error));
  }
  if (cone_stage_is_remote(pipeline, CONE_VIEW_STAGE)) {
    CONE_TRY(upload_corrections(pipeline, &setup.corrections, error));
  }
  CONE_TRY(cone_orbit_open_view_stages(&fdk->orbit, pipeline, &setup, error));
  CONE_TRY(CONE_ON(pipeline, CONE_VIEW_STAGE, filter->create, &setup, &fdk->filter, error));
  return CONE_ON(pipeline, CONE_VIEW_STAGE, drain, error);
}

static cone_status open_stages(void *self, cone_pipeline *pipeline, cone_stage *blamed,
                               cone_error *error) {
  cone_fdk_workload *fdk = self;
  *blamed = CONE_VIEW_STAGE;
  CONE_TRY(create_filter(fdk, pipeline, error));
  *blamed = CONE_VOLUME_STAGE;
  hal_backprojector_setup setup = backprojector_setup(&pipeline->plan, fdk->problem);
  if (buffer(pipeline, MOTION)) {
    CONE_TRY(CONE_ON(pipeline, CONE_VOLUME_STAGE, copy, HAL_UPLOAD, HAL_TO_DEVICE,
                     buffer(pipeline, MOTION), setup.motion.field,
                     (size_t)fdk->problem->motion.field_bytes, error));
    setup.motion.field = buffer(pipeline, MOTION);
  }
  const hal_advice advice = backprojector_advice(&pipeline->plan, fdk->problem);
  CONE_TRY(CONE_ON(pipeline, CONE_VOLUME_STAGE, backproject->create, &setup, &advice,
                   &fdk->backprojector, error));
  if (fdk->problem->hierarchy) {
    const hal_hierarchical_setup hierarchical = hierarchical_setup(&pipeline->plan, fdk->problem);
    CONE_TRY(CONE_ON(pipeline, CONE_VOLUME_STAGE, hierarchical->create, &hierarchical,
                     &fdk->hierarchical, error));
  }
  CONE_TRY(cone_orbit_open_volume_stage(&fdk->orbit, pipeline, error));
  return CONE_ON(pipeline, CONE_VOLUME_STAGE, drain, error);
}

static void close_stages(void *self, cone_pipeline *pipeline) {
  cone_fdk_workload *fdk = self;
  filter_stage(&pipeline->plan)->destroy(fdk->filter);
  backproject_stage(&pipeline->plan)->destroy(fdk->backprojector);
  hierarchical_stage(&pipeline->plan)->destroy(fdk->hierarchical);
  cone_orbit_stages_close(&fdk->orbit, &pipeline->plan);
  fdk->hierarchical = NULL;
  fdk->filter = NULL;
  fdk->backprojector = NULL;
}

static cone_status reset_counts(void *self, cone_pipeline *pipeline, cone_error *error) {
  (void)self;
  *(hal_counts *)buffer(pipeline, HOST_COUNTS) = (hal_counts){0, 0};
  return CONE_ON(pipeline, CONE_VIEW_STAGE, copy, HAL_COMPUTE, HAL_TO_DEVICE,
                 buffer(pipeline, COUNTS), buffer(pipeline, HOST_COUNTS), sizeof(hal_counts),
                 error);
}

static cone_status fetch_counts(void *self, cone_pipeline *pipeline, cone_error *error) {
  (void)self;
  return CONE_ON(pipeline, CONE_VIEW_STAGE, copy, HAL_COMPUTE, HAL_TO_HOST,
                 buffer(pipeline, HOST_COUNTS), buffer(pipeline, COUNTS), sizeof(hal_counts),
                 error);
}

hal_counts cone_fdk_workload_counts(const cone_pipeline *pipeline) {
  return *(const hal_counts *)buffer(pipeline, HOST_COUNTS);
}

/* Filters a batch into the backprojector, or if that is NULL into `plain`. */
static cone_status run_filter(cone_fdk_workload *fdk, const cone_plan *plan, const hal_batch *batch,
                              hal_raw raw, hal_backprojector *backprojector, float *plain,
                              cone_error *error) {
  CONE_TRY(cone_orbit_resample(&fdk->orbit, plan, batch, &raw, error));
  CONE_TRY(filter_stage(plan)->run(fdk->filter, batch, &raw, backprojector, plain, error));
  return cone_orbit_add_layers(&fdk->orbit, plan, batch, &raw, plain, error);
}

static cone_status filter(void *self, cone_pipeline *pipeline, const cone_item *item,
                          const hal_raw *raw, cone_error *error) {
  cone_fdk_workload *fdk = self;
  const cone_hierarchy *hierarchy = fdk->problem->hierarchy;
  const cone_plan *plan = &pipeline->plan;
  const hal_batch batch = cone_compute_views(pipeline, item, CONE_VIEW_STAGE);
  float *plain = buffer(pipeline, PLAIN_DEVICE);
  if (hierarchy) {
    fdk->filtered = (hal_filtered_batch){plain,
                                         {item->first_view, item->view_count},
                                         item->band,
                                         cone_hierarchy_rectified_rows(hierarchy, item->slices)};
  }
  if (plan->devices[CONE_VIEW_STAGE] == plan->devices[CONE_VOLUME_STAGE]) {
    return run_filter(fdk, plan, &batch, *raw, only_masks(fdk->problem) ? NULL : fdk->backprojector,
                      plain, error);
  }
  /* Stages on different back ends exchange plain float32, one batch at a time. */
  const int downloads = cone_stage_is_remote(pipeline, CONE_VIEW_STAGE);
  float *from = buffer(pipeline, downloads ? PLAIN_DEVICE : PLAIN_HOST);
  float *to = buffer(pipeline, downloads ? PLAIN_HOST : PLAIN_DEVICE);
  CONE_TRY(run_filter(fdk, plan, &batch, *raw, NULL, from, error));
  const int64_t pixels =
      (int64_t)fdk->orbit.filtered.layer_count * item->band.count * fdk->problem->columns;
  CONE_TRY(CONE_ON(pipeline, pipeline->gpu, copy, HAL_COMPUTE,
                   downloads ? HAL_TO_HOST : HAL_TO_DEVICE, to, from,
                   (size_t)pixels * sizeof(float), error));
  CONE_TRY(CONE_ON(pipeline, pipeline->gpu, drain, error));
  if (only_masks(fdk->problem)) {
    fdk->filtered.plain = fdk->orbit.filtered.plain = to;
    return CONE_OK;
  }
  const hal_batch filtered = cone_compute_views(pipeline, item, CONE_VOLUME_STAGE);
  return backproject_stage(plan)->load(fdk->backprojector, &filtered, to, error);
}

static cone_status backproject(void *self, cone_pipeline *pipeline, const hal_batch *batch,
                               const hal_slab *slab, cone_error *error) {
  cone_fdk_workload *fdk = self;
  if (fdk->orbit.helical) {
    return cone_orbit_backproject(&fdk->orbit, &pipeline->plan, batch, slab, error);
  }
  if (!fdk->hierarchical) {
    return backproject_stage(&pipeline->plan)->run(fdk->backprojector, batch, slab, error);
  }
  /* Rectifying waits until here, so that its time counts as backprojection. */
  if (fdk->filtered.plain) {
    CONE_TRY(
        hierarchical_stage(&pipeline->plan)->rectify(fdk->hierarchical, &fdk->filtered, error));
    fdk->filtered.plain = NULL;
  }
  return hierarchical_stage(&pipeline->plan)->run(fdk->hierarchical, slab, error);
}

static cone_status mask(void *self, cone_pipeline *pipeline, const hal_slab *slab, int empty,
                        cone_error *error) {
  const cone_fdk_workload *fdk = self;
  if (!empty && !fdk->problem->settings.mask_field_of_view) {
    return CONE_OK;
  }
  return backproject_stage(&pipeline->plan)
      ->mask(fdk->backprojector, empty ? NULL : &fdk->problem->field, slab, error);
}

static const cone_workload_calls calls = {.advise = advise,
                                          .band = band,
                                          .list_buffers = list_buffers,
                                          .needs = needs,
                                          .open = open_stages,
                                          .close = close_stages,
                                          .begin = reset_counts,
                                          .prepare = filter,
                                          .accumulate = backproject,
                                          .finish_slab = mask,
                                          .end = fetch_counts};

void cone_fdk_workload_init(cone_fdk_workload *workload, const cone_problem *problem) {
  const cone_fdk_settings *settings = &problem->settings;
  *workload = (cone_fdk_workload){.problem = problem};
  workload->base = (cone_workload){
      .calls = &calls,
      .self = workload,
      .batch_band = cone_is_helical(&problem->acquisition) ? batch_band : NULL,
      .views = problem->views,
      .view_count = problem->acquisition.view_count,
      .corrector = &problem->corrector,
      .halo = problem->ramp.smoothing_radius +
              cone_problem_halo(problem, problem->views, problem->acquisition.view_count),
      .prepared_columns = problem->columns,
      .volume = problem->volume,
      .background = problem->background,
      .limits = {.streaming = settings->streaming,
                 .whole_views = settings->whole_views,
                 .slab_slices = settings->slab_slices,
                 .batch_views = settings->batch_views,
                 .threads = settings->threads,
                 .host_memory = settings->host_memory,
                 .device_memory = settings->device_memory},
      .allocator = settings->allocator,
      .progress = settings->progress};
  cone_orbit_stages_init(&workload->orbit, problem, &workload->base);
}
