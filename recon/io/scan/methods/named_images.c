#include "recon/io/scan/methods/named_images.h"

#include <math.h>
#include <stdio.h>

#include "hal/base.h"
#include "recon/base/image.h"
#include "recon/io/files/files.h"
#include "recon/io/options/methods.h"
#include "recon/io/readers/file_stack.h"
#include "recon/io/readers/image_file.h"

/* How far apart the same voxel of two grids may be, in voxels. NIfTI rounds places to float32. */
#define PLACE_TOLERANCE 0.02

/* Unit voxels from the origin are what a program writes that knows of no place. */
static int states_place(const cone_io_image_file *file) {
  int is_plain = 1;
  for (int axis = 0; axis < 3; axis++) {
    is_plain &= file->grid.origin[axis] == 0 && file->grid.spacing[axis] == 1;
  }
  return !is_plain && (file->format == &cone_io_itk_format || file->format == &cone_io_vtk_format);
}

static cone_status open_files(const cone_scan *scan, const cone_io_file_list *files,
                              cone_named_image *image, cone_error *error) {
  if (cone_io_image_format_of(files->paths[0]) == &cone_io_dicom_format) {
    return cone_error_set(error, CONE_UNSUPPORTED,
                          "%s: DICOM is read as projections only; convert it to MetaImage, NRRD or "
                          "NIfTI",
                          image->name);
  }
  cone_io_image_file first;
  CONE_TRY(cone_io_image_file_open(files->paths[0], NULL, &first, error));
  image->grid = first.grid;
  image->has_place = files->count == 1 && states_place(&first);
  cone_io_image_file_close(&first);
  CONE_TRY(cone_io_stack_open((const char *const *)files->paths, files->count,
                              &scan->host.lent.allocator, &image->stack, error));
  image->grid.size[2] = image->stack.view_count;
  return CONE_OK;
}

cone_status cone_named_image_open(const cone_scan *scan, const char *setting,
                                  cone_named_image *image, cone_error *error) {
  *image = (cone_named_image){.name = cone_options_get(scan->options, setting)};
  (void)snprintf(image->setting, sizeof image->setting, "`%s`", setting);
  cone_io_file_list files = {0};
  cone_status status = cone_io_list_named_images(image->name, &files, error);
  if (status == CONE_OK) {
    status = open_files(scan, &files, image, error);
  }
  cone_io_file_list_free(&files);
  return cone_io_blame(image->setting, status, error);
}

void cone_named_image_close(cone_named_image *image) {
  cone_io_stack_close(&image->stack);
}

/* A bound on the distance between the two places of any voxel. */
static double distance_between(const cone_grid *a, const cone_grid *b) {
  double sum = cone_length(cone_minus(cone_vector_load(a->origin), cone_vector_load(b->origin)));
  for (int axis = 0; axis < 3; axis++) {
    sum += (double)(a->size[axis] - 1) *
           cone_length(cone_minus(cone_grid_step(a, axis), cone_grid_step(b, axis)));
  }
  return sum;
}

cone_status cone_named_image_match(const cone_named_image *image, const cone_grid *grid,
                                   cone_error *error) {
  const int64_t *has = image->grid.size, *needs = grid->size;
  if (has[0] != needs[0] || has[1] != needs[1] || has[2] != needs[2]) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "%s: %s has a size of %lld x %lld x %lld, not %lld x %lld x %lld",
                          image->setting, image->name, (long long)has[0], (long long)has[1],
                          (long long)has[2], (long long)needs[0], (long long)needs[1],
                          (long long)needs[2]);
  }
  const double voxel = fmin(fmin(grid->spacing[0], grid->spacing[1]), grid->spacing[2]);
  return !image->has_place || distance_between(&image->grid, grid) <= PLACE_TOLERANCE * voxel
             ? CONE_OK
             : cone_error_set(error, CONE_INVALID_ARGUMENT,
                              "%s: %s has another spacing, origin or direction than the volume; "
                              "`like` gives the volume an image's grid",
                              image->setting, image->name);
}

cone_status cone_named_image_read(const cone_named_image *image, const cone_region *region,
                                  float *values, cone_error *error) {
  CONE_TRY(cone_io_blame(image->setting,
                         cone_io_stack_read_floats(&image->stack, region, values, error), error));
  int are_finite = 1;
  for (int64_t index = 0; index < region->size[0] * region->size[1]; index++) {
    are_finite &= isfinite(values[index]) != 0;
  }
  return are_finite ? CONE_OK
                    : cone_error_set(error, CONE_INVALID_ARGUMENT,
                                     "%s: slice %lld of %s has a value that is NaN or infinite",
                                     image->setting, (long long)region->first[2], image->name);
}

static cone_status list_files(const cone_scan *scan, const char *setting, cone_io_file_list *files,
                              cone_error *error) {
  if (!cone_options_get(scan->options, setting)) {
    return CONE_OK;
  }
  cone_named_image image;
  cone_status status = cone_named_image_open(scan, setting, &image, error);
  for (int64_t index = 0; status == CONE_OK && index < image.stack.file_count; index++) {
    status = cone_io_file_list_add(files, image.stack.files[index], error);
  }
  cone_named_image_close(&image);
  return status;
}

cone_status cone_scan_list_named_images(const cone_scan *scan, cone_io_file_list *files,
                                        cone_error *error) {
  CONE_TRY(list_files(scan, "input", files, error));
  CONE_TRY(list_files(scan, "mask", files, error));
  return list_files(scan, "weights", files, error);
}

cone_status cone_scan_take_input_grid(const cone_scan *scan, cone_grid *grid, cone_error *error) {
  if (!scan->options->input.given || cone_options_amend_a_grid(scan->options)) {
    return CONE_OK;
  }
  cone_named_image image;
  const cone_status status = cone_named_image_open(scan, "input", &image, error);
  /* An image with no place can only be meant to lie on a folder's own grid. */
  if (status == CONE_OK && (image.has_place || !scan->folder)) {
    *grid = image.grid;
  }
  cone_named_image_close(&image);
  return status;
}
