#define _POSIX_C_SOURCE 200809L

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hal/base.h"
#include "recon/io/files/files.h"
#include "recon/io/readers/hdf5/file.h"
#include "recon/io/readers/hdf5/filters.h"
#include "recon/io/readers/hdf5/tiles.h"
#include "recon/io/readers/image_file.h"
#include "recon/io/wrappers/joined_stack.h"

#ifndef H5_HAVE_THREADSAFE
#error "Views are read from many threads, which takes a thread-safe build of HDF5."
#endif

enum { SAMPLED_SOURCES = 8 }; /* of a virtual dataset, whose chunks are looked at */

typedef struct hdf5_stack {
  char *path;
  cone_io_hdf5_dataset data;
  cone_io_hdf5_tiles *tiles; /* NULL if views are read straight from the file */
  int64_t *frames;           /* of each view */
} hdf5_stack;

static void close_stack(void *user) {
  hdf5_stack *state = user;
  cone_io_hdf5_tiles_destroy(state->tiles);
  if (state->data.handle >= 0) {
    (void)H5Dclose(state->data.handle);
  }
  free(state->path);
  free(state->frames);
  free(state);
}

static cone_status read_stack(void *user, const cone_region *region, void *pixels,
                              cone_error *error) {
  const hdf5_stack *state = user;
  cone_region frame = *region;
  frame.first[2] = state->frames[region->first[2]];
  return cone_io_blame(state->path,
                       state->tiles ? cone_io_hdf5_tiles_read(state->tiles, &frame, pixels, error)
                                    : cone_io_hdf5_read_box(&state->data, &frame, pixels, error),
                       error);
}

static cone_status describe_type(hdf5_stack *state, cone_io_stack *stack, cone_error *error) {
  const hid_t type = H5Dget_type(state->data.handle);
  const H5T_class_t kind = H5Tget_class(type);
  const int narrow =
      kind == H5T_INTEGER && H5Tget_size(type) <= 2 && H5Tget_sign(type) == H5T_SGN_NONE;
  (void)H5Tclose(type);
  state->data.memory_type = narrow ? H5T_NATIVE_UINT16 : H5T_NATIVE_FLOAT;
  stack->source.type = narrow ? CONE_UINT16 : CONE_FLOAT32;
  state->data.pixel_bytes = cone_pixel_size(stack->source.type);
  stack->stored_type = narrow ? CONE_UINT16 : kind == H5T_INTEGER ? CONE_INT32 : CONE_FLOAT32;
  return kind == H5T_INTEGER || kind == H5T_FLOAT
             ? CONE_OK
             : cone_error_set(error, CONE_INVALID_ARGUMENT, "it does not hold numbers");
}

/* Keeps the chunks of a dataset, or of a source of a virtual one, if they span the most frames. */
static void note_chunks(hdf5_stack *state, hid_t dataset) {
  const hid_t properties = H5Dget_create_plist(dataset);
  const int frame_axis = state->data.frame_axis;
  const int rank = state->data.rank;
  hsize_t chunk[3] = {1, 1, 1};
  if (H5Pget_layout(properties) == H5D_CHUNKED &&
      H5Pget_chunk(properties, rank, chunk + 3 - rank) == rank && H5Pget_nfilters(properties) > 0 &&
      (int64_t)chunk[frame_axis] > state->data.chunk[2]) {
    state->data.chunk[0] = (int64_t)chunk[2];
    state->data.chunk[1] = (int64_t)chunk[1 - frame_axis];
    state->data.chunk[2] = (int64_t)chunk[frame_axis];
  }
  (void)H5Pclose(properties);
}

/* A compressed chunk is read whole, so chunks of whole views make bands no cheaper. */
static cone_status plan_reading(hdf5_stack *state, cone_io_stack *stack, cone_error *error) {
  const int64_t *chunk = state->data.chunk;
  int64_t tile_bytes = 0;
  if (chunk[2] > 1) {
    CONE_TRY(cone_io_hdf5_tiles_create(&state->data, &stack->allocator, &state->tiles, &tile_bytes,
                                       error));
  }
  stack->whole_views = chunk[1] >= state->data.size[1];
  stack->read_memory = chunk[0] * chunk[1] * chunk[2] * 2 * (int64_t)sizeof(float) + tile_bytes;
  return CONE_OK;
}

/* HDF5 looks for a source by its name as it stands, then beside the file, and also without its
 * folder. */
static int find_source(const char *path, const char *source, char found[2 * PATH_MAX]) {
  const int folder_length = (int)(cone_io_base_name(path) - path);
  const char *const names[] = {strcmp(source, ".") == 0 ? path : source, source,
                               cone_io_base_name(source)};
  for (int k = 0; k < 3; ++k) {
    (void)snprintf(found, 2 * (size_t)PATH_MAX, "%.*s%s", k ? folder_length : 0, path, names[k]);
    if (access(found, R_OK) == 0) {
      return 1;
    }
  }
  return strchr(source, '%') || getenv("HDF5_VDS_PREFIX");
}

typedef struct source_visit {
  hdf5_stack *state;
  char name[PATH_MAX];
} source_visit;

static cone_status note_source_chunks(hid_t file, void *user, cone_error *error) {
  (void)error;
  const source_visit *visit = user;
  const hid_t dataset = H5Dopen2(file, visit->name, H5P_DEFAULT);
  note_chunks(visit->state, dataset);
  (void)H5Dclose(dataset);
  return CONE_OK;
}

