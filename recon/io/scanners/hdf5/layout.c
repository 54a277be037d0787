/* The frames are the 3-D dataset with the surest signs of holding views; rank_stack lists them. If
 * there is none, they are the longest numbered series of 2-D datasets, or the only such dataset.
 * Groups are found by NXtomo's names, and then by NX_class. Keys and angles are sought in ever
 * wider groups about the frames, up to their NXentry. Two that are as likely are an error. */
#include "recon/io/scanners/hdf5/layout.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "hal/base.h"
#include "recon/io/files/files.h"
#include "recon/io/text/angle_list.h"

#define VIEW_WORDS " data projections projection proj projs radios tomo images frames sinograms "
#define ANGLE_WORDS " angle angles theta thetas rot rotation rotations omega phi "
#define VOLUME_WORDS " recon reco reconstruction reconstructed volume phantom "
#define VALUE_WORDS " value values data positions readback "

/* Two lists that differ by fewer degrees are a motor's setting and its reading. */
#define SAME_ANGLE 0.1
/* No scan covers less, in degrees or in radians. */
#define LEAST_RANGE 1.5

enum { MOST_CANDIDATES = 1000, FEWEST_COLUMNS = 8, SHORTEST_SERIES = 4 };

typedef cone_io_hdf5_node node;

static const char *name_of(const node *each) {
  return cone_io_base_name(each->path);
}

static int has_word(const node *each, const char *words) {
  return cone_io_has_word(cone_io_span_of(name_of(each)), words);
}

static int is_of_class(const node *each, const char *nx_class) {
  return each && cone_io_same_name(each->nx_class, nx_class);
}

static int holds_images(const node *each) {
  return each->shape[0] > 0 && each->shape[1] > 0 && each->shape[2] >= FEWEST_COLUMNS;
}

/* The next group to search, or NULL. */
static const node *widen(const cone_io_hdf5_catalog *catalog, const node *scope) {
  return is_of_class(scope, "NXentry") ? NULL : cone_io_hdf5_parent(catalog, scope);
}

/* A dataset called "data" or "0001" goes by its group's name. The ALS appends "bak" and "drk" to
 * the sample's name. NeXus's own `flatfield` is a map of gains that a detector has applied. */
static int names_kind(const cone_io_hdf5_catalog *catalog, const node *each, cone_io_flat_kind kind,
                      const char *views) {
  const node *parent = cone_io_hdf5_parent(catalog, each);
  const char *name = name_of(each);
  if (has_word(each, " gain offset mask error errors ") ||
      (is_of_class(parent, "NXdetector") && strcmp(name, "flatfield") == 0)) {
    return 0;
  }
  if (cone_io_names_flats(name, kind, views) ||
      (strstr(name, kind == CONE_IO_FLAT ? "bak_" : "drk_") &&
       cone_io_has_extension(name, ".tif"))) {
    return 1;
  }
  const int group_names_views =
      strncmp(views, parent->path, strlen(parent->path)) == 0 && views[strlen(parent->path)] == '/';
  return !group_names_views && !cone_io_names_no_view(name, views) &&
         cone_io_names_flats(name_of(parent), kind, views);
}

static int names_no_view(const cone_io_hdf5_catalog *catalog, const node *each) {
  return cone_io_names_no_view(name_of(each), "") || names_kind(catalog, each, CONE_IO_FLAT, "") ||
         names_kind(catalog, each, CONE_IO_DARK, "");
}

static const node *find_keys(const cone_io_hdf5_catalog *catalog, const node *frames) {
  const node *scope = cone_io_hdf5_parent(catalog, frames);
  const node *beside = cone_io_hdf5_find(catalog, scope, "image_key");
  if (beside && (strcmp(name_of(frames), "data") == 0 || beside->count == frames->shape[0])) {
    return beside;
  }
  for (; scope; scope = widen(catalog, scope)) {
    for (const node *each = scope; each < cone_io_hdf5_end(catalog, scope); ++each) {
      if (each->count > 0 && each->count == frames->shape[0] &&
          (cone_io_same_name(name_of(each), "image_key") ||
           cone_io_same_name(name_of(each), "imageKey"))) {
        return each;
      }
    }
  }
  return NULL;
}

static int names_angles(const cone_io_hdf5_catalog *catalog, const node *each) {
  const node *named = has_word(each, VALUE_WORDS) && !has_word(each, ANGLE_WORDS)
                          ? cone_io_hdf5_parent(catalog, each)
                          : each;
  return has_word(named, ANGLE_WORDS) && !has_word(named, " time speed velocity error ");
}

