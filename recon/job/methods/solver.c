/* A solver as a job's method. Its volume is one slab, so what a stopped job goes on from is not the
 * journal but the solver's state after a pass. */
#define _POSIX_C_SOURCE 200809L

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "hal/os/system.h"
#include "recon/base/log.h"
#include "recon/io/files/files.h"
#include "recon/io/options/methods.h"
#include "recon/job/methods/saved_pass.h"
#include "recon/job/methods/solver_request.h"

/* By default the work between two saves is this many times as long as a save. */
#define WORK_PER_SAVE 20.0
/* Until a save has been timed, it is taken to cost what it does on a slow disk. */
#define DISK_BYTES_PER_SECOND 200e6
#define DISK_LATENCY_SECONDS 0.02

typedef struct solution {
  const cone_runner *runner;
  cone_solver_request request;
  cone_solver *solver;
  cone_solver_report report;

  /* While it runs */
  char stage_name[64];
  double saved_time, save_seconds;
  const cone_sink *sink;
  float *slice; /* of the job's grid, if that is narrower than the solver's */
} solution;

static void translate(const cone_runner *runner, const cone_solver_report *own,
                      cone_fdk_report *report) {
  *report = (cone_fdk_report){.filtering = own->hardware,
                              .backprojection = own->hardware,
                              .precision = own->precision,
                              .device = own->device,
                              .threads = own->threads,
                              .displaced_detector = own->displaced_detector,
                              .slab_axis = 2,
                              .slab_slices = runner->grid->size[2],
                              .slab_count = 1,
                              .host_memory = own->host_memory,
                              .device_memory = own->device_memory,
                              .replaced_pixels = own->replaced_pixels,
                              .clamped_pixels = own->clamped_pixels,
                              .read_seconds = own->read_seconds,
                              .backprojection_seconds = own->forward_seconds + own->back_seconds,
                              .write_seconds = own->write_seconds,
                              .total_seconds = own->total_seconds,
                              .method = (cone_method)cone_options_task(runner->scan->options)};
  memcpy(report->device_name, own->device_name, sizeof report->device_name);
  memcpy(report->kernel, own->forward_kernel, sizeof report->kernel);
  memcpy(report->fallback, own->fallback, sizeof report->fallback);
}

static cone_status plan(const cone_runner *runner, cone_fdk_report *report, cone_error *error) {
  const cone_io_scan *data = &runner->scan->data;
  cone_solver_request request;
  cone_solver_report own;
  CONE_TRY(cone_solver_request_init(&request, runner, error));
  const cone_status status = cone_solver_plan(data->geometry, &data->stack.detector, &request.grid,
                                              &request.settings, &own, error);
  CONE_TRY(cone_solver_request_reword(status, error));
  translate(runner, &own, report);
  return CONE_OK;
}

static void show_pass(solution *self, int64_t done) {
  const long long passes = self->request.settings.passes;
  (void)snprintf(self->stage_name, sizeof self->stage_name, "pass %lld of %lld",
                 (long long)cone_min(done + 1, passes), passes);
  self->runner->stage->name = self->stage_name;
}

