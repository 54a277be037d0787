/* Varian's .hnc: the header of an .hnd image in 512 bytes, and then plain 16-bit readings. */
#ifndef RECON_IO_READERS_HNC_IMAGE_H
#define RECON_IO_READERS_HNC_IMAGE_H

#include "recon/io/readers/image_file.h"

extern const cone_io_image_format cone_io_hnc_format;

#endif
