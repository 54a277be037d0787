#define _GNU_SOURCE

#include "recon/io/writers/partial.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "hal/base.h"
#include "recon/io/files/disk.h"

#define LOCK_NAME "conebeam.lock"
#define MEGABYTE 1e6

static int is_inside(const char *path, const char *real_folder) {
  char *real = realpath(path, NULL);
  const size_t length = strlen(real_folder);
  const int inside = real && strncmp(real, real_folder, length) == 0 && real[length] == '/';
  free(real);
  return inside;
}

cone_status cone_io_check_not_input(const char *path, const char *const *inputs,
                                    int64_t input_count, cone_error *error) {
  struct stat output;
  if (stat(path, &output) != 0) {
    return CONE_OK;
  }
  char *folder = S_ISDIR(output.st_mode) ? realpath(path, NULL) : NULL;
  cone_status status = CONE_OK;
  for (int64_t index = 0; index < input_count && status == CONE_OK; index++) {
    if (cone_io_same_file(inputs[index], path) || (folder && is_inside(inputs[index], folder))) {
      status = cone_error_set(error, CONE_INVALID_ARGUMENT,
                              "the output %s would replace the input %s", path, inputs[index]);
    }
  }
  free(folder);
  return status;
}

static int is_in_series(const cone_io_series *series, const char *name) {
  const size_t prefix = strlen(series->prefix);
  if (!series->suffix[0] || strncmp(name, series->prefix, prefix) != 0) {
    return 0;
  }
  const size_t digits = strspn(name + prefix, "0123456789");
  return digits > 0 && strcmp(name + prefix + digits, series->suffix) == 0;
}

/* Fails if the folder holds anything, unless all of it is of `series` or it has the file `marker`.
 */
static cone_status check_folder_is_ours(const char *path, const cone_io_series *series,
                                        const char *marker, cone_error *error) {
  DIR *folder = opendir(path);
  if (!folder) {
    return errno == ENOENT ? CONE_OK : cone_io_system_error(error, "use the folder", path);
  }
  cone_status status = CONE_OK;
  const int is_marked = marker && faccessat(dirfd(folder), marker, F_OK, 0) == 0;
  for (const struct dirent *entry; !is_marked && status == CONE_OK && (entry = readdir(folder));) {
    const char *name = entry->d_name;
    if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0 &&
        !(series && is_in_series(series, name))) {
      status = cone_error_set(error, CONE_INVALID_ARGUMENT,
                              "will not replace the folder %s: it holds %s, which is no part of "
                              "such a volume",
                              path, name);
    }
  }
  closedir(folder);
  return status;
}

static cone_status check_is_file(const char *path, cone_error *error) {
  struct stat file;
  if (stat(path, &file) == 0 && !S_ISREG(file.st_mode)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "will not replace %s, which is not a plain file", path);
  }
  return CONE_OK;
}

cone_status cone_io_check_replaceable(const cone_io_output *output, const cone_io_setup *setup,
                                      cone_error *error) {
  const char *const paths[] = {setup->plan.path, setup->plan.companion, setup->plan.partial};
  for (size_t index = 0; index < sizeof paths / sizeof *paths; index++) {
    CONE_TRY(cone_io_check_not_input(paths[index], output->inputs, output->input_count, error));
  }
  if (setup->format->is_folder) {
    return check_folder_is_ours(setup->plan.path, &setup->target.series, setup->format->marker,
                                error);
  }
  CONE_TRY(check_is_file(setup->plan.companion, error));
  return check_is_file(setup->plan.path, error);
}

cone_status cone_io_partial_lock(const cone_io_setup *setup, int *lock, cone_error *error) {
  const cone_io_output_plan *plan = &setup->plan;
  char path[CONE_IO_PATH_SIZE];
  CONE_TRY(cone_io_make_path(path, error, "%s/" LOCK_NAME, plan->partial));
  CONE_TRY(check_folder_is_ours(plan->partial, NULL, LOCK_NAME, error));
  const int file = cone_io_make_folder(plan->partial, NULL) == CONE_OK
                       ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666)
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
  return CONE_OK;
}

cone_status cone_io_partial_reset(const cone_io_setup *setup, cone_error *error) {
  char folder[CONE_IO_PATH_SIZE];
  CONE_TRY(cone_io_empty_folder(setup->plan.partial, LOCK_NAME, error));
  CONE_TRY(cone_io_make_path(folder, error, "%s/new", setup->plan.partial));
  CONE_TRY(cone_io_make_folder(folder, error));
  CONE_TRY(cone_io_make_folder(setup->target.scratch, error));
  return setup->format->is_folder ? cone_io_make_folder(setup->target.path, error) : CONE_OK;
}

cone_status cone_io_partial_check_disk(const cone_io_setup *setup, cone_error *error) {
  const char *path = setup->plan.path;
  char parent[CONE_IO_PATH_SIZE];
  CONE_TRY(cone_io_make_path(parent, error, "%.*s.", (int)(cone_io_base_name(path) - path), path));
  struct statvfs disk;
  if (access(parent, W_OK) != 0) {
    return cone_io_system_error(error, "write", path);
  }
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

/* A folder cannot be renamed over another that holds files, so the older one changes places with
 * it. Network file systems cannot do that in one step. */
static cone_status publish_folder(const cone_io_setup *setup, cone_error *error) {
  const char *from = setup->target.path, *to = setup->plan.path;
  if (rename(from, to) == 0 || renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_EXCHANGE) == 0) {
    return CONE_OK;
  }
  char older[CONE_IO_PATH_SIZE];
  CONE_TRY(cone_io_make_path(older, error, "%s/older", setup->plan.partial));
  if (rename(to, older) != 0) {
    return cone_io_system_error(error, "replace", to);
  }
  if (rename(from, to) != 0) {
    const cone_status status = cone_io_system_error(error, "replace", to);
    rename(older, to);
    return status;
  }
  return CONE_OK;
}

cone_status cone_io_partial_publish(const cone_io_setup *setup, cone_error *error) {
  /* Otherwise a loss of power could leave zeros under the final name, and the older volume gone. */
  char folder[CONE_IO_PATH_SIZE];
  CONE_TRY(cone_io_make_path(folder, error, "%s/new", setup->plan.partial));
  CONE_TRY(cone_io_sync_tree(folder, error));
  if (setup->format->is_folder) {
    return publish_folder(setup, error);
  }
  if (setup->plan.companion[0]) {
    char path[CONE_IO_PATH_SIZE];
    CONE_TRY(cone_io_make_path(path, error, "%s/new/%s", setup->plan.partial,
                               cone_io_base_name(setup->plan.companion)));
    /* It is missing if a run was killed between these two steps and has been resumed. */
    if (rename(path, setup->plan.companion) != 0 && errno != ENOENT) {
      return cone_io_system_error(error, "replace", setup->plan.companion);
    }
  }
  if (rename(setup->target.path, setup->plan.path) != 0) {
    return cone_io_system_error(error, "replace", setup->plan.path);
  }
  return CONE_OK;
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
