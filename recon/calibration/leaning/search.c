#include "recon/calibration/leaning/search.h"

#include "conebeam/rings.h"
#include "hal/base.h"
#include "recon/calibration/rings/stripes.h"

#define TURN (2 * CONE_PI)
#define DEGREE (CONE_PI / 180)

/* The thresholds were tuned on simulated boards with beads, at leans of 10 to 60 degrees. */
#define LEAST_AGREEMENT 0.6
/* A match must cover this share of the image's detail to count fully. Air then matches nothing. */
#define LEAST_DETAIL 0.05
#define WIDEST_OFFSET 0.42 /* of the detector's width */
#define WIDEST_TILT (6 * DEGREE)
/* In pixels: how far the image may move between views, and how unsure the ends of a tilt may be. */
#define GREATEST_SHIFT 0.5
#define GREATEST_TILT_ERROR 1.0
/* Samples of an image that share their noise, the mirror image included. */
#define SAMPLES_A_DEGREE_OF_FREEDOM 24
#define BIAS 0.05 /* in samples */
/* The direction is tested on views that are about this far apart. The better one must match by
 * this factor, and by this many standard errors. */
#define FLOW_ANGLE (4 * DEGREE)
#define LEAST_RATIO 1.1
#define LEAST_SIGNIFICANCE 5.0

enum { MARGIN = 3, TILT_STEPS = 4, HALVINGS = 6, MOST_MOVES = 64, FLOW_PAIRS = 48 };

/* An image of a level's size. */
typedef struct image {
  const cone_detector_pose *setup;
  const cone_level *level;
  float *pixels;
} image;

/* Row by row, from a level's sample (x, y, 1) to another's (x w, y w, w). */
typedef struct warp {
  double terms[3][3];
} warp;

/* Sums over the samples a of one image and the samples b that a warp takes them to. */
typedef struct match {
  double products, squares, count;
} match;

/* A linear map of the rays from the source; in a parallel beam, an affine map of points. */
typedef cone_vector ray_map(const cone_detector_pose *setup, const cone_pose *pose,
                            cone_vector point, double angle, double *weight);

static cone_vector ray_through(const cone_detector_pose *setup, const cone_pose *pose,
                               cone_vector point) {
  return cone_geometry_beam(setup->geometry) == CONE_BEAM_CONE ? cone_minus(point, pose->source)
                                                               : pose->source;
}

static cone_vector mirror(const cone_detector_pose *setup, const cone_pose *pose, cone_vector point,
                          double angle, double *weight) {
  (void)angle;
  const cone_vector normal =
      cone_unit(cone_cross(setup->frame.z, ray_through(setup, pose, setup->isocentre)));
  *weight = 1;
  return cone_step(point, -2 * cone_dot(normal, cone_minus(point, setup->isocentre)), normal);
}

/* Follows the ray to the object's plane, and turns that point about the axis. */
static cone_vector circle(const cone_detector_pose *setup, const cone_pose *pose, cone_vector point,
                          double angle, double *weight) {
  const cone_vector ray = cone_into(&setup->frame, ray_through(setup, pose, point));
  const cone_vector start = cone_into(&setup->frame, cone_minus(point, setup->isocentre));
  const cone_vector p = cone_step(start, -start.z / ray.z, ray);
  *weight = ray.z;
  const cone_vector turned = {p.x * cos(angle) - p.y * sin(angle),
                              p.x * sin(angle) + p.y * cos(angle), 0};
  return cone_step(setup->isocentre, 1, cone_out_of(&setup->frame, turned));
}

/* Both maps are linear in homogeneous coordinates, so three samples near the middle fix a warp. */
static warp make_warp(const image *of, cone_pose_change change, ray_map *map, double angle) {
  const cone_detector_pose *setup = of->setup;
  const cone_level_axis *axes[2] = {&of->level->across, &of->level->along};
  const cone_pose pose = cone_detector_pose_in_view(setup, 0, change);
  const double middle[2] = {(double)axes[0]->size / 2, (double)axes[1]->size / 2};
  double matrix[12], seen[3][3];
  cone_pose_matrix(&pose, cone_geometry_beam(setup->geometry), matrix);
  for (int k = 0; k < 3; ++k) {
    double pixel[2], weight = 0, rows[3];
    for (int axis = 0; axis < 2; ++axis) {
      pixel[axis ^ setup->across] =
          axes[axis]->first + axes[axis]->bin * (middle[axis] + (k == axis));
    }
    const cone_vector to =
        map(setup, &pose, cone_pose_point(&pose, pixel[0], pixel[1]), angle, &weight);
    for (int64_t row = 0; row < 3; ++row) {
      rows[row] = weight * (cone_dot(cone_vector_load(matrix + 4 * row), to) + matrix[4 * row + 3]);
    }
    for (int axis = 0; axis < 2; ++axis) {
      seen[k][axis] = (rows[axis ^ setup->across] - axes[axis]->first * rows[2]) / axes[axis]->bin;
    }
    seen[k][2] = rows[2];
  }
  warp made;
  for (int row = 0; row < 3; ++row) {
    double *terms = made.terms[row];
    terms[0] = seen[0][row] - seen[2][row];
    terms[1] = seen[1][row] - seen[2][row];
    terms[2] = seen[2][row] - terms[0] * middle[0] - terms[1] * middle[1];
  }
  return made;
}

