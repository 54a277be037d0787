/* A small sinogram with even steps, on which opposite rays can be compared for any arc.
 *
 * It holds the detail q of opposite_rays.h, in a few bands along the axis. If a half turn takes H
 * steps, the ray at s in view m has its opposite at -s in view m + H (1 - 2 g / pi), where
 * g is the ray's angle to the central ray. The two have opposite q.
 */
#ifndef RECON_CALIBRATION_ARC_SINOGRAM_H
#define RECON_CALIBRATION_ARC_SINOGRAM_H

#include "recon/calibration/views/view_sequence.h"

typedef struct cone_arc_sinogram {
  int64_t columns, views; /* `views` is 0 if the scan gives no sinogram */
  double step;            /* the given angle between its views */
  double centre;          /* the column of the axis, as given or found before */
  double fan;             /* tan g for each column from the axis; 0 for a parallel beam */

  /* Means of squares over all rays, each summed over the bands. The last three are without noise.
   */
  double noise;   /* the part of q that is independent from view to view */
  double energy;  /* q */
  double varying; /* q less its mean over the views */
  double change;  /* the difference between neighbouring views */

  /* Private to arc_sinogram.c */
  int bands, smoothings;
  struct cone_bands *details, *centred; /* by column, then by view */
  double centred_on;
  int64_t distances;
} cone_arc_sinogram;

typedef struct cone_arc_trial {
  double centre;    /* the column of the axis */
  double half_turn; /* H */
  int reversed;
  /* Nonzero takes the residual that all views share for stripes. That needs a long arc: over few
   * views, a wrong arc gives such a residual too. */
  int ignores_stripes;
} cone_arc_trial;

/* What the noise is expected to add is taken out of each residual, which may then be negative. */
typedef struct cone_arc_match {
  double weight;   /* the detail in all pairs, in units of that in a mean view */
  double excess;   /* the residual over the detail; HUGE_VAL if there are no pairs */
  double mismatch; /* the same, but positive, with what chance and sampling may hide */
  double residual; /* the mean of its square, less the part that stripes cause */
  double chance;   /* how far the noise may have moved that */
} cone_arc_match;

/* `change` is what is known of the axis. */
cone_status cone_arc_sinogram_make(cone_arc_sinogram *sinogram, cone_view_pass *pass,
                                   const cone_view_sequence *sequence, cone_pose_change change,
                                   cone_error *error);

/* Uses every `stride`-th view. Trials with the centre of the one before cost less. */
cone_arc_match cone_arc_sinogram_compare(cone_arc_sinogram *sinogram, cone_arc_trial trial,
                                         int64_t stride);

#endif
