/* What is to be computed, worked out once for every back end and for the reference. */
#ifndef RECON_FDK_PROBLEM_H
#define RECON_FDK_PROBLEM_H

#include "conebeam/fdk.h"
#include "hal/work.h"
#include "recon/base/corrector.h"
#include "recon/engine/slabs.h"
#include "recon/fdk/motion.h"
#include "recon/fdk/ramp.h"
#include "recon/fdk/resampling.h"
#include "recon/geometry/acquisition.h"
#include "recon/hierarchical/hierarchy.h"

typedef struct cone_problem {
  cone_fdk_settings settings; /* its pointers are valid only during create */
  cone_grid grid;
  cone_acquisition acquisition;
  cone_corrector corrector;
  cone_resampling resampling;
  cone_ramp ramp;
  cone_deformation motion;

  /* A half-fan view is widened with zeros on its narrow side, as hal_filter_setup describes. */
  int32_t columns, shift;
  int32_t pivots[2];

  cone_volume_shape volume;
  double gain;      /* from attenuation to the volume's unit */
  float background; /* no attenuation, in that unit */
  hal_field field;
  hal_view *views;           /* as planned */
  cone_hierarchy *hierarchy; /* NULL if the method is direct */
} cone_problem;

/* `settings` have been through cone_settings_take. On failure the problem must still be closed. */
cone_status cone_problem_open(cone_problem *problem, const cone_geometry *geometry,
                              const cone_detector *detector, const cone_grid *grid,
                              const cone_fdk_settings *settings, cone_error *error);

/* Accepts a zeroed problem. */
void cone_problem_close(cone_problem *problem);

/* What it has allocated, near enough. */
int64_t cone_problem_bytes(const cone_problem *problem);

/* View `index` as it was taken. */
typedef struct cone_exposure {
  int64_t index;
  cone_aligned_view aligned;
  hal_view view;
} cone_exposure;

/* `info` is NULL, or holds what was measured in place of the plan. */
cone_status cone_problem_expose(const cone_problem *problem, int64_t index,
                                const cone_frame_info *info, cone_exposure *exposure,
                                cone_error *error);

/* The rows on each side of a weighted row that are read to correct and level it, in these views. */
int32_t cone_problem_halo(const cone_problem *problem, const hal_view *views, int64_t view_count);

/* The pixels along `axis` of a filtered view (0 columns, 1 rows) that these slices touch in any of
 * the views. The count is 0 if they miss the detector. */
hal_range cone_problem_reach(const cone_problem *problem, const hal_view *views, int64_t view_count,
                             hal_range slices, int axis);

#endif
