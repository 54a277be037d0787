/* A PNG of one slice, reconstructed with the axis at each of a range of offsets. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "conebeam/calibration.h"
#include "conebeam/fdk.h"
#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/io/files/files.h"
#include "recon/io/pictures/picture.h"
#include "recon/io/scan/scan.h"

/* Voxels keep their native size, or a fraction of a pixel would not show. So a wide field is cut to
 * its middle, and a narrow one is enlarged. */
enum { MOST_VOXELS = 1024, LEAST_SIDE = 256, GAP = 4 };

enum { GLYPH_WIDTH = 3, GLYPH_HEIGHT = 5, DOT = 3, LABEL_HEIGHT = (GLYPH_HEIGHT + 2) * DOT };

typedef struct layout {
  const char *path;
  int64_t count; /* of tiles; the middle one has the scan's own geometry */
  double step;   /* pixels from one to the next */
  double middle; /* the label of the middle tile */
} layout;

typedef struct slices {
  cone_grid grid;
  cone_fdk_settings settings;
  float *voxels; /* one slice after the other */
} slices;

static cone_status place_slice(cone_scan *scan, double height, cone_grid *grid, cone_error *error) {
  cone_orbit orbit;
  CONE_TRY(cone_geometry_get_orbit(scan->data.geometry, &scan->data.stack.detector, &orbit, error));
  const double reach = (orbit.field_top - orbit.field_bottom) / 2;
  if (fabs(height) > reach) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "a height of %g is outside the field of view, which reaches %g", height,
                          reach);
  }
  CONE_TRY(cone_default_grid(&orbit, CONE_GRID_ALONG_AXIS, grid, error));
  const int64_t side = cone_min(grid->size[0], MOST_VOXELS);
  const int64_t size[3] = {side, side, 1};
  for (int index = 0; index < 3; ++index) {
    const double cut = grid->spacing[index] * (double)(grid->size[index] - size[index]) / 2;
    for (int axis = 0; axis < 3; ++axis) {
      grid->origin[axis] += grid->direction[3 * axis + index] * (index == 2 ? cut + height : cut);
    }
    grid->size[index] = size[index];
  }
  return CONE_OK;
}

static cone_status keep_piece(void *user, const cone_region *region, const float *voxels,
                              cone_error *error) {
  (void)error;
  const slices *slice = user;
  for (int64_t row = 0; row < region->size[1]; ++row) {
    memcpy(slice->voxels + (region->first[1] + row) * slice->grid.size[0] + region->first[0],
           voxels + row * region->size[0], (size_t)region->size[0] * sizeof *voxels);
  }
  return CONE_OK;
}

static double offset_of(const layout *sheet, int64_t tile) {
  return sheet->step * ((double)tile - (double)(sheet->count - 1) / 2);
}

static cone_status reconstruct(cone_scan *scan, double offset, slices *slice, cone_error *error) {
  const cone_io_stack *stack = &scan->data.stack;
  const cone_calibration change = {.struct_size = sizeof change, .offset = offset};
  const cone_sink sink = {.struct_size = sizeof sink, .user = slice, .write = keep_piece};
  cone_geometry *geometry;
  CONE_TRY(
      cone_calibration_apply(&change, scan->data.geometry, &stack->detector, &geometry, error));
  cone_fdk *filter;
  cone_status status =
      cone_fdk_create(geometry, &stack->detector, &slice->grid, &slice->settings, &filter, error);
  cone_geometry_destroy(geometry);
  if (status == CONE_OK) {
    status = cone_fdk_run(filter, &stack->source, &sink, error);
  }
  cone_fdk_destroy(filter);
  return status;
}

static cone_status reconstruct_all(cone_scan *scan, const layout *sheet, const slices *all,
                                   cone_error *error) {
  const cone_io_stage stage = {&scan->host, "contact sheet"};
  cone_status status = CONE_OK;
  for (int64_t tile = 0; status == CONE_OK && tile < sheet->count; ++tile) {
    slices one = {all->grid, all->settings,
                  all->voxels + tile * all->grid.size[0] * all->grid.size[1]};
    status = cone_io_stage_update(&stage, (double)tile / (double)sheet->count, error);
    if (status == CONE_OK) {
      status = reconstruct(scan, offset_of(sheet, tile), &one, error);
    }
  }
  return cone_io_stage_end(&stage, status);
}

