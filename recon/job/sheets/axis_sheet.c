/* The contact sheet of the rotation axis, at each of a range of offsets. */
#include <math.h>

#include "conebeam/calibration.h"
#include "conebeam/fdk.h"
#include "hal/base.h"
#include "recon/io/writers/format.h"
#include "recon/job/sheets/sheet.h"

typedef struct series {
  double step; /* pixels from one tile to the next; the middle one has the scan's own geometry */
  cone_fdk_settings settings;
} series;

static double offset_of(const cone_sheet *sheet, int32_t tile) {
  return ((const series *)sheet->user)->step * (tile - (sheet->count - 1) / 2.0);
}

/* Half-fan weights hide double edges, so an outer tile that got them alone would look the best. */
static cone_status take_middle_weights(const cone_sheet *sheet, series *offsets,
                                       cone_error *error) {
  const cone_io_scan *data = &sheet->scan->data;
  cone_fdk_report middle;
  CONE_TRY(cone_fdk_plan(data->geometry, &data->stack.detector, &sheet->grid, &offsets->settings,
                         &middle, error));
  offsets->settings.displaced_detector = middle.displaced_detector;
  return CONE_OK;
}

static cone_status make_tile(const cone_sheet *sheet, int32_t tile, cone_error *error) {
  const cone_io_scan *data = &sheet->scan->data;
  series *offsets = sheet->user;
  CONE_TRY(tile == 0 ? take_middle_weights(sheet, offsets, error) : CONE_OK);
  const cone_calibration change = {.struct_size = sizeof change, .offset = offset_of(sheet, tile)};
  cone_geometry *geometry;
  CONE_TRY(
      cone_calibration_apply(&change, data->geometry, &data->stack.detector, &geometry, error));
  const cone_status status =
      cone_sheet_reconstruct(sheet, tile, geometry, &data->stack, &offsets->settings, error);
  cone_geometry_destroy(geometry);
  return status;
}

cone_status cone_scan_write_sheet(cone_scan *scan, const char *path, int32_t count, double step,
                                  double height, cone_error *error) {
  CONE_TRY(cone_scan_check_output(scan, path, error));
  if (count < 1 || count > CONE_MAX_SHEET_TILES || !(step > 0 && isfinite(step + height))) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "a sheet takes 1 to %d tiles, a positive step and a finite height",
                          CONE_MAX_SHEET_TILES);
  }
  CONE_TRY(cone_scan_prepare(scan, error));
  series offsets = {step, scan->settings};
  cone_sheet sheet = {.scan = scan, .count = count, .make = make_tile, .user = &offsets};
  for (int32_t tile = 0; tile < count; ++tile) {
    (void)cone_io_print(sheet.labels[tile], CONE_LABEL_SIZE, "%+.2f",
                        scan->calibration.offset + offset_of(&sheet, tile));
  }
  return cone_sheet_write(&sheet, path, height, error);
}
