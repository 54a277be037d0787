/* One operator of a projector as a workload of the engine.
 *
 * A backprojection fits the engine as FDK does. For A the roles change places: the engine's "views"
 * are the volume's planes of constant c, and its "volume" is the stack of projections, to whose
 * slabs each batch of planes is added. That is exact because A is zero outside its volume.
 */
#ifndef RECON_PROJECTOR_WORKLOAD_H
#define RECON_PROJECTOR_WORKLOAD_H

#include "recon/engine/pipeline.h"
#include "recon/projector/problem.h"

typedef struct cone_projector_workload {
  cone_workload base;
  const cone_projector_problem *problem;
  cone_operator operation;
  cone_corrector input; /* corrects nothing; it tells the engine the input's size */
  hal_view *views;      /* for FDK's kernels: the run's views. NULL if they are not used */
  hal_projector *stage;
  hal_backprojector *backprojector;

  cone_subset subset; /* of the run in progress; its list is NULL if it has every view */
  hal_projection job; /* its input is the batch that was prepared last */
} cone_projector_workload;

/* The problem must outlive the workload, which must be closed even after a failure. */
cone_status cone_projector_workload_open(cone_projector_workload *workload,
                                         const cone_projector_problem *problem,
                                         cone_operator operation, cone_error *error);

/* Accepts a zeroed workload. */
void cone_projector_workload_close(cone_projector_workload *workload);

/* Chooses the views of the next run. */
void cone_projector_workload_select(cone_projector_workload *workload, cone_subset subset);

#endif