/* Each octal digit of a glyph is a row of three dots, from the top. */
static int has_dot(char character, int64_t x, int64_t y) {
  static const char characters[] = "0123456789+-.";
  static const uint16_t glyphs[] = {075557, 026227, 071747, 071717, 055711, 074717, 074757,
                                    071111, 075757, 075717, 002720, 000700, 000002};
  const char *place = strchr(characters, character);
  const int64_t bit = GLYPH_WIDTH * (GLYPH_HEIGHT - y) - 1 - x;
  return place && x < GLYPH_WIDTH && (glyphs[place - characters] >> bit & 1);
}

static void paint_label(double value, uint8_t *corner, int64_t stride, int64_t room) {
  const int64_t advance = GLYPH_WIDTH + 1;
  char text[32];
  (void)snprintf(text, sizeof text, "%+.2f", value);
  const int64_t width = cone_min((int64_t)strlen(text) * advance * DOT, room);
  for (int64_t y = 0; y < (int64_t)GLYPH_HEIGHT * DOT; ++y) {
    for (int64_t x = 0; x < width; ++x) {
      const int lit = has_dot(text[x / DOT / advance], x / DOT % advance, y / DOT);
      corner[(y + DOT) * stride + x] = lit ? UINT8_MAX : 0;
    }
  }
}

static cone_status paint(const layout *sheet, const slices *all, cone_error *error) {
  const int64_t voxels = all->grid.size[0], zoom = cone_divide_up(LEAST_SIDE, voxels);
  const int64_t side = voxels * zoom, columns = (int64_t)ceil(sqrt((double)sheet->count));
  const int64_t width = columns * (side + GAP) - GAP;
  const int64_t height = cone_divide_up(sheet->count, columns) * (side + LABEL_HEIGHT);
  cone_io_grey_window window;
  CONE_TRY(cone_io_find_window(all->voxels + sheet->count / 2 * voxels * voxels, voxels * voxels,
                               &window, error));
  uint8_t *pixels = calloc(width, height);
  if (!pixels) {
    return cone_io_out_of_memory(error);
  }
  for (int64_t tile = 0; tile < sheet->count; ++tile) {
    const float *slice = all->voxels + tile * voxels * voxels;
    uint8_t *corner =
        pixels + tile / columns * (side + LABEL_HEIGHT) * width + tile % columns * (side + GAP);
    paint_label(sheet->middle + offset_of(sheet, tile), corner, width, side);
    for (int64_t y = 0; y < side; ++y) {
      for (int64_t x = 0; x < side; ++x) {
        corner[(LABEL_HEIGHT + y) * width + x] =
            cone_io_grey(window, slice[(voxels - 1 - y / zoom) * voxels + x / zoom]);
      }
    }
  }
  const cone_status status = cone_io_write_picture(sheet->path, pixels, width, height, error);
  free(pixels);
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
  const layout sheet = {path, count, step, scan->calibration.offset};
  slices all = {.settings = scan->settings};
  CONE_TRY(place_slice(scan, height, &all.grid, error));
  /* Half-fan weights hide double edges, so an outer tile that got them alone would look the best.
   */
  cone_fdk_report middle;
  CONE_TRY(cone_fdk_plan(scan->data.geometry, &scan->data.stack.detector, &all.grid,
                         &scan->settings, &middle, error));
  all.settings.displaced_detector = middle.displaced_detector;
  const int64_t voxels = count * all.grid.size[0] * all.grid.size[1];
  if (!(all.voxels = cone_hal_allocate(&scan->data.allocator, voxels * sizeof(float), error))) {
    return CONE_OUT_OF_MEMORY;
  }
  cone_status status = reconstruct_all(scan, &sheet, &all, error);
  if (status == CONE_OK) {
    status = paint(&sheet, &all, error);
  }
  cone_hal_release(&scan->data.allocator, all.voxels);
  return status;
}
