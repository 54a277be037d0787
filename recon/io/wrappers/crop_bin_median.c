#include "recon/io/wrappers/crop_bin_median.h"

#include <math.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/io/wrappers/wrapper.h"

#define MAX_MEDIAN_PIXELS 4096

static const char *const axis_names[] = {"columns", "rows", "views"};

typedef struct median_filter {
  int64_t radius[3];
  double multiplier;
} median_filter;

static int64_t extent(const cone_io_stack *stack, int axis) {
  return axis < 2 ? stack->detector.size[axis] : stack->view_count;
}

static int64_t *extent_field(cone_io_stack *stack, int axis) {
  return axis < 2 ? &stack->detector.size[axis] : &stack->view_count;
}

/* Moves the origin to the point with these indices. */
static void move_origin(cone_detector *detector, double column, double row) {
  const double u = column * detector->spacing[0], v = row * detector->spacing[1];
  detector->origin[0] += detector->direction[0] * u + detector->direction[1] * v;
  detector->origin[1] += detector->direction[2] * u + detector->direction[3] * v;
}

static cone_status read_cropped(void *user, const cone_region *region, void *pixels,
                                cone_error *error) {
  const cone_io_wrapper *self = user;
  const int64_t *lower = self->state;
  cone_region moved = *region;
  for (int axis = 0; axis < 3; ++axis) {
    moved.first[axis] += lower[axis];
  }
  return self->inner.source.read(self->inner.source.user, &moved, pixels, error);
}

cone_status cone_io_stack_crop(cone_io_stack *stack, const int64_t lower[3], const int64_t upper[3],
                               cone_error *error) {
  for (int axis = 0; axis < 3; ++axis) {
    if (lower[axis] < 0 || upper[axis] < 0 || lower[axis] >= extent(stack, axis) - upper[axis]) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT, "cannot crop %lld and %lld from %lld %s",
                            (long long)lower[axis], (long long)upper[axis],
                            (long long)extent(stack, axis), axis_names[axis]);
    }
  }
  CONE_TRY(cone_io_stack_wrap(stack, lower, 3 * sizeof *lower, read_cropped, error));
  for (int axis = 0; axis < 3; ++axis) {
    *extent_field(stack, axis) -= lower[axis] + upper[axis];
  }
  move_origin(&stack->detector, (double)lower[0], (double)lower[1]);
  return CONE_OK;
}

static void average_blocks(const cone_io_wrapper *self, const float *box, const int64_t size[2],
                           void *pixels) {
  const int64_t *factors = self->state;
  const int64_t pitch = size[0] * factors[0], plane = pitch * size[1] * factors[1];
  const double count = (double)(factors[0] * factors[1] * factors[2]);
  const double rounding = self->inner.source.type == CONE_UINT16 ? 0.5 : 0;
  for (int64_t row = 0; row < size[1]; ++row) {
    for (int64_t column = 0; column < size[0]; ++column) {
      const float *block = box + row * factors[1] * pitch + column * factors[0];
      double sum = 0;
      for (int64_t k = 0; k < factors[2]; ++k) {
        for (int64_t j = 0; j < factors[1]; ++j) {
          for (int64_t i = 0; i < factors[0]; ++i) {
            sum += block[k * plane + j * pitch + i];
          }
        }
      }
      cone_io_wrapper_store(self, pixels, row * size[0] + column, sum / count + rounding);
    }
  }
}

static cone_status read_binned(void *user, const cone_region *region, void *pixels,
                               cone_error *error) {
  const cone_io_wrapper *self = user;
  const int64_t *factors = self->state;
  cone_region box = *region;
  for (int axis = 0; axis < 3; ++axis) {
    box.first[axis] *= factors[axis];
    box.size[axis] *= factors[axis];
  }
  float *floats = NULL;
  const cone_status status = cone_io_wrapper_read_box(self, &box, &floats, error);
  if (status == CONE_OK) {
    average_blocks(self, floats, region->size, pixels);
  }
  cone_hal_release(&self->inner.allocator, floats);
  return status;
}

cone_status cone_io_stack_bin(cone_io_stack *stack, const int64_t factors[3], cone_error *error) {
  for (int axis = 0; axis < 3; ++axis) {
    if (factors[axis] < 1 || factors[axis] > extent(stack, axis)) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT, "cannot bin %lld %s by %lld",
                            (long long)extent(stack, axis), axis_names[axis],
                            (long long)factors[axis]);
    }
  }
  CONE_TRY(cone_io_stack_wrap(stack, factors, 3 * sizeof *factors, read_binned, error));
  stack->read_memory += cone_io_box_memory(stack, factors[2]);
  move_origin(&stack->detector, (double)(factors[0] - 1) / 2, (double)(factors[1] - 1) / 2);
  for (int axis = 0; axis < 3; ++axis) {
    *extent_field(stack, axis) /= factors[axis];
  }
  stack->detector.spacing[0] *= (double)factors[0];
  stack->detector.spacing[1] *= (double)factors[1];
  return CONE_OK;
}

