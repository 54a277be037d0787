/* What the ranks of a job settle together. */
#include "hal/base.h"
#include "recon/io/host/host.h"

int64_t cone_io_least(const cone_io_host *host, int64_t value) {
  return host->ranks.count > 1 ? host->ranks.least(host->ranks.user, value) : value;
}

cone_status cone_io_agree(cone_io_host *host, cone_status status, cone_error *error) {
  const cone_ranks *ranks = &host->ranks;
  if (ranks->count == 1) {
    return status;
  }
  const int32_t first =
      (int32_t)cone_io_least(host, status == CONE_OK ? ranks->count : ranks->rank);
  if (first == ranks->count) {
    return CONE_OK;
  }
  cone_error shared = {0};
  if (ranks->rank == first) {
    (void)cone_error_set(&shared, status, "%s", error ? error->message : cone_status_name(status));
  }
  ranks->broadcast(ranks->user, first, &shared, sizeof shared);
  return first == 0 ? cone_error_set(error, shared.status, "%s", shared.message)
                    : cone_error_set(error, shared.status, "rank %d: %s", first, shared.message);
}

cone_status cone_io_share(cone_io_host *host, cone_status status, void *bytes, int64_t size,
                          cone_error *error) {
  const cone_status agreed = cone_io_agree(host, status, error);
  if (agreed == CONE_OK && host->ranks.count > 1 && size > 0) {
    host->ranks.broadcast(host->ranks.user, 0, bytes, size);
  }
  host->failure_is_agreed = agreed != CONE_OK;
  return agreed;
}
