#include "recon/job/sheets/sheet.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "conebeam/fdk.h"
#include "hal/base.h"
#include "recon/base/image.h"
#include "recon/io/corrections/coarse_views.h"
#include "recon/io/files/files.h"
#include "recon/io/pictures/picture.h"

/* A narrow field is enlarged to the least side. */
enum { MOST_VOXELS = 1024, LEAST_SIDE = 256, GAP = 4 };

enum { GLYPH_WIDTH = 3, GLYPH_HEIGHT = 5, DOT = 3, LABEL_HEIGHT = (GLYPH_HEIGHT + 2) * DOT };

static cone_status place_slice(cone_sheet *sheet, double height, cone_error *error) {
  const cone_io_scan *data = &sheet->scan->data;
  cone_orbit orbit;
  CONE_TRY(cone_geometry_get_orbit(data->geometry, &data->stack.detector, &orbit, error));
  const double reach = (orbit.field_top - orbit.field_bottom) / 2;
  if (!(fabs(height) <= reach)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "a height of %g is outside the field of view, which reaches %g", height,
                          reach);
  }
  const double spanning = sheet->shows_field ? 2 * orbit.field_radius / MOST_VOXELS : 0;
  return cone_slice_grid(&orbit, height, MOST_VOXELS, fmax(orbit.pixel_size, spanning),
                         &sheet->grid, error);
}

static float *slice_of(const cone_sheet *sheet, int64_t tile) {
  return sheet->voxels + tile * sheet->grid.size[0] * sheet->grid.size[1];
}

cone_status cone_sheet_reconstruct(const cone_sheet *sheet, int32_t tile,
                                   const cone_geometry *geometry, const cone_io_stack *stack,
                                   const cone_fdk_settings *settings, cone_error *error) {
  const int64_t *size = sheet->grid.size;
  const cone_image slice =
      cone_image_packed(slice_of(sheet, tile), CONE_FLOAT32, size[0], size[1], 1);
  const cone_sink sink = cone_image_sink(&slice);
  cone_fdk *filter;
  CONE_TRY(cone_fdk_create(geometry, &stack->detector, &sheet->grid, settings, &filter, error));
  const cone_status status = cone_fdk_run(filter, &stack->source, &sink, error);
  cone_fdk_destroy(filter);
  return status;
}

static cone_status make_tiles(const cone_sheet *sheet, cone_error *error) {
  const cone_io_stage stage = {&sheet->scan->host, "contact sheet"};
  cone_status status = CONE_OK;
  for (int32_t tile = 0; status == CONE_OK && tile < sheet->count; ++tile) {
    status = cone_io_stage_update(&stage, (double)tile / sheet->count, error);
    if (status == CONE_OK) {
      status = sheet->make(sheet, tile, error);
    }
  }
  return cone_io_stage_end(&stage, status);
}

/* Each octal digit of a glyph is a row of three dots, from the top. */
static int has_dot(char character, int64_t x, int64_t y) {
  static const char characters[] = "0123456789+-.,aeotu";
  static const uint16_t glyphs[] = {075557, 026227, 071747, 071717, 055711, 074717, 074757,
                                    071111, 075757, 075717, 002720, 000700, 000002, 000024,
                                    025755, 074747, 025552, 072222, 055557};
  const char *place = strchr(characters, character);
  const int64_t bit = GLYPH_WIDTH * (GLYPH_HEIGHT - y) - 1 - x;
  return place && x < GLYPH_WIDTH && (glyphs[place - characters] >> bit & 1);
}

/* A long label gets smaller dots. */
static void paint_label(const char *text, uint8_t *corner, int64_t stride, int64_t room) {
  const int64_t advance = GLYPH_WIDTH + 1, dots = (int64_t)strlen(text) * advance;
  const int64_t dot = cone_min(cone_max(room / cone_max(dots, 1), 1), DOT);
  for (int64_t y = 0; y < GLYPH_HEIGHT * dot; ++y) {
    for (int64_t x = 0; x < cone_min(dots * dot, room); ++x) {
      const int lit = has_dot(text[x / dot / advance], x / dot % advance, y / dot);
      corner[(y + DOT) * stride + x] = lit ? UINT8_MAX : 0;
    }
  }
}

static cone_status paint_tile(const cone_sheet *sheet, int64_t tile, int64_t zoom, uint8_t *corner,
                              int64_t stride, cone_error *error) {
  const int64_t voxels = sheet->grid.size[0], side = voxels * zoom;
  const float *slice = slice_of(sheet, tile);
  cone_io_grey_window window;
  CONE_TRY(cone_io_find_window(sheet->has_own_greys ? slice : slice_of(sheet, sheet->count / 2),
                               voxels * voxels, &window, error));
  paint_label(sheet->labels[tile], corner, stride, side);
  for (int64_t y = 0; y < side; ++y) {
    for (int64_t x = 0; x < side; ++x) {
      corner[(LABEL_HEIGHT + y) * stride + x] =
          cone_io_grey(window, slice[(voxels - 1 - y / zoom) * voxels + x / zoom]);
    }
  }
  return CONE_OK;
}

static cone_status paint(const cone_sheet *sheet, const char *path, cone_error *error) {
  const int64_t zoom = cone_divide_up(LEAST_SIDE, sheet->grid.size[0]);
  const int64_t side = sheet->grid.size[0] * zoom, columns = (int64_t)ceil(sqrt(sheet->count));
  const int64_t width = columns * (side + GAP) - GAP;
  const int64_t height = cone_divide_up(sheet->count, columns) * (side + LABEL_HEIGHT);
  uint8_t *pixels = calloc(width, height);
  cone_status status = pixels ? CONE_OK : cone_io_out_of_memory(error);
  for (int64_t tile = 0; status == CONE_OK && tile < sheet->count; ++tile) {
    const int64_t top = tile / columns * (side + LABEL_HEIGHT),
                  left = tile % columns * (side + GAP);
    status = paint_tile(sheet, tile, zoom, pixels + top * width + left, width, error);
  }
  if (status == CONE_OK) {
    status = cone_io_write_picture(path, pixels, width, height, error);
  }
  free(pixels);
  return status;
}

cone_status cone_sheet_write(cone_sheet *sheet, const char *path, double height,
                             cone_error *error) {
  const cone_io_scan *data = &sheet->scan->data;
  CONE_TRY(place_slice(sheet, height, error));
  const int64_t voxels = sheet->count * sheet->grid.size[0] * sheet->grid.size[1];
  if (!(sheet->voxels = cone_io_scan_allocate(data, voxels, sizeof(float), error))) {
    return CONE_OUT_OF_MEMORY;
  }
  cone_status status = make_tiles(sheet, error);
  if (status == CONE_OK) {
    status = paint(sheet, path, error);
  }
  cone_io_scan_release(data, sheet->voxels);
  return status;
}
