/* The field of view of a helical scan: the voxels that are measured in every direction.
 *
 * Seen along the axis, each line through a point is measured from alternate ends. Each such view
 * sees a range of heights above the point, and each range must overlap the next. A pitch that is
 * too high first fails at the rim, so it narrows the field. The first and the last range give the
 * field's ends.
 */
#include "hal/base.h"
#include "recon/base/log.h"
#include "recon/geometry/acquisition.h"

#define TURN (2 * CONE_PI)
#define DEGREE (CONE_PI / 180)
/* The least overlap, as a share of the detector's height. With less, the weight would pass from a
 * view to its opposite too abruptly. */
#define LEAST_OVERLAP 0.03
/* Views within this many stations of the scan's ends have too little presence to count. */
#define END_MARGIN 2.0
/* As for a circle: the asymmetry from which half-fan weights are tried, and from which the shift
 * is taken to be meant. */
#define LEAST_ASYMMETRY 0.1
#define DELIBERATE_ASYMMETRY 0.25
/* A field that the pitch narrows to less than this share of the detector's is of no use. */
#define LEAST_FIELD 0.1
/* Steps between views that are reported: one that stands out, and a usual one. */
#define LEAST_MISSING (4 * DEGREE)
#define GREATEST_STEP (20.001 * DEGREE)

enum { POINTS_ON_RIM = 24, BISECTIONS = 10 };

typedef struct coverage {
  double bottom, top; /* the heights between which every line is measured */
  double overlap;     /* the least of two successive ranges, over the detector's height */
} coverage;

static double window_height(const cone_helix *helix) {
  return cone_helix_edge(helix, 1, 0) - cone_helix_edge(helix, 0, 0);
}

/* Narrows *found by the line from the source at `place` through a point of that tangent and depth.
 */
static void follow_line(const cone_helix *helix, int opposites, double place, double tangent,
                        double depth, coverage *found) {
  const double offsets[2] = {0, (CONE_PI - 2 * atan(tangent)) / HAL_HELIX_STATION_ANGLE};
  const double depths[2] = {depth, 2 / (1 + tangent * tangent) - depth};
  const double lowers[2] = {cone_helix_edge(helix, 0, tangent),
                            cone_helix_edge(helix, 0, -tangent)};
  const double uppers[2] = {cone_helix_edge(helix, 1, tangent),
                            cone_helix_edge(helix, 1, -tangent)};
  const int32_t count = helix->model.station_count;
  double bottom = INFINITY, top = -INFINITY;
  for (int32_t turn = -HAL_HELIX_STATIONS; turn < count; turn += HAL_HELIX_STATIONS) {
    for (int end = 0; end <= opposites; ++end) {
      const double at = place + turn + offsets[end];
      if (at < END_MARGIN || at > count - 1 - END_MARGIN) {
        continue;
      }
      const double low = cone_helix_height(helix, at) + depths[end] * lowers[end];
      const double high = low + depths[end] * (uppers[end] - lowers[end]);
      if (bottom < top) {
        const double shared = fmin(high, top) - fmax(low, bottom);
        found->overlap = fmin(found->overlap, shared / window_height(helix));
      }
      bottom = fmin(bottom, low);
      top = fmax(top, high);
    }
  }
  found->bottom = fmax(found->bottom, bottom);
  found->top = fmin(found->top, top);
}

/* For the points at `radius` from the axis. */
static coverage cover(const cone_helix *helix, int opposites, double radius) {
  coverage found = {-INFINITY, INFINITY, 1};
  for (int point = 0; point < (radius > 0 ? POINTS_ON_RIM : 1); ++point) {
    const double angle = TURN * point / POINTS_ON_RIM;
    const double depth = 1 - radius * cos(angle), tangent = radius * sin(angle) / depth;
    for (int station = 0; station < HAL_HELIX_STATIONS; ++station) {
      follow_line(helix, opposites, station, tangent, depth, &found);
    }
  }
  return found;
}

static int is_complete(const cone_helix *helix, int opposites, double radius) {
  const coverage found = cover(helix, opposites, radius);
  return found.overlap >= LEAST_OVERLAP && isfinite(found.top - found.bottom);
}

