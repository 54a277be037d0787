#define _POSIX_C_SOURCE 200809L

#include "recon/io/scanners/series.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "hal/base.h"
#include "recon/io/files/files.h"
#include "recon/io/files/names.h"
#include "recon/io/files/numbering.h"
#include "recon/io/readers/image_file.h"
#include "recon/io/scanners/view_order.h"

/* Fewer files than this are no numbered series, but may be stacks of views. */
enum { SHORTEST_SERIES = 4 };

/* Fewer images of a secondary format than this may well be photographs of the sample. */
enum { FEWEST_SECONDARY_VIEWS = 16 };

static const char *const VIEW_FOLDERS[] = {"projections", "proj", "projs", "scan0", NULL};

/* Files that follow each other in a sorted list. */
typedef struct series {
  int64_t first, files, views;
  int rank;
} series;

static int64_t count_frames(const char *path, const cone_io_reading *reading) {
  cone_io_image_file file;
  const int64_t frames = cone_io_image_file_open_as(path, reading, NULL, &file, NULL) == CONE_OK
                             ? file.grid.size[2]
                             : 0;
  cone_io_image_file_close(&file);
  return frames;
}

/* Ranks a series by the signs that it holds the views. Each sign outweighs all that follow it. */
static series rank_series(const cone_io_description *description, const cone_io_file_list *images,
                          int64_t first) {
  const cone_io_reading *reading = &description->options->reading;
  const char *path = images->paths[first];
  series run = {.first = first, .files = cone_io_series_length(images, first)};
  const int numbered = run.files >= SHORTEST_SERIES;
  run.views = numbered ? run.files : 0;
  for (int64_t k = 0; !numbered && k < run.files; ++k) {
    run.views += count_frames(images->paths[first + k], reading);
  }
  const int is_raw = cone_io_image_format_of(path) == &cone_io_raw_format;
  const int signs[] = {run.views >= SHORTEST_SERIES,
                       !cone_io_names_no_view(path, ""),
                       is_raw == (reading->raw_size[0] > 0),
                       !cone_io_is_secondary(path),
                       run.views == description->planned,
                       numbered,
                       cone_io_span_contains(cone_io_span_of(cone_io_base_name(path)), "proj")};
  for (size_t k = 0; k < sizeof signs / sizeof *signs; ++k) {
    run.rank = 2 * run.rank + signs[k];
  }
  return run;
}

static int beats(series one, series other) {
  return one.rank != other.rank ? one.rank > other.rank : one.views > other.views;
}

static void warn_of_strays(const cone_io_description *description, const cone_io_file_list *images,
                           series chosen) {
  const char *sample = images->paths[chosen.first];
  const char *example = NULL;
  long long count = 0;
  for (int64_t k = 0; k < images->count; ++k) {
    const char *path = images->paths[k];
    if ((k < chosen.first || k >= chosen.first + chosen.files) &&
        !cone_io_names_no_view(path, sample) && cone_io_has_extension(path, strrchr(sample, '.'))) {
      example = count++ ? example : path;
    }
  }
  if (count && chosen.files > 1) {
    cone_warn(description->logger, "files-left-out",
              "left out %lld image%s not named like %s, such as %s", count, count == 1 ? "" : "s",
              cone_io_base_name(sample), example);
  }
}

static cone_status take_main_series(cone_io_description *description, cone_io_file_list *images,
                                    cone_error *error) {
  cone_io_group_series(images);
  series best = {.rank = -1};
  series second = best;
  for (int64_t first = 0; first < images->count;) {
    const series run = rank_series(description, images, first);
    second = beats(run, best) ? best : beats(run, second) ? run : second;
    best = beats(run, best) ? run : best;
    first += run.files;
  }
  const char *path = images->paths[best.first];
  if (description->options->growing && best.views < SHORTEST_SERIES) {
    if (cone_io_names_no_view(path, "") ||
        (cone_io_is_secondary(path) && description->planned >= SHORTEST_SERIES)) {
      return CONE_OK;
    }
  } else if (second.rank == best.rank && 2 * second.views > best.views &&
             !cone_io_names_no_view(images->paths[second.first], path)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "the views could be the images named like %s or those like %s; pick "
                          "them with `regexp`",
                          cone_io_base_name(path), cone_io_base_name(images->paths[second.first]));
  }
  if (best.files < SHORTEST_SERIES && best.views != description->planned &&
      second.files >= FEWEST_SECONDARY_VIEWS && second.views != best.views &&
      cone_io_is_secondary(images->paths[second.first])) {
    cone_warn(description->logger, "files-left-out",
              "the views are taken from %s, and not from the %lld images named like %s; `regexp` "
              "picks others",
              cone_io_base_name(path), (long long)second.files,
              cone_io_base_name(images->paths[second.first]));
  }
  warn_of_strays(description, images, best);
  for (int64_t k = 0; k < best.files; ++k) {
    CONE_TRY(cone_io_file_list_add(&description->views, images->paths[best.first + k], error));
  }
  return CONE_OK;
}

static cone_status take_prefixed(cone_io_description *description, const cone_io_file_list *images,
                                 const char *prefix, cone_error *error) {
  for (int64_t k = 0; k < images->count; ++k) {
    const char *name = cone_io_base_name(images->paths[k]);
    if (!cone_io_starts_with(name, prefix)) {
      continue;
    }
    const char *number = name + strlen(prefix);
    number += strspn(number, "_- ");
    const size_t digits = strspn(number, "0123456789");
    if (digits > 0 && (cone_io_same_name(number + digits, ".tif") ||
                       cone_io_same_name(number + digits, ".tiff"))) {
      CONE_TRY(cone_io_file_list_add(&description->views, images->paths[k], error));
    }
  }
  cone_io_group_series(&description->views);
  return CONE_OK;
}

