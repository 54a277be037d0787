/* Recognises a helix, and traces its source's path. */
#include "recon/geometry/orbits/helix.h"

#include <inttypes.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/geometry/acquisition.h"

#define TURN (2 * CONE_PI)
/* A source is on a helix if it travels along the axis by this share of the detector's height, and
 * by either of these shares of its width and of the radius. Those two keep a fan beam that drifts.
 */
#define LEAST_TRAVEL_PER_HEIGHT 0.25
#define LEAST_TRAVEL_PER_WIDTH 0.05
#define LEAST_TRAVEL_PER_RADIUS 0.01
/* The source's distance from the axis may differ from its mean by this share, which is also about
 * the error that it leaves in the volume. */
#define GREATEST_OVALITY 0.01
/* Angles that were measured may step back by this much, in radians. */
#define GREATEST_STEP_BACK 1e-4
/* A view's presence rises from each end of the scan over this many stations, or 22.5 degrees. */
#define END_TAPER 4.0
/* This many Hilbert transforms a turn are enough for the smooth term that they make. Tuned on
 * simulated balls and rods, whose error they raise by less than 1e-4 of the density. */
#define TRANSFORMS_A_TURN 120

static cone_vector source_of(const cone_geometry *geometry, const cone_orbit_frame *frame,
                             int64_t view) {
  return cone_orbit_point(frame, geometry->views[view].pose.source);
}

static double least_travel(const cone_geometry *geometry, const cone_detector *detector,
                           const cone_orbit_frame *frame) {
  const cone_pose pose = cone_pose_in_pixels(&geometry->views[0].pose, detector);
  const cone_vector normal = cone_unit(cone_cross(pose.across, pose.along));
  const cone_vector source = source_of(geometry, frame, 0), axis = frame->axes.y;
  const double radius = hypot(source.x, source.z);
  const double shrink = radius / fabs(cone_dot(normal, cone_minus(pose.source, pose.origin)));
  const int turned =
      fabs(cone_dot(cone_unit(pose.across), axis)) > fabs(cone_dot(cone_unit(pose.along), axis));
  const double sides[2] = {shrink * cone_length(pose.across) * (double)detector->size[0],
                           shrink * cone_length(pose.along) * (double)detector->size[1]};
  return fmax(LEAST_TRAVEL_PER_HEIGHT * sides[!turned],
              fmin(LEAST_TRAVEL_PER_WIDTH * sides[turned], LEAST_TRAVEL_PER_RADIUS * radius));
}

int cone_is_helix(const cone_geometry *geometry, const cone_detector *detector,
                  cone_orbit_frame *frame) {
  cone_orbit_frame screw;
  if (geometry->beam != CONE_BEAM_CONE || !cone_orbit_frame_of_screw(geometry, &screw) ||
      !(cone_orbit_travel(geometry, &screw) > least_travel(geometry, detector, &screw))) {
    return 0;
  }
  *frame = screw;
  return 1;
}

static cone_status find_radius(cone_acquisition *acquisition, const cone_geometry *geometry,
                               cone_error *error) {
  double least = INFINITY, greatest = 0, mean = 0;
  for (int64_t k = 0; k < geometry->view_count; ++k) {
    const cone_vector source = source_of(geometry, &acquisition->frame, k);
    const double radius = hypot(source.x, source.z);
    least = fmin(least, radius);
    greatest = fmax(greatest, radius);
    mean += radius / (double)geometry->view_count;
  }
  if (!(fmax(greatest - mean, mean - least) < GREATEST_OVALITY * mean)) {
    return cone_error_set(error, CONE_UNSUPPORTED,
                          "the orbit is no helix: the source moves along the rotation axis, but is "
                          "from %.4g to %.4g mm away from it; use `method` sart, cg or tv",
                          least, greatest);
  }
  acquisition->helix.radius = mean;
  return CONE_OK;
}

/* Counts the turns. The places rise with the source angle, and so may fall from view to view. */
static cone_status find_places(cone_acquisition *acquisition, const cone_geometry *geometry,
                               cone_error *error) {
  cone_helix *helix = &acquisition->helix;
  double *places = helix->places, turned = 0;
  const int64_t last = geometry->view_count - 1;
  for (int64_t k = 0; k <= last; ++k) {
    const cone_vector source = source_of(geometry, &acquisition->frame, k);
    places[k] = turned += remainder(atan2(source.x, source.z) - turned, TURN);
  }
  const double sense = places[last] < places[0] ? -1 : 1;
  for (int64_t k = 1; k <= last; ++k) {
    if (sense * (places[k] - places[k - 1]) < -GREATEST_STEP_BACK) {
      return cone_error_set(error, CONE_UNSUPPORTED,
                            "view %" PRId64 " turns back: a helical scan must turn one way, with "
                            "its views in the order in which they were taken; for any other orbit "
                            "use `method` sart, cg or tv",
                            k);
    }
    places[k] = sense * fmax(sense * places[k], sense * places[k - 1]);
  }
  helix->first_angle = fmin(places[0], places[last]);
  for (int64_t k = 0; k <= last; ++k) {
    places[k] = (places[k] - helix->first_angle) / HAL_HELIX_STATION_ANGLE;
  }
  return CONE_OK;
}

