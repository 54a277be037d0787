/* NAME.partial holds
 *
 *   conebeam.lock   marks the folder as ours. It is empty until publishing begins
 *   new/            the volume's files under their final names
 *   scratch/        files that are no part of the result
 *   older           for a moment, a folder or a data file that is being replaced
 *
 * Once publishing has begun, new/ may be gone or may hold the older volume. So the next writer
 * completes or undoes the renames, and starts again.
 */
#define _GNU_SOURCE

#include "recon/io/writers/partial.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "hal/base.h"
#include "recon/io/files/disk.h"

#define LOCK_NAME "conebeam.lock"
#define MEGABYTE 1e6

typedef struct partial_paths {
  char lock[CONE_IO_PATH_SIZE], finished[CONE_IO_PATH_SIZE], older[CONE_IO_PATH_SIZE];
  char companion[CONE_IO_PATH_SIZE];
} partial_paths;

static cone_status get_paths(const cone_io_setup *setup, partial_paths *paths, cone_error *error) {
  const char *folder = setup->plan.partial;
  CONE_TRY(cone_io_make_path(paths->lock, error, "%s/" LOCK_NAME, folder));
  CONE_TRY(cone_io_make_path(paths->finished, error, "%s/new", folder));
  CONE_TRY(cone_io_make_path(paths->older, error, "%s/older", folder));
  return cone_io_make_path(paths->companion, error, "%s/new/%s", folder,
                           cone_io_base_name(setup->plan.companion));
}

static int exists(const char *path) {
  return access(path, F_OK) == 0;
}

static cone_status refuse_entry(void *folder, const char *path, const char *name,
                                const struct stat *facts, cone_error *error) {
  return !*name && S_ISDIR(facts->st_mode)
             ? CONE_OK
             : cone_error_set(error, CONE_INVALID_ARGUMENT,
                              "will not use %s for unfinished work: conebeam did not write %s",
                              (const char *)folder, path);
}

cone_status cone_io_partial_check(const cone_io_setup *setup, cone_error *error) {
  partial_paths paths;
  CONE_TRY(get_paths(setup, &paths, error));
  if (!exists(paths.lock)) {
    CONE_TRY(
        cone_io_walk_tree(setup->plan.partial, refuse_entry, (void *)setup->plan.partial, error));
  }
  char parent[CONE_IO_PATH_SIZE];
  cone_io_folder_of(setup->destination, parent);
  struct statvfs disk;
  /* A file system that has no size of its own reports no blocks. */
  if (statvfs(parent, &disk) != 0 || disk.f_blocks == 0) {
    return CONE_OK;
  }
  const double room = (double)disk.f_bavail * (double)disk.f_frsize;
  const double needed = (double)(setup->plan.disk - cone_io_folder_bytes(setup->plan.partial));
  if (needed > room) {
    return cone_error_set(error, CONE_IO_ERROR,
                          "too little disk space for %s: it needs %.1f MB, and %.1f MB are free",
                          setup->plan.path, needed / MEGABYTE, room / MEGABYTE);
  }
  return CONE_OK;
}

/* Leaves either the older volume or the new one in place, whole. */
static cone_status settle_renames(const cone_io_setup *setup, const partial_paths *paths,
                                  cone_error *error) {
  const int has_companion = setup->plan.companion[0] != '\0';
  const char *home = has_companion ? setup->companion_destination : setup->destination;
  const char *source = exists(setup->target.path) ? paths->older
                       : has_companion            ? paths->companion
                                                  : "";
  return exists(source) && !exists(home) ? cone_io_move_into_place(source, home, NULL, error)
                                         : CONE_OK;
}

cone_status cone_io_partial_lock(const cone_io_setup *setup, int *lock, cone_error *error) {
  const cone_io_output_plan *plan = &setup->plan;
  partial_paths paths;
  CONE_TRY(get_paths(setup, &paths, error));
  const int file = cone_io_make_folder(plan->partial, NULL) == CONE_OK
                       ? open(paths.lock, O_RDWR | O_CREAT | O_CLOEXEC, 0666)
                       : -1;
  if (file < 0) {
    return cone_io_system_error(error, "write", plan->path);
  }
  /* Some cluster file systems have no locks, which is no reason to refuse them. */
  if (flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    close(file);
    return cone_error_set(error, CONE_IO_ERROR, "another run is writing %s", plan->path);
  }
  *lock = file;
  return cone_io_length_of(paths.lock) > 0 ? settle_renames(setup, &paths, error) : CONE_OK;
}

