/* It takes the sizes, the filters' tables and the views' sources from the hierarchy. The rest it
 * works out from projection matrices, where the back ends use the closed forms of hal/hierarchy.h.
 * Since all steps are linear, each window goes straight into the volume, once for each of the six
 * coarse views that it is spread over.
 */
#include "recon/reference/hierarchical.h"

#include "hal/base.h"

/* From (x, y, z, 1) to (u w, v w, w). */
typedef struct matrix {
  double rows[3][4];
} matrix;

/* Where a matrix puts a block's centre line: at u, and at v + dv z. */
typedef struct shadow {
  double u, du, v, dv, w;
  double ray_angle;
} shadow;

static int32_t apron_of(const cone_hierarchy *hierarchy) {
  return cone_hal_apron(&hierarchy->hal, (hal_range){0, hierarchy->job.size[2]});
}

static int64_t rectified_pixels(const cone_hierarchy *hierarchy) {
  return (int64_t)hierarchy->hal.size[0] * hierarchy->hal.size[1];
}

/* The rectified view, then a column of either view, then a window. */
int64_t cone_reference_hierarchical_scratch(const cone_hierarchy *hierarchy) {
  return rectified_pixels(hierarchy) + cone_max(hierarchy->job.rows, hierarchy->hal.size[1]) +
         cone_hal_window_width(hierarchy->hal.side) *
             (int64_t)(hierarchy->job.size[2] + 2 * apron_of(hierarchy));
}

/* The weights that interpolate at x, and the first sample that they apply to. */
static const float *taps_at(const float *table, int64_t taps, double x, int64_t *first) {
  const double steps = floor(x * HAL_PHASES + 0.5), whole = floor(steps / HAL_PHASES);
  *first = (int64_t)whole - taps / 2 + 1;
  return table + (int64_t)(steps - whole * HAL_PHASES) * taps;
}

/* Samples outside `valid` are zero. */
static double interpolate(const float *table, int64_t taps, double x, const double *samples,
                          int64_t stride, hal_range valid) {
  int64_t first = 0;
  const float *weights = taps_at(table, taps, x, &first);
  const int64_t end = cone_min(first + taps, valid.first + valid.count);
  double sum = 0;
  for (int64_t n = cone_max(first, valid.first); n < end; ++n) {
    sum += weights[n - first] * samples[n * stride];
  }
  return sum;
}

/* Two passes: along each row of the detector to where the rectified column crosses it, and then
 * along that column. */
void cone_reference_rectify(const cone_hierarchy *hierarchy, int64_t view, const double *filtered,
                            hal_range rows, double *scratch) {
  const double *m = hierarchy->views[view].to_pixel;
  const float *table = (const float *)hierarchy->filters.rectify;
  const int32_t *size = hierarchy->hal.size;
  const int32_t columns = hierarchy->job.columns;
  double *column = scratch + rectified_pixels(hierarchy);
  for (int64_t u = 0; u < size[0]; ++u) {
    const double start[3] = {m[0] * (double)u + m[2], m[3] * (double)u + m[5],
                             m[6] * (double)u + m[8]};
    for (int32_t j = rows.first; j < rows.first + rows.count; ++j) {
      const double v = (j * start[2] - start[1]) / (m[4] - j * m[7]);
      column[j] =
          interpolate(table, HAL_RECTIFY_TAPS, (start[0] + m[1] * v) / (start[2] + m[7] * v),
                      filtered + (int64_t)j * columns, 1, (hal_range){0, columns});
    }
    for (int32_t v = 0; v < size[1]; ++v) {
      const double c = start[2] + m[7] * v;
      scratch[(int64_t)v * size[0] + u] =
          interpolate(table, HAL_RECTIFY_TAPS, (start[1] + m[4] * v) / c, column, 1, rows) /
          (c * c);
    }
  }
}

/* The matrix of a rectified view, as hal_upright_view describes it. */
static matrix upright_matrix(const hal_hierarchy *h, double angle, double curvature, double slope) {
  const double x = cos(angle), y = sin(angle);
  const double p[4] = {x, y, 0, -x * h->axis[0] - y * h->axis[1]};
  const double q[4] = {-y, x, 0, y * h->axis[0] - x * h->axis[1]};
  matrix m;
  for (int n = 0; n < 4; ++n) {
    m.rows[2][n] = (n == 3) + curvature * p[n];
    m.rows[0][n] = h->origin[0] * m.rows[2][n] + h->scale[0] * q[n];
    m.rows[1][n] = h->origin[1] * m.rows[2][n] + h->scale[1] * ((n == 2) + slope * p[n]);
  }
  return m;
}

static double times(const double row[4], double x, double y) {
  return row[0] * x + row[1] * y + row[3];
}

