/* Some views are binned to a fine and a coarse level. A grid of trials on the coarse level finds
 * the best match in each direction of rotation, and a descent on the fine level refines it. */
#include "recon/calibration/shared_rays.h"

#include "hal/base.h"
#include "recon/calibration/rings/stripes.h"
#include "recon/geometry/orbits/virtual_detector.h"

#define TURN (2 * CONE_PI)
/* The views are taken from this many turns. */
#define MOST_TURNS 2.0
/* The search spans these offsets, as a share of the width, and these pitches of either hand. */
#define WIDEST_OFFSET 0.45
#define STEEPEST_PITCH 1.9
/* A value counts as found if the match is this many times worse when it is moved by DISTANT coarse
 * pixels. Tuned on simulated balls and rods with up to 2 % of noise, as are the next two. */
#define LEAST_CONTRAST 1.5
#define DISTANT 2.0
/* The other direction is taken if it matches this many times better, and suspected from the second.
 */
#define REVERSING_RATIO 1.6
#define DOUBTING_RATIO 1.15
/* The allowance for bias, in pixels of the fine level. */
#define BIAS 0.15
/* No match counts as better than this, so that ratios of rounding errors settle nothing. */
#define LEAST_MISMATCH 1e-6

enum {
  MOST_VIEWS = 256,
  FINE_SIDE = 384,
  COARSE_SIDE = 48,
  LEAST_SIDE = 16,
  COARSE_PAIRS = 800, /* about the most that a trial on the coarse level compares */
  LEAST_PAIRS = 24,
  STRIPE_REACH = 4, /* columns on each side of the median that tells a stripe */
  HALVINGS = 7,
  MOST_MOVES = 16
};

enum { OFFSET, FEED, UNKNOWNS };

enum { FINE, COARSE, LEVELS };

/* The views, with each bin[0] x bin[1] pixels averaged. */
typedef struct level {
  int64_t bin[2], size[2];
  float *pixels;
} level;

typedef struct trial {
  double values[UNKNOWNS];
  int reversed;
  double mismatch; /* 0 for a perfect match, and 1 for none */
  int64_t pairs;
} trial;

/* A worker's views under the trial in hand. */
typedef struct placed_views {
  cone_vector sources[MOST_VIEWS];
  hal_resampling_map maps[MOST_VIEWS];
} placed_views;

typedef struct search {
  cone_view_pass *pass;
  int64_t count, views[MOST_VIEWS];
  double turns[MOST_VIEWS]; /* since the middle of the scan */
  double spread;            /* of the turns between two views that may share a ray, about a half */
  int64_t coarse_stride;    /* among the earlier views of the pairs */
  level levels[LEVELS];
  double steps[UNKNOWNS];  /* that move a ray by one coarse pixel */
  int64_t reach[UNKNOWNS]; /* of the grid, in those steps */
  placed_views *placed;
  trial *trials;
} search;

static void choose_views(search *s) {
  const cone_detector_pose *setup = &s->pass->setup;
  const int64_t all = setup->geometry->view_count;
  double length = 0, turns = 0;
  for (int64_t k = 1; k < all; ++k) {
    length += cone_detector_pose_turns_to(setup, k);
  }
  const int64_t stride = (int64_t)((double)all * fmin(MOST_TURNS / length, 1) / MOST_VIEWS) + 1;
  for (int64_t k = 0; k < all && s->count < MOST_VIEWS; ++k) {
    turns += cone_detector_pose_turns_to(setup, k);
    if (k % stride == 0 && fabs(turns - length / 2) <= MOST_TURNS / 2) {
      s->views[s->count] = k;
      s->turns[s->count++] = turns - length / 2;
    }
  }
}

static cone_status plan_level(search *s, int64_t side, level *made, cone_error *error) {
  const int64_t sizes[2] = {s->pass->columns, s->pass->rows};
  for (int axis = 0; axis < 2; ++axis) {
    made->bin[axis] = cone_divide_up(sizes[axis], side);
    made->size[axis] = sizes[axis] / made->bin[axis];
  }
  made->pixels = cone_view_pass_allocate(s->pass, s->count * made->size[0] * made->size[1],
                                         sizeof(float), error);
  return made->pixels ? CONE_OK : CONE_OUT_OF_MEMORY;
}

