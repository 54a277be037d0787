/* What is told of a run: lines for the user, and the JSON report that docs/output.md describes. */
#ifndef RECON_JOB_REPORT_H
#define RECON_JOB_REPORT_H

#include "recon/job/run.h"

/* Says, under --verbose, where a filter will run. */
void cli_describe_filter(const cli_log *log, const cone_fdk_report *report);

/* One element of run->filter_reports. */
json_t *cli_report_filter(const cli_filter *filter, int rank);

/* Warns of bad pixels, states the range of 16-bit values, and gives the times under --verbose. */
void cli_describe_run(const cli_run *run);

/* Fails if the report, under a name that the user did not give, would replace some other file. */
cone_status cli_check_report_name(const cli_run *run, cone_error *error);

cone_status cli_write_report(const cli_run *run, cone_error *error);

/* Whether the report shows that the volume was made by this very job, and is unchanged since. */
int cli_report_is_current(const cli_run *run);

/* What the report says of the corrections. */
json_t *cli_report_corrections(const cone_corrections *corrections);

#endif
