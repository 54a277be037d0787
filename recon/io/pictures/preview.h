/* A PNG of the three central slices of a volume, gathered as the volume passes by in pieces. */
#ifndef RECON_IO_PICTURES_PREVIEW_H
#define RECON_IO_PICTURES_PREVIEW_H

#include <stdint.h>

#include "conebeam/image.h"
#include "conebeam/status.h"

typedef struct cone_io_preview cone_io_preview;

cone_status cone_io_preview_create(const cone_grid *grid, cone_io_preview **preview,
                                   cone_error *error);

/* Takes any box of the volume, packed. Boxes that do not overlap may come from several threads. */
void cone_io_preview_add(cone_io_preview *preview, const cone_region *region, const float *voxels);

/* What has been gathered, a few megabytes at most, with zeros for the rest. Previews of different
 * parts of one volume can be summed, and one can be saved and restored. */
float *cone_io_preview_samples(cone_io_preview *preview, int64_t *count);

/* The file appears under its name only when it is complete. */
cone_status cone_io_preview_write(const cone_io_preview *preview, const char *path,
                                  cone_error *error);

/* Accepts NULL. */
void cone_io_preview_destroy(cone_io_preview *preview);

#endif
