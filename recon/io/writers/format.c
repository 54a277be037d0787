/* What the formats share. */
#define _GNU_SOURCE

#include "recon/io/writers/format.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "hal/os/plain_locale.h"
#include "recon/io/files/disk.h"

void cone_io_set_range(cone_io_target *target, double low, double high) {
  target->intercept = low <= high ? low + 0.0 : 0; /* the sum turns -0 into 0 */
  target->slope = high > low ? (high - low) / CONE_IO_LEVELS : 1;
}

cone_status cone_io_series_path(const cone_io_target *target, int64_t slice,
                                char path[CONE_IO_PATH_SIZE], cone_error *error) {
  const cone_io_series *series = &target->series;
  return cone_io_make_path(path, error, "%s/%s%0*lld%s", target->path, series->prefix,
                           series->digits, (long long)slice, series->suffix);
}

cone_status cone_io_target_allocate(const cone_io_target *target, int64_t size, void **memory,
                                    cone_error *error) {
  *memory = cone_hal_allocate(&target->allocator, size, error);
  return *memory ? CONE_OK : CONE_OUT_OF_MEMORY;
}

int cone_io_series_holds(const cone_io_target *target, const cone_region *box,
                         int (*is_whole)(const cone_io_target *target, const char *path)) {
  for (int64_t slice = box->first[2]; slice < box->first[2] + box->size[2]; slice++) {
    char path[CONE_IO_PATH_SIZE];
    if (cone_io_series_path(target, slice, path, NULL) != CONE_OK || !is_whole(target, path)) {
      return 0;
    }
  }
  return 1;
}

static int64_t print(char *text, size_t size, const char *format, va_list arguments) {
  const cone_hal_locales locales = cone_hal_enter_plain_locale();
  const int length = vsnprintf(text, size, format, arguments);
  cone_hal_leave_plain_locale(locales);
  return cone_min(length, (int64_t)size - 1);
}

int64_t cone_io_print(char *text, size_t size, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const int64_t length = print(text, size, format, arguments);
  va_end(arguments);
  return length;
}

void cone_io_add_to_header(cone_io_target *target, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  target->header_size += print(target->header + target->header_size,
                               sizeof target->header - target->header_size, format, arguments);
  va_end(arguments);
}

cone_status cone_io_raw_create(const cone_io_target *target, cone_error *error) {
  return cone_io_create_file(target->path, target->header, target->header_size,
                             target->header_size + cone_io_volume_bytes(target), error);
}

cone_status cone_io_raw_write(const cone_io_target *target, const cone_region *region,
                              const void *pixels, cone_error *error) {
  return cone_io_write_box(target->path, target->header_size, target->grid.size,
                           cone_pixel_size(target->type), region, pixels, error);
}

cone_status cone_io_raw_read(const cone_io_target *target, const cone_region *region, void *pixels,
                             cone_error *error) {
  return cone_io_read_box(target->path, target->header_size, target->grid.size,
                          cone_pixel_size(target->type), region, pixels, error);
}

int cone_io_raw_holds(const cone_io_target *target, const cone_region *box) {
  (void)box;
  char header[CONE_IO_HEADER_SIZE];
  return cone_io_length_of(target->path) == target->header_size + cone_io_volume_bytes(target) &&
         cone_io_read_file_at(target->path, 0, header, target->header_size, NULL) == CONE_OK &&
         memcmp(header, target->header, target->header_size) == 0;
}

cone_status cone_io_detached_path(const cone_io_target *target, char path[CONE_IO_PATH_SIZE],
                                  cone_error *error) {
  const int stem = (int)(strrchr(target->path, '.') - target->path);
  return cone_io_make_path(path, error, "%.*s.raw", stem, target->path);
}

cone_status cone_io_detached_create(const cone_io_target *target, cone_error *error) {
  char path[CONE_IO_PATH_SIZE];
  CONE_TRY(cone_io_detached_path(target, path, error));
  CONE_TRY(cone_io_create_file(path, NULL, 0, cone_io_volume_bytes(target), error));
  return cone_io_create_file(target->path, target->header, target->header_size, target->header_size,
                             error);
}

cone_status cone_io_detached_write(const cone_io_target *target, const cone_region *region,
                                   const void *pixels, cone_error *error) {
  char path[CONE_IO_PATH_SIZE];
  CONE_TRY(cone_io_detached_path(target, path, error));
  return cone_io_write_box(path, 0, target->grid.size, cone_pixel_size(target->type), region,
                           pixels, error);
}

cone_status cone_io_detached_read(const cone_io_target *target, const cone_region *region,
                                  void *pixels, cone_error *error) {
  char path[CONE_IO_PATH_SIZE];
  CONE_TRY(cone_io_detached_path(target, path, error));
  return cone_io_read_box(path, 0, target->grid.size, cone_pixel_size(target->type), region, pixels,
                          error);
}

int cone_io_detached_holds(const cone_io_target *target, const cone_region *box) {
  (void)box;
  char path[CONE_IO_PATH_SIZE];
  return cone_io_detached_path(target, path, NULL) == CONE_OK &&
         cone_io_length_of(path) == cone_io_volume_bytes(target) &&
         cone_io_length_of(target->path) == target->header_size;
}
