#include "recon/fdk/orbit_stages.h"

#include "hal/base.h"

static const hal_backend *view_backend(const cone_plan *plan) {
  return plan->devices[CONE_VIEW_STAGE]->backend;
}

static const hal_helical_stage *helical_stage(const cone_plan *plan) {
  return plan->devices[CONE_VOLUME_STAGE]->backend->helical;
}

static int is_helical(const cone_orbit_stages *stages) {
  return cone_is_helical(&stages->problem->acquisition);
}

void cone_orbit_stages_init(cone_orbit_stages *stages, const cone_problem *problem,
                            cone_workload *workload) {
  *stages = (cone_orbit_stages){.problem = problem,
                                .filter_halo = workload->halo - problem->corrector.halo};
  if (problem->resampling.maps) {
    workload->prepared_rows = problem->acquisition.rows;
    workload->prepared_offset = problem->resampling.offset;
    workload->halo += problem->resampling.reach;
    workload->most_slab_slices = problem->resampling.most_slices;
  }
}

/* Pushed frames come in any order, so each of a batch may carry a Hilbert layer. */
int32_t cone_orbit_most_layers(const cone_orbit_stages *stages, const cone_plan *plan) {
  const int64_t step = stages->problem->resampling.views_a_transform;
  const int64_t spacing = stages->problem->settings.streaming ? 1 : step;
  return plan->batch_views + (step ? (int32_t)cone_divide_up(plan->batch_views, spacing) : 0);
}

static hal_resampler_setup resampler_setup(const cone_orbit_stages *stages, const cone_plan *plan,
                                           const hal_filter_setup *filter) {
  const cone_problem *problem = stages->problem;
  const int64_t rows =
      cone_min(plan->band_rows + 2 * (int64_t)stages->filter_halo, problem->acquisition.rows);
  return (hal_resampler_setup){.corrections = filter->corrections,
                               .counts = filter->counts,
                               .columns = problem->acquisition.columns,
                               .max_views = plan->batch_views,
                               .max_rows = (int32_t)rows,
                               .max_stored_rows =
                                   (int32_t)cone_min(rows + 2 * (int64_t)problem->resampling.reach,
                                                     filter->corrections.rows)};
}

static hal_corrections virtual_detector(const cone_orbit_stages *stages) {
  const cone_acquisition *acquisition = &stages->problem->acquisition;
  return (hal_corrections){.columns = acquisition->columns, .rows = acquisition->rows};
}

static hal_filter_setup hilbert_setup(const cone_orbit_stages *stages, const cone_plan *plan,
                                      const hal_filter_setup *filter) {
  hal_filter_setup setup = *filter;
  setup.taps = stages->problem->resampling.logarithm;
  setup.max_views = cone_orbit_most_layers(stages, plan) - plan->batch_views;
  return setup;
}

static hal_helical_setup helical_setup(const cone_orbit_stages *stages, const cone_plan *plan) {
  const cone_problem *problem = stages->problem;
  const int32_t *size = problem->volume.size;
  return (hal_helical_setup){.helix = problem->resampling.helix,
                             .views = {.columns = problem->columns,
                                       .rows = problem->acquisition.rows,
                                       .size = {size[0], size[1], size[2]},
                                       .precision = problem->settings.precision,
                                       .kernel = problem->settings.kernel,
                                       .views = problem->views,
                                       .view_count = (int32_t)problem->acquisition.view_count,
                                       .max_views = plan->batch_views,
                                       .max_rows = plan->band_rows},
                             .max_layers = cone_orbit_most_layers(stages, plan)};
}

cone_status cone_orbit_stages_advise(const cone_orbit_stages *stages, const cone_plan *plan,
                                     hal_advice *advice, cone_error *error) {
  const hal_helical_setup setup = helical_setup(stages, plan);
  return helical_stage(plan)->advise(plan->devices[CONE_VOLUME_STAGE], &setup, advice, error);
}

static hal_needs sum_of(hal_needs a, hal_needs b) {
  return (hal_needs){a.host + b.host, a.device + b.device};
}

hal_needs cone_orbit_stages_needs(const cone_orbit_stages *stages, const cone_plan *plan,
                                  hal_filter_setup *filter) {
  const cone_resampling *resampling = &stages->problem->resampling;
  const hal_device *device = plan->devices[CONE_VIEW_STAGE];
  if (!resampling->maps) {
    return (hal_needs){0, 0};
  }
  const hal_resampler_setup resampler = resampler_setup(stages, plan, filter);
  hal_needs needs = view_backend(plan)->resample->needs(device, &resampler);
  filter->corrections = virtual_detector(stages);
  if (resampling->logarithm) {
    const hal_filter_setup hilbert = hilbert_setup(stages, plan, filter);
    needs = sum_of(needs, view_backend(plan)->filter->needs(device, &hilbert));
  }
  if (is_helical(stages)) {
    const hal_helical_setup helical = helical_setup(stages, plan);
    needs = sum_of(needs, helical_stage(plan)->needs(plan->devices[CONE_VOLUME_STAGE], &helical,
                                                     &plan->advice));
  }
  return needs;
}

