/* Iterative reconstruction: from projections to a volume of attenuation, in 1/mm.
 *
 * A solver takes any geometry that a projector takes. docs/methods.md defines each method, and says
 * when to choose it. A run gives the same bits every time.
 *
 * A solver has the life cycle of an FDK filter, and all that fdk.h says about threads, forks, CUDA
 * contexts and failures holds here too. A run also fails with CONE_DIVERGED.
 */
#ifndef CONEBEAM_SOLVER_H
#define CONEBEAM_SOLVER_H

#include <stddef.h>
#include <stdint.h>

#include "conebeam/cache.h"
#include "conebeam/corrections.h"
#include "conebeam/export.h"
#include "conebeam/geometry.h"
#include "conebeam/host.h"
#include "conebeam/image.h"
#include "conebeam/projector.h"
#include "conebeam/settings.h"
#include "conebeam/status.h"
#include "conebeam/stream.h"

CONE_BEGIN_DECLARATIONS

#define CONE_MAX_PASSES 100000

typedef struct cone_solver cone_solver;

typedef enum cone_algorithm {
  CONE_ALGORITHM_SART = 0, /* with ordered subsets */
  CONE_ALGORITHM_SIRT = 1, /* SART whose default is one subset, and more passes */
  CONE_ALGORITHM_CG = 2,   /* conjugate gradients on the normal equations */
  CONE_ALGORITHM_TV = 3    /* least squares with a penalty on the total variation */
} cone_algorithm;

typedef enum cone_subset_order {
  /* Subset s has the views whose index is s modulo the number of subsets. A pass takes the subsets
   * in bit-reversed order. */
  CONE_ORDER_INTERLEAVED = 0,
  /* As rtksart built with libstdc++: the views are shuffled once, and that list is cut up. */
  CONE_ORDER_RTK = 1
} cone_subset_order;

typedef enum cone_weighting {
  CONE_WEIGHTING_NONE = 0,
  CONE_WEIGHTING_COUNTS = 1, /* exp(-p) for a line integral p, which suits counting noise */
  CONE_WEIGHTING_GIVEN = 2   /* cone_solver_inputs.weights */
} cone_weighting;

typedef enum cone_start {
  /* TV starts from FDK where the orbit allows it, and else from SART. The others start from 0. */
  CONE_START_AUTO = 0,
  CONE_START_ZERO = 1,
  CONE_START_FDK = 2,  /* cone_solver_create fails if FDK refuses the geometry */
  CONE_START_SART = 3, /* two passes of SART with the solver's subsets */
  CONE_START_GIVEN = 4 /* cone_solver_inputs.start */
} cone_start;

/* One pass over all the views; for conjugate gradients, one iteration. */
typedef struct cone_pass {
  int64_t number; /* from 1 */
  /* |A x - p| / |p| in the weighted L2 norm. SART and TV measure each subset just before its step,
   * and conjugate gradients measure after the iteration. */
  double residual;
  double change;  /* |x - x before the pass| / |x| in the L1 norm */
  double seconds; /* that the pass took */
} cone_pass;

/* Called after each pass, on the thread that runs the solver. It may call cone_solver_save and
 * cone_solver_cancel. Setting *stop to nonzero makes this pass the last, and the volume is still
 * delivered. It fails as a source does, which ends the run with that status and message. */
typedef struct cone_pass_observer {
  void *user;
  cone_status (*passed)(void *user, const cone_pass *pass, int32_t *stop, cone_error *error);
} cone_pass_observer;

/* A plain value that the solver copies, with all that it points to. A setting that the algorithm
 * does not have must keep its default; cone_solver_create fails with CONE_UNSUPPORTED if not. */