/* Returns 0 if the warp takes the sample out of the image. */
static int sample_warped(const image *of, const warp *by, int64_t x, int64_t y, double *value) {
  const int64_t width = of->level->across.size, height = of->level->along.size;
  double to[3];
  for (int row = 0; row < 3; ++row) {
    to[row] = by->terms[row][0] * (double)x + by->terms[row][1] * (double)y + by->terms[row][2];
  }
  const double u = to[0] / to[2], v = to[1] / to[2];
  if (!(u >= MARGIN && u < (double)(width - 1 - MARGIN) && v >= 0 && v < (double)(height - 1))) {
    return 0;
  }
  const float *p = of->pixels + (int64_t)v * width + (int64_t)u;
  const double right = u - floor(u), down = v - floor(v);
  *value = (1 - down) * (p[0] + right * (p[1] - p[0])) +
           down * (p[width] + right * (p[width + 1] - p[width]));
  return 1;
}

static match match_mirror(const image *detail, cone_pose_change change) {
  const warp by = make_warp(detail, change, mirror, 0);
  const int64_t width = detail->level->across.size;
  match sums = {0, 0, 0};
  for (int64_t y = 1; y < detail->level->along.size - 1; ++y) {
    for (int64_t x = MARGIN; x < width - MARGIN; ++x) {
      const double a = detail->pixels[y * width + x];
      double b = 0;
      if (sample_warped(detail, &by, x, y, &b)) {
        sums = (match){sums.products + 2 * a * b, sums.squares + a * a + b * b, sums.count + 1};
      }
    }
  }
  return sums;
}

/* The detail of the mean view: a smoothed second difference along its rows. */
typedef struct mean_view {
  image detail;
  double squares;  /* of all the detail, twice */
  double steps[2]; /* the offset and the tilt that move the axis by a sample */
} mean_view;

/* The detector's stripes stay whole in the mean view, and would match each other better than the
 * object's ellipses do. So each column loses its median, over evenly spread rows. */
static void remove_stripes(const image *of) {
  const int64_t width = of->level->across.size, height = of->level->along.size;
  const int64_t count = cone_min(height, CONE_MAX_RING_WINDOW);
  for (int64_t x = 0; x < width; ++x) {
    double column[CONE_MAX_RING_WINDOW];
    for (int64_t k = 0; k < count; ++k) {
      column[k] = of->pixels[k * height / count * width + x];
    }
    const float stripe = (float)cone_row_median(column, count);
    for (int64_t y = 0; y < height; ++y) {
      of->pixels[y * width + x] -= stripe;
    }
  }
}

static cone_status make_mean(cone_view_pass *pass, const cone_level *level, mean_view *mean,
                             cone_error *error) {
  static const float taps[2 * MARGIN + 1] = {-1, -2, 1, 4, 1, -2, -1};
  const int64_t width = level->across.size, size = width * level->along.size;
  const int64_t count = level->view_count;
  float *sum = cone_view_pass_allocate(pass, 2 * size, sizeof *sum, error);
  if (!sum) {
    return CONE_OUT_OF_MEMORY;
  }
  for (int64_t k = 0; k < count; ++k) {
    const double span =
        level->views[(k + 1) % count].angle - level->views[(k + count - 1) % count].angle;
    const float share = (float)((span > 0 ? span : span + TURN) / (2 * TURN));
    for (int64_t n = 0; n < size; ++n) {
      sum[n] += share * level->views[k].pixels[n];
    }
  }
  const double bin = level->across.bin;
  *mean = (mean_view){.detail = {&pass->setup, level, sum + size},
                      .steps = {bin, bin / cone_detector_pose_lever(&pass->setup)}};
  for (int64_t n = 0; n < size; ++n) {
    for (int d = -MARGIN; d <= MARGIN && n % width >= MARGIN && n % width < width - MARGIN; ++d) {
      sum[size + n] += taps[MARGIN + d] * sum[n + d];
    }
  }
  remove_stripes(&mean->detail);
  for (int64_t n = 0; n < size; ++n) {
    mean->squares += 2.0 * sum[size + n] * sum[size + n];
  }
  return CONE_OK;
}