/* 2 if the folder has an image that is not named as a flat, a dark or the like. 1 if all such are
 * of secondary formats, and are enough for a scan. Otherwise 0. */
static int rank_folder(const char *folder) {
  cone_io_file_list images = {0};
  int64_t primary = 0, secondary = 0;
  (void)cone_io_list(folder, CONE_IO_ALL_IMAGES, 0, &images, NULL);
  for (int64_t k = 0; !primary && k < images.count; ++k) {
    *(cone_io_is_secondary(images.paths[k]) ? &secondary : &primary) +=
        !cone_io_names_no_view(images.paths[k], "");
  }
  cone_io_file_list_free(&images);
  return primary ? 2 : secondary >= FEWEST_SECONDARY_VIEWS;
}

const char *cone_io_only_view_folder(const cone_io_file_list *folders) {
  const char *found = NULL;
  int best = 0;
  for (int64_t k = 0; k < folders->count && (found || best < 2); ++k) {
    const char *folder = folders->paths[k];
    const int rank = cone_io_names_no_view(folder, "") ? 0 : rank_folder(folder);
    found = rank > best ? folder : rank == best ? NULL : found;
    best = (int)cone_max(best, rank);
  }
  return found;
}

int cone_io_may_hold_views(const char *folder) {
  cone_io_file_list subfolders = {0};
  (void)cone_io_list(folder, CONE_IO_FOLDERS, 0, &subfolders, NULL);
  const int found = rank_folder(folder) > 0 || cone_io_only_view_folder(&subfolders);
  cone_io_file_list_free(&subfolders);
  return found;
}

static const char *view_folder(const cone_io_description *description,
                               const cone_io_file_list *subfolders,
                               const cone_io_view_hints *hints) {
  const char *hint = hints->subfolder;
  const char *const hinted[] = {hint, NULL};
  for (const char *const *name = hint ? hinted : VIEW_FOLDERS; *name; ++name) {
    for (int64_t k = 0; k < subfolders->count; ++k) {
      if (cone_io_same_name(cone_io_base_name(subfolders->paths[k]), *name)) {
        return subfolders->paths[k];
      }
    }
  }
  const int own = hints->numbered || subfolders->count == 0 ? 2 : rank_folder(description->folder);
  const char *only = own == 2 ? NULL : cone_io_only_view_folder(subfolders);
  return only && rank_folder(only) > own ? only : description->folder;
}

static cone_status search(cone_io_description *description, const char *folder, const char *prefix,
                          cone_error *error) {
  const cone_io_folder_options *options = description->options;
  if (options->pattern.regexp) {
    return cone_io_find_images(folder, &options->pattern, &options->logger, &description->views,
                               error);
  }
  cone_io_file_list images = {0};
  cone_status status = cone_io_list(folder, CONE_IO_ALL_IMAGES, 0, &images, error);
  if (status == CONE_OK && prefix) {
    status = take_prefixed(description, &images, prefix, error);
  }
  const int awaited = prefix && options->growing;
  if (status == CONE_OK && description->views.count == 0 && images.count > 0 && !awaited) {
    status = take_main_series(description, &images, error);
  }
  cone_io_file_list_free(&images);
  return status;
}

static void keep_views(cone_io_description *description, int64_t count) {
  while (description->views.count > count) {
    free(description->views.paths[--description->views.count]);
  }
}

cone_status cone_io_description_find_views(cone_io_description *description,
                                           const cone_io_view_hints *hints, cone_error *error) {
  const cone_io_folder_options *options = description->options;
  if (description->views.count > 0) {
    return CONE_OK;
  }
  cone_io_file_list subfolders = {0};
  cone_status status = cone_io_list(description->folder, CONE_IO_FOLDERS, 0, &subfolders, error);
  if (status == CONE_OK) {
    status =
        search(description, view_folder(description, &subfolders, hints), hints->prefix, error);
  }
  cone_io_file_list_free(&subfolders);
  CONE_TRY(status);
  if (description->views.count == 0 && !options->growing) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "found no images of views; if they are in a subfolder, give that");
  }
  if (options->pattern.by_match || options->pattern.numeric) {
    return CONE_OK;
  }
  if (!hints->numbered && !options->growing && !description->listed &&
      !description->scan->geometry) {
    CONE_TRY(cone_io_description_order_views(description, error));
  }
  /* Where a list has a row for each file, the numbers in the names may be anything. */
  if (!hints->numbered && description->views.count == description->planned) {
    return CONE_OK;
  }
  int64_t unbroken = 0;
  status = cone_io_check_numbering(&description->views, hints->numbered ? hints->first_number : -1,
                                   &unbroken, error);
  if (options->growing) {
    keep_views(description, unbroken);
    return CONE_OK;
  }
  return status;
}

cone_status cone_io_description_count_views(cone_io_description *description, cone_error *error) {
  const int64_t count = description->views.count;
  if (count < description->planned && !description->options->growing) {
    (void)cone_io_report_missing_after(description->views.paths[count - 1], error);
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "%s; %s counts %lld views, and %lld are there",
                          error ? error->message : "", cone_io_base_name(description->path),
                          (long long)description->planned, (long long)count);
  }
  if (count > description->planned + 1) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "%s: is one of %lld views, but %s counts only %lld",
                          description->views.paths[count - 1], (long long)count,
                          cone_io_base_name(description->path), (long long)description->planned);
  }
  if (fabs(((double)description->planned + 0.5) * description->angle_step) > 360 ||
      description->options->growing) {
    keep_views(description, description->planned);
  }
  return CONE_OK;
}
