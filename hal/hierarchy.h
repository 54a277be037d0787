/* The geometry of hierarchical backprojection, for every back end. Device code includes this too.
 *
 * The volume is cut into blocks of side x side columns. A filtered view is
 *  1. rectified: resampled onto an upright detector that passes through the axis;
 *  2. resampled, for each block, into a window about the shadow of the block's centre line, with
 *     one sample a voxel;
 *  3. spread over the six nearest of a few coarse views, whose angles are evenly spaced.
 * Each block is then backprojected from its own coarse views. All steps are linear, so batches of
 * views simply add up. Lengths are in voxels. recon/reference/hierarchical.c defines the result.
 */
#ifndef HAL_HIERARCHY_H
#define HAL_HIERARCHY_H

#include <math.h>

#include "hal/work.h"

enum {
  HAL_PHASE_BITS = 8,
  HAL_PHASES = 1 << HAL_PHASE_BITS,
  HAL_RECTIFY_TAPS = 12,
  HAL_SPACE_TAPS = 8,
  HAL_ANGLE_TAPS = 6
};

/* A block's centre line lies this far past a sample of its windows, in both directions. On a sample
 * or midway between two, it would act as a small rotation axis, and the blocks would show. */
#define HAL_CENTRE_PHASE 0.25

/* What the back ends count on; recon/hierarchical/conditions.c refuses a job beyond these. */
/* The share by which the distance from the source changes between a block's centre and corner. */
#define HAL_MOST_PERSPECTIVE 0.055
/* The slices by which a ray rises over one voxel. */
#define HAL_MOST_LEAN 0.5
/* The rectified pixels from one sample of a window to the next. */
#define HAL_MOST_STEP 2.0
/* The shares by which rectifying stretches and shears a view. */
#define HAL_MOST_STRETCH 0.15
#define HAL_MOST_SHEAR 0.1

/* To interpolate at x, let n = round(x * HAL_PHASES). Row n % HAL_PHASES of a table then weights
 * the samples from n / HAL_PHASES - taps / 2 + 1 on. */
typedef struct hal_hierarchy_filters {
  float rectify[HAL_PHASES][HAL_RECTIFY_TAPS];
  float space[2][HAL_PHASES][HAL_SPACE_TAPS]; /* across the axis, and along it */
  float angle[HAL_PHASES][HAL_ANGLE_TAPS];
} hal_hierarchy_filters;

/* A rectified view. Take a column's offset from the axis, with the part p along `normal` and the
 * part q along (-normal[1], normal[0]). With w = 1 + curvature p, slice z of it is at
 *   u = origin[0] + scale[0] q / w,   v = origin[1] + scale[1] (z + slope p) / w. */
typedef struct hal_upright_view {
  double normal[2]; /* the unit vector from the source to the axis */
  double angle;     /* of that, counted on through whole turns */
  double curvature; /* 1 / the source's distance; 0 for a parallel beam */
  double slope;     /* curvature * the source's z */
  /* Row by row, from (u, v, 1) to (i c, j c, c). The rectified pixel is filtered(i, j) / c^2. */
  double to_pixel[9];
} hal_upright_view;

typedef struct hal_hierarchy {
  int32_t side; /* 16, 32 or 64 */
  int32_t blocks[2];
  int32_t coarse_views; /* in a turn */
  int32_t direction;    /* +1 if the views' angles rise, else -1 */
  int32_t size[2];      /* of a rectified view, beyond which it is zero; size[0] % 8 is 0 */
  int32_t unused;
  double scale[2], origin[2];
  double axis[2];
  double curvature, slope; /* of the mean orbit, on which the coarse views are taken */
  double nearest;          /* the least w of any block's centre */
} hal_hierarchy;

/* The hierarchical stage. Its pointers are to the host, and valid as long as the stage. */
typedef struct hal_hierarchical_setup {
  const hal_hierarchy *hierarchy;
  const hal_hierarchy_filters *filters;
  const hal_upright_view *views;
  int32_t view_count;
  int32_t columns; /* of a filtered view */
  int32_t size[3]; /* of the whole volume */
  cone_precision precision;
  const char *kernel; /* the name of one to force, or NULL; valid only during the call */
  /* These are not yet known when advice is asked. Batches start at multiples of max_views. */
  int32_t max_views, max_slices;
  int32_t max_rows; /* rectified */
} hal_hierarchical_setup;

/* A filtered batch, as packed float32 that is indexed (column, row of the band, view). */
typedef struct hal_filtered_batch {
  const float *plain;
  hal_range views;
  hal_range rows;           /* of the detector */
  hal_range rectified_rows; /* that the slab needs */
} hal_filtered_batch;

/* From a block's centre to the centre of its corner column. */
HAL_INLINE double cone_hal_block_radius(int32_t side) {
  return (side - 1) * 0.70710678118654752;
}

