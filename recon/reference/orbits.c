#include "recon/reference/orbits.h"

#include "hal/base.h"
#include "recon/reference/pixel.h"

/* Where the ray of virtual pixel (i, j) leaves the cylinder, or meets the plane. */
static void stored_point(const hal_resampling_map *map, double i, double j, double point[2]) {
  const cone_basis rays = {cone_vector_load(map->rays), cone_vector_load(map->rays + 3),
                           cone_vector_load(map->rays + 6)};
  const cone_vector ray = cone_into(&rays, cone_vector_of(i, j, 1));
  const cone_vector source = cone_vector_load(map->source);
  cone_vector hit = cone_step(source, -source.z / ray.z, ray);
  if (map->curvature > 0) {
    const double radius = 1 / map->curvature, flat = hypot(ray.x, ray.z);
    const double along = (source.x * ray.x + (source.z - radius) * ray.z) / flat;
    const double miss = (source.x * ray.z - (source.z - radius) * ray.x) / flat;
    hit = cone_step(source, (sqrt(fmax(radius * radius - miss * miss, 0)) - along) / flat, ray);
    hit.x = radius * atan2(hit.x, radius - hit.z);
  }
  for (int64_t axis = 0; axis < 2; ++axis) {
    const double *row = map->to_pixel + 3 * axis;
    point[axis] = row[0] * hit.x + row[1] * hit.y + row[2];
  }
}

/* The polynomial that is 1 at `node` and 0 at the other five of -2 to 3. */
static double lagrange(int node, double at) {
  double product = 1;
  for (int other = -2; other <= 3; ++other) {
    product *= other == node ? 1 : (at - other) / (node - other);
  }
  return product;
}

static double interpolate(const double *image, int32_t columns, int32_t rows,
                          const double point[2]) {
  const double i = fmin(fmax(point[0], 0), columns - 1), j = fmin(fmax(point[1], 0), rows - 1);
  double across[HAL_RESAMPLING_TAPS], sum = 0;
  for (int a = -2; a <= 3; ++a) {
    across[a + 2] = lagrange(a, i - floor(i));
  }
  for (int b = -2; b <= 3; ++b) {
    const double down = lagrange(b, j - floor(j));
    const double *row = image + (int64_t)cone_hal_clamp((int32_t)j + b, rows) * columns;
    for (int a = -2; a <= 3; ++a) {
      sum += down * across[a + 2] * row[cone_hal_clamp((int32_t)i + a, columns)];
    }
  }
  return sum;
}

void cone_reference_resample(const cone_problem *problem, int64_t view, const hal_frame *frame,
                             hal_counts *counts, double *corrected, double *resampled) {
  const int32_t columns = frame->corrections->columns, rows = frame->corrections->rows;
  for (int32_t j = 0; j < rows; ++j) {
    for (int32_t i = 0; i < columns; ++i) {
      corrected[(int64_t)j * columns + i] = cone_reference_pixel(frame, i, j, counts);
    }
  }
  for (int32_t j = 0; j < problem->acquisition.rows; ++j) {
    for (int32_t i = 0; i < problem->acquisition.columns; ++i) {
      double point[2];
      stored_point(&problem->resampling.maps[view], i, j, point);
      *resampled++ = interpolate(corrected, columns, rows, point);
    }
  }
}

/* Of a point in the orbit's frame, in units of the radius, from the source at `place`. */
static double depth_of(const cone_helix *helix, double place, cone_vector point, double *tangent) {
  const double angle = helix->first_angle + place * HAL_HELIX_STATION_ANGLE;
  const double depth = 1 - point.x * sin(angle) - point.z * cos(angle);
  *tangent = (point.x * cos(angle) - point.z * sin(angle)) / depth;
  return depth;
}

static double window(const cone_helix *helix, double place, cone_vector point) {
  if (place < 0 || place >= helix->model.station_count - 1) {
    return 0;
  }
  double tangent = 0;
  const double depth = depth_of(helix, place, point, &tangent);
  const double lower = cone_helix_edge(helix, 0, tangent),
               upper = cone_helix_edge(helix, 1, tangent);
  const double b = (point.y - cone_helix_height(helix, place)) / depth;
  const double rise = fmin(fmin(b - lower, upper - b) / (upper - lower) / HAL_HELIX_TAPER, 1);
  const hal_helix_station *from = &helix->model.stations[(int64_t)place];
  const double presence =
      from[0].presence + (place - floor(place)) * (from[1].presence - from[0].presence);
  return depth > HAL_HELIX_LEAST_DEPTH && rise > 0 ? presence * rise * rise * (3 - 2 * rise) : 0;
}

static double share(const cone_helix *helix, double place, cone_vector point) {
  const double own = window(helix, place, point);
  if (own == 0) {
    return 0;
  }
  double tangent = 0, sum = 0;
  (void)depth_of(helix, place, point, &tangent);
  const double opposite = (CONE_PI - 2 * atan(tangent)) / HAL_HELIX_STATION_ANGLE;
  const int32_t turns = helix->model.station_count / HAL_HELIX_STATIONS + 1;
  for (int32_t turn = -turns; turn <= turns; ++turn) {
    const double same = place + turn * HAL_HELIX_STATIONS;
    sum += window(helix, same, point);
    sum += helix->model.has_opposites ? window(helix, same + opposite, point) : 0;
  }
  return own / sum;
}

double cone_reference_helix_weight(const cone_problem *problem, const hal_helix_layer *layer,
                                   const double voxel[3]) {
  const cone_helix *helix = &problem->acquisition.helix;
  double place[3];
  for (int64_t k = 0; k < 3; ++k) {
    const double *row = problem->field.to_axis + 4 * k;
    place[k] = (cone_dot(cone_vector_load(row), cone_vector_load(voxel)) + row[3]) / helix->radius;
  }
  const cone_vector point = cone_vector_load(place);
  const double from = layer->stations[0], to = layer->stations[1];
  if (!layer->is_hilbert) {
    return layer->factor * share(helix, from, point);
  }
  double tangent = 0;
  const double depth =
      depth_of(helix, from, point, &tangent) + depth_of(helix, to, point, &tangent);
  return layer->factor * (share(helix, to, point) - share(helix, from, point)) * depth / 2;
}

void cone_reference_differentiate(double *image, int64_t columns, int64_t rows) {
  for (double *row = image; row < image + columns * rows; row += columns) {
    double before = row[0];
    for (int64_t i = 0; i < columns; ++i) {
      const double here = row[i], after = i + 1 < columns ? row[i + 1] : here;
      row[i] = (after - before) / (i > 0 && i + 1 < columns ? 2 : 1);
      before = here;
    }
  }
}
