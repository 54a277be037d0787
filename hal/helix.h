/* Backprojection of a helical scan: the stage's contract, and the weights that every back end
 * shares. docs/orbits.md derives the formulas.
 *
 * Seen along the axis, a line through a voxel is measured from both ends, once a turn. Each of
 * those views gets a window's value at the voxel's row, and the view's share W is that value over
 * the sum for the line. A share that changes from view to view does not commute with the ramp, and
 * a second term makes up for it:
 *
 *   voxel = sum over views of (gap W ramp + change of W * depth * hilbert) / depth^2
 *
 * The second term is smooth, so only some views carry it. Each image to add is a layer.
 *
 * Lengths are in units of the helix's radius. Angles are in stations, which are HAL_HELIX_STATIONS
 * to a turn, and rise from 0 at one end of the scan.
 */
#ifndef HAL_HELIX_H
#define HAL_HELIX_H

#include <math.h>
#include <stdint.h>

#include "hal/work.h"

enum {
  HAL_HELIX_STATIONS = 64,
  HAL_HELIX_MOST_VIEWS = 128, /* in a batch */
  HAL_HELIX_WIDEST_KNOTS = 16,
  HAL_HELIX_CLOSE_KNOTS = 4,
  HAL_HELIX_MOST_POINTS = 9 /* that are weighed together */
};

#define HAL_HELIX_STATION_ANGLE (6.283185307179586 / HAL_HELIX_STATIONS)
/* The window rises from each edge of the detector over this share of its height. */
#define HAL_HELIX_TAPER 0.25F
/* A voxel that is nearer to the source than this gets no share. */
#define HAL_HELIX_LEAST_DEPTH 1e-3F

/* Between two stations, both are linear. */
typedef struct hal_helix_station {
  float height;   /* of the source */
  float presence; /* a factor on the window, which falls to 0 at the ends of the scan */
} hal_helix_station;

typedef struct hal_helix {
  const hal_helix_station *stations;
  int32_t station_count;
  int32_t has_opposites; /* 0 in a half-fan scan, whose lines count as measured from one end */
  float reach;           /* views that see the same voxel are at most this many stations apart */
  /* A ray's tangents are a across the axis and b along it. The detector spans a = sides[0] to
   * sides[1], and b from the polynomial `lower` of a to the polynomial `upper`. */
  float sides[2], lower[3], upper[3];
  /* Row by row, from a voxel's (x, y, z, 1) to (p, h, q). The source of angle g is at p = sin g and
   * q = cos g. */
  float to_axis[12];
  int32_t is_square; /* the slices are square to the axis: z changes h alone */
  /* Shares are worked out at every knots[0]-th voxel along x and y, and every knots[1]-th along z,
   * and are trilinear between. Both are powers of two up to HAL_HELIX_WIDEST_KNOTS, and the second
   * is that, HAL_HELIX_CLOSE_KNOTS or 1. */
  int32_t knots[2];
} hal_helix;

/* An image of a batch. The first are its views after the ramp. The others are some of its views
 * after a logarithmic kernel, whose derivative along the row is the Hilbert transform. */
typedef struct hal_helix_layer {
  int16_t view; /* in the batch */
  int16_t is_hilbert;
  float stations[2]; /* the view's own, twice; or the range that its Hilbert transform stands for */
  float factor;
} hal_helix_layer;

typedef struct hal_helical_setup {
  hal_helix helix; /* its stations are on the host, valid only during the call */
  hal_backprojector_setup views;
  int32_t max_layers; /* of a batch */
} hal_helical_setup;

typedef struct hal_helical_batch {
  float *plain; /* packed, and indexed (column, row of the band, layer). The stage may change it */
  const hal_helix_layer *layers; /* on the host, valid until the next batch */
  int32_t layer_count, view_count;
  hal_range rows;
} hal_helical_batch;

