#define _POSIX_C_SOURCE 200809L

#include "recon/io/readers/hdf5/tiles.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/io/files/files.h"
#include "recon/io/files/scratch.h"

enum {
  TILE_BYTES = 4 << 20, /* unless one chunk is larger */
  WINDOW_FRAMES = 64    /* as many as the threads that may read views at once */
};

/* A layer is the tiles that have the same frames. Layer k lies in place k % kept_layers. */
struct cone_io_hdf5_tiles {
  const cone_io_hdf5_dataset *dataset;
  cone_allocator allocator;
  int64_t size[3], bytes; /* of a tile */
  int64_t across, down, kept_layers;
  pthread_mutex_t mutex; /* guards the rest; HDF5 itself serves one thread at a time anyway */
  int scratch;           /* -1 before the first read */
  int64_t *layers;       /* for each slot of the file: 1 + the layer whose tile it has, or 0 */
};

cone_status cone_io_hdf5_read_box(const cone_io_hdf5_dataset *dataset, const cone_region *box,
                                  void *pixels, cone_error *error) {
  const int places[3] = {2, 1 - dataset->frame_axis, dataset->frame_axis};
  hsize_t start[3], size[3];
  for (int axis = 0; axis < 3; ++axis) {
    start[places[axis]] = (hsize_t)box->first[axis];
    size[places[axis]] = (hsize_t)box->size[axis];
  }
  const int skipped = 3 - dataset->rank;
  int failed = 0;
  H5E_BEGIN_TRY {
    const hid_t stored = H5Dget_space(dataset->handle);
    const hid_t packed = H5Screate_simple(dataset->rank, size + skipped, NULL);
    failed =
        H5Sselect_hyperslab(stored, H5S_SELECT_SET, start + skipped, NULL, size + skipped, NULL) <
            0 ||
        H5Dread(dataset->handle, dataset->memory_type, packed, stored, H5P_DEFAULT, pixels) < 0;
    (void)H5Sclose(packed);
    (void)H5Sclose(stored);
  }
  H5E_END_TRY
  return !failed ? CONE_OK
                 : cone_error_set(error, CONE_IO_ERROR,
                                  "frame %lld is damaged, or is compressed by a filter that is "
                                  "not in HDF5_PLUGIN_PATH",
                                  (long long)box->first[2]);
}

static int64_t count_slots(const cone_io_hdf5_tiles *tiles) {
  return tiles->across * tiles->down * tiles->kept_layers;
}

cone_status cone_io_hdf5_tiles_create(const cone_io_hdf5_dataset *dataset,
                                      const cone_allocator *allocator, cone_io_hdf5_tiles **tiles,
                                      int64_t *memory, cone_error *error) {
  cone_io_hdf5_tiles *made = *tiles = malloc(sizeof *made);
  if (!made) {
    return cone_io_out_of_memory(error);
  }
  *made =
      (cone_io_hdf5_tiles){dataset, *allocator, .mutex = PTHREAD_MUTEX_INITIALIZER, .scratch = -1};
  int64_t *size = made->size;
  for (int axis = 0; axis < 3; ++axis) {
    size[axis] = cone_min(dataset->chunk[axis], dataset->size[axis]);
  }
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t joined = TILE_BYTES / (size[0] * size[1] * size[2] * dataset->pixel_bytes);
    size[axis] = cone_min(size[axis] * cone_max(joined, 1), dataset->size[axis]);
  }
  *memory = made->bytes = size[0] * size[1] * size[2] * dataset->pixel_bytes;
  made->across = cone_divide_up(dataset->size[0], size[0]);
  made->down = cone_divide_up(dataset->size[1], size[1]);
  made->kept_layers = cone_min(cone_divide_up(WINDOW_FRAMES, size[2]) + 1,
                               cone_divide_up(dataset->size[2], size[2]));
  return CONE_OK;
}

