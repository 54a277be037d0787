/* `normalise` and `source_levels`: the source's output in each view, as a share of the open beam.
 * The levels scale each view's open beam, or shift views that are line integrals already. */
#include <math.h>
#include <stdlib.h>

#include "hal/base.h"
#include "recon/base/log.h"
#include "recon/checks/digest.h"
#include "recon/io/corrections/estimated.h"
#include "recon/io/corrections/flicker.h"
#include "recon/io/corrections/view_steps.h"
#include "recon/io/files/bytes.h"
#include "recon/io/files/files.h"
#include "recon/io/text/json.h"
#include "recon/io/text/table.h"
#include "recon/io/wrappers/wrapper.h"

enum { COLUMNS = 64, ROWS = 8, LIST_MEBIBYTES = 256, REPORT_VERSION = 1 };

/* Levels are rounded to a millionth, so that the report holds them exactly. */
#define STEPS 1e6

static void to_levels(const double *shifts, int64_t count, float *work, double *levels) {
  for (int64_t view = 0; view < count; ++view) {
    work[view] = (float)shifts[view];
  }
  const double usual = cone_quantile(work, count, 0.5);
  for (int64_t view = 0; view < count; ++view) {
    const double shift = fabs(shifts[view] - usual) > CONE_LARGEST_SHIFT ? usual : shifts[view];
    levels[view] = fmax(rint(STEPS * exp(-shift)), 1) / STEPS;
  }
}

static cone_status measure(cone_scan *scan, double *levels, int *in_air, cone_error *error) {
  const cone_io_scan *data = &scan->data;
  cone_corrections linear = data->corrections;
  linear.polynomial_terms = 0;
  cone_coarse_views views = {.count = data->stack.view_count, .columns = COLUMNS, .rows = ROWS};
  float *work = NULL;
  cone_status status = cone_scan_read_coarse(scan, &linear, "measuring the source", &views, error);
  if (status == CONE_OK &&
      !(work = cone_io_scan_allocate(data, cone_flicker_floats(&views), sizeof *work, error))) {
    status = CONE_OUT_OF_MEMORY;
  }
  if (status == CONE_OK) {
    if (!(*in_air = cone_flicker_in_air(&views, work, levels))) {
      cone_flicker_in_sums(&views, work, levels);
    }
    to_levels(levels, views.count, work, levels);
  }
  cone_io_scan_release(data, work);
  cone_io_scan_release(data, views.pixels);
  return status;
}

static cone_status tell(cone_scan *scan, const double *levels, int in_air, cone_error *error) {
  const int64_t count = scan->data.stack.view_count;
  double mean = 0, squares = 0;
  for (int64_t view = 0; view < count; ++view) {
    mean += levels[view] / (double)count;
  }
  for (int64_t view = 0; view < count; ++view) {
    squares += (levels[view] - mean) * (levels[view] - mean) / (double)count;
  }
  cone_log(&scan->host.logger, CONE_LOG_NOTICE,
           "source: %.1f %% of the open beam, and varies by %.2f %%, going by %s; `source_levels` "
           "takes each view's level back from the report",
           100 * mean, 100 * sqrt(squares) / mean, in_air ? "the air" : "the views' sums");
  return cone_scan_keep_estimate(scan, "source_levels", cone_json_reals(levels, count), error);
}

static cone_status estimate(cone_scan *scan, double *levels, cone_error *error) {
  const int64_t bytes = scan->data.stack.view_count * (int64_t)sizeof *levels;
  int in_air = 0;
  const cone_status status =
      cone_io_is_first(&scan->host) ? measure(scan, levels, &in_air, error) : CONE_OK;
  CONE_TRY(cone_io_share(&scan->host, status, levels, bytes, error));
  CONE_TRY(cone_io_share(&scan->host, CONE_OK, &in_air, sizeof in_air, error));
  return tell(scan, levels, in_air, error);
}

/* These two store at most `room` levels, and count them all. */
static cone_status read_report(const char *path, double *levels, int64_t room, int64_t *count,
                               cone_error *error) {
  json_t *report;
  CONE_TRY(cone_json_load(path, REPORT_VERSION, LIST_MEBIBYTES, &report, error));
  const json_t *list = json_object_get(json_object_get(report, "estimates"), "source_levels");
  for (*count = 0; *count < (int64_t)json_array_size(list); ++*count) {
    levels[cone_min(*count, room - 1)] = json_number_value(json_array_get(list, *count));
  }
  json_decref(report);
  return CONE_OK;
}

