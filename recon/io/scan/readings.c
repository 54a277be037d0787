/* The steps from a detector's readings to line integrals that need no estimate. */
#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/io/files/files.h"
#include "recon/io/files/names.h"
#include "recon/io/scan/flats.h"
#include "recon/io/scan/scan.h"
#include "recon/io/scanners/hdf5/parts.h"
#include "recon/io/wrappers/crop_bin_median.h"
#include "recon/io/wrappers/scatter.h"

#define DEFAULT_LEAST_READING 20

static cone_status load(cone_io_scan *data, cone_io_flat_kind kind, const char *setting,
                        const char *name, cone_error *error) {
  if (name && cone_io_names_hdf5(name)) {
    return cone_io_blame(setting, cone_io_scan_load_hdf5_flats(data, kind, name, error), error);
  }
  cone_io_file_list files = {0};
  cone_status status = name ? cone_io_list_named_images(name, &files, error) : CONE_OK;
  if (status == CONE_OK) {
    status = cone_io_scan_load_flats(data, kind, &files, error);
  }
  cone_io_file_list_free(&files);
  return cone_io_blame(setting, status, error);
}

cone_status cone_scan_load_flats(cone_scan *scan, cone_error *error) {
  const cone_options *given = scan->options;
  cone_io_scan *data = &scan->data;
  if (given->dark.given && !given->i0.given && !given->flat.given && !data->corrections.logarithm) {
    if (data->stack.open_beam == 0) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT,
                            "`dark` needs `flat` or `i0`, since %s pixels are otherwise taken as "
                            "line integrals",
                            cone_io_type_name(data->stack.stored_type));
    }
    data->corrections.open_beam = data->stack.open_beam;
  }
  CONE_TRY(load(data, CONE_IO_FLAT, "`flat`", given->flat.text, error));
  CONE_TRY(load(data, CONE_IO_DARK, "`dark`", given->dark.text, error));
  return load(data, CONE_IO_DEFECTS, "`defects`", given->defects.text, error);
}

cone_status cone_scan_place_pixels(cone_scan *scan, cone_error *error) {
  (void)error;
  const cone_options *given = scan->options;
  cone_detector *detector = &scan->data.stack.detector;
  for (int axis = 0; axis < 2; ++axis) {
    if (given->newspacing.given) {
      detector->spacing[axis] = cone_item_or(&given->newspacing, axis, given->newspacing.value);
    }
    if (given->neworigin.given) {
      detector->origin[axis] = cone_item_or(&given->neworigin, axis, given->neworigin.value);
    }
    for (int column = 0; given->newdirection.given && column < 2; ++column) {
      detector->direction[2 * axis + column] = given->newdirection.values[3 * axis + column];
    }
  }
  return CONE_OK;
}

cone_status cone_scan_set_levels(cone_scan *scan, cone_error *error) {
  (void)error;
  const cone_options *given = scan->options;
  cone_io_scan *data = &scan->data;
  cone_corrections *corrections = &data->corrections;
  if (!scan->folder && !corrections->logarithm && data->stack.open_beam > 0) {
    corrections->logarithm = 1;
    corrections->open_beam = data->stack.open_beam;
  }
  corrections->logarithm |= given->i0.given;
  if (given->i0.value > 0) {
    /* A level that the user gives replaces all that a folder had to say about the open beam. */
    cone_io_scan_drop_flats(data);
    corrections->open_beam = given->i0.value;
  }
  if (given->idark.given) {
    cone_hal_release(&data->allocator, (void *)corrections->dark);
    corrections->dark = NULL;
    corrections->dark_level = given->idark.value;
    corrections->logarithm |= given->idark.value != 0;
  }
  corrections->logarithm &= !given->nolineint.given;
  return CONE_OK;
}

/* Returns nonzero if any component differs from `otherwise`. */
static int get_triple(const cone_setting *list, int64_t otherwise, int64_t triple[3]) {
  for (int axis = 0; axis < 3; ++axis) {
    triple[axis] = (int64_t)cone_item_or(list, axis, (double)otherwise);
  }
  return triple[0] != otherwise || triple[1] != otherwise || triple[2] != otherwise;
}

/* As in rtkfdk, blocks begin at multiples of the factors in the index of the files, before any
 * crop.
 */
static cone_status bin_as_rtk(cone_io_scan *data, const int64_t cropped[3],
                              const int64_t factors[3], cone_error *error) {
  int64_t incomplete[3];
  for (int axis = 0; axis < 3; ++axis) {
    incomplete[axis] = cone_round_up(cropped[axis], factors[axis]) - cropped[axis];
  }
  CONE_TRY(cone_io_scan_crop(data, incomplete, (const int64_t[3]){0}, error));
  return cone_io_scan_bin(data, factors, error);
}

cone_status cone_scan_resample(cone_scan *scan, cone_error *error) {
  const cone_options *given = scan->options;
  cone_io_scan *data = &scan->data;
  const int64_t border = data->stack.border;
  int64_t lower[3] = {border, border, 0}, upper[3] = {border, border, 0}, radius[3], factors[3];
  const int has_crop = given->lowercrop.given || given->uppercrop.given;
  if (has_crop) {
    get_triple(&given->lowercrop, 0, lower);
    get_triple(&given->uppercrop, 0, upper);
  }
  if (has_crop || border > 0) {
    CONE_TRY(cone_io_scan_crop(data, lower, upper, error));
  }
  if (get_triple(&given->radius, 0, radius)) {
    CONE_TRY(cone_io_stack_median(&data->stack, radius, given->multiplier.value, error));
  }
  return get_triple(&given->binning, 1, factors) ? bin_as_rtk(data, lower, factors, error)
                                                 : CONE_OK;
}

cone_status cone_scan_remove_scatter(cone_scan *scan, cone_error *error) {
  const cone_options *given = scan->options;
  cone_io_scan *data = &scan->data;
  if (given->spr.value == 0 && !given->nonneg.given) {
    return CONE_OK;
  }
  if (!data->corrections.logarithm && data->stack.open_beam == 0) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "`spr` and `nonneg` act on readings, and %s pixels are line integrals "
                          "unless `i0` is given",
                          cone_io_type_name(data->stack.stored_type));
  }
  const cone_io_scatter scatter = {given->spr.value, given->airthres.value,
                                   cone_item_or(&given->nonneg, 0, DEFAULT_LEAST_READING)};
  return cone_io_stack_remove_scatter(&data->stack, &scatter, error);
}

cone_status cone_scan_correct_line_integrals(cone_scan *scan, cone_error *error) {
  const cone_options *given = scan->options;
  const cone_setting *terms = given->beam_hardening.given ? &given->beam_hardening : &given->wpc;
  scan->data.corrections.outlier_threshold = given->remove_outliers.value;
  return terms->count ? cone_io_scan_set_polynomial(&scan->data, terms->values, terms->count, error)
                      : CONE_OK;
}

cone_status cone_scan_bin(cone_scan *scan, cone_error *error) {
  const int64_t factor = (int64_t)scan->options->bin.value;
  const int64_t *size = scan->data.stack.detector.size;
  /* A fan beam keeps its one row. */
  const int64_t factors[3] = {size[0] == 1 ? 1 : factor, size[1] == 1 ? 1 : factor, 1};
  return factor == 1 ? CONE_OK
                     : cone_io_blame("`bin`", cone_io_scan_bin(&scan->data, factors, error), error);
}