/* From 0 to 1, the agreement that is sought. `detail` is the share of it that must be covered. */
static double score(const mean_view *mean, cone_pose_change change, double detail) {
  const match sums = match_mirror(&mean->detail, change);
  return sums.squares > 0 ? sums.products / (sums.squares + detail * mean->squares) : 0;
}

static cone_pose_change search_widely(const mean_view *mean, int with_tilt) {
  const int64_t reach = (int64_t)(2 * WIDEST_OFFSET * (double)mean->detail.level->across.size);
  cone_pose_change best = {0};
  double highest = score(mean, best, LEAST_DETAIL);
  for (int tilt = -TILT_STEPS * with_tilt; tilt <= TILT_STEPS * with_tilt; ++tilt) {
    for (int64_t half = -2 * reach; half <= 2 * reach; ++half) {
      const cone_pose_change tried = {(double)half * mean->steps[CONE_OFFSET] / 2,
                                      tilt * WIDEST_TILT / TILT_STEPS, 0};
      const double its = score(mean, tried, LEAST_DETAIL);
      best = its > highest ? tried : best;
      highest = fmax(its, highest);
    }
  }
  return best;
}

static cone_pose_change moved(const mean_view *mean, cone_pose_change change, int unknown,
                              double samples) {
  *(unknown == CONE_TILT ? &change.tilt : &change.offset) += samples * mean->steps[unknown];
  return change;
}

/* Climbs in steps that halve whenever no neighbour is better. */
static cone_pose_change refine(const mean_view *mean, cone_pose_change best, int with_tilt) {
  double highest = score(mean, best, 0), step = 1;
  for (int halvings = 0, moves = 0; halvings <= HALVINGS && moves < MOST_MOVES; ++moves) {
    const cone_pose_change start = best;
    const double before = highest;
    for (int k = 0; k < (with_tilt ? 9 : 3); ++k) {
      const int tilts[] = {0, -1, 1}, tilt = tilts[k / 3];
      const cone_pose_change tried =
          moved(mean, moved(mean, start, CONE_OFFSET, step * (k % 3 - 1)), CONE_TILT, step * tilt);
      const double its = score(mean, tried, 0);
      best = its > highest ? tried : best;
      highest = fmax(its, highest);
    }
    if (highest == before) {
      step /= 2;
      ++halvings;
    }
  }
  return best;
}

/* As for least squares: what is left unmatched, over the curvature and the independent samples. */
static double standard_error(const mean_view *mean, cone_pose_change best, int unknown) {
  const double step = 0.25, top = score(mean, best, 0);
  const double fall = 2 * top - score(mean, moved(mean, best, unknown, -step), 0) -
                      score(mean, moved(mean, best, unknown, step), 0);
  const double freedom = match_mirror(&mean->detail, best).count / SAMPLES_A_DEGREE_OF_FREEDOM;
  return fall > 0 && freedom > 0
             ? mean->steps[unknown] * step * sqrt(2 * fmax(1 - top, 0) / (fall * freedom))
             : HUGE_VAL;
}

static void find_axis(const mean_view means[CONE_LEVELS], int with_tilt, cone_axis_fit *fit) {
  const mean_view *fine = &means[CONE_FINE];
  cone_pose_change best = search_widely(&means[CONE_COARSE], with_tilt);
  for (int k = CONE_COARSE; k >= CONE_FINE; --k) {
    best = refine(&means[k], best, with_tilt);
  }
  double errors[CONE_UNKNOWNS];
  for (int k = 0; k < CONE_UNKNOWNS; ++k) {
    fit->standard_errors[k] = standard_error(fine, best, k);
    errors[k] = 3 * fit->standard_errors[k] + BIAS * fine->steps[k];
  }
  cone_calibration *found = &fit->calibration;
  found->agreement = fmax(score(fine, best, 0), 0);
  found->offset_found = found->agreement >= LEAST_AGREEMENT && errors[CONE_OFFSET] < HUGE_VAL;
  found->tilt_found = found->offset_found && with_tilt &&
                      errors[CONE_TILT] * cone_detector_pose_lever(fine->detail.setup) <
                          GREATEST_TILT_ERROR * fine->steps[CONE_OFFSET];
  if (with_tilt && !found->tilt_found) {
    best = refine(fine, (cone_pose_change){best.offset, 0, 0}, 0);
  }
  if (found->offset_found) {
    found->offset = best.offset;
    found->tilt = best.tilt;
    found->offset_error = errors[CONE_OFFSET];
    found->tilt_error = with_tilt ? errors[CONE_TILT] : HUGE_VAL;
  }
}

