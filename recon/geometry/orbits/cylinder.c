#include "recon/geometry/orbits/cylinder.h"

#include "hal/base.h"
#include "recon/base/image.h"

cone_cylinder cone_cylinder_of(const cone_geometry *geometry, int64_t view) {
  const cone_pose *pose = &geometry->views[view].pose;
  const cone_vector normal = cone_unit(cone_cross(pose->across, pose->along));
  const double side = cone_dot(normal, cone_minus(pose->source, pose->origin)) < 0 ? -1 : 1;
  const cone_basis dual = cone_dual(&(cone_basis){pose->across, pose->along, normal});
  const double tangent = -cone_dot(dual.x, pose->origin);
  return (cone_cylinder){.foot = cone_pose_point(pose, tangent, 0),
                         .across = pose->across,
                         .along = pose->along,
                         .inward = cone_scaled(normal, side),
                         .tangent = tangent,
                         .radius = geometry->radius};
}

cone_vector cone_cylinder_point(const cone_cylinder *cylinder, double u, double v) {
  const cone_vector line = cone_step(cylinder->foot, v, cylinder->along);
  const double radius = cylinder->radius, arc = u - cylinder->tangent;
  if (radius == 0) {
    return cone_step(line, arc, cylinder->across);
  }
  const double half_sine = sin(arc / radius / 2);
  return cone_step(cone_step(line, radius * sin(arc / radius), cylinder->across),
                   2 * radius * half_sine * half_sine, cylinder->inward);
}

cone_vector cone_cylinder_pixel(const cone_cylinder *cylinder, const cone_detector *detector,
                                double column, double row) {
  const double *d = detector->direction;
  const double s = column * detector->spacing[0], t = row * detector->spacing[1];
  return cone_cylinder_point(cylinder, detector->origin[0] + d[0] * s + d[1] * t,
                             detector->origin[1] + d[2] * s + d[3] * t);
}

cone_status cone_geometry_set_radius(cone_geometry *geometry, double radius, cone_error *error) {
  if (radius != 0 && !(radius >= CONE_LEAST_LENGTH && radius <= CONE_GREATEST_LENGTH)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "the radius of the cylindrical detector is %g; it must be positive, or 0 "
                          "for a flat detector",
                          radius);
  }
  if (radius != 0 && geometry->beam == CONE_BEAM_PARALLEL) {
    return cone_error_set(error, CONE_UNSUPPORTED,
                          "a parallel beam cannot have a cylindrical detector");
  }
  geometry->radius = radius;
  return CONE_OK;
}

cone_status cone_geometry_cylindrical(const cone_geometry *flat, double radius,
                                      cone_geometry **geometry, cone_error *error) {
  CONE_TRY(cone_geometry_copy(flat, geometry, error));
  return cone_geometry_end(cone_geometry_set_radius(*geometry, radius, error), geometry, error);
}

double cone_geometry_detector_radius(const cone_geometry *geometry) {
  return geometry ? geometry->radius : 0;
}