typedef struct cone_solver_settings {
  size_t struct_size;       /* set by cone_solver_default_settings */
  cone_algorithm algorithm; /* likewise */

  /* What is solved */
  cone_weighting weighting;            /* default none */
  const cone_corrections *corrections; /* default NULL: the projections are line integrals */
  int32_t masked;                      /* nonzero: each run gives cone_solver_inputs.mask */
  int32_t positivity;                  /* no negative attenuation. Default 1; CG does not have it */
  int32_t displaced_detector;          /* nonzero, the default: weight a half-fan scan as one */
  /* Nonzero, as in RTK: its half-fan weights, no weights in SART's divisor, and rays that end on a
   * flat detector which cuts the grid. Default 0. */
  int32_t rtk_weights;
  double tikhonov; /* CG: the weight of |x|^2; default 0 */
  double gamma;    /* CG: the weight of |gradient of x|^2, with the gradient per mm; default 0 */
  double strength; /* TV: a factor on the penalty that the data suggest; default 1 */
  double beta;     /* TV: the penalty itself, in place of `strength`; default 0, from the data */
  double delta;    /* TV: smaller steps, in 1/mm, count as noise; default 0, from the data */

  /* The grid that is solved on */
  /* Nonzero, the default: solve on a grid that also holds the rest of what the rays cross, and
   * deliver the part that was asked for. Without it, matter outside the grid is smeared into it. */
  int32_t grow;
  int32_t mask_field_of_view; /* as in cone_fdk_settings; it needs an orbit that FDK takes */
  /* For an object wider than the detector: the share of its width by which the field of view is
   * widened on each side when the grid is grown. Default 0. */
  double padding;
  double water; /* attenuation of water in 1/mm. If positive, the volume is in Hounsfield units */

  /* How it is solved */
  int64_t passes;   /* the most, from 0. Default: SART and CG 10, SIRT 100, TV 20 */
  double tolerance; /* a pass whose `change` is less is the last. Default: TV 0.002, the others 0 */
  /* SART and TV. Give the number of subsets or the most views in one, not both. Default 0 for both:
   * a tenth of the views, or half of under 30 for SART, but no more than 10; for SIRT one. */
  int64_t subsets, subset_views;
  cone_subset_order order;     /* default interleaved */
  cone_start start;            /* default auto */
  double relaxation;           /* SART: the factor on each step; default 1 */
  cone_operator backprojector; /* any but CONE_OPERATOR_FORWARD; default CONE_OPERATOR_VOXEL */

  /* These are as in cone_projector_settings. The budgets are for the whole solver. Its arrays stay
   * on the GPU if they fit in device_memory; if not, they are in host memory. */
  cone_hardware hardware;
  int32_t device;
  cone_precision precision;
  const char *kernel;
  int64_t slab_slices, batch_views;
  int64_t host_memory, device_memory;
  cone_allocator allocator, device_allocator;
  cone_logger logger; /* also gets a line for each pass, at CONE_LOG_INFO */
  cone_progress progress;
  cone_cache *cache;
  int32_t threads;

  cone_pass_observer observer;
} cone_solver_settings;

/* Call the two functions below these, which pass the size that the caller was compiled with. */
CONE_API void cone_solver_default_settings_sized(cone_solver_settings *settings,
                                                 cone_algorithm algorithm, size_t size);
CONE_API void cone_solver_rtk_settings_sized(cone_solver_settings *settings,
                                             cone_algorithm algorithm, size_t size);

/* Thread-safe; cannot fail. */
static inline void cone_solver_default_settings(cone_solver_settings *settings,
                                                cone_algorithm algorithm) {
  cone_solver_default_settings_sized(settings, algorithm, sizeof *settings);
}

/* The defaults of rtksart and rtkconjugategradient: 5 passes, the unweighted backprojector, RTK's
 * weights, no positivity and no growing; for SART and SIRT also a relaxation of 0.3, and for SART
 * one view a subset in RTK's order. TV keeps its own defaults. Thread-safe; cannot fail. */
static inline void cone_solver_rtk_settings(cone_solver_settings *settings,
                                            cone_algorithm algorithm) {
  cone_solver_rtk_settings_sized(settings, algorithm, sizeof *settings);
}

/* Validates, chooses the device, plans, and allocates all that a run needs. It keeps no pointer to
 * its arguments. NULL settings are the defaults of TV. Fails as cone_fdk_create does. */
CONE_API cone_status cone_solver_create(const cone_geometry *geometry,
                                        const cone_detector *detector, const cone_grid *grid,
                                        const cone_solver_settings *settings, cone_solver **solver,
                                        cone_error *error);

/* Accepts NULL. No other call on the solver may be in progress. */
CONE_API void cone_solver_destroy(cone_solver *solver);

/* A solver's state is a run of bytes, which are written and read in order, in pieces of any size.
 * Each callback moves exactly `size` bytes, or fails as a source does. */
typedef struct cone_state_writer {
  void *user;
  cone_status (*write)(void *user, const void *bytes, size_t size, cone_error *error);
} cone_state_writer;

typedef struct cone_state_reader {
  void *user;
  cone_status (*read)(void *user, void *bytes, size_t size, cone_error *error);
} cone_state_reader;

/* What a run takes besides the projections. Zero it and set struct_size to its sizeof. An image is
 * given if and only if the settings ask for it. In host memory it may have any type. Where the grid
 * is grown, the mask and the start keep the values of their outermost voxels. */