cone_status cone_orbit_open_view_stages(cone_orbit_stages *stages, cone_pipeline *pipeline,
                                        hal_filter_setup *filter, cone_error *error) {
  const cone_resampling *resampling = &stages->problem->resampling;
  if (!resampling->maps) {
    return CONE_OK;
  }
  const hal_resampler_setup resampler = resampler_setup(stages, &pipeline->plan, filter);
  CONE_TRY(
      CONE_ON(pipeline, CONE_VIEW_STAGE, resample->create, &resampler, &stages->resampler, error));
  filter->corrections = virtual_detector(stages);
  const hal_filter_setup hilbert = hilbert_setup(stages, &pipeline->plan, filter);
  return resampling->logarithm
             ? CONE_ON(pipeline, CONE_VIEW_STAGE, filter->create, &hilbert, &stages->hilbert, error)
             : CONE_OK;
}

cone_status cone_orbit_open_volume_stage(cone_orbit_stages *stages, cone_pipeline *pipeline,
                                         cone_error *error) {
  const hal_helical_setup setup = helical_setup(stages, &pipeline->plan);
  return is_helical(stages) ? CONE_ON(pipeline, CONE_VOLUME_STAGE, helical->create, &setup,
                                      &pipeline->plan.advice, &stages->helical, error)
                            : CONE_OK;
}

void cone_orbit_stages_close(cone_orbit_stages *stages, const cone_plan *plan) {
  view_backend(plan)->resample->destroy(stages->resampler);
  view_backend(plan)->filter->destroy(stages->hilbert);
  helical_stage(plan)->destroy(stages->helical);
  stages->resampler = NULL;
  stages->hilbert = NULL;
  stages->helical = NULL;
}

cone_status cone_orbit_resample(const cone_orbit_stages *stages, const cone_plan *plan,
                                const hal_batch *batch, hal_raw *raw, cone_error *error) {
  const cone_problem *problem = stages->problem;
  if (!stages->resampler) {
    return CONE_OK;
  }
  const cone_resampling *resampling = &problem->resampling;
  const int64_t columns = problem->acquisition.columns;
  const hal_range rows =
      cone_rows_near(batch->rows, 0, stages->filter_halo, problem->acquisition.rows);
  const hal_resampling work = {
      resampling->maps, rows,
      cone_rows_near(rows, resampling->offset, resampling->reach, problem->corrector.hal.rows)};
  const float *resampled = NULL;
  CONE_TRY(
      view_backend(plan)->resample->run(stages->resampler, batch, raw, &work, &resampled, error));
  *raw = (hal_raw){.data = resampled,
                   .stride = {1, columns, columns * rows.count},
                   .type = CONE_FLOAT32,
                   .rows = rows};
  return CONE_OK;
}

/* Filters the views of `count` successive layers, from `first` on, which are successive too. */
static cone_status filter_layers(const cone_orbit_stages *stages, const cone_plan *plan,
                                 hal_batch batch, hal_raw raw, int32_t first, int32_t count,
                                 cone_error *error) {
  const int32_t view = stages->layers[first].view;
  const int64_t pixels = (int64_t)stages->problem->columns * batch.rows.count;
  batch.views += view;
  batch.host_views += view;
  batch.view_count = count;
  raw.data = (const float *)raw.data + view * raw.stride[2];
  return view_backend(plan)->filter->run(stages->hilbert, &batch, &raw, NULL,
                                         stages->filtered.plain + first * pixels, error);
}

cone_status cone_orbit_add_layers(cone_orbit_stages *stages, const cone_plan *plan,
                                  const hal_batch *batch, const hal_raw *raw, float *plain,
                                  cone_error *error) {
  hal_helix_layer *layers = stages->layers;
  int32_t count = batch->view_count;
  for (int32_t view = 0; is_helical(stages) && view < batch->view_count; ++view) {
    const int64_t index = batch->host_views[view].redundancy_row;
    layers[view] = cone_ramp_layer(stages->problem, index);
    layers[view].view = (int16_t)view;
    if (cone_hilbert_layer(stages->problem, index, &layers[count])) {
      layers[count++].view = (int16_t)view;
    }
  }
  stages->filtered = (hal_helical_batch){plain, layers, count, batch->view_count, batch->rows};
  for (int32_t first = batch->view_count, end = first + 1; first < count; ++end) {
    if (end == count || layers[end].view != layers[end - 1].view + 1) {
      CONE_TRY(filter_layers(stages, plan, *batch, *raw, first, end - first, error));
      first = end;
    }
  }
  return CONE_OK;
}

cone_status cone_orbit_backproject(cone_orbit_stages *stages, const cone_plan *plan,
                                   const hal_batch *batch, const hal_slab *slab,
                                   cone_error *error) {
  /* Loading waits until here, so that its time counts as backprojection. */
  if (stages->filtered.plain) {
    CONE_TRY(helical_stage(plan)->load(stages->helical, &stages->filtered, error));
    stages->filtered.plain = NULL;
  }
  return helical_stage(plan)->run(stages->helical, batch, slab, error);
}