static int has_angles(const cone_io_hdf5_catalog *catalog, const node *frames) {
  for (const node *each = catalog->nodes; each < catalog->nodes + catalog->count; ++each) {
    if (each->rank == 1 && each->count == frames->shape[0] && names_angles(catalog, each)) {
      return 1;
    }
  }
  return 0;
}

static int is_standard(const node *frames, const node *keys) {
  return keys && keys->parent == frames->parent &&
         cone_io_has_extension(frames->path, "/instrument/detector/data");
}

/* Each sign outweighs all that follow it. 0 is no stack of views. */
static int rank_stack(const cone_io_hdf5_catalog *catalog, const node *each) {
  const node *keys = find_keys(catalog, each);
  if (is_of_class(cone_io_hdf5_parent(catalog, each), "NXmonitor")) {
    return 0;
  }
  if (!keys && (each->kind == CONE_IO_HDF5_BROKEN_LINK || names_no_view(catalog, each))) {
    return 0;
  }
  const int signs[] = {is_standard(each, keys),
                       keys != NULL,
                       !cone_io_has_word(cone_io_span_of(each->path), VOLUME_WORDS),
                       has_angles(catalog, each),
                       keys && keys->parent == each->parent,
                       is_of_class(cone_io_hdf5_parent(catalog, each), "NXdetector"),
                       has_word(each, VIEW_WORDS)};
  int rank = 1;
  for (size_t k = 0; k < sizeof signs / sizeof *signs; ++k) {
    rank = 2 * rank + signs[k];
  }
  return rank;
}

static cone_status refuse_two(const char *one, const char *other, const char *how,
                              cone_error *error) {
  return cone_error_set(error, CONE_INVALID_ARGUMENT,
                        "the frames could be %s or %s; name one, or its group, %s", one, other,
                        how);
}

/* Detectors split a long scan into data_000001, data_000002 and so on. */
static int is_part(const node *each) {
  const char *name = name_of(each);
  return cone_io_starts_with(name, "data_") && strlen(name) == strlen("data_000001") &&
         strspn(name + strlen("data_"), "0123456789") == strlen("000001");
}

static cone_status add_parts(cone_io_hdf5_layout *layout, cone_error *error) {
  const node *group = cone_io_hdf5_parent(layout->catalog, layout->first);
  for (const node *each = group + 1; each < cone_io_hdf5_end(layout->catalog, group); ++each) {
    if (each->parent == layout->first->parent && is_part(each)) {
      CONE_TRY(cone_io_file_list_add(&layout->frames, each->path, error));
    }
  }
  return CONE_OK;
}

static cone_status find_stack(const node *scope, const char *how, cone_io_hdf5_layout *layout,
                              cone_error *error) {
  const cone_io_hdf5_catalog *catalog = layout->catalog;
  const node *rival = NULL;
  int best = 0, candidates = 0;
  for (const node *each = scope; each < cone_io_hdf5_end(catalog, scope); ++each) {
    const int is_lost = each->kind == CONE_IO_HDF5_BROKEN_LINK && !strcmp(name_of(each), "data");
    const int is_stack = each->rank == 3 && (each->shape[0] > 1 || !strcmp(name_of(each), "data"));
    if (!is_lost && !(is_stack && (holds_images(each) || !strcmp(name_of(each), "data")))) {
      continue;
    }
    if (++candidates > MOST_CANDIDATES) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT, "it has over %d stacks; name one %s",
                            MOST_CANDIDATES, how);
    }
    const int rank = rank_stack(catalog, each);
    if (rank > best) {
      best = rank;
      layout->first = each;
      rival = NULL;
    } else if (rank > 0 && rank == best && each->identity != layout->first->identity &&
               !(is_part(each) && each->parent == layout->first->parent)) {
      rival = each;
    }
  }
  return rival            ? refuse_two(layout->first->path, rival->path, how, error)
         : !layout->first ? CONE_OK
         : is_part(layout->first)
             ? add_parts(layout, error)
             : cone_io_file_list_add(&layout->frames, layout->first->path, error);
}

