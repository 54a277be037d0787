#include "recon/reference/motion.h"

#include "hal/base.h"
#include "hal/motion.h"

void cone_reference_move(const cone_deformation *deformation, int64_t view, double voxel[3]) {
  const hal_motion *motion = &deformation->hal;
  /* The voxel's place along the field's three indices, and then among its frames. */
  double place[4] = {[3] = deformation->signal[view] * motion->frames};
  for (int64_t axis = 0; axis < 3; ++axis) {
    const double *row = motion->to_field + 4 * axis;
    place[axis] = row[0] * voxel[0] + row[1] * voxel[1] + row[2] * voxel[2] + row[3];
    const double nearest = floor(place[axis] + 0.5 + HAL_MOTION_EDGE_SLACK);
    if (nearest < 0 || nearest >= motion->size[axis]) {
      return;
    }
  }
  for (int corner = 0; corner < 16; ++corner) {
    double weight = 1;
    int64_t point = 0;
    for (int axis = 3; axis >= 0; --axis) {
      const int64_t index = (int64_t)floor(place[axis]) + (corner >> axis & 1);
      weight *= 1 - fabs(place[axis] - (double)index);
      point = axis == 3 ? index % motion->frames
                        : point * motion->size[axis] +
                              cone_min(cone_max(index, 0), motion->size[axis] - 1);
    }
    for (int k = 0; k < 3; ++k) {
      voxel[k] += weight * motion->field[point].along[k];
    }
  }
}
