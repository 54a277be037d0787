/* What is told of a run: lines for the log, and the JSON report that docs/output.md describes. */
#ifndef RECON_JOB_RECORDS_REPORT_H
#define RECON_JOB_RECORDS_REPORT_H

#include "recon/job/job.h"

/* Logs where a worker will run, as a detail. */
void cone_log_plan(const cone_logger *logger, const cone_fdk_report *report);

/* One element of job->worker_reports. */
json_t *cone_report_worker(const cone_worker *worker, int rank);

json_t *cone_report_corrections(const cone_corrections *corrections);

/* Warns once of the bad pixels that all workers met. */
void cone_job_warn_of_pixels(const cone_job *job);

/* Logs the range of 16-bit values, and the times. */
void cone_job_log_result(const cone_job *job);

/* Fails if the report, under a name that the user did not give, would replace some other file. */
cone_status cone_job_check_report_name(const cone_job *job, cone_error *error);

/* Sets job->report, and writes it if it has a path. */
cone_status cone_job_write_report(cone_job *job, cone_error *error);

/* Whether the report shows that the volume was made by this very job, and is unchanged since. Under
 * `strict` it must also show no doubt. Sets *warnings to the number that it lists. */
int cone_job_is_current(const cone_job *job, int32_t *warnings);

#endif
