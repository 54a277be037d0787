#include "recon/calibration/opposite_rays.h"

#include <string.h>

#include "hal/base.h"

enum {
  REACH = 3,      /* of the filter that gives the detail */
  MOST_HELD = 4,  /* sinograms of the fine level */
  LEAST_ROWS = 8, /* with fewer, the border rows are replicated rather than left out */
};

/* Rays are extrapolated one step into a gap, which the half turn of a parallel beam needs. */
#define FARTHEST_EXTRAPOLATION 1.05

/* On a slanted detector the samples are not evenly spaced in s. This factor allows for that. */
#define OVERLAP_MARGIN 1.2

/* The first and the second derivative of a Gaussian of one sample, at distances 1 to REACH. One
 * filter is odd and one even, so the noise in the detail is not correlated with that in its slope.
 */
static const float first_taps[REACH] = {0.242F, 0.108F, 0.0133F};
static const float second_taps[REACH] = {0, 0.162F, 0.0355F};

/* The opposite ray lies `fraction` of the way from `view` to the next; view -1 means none. */
typedef struct cone_opposite {
  int32_t view;
  float fraction;
} opposite;

/* A ray. A radian of tilt moves it along x by `lever`, and changes it by `rise` through y. */
typedef struct sample {
  float integral; /* NaN off the detector */
  float lever, rise;
} sample;

/* The detail of a ray, which may be NaN, and its derivatives with respect to the unknowns. */
typedef struct cone_detail {
  float value, slope[CONE_UNKNOWNS];
  float integral;
} detail;

/* For one view: (x w, y w, w) on the level, as a sum of terms, and how (x, y) moves with the tilt.
 */
typedef struct cone_sampler {
  cone_vector centre, sideways, inwards, upwards;
  double pivot[2];
} sampler;

static int64_t distances_of(const cone_level *level) {
  return (level->across.size + 1) / 2;
}

cone_status cone_opposite_rays_open(cone_opposite_rays *rays, cone_view_pass *pass,
                                    const cone_level levels[CONE_LEVELS], cone_error *error) {
  const cone_level *fine = &levels[CONE_FINE];
  const int64_t ray_count = fine->view_count * 2 * distances_of(fine);
  *rays = (cone_opposite_rays){.pass = pass,
                               .room = ray_count * cone_min(pass->settings.threads, MOST_HELD)};
  const int taken =
      (rays->cells = cone_view_pass_allocate(pass, fine->along.size * distances_of(fine),
                                             sizeof(cone_cell), error)) &&
      (rays->opposites = cone_view_pass_allocate(pass, ray_count, sizeof(opposite), error)) &&
      (rays->samplers = cone_view_pass_allocate(pass, fine->view_count, sizeof(sampler), error)) &&
      (rays->details = cone_view_pass_allocate(pass, rays->room, sizeof(detail), error));
  return taken ? CONE_OK : CONE_OUT_OF_MEMORY;
}

/* Column c of a sinogram and column 2 * distances - 1 - c have opposite s. */
static double distance_at(const cone_opposite_rays *rays, int64_t column) {
  return ((double)(column - rays->distances) + 0.5) * rays->pitch;
}

/* The angle of a view, where the list goes on round the circle in both directions. */
static double angle_at(const cone_level *level, int64_t view) {
  const int64_t turns = (view + level->view_count) / level->view_count - 1;
  return level->views[view - turns * level->view_count].angle + 2 * CONE_PI * (double)turns;
}

