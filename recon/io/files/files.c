#define _GNU_SOURCE
#include "recon/io/files/files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "hal/base.h"

#define UNFINISHED "conebeam-unfinished."
#define MOUNT_ROOT 0x2000 /* STATX_ATTR_MOUNT_ROOT, which older headers lack */
#define MOST_LINKS 40     /* in a row, as in Linux */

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

void cone_io_folder_of(const char *path, char folder[CONE_IO_PATH_SIZE]) {
  (void)snprintf(folder, CONE_IO_PATH_SIZE, "%.*s.", (int)(cone_io_base_name(path) - path), path);
}

cone_status cone_io_follow_links(const char *path, char target[CONE_IO_PATH_SIZE],
                                 cone_error *error) {
  int length = snprintf(target, CONE_IO_PATH_SIZE, "%s", path);
  for (int links = 0; links <= MOST_LINKS && length < CONE_IO_PATH_SIZE; ++links) {
    char text[CONE_IO_PATH_SIZE];
    ssize_t size = readlink(target, text, sizeof text);
    if (size < 0) {
      return CONE_OK;
    }
    while (size > 1 && text[size - 1] == '/') {
      --size;
    }
    const int kept = text[0] == '/' ? 0 : (int)(cone_io_base_name(target) - target);
    length = kept + snprintf(target + kept, CONE_IO_PATH_SIZE - kept, "%.*s", (int)size, text);
  }
  return cannot_write(path, length < CONE_IO_PATH_SIZE ? ELOOP : ENAMETOOLONG, error);
}

cone_status cone_io_resolve(const char *path, char place[CONE_IO_PATH_SIZE], cone_error *error) {
  char target[CONE_IO_PATH_SIZE], folder[CONE_IO_PATH_SIZE];
  CONE_TRY(cone_io_follow_links(path, target, error));
  cone_io_folder_of(target, folder);
  if (!realpath(folder, place)) {
    memcpy(place, folder, sizeof folder);
  }
  const int kept = (int)strlen(place);
  const int length =
      kept + snprintf(place + kept, CONE_IO_PATH_SIZE - kept, "/%s", cone_io_base_name(target));
  return length < CONE_IO_PATH_SIZE ? CONE_OK : cannot_write(path, ENAMETOOLONG, error);
}

cone_status cone_io_inherit_mode(const char *older, const char *newer, cone_error *error) {
  struct stat facts;
  if (stat(older, &facts) != 0) {
    return CONE_OK;
  }
  /* Only root may give a file away, and only a member may give it to a group. */
  (void)(chown(newer, facts.st_uid, facts.st_gid) == 0 || chown(newer, -1, facts.st_gid) == 0);
  /* File systems without modes, such as FAT, answer in one of these two ways. */
  return chmod(newer, facts.st_mode & ALLPERMS) == 0 || errno == EPERM || errno == ENOTSUP
             ? CONE_OK
             : cannot_write(older, errno, error);
}

cone_status cone_io_sync_name(const char *path, cone_error *error) {
  char folder[CONE_IO_PATH_SIZE];
  cone_io_folder_of(path, folder);
  const int descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) {
    return CONE_OK; /* a folder that may be written but not read */
  }
  const int cause = fsync(descriptor) == 0 || errno == EINVAL ? 0 : errno;
  close(descriptor);
  return cause ? cannot_write(path, cause, error) : CONE_OK;
}

/* Network file systems cannot exchange two names, so there the older folder goes aside first. */
static int move_over_folder(const char *from, const char *to, const char *aside) {
  if (renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_EXCHANGE) == 0) {
    return 1;
  }
  if (rename(to, aside) != 0) {
    return 0;
  }
  const int cause = rename(from, to) == 0 ? 0 : errno;
  if (cause) {
    (void)rename(aside, to);
  }
  errno = cause;
  return !cause;
}

cone_status cone_io_move_into_place(const char *from, const char *to, const char *aside,
                                    cone_error *error) {
  CONE_TRY(cone_io_inherit_mode(to, from, error));
  const int has_moved =
      rename(from, to) == 0 ||
      (aside && (errno == ENOTEMPTY || errno == EEXIST) && move_over_folder(from, to, aside));
  return has_moved ? CONE_OK : cannot_write(to, errno, error);
}

