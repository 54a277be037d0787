/* The preview of a volume that several processes make, at once or one after another. Each keeps
 * what it has seen in a file among the unfinished work. All calls accept NULL, for no preview. */
#ifndef RECON_JOB_WORKERS_SHARED_PREVIEW_H
#define RECON_JOB_WORKERS_SHARED_PREVIEW_H

#include "conebeam/image.h"
#include "conebeam/status.h"

typedef struct cone_shared_preview cone_shared_preview;

/* `folder` must outlive the preview. It is NULL for a volume in memory, which one process makes. */
cone_status cone_shared_preview_create(const cone_grid *grid, const char *folder,
                                       cone_shared_preview **preview, cone_error *error);

/* These two are thread-safe. */
void cone_shared_preview_add(cone_shared_preview *preview, const cone_region *region,
                             const float *voxels);
cone_status cone_shared_preview_save(cone_shared_preview *preview, cone_error *error);

/* Writes the picture of all that any process has saved. */
cone_status cone_shared_preview_write(cone_shared_preview *preview, const char *path,
                                      cone_error *error);

void cone_shared_preview_destroy(cone_shared_preview *preview);

#endif
