/* How the object moved during the scan, for motion-compensated FDK. docs/motion.md has the method.
 *
 * cone_fdk_create copies all that these pointers lead to, and fails with CONE_INVALID_ARGUMENT if a
 * value is out of range.
 */
#ifndef CONEBEAM_MOTION_H
#define CONEBEAM_MOTION_H

#include <stddef.h>
#include <stdint.h>

#include "conebeam/export.h"
#include "conebeam/image.h"

CONE_BEGIN_DECLARATIONS

/* Zero it and set struct_size to its sizeof.
 *
 * While a view is taken, the point p of the volume is at p + d(p). Frame j holds d at the phase
 * j / frame_count. Between frames d is linear in the phase, and the last frame leads to the first.
 */
typedef struct cone_motion {
  size_t struct_size;

  const double *signal; /* each view's phase, from 0 and below 1 */
  int64_t view_count;   /* must be the geometry's */

  /* Three floats a point: d along the world's x, y and z, in millimetres. The points are packed as
   * a volume's voxels are, and one frame follows another. Between points d is trilinear. It is held
   * for half a spacing beyond the outer points, and is zero further out. */
  const float *field;
  cone_grid grid; /* of the points; it need not be the volume's */
  int64_t frame_count;
} cone_motion;

CONE_END_DECLARATIONS

#endif
