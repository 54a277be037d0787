/* A uniform ellipse with the half-axes a and b has the line integrals
 *
 *   p^2 = (2 mu a b / w^2)^2 (w^2 - t^2),
 *
 * where t is a ray's distance from its centre, and w its half-width across the ray. The first
 * factor does not depend on the size, so p^2 falls from ray to ray by an amount that the
 * attenuation, the centre and the shape settle. The size is then whatever gives each row's last
 * pixel, which also serves an object that narrows along the axis.
 */
#include "recon/geometry/row_ends.h"

#include "hal/correct.h"
#include "recon/geometry/redundancy.h"

/* X and Y of cone_padding_object, made square to the axis. */
static cone_basis section_axes(const cone_acquisition *acquisition) {
  const cone_vector axis = acquisition->frame.axes.y;
  const int is_x = fabs(axis.x) > fmax(fabs(axis.y), fabs(axis.z));
  const int is_y = !is_x && fabs(axis.y) > fabs(axis.z);
  const cone_vector x = cone_vector_of(!is_x, is_x, 0);
  const cone_vector y = cone_vector_of(0, !is_x && !is_y, is_x || is_y);
  const cone_vector first = cone_unit(cone_minus(x, cone_scaled(axis, cone_dot(x, axis))));
  const cone_vector second = cone_cross(axis, first);
  return (cone_basis){first, cone_scaled(second, copysign(1, cone_dot(second, y))), axis};
}

/* Of two vectors in the plane of x and y. */
static double planar_dot(cone_vector a, cone_vector b) {
  return a.x * b.x + a.y * b.y;
}

static double planar_cross(cone_vector a, cone_vector b) {
  return a.x * b.y - a.y * b.x;
}

/* 2 mu a b / w^2 for a ray of unit length. */
static double chord_factor(const cone_padding_object *object, cone_vector ray) {
  const double aspect = object->aspect > 0 ? object->aspect : 1;
  const double sine = planar_cross(cone_vector_of(cos(object->angle), sin(object->angle), 0), ray);
  return 2 * object->attenuation / (aspect * sine * sine + (1 - sine * sine) / aspect);
}

void cone_describe_row_ends(const cone_acquisition *acquisition, const cone_padding_object *object,
                            const cone_aligned_view *aligned, int64_t index, hal_view *view) {
  const cone_basis axes = section_axes(acquisition);
  const cone_pose pose = cone_levelled_pose(aligned);
  const int32_t row = acquisition->rows / 2;
  for (int side = 0; side < 2; ++side) {
    const int32_t column = side ? acquisition->columns - 1 : 0;
    const cone_vector pixel = cone_pose_point(&pose, column, row);
    const cone_vector whole = cone_into(&axes, cone_ray(acquisition, &pose, column, row));
    const double length = fmax(sqrt(planar_dot(whole, whole)), 1e-30);
    const cone_vector ray = cone_scaled(whole, 1 / length);
    const cone_vector outwards = cone_scaled(cone_into(&axes, pose.across), side ? 1 : -1);

    /* From pixel to pixel, a cone beam's ray turns about the source, and a parallel one shifts. */
    const int turns = acquisition->beam == CONE_BEAM_CONE;
    const cone_vector start = turns ? pose.source : pixel;
    const cone_vector lever =
        cone_minus(cone_into(&axes, cone_minus(start, acquisition->frame.centre)),
                   cone_vector_of(object->x, object->y, 0));
    const cone_vector turn = cone_scaled(outwards, turns ? 1 / length : 0);
    const double step = turns ? planar_cross(lever, turn) : planar_cross(outwards, ray);
    const double scale = chord_factor(object, ray) * cone_hal_view_weight(view, column, row) *
                         cone_redundancy_weight(acquisition, &acquisition->views[index], column);
    view->ends[side] =
        (hal_row_end){{(float)(scale * planar_cross(lever, ray)), (float)(scale * step)},
                      {(float)(2 * planar_dot(ray, turn)), (float)planar_dot(turn, turn)}};
  }
}
