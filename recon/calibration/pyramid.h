/* Small copies of a scan, at a few resolutions. Their size is bounded whatever the scan's. */
#ifndef RECON_CALIBRATION_PYRAMID_H
#define RECON_CALIBRATION_PYRAMID_H

#include "recon/calibration/views/view_observer.h"
#include "recon/calibration/views/view_pass.h"

enum { CONE_FINE = 0, CONE_MEDIUM = 1, CONE_COARSE = 2, CONE_LEVELS = 3 };

/* Views that are more than this many usual steps apart have a gap between them. */
#define CONE_WIDEST_STEP 3.0

/* No level is larger. */
enum { CONE_LEVEL_COLUMNS = 1024, CONE_LEVEL_ROWS = 64 };

typedef struct cone_level_view {
  int64_t index; /* in the geometry */
  double angle;  /* of the source; rising, and less than a turn after the first */
  float *pixels;
} cone_level_view;

/* Sample k of a row or a column is centred on pixel first + k * bin of the pass's views. */
typedef struct cone_level_axis {
  int64_t size;
  double first, bin;
  int64_t reach;   /* a sample is a tent-weighted mean of 2 * reach - 1 of the next finer level */
  double variance; /* of all those weights together, in pixels squared */
} cone_level_axis;

typedef struct cone_level {
  cone_level_axis across, along;
  int64_t view_count;
  cone_level_view *views;
  double angle_step; /* the usual angle between neighbouring views */
  int full_turn;     /* nonzero if no gap is much wider than that */
} cone_level;

/* Chooses the views that can have opposite rays, and allocates. A level may have no views. The
 * levels of a quick search are smaller. */
cone_status cone_pyramid_plan(cone_view_pass *pass, int is_quick, cone_level levels[CONE_LEVELS],
                              cone_error *error);

/* Gives `level` at most these many samples, each a mean of those of `finer`, and allocates its
 * level->view_count views. */
cone_status cone_level_allocate(cone_view_pass *pass, const cone_level *finer, int64_t columns,
                                int64_t rows, cone_level *level, cone_error *error);

/* Reads the views of `thumbnails`, which was allocated from the fine level and has all its views,
 * and fills it and the levels. Views that the observer calls damaged are then taken out of them.
 * Progress rises from 0 to `share`. */
cone_status cone_pyramid_fill(cone_view_pass *pass, cone_level levels[CONE_LEVELS],
                              cone_level *thumbnails, cone_view_observer observer, double share,
                              cone_error *error);

#endif