static opposite find_opposite(const cone_level *level, double angle) {
  const double first = level->views[0].angle;
  angle = first + fmod(angle - first + 2 * CONE_PI, 2 * CONE_PI);
  int64_t low = 0;
  for (int64_t high = level->view_count; high - low > 1;) {
    const int64_t middle = (low + high) / 2;
    *(level->views[middle].angle <= angle ? &low : &high) = middle;
  }
  const double widest = CONE_WIDEST_STEP * level->angle_step;
  if (angle_at(level, low + 1) - angle_at(level, low) > widest) {
    low += angle - angle_at(level, low) < angle_at(level, low + 1) - angle ? -1 : 1;
  }
  const double step = angle_at(level, low + 1) - angle_at(level, low);
  const double fraction = (angle - angle_at(level, low)) / step;
  if (step > widest || !(fabs(fraction - 0.5) <= 0.5 + FARTHEST_EXTRAPOLATION)) {
    return (opposite){-1, 0};
  }
  return (opposite){(int32_t)((low + level->view_count) % level->view_count), (float)fraction};
}

static void pair_view(void *user, int64_t view, int32_t worker) {
  (void)worker;
  const cone_opposite_rays *rays = user;
  opposite *opposites = rays->opposites + view * 2 * rays->distances;
  for (int64_t column = 0; column < 2 * rays->distances; ++column) {
    const double sine = distance_at(rays, column) / rays->radius;
    const double turn = CONE_PI + (rays->reversed ? 2 : -2) * asin(sine);
    opposites[column] = fabs(sine) < 1
                            ? find_opposite(rays->level, rays->level->views[view].angle + turn)
                            : (opposite){-1, 0};
  }
}

/* Applies a pose's matrix to a point (weight 1) or a direction (weight 0), for a level's samples.
 */
static cone_vector on_level(const cone_opposite_rays *rays, const double matrix[12], cone_vector v,
                            double weight) {
  const cone_level *level = rays->level;
  const ptrdiff_t turned = rays->pass->setup.across;
  const double *across = matrix + 4 * turned, *along = matrix + 4 * (1 - turned);
  const double w = cone_dot(cone_vector_load(matrix + 8), v) + weight * matrix[11];
  const double x = cone_dot(cone_vector_load(across), v) + weight * across[3];
  const double y = cone_dot(cone_vector_load(along), v) + weight * along[3];
  return cone_vector_of((x - level->across.first * w) / level->across.bin,
                        (y - level->along.first * w) / level->along.bin, w);
}

static sampler make_sampler(const cone_opposite_rays *rays, int64_t view, cone_pose_change change) {
  const cone_detector_pose *setup = &rays->pass->setup;
  const cone_beam beam = cone_geometry_beam(setup->geometry);
  const cone_level_view *at = &rays->level->views[view];
  const cone_pose pose = cone_detector_pose_in_view(setup, at->index, change);
  double matrix[12];
  cone_pose_matrix(&pose, beam, matrix);
  const double height = beam == CONE_BEAM_CONE ? cone_detector_pose_source(setup, at->index).z : 0;
  const cone_vector centre = cone_step(setup->isocentre, height, setup->frame.z);
  const cone_vector inwards =
      cone_out_of(&setup->frame, cone_vector_of(cos(at->angle), sin(at->angle), 0));
  const cone_vector pivot = beam == CONE_BEAM_CONE
                                ? on_level(rays, matrix, cone_cross(pose.across, pose.along), 0)
                                : on_level(rays, matrix, centre, 1);
  return (sampler){.centre = on_level(rays, matrix, centre, 1),
                   .sideways = on_level(rays, matrix, cone_cross(setup->frame.z, inwards), 0),
                   .inwards = on_level(rays, matrix, inwards, 0),
                   .upwards = on_level(rays, matrix, setup->frame.z, 0),
                   .pivot = {pivot.x / pivot.z, pivot.y / pivot.z}};
}

