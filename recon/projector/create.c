/* Making a projector: its device, and a plan and a pipeline for each operator. */
#include <stdio.h>
#include <string.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/base/log.h"
#include "recon/fdk/settings.h"
#include "recon/geometry/radians.h"
#include "recon/projector/projector.h"

static const cone_projector_settings defaults = {.struct_size = sizeof defaults,
                                                 .operators =
                                                     CONE_OPERATOR_BIT(CONE_OPERATOR_FORWARD) |
                                                     CONE_OPERATOR_BIT(CONE_OPERATOR_TRANSPOSE),
                                                 .device = CONE_DEVICE_AUTO};

void cone_projector_default_settings_sized(cone_projector_settings *settings, size_t size) {
  if (settings && size >= sizeof size) {
    cone_hal_copy_out(settings, size, &defaults, sizeof defaults);
    settings->struct_size = size;
  }
}

/* The fields that FDK has too follow its rules. */
static cone_status take_settings(const cone_projector_settings *given, cone_projector_settings *s,
                                 cone_error *error) {
  *s = defaults;
  /* NOLINTNEXTLINE(bugprone-sizeof-expression): the last field is a pointer */
  const size_t least = CONE_SIZE_THROUGH(cone_projector_settings, cache);
  CONE_TRY(cone_hal_copy_in(s, sizeof *s, given ? given : &defaults, least,
                            "cone_projector_settings", error));
  if (s->operators <= 0 || s->operators >= CONE_OPERATOR_BIT(CONE_OPERATOR_COUNT)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "the set of operators is %d; it must be a sum of CONE_OPERATOR_BIT",
                          s->operators);
  }
  cone_fdk_settings common, checked;
  cone_fdk_default_settings(&common);
  common.hardware = s->hardware;
  common.device = s->device;
  common.precision = s->precision;
  common.slab_slices = s->slab_slices;
  common.batch_views = s->batch_views;
  common.threads = s->threads;
  common.host_memory = s->host_memory;
  common.device_memory = s->device_memory;
  common.allocator = s->allocator;
  common.device_allocator = s->device_allocator;
  CONE_TRY(cone_settings_take(&common, &checked, error));
  s->threads = s->hardware == CONE_HARDWARE_REFERENCE ? 1 : checked.threads;
  if (s->hardware == CONE_HARDWARE_REFERENCE && s->kernel && strcmp(s->kernel, "reference") != 0) {
    return cone_error_set(error, CONE_UNSUPPORTED, "the reference has no kernel \"%s\"", s->kernel);
  }
  return CONE_OK;
}

static void close_device(cone_projector *projector) {
  for (int operation = 0; operation < CONE_OPERATOR_COUNT; ++operation) {
    cone_pipeline_close(&projector->parts[operation].pipeline);
  }
  if (projector->device) {
    projector->device->backend->close(projector->device);
    projector->device = NULL;
  }
}

static cone_status open_device(cone_projector *projector, cone_hardware hardware, int32_t index,
                               int32_t threads, cone_error *error) {
  const cone_projector_settings *settings = &projector->problem.settings;
  const hal_options options = {index,
                               threads,
                               settings->allocator,
                               settings->device_allocator,
                               &projector->guard.cancelled,
                               settings->cache};
  return cone_hal_backend(hardware)->open(&options, &projector->device, error);
}

static void report_plan(cone_projector_part *part, const cone_plan *plan) {
  const hal_device *device = plan->devices[CONE_VOLUME_STAGE];
  const int reference = part->workload.problem->settings.hardware == CONE_HARDWARE_REFERENCE;
  cone_projector_report *report = &part->report;
  *report = (cone_projector_report){.hardware = reference ? CONE_HARDWARE_REFERENCE
                                                          : device->backend->hardware,
                                    .precision = plan->advice.precision,
                                    .device = cone_is_remote(device) ? device->info.index : -1,
                                    .threads = device->options.threads,
                                    .slab_axis = part->workload.base.volume.axes[2],
                                    .slab_size = plan->slab_slices,
                                    .slab_count = plan->slab_count};
  (void)snprintf(report->device_name, sizeof report->device_name, "%s", device->info.name);
  (void)snprintf(report->kernel, sizeof report->kernel, "%s", plan->advice.kernel);
}

/* Each operator in turn gets an equal share of what the earlier ones have left of the budgets. */
static cone_status set_up_parts(cone_projector *projector, int allocate, cone_error *error) {
  const cone_projector_settings *settings = &projector->problem.settings;
  hal_device *device = projector->device;
  const cone_limits all = {.host_memory = settings->host_memory,
                           .device_memory = settings->device_memory};
  const hal_needs budgets = cone_plan_budgets(&(cone_plan){.devices = {device, device}}, &all);
  hal_needs used = {0, 0};
  int left = __builtin_popcount((unsigned)settings->operators);
  for (int operation = 0; operation < CONE_OPERATOR_COUNT; ++operation) {
    cone_projector_part *part = &projector->parts[operation];
    if (!cone_projector_has(projector, operation)) {
      continue;
    }
    cone_workload *workload = &part->workload.base;
    workload->limits.threads = device->options.threads;
    workload->limits.host_memory = cone_max((budgets.host - used.host) / left, 1);
    workload->limits.device_memory = cone_max((budgets.device - used.device) / left--, 1);
    cone_plan plan = {.devices = {device, device}};
    CONE_TRY(cone_plan_make(&plan, workload, error));
    cone_stage blamed = CONE_VOLUME_STAGE;
    CONE_TRY(allocate ? cone_pipeline_open(&part->pipeline, workload, &plan,
                                           &projector->guard.cancelled, &blamed, error)
                      : CONE_OK);
    report_plan(part, &plan);
    used.host += plan.needs.host;
    used.device += plan.needs.device;
  }
  for (int operation = 0; operation < CONE_OPERATOR_COUNT; ++operation) {
    projector->parts[operation].report.host_memory = used.host;
    projector->parts[operation].report.device_memory = used.device;
  }
  return CONE_OK;
}

