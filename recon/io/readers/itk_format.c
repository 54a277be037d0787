/* The formats whose headers ITK reads. Pixels that lie packed in the file are read straight from
 * it, a band at a time. Any others are unpacked first: once for a stack, and at each read for one
 * view. */
#define _POSIX_C_SOURCE 200809L
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "hal/os/system.h"
#include "recon/io/files/files.h"
#include "recon/io/files/scratch.h"
#include "recon/io/readers/image_file.h"
#include "recon/io/readers/itk_bridge.h"
#include "recon/io/readers/packed.h"

#define BEST_DEFLATE_RATIO 1032

typedef struct itk_file {
  cone_io_itk_header header;
  cone_io_layout layout;
  pthread_mutex_t mutex; /* guards the next two */
  int unpacked;          /* the scratch file of a stack, or -1 */
  cone_error *failure;   /* why there is none, so that each thread need not find out again */
} itk_file;

static int64_t view_bytes(const cone_io_image_file *file) {
  return file->grid.size[0] * file->grid.size[1] * cone_pixel_size(file->type);
}

static int64_t all_bytes(const cone_io_image_file *file) {
  return view_bytes(file) * file->grid.size[2];
}

static const char *pixel_path(const cone_io_image_file *file) {
  return file->data_path ? file->data_path : file->path;
}

static cone_status blame_data(const cone_io_image_file *file, cone_status status,
                              cone_error *error) {
  return file->data_path ? cone_io_blame(file->data_path, status, error) : status;
}

static cone_status check_pixels(const cone_io_image_file *file, cone_io_layout *layout,
                                cone_error *error) {
  const int64_t bytes = all_bytes(file);
  if (layout->encoding == CONE_IO_ENCODING_OTHER) {
    if (bytes > cone_hal_free_memory() / 2) {
      return cone_error_set(error, CONE_OUT_OF_MEMORY,
                            "its %lld bytes are too many for memory, and can only be read at once",
                            (long long)bytes);
    }
    return CONE_OK;
  }
  int64_t length = 0;
  CONE_TRY(cone_io_file_size(pixel_path(file), &length, error));
  if (layout->offset < 0) {
    layout->offset = cone_max(length - bytes, 0);
  }
  if (layout->encoding == CONE_IO_ENCODING_RAW) {
    return cone_io_check_length(length, layout->offset + bytes, error);
  }
  if (bytes / BEST_DEFLATE_RATIO >= length - layout->offset) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "the file is cut off: its %lld bytes cannot hold %lld compressed",
                          (long long)length, (long long)bytes);
  }
  return CONE_OK;
}

static cone_status open_itk(cone_io_image_file *file, cone_error *error) {
  itk_file *state = file->state = calloc(1, sizeof *state);
  if (!state) {
    return cone_io_out_of_memory(error);
  }
  state->unpacked = -1;
  pthread_mutex_init(&state->mutex, NULL);
  CONE_TRY(cone_io_itk_read_header(file->path, &state->header, &state->layout, error));
  file->data_path = state->layout.path;
  file->grid = state->header.grid;
  file->type = state->header.type;
  CONE_TRY(cone_io_check_image_size(file->grid.size, error));
  file->whole_views = state->layout.encoding != CONE_IO_ENCODING_RAW && file->grid.size[2] == 1;
  file->read_memory = CONE_IO_CHUNK_BYTES + (file->whole_views ? view_bytes(file) : 0);
  return blame_data(file, check_pixels(file, &state->layout, error), error);
}

static cone_status fill_scratch(const cone_io_image_file *file, int scratch, cone_error *error) {
  const itk_file *state = file->state;
  const cone_io_layout *layout = &state->layout;
  if (layout->encoding == CONE_IO_ENCODING_DEFLATE) {
    return cone_io_inflate_to_scratch(pixel_path(file), layout->offset,
                                      layout->skip + all_bytes(file), scratch, error);
  }
  void *pixels = cone_hal_allocate(&file->allocator, all_bytes(file), error);
  cone_status status =
      pixels ? cone_io_itk_read(file->path, &state->header, pixels, error) : CONE_OUT_OF_MEMORY;
  if (status == CONE_OK) {
    status = cone_io_append_scratch(scratch, pixels, all_bytes(file), error);
  }
  cone_hal_release(&file->allocator, pixels);
  return status;
}

static cone_status unpack(const cone_io_image_file *file, int *descriptor, cone_error *error) {
  int scratch = -1;
  CONE_TRY(cone_io_open_scratch(all_bytes(file), file->whole_views, &scratch, error));
  const cone_status status = fill_scratch(file, scratch, error);
  if (status == CONE_OK) {
    *descriptor = scratch;
  } else {
    close(scratch);
  }
  return status;
}

static cone_status unpack_once(const cone_io_image_file *file, cone_error *error) {
  itk_file *state = file->state;
  cone_error failure = {0};
  pthread_mutex_lock(&state->mutex);
  if (state->failure) {
    failure = *state->failure;
  } else if (state->unpacked < 0 && unpack(file, &state->unpacked, &failure) != CONE_OK &&
             (state->failure = malloc(sizeof failure))) {
    *state->failure = failure;
  }
  pthread_mutex_unlock(&state->mutex);
  return failure.status == CONE_OK ? CONE_OK
                                   : cone_error_set(error, failure.status, "%s", failure.message);
}

static cone_status read_packed(const cone_io_image_file *file, const cone_region *region,
                               void *pixels, cone_error *error) {
  const itk_file *state = file->state;
  const cone_io_layout *layout = &state->layout;
  const int raw = layout->encoding == CONE_IO_ENCODING_RAW;
  const int64_t start = raw ? layout->offset : layout->skip;
  const cone_io_packed_view view = {start + region->first[2] * view_bytes(file), file->grid.size[0],
                                    file->type, layout->swapped, &file->allocator};
  if (!raw && !file->whole_views) {
    CONE_TRY(unpack_once(file, error));
    return cone_io_read_packed(state->unpacked, &view, region, pixels, error);
  }
  int descriptor = -1;
  CONE_TRY(raw ? cone_io_open_file(pixel_path(file), &descriptor, NULL, error)
               : unpack(file, &descriptor, error));
  const cone_status status = cone_io_read_packed(descriptor, &view, region, pixels, error);
  close(descriptor);
  return status;
}

static cone_status read_itk(const cone_io_image_file *file, const cone_region *region, void *pixels,
                            cone_error *error) {
  return blame_data(file, read_packed(file, region, pixels, error), error);
}

static void close_itk(void *user) {
  itk_file *state = user;
  if (state->unpacked >= 0) {
    close(state->unpacked);
  }
  pthread_mutex_destroy(&state->mutex);
  free(state->failure);
  free(state);
}

const cone_io_image_format cone_io_itk_format = {
    .extensions = (const char *const[]){".mha", ".mhd", ".nrrd", ".nhdr", ".nii", ".nii.gz", NULL},
    .open = open_itk,
    .read = read_itk,
    .close = close_itk,
};

const cone_io_image_format cone_io_vtk_format = {
    .extensions = (const char *const[]){".vtk", NULL},
    .open = open_itk,
    .read = read_itk,
    .close = close_itk,
    .is_secondary = 1,
};
