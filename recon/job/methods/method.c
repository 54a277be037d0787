#include "recon/job/methods/method.h"

#include "recon/io/options/methods.h"

const cone_job_method *cone_job_method_of(const cone_scan *scan) {
  switch (cone_options_task(scan->options)) {
  case CONE_TASK_FDK:
    return scan->later_count ? &cone_joined_job : &cone_fdk_job;
  case CONE_TASK_PROJECT:
    return &cone_project_job;
  case CONE_TASK_BACKPROJECT:
    return &cone_backproject_job;
  default:
    return &cone_solver_job;
  }
}

cone_operator cone_options_backprojector(const cone_options *options, cone_operator otherwise) {
  static const cone_operator operators[] = {[CONE_BP_UNWEIGHTED] = CONE_OPERATOR_VOXEL_UNWEIGHTED,
                                            [CONE_BP_JOSEPH] = CONE_OPERATOR_TRANSPOSE,
                                            [CONE_BP_WEIGHTED] = CONE_OPERATOR_VOXEL};
  return options->bp.given ? operators[(int)options->bp.value] : otherwise;
}

const char *cone_operator_name(cone_operator operation) {
  static const char *const names[] = {[CONE_OPERATOR_FORWARD] = "forward",
                                      [CONE_OPERATOR_TRANSPOSE] = "transpose",
                                      [CONE_OPERATOR_VOXEL] = "voxel",
                                      [CONE_OPERATOR_VOXEL_UNWEIGHTED] = "voxel-unweighted"};
  return names[operation];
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
