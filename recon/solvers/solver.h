/* What a cone_solver holds, and what its files do for each other.
 *
 * create.c works out the job, workspace.c places its arrays, operators.c sets up the projector, and
 * run.c has the loop over passes.
 * The methods in sart.c, cg.c and tv.c see only the arrays, the operators and the vector steps.
 */
#ifndef RECON_SOLVERS_SOLVER_H
#define RECON_SOLVERS_SOLVER_H

#include <pthread.h>

#include "conebeam/fdk.h"
#include "conebeam/solver.h"
#include "hal/hal.h"
#include "hal/os/pool.h"
#include "recon/base/corrector.h"
#include "recon/base/guard.h"
#include "recon/geometry/acquisition.h"
#include "recon/solvers/extent.h"
#include "recon/solvers/subsets.h"

/* Arrays are packed float32, and NULL where a job does not need them. */
typedef enum cone_array_name {
  /* Like the solved grid */
  CONE_ARRAY_X,        /* the estimate */
  CONE_ARRAY_G,        /* the latest backprojection */
  CONE_ARRAY_Y,        /* TV: the estimate with its momentum. CG: the direction */
  CONE_ARRAY_R,        /* CG: the residual of the normal equations */
  CONE_ARRAY_BEFORE,   /* with several subsets, the estimate before the pass */
  CONE_ARRAY_DIVISORS, /* of a step: one, or for SART one for each subset */
  CONE_ARRAY_MASK,
  /* Bands of all views, in the geometry's order */
  CONE_ARRAY_DATA, /* the line integrals. CG then keeps W (A x - p) here, in the subsets' order */
  CONE_ARRAY_WEIGHTS,
  /* Bands in the subsets' order */
  CONE_ARRAY_LENGTHS, /* SART: of each ray in the grid */
  CONE_ARRAY_RAYS,    /* the latest projection of one subset */
  CONE_ARRAY_COUNT
} cone_array_name;

/* A device with its vector stage. */
typedef struct cone_processor {
  hal_device *device;
  hal_vector *stage;
} cone_processor;

/* Where a job runs. */
typedef struct cone_workspace {
  cone_processor cpu, gpu; /* the GPU is open only if the projector is on it */
  cone_processor *home;    /* that holds the arrays */
  float *arrays[CONE_ARRAY_COUNT];
  int64_t *planes;       /* the subsets' views, beside the arrays */
  int64_t divisor_count; /* that are kept */
  cone_projector *projector;
  cone_fdk *fdk; /* that makes the start */

  /* Data come and go through these, `staged_floats` at a time. The second is for weights. */
  float *staging[2];
  float *transit; /* on the GPU */
  int64_t staged_floats;
  hal_pool *readers;
  int32_t reader_count;
  float *scratch; /* three views or planes for each reader, of scratch_floats each */
  int64_t scratch_floats;
} cone_workspace;

/* What reading a view finds in its band. */
typedef struct cone_view_sums {
  double squares, weights; /* of W p^2, and of W */
  uint64_t hash;
  hal_counts counts;
} cone_view_sums;

typedef struct cone_sample {
  float line_integral, weight;
  float roughness; /* the weight times the magnitude of the second difference along the row */
} cone_sample;

/* The numbers that one pass leaves for the next. */
typedef struct cone_carried {
  double start_residual;         /* as cone_pass.residual, before the first pass */
  double theta;                  /* TV: what sets the momentum */
  double squares, first_squares; /* CG: |M r|^2, now and at the start */
} cone_carried;

typedef struct cone_iteration cone_iteration;

struct cone_solver {
  cone_guard guard;
  cone_solver_settings settings; /* its corrections and kernel are valid only during create */
  cone_fdk_settings common;
  const cone_iteration *iteration;