/* How far a later view is from an earlier one that is turned as given, and turned the other way. */
static void compare_flows(const cone_detector_pose *setup, const cone_level *level,
                          cone_pose_change change, int64_t earlier, int64_t later,
                          double misfits[2]) {
  const image to = {setup, level, level->views[later].pixels};
  const double angle = level->views[later].angle - level->views[earlier].angle;
  const warp warps[2] = {make_warp(&to, change, circle, -angle),
                         make_warp(&to, change, circle, angle)};
  const int64_t width = level->across.size;
  misfits[0] = misfits[1] = 0;
  for (int64_t n = 0; n < width * level->along.size; ++n) {
    const double own = level->views[earlier].pixels[n];
    double given = 0, reversed = 0;
    if (sample_warped(&to, &warps[0], n % width, n / width, &given) &&
        sample_warped(&to, &warps[1], n % width, n / width, &reversed)) {
      misfits[0] += (given - own) * (given - own);
      misfits[1] += (reversed - own) * (reversed - own);
    }
  }
}

static void find_direction(const cone_detector_pose *setup, const cone_level *level,
                           cone_calibration *found) {
  const int64_t stride = cone_max(llround(FLOW_ANGLE / level->angle_step), 1);
  const int64_t pairs = cone_min(level->view_count - stride, FLOW_PAIRS);
  double sums[2] = {0, 0}, squares = 0;
  for (int64_t pair = 0; pair < pairs; ++pair) {
    const int64_t earlier = pair * (level->view_count - stride) / pairs;
    double misfits[2];
    compare_flows(setup, level, (cone_pose_change){found->offset, found->tilt, 0}, earlier,
                  earlier + stride, misfits);
    sums[0] += misfits[0];
    sums[1] += misfits[1];
    squares += (misfits[1] - misfits[0]) * (misfits[1] - misfits[0]);
  }
  if (!(sums[0] > 0 && sums[1] > 0)) {
    return;
  }
  const double gain = sums[1] - sums[0], ratio = fmax(sums[1] / sums[0], sums[0] / sums[1]);
  const double scatter = sqrt(fmax(squares - gain * gain / (double)pairs, 0));
  found->direction_found = ratio >= LEAST_RATIO && fabs(gain) >= LEAST_SIGNIFICANCE * scatter;
  found->reversed = found->direction_found && gain < 0;
  found->direction_ratio = found->direction_found ? ratio : sums[1] / sums[0];
}

static int is_searchable(const cone_axis_search *search, const cone_view_sequence *sequence) {
  const cone_level *coarse = &search->levels[CONE_COARSE], *thumbnails = &sequence->thumbnails;
  return coarse->full_turn && coarse->view_count > 2 && coarse->across.size > 4 * (int64_t)MARGIN &&
         coarse->along.size > 2 && sequence->is_steady &&
         sequence->largest_shift[0] * thumbnails->across.bin < GREATEST_SHIFT &&
         sequence->largest_shift[1] * thumbnails->along.bin < GREATEST_SHIFT;
}

cone_status cone_leaning_search_run(const cone_axis_search *search,
                                    const cone_view_sequence *sequence, cone_axis_fit *fit,
                                    cone_error *error) {
  cone_view_pass *pass = search->pass;
  cone_calibration *found = &fit->calibration;
  *fit = cone_axis_fit_of_nothing(&pass->setup);
  if (is_searchable(search, sequence)) {
    mean_view means[CONE_LEVELS];
    for (int k = 0; k < CONE_LEVELS; ++k) {
      CONE_TRY(make_mean(pass, &search->levels[k], &means[k], error));
    }
    find_axis(means, search->with_tilt, fit);
    if (search->with_direction) {
      find_direction(&pass->setup, &search->levels[CONE_MEDIUM], found);
    }
  }
  cone_detector_pose_axis_pixel(&pass->setup, 0, (cone_pose_change){found->offset, found->tilt, 0},
                                found->axis_pixel);
  return CONE_OK;
}
