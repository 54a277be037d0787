#include "recon/fdk/averaging.h"

#include "hal/os/memory.h"
#include "hal/spectrum.h"
#include "recon/base/image.h"
#include "recon/base/log.h"

/* A voxel that is larger than a pixel by less than this factor is left alone. */
#define LEAST_RATIO 1.001

/* The views that stand for all. A prime number of them repeats no direction in an even scan. */
enum { SAMPLED_VIEWS = 31, ACROSS = 0, ALONG = 1 };

/* One edge of a voxel along one axis of the detector, in pixels at the isocentre. */
typedef struct shadow {
  double whole;
  double fine; /* of a small voxel's edge, which is at most a pixel long */
} shadow;

typedef struct shadows {
  shadow edges[2][SAMPLED_VIEWS][3];
} shadows;

static void cast_shadows(const cone_acquisition *acquisition, const cone_grid *grid,
                         shadows *cast) {
  for (int64_t k = 0; k < SAMPLED_VIEWS; ++k) {
    const cone_aligned_view *view =
        &acquisition->views[k * acquisition->view_count / SAMPLED_VIEWS];
    const cone_pose pose = cone_levelled_pose(view);
    const cone_vector pixel_steps[2] = {pose.across, pose.along};
    for (int side = ACROSS; side <= ALONG; ++side) {
      const double pixel = cone_length(pixel_steps[side]) * cone_shrink(acquisition, view);
      for (int axis = 0; axis < 3; ++axis) {
        const cone_vector edge = cone_scaled(cone_grid_step(grid, axis), 1 / pixel);
        const double whole = fabs(cone_dot(edge, cone_unit(pixel_steps[side])));
        const double ratio = cone_length(edge);
        cast->edges[side][k][axis] = (shadow){whole, ratio > LEAST_RATIO ? whole / ratio : whole};
      }
    }
  }
}

/* The width in pixels of a box that blurs as much as the mean does, on one side of the detector. */
static double width_of(const shadows *cast, int side) {
  double square = 1;
  for (int k = 0; k < SAMPLED_VIEWS; ++k) {
    for (int axis = 0; axis < 3; ++axis) {
      const shadow edge = cast->edges[side][k][axis];
      square += (edge.whole * edge.whole - edge.fine * edge.fine) / SAMPLED_VIEWS;
    }
  }
  return sqrt(square);
}

static double sinc(double x) {
  return x > 0 ? sin(CONE_PI * x) / (CONE_PI * x) : 1;
}

/* Each view has another gain at a frequency, in cycles a pixel. Their root mean square leaves the
 * same noise as they do. */
static double gain_across(const shadows *cast, double frequency) {
  double sum = 0;
  for (int k = 0; k < SAMPLED_VIEWS; ++k) {
    double gain = 1;
    for (int axis = 0; axis < 3; ++axis) {
      const shadow edge = cast->edges[ACROSS][k][axis];
      gain *= sinc(frequency * edge.whole) / sinc(frequency * edge.fine);
    }
    sum += gain * gain;
  }
  return sqrt(sum / SAMPLED_VIEWS);
}

static cone_status widen_ramp(cone_ramp *ramp, const shadows *cast, cone_error *error) {
  const int64_t length = ramp->length;
  CONE_TRY(cone_hal_even_transform(ramp->taps, length, &ramp->allocator, error));
  for (int64_t k = 0; 2 * k <= length; ++k) {
    ramp->taps[k] *= gain_across(cast, (double)k / (double)length) / (double)length;
    ramp->taps[(length - k) % length] = ramp->taps[k];
  }
  return cone_hal_even_transform(ramp->taps, length, &ramp->allocator, error);
}

/* Convolves the smoothing with the taps (end, 1, ..., 1, end), scaled to add up to 1. `end` gives
 * them the variance of `width` equal taps, (width^2 - 1) / 12, for a width that is not odd too. */
static cone_status widen_smoothing(cone_ramp *ramp, double width, int32_t rows, cone_error *error) {
  const int32_t reach = (int32_t)ceil((width - 1) / 2);
  const double variance = (width * width - 1) / 12, ones = 2.0 * reach - 1;
  const double end =
      ones * (variance - (ones * ones - 1) / 12) / (2 * ((double)reach * reach - variance));
  const int32_t radius = (int32_t)cone_min(ramp->smoothing_radius + reach, rows - 1);
  double *taps =
      cone_hal_allocate_zeros(&ramp->allocator, ((size_t)radius + 1) * sizeof *taps, error);
  if (!taps) {
    return CONE_OUT_OF_MEMORY;
  }
  for (int32_t d = 0; d <= radius; ++d) {
    for (int32_t m = -reach; m <= reach; ++m) {
      const int32_t distance = d > m ? d - m : m - d;
      if (distance <= ramp->smoothing_radius) {
        taps[d] += ramp->smoothing[distance] * (m == reach || m == -reach ? end : 1);
      }
    }
    taps[d] /= ones + 2 * end;
  }
  cone_hal_release(&ramp->allocator, ramp->smoothing);
  ramp->smoothing = taps;
  ramp->smoothing_radius = radius;
  return CONE_OK;
}

cone_status cone_average_voxels(cone_ramp *ramp, const cone_acquisition *acquisition,
                                const cone_grid *grid, const cone_logger *logger,
                                cone_error *error) {
  shadows cast;
  cast_shadows(acquisition, grid, &cast);
  const double columns = width_of(&cast, ACROSS);
  /* A mean over more rows than there are about the middle would take in the zeros beyond them. */
  const double rows = fmin(width_of(&cast, ALONG), acquisition->rows - 1 + acquisition->rows % 2);
  if (columns < LEAST_RATIO && rows < LEAST_RATIO) {
    cone_notice(logger, "voxels-averaged",
                "`average_voxels` changes nothing: the voxels are no larger than the pixels");
    return CONE_OK;
  }
  cone_notice(logger, "voxels-averaged",
              "each voxel is a mean over %.2f pixels across the rotation axis and %.2f along it",
              columns, rows);
  if (columns >= LEAST_RATIO) {
    CONE_TRY(widen_ramp(ramp, &cast, error));
  }
  return rows >= LEAST_RATIO ? widen_smoothing(ramp, rows, acquisition->rows, error) : CONE_OK;
}
