/* --auto-centre and --rings: what a job estimates from its projections when it is loaded. */
#ifndef TOOLS_CLI_CALIBRATION_FLAGS_H
#define TOOLS_CLI_CALIBRATION_FLAGS_H

#include <jansson.h>

#include "conebeam/calibration.h"
#include "tools/cli/job.h"

/* For a parsed job: asks for calibration, as --auto-centre does. */
cone_status cli_demand_calibration(cli_job *job, cone_error *error);

/* What a loaded job found and applied, or NULL if it did not calibrate. */
const cone_calibration *cli_job_calibration(const cli_job *job);

/* The same for a report, or JSON's null. */
json_t *cli_report_calibration(const cli_job *job);

#endif
