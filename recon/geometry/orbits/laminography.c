#include "recon/geometry/orbits/laminography.h"

#include "recon/geometry/acquisition.h"

#define DEGREE (CONE_PI / 180)
/* Central rays whose leans differ by more than this are of some other orbit. */
#define GREATEST_SPREAD (5 * DEGREE)
/* A detector whose normal rises more steeply than this has no direction that is clearly level. */
#define STEEPEST_NORMAL (72 * DEGREE)
/* Such a detector is taken as it is only if it faces the source and its rows follow the motion to
 * within this angle. */
#define GREATEST_TURN (3 * DEGREE)
/* Rows of any other are levelled, if they rise by less than this in every view. */
#define STEEPEST_ROWS (60 * DEGREE)

/* Through the middle of the stored detector. `pose` is in the orbit's frame. */
static cone_vector central_ray(const cone_acquisition *acquisition, const cone_pose *pose) {
  return cone_unit(
      cone_ray(acquisition, pose, (acquisition->columns - 1) / 2.0, (acquisition->rows - 1) / 2.0));
}

static int needs_resampling(const cone_pose *pose, cone_vector ray) {
  const cone_vector normal = cone_unit(cone_cross(pose->across, pose->along));
  const cone_vector across = cone_unit(pose->across);
  if (fabs(normal.y) < sin(STEEPEST_NORMAL)) {
    return fabs(across.y) > tan(STEEPEST_ROWS) * fabs(cone_unit(pose->along).y);
  }
  const cone_vector motion = cone_unit(cone_vector_of(pose->source.z, 0, -pose->source.x));
  return fmin(fabs(cone_dot(across, motion)), fabs(cone_dot(normal, ray))) < cos(GREATEST_TURN);
}

/* With pixels of 1 mm, and the first on the ray through the point that it faces. */
static cone_pose facing_pose(const cone_acquisition *acquisition, cone_vector source) {
  const cone_orbit_frame *frame = &acquisition->frame;
  const cone_vector faced = cone_step(frame->centre, acquisition->leaning.height, frame->axes.y);
  const cone_vector back = cone_unit(cone_minus(source, faced));
  const cone_vector across = cone_unit(cone_cross(frame->axes.y, back));
  return (cone_pose){source, cone_step(source, -acquisition->leaning.distance, back), across,
                     cone_cross(back, across)};
}

cone_pose cone_laminography_pose(const cone_acquisition *acquisition, cone_vector source) {
  const cone_laminography *leaning = &acquisition->leaning;
  const cone_pose pose = facing_pose(acquisition, source);
  return (cone_pose){source, cone_pose_point(&pose, leaning->corner[0], leaning->corner[1]),
                     cone_scaled(pose.across, leaning->pitches[0]),
                     cone_scaled(pose.along, leaning->pitches[1])};
}

/* How far `point` can go in a direction before its ray leaves the stored detector, whose matrix
 * and last column and row are given. It is 0 for a point that is outside already. */
static double room_from(const double matrix[12], const double last[2], cone_vector point,
                        cone_vector direction) {
  const cone_vector depth = cone_vector_load(matrix + 8);
  const double w = cone_dot(depth, point) + matrix[11], w_step = cone_dot(depth, direction);
  double room = INFINITY;
  for (int64_t axis = 0; axis < 2; ++axis) {
    const cone_vector row = cone_vector_load(matrix + 4 * axis);
    const double at = cone_dot(row, point) + matrix[4 * axis + 3], step = cone_dot(row, direction);
    if (!(at / w > 0 && at / w < last[axis])) {
      return 0;
    }
    for (int end = 0; end < 2; ++end) {
      const double way = (end * last[axis] * w - at) / (step - end * last[axis] * w_step);
      room = way > 0 ? fmin(room, way) : room;
    }
  }
  return room;
}

/* The virtual detector reaches as far each way from its middle as the stored one does in every
 * view. It lies where the first view's middle does, and has pixels as fine as the stored ones. */
