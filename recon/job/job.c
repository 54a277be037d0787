/* Creating a job: all that is checked and estimated before a file is changed. */
#include "recon/job/job.h"

#include <stdlib.h>
#include <string.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "hal/os/system.h"
#include "recon/base/image.h"
#include "recon/io/files/disk.h"
#include "recon/io/options/methods.h"
#include "recon/io/scan/methods/named_images.h"
#include "recon/io/scan/methods/projections.h"
#include "recon/job/phases.h"
#include "recon/job/records/report.h"

static cone_status copy_settings(const cone_job_settings *given, cone_job_settings *settings,
                                 cone_error *error) {
  *settings = (cone_job_settings){0};
  return given ? cone_hal_copy_in(settings, sizeof *settings, given,
                                  CONE_SIZE_THROUGH(cone_job_settings, argument_count),
                                  "cone_job_settings", error)
               : CONE_OK;
}

/* Fills `plan` as far as the output's name decides it. */
static cone_status check_request(const cone_options *options, int rank_count, int is_array,
                                 cone_io_output_plan *plan, cone_error *error) {
  if (options->watch.given && (options->resume.given || rank_count > 1)) {
    return cone_error_set(error, CONE_UNSUPPORTED,
                          "`watch` does not go with `resume`, a batch or several ranks");
  }
  const cone_word method = cone_option_word("method", cone_options_task(options));
  if (rank_count > 1 && cone_options_ask_for_solver(options)) {
    return cone_error_set(error, CONE_UNSUPPORTED, "%s runs in one process, not on several ranks",
                          method.text);
  }
  if (is_array) {
    *plan = (cone_io_output_plan){.format = "array", .type = CONE_FLOAT32};
    return options->output.given || options->resume.given || rank_count > 1
               ? cone_error_set(error, CONE_INVALID_ARGUMENT,
                                "a job into an array takes no `output`, `resume` or ranks")
               : CONE_OK;
  }
  CONE_TRY(cone_options_require("output", options->output.given, error));
  const cone_grid voxel = cone_grid_centred(1, 1, 1, 1);
  const cone_io_output output = cone_options_output(options, &voxel);
  CONE_TRY(cone_io_output_get_plan(&output, plan, error));
  return output.unit && strcmp(plan->format, "dicom") == 0
             ? cone_error_set(error, CONE_UNSUPPORTED,
                              "a DICOM series holds attenuation, which %s does not give",
                              method.text)
             : CONE_OK;
}

cone_status cone_job_check(const cone_options *options, const cone_host *host,
                           const cone_job_settings *settings, cone_error *error) {
  cone_job_settings copy;
  cone_options *taken;
  cone_io_output_plan plan;
  CONE_TRY(copy_settings(settings, &copy, error));
  CONE_TRY(cone_options_take(options, &taken, error));
  const int rank_count = host && host->ranks ? host->ranks->count : 1;
  const cone_status status = check_request(taken, rank_count, copy.volume != NULL, &plan, error);
  cone_options_destroy(taken);
  return status;
}

cone_status cone_job_list_inputs(cone_job *job, cone_error *error) {
  cone_io_file_list_free(&job->inputs);
  const cone_status status = cone_scan_list_inputs(job->scan, &job->inputs, error);
  job->output.inputs = (const char *const *)job->inputs.paths;
  job->output.input_count = job->inputs.count;
  job->fingerprint = cone_fingerprint_job(job->scan->options, &job->inputs, job->plan.path);
  job->fingerprint_0_1 =
      cone_fingerprint_job_0_1(job->settings.arguments, job->settings.argument_count, &job->inputs);
  return status;
}

static cone_status stamp_named_images(const cone_job *job, cone_fingerprint *stamp,
                                      cone_error *error) {
  cone_io_file_list files = {0};
  const cone_status status = cone_scan_list_named_images(job->scan, &files, error);
  *stamp = cone_fingerprint_files(&files);
  cone_io_file_list_free(&files);
  return status;
}

