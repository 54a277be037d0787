/* A job on its way from files to files, in one process or in several. */
#ifndef RECON_JOB_RUN_H
#define RECON_JOB_RUN_H

#include <jansson.h>

#include "recon/job/journal.h"
#include "recon/job/workers.h"
#include "tools/cli/run_flags.h"

typedef struct cli_run cli_run;

/* The processes that run a job together. All of them call each function, in the same order. Rank 0
 * keeps the journal, speaks to the user and gives the volume its name. */
typedef struct cli_ranks {
  cli_place place;
  /* Gives every rank the status and the error of the first one that failed. */
  cone_status (*agree)(cone_status status, cone_error *error);
  int64_t (*least)(int64_t value);
  /* Gives every rank the bytes of rank 0. */
  void (*broadcast)(void *bytes, int64_t size);
  /* Appends the other ranks' arrays to that of rank 0. */
  void (*gather)(json_t *array);
  /* Has each rank's filters make the slabs that the journal deals. */
  cone_status (*make_slabs)(cli_run *run, cone_error *error);
} cli_ranks;

/* A process on its own. */
extern const cli_ranks cli_one_rank;

struct cli_run {
  cli_job *job;
  const cli_ranks *ranks;
  cone_io_file_list inputs;
  cli_fingerprint fingerprint;
  cone_io_output output;
  cone_io_output_plan plan;
  char report_path[CONE_IO_PATH_SIZE];

  cli_filters filters;
  cli_journal *journal; /* on rank 0 */
  cone_io_writer *writer;
  cli_shared_preview *preview; /* or NULL */
  int is_committed;

  /* For the report */
  json_t *filter_reports;
  double range[2];
  int64_t resumed_slices;
  double start_time, load_seconds, compute_seconds, commit_seconds;
};

/* Loads a parsed job as far as is quick, and checks its output. End the run whatever this returns.
 */
cone_status cli_run_begin(cli_run *run, cli_job *job, const cli_ranks *ranks, cone_error *error);

/* Loads the rest, which may read many views. */
cone_status cli_run_load(cli_run *run, cone_error *error);

/* Reconstructs, and writes the volume, the preview and the report. */
cone_status cli_run_reconstruct(cli_run *run, cone_error *error);

/* Keeps the work of a run that failed with `status` if it can be resumed, and then says so in the
 * error. Frees all but the job. */
void cli_run_end(cli_run *run, cone_status status, cone_error *error);

/* All four steps. */
cone_status cli_job_run_on(cli_job *job, const cli_ranks *ranks, cone_error *error);

/* Has this process's filters make the slabs that `dealer` deals. */
cone_status cli_run_filters(cli_run *run, const cli_dealer *dealer, cone_error *error);

#endif
