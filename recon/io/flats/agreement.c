/* Each frame's blocks are compared with their medians over all frames. */
#include "recon/io/flats/agreement.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "hal/base.h"
#include "recon/base/log.h"
#include "recon/io/files/files.h"
#include "recon/io/flats/blocks.h"

/* A source may flicker or fade, so a flat's level has more room than its shape. The second and the
 * third are shares of the open beam. */
#define LEVEL_TOLERANCE 0.2
#define SHAPE_TOLERANCE 0.05
#define DARK_TOLERANCE 0.02
#define NOISE_TOLERANCE 6.0        /* standard deviations */
#define DEVIATIONS_PER_MEDIAN 1.48 /* of the absolute value of normal noise */

/* Odd frames are left out if they are at most this part of all. */
enum { MINORITY = 3 };

typedef struct typical_frame {
  cone_io_blocks blocks;
  double noise; /* the standard deviation of a block's mean */
  double open_beam;
} typical_frame;

static double noise_between(const cone_io_blocks *one, const cone_io_blocks *other) {
  double differences[CONE_IO_BLOCKS];
  for (int block = 0; block < one->count; ++block) {
    differences[block] = fabs(one->noise[block] - other->noise[block]);
  }
  return DEVIATIONS_PER_MEDIAN * cone_io_median(differences, one->count) / sqrt(2);
}

/* `values` is scratch for one number a frame. */
static typical_frame find_typical(const cone_io_blocks *frames, int64_t count, double *values) {
  typical_frame typical = {.blocks = frames[0]};
  for (int block = 0; block < frames->count; ++block) {
    for (int64_t k = 0; k < count; ++k) {
      values[k] = frames[k].means[block];
    }
    typical.blocks.means[block] = cone_io_median(values, count);
  }
  for (int64_t k = 1; k < count; ++k) {
    values[k - 1] = noise_between(&frames[k - 1], &frames[k]);
  }
  typical.noise = cone_io_median(values, count - 1);
  return typical;
}

static double sum_of(const cone_io_blocks *blocks) {
  double sum = 0;
  for (int block = 0; block < blocks->count; ++block) {
    sum += blocks->means[block];
  }
  return sum;
}

static int is_odd(const cone_io_blocks *frame, const typical_frame *typical,
                  cone_io_flat_kind kind) {
  const double total = sum_of(&typical->blocks);
  const double level = kind == CONE_IO_FLAT && total > 0 ? sum_of(frame) / total : 1;
  const double tolerance =
      (kind == CONE_IO_FLAT ? SHAPE_TOLERANCE : DARK_TOLERANCE) * fabs(typical->open_beam) +
      NOISE_TOLERANCE * typical->noise;
  int differs = fabs(level - 1) > LEVEL_TOLERANCE;
  for (int block = 0; block < frame->count; ++block) {
    differs |= fabs(frame->means[block] - level * typical->blocks.means[block]) > tolerance;
  }
  return differs;
}

static void report(const cone_io_scan *scan, cone_io_flat_kind kind, const cone_io_stack *frames,
                   int64_t example, int64_t odd, int64_t count) {
  const char *word = kind == CONE_IO_FLAT ? "flat" : "dark";
  char name[CONE_MESSAGE_SIZE / 2];
  if (frames->file_count == frames->view_count) {
    (void)snprintf(name, sizeof name, "%s", frames->files[example]);
  } else {
    (void)snprintf(name, sizeof name, "%s %lld of %s", word, (long long)example, frames->files[0]);
  }
  if (odd * MINORITY <= count) {
    cone_notice(&scan->logger, "flats-left-out",
                "left out %lld of %lld %ss for differing from the rest, such as %s", (long long)odd,
                (long long)count, word, name);
  } else {
    cone_warn(&scan->logger, "flats-disagree",
              "%lld of the %lld %ss differ from the rest, such as %s: they may be of another "
              "exposure or show an object; pick the right ones with `%s`",
              (long long)odd, (long long)count, word, name, word);
  }
}

cone_status cone_io_find_odd_frames(const cone_io_scan *scan, cone_io_flat_kind kind,
                                    const cone_io_stack *frames, int64_t first, int64_t count,
                                    uint8_t *left_out, cone_error *error) {
  if (count < 2 || kind == CONE_IO_DEFECTS) {
    return CONE_OK;
  }
  cone_io_blocks view, *blocks = calloc((size_t)count, sizeof *blocks);
  double *values = calloc((size_t)count, sizeof *values);
  cone_status status = blocks && values
                           ? cone_io_measure_blocks(frames, first, count, blocks, error)
                           : cone_io_out_of_memory(error);
  if (status == CONE_OK && kind == CONE_IO_DARK) {
    status = cone_io_measure_blocks(&scan->stack, 0, 1, &view, error);
  }
  if (status == CONE_OK) {
    typical_frame typical = find_typical(blocks, count, values);
    typical.open_beam = cone_io_brightest_block(kind == CONE_IO_FLAT ? &typical.blocks : &view);
    int64_t odd = 0, example = 0;
    for (int64_t k = count - 1; k >= 0; --k) {
      odd += left_out[k] = (uint8_t)is_odd(&blocks[k], &typical, kind);
      example = left_out[k] ? first + k : example;
    }
    if (odd > 0) {
      report(scan, kind, frames, example, odd, count);
    }
    if (odd * MINORITY > count) {
      memset(left_out, 0, (size_t)count);
    }
  }
  free(blocks);
  free(values);
  return status;
}
