/* The levels of a Zarr volume: their chunks, and how each is made from the one before. */
#ifndef RECON_IO_WRITERS_ZARR_LEVELS_H
#define RECON_IO_WRITERS_ZARR_LEVELS_H

#include "recon/io/writers/format.h"

enum { CONE_ZARR_CHUNK_SIZE = 128 };

typedef struct cone_zarr_level {
  int number;
  int64_t size[3];
  int64_t chunk[3];  /* voxels in a chunk, which is stored whole even at an edge */
  int64_t chunks[3]; /* how many there are */
  int64_t chunk_count;
  int64_t chunk_bytes;
} cone_zarr_level;

cone_zarr_level cone_zarr_get_level(const cone_io_target *target, int number);
int cone_zarr_count_levels(const cone_io_target *target);

/* The voxels of a level that its chunk number `index` holds. */
cone_region cone_zarr_get_chunk(const cone_zarr_level *from, int64_t index);

/* The file of the chunk that holds a voxel. */
cone_status cone_zarr_chunk_path(const cone_io_target *target, const cone_zarr_level *from,
                                 const int64_t voxel[3], char path[CONE_IO_PATH_SIZE],
                                 cone_error *error);

/* These three are the format's `follower`, `finish` and `memory`. The follower sends level 0 to the
 * disk and makes level 1. */
extern const cone_io_follower cone_zarr_follower;
cone_status cone_zarr_finish(const cone_io_target *target, cone_error *error);
int64_t cone_zarr_halving_memory(const cone_io_target *target);

#endif