/* The radius, up to `widest`, within which no line is missed. */
static double complete_radius(const cone_helix *helix, int opposites, double widest) {
  if (is_complete(helix, opposites, widest)) {
    return widest;
  }
  double good = 0, bad = widest;
  for (int k = 0; k < BISECTIONS; ++k) {
    const double middle = (good + bad) / 2;
    *(is_complete(helix, opposites, middle) ? &good : &bad) = middle;
  }
  return good;
}

/* The fastest rise over half a turn, as travel in a turn over the detector's height at the axis. */
static double steepest_pitch(const cone_helix *helix) {
  const hal_helix_station *stations = helix->model.stations;
  double steepest = fabs(helix->rise) * TURN;
  for (int32_t k = HAL_HELIX_STATIONS / 2; k < helix->model.station_count; ++k) {
    steepest =
        fmax(steepest, 2 * fabsf(stations[k].height - stations[k - HAL_HELIX_STATIONS / 2].height));
  }
  return steepest / window_height(helix);
}

/* How far from the axis the outermost rays pass. */
typedef struct fan {
  double narrow, wide;
  double asymmetry; /* 0 if half-fan weights are not wanted */
} fan;

static fan fan_of(const cone_helix *helix, const cone_fdk_settings *settings) {
  const double slopes[2] = {helix->model.sides[0], helix->model.sides[1]};
  const double sides[2] = {-sin(atan(slopes[0])), sin(atan(slopes[1]))};
  const double narrow = fmin(sides[0], sides[1]), wide = fmax(sides[0], sides[1]);
  return (fan){narrow, wide,
               settings->displaced_detector ? 2 * (wide - narrow) / (wide + narrow) : 0};
}

/* A ramp along the helix errs in proportion to the pitch, by opposite amounts at the two ends of a
 * line. A half-fan scan weights those ends unequally, so its rows are level. */
void cone_helix_choose_fan(cone_acquisition *acquisition, const cone_fdk_settings *settings) {
  cone_helix *helix = &acquisition->helix;
  const fan rays = fan_of(helix, settings);
  const double radius =
      rays.asymmetry >= LEAST_ASYMMETRY ? complete_radius(helix, 0, rays.wide) : 0;
  helix->model.has_opposites = radius <= rays.narrow;
  helix->shear = helix->model.has_opposites ? helix->rise : 0;
  if (!helix->model.has_opposites) {
    acquisition->wide_side = helix->model.sides[1] > -helix->model.sides[0] ? 1 : -1;
    acquisition->field.radius = radius * helix->radius;
  }
}

/* Sets the field's radius, if the scan is not half-fan. Returns the radius that the detector alone
 * would allow. */
static double choose_field(cone_acquisition *acquisition, const cone_fdk_settings *settings) {
  const cone_helix *helix = &acquisition->helix;
  const fan rays = fan_of(helix, settings);
  acquisition->overlap.radius = rays.narrow * helix->radius;
  if (!helix->model.has_opposites) {
    return rays.wide * helix->radius;
  }
  acquisition->field.radius = complete_radius(helix, 1, rays.narrow) * helix->radius;
  if (rays.asymmetry >= DELIBERATE_ASYMMETRY) {
    cone_warn(&settings->logger, "shifted-helix",
              "the detector is shifted, but at a pitch of %.2f no voxel of the wide side is seen "
              "for a full turn, so the field of view is that of the narrow side, %.4g mm in "
              "radius; an object that is wider gets wrong values everywhere",
              steepest_pitch(helix), acquisition->overlap.radius);
  }
  return acquisition->overlap.radius;
}

/* Sources that see one voxel differ in height by less than `span`. A source that is further off
 * than that takes some stations to come back, which are skipped. */
static float find_reach(const cone_helix *helix, double span) {
  const hal_helix_station *stations = helix->model.stations;
  const int64_t count = helix->model.station_count;
  double steepest = 0;
  for (int64_t k = 1; k < count; ++k) {
    steepest = fmax(steepest, fabsf(stations[k].height - stations[k - 1].height));
  }
  int64_t reach = HAL_HELIX_STATIONS;
  for (int64_t first = 0; first + reach < count; ++first) {
    for (int64_t last = first + reach; last < count; ++last) {
      const double excess = fabsf(stations[last].height - stations[first].height) - span;
      reach = excess < 0 ? last - first : reach;
      last += excess > 0 ? (int64_t)fmin(excess / steepest, (double)count) : 0;
    }
  }
  return (float)reach + 1;
}

