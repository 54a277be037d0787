#include "recon/io/scan/data.h"

#include <stdlib.h>
#include <string.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/geometry/orbits/cylinder.h"
#include "recon/io/files/file_list.h"
#include "recon/io/files/files.h"
#include "recon/io/wrappers/crop_bin_median.h"

void cone_io_scan_drop_corrections(cone_io_scan *scan) {
  cone_corrections *corrections = &scan->corrections;
  cone_io_scan_drop_flats(scan);
  cone_io_scan_release(scan, corrections->dark);
  cone_io_scan_release(scan, corrections->defects);
  cone_io_scan_release(scan, corrections->rings);
  cone_io_scan_release(scan, corrections->polynomial);
  cone_default_corrections(corrections);
}

void cone_io_scan_close(cone_io_scan *scan) {
  cone_io_stack_close(&scan->stack);
  cone_geometry_destroy(scan->geometry);
  cone_io_scan_drop_corrections(scan);
  cone_io_scan_release(scan, scan->motion.signal);
  cone_io_scan_release(scan, scan->motion.field);
  cone_io_file_list_free(&scan->metadata_files);
  cone_io_file_list_free(&scan->later_parts);
  *scan = (cone_io_scan){0};
}

cone_status cone_io_scan_add_file(cone_io_scan *scan, const char *path, cone_error *error) {
  return cone_io_file_list_add(&scan->metadata_files, path, error);
}

void *cone_io_scan_allocate(const cone_io_scan *scan, int64_t count, size_t size,
                            cone_error *error) {
  return cone_hal_allocate_zeros(&scan->allocator, (size_t)count * size, error);
}

void cone_io_scan_release(const cone_io_scan *scan, const void *array) {
  cone_hal_release(&scan->allocator, (void *)array);
}

int64_t cone_io_scan_bytes(const cone_io_scan *scan) {
  const cone_corrections *corrections = &scan->corrections;
  const int64_t images = (corrections->flats ? corrections->flat_count : 0) +
                         (corrections->dark != NULL) + (corrections->rings != NULL);
  const int64_t pixel_bytes = images * (int64_t)sizeof(float) + (corrections->defects != NULL);
  const int64_t *points = scan->motion.grid.size;
  const int64_t field_bytes =
      3 * (int64_t)sizeof(float) * points[0] * points[1] * points[2] * scan->motion.frame_count;
  return field_bytes + pixel_bytes * scan->stack.detector.size[0] * scan->stack.detector.size[1] +
         scan->cache_bytes;
}

void cone_io_scan_drop_flats(cone_io_scan *scan) {
  cone_corrections *corrections = &scan->corrections;
  cone_io_scan_release(scan, corrections->open_beams);
  cone_io_scan_release(scan, corrections->flats);
  cone_io_scan_release(scan, corrections->flat_positions);
  corrections->open_beams = corrections->flat_positions = NULL;
  corrections->flats = NULL;
  corrections->flat_count = 0;
}

/* New pixel (i, j) is the block of `factors` old pixels from first + (i, j) * factors. It never
 * comes later in memory than they do, so an image shrinks in place. */
typedef struct shrinking {
  int64_t old_size[2], new_size[2], first[2], factors[2];
} shrinking;

/* The index of the `part`-th old pixel that goes into new pixel `index` of a run of images. */
static int64_t old_index(const shrinking *plan, int64_t index, int64_t part) {
  const int64_t *size = plan->new_size, *factors = plan->factors;
  const int64_t column = plan->first[0] + index % size[0] * factors[0] + part % factors[0];
  const int64_t row = plan->first[1] + index / size[0] % size[1] * factors[1] + part / factors[0];
  const int64_t image = index / (size[0] * size[1]);
  return (image * plan->old_size[1] + row) * plan->old_size[0] + column;
}

static void shrink_images(const shrinking *plan, float *images, int64_t count) {
  const int64_t parts = plan->factors[0] * plan->factors[1];
  for (int64_t index = 0; images && index < count * plan->new_size[0] * plan->new_size[1];
       ++index) {
    double sum = 0;
    for (int64_t part = 0; part < parts; ++part) {
      sum += images[old_index(plan, index, part)];
    }
    images[index] = (float)(sum / (double)parts);
  }
}

/* One defect spoils the mean of its block. */
static void shrink_defects(const shrinking *plan, uint8_t *defects) {
  for (int64_t index = 0; defects && index < plan->new_size[0] * plan->new_size[1]; ++index) {
    uint8_t any = 0;
    for (int64_t part = 0; part < plan->factors[0] * plan->factors[1]; ++part) {
      any |= defects[old_index(plan, index, part)];
    }
    defects[index] = any;
  }
}

/* Moves an array into a smaller one, so that its memory is given back. */
static const void *refit(const cone_io_scan *scan, const void *array, int64_t bytes) {
  void *smaller = array ? cone_hal_allocate(&scan->allocator, (size_t)bytes, NULL) : NULL;
  if (!smaller) {
    return array;
  }
  memcpy(smaller, array, (size_t)bytes);
  cone_io_scan_release(scan, array);
  return smaller;
}

