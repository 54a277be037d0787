/* Reads views from a compressed dataset whose chunks span several frames. HDF5 would unpack such a
 * chunk again for each view. Here chunks are joined into tiles, and each tile is unpacked once into
 * a scratch file. That file keeps a window of frames: all of them if a chunk spans all. */
#ifndef RECON_IO_READERS_HDF5_TILES_H
#define RECON_IO_READERS_HDF5_TILES_H

#include <hdf5.h>

#include "conebeam/host.h"
#include "conebeam/image.h"
#include "conebeam/status.h"

CONE_BEGIN_DECLARATIONS

/* A 3-D dataset, with triples in the order (columns, rows, frames). */
typedef struct cone_io_hdf5_dataset {
  hid_t handle, memory_type;
  int64_t pixel_bytes;
  int rank;       /* 3, or 2 if the file leaves out the first axis */
  int frame_axis; /* in the file: 0, or 1 for sinograms */
  int64_t size[3], chunk[3];
} cone_io_hdf5_dataset;

/* Reads a box straight from the file, packed in the file's order of axes. */
cone_status cone_io_hdf5_read_box(const cone_io_hdf5_dataset *dataset, const cone_region *box,
                                  void *pixels, cone_error *error);

typedef struct cone_io_hdf5_tiles cone_io_hdf5_tiles;

/* The dataset must outlive the tiles. Sets *memory to what a read holds besides HDF5's chunk. */
cone_status cone_io_hdf5_tiles_create(const cone_io_hdf5_dataset *dataset,
                                      const cone_allocator *allocator, cone_io_hdf5_tiles **tiles,
                                      int64_t *memory, cone_error *error);

/* Reads a rectangle of one frame. Thread-safe. */
cone_status cone_io_hdf5_tiles_read(cone_io_hdf5_tiles *tiles, const cone_region *region,
                                    void *pixels, cone_error *error);

/* Accepts NULL. */
void cone_io_hdf5_tiles_destroy(cone_io_hdf5_tiles *tiles);

CONE_END_DECLARATIONS

#endif