/* The Hilbert transform at column i of a row of a later layer. */
HAL_INLINE float cone_hal_row_slope(const float *row, int32_t columns, int32_t i) {
  const int32_t left = i > 0 ? i - 1 : i, right = i + 1 < columns ? i + 1 : i;
  return (row[right] - row[left]) * (right - left == 2 ? 0.5F : 1.0F);
}

typedef struct hal_helix_angle {
  float station, sine, cosine;
} hal_helix_angle;

HAL_INLINE hal_helix_angle cone_hal_helix_angle(float station) {
  const float turns = floorf(station * (1.0F / HAL_HELIX_STATIONS));
  const float angle = (station - turns * HAL_HELIX_STATIONS) * (float)HAL_HELIX_STATION_ANGLE;
  const hal_helix_angle made = {station, sinf(angle), cosf(angle)};
  return made;
}

/* A layer, with what all voxels would work out alike. */
typedef struct hal_helix_span {
  hal_helix_angle ends[2];
  float factor;
  int32_t is_hilbert;
} hal_helix_span;

HAL_INLINE hal_helix_span cone_hal_helix_span(const hal_helix_layer *layer) {
  const hal_helix_span span = {
      {cone_hal_helix_angle(layer->stations[0]), cone_hal_helix_angle(layer->stations[1])},
      layer->factor,
      layer->is_hilbert};
  return span;
}

/* A voxel as it is seen from one end of a line. It is at the share
 * (h - the source's height) * scale + offset of the detector's height. */
typedef struct hal_helix_sight {
  float scale, offset;
} hal_helix_sight;

HAL_INLINE hal_helix_sight cone_hal_helix_sight(const hal_helix *helix, float tangent,
                                                float depth) {
  const float *sides = helix->sides;
  const float a = tangent > sides[0] ? (tangent < sides[1] ? tangent : sides[1]) : sides[0];
  const float lower = helix->lower[0] + a * (helix->lower[1] + a * helix->lower[2]);
  const float upper = helix->upper[0] + a * (helix->upper[1] + a * helix->upper[2]);
  const float scale = 1 / (depth * (upper - lower));
  const hal_helix_sight sight = {scale, -lower * depth * scale};
  return sight;
}

/* Points on a line along the axis, at (p, h + k step, q). Most of the work for one serves all. */
typedef struct hal_helix_points {
  float p, h, q, step;
  int32_t count;
} hal_helix_points;

/* Voxel (x, y, z), and those that follow it `spacing` slices apart. If there are any, the slices
 * must be square to the axis. */
HAL_INLINE hal_helix_points cone_hal_helix_points(const hal_helix *helix, int32_t x, int32_t y,
                                                  int32_t z, int32_t spacing, int32_t count) {
  float point[3];
  for (int64_t k = 0; k < 3; ++k) {
    const float *m = helix->to_axis + 4 * k;
    point[k] = m[0] * (float)x + m[1] * (float)y + m[2] * (float)z + m[3];
  }
  const hal_helix_points points = {point[0], point[1], point[2], helix->to_axis[6] * (float)spacing,
                                   count};
  return points;
}

/* Adds the window of the source that is `part` of the way from a station to the next. Returns 0 if
 * it misses the points. */
HAL_INLINE int cone_hal_helix_window(const hal_helix *helix, int32_t station, float part,
                                     hal_helix_sight sight, hal_helix_points points, float *sums) {
  if (station < 0 || station + 1 >= helix->station_count) {
    return 0;
  }
  const hal_helix_station from = helix->stations[station], to = helix->stations[station + 1];
  const float above = points.h - from.height - part * (to.height - from.height);
  const float first = above * sight.scale + sight.offset - 0.5F, step = points.step * sight.scale;
  const float half = 0.5F * step * (float)(points.count - 1);
  if (!(fabsf(first + half) < 0.5F + fabsf(half))) {
    return 0;
  }
  const float presence = from.presence + part * (to.presence - from.presence);
  for (int32_t k = 0; k < points.count; ++k) {
    const float inside = (0.5F - fabsf(first + step * (float)k)) / HAL_HELIX_TAPER;
    const float rise = inside > 0 ? (inside < 1 ? inside : 1) : 0;
    sums[k] += rise * rise * (3 * presence - 2 * presence * rise);
  }
  return 1;
}

