/* Making a filter: where each stage runs, and with what plan. */
#include <stdio.h>
#include <string.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "hal/os/system.h"
#include "recon/base/log.h"
#include "recon/fdk/fdk.h"
#include "recon/fdk/settings.h"
#include "recon/geometry/radians.h"

#define MEBIBYTE (1024.0 * 1024.0)

static const char *const stage_names[CONE_STAGE_COUNT] = {"filtering", "backprojection"};

static cone_status open_device(cone_fdk *fdk, cone_hardware hardware, int32_t index,
                               hal_device **device, cone_error *error) {
  const cone_fdk_settings *settings = &fdk->problem.settings;
  const hal_options options = {index,
                               fdk->workload.base.limits.threads,
                               settings->allocator,
                               settings->device_allocator,
                               &fdk->guard.cancelled,
                               settings->cache};
  return *device ? CONE_OK : cone_hal_backend(hardware)->open(&options, device, error);
}

static void close_device(hal_device **device) {
  if (*device) {
    (*device)->backend->close(*device);
    *device = NULL;
  }
}

static void note_fallback(cone_fdk *fdk, const char *what, const char *why) {
  char *text = fdk->report.fallback;
  const size_t used = strlen(text);
  (void)snprintf(text + used, sizeof fdk->report.fallback - used, "%s%s runs on the CPU: %.200s",
                 used ? "; " : "", what, why);
}

/* Leaves fdk->gpu NULL if the settings allow the CPU and there is no GPU to be had. */
static cone_status open_gpu(cone_fdk *fdk, cone_error *error) {
  const cone_fdk_settings *settings = &fdk->problem.settings;
  if (settings->hardware == CONE_HARDWARE_CPU) {
    return CONE_OK;
  }
  int32_t named = CONE_DEVICE_AUTO;
  CONE_TRY(cone_hal_named_device(settings->device, &named, error));
  if (settings->hardware == CONE_HARDWARE_CUDA || named != CONE_DEVICE_AUTO) {
    return open_device(fdk, CONE_HARDWARE_CUDA, named, &fdk->gpu, error);
  }
  cone_error reason;
  if (open_device(fdk, CONE_HARDWARE_CUDA, named, &fdk->gpu, &reason) != CONE_OK) {
    note_fallback(fdk, "everything", reason.message);
  }
  return CONE_OK;
}

static void report_plan(cone_fdk *fdk, const cone_plan *plan) {
  cone_fdk_report *report = &fdk->report;
  report->filtering = plan->devices[CONE_VIEW_STAGE]->backend->hardware;
  report->backprojection = plan->devices[CONE_VOLUME_STAGE]->backend->hardware;
  report->precision = plan->advice.precision;
  report->threads = fdk->workload.base.limits.threads;
  if (fdk->gpu) {
    report->device = fdk->gpu->info.index;
    (void)snprintf(report->device_name, sizeof report->device_name, "%s", fdk->gpu->info.name);
  }
  (void)snprintf(report->kernel, sizeof report->kernel, "%s", plan->advice.kernel);
  report->slab_slices = plan->slab_slices;
  report->slab_count = plan->slab_count;
  report->batch_views = plan->batch_views;
  report->band_rows = plan->band_rows;
  report->host_memory = plan->needs.host + fdk->transpose.plan.needs.host;
  report->device_memory = plan->needs.device + fdk->transpose.plan.needs.device;
}

/* The transpose may take half of each budget, and the filter's limits become what it leaves. */
static cone_status plan_transpose(cone_fdk *fdk, cone_error *error) {
  const cone_fdk_settings *settings = &fdk->problem.settings;
  if (!settings->transposable) {
    return CONE_OK;
  }
  hal_device *device = fdk->gpu ? fdk->gpu : fdk->cpu;
  cone_limits *limits = &fdk->workload.base.limits;
  const hal_needs all = cone_plan_budgets(&(cone_plan){.devices = {device, device}},
                                          &(cone_limits){.host_memory = settings->host_memory,
                                                         .device_memory = settings->device_memory});
  limits->host_memory = cone_divide_up(all.host, 2);
  limits->device_memory = cone_max(all.device / 2, 1);
  CONE_TRY(cone_transpose_plan(&fdk->transpose, &fdk->problem, device, limits, error));
  limits->host_memory = all.host - fdk->transpose.plan.needs.host;
  limits->device_memory = all.device - fdk->transpose.plan.needs.device;
  return CONE_OK;
}

static cone_status open_transpose(cone_fdk *fdk, int allocate, cone_error *error) {
  cone_transpose *transpose = &fdk->transpose;
  cone_stage blamed = CONE_VOLUME_STAGE;
  return allocate && fdk->problem.settings.transposable
             ? cone_pipeline_open(&transpose->pipeline, &transpose->workload, &transpose->plan,
                                  &fdk->guard.cancelled, &blamed, error)
             : CONE_OK;
}