/* Hoare's selection, which reorders the values. Their count is odd. */
static float select_median(float *values, int count) {
  const int middle = count / 2;
  for (int left = 0, right = count - 1; left < right;) {
    const float pivot = values[middle];
    int low = left, high = right;
    while (low <= high) {
      while (values[low] < pivot) {
        ++low;
      }
      while (pivot < values[high]) {
        --high;
      }
      if (low <= high) {
        const float value = values[low];
        values[low++] = values[high];
        values[high--] = value;
      }
    }
    left = high < middle ? low : left;
    right = middle < low ? high : right;
  }
  return values[middle];
}

static int64_t clamp_index(int64_t index, int64_t size) {
  return cone_min(cone_max(index, 0), size - 1);
}

/* The filtered value at index `at` of a box, whose borders are replicated. `values` is scratch. */
static float conditional_median(const median_filter *filter, const float *box,
                                const int64_t size[3], const int64_t at[3], float *values) {
  const int64_t *radius = filter->radius;
  int count = 0;
  double sum = 0, squares = 0;
  for (int64_t k = at[2] - radius[2]; k <= at[2] + radius[2]; ++k) {
    for (int64_t j = at[1] - radius[1]; j <= at[1] + radius[1]; ++j) {
      const float *row =
          box + (clamp_index(k, size[2]) * size[1] + clamp_index(j, size[1])) * size[0];
      for (int64_t i = at[0] - radius[0]; i <= at[0] + radius[0]; ++i) {
        const double value = values[count++] = row[clamp_index(i, size[0])];
        sum += value;
        squares += value * value;
      }
    }
  }
  const float pixel = values[count / 2], median = select_median(values, count);
  const double deviation = sqrt(fmax(squares / count - (sum / count) * (sum / count), 0));
  const int is_outlier = fabs((double)pixel - median) > filter->multiplier * deviation;
  return is_outlier && isfinite(sum) ? median : pixel;
}

static cone_status read_filtered(void *user, const cone_region *region, void *pixels,
                                 cone_error *error) {
  const cone_io_wrapper *self = user;
  const median_filter *filter = self->state;
  cone_region box;
  int64_t corner[3]; /* of the region within the box */
  for (int axis = 0; axis < 3; ++axis) {
    const int64_t end = region->first[axis] + region->size[axis] + filter->radius[axis];
    corner[axis] = cone_min(region->first[axis], filter->radius[axis]);
    box.first[axis] = region->first[axis] - corner[axis];
    box.size[axis] = cone_min(end, extent(&self->inner, axis)) - box.first[axis];
  }
  float *floats = NULL, values[MAX_MEDIAN_PIXELS] = {0};
  const cone_status status = cone_io_wrapper_read_box(self, &box, &floats, error);
  for (int64_t row = 0; status == CONE_OK && row < region->size[1]; ++row) {
    for (int64_t column = 0; column < region->size[0]; ++column) {
      const int64_t at[3] = {corner[0] + column, corner[1] + row, corner[2]};
      cone_io_wrapper_store(self, pixels, row * region->size[0] + column,
                            conditional_median(filter, floats, box.size, at, values));
    }
  }
  cone_hal_release(&self->inner.allocator, floats);
  return status;
}

cone_status cone_io_stack_median(cone_io_stack *stack, const int64_t radius[3], double multiplier,
                                 cone_error *error) {
  double count = 1;
  for (int axis = 0; axis < 3; ++axis) {
    count *= radius[axis] < 0 ? INFINITY : 2 * (double)radius[axis] + 1;
  }
  if (count > MAX_MEDIAN_PIXELS) {
    return cone_error_set(
        error, CONE_INVALID_ARGUMENT, "a median of radius %lld,%lld,%lld is not of 1 to %d pixels",
        (long long)radius[0], (long long)radius[1], (long long)radius[2], MAX_MEDIAN_PIXELS);
  }
  const median_filter filter = {{radius[0], radius[1], radius[2]}, multiplier};
  CONE_TRY(cone_io_stack_wrap(stack, &filter, sizeof filter, read_filtered, error));
  stack->read_memory += cone_io_box_memory(stack, 2 * radius[2] + 1);
  return CONE_OK;
}
