/* Every row and column of every slice is cut at its edges into runs, and each run has a level of
 * its own. So the fit flattens what varies smoothly, and leaves the contrast between materials
 * alone. Edges are found anew in each round's mix, where the cupping no longer hides weak ones.
 *
 * The constants were set on the Helsinki disc and on the phantoms of tests/corrections.
 */
#include "recon/io/corrections/trials/flatness.h"

#include <math.h>

#include "hal/base.h"
#include "recon/base/least_squares.h"
#include "recon/io/corrections/trials/voxels.h"

enum {
  TERMS = CONE_FLATNESS_TERMS,
  ROUNDS = 4,
  QUADRATIC_ROUNDS = 2, /* a cubic could imitate an edge that has not been found yet */
  MOST_SMOOTHINGS = 6,
  VOXELS_PER_SMOOTHING = 36, /* of a slice's width */
  PIECE = 3, /* voxels of a run that are averaged, so that their noise does not steer the fit */
  LEAST_PIECES = 100,
  SHARE_BINS = 1000
};

#define LEVEL_MASS 0.25  /* the quantile of the attenuation that gives the main material's level */
#define QUIET_BEND 0.003 /* smoothing stops at this lower quartile of the relative Laplacian */
#define NOISE_FALL 0.75  /* a smoothing that leaves more of it has met the object's own shape */
#define EDGE_QUARTILES 4.5 /* an edge is so many times the lower quartile slope, within these */
#define LEAST_EDGE 0.01    /* of the level, over two voxels */
#define GREATEST_EDGE 0.15
#define CUBIC_GAIN 0.8  /* the share of the quadratic's misfit that a cubic must stay under */
#define STRAY_MISFITS 3 /* a run that strays by so many typical misfits has half its weight */

typedef struct fit {
  const cone_flatness_volumes *volumes;
  double level;
  double weights[TERMS], typical; /* of the round before; `typical` is 0 in the first */
  double scatter[TERMS][TERMS];   /* of the pieces about the means of their runs */
  double pieces;
} fit;

typedef double measure(const float *at, int64_t stride);

static double slope_at(const float *at, int64_t stride) {
  return hypotf(at[1] - at[-1], at[stride] - at[-stride]);
}

static double bend_at(const float *at, int64_t stride) {
  return fabsf(at[1] + at[-1] + at[stride] + at[-stride] - 4 * *at);
}

static int64_t count_voxels(const fit *work) {
  const int64_t *size = work->volumes->size;
  return size[0] * size[1] * size[2];
}

/* A quantile, over the object, of a measure of a volume as a share of its value. */
static double quantile_of(const fit *work, const float *volume, measure *of, double share) {
  const int64_t stride = work->volumes->size[0];
  int64_t counts[SHARE_BINS + 1] = {0}, total = 0;
  for (int64_t index = stride; index < count_voxels(work) - stride; ++index) {
    if (volume[index] > work->level / 2) {
      const double value = of(volume + index, stride) / fmax(volume[index], work->level);
      counts[(int)(SHARE_BINS * sqrt(fmin(value, 1)))]++;
      total++;
    }
  }
  int bin = 0;
  for (int64_t below = counts[0]; (double)below < share * (double)total;) {
    below += counts[++bin];
  }
  return pow((bin + 0.5) / SHARE_BINS, 2);
}

/* Smooths while there is noise to remove, since that also spreads the edges. Returns how often. */
static int smooth_until_quiet(const fit *work) {
  const cone_flatness_volumes *volumes = work->volumes;
  const int64_t most = cone_min(MOST_SMOOTHINGS, volumes->size[0] / VOXELS_PER_SMOOTHING);
  double before = INFINITY;
  for (int count = 0;; ++count) {
    const double bend = quantile_of(work, volumes->terms[0], bend_at, 0.25);
    if (count == most || bend < QUIET_BEND || bend > NOISE_FALL * before) {
      return count;
    }
    before = bend;
    for (int k = 0; k < 2 * TERMS; ++k) {
      cone_smooth_along(volumes->terms[k / 2], volumes->size, k % 2);
    }
  }
}

/* Leaves the work volume nonzero within `reach` voxels of an edge of the present mix. */
static void mark_edges(const fit *work, int reach) {
  const cone_flatness_volumes *volumes = work->volumes;
  const int64_t stride = volumes->size[0], count = count_voxels(work);
  float *mix = volumes->work;
  for (int64_t index = 0; index < count; ++index) {
    mix[index] = 0;
    for (int k = 0; k < TERMS; ++k) {
      mix[index] += (float)work->weights[k] * volumes->terms[k][index];
    }
  }
  const double steep = fmin(
      fmax(EDGE_QUARTILES * quantile_of(work, mix, slope_at, 0.25), LEAST_EDGE), GREATEST_EDGE);
  /* Each mark is stored one row early, over a voxel that no later slope needs, and then moved. */
  for (int64_t index = stride; index < count - stride; ++index) {
    mix[index - stride] = slope_at(mix + index, stride) > steep * fmax(mix[index], work->level);
  }
  for (int64_t index = count - 1; index >= 0; --index) {
    mix[index] = index >= stride && index < count - stride ? mix[index - stride] : 1;
  }
  for (int k = 0; k < 2 * reach; ++k) {
    cone_smooth_along(mix, volumes->size, k % 2);
  }
}

static double misfit_of(double scatter[TERMS][TERMS], const double weights[TERMS]) {
  double sum = 0;
  for (int k = 0; k < TERMS * TERMS; ++k) {
    sum += weights[k / TERMS] * scatter[k / TERMS][k % TERMS] * weights[k % TERMS];
  }
  return fmax(sum, 0);
}

