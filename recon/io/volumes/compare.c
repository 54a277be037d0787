/* How far one image file is from another. */
#include <math.h>
#include <string.h>

#include "conebeam/io/files.h"
#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/base/log.h"
#include "recon/io/host/host.h"
#include "recon/io/readers/image_file.h"

#define PLACEMENT_TOLERANCE 0.01 /* of a voxel */

enum { VOLUME, REFERENCE, MASK, FILE_COUNT };

typedef struct error_sums {
  int64_t voxels;
  double squared_error, squared_reference, largest;
} error_sums;

/* How far apart corresponding corners can lie along a world axis. */
static double displacement(const cone_grid *a, const cone_grid *b, int axis) {
  double sum = fabs(a->origin[axis] - b->origin[axis]);
  for (int index = 0; index < 3; ++index) {
    sum += (double)(a->size[index] - 1) * fabs(a->direction[3 * axis + index] * a->spacing[index] -
                                               b->direction[3 * axis + index] * b->spacing[index]);
  }
  return sum;
}

static cone_status check_grid(const cone_logger *logger, const cone_io_image_file *file,
                              const cone_io_image_file *reference, cone_error *error) {
  const cone_grid *a = &file->grid, *b = &reference->grid;
  if (memcmp(a->size, b->size, sizeof a->size) != 0) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "%s has %lld x %lld x %lld voxels, but %s has %lld x %lld x %lld",
                          file->path, (long long)a->size[0], (long long)a->size[1],
                          (long long)a->size[2], reference->path, (long long)b->size[0],
                          (long long)b->size[1], (long long)b->size[2]);
  }
  if (displacement(a, b, 0) + displacement(a, b, 1) + displacement(a, b, 2) >
      PLACEMENT_TOLERANCE * b->spacing[0]) {
    cone_log(logger, CONE_LOG_WARNING,
             "%s and %s differ in spacing, origin or direction; they are compared by index",
             file->path, reference->path);
  }
  return CONE_OK;
}

/* `slices` holds a slice of each file, `count` apart. */
static cone_status add_slice(const cone_io_image_file *files, int64_t slice, float *slices,
                             error_sums *sums, cone_error *error) {
  const int64_t *size = files->grid.size, count = size[0] * size[1];
  const cone_region region = {{0, 0, slice}, {size[0], size[1], 1}};
  for (int file = 0; file < FILE_COUNT && files[file].path; ++file) {
    CONE_TRY(cone_io_image_file_read_floats(&files[file], &region, slices + file * count, error));
  }
  for (int64_t index = 0; index < count; ++index) {
    if (files[MASK].path && slices[MASK * count + index] == 0) {
      continue;
    }
    const double value = slices[index], reference = slices[REFERENCE * count + index];
    if (!isfinite(value - reference)) {
      return cone_error_set(
          error, CONE_INVALID_ARGUMENT, "%s: voxel (%lld, %lld, %lld) is not finite",
          files[isfinite(value) ? REFERENCE : VOLUME].path, (long long)(index % size[0]),
          (long long)(index / size[0]), (long long)slice);
    }
    ++sums->voxels;
    sums->squared_error += (value - reference) * (value - reference);
    sums->squared_reference += reference * reference;
    sums->largest = fmax(sums->largest, fabs(value - reference));
  }
  return CONE_OK;
}

static cone_status measure(const char *const paths[FILE_COUNT], cone_io_host *host,
                           cone_io_image_file *files, error_sums *sums, cone_error *error) {
  for (int file = 0; file < FILE_COUNT && paths[file]; ++file) {
    CONE_TRY(cone_io_image_file_open(paths[file], &host->lent.allocator, &files[file], error));
  }
  for (int file = 0; file < FILE_COUNT && paths[file]; ++file) {
    CONE_TRY(check_grid(&host->logger, &files[file], &files[REFERENCE], error));
  }
  const int64_t *size = files->grid.size;
  const cone_allocator *allocator = &host->lent.allocator;
  float *slices =
      cone_hal_allocate(allocator, FILE_COUNT * size[0] * size[1] * sizeof *slices, error);
  cone_status status = slices ? CONE_OK : CONE_OUT_OF_MEMORY;
  const cone_io_stage stage = {host, "comparing"};
  for (int64_t slice = 0; status == CONE_OK && slice < size[2]; ++slice) {
    if ((status = cone_io_stage_update(&stage, (double)slice / (double)size[2], error)) ==
        CONE_OK) {
      status = add_slice(files, slice, slices, sums, error);
    }
  }
  cone_hal_release(allocator, slices);
  CONE_TRY(cone_io_stage_end(&stage, status));
  return sums->voxels > 0 ? CONE_OK
                          : cone_error_set(error, CONE_INVALID_ARGUMENT,
                                           "%s: the mask is 0 everywhere", paths[MASK]);
}

cone_status cone_volume_compare(const char *path, const char *reference, const char *mask,
                                const cone_host *host, cone_difference *difference,
                                cone_error *error) {
  if (!path || !reference || !difference ||
      difference->struct_size < CONE_SIZE_THROUGH(cone_difference, voxels)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "a comparison needs two files, and a result with its struct_size");
  }
  cone_io_image_file files[FILE_COUNT] = {0};
  error_sums sums = {0};
  cone_io_host own;
  cone_status status = cone_io_host_open(&own, host, error);
  if (status == CONE_OK) {
    status = measure((const char *[]){path, reference, mask}, &own, files, &sums, error);
  }
  for (int file = 0; file < FILE_COUNT; ++file) {
    cone_io_image_file_close(&files[file]);
  }
  cone_io_host_close(&own);
  CONE_TRY(status);
  const cone_difference found = {
      difference->struct_size,
      sums.squared_error > 0 ? sqrt(sums.squared_error / sums.squared_reference) : 0,
      sqrt(sums.squared_error / (double)sums.voxels), sums.largest, sums.voxels};
  cone_hal_copy_out(difference, difference->struct_size, &found, sizeof found);
  return CONE_OK;
}
