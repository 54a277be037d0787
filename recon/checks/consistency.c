/* What the views' profiles tell of beam hardening and of drift. Neither makes a volume wrong as a
 * wrong axis does, so both are notices. The thresholds were set on tests/sweep, tests/corrections
 * and the measured scans.
 *
 * Parallel rays add up to the same total from every side. Under hardening the total falls where the
 * rays are long. A round object has no such side, and shows it only by a profile that is too blunt.
 * A view that has drifted differs from what its neighbours predict by a multiple of its own slope.
 */
#include <math.h>

#include "hal/base.h"
#include "recon/base/least_squares.h"
#include "recon/base/log.h"
#include "recon/checks/content.h"

enum { PIECES = CONE_DIGEST_PIECES, NEIGHBOURS = 4, LEAST_VIEWS = 32 };

#define WIDEST_STEP 0.15 /* radians between views, beyond which they do not predict each other */

#define END_SHARE 0.05 /* of the peak: with more at an end, the totals lack a part */
#define ROUND_SPREAD                                                                               \
  0.015                /* of the sum of squares over the views, below which an object is round */
#define LEAST_LOSS 0.1 /* the share by which hardening lowers a typical line integral */
#define MOST_UNEXPLAINED 0.1 /* of the totals' variance */
#define BLUNT_KURTOSIS 1.975 /* of the profile; an even disc has 2 */
#define HOLLOW_KURTOSIS 1.88 /* less than this is a tube's */
#define LEAST_VARIANCE 3     /* of the profile, in squared pieces, for a kurtosis to be told */
#define DIP_SHARE 0.005      /* of the peak */

#define LEAST_JITTER 0.3 /* pixels, as a root mean square */
#define LEAST_JUMP 1     /* pixels */
#define JUMP_MEDIANS 6
#define LEAST_EXPLAINED 0.5 /* the share of a view's surprise that a shift must account for */
/* The median size of a view's departure from its four neighbours, for shifts of 1 pixel RMS. */
#define MEDIAN_DEPARTURE 0.94

static double angle_between(const cone_content *content, int64_t from, int64_t to) {
  return remainder(content->angles[to] - content->angles[from], 2 * CONE_PI);
}

static double level_at(const cone_content *content, int64_t place, int piece) {
  return cone_digest_at(content, place)->profile[piece] - content->shifts[place];
}

/* How the pieces' rays lie: their distance from the axis, the width that each stands for, and the
 * angle by which it leads the ray through the axis. */
typedef struct fan {
  double places[PIECES], widths[PIECES], leads[PIECES];
} fan;

/* `at` counts pieces from the start of the middle row. */
static void find_ray(const cone_content *content, double at, double *place, double *lead) {
  const cone_detector_pose *setup = &content->setup;
  const int64_t view = content->views[0], *size = setup->detector.size;
  const cone_pose pose = cone_detector_pose_in_view(setup, view, (cone_pose_change){0});
  double pixel[2] = {(double)(size[0] - 1) / 2, (double)(size[1] - 1) / 2};
  pixel[setup->across] = at * (double)size[setup->across] / PIECES - 0.5;
  const cone_vector point = cone_into(
      &setup->frame, cone_minus(cone_pose_point(&pose, pixel[0], pixel[1]), setup->isocentre));
  const cone_vector source = cone_detector_pose_source(setup, view);
  const cone_vector back =
      cone_geometry_beam(setup->geometry) == CONE_BEAM_CONE ? cone_minus(source, point) : source;
  *place = (point.x * back.y - point.y * back.x) / hypot(back.x, back.y);
  *lead = remainder(atan2(back.y, back.x) - content->angles[0], 2 * CONE_PI);
}

static fan find_fan(const cone_content *content) {
  fan rays;
  for (int piece = 0; piece < PIECES; ++piece) {
    double start, end, unused;
    find_ray(content, piece, &start, &unused);
    find_ray(content, piece + 1, &end, &unused);
    find_ray(content, piece + 0.5, &rays.places[piece], &rays.leads[piece]);
    rays.widths[piece] = fabs(end - start);
  }
  return rays;
}

/* A piece of the profile `turn` past the view at `place`; NaN if no sound views lie about that. */
static double level_after(const cone_content *content, int64_t place, int piece, double turn) {
  const int64_t way = (angle_between(content, 0, 1) > 0) == (turn > 0) ? 1 : -1;
  for (int64_t next = place + way; next >= 0 && next < content->count; place = next, next += way) {
    const double step = angle_between(content, place, next);
    if (fabs(step) > WIDEST_STEP || step * turn < 0) {
      break;
    }
    if (fabs(turn) < fabs(step)) {
      const double before = level_at(content, place, piece);
      return cone_is_sound_at(content, place) && cone_is_sound_at(content, next)
                 ? before + turn / step * (level_at(content, next, piece) - before)
                 : NAN;
    }
    turn -= step;
  }
  return NAN;
}

/* Sums over the parallel profiles. The fits take out what goes with the angle's sine and cosine,
 * which is the magnification of an object that is off the axis. */
