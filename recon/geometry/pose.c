#include "recon/geometry/pose.h"

/* How far from orthonormal a detector may be, and still have nine parameters. */
#define SQUARE_TOLERANCE 1e-5

/* The rows of Rz(-in_plane) Rx(-out_of_plane) Ry(-gantry). */
cone_basis cone_view_frame(double gantry, double out_of_plane, double in_plane) {
  const cone_vector level = {sin(gantry), 0, cos(gantry)};
  const cone_vector up = {0, 1, 0};
  const cone_vector x = {level.z, 0, -level.x};
  const cone_vector y = cone_step(cone_scaled(up, cos(out_of_plane)), sin(out_of_plane), level);
  const cone_vector z = cone_step(cone_scaled(level, cos(out_of_plane)), -sin(out_of_plane), up);
  return (cone_basis){cone_step(cone_scaled(x, cos(in_plane)), sin(in_plane), y),
                      cone_step(cone_scaled(y, cos(in_plane)), -sin(in_plane), x), z};
}

cone_pose cone_pose_from_parameters(const cone_view_parameters *parameters) {
  const cone_view_parameters *p = parameters;
  const cone_basis frame =
      cone_view_frame(p->gantry_angle, p->out_of_plane_angle, p->in_plane_angle);
  const int parallel = p->source_to_detector == 0;
  const double sid = p->source_to_isocentre;
  const cone_vector source = {p->source_offset[0], p->source_offset[1], sid};
  const cone_vector origin = {p->projection_offset[0], p->projection_offset[1],
                              parallel ? -sid : sid - p->source_to_detector};
  return (cone_pose){parallel ? frame.z : cone_out_of(&frame, source), cone_out_of(&frame, origin),
                     frame.x, frame.y};
}

int cone_pose_to_parameters(const cone_pose *pose, cone_beam beam,
                            cone_view_parameters *parameters) {
  const cone_vector normal = cone_unit(cone_cross(pose->across, pose->along));
  const double slant =
      beam == CONE_BEAM_PARALLEL ? cone_length(cone_cross(normal, pose->source)) : 0;
  if (fabs(cone_length(pose->across) - 1) > SQUARE_TOLERANCE ||
      fabs(cone_length(pose->along) - 1) > SQUARE_TOLERANCE ||
      fabs(cone_dot(pose->across, pose->along)) > SQUARE_TOLERANCE || slant > SQUARE_TOLERANCE) {
    return 0;
  }
  const double gantry = atan2(normal.x, normal.z);
  const double out_of_plane = atan2(-normal.y, hypot(normal.x, normal.z));
  const cone_basis upright = cone_view_frame(gantry, out_of_plane, 0);
  const double in_plane =
      atan2(cone_dot(pose->across, upright.y), cone_dot(pose->across, upright.x));
  const cone_basis frame = cone_view_frame(gantry, out_of_plane, in_plane);
  const cone_vector origin = cone_into(&frame, pose->origin);
  *parameters = (cone_view_parameters){.source_to_isocentre = fabs(origin.z),
                                       .gantry_angle = gantry,
                                       .out_of_plane_angle = out_of_plane,
                                       .in_plane_angle = in_plane,
                                       .projection_offset = {origin.x, origin.y}};
  if (beam == CONE_BEAM_CONE) {
    const cone_vector source = cone_into(&frame, pose->source);
    parameters->source_to_isocentre = source.z;
    parameters->source_to_detector = source.z - origin.z;
    parameters->source_offset[0] = source.x;
    parameters->source_offset[1] = source.y;
  }
  return 1;
}

cone_vector cone_pose_point(const cone_pose *pose, double s, double t) {
  return cone_step(cone_step(pose->origin, s, pose->across), t, pose->along);
}

static cone_vector direction_of(const cone_pose *pose, double s, double t) {
  return cone_step(cone_scaled(pose->across, s), t, pose->along);
}

cone_pose cone_pose_in_pixels(const cone_pose *pose, const cone_detector *detector) {
  const double *d = detector->direction;
  return (cone_pose){pose->source, cone_pose_point(pose, detector->origin[0], detector->origin[1]),
                     cone_scaled(direction_of(pose, d[0], d[2]), detector->spacing[0]),
                     cone_scaled(direction_of(pose, d[1], d[3]), detector->spacing[1])};
}

cone_pose cone_pose_in_millimetres(const cone_pose *pixels, const cone_detector *detector) {
  const double *d = detector->direction;
  const double per_column = 1 / ((d[0] * d[3] - d[1] * d[2]) * detector->spacing[0]);
  const double per_row = per_column * detector->spacing[0] / detector->spacing[1];
  cone_pose pose = {pixels->source, pixels->origin,
                    direction_of(pixels, d[3] * per_column, -d[2] * per_row),
                    direction_of(pixels, -d[1] * per_column, d[0] * per_row)};
  pose.origin = cone_pose_point(&pose, -detector->origin[0], -detector->origin[1]);
  return pose;
}

static void set_row(double row[4], cone_vector factors, cone_vector zero_at) {
  cone_vector_store(factors, row);
  row[3] = -cone_dot(factors, zero_at);
}

void cone_pose_matrix(const cone_pose *pose, cone_beam beam, double matrix[12]) {
  if (beam == CONE_BEAM_PARALLEL) {
    const cone_basis dual = cone_dual(&(cone_basis){pose->across, pose->along, pose->source});
    set_row(matrix, dual.x, pose->origin);
    set_row(matrix + 4, dual.y, pose->origin);
    matrix[8] = matrix[9] = matrix[10] = 0;
    matrix[11] = 1;
    return;
  }
  const cone_vector ray = cone_minus(pose->origin, pose->source);
  const cone_basis dual = cone_dual(&(cone_basis){pose->across, pose->along, ray});
  const double depth = cone_dot(ray, cone_unit(cone_cross(pose->across, pose->along)));
  set_row(matrix, cone_scaled(dual.x, depth), pose->source);
  set_row(matrix + 4, cone_scaled(dual.y, depth), pose->source);
  set_row(matrix + 8, cone_scaled(dual.z, depth), pose->source);
}
