#define _GNU_SOURCE

#include "recon/io/live/arrivals.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

#include "hal/os/system.h"

#define NANOSECOND 1e-9

/* These are not in older kernels' headers. */
#define CIFS_TYPE 0xff534d42
#define SMB2_TYPE 0xfe534d42

cone_io_file_stamp cone_io_stamp_file(const char *path) {
  struct stat file;
  if (stat(path, &file) != 0) {
    return (cone_io_file_stamp){0};
  }
  return (cone_io_file_stamp){(int64_t)file.st_ino, file.st_size, file.st_mtim.tv_sec,
                              file.st_mtim.tv_nsec};
}

int cone_io_stamps_are_equal(const cone_io_file_stamp *left, const cone_io_file_stamp *right) {
  return memcmp(left, right, sizeof *left) == 0;
}

/* A network file system refuses leases for reasons of its own. */
static int is_on_network(int file) {
  struct statfs system;
  return fstatfs(file, &system) != 0 || system.f_type == NFS_SUPER_MAGIC ||
         system.f_type == CIFS_TYPE || system.f_type == SMB2_TYPE;
}

/* The kernel grants a lease for reading only while nobody has the file open for writing. It tells
 * only the file's owner. */
static int is_open_for_writing(const char *path) {
  const int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (file < 0) {
    return 0;
  }
  /* A writer that comes before the file is closed causes a signal, which must be a harmless one. */
  const int is_open = !is_on_network(file) && fcntl(file, F_SETSIG, SIGURG) == 0 &&
                      fcntl(file, F_SETLEASE, F_RDLCK) != 0 && errno == EAGAIN;
  close(file);
  return is_open;
}

int cone_io_file_is_at_rest(const char *path, double quiet_seconds, cone_io_arrival *arrival) {
  const cone_io_file_stamp stamp = cone_io_stamp_file(path);
  if (arrival->stamp_time == 0 || !cone_io_stamps_are_equal(&stamp, &arrival->stamp)) {
    *arrival = (cone_io_arrival){stamp, cone_hal_now()};
  }
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  const double age = (double)now.tv_sec - (double)stamp.seconds +
                     (double)(now.tv_nsec - stamp.nanoseconds) * NANOSECOND;
  /* The file's own time is of no use if the scanner's clock is ahead of ours. */
  const int is_quiet =
      age >= quiet_seconds || cone_hal_now() - arrival->stamp_time >= quiet_seconds;
  return stamp.size > 0 && is_quiet && !is_open_for_writing(path);
}