typedef struct moments {
  cone_least_squares totals, squares, both;
  double count, total, square, total_2, square_2, kurtosis, variance;
  double profile[PIECES];
} moments;

static void add_shape(const fan *rays, const double levels[PIECES], double total, moments *all) {
  double centre = 0, second = 0, fourth = 0;
  for (int piece = 0; piece < PIECES; ++piece) {
    centre += levels[piece] * rays->widths[piece] * rays->places[piece] / total;
    all->profile[piece] += levels[piece];
  }
  for (int piece = 0; piece < PIECES; ++piece) {
    const double off = (rays->places[piece] - centre) / rays->widths[PIECES / 2];
    second += levels[piece] * rays->widths[piece] * off * off / total;
    fourth += levels[piece] * rays->widths[piece] * off * off * off * off / total;
  }
  /* Sheppard's corrections for the width of the pieces. */
  all->variance += second - 1.0 / 12;
  all->kurtosis += (fourth - second / 2 + 7.0 / 240) / pow(second - 1.0 / 12, 2);
}

static void add_view(const cone_content *content, const fan *rays, int64_t place, moments *all) {
  double levels[PIECES], total = 0, square = 0;
  for (int piece = 0; piece < PIECES; ++piece) {
    levels[piece] = fabs(rays->leads[piece]) < 1e-6
                        ? level_at(content, place, piece)
                        : level_after(content, place, piece, -rays->leads[piece]);
    total += rays->widths[piece] * levels[piece];
    square += rays->widths[piece] * levels[piece] * levels[piece];
  }
  if (!(total > 0) || !cone_is_sound_at(content, place)) {
    return;
  }
  const double factors[] = {1, cosf(content->angles[place]), sinf(content->angles[place]), square};
  cone_least_squares_add(&all->totals, factors, total);
  cone_least_squares_add(&all->squares, factors, square);
  cone_least_squares_add(&all->both, factors, total);
  all->count++;
  all->total += total;
  all->square += square;
  all->total_2 += total * total;
  all->square_2 += square * square;
  add_shape(rays, levels, total, all);
}

/* What a fit leaves of `sum`, the sum of its values' squares; NaN if it has no solution. */
static double misfit(const cone_least_squares *fit, double sum, double *solution) {
  if (!cone_least_squares_solve(fit, solution)) {
    return NAN;
  }
  for (int k = 0; k < fit->unknowns; ++k) {
    sum -= solution[k] * fit->normal[k][fit->unknowns];
  }
  return fmax(sum, 0);
}

static int has_dip(const double profile[PIECES]) {
  int top = 0, found = 0;
  for (int piece = 0; piece < PIECES; ++piece) {
    top = profile[piece] > profile[top] ? piece : top;
  }
  for (int piece = 1; piece < PIECES; ++piece) {
    found |=
        (piece > top ? 1 : -1) * (profile[piece] - profile[piece - 1]) > DIP_SHARE * profile[top];
  }
  return found;
}

static double outermost_level(const cone_content *content, int64_t place, int end) {
  double sum = 0;
  for (int strip = 0; strip < CONE_DIGEST_STRIPS; ++strip) {
    sum += content->margins[place].at[end][strip][0];
  }
  return sum / CONE_DIGEST_STRIPS - content->shifts[place];
}

static int has_air_at_both_ends(const cone_content *content) {
  CONE_QUANTILE_OF_VIEWS(peak, content, 0.5, cone_digest_at(content, place)->peak);
  int has_air = 1;
  for (int end = 0; end < 2; ++end) {
    CONE_QUANTILE_OF_VIEWS(level, content, 0.95, fabs(outermost_level(content, place, end)));
    has_air &= level < END_SHARE * peak;
  }
  return has_air;
}

static void check_hardening(const cone_content *content, const cone_logger *logger) {
  if (content->corrections->polynomial_terms > 0 || !has_air_at_both_ends(content)) {
    return;
  }
  const fan rays = find_fan(content);
  moments all = {.totals.unknowns = 3, .squares.unknowns = 3, .both.unknowns = 4};
  for (int64_t place = 0; place < content->count; ++place) {
    add_view(content, &rays, place, &all);
  }
  if (all.count < LEAST_VIEWS) {
    return;
  }
  double fit[CONE_MOST_UNKNOWNS] = {0};
  const double spread = sqrt(misfit(&all.squares, all.square_2, fit) * all.count) / all.square;
  const double before = misfit(&all.totals, all.total_2, fit);
  const double after = misfit(&all.both, all.total_2, fit);
  const double kurtosis = all.kurtosis / all.count;
  if (spread >= ROUND_SPREAD && after < MOST_UNEXPLAINED * before &&
      -fit[3] * all.square / all.total > LEAST_LOSS) {
    cone_notice(logger, "cupping",
                "the object attenuates less in total along its long side, so the beam hardens or "
                "scatters, and the volume will be too dense at the rim; `beam_hardening` auto "
                "flattens it");
  } else if (spread < ROUND_SPREAD && all.variance > LEAST_VARIANCE * all.count &&
             kurtosis > HOLLOW_KURTOSIS && kurtosis < BLUNT_KURTOSIS && !has_dip(all.profile)) {
    cone_notice(logger, "cupping",
                "the object looks denser towards its rim; if it is of one material, the beam "
                "hardens, and `beam_hardening` auto flattens it");
  }
}

