/* A turntable between a source and a detector, in the terms that scanners' metadata use.
 *
 * The world is fixed to the object, with z up along the rotation axis. At angle 0 the source is on
 * -y. Unless a field says otherwise, an image is as seen from the source, with row 0 at the top.
 */
#ifndef RECON_IO_SCANNERS_TURNTABLE_H
#define RECON_IO_SCANNERS_TURNTABLE_H

#include "conebeam/geometry.h"

CONE_BEGIN_DECLARATIONS

/* Millimetres and degrees. "Across" is the image's index that runs across the axis. */
typedef struct cone_io_turntable {
  int parallel;
  double source_to_axis, source_to_detector;
  double pitch[2];
  int from_behind; /* the image is mirrored across the axis */
  int bottom_up;   /* the image is mirrored along the axis */
  int horizontal;  /* the image lies on its side, with the top at its last column */
  double
      detector_shift[2]; /* of its centre from the central ray, towards higher columns and rows */
  double axis_shift;     /* at the object, towards higher indices across */
  double axis_roll;      /* the top of the axis leans towards higher indices across */
  double axis_pitch;     /* the top of the axis leans away from the source */
  double axis_lean;      /* the same for laminography, where the roll is about the beam */
  int clockwise;         /* how the object turns as the angle grows, seen from above */
} cone_io_turntable;

cone_view_vectors cone_io_turntable_view(const cone_io_turntable *turntable, double angle);

/* How much larger the detector shows what lies on the axis. */
double cone_io_turntable_magnification(const cone_io_turntable *turntable);

CONE_END_DECLARATIONS

#endif