/* Each thread has a stack and copying slots, so a small budget may allow only a few. Sets *opened
 * if the device itself could be opened. */
static cone_status set_up_on(cone_projector *projector, cone_hardware hardware, int32_t index,
                             int allocate, int *opened, cone_error *error) {
  for (int32_t threads = projector->problem.settings.threads;; threads /= 2) {
    CONE_TRY(open_device(projector, hardware, index, threads, error));
    *opened = 1;
    const cone_status planned = set_up_parts(projector, 0, error);
    const cone_status status =
        planned == CONE_OK && allocate ? set_up_parts(projector, 1, error) : planned;
    if (status != CONE_OK) {
      close_device(projector);
    }
    if (planned != CONE_OUT_OF_MEMORY || threads == 1) {
      return status;
    }
  }
}

static cone_status set_up(cone_projector *projector, int allocate, cone_error *error) {
  const cone_projector_settings *settings = &projector->problem.settings;
  for (int operation = 0; operation < CONE_OPERATOR_COUNT; ++operation) {
    CONE_TRY(cone_projector_has(projector, operation)
                 ? cone_projector_workload_open(&projector->parts[operation].workload,
                                                &projector->problem, operation, error)
                 : CONE_OK);
  }
  int had_gpu = 0, had_cpu = 0;
  if (settings->hardware == CONE_HARDWARE_CPU || settings->hardware == CONE_HARDWARE_REFERENCE) {
    return set_up_on(projector, CONE_HARDWARE_CPU, 0, allocate, &had_cpu, error);
  }
  int32_t named = CONE_DEVICE_AUTO;
  CONE_TRY(cone_hal_named_device(settings->device, &named, error));
  cone_error reason;
  const cone_status status =
      set_up_on(projector, CONE_HARDWARE_CUDA, named, allocate, &had_gpu, &reason);
  if (status == CONE_OK) {
    return CONE_OK;
  }
  if (settings->hardware == CONE_HARDWARE_CUDA || (named != CONE_DEVICE_AUTO && !had_gpu)) {
    return cone_error_set(error, status, "%s", reason.message);
  }
  CONE_TRY(set_up_on(projector, CONE_HARDWARE_CPU, 0, allocate, &had_cpu, error));
  for (int operation = 0; operation < CONE_OPERATOR_COUNT; ++operation) {
    cone_projector_report *report = &projector->parts[operation].report;
    (void)snprintf(report->fallback, sizeof report->fallback,
                   "the projector runs on the CPU: %.400s", reason.message);
  }
  cone_log_fallback(&settings->logger, projector->parts->report.fallback, had_gpu);
  return CONE_OK;
}

/* Without `allocate` the projector is only planned: it has reports, and logs nothing. */
static cone_status make(const cone_geometry *geometry, const cone_detector *detector,
                        const cone_grid *grid, const cone_projector_settings *given, int allocate,
                        cone_projector **result, cone_error *error) {
  cone_projector_settings settings;
  CONE_TRY(take_settings(given, &settings, error));
  if (!allocate) {
    settings.logger.write = NULL;
  }
  cone_projector *projector =
      cone_hal_allocate_zeros(&settings.allocator, sizeof *projector, error);
  if (!projector) {
    return CONE_OUT_OF_MEMORY;
  }
  projector->allocator = settings.allocator;
  projector->guard = cone_guard_make();
  cone_check_radians(geometry, &settings.logger);
  cone_status status =
      cone_projector_problem_open(&projector->problem, geometry, detector, grid, &settings, error);
  if (status == CONE_OK) {
    status = set_up(projector, allocate, error);
  }
  if (status != CONE_OK) {
    cone_projector_destroy(projector);
    return status;
  }
  projector->problem.settings.kernel = NULL;
  *result = projector;
  return CONE_OK;
}

cone_status cone_projector_create(const cone_geometry *geometry, const cone_detector *detector,
                                  const cone_grid *grid, const cone_projector_settings *settings,
                                  cone_projector **projector, cone_error *error) {
  if (!projector) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "the place for the projector is NULL");
  }
  *projector = NULL;
  return make(geometry, detector, grid, settings, 1, projector, error);
}

cone_status cone_projector_plan_sized(const cone_geometry *geometry, const cone_detector *detector,
                                      const cone_grid *grid,
                                      const cone_projector_settings *settings,
                                      cone_operator operation, cone_projector_report *report,
                                      size_t size, cone_error *error) {
  cone_projector *projector = NULL;
  CONE_TRY(make(geometry, detector, grid, settings, 0, &projector, error));
  const cone_status status =
      cone_projector_get_report_sized(projector, operation, report, size, error);
  cone_projector_destroy(projector);
  return status;
}

void cone_projector_destroy(cone_projector *projector) {
  if (!projector || cone_guard_is_inherited(&projector->guard)) {
    return;
  }
  const cone_allocator allocator = projector->allocator;
  close_device(projector);
  for (int operation = 0; operation < CONE_OPERATOR_COUNT; ++operation) {
    cone_projector_workload_close(&projector->parts[operation].workload);
  }
  cone_projector_problem_close(&projector->problem);
  cone_hal_release(&allocator, projector);
}