static shadow shadow_of(const matrix *m, const double centre[2]) {
  const double w = times(m->rows[2], centre[0], centre[1]);
  const double u = times(m->rows[0], centre[0], centre[1]) / w;
  const double gradient[2] = {(m->rows[0][0] - u * m->rows[2][0]) / w,
                              (m->rows[0][1] - u * m->rows[2][1]) / w};
  return (shadow){.u = u,
                  .du = hypot(gradient[0], gradient[1]),
                  .v = times(m->rows[1], centre[0], centre[1]) / w,
                  .dv = m->rows[1][2] / w,
                  .w = w,
                  .ray_angle = atan2(-gradient[0], gradient[1])};
}

/* The window is indexed (row, sample), and its row `apron` is for slice 0. */
static void resample(const cone_hierarchy *hierarchy, const shadow *seen, const double *rectified,
                     double *column, double *window) {
  const hal_hierarchy *h = &hierarchy->hal;
  const int32_t apron = apron_of(hierarchy), height = hierarchy->job.size[2] + 2 * apron;
  for (int32_t s = 0; s < cone_hal_window_width(h->side); ++s) {
    const double u = seen->u + seen->du * (s - cone_hal_window_centre(h->side));
    for (int64_t v = 0; v < h->size[1]; ++v) {
      column[v] = interpolate((const float *)hierarchy->filters.space[0], HAL_SPACE_TAPS, u,
                              rectified + v * h->size[0], 1, (hal_range){0, h->size[0]});
    }
    for (int32_t t = 0; t < height; ++t) {
      window[(int64_t)s * height + t] =
          interpolate((const float *)hierarchy->filters.space[1], HAL_SPACE_TAPS,
                      seen->v + seen->dv * (t - apron - HAL_CENTRE_PHASE), column, 1,
                      (hal_range){0, h->size[1]}) /
          (seen->w * seen->w);
    }
  }
}

/* Adds a share of the window, as if it were taken from the point of the mean orbit whose ray
 * through the block's centre has this angle. */
static void backproject(const cone_hierarchy *hierarchy, const int32_t corner[2],
                        const double centre[2], double ray_angle, double share,
                        const double *window, double *volume) {
  const hal_hierarchy *h = &hierarchy->hal;
  const int32_t *size = hierarchy->job.size;
  const int32_t apron = apron_of(hierarchy), height = size[2] + 2 * apron;
  const double miss =
      cos(ray_angle) * (centre[1] - h->axis[1]) - sin(ray_angle) * (centre[0] - h->axis[0]);
  const matrix m = upright_matrix(h, ray_angle - asin(h->curvature * miss), h->curvature, h->slope);
  const shadow seen = shadow_of(&m, centre);
  for (int32_t y = corner[1]; y < cone_min(corner[1] + h->side, size[1]); ++y) {
    for (int32_t x = corner[0]; x < cone_min(corner[0] + h->side, size[0]); ++x) {
      const double w = times(m.rows[2], x, y), weight = share * seen.w * seen.w / (w * w);
      const double s =
          (times(m.rows[0], x, y) / w - seen.u) / seen.du + cone_hal_window_centre(h->side);
      const double right = s - floor(s), *left = window + (int64_t)s * height;
      const double first_t =
          (times(m.rows[1], x, y) / w - seen.v) / seen.dv + apron + HAL_CENTRE_PHASE;
      for (int32_t z = 0; z < size[2]; ++z) {
        const double t = first_t + z * seen.w / w, up = t - (double)(int64_t)t;
        const double *at = left + (int64_t)t;
        volume[((int64_t)z * size[1] + y) * size[0] + x] +=
            weight * ((1 - right) * ((1 - up) * at[0] + up * at[1]) +
                      right * ((1 - up) * at[height] + up * at[height + 1]));
      }
    }
  }
}

void cone_reference_add_to_block(const cone_hierarchy *hierarchy, int64_t view, int32_t block,
                                 double *scratch, double *volume) {
  const hal_hierarchy *h = &hierarchy->hal;
  const hal_upright_view *upright = &hierarchy->views[view];
  const int32_t corner[2] = {block % h->blocks[0] * h->side, block / h->blocks[0] * h->side};
  const double centre[2] = {corner[0] + (h->side - 1) / 2.0, corner[1] + (h->side - 1) / 2.0};
  const matrix m = upright_matrix(h, upright->angle, upright->curvature, upright->slope);
  const shadow seen = shadow_of(&m, centre);
  double *column = scratch + rectified_pixels(hierarchy);
  double *window = column + cone_max(hierarchy->job.rows, h->size[1]);
  resample(hierarchy, &seen, scratch, column, window);

  const double spacing = 2 * CONE_PI * h->direction / h->coarse_views;
  int64_t first = 0;
  const float *shares = taps_at((const float *)hierarchy->filters.angle, HAL_ANGLE_TAPS,
                                seen.ray_angle / spacing, &first);
  for (int64_t n = 0; n < HAL_ANGLE_TAPS; ++n) {
    backproject(hierarchy, corner, centre, (double)(first + n) * spacing, shares[n], window,
                volume);
  }
}
