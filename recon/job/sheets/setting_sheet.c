/* The contact sheet of a setting whose strength is best chosen by eye.
 *
 * A setting of the filter is changed on the scan itself. One that acts on the views needs a scan of
 * its own for each tile, which is given the geometry that the first has found.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "conebeam/io/text.h"
#include "hal/base.h"
#include "recon/io/files/files.h"
#include "recon/io/writers/format.h"
#include "recon/job/sheets/sheet.h"

enum { USUAL_TILES = 9, MOST_RIVALS = 3 };

/* What the numbers of a usual series are multiplied by. */
typedef enum unit { AS_THEY_ARE, PIXELS } unit;

typedef struct strength {
  const char *name;
  const char *rivals[MOST_RIVALS]; /* settings that it replaces */
  int shows_field, has_own_greys;
  unit counts_in;
  const char *usual[USUAL_TILES];
} strength;

/* clang-format off */
static const strength strengths[] = {
    {"ring_window", {NULL}, 0, 0, AS_THEY_ARE,
     {"3", "5", "7", "9", "13", "19", "27", "41", "61"}},
    {"delta_beta", {"paganin_length"}, 0, 1, AS_THEY_ARE,
     {"10", "20", "50", "100", "200", "350", "600", "1000", "2000"}},
    {"paganin_length", {"delta_beta", "energy", "propagation"}, 0, 1, PIXELS,
     {"0", "0.7", "1", "1.5", "2.2", "3.3", "5", "7.5", "11"}},
    {"pad", {"pad_object"}, 1, 0, AS_THEY_ARE,
     {"0", "0.05", "0.1", "0.2", "auto", "0.3", "0.4", "0.5", "1"}},
    {"beam_hardening", {"wpc"}, 1, 1, AS_THEY_ARE,
     {"0", "0.02", "0.05", "0.1", "0.15", "0.2", "0.3", "0.5", "0.8"}},
    {"cutoff", {"hann"}, 0, 0, AS_THEY_ARE,
     {"0.2", "0.3", "0.4", "0.5", "0.6", "0.7", "0.8", "0.9", "1"}}};
/* clang-format on */

static const strength *find_strength(const char *name) {
  for (size_t k = 0; name && k < sizeof strengths / sizeof *strengths; ++k) {
    if (strcmp(strengths[k].name, name) == 0) {
      return &strengths[k];
    }
  }
  return NULL;
}

/* The scan's settings with one value of the strength. The caller destroys them in any case. */
static cone_status vary(const cone_scan *scan, const strength *which, const char *value,
                        cone_options **options, cone_error *error) {
  CONE_TRY(cone_options_create(NULL, options, error));
  for (int32_t index = 0; cone_option_at(index); ++index) {
    CONE_TRY(cone_options_set(*options, cone_option_at(index)->name,
                              cone_options_at(scan->options, index)->text, error));
  }
  for (int k = 0; k < MOST_RIVALS && which->rivals[k]; ++k) {
    CONE_TRY(cone_options_set(*options, which->rivals[k], NULL, error));
  }
  if (strcmp(which->name, "cutoff") == 0 && cone_options_get(scan->options, "hann") &&
      scan->options->window.value == CONE_WINDOW_HANN) {
    CONE_TRY(cone_options_set(*options, "window", "hann", error));
  }
  CONE_TRY(cone_options_set(*options, which->name, value, error));
  return cone_options_check(*options, error);
}

static cone_status make_by_update(const cone_sheet *sheet, int32_t tile,
                                  const cone_options *options, cone_error *error) {
  cone_scan *scan = sheet->scan;
  CONE_TRY(cone_scan_update(scan, options, error));
  return cone_sheet_reconstruct(sheet, tile, scan->data.geometry, &scan->data.stack,
                                &scan->settings, error);
}

/* Gives a scan that has just been opened the views and the geometry of a prepared one. */
static cone_status follow(cone_scan *copy, const cone_scan *scan, cone_error *error) {
  const int64_t count = copy->data.stack.view_count;
  uint8_t *missing = calloc(count, 1);
  if (!missing) {
    return cone_io_out_of_memory(error);
  }
  for (int64_t view = 0, kept = 0; view < count; ++view) {
    missing[view] =
        kept == scan->data.stack.view_count || scan->view_numbers[kept] != copy->view_numbers[view];
    kept += !missing[view];
  }
  const cone_status status = cone_scan_leave_out(copy, missing, 1, error);
  free(missing);
  CONE_TRY(status);
  cone_geometry_destroy(copy->data.geometry);
  return cone_geometry_copy(scan->data.geometry, &copy->data.geometry, error);
}

