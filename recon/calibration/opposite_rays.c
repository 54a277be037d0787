#include "recon/calibration/opposite_rays.h"

#include <string.h>

#include "hal/base.h"
#include "recon/calibration/ray_sums.h"

/* Rays are extrapolated one step into a gap, which the half turn of a parallel beam needs. */
#define FARTHEST_EXTRAPOLATION 1.05

/* On a slanted detector the samples are not evenly spaced in s. This factor allows for that. */
#define OVERLAP_MARGIN 1.2

typedef cone_opposite opposite;

/* For one view: (x w, y w, w) on the level, as a sum of terms, and how (x, y) moves with the tilt.
 */
typedef struct sampler {
  cone_vector centre, sideways, inwards, upwards;
  double pivot[2];
} sampler;

static int64_t distances_of(const cone_level *level) {
  return (level->across.size + 1) / 2;
}

cone_status cone_opposite_rays_open(cone_opposite_rays *rays, cone_view_pass *pass,
                                    const cone_level levels[CONE_LEVELS], cone_error *error) {
  const cone_level *fine = &levels[CONE_FINE];
  const int64_t views = fine->view_count, columns = 2 * distances_of(fine);
  /* A narrow level is little work, and is not worth the memory for many threads. */
  const int64_t workers =
      cone_min(pass->settings.threads, cone_divide_up(distances_of(fine), CONE_RAY_BLOCK));
  *rays = (cone_opposite_rays){.pass = pass, .scratch_bytes = workers * cone_ray_sums_bytes(views)};
  const int taken =
      (rays->cells = cone_view_pass_allocate(pass, fine->along.size * distances_of(fine),
                                             sizeof(cone_cell), error)) &&
      (rays->opposites = cone_view_pass_allocate(pass, views * columns, sizeof(opposite), error)) &&
      (rays->feet = cone_view_pass_allocate(pass, columns, sizeof(cone_ray_foot), error)) &&
      (rays->samplers = cone_view_pass_allocate(pass, views, sizeof(cone_sampler), error)) &&
      (rays->scratch = cone_view_pass_allocate(pass, rays->scratch_bytes, 1, error));
  return taken ? CONE_OK : CONE_OUT_OF_MEMORY;
}

/* Column c of a sinogram and column 2 * distances - 1 - c have opposite s. */
static double distance_at(const cone_opposite_rays *rays, int64_t column) {
  return ((double)(column - rays->distances) + 0.5) * rays->pitch;
}

