#define _GNU_SOURCE
#include "recon/io/files/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "hal/base.h"

cone_status cone_io_open_file(const char *path, int *descriptor, int64_t *size, cone_error *error) {
  /* Without O_NONBLOCK, opening a named pipe would wait for ever. */
  *descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (*descriptor < 0) {
    return cone_error_set(error, CONE_IO_ERROR, "cannot be opened: %s", strerror(errno));
  }
  struct stat facts;
  if (fstat(*descriptor, &facts) != 0 || !S_ISREG(facts.st_mode)) {
    close(*descriptor);
    *descriptor = -1;
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "is not a regular file");
  }
  if (size) {
    *size = facts.st_size;
  }
  return CONE_OK;
}

cone_status cone_io_file_size(const char *path, int64_t *size, cone_error *error) {
  int descriptor = -1;
  CONE_TRY(cone_io_open_file(path, &descriptor, size, error));
  close(descriptor);
  return CONE_OK;
}

cone_status cone_io_read_at(int descriptor, int64_t offset, void *bytes, int64_t size,
                            cone_error *error) {
  for (int64_t done = 0; done < size;) {
    const ssize_t count = pread(descriptor, (char *)bytes + done, size - done, offset + done);
    if (count == 0) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT, "the file is cut off");
    }
    if (count < 0 && errno != EINTR) {
      return cone_error_set(error, CONE_IO_ERROR, "cannot be read: %s", strerror(errno));
    }
    done += cone_max(count, 0);
  }
  return CONE_OK;
}

int cone_io_same_file(const char *left, const char *right) {
  struct stat first, second;
  return stat(left, &first) == 0 && stat(right, &second) == 0 && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino;
}

const char *cone_io_base_name(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? slash + 1 : path;
}

static cone_status cannot_write(const char *path, int cause, cone_error *error) {
  return cone_error_set(error, CONE_IO_ERROR, "%s: cannot be written: %s", path, strerror(cause));
}

cone_status cone_io_check_writable(const char *path, cone_error *error) {
  struct stat facts;
  if (stat(path, &facts) == 0 && !S_ISREG(facts.st_mode)) {
    return cone_error_set(error, CONE_IO_ERROR, "%s: exists, and is not a regular file", path);
  }
  char *folder = NULL;
  if (asprintf(&folder, "%.*s.", (int)(cone_io_base_name(path) - path), path) < 0) {
    return cone_io_out_of_memory(error);
  }
  const int cause = access(folder, W_OK | X_OK) == 0 ? 0 : errno;
  free(folder);
  return cause ? cannot_write(path, cause, error) : CONE_OK;
}

static cone_status publish(const char *temporary, const char *path, cone_error *error) {
  const int descriptor = open(temporary, O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) {
    return cannot_write(path, errno, error);
  }
  const int cause = fsync(descriptor) == 0 && rename(temporary, path) == 0 ? 0 : errno;
  close(descriptor);
  return cause ? cannot_write(path, cause, error) : CONE_OK;
}

cone_status cone_io_replace_file(const char *path, cone_io_file_writer write, const void *user,
                                 cone_error *error) {
  CONE_TRY(cone_io_check_writable(path, error));
  const char *name = cone_io_base_name(path);
  char *temporary = NULL;
  if (asprintf(&temporary, "%.*s.%ld.%s", (int)(name - path), path, syscall(SYS_gettid), name) <
      0) {
    return cone_io_out_of_memory(error);
  }
  cone_status status = cone_io_blame(path, write(temporary, user, error), error);
  if (status == CONE_OK) {
    status = publish(temporary, path, error);
  }
  if (status != CONE_OK) {
    unlink(temporary);
  }
  free(temporary);
  return status;
}
