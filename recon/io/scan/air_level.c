#include "recon/io/scan/air_level.h"

#include <math.h>
#include <stdlib.h>

#include "hal/base.h"
#include "recon/io/readers/stack_pass.h"

enum { SAMPLED_VIEWS = 9, BLOCKS_A_SIDE = 32, BLOCKS = BLOCKS_A_SIDE * BLOCKS_A_SIDE };

/* The brightest blocks may owe that to hot pixels or a direct beam past the filter. */
#define TOP_QUANTILE 0.98
/* Blocks within this share of the top are air. */
#define AIR_BAND 0.95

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

typedef struct air_measures {
  const int64_t *size;
  double levels[SAMPLED_VIEWS];
  double edge_excess;
} air_measures;

static cone_status measure_view(void *user, int64_t index, int64_t view, const float *pixels,
                                cone_error *error) {
  (void)view, (void)error;
  air_measures *found = user;
  found->levels[index] = air_of_view(pixels, found->size, &found->edge_excess);
  return CONE_OK;
}

cone_status cone_io_measure_air_level(const cone_io_stack *stack, cone_io_air *air,
                                      cone_error *error) {
  air_measures found = {.size = stack->detector.size};
  const int64_t count = cone_min(stack->view_count, SAMPLED_VIEWS);
  CONE_TRY(cone_io_run_pass(
      stack, &(cone_io_stack_pass){.measure = measure_view, .user = &found, .count = count},
      error));
  qsort(found.levels, (size_t)count, sizeof *found.levels, compare_doubles);
  *air = (cone_io_air){found.levels[count / 2], found.edge_excess > 0};
  return CONE_OK;
}
