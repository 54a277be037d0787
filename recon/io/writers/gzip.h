/* The functions of a format that is its header and its slices in one gzip member. */
#ifndef RECON_IO_WRITERS_GZIP_H
#define RECON_IO_WRITERS_GZIP_H

#include "recon/io/writers/format.h"

int64_t cone_io_gzip_disk(const cone_io_target *target);
int64_t cone_io_gzip_memory(const cone_io_target *target);
cone_status cone_io_gzip_create(const cone_io_target *target, cone_error *error);
cone_status cone_io_gzip_open(cone_io_target *target, cone_error *error);
cone_status cone_io_gzip_write_slice(const cone_io_target *target, const cone_io_bands *slice,
                                     cone_error *error);
cone_status cone_io_gzip_read(const cone_io_target *target, const cone_region *region, void *pixels,
                              cone_error *error);
int cone_io_gzip_holds(const cone_io_target *target, const cone_region *box);
cone_status cone_io_gzip_finish(const cone_io_target *target, cone_error *error);

#endif
