#define _POSIX_C_SOURCE 200809L

#include "recon/io/scan/parts/parts.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "hal/base.h"
#include "recon/base/log.h"
#include "recon/io/files/files.h"

/* Passes a part's lines on to the whole scan's log, with the part's name in front. */
static void log_for_part(void *user, cone_log_level level, const char *message) {
  const cone_scan *part = user;
  const char *name = cone_io_base_name(part->folder);
  const int is_named = strstr(message, name) != NULL;
  cone_log(&part->whole->host.logger, level, "%s%s%s", is_named ? "" : name, is_named ? "" : ": ",
           message);
}

static cone_status create_part(cone_scan *whole, const char *path, cone_error *error) {
  cone_scan *part = calloc(1, sizeof *part);
  if (!part) {
    return cone_io_out_of_memory(error);
  }
  whole->later_parts[whole->later_count++] = part;
  part->whole = whole;
  cone_host lent = whole->host.lent;
  lent.struct_size = sizeof lent;
  lent.logger = (cone_logger){part, log_for_part};
  lent.reword = NULL;
  CONE_TRY(cone_io_host_open(&part->host, &lent, error));
  if (!(part->folder = strdup(path))) {
    return cone_io_out_of_memory(error);
  }
  return cone_options_take(whole->options, &part->options, error);
}

static cone_status create_parts(cone_scan *scan, cone_error *error) {
  const cone_io_file_list *paths = &scan->data.later_parts;
  const cone_options *given = scan->options;
  if (given->watch.given || given->regexp.given || given->vectors.given || given->geometry.given) {
    return cone_error_set(error, CONE_UNSUPPORTED,
                          "%s: connected scans cannot be joined with `watch`, `regexp`, `vectors` "
                          "or `geometry`; for one part alone, give the path of its metadata",
                          scan->folder);
  }
  if (paths->count >= CONE_MAX_PARTS) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "%s: has more than the limit of %d parts",
                          scan->folder, CONE_MAX_PARTS);
  }
  if (!(scan->later_parts = (cone_scan **)calloc((size_t)paths->count, sizeof(cone_scan *)))) {
    return cone_io_out_of_memory(error);
  }
  for (int64_t index = 0; index < paths->count; ++index) {
    CONE_TRY(create_part(scan, paths->paths[index], error));
  }
  return CONE_OK;
}

static double height_step(const cone_scan *scan, int64_t index) {
  return cone_scan_part(scan, index)->data.height - cone_scan_part(scan, index - 1)->data.height;
}

cone_status cone_scan_open_parts(cone_scan *scan, cone_error *error) {
  if (scan->data.later_parts.count == 0) {
    return CONE_OK;
  }
  CONE_TRY(create_parts(scan, error));
  for (int64_t index = 1; index < cone_scan_part_count(scan); ++index) {
    cone_scan *part = scan->later_parts[index - 1];
    CONE_TRY(cone_scan_start(part, error));
    if (!(height_step(scan, index) * height_step(scan, 1) > 0)) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT,
                            "%s: the stage's height does not go on from the part before, so the "
                            "parts cannot be joined; for one alone, give the path of its metadata",
                            part->folder);
    }
  }
  return CONE_OK;
}

cone_status cone_scan_prepare_parts(cone_scan *scan, cone_error *error) {
  for (int64_t index = 0; index < scan->later_count; ++index) {
    CONE_TRY(cone_scan_prepare(scan->later_parts[index], error));
  }
  return scan->later_count ? cone_scan_place_parts(scan, error) : CONE_OK;
}

double cone_scan_part_span(const cone_scan *scan) {
  return scan->later_count
             ? fabs(cone_scan_part(scan, scan->later_count)->data.height - scan->data.height)
             : 0;
}

cone_fdk_settings cone_part_settings(const cone_scan *part, cone_fdk_settings settings) {
  settings.corrections = &part->data.corrections;
  settings.whole_views = part->data.stack.whole_views;
  settings.displaced_detector = !part->options->nodisplaced.given && !part->half_fan_is_needless;
  const cone_fitted_padding *padding = &part->fitted_padding;
  if (padding->is_known && (part->whole ? part->whole : part)->options->pad.is_auto) {
    cone_options_pad(padding->length, padding->object, &settings);
  }
  /* Auto would choose anew for each piece of a slab. */
  settings.method = settings.method == CONE_METHOD_AUTO ? CONE_METHOD_DIRECT : settings.method;
  return settings;
}

cone_grid cone_part_grid(const cone_scan *part, const cone_grid *grid) {
  const cone_part_place *place = &part->place;
  const double c = cos(place->angle), s = sin(place->angle);
  cone_grid own = *grid;
  own.origin[0] = c * grid->origin[0] - s * grid->origin[1] + place->shift[0];
  own.origin[1] = s * grid->origin[0] + c * grid->origin[1] + place->shift[1];
  own.origin[2] += place->shift[2];
  for (int index = 0; index < 3; ++index) {
    own.direction[index] = c * grid->direction[index] - s * grid->direction[3 + index];
    own.direction[3 + index] = s * grid->direction[index] + c * grid->direction[3 + index];
  }
  return own;
}

/* Rises from 0 below the seam to 1 above it. */
static double ramp(cone_seam seam, double z) {
  return fmin(fmax(0.5 + (z - seam.height) / seam.width, 0), 1);
}

double cone_part_share(const cone_scan *part, double z) {
  return ramp(part->place.seams[0], z) - ramp(part->place.seams[1], z);
}
