/* The .his images of Elekta's linacs and other Heimann (PerkinElmer) panels. Thread-safe. */
#ifndef RECON_IO_READERS_PANELS_HIS_IMAGE_H
#define RECON_IO_READERS_PANELS_HIS_IMAGE_H

#include <stdint.h>

#include "conebeam/status.h"
#include "recon/io/readers/image_file.h"

CONE_BEGIN_DECLARATIONS

#define CONE_IO_HIS_HEADER_BYTES 68

typedef struct cone_io_his_header {
  int64_t size[3]; /* columns, rows, frames */
  int64_t data_offset;
} cone_io_his_header;

/* `bytes` are the first CONE_IO_HIS_HEADER_BYTES of a file of `file_size` bytes. */
cone_status cone_io_parse_his(const uint8_t *bytes, int64_t file_size, cone_io_his_header *header,
                              cone_error *error);

/* The files hold 65536 less the intensity. This delivers the intensity, as rtkfdk does. */
extern const cone_io_image_format cone_io_his_format;

CONE_END_DECLARATIONS

#endif
