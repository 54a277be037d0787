/* Finds the offset and the tilt of the axis and the direction of rotation, on a pyramid. */
#ifndef RECON_CALIBRATION_AXIS_SEARCH_H
#define RECON_CALIBRATION_AXIS_SEARCH_H

#include "conebeam/calibration.h"
#include "recon/calibration/opposite_rays.h"

/* The share of the progress that reading takes. The search reports the rest. */
#define CONE_READING_SHARE 0.8

typedef struct cone_axis_search {
  /* Set by the caller. A quick search has smaller levels, and looks no further if it finds a good
   * match near the given axis. */
  int with_tilt, with_direction, is_quick;
  /* How many times better the other direction must match to be taken. At 1, other evidence speaks
   * for it, and it need not win clearly. */
  double reversing_ratio;

  cone_view_pass *pass;
  cone_level levels[CONE_LEVELS]; /* the caller fills them, between opening and running */
  cone_opposite_rays rays;
  double progress;
} cone_axis_search;

typedef struct cone_axis_fit {
  cone_calibration calibration;
  double standard_errors[CONE_UNKNOWNS]; /* of the parts that were found */
  int leans_reversed; /* the other direction matches better, but not by enough to take it */
  int is_ambiguous;   /* two offsets match alike, so neither is taken */
  double rivals[2];   /* those offsets */
} cone_axis_fit;

/* What a search starts from. */
static inline cone_axis_fit cone_axis_fit_of_nothing(const cone_detector_pose *setup) {
  return (cone_axis_fit){.calibration = {.struct_size = sizeof(cone_calibration),
                                         .offset_error = HUGE_VAL,
                                         .tilt_error = HUGE_VAL,
                                         .direction_ratio = 1,
                                         .across = setup->across}};
}

/* Plans the levels and allocates, from the pass. */
cone_status cone_axis_search_open(cone_axis_search *search, cone_view_pass *pass,
                                  cone_error *error);

/* Zero if there are too few columns or opposite views. A run then finds nothing. */
int cone_axis_search_is_possible(const cone_axis_search *search);

/* Fails only if it is cancelled. */
cone_status cone_axis_search_run(cone_axis_search *search, cone_axis_fit *fit, cone_error *error);

#endif