static cone_status plan_stages(cone_fdk *fdk, const int on_gpu[CONE_STAGE_COUNT], cone_plan *plan,
                               int *exceeds_host, cone_error *error) {
  *plan = (cone_plan){0};
  *exceeds_host = 0;
  for (int stage = 0; stage < CONE_STAGE_COUNT; ++stage) {
    if (!on_gpu[stage]) {
      CONE_TRY(open_device(fdk, CONE_HARDWARE_CPU, 0, &fdk->cpu, error));
    }
    plan->devices[stage] = on_gpu[stage] ? fdk->gpu : fdk->cpu;
  }
  cone_status status = plan_transpose(fdk, error);
  if (status == CONE_OK) {
    status = cone_plan_make(plan, &fdk->workload.base, error);
  }
  *exceeds_host = status == CONE_OUT_OF_MEMORY;
  return status;
}

/* Each thread has a stack, and on the CPU a workspace, so a small budget may allow only a few. */
static cone_status plan_within_budget(cone_fdk *fdk, const int on_gpu[CONE_STAGE_COUNT],
                                      cone_plan *plan, cone_error *error) {
  int32_t *threads = &fdk->workload.base.limits.threads;
  for (;;) {
    int exceeds_host = 0;
    const cone_status status = plan_stages(fdk, on_gpu, plan, &exceeds_host, error);
    if (!exceeds_host || *threads == 1) {
      return status;
    }
    *threads /= 2;
    close_device(&fdk->cpu);
  }
}

static cone_status try_stages(cone_fdk *fdk, const int on_gpu[CONE_STAGE_COUNT], int allocate,
                              cone_stage *blamed, cone_error *error) {
  cone_plan plan;
  *blamed = CONE_VOLUME_STAGE;
  CONE_TRY(plan_within_budget(fdk, on_gpu, &plan, error));
  if (allocate) {
    CONE_TRY(cone_pipeline_open(&fdk->pipeline, &fdk->workload.base, &plan, &fdk->guard.cancelled,
                                blamed, error));
  }
  CONE_TRY(open_transpose(fdk, allocate, error));
  report_plan(fdk, &plan);
  return CONE_OK;
}

/* Under auto, each failure sends one more stage to the CPU. */
static cone_status set_up_engine(cone_fdk *fdk, int allocate, cone_error *error) {
  const cone_fdk_settings *settings = &fdk->problem.settings;
  cone_fdk_workload_init(&fdk->workload, &fdk->problem);
  CONE_TRY(open_gpu(fdk, error));
  const int had_gpu = fdk->gpu != NULL;
  int on_gpu[CONE_STAGE_COUNT] = {had_gpu, had_gpu};
  cone_error failure;
  cone_stage blamed = CONE_VOLUME_STAGE;
  cone_status status = CONE_OK;
  while ((status = try_stages(fdk, on_gpu, allocate, &blamed, &failure)) != CONE_OK) {
    cone_pipeline_close(&fdk->pipeline);
    cone_pipeline_close(&fdk->transpose.pipeline);
    if (settings->hardware != CONE_HARDWARE_AUTO || !fdk->gpu) {
      return had_gpu && !fdk->gpu
                 ? cone_error_set(error, status, "%s (%s)", failure.message, fdk->report.fallback)
                 : cone_error_set(error, status, "%s", failure.message);
    }
    const int stage = on_gpu[blamed] ? (int)blamed : !blamed;
    on_gpu[stage] = 0;
    note_fallback(fdk, stage_names[stage], failure.message);
    if (!on_gpu[!stage]) {
      close_device(&fdk->gpu);
    }
  }
  if (fdk->report.fallback[0]) {
    cone_log_fallback(&settings->logger, fdk->report.fallback, had_gpu);
  }
  return CONE_OK;
}

static cone_status set_up_reference(cone_fdk *fdk, int allocate, cone_error *error) {
  const cone_problem *problem = &fdk->problem;
  const cone_fdk_settings *settings = &problem->settings;
  cone_fdk_report *report = &fdk->report;
  if (settings->kernel && strcmp(settings->kernel, "reference") != 0) {
    return cone_error_set(error, CONE_UNSUPPORTED, "the reference has no kernel \"%s\"",
                          settings->kernel);
  }
  report->filtering = report->backprojection = CONE_HARDWARE_REFERENCE;
  report->precision = CONE_PRECISION_SINGLE;
  (void)snprintf(report->kernel, sizeof report->kernel, "reference");
  report->threads = 1;
  report->slab_slices = settings->slab_slices && !settings->streaming
                            ? cone_min(settings->slab_slices, problem->volume.size[2])
                            : problem->volume.size[2];
  report->slab_count = cone_divide_up(problem->volume.size[2], report->slab_slices);
  report->batch_views = 1;
  report->band_rows = problem->acquisition.rows;
  if (settings->transposable) {
    fdk->workload.base.limits.threads = 1;
    CONE_TRY(open_device(fdk, CONE_HARDWARE_CPU, 0, &fdk->cpu, error));
    CONE_TRY(plan_transpose(fdk, error));
    CONE_TRY(open_transpose(fdk, allocate, error));
  }
  report->host_memory = (int64_t)sizeof *fdk + cone_problem_bytes(problem) +
                        cone_reference_bytes(problem) + fdk->transpose.plan.needs.host;
  const int64_t budget = cone_host_budget(settings->host_memory);
  if (report->host_memory > budget) {
    return cone_error_set(error, CONE_OUT_OF_MEMORY,
                          "the reference holds the whole volume in double and needs %.1f MiB of "
                          "host memory, but the budget is %.1f MiB",
                          (double)report->host_memory / MEBIBYTE, (double)budget / MEBIBYTE);
  }
  return allocate ? cone_reference_create(problem, &fdk->guard.cancelled, &fdk->reference, error)
                  : CONE_OK;
}