/* Adds the windows of the source that is `offset` stations after `own`, and of those within reach
 * that are whole turns from it. */
HAL_INLINE void cone_hal_helix_windows(const hal_helix *helix, float own, float offset,
                                       hal_helix_sight sight, hal_helix_points points,
                                       float *sums) {
  const float whole = floorf(own), place = own - whole + offset, steps = floorf(place);
  const int32_t reach = (int32_t)helix->reach + 1;
  for (int32_t step = ((int32_t)steps + reach) % HAL_HELIX_STATIONS - reach; step <= reach;
       step += HAL_HELIX_STATIONS) {
    (void)cone_hal_helix_window(helix, (int32_t)whole + step, place - steps, sight, points, sums);
  }
}

HAL_INLINE float cone_hal_helix_depth(const hal_helix_angle *angle, hal_helix_points points) {
  return 1 - points.p * angle->sine - points.q * angle->cosine;
}

/* A GPU's exact division would take as long as a window. */
HAL_INLINE float cone_hal_helix_ratio(float part, float whole) {
#ifdef __CUDA_ARCH__
  return __fdividef(part, whole);
#else
  return part / whole;
#endif
}

/* Adds W times `factor` for each point. */
HAL_INLINE void cone_hal_helix_shares(const hal_helix *helix, const hal_helix_angle *angle,
                                      hal_helix_points points, float factor, float *shares) {
  const float depth = cone_hal_helix_depth(angle, points);
  if (!(depth > HAL_HELIX_LEAST_DEPTH)) {
    return;
  }
  const float tangent = (points.p * angle->cosine - points.q * angle->sine) / depth;
  const hal_helix_sight sight = cone_hal_helix_sight(helix, tangent, depth);
  const float whole = floorf(angle->station);
  float own[HAL_HELIX_MOST_POINTS] = {0}, sums[HAL_HELIX_MOST_POINTS] = {0};
  if (!cone_hal_helix_window(helix, (int32_t)whole, angle->station - whole, sight, points, own)) {
    return;
  }
  cone_hal_helix_windows(helix, angle->station, 0, sight, points, sums);
  const float other_depth = 2 / (1 + tangent * tangent) - depth;
  if (helix->has_opposites && other_depth > HAL_HELIX_LEAST_DEPTH) {
    const float offset =
        0.5F * HAL_HELIX_STATIONS - atanf(tangent) * (float)(2 / HAL_HELIX_STATION_ANGLE);
    cone_hal_helix_windows(helix, angle->station, offset,
                           cone_hal_helix_sight(helix, -tangent, other_depth), points, sums);
  }
  for (int32_t k = 0; k < points.count; ++k) {
    shares[k] += own[k] > 0 ? factor * cone_hal_helix_ratio(own[k], sums[k]) : 0;
  }
}

/* The factor on a layer's bilinear(i, j) / w^2 at each point. */
HAL_INLINE void cone_hal_helix_weights(const hal_helix *helix, const hal_helix_span *span,
                                       hal_helix_points points, float *weights) {
  for (int32_t k = 0; k < points.count; ++k) {
    weights[k] = 0;
  }
  const float depth = 0.5F * (cone_hal_helix_depth(&span->ends[0], points) +
                              cone_hal_helix_depth(&span->ends[1], points));
  for (int32_t end = 0; end <= span->is_hilbert; ++end) {
    const float factor = span->is_hilbert ? (end ? depth : -depth) : 1;
    cone_hal_helix_shares(helix, &span->ends[end], points, span->factor * factor, weights);
  }
}

#endif
