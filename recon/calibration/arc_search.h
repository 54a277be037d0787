/* Finds the arc over which opposite rays match, whatever the axis and the direction. */
#ifndef RECON_CALIBRATION_ARC_SEARCH_H
#define RECON_CALIBRATION_ARC_SEARCH_H

#include "recon/calibration/geometry_check.h"
#include "recon/calibration/views/view_sequence.h"

typedef struct cone_arc_fit {
  cone_verdict verdict;
  double arc, error; /* if the given arc is refuted: the number of views times their mean step */
  int has_misfit;    /* nonzero if no arc fits, and the given one misses by more than the noise */
  int rays_repeat;   /* nonzero if opposite rays of the given arc are alike, however views differ */
  /* How many times better the given arc matches in the other direction, once the noise and the
   * stripes are taken out. It is 1 unless one direction fits. */
  double reversal_gain;
} cone_arc_fit;

/* `axis` is what was found with the given arc, and `closure` is that of cone_view_order. Without
 * `with_arc`, only the given arc is matched, and there is no verdict. */
cone_status cone_search_arc(cone_view_pass *pass, const cone_view_sequence *sequence,
                            const cone_calibration *axis, double closure, int with_arc,
                            cone_arc_fit *fit, cone_error *error);

#endif
