/* The solver's calls that compute: their checks, the loop over passes, and the report of a run. */
#include <inttypes.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "hal/os/system.h"
#include "recon/base/image.h"
#include "recon/base/line_integrals.h"
#include "recon/base/log.h"
#include "recon/solvers/divergence.h"
#include "recon/solvers/settings.h"
#include "recon/solvers/solver.h"

enum { STARTING_PASSES = 2 }; /* of SART, for CONE_START_SART */

/* A run has either the two images, or the source and the sink. */
typedef struct job {
  const cone_image *projections, *volume;
  cone_source source;
  cone_sink sink;
  cone_solver_inputs inputs;
} job;

static cone_status enter(cone_solver *solver, cone_error *error) {
  return solver ? cone_guard_enter(&solver->guard, "solver", error)
                : cone_error_set(error, CONE_INVALID_ARGUMENT, "the solver is NULL");
}

void cone_solver_cancel(cone_solver *solver) {
  if (solver) {
    cone_guard_cancel(&solver->guard);
    cone_projector_cancel(solver->space.projector);
    cone_fdk_cancel(solver->space.fdk);
  }
}

cone_status cone_solver_get_report_sized(cone_solver *solver, cone_solver_report *report,
                                         size_t size, cone_error *error) {
  if (!report) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "the place for the report is NULL");
  }
  CONE_TRY(enter(solver, error));
  cone_hal_copy_out(report, size, &solver->report, sizeof solver->report);
  return cone_guard_leave(&solver->guard, CONE_OK);
}

cone_status cone_solver_save(cone_solver *solver, const cone_state_writer *writer,
                             cone_error *error) {
  if (!writer || !writer->write) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "the state's writer is NULL");
  }
  if (solver && __atomic_load_n(&solver->observing, __ATOMIC_ACQUIRE) &&
      pthread_equal(solver->observer, pthread_self())) {
    return cone_solver_write_state(solver, writer, error);
  }
  CONE_TRY(enter(solver, error));
  return cone_guard_leave(
      &solver->guard, solver->has_state
                          ? cone_solver_write_state(solver, writer, error)
                          : cone_error_set(error, CONE_INVALID_STATE,
                                           "there is no state to save before a run has succeeded"));
}

static cone_status check_input(cone_solver *solver, const cone_image *image, const char *name,
                               const int64_t size[3], cone_error *error) {
  CONE_TRY(cone_image_check(image, name, size, error));
  return cone_solver_adopt(solver, image, name, error);
}

/* `setting` is the one that asks for the image. */
static cone_status check_optional(cone_solver *solver, const cone_image *image, const char *name,
                                  int wanted, const char *setting, const int64_t size[3],
                                  cone_error *error) {
  if (!image == !wanted) {
    return image ? check_input(solver, image, name, size, error) : CONE_OK;
  }
  return cone_error_set(error, CONE_INVALID_ARGUMENT,
                        wanted ? "%s is NULL, but the solver's `%s` asks for it"
                               : "%s is given, but the solver's `%s` does not ask for it",
                        name, setting);
}

static cone_status check_job(cone_solver *solver, const job *j, cone_error *error) {
  const cone_solver_settings *s = &solver->settings;
  const int64_t scan[3] = {solver->detector.size[0], solver->detector.size[1], solver->view_count};
  const int64_t *voxels = solver->grid.size;
  if (!j->source.read) {
    CONE_TRY(check_input(solver, j->projections, "the projections", scan, error));
    CONE_TRY(cone_volume_check(j->volume, "the volume", voxels, error));
    CONE_TRY(cone_solver_adopt(solver, j->volume, "the volume", error));
    if (cone_images_overlap(j->projections, j->volume)) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT,
                            "the volume shares memory with the projections");
    }
  }
  CONE_TRY(check_optional(solver, j->inputs.weights, "the image of weights",
                          s->weighting == CONE_WEIGHTING_GIVEN, "weighting", scan, error));
  CONE_TRY(check_optional(solver, j->inputs.mask, "the mask", s->masked, "masked", voxels, error));
  return check_optional(solver, j->inputs.start, "the starting volume",
                        s->start == CONE_START_GIVEN, "start", voxels, error);
}

/* In runs of an operator on all views. Reading the scan and FDK count as one each. */
static double work_of(const cone_solver *solver, const job *j) {
  const int remakes_divisors = solver->space.divisor_count < solver->subsets.count;
  const double sart_pass = 2 + remakes_divisors;
  const double pass = solver->iteration == &cone_sart_iteration ? sart_pass : 2;
  const cone_start start = j->inputs.resume.read ? CONE_START_ZERO : solver->report.start;
  const double starting =
      start == CONE_START_SART ? 2 + STARTING_PASSES * sart_pass : start == CONE_START_FDK;
  return 1 + starting + 2 + (double)solver->settings.passes * pass;
}

