/* Telling whether a file that a scanner writes is complete. */
#ifndef RECON_IO_LIVE_ARRIVALS_H
#define RECON_IO_LIVE_ARRIVALS_H

#include <stdint.h>

/* What changes when a file is written or replaced. All zero stands for no file. */
typedef struct cone_io_file_stamp {
  int64_t inode, size, seconds, nanoseconds;
} cone_io_file_stamp;

cone_io_file_stamp cone_io_stamp_file(const char *path);

int cone_io_stamps_are_equal(const cone_io_file_stamp *left, const cone_io_file_stamp *right);

/* What has been seen of one file. Zero it first. */
typedef struct cone_io_arrival {
  cone_io_file_stamp stamp;
  double stamp_time; /* when it was first seen so */
} cone_io_arrival;

/* Looks at the file again. It is at rest if it has not changed for `quiet_seconds`, and no program
 * on this machine is known to have it open for writing. */
int cone_io_file_is_at_rest(const char *path, double quiet_seconds, cone_io_arrival *arrival);

#endif
