#include "recon/io/scan/air_level.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/io/files/files.h"

enum { SURVEYED_VIEWS = 9, BLOCKS_A_SIDE = 32, BLOCKS = BLOCKS_A_SIDE * BLOCKS_A_SIDE };

/* The brightest blocks may owe that to hot pixels or a direct beam past the filter. */
#define TOP_QUANTILE 0.98
/* Blocks within this share of the top are air. */
#define AIR_BAND 0.95
/* Standard errors by which a step must stand out from the noise */
#define LEAST_SIGNIFICANCE 6.0

static int compare_doubles(const void *left, const void *right) {
  const double a = *(const double *)left;
  const double b = *(const double *)right;
  return (a > b) - (a < b);
}

static double block_mean(const float *view, const int64_t size[2], const int64_t blocks[2],
                         int64_t across, int64_t down) {
  double sum = 0;
  int64_t count = 0;
  for (int64_t j = down * size[1] / blocks[1]; j < (down + 1) * size[1] / blocks[1]; ++j) {
    for (int64_t i = across * size[0] / blocks[0]; i < (across + 1) * size[0] / blocks[0]; ++i) {
      const float pixel = view[j * size[0] + i];
      sum += isfinite(pixel) ? pixel : 0;
      count += isfinite(pixel) != 0;
    }
  }
  return count ? sum / (double)count : NAN;
}

/* Means of blocks are nearly free of noise, so the median of the bright ones is not biased by it.
 * Adds to *edge_excess how much brighter the rim of blocks is than all of them. */
static double air_of_view(const float *view, const int64_t size[2], double *edge_excess) {
  const int64_t blocks[2] = {cone_min(size[0], BLOCKS_A_SIDE), cone_min(size[1], BLOCKS_A_SIDE)};
  double means[BLOCKS];
  double sums[2] = {0, 0}; /* of all blocks, and of the rim */
  int64_t counts[2] = {0, 0};
  for (int64_t k = 0; k < blocks[0] * blocks[1]; ++k) {
    const int64_t at[2] = {k % blocks[0], k / blocks[0]};
    const double mean = block_mean(view, size, blocks, at[0], at[1]);
    const int on_rim = (blocks[0] > 2 && at[0] % (blocks[0] - 1) == 0) ||
                       (blocks[1] > 2 && at[1] % (blocks[1] - 1) == 0);
    if (!isnan(mean)) {
      means[counts[0]++] = mean;
      sums[0] += mean;
      sums[1] += on_rim ? mean : 0;
      counts[1] += on_rim;
    }
  }
  if (counts[0] == 0) {
    return 0;
  }
  *edge_excess += counts[1] ? sums[1] / (double)counts[1] - sums[0] / (double)counts[0] : 0;
  qsort(means, (size_t)counts[0], sizeof *means, compare_doubles);
  const int64_t top = (int64_t)(TOP_QUANTILE * (double)(counts[0] - 1));
  int64_t first = top;
  while (first > 0 && means[first - 1] >= AIR_BAND * means[top]) {
    --first;
  }
  return means[(first + counts[0]) / 2];
}

cone_status cone_io_measure_air_level(const cone_io_stack *stack, cone_io_air *air,
                                      cone_error *error) {
  const int64_t *size = stack->detector.size;
  float *view = cone_hal_allocate_zeros(&stack->allocator, size[0] * size[1] * sizeof *view, error);
  cone_status status = view ? CONE_OK : CONE_OUT_OF_MEMORY;
  const int64_t count = cone_min(stack->view_count, SURVEYED_VIEWS);
  double levels[SURVEYED_VIEWS] = {0};
  double edge_excess = 0;
  for (int64_t k = 0; status == CONE_OK && k < count; ++k) {
    status = cone_io_stack_read_view(stack, k * stack->view_count / count, view, error);
    levels[k] = air_of_view(view, size, &edge_excess);
  }
  cone_hal_release(&stack->allocator, view);
  qsort(levels, (size_t)count, sizeof *levels, compare_doubles);
  *air = (cone_io_air){levels[count / 2], edge_excess > 0};
  return status;
}

/* The views about the seam, in the order in which the object passes them. */
enum { EARLIER, THIRD_LAST, SECOND_LAST, LAST, FIRST, SECOND, THIRD, LATER, SEAM_VIEWS };

/* The outer two lie this part of a turn away, so that the object has clearly moved. */
enum { REACH_IN_A_TURN = 120, LEAST_FINE_REACH = 4 };

/* Each view is taken less its mean, since the source's output drifts. The change in the outer views
 * shows which way each pixel is going, and has noise of its own. Measured along it, the step from
 * the last view to the first is either like its two neighbours or nothing. Fine steps are as small
 * as the detector's drift during the scan, so for them the change is not taken across the seam. */
static int seam_is_closed(const float *views, int64_t pixels, int is_fine) {
  double means[SEAM_VIEWS] = {0};
  for (int64_t k = 0; k < SEAM_VIEWS * pixels; ++k) {
    means[k / pixels] += isfinite(views[k]) ? views[k] / (double)pixels : 0;
  }
  double seam = 0;
  double step = 0;
  double variance = 0;
  for (int64_t k = 0; k < pixels; ++k) {
    double v[SEAM_VIEWS];
    for (int64_t view = 0; view < SEAM_VIEWS; ++view) {
      v[view] = views[view * pixels + k] - means[view];
    }
    const double trend = v[LATER] - v[EARLIER] - (is_fine ? v[THIRD] - v[THIRD_LAST] : 0);
    const double beside = trend * (v[SECOND] - v[FIRST] + v[LAST] - v[SECOND_LAST]) / 2;
    if (isfinite(beside)) {
      seam += trend * (v[FIRST] - v[LAST]);
      step += beside;
      variance += beside * beside;
    }
  }
  return step > LEAST_SIGNIFICANCE * sqrt(variance) && fabs(seam) < step / 2;
}

static int is_copy(const float *views, int64_t pixels, int64_t view) {
  return memcmp((const void *)(views + view * pixels), (const void *)(views + FIRST * pixels),
                (size_t)pixels * sizeof *views) == 0;
}

cone_status cone_io_last_view_repeats_first(const cone_io_stack *stack, int *repeats,
                                            cone_error *error) {
  *repeats = 0;
  if (stack->view_count < 2 * (int64_t)SEAM_VIEWS) {
    return CONE_OK;
  }
  const int64_t pixels = stack->detector.size[0] * stack->detector.size[1];
  float *views =
      cone_hal_allocate_zeros(&stack->allocator, SEAM_VIEWS * pixels * sizeof *views, error);
  cone_status status = views ? CONE_OK : CONE_OUT_OF_MEMORY;
  const int64_t last = stack->view_count - 1;
  const int64_t reach = cone_max(stack->view_count / REACH_IN_A_TURN, 2);
  const int64_t chosen[SEAM_VIEWS] = {last - reach, last - 2, last - 1, last, 0, 1, 2, reach};
  for (int64_t k = 0; status == CONE_OK && k < SEAM_VIEWS; ++k) {
    status = cone_io_stack_read_view(stack, chosen[k], views + k * pixels, error);
  }
  *repeats =
      status == CONE_OK && !is_copy(views, pixels, SECOND) &&
      (is_copy(views, pixels, LAST) || seam_is_closed(views, pixels, reach >= LEAST_FINE_REACH));
  cone_hal_release(&stack->allocator, views);
  return status;
}
