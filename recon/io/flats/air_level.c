#include "recon/io/flats/air_level.h"

#include <math.h>

#include "hal/base.h"
#include "recon/io/flats/blocks.h"
#include "recon/io/readers/stack_pass.h"

enum { SAMPLED_VIEWS = 9, BLOCKS_A_SIDE = 32, BLOCKS = BLOCKS_A_SIDE * BLOCKS_A_SIDE };

/* The brightest blocks may owe that to hot pixels or a direct beam past the filter. */
#define TOP_QUANTILE 0.98
/* Blocks within this share of the top are air. */
#define AIR_BAND 0.95
/* The air's levels in the views are in doubt if they differ by this factor. */
#define WIDEST_SPREAD 1.25
/* An edge is inside the object if each of its strips is brighter than the next by this share. A
 * heel effect of 10 % across the detector gives half of it. */
#define LEAST_RISE 0.003
#define LEAST_SIGNIFICANCE 4.0 /* standard errors */

/* A step between wide strips that is larger than this may be the object's outline against air. */
#define GENTLEST_OUTLINE 0.08

/* Each of the four edges is cut into pieces along its length, and each piece into strips. Narrow
 * strips see a thin margin of air, and wide ones see a slight rise through noise. */
enum { EDGES = 4, PIECES = 4, STRIPS = 4 };

enum { NARROW, WIDE, WIDTHS };

static const int64_t STRIPS_A_SIDE[WIDTHS] = {64, 16};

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
  (void)cone_io_median(means, counts[0]); /* which sorts them */
  const int64_t top = (int64_t)(TOP_QUANTILE * (double)(counts[0] - 1));
  int64_t first = top;
  while (first > 0 && means[first - 1] >= AIR_BAND * means[top]) {
    --first;
  }
  return means[(first + counts[0]) / 2];
}

double cone_io_air_in_view(const float *view, const int64_t size[2]) {
  return air_of_view(view, size, &(double){0});
}

typedef struct air_measures {
  const int64_t *size;
  int64_t count;
  double levels[SAMPLED_VIEWS];
  double edge_excess;
  double strips[WIDTHS][EDGES][PIECES][SAMPLED_VIEWS][STRIPS]; /* from the edge inwards */
} air_measures;

/* Edges 0 and 1 are the first and the last column, and edges 2 and 3 the rows. */
static void measure_strips(const float *pixels, int64_t index, int width, int edge,
                           air_measures *found) {
  const int across = edge / 2;
  int64_t blocks[2], at[2];
  blocks[across] = cone_min(found->size[across], STRIPS_A_SIDE[width]);
  blocks[1 - across] = cone_min(found->size[1 - across], PIECES);
  for (int64_t piece = 0; blocks[across] >= 2 * (int64_t)STRIPS && piece < blocks[1 - across];
       ++piece) {
    for (int64_t strip = 0; strip < STRIPS; ++strip) {
      at[across] = edge % 2 ? blocks[across] - 1 - strip : strip;
      at[1 - across] = piece;
      found->strips[width][edge][piece][index][strip] =
          block_mean(pixels, found->size, blocks, at[0], at[1]);
    }
  }
}

static cone_status measure_view(void *user, int64_t index, int64_t view, float *pixels,
                                cone_error *error) {
  (void)view, (void)error;
  air_measures *found = user;
  found->levels[index] = air_of_view(pixels, found->size, &found->edge_excess);
  for (int edge = 0; edge < EDGES; ++edge) {
    measure_strips(pixels, index, NARROW, edge, found);
    measure_strips(pixels, index, WIDE, edge, found);
  }
  return CONE_OK;
}

/* What one piece of an edge shows over all views. */
typedef struct piece_of_edge {
  double level;       /* of its outer strip */
  double rise;        /* towards the outer strip: over all narrow strips, or one wide one */
  int rises_steadily; /* in every step, and beyond the noise */
} piece_of_edge;

static piece_of_edge describe_piece(const air_measures *found, int width, int edge, int piece) {
  const double count = (double)found->count;
  double means[STRIPS] = {0}, squares = 0;
  for (int64_t view = 0; view < found->count; ++view) {
    const double *strips = found->strips[width][edge][piece][view];
    for (int strip = 0; strip < STRIPS; ++strip) {
      means[strip] += strips[strip] / count;
    }
    squares += (strips[0] - strips[STRIPS - 1]) * (strips[0] - strips[STRIPS - 1]) / count;
  }
  piece_of_edge result = {means[0], means[0] - means[STRIPS - 1], 0};
  const double variance = fmax(squares - result.rise * result.rise, 0) / count;
  result.rises_steadily = result.rise > LEAST_SIGNIFICANCE * sqrt(variance);
  for (int strip = 1; strip < STRIPS; ++strip) {
    result.rises_steadily &= means[strip - 1] > (1 + LEAST_RISE) * means[strip];
  }
  /* Wide strips may hide a margin of air, after which the object sets in steeply. */
  const double first_step = means[0] - means[1];
  result.rises_steadily &=
      width == NARROW ||
      (first_step < GENTLEST_OUTLINE * means[0] && 3 * first_step > 2 * (means[1] - means[2]) &&
       3 * describe_piece(found, NARROW, edge, piece).rise > first_step);
  result.rise = width == NARROW ? result.rise : first_step;
  return result;
}

/* Air is level, or fades towards the edges. A beam that is uneven from side to side also rises
 * towards one edge, but then falls as much towards the other. */
static int is_hidden(const air_measures *found, int width, double level) {
  piece_of_edge brightest = {0}, opposite = {0};
  for (int edge = 0; edge < EDGES; ++edge) {
    for (int piece = 0; piece < PIECES; ++piece) {
      const piece_of_edge each = describe_piece(found, width, edge, piece);
      if (each.level > brightest.level) {
        brightest = each;
        opposite = describe_piece(found, width, edge ^ 1, piece);
      }
    }
  }
  return brightest.rises_steadily && brightest.level >= AIR_BAND * level &&
         opposite.rise > -brightest.rise / 2;
}

cone_status cone_io_measure_air_level(const cone_io_stack *stack, cone_io_air *air,
                                      cone_error *error) {
  const int64_t count = cone_min(stack->view_count, SAMPLED_VIEWS);
  air_measures found = {.size = stack->detector.size, .count = count};
  CONE_TRY(cone_io_run_pass(
      stack, &(cone_io_stack_pass){.measure = measure_view, .user = &found, .count = count},
      error));
  *air = (cone_io_air){.level = cone_io_median(found.levels, count),
                       .bright_edges = found.edge_excess > 0};
  /* The darkest and the brightest view do not count, since one may be blank. */
  const int64_t skipped = count / (SAMPLED_VIEWS / 2 + 1);
  if (is_hidden(&found, NARROW, air->level) || is_hidden(&found, WIDE, air->level)) {
    air->doubt = CONE_IO_AIR_IS_HIDDEN;
  } else if (found.levels[count - 1 - skipped] > WIDEST_SPREAD * found.levels[skipped]) {
    air->doubt = CONE_IO_AIR_VARIES;
  }
  return CONE_OK;
}
