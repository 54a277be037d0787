/* The encoding is that of DICOM's PS3.5, section 7. An element is a tag, a value representation
 * (VR) unless the syntax is implicit, a length and a value. A sequence's value is a list of items,
 * each of which holds elements. Both may have an undefined length, and then end in a delimiter. */
#define _POSIX_C_SOURCE 200809L
#include "recon/io/readers/dicom/header.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hal/base.h"
#include "recon/io/files/files.h"

#define TRANSFER_SYNTAX 0x00020010U
#define FLOAT_PIXELS 0x7FE00008U
#define DOUBLE_PIXELS 0x7FE00009U
#define PIXELS 0x7FE00010U
#define ITEM_END 0xFFFEE00DU
#define BIG_ENDIAN_SYNTAX "1.2.840.10008.1.2.2"
#define DEFLATED_SYNTAX "1.2.840.10008.1.2.1.99"
#define UNDEFINED CONE_IO_DICOM_UNDEFINED_LENGTH

enum {
  PREAMBLE_BYTES = 128,
  META_GROUP = 2,
  DELIMITER_GROUP = 0xFFFE,
  FIRST_READ = 16 << 10,
  LARGEST_HEADER = 32 << 20,
  MOST_ELEMENTS = 1000000,
  DEEPEST = 32
};

typedef struct parser {
  cone_io_dicom_header *header;
  int descriptor;
  int64_t loaded, offset;
  cone_error *error;
} parser;

static cone_status damaged(const parser *work) {
  return cone_error_set(work->error, CONE_INVALID_ARGUMENT,
                        "it is cut off, or is no valid DICOM, at byte %lld",
                        (long long)work->offset);
}

/* Makes the next `count` bytes available. */
static cone_status load(parser *work, int64_t count) {
  cone_io_dicom_header *header = work->header;
  const int64_t end = work->offset + count;
  if (end <= work->loaded) {
    return CONE_OK;
  }
  if (end > header->file_length) {
    return damaged(work);
  }
  if (end > LARGEST_HEADER) {
    return cone_error_set(work->error, CONE_INVALID_ARGUMENT,
                          "its header is over the limit of %d bytes", LARGEST_HEADER);
  }
  const int64_t size =
      cone_min(cone_max(2 * end, FIRST_READ), cone_min(header->file_length, LARGEST_HEADER));
  uint8_t *bytes = realloc(header->bytes, size);
  if (!bytes) {
    return cone_io_out_of_memory(work->error);
  }
  header->bytes = bytes;
  const int64_t start = work->loaded;
  work->loaded = size;
  return cone_io_read_at(work->descriptor, start, bytes + start, size - start, work->error);
}

static uint64_t unsigned_at(const uint8_t *bytes, int width, int big_endian) {
  uint64_t value = 0;
  for (int k = 0; k < width; ++k) {
    value = value << 8 | bytes[big_endian ? k : width - 1 - k];
  }
  return value;
}

static uint32_t tag_at(const uint8_t *bytes, int big_endian) {
  return (uint32_t)(unsigned_at(bytes, 2, big_endian) << 16 |
                    unsigned_at(bytes + 2, 2, big_endian));
}

static int is_vr(const uint8_t *bytes, const char *list) {
  for (; *list; list += 3) {
    if (memcmp(bytes, list, 2) == 0) {
      return 1;
    }
  }
  return 0;
}

#define SHORT_VRS "AE AS AT CS DA DS DT FD FL IS LO LT PN SH SL SS ST TM UI UL US "
#define LONG_VRS "OB OD OF OL OV OW SQ SV UC UN UR UT UV "

/* Moves on to the element's value. */
static cone_status take_head(parser *work, int is_explicit, int big_endian,
                             cone_io_dicom_element *element) {
  CONE_TRY(load(work, 8));
  const uint8_t *bytes = work->header->bytes + work->offset;
  element->tag = tag_at(bytes, big_endian);
  int head = 8, width = 4;
  if (is_explicit && element->tag >> 16 != DELIMITER_GROUP) {
    if (!is_vr(bytes + 4, SHORT_VRS LONG_VRS)) {
      return damaged(work);
    }
    memcpy(element->vr, bytes + 4, 2);
    const int is_long = is_vr(bytes + 4, LONG_VRS);
    head = is_long ? 12 : 8;
    width = is_long ? 4 : 2;
    CONE_TRY(load(work, head));
  }
  element->offset = work->offset += head;
  element->length =
      (int64_t)unsigned_at(work->header->bytes + work->offset - width, width, big_endian);
  return CONE_OK;
}

