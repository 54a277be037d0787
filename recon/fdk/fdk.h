/* What a cone_fdk holds. fdk_create.c makes it, and fdk_run.c has the calls that compute. */
#ifndef RECON_FDK_FDK_H
#define RECON_FDK_FDK_H

#include "conebeam/fdk.h"
#include "recon/engine/engine.h"

struct cone_fdk {
  cone_allocator allocator;
  cone_problem problem;
  hal_device *cpu, *gpu; /* each NULL unless a stage is on it */
  cone_pipeline pipeline;
  cone_reference_engine reference;
  const cone_engine_calls *calls;
  void *engine; /* one of the two above */
  cone_fdk_report report;
  int has_corrections; /* without any, the filter checks that it is given line integrals */

  int busy;      /* atomic: a call is in progress */
  int cancelled; /* atomic */

  uint8_t *has_frame; /* for each view, in a filter for streaming */
  int64_t frame_count;
  int scanning;
};

#endif