  /* The job */
  cone_detector detector; /* whole */
  cone_grid grid;         /* as it was asked for */
  int64_t view_count;
  cone_extent extent;
  cone_subsets subsets;
  cone_corrector corrector;
  int has_corrections;
  cone_acquisition acquisition; /* open only for half-fan weights or the field of view */
  float *half_fan;              /* NULL, or a weight for each column across the axis of each view */
  uint64_t job_hash;            /* of all that create was given which changes the result */
  int64_t record_bytes;         /* of host memory, for all but the workspace */

  cone_workspace space;

  /* The run */
  cone_view_sums *view_sums;
  cone_sample *samples; /* TV: every sample_stride-th pixel of the scan */
  int64_t sample_stride, sample_count;
  double data_squares, mean_weight; /* over the rays that are fitted */
  uint64_t run_hash;                /* job_hash with the data, the weights and the mask */
  cone_carried carried;
  cone_pass *history;
  double work_done, work_in_hand, work_total; /* in runs of an operator on all views */
  int observing;                              /* atomic: the observer may save the state */
  pthread_t observer;                         /* the thread that it is called on */
  int has_state;                              /* the last run succeeded */

  cone_solver_report report;
};

/* What a pass measures. */
typedef struct cone_pass_sums {
  double squares;       /* |A x - p|^2, weighted */
  double change, total; /* |x - x before| and |x| in the L1 norm */
} cone_pass_sums;

/* A method. */
struct cone_iteration {
  /* Works out what follows from the data alone, also in a run that resumes. May be NULL. */
  cone_status (*prepare)(cone_solver *solver, cone_error *error);
  /* Sets up the state from the start, which is in X. May be NULL. */
  cone_status (*begin)(cone_solver *solver, cone_error *error);
  cone_status (*pass)(cone_solver *solver, cone_pass_sums *sums, cone_error *error);
  /* Whether another pass could only add rounding errors. May be NULL. */
  int (*is_exhausted)(const cone_solver *solver);
  unsigned state; /* a bit for each array that a pass leaves for the next */
};

extern const cone_iteration cone_sart_iteration, cone_cg_iteration, cone_tv_iteration;

static inline int64_t cone_solver_voxels(const cone_solver *solver) {
  const int64_t *size = solver->extent.grid.size;
  return size[0] * size[1] * size[2];
}

static inline int64_t cone_solver_band_pixels(const cone_solver *solver) {
  return solver->extent.detector.size[0] * solver->extent.detector.size[1];
}

/* workspace.c */

/* Without `allocate` it only fills the report. On failure it must still be closed. */
cone_status cone_workspace_open(cone_solver *solver, const cone_geometry *geometry, int allocate,
                                cone_error *error);
void cone_workspace_close(cone_solver *solver);

/* operators.c */

/* One try at a workspace. */
typedef struct cone_placement {
  const cone_geometry *geometry;
  int allocate;
  int resident; /* the arrays are on the GPU */
  hal_needs budgets, used;
} cone_placement;

/* Sets the report's start. No GPU may be open yet. */
cone_status cone_choose_start(cone_solver *solver, const cone_geometry *geometry,
                              cone_error *error);

/* Adds their memory to what is used. */
cone_status cone_set_up_operators(cone_solver *solver, cone_placement *place, cone_error *error);

/* steps.c */

/* A step on arrays like the solved grid, or on those of one subset's views. */
hal_step cone_volume_step(const cone_solver *solver, hal_step_kind kind);
hal_step cone_subset_step(const cone_solver *solver, hal_step_kind kind, int64_t subset);
/* The same as cone_volume_step, with the solver's mask and positivity. */
hal_step cone_constrained_step(const cone_solver *solver, hal_step_kind kind);

/* `sums` may be NULL. */
cone_status cone_solver_step(cone_solver *solver, const hal_step *step, hal_terms *sums,
                             cone_error *error);

/* to = factor from, or `factor` everywhere if `from` is NULL. */
cone_status cone_solver_set_volume(cone_solver *solver, float *to, float factor, const float *from,
                                   cone_error *error);

/* One of the solver's arrays as an image. */
cone_image cone_solver_image(const cone_solver *solver, const float *array, const int64_t size[3]);

