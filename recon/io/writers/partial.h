/* The folder of unfinished work, and the step from there to the final name. */
#ifndef RECON_IO_WRITERS_PARTIAL_H
#define RECON_IO_WRITERS_PARTIAL_H

#include "recon/io/writers/format.h"

/* Fails if somebody else's files have the folder's name, or the disk has too little room besides
 * what the folder holds already. */
cone_status cone_io_partial_check(const cone_io_setup *setup, cone_error *error);

/* Makes the folder if need be, and sets *lock to a descriptor that keeps other writers out of it.
 */
cone_status cone_io_partial_lock(const cone_io_setup *setup, int *lock, cone_error *error);

/* Whether an earlier writer had begun to publish, so that its work cannot be resumed. */
int cone_io_partial_was_published(const cone_io_setup *setup, int lock);

/* Drops earlier work, and makes the folders that the target needs. */
cone_status cone_io_partial_reset(const cone_io_setup *setup, int lock, cone_error *error);

/* Gives the finished files their final names, and waits until those are on the disk. */
cone_status cone_io_partial_publish(const cone_io_setup *setup, int lock, cone_error *error);

/* Also closes `lock`. */
void cone_io_partial_remove(const cone_io_setup *setup, int lock);

#endif