static cone_status keep(parser *work, const cone_io_dicom_element *element) {
  cone_io_dicom_header *header = work->header;
  if (header->count == MOST_ELEMENTS) {
    return cone_error_set(work->error, CONE_INVALID_ARGUMENT, "it has over %d elements",
                          MOST_ELEMENTS);
  }
  CONE_TRY(load(work, element->length));
  if ((header->count & (header->count - 1)) == 0) {
    void *grown = realloc(header->elements, cone_max(2 * header->count, 1) * sizeof *element);
    if (!grown) {
      return cone_io_out_of_memory(work->error);
    }
    header->elements = grown;
  }
  header->elements[header->count++] = *element;
  work->offset += element->length;
  return CONE_OK;
}

/* Without a VR, a sequence shows in its first item. */
static int is_sequence(parser *work, const cone_io_dicom_element *element) {
  if (element->length == UNDEFINED || strcmp(element->vr, "SQ") == 0) {
    return 1;
  }
  if (element->vr[0] || element->length < 8 || load(work, 8) != CONE_OK) {
    return 0;
  }
  const uint8_t *bytes = work->header->bytes + work->offset;
  const int64_t length = (int64_t)unsigned_at(bytes + 4, 4, 0);
  return tag_at(bytes, 0) == CONE_IO_DICOM_ITEM &&
         (length == UNDEFINED || length <= element->length - 8);
}

static int64_t end_of(const cone_io_dicom_element *element) {
  return element->length == UNDEFINED ? INT64_MAX : element->offset + element->length;
}

static cone_status walk_elements(parser *work, int is_explicit, int depth, int64_t end);

static cone_status walk_items(parser *work, int is_explicit,
                              const cone_io_dicom_element *sequence) {
  if (sequence->depth == DEEPEST) {
    return cone_error_set(work->error, CONE_INVALID_ARGUMENT,
                          "its sequences are nested over %d deep", DEEPEST);
  }
  while (work->offset < end_of(sequence)) {
    cone_io_dicom_element item = {0};
    CONE_TRY(take_head(work, 0, work->header->big_endian, &item));
    if (item.tag == CONE_IO_DICOM_SEQUENCE_END) {
      return CONE_OK;
    }
    if (item.tag != CONE_IO_DICOM_ITEM) {
      return damaged(work);
    }
    if (sequence->tag == PIXELS) { /* a fragment of a compressed icon */
      work->offset += item.length;
    } else {
      CONE_TRY(walk_elements(work, is_explicit, sequence->depth + 1, end_of(&item)));
    }
  }
  return work->offset == end_of(sequence) ? CONE_OK : damaged(work);
}

static cone_status walk_elements(parser *work, int is_explicit, int depth, int64_t end) {
  cone_io_dicom_header *header = work->header;
  while (work->offset < end) {
    cone_io_dicom_element element = {.depth = depth};
    CONE_TRY(take_head(work, is_explicit, header->big_endian, &element));
    const uint32_t tag = element.tag;
    if (tag == ITEM_END && depth > 0) {
      return CONE_OK;
    }
    if (depth == 0 && (tag == PIXELS || tag == FLOAT_PIXELS || tag == DOUBLE_PIXELS)) {
      header->pixel_offset = element.offset;
      header->pixel_length = element.length;
      header->real_bits = tag == FLOAT_PIXELS ? 32 : tag == DOUBLE_PIXELS ? 64 : 0;
      return CONE_OK;
    }
    CONE_TRY(is_sequence(work, &element)
                 ? walk_items(work, is_explicit && strcmp(element.vr, "UN") != 0, &element)
                 : keep(work, &element));
  }
  return work->offset == end ? CONE_OK : damaged(work);
}

/* The preamble and the meta group are optional in practice. Whether there are VRs is taken from the
 * data, since some files state the wrong syntax. */