cone_status cone_job_confirm_named_images(const cone_job *job, cone_error *error) {
  cone_fingerprint now;
  CONE_TRY(stamp_named_images(job, &now, error));
  return strcmp(now.text, job->named_images.text) == 0
             ? CONE_OK
             : cone_error_set(error, CONE_INVALID_ARGUMENT,
                              "the file of `input`, `mask` or `weights` changed while the job ran, "
                              "so nothing was written");
}

/* The files that a method writes besides the output. The fingerprint in a state's name keeps any
 * other job from going on from it. */
static cone_status name_method_files(cone_job *job, cone_error *error) {
  if (cone_options_ask_for_solver(job->scan->options)) {
    return cone_io_make_path(job->state_path, error, "%s/%s.pass", job->plan.partial,
                             job->fingerprint.text);
  }
  return cone_scan_needs_geometry_file(job->scan)
             ? cone_io_make_path(job->geometry_path, error, "%s.xml", job->plan.path)
             : CONE_OK;
}

static cone_status begin(cone_job *job, const cone_job_settings *settings, cone_error *error) {
  const cone_scan *scan = job->scan;
  const cone_options *options = scan->options;
  CONE_TRY(copy_settings(settings, &job->settings, error));
  const int is_array = job->settings.volume != NULL;
  CONE_TRY(check_request(options, job->host->ranks.count, is_array, &job->plan, error));
  if (scan->later_count && cone_options_task(options) != CONE_TASK_FDK) {
    return cone_error_set(
        error, CONE_UNSUPPORTED,
        "%s: only FDK joins connected scans; for one part alone, give the path of "
        "its metadata",
        scan->folder);
  }
  job->output = cone_options_output(options, &scan->grid);
  job->output.allocator = scan->data.allocator;
  job->output.memory = cone_memory_budget(scan);
  job->output.slab_axis = 2; /* for now; it needs the least disk and the most memory */
  CONE_TRY(cone_job_list_inputs(job, error));
  CONE_TRY(stamp_named_images(job, &job->named_images, error));
  if (!is_array) {
    CONE_TRY(cone_io_output_get_plan(&job->output, &job->plan, error));
    CONE_TRY(name_method_files(job, error));
  }
  job->phase_count = scan->is_in_phase ? 0 : (int32_t)options->phases.value;
  if (options->report.given) {
    return cone_io_make_path(job->report_path, error, "%s", options->report.text);
  }
  if (job->phase_count && !is_array) {
    return cone_phases_name_report(job, error);
  }
  return is_array ? CONE_OK : cone_io_make_path(job->report_path, error, "%s.json", job->plan.path);
}

cone_status cone_job_begin(cone_scan *scan, const cone_job_settings *settings, cone_job **job,
                           cone_error *error) {
  cone_job *made = *job = calloc(1, sizeof *made);
  if (!made) {
    (void)cone_io_agree(&scan->host, cone_io_out_of_memory(error), error);
    return CONE_OUT_OF_MEMORY;
  }
  made->scan = scan;
  made->host = &scan->host;
  made->start_time = cone_hal_now() - scan->seconds;
  CONE_TRY(cone_io_agree(made->host, begin(made, settings, error), error));
  /* Ranks that saw different files would each make their part of another volume. */
  const int64_t mine = (int64_t)(strtoull(made->fingerprint.text, NULL, 16) / 2);
  const int64_t least = cone_io_least(made->host, mine), most = -cone_io_least(made->host, -mine);
  return least == most
             ? CONE_OK
             : cone_error_set(error, CONE_INVALID_ARGUMENT,
                              "the ranks do not all have the same arguments and input files");
}

/* The report, the preview and a geometry. Inside a series' folder they would be lost when that is
 * replaced. */
