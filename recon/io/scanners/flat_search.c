/* Flats and darks are found by a word in the name of a series or a folder: first within the scan's
 * folder, and then beside it. A name with other words too ("white_oak") may be another sample's,
 * and so may anything beside the folder, so those must also look the part. If none is found, a
 * folder of any name that looks the part is named in a warning.
 */
#define _GNU_SOURCE

#include "recon/io/scanners/flat_search.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "hal/base.h"
#include "recon/io/files/files.h"
#include "recon/io/flats/blocks.h"
#include "recon/io/readers/image_file.h"
#include "recon/io/scan/flats.h"
#include "recon/io/scanners/series.h"

#define VIEW_FOLDER_WORDS " projections projection proj projs tomo radios "
#define SEPARATORS "_-. "

/* The factor between two levels that flicker and noise do not explain. */
#define CLEARLY 1.1

enum {
  SHORTEST_SCAN = 16,      /* frames; a series with half as many as the views is a scan too */
  MOST_UNNAMED_FOLDERS = 8 /* that are looked into; among more, the others are scans */
};

static const char *const KINDS[] = {[CONE_IO_FLAT] = "flat", [CONE_IO_DARK] = "dark"};

typedef struct search {
  const cone_io_description *description;
  cone_io_flat_kind kind;
  const char *sample; /* the first view */
  cone_io_file_list *files;
} search;

/* How some frames compare with the first view, block by block. */
typedef struct comparison {
  const char *fault; /* why they cannot be of the kind, or NULL */
  int is_typical;    /* nonzero if they could hardly be anything else */
} comparison;

static comparison compare_flat(const cone_io_blocks *flat, const cone_io_blocks *view) {
  double rim = 0, most = 0, least = INFINITY; /* of the view over the flat */
  for (int block = 0; block < view->count; ++block) {
    const double ratio = view->means[block] / flat->means[block];
    const int column = block % view->size[0], row = block / view->size[0];
    const int is_on_rim = column == 0 || column == view->size[0] - 1 ||
                          (view->size[1] > 2 && (row == 0 || row == view->size[1] - 1));
    rim = is_on_rim ? fmax(rim, ratio) : rim;
    most = fmax(most, ratio);
    least = fmin(least, ratio);
  }
  return (comparison){most > CLEARLY * fmax(rim, 1) ? "they show an object" : NULL,
                      most < CLEARLY && least * CLEARLY < most};
}

static comparison compare_dark(const cone_io_blocks *dark, const cone_io_blocks *view) {
  int is_below = 1;
  for (int block = 0; block < view->count; ++block) {
    is_below &= dark->means[block] <= CLEARLY * view->means[block];
  }
  const double share = cone_io_brightest_block(dark) / cone_io_brightest_block(view);
  return (comparison){is_below && share * CLEARLY < 1 ? NULL : "they are not dark",
                      is_below && share < 0.5};
}

static comparison compare(const search *work, char *const *paths, int64_t count) {
  const cone_io_scan *scan = work->description->scan;
  const int64_t most = cone_max(cone_geometry_view_count(scan->geometry) / 2, SHORTEST_SCAN);
  comparison result = {"they are as many as the views of a scan", 0};
  cone_io_stack frames = {0};
  cone_io_blocks frame, view;
  if (count >= most) {
    return result;
  }
  if (cone_io_open_flats(scan, paths, count, &frames, NULL) != CONE_OK ||
      cone_io_check_flat_size(scan, &frames, NULL) != CONE_OK ||
      cone_io_measure_blocks(&frames, frames.view_count / 2, 1, &frame, NULL) != CONE_OK ||
      cone_io_measure_blocks(&scan->stack, 0, 1, &view, NULL) != CONE_OK) {
    result.fault = "they cannot be read as images of the views' size";
  } else if (frames.view_count < most) {
    result = work->kind == CONE_IO_FLAT ? compare_flat(&frame, &view) : compare_dark(&frame, &view);
    result.is_typical &= frames.stored_type == scan->stack.stored_type;
  }
  cone_io_stack_close(&frames);
  return result;
}

static cone_status add_all(const search *work, char *const *paths, int64_t count,
                           cone_error *error) {
  for (int64_t k = 0; k < count; ++k) {
    CONE_TRY(cone_io_file_list_add(work->files, paths[k], error));
  }
  return CONE_OK;
}