/* Gives s and h the pitch of the level's samples, with one sinogram in the plane of the orbit. */
static void choose_level(cone_opposite_rays *rays, const cone_level *level, int reversed) {
  const cone_detector_pose *setup = &rays->pass->setup;
  rays->level = level;
  rays->reversed = reversed;
  rays->sinograms = level->along.size;
  rays->distances = distances_of(level);
  const sampler s = make_sampler(rays, 0, (cone_pose_change){0});
  const double x = s.centre.x / s.centre.z, y = s.centre.y / s.centre.z;
  const double pitch = s.centre.z / (s.sideways.x - x * s.sideways.z);
  rays->pitch = fabs(pitch);
  rays->handedness = pitch < 0 ? -1 : 1;
  rays->sinogram_pitch = s.centre.z / (s.upwards.y - y * s.upwards.z);
  rays->lowest = rays->sinograms > 1 ? -round(y) * rays->sinogram_pitch : 0;
  const cone_vector source = cone_detector_pose_source(setup, level->views[0].index);
  rays->radius =
      cone_geometry_beam(setup->geometry) == CONE_BEAM_CONE ? hypot(source.x, source.y) : HUGE_VAL;
  cone_view_pass_run_tasks(rays->pass, level->view_count, pair_view, rays);
}

typedef struct spline {
  float value, along_y, along_both;
} spline;

/* The quadratic B-spline of the samples, and its derivatives. Unlike linear
 * interpolation it passes nearly the same noise at every phase, so noise favours no offset. */
static spline interpolate(const cone_level *level, const float *pixels, double x, double y) {
  const int64_t columns = level->across.size, rows = level->along.size;
  const double margin = rows >= LEAST_ROWS ? 0.5 : -0.5;
  y = rows > 1 ? y : 0;
  if (!(x > 0.5 && x < (double)columns - 1.5 && y > margin && y < (double)rows - 1 - margin)) {
    return (spline){.value = NAN};
  }
  const int64_t i = (int64_t)(x - 0.5), j = (int64_t)(y + 0.5) - 1;
  const float u = (float)(x - 0.5 - (double)i), v = (float)(y - 0.5 - (double)j);
  const float *top = pixels + cone_max(j, 0) * columns + i;
  const float *middle = pixels + cone_min(j + 1, rows - 1) * columns + i;
  const float *bottom = pixels + cone_min(j + 2, rows - 1) * columns + i;
  float value[3], rise[3];
  for (int k = 0; k < 3; ++k) {
    const float before = (1 - v) * (middle[k] - top[k]), after = v * (bottom[k] - middle[k]);
    value[k] = middle[k] + (v * after - (1 - v) * before) / 2;
    rise[k] = before + after;
  }
  const float before = (1 - u) * (value[1] - value[0]), after = u * (value[2] - value[1]);
  const float left = (1 - u) * (rise[1] - rise[0]), right = u * (rise[2] - rise[1]);
  return (spline){value[1] + (u * after - (1 - u) * before) / 2,
                  rise[1] + (u * right - (1 - u) * left) / 2, left + right};
}

/* The variance of the tent and the spline together, in samples squared. */
static double blur_of(cone_level_axis axis) {
  return axis.variance / (axis.bin * axis.bin) + 0.25;
}

static void sample_view(const cone_opposite_rays *rays, int64_t view, double height,
                        sample *samples) {
  const cone_level *level = rays->level;
  const cone_detector_pose *setup = &rays->pass->setup;
  const sampler *s = &rays->samplers[view];
  const cone_vector centre = cone_step(s->centre, height, s->upwards);
  const double *spacing = setup->detector.spacing;
  /* A sample's height over its width. Exchanging columns and rows reverses the tilt. */
  const double aspect = (setup->across ? -1 : 1) * level->along.bin * spacing[1 - setup->across] /
                        (level->across.bin * spacing[setup->across]);
  const double flatness = 1 / aspect;
  const double bend = 1 / rays->radius;
  /* A level is blurred more along one pixel axis than the other. Where the rotation axis leans
   * against the pixels, that skews the image and biases the tilt towards 0. The mixed derivative
   * undoes it. */
  const double skew = blur_of(level->along) - blur_of(level->across) * flatness * flatness;
  const double lean = (s->upwards.x * centre.z - centre.x * s->upwards.z) /
                      (s->upwards.y * centre.z - centre.y * s->upwards.z);
  for (int64_t column = rays->first_column; column < rays->end_column; ++column) {
    const double distance = distance_at(rays, column), sine = distance * bend;
    const cone_vector point =
        cone_step(cone_step(centre, distance * sqrt(1 - sine * sine), s->sideways), distance * sine,
                  s->inwards);
    const double scale = 1 / point.z, x = point.x * scale, y = point.y * scale;
    const spline at = interpolate(level, level->views[view].pixels, x, y);
    samples[column] = (sample){(float)(at.value + lean * skew * at.along_both),
                               (float)((y - s->pivot[1]) * aspect),
                               (float)(at.along_y * (s->pivot[0] - x) * flatness)};
  }
}