static cone_status choose_detector(cone_acquisition *acquisition, const cone_geometry *geometry,
                                   cone_error *error) {
  cone_laminography *leaning = &acquisition->leaning;
  const double last[2] = {acquisition->columns - 1, acquisition->rows - 1};
  const cone_pose first = cone_stored_pose(acquisition, geometry, 0);
  const cone_vector ray = cone_ray(acquisition, &first, last[0] / 2, last[1] / 2);
  const cone_vector normal = cone_unit(cone_cross(first.across, first.along));
  leaning->distance = cone_length(ray);
  leaning->pitches[0] = fmin(cone_length(first.across), cone_length(first.along));
  leaning->pitches[1] = leaning->pitches[0] * fabs(cone_dot(normal, cone_unit(ray)));
  double rooms[2][2] = {{INFINITY, INFINITY}, {INFINITY, INFINITY}};
  for (int64_t k = 0; k < geometry->view_count; ++k) {
    const cone_pose stored = cone_stored_pose(acquisition, geometry, k);
    const cone_pose facing = facing_pose(acquisition, stored.source);
    double matrix[12];
    cone_pose_matrix(&stored, CONE_BEAM_CONE, matrix);
    for (int side = 0; side < 4; ++side) {
      const cone_vector step = side / 2 ? facing.along : facing.across;
      double *room = &rooms[side / 2][side % 2];
      *room =
          fmin(*room, room_from(matrix, last, facing.origin, cone_scaled(step, side % 2 ? 1 : -1)));
    }
  }
  double size[2];
  for (int axis = 0; axis < 2; ++axis) {
    leaning->corner[axis] = -rooms[axis][0];
    size[axis] = floor((rooms[axis][0] + rooms[axis][1]) / leaning->pitches[axis]) + 1;
  }
  if (!(size[0] > 1 && size[1] > 1 && fmax(size[0], size[1]) <= CONE_MAX_DETECTOR_SIZE &&
        size[0] * size[1] <= CONE_MAX_VIEW_PIXELS)) {
    return cone_error_set(error, CONE_UNSUPPORTED,
                          "the views of this laminographic scan share no field, or a too large "
                          "one; " CONE_USE_A_SOLVER);
  }
  acquisition->columns = (int32_t)size[0];
  acquisition->rows = (int32_t)size[1];
  return CONE_OK;
}

cone_status cone_laminography_find(cone_acquisition *acquisition, const cone_geometry *geometry,
                                   cone_error *error) {
  const double count = (double)geometry->view_count;
  double least = INFINITY, greatest = -INFINITY, pitch = 0, height = 0;
  int is_askew = 0;
  for (int64_t k = 0; k < geometry->view_count; ++k) {
    const cone_pose stored = cone_stored_pose(acquisition, geometry, k);
    const cone_pose pose = cone_orbit_pose(acquisition, &stored);
    const cone_vector ray = central_ray(acquisition, &pose);
    least = fmin(least, asin(ray.y));
    greatest = fmax(greatest, asin(ray.y));
    pitch += fabs(cone_unit(cone_cross(pose.across, pose.along)).y) / count;
    height += cone_height_at_axis(pose.source, ray) / count;
    is_askew |= needs_resampling(&pose, ray);
  }
  cone_laminography *leaning = &acquisition->leaning;
  leaning->leans = pitch >= sin(CONE_LEAST_LEAN) && fabs(least + greatest) / 2 >= CONE_LEAST_LEAN &&
                   greatest - least <= GREATEST_SPREAD && isfinite(height);
  leaning->height = height;
  leaning->is_resampled = leaning->leans && is_askew && acquisition->beam == CONE_BEAM_CONE &&
                          geometry->radius == 0 && !acquisition->rtk_weights;
  return leaning->is_resampled ? choose_detector(acquisition, geometry, error) : CONE_OK;
}

/* Where the rays of the first and the last row cross the axis. Those that run nearly along it would
 * cross it far away, so the field ends at most a detector's diagonal from its middle. */
void cone_laminography_find_ends(cone_acquisition *acquisition) {
  const double middle[2] = {(acquisition->columns - 1) / 2.0, (acquisition->rows - 1) / 2.0};
  acquisition->bottom = -INFINITY;
  acquisition->top = INFINITY;
  for (int64_t k = 0; k < acquisition->view_count; ++k) {
    const cone_aligned_view *view = &acquisition->views[k];
    const cone_pose levelled = cone_levelled_pose(view);
    const cone_pose pose = cone_orbit_pose(acquisition, &levelled);
    const cone_vector central = cone_ray(acquisition, &pose, middle[0], middle[1]);
    const double centre =
        cone_height_at_axis(cone_pose_point(&pose, middle[0], middle[1]), central);
    const double most =
        2 * cone_shrink(acquisition, view) * hypot(view->x[1] * middle[0], view->y[2] * middle[1]);
    for (int end = 0; end < 2; ++end) {
      const cone_vector point = cone_pose_point(&pose, middle[0], 2 * end * middle[1]);
      const cone_vector ray = cone_ray(acquisition, &pose, middle[0], 2 * end * middle[1]);
      const int meets_axis = ray.x * central.x + ray.z * central.z > 0;
      const double reach = meets_axis ? fabs(cone_height_at_axis(point, ray) - centre) : INFINITY;
      /* A cone that is cut short keeps its radius in the middle. */
      const double slope = fabs(ray.y) / hypot(ray.x, ray.z) * fmin(most / reach, 1);
      if ((end == 1) == (view->y[2] > 0)) {
        if (centre + fmin(reach, most) < acquisition->top) {
          acquisition->top = centre + fmin(reach, most);
          acquisition->top_slope = meets_axis ? slope : 0;
        }
      } else if (centre - fmin(reach, most) > acquisition->bottom) {
        acquisition->bottom = centre - fmin(reach, most);
        acquisition->bottom_slope = meets_axis ? -slope : 0;
      }
    }
  }
}
