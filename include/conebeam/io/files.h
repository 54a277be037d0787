/* Volumes and geometries in files, apart from any job.
 *
 * The calls are thread-safe. A file appears under its name only when it is complete. They fail with
 * CONE_INVALID_ARGUMENT, CONE_UNSUPPORTED, CONE_IO_ERROR, CONE_OUT_OF_MEMORY or CONE_CANCELLED, and
 * the message names the file.
 */
#ifndef CONEBEAM_IO_FILES_H
#define CONEBEAM_IO_FILES_H

#include <stddef.h>
#include <stdint.h>

#include "conebeam/export.h"
#include "conebeam/geometry.h"
#include "conebeam/image.h"
#include "conebeam/io/host.h"
#include "conebeam/io/options.h"
#include "conebeam/phantom.h"
#include "conebeam/status.h"

CONE_BEGIN_DECLARATIONS

/* Reads version 2 or 3 of RTK's XML. Sets *geometry to NULL on failure. */
CONE_API cone_status cone_geometry_read_rtk_xml(const char *path, cone_geometry **geometry,
                                                cone_error *error);

/* Writes version 3. */
CONE_API cone_status cone_geometry_write_rtk_xml(const char *path, const cone_geometry *geometry,
                                                 cone_error *error);

/* Writes a float32 array in host memory as a job would. Of the options, which may be NULL, it takes
 * `format`, `type`, `range` and `memory`, and `hounsfield` says that the voxels are in that unit.
 */
CONE_API cone_status cone_volume_write(const char *path, const cone_image *volume,
                                       const cone_grid *grid, const cone_options *options,
                                       const cone_host *host, cone_error *error);

/* Writes a PNG of the three central slices of such an array. */
CONE_API cone_status cone_volume_write_preview(const char *path, const cone_image *volume,
                                               const cone_grid *grid, cone_error *error);

/* Zero it and set struct_size to its sizeof. */
typedef struct cone_difference {
  size_t struct_size;
  double relative; /* the norm of the difference over the norm of the reference */
  double rms, largest;
  int64_t voxels;
} cone_difference;

/* Compares two image files of one size, index by index, where the image `mask` is not 0. `mask` may
 * be NULL. Warns if they lie differently in space, and fails if a voxel is not finite. */
CONE_API cone_status cone_volume_compare(const char *path, const char *reference, const char *mask,
                                         const cone_host *host, cone_difference *difference,
                                         cone_error *error);

/* Draws a phantom into the file that `output` names, on the grid of `size`, `spacing`, `origin`,
 * `direction` and `like`. With `geometry` it writes the projections instead, and the first two
 * components of the grid are the detector's. */
CONE_API cone_status cone_phantom_write(const cone_ellipsoid *ellipsoids, int64_t count,
                                        const cone_options *options, const cone_host *host,
                                        cone_error *error);

CONE_END_DECLARATIONS

#endif