/* A save that fails, as on a full disk, costs only the chance to resume. */
static void save_if_due(solution *self, int64_t number) {
  const cone_scan *scan = self->runner->scan;
  const double start = cone_hal_now();
  if (!self->runner->state_path ||
      start - self->saved_time <
          cone_item_or(&scan->options->save_every, 0, WORK_PER_SAVE * self->save_seconds)) {
    return;
  }
  cone_error cause;
  const cone_status status =
      cone_saved_pass_write(self->runner->state_path, self->solver, number, &cause);
  if (status != CONE_OK && status != CONE_CANCELLED) {
    cone_log(&scan->host.logger, CONE_LOG_WARNING, "a pass is not saved for `resume`: %s",
             cause.message);
  }
  self->saved_time = cone_hal_now();
  self->save_seconds = self->saved_time - start;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the observer's type fixes it */
static cone_status end_pass(void *user, const cone_pass *pass, int32_t *stop, cone_error *error) {
  (void)stop;
  solution *self = user;
  save_if_due(self, pass->number);
  show_pass(self, pass->number);
  return cone_io_check_cancel(&self->runner->scan->host, error);
}

static cone_status create(cone_runner *runner, cone_fdk_report *report, cone_error *error) {
  const cone_scan *scan = runner->scan;
  solution *self = runner->state = calloc(1, sizeof *self);
  if (!self) {
    return cone_io_out_of_memory(error);
  }
  self->runner = runner;
  cone_solver_request *request = &self->request;
  CONE_TRY(cone_solver_request_init(request, runner, error));
  request->settings.observer = (cone_pass_observer){self, end_pass};
  request->settings.logger = scan->host.logger; /* the only worker's warnings are the job's */
  CONE_TRY(cone_solver_request_load(request, scan, error));
  const int64_t *size = runner->grid->size;
  if (scan->options->region.given &&
      !(self->slice = cone_hal_allocate(&request->settings.allocator,
                                        size[0] * size[1] * sizeof *self->slice, error))) {
    return CONE_OUT_OF_MEMORY;
  }
  const cone_status status =
      cone_solver_create(scan->data.geometry, &scan->data.stack.detector, &request->grid,
                         &request->settings, &self->solver, error);
  CONE_TRY(cone_solver_request_reword(status, error));
  CONE_TRY(cone_solver_get_report(self->solver, &self->report, error));
  translate(runner, &self->report, report);
  return CONE_OK;
}

/* Passes on what the job's grid has of some whole slices of the solver's. */
static cone_status write_part(void *user, const cone_region *piece, const float *voxels,
                              cone_error *error) {
  const solution *self = user;
  const int64_t *first = self->request.first, *size = self->runner->grid->size;
  const int64_t end = cone_min(piece->first[2] + piece->size[2], first[2] + size[2]);
  for (int64_t c = cone_max(piece->first[2], first[2]); c < end; c++) {
    const float *slice = voxels + (c - piece->first[2]) * piece->size[0] * piece->size[1];
    for (int64_t b = 0; self->slice && b < size[1]; b++) {
      memcpy(self->slice + b * size[0], slice + (first[1] + b) * piece->size[0] + first[0],
             size[0] * sizeof *slice);
    }
    const cone_region region = {{0, 0, c - first[2]}, {size[0], size[1], 1}};
    CONE_TRY(
        self->sink->write(self->sink->user, &region, self->slice ? self->slice : slice, error));
  }
  return CONE_OK;
}

/* Goes on from the saved state if that holds any passes, and else starts at the beginning. */
static cone_status solve(solution *self, int64_t saved_passes, cone_error *error) {
  const cone_runner *runner = self->runner;
  cone_solver_inputs inputs = self->request.inputs;
  cone_saved_pass file;
  if (saved_passes > 0) {
    inputs.resume = cone_saved_pass_reader(runner->state_path, &file);
  }
  cone_runner_source views;
  cone_runner_source_init(&views, runner, &runner->scan->data.stack.source);
  const cone_sink part = {.struct_size = sizeof part, .user = self, .write = write_part};
  show_pass(self, saved_passes);
  self->saved_time = cone_hal_now();
  self->save_seconds =
      DISK_LATENCY_SECONDS + (double)self->report.state_size / DISK_BYTES_PER_SECOND;
  return cone_solver_run(self->solver, &views.source, &inputs, &part, error);
}

static cone_status run(cone_runner *runner, const cone_sink *sink, cone_fdk_report *report,
                       cone_error *error) {
  solution *self = runner->state;
  const int64_t slab = sink->next_slab(sink->user);
  if (slab < 0) {
    return CONE_OK;
  }
  self->sink = sink;
  const int64_t saved = runner->state_path ? cone_saved_pass_number(runner->state_path) : 0;
  cone_status status = solve(self, saved, error);
  if (status == CONE_INVALID_STATE && saved > 0) {
    cone_notice(&runner->scan->host.logger, "stale-slices",
                "the saved pass cannot be used, so the solver starts again: %s", error->message);
    unlink(runner->state_path);
    status = solve(self, 0, error);
  }
  cone_solver_get_report(self->solver, &self->report, NULL);
  translate(runner, &self->report, report);
  return status == CONE_OK ? sink->slab_done(sink->user, slab, error)
                           : cone_solver_request_reword(status, error);
}

static void destroy(void *state) {
  solution *self = state;
  if (self) {
    cone_solver_destroy(self->solver);
    cone_hal_release(&self->request.settings.allocator, self->slice);
    cone_solver_request_close(&self->request);
    free(self);
  }
}

static json_t *describe(const cone_runner *runner) {
  const solution *self = runner->state;
  return json_pack("{s:o}", "solver",
                   cone_solver_request_describe(&self->request, runner->scan, &self->report));
}

const cone_job_method cone_solver_job = {"solving", plan, create, run, destroy, describe};
