#include "recon/io/corrections/trials/voxels.h"

#include <math.h>

enum { MASS_BINS = 2048 };

/* The bins are even in the root of the value, so that they resolve plastic beside a heavy metal.
 * Negative voxels go into the first, where they cancel the positive half of the air's noise. */
double cone_mass_quantile(const float *voxels, int64_t count, double limit, double share) {
  float top = 0;
  for (int64_t index = 0; index < count; ++index) {
    top = voxels[index] > top ? voxels[index] : top;
  }
  double masses[MASS_BINS + 1] = {0}, total = 0;
  for (int64_t index = 0; top > 0 && index < count; ++index) {
    const float value = voxels[index];
    if (value < limit) {
      masses[value > 0 ? (int)(MASS_BINS * sqrtf(value / top)) : 0] += value;
      total += value;
    }
  }
  double below = 0;
  for (int bin = 0; total > 0 && bin <= MASS_BINS; ++bin) {
    if (below + masses[bin] >= share * total) {
      return top * pow((bin + (share * total - below) / masses[bin]) / MASS_BINS, 2);
    }
    below += masses[bin];
  }
  return 0;
}

void cone_smooth_along(float *voxels, const int64_t size[3], int axis) {
  const int64_t step = axis == 0 ? 1 : axis == 1 ? size[0] : size[0] * size[1];
  const int64_t length = size[axis], lines = size[0] * size[1] * size[2] / length;
  for (int64_t line = 0; line < lines; ++line) {
    float *at = voxels + line / step * step * length + line % step, before = *at;
    for (int64_t place = 0; place < length; ++place, at += place < length ? step : 0) {
      const float own = *at;
      *at = (before + 2 * own + at[place + 1 < length ? step : 0]) / 4;
      before = own;
    }
  }
}

void cone_mask_above(const float *voxels, const int64_t size[3], double threshold, float *mask) {
  for (int64_t index = 0; index < size[0] * size[1] * size[2]; ++index) {
    mask[index] = voxels[index] >= threshold ? 1.0F : 0.0F;
  }
  for (int axis = 0; axis < 3; ++axis) {
    cone_smooth_along(mask, size, axis);
  }
}