static cone_status unpack(cone_io_hdf5_tiles *tiles, const cone_region *tile, int64_t slot,
                          cone_error *error) {
  const int64_t bytes = tile->size[0] * tile->size[1] * tile->size[2] * tiles->dataset->pixel_bytes;
  void *pixels = cone_hal_allocate(&tiles->allocator, (size_t)bytes, error);
  cone_status status =
      pixels ? cone_io_hdf5_read_box(tiles->dataset, tile, pixels, error) : CONE_OUT_OF_MEMORY;
  if (status == CONE_OK) {
    status = cone_io_put_scratch(tiles->scratch, slot * tiles->bytes, pixels, bytes, error);
  }
  cone_hal_release(&tiles->allocator, pixels);
  return status;
}

/* Copies what `region` has of the tile with these indices. */
static cone_status read_tile(cone_io_hdf5_tiles *tiles, const int64_t index[3],
                             const cone_region *region, char *pixels, cone_error *error) {
  const cone_io_hdf5_dataset *dataset = tiles->dataset;
  cone_region tile, part;
  for (int axis = 0; axis < 3; ++axis) {
    tile.first[axis] = index[axis] * tiles->size[axis];
    tile.size[axis] = cone_min(tiles->size[axis], dataset->size[axis] - tile.first[axis]);
    part.first[axis] = cone_max(tile.first[axis], region->first[axis]);
    part.size[axis] =
        cone_min(tile.first[axis] + tile.size[axis], region->first[axis] + region->size[axis]) -
        part.first[axis];
  }
  const int64_t slot =
      (index[2] % tiles->kept_layers * tiles->down + index[1]) * tiles->across + index[0];
  if (tiles->layers[slot] != 1 + index[2]) {
    tiles->layers[slot] = 0;
    CONE_TRY(unpack(tiles, &tile, slot, error));
    tiles->layers[slot] = 1 + index[2];
  }
  const int64_t row_step = tile.size[0] * (dataset->frame_axis ? tile.size[2] : 1);
  const int64_t frame_step = tile.size[0] * (dataset->frame_axis ? 1 : tile.size[1]);
  const int64_t run =
      row_step == part.size[0] && part.size[0] == region->size[0] ? part.size[1] : 1;
  for (int64_t row = part.first[1]; row < part.first[1] + part.size[1]; row += run) {
    const int64_t from = (part.first[2] - tile.first[2]) * frame_step +
                         (row - tile.first[1]) * row_step + part.first[0] - tile.first[0];
    const int64_t to =
        (row - region->first[1]) * region->size[0] + part.first[0] - region->first[0];
    CONE_TRY(cone_io_read_at(tiles->scratch, slot * tiles->bytes + from * dataset->pixel_bytes,
                             pixels + to * dataset->pixel_bytes,
                             run * part.size[0] * dataset->pixel_bytes, error));
  }
  return CONE_OK;
}

static cone_status read_tiles(cone_io_hdf5_tiles *tiles, const cone_region *region, void *pixels,
                              cone_error *error) {
  if (tiles->scratch < 0) {
    CONE_TRY(cone_io_open_scratch(count_slots(tiles) * tiles->bytes, 0, &tiles->scratch, error));
  }
  if (!tiles->layers &&
      !(tiles->layers = calloc((size_t)count_slots(tiles), sizeof *tiles->layers))) {
    return cone_io_out_of_memory(error);
  }
  const int64_t *first = region->first, *size = tiles->size;
  for (int64_t j = first[1] / size[1]; j * size[1] < first[1] + region->size[1]; ++j) {
    for (int64_t i = first[0] / size[0]; i * size[0] < first[0] + region->size[0]; ++i) {
      CONE_TRY(read_tile(tiles, (int64_t[]){i, j, first[2] / size[2]}, region, pixels, error));
    }
  }
  return CONE_OK;
}

cone_status cone_io_hdf5_tiles_read(cone_io_hdf5_tiles *tiles, const cone_region *region,
                                    void *pixels, cone_error *error) {
  pthread_mutex_lock(&tiles->mutex);
  const cone_status status = read_tiles(tiles, region, pixels, error);
  pthread_mutex_unlock(&tiles->mutex);
  return status;
}

void cone_io_hdf5_tiles_destroy(cone_io_hdf5_tiles *tiles) {
  if (tiles) {
    if (tiles->scratch >= 0) {
      close(tiles->scratch);
    }
    pthread_mutex_destroy(&tiles->mutex);
    free(tiles->layers);
    free(tiles);
  }
}
