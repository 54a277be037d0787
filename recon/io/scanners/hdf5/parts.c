#define _POSIX_C_SOURCE 200809L
#include "recon/io/scanners/hdf5/parts.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hal/base.h"
#include "recon/base/log.h"
#include "recon/io/files/files.h"
#include "recon/io/scan/flats.h"
#include "recon/io/scanners/hdf5/layout.h"
#include "recon/io/text/angle_list.h"

/* Sets *inside to what follows FILE:, or to NULL. Returns 0 if the name is not of that form. */
static int split_name(const char *name, char file[CONE_IO_PATH_SIZE], const char **inside) {
  for (const char *end = name;; ++end) {
    end += strcspn(end, ":");
    (void)snprintf(file, CONE_IO_PATH_SIZE, "%.*s", (int)(end - name), name);
    *inside = *end ? end + 1 : NULL;
    if (cone_io_has_hdf5_extension(file) || !*end) {
      return cone_io_has_hdf5_extension(file);
    }
  }
}

int cone_io_names_hdf5(const char *name) {
  char file[CONE_IO_PATH_SIZE];
  const char *inside = NULL;
  return split_name(name, file, &inside);
}

typedef struct flat_request {
  cone_io_scan *scan;
  cone_io_flat_kind kind;
  const char *path, *inside;
  cone_io_stack frames;
} flat_request;

static cone_status append(flat_request *request, hid_t file, const cone_io_file_list *names,
                          cone_io_hdf5_frames frames, cone_error *error) {
  return cone_io_hdf5_append_stacks(file, request->path, names, frames, &request->scan->allocator,
                                    &request->frames, error);
}

/* Takes the frames with the kind's key. A file that was taken as a scan of nothing has only views,
 * and then they are taken. */
static cone_status take_by_key(flat_request *request, hid_t file, const cone_io_hdf5_layout *layout,
                               cone_error *error) {
  cone_io_hdf5_frames frames = {.key = request->kind == CONE_IO_FLAT ? CONE_IO_KEY_FLAT
                                                                     : CONE_IO_KEY_DARK};
  double *keys = NULL;
  if (layout->keys) {
    CONE_TRY(cone_io_hdf5_numbers(file, layout->keys->path, &keys, &frames.key_count, error));
  }
  int has_own = 0, has_others = 0;
  for (int64_t k = 0; k < frames.key_count; ++k) {
    has_own |= keys[k] == frames.key;
    has_others |= keys[k] != CONE_IO_KEY_VIEW;
  }
  frames.keys = has_own ? keys : NULL;
  const cone_status status =
      has_own || !has_others
          ? append(request, file, &layout->frames, frames, error)
          : cone_error_set(error, CONE_INVALID_ARGUMENT, "no frame of %s has the image_key %g",
                           layout->first->path, frames.key);
  free(keys);
  return status;
}

static cone_status take_flats(flat_request *request, hid_t file,
                              const cone_io_hdf5_catalog *catalog, cone_error *error) {
  const cone_io_hdf5_node *scope = NULL;
  CONE_TRY(cone_io_hdf5_named(catalog, request->inside, &scope, error));
  cone_io_file_list named = {0};
  cone_io_hdf5_layout layout = {0};
  cone_status status = CONE_OK;
  if (scope->kind == CONE_IO_HDF5_GROUP && request->kind != CONE_IO_DEFECTS) {
    status = cone_io_hdf5_find_flats(catalog, scope, request->kind, "",
                                     request->scan->stack.detector.size[0], &named, error);
  }
  if (status == CONE_OK && named.count > 0) {
    status = append(request, file, &named, (cone_io_hdf5_frames){0}, error);
  } else if (status == CONE_OK && (status = cone_io_hdf5_find_layout(catalog, scope, "as FILE:PATH",
                                                                     &layout, error)) == CONE_OK) {
    status = take_by_key(request, file, &layout, error);
  }
  cone_io_file_list_free(&layout.frames);
  cone_io_file_list_free(&named);
  return status;
}

static cone_status read_flats(hid_t file, void *user, cone_error *error) {
  cone_io_hdf5_catalog catalog;
  cone_status status = cone_io_hdf5_catalog_make(file, &catalog, error);
  if (status == CONE_OK) {
    status = take_flats(user, file, &catalog, error);
  }
  cone_io_hdf5_catalog_free(&catalog);
  return status;
}

