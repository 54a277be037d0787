/* The folder of unfinished work, and the step from there to the final name. */
#ifndef RECON_IO_WRITERS_PARTIAL_H
#define RECON_IO_WRITERS_PARTIAL_H

#include "recon/io/writers/format.h"

/* Fails if giving the volume its name would destroy anything but an older volume. */
cone_status cone_io_check_replaceable(const cone_io_output *output, const cone_io_setup *setup,
                                      cone_error *error);

/* Makes the folder if need be, and sets *lock to a descriptor that keeps other writers out of it.
 */
cone_status cone_io_partial_lock(const cone_io_setup *setup, int *lock, cone_error *error);

/* Drops earlier work, and makes the folders that the target needs. */
cone_status cone_io_partial_reset(const cone_io_setup *setup, cone_error *error);

/* Fails unless the disk can be written, and has room besides what the folder holds already. */
cone_status cone_io_partial_check_disk(const cone_io_setup *setup, cone_error *error);

cone_status cone_io_partial_publish(const cone_io_setup *setup, cone_error *error);

/* Also closes `lock`. */
void cone_io_partial_remove(const cone_io_setup *setup, int lock);

#endif