static void shrink_corrections(const shrinking *plan, cone_io_scan *scan) {
  cone_corrections *corrections = &scan->corrections;
  const int64_t pixels = plan->new_size[0] * plan->new_size[1],
                bytes = pixels * (int64_t)sizeof(float);
  shrink_images(plan, (float *)corrections->dark, 1);
  shrink_images(plan, (float *)corrections->flats, corrections->flat_count);
  shrink_images(plan, (float *)corrections->rings, 1);
  shrink_defects(plan, (uint8_t *)corrections->defects);
  corrections->dark = refit(scan, corrections->dark, bytes);
  corrections->flats = refit(scan, corrections->flats, bytes * corrections->flat_count);
  corrections->rings = refit(scan, corrections->rings, bytes);
  corrections->defects = refit(scan, corrections->defects, pixels);
}

static void drop_first(const double *values, int64_t dropped, int64_t kept) {
  if (values) {
    memmove((double *)values, values + dropped, kept * sizeof *values);
  }
}

static cone_status keep_parameters(cone_geometry **geometry, int64_t first, int64_t count,
                                   cone_error *error) {
  cone_view_parameters *views = calloc(count, sizeof *views);
  cone_collimation *jaws = calloc(count, sizeof *jaws);
  cone_status status = views && jaws ? CONE_OK : cone_io_out_of_memory(error);
  for (int64_t view = 0; status == CONE_OK && view < count; ++view) {
    status =
        cone_geometry_get_parameters(*geometry, first + view, &views[view], &jaws[view], error);
  }
  if (status == CONE_OK) {
    cone_geometry_destroy(*geometry);
    status = cone_geometry_from_parameters(views, jaws, count, geometry, error);
  }
  free(views);
  free(jaws);
  return status;
}

static cone_status keep_vectors(cone_io_scan *scan, int64_t first, int64_t count,
                                cone_error *error) {
  cone_detector *detector = &scan->stack.detector;
  cone_view_vectors *views = calloc(count, sizeof *views);
  cone_status status = views ? CONE_OK : cone_io_out_of_memory(error);
  for (int64_t view = 0; status == CONE_OK && view < count; ++view) {
    status = cone_geometry_get_vectors(scan->geometry, first + view, detector, &views[view], error);
  }
  if (status == CONE_OK) {
    const cone_beam beam = cone_geometry_beam(scan->geometry);
    cone_geometry_destroy(scan->geometry);
    status = cone_geometry_from_vectors(beam, views, count, detector->size[0], detector->size[1],
                                        &scan->geometry, detector, error);
  }
  free(views);
  return status;
}

/* Parameters keep the jaws, but hold only for an orbit about y through the origin. */
static cone_status keep_views(cone_io_scan *scan, int64_t first, int64_t count, cone_error *error) {
  cone_orbit orbit;
  const int is_elsewhere =
      cone_geometry_get_orbit(scan->geometry, &scan->stack.detector, &orbit, NULL) == CONE_OK &&
      (orbit.axis[1] != 1 || orbit.isocentre[0] != 0 || orbit.isocentre[1] != 0 ||
       orbit.isocentre[2] != 0);
  const double radius = cone_geometry_detector_radius(scan->geometry);
  CONE_TRY(is_elsewhere ? keep_vectors(scan, first, count, error)
                        : keep_parameters(&scan->geometry, first, count, error));
  return cone_geometry_set_radius(scan->geometry, radius, error);
}

cone_status cone_io_scan_crop(cone_io_scan *scan, const int64_t lower[3], const int64_t upper[3],
                              cone_error *error) {
  const cone_io_stack old = scan->stack;
  CONE_TRY(cone_io_stack_crop(&scan->stack, lower, upper, error));
  const int64_t *size = scan->stack.detector.size, views = scan->stack.view_count;
  const shrinking plan = {{old.detector.size[0], old.detector.size[1]},
                          {size[0], size[1]},
                          {lower[0], lower[1]},
                          {1, 1}};
  shrink_corrections(&plan, scan);
  drop_first(scan->corrections.open_beams, lower[2], views);
  drop_first(scan->corrections.flat_positions, lower[2], views);
  if (views != old.view_count && cone_geometry_view_count(scan->geometry) == old.view_count) {
    return keep_views(scan, lower[2], views, error);
  }
  return CONE_OK;
}

cone_status cone_io_scan_bin(cone_io_scan *scan, const int64_t factors[3], cone_error *error) {
  if (factors[2] != 1 && (scan->corrections.open_beams || scan->corrections.flat_positions)) {
    return cone_error_set(error, CONE_UNSUPPORTED,
                          "views that each have their own open beam cannot be binned together");
  }
  const cone_detector old = scan->stack.detector;
  CONE_TRY(cone_io_stack_bin(&scan->stack, factors, error));
  const int64_t *size = scan->stack.detector.size;
  const shrinking plan = {
      {old.size[0], old.size[1]}, {size[0], size[1]}, {0, 0}, {factors[0], factors[1]}};
  shrink_corrections(&plan, scan);
  return CONE_OK;
}