static void bin_view(void *user, const cone_view_batch *view, int32_t worker) {
  (void)worker;
  const search *s = user;
  for (const level *to = s->levels; to < s->levels + LEVELS; ++to) {
    const float share = 1 / (float)(to->bin[0] * to->bin[1]);
    for (int64_t j = 0; j < to->size[1] * to->bin[1]; ++j) {
      const float *from = view->pixels + j * s->pass->columns;
      float *row = to->pixels + (view->first * to->size[1] + j / to->bin[1]) * to->size[0];
      for (int64_t i = 0; i < to->size[0]; ++i) {
        float sum = 0;
        for (int64_t k = 0; k < to->bin[0]; ++k) {
          sum += *from++;
        }
        row[i] += share * sum;
      }
    }
  }
}

/* Takes the object's slope out of a profile, since a running median misses a stripe on a slope. */
static void level_slopes(double *profile, int64_t columns) {
  double slopes[FINE_SIDE] = {0};
  for (int64_t i = 0; i + 1 < columns; ++i) {
    slopes[i] = profile[i + 1] - profile[i];
  }
  for (int64_t i = 0; i + 1 < columns; ++i) {
    profile[i + 1] =
        profile[i] + slopes[i] - cone_running_median(slopes, columns - 1, i, STRIPE_REACH);
  }
}

/* The detector's stripes match each other at a wrong axis, and pull the search towards it. */
static void remove_stripes(const search *s, const level *of) {
  const int64_t columns = of->size[0], rows = s->count * of->size[1];
  double means[FINE_SIDE] = {0};
  float stripes[FINE_SIDE] = {0};
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < columns; ++i) {
      means[i] += of->pixels[row * columns + i] / (double)rows;
    }
  }
  level_slopes(means, columns);
  for (int64_t i = 0; i < columns; ++i) {
    stripes[i] = (float)(means[i] - cone_running_median(means, columns, i, STRIPE_REACH));
  }
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < columns; ++i) {
      of->pixels[row * columns + i] -= stripes[i];
    }
  }
}

/* The fine level gets at most half of what is left of the budget. */
static cone_status read_levels(search *s, cone_error *error) {
  const cone_view_pass *pass = s->pass;
  const double room = (double)(pass->settings.host_memory - pass->bytes) / 2;
  const double side = sqrt(fmax(room, 0) / (double)(s->count * (int64_t)sizeof(float)));
  CONE_TRY(
      plan_level(s, (int64_t)fmin(fmax(side, COARSE_SIDE), FINE_SIDE), &s->levels[FINE], error));
  CONE_TRY(plan_level(s, COARSE_SIDE, &s->levels[COARSE], error));
  return cone_view_pass_read_each(s->pass, s->views, s->count, CONE_READING_SHARE, bin_view, s,
                                  error);
}

static void place_views(const search *s, const trial *tried, placed_views *placed) {
  const cone_detector_pose *setup = &s->pass->setup;
  const cone_pose_change change = {.offset = tried->values[OFFSET], .reversed = tried->reversed};
  cone_geometry_view view = {0};
  const cone_geometry one = {.radius = setup->geometry->radius, .view_count = 1, .views = &view};
  const cone_acquisition stored = {.detector = setup->detector, .turned = setup->across};
  for (int64_t k = 0; k < s->count; ++k) {
    view.pose =
        cone_detector_pose_lifted(setup, cone_detector_pose_changed(setup, s->views[k], change),
                                  tried->values[FEED] * s->turns[k]);
    /* On this pose a point's coordinates are the world's, so the map takes any direction. */
    const cone_vector source = placed->sources[k] = view.pose.source;
    const cone_pose world = {source, {source.x, source.y, source.z + 1}, {1, 0, 0}, {0, 1, 0}};
    placed->maps[k] = cone_resampling_map(&stored, &one, 0, &world);
  }
}

/* The line integral that view k has along `ray`. Returns 0 if that misses the detector. */
static int sample(const level *from, const placed_views *placed, int64_t k, cone_vector ray,
                  double *value) {
  double point[2], part[2];
  int64_t first[2], next[2];
  cone_hal_meet_detector(&placed->maps[k], ray.x, ray.y, ray.z, point);
  for (int axis = 0; axis < 2; ++axis) {
    const double last = (double)from->size[axis] - 1;
    const double place = (point[axis] + 0.5) / (double)from->bin[axis] - 0.5;
    if (!(place >= -0.5 && place <= last + 0.5)) {
      return 0;
    }
    first[axis] = place > 0 ? (int64_t)place : 0;
    next[axis] = first[axis] + 1 < from->size[axis];
    part[axis] = place > 0 ? place - (double)first[axis] : 0;
  }
  const float *low = from->pixels + (k * from->size[1] + first[1]) * from->size[0] + first[0];
  const float *high = low + next[1] * from->size[0];
  *value = (1 - part[1]) * (low[0] + part[0] * (low[next[0]] - low[0])) +
           part[1] * (high[0] + part[0] * (high[next[0]] - high[0]));
  return 1;
}

