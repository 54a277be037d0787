/* Thumbnails of the whole scan, in the order in which the views should continue one another. */
#ifndef RECON_CALIBRATION_VIEWS_VIEW_SEQUENCE_H
#define RECON_CALIBRATION_VIEWS_VIEW_SEQUENCE_H

#include "recon/calibration/pyramid.h"

/* No thumbnail is larger. */
enum { CONE_THUMBNAIL_COLUMNS = 96, CONE_THUMBNAIL_ROWS = 16 };

typedef struct cone_view_sequence {
  const cone_view_pass *pass;
  /* Their angles never fall. They start at 0, and may span several turns. */
  cone_level thumbnails;
  int is_monotonic; /* the views are stored in this order; otherwise they were sorted by angle */
  int sense;        /* 1 if the gantry angle rises with the thumbnails' angles, else -1 */
  double step;      /* the mean angle between all views, read or not */
  /* Nonzero if the views differ only by the gantry angle and by small shifts of the detector.
   * Otherwise their thumbnails cannot be compared. */
  int is_steady;
  double (*shifts)[2]; /* by a view's index: of its image against view 0's, in samples */
  double largest_shift[2];
} cone_view_sequence;

/* Chooses the fine level's views and enough others to cover the scan, and allocates. With
 * `reads_least`, it adds none to those of a scan that is thinned. */
cone_status cone_view_sequence_plan(cone_view_sequence *sequence, cone_view_pass *pass,
                                    const cone_level *fine, int reads_least, cone_error *error);

/* Where a view sees the point `sideways` across the axis and `upwards` along it from the isocentre,
 * in samples of the thumbnails. */
void cone_view_sequence_project(const cone_view_sequence *sequence, int64_t index,
                                cone_pose_change change, double sideways, double upwards,
                                double sample[2]);

/* Interpolates thumbnail k at the place that is (x, y) in view 0. The borders are replicated. */
float cone_view_sequence_sample(const cone_view_sequence *sequence, int64_t k, double x, double y);

#endif
