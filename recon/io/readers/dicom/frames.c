/* Compressed pixels are a list of items: a table of offsets, and then the fragments of the frames
 * (PS3.5, A.4). A frame of run lengths is one fragment; one of JPEG may be several. */
#define _POSIX_C_SOURCE 200809L
#include "recon/io/readers/dicom/frames.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/io/files/bytes.h"
#include "recon/io/files/files.h"
#include "recon/io/readers/colour.h"
#include "recon/io/readers/jpeg_format.h"
#include "recon/io/readers/packed.h"

#define RUN_LENGTH_SYNTAX "1.2.840.10008.1.2.5"
#define JPEG_PROCESSES " 50 51 57 70 "

enum { ITEM_HEAD = 8, MOST_FRAGMENTS = 1 << 22, BEST_RUN_RATIO = 64, MOST_SEGMENTS = 15 };

static cone_status damaged(cone_error *error) {
  return cone_error_set(error, CONE_INVALID_ARGUMENT,
                        "its compressed pixels are cut off or damaged");
}

static uint32_t take_tag(cone_io_cursor *cursor) {
  const uint64_t group = cone_io_take_unsigned(cursor, 2);
  return (uint32_t)(group << 16 | cone_io_take_unsigned(cursor, 2));
}

static cone_status list_frames(int descriptor, const cone_io_dicom_header *header, int64_t count,
                               cone_io_dicom_frames *frames, cone_error *error) {
  int64_t found = 0, offset = header->pixel_offset;
  for (int64_t item = 0; item < MOST_FRAGMENTS; ++item) {
    uint8_t head[ITEM_HEAD + 3] = {0};
    CONE_TRY(cone_io_check_length(header->file_length, offset + ITEM_HEAD, error));
    CONE_TRY(cone_io_read_at(descriptor, offset, head,
                             cone_min(sizeof head, header->file_length - offset), error));
    cone_io_cursor cursor = {head, sizeof head, 0, 0};
    const uint32_t tag = take_tag(&cursor);
    if (tag == CONE_IO_DICOM_SEQUENCE_END && found == count) {
      frames->starts[count] = offset;
      return CONE_OK;
    }
    const int starts_frame =
        item > 0 && (!frames->is_jpeg || memcmp(head + ITEM_HEAD, "\xFF\xD8\xFF", 3) == 0);
    if (tag != CONE_IO_DICOM_ITEM || (starts_frame && found == count)) {
      break;
    }
    if (starts_frame) {
      frames->starts[found++] = offset;
    }
    offset += ITEM_HEAD + (int64_t)cone_io_take_unsigned(&cursor, 4);
  }
  return damaged(error);
}

cone_status cone_io_dicom_find_frames(cone_io_image_file *file, const cone_io_dicom_header *header,
                                      cone_io_dicom_frames *frames, cone_error *error) {
  const int64_t *size = file->grid.size, bytes = cone_pixel_size(file->type);
  frames->is_jpeg = cone_io_starts_with(header->syntax, CONE_IO_DICOM_JPEG) && bytes <= 2 &&
                    cone_io_is_listed(cone_io_span_of(header->syntax + strlen(CONE_IO_DICOM_JPEG)),
                                      JPEG_PROCESSES);
  if (!frames->is_jpeg && strcmp(header->syntax, RUN_LENGTH_SYNTAX) != 0) {
    return cone_error_set(error, CONE_UNSUPPORTED,
                          "its compression (%s) is neither JPEG, lossless JPEG nor RLE; unpack it, "
                          "as with gdcmconv --raw",
                          header->syntax);
  }
  if (!(frames->starts = calloc(size[2] + 1, sizeof *frames->starts))) {
    return cone_io_out_of_memory(error);
  }
  int descriptor = -1;
  CONE_TRY(cone_io_open_file(file->path, &descriptor, NULL, error));
  const cone_status status = list_frames(descriptor, header, size[2], frames, error);
  close(descriptor);
  CONE_TRY(status);
  int64_t longest = 0;
  for (int64_t frame = 0; frame < size[2]; ++frame) {
    longest = cone_max(longest, frames->starts[frame + 1] - frames->starts[frame]);
  }
  if (!frames->is_jpeg && size[0] * size[1] * bytes > BEST_RUN_RATIO * longest) {
    return damaged(error);
  }
  file->whole_views = 1;
  file->read_memory += longest + (frames->is_jpeg ? cone_io_jpeg_memory(&file->grid)
                                                  : 3 * size[0] * size[1] * bytes);
  return CONE_OK;
}

