/* The libraries behind MetaImage and NRRD trust their headers. They copy text into arrays of a
 * fixed size, hand file names to printf as formats, take missing pixels for read, and complain on
 * the standard streams. This refuses
 * such a file before they see it. Thread-safe. */
#ifndef RECON_IO_READERS_HEADER_GUARD_H
#define RECON_IO_READERS_HEADER_GUARD_H

#include "conebeam/status.h"

CONE_BEGIN_DECLARATIONS

/* Passes files of other formats. Errors do not name the file. */
cone_status cone_io_check_text_header(const char *path, cone_error *error);

CONE_END_DECLARATIONS

#endif
