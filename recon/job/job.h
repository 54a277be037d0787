/* What a cone_job holds, and the steps of its life. */
#ifndef RECON_JOB_JOB_H
#define RECON_JOB_JOB_H

#include "conebeam/io/job.h"
#include "recon/job/records/journal.h"
#include "recon/job/workers/workers.h"

struct cone_job {
  cone_scan *scan;
  cone_io_host *host; /* the scan's */
  cone_job_settings settings;
  cone_open_devices *batch_devices; /* NULL unless the job is part of a batch */

  /* From cone_job_begin */
  cone_io_file_list inputs;
  cone_fingerprint fingerprint, fingerprint_0_1;
  cone_io_output output;
  cone_io_output_plan plan;              /* for an array, only its format and type are set */
  char report_path[CONE_IO_PATH_SIZE];   /* empty if no report is written */
  char geometry_path[CONE_IO_PATH_SIZE]; /* empty unless projections get a geometry file */
  char state_path[CONE_IO_PATH_SIZE];    /* empty unless a solver saves its passes */
  cone_fingerprint named_images;         /* of the files of `input`, `mask` and `weights` */
  int32_t phase_count; /* 0 unless it makes its volumes through other jobs; see phases.h */

  /* During the run */
  cone_workers workers;
  cone_journal *journal;        /* on rank 0 */
  cone_io_writer *writer;       /* NULL for an array */
  cone_shared_preview *preview; /* or NULL */
  int has_run, has_destination, is_committed;

  /* For the report */
  json_t *worker_reports, *method_report;
  double range[2];
  int64_t resumed_slices;
  double start_time, load_seconds, compute_seconds, commit_seconds;
  char *report;
};

/* job.c: the two halves of cone_job_create. The first reads no view, and gives the job its
 * fingerprint and the names of its files. Destroy *job even after a failure. */
cone_status cone_job_begin(cone_scan *scan, const cone_job_settings *settings, cone_job **job,
                           cone_error *error);
cone_status cone_job_prepare(cone_job *job, cone_error *error);

/* job.c: these fail if a file of the job, or one more beside them, cannot be written. */
cone_status cone_job_check_outputs(const cone_job *job, cone_error *error);
cone_status cone_job_check_side_file(const cone_job *job, const char *path, cone_error *error);

/* job.c: lists the scan's files again, and takes the fingerprints from them. */
cone_status cone_job_list_inputs(cone_job *job, cone_error *error);

/* job.c: fails if `input`, `mask` or `weights` has changed since the job began. */
cone_status cone_job_confirm_named_images(const cone_job *job, cone_error *error);

/* resume.c: replaces the journal by one in which nothing is finished. */
cone_status cone_job_reset_journal(cone_job *job, cone_error *error);

/* resume.c: takes over the journal and the slices of an unfinished run. Leaves the writer NULL if
 * there are none that can be used. */
cone_status cone_job_resume(cone_job *job, cone_error *error);

/* resume.c: adds those slices to the preview. */
cone_status cone_job_preview_resumed_slices(cone_job *job, cone_error *error);

/* slabs.c: has the workers of all ranks make the slabs that the journal lacks. They go to the
 * job's destination, or in a preliminary pass to `only_to`. */
cone_status cone_job_make_slabs(cone_job *job, const cone_sink *only_to, cone_error *error);

/* extremes.c: whether the output's extremes are best found in a pass of their own, and that pass.
 * All ranks call both together. */
int cone_job_wants_extremes(const cone_job *job);
cone_status cone_job_find_extremes(cone_job *job, cone_error *error);

static inline int64_t cone_job_slice_count(const cone_job *job) {
  return job->output.grid.size[job->output.slab_axis];
}

#endif
