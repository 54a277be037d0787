/* The elements of a DICOM file that come before its pixels. Thread-safe. */
#ifndef RECON_IO_READERS_DICOM_HEADER_H
#define RECON_IO_READERS_DICOM_HEADER_H

#include <stdint.h>

#include "conebeam/status.h"
#include "recon/io/text/text.h"

CONE_BEGIN_DECLARATIONS

/* A tag is 0xGGGGEEEE: its group, and then its element. */
#define CONE_IO_DICOM_ITEM 0xFFFEE000U
#define CONE_IO_DICOM_SEQUENCE_END 0xFFFEE0DDU
#define CONE_IO_DICOM_UNDEFINED_LENGTH 0xFFFFFFFF

typedef struct cone_io_dicom_element {
  uint32_t tag;
  int depth;  /* how many sequences it lies in */
  char vr[3]; /* such as "DS". It is "" in the implicit syntax */
  int64_t offset, length;
} cone_io_dicom_element;

typedef struct cone_io_dicom_header {
  uint8_t *bytes;                  /* the start of the file */
  cone_io_dicom_element *elements; /* in the file's order, with those of all sequences */
  int64_t count;
  char syntax[65]; /* the transfer syntax's UID, or "" */
  int big_endian;
  int64_t file_length;
  int64_t pixel_offset; /* 0 if there are no pixels */
  int64_t pixel_length; /* undefined if they are compressed */
  int real_bits;        /* 32 or 64 if they are floating-point numbers, else 0 */
} cone_io_dicom_header;

/* Errors do not name the file. Free the header after a failure too. */
cone_status cone_io_dicom_read_header(const char *path, cone_io_dicom_header *header,
                                      cone_error *error);

void cone_io_dicom_header_free(cone_io_dicom_header *header);

/* The next element with this tag at any depth, or NULL. `after` is NULL for the first. */
const cone_io_dicom_element *cone_io_dicom_next(const cone_io_dicom_header *header, uint32_t tag,
                                                const cone_io_dicom_element *after);

/* The element with this tag outside all sequences, or NULL. */
const cone_io_dicom_element *cone_io_dicom_find(const cone_io_dicom_header *header, uint32_t tag);

/* These three accept a NULL element, which has no value. */

/* The text without its padding. */
cone_io_span cone_io_dicom_text(const cone_io_dicom_header *header,
                                const cone_io_dicom_element *element);

/* Stores up to `capacity` numbers, and returns how many there are, or 0 if one is not a number.
 * `vr` is the standard's for the tag, and counts if the file gives none: DS, IS, US, FL or FD. */
int64_t cone_io_dicom_numbers(const cone_io_dicom_header *header,
                              const cone_io_dicom_element *element, const char *vr, double *numbers,
                              int64_t capacity);

/* The first of them, or `otherwise`. */
double cone_io_dicom_number(const cone_io_dicom_header *header,
                            const cone_io_dicom_element *element, const char *vr, double otherwise);

CONE_END_DECLARATIONS

#endif
