/* What a scan's settings ask of a solver: its settings, its grid, and the images that it takes. */
#ifndef RECON_JOB_METHODS_SOLVER_REQUEST_H
#define RECON_JOB_METHODS_SOLVER_REQUEST_H

#include "conebeam/solver.h"
#include "recon/job/methods/method.h"

typedef struct cone_solver_request {
  cone_solver_settings settings;
  cone_grid grid;   /* the job's, or the whole one if the job's cannot be solved alone */
  int64_t first[3]; /* where the job's grid begins in that */

  /* From cone_solver_request_load; `inputs` points to the others */
  cone_image start, mask, weights;
  cone_solver_inputs inputs;
} cone_solver_request;

/* Reads no file. The budget leaves room for the images. */
cone_status cone_solver_request_init(cone_solver_request *request, const cone_runner *runner,
                                     cone_error *error);

/* Reads the images. Close the request even after a failure. */
cone_status cone_solver_request_load(cone_solver_request *request, const cone_scan *scan,
                                     cone_error *error);

void cone_solver_request_close(cone_solver_request *request);

/* Gives the core's settings in a failure's message the names that a job has for them. Returns
 * `status`. */
cone_status cone_solver_request_reword(cone_status status, cone_error *error);

/* The object "solver" of the job's report. */
json_t *cone_solver_request_describe(const cone_solver_request *request, const cone_scan *scan,
                                     const cone_solver_report *report);

#endif