static void reset(cone_solver *solver, const job *j) {
  cone_solver_report *report = &solver->report;
  report->beta = report->delta = 0;
  report->passes = report->resumed_passes = report->replaced_pixels = report->clamped_pixels = 0;
  report->converged = 0;
  report->read_seconds = report->forward_seconds = report->back_seconds = 0;
  report->write_seconds = 0;
  solver->has_state = 0;
  solver->run_hash = solver->job_hash;
  solver->carried = (cone_carried){0};
  solver->work_done = 0;
  solver->work_total = work_of(solver, j);
}

static cone_status read_inputs(cone_solver *solver, const job *j, cone_error *error) {
  const cone_logger *logger = &solver->settings.logger;
  if (!solver->has_corrections && j->projections) {
    cone_check_line_integrals(j->projections, logger);
  } else if (!solver->has_corrections) {
    cone_check_type_of_line_integrals(j->source.type, logger);
  }
  const double start = cone_hal_now();
  CONE_TRY(j->inputs.mask ? cone_solver_take_mask(solver, j->inputs.mask, error) : CONE_OK);
  CONE_TRY(cone_solver_load(solver, j->projections, &j->source, j->inputs.weights, error));
  solver->report.read_seconds = cone_hal_now() - start;
  cone_warn_of_bad_pixels(logger, solver->report.replaced_pixels, solver->report.clamped_pixels);
  return CONE_OK;
}

static cone_status start_from_fdk(cone_solver *solver, cone_error *error) {
  const int64_t *pixels = solver->extent.detector.size;
  const cone_image data = cone_solver_image(solver, solver->space.arrays[CONE_ARRAY_DATA],
                                            (int64_t[]){pixels[0], pixels[1], solver->view_count});
  const cone_image x =
      cone_solver_image(solver, solver->space.arrays[CONE_ARRAY_X], solver->extent.grid.size);
  solver->work_in_hand = 1;
  CONE_TRY(cone_fdk_update(solver->space.fdk, &data, &x, error));
  return cone_solver_advance(solver, 1, error);
}

/* The first pass measures its change from X as it is now. */
static cone_status remember_estimate(cone_solver *solver, cone_error *error) {
  float *const *arrays = solver->space.arrays;
  return arrays[CONE_ARRAY_BEFORE] ? cone_solver_set_volume(solver, arrays[CONE_ARRAY_BEFORE], 1,
                                                            arrays[CONE_ARRAY_X], error)
                                   : CONE_OK;
}

static cone_status start_from_sart(cone_solver *solver, cone_error *error) {
  CONE_TRY(remember_estimate(solver, error));
  CONE_TRY(cone_sart_iteration.prepare(solver, error));
  for (int k = 0; k < STARTING_PASSES; ++k) {
    CONE_TRY(cone_sart_iteration.pass(solver, &(cone_pass_sums){0}, error));
  }
  return CONE_OK;
}

static cone_status make_start(cone_solver *solver, const job *j, cone_error *error) {
  hal_step step = cone_constrained_step(solver, HAL_STEP_COMBINE);
  step.x = solver->space.arrays[CONE_ARRAY_X];
  const cone_start start = solver->report.start;
  if (start == CONE_START_FDK || start == CONE_START_GIVEN) {
    CONE_TRY(start == CONE_START_FDK ? start_from_fdk(solver, error)
                                     : cone_solver_take_start(solver, j->inputs.start, error));
    step.keep = 1;
  }
  CONE_TRY(cone_solver_step(solver, &step, NULL, error));
  return start == CONE_START_SART ? start_from_sart(solver, error) : CONE_OK;
}

/* The start comes first, since SART's shares arrays with what the method then prepares. */
static cone_status set_up_state(cone_solver *solver, const job *j, cone_error *error) {
  const cone_iteration *iteration = solver->iteration;
  const int resumes = j->inputs.resume.read != NULL;
  CONE_TRY(resumes ? CONE_OK : make_start(solver, j, error));
  CONE_TRY(iteration->prepare ? iteration->prepare(solver, error) : CONE_OK);
  if (resumes) {
    CONE_TRY(cone_solver_read_state(solver, &j->inputs.resume, error));
    solver->work_done += (solver->work_total - solver->work_done) * (double)solver->report.passes /
                         (double)cone_max(solver->settings.passes, 1);
  } else {
    solver->carried.start_residual = -1;
    CONE_TRY(iteration->begin ? iteration->begin(solver, error) : CONE_OK);
  }
  return remember_estimate(solver, error);
}