int cone_io_partial_was_published(const cone_io_setup *setup, int lock) {
  struct stat held, folder;
  if (fstat(lock, &held) != 0 || held.st_size > 0) {
    return 1;
  }
  /* Release 0.1.0 left the lock empty. After its exchange, the folder here is the older one, which
   * was last changed before the lock was made. */
  return setup->format->is_folder && exists(setup->destination) &&
         stat(setup->target.path, &folder) == 0 && folder.st_mtime < held.st_mtime;
}

cone_status cone_io_partial_reset(const cone_io_setup *setup, int lock, cone_error *error) {
  partial_paths paths;
  CONE_TRY(get_paths(setup, &paths, error));
  CONE_TRY(cone_io_empty_folder(setup->plan.partial, LOCK_NAME, error));
  if (ftruncate(lock, 0) != 0) {
    return cone_io_system_error(error, "write", paths.lock);
  }
  CONE_TRY(cone_io_make_folder(paths.finished, error));
  CONE_TRY(cone_io_make_folder(setup->target.scratch, error));
  return setup->format->is_folder ? cone_io_make_folder(setup->target.path, error) : CONE_OK;
}

static cone_status inherit_mode(void *older_folder, const char *path, const char *name,
                                const struct stat *facts, cone_error *error) {
  (void)facts;
  char older[CONE_IO_PATH_SIZE];
  CONE_TRY(cone_io_make_path(older, error, "%s/%s", (const char *)older_folder, name));
  return cone_io_inherit_mode(older, path, error);
}

/* The older data file goes first and the new one comes last, so that no header is ever beside the
 * other volume's voxels. */
static cone_status move_pair(const cone_io_setup *setup, const partial_paths *paths,
                             cone_error *error) {
  const char *data = setup->companion_destination;
  CONE_TRY(cone_io_inherit_mode(data, paths->companion, error));
  if (rename(data, paths->older) != 0 && errno != ENOENT) {
    return cone_io_system_error(error, "replace", setup->plan.companion);
  }
  CONE_TRY(cone_io_move_into_place(setup->target.path, setup->destination, NULL, error));
  CONE_TRY(cone_io_move_into_place(paths->companion, data, NULL, error));
  return cone_io_sync_name(data, error);
}

cone_status cone_io_partial_publish(const cone_io_setup *setup, int lock, cone_error *error) {
  static const char mark[] = "publishing\n";
  partial_paths paths;
  CONE_TRY(get_paths(setup, &paths, error));
  /* Otherwise a loss of power could leave zeros under the final name, and the older volume gone. */
  CONE_TRY(cone_io_sync_tree(paths.finished, error));
  if (setup->format->is_folder) {
    CONE_TRY(
        cone_io_walk_tree(setup->target.path, inherit_mode, (void *)setup->destination, error));
  }
  if (pwrite(lock, mark, sizeof mark - 1, 0) < 0 || fsync(lock) != 0) {
    return cone_io_system_error(error, "write", paths.lock);
  }
  const cone_status status =
      setup->plan.companion[0]
          ? move_pair(setup, &paths, error)
          : cone_io_move_into_place(setup->target.path, setup->destination, paths.older, error);
  if (status == CONE_OK) {
    return cone_io_sync_name(setup->destination, error);
  }
  /* If the older volume is in place again, the finished work can still be resumed. */
  if (settle_renames(setup, &paths, NULL) == CONE_OK && exists(setup->target.path) &&
      ftruncate(lock, 0) == 0) {
    (void)utimensat(AT_FDCWD, setup->target.path, NULL, 0);
  }
  return status;
}

void cone_io_partial_remove(const cone_io_setup *setup, int lock) {
  /* The lock goes last, since it marks the folder as ours to empty. NFS cannot remove it while it
   * is open. */
  const cone_status emptied = cone_io_empty_folder(setup->plan.partial, LOCK_NAME, NULL);
  close(lock);
  if (emptied == CONE_OK && cone_io_empty_folder(setup->plan.partial, NULL, NULL) == CONE_OK) {
    rmdir(setup->plan.partial);
  }
}