/* The mismatch is the squared differences over the squared departures from the mean. */
static void judge(const search *s, int which, placed_views *placed, trial *tried) {
  double sum = 0, squares = 0, differences = 0;
  place_views(s, tried, placed);
  tried->pairs = 0;
  for (int64_t a = 0; a < s->count; a += which == COARSE ? s->coarse_stride : 1) {
    for (int64_t b = a + 1; b < s->count && s->turns[b] - s->turns[a] < 0.5 + s->spread; ++b) {
      const cone_vector ray = cone_minus(placed->sources[b], placed->sources[a]);
      double one = 0, other = 0;
      if (s->turns[b] - s->turns[a] > 0.5 - s->spread &&
          sample(&s->levels[which], placed, a, ray, &one) &&
          sample(&s->levels[which], placed, b, cone_scaled(ray, -1), &other)) {
        sum += one + other;
        squares += one * one + other * other;
        differences += (one - other) * (one - other);
        ++tried->pairs;
      }
    }
  }
  const double variation = squares - sum * sum / (2 * (double)tried->pairs);
  const int tells = tried->pairs >= LEAST_PAIRS && variation > LEAST_MISMATCH * squares;
  tried->mismatch = tells ? differences / variation + LEAST_MISMATCH : INFINITY;
}

static void judge_coarsely(void *user, int64_t index, int32_t worker) {
  const search *s = user;
  judge(s, COARSE, &s->placed[worker], &s->trials[index]);
}

static void plan_grid(search *s, int with_feed) {
  const cone_detector_pose *setup = &s->pass->setup;
  const level *coarse = &s->levels[COARSE];
  const cone_pose pose = cone_detector_pose_in_view(setup, 0, (cone_pose_change){0});
  const cone_vector source = cone_detector_pose_source(setup, 0);
  const double distance = fabs(cone_dot(cone_unit(cone_cross(pose.across, pose.along)),
                                        cone_minus(pose.source, pose.origin)));
  const double width = (double)s->pass->columns * setup->detector.spacing[setup->across];
  const double row = setup->detector.spacing[!setup->across] * hypot(source.x, source.y) / distance;
  s->spread = fmin(width / distance / TURN, 0.25);
  const double partners = 2 * s->spread * (double)s->count / (s->turns[s->count - 1] - s->turns[0]);
  s->coarse_stride = (int64_t)(partners * (double)s->count / 2 / COARSE_PAIRS) + 1;
  s->steps[OFFSET] = (double)coarse->bin[0];
  s->reach[OFFSET] = (int64_t)(WIDEST_OFFSET * (double)coarse->size[0]);
  /* A shared ray rises by half a turn's feed, and so by a quarter of it at the axis. */
  s->steps[FEED] = 4 * (double)coarse->bin[1] * row;
  s->reach[FEED] = with_feed ? (int64_t)(STEEPEST_PITCH / 4 * (double)coarse->size[1]) + 1 : 0;
}

static int64_t count_trials(const search *s) {
  return (2 * s->reach[OFFSET] + 1) * (2 * s->reach[FEED] + 1);
}

/* A few pairs may match by chance, so they count for less. */
static trial best_of_grid(search *s, int reversed) {
  trial *next = s->trials, best = {.reversed = reversed, .mismatch = INFINITY, .pairs = 1};
  for (int64_t feed = -s->reach[FEED]; feed <= s->reach[FEED]; ++feed) {
    for (int64_t offset = -s->reach[OFFSET]; offset <= s->reach[OFFSET]; ++offset) {
      *next++ =
          (trial){.values = {(double)offset * s->steps[OFFSET], (double)feed * s->steps[FEED]},
                  .reversed = reversed};
    }
  }
  cone_view_pass_run_tasks(s->pass, count_trials(s), judge_coarsely, s);
  for (const trial *tried = s->trials; tried < next; ++tried) {
    if (tried->mismatch * sqrt((double)best.pairs) < best.mismatch * sqrt((double)tried->pairs)) {
      best = *tried;
    }
  }
  return best;
}

/* The trial that is so many coarse pixels from another, on the fine level. */
static trial moved(const search *s, trial from, int unknown, double pixels) {
  from.values[unknown] += pixels * s->steps[unknown];
  judge(s, FINE, s->placed, &from);
  return from;
}

