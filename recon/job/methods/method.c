#include "recon/job/methods/method.h"

const cone_job_method *cone_job_method_of(const cone_scan *scan) {
  return scan->later_count ? &cone_joined_job : &cone_fdk_job;
}

static cone_status read_routed(void *user, const cone_region *region, void *pixels,
                               cone_error *error) {
  const cone_runner_source *routed = user;
  const cone_runner *runner = routed->runner;
  return runner->read ? runner->read(runner->user, routed->inner, region, pixels, error)
                      : routed->inner->read(routed->inner->user, region, pixels, error);
}

void cone_runner_source_init(cone_runner_source *routed, const cone_runner *runner,
                             const cone_source *inner) {
  *routed = (cone_runner_source){.source = {.struct_size = sizeof routed->source,
                                            .user = routed,
                                            .type = inner->type,
                                            .read = read_routed},
                                 .runner = runner,
                                 .inner = inner};
}
