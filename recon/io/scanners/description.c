#define _POSIX_C_SOURCE 200809L

#include "recon/io/scanners/description.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "conebeam/io/files.h"
#include "hal/base.h"
#include "recon/io/files/bytes.h"
#include "recon/io/files/files.h"
#include "recon/io/scanners/hdf5/parts.h"
#include "recon/io/text/angle_list.h"
#include "recon/io/text/angle_sequence.h"
#include "recon/io/text/table.h"
#include "recon/io/text/vector_list.h"

const char *cone_io_description_file(const cone_io_description *description, const char *name) {
  for (int64_t k = 0; k < description->files.count; ++k) {
    if (cone_io_same_but_for_case(cone_io_base_name(description->files.paths[k]), name)) {
      return description->files.paths[k];
    }
  }
  return NULL;
}

cone_status cone_io_description_load(cone_io_description *description, const char *path,
                                     int64_t limit, cone_io_span *text, cone_error *error) {
  uint8_t *bytes = NULL;
  int64_t size = 0;
  CONE_TRY(cone_io_scan_add_file(description->scan, path, error));
  CONE_TRY(cone_io_blame(path, cone_io_load_file(path, limit, NULL, &bytes, &size, error), error));
  *text = (cone_io_span){(const char *)bytes, (int)size};
  return CONE_OK;
}

int cone_io_peek_metadata(const char *path, cone_io_metadata_parser *parse,
                          cone_io_metadata *metadata) {
  uint8_t *bytes = NULL;
  int64_t size = 0;
  const int is_read =
      cone_io_load_file(path, CONE_IO_MAX_METADATA_BYTES, NULL, &bytes, &size, NULL) == CONE_OK &&
      parse((cone_io_span){(const char *)bytes, (int)size}, metadata, NULL) == CONE_OK;
  free(bytes);
  return is_read;
}

static cone_status load_list_text(cone_io_description *description, const char *path,
                                  cone_error *error) {
  free((void *)description->list_text.start);
  description->list_text = (cone_io_span){0};
  return cone_io_description_load(description, path, CONE_IO_MAX_TABLE_BYTES,
                                  &description->list_text, error);
}

cone_status cone_io_description_load_angles(cone_io_description *description, const char *path,
                                            cone_error *error) {
  free(description->angles);
  description->angles = NULL;
  if (cone_io_names_hdf5(path)) {
    free((void *)description->list_text.start);
    description->list_text = (cone_io_span){0};
    return cone_io_scan_load_hdf5_angles(description->scan, path, &description->angles,
                                         &description->listed, error);
  }
  cone_io_span column;
  CONE_TRY(load_list_text(description, path, error));
  CONE_TRY(cone_io_sequence_as_column(description->list_text, &column, error));
  if (column.start) {
    free((void *)description->list_text.start);
    description->list_text = column;
  }
  return cone_io_blame(path,
                       cone_io_parse_angles(description->list_text, &description->angles,
                                            &description->listed, error),
                       error);
}

static cone_status load_vectors(cone_io_description *description, const char *path,
                                cone_error *error) {
  CONE_TRY(load_list_text(description, path, error));
  free(description->vectors);
  description->vectors_span_image = 0;
  description->pixel_shift[0] = description->pixel_shift[1] = 0;
  return cone_io_blame(path,
                       cone_io_parse_vectors(description->list_text, &description->vectors,
                                             &description->listed, error),
                       error);
}

void cone_io_description_settle_angle_unit(cone_io_description *description, const char *name,
                                           int has_unit) {
  const cone_io_folder_options *options = description->options;
  const double range = cone_io_angle_range(description->angles, description->listed);
  if (!(range > 0 && range <= CONE_IO_LARGEST_ARC_IN_RADIANS) || options->angles_path ||
      options->vectors_path || options->geometry_path || options->arc.given) {
    return;
  }
  if (has_unit) {
    cone_warn(description->logger, "unit-in-doubt",
              "%s: %s covers only %.3g degrees, so its unit may be wrong; `arc` or `angles` "
              "replaces it",
              description->path, name, range);
    return;
  }
  cone_notice(description->logger, "angles-in-radians",
              "%s: %s has no unit and covers %.3g, so it is taken as radians", description->path,
              name, range);
  for (int64_t view = 0; view < description->listed; ++view) {
    description->angles[view] *= 180 / CONE_PI;
  }
}