/* The samples in a row of a window. They cover the block up to HAL_MOST_PERSPECTIVE. */
HAL_INLINE int32_t cone_hal_window_width(int32_t side) {
  return side / 2 * 3;
}

/* Where the centre line lies among them. */
HAL_INLINE double cone_hal_window_centre(int32_t side) {
  return 0.5 * cone_hal_window_width(side) - 1 + HAL_CENTRE_PHASE;
}

/* The rows that a window needs on each side of these slices. */
HAL_INLINE int32_t cone_hal_apron(const hal_hierarchy *h, hal_range slices) {
  const double radius = cone_hal_block_radius(h->side);
  const double lean = fmax(fabs(h->slope - h->curvature * slices.first),
                           fabs(h->slope - h->curvature * (slices.first + slices.count - 1)));
  return (int32_t)ceil(lean * radius / (h->nearest - h->curvature * radius)) + 2;
}

/* A block's centre along x (axis 0) or y, from the rotation axis. Blocks are counted along x. */
HAL_INLINE double cone_hal_block_centre(const hal_hierarchy *h, int32_t block, int axis) {
  const int32_t index = axis ? block / h->blocks[0] : block % h->blocks[0];
  return index * h->side + (h->side - 1) / 2.0 - h->axis[axis];
}

/* How a rectified view sees a block. Sample s of the window's row for slice z is the view at
 * (u + du s, v + dv z), times the weight. */
typedef struct hal_sight {
  double u, du, v, dv;
  double weight;
  double place; /* the angle of the ray through the centre line, counted in coarse views */
} hal_sight;

HAL_INLINE hal_sight cone_hal_sight(const hal_hierarchy *h, const hal_upright_view *view,
                                    int32_t block) {
  const double x = cone_hal_block_centre(h, block, 0), y = cone_hal_block_centre(h, block, 1);
  const double p = view->normal[0] * x + view->normal[1] * y;
  const double inverse = 1 / (1 + view->curvature * p);
  const double across = (view->normal[0] * y - view->normal[1] * x) * inverse;
  const double fan = view->curvature * across; /* the tangent of the fan angle */
  hal_sight sight;
  sight.du = h->scale[0] * inverse * sqrt(1 + fan * fan);
  sight.dv = h->scale[1] * inverse;
  sight.u = h->origin[0] + h->scale[0] * across - sight.du * cone_hal_window_centre(h->side);
  sight.v = h->origin[1] + sight.dv * (view->slope * p - HAL_CENTRE_PHASE);
  sight.weight = inverse * inverse;
  sight.place = (view->angle + atan(fan)) * h->direction * h->coarse_views / 6.283185307179586;
  return sight;
}

/* A coarse view of a block. For a column at d from the centre, let m = 1 / (1 + curvature depth.d).
 * Slice z adds m^2 times the window at the sample centre + m across.d, and at the row
 * z + HAL_CENTRE_PHASE + (slope - curvature z) m depth.d. */
typedef struct hal_coarse_view {
  float across[2], depth[2];
} hal_coarse_view;

/* `number` may be of any turn. */
HAL_INLINE hal_coarse_view cone_hal_coarse_view(const hal_hierarchy *h, int32_t block,
                                                int32_t number) {
  const double x = cone_hal_block_centre(h, block, 0), y = cone_hal_block_centre(h, block, 1);
  const double angle =
      6.283185307179586 * h->direction * (number % h->coarse_views) / h->coarse_views;
  const double ray_x = cos(angle), ray_y = sin(angle);
  const double fan_sine = h->curvature * (ray_x * y - ray_y * x);
  const double fan_cosine = sqrt(1 - fan_sine * fan_sine);
  const double normal_x = ray_x * fan_cosine + ray_y * fan_sine;
  const double normal_y = ray_y * fan_cosine - ray_x * fan_sine;
  const double w = 1 + h->curvature * (normal_x * x + normal_y * y);
  const hal_coarse_view view = {{(float)-ray_y, (float)ray_x},
                                {(float)(normal_x / w), (float)(normal_y / w)}};
  return view;
}

/* A column of a rectified view, as a line on the detector. Row v of it has c = c[0] + c[1] v and
 * j = (jc[0] + jc[1] v) / c, and the line crosses row j of the detector at i[0] + i[1] j. */
typedef struct hal_column_line {
  double c[2], jc[2], i[2];
} hal_column_line;

HAL_INLINE hal_column_line cone_hal_column_line(const hal_upright_view *view, int32_t u) {
  const double *m = view->to_pixel;
  const double ic = m[0] * u + m[2], jc = m[3] * u + m[5], c = m[6] * u + m[8];
  const double inverse = 1 / (c * m[4] - jc * m[7]);
  const hal_column_line line = {
      {c, m[7]}, {jc, m[4]}, {(ic * m[4] - jc * m[1]) * inverse, (c * m[1] - ic * m[7]) * inverse}};
  return line;
}

#endif