static cone_status read_list(const char *path, double *levels, int64_t room, int64_t *count,
                             cone_error *error) {
  uint8_t *bytes = NULL;
  int64_t size = 0;
  cone_io_table table;
  cone_status status = cone_io_load_file(path, LIST_MEBIBYTES << 20, NULL, &bytes, &size, error);
  if (status == CONE_OK) {
    status = cone_io_parse_table((cone_io_span){(const char *)bytes, (int)size}, &table, error);
  }
  if (status == CONE_OK) {
    cone_io_row row;
    cone_io_table_rewind(&table, &row);
    for (*count = 0; cone_io_table_next(&table, &row); ++*count) {
      levels[cone_min(*count, room - 1)] = row.numbers[row.count - 1];
    }
  }
  free(bytes);
  return cone_io_blame(path, status, error);
}

static cone_status load(const char *path, double *levels, int64_t views, cone_error *error) {
  int64_t count = 0;
  CONE_TRY((cone_io_has_extension(path, ".json") ? read_report : read_list)(path, levels, views,
                                                                            &count, error));
  if (count != views) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "%s has %lld levels, for %lld views", path,
                          (long long)count, (long long)views);
  }
  for (int64_t view = 0; view < views; ++view) {
    if (!(levels[view] > 0 && isfinite(levels[view]))) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT,
                            "%s: the level of view %lld is %g; it must be positive", path,
                            (long long)view, levels[view]);
    }
  }
  return CONE_OK;
}

static cone_status read_shifted(void *user, const cone_region *region, void *pixels,
                                cone_error *error) {
  const cone_io_wrapper *self = user;
  const float shift = (float)log(((const double *)self->state)[region->first[2]]);
  CONE_TRY(cone_io_stack_read_floats(&self->inner, region, pixels, error));
  for (int64_t k = 0; k < region->size[0] * region->size[1]; ++k) {
    ((float *)pixels)[k] += shift;
  }
  return CONE_OK;
}

static cone_status shift_views(cone_io_stack *stack, const double *levels, cone_error *error) {
  CONE_TRY(cone_io_stack_wrap(stack, levels, (size_t)stack->view_count * sizeof *levels,
                              read_shifted, error));
  stack->read_memory += stack->source.type == CONE_FLOAT32 ? 0 : cone_io_box_memory(stack, 0);
  stack->source.type = CONE_FLOAT32;
  return CONE_OK;
}

/* The part of an open-beam level that the source does not give. Flats are scaled without it. */
static double dark_part(const cone_io_scan *data) {
  const cone_corrections *corrections = &data->corrections;
  const int64_t pixels = data->stack.detector.size[0] * data->stack.detector.size[1];
  double mean = corrections->dark ? 0 : corrections->dark_level;
  for (int64_t pixel = 0; corrections->dark && pixel < pixels; ++pixel) {
    mean += isfinite(corrections->dark[pixel]) ? corrections->dark[pixel] / (double)pixels : 0;
  }
  return corrections->flats ? 0 : mean;
}

/* The scan takes over `levels`. */
static void scale_open_beams(cone_io_scan *data, double *levels) {
  cone_corrections *corrections = &data->corrections;
  const double dark = dark_part(data);
  for (int64_t view = 0; view < data->stack.view_count; ++view) {
    const double open =
        corrections->open_beams ? corrections->open_beams[view] : corrections->open_beam;
    levels[view] = dark + (open - dark) * levels[view];
  }
  cone_io_scan_release(data, corrections->open_beams);
  corrections->open_beams = levels;
}

cone_status cone_scan_note_source_levels(cone_scan *scan, cone_error *error) {
  const char *path = scan->options->source_levels.text;
  if (path && scan->data.later_parts.count > 0) {
    return cone_error_set(error, CONE_UNSUPPORTED,
                          "`source_levels` cannot serve the parts of a connected scan; give "
                          "`normalise`");
  }
  return path ? cone_io_scan_add_file(&scan->data, path, error) : CONE_OK;
}

cone_status cone_scan_normalise(cone_scan *scan, cone_error *error) {
  cone_io_scan *data = &scan->data;
  const char *path = scan->options->source_levels.text;
  if (!path && !scan->options->normalise.given) {
    return CONE_OK;
  }
  const int64_t views = data->stack.view_count;
  double *levels = cone_io_scan_allocate(data, views, sizeof *levels, error);
  if (!levels) {
    return CONE_OUT_OF_MEMORY;
  }
  cone_status status = path ? load(path, levels, views, error) : estimate(scan, levels, error);
  if (status == CONE_OK && data->corrections.logarithm) {
    scale_open_beams(data, levels);
    return CONE_OK;
  }
  if (status == CONE_OK) {
    status = shift_views(&data->stack, levels, error);
  }
  cone_io_scan_release(data, levels);
  return cone_io_blame(path ? "`source_levels`" : "`normalise`", status, error);
}
