#include "recon/fdk/motion.h"

#include <inttypes.h>
#include <string.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/base/image.h"
#include "recon/base/log.h"

/* In voxels. A longer displacement is a mistake, and would soon overflow a kernel's floats. */
#define GREATEST_DISPLACEMENT 1e6

enum { MOST_FRAMES = 1 << 20 };

static cone_status check_signal(const cone_motion *motion, int64_t view_count, cone_error *error) {
  if (!motion->signal || motion->view_count != view_count) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "`signal` has %" PRId64 " phases for %" PRId64 " views",
                          motion->signal ? motion->view_count : 0, view_count);
  }
  for (int64_t view = 0; view < view_count; ++view) {
    if (!(motion->signal[view] >= 0 && motion->signal[view] < 1)) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT,
                            "`signal`: view %" PRId64 " has the phase %g; a phase is a share of "
                            "the cycle, from 0 and below 1",
                            view, motion->signal[view]);
    }
  }
  return CONE_OK;
}

static cone_status check_field(const cone_motion *motion, cone_error *error) {
  if (!motion->field || motion->frame_count < 1 || motion->frame_count > MOST_FRAMES) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "the motion's field has %" PRId64 " frames; it needs 1 to %d",
                          motion->field ? motion->frame_count : 0, MOST_FRAMES);
  }
  cone_error fault;
  if (cone_grid_check(&motion->grid, &fault) != CONE_OK) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "the grid of the motion's field: %s",
                          fault.message);
  }
  const int64_t *size = motion->grid.size;
  return size[0] * size[1] * size[2] <= INT32_MAX
             ? CONE_OK
             : cone_error_set(error, CONE_UNSUPPORTED,
                              "a frame of the motion's field has 2^31 points or more");
}

static cone_basis steps_of(const cone_grid *grid, const int axes[3]) {
  return (cone_basis){cone_grid_step(grid, axes[0]), cone_grid_step(grid, axes[1]),
                      cone_grid_step(grid, axes[2])};
}

/* Sets the map from voxels to the indices of the whole field. */
static void map_to_field(const cone_grid *field, const cone_grid *grid, const int axes[3],
                         double to_field[12]) {
  const cone_basis steps = steps_of(grid, axes), field_steps = steps_of(field, (int[]){0, 1, 2});
  const cone_basis dual = cone_dual(&field_steps);
  const cone_vector rows[3] = {dual.x, dual.y, dual.z};
  const cone_vector start =
      cone_minus(cone_vector_load(grid->origin), cone_vector_load(field->origin));
  for (int64_t axis = 0; axis < 3; ++axis) {
    cone_vector_store(cone_into(&steps, rows[axis]), to_field + 4 * axis);
    to_field[4 * axis + 3] = cone_dot(start, rows[axis]);
  }
}

/* Keeps only the points about the volume, from `first` on. Returns 0 if the field lies beside it.
 */
static int cut_to_volume(hal_motion *hal, const cone_grid *field, const cone_grid *grid,
                         const int axes[3], int64_t first[3]) {
  int meets = 1;
  for (int64_t axis = 0; axis < 3; ++axis) {
    double *row = hal->to_field + 4 * axis;
    double low = row[3], high = row[3];
    for (int k = 0; k < 3; ++k) {
      const double span = row[k] * (double)(grid->size[axes[k]] - 1);
      low += fmin(span, 0);
      high += fmax(span, 0);
    }
    const double last = (double)(field->size[axis] - 1);
    meets &= high >= -0.5 && low < last + 0.5;
    first[axis] = (int64_t)fmin(fmax(floor(low), 0), last);
    hal->size[axis] = (int32_t)((int64_t)fmin(fmax(ceil(high), 0), last) - first[axis] + 1);
    row[3] -= (double)first[axis];
  }
  return meets;
}