static cone_status walk_file(parser *work) {
  cone_io_dicom_header *header = work->header;
  CONE_TRY(load(work, 8));
  if (work->loaded >= PREAMBLE_BYTES + 4 && !memcmp(header->bytes + PREAMBLE_BYTES, "DICM", 4)) {
    work->offset = PREAMBLE_BYTES + 4;
  }
  for (;;) {
    CONE_TRY(load(work, 8));
    const uint8_t *bytes = header->bytes + work->offset;
    if (tag_at(bytes, 0) >> 16 != META_GROUP) {
      break;
    }
    cone_io_dicom_element element = {0};
    CONE_TRY(take_head(work, is_vr(bytes + 4, SHORT_VRS LONG_VRS), 0, &element));
    CONE_TRY(keep(work, &element));
  }
  const cone_io_span syntax =
      cone_io_dicom_text(header, cone_io_dicom_find(header, TRANSFER_SYNTAX));
  (void)snprintf(header->syntax, sizeof header->syntax, "%.*s", syntax.length, syntax.start);
  if (strcmp(header->syntax, DEFLATED_SYNTAX) == 0) {
    return cone_error_set(work->error, CONE_UNSUPPORTED,
                          "deflated DICOM is not supported; unpack it, as with dcmconv +te");
  }
  header->big_endian = strcmp(header->syntax, BIG_ENDIAN_SYNTAX) == 0;
  return walk_elements(work, is_vr(header->bytes + work->offset + 4, SHORT_VRS LONG_VRS), 0,
                       header->file_length);
}

cone_status cone_io_dicom_read_header(const char *path, cone_io_dicom_header *header,
                                      cone_error *error) {
  *header = (cone_io_dicom_header){0};
  parser work = {.header = header, .error = error};
  CONE_TRY(cone_io_open_file(path, &work.descriptor, &header->file_length, error));
  const cone_status status = walk_file(&work);
  close(work.descriptor);
  return status;
}

void cone_io_dicom_header_free(cone_io_dicom_header *header) {
  free(header->bytes);
  free(header->elements);
  *header = (cone_io_dicom_header){0};
}

const cone_io_dicom_element *cone_io_dicom_next(const cone_io_dicom_header *header, uint32_t tag,
                                                const cone_io_dicom_element *after) {
  for (int64_t k = after ? after - header->elements + 1 : 0; k < header->count; ++k) {
    if (header->elements[k].tag == tag) {
      return &header->elements[k];
    }
  }
  return NULL;
}

const cone_io_dicom_element *cone_io_dicom_find(const cone_io_dicom_header *header, uint32_t tag) {
  const cone_io_dicom_element *element = cone_io_dicom_next(header, tag, NULL);
  while (element && element->depth > 0) {
    element = cone_io_dicom_next(header, tag, element);
  }
  return element;
}

cone_io_span cone_io_dicom_text(const cone_io_dicom_header *header,
                                const cone_io_dicom_element *element) {
  if (!element) {
    return cone_io_span_of("");
  }
  const char *start = (const char *)header->bytes + element->offset;
  return cone_io_trimmed((cone_io_span){start, (int)strnlen(start, element->length)});
}

static int64_t text_numbers(cone_io_span text, double *numbers, int64_t capacity) {
  int64_t count = 0;
  for (int start = 0, end = 0; start < text.length; start = ++end, ++count) {
    while (end < text.length && text.start[end] != '\\') {
      ++end;
    }
    double number = 0;
    if (!cone_io_span_number((cone_io_span){text.start + start, end - start}, &number)) {
      return 0;
    }
    if (count < capacity) {
      numbers[count] = number;
    }
  }
  return count;
}

static double binary_number(uint64_t bits, const char *vr) {
  const union {
    uint64_t bits;
    double value;
  } wide = {bits};

  const union {
    uint32_t bits;
    float value;
  } narrow = {(uint32_t)bits};

  return vr[0] != 'F' ? (double)bits : vr[1] == 'D' ? wide.value : narrow.value;
}

int64_t cone_io_dicom_numbers(const cone_io_dicom_header *header,
                              const cone_io_dicom_element *element, const char *vr, double *numbers,
                              int64_t capacity) {
  if (!element) {
    return 0;
  }
  vr = element->vr[0] && strcmp(element->vr, "UN") != 0 ? element->vr : vr;
  const int width = !strcmp(vr, "US") ? 2 : !strcmp(vr, "FL") ? 4 : !strcmp(vr, "FD") ? 8 : 0;
  if (!width) {
    return text_numbers(cone_io_dicom_text(header, element), numbers, capacity);
  }
  const int64_t count = element->length / width;
  for (int64_t k = 0; k < cone_min(count, capacity); ++k) {
    const uint8_t *bytes = header->bytes + element->offset + k * width;
    if (!isfinite(numbers[k] = binary_number(unsigned_at(bytes, width, header->big_endian), vr))) {
      return 0;
    }
  }
  return count;
}

double cone_io_dicom_number(const cone_io_dicom_header *header,
                            const cone_io_dicom_element *element, const char *vr,
                            double otherwise) {
  double number = 0;
  return cone_io_dicom_numbers(header, element, vr, &number, 1) > 0 ? number : otherwise;
}
