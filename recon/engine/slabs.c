#include "recon/engine/slabs.h"

#include <inttypes.h>
#include <math.h>

#include "hal/base.h"
#include "recon/base/image.h"

cone_volume_shape cone_volume_shape_about(const cone_grid *grid, cone_vector axis) {
  int nearest = 0;
  double best = -1;
  for (int index = 0; index < 3; ++index) {
    const double cosine = fabs(cone_dot(cone_unit(cone_grid_step(grid, index)), axis));
    if (cosine >= best) {
      best = cosine;
      nearest = index;
    }
  }
  cone_volume_shape shape = {.axes = {nearest == 0 ? 1 : 0, nearest == 2 ? 1 : 2, nearest}};
  for (int k = 0; k < 3; ++k) {
    shape.size[k] = (int32_t)grid->size[shape.axes[k]];
  }
  return shape;
}

hal_range cone_slab_slices(const cone_volume_shape *volume, int32_t slab_slices, int64_t slab) {
  const int64_t first = slab * slab_slices;
  return (hal_range){(int32_t)first, (int32_t)cone_min(slab_slices, volume->size[2] - first)};
}

cone_region cone_slab_region(const cone_volume_shape *volume, hal_range slices) {
  cone_region region = {{0, 0, 0}, {0, 0, 0}};
  region.size[volume->axes[0]] = volume->size[0];
  region.size[volume->axes[1]] = volume->size[1];
  region.first[volume->axes[2]] = slices.first;
  region.size[volume->axes[2]] = slices.count;
  return region;
}

cone_status cone_next_slab(const cone_sink *sink, int64_t previous, int64_t slab_count,
                           int64_t *slab, cone_error *error) {
  if (!sink->next_slab) {
    *slab = previous + 1 < slab_count ? previous + 1 : -1;
    return CONE_OK;
  }
  *slab = sink->next_slab(sink->user);
  if (*slab < -1 || *slab >= slab_count) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "the sink asked for slab %" PRId64 ", but there are %" PRId64, *slab,
                          slab_count);
  }
  return CONE_OK;
}

cone_status cone_report_progress(const cone_progress *progress, double fraction,
                                 cone_error *error) {
  return progress->update && progress->update(progress->user, fmin(fraction, 1))
             ? cone_error_set(error, CONE_CANCELLED, "cancelled")
             : CONE_OK;
}