static void find_detail(const cone_opposite_rays *rays, const sample *samples, detail *details) {
  const float per_pixel = (float)(1 / rays->level->across.bin);
  for (int64_t column = rays->first_column; column < rays->end_column; ++column) {
    const sample *centre = &samples[column];
    if (column < rays->first_column + REACH || column >= rays->end_column - REACH) {
      details[column] = (detail){.value = NAN};
      continue;
    }
    float value = 0, along_x = 0, rise = 0;
    for (int64_t k = 0; k < REACH; ++k) {
      const sample *left = centre - k - 1, *right = centre + k + 1;
      value += first_taps[k] * (right->integral - left->integral);
      along_x += second_taps[k] * (right->integral + left->integral - 2 * centre->integral);
      rise += first_taps[k] * (right->rise - left->rise);
    }
    along_x *= rays->handedness;
    details[column] =
        (detail){value, {along_x * per_pixel, along_x * centre->lever + rise}, centre->integral};
  }
}

static void add_pair(cone_cell *cell, const detail *plus, const detail *minus) {
  const double residual = (double)plus->value + minus->value;
  const double p0 = plus->integral, p1 = minus->integral;
  cell->pairs += 1;
  cell->integral_square += p0 * p0 + p1 * p1;
  cell->difference_square += (p0 - p1) * (p0 - p1);
  cell->energy += (double)plus->value * plus->value + (double)minus->value * minus->value;
  cell->detail[0] += plus->value;
  cell->detail[1] += minus->value;
  cell->residual += residual;
  cell->residual_square += residual * residual;
  for (int i = 0; i < CONE_UNKNOWNS; ++i) {
    cell->slope[0][i] += plus->slope[i];
    cell->slope[1][i] += minus->slope[i];
    cell->gradient[i] += residual * (plus->slope[i] + minus->slope[i]);
    for (int j = 0; j < CONE_UNKNOWNS; ++j) {
      cell->curvature[i][j] += (double)plus->slope[i] * minus->slope[j];
    }
  }
}

static void compare_view(const cone_opposite_rays *rays, int64_t view, int64_t first, int64_t end,
                         const detail *sinogram, cone_cell *cells) {
  const int64_t count = 2 * rays->distances;
  for (int64_t column = first; column < end; ++column) {
    const opposite o = rays->opposites[view * count + column];
    const detail *own = &sinogram[view * count + column];
    if (o.view < 0 || isnan(own->value)) {
      continue;
    }
    const int64_t next = o.view + 1 < rays->level->view_count ? o.view + 1 : 0;
    const detail *a = &sinogram[o.view * count + count - 1 - column];
    const detail *b = &sinogram[next * count + count - 1 - column];
    const detail other = {a->value + o.fraction * (b->value - a->value),
                          {a->slope[0] + o.fraction * (b->slope[0] - a->slope[0]),
                           a->slope[1] + o.fraction * (b->slope[1] - a->slope[1])},
                          a->integral + o.fraction * (b->integral - a->integral)};
    if (isnan(other.value)) {
      continue;
    }
    if (column >= rays->distances) {
      add_pair(&cells[column - rays->distances], own, &other);
    } else {
      add_pair(&cells[rays->distances - 1 - column], &other, own);
    }
  }
}

