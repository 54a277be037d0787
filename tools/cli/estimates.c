#include "tools/cli/estimates.h"

#include "recon/job/run.h"

int cli_makes_estimates(const cli_job *job) {
  return !job->ranks || job->ranks->place.rank == 0;
}

cone_status cli_share_estimate(cli_job *job, cone_status status, void *bytes, int64_t size,
                               cone_error *error) {
  if (!job->ranks) {
    return status;
  }
  const cone_status agreed = job->ranks->agree(status, error);
  if (agreed == CONE_OK) {
    job->ranks->broadcast(bytes, size);
  }
  job->failure_is_agreed = agreed != CONE_OK;
  return agreed;
}
