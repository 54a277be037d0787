#include "recon/io/corrections/coarse_views.h"

#include <math.h>

#include "hal/base.h"
#include "recon/checks/view_check.h"

/* The mean of a row between two places, where pixel k spans k to k + 1. */
static double mean_between(const float *row, int64_t length, double from, double to) {
  const int64_t first = (int64_t)from, last = cone_min((int64_t)to, length - 1);
  float sum = 0;
  for (int64_t k = first; k < last; ++k) {
    sum += row[k];
  }
  return (sum - row[first] * (from - (double)first) + row[last] * (to - (double)last)) /
         (to - from);
}

static void shrink_view(void *user, const cone_view_batch *read, int32_t worker) {
  (void)worker;
  const cone_coarse_views *coarse = user;
  const int64_t columns = read->pass->columns, rows = read->pass->rows;
  const double width = (double)columns / (double)coarse->columns;
  const double height = (double)rows / (double)coarse->rows;
  const float *view = read->pixels;
  float *to = coarse->pixels + read->first * coarse->columns * coarse->rows;
  for (int64_t j = 0; j < coarse->rows; ++j, to += coarse->columns) {
    const double top = (double)j * height, bottom = fmin(top + height, (double)rows);
    for (int64_t row = (int64_t)top; (double)row < bottom; ++row) {
      const double share = (fmin((double)row + 1, bottom) - fmax((double)row, top)) / height;
      for (int64_t i = 0; i < coarse->columns; ++i) {
        to[i] += (float)(share * mean_between(view + row * columns, columns, (double)i * width,
                                              (double)(i + 1) * width));
      }
    }
  }
}

static cone_status read_with(const cone_io_scan *data, cone_view_pass *pass,
                             cone_coarse_views *coarse, cone_error *error) {
  coarse->pose = pass->setup;
  coarse->columns = cone_min(coarse->columns, pass->columns);
  coarse->rows = cone_min(coarse->rows, pass->rows);
  const int64_t pixels = coarse->count * coarse->columns * coarse->rows;
  if (!(coarse->pixels = cone_io_scan_allocate(data, pixels, sizeof(float), error))) {
    return CONE_OUT_OF_MEMORY;
  }
  pass->bytes += pixels * (int64_t)sizeof(float);
  return cone_view_pass_read_each(pass, coarse->views, coarse->count, 1, shrink_view, coarse,
                                  error);
}

cone_status cone_scan_read_coarse(cone_scan *scan, const cone_corrections *corrections,
                                  const char *name, cone_coarse_views *coarse, cone_error *error) {
  const cone_io_scan *data = &scan->data;
  cone_io_stage stage = {&scan->host, name};
  cone_view_pass_settings settings = cone_pass_settings_of(&scan->settings);
  settings.corrections = corrections;
  settings.progress = cone_io_stage_progress(&stage);
  /* A read may have come to need more since the scan chose its threads. */
  if (settings.host_memory > 0 && settings.threads > 0) {
    const int64_t fitting = settings.host_memory / 2 / cone_max(data->stack.read_memory, 1);
    settings.threads = (int32_t)cone_min(settings.threads, cone_max(fitting, 1));
  }
  cone_view_pass pass;
  cone_status status = cone_view_pass_open(&pass, data->geometry, &data->stack.detector,
                                           &data->stack.source, &settings, error);
  if (status == CONE_OK) {
    status = read_with(data, &pass, coarse, error);
  }
  cone_view_pass_close(&pass);
  return cone_io_stage_end(&stage, status);
}

cone_detector cone_coarse_detector(const cone_coarse_views *coarse) {
  cone_detector detector = coarse->pose.detector;
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t size = axis == coarse->pose.across ? coarse->columns : coarse->rows;
    const double spacing = detector.spacing[axis] * (double)detector.size[axis] / (double)size;
    const double shift = (spacing - detector.spacing[axis]) / 2;
    detector.origin[0] += shift * detector.direction[axis];
    detector.origin[1] += shift * detector.direction[2 + axis];
    detector.size[axis] = size;
    detector.spacing[axis] = spacing;
  }
  return detector;
}

cone_image cone_coarse_image(const cone_coarse_views *coarse) {
  const cone_image packed =
      cone_image_packed(coarse->pixels, CONE_FLOAT32, coarse->columns, coarse->rows, coarse->count);
  cone_image image = packed;
  for (int axis = 0; axis < 2; ++axis) {
    image.size[axis ^ coarse->pose.across] = packed.size[axis];
    image.stride[axis ^ coarse->pose.across] = packed.stride[axis];
  }
  return image;
}

cone_status cone_slice_grid(const cone_orbit *orbit, double height, int64_t side, double spacing,
                            cone_grid *grid, cone_error *error) {
  cone_orbit sampled = *orbit;
  sampled.pixel_size = spacing;
  CONE_TRY(cone_default_grid(&sampled, CONE_GRID_ALONG_AXIS, grid, error));
  const int64_t size[3] = {cone_min(side, grid->size[0]), cone_min(side, grid->size[1]), 1};
  for (int index = 0; index < 3; ++index) {
    const double cut = spacing * (double)(grid->size[index] - size[index]) / 2;
    for (int axis = 0; axis < 3; ++axis) {
      grid->origin[axis] += grid->direction[3 * axis + index] * (index == 2 ? cut + height : cut);
    }
    grid->size[index] = size[index];
  }
  return CONE_OK;
}