/* The sinograms whose details are held at one time. Each is cut into `parts` tasks. */
typedef struct round_of_sinograms {
  const cone_opposite_rays *rays;
  int64_t first, parts;
} round_of_sinograms;

static void find_details(void *user, int64_t task, int32_t worker) {
  (void)worker;
  const round_of_sinograms *held = user;
  const cone_opposite_rays *rays = held->rays;
  const int64_t count = 2 * rays->distances, views = rays->level->view_count;
  const int64_t slot = task / held->parts, part = task % held->parts;
  const double height = rays->lowest + (double)(held->first + slot) * rays->sinogram_pitch;
  sample samples[CONE_LEVEL_COLUMNS];
  for (int64_t view = part * views / held->parts; view < (part + 1) * views / held->parts; ++view) {
    sample_view(rays, view, height, samples);
    find_detail(rays, samples, rays->details + (slot * views + view) * count);
  }
}

/* A task has its own distances, and so its own cells. Their sums do not depend on the threads. */
static void compare_details(void *user, int64_t task, int32_t worker) {
  (void)worker;
  const round_of_sinograms *held = user;
  const cone_opposite_rays *rays = held->rays;
  const int64_t middle = rays->distances, views = rays->level->view_count;
  const int64_t slot = task / held->parts, part = task % held->parts;
  const int64_t reach = rays->end_column - middle;
  const int64_t near = part * reach / held->parts, far = (part + 1) * reach / held->parts;
  const detail *details = rays->details + slot * views * 2 * middle;
  cone_cell *cells = rays->cells + (held->first + slot) * middle;
  for (int64_t view = 0; view < views; ++view) {
    compare_view(rays, view, middle - far, middle - near, details, cells);
    compare_view(rays, view, middle + near, middle + far, details, cells);
  }
}

/* A ray can have an opposite only as far from the axis as the detector's narrower side reaches. */
static void limit_columns(cone_opposite_rays *rays) {
  const double heights[2] = {rays->lowest,
                             rays->lowest + (double)(rays->sinograms - 1) * rays->sinogram_pitch};
  double left = 0, right = 0;
  for (int64_t view = 0; view < rays->level->view_count; ++view) {
    for (int end = 0; end < 2; ++end) {
      const sampler *s = &rays->samplers[view];
      const cone_vector axis = cone_step(s->centre, heights[end], s->upwards);
      left = fmax(left, axis.x / axis.z);
      right = fmax(right, (double)rays->level->across.size - axis.x / axis.z);
    }
  }
  const int64_t reach =
      (int64_t)fmin(OVERLAP_MARGIN * fmin(left, right) + 1, (double)rays->distances);
  rays->first_column = rays->distances - reach;
  rays->end_column = rays->distances + reach;
}

void cone_opposite_rays_compare(cone_opposite_rays *rays, const cone_level *level,
                                cone_pose_change change) {
  if (level != rays->level || change.reversed != rays->reversed) {
    choose_level(rays, level, change.reversed);
  }
  for (int64_t view = 0; view < level->view_count; ++view) {
    rays->samplers[view] = make_sampler(rays, view, change);
  }
  limit_columns(rays);
  memset(rays->cells, 0, (size_t)(rays->sinograms * rays->distances) * sizeof *rays->cells);
  const int64_t at_once = rays->room / cone_max(level->view_count * 2 * rays->distances, 1);
  for (int64_t first = 0; first < rays->sinograms; first += at_once) {
    const int64_t count = cone_min(at_once, rays->sinograms - first);
    round_of_sinograms held = {rays, first, cone_divide_up(rays->pass->settings.threads, count)};
    cone_view_pass_run_tasks(rays->pass, count * held.parts, find_details, &held);
    cone_view_pass_run_tasks(rays->pass, count * held.parts, compare_details, &held);
  }
}
