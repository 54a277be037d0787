#include "recon/job/phases.h"

#include <stdio.h>
#include <string.h>

#include "conebeam/version.h"
#include "hal/base.h"
#include "hal/os/system.h"
#include "recon/base/image.h"
#include "recon/base/log.h"
#include "recon/io/files/disk.h"
#include "recon/io/motion/phase_bins.h"
#include "recon/io/text/json.h"
#include "recon/job/records/report.h"

#define PHASES_REPORT_VERSION 1

/* What is done with each phase's job, which has begun. */
typedef cone_status phase_action(cone_job *whole, cone_job *job, int32_t phase, void *user,
                                 cone_error *error);

/* Where the extension of a file's or a folder's name starts, or else its end. */
static int stem_length(const char *path) {
  const char *name = cone_io_base_name(path), *dot = strrchr(name, '.');
  if (cone_io_has_extension(path, ".nii.gz")) {
    return (int)(strlen(path) - strlen(".nii.gz"));
  }
  return (int)(dot && dot > name ? (size_t)(dot - path) : strlen(path));
}

/* "v.mha" becomes "v_phase3.mha". `place` is the start of `text` that names the file or folder. */
static cone_status name_phase(const cone_job *whole, int32_t phase, const char *text,
                              const char *place, char name[CONE_IO_PATH_SIZE], cone_error *error) {
  if (!text) {
    return CONE_OK;
  }
  const int stem = stem_length(place), digits = snprintf(NULL, 0, "%d", whole->phase_count - 1);
  return cone_io_make_path(name, error, "%.*s_phase%0*d%s", stem, text, digits, phase, text + stem);
}

cone_status cone_phases_name_report(cone_job *job, cone_error *error) {
  return cone_io_make_path(job->report_path, error, "%.*s_phases.json", stem_length(job->plan.path),
                           job->plan.path);
}

static cone_status visit_phase(cone_job *whole, int32_t phase, phase_action *act, void *user,
                               cone_error *error) {
  cone_scan *scan = whole->scan;
  cone_options *options = scan->options;
  const cone_setting output = options->output, preview = options->preview, report = options->report;
  char names[2][CONE_IO_PATH_SIZE];
  CONE_TRY(name_phase(whole, phase, output.text, whole->plan.path, names[0], error));
  CONE_TRY(name_phase(whole, phase, preview.text, preview.text, names[1], error));
  cone_job_settings settings = whole->settings;
  settings.struct_size = sizeof settings;
  cone_image volume;
  if (settings.volume) {
    volume = *settings.volume;
    volume.size[2] /= whole->phase_count;
    volume.data = (char *)volume.data + phase * volume.size[2] * volume.stride[2];
    settings.volume = &volume;
  }
  options->output.text = output.text ? names[0] : NULL;
  options->preview.text = preview.text ? names[1] : NULL;
  options->report = (cone_setting){0};
  scan->is_in_phase = 1;
  cone_job *job = NULL;
  cone_status status = cone_job_begin(scan, &settings, &job, error);
  if (status == CONE_OK) {
    job->batch_devices = whole->batch_devices;
    status = act(whole, job, phase, user, error);
  }
  cone_job_destroy(job);
  scan->is_in_phase = 0;
  options->output = output;
  options->preview = preview;
  options->report = report;
  return status;
}

static cone_status visit_phases(cone_job *whole, phase_action *act, void *user, cone_error *error) {
  for (int32_t phase = 0; phase < whole->phase_count; ++phase) {
    CONE_TRY(visit_phase(whole, phase, act, user, error));
  }
  return CONE_OK;
}

static cone_status check_phase(cone_job *whole, cone_job *job, int32_t phase, void *user,
                               cone_error *error) {
  (void)phase, (void)user;
  cone_status status = CONE_OK;
  if (cone_io_is_first(job->host) && (status = cone_job_check_outputs(job, error)) == CONE_OK) {
    status = cone_job_check_side_file(job, whole->report_path, error);
  }
  return cone_io_agree(job->host, status, error);
}

cone_status cone_phases_prepare(cone_job *job, cone_error *error) {
  cone_scan *scan = job->scan;
  CONE_TRY(cone_io_check_phase_bins(&scan->data, job->phase_count, error));
  CONE_TRY(visit_phases(job, check_phase, NULL, error));
  CONE_TRY(cone_io_agree(
      job->host, cone_io_is_first(job->host) ? cone_job_check_report_name(job, error) : CONE_OK,
      error));
  cone_scan_start_devices(scan);
  CONE_TRY(cone_scan_prepare(scan, error));
  /* The checks may have left views out. */
  CONE_TRY(cone_io_check_phase_bins(&scan->data, job->phase_count, error));
  const int64_t *size = scan->grid.size;
  return job->settings.volume
             ? cone_volume_check(job->settings.volume, "the volume of all phases",
                                 (int64_t[]){size[0], size[1], size[2] * job->phase_count}, error)
             : CONE_OK;
}