static cone_status take_longest(cone_io_file_list *images, const char *how,
                                cone_io_hdf5_layout *layout, cone_error *error) {
  int64_t best = 0, longest = 0, rival = 0, second = 0;
  cone_io_group_series(images);
  for (int64_t first = 0, length = 0; first < images->count; first += length) {
    length = cone_io_series_length(images, first);
    if (length > second) {
      rival = length > longest ? best : first;
      second = cone_min(length, longest);
      best = length > longest ? first : best;
      longest = cone_max(length, longest);
    }
  }
  if (second > 0 && (2 * second > longest || longest < SHORTEST_SERIES)) {
    return refuse_two(images->paths[best], images->paths[rival], how, error);
  }
  for (int64_t k = 0; k < longest; ++k) {
    CONE_TRY(cone_io_file_list_add(&layout->frames, images->paths[best + k], error));
  }
  if (longest > 0) {
    layout->first = cone_io_hdf5_find(layout->catalog, layout->catalog->nodes, images->paths[best]);
  }
  return CONE_OK;
}

static cone_status find_series(const node *scope, const char *how, cone_io_hdf5_layout *layout,
                               cone_error *error) {
  cone_io_file_list images = {0};
  cone_status status = CONE_OK;
  for (const node *each = scope;
       status == CONE_OK && each < cone_io_hdf5_end(layout->catalog, scope); ++each) {
    if (holds_images(each) && each->shape[0] == 1 && !names_no_view(layout->catalog, each)) {
      status = cone_io_file_list_add(&images, each->path, error);
    }
  }
  if (status == CONE_OK) {
    status = take_longest(&images, how, layout, error);
  }
  cone_io_file_list_free(&images);
  return status;
}

/* The group of the entry with that path, or else its only one of that class. */
static const node *find_group(const cone_io_hdf5_layout *layout, const char *path,
                              const char *nx_class) {
  const node *found = cone_io_hdf5_find(layout->catalog, layout->entry, path);
  if (found) {
    return found;
  }
  for (const node *each = layout->entry; each < cone_io_hdf5_end(layout->catalog, layout->entry);
       ++each) {
    if (is_of_class(each, nx_class)) {
      if (found && found->identity != each->identity) {
        return NULL;
      }
      found = each;
    }
  }
  return found;
}

static void find_groups(cone_io_hdf5_layout *layout) {
  const cone_io_hdf5_catalog *catalog = layout->catalog;
  const node *parent = cone_io_hdf5_parent(catalog, layout->first), *entry = parent;
  while (entry->parent >= 0 && !is_of_class(entry, "NXentry") &&
         !is_of_class(entry, "NXsubentry") && !cone_io_hdf5_find(catalog, entry, "instrument")) {
    entry = cone_io_hdf5_parent(catalog, entry);
  }
  layout->entry = entry;
  layout->keys = layout->frames.count == 1 ? find_keys(catalog, layout->first) : NULL;
  layout->is_standard = is_standard(layout->first, layout->keys);
  const int is_detector =
      is_of_class(parent, "NXdetector") || cone_io_hdf5_find(catalog, parent, "x_pixel_size");
  layout->detector = is_detector ? parent : find_group(layout, "instrument/detector", "NXdetector");
  layout->sample = find_group(layout, "sample", "NXsample");
  layout->source = find_group(layout, "instrument/source", "NXsource");
  layout->monitor = layout->is_standard ? cone_io_hdf5_find(catalog, entry, "control")
                                        : find_group(layout, "control", "NXmonitor");
}

cone_status cone_io_hdf5_named(const cone_io_hdf5_catalog *catalog, const char *name,
                               const node **found, cone_error *error) {
  *found = cone_io_hdf5_find(catalog, catalog->nodes, name ? name : "");
  if (*found) {
    return CONE_OK;
  }
  char known[CONE_MESSAGE_SIZE / 2] = "";
  size_t length = 0;
  for (int64_t k = 0; k < catalog->count && length < sizeof known; ++k) {
    if (holds_images(&catalog->nodes[k])) {
      length += snprintf(known + length, sizeof known - length, "%s%s",
                         length ? ", " : "; images are in ", catalog->nodes[k].path);
    }
  }
  (void)cone_error_set(error, CONE_INVALID_ARGUMENT, "it has no %s%s", name, known);
  return CONE_INVALID_ARGUMENT;
}

