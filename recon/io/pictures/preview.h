/* A PNG of the three central slices of a volume, gathered as the volume passes by in pieces. */
#ifndef RECON_IO_PICTURES_PREVIEW_H
#define RECON_IO_PICTURES_PREVIEW_H

#include <stdint.h>

#include "conebeam/image.h"
#include "conebeam/status.h"

typedef struct cli_preview cli_preview;

cone_status cli_preview_create(const cone_grid *grid, cli_preview **preview, cone_error *error);

/* Takes any box of the volume, packed. Boxes that do not overlap may come from several threads. */
void cli_preview_add(cli_preview *preview, const cone_region *region, const float *voxels);

/* What has been gathered, a few megabytes at most, with zeros for the rest. Previews of different
 * parts of one volume can be summed, and one can be saved and restored. */
float *cli_preview_samples(cli_preview *preview, int64_t *count);

/* The file appears under its name only when it is complete. */
cone_status cli_preview_write(const cli_preview *preview, const char *path, cone_error *error);

/* Accepts NULL. */
void cli_preview_destroy(cli_preview *preview);

#endif
