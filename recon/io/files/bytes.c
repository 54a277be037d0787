#define _POSIX_C_SOURCE 200809L

#include "recon/io/files/bytes.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "hal/os/memory.h"
#include "recon/io/files/files.h"

cone_status cone_io_load_file(const char *path, int64_t limit, const cone_allocator *allocator,
                              uint8_t **bytes, int64_t *size, cone_error *error) {
  *bytes = NULL;
  int descriptor = -1;
  cone_status status = cone_io_open_file(path, &descriptor, size, error);
  if (status != CONE_OK) {
    return status;
  }
  if (*size > limit) {
    status = cone_error_set(error, CONE_INVALID_ARGUMENT,
                            "has %" PRId64 " bytes, and the limit for such a file is %" PRId64,
                            *size, limit);
  } else if (!(*bytes = cone_hal_allocate(allocator, (size_t)*size + 1, error))) {
    status = CONE_OUT_OF_MEMORY;
  } else {
    (*bytes)[*size] = 0;
    status = cone_io_read_at(descriptor, 0, *bytes, *size, error);
  }
  (void)close(descriptor);
  if (status != CONE_OK) {
    cone_hal_release(allocator, *bytes);
    *bytes = NULL;
  }
  return status;
}

const uint8_t *cone_io_take_bytes(cone_io_cursor *cursor, int64_t count) {
  if (cursor->overrun || count < 0 || count > cursor->size - cursor->offset) {
    cursor->overrun = 1;
    return NULL;
  }
  cursor->offset += count;
  return cursor->bytes + cursor->offset - count;
}

uint64_t cone_io_take_unsigned(cone_io_cursor *cursor, int width) {
  const uint8_t *bytes = cone_io_take_bytes(cursor, width);
  uint64_t value = 0;
  for (int k = 0; bytes && k < width; ++k) {
    value |= (uint64_t)bytes[k] << (8 * k);
  }
  return value;
}

int32_t cone_io_take_int32(cone_io_cursor *cursor) {
  return (int32_t)(uint32_t)cone_io_take_unsigned(cursor, sizeof(int32_t));
}

double cone_io_take_double(cone_io_cursor *cursor) {
  const uint64_t bits = cone_io_take_unsigned(cursor, sizeof bits);
  double value = 0;
  memcpy(&value, &bits, sizeof value);
  return value;
}