typedef struct cone_solver_inputs {
  size_t struct_size;
  const cone_image *weights; /* like the projections; finite and not negative */
  const cone_image *mask;    /* like the volume, which it multiplies; 0 to 1, and usually 0 or 1 */
  const cone_image *start;   /* like the volume, and in its unit. It may be the volume itself */

  /* If `read` is not NULL, the run goes on from a state that cone_solver_save wrote, to the same
   * bits as a run that was never stopped. All other inputs are given as before, and only `passes`
   * and `tolerance` may differ among the settings that change the result. The run fails with
   * CONE_INVALID_STATE, before its first pass, if the state is damaged or is another job's. */
  cone_state_reader resume;
} cone_solver_inputs;

/* Reconstructs from one array into another, which is float32 and is overwritten. `inputs` may be
 * NULL. An image in device memory must be on the solver's device, and be float32 or uint16; it
 * fails with CONE_UNSUPPORTED if the solver runs on the CPU. */
CONE_API cone_status cone_solver_update(cone_solver *solver, const cone_image *projections,
                                        const cone_solver_inputs *inputs, const cone_image *volume,
                                        cone_error *error);

/* Reconstructs from a source into a sink. Each view is read once, whole. The volume is one slab,
 * number 0, whose pieces come from the calling thread in rising order; next_slab is not called. */
CONE_API cone_status cone_solver_run(cone_solver *solver, const cone_source *source,
                                     const cone_solver_inputs *inputs, const cone_sink *sink,
                                     cone_error *error);

/* Writes the state after the latest pass: the report's state_size bytes. Call it from the observer,
 * or after a run that succeeded; at any other time it fails with CONE_INVALID_STATE. */
CONE_API cone_status cone_solver_save(cone_solver *solver, const cone_state_writer *writer,
                                      cone_error *error);

/* As cone_fdk_cancel. */
CONE_API void cone_solver_cancel(cone_solver *solver);

/* What a solver needs and chose, and how its last run went, also if that failed. Memory is in bytes
 * and times are in seconds. */
typedef struct cone_solver_report {
  /* What runs where */
  cone_hardware hardware;   /* of the projector; never auto */
  cone_memory memory;       /* where the arrays stay between passes */
  cone_precision precision; /* single unless a kernel really uses binary16 */
  int32_t device;           /* the CUDA index, or -1 */
  char device_name[256];    /* empty on the CPU */
  char forward_kernel[64], back_kernel[64];
  char fallback[512]; /* why it is on the CPU under auto, or empty */
  int32_t threads;

  /* The plan */
  cone_start start;           /* never auto */
  int32_t displaced_detector; /* whether half-fan weights apply */
  int64_t subsets;
  cone_grid solved_grid;
  int64_t solved_first[3]; /* the index in solved_grid of the first voxel that is delivered */
  int64_t host_memory, device_memory;
  int64_t state_size; /* what cone_solver_save writes, at most */

  /* The last run */
  double beta, delta;       /* of TV, as given or as the data suggested */
  int64_t passes;           /* that are done, with those before a resumption */
  int64_t resumed_passes;   /* that the state held */
  const cone_pass *history; /* `passes` entries; valid until the solver's next run or its end */
  int32_t converged;        /* whether `tolerance` ended the run */
  int64_t replaced_pixels, clamped_pixels; /* as in cone_fdk_report */
  double read_seconds, forward_seconds, back_seconds, write_seconds, total_seconds;
} cone_solver_report;

/* Call the two functions below these, which pass the size that the caller was compiled with. */
CONE_API cone_status cone_solver_get_report_sized(cone_solver *solver, cone_solver_report *report,
                                                  size_t size, cone_error *error);
CONE_API cone_status cone_solver_plan_sized(const cone_geometry *geometry,
                                            const cone_detector *detector, const cone_grid *grid,
                                            const cone_solver_settings *settings,
                                            cone_solver_report *report, size_t size,
                                            cone_error *error);

static inline cone_status cone_solver_get_report(cone_solver *solver, cone_solver_report *report,
                                                 cone_error *error) {
  return cone_solver_get_report_sized(solver, report, sizeof *report, error);
}

/* As cone_fdk_plan. */
static inline cone_status cone_solver_plan(const cone_geometry *geometry,
                                           const cone_detector *detector, const cone_grid *grid,
                                           const cone_solver_settings *settings,
                                           cone_solver_report *report, cone_error *error) {
  return cone_solver_plan_sized(geometry, detector, grid, settings, report, sizeof *report, error);
}

CONE_END_DECLARATIONS

#endif
