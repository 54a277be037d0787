/* A job with `phases`: one volume for each phase of the cycle, each made by a job of its own.
 *
 * The scan is prepared once, with all its views. While a phase's job runs, the scan shows only that
 * phase's views, and its settings have that phase's names for the output and the preview.
 */
#ifndef RECON_JOB_PHASES_H
#define RECON_JOB_PHASES_H

#include "recon/job/job.h"

/* For a job whose phase_count is not 0. The first names the report of all phases, if the user has
 * not. The others take the place of cone_job_prepare, cone_job_is_current and cone_job_run. */
cone_status cone_phases_name_report(cone_job *job, cone_error *error);
cone_status cone_phases_prepare(cone_job *job, cone_error *error);
int cone_phases_are_current(cone_job *job, int32_t *warnings);
cone_status cone_phases_run(cone_job *job, cone_error *error);

#endif
