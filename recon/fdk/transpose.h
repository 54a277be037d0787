/* The transpose of a filter, as a second workload on its device.
 *
 * As for the projector A, the engine's "views" are the volume's planes of constant c and its
 * "volume" is the stack of projections. Every step is linear, so each batch of planes goes through
 * all of them and is added to the projections.
 */
#ifndef RECON_FDK_TRANSPOSE_H
#define RECON_FDK_TRANSPOSE_H

#include "recon/engine/pipeline.h"
#include "recon/fdk/problem.h"

typedef struct cone_transpose {
  cone_workload workload;
  cone_plan plan;
  cone_pipeline pipeline;
  const cone_problem *problem;
  cone_corrector input; /* corrects nothing; it tells the engine the size of a plane */
  hal_transposer *stage;
  hal_block voxels; /* the batch that was prepared last */
} cone_transpose;

/* Fails with CONE_UNSUPPORTED, and names the setting, if the filter would have no transpose. */
cone_status cone_transpose_check(const cone_problem *problem, cone_error *error);

/* Fills `workload` and `plan`, within the limits' threads and budgets. The caller opens the
 * pipeline on those. */
cone_status cone_transpose_plan(cone_transpose *transpose, const cone_problem *problem,
                                hal_device *device, const cone_limits *limits, cone_error *error);

/* Checks the images, and runs the open pipeline. */
cone_status cone_transpose_run(cone_transpose *transpose, const cone_image *volume,
                               const cone_image *projections, cone_error *error);

#endif