static cone_status set_up(cone_fdk *fdk, int allocate, cone_error *error) {
  const cone_problem *problem = &fdk->problem;
  fdk->report = (cone_fdk_report){.device = -1,
                                  .threads = problem->settings.threads,
                                  .short_scan = problem->acquisition.short_scan,
                                  .displaced_detector = problem->acquisition.wide_side != 0,
                                  .slab_axis = problem->volume.axes[2]};
  CONE_TRY(problem->settings.transposable ? cone_transpose_check(problem, error) : CONE_OK);
  if (problem->hierarchy) {
    fdk->report.method = CONE_METHOD_HIERARCHICAL;
    fdk->report.block_side = problem->hierarchy->hal.side;
  }
  if (allocate && problem->settings.streaming) {
    fdk->has_frame =
        cone_hal_allocate(&fdk->allocator, (size_t)problem->acquisition.view_count, error);
    if (!fdk->has_frame) {
      return CONE_OUT_OF_MEMORY;
    }
  }
  return problem->settings.hardware == CONE_HARDWARE_REFERENCE
             ? set_up_reference(fdk, allocate, error)
             : set_up_engine(fdk, allocate, error);
}

/* Without `allocate` the filter is only planned: it has a report, cannot run, and logs nothing. */
static cone_status make(const cone_geometry *geometry, const cone_detector *detector,
                        const cone_grid *grid, const cone_fdk_settings *given, int allocate,
                        cone_fdk **result, cone_error *error) {
  cone_fdk_settings settings;
  CONE_TRY(cone_settings_take(given, &settings, error));
  if (!allocate) {
    settings.logger.write = NULL;
  }
  cone_fdk *fdk = cone_hal_allocate_zeros(&settings.allocator, sizeof *fdk, error);
  if (!fdk) {
    return CONE_OUT_OF_MEMORY;
  }
  fdk->allocator = settings.allocator;
  fdk->guard = cone_guard_make();
  fdk->has_corrections = settings.corrections != NULL;
  cone_check_radians(geometry, &settings.logger);
  cone_check_short_scan_gap(settings.short_scan_gap, &settings.logger);
  cone_status status = cone_problem_open(&fdk->problem, geometry, detector, grid, &settings, error);
  if (status == CONE_OK) {
    status = set_up(fdk, allocate, error);
  }
  if (status != CONE_OK) {
    cone_fdk_destroy(fdk);
    return status;
  }
  fdk->problem.settings.corrections = NULL;
  fdk->problem.settings.motion = NULL;
  fdk->problem.settings.kernel = NULL;
  *result = fdk;
  return CONE_OK;
}

cone_status cone_fdk_create(const cone_geometry *geometry, const cone_detector *detector,
                            const cone_grid *grid, const cone_fdk_settings *settings,
                            cone_fdk **fdk, cone_error *error) {
  if (!fdk) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "the place for the filter is NULL");
  }
  *fdk = NULL;
  return make(geometry, detector, grid, settings, 1, fdk, error);
}

cone_status cone_fdk_plan_sized(const cone_geometry *geometry, const cone_detector *detector,
                                const cone_grid *grid, const cone_fdk_settings *settings,
                                cone_fdk_report *report, size_t size, cone_error *error) {
  cone_fdk *fdk = NULL;
  CONE_TRY(make(geometry, detector, grid, settings, 0, &fdk, error));
  const cone_status status = cone_fdk_get_report_sized(fdk, report, size, error);
  cone_fdk_destroy(fdk);
  return status;
}

void cone_fdk_destroy(cone_fdk *fdk) {
  if (!fdk || cone_guard_is_inherited(&fdk->guard)) {
    return;
  }
  const cone_allocator allocator = fdk->allocator;
  cone_pipeline_close(&fdk->pipeline);
  cone_pipeline_close(&fdk->transpose.pipeline);
  cone_reference_destroy(fdk->reference);
  close_device(&fdk->gpu);
  close_device(&fdk->cpu);
  cone_problem_close(&fdk->problem);
  cone_hal_release(&allocator, fdk->has_frame);
  cone_hal_release(&allocator, fdk);
}