/* rays = A volume, and volume = B RAYS, for the views of a subset. */
cone_status cone_solver_project(cone_solver *solver, int64_t subset, const float *volume,
                                float *rays, cone_error *error);
cone_status cone_solver_backproject(cone_solver *solver, int64_t subset, float *volume,
                                    cone_error *error);

/* G = B W (A volume - p) / lengths for a subset, where `lengths` may be NULL. Adds the weighted
 * squares of A volume - p to *squares. The first call of a run also notes the start's residual. */
cone_status cone_solver_gradient(cone_solver *solver, int64_t subset, const float *volume,
                                 const float *lengths, double *squares, cone_error *error);

/* G = B W A volume for a subset, which leaves W A volume in RAYS. */
cone_status cone_solver_normal(cone_solver *solver, int64_t subset, const float *volume,
                               cone_error *error);

/* Sets the change of a pass whose last step had these sums. */
cone_status cone_solver_measure_change(cone_solver *solver, hal_terms last_step,
                                       cone_pass_sums *sums, cone_error *error);

/* As cone_pass.residual. */
double cone_solver_residual(const cone_solver *solver, double squares);

/* The progress callback of the projector and of FDK, for `work_in_hand`. Its user is the solver. */
int cone_solver_hear_progress(void *user, double fraction);

/* Counts work as done, and fails if the run has been cancelled. */
cone_status cone_solver_advance(cone_solver *solver, double work, cone_error *error);

/* transfer.c */

/* Fails unless the solver can reach the image, and waits for the work in its stream. */
cone_status cone_solver_adopt(cone_solver *solver, const cone_image *image, const char *name,
                              cone_error *error);

/* Sets *planes to some planes of an image, in host memory. It uses `staging` if it has to. */
cone_status cone_solver_fetch(cone_solver *solver, const cone_image *image, int64_t first,
                              int64_t count, float *staging, cone_image *planes, cone_error *error);

/* Stores one plane of an image in host memory as packed floats. */
void cone_read_plane(const cone_image *image, int64_t plane, float *values, void *scratch);

/* Between staging and an array. It returns when the copy is done. */
cone_status cone_solver_copy(cone_solver *solver, hal_direction direction, float *to,
                             const float *from, int64_t count, cone_error *error);

/* These fill MASK and X from images like the grid that was asked for. */
cone_status cone_solver_take_mask(cone_solver *solver, const cone_image *mask, cone_error *error);
cone_status cone_solver_take_start(cone_solver *solver, const cone_image *start, cone_error *error);

/* Gives X, cropped and in the volume's unit, to `volume`, or to `sink` if that is NULL. */
cone_status cone_solver_deliver(cone_solver *solver, const cone_image *volume,
                                const cone_sink *sink, cone_error *error);

/* half_fan.c */

/* The detector's pixels across the rotation axis. The acquisition must be open. */
int64_t cone_stored_columns(const cone_solver *solver);
void cone_fill_half_fan(cone_solver *solver, const cone_geometry *geometry);

/* load.c */

/* Fills DATA, WEIGHTS and the samples, from `projections`, or from `source` if that is NULL. */
cone_status cone_solver_load(cone_solver *solver, const cone_image *projections,
                             const cone_source *source, const cone_image *weights,
                             cone_error *error);

/* penalty.c */

/* Sets the report's beta and delta. */
void cone_choose_penalty(cone_solver *solver);

/* state.c */

uint64_t cone_hash(uint64_t hash, const void *bytes, size_t size);
uint64_t cone_solver_hash_job(const cone_solver *solver, const cone_geometry *geometry);
int64_t cone_solver_state_size(const cone_solver *solver);
cone_status cone_solver_write_state(cone_solver *solver, const cone_state_writer *writer,
                                    cone_error *error);
cone_status cone_solver_read_state(cone_solver *solver, const cone_state_reader *reader,
                                   cone_error *error);

#endif