/* Frames that were never written, or whose file is gone, would read as zeros without an error. */
static cone_status check_stored(hdf5_stack *state, cone_error *error) {
  const hid_t properties = H5Dget_create_plist(state->data.handle);
  cone_status status = CONE_OK;
  size_t sources = 0;
  if (H5Pget_layout(properties) == H5D_VIRTUAL) {
    (void)H5Pget_virtual_count(properties, &sources);
  } else if (H5Dget_storage_size(state->data.handle) == 0) {
    status = cone_error_set(error, CONE_INVALID_ARGUMENT, "its frames were never written");
  }
  char holder[PATH_MAX] = "";
  (void)H5Fget_name(state->data.handle, holder, sizeof holder);
  for (size_t k = 0; status == CONE_OK && k < sources; ++k) {
    char source[PATH_MAX] = "", found[2 * PATH_MAX];
    (void)H5Pget_virtual_filename(properties, k, source, sizeof source);
    if (!find_source(holder, source, found)) {
      status = cone_error_set(error, CONE_INVALID_ARGUMENT,
                              "its frames are in %s, which is missing", source);
    } else if (k % (sources / SAMPLED_SOURCES + 1) == 0) {
      source_visit visit = {.state = state};
      (void)H5Pget_virtual_dsetname(properties, k, visit.name, sizeof visit.name);
      (void)cone_io_with_hdf5(found, note_source_chunks, &visit, NULL);
    }
  }
  (void)H5Pclose(properties);
  return status;
}

static cone_status pick_frames(hdf5_stack *state, const cone_io_hdf5_frames *frames, int64_t count,
                               cone_io_stack *stack, cone_error *error) {
  if (frames->keys && frames->key_count != count) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "it has %lld frames for %lld image keys",
                          (long long)count, (long long)frames->key_count);
  }
  if (!(state->frames = calloc((size_t)count, sizeof *state->frames))) {
    return cone_io_out_of_memory(error);
  }
  for (int64_t frame = 0; frame < count; ++frame) {
    if (!frames->keys || frames->keys[frame] == frames->key) {
      state->frames[stack->view_count++] = frame;
    }
  }
  return CONE_OK;
}

static cone_status describe(hdf5_stack *state, const cone_io_hdf5_frames *frames,
                            cone_io_stack *stack, cone_error *error) {
  if (state->data.handle < 0) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "it is missing, or links to a file that is");
  }
  hsize_t extent[3] = {1, 1, 1};
  const hid_t space = H5Dget_space(state->data.handle);
  const int rank = H5Sget_simple_extent_ndims(space);
  state->data.rank = rank;
  if (rank == 2 || rank == 3) {
    (void)H5Sget_simple_extent_dims(space, extent + 3 - rank, NULL);
  }
  (void)H5Sclose(space);
  if (rank != 2 && rank != 3) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "it has %d dimensions, and needs 2 or 3",
                          rank);
  }
  const int64_t size[3] = {(int64_t)extent[2], (int64_t)extent[1 - state->data.frame_axis],
                           (int64_t)extent[state->data.frame_axis]};
  CONE_TRY(cone_io_check_image_size(size, error));
  stack->detector = cone_detector_centred(size[0], size[1], 1, 1);
  CONE_TRY(cone_io_hdf5_provide_filters(state->data.handle, error));
  CONE_TRY(check_stored(state, error));
  memcpy(state->data.size, size, sizeof size);
  note_chunks(state, state->data.handle);
  CONE_TRY(describe_type(state, stack, error));
  CONE_TRY(plan_reading(state, stack, error));
  return pick_frames(state, frames, size[2], stack, error);
}

cone_status cone_io_hdf5_open_stack(hid_t group, const char *path,
                                    const cone_io_hdf5_frames *frames,
                                    const cone_allocator *allocator, cone_io_stack *stack,
                                    cone_error *error) {
  *stack = (cone_io_stack){.allocator = *allocator};
  hdf5_stack *state = calloc(1, sizeof *state);
  if (!state) {
    return cone_io_out_of_memory(error);
  }
  /* HDF5's cache would load a whole chunk for one view's part, even if it is not compressed. */
  const hid_t uncached = H5Pcreate(H5P_DATASET_ACCESS);
  (void)H5Pset_chunk_cache(uncached, 0, 0, H5D_CHUNK_CACHE_W0_DEFAULT);
  *state = (hdf5_stack){.path = strdup(path),
                        .data = {.handle = H5Dopen2(group, frames->name, uncached),
                                 .frame_axis = frames->sinograms ? 1 : 0}};
  (void)H5Pclose(uncached);
  stack->source =
      (cone_source){.struct_size = sizeof(cone_source), .user = state, .read = read_stack};
  stack->close = close_stack;
  stack->files = (const char *const *)&state->path;
  stack->file_count = 1;
  return state->path ? cone_io_blame(frames->name, describe(state, frames, stack, error), error)
                     : cone_io_out_of_memory(error);
}

cone_status cone_io_hdf5_append_stacks(hid_t group, const char *path,
                                       const cone_io_file_list *names, cone_io_hdf5_frames frames,
                                       const cone_allocator *allocator, cone_io_stack *stack,
                                       cone_error *error) {
  cone_status status = CONE_OK;
  for (int64_t k = 0; status == CONE_OK && k < names->count; ++k) {
    cone_io_stack part = {0};
    frames.name = names->paths[k];
    status = cone_io_hdf5_open_stack(group, path, &frames, allocator, &part, error);
    if (status == CONE_OK) {
      status = cone_io_blame(frames.name, cone_io_stack_append(stack, &part, error), error);
    }
    cone_io_stack_close(&part);
  }
  return status;
}
