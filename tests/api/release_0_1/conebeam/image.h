/* Where pixels and voxels lie, in space and in memory.
 *
 * Lengths are in millimetres. Any other unit serves if it is used throughout; the volume is then in
 * its inverse. These are plain values: nothing here owns memory, fails or shares state.
 */
#ifndef CONEBEAM_IMAGE_H
#define CONEBEAM_IMAGE_H

#include <stdint.h>

#include "conebeam/export.h"

CONE_BEGIN_DECLARATIONS

/* The largest job that the library accepts. */
#define CONE_MAX_VIEWS 1000000
#define CONE_MAX_DETECTOR_SIZE 65536    /* pixels along either side */
#define CONE_MAX_VIEW_PIXELS 1073741824 /* pixels in one view */
#define CONE_MAX_GRID_SIZE 65536        /* voxels along any side */

/* The pixels of a view. Pixel (i, j) is column i of row j, and has its centre at the detector
 * coordinates (u, v) = origin + direction * (i * spacing[0], j * spacing[1]). */
typedef struct cone_detector {
  int64_t size[2]; /* columns, rows */
  double spacing[2];
  double origin[2];
  double direction[4]; /* 2 x 2, row by row; usually the identity */
} cone_detector;

/* The voxels of a volume. Voxel (a, b, c) has its centre at the world point
 * origin + direction * (a * spacing[0], b * spacing[1], c * spacing[2]). */
typedef struct cone_grid {
  int64_t size[3];
  double spacing[3];
  double origin[3];
  double direction[9]; /* 3 x 3, row by row; column m is the direction of index m */
} cone_grid;

/* A box of indices: (column, row, view) of projections, or (a, b, c) of a volume. */
typedef struct cone_region {
  int64_t first[3];
  int64_t size[3];
} cone_region;

typedef enum cone_pixel_type {
  CONE_FLOAT32 = 0,
  CONE_UINT16 = 1,
  CONE_UINT8 = 2,
  CONE_INT16 = 3,
  CONE_UINT32 = 4,
  CONE_INT32 = 5,
  CONE_FLOAT64 = 6
} cone_pixel_type;

typedef enum cone_memory { CONE_MEMORY_HOST = 0, CONE_MEMORY_CUDA = 1 } cone_memory;

/* A view of the caller's memory: projections indexed (column, row, view), or a volume indexed
 * (a, b, c). The library keeps no pointer to it after a call returns. */
typedef struct cone_image {
  void *data; /* element (0, 0, 0), aligned for its type */
  cone_pixel_type type;
  cone_memory memory;
  int64_t size[3];
  int64_t stride[3]; /* bytes from one index to the next: multiples of the element size, any sign */
  void *stream;      /* CONE_MEMORY_CUDA: the cudaStream_t or CUstream whose work so far must end
                        before the data are touched. NULL is the default stream */
} cone_image;

/* A detector with (u, v) = (0, 0) at its centre, u along the rows and v along the columns. */
CONE_API cone_detector cone_detector_centred(int64_t columns, int64_t rows, double column_spacing,
                                             double row_spacing);

/* A grid of cubic voxels along the world's axes, with the world's origin at its centre. */
CONE_API cone_grid cone_grid_centred(int64_t size_a, int64_t size_b, int64_t size_c,
                                     double spacing);

/* A packed array in host memory whose first index runs fastest. */
CONE_API cone_image cone_image_packed(void *data, cone_pixel_type type, int64_t size_0,
                                      int64_t size_1, int64_t size_2);

/* Bytes in one element, or 0 if `type` is no pixel type. */
CONE_API int64_t cone_pixel_size(cone_pixel_type type);

CONE_END_DECLARATIONS

#endif