static trial descend(const search *s, trial best) {
  best = moved(s, best, OFFSET, 0);
  for (int halving = 0; halving <= HALVINGS; ++halving) {
    for (int moves = 0, has_moved = 1; has_moved && moves < MOST_MOVES; ++moves) {
      has_moved = 0;
      for (int way = 0; way < (s->reach[FEED] ? 4 : 2); ++way) {
        const trial tried = moved(s, best, way / 2, ldexp(way % 2 ? -1 : 1, -halving));
        has_moved |= tried.mismatch < best.mismatch;
        best = tried.mismatch < best.mismatch ? tried : best;
      }
    }
  }
  return best;
}

/* The standard error of an unknown, from the parabola that the mismatch makes. It is infinite
 * unless the match is clearly worse on both sides. */
static double standard_error(const search *s, const trial *best, int unknown) {
  const double below = moved(s, *best, unknown, -DISTANT).mismatch;
  const double above = moved(s, *best, unknown, DISTANT).mismatch;
  const double rise = fmin(below, above) - best->mismatch;
  return isfinite(rise) && rise > (LEAST_CONTRAST - 1) * best->mismatch
             ? DISTANT * s->steps[unknown] * sqrt(best->mismatch / rise / (double)best->pairs)
             : HUGE_VAL;
}

static double with_allowance(const search *s, int unknown, double error) {
  return 3 * error + BIAS * s->steps[unknown] * (double)s->levels[FINE].bin[unknown] /
                         (double)s->levels[COARSE].bin[unknown];
}

/* `ratio` is the mismatch in the other direction over that in the given one. */
static void conclude(const search *s, const trial *best, double ratio, cone_axis_fit *axis,
                     cone_feed_fit *feed) {
  cone_calibration *found = &axis->calibration;
  const double error = axis->standard_errors[CONE_OFFSET] = standard_error(s, best, OFFSET);
  found->agreement = fmax(1 - best->mismatch, 0);
  if (isfinite(error)) {
    found->offset_found = 1;
    found->offset = best->values[OFFSET];
    found->offset_error = with_allowance(s, OFFSET, error);
    found->reversed = best->reversed;
    found->direction_ratio = best->reversed ? 1 / ratio : ratio;
    found->direction_found = found->direction_ratio >= REVERSING_RATIO;
    axis->leans_reversed = found->direction_ratio * DOUBTING_RATIO < 1;
    found->axis_pixel[found->across] += found->offset;
  }
  if (feed) {
    const double feed_error = with_allowance(s, FEED, standard_error(s, best, FEED));
    *feed = (cone_feed_fit){isfinite(feed_error), best->values[FEED], feed_error};
  }
}

static cone_status run(search *s, int with_direction, cone_axis_fit *axis, cone_feed_fit *feed,
                       cone_error *error) {
  cone_view_pass *pass = s->pass;
  if (!(s->placed =
            cone_view_pass_allocate(pass, pass->settings.threads, sizeof *s->placed, error))) {
    return CONE_OUT_OF_MEMORY;
  }
  CONE_TRY(read_levels(s, error));
  remove_stripes(s, &s->levels[FINE]);
  remove_stripes(s, &s->levels[COARSE]);
  plan_grid(s, feed != NULL);
  if (!(s->trials = cone_view_pass_allocate(pass, count_trials(s), sizeof *s->trials, error))) {
    return CONE_OUT_OF_MEMORY;
  }
  const trial given = descend(s, best_of_grid(s, 0));
  CONE_TRY(cone_view_pass_report(pass, (1 + CONE_READING_SHARE) / 2, error));
  const trial other = with_direction ? descend(s, best_of_grid(s, 1)) : given;
  const double ratio = other.mismatch / given.mismatch;
  conclude(s, ratio * REVERSING_RATIO <= 1 ? &other : &given, ratio, axis, feed);
  return cone_view_pass_report(pass, 1, error);
}

cone_status cone_match_shared_rays(cone_view_pass *pass, int with_direction, cone_axis_fit *axis,
                                   cone_feed_fit *feed, cone_error *error) {
  const cone_detector_pose *setup = &pass->setup;
  *axis = (cone_axis_fit){.calibration = {.struct_size = sizeof(cone_calibration),
                                          .offset_error = HUGE_VAL,
                                          .tilt_error = HUGE_VAL,
                                          .direction_ratio = 1,
                                          .across = setup->across}};
  cone_detector_pose_axis_pixel(setup, 0, (cone_pose_change){0}, axis->calibration.axis_pixel);
  if (feed) {
    *feed = (cone_feed_fit){0};
  }
  search s = {.pass = pass};
  choose_views(&s);
  return s.count >= LEAST_PAIRS && pass->columns >= LEAST_SIDE
             ? run(&s, with_direction, axis, feed, error)
             : CONE_OK;
}