cone_status cone_io_hdf5_find_layout(const cone_io_hdf5_catalog *catalog, const node *scope,
                                     const char *how, cone_io_hdf5_layout *layout,
                                     cone_error *error) {
  *layout = (cone_io_hdf5_layout){.catalog = catalog};
  if (scope->kind != CONE_IO_HDF5_GROUP && scope->parent >= 0) {
    layout->first = scope;
    CONE_TRY(cone_io_file_list_add(&layout->frames, scope->path, error));
  } else {
    CONE_TRY(find_stack(scope, how, layout, error));
  }
  if (!layout->first) {
    CONE_TRY(find_series(scope, how, layout, error));
  }
  if (layout->first) {
    find_groups(layout);
    return CONE_OK;
  }
  const node *lost = scope;
  while (lost < cone_io_hdf5_end(catalog, scope) && lost->kind != CONE_IO_HDF5_BROKEN_LINK) {
    ++lost;
  }
  if (lost < cone_io_hdf5_end(catalog, scope)) {
    (void)cone_error_set(error, CONE_INVALID_ARGUMENT,
                         "it holds no frames, and %s links to something that is missing",
                         lost->path);
  } else {
    (void)cone_error_set(error, CONE_INVALID_ARGUMENT,
                         "found no 2-D or 3-D dataset of frames in it; name one %s", how);
  }
  return CONE_INVALID_ARGUMENT;
}

typedef struct angle_list {
  const node *dataset;
  double *values;
  int rank;
} angle_list;

/* A list must be named as angles or have their unit, and must change as a rotation does. */
static angle_list read_list(const cone_io_hdf5_catalog *catalog, hid_t file, const node *each) {
  angle_list list = {each, NULL, 0};
  char unit[CONE_IO_HDF5_TEXT_SIZE];
  cone_io_hdf5_attribute(file, each->path, "units", unit);
  const int is_named = names_angles(catalog, each);
  int64_t count = 0;
  if ((is_named || cone_io_starts_with(unit, "deg") || cone_io_starts_with(unit, "rad")) &&
      cone_io_hdf5_angles(file, each->path, &list.values, &count, NULL) == CONE_OK) {
    const double range = cone_io_angle_range(list.values, count);
    if (range > (unit[0] ? CONE_IO_LARGEST_ARC_IN_RADIANS : LEAST_RANGE) && count == each->count) {
      list.rank = 1 + is_named + 2 * (strcmp(name_of(each), "rotation_angle") == 0);
    }
  }
  return list;
}

static int differ(const angle_list *one, const angle_list *other) {
  for (int64_t k = 0; k < one->dataset->count; ++k) {
    if (fabs(one->values[k] - other->values[k]) > SAME_ANGLE) {
      return 1;
    }
  }
  return 0;
}

cone_status cone_io_hdf5_find_angles(const cone_io_hdf5_layout *layout, hid_t file, int64_t count,
                                     const node **angles, cone_error *error) {
  const cone_io_hdf5_catalog *catalog = layout->catalog;
  *angles = cone_io_hdf5_find(catalog, layout->sample, "rotation_angle");
  if (*angles && (*angles)->count == count) {
    return CONE_OK;
  }
  angle_list best = {0};
  const node *rival = NULL;
  for (const node *scope = cone_io_hdf5_parent(catalog, layout->first); scope && !best.dataset;
       scope = widen(catalog, scope)) {
    for (const node *each = scope; each < cone_io_hdf5_end(catalog, scope); ++each) {
      angle_list list = each->count == count ? read_list(catalog, file, each) : (angle_list){0};
      if (list.rank > best.rank) {
        free(best.values);
        best = list;
        rival = NULL;
        continue;
      }
      rival = list.rank > 0 && list.rank == best.rank && differ(&best, &list) ? each : rival;
      free(list.values);
    }
  }
  free(best.values);
  *angles = best.dataset;
  return !rival ? CONE_OK
                : cone_error_set(error, CONE_INVALID_ARGUMENT,
                                 "the angles could be %s or %s; give one to `angles` as FILE:PATH",
                                 best.dataset->path, rival->path);
}

cone_status cone_io_hdf5_find_flats(const cone_io_hdf5_catalog *catalog, const node *scope,
                                    cone_io_flat_kind kind, const char *views, int64_t columns,
                                    cone_io_file_list *paths, cone_error *error) {
  uint64_t taken[MOST_CANDIDATES];
  int count = 0;
  for (const node *each = scope; each < cone_io_hdf5_end(catalog, scope); ++each) {
    int is_new = each->shape[2] == columns && each->count > 0 && strcmp(each->path, views) != 0 &&
                 names_kind(catalog, each, kind, views);
    for (int k = 0; is_new && k < count; ++k) {
      is_new = taken[k] != each->identity;
    }
    if (is_new && count == MOST_CANDIDATES) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT,
                            "it has over %d datasets of flats or darks", MOST_CANDIDATES);
    }
    if (is_new) {
      taken[count++] = each->identity;
      CONE_TRY(cone_io_file_list_add(paths, each->path, error));
    }
  }
  return CONE_OK;
}