/* A station's height lies on the line between the sources on either side of it. */
static void fill_stations(const cone_acquisition *acquisition, const cone_geometry *geometry,
                          hal_helix_station *stations) {
  const cone_helix *helix = &acquisition->helix;
  const int64_t last = geometry->view_count - 1, count = helix->model.station_count;
  const int64_t step = helix->places[last] < helix->places[0] ? -1 : 1;
  int64_t view = step < 0 ? last : 0;
  for (int64_t station = 0; station < count; ++station) {
    while (helix->places[view + step] < (double)station) {
      view += step;
    }
    const double from = source_of(geometry, &acquisition->frame, view).y;
    const double to = source_of(geometry, &acquisition->frame, view + step).y;
    const double gap = helix->places[view + step] - helix->places[view];
    const double part = gap > 0 ? ((double)station - helix->places[view]) / gap : 0;
    const double rise = fmin((double)cone_min(station, count - 1 - station) / END_TAPER, 1);
    stations[station] = (hal_helix_station){(float)((from + part * (to - from)) / helix->radius),
                                            (float)(rise * rise * (3 - 2 * rise))};
  }
}

double cone_helix_height(const cone_helix *helix, double place) {
  const int64_t station = cone_min((int64_t)place, helix->model.station_count - 2);
  const hal_helix_station *from = &helix->model.stations[station];
  return from[0].height + (place - (double)station) * ((double)from[1].height - from[0].height);
}

double cone_helix_edge(const cone_helix *helix, int upper, double a) {
  const float *terms = upper ? helix->model.upper : helix->model.lower;
  const double inside = fmin(fmax(a, helix->model.sides[0]), helix->model.sides[1]);
  return terms[0] + inside * (terms[1] + inside * terms[2]);
}

static double length_in_stations(const cone_acquisition *acquisition) {
  return fmax(acquisition->helix.places[0], acquisition->helix.places[acquisition->view_count - 1]);
}

int64_t cone_helix_views_a_transform(const cone_acquisition *acquisition) {
  const double turns = length_in_stations(acquisition) / HAL_HELIX_STATIONS;
  return cone_max((int64_t)((double)acquisition->view_count / turns / TRANSFORMS_A_TURN), 1);
}

cone_status cone_helix_trace(cone_acquisition *acquisition, const cone_geometry *geometry,
                             cone_error *error) {
  cone_helix *helix = &acquisition->helix;
  const cone_allocator *allocator = &acquisition->allocator;
  CONE_TRY(find_radius(acquisition, geometry, error));
  helix->places =
      cone_hal_allocate(allocator, (size_t)geometry->view_count * sizeof(double), error);
  if (!helix->places) {
    return CONE_OUT_OF_MEMORY;
  }
  CONE_TRY(find_places(acquisition, geometry, error));
  const int32_t count = helix->model.station_count = (int32_t)length_in_stations(acquisition) + 1;
  hal_helix_station *stations =
      cone_hal_allocate(allocator, (size_t)count * sizeof *stations, error);
  if (!(helix->model.stations = stations)) {
    return CONE_OUT_OF_MEMORY;
  }
  fill_stations(acquisition, geometry, stations);
  helix->rise =
      (stations[count - 1].height - stations[0].height) / ((count - 1) * HAL_HELIX_STATION_ANGLE);
  for (int64_t k = 0; k < geometry->view_count; ++k) {
    const double height = source_of(geometry, &acquisition->frame, k).y / helix->radius;
    helix->wobble = fmax(helix->wobble, fabs(height - cone_helix_height(helix, helix->places[k])));
  }
  return CONE_OK;
}

void cone_helix_close(cone_helix *helix, const cone_allocator *allocator) {
  cone_hal_release(allocator, helix->places);
  cone_hal_release(allocator, (void *)helix->model.stations);
  helix->places = NULL;
  helix->model.stations = NULL;
}
