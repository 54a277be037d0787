/* From the sums of all views to the ring map. map.c has the order of the steps. */
#ifndef RECON_CALIBRATION_RINGS_STRIPES_H
#define RECON_CALIBRATION_RINGS_STRIPES_H

#include "conebeam/rings.h"
#include "hal/base.h"
#include "recon/calibration/views/view_pass.h"

enum { CONE_STRIPE_LINES = 4 };

/* Images have the pass's columns and rows, but for the two results, which lie as the detector does.
 */
typedef struct cone_stripes {
  const cone_view_pass *pass;
  int64_t reach; /* of the running median, to each side */

  /* Over all views. Making the map overwrites these. */
  double *sums;
  float *powers;          /* the sums of squares */
  float *means, *squares; /* of how far a pixel stands out, and of its squared deviations */

  double *lines;  /* CONE_STRIPE_LINES rows for each worker */
  uint8_t *kinds; /* a row of cone_pixel_kind for each worker */

  /* The results. The second may be NULL. */
  float *rings;
  uint8_t *erratic;

  /* Set by cone_map_stripes */
  double views;
  int is_full_turn;
  double axis[2], slant; /* the axis passes this column and row, and so many columns a row */
  double aspect;         /* the width of a pixel over its height */
} cone_stripes;

/* The pass must have the geometry with the true axis. */
void cone_map_stripes(cone_stripes *stripes);

/* What follows is shared by the steps. */

typedef enum cone_pixel_kind {
  CONE_PIXEL_STEADY = 0,
  CONE_PIXEL_STRONG,  /* steady, and a strong stripe */
  CONE_PIXEL_ERRATIC, /* to be interpolated in every view */
  CONE_PIXEL_SPARED   /* erratic, but it may be the object, or the caller takes no such list */
} cone_pixel_kind;

/* erratic.c: sets the kinds of a row. `variances` are those of how far its pixels stand out. `work`
 * has room for two rows. */
void cone_find_erratic(const cone_stripes *s, int64_t row, const double *variances, double *work,
                       uint8_t *kinds);

/* wide.c: both add to `stripes` what they find in a row of the mean view, which is in s->sums.
 * `work` has room for two rows. */
void cone_find_sharp_stripes(const cone_stripes *s, int64_t row, double *work, double *stripes);
void cone_find_lopsided_stripes(const cone_stripes *s, int64_t row, double *work, double *stripes);

/* rows.c */

/* Of at most CONE_MAX_RING_WINDOW values; 0 of none. */
double cone_row_median(const double *values, int64_t count);

/* The greatest of 0 and the values from `first` to `last` that the row has, each times `sign`. */
double cone_row_largest(const double *values, int64_t columns, int64_t first, int64_t last,
                        double sign);

/* The deviation of the normal noise that would have the magnitudes of the values near a column. */
double cone_row_noise(const double *values, int64_t columns, int64_t column);

/* The window narrows at the ends: a lopsided one would take a slope for a stripe. */
static inline int64_t cone_reach_at(int64_t reach, int64_t columns, int64_t column) {
  return cone_min(reach, cone_min(column, columns - 1 - column));
}

static inline double cone_running_median(const double *values, int64_t columns, int64_t column,
                                         int64_t reach) {
  reach = cone_reach_at(reach, columns, column);
  return cone_row_median(values + column - reach, 2 * reach + 1);
}

static inline double cone_axis_column(const cone_stripes *s, int64_t row) {
  return s->axis[0] + s->slant * ((double)row - s->axis[1]);
}

/* The point `distance` columns to the right of the axis, on the line through a pixel that is square
 * to the axis. Returns 0 if that is off the detector's ends. A row beyond it moves onto it. */
int cone_across_axis(const cone_stripes *s, int64_t column, int64_t row, double distance,
                     double point[2]);

#endif
