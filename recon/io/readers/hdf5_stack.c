#define _POSIX_C_SOURCE 200809L

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hal/base.h"
#include "recon/io/files/files.h"
#include "recon/io/readers/hdf5_file.h"
#include "recon/io/readers/image_file.h"

#ifndef H5_HAVE_THREADSAFE
#error "Views are read from many threads, which takes a thread-safe build of HDF5."
#endif

typedef struct hdf5_stack {
  char *path;
  hid_t dataset, memory_type;
  int frame_axis, row_axis;
  int64_t *frames; /* of each view */
} hdf5_stack;

static void close_stack(void *user) {
  hdf5_stack *state = user;
  if (state->dataset >= 0) {
    (void)H5Dclose(state->dataset);
  }
  free(state->path);
  free(state->frames);
  free(state);
}

static cone_status read_stack(void *user, const cone_region *region, void *pixels,
                              cone_error *error) {
  const hdf5_stack *state = user;
  hsize_t start[3] = {0, 0, (hsize_t)region->first[0]};
  hsize_t size[3] = {1, 1, (hsize_t)region->size[0]};
  start[state->frame_axis] = (hsize_t)state->frames[region->first[2]];
  start[state->row_axis] = (hsize_t)region->first[1];
  size[state->row_axis] = (hsize_t)region->size[1];
  int failed = 0;
  H5E_BEGIN_TRY {
    const hid_t stored = H5Dget_space(state->dataset);
    const hid_t packed = H5Screate_simple(3, size, NULL);
    failed = H5Sselect_hyperslab(stored, H5S_SELECT_SET, start, NULL, size, NULL) < 0 ||
             H5Dread(state->dataset, state->memory_type, packed, stored, H5P_DEFAULT, pixels) < 0;
    (void)H5Sclose(packed);
    (void)H5Sclose(stored);
  }
  H5E_END_TRY
  return !failed ? CONE_OK
                 : cone_error_set(error, CONE_IO_ERROR,
                                  "%s: frame %lld is damaged, or is compressed by a filter that is "
                                  "not in HDF5_PLUGIN_PATH",
                                  state->path, (long long)start[state->frame_axis]);
}

static cone_status describe_type(hdf5_stack *state, cone_io_stack *stack, cone_error *error) {
  const hid_t type = H5Dget_type(state->dataset);
  const H5T_class_t kind = H5Tget_class(type);
  const int narrow =
      kind == H5T_INTEGER && H5Tget_size(type) <= 2 && H5Tget_sign(type) == H5T_SGN_NONE;
  (void)H5Tclose(type);
  state->memory_type = narrow ? H5T_NATIVE_UINT16 : H5T_NATIVE_FLOAT;
  stack->source.type = narrow ? CONE_UINT16 : CONE_FLOAT32;
  stack->stored_type = narrow ? CONE_UINT16 : kind == H5T_INTEGER ? CONE_INT32 : CONE_FLOAT32;
  return kind == H5T_INTEGER || kind == H5T_FLOAT
             ? CONE_OK
             : cone_error_set(error, CONE_INVALID_ARGUMENT, "it does not hold numbers");
}

/* A chunk is read whole, so chunks of whole views make bands no cheaper. */
static void describe_chunks(const hdf5_stack *state, cone_io_stack *stack) {
  const hid_t properties = H5Dget_create_plist(state->dataset);
  hsize_t chunk[3] = {0, 0, 0};
  if (H5Pget_layout(properties) == H5D_CHUNKED && H5Pget_chunk(properties, 3, chunk) == 3) {
    stack->whole_views = H5Pget_nfilters(properties) > 0 &&
                         chunk[state->row_axis] >= (hsize_t)stack->detector.size[1];
    stack->read_memory = (int64_t)(chunk[0] * chunk[1] * chunk[2] * 2 * sizeof(float));
  }
  (void)H5Pclose(properties);
}

/* HDF5 looks for a source by its name as it stands, then beside the file, and also without its
 * folder. */
static int source_exists(const char *path, const char *source) {
  const int folder_length = (int)(cone_io_base_name(path) - path);
  const char *const names[] = {source, cone_io_base_name(source)};
  int found = access(source, R_OK) == 0 || strchr(source, '%') || getenv("HDF5_VDS_PREFIX");
  for (int k = 0; k < 2 && !found; ++k) {
    char beside[2 * PATH_MAX];
    (void)snprintf(beside, sizeof beside, "%.*s%s", folder_length, path, names[k]);
    found = access(beside, R_OK) == 0;
  }
  return found;
}

/* Frames that were never written, or whose file is gone, would read as zeros without an error. */
static cone_status check_stored(const hdf5_stack *state, cone_error *error) {
  const hid_t properties = H5Dget_create_plist(state->dataset);
  cone_status status = CONE_OK;
  size_t sources = 0;
  if (H5Pget_layout(properties) == H5D_VIRTUAL) {
    (void)H5Pget_virtual_count(properties, &sources);
  } else if (H5Dget_storage_size(state->dataset) == 0) {
    status = cone_error_set(error, CONE_INVALID_ARGUMENT, "its frames were never written");
  }
  char holder[PATH_MAX] = "";
  (void)H5Fget_name(state->dataset, holder, sizeof holder);
  for (size_t k = 0; status == CONE_OK && k < sources; ++k) {
    char source[PATH_MAX] = "";
    (void)H5Pget_virtual_filename(properties, k, source, sizeof source);
    if (!source_exists(holder, source)) {
      status = cone_error_set(error, CONE_INVALID_ARGUMENT,
                              "its frames are in %s, which is missing", source);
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
  if (state->dataset < 0) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "it is missing, or links to a file that is");
  }
  hsize_t extent[3] = {1, 1, 1};
  const hid_t space = H5Dget_space(state->dataset);
  const int rank = H5Sget_simple_extent_ndims(space);
  if (rank == 3) {
    (void)H5Sget_simple_extent_dims(space, extent, NULL);
  }
  (void)H5Sclose(space);
  if (rank != 3) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "it has %d dimensions, and needs 3", rank);
  }
  const int64_t size[3] = {(int64_t)extent[2], (int64_t)extent[state->row_axis],
                           (int64_t)extent[state->frame_axis]};
  CONE_TRY(cone_io_check_image_size(size, error));
  stack->detector = cone_detector_centred(size[0], size[1], 1, 1);
  CONE_TRY(check_stored(state, error));
  describe_chunks(state, stack);
  CONE_TRY(describe_type(state, stack, error));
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
  *state = (hdf5_stack){.path = strdup(path),
                        .dataset = H5Dopen2(group, frames->name, H5P_DEFAULT),
                        .frame_axis = frames->sinograms ? 1 : 0,
                        .row_axis = frames->sinograms ? 0 : 1};
  stack->source =
      (cone_source){.struct_size = sizeof(cone_source), .user = state, .read = read_stack};
  stack->close = close_stack;
  stack->files = (const char *const *)&state->path;
  stack->file_count = 1;
  return state->path ? cone_io_blame(frames->name, describe(state, frames, stack, error), error)
                     : cone_io_out_of_memory(error);
}
