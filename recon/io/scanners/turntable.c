#include "recon/io/scanners/turntable.h"

#include <math.h>

#include "hal/base.h"

enum { X, Y, Z };

/* Turns right-handedly about one of the axes. */
static void turn(double vector[3], int axis, double degrees) {
  const double c = cos(degrees * CONE_PI / 180);
  const double s = sin(degrees * CONE_PI / 180);
  const double a = vector[(axis + 1) % 3];
  const double b = vector[(axis + 2) % 3];
  vector[(axis + 1) % 3] = c * a - s * b;
  vector[(axis + 2) % 3] = s * a + c * b;
}

double cone_io_turntable_magnification(const cone_io_turntable *turntable) {
  return turntable->parallel ? 1 : turntable->source_to_detector / turntable->source_to_axis;
}

/* Lays the turntable out in the room, with the beam along y, then undoes the axis's lean and the
 * turn. */
cone_view_vectors cone_io_turntable_view(const cone_io_turntable *turntable, double angle) {
  const int across = turntable->horizontal;
  const int along = 1 - across;
  const double right = turntable->from_behind ? -1 : 1;
  const double up = turntable->bottom_up != turntable->horizontal ? 1 : -1;
  cone_view_vectors view = {.source = {0, 1, 0}};
  double *const steps[2] = {view.column_step, view.row_step};
  steps[across][X] = right * turntable->pitch[across];
  steps[along][Z] = up * turntable->pitch[along];
  view.centre[X] = right * (turntable->detector_shift[across] - turntable->axis_shift);
  view.centre[Z] = up * turntable->detector_shift[along];
  if (!turntable->parallel) {
    view.source[X] = -right * turntable->axis_shift;
    view.source[Y] = -turntable->source_to_axis;
    view.centre[Y] = turntable->source_to_detector - turntable->source_to_axis;
  }
  double *const parts[] = {view.source, view.centre, view.column_step, view.row_step};
  for (int k = 0; k < 4; ++k) {
    turn(parts[k], X, turntable->axis_pitch);
    turn(parts[k], Y, -right * turntable->axis_roll);
    turn(parts[k], X, turntable->axis_lean);
    turn(parts[k], Z, turntable->clockwise ? angle : -angle);
  }
  return view;
}