static cone_status load_flats(flat_request request, char *const *paths, int64_t count,
                              cone_error *error) {
  cone_status status = CONE_OK;
  for (int64_t k = 0; status == CONE_OK && k < count; ++k) {
    request.path = paths[k];
    status =
        cone_io_blame(paths[k], cone_io_with_hdf5(paths[k], read_flats, &request, error), error);
    if (status == CONE_OK) {
      status = cone_io_scan_add_file(request.scan, paths[k], error);
    }
  }
  if (status == CONE_OK) {
    status = cone_io_scan_set_flats(request.scan, request.kind, &request.frames, error);
  }
  cone_io_stack_close(&request.frames);
  return status;
}

cone_status cone_io_scan_load_hdf5_flats(cone_io_scan *scan, cone_io_flat_kind kind,
                                         const char *name, cone_error *error) {
  char file[CONE_IO_PATH_SIZE];
  flat_request request = {.scan = scan, .kind = kind};
  (void)split_name(name, file, &request.inside);
  glob_t matches = {0};
  const cone_status status =
      access(file, F_OK) == 0 || glob(file, 0, NULL, &matches) != 0
          ? load_flats(request, (char *[]){file}, 1, error)
          : load_flats(request, matches.gl_pathv, (int64_t)matches.gl_pathc, error);
  globfree(&matches);
  return status;
}

cone_status cone_io_scan_load_hdf5_beside(cone_io_scan *scan, cone_io_flat_kind kind,
                                          const char *own, const cone_io_file_list *files,
                                          cone_error *error) {
  const char *setting = kind == CONE_IO_FLAT ? "flat" : "dark";
  cone_io_file_list named = {0};
  cone_status status = CONE_OK;
  int has_other_scan = 0;
  for (int64_t k = 0; status == CONE_OK && k < files->count; ++k) {
    const char *path = files->paths[k];
    if (!cone_io_has_hdf5_extension(path) || cone_io_same_file(path, own)) {
      continue;
    }
    has_other_scan |= !cone_io_names_no_view(path, own);
    if (cone_io_names_flats(path, kind, own) && cone_io_names_only_flats(path, own)) {
      status = cone_io_file_list_add(&named, path, error);
    }
  }
  if (status == CONE_OK && named.count > 0) {
    cone_error doubt = {0};
    (void)cone_error_set(&doubt, CONE_INVALID_ARGUMENT, "they may be another scan's");
    if (!has_other_scan && load_flats((flat_request){.scan = scan, .kind = kind}, named.paths,
                                      named.count, &doubt) == CONE_OK) {
      cone_notice(&scan->logger, "datasets-found", "%s: has no %ss, so those in %s%s are taken",
                  own, setting, named.paths[0], named.count > 1 ? " and the like" : "");
    } else {
      cone_warn(&scan->logger, "flats-unused", "%s seems to hold %ss, but %s; give it as `%s`",
                named.paths[0], setting, doubt.message, setting);
    }
  }
  cone_io_file_list_free(&named);
  return status;
}

typedef struct angle_request {
  const char *inside;
  double *angles;
  int64_t count;
  int has_unit;
} angle_request;

static cone_status read_angles(hid_t file, void *user, cone_error *error) {
  angle_request *request = user;
  if (!request->inside) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "name its dataset of angles too, as in FILE:/entry/theta");
  }
  request->has_unit = cone_io_hdf5_has_unit(file, request->inside);
  CONE_TRY(cone_io_hdf5_angles(file, request->inside, &request->angles, &request->count, error));
  return request->angles
             ? CONE_OK
             : cone_error_set(error, CONE_INVALID_ARGUMENT, "it has no %s", request->inside);
}

cone_status cone_io_scan_load_hdf5_angles(cone_io_scan *scan, const char *name, double **angles,
                                          int64_t *count, cone_error *error) {
  char file[CONE_IO_PATH_SIZE];
  angle_request request = {0};
  *angles = NULL;
  (void)split_name(name, file, &request.inside);
  CONE_TRY(cone_io_scan_add_file(scan, file, error));
  CONE_TRY(cone_io_blame(file, cone_io_with_hdf5(file, read_angles, &request, error), error));
  *angles = request.angles;
  *count = request.count;
  const double range = cone_io_angle_range(*angles, *count);
  if (!request.has_unit && range > 0 && range <= CONE_IO_LARGEST_ARC_IN_RADIANS) {
    cone_notice(&scan->logger, "angles-in-radians",
                "%s has no unit and covers %.3g, so it is taken as radians", name, range);
    for (int64_t view = 0; view < *count; ++view) {
      (*angles)[view] *= 180 / CONE_PI;
    }
  }
  return CONE_OK;
}
