/* What a cone_fdk holds. create.c makes it, and run.c has the calls that compute. */
#ifndef RECON_FDK_FDK_H
#define RECON_FDK_FDK_H

#include "conebeam/fdk.h"
#include "recon/base/guard.h"
#include "recon/fdk/transpose.h"
#include "recon/fdk/workload.h"
#include "recon/reference/fdk.h"

struct cone_fdk {
  cone_allocator allocator;
  cone_problem problem;
  hal_device *cpu, *gpu; /* each NULL unless a stage is on it */
  cone_fdk_workload workload;
  cone_pipeline pipeline;
  cone_reference *reference; /* NULL, or what computes in place of the two above */
  cone_transpose transpose;  /* all zero unless the filter is transposable */
  cone_fdk_report report;
  int has_corrections; /* without any, the filter checks that it is given line integrals */

  cone_guard guard;

  uint8_t *has_frame; /* for each view, in a filter for streaming */
  int64_t frame_count;
  int scanning;
};

#endif