cone_status cone_job_check_side_file(const cone_job *job, const char *path, cone_error *error) {
  if (!path || !*path) {
    return CONE_OK;
  }
  const char *const others[] = {job->plan.path, job->plan.companion, job->plan.partial,
                                path != job->report_path ? job->report_path : ""};
  char place[CONE_IO_PATH_SIZE], other[CONE_IO_PATH_SIZE];
  CONE_TRY(cone_io_resolve(path, place, error));
  for (size_t index = 0; index < sizeof others / sizeof *others; index++) {
    if (!*others[index]) {
      continue;
    }
    CONE_TRY(cone_io_resolve(others[index], other, error));
    const size_t length = strlen(other);
    if (strncmp(place, other, length) == 0 && (place[length] == '/' || !place[length])) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT, "%s would be written over the %s %s",
                            path, others[index] == job->report_path ? "report" : "volume",
                            others[index]);
    }
  }
  return cone_scan_check_output(job->scan, path, error);
}

/* The user did not give its name, so only an older geometry may be replaced. */
static cone_status check_geometry_file(const cone_job *job, cone_error *error) {
  const char *path = job->geometry_path;
  CONE_TRY(cone_job_check_side_file(job, path, error));
  return cone_io_length_of(path) <= 0 || cone_io_file_mentions(path, "RTKThreeDCircularGeometry")
             ? CONE_OK
             : cone_error_set(error, CONE_INVALID_ARGUMENT,
                              "will not replace %s, which is not a geometry file; give another "
                              "`output`",
                              path);
}

cone_status cone_job_check_outputs(const cone_job *job, cone_error *error) {
  if (!job->settings.volume) {
    CONE_TRY(cone_io_output_check(&job->output, error));
  }
  CONE_TRY(cone_job_check_side_file(job, job->report_path, error));
  CONE_TRY(cone_job_check_report_name(job, error));
  CONE_TRY(check_geometry_file(job, error));
  return cone_job_check_side_file(job, job->scan->options->preview.text, error);
}

static cone_status check_array(const cone_job *job, cone_error *error) {
  const cone_image *volume = job->settings.volume;
  if (volume && volume->memory != CONE_MEMORY_HOST) {
    return cone_error_set(error, CONE_UNSUPPORTED, "a job's volume must be in host memory");
  }
  return volume ? cone_volume_check(volume, "the volume", job->scan->grid.size, error) : CONE_OK;
}

cone_status cone_job_prepare(cone_job *job, cone_error *error) {
  if (job->phase_count) {
    return cone_phases_prepare(job, error);
  }
  cone_io_host *host = job->host;
  CONE_TRY(cone_io_agree(
      host, cone_io_is_first(host) ? cone_job_check_outputs(job, error) : CONE_OK, error));
  cone_scan_start_devices(job->scan);
  CONE_TRY(cone_scan_prepare(job->scan, error));
  job->output.grid = job->scan->grid;
  job->load_seconds = cone_hal_now() - job->start_time;
  return check_array(job, error);
}

cone_status cone_job_create(cone_scan *scan, const cone_job_settings *settings, cone_job **job,
                            cone_error *error) {
  if (job) {
    *job = NULL;
  }
  if (!scan || !job) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "the scan or the place for a job is NULL");
  }
  cone_status status = cone_job_begin(scan, settings, job, error);
  if (status == CONE_OK) {
    status = cone_job_prepare(*job, error);
  }
  if (status != CONE_OK) {
    cone_job_destroy(*job);
    *job = NULL;
  }
  return status;
}

int cone_job_is_short_of_memory(const cone_job *job) {
  cone_resources resources;
  return job &&
         cone_share_resources(job->scan, job->scan->settings.hardware, job->output.memory,
                              job->plan.write_memory, &resources, NULL) == CONE_OK &&
         resources.is_short;
}

const char *cone_job_report(const cone_job *job) {
  return job ? job->report : NULL;
}

void cone_job_destroy(cone_job *job) {
  if (job) {
    cone_io_file_list_free(&job->inputs);
    free(job->report);
    free(job);
  }
}
