/* What is estimated from many views while a job is loaded. Of several ranks only the first reads
 * those views, so that all have the very same result and the others read only their own rows. */
#ifndef TOOLS_CLI_ESTIMATES_H
#define TOOLS_CLI_ESTIMATES_H

#include "tools/cli/job.h"

/* Whether this process is the one to make an estimate. */
int cli_makes_estimates(const cli_job *job);

/* Every process calls this next, with how it fared, and gets the status and the bytes of that one.
 */
cone_status cli_share_estimate(cli_job *job, cone_status status, void *bytes, int64_t size,
                               cone_error *error);

#endif