/* Converts one point, and widens the bounds. Returns 0 if it is no usable displacement. */
static int take_point(hal_motion *hal, const cone_basis *to_voxels, const float *millimetres,
                      hal_displacement *point) {
  double steps[3];
  cone_vector_store(
      cone_into(to_voxels, cone_vector_of(millimetres[0], millimetres[1], millimetres[2])), steps);
  *point = (hal_displacement){{0, 0, 0, 0}};
  for (int k = 0; k < 3; ++k) {
    if (!(fabs(steps[k]) <= GREATEST_DISPLACEMENT)) {
      return 0;
    }
    point->along[k] = (float)steps[k];
    hal->least[k] = point->along[k] < hal->least[k] ? point->along[k] : hal->least[k];
    hal->greatest[k] = point->along[k] > hal->greatest[k] ? point->along[k] : hal->greatest[k];
  }
  return 1;
}

static cone_status copy_field(cone_deformation *deformation, const cone_motion *motion,
                              const int64_t first[3], const cone_basis *to_voxels,
                              hal_displacement *point, cone_error *error) {
  const int32_t *kept = deformation->hal.size;
  const int64_t *size = motion->grid.size;
  for (int64_t line = 0; line < motion->frame_count * kept[2] * kept[1]; ++line) {
    const int64_t b = first[1] + line % kept[1], c = first[2] + line / kept[1] % kept[2];
    const int64_t frame = line / kept[1] / kept[2];
    for (int64_t a = first[0]; a < first[0] + kept[0]; ++a) {
      const float *d = motion->field + 3 * (((frame * size[2] + c) * size[1] + b) * size[0] + a);
      if (!take_point(&deformation->hal, to_voxels, d, point++)) {
        return cone_error_set(error, CONE_INVALID_ARGUMENT,
                              "the motion's field is (%g, %g, %g) at point (%" PRId64 ", %" PRId64
                              ", %" PRId64 ") of frame %" PRId64
                              "; a displacement must be finite, and under a million voxels",
                              d[0], d[1], d[2], a, b, c, frame);
      }
    }
  }
  return CONE_OK;
}

cone_status cone_deformation_open(cone_deformation *deformation, const cone_fdk_settings *settings,
                                  const cone_grid *grid, const int axes[3], int64_t view_count,
                                  cone_error *error) {
  *deformation = (cone_deformation){0};
  if (!settings->motion) {
    return CONE_OK;
  }
  cone_motion motion = {0};
  CONE_TRY(cone_hal_copy_in(&motion, sizeof motion, settings->motion,
                            CONE_SIZE_THROUGH(cone_motion, frame_count), "cone_motion", error));
  CONE_TRY(check_signal(&motion, view_count, error));
  CONE_TRY(check_field(&motion, error));
  hal_motion *hal = &deformation->hal;
  hal->frames = (int32_t)motion.frame_count;
  map_to_field(&motion.grid, grid, axes, hal->to_field);
  int64_t first[3];
  if (!cut_to_volume(hal, &motion.grid, grid, axes, first)) {
    cone_warn(&settings->logger, "field-misses-volume",
              "the motion's field lies wholly beside the volume, so no voxel is moved; check its "
              "origin and spacing");
  }
  deformation->field_bytes =
      (int64_t)sizeof(hal_displacement) * hal->size[0] * hal->size[1] * hal->size[2] * hal->frames;
  const size_t signal_bytes = (size_t)view_count * sizeof(double);
  hal_displacement *points =
      cone_hal_allocate(&settings->allocator, (size_t)deformation->field_bytes, error);
  hal->field = points;
  if (!points ||
      !(deformation->signal = cone_hal_allocate(&settings->allocator, signal_bytes, error))) {
    return CONE_OUT_OF_MEMORY;
  }
  memcpy(deformation->signal, motion.signal, signal_bytes);
  const cone_basis steps = steps_of(grid, axes), to_voxels = cone_dual(&steps);
  return copy_field(deformation, &motion, first, &to_voxels, points, error);
}

void cone_deformation_close(cone_deformation *deformation, const cone_allocator *allocator) {
  cone_hal_release(allocator, (void *)deformation->hal.field);
  cone_hal_release(allocator, deformation->signal);
  *deformation = (cone_deformation){0};
}

void cone_deformation_describe(const cone_deformation *deformation, int64_t index, hal_view *view) {
  if (deformation->signal) {
    const double frame = deformation->signal[index] * deformation->hal.frames;
    view->motion_frame = (int32_t)fmin(frame, deformation->hal.frames - 1);
    view->motion_blend = (float)(frame - view->motion_frame);
  }
}