/* By how many pixels a view lies beside the cubic through its neighbours, beyond what the geometry
 * states. `explained` is the share of the difference that this accounts for, and `past_end` the
 * weight of the neighbours that come from the other end of the scan. */
typedef struct departure {
  double pixels, explained, past_end;
} departure;

static double stated_column(const cone_content *content, int64_t place) {
  double pixel[2];
  cone_detector_pose_axis_pixel(&content->setup, content->views[place], (cone_pose_change){0},
                                pixel);
  return pixel[content->setup.across];
}

/* Lagrange's weights. Returns 0 unless the neighbours are sound, near and at different angles. */
static int weigh_neighbours(const cone_content *content, int64_t place,
                            const int64_t near[NEIGHBOURS], double weights[NEIGHBOURS]) {
  for (int k = 0; k < NEIGHBOURS; ++k) {
    weights[k] = 1;
    for (int other = 0; other < NEIGHBOURS; ++other) {
      weights[k] *= other == k ? 1
                               : angle_between(content, near[other], place) /
                                     angle_between(content, near[other], near[k]);
    }
    if (!cone_is_sound_at(content, near[k]) || !(fabs(weights[k]) < 2) ||
        fabs(angle_between(content, near[k], place)) > 2 * WIDEST_STEP) {
      return 0;
    }
  }
  return 1;
}

static departure depart(const cone_content *content, int64_t place) {
  const int64_t count = content->count;
  const int64_t near[NEIGHBOURS] = {(place + count - 2) % count, (place + count - 1) % count,
                                    (place + 1) % count, (place + 2) % count};
  double weights[NEIGHBOURS];
  if (!weigh_neighbours(content, place, near, weights)) {
    return (departure){0};
  }
  const float *own = cone_digest_at(content, place)->profile;
  const double width = (double)content->setup.detector.size[content->setup.across] / PIECES;
  departure result = {0};
  double stated = stated_column(content, place);
  for (int k = 0; k < NEIGHBOURS; ++k) {
    stated -= weights[k] * stated_column(content, near[k]);
    result.past_end += near[k] > place + 2 ? weights[k] : 0;
  }
  cone_least_squares fit = {.unknowns = 2};
  double sum = 0, squares = 0, solution[2] = {0};
  for (int piece = 0; piece < PIECES; ++piece) {
    const int left = piece - (piece > 0), right = piece + (piece + 1 < PIECES);
    double surprise = own[piece];
    for (int k = 0; k < NEIGHBOURS; ++k) {
      surprise -= weights[k] * cone_digest_at(content, near[k])->profile[piece];
    }
    cone_least_squares_add(&fit, (const double[]){(own[left] - own[right]) / (2 * width), 1},
                           surprise);
    sum += surprise;
    squares += surprise * surprise;
  }
  const double explained = 1 - misfit(&fit, squares, solution) / (squares - sum * sum / PIECES);
  result.explained = isfinite(explained) ? explained : 0;
  /* The slope is coarse, so a stated shift leaves a part of itself. */
  result.pixels = fabs(solution[0] - stated) > fabs(stated) / 2 ? solution[0] - stated : 0;
  return result;
}

static void check_drift(const cone_content *content, const cone_logger *logger) {
  CONE_QUANTILE_OF_VIEWS(usual, content, 0.5, fabs(depart(content, place).pixels));
  if (usual > LEAST_JITTER * MEDIAN_DEPARTURE) {
    CONE_QUANTILE_OF_VIEWS(explained, content, 0.5, depart(content, place).explained);
    if (explained > LEAST_EXPLAINED) {
      cone_notice(
          logger, "drift",
          "the image jumps sideways by about %.1f pixels from view to view, which blurs the "
          "volume; `drift` measures and undoes that",
          usual / MEDIAN_DEPARTURE);
      return;
    }
  }
  const departure first = depart(content, 0);
  if (cone_is_sound_at(content, 0) && first.past_end > 0 && first.explained > LEAST_EXPLAINED &&
      fabs(first.pixels) > fmax(LEAST_JUMP * first.past_end, JUMP_MEDIANS * usual)) {
    cone_notice(logger, "drift",
                "after a full turn the image lies about %.1f pixels beside where it began, which "
                "blurs the volume; `drift` measures and undoes that",
                fabs(first.pixels) / first.past_end);
  }
}

void cone_check_consistency(const cone_content *content, const cone_logger *logger) {
  if (content->count < LEAST_VIEWS) {
    return;
  }
  for (int64_t place = 0; place < content->count; ++place) {
    content->angles[place] =
        (float)cone_detector_pose_angle(&content->setup, content->views[place]);
  }
  if (!(content->mended & CONE_MENDS_HARDENING) && !content->leans) {
    check_hardening(content, logger);
  }
  if (!(content->mended & CONE_MENDS_DRIFT)) {
    check_drift(content, logger);
  }
}