static cone_status measure_pass(cone_solver *solver, cone_error *error) {
  const double start = cone_hal_now();
  cone_pass_sums sums = {0, 0, 0};
  CONE_TRY(solver->iteration->pass(solver, &sums, error));
  const int64_t count = ++solver->report.passes;
  /* A pass that empties the volume has changed all of it. */
  const double change = sums.total == 0 ? sums.change > 0 : sums.change / sums.total;
  solver->history[count - 1] = (cone_pass){count, cone_solver_residual(solver, sums.squares),
                                           change, cone_hal_now() - start};
  return cone_check_divergence(solver->history, count, solver->carried.start_residual,
                               &solver->settings, error);
}

static cone_status take_pass(cone_solver *solver, int32_t *stop, cone_error *error) {
  const cone_solver_settings *settings = &solver->settings;
  const char *name = cone_algorithm_name(settings->algorithm);
  const int64_t number = solver->report.passes + 1;
  cone_error cause;
  const cone_status status = measure_pass(solver, &cause);
  if (status == CONE_DIVERGED) {
    return cone_error_set(error, status, "%s diverged in pass %" PRId64 ": %s; %s", name, number,
                          cause.message, cone_divergence_remedy(settings, solver->subsets.count));
  }
  if (status != CONE_OK) {
    return cone_error_set(error, status, "%s", cause.message);
  }
  const cone_pass *pass = &solver->history[number - 1];
  cone_log(&settings->logger, CONE_LOG_INFO,
           "%s pass %" PRId64 " of %" PRId64 ": residual %.4g, change %.3g, %.3f s", name, number,
           settings->passes, pass->residual, pass->change, pass->seconds);
  if (settings->observer.passed) {
    solver->observer = pthread_self();
    __atomic_store_n(&solver->observing, 1, __ATOMIC_RELEASE);
    const cone_status heard = settings->observer.passed(settings->observer.user, pass, stop, error);
    __atomic_store_n(&solver->observing, 0, __ATOMIC_RELEASE);
    CONE_TRY(heard);
  }
  return cone_solver_advance(solver, 0, error);
}

static int has_converged(const cone_solver *solver) {
  const int64_t count = solver->report.passes;
  return (count && solver->history[count - 1].change < solver->settings.tolerance) ||
         (solver->iteration->is_exhausted && solver->iteration->is_exhausted(solver));
}

static cone_status solve(cone_solver *solver, const job *j, cone_error *error) {
  cone_solver_report *report = &solver->report;
  CONE_TRY(read_inputs(solver, j, error));
  CONE_TRY(set_up_state(solver, j, error));
  int32_t stop = 0;
  while (!(report->converged = has_converged(solver)) && !stop &&
         report->passes < solver->settings.passes) {
    CONE_TRY(take_pass(solver, &stop, error));
  }
  const double start = cone_hal_now();
  CONE_TRY(cone_solver_deliver(solver, j->volume, &j->sink, error));
  report->write_seconds = cone_hal_now() - start;
  solver->work_done = solver->work_total;
  (void)cone_solver_hear_progress(solver, 0);
  return CONE_OK;
}

static cone_status run(cone_solver *solver, job *j, const cone_solver_inputs *inputs,
                       cone_error *error) {
  if (inputs) {
    CONE_TRY(cone_hal_copy_in(&j->inputs, sizeof j->inputs, inputs,
                              CONE_SIZE_THROUGH(cone_solver_inputs, resume), "cone_solver_inputs",
                              error));
  }
  CONE_TRY(check_job(solver, j, error));
  const double start = cone_hal_now();
  reset(solver, j);
  const cone_status status = solve(solver, j, error);
  hal_device *gpu = solver->space.gpu.device;
  if (status != CONE_OK && gpu) {
    (void)gpu->backend->drain(gpu, NULL);
  }
  solver->has_state = status == CONE_OK;
  solver->report.total_seconds = cone_hal_now() - start;
  return status;
}

cone_status cone_solver_update(cone_solver *solver, const cone_image *projections,
                               const cone_solver_inputs *inputs, const cone_image *volume,
                               cone_error *error) {
  job j = {.projections = projections, .volume = volume};
  CONE_TRY(enter(solver, error));
  return cone_guard_leave(&solver->guard, run(solver, &j, inputs, error));
}

cone_status cone_solver_run(cone_solver *solver, const cone_source *source,
                            const cone_solver_inputs *inputs, const cone_sink *sink,
                            cone_error *error) {
  job j = {0};
  CONE_TRY(cone_source_copy_in(source, &j.source, error));
  CONE_TRY(cone_sink_copy_in(sink, &j.sink, error));
  CONE_TRY(enter(solver, error));
  return cone_guard_leave(&solver->guard, run(solver, &j, inputs, error));
}