static double mean_of(const float *first, int64_t step, int64_t count) {
  double sum = 0;
  for (int64_t place = 0; place < count; ++place) {
    sum += first[place * step];
  }
  return sum / (double)count;
}

static void add_run(fit *work, int64_t first, int64_t step, int64_t length) {
  const int64_t pieces = length / PIECE;
  if (pieces < 2) {
    return;
  }
  float *const *terms = work->volumes->terms;
  double means[TERMS], scatter[TERMS][TERMS] = {{0}};
  for (int k = 0; k < TERMS; ++k) {
    means[k] = mean_of(terms[k] + first, step, length);
  }
  for (int64_t piece = 0; piece < pieces; ++piece) {
    const int64_t start = piece * length / pieces, end = (piece + 1) * length / pieces;
    double off[TERMS];
    for (int k = 0; k < TERMS; ++k) {
      off[k] = (mean_of(terms[k] + first + start * step, step, end - start) - means[k]) /
               fmax(means[0], work->level);
    }
    for (int k = 0; k < TERMS * TERMS; ++k) {
      scatter[k / TERMS][k % TERMS] += off[k / TERMS] * off[k % TERMS];
    }
  }
  const double allowed = pow(STRAY_MISFITS * work->typical, 2) * (double)pieces;
  const double weight = allowed > 0 ? allowed / (allowed + misfit_of(scatter, work->weights)) : 1;
  for (int k = 0; k < TERMS * TERMS; ++k) {
    work->scatter[k / TERMS][k % TERMS] += weight * scatter[k / TERMS][k % TERMS];
  }
  work->pieces += weight * (double)pieces;
}

/* The air around the object says nothing, but that between its walls does. */
static void add_line(fit *work, int64_t first, int64_t step, int64_t length) {
  const float *values = work->volumes->terms[0] + first, *edges = work->volumes->work + first;
  int64_t start = 0;
  while (length > 0 && values[(length - 1) * step] < work->level / 2) {
    --length;
  }
  while (start < length && values[start * step] < work->level / 2) {
    ++start;
  }
  for (int64_t place = start; place <= length; ++place) {
    if (place == length || edges[place * step] != 0) {
      add_run(work, first + start * step, step, place - start);
      start = place + 1;
    }
  }
}

static void add_lines(fit *work) {
  const int64_t *size = work->volumes->size;
  for (int64_t row = 0; row < size[1] * size[2]; ++row) {
    add_line(work, row * size[0], 1, size[0]);
  }
  for (int64_t line = 0; line < size[0] * size[2]; ++line) {
    add_line(work, line / size[0] * size[0] * size[1] + line % size[0], size[0], size[1]);
  }
}

/* The sum of each term over the object. A dense voxel counts no more than one of the main level. */
static void sum_terms(const fit *work, double sums[TERMS]) {
  float *const *terms = work->volumes->terms;
  for (int64_t index = 0; index < count_voxels(work); ++index) {
    for (int k = 0; terms[0][index] > work->level / 2 && k < TERMS; ++k) {
      sums[k] += terms[k][index] / fmax(terms[0][index], work->level);
    }
  }
}

/* The least misfit among the mixes of the first `count` terms that have the first one's sum. */
static int solve(const fit *work, const double sums[TERMS], int count, double weights[TERMS]) {
  cone_least_squares system = {.unknowns = count};
  for (int row = 0; row < count; ++row) {
    for (int column = 0; column < count; ++column) {
      system.normal[row][column] = work->scatter[row][column];
    }
    system.normal[row][count] = sums[row];
  }
  if (!cone_least_squares_solve(&system, weights)) {
    return 0;
  }
  double sum = 0;
  for (int k = 0; k < count; ++k) {
    sum += weights[k] * sums[k];
  }
  for (int k = 0; k < TERMS; ++k) {
    weights[k] = k < count ? weights[k] * sums[0] / sum : 0;
  }
  return 1;
}

/* The cure of hardening is convex at the highest line integral. A cubic that is not has imitated a
 * denser skin. */
static int bends_up(const double weights[TERMS]) {
  return weights[1] + 3 * weights[2] >= 0;
}

cone_flatness cone_flatten(const cone_flatness_volumes *volumes) {
  fit last = {.volumes = volumes, .weights = {1}};
  last.level = cone_mass_quantile(volumes->terms[0], count_voxels(&last), INFINITY, LEVEL_MASS);
  cone_flatness result = {0};
  if (!(last.level > 0)) {
    return result;
  }
  const int reach = smooth_until_quiet(&last) > 1 ? 2 : 1;
  double sums[TERMS] = {0};
  sum_terms(&last, sums);
  for (int round = 0; round < ROUNDS; ++round) {
    fit work = last;
    mark_edges(&work, reach);
    add_lines(&work);
    double cubic[TERMS];
    if (work.pieces < LEAST_PIECES || !solve(&work, sums, TERMS - 1, last.weights)) {
      return (cone_flatness){0};
    }
    const int takes_cubic =
        round >= QUADRATIC_ROUNDS && solve(&work, sums, TERMS, cubic) && bends_up(cubic) &&
        misfit_of(work.scatter, cubic) < CUBIC_GAIN * misfit_of(work.scatter, last.weights);
    for (int k = 0; k < TERMS; ++k) {
      result.weights[k] = last.weights[k] = takes_cubic ? cubic[k] : last.weights[k];
    }
    result.before = sqrt(work.scatter[0][0] / work.pieces);
    result.after = last.typical = sqrt(misfit_of(work.scatter, last.weights) / work.pieces);
  }
  result.is_measured = 1;
  return result;
}
