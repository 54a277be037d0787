/* The contract of the `project` stage, which applies the operators of conebeam/projector.h.
 *
 * As in work.h, a voxel is (x, y, z) with z the index nearest the rotation axis, and a pixel is
 * (i, j) with j the index that runs most nearly along it. Only speed depends on that. Points and
 * directions are in voxel indices. hal/rays.h has the arithmetic that the back ends share.
 */
#ifndef HAL_PROJECT_H
#define HAL_PROJECT_H

#include <stdint.h>

#include "conebeam/projector.h"
#include "hal/work.h"

/* How a cylindrical detector departs from its tangent plane. Lengths are in radii. */
typedef struct hal_cylinder {
  /* Affine functions of (1, i, j): the angle from the tangent line, and the height above the
   * source's foot on the plane. */
  double angle[3], height[3];
  double to_pixels[4];          /* row by row, from a change of those two to one of i and j */
  double tangent[3], normal[3]; /* each one radius long; the normal points to the source's side */
  double source_across, source_distance; /* from the tangent line, along those two */
} hal_cylinder;

/* One view. Pixel (i, j) lies at
 *
 *   P = origin + i * across + j * along + (sin a - a) * tangent + (1 - cos a) * normal,
 *
 * where a is its angle on a cylinder and 0 on a flat detector. Its ray is P + (t - 1) d for t
 * between the two values of `reach`. In a cone beam d = P - source, else d = source. */
typedef struct hal_rays {
  double source[3];
  double origin[3], across[3], along[3];
  double reach[2];
  /* Row by row, from (x, y, z, 1) to (i t, j t, t) on the flat detector or the tangent plane. In a
   * parallel beam t is 1 here. */
  double matrix[12];
  hal_cylinder cylinder;
  double gain; /* a factor on B's weights, which is 1 unless the detector is a line */
  /* The unweighted samples count from -margin to below the last pixel's index + margin. */
  double margin;
} hal_rays;

/* What all views share. */
typedef struct hal_beam {
  int32_t columns, rows;
  int32_t parallel, curved; /* never both */
  int32_t falloff; /* B's weight has the factor 1 / t to this power: 2, or 1 in a fan beam */
  /* A ray's main axis has the largest |d| * favour, which settles ties as the grid's own order of
   * indices does. */
  float favour[3];
  float metric[9]; /* the squared length of d in millimetres is d' * metric * d */
} hal_beam;

/* A box of an array of voxels (x, y, z) or of pixels (i, j, view). `data` is element `first`. */
typedef struct hal_block {
  float *data;
  int64_t stride[3]; /* in elements, of any sign */
  int32_t first[3], size[3];
} hal_block;

/* One call. Voxels and pixels outside the two blocks are zero. A block of pixels has whole rows,
 * and for A whole views. */
typedef struct hal_projection {
  const hal_rays *rays; /* on the device: one for each view of `pixels` */
  hal_block voxels, pixels;
  /* For every operator but A: room for the pixels, with their rows rounded up to HAL_ROW_GROUP.
   * `load` fills it. For the two voxel-driven operators it then holds the packed pixels, indexed
   * (i, j, view), times the part of their weight that does not depend on the voxel. */
  float *loaded;
  int32_t overwrite; /* nonzero: the output holds garbage. Otherwise the result is added to it */
} hal_projection;

enum { HAL_ROW_GROUP = 8 };

typedef struct hal_projector_setup {
  cone_operator operation;
  hal_beam beam;
  int32_t size[3]; /* of the whole volume */
  cone_precision precision;
  const char *kernel; /* the name of one to force, or NULL */
  int32_t max_views;  /* in one call; not yet known when advice is asked */
  int32_t planned[3]; /* likewise, the largest block of voxels that the budgets allow for */
} hal_projector_setup;

#endif
