/* What a cone_projector holds. create.c makes it, and run.c has the calls that compute. */
#ifndef RECON_PROJECTOR_PROJECTOR_H
#define RECON_PROJECTOR_PROJECTOR_H

#include "conebeam/projector.h"
#include "recon/base/guard.h"
#include "recon/projector/workload.h"

/* All zero if the operator was not asked for. */
typedef struct cone_projector_part {
  cone_projector_workload workload;
  cone_pipeline pipeline;
  cone_projector_report report;
} cone_projector_part;

struct cone_projector {
  cone_allocator allocator;
  cone_guard guard;
  cone_projector_problem problem;
  hal_device *device;
  cone_projector_part parts[CONE_OPERATOR_COUNT];
};

static inline int cone_projector_has(const cone_projector *projector, int operation) {
  return projector->problem.settings.operators & CONE_OPERATOR_BIT(operation);
}

#endif
