#define _GNU_SOURCE

#include "recon/io/writers/replaceable.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "hal/base.h"
#include "recon/io/files/disk.h"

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

static cone_status check_entry(void *user, const char *path, const char *name,
                               const struct stat *facts, cone_error *error) {
  const cone_io_setup *setup = user;
  const cone_io_format *format = setup->format;
  const int is_folder = S_ISDIR(facts->st_mode);
  if (!*name) {
    return is_folder ? CONE_OK
                     : cone_error_set(error, CONE_INVALID_ARGUMENT,
                                      "will not replace %s, which is not a folder", path);
  }
  const int fits = format->series_suffix
                       ? S_ISREG(facts->st_mode) && is_in_series(&setup->target.series, name)
                       : S_ISREG(facts->st_mode) || is_folder;
  if (!fits || !format->is_ours(setup->plan.path, name, path)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "will not replace the folder %s: it holds %s, which is no part of "
                          "such a volume as conebeam writes it",
                          setup->plan.path, name);
  }
  return is_folder ? cone_io_check_movable(path, error) : CONE_OK;
}

static cone_status check_is_file(const char *path, cone_error *error) {
  struct stat file;
  if (stat(path, &file) == 0 && !S_ISREG(file.st_mode)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "will not replace %s, which is not a plain file", path);
  }
  return CONE_OK;
}

/* The user named only the header, so an older data file must be that of an older header. */
static cone_status check_companion(const cone_io_setup *setup, cone_error *error) {
  const char *data = setup->companion_destination;
  CONE_TRY(check_is_file(data, error));
  CONE_TRY(cone_io_check_movable(data, error));
  char folders[2][CONE_IO_PATH_SIZE], line_end[CONE_IO_PATH_SIZE];
  CONE_TRY(cone_io_make_path(line_end, error, " %s", cone_io_base_name(setup->plan.companion)));
  if (access(data, F_OK) == 0 && !cone_io_file_mentions(setup->destination, line_end)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "will not replace %s, which does not belong to an older %s",
                          setup->plan.companion, setup->plan.path);
  }
  cone_io_folder_of(setup->destination, folders[0]);
  cone_io_folder_of(data, folders[1]);
  struct stat first, second;
  if (stat(folders[0], &first) == 0 && stat(folders[1], &second) == 0 &&
      first.st_dev != second.st_dev) {
    return cone_error_set(error, CONE_IO_ERROR,
                          "cannot replace %s: it leads to another disk than %s",
                          setup->plan.companion, setup->plan.path);
  }
  return CONE_OK;
}

cone_status cone_io_check_replaceable(const cone_io_output *output, const cone_io_setup *setup,
                                      cone_error *error) {
  const char *const paths[] = {setup->plan.path, setup->plan.companion, setup->plan.partial};
  for (size_t index = 0; index < sizeof paths / sizeof *paths; index++) {
    CONE_TRY(cone_io_check_not_input(paths[index], output->inputs, output->input_count, error));
  }
  CONE_TRY(cone_io_check_movable(setup->destination, error));
  CONE_TRY(cone_io_check_movable(setup->plan.partial, error));
  if (setup->format->is_folder) {
    return cone_io_walk_tree(setup->destination, check_entry, (void *)setup, error);
  }
  CONE_TRY(check_is_file(setup->destination, error));
  return setup->plan.companion[0] ? check_companion(setup, error) : CONE_OK;
}