static void set_reach(cone_acquisition *acquisition) {
  cone_helix *helix = &acquisition->helix;
  double low = 0, high = 0;
  for (int side = -1; side <= 1; ++side) {
    low = fmin(low, cone_helix_edge(helix, 0, side * INT32_MAX));
    high = fmax(high, cone_helix_edge(helix, 1, side * INT32_MAX));
  }
  /* The corners of a grid about the field are further out than its rim. */
  const double deepest = 1 + sqrt(2) * acquisition->field.radius / helix->radius;
  helix->model.reach = find_reach(helix, (high - low) * deepest);
}

static cone_status set_ends(cone_acquisition *acquisition, cone_error *error) {
  cone_helix *helix = &acquisition->helix;
  const double radius = acquisition->field.radius / helix->radius;
  const coverage axis = cover(helix, helix->model.has_opposites, 0);
  const coverage rim = cover(helix, helix->model.has_opposites, radius);
  helix->overlap = rim.overlap;
  acquisition->bottom = axis.bottom * helix->radius;
  acquisition->top = axis.top * helix->radius;
  acquisition->bottom_slope = (axis.bottom - rim.bottom) / radius;
  acquisition->top_slope = (axis.top - rim.top) / radius;
  return axis.top > axis.bottom
             ? CONE_OK
             : cone_error_set(error, CONE_INVALID_ARGUMENT,
                              "the helical scan is too short: no slice is seen for half a turn");
}

/* Each view stands for half the step on either side. */
static void share_angles(cone_acquisition *acquisition, const cone_logger *logger) {
  const double *places = acquisition->helix.places;
  const int64_t last = acquisition->view_count - 1;
  const double length = fabs(places[last] - places[0]) * HAL_HELIX_STATION_ANGLE;
  double widest = 0;
  for (int64_t k = 0; k <= last; ++k) {
    cone_aligned_view *view = &acquisition->views[k];
    view->before = fabs(places[k] - places[cone_max(k - 1, 0)]) * HAL_HELIX_STATION_ANGLE / 2;
    view->after = fabs(places[cone_min(k + 1, last)] - places[k]) * HAL_HELIX_STATION_ANGLE / 2;
    view->gap = view->before + view->after;
    widest = fmax(widest, 2 * view->after);
  }
  acquisition->step = length / (double)last;
  acquisition->arc = fmin(length, TURN - acquisition->step);
  if (widest - acquisition->step >= fmax(LEAST_MISSING, 1.5 * acquisition->step)) {
    cone_warn(logger, "missing-directions",
              "the helix has a gap of %.1f degrees between two views, which will leave streaks",
              widest / DEGREE);
  } else if (acquisition->step > GREATEST_STEP) {
    cone_warn(logger, "few-views",
              "the views are %.1f degrees apart, which will leave strong streaks",
              acquisition->step / DEGREE);
  }
}

cone_status cone_helix_find_field(cone_acquisition *acquisition, const cone_fdk_settings *settings,
                                  cone_error *error) {
  const cone_helix *helix = &acquisition->helix;
  const double seen = choose_field(acquisition, settings);
  const double pixel = helix->step[0] * helix->radius;
  if (acquisition->field.radius < LEAST_FIELD * seen) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "the helix is too short, or its pitch of %.2f is too high: voxels on the "
                          "axis are not seen for half a turn. The pitch is the travel in a turn "
                          "over the detector's height at the axis, %.4g mm",
                          steepest_pitch(helix), window_height(helix) * helix->radius);
  }
  if (acquisition->field.radius < seen - pixel) {
    cone_warn(&settings->logger, "high-pitch",
              "the helix's pitch of %.2f is too high, or the scan too short, for the detector's "
              "%.4g mm of radius: directions are missing beyond %.4g mm from the axis, and the "
              "values there are wrong",
              steepest_pitch(helix), seen, acquisition->field.radius);
  }
  cone_log(&settings->logger, CONE_LOG_INFO,
           "the scan is a helix of %.2f turns, with a pitch of %.2f",
           (double)helix->model.station_count / HAL_HELIX_STATIONS, steepest_pitch(helix));
  set_reach(acquisition);
  share_angles(acquisition, &settings->logger);
  return set_ends(acquisition, error);
}