static cone_status require_current(cone_job *whole, cone_job *job, int32_t phase, void *warnings,
                                   cone_error *error) {
  (void)whole, (void)phase, (void)error;
  return cone_job_is_current(job, warnings) ? CONE_OK : CONE_INCOMPLETE;
}

/* The last phase's report lists the warnings of them all. */
int cone_phases_are_current(cone_job *job, int32_t *warnings) {
  cone_error ignored;
  return cone_io_length_of(job->report_path) > 0 &&
         visit_phases(job, require_current, warnings, &ignored) == CONE_OK;
}

static cone_status make_phase(cone_job *whole, cone_job *job, int32_t phase, cone_error *error) {
  cone_phase_bin bin;
  cone_status status = cone_io_agree(
      job->host, cone_phase_bin_enter(&bin, job->scan, phase, whole->phase_count, error), error);
  if (status == CONE_OK && (status = cone_job_prepare(job, error)) == CONE_OK) {
    status = cone_job_run(job, error);
  }
  cone_phase_bin_leave(&bin);
  char name[32];
  (void)snprintf(name, sizeof name, "phase %d", phase);
  return status == CONE_CANCELLED ? status : cone_io_blame(name, status, error);
}

/* Makes a phase unless an earlier run has, and adds it to the list for the report. */
static cone_status run_phase(cone_job *whole, cone_job *job, int32_t phase, void *list,
                             cone_error *error) {
  const int64_t views = cone_io_count_phase_bin(&job->scan->data, phase, whole->phase_count);
  int32_t warnings = 0;
  const int may_keep = job->scan->options->resume.given || job->batch_devices;
  const int is_kept = may_keep && cone_io_least(job->host, !cone_io_is_first(job->host) ||
                                                               cone_job_is_current(job, &warnings));
  cone_log(&job->host->logger, CONE_LOG_NOTICE, "phase %d has %lld of the %lld views%s", phase,
           (long long)views, (long long)job->scan->data.stack.view_count,
           is_kept ? ", and is finished" : "");
  CONE_TRY(is_kept ? CONE_OK : make_phase(whole, job, phase, error));
  const int is_array = job->settings.volume != NULL;
  json_array_append_new(
      list, json_pack("{s:i, s:f, s:I, s:o, s:b, s:o?}", "phase", phase, "centre",
                      (double)phase / whole->phase_count, "views", (json_int_t)views, "path",
                      cone_json_text(is_array ? NULL : job->plan.path), "kept", is_kept, "report",
                      is_array ? json_loads(job->report, 0, NULL) : NULL));
  return CONE_OK;
}

static cone_status write_report(cone_job *job, json_t *phases, cone_error *error) {
  json_t *report =
      json_pack("{s:i, s:s, s:o, s:O, s:O, s:O, s:{s:f}}", "version", PHASES_REPORT_VERSION,
                "conebeam", cone_version(), "arguments",
                cone_json_texts(job->settings.arguments, job->settings.argument_count), "phases",
                phases, "warnings", job->host->warnings, "findings", job->host->findings, "seconds",
                "total", cone_hal_now() - job->start_time);
  CONE_TRY(cone_json_dump(report, CONE_JSON_TO_KEEP, &job->report, error));
  return job->report_path[0] ? cone_json_save(job->report_path, job->report, error) : CONE_OK;
}

cone_status cone_phases_run(cone_job *job, cone_error *error) {
  /* Each phase's job closes the scan's devices, so these keep them from having to start again. */
  cone_open_devices held = {0};
  const cone_open_devices *started = cone_scan_wait_for_devices(job->scan);
  for (int index = 0; index < started->count; ++index) {
    cone_open_devices_add(&held, started->indices[index]);
  }
  json_t *phases = json_array();
  cone_status status = visit_phases(job, run_phase, phases, error);
  cone_open_devices_close(&held);
  if (status == CONE_OK) {
    status = cone_io_agree(
        job->host, cone_io_is_first(job->host) ? write_report(job, phases, error) : CONE_OK, error);
  }
  json_decref(phases);
  return status;
}