static cone_status make_by_opening(const cone_sheet *sheet, int32_t tile, cone_options *options,
                                   cone_error *error) {
  static const char *const fixed[][2] = {{"auto_centre", NULL}, {"no_auto_centre", "1"},
                                         {"strict", NULL},      {"no_checks", "1"},
                                         {"output", NULL},      {"preview", NULL}};
  for (size_t k = 0; k < sizeof fixed / sizeof *fixed; ++k) {
    CONE_TRY(cone_options_set(options, fixed[k][0], fixed[k][1], error));
  }
  const cone_host *lent = &sheet->scan->host.lent;
  const cone_host quiet = {.struct_size = sizeof quiet,
                           .allocator = lent->allocator,
                           .user = lent->user,
                           .is_cancelled = lent->is_cancelled};
  cone_scan *copy;
  CONE_TRY(cone_scan_open(sheet->scan->folder, options, &quiet, &copy, error));
  cone_status status = follow(copy, sheet->scan, error);
  if (status == CONE_OK && (status = cone_scan_prepare(copy, error)) == CONE_OK) {
    status = cone_sheet_reconstruct(sheet, tile, copy->data.geometry, &copy->data.stack,
                                    &copy->settings, error);
  }
  cone_scan_close(copy);
  return status;
}

static cone_status make_tile(const cone_sheet *sheet, int32_t tile, cone_error *error) {
  const strength *which = sheet->user;
  cone_options *options = NULL;
  cone_status status = vary(sheet->scan, which, sheet->labels[tile], &options, error);
  if (status == CONE_OK) {
    status = cone_option_named(which->name)->of_scan ? make_by_opening(sheet, tile, options, error)
                                                     : make_by_update(sheet, tile, options, error);
  }
  cone_options_destroy(options);
  return status;
}

/* Spells a value out as it is to be typed, and tests it. `scale` is 0 for one that was given. */
static cone_status make_label(const cone_scan *scan, const strength *which, const char *value,
                              double scale, char label[CONE_LABEL_SIZE], cone_error *error) {
  double number = 0;
  const int is_number =
      value && cone_text_to_number(value, CONE_NUMBER_FINITE, &number, NULL) == CONE_OK;
  const char *start = is_number && strcmp(which->name, "beam_hardening") == 0 ? "0,1," : "";
  if (!value || strlen(start) + strlen(value) >= CONE_LABEL_SIZE) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "a value of the sheet is NULL or too long");
  }
  if (scale > 0) {
    (void)cone_io_print(label, CONE_LABEL_SIZE, "%.2g", number * scale);
  } else {
    (void)cone_io_print(label, CONE_LABEL_SIZE, "%s%s", start, value);
  }
  cone_options *options = NULL;
  const cone_status status = vary(scan, which, label, &options, error);
  cone_options_destroy(options);
  return status;
}

/* The scan gets its own settings back afterwards. */
static cone_status write_sheet(cone_sheet *sheet, const char *path, double height,
                               cone_error *error) {
  cone_options *own;
  CONE_TRY(cone_options_create(sheet->scan->options, &own, error));
  const cone_grid grid = sheet->scan->grid;
  const cone_status status = cone_sheet_write(sheet, path, height, error);
  cone_options_destroy(sheet->scan->options);
  sheet->scan->options = own;
  sheet->scan->grid = grid;
  cone_scan_set_filter(sheet->scan);
  return status;
}

cone_status cone_scan_write_setting_sheet(cone_scan *scan, const char *path, const char *setting,
                                          const char *const *values, int32_t count, double height,
                                          cone_error *error) {
  CONE_TRY(cone_scan_check_output(scan, path, error));
  const strength *which = find_strength(setting);
  if (!which) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "there is no sheet of '%s', only of `ring_window`, `delta_beta`, "
                          "`paganin_length`, `pad`, `beam_hardening` and `cutoff`",
                          setting ? setting : "");
  }
  if (count < 0 || count > CONE_MAX_SHEET_TILES || (count > 0 && !values) || scan->live) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "a sheet takes at most %d values, and a scan that is finished",
                          CONE_MAX_SHEET_TILES);
  }
  cone_orbit orbit;
  CONE_TRY(cone_scan_prepare(scan, error));
  CONE_TRY(cone_geometry_get_orbit(scan->data.geometry, &scan->data.stack.detector, &orbit, error));
  cone_sheet sheet = {.scan = scan,
                      .count = count ? count : USUAL_TILES,
                      .shows_field = which->shows_field,
                      .has_own_greys = which->has_own_greys,
                      .make = make_tile,
                      .user = (void *)which};
  const double scale = count == 0 && which->counts_in == PIXELS ? orbit.pixel_size : 0;
  for (int32_t tile = 0; tile < sheet.count; ++tile) {
    CONE_TRY(make_label(scan, which, count ? values[tile] : which->usual[tile], scale,
                        sheet.labels[tile], error));
  }
  return write_sheet(&sheet, path, height, error);
}