/* Takes files within the scan's folder that `name` calls flats or darks. */
static cone_status take_named(const search *work, const char *name, char *const *paths,
                              int64_t count, cone_error *error) {
  const char *fault = count == 0 || cone_io_names_only_flats(name, work->sample)
                          ? NULL
                          : compare(work, paths, count).fault;
  if (fault) {
    cone_notice(work->description->logger, "not-flats",
                "the images of %s are not taken as %ss, since %s; `%s` takes any", name,
                KINDS[work->kind], fault, KINDS[work->kind]);
  }
  return fault ? CONE_OK : add_all(work, paths, count, error);
}

/* The length of the whole parts, such as "scan1", that two names begin with. */
static size_t shared_start(const char *left, const char *right) {
  const char *one = cone_io_base_name(left), *other = cone_io_base_name(right);
  size_t shared = 0;
  for (size_t k = 0; one[k] && other[k]; ++k) {
    if (strchr(SEPARATORS, one[k]) && strchr(SEPARATORS, other[k])) {
      shared = k;
    } else if (cone_io_lower(one[k]) != cone_io_lower(other[k])) {
      break;
    }
  }
  return shared;
}

/* Of "scan1_flat" and "scan2_flat", the views "scan1_..." get the first. */
static cone_status keep_own(const search *work, const cone_io_file_list *entries,
                            cone_io_file_list *own, cone_error *error) {
  const cone_io_file_list *views = &work->description->views;
  const size_t common = shared_start(work->sample, views->paths[views->count - 1]);
  int64_t best = 0;
  for (int is_taking = 0; is_taking < 2; ++is_taking) {
    for (int64_t k = 0; k < entries->count; ++k) {
      const char *path = entries->paths[k];
      if (!cone_io_names_flats(path, work->kind, work->sample)) {
        continue;
      }
      const int64_t shared = cone_min(shared_start(path, work->sample), common);
      best = cone_max(best, shared);
      if (is_taking && (shared == best || cone_io_names_only_flats(path, ""))) {
        CONE_TRY(cone_io_file_list_add(own, path, error));
      }
    }
  }
  return CONE_OK;
}

/* Flats may be of a secondary format only if it is that of the views. */
static cone_status list_images(const search *work, const char *folder, int depth,
                               cone_io_file_list *images, cone_error *error) {
  CONE_TRY(cone_io_list(folder, CONE_IO_ALL_IMAGES, depth, images, error));
  const cone_io_image_format *own = cone_io_image_format_of(work->sample);
  int64_t kept = 0;
  for (int64_t k = 0; k < images->count; ++k) {
    char *path = images->paths[k];
    if (cone_io_is_secondary(path) && cone_io_image_format_of(path) != own) {
      free(path);
    } else {
      images->paths[kept++] = path;
    }
  }
  images->count = kept;
  return CONE_OK;
}

static cone_status search_series(const search *work, const char *folder, cone_error *error) {
  cone_io_file_list images = {0}, own = {0};
  cone_status status = list_images(work, folder, 0, &images, error);
  if (status == CONE_OK) {
    status = keep_own(work, &images, &own, error);
  }
  cone_io_group_series(&own);
  for (int64_t first = 0, count = 0; status == CONE_OK && first < own.count; first += count) {
    count = cone_io_series_length(&own, first);
    status = take_named(work, own.paths[first], own.paths + first, count, error);
  }
  cone_io_file_list_free(&images);
  cone_io_file_list_free(&own);
  return status;
}

/* A folder of flats may hold only folders, such as "before" and "after". */
static cone_status list_frames(const search *work, const char *folder, cone_io_file_list *images,
                               cone_error *error) {
  CONE_TRY(list_images(work, folder, 0, images, error));
  return images->count > 0 ? CONE_OK : list_images(work, folder, 1, images, error);
}

static int holds_views(const search *work, const char *folder) {
  char own[CONE_IO_PATH_SIZE];
  cone_io_folder_of(work->sample, own);
  return cone_io_same_file(folder, own);
}

static cone_status search_within(const search *work, const cone_io_file_list *subfolders,
                                 cone_error *error) {
  cone_io_file_list named = {0};
  cone_status status = search_series(work, work->description->folder, error);
  for (int64_t k = 0; status == CONE_OK && k < subfolders->count; ++k) {
    if (holds_views(work, subfolders->paths[k])) {
      status = search_series(work, subfolders->paths[k], error);
    }
  }
  if (status == CONE_OK) {
    status = keep_own(work, subfolders, &named, error);
  }
  for (int64_t k = 0; status == CONE_OK && k < named.count; ++k) {
    cone_io_file_list images = {0};
    if (!holds_views(work, named.paths[k]) &&
        (status = list_frames(work, named.paths[k], &images, error)) == CONE_OK) {
      status = take_named(work, named.paths[k], images.paths, images.count, error);
    }
    cone_io_file_list_free(&images);
  }
  cone_io_file_list_free(&named);
  return status;
}

