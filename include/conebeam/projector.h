/* The forward projector A, from attenuation in 1/mm to line integrals, and three backprojections.
 *
 * It takes any geometry: cone, fan and parallel beams, any poses, and flat or cylindrical
 * detectors. docs/projector.md defines each operator. A run gives the same bits every time.
 *
 * A projector has the life cycle of an FDK filter, and all that fdk.h says about threads, forks,
 * CUDA contexts and failures holds here too.
 */
#ifndef CONEBEAM_PROJECTOR_H
#define CONEBEAM_PROJECTOR_H

#include <stddef.h>
#include <stdint.h>

#include "conebeam/cache.h"
#include "conebeam/device.h"
#include "conebeam/export.h"
#include "conebeam/geometry.h"
#include "conebeam/host.h"
#include "conebeam/image.h"
#include "conebeam/settings.h"
#include "conebeam/status.h"
#include "conebeam/stream.h"

CONE_BEGIN_DECLARATIONS

typedef struct cone_projector cone_projector;

typedef enum cone_operator {
  /* A: Joseph's method, with zeros outside the volume. */
  CONE_OPERATOR_FORWARD = 0,
  /* The exact transpose of A. */
  CONE_OPERATOR_TRANSPOSE = 1,
  /* B: each voxel takes one bilinear sample of each view, weighted so that B is close to the
   * transpose. It is faster, and smooth where voxels are smaller than pixels. */
  CONE_OPERATOR_VOXEL = 2,
  /* The same samples with no weight, and with RTK's rule at the detector's edge. */
  CONE_OPERATOR_VOXEL_UNWEIGHTED = 3
} cone_operator;

#define CONE_OPERATOR_COUNT 4
#define CONE_OPERATOR_BIT(operation) (1 << (operation))

typedef struct cone_projector_settings {
  size_t struct_size; /* set by cone_projector_default_settings */

  /* The operators to set up, as a sum of CONE_OPERATOR_BIT. Default: A and its transpose. */
  int32_t operators;

  /* Where and how. Under auto, a projector that cannot be set up on the GPU runs on the CPU. */
  cone_hardware hardware; /* default auto */
  int32_t device;         /* a CUDA index; default CONE_DEVICE_AUTO */
  /* Default mixed, which lets a GPU hold values and weights in binary16. */
  cone_precision precision;
  const char *kernel; /* forces the kernel of A and its transpose; default NULL, the fastest */

  /* How a job is divided. None of this changes the result by more than rounding. Default 0: chosen
   * to suit the budgets. */
  int64_t slab_slices; /* slices of the volume at a time */
  int64_t batch_views; /* views at a time */

  /* These are as in cone_fdk_settings. The budgets are for all operators together. */
  int32_t threads;
  int64_t host_memory, device_memory;
  cone_allocator allocator, device_allocator;
  cone_logger logger;
  cone_progress progress; /* of each run */
  cone_cache *cache;
} cone_projector_settings;

/* Call cone_projector_default_settings, which passes the size that the caller was compiled with. */
CONE_API void cone_projector_default_settings_sized(cone_projector_settings *settings, size_t size);

/* Thread-safe; cannot fail. */
static inline void cone_projector_default_settings(cone_projector_settings *settings) {
  cone_projector_default_settings_sized(settings, sizeof *settings);
}

/* Validates, chooses the device, plans, and allocates all that a run needs. It keeps no pointer to
 * its arguments. NULL settings are the defaults. Fails as cone_fdk_create does. */
CONE_API cone_status cone_projector_create(const cone_geometry *geometry,
                                           const cone_detector *detector, const cone_grid *grid,
                                           const cone_projector_settings *settings,
                                           cone_projector **projector, cone_error *error);

/* Accepts NULL. No other call on the projector may be in progress. */
CONE_API void cone_projector_destroy(cone_projector *projector);

/* Some of the geometry's views, in any order, and no more than it has. View k of the projections
 * that go with a subset is the geometry's view number views[k]. */
typedef struct cone_subset {
  const int64_t *views;
  int64_t count;
} cone_subset;

/* Applies an operator: from a volume to projections if it is A, and the other way if not. A NULL
 * subset is every view. `output` is float32, is overwritten, and may not overlap `input`. An image
 * in device memory must be float32 and on the projector's device. Fails with CONE_INVALID_STATE if
 * the operator was not set up. */
CONE_API cone_status cone_projector_apply(cone_projector *projector, cone_operator operation,
                                          const cone_subset *subset, const cone_image *input,
                                          const cone_image *output, cone_error *error);

/* The same from a source into a sink, in the projector's memory budgets. For A, the source's
 * "views" are the volume's planes of constant c, and the sink's "slabs" are runs of whole views.
 * Projectors on several devices share a job through the sink's next_slab. */
CONE_API cone_status cone_projector_run(cone_projector *projector, cone_operator operation,
                                        const cone_subset *subset, const cone_source *source,
                                        const cone_sink *sink, cone_error *error);

/* As cone_fdk_cancel. */
CONE_API void cone_projector_cancel(cone_projector *projector);

/* How one operator runs. Memory is in bytes and times are in seconds. */
typedef struct cone_projector_report {
  cone_hardware hardware;   /* never auto */
  cone_precision precision; /* single unless the kernel really uses binary16 */
  int32_t device;           /* the CUDA index, or -1 */
  char device_name[256];    /* empty on the CPU */
  char kernel[64];
  char fallback[512]; /* why it is on the CPU under auto, or empty */
  int32_t threads;

  /* Slab s of the output is slab_size steps from s * slab_size along its index slab_axis. For A
   * those are views, and the index is 2. */
  int32_t slab_axis;
  int64_t slab_size, slab_count;
  int64_t host_memory, device_memory; /* of the whole projector */

  /* Its last run. Stages overlap, so their times can add up to more than the total. */
  double read_seconds, compute_seconds, write_seconds, total_seconds;
} cone_projector_report;

/* Call the two functions below these, which pass the size that the caller was compiled with. */
CONE_API cone_status cone_projector_get_report_sized(cone_projector *projector,
                                                     cone_operator operation,
                                                     cone_projector_report *report, size_t size,
                                                     cone_error *error);
CONE_API cone_status cone_projector_plan_sized(const cone_geometry *geometry,
                                               const cone_detector *detector, const cone_grid *grid,
                                               const cone_projector_settings *settings,
                                               cone_operator operation,
                                               cone_projector_report *report, size_t size,
                                               cone_error *error);

static inline cone_status cone_projector_get_report(cone_projector *projector,
                                                    cone_operator operation,
                                                    cone_projector_report *report,
                                                    cone_error *error) {
  return cone_projector_get_report_sized(projector, operation, report, sizeof *report, error);
}

/* As cone_fdk_plan. */
static inline cone_status cone_projector_plan(const cone_geometry *geometry,
                                              const cone_detector *detector, const cone_grid *grid,
                                              const cone_projector_settings *settings,
                                              cone_operator operation,
                                              cone_projector_report *report, cone_error *error) {
  return cone_projector_plan_sized(geometry, detector, grid, settings, operation, report,
                                   sizeof *report, error);
}

CONE_END_DECLARATIONS

#endif