/* The angle of a view, where the list goes on for one more turn in both directions. */
static double angle_at(const cone_level *level, int64_t view) {
  const int64_t turns = (view >= level->view_count) - (view < 0);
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

static void pair_column(void *user, int64_t column, int32_t worker) {
  (void)worker;
  const cone_opposite_rays *rays = user;
  const cone_level *level = rays->level;
  const double distance = distance_at(rays, column), sine = distance / rays->radius;
  const double turn = CONE_PI + (rays->reversed ? 2 : -2) * asin(sine);
  const double pitches = distance / rays->pitch;
  rays->feet[column] =
      (cone_ray_foot){(float)(pitches * sqrt(1 - sine * sine)), (float)(pitches * sine)};
  for (int64_t view = 0; view < level->view_count; ++view) {
    rays->opposites[column * level->view_count + view] =
        fabs(sine) < 1 ? find_opposite(level, level->views[view].angle + turn) : (opposite){-1, 0};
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

/* The variance of the tent and the spline together, in samples squared. */
static double blur_of(cone_level_axis axis) {
  return axis.variance / (axis.bin * axis.bin) + 0.25;
}

/* A level is blurred more along one pixel axis than the other. Where the rotation axis leans
 * against the pixels, that skews the image and biases the tilt towards 0. The mixed derivative
 * undoes it. */
static void find_skew(cone_opposite_rays *rays) {
  const cone_level *level = rays->level;
  const int across = rays->pass->setup.across;
  const double *spacing = rays->pass->setup.detector.spacing;
  /* Exchanging columns and rows reverses the tilt. */
  const double aspect = (across ? -1 : 1) * level->along.bin * spacing[1 - across] /
                        (level->across.bin * spacing[across]);
  rays->aspect = (float)aspect;
  rays->skew = (float)(blur_of(level->along) - blur_of(level->across) / (aspect * aspect));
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
  find_skew(rays);
  cone_view_pass_run_tasks(rays->pass, 2 * rays->distances, pair_column, rays);
}

static void store_term(cone_vector term, double factor, float to[3]) {
  to[0] = (float)(factor * term.x);
  to[1] = (float)(factor * term.y);
  to[2] = (float)(factor * term.z);
}

/* Counts in pitches and makes w about 1, so that float holds the terms in any unit of length. */
static cone_sampler in_samples(const cone_opposite_rays *rays, const sampler *s) {
  const double scale = 1 / s->centre.z;
  cone_sampler result = {.pivot = {(float)s->pivot[0], (float)s->pivot[1]}};
  store_term(cone_step(s->centre, rays->lowest, s->upwards), scale, result.centre);
  store_term(s->upwards, scale * rays->sinogram_pitch, result.upwards);
  store_term(s->sideways, scale * rays->pitch, result.sideways);
  store_term(s->inwards, scale * rays->pitch, result.inwards);
  return result;
}

/* A ray can have an opposite only as far from the axis as the detector's narrower side reaches. */
static void aim_samplers(cone_opposite_rays *rays, cone_pose_change change) {
  const double heights[2] = {rays->lowest,
                             rays->lowest + (double)(rays->sinograms - 1) * rays->sinogram_pitch};
  double left = 0, right = 0;
  for (int64_t view = 0; view < rays->level->view_count; ++view) {
    const sampler s = make_sampler(rays, view, change);
    rays->samplers[view] = in_samples(rays, &s);
    for (int end = 0; end < 2; ++end) {
      const cone_vector axis = cone_step(s.centre, heights[end], s.upwards);
      left = fmax(left, axis.x / axis.z);
      right = fmax(right, (double)rays->level->across.size - axis.x / axis.z);
    }
  }
  const int64_t reach =
      (int64_t)fmin(OVERLAP_MARGIN * fmin(left, right) + 1, (double)rays->distances);
  rays->paired = cone_max(reach - CONE_RAY_REACH, 0);
}

/* A task has its own cells, so their sums do not depend on the threads. */
static cone_status compare_block(void *user, int64_t task, int32_t worker, cone_error *error) {
  (void)error;
  const cone_opposite_rays *rays = user;
  const int64_t blocks = cone_divide_up(rays->paired, CONE_RAY_BLOCK), block = task % blocks;
  const int64_t first = block * rays->paired / blocks, end = (block + 1) * rays->paired / blocks;
  cone_ray_sums_add(rays, task / blocks * CONE_RAY_LANES, first, end - first,
                    rays->scratch + worker * cone_ray_sums_bytes(rays->level->view_count));
  return CONE_OK;
}

void cone_opposite_rays_compare(cone_opposite_rays *rays, const cone_level *level,
                                cone_pose_change change) {
  if (level != rays->level || change.reversed != rays->reversed) {
    choose_level(rays, level, change.reversed);
  }
  aim_samplers(rays, change);
  memset(rays->cells, 0, (size_t)(rays->sinograms * rays->distances) * sizeof *rays->cells);
  const int64_t tasks = cone_divide_up(rays->sinograms, CONE_RAY_LANES) *
                        cone_divide_up(rays->paired, CONE_RAY_BLOCK);
  const int64_t workers = rays->scratch_bytes / cone_ray_sums_bytes(cone_max(level->view_count, 1));
  cone_hal_pool_start(rays->pass->pool, tasks, (int32_t)workers, compare_block, rays);
  (void)cone_hal_pool_finish(rays->pass->pool, NULL);
}