static void warn_of_unused(const search *work, const char *folder, const char *doubt) {
  cone_warn(work->description->logger, "flats-unused",
            "%s seems to hold %ss, but %s; give it as `%s` to use it", folder, KINDS[work->kind],
            doubt, KINDS[work->kind]);
}

/* Flats beside the folder are surely its own if it is called "proj" or the like, or if no other
 * scan lies there. Folders that cannot be read are passed over. */
static cone_status search_beside(const search *work, const char *folder,
                                 const cone_io_file_list *siblings, cone_error *error) {
  cone_status status = CONE_OK;
  for (int64_t k = 0; status == CONE_OK && k < siblings->count; ++k) {
    const char *sibling = siblings->paths[k];
    cone_io_file_list images = {0};
    if (cone_io_names_flats(sibling, work->kind, work->sample) && strcmp(sibling, folder) != 0 &&
        cone_io_names_only_flats(sibling, work->sample) &&
        list_frames(work, sibling, &images, NULL) == CONE_OK && images.count > 0) {
      const int is_sure =
          cone_io_has_word(cone_io_span_of(cone_io_base_name(folder)), VIEW_FOLDER_WORDS) ||
          cone_io_only_view_folder(siblings);
      /* Flats may be many. Those of a sure sibling are judged by one. */
      const int64_t judged = is_sure ? 1 : images.count;
      if (!compare(work, images.paths + (images.count - judged) / 2, judged).fault) {
        if (is_sure) {
          status = add_all(work, images.paths, images.count, error);
        } else {
          warn_of_unused(work, sibling, "may be another scan's");
        }
      }
    }
    cone_io_file_list_free(&images);
  }
  return status;
}

static void look_into_unnamed(const search *work, const cone_io_file_list *folders) {
  for (int64_t k = 0; folders->count <= MOST_UNNAMED_FOLDERS && k < folders->count; ++k) {
    const char *folder = folders->paths[k];
    cone_io_file_list images = {0};
    if (!cone_io_names_no_view(folder, work->sample) && !holds_views(work, folder) &&
        list_images(work, folder, 0, &images, NULL) == CONE_OK && images.count > 0 &&
        compare(work, images.paths, images.count).is_typical) {
      warn_of_unused(work, folder, "its name does not say so");
    }
    cone_io_file_list_free(&images);
  }
}

cone_status cone_io_description_find_flats(const cone_io_description *description,
                                           cone_io_flat_kind kind, cone_io_file_list *files,
                                           cone_error *error) {
  const search work = {description, kind, description->views.paths[0], files};
  cone_io_file_list subfolders = {0}, siblings = {0};
  cone_status status = cone_io_list(description->folder, CONE_IO_FOLDERS, 0, &subfolders, error);
  if (status == CONE_OK) {
    status = search_within(&work, &subfolders, error);
  }
  char folder[CONE_IO_PATH_SIZE] = "", parent[CONE_IO_PATH_SIZE];
  if (status == CONE_OK && files->count == 0 && holds_views(&work, description->folder) &&
      realpath(description->folder, folder)) {
    cone_io_folder_of(folder, parent);
    parent[strlen(parent) - 1] = '\0';
    (void)cone_io_list(parent, CONE_IO_FOLDERS, 0, &siblings, NULL);
    status = search_beside(&work, folder, &siblings, error);
  }
  if (status == CONE_OK && files->count == 0) {
    look_into_unnamed(&work, &subfolders);
    if (cone_io_has_word(cone_io_span_of(cone_io_base_name(folder)), VIEW_FOLDER_WORDS)) {
      look_into_unnamed(&work, &siblings);
    }
  }
  cone_io_file_list_free(&subfolders);
  cone_io_file_list_free(&siblings);
  return status;
}

void cone_io_description_pass_over(const cone_io_description *description, cone_io_flat_kind kind,
                                   const char *place) {
  if (description->options->levels_given[kind]) {
    cone_warn(description->logger, "flats-unused",
              "the %ss, such as %s, are not used, since `%s` is given", KINDS[kind], place,
              kind == CONE_IO_FLAT ? "i0" : "idark");
  }
}