/* Moves the fragments' values together, and returns their length. */
static int64_t join_fragments(uint8_t *bytes, int64_t size) {
  int64_t joined = 0;
  for (cone_io_cursor cursor = {bytes, size, 0, 0}; take_tag(&cursor) == CONE_IO_DICOM_ITEM;) {
    const int64_t length = (int64_t)cone_io_take_unsigned(&cursor, 4);
    const uint8_t *value = cone_io_take_bytes(&cursor, length);
    if (value) {
      memmove(bytes + joined, value, length);
      joined += length;
    }
  }
  return joined;
}

/* A control byte n is followed by n + 1 bytes if it is under 128, and otherwise by one byte that
 * stands 257 - n times. Returns 0 if the segment ends early. */
static int unpack_segment(cone_io_cursor *cursor, int64_t count, int64_t step, uint8_t *to) {
  while (count > 0) {
    const int control = (int)cone_io_take_unsigned(cursor, 1);
    const int is_run = control > 128;
    const int64_t length = control == 128 ? 0 : is_run ? 257 - control : control + 1;
    const uint8_t *from = cone_io_take_bytes(cursor, is_run ? 1 : length);
    if (!from) {
      return 0;
    }
    for (int64_t k = 0; k < length && count > 0; ++k, --count) {
      to[0] = from[is_run ? 0 : k];
      to += count > 1 ? step : 0;
    }
  }
  return 1;
}

/* Each segment has one byte of each pixel, the most significant first (PS3.5, annex G). */
static cone_status unpack_runs(const cone_io_image_file *file, int samples, const uint8_t *bytes,
                               int64_t size, uint8_t *view, cone_error *error) {
  const int64_t width = cone_pixel_size(file->type), segments = samples * width;
  cone_io_cursor table = {bytes, size, 0, 0};
  if (cone_io_take_int32(&table) != segments || segments > MOST_SEGMENTS) {
    return damaged(error);
  }
  int64_t end = (int64_t)cone_io_take_unsigned(&table, 4);
  for (int64_t segment = 0; segment < segments; ++segment) {
    const int64_t start = end, rank = segment % width;
    const int64_t place = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? rank : width - 1 - rank;
    end = segment + 1 < segments ? (int64_t)cone_io_take_unsigned(&table, 4) : size;
    if (start >= end || end > size ||
        !unpack_segment(&(cone_io_cursor){bytes, end, start, 0},
                        file->grid.size[0] * file->grid.size[1], segments,
                        view + segment - rank + place)) {
      return damaged(error);
    }
  }
  return CONE_OK;
}

static cone_status read_runs(const cone_io_image_file *file, int samples, const uint8_t *bytes,
                             int64_t size, const cone_region *region, void *pixels,
                             cone_error *error) {
  const int64_t width = cone_pixel_size(file->type);
  uint8_t *view = cone_hal_allocate(
      &file->allocator, file->grid.size[0] * file->grid.size[1] * samples * width, error);
  cone_status status =
      view ? unpack_runs(file, samples, bytes, size, view, error) : CONE_OUT_OF_MEMORY;
  if (status == CONE_OK) {
    status = cone_io_take_rectangle(file, (cone_io_samples){view, samples, width, samples * width},
                                    region, pixels, error);
  }
  cone_hal_release(&file->allocator, view);
  return status;
}

cone_status cone_io_dicom_read_frame(const cone_io_image_file *file,
                                     const cone_io_dicom_frames *frames, int samples,
                                     const cone_region *region, void *pixels, cone_error *error) {
  const int64_t *start = frames->starts + region->first[2];
  uint8_t *bytes = NULL;
  CONE_TRY(cone_io_load_part(file, start[0], start[1] - start[0], &bytes, error));
  const int64_t size = join_fragments(bytes, start[1] - start[0]);
  const cone_status status = frames->is_jpeg
                                 ? cone_io_jpeg_decode(file, bytes, size, region, pixels, error)
                                 : read_runs(file, samples, bytes, size, region, pixels, error);
  cone_hal_release(&file->allocator, bytes);
  return status;
}