void cone_io_description_assume_pitch(cone_io_description *description) {
  const cone_io_folder_options *options = description->options;
  cone_io_turntable *turntable = &description->turntable;
  if ((turntable->parallel || options->parallel) && !(turntable->pitch[0] > 0) &&
      !(options->pitch[0] > 0) && !(options->source_to_axis > 0) &&
      !(options->source_to_detector > 0) && !options->vectors_path && !options->geometry_path) {
    turntable->pitch[0] = turntable->pitch[1] = 1;
    cone_warn(description->logger, "pixel-assumed",
              "%s: gives no pixel size, so lengths are in pixels and values in 1/pixel; give it "
              "as `pixel`",
              description->path);
  }
}

cone_status cone_io_description_load_geometry(cone_io_description *description, const char *path,
                                              cone_error *error) {
  cone_io_scan *scan = description->scan;
  CONE_TRY(cone_io_scan_add_file(scan, path, error));
  cone_geometry_destroy(scan->geometry);
  scan->centre_known = 1;
  return cone_geometry_read_rtk_xml(path, &scan->geometry, error);
}

cone_status cone_io_description_load_lists(cone_io_description *description, cone_error *error) {
  const cone_io_folder_options *options = description->options;
  if (description->lists_loaded++) {
    return CONE_OK;
  }
  if (options->vectors_path) {
    description->scan->centre_known = 1;
    return load_vectors(description, options->vectors_path, error);
  }
  return options->angles_path
             ? cone_io_description_load_angles(description, options->angles_path, error)
             : CONE_OK;
}

int cone_io_description_ignores(const cone_io_description *description, const char *name) {
  for (const char *rest = description->options->ignored; rest && *rest;) {
    const size_t length = strcspn(rest, ",");
    char word[CONE_IO_MAX_METADATA_NAME + 1];
    (void)snprintf(word, sizeof word, "%.*s", (int)length, rest);
    if (cone_io_same_name(word, name)) {
      return 1;
    }
    rest += length + (rest[length] == ',');
  }
  return 0;
}

cone_status cone_io_description_refuse(const cone_io_description *description, const char *name,
                                       const char *what, cone_error *error) {
  if (cone_io_description_ignores(description, name)) {
    cone_warn(description->logger, "metadata-ignored", "%s: ignoring %s", description->path, what);
    return CONE_OK;
  }
  return cone_error_set(error, CONE_UNSUPPORTED,
                        "%s is not supported; to reconstruct without it, pass `ignore` '%s'", what,
                        name);
}

static int is_neutral(const char *value, const char *neutral) {
  double numbers[2] = {0, 0};
  if (cone_io_span_number(cone_io_span_of(value), &numbers[0]) &&
      cone_io_span_number(cone_io_span_of(neutral), &numbers[1])) {
    return numbers[0] == numbers[1];
  }
  return cone_io_same_name(value, neutral);
}

cone_status cone_io_description_check_settings(const cone_io_description *description,
                                               const cone_io_setting *settings, cone_error *error) {
  for (; settings->key; ++settings) {
    const char *value =
        cone_io_metadata_text(&description->metadata, settings->section, settings->key);
    if (!value || is_neutral(value, settings->neutral)) {
      continue;
    }
    char what[CONE_MESSAGE_SIZE / 2];
    (void)snprintf(what, sizeof what, "%s (%s=%.60s)", settings->meaning, settings->key, value);
    if (settings->severity == CONE_IO_FATAL) {
      return cone_error_set(error, CONE_UNSUPPORTED, "%s is not supported", what);
    }
    if (settings->severity == CONE_IO_REFUSE) {
      CONE_TRY(cone_io_description_refuse(description, settings->key, what, error));
    } else {
      cone_warn(description->logger, "metadata-not-applied", "%s: %s is not applied",
                description->path, what);
    }
  }
  return CONE_OK;
}
