/* The ways to make a job's output. Workers, the journal and the report know only this table. */
#ifndef RECON_JOB_METHODS_METHOD_H
#define RECON_JOB_METHODS_METHOD_H

#include "conebeam/fdk.h"
#include "conebeam/projector.h"
#include "recon/io/scan/scan.h"

/* Reads a band of one of the views of `source`, or of its slices. */
typedef cone_status cone_band_reader(void *user, const cone_source *source,
                                     const cone_region *region, void *pixels, cone_error *error);

/* A method on one device. Zero it and set the fields before `state`. It must not move. */
typedef struct cone_runner {
  const cone_scan *scan;
  const cone_grid *grid;      /* of the output */
  cone_fdk_settings settings; /* every method takes its device, budgets and callbacks from these */
  cone_band_reader *read;     /* or NULL to call sources directly */
  void *user;                 /* for `read` */
  const char *state_path;     /* where a solver saves its passes, or NULL */
  cone_io_stage *stage;       /* for a method that shows its own progress; set while it runs */

  void *state; /* the method's own, from `create` */
} cone_runner;

/* Every method reports in FDK's terms, and leaves at zero what does not apply to it. */
typedef struct cone_job_method {
  const char *stage_name; /* in the progress */
  /* As cone_fdk_plan. */
  cone_status (*plan)(const cone_runner *runner, cone_fdk_report *report, cone_error *error);
  /* Call `destroy` even after a failure. */
  cone_status (*create)(cone_runner *runner, cone_fdk_report *report, cone_error *error);
  /* Makes the slabs that the sink asks for, and adds its counts and times to that report. */
  cone_status (*run)(cone_runner *runner, const cone_sink *sink, cone_fdk_report *report,
                     cone_error *error);
  void (*destroy)(void *state); /* accepts NULL */
  /* Optional: an object whose keys are added to the job's report. */
  json_t *(*describe)(const cone_runner *runner);
} cone_job_method;

extern const cone_job_method cone_fdk_job;
extern const cone_job_method cone_joined_job;
extern const cone_job_method cone_project_job;
extern const cone_job_method cone_backproject_job;
extern const cone_job_method cone_solver_job;

/* The method that the scan's settings ask for. */
const cone_job_method *cone_job_method_of(const cone_scan *scan);

/* The operator that `bp` names. */
cone_operator cone_options_backprojector(const cone_options *options, cone_operator otherwise);

/* Its word in the report. */
const char *cone_operator_name(cone_operator operation);

/* A source whose reads go through the runner's `read`. It points to this struct. */
typedef struct cone_runner_source {
  cone_source source;
  const cone_runner *runner;
  const cone_source *inner;
} cone_runner_source;

void cone_runner_source_init(cone_runner_source *routed, const cone_runner *runner,
                             const cone_source *inner);

#endif
