/* Telling whether a file that a scanner writes is complete. */
#ifndef RECON_IO_LIVE_ARRIVALS_H
#define RECON_IO_LIVE_ARRIVALS_H

#include <stdint.h>

/* What changes when a file is written or replaced. All zero stands for no file. */
typedef struct cli_file_stamp {
  int64_t inode, size, seconds, nanoseconds;
} cli_file_stamp;

cli_file_stamp cli_stamp_file(const char *path);

int cli_stamps_are_equal(const cli_file_stamp *left, const cli_file_stamp *right);

/* What has been seen of one file. Zero it first. */
typedef struct cli_arrival {
  cli_file_stamp stamp;
  double stamp_time; /* when it was first seen so */
} cli_arrival;

/* Looks at the file again. It is at rest if it has not changed for `quiet_seconds`, and no program
 * on this machine is known to have it open for writing. */
int cli_file_is_at_rest(const char *path, double quiet_seconds, cli_arrival *arrival);

#endif