cone_status cone_io_check_movable(const char *path, cone_error *error) {
  char folder[CONE_IO_PATH_SIZE];
  cone_io_folder_of(path, folder);
  struct stat parent;
  if (access(folder, W_OK | X_OK) != 0 || stat(folder, &parent) != 0) {
    return cannot_write(path, errno, error);
  }
  if (strlen(cone_io_base_name(path)) > NAME_MAX) {
    return cannot_write(path, ENAMETOOLONG, error);
  }
  struct stat older;
  if (lstat(path, &older) != 0) {
    return CONE_OK;
  }
  /* An older C library has no statx, and an older kernel leaves the attributes zero. */
  struct statx more = {0};
  (void)syscall(SYS_statx, AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, 0, &more);
  const uid_t user = geteuid();
  const char *obstacle = NULL;
  if ((more.stx_attributes & MOUNT_ROOT) ||
      (S_ISDIR(older.st_mode) && older.st_dev != parent.st_dev)) {
    obstacle = "it is a mount point; write into a name below it or beside it";
  } else if (more.stx_attributes & (STATX_ATTR_IMMUTABLE | STATX_ATTR_APPEND)) {
    obstacle = "it is marked as immutable";
  } else if ((parent.st_mode & S_ISVTX) && user != 0 && user != older.st_uid &&
             user != parent.st_uid) {
    obstacle = "it belongs to another user";
  } else if (S_ISDIR(older.st_mode) && access(path, W_OK | X_OK) != 0) {
    obstacle = "it is write-protected";
  }
  return obstacle ? cone_error_set(error, CONE_IO_ERROR, "cannot replace %s: %s", path, obstacle)
                  : CONE_OK;
}

/* The file that a name leads to, and the file beside it in which its next content is made. */
typedef struct replacement {
  char target[CONE_IO_PATH_SIZE], unfinished[CONE_IO_PATH_SIZE];
} replacement;

static cone_status plan_replacement(const char *path, replacement *names, cone_error *error) {
  CONE_TRY(cone_io_follow_links(path, names->target, error));
  struct stat facts;
  if (stat(names->target, &facts) == 0 && !S_ISREG(facts.st_mode)) {
    return cone_error_set(error, CONE_IO_ERROR, "%s: exists, and is not a regular file", path);
  }
  char folder[CONE_IO_PATH_SIZE];
  cone_io_folder_of(names->target, folder);
  CONE_TRY(cone_io_check_movable(names->target, error));
  /* A long name loses its start, since writers go by the extension. */
  const char *name = cone_io_base_name(path);
  name += cone_max((int64_t)(strlen(UNFINISHED) + strlen(name)) - NAME_MAX, 0);
  const int length = snprintf(names->unfinished, sizeof names->unfinished, "%.*s" UNFINISHED "%s",
                              (int)strlen(folder) - 1, folder, name);
  return length < CONE_IO_PATH_SIZE ? CONE_OK : cannot_write(path, ENAMETOOLONG, error);
}

cone_status cone_io_check_writable(const char *path, cone_error *error) {
  replacement names;
  return plan_replacement(path, &names, error);
}

/* Makes the file anew and locks it, so that two writers of one name take turns and the leftover of
 * a killed one is removed. Returns -1, with errno set, on failure. */
static int create_alone(const char *path) {
  for (;;) {
    int descriptor = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    const int is_new = descriptor >= 0;
    if (!is_new && errno != EEXIST) {
      return -1;
    }
    if (!is_new && (descriptor = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)) < 0) {
      if (errno == ENOENT) {
        continue;
      }
      return -1;
    }
    (void)flock(descriptor, LOCK_EX); /* some cluster file systems have no locks */
    struct stat held, named;
    const int is_current =
        fstat(descriptor, &held) == 0 && stat(path, &named) == 0 && held.st_ino == named.st_ino;
    if (is_current && is_new) {
      return descriptor;
    }
    const int cause = is_current && unlink(path) != 0 ? errno : 0;
    close(descriptor);
    if (cause) {
      errno = cause;
      return -1;
    }
  }
}

static cone_status replace(const char *path, cone_io_file_writer write, const void *user, int waits,
                           cone_error *error) {
  replacement names;
  CONE_TRY(plan_replacement(path, &names, error));
  const int descriptor = create_alone(names.unfinished);
  if (descriptor < 0) {
    return cannot_write(path, errno, error);
  }
  cone_status status = cone_io_blame(path, write(names.unfinished, user, error), error);
  if (status == CONE_OK && waits && fsync(descriptor) != 0) {
    status = cannot_write(path, errno, error);
  }
  if (status == CONE_OK) {
    status = cone_io_move_into_place(names.unfinished, names.target, NULL, error);
  }
  if (status != CONE_OK) {
    unlink(names.unfinished);
  }
  close(descriptor);
  return status == CONE_OK && waits ? cone_io_sync_name(names.target, error) : status;
}

cone_status cone_io_replace_file(const char *path, cone_io_file_writer write, const void *user,
                                 cone_error *error) {
  return replace(path, write, user, 1, error);
}

cone_status cone_io_replace_file_lazily(const char *path, cone_io_file_writer write,
                                        const void *user, cone_error *error) {
  return replace(path, write, user, 0, error);
}
