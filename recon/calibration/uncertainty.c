#include "recon/calibration/uncertainty.h"

#include "hal/base.h"

/* No residual is trusted to be smaller than this share of the mean energy of a pair. */
#define VARIANCE_FLOOR 1e-4
/* A cell's variance is pooled with that of the cells up to POOL_REACH distances and POOL_SINOGRAMS
 * sinograms away. Otherwise a cell that is quiet by chance would get too much weight. The
 * sinogram's mean variance joins in with the weight of POOL_PAIRS pairs, since a short scan's cells
 * have few. */
#define POOL_REACH 4
#define POOL_SINOGRAMS 3
#define POOL_PAIRS 8.0
/* How many pairs, and how many cells, amount to one independent sample. Each pair is counted from
 * both of its rays, and smoothing correlates neighbours. */
#define PAIRS_PER_SAMPLE 8.0
#define CELLS_PER_SAMPLE 3.0
/* In a short scan the cone's mismatch does not cancel. So the offset is taken mostly from rays that
 * leave the plane of the orbit by less than this slope. */
#define TRUSTED_SLOPE 0.015

/* The mismatch that the cone causes is alike in about this many views, and cancels over a turn. */
#define ALIKE_VIEWS 10.0
/* The least share of the detail that must vary, for that part to prove a match. */
#define LEAST_VARYING 0.2
/* Sampling alone can shift the match by this share of a sample, however clean the data are. */
#define SAMPLING_ERROR 0.005

/* Mismatches below this share of the mean energy say nothing about the direction. */
#define DIRECTION_FLOOR 2e-3
/* One direction wins clearly if the logarithm of the ratio of the mismatches exceeds the first, and
 * also the second times its standard error. The second also sets what is beyond chance. */
#define CLEAR_LOG_RATIO 0.1
#define CLEAR_ERRORS 4.0

/* Errors are taken as independent between this many patches of cells. */
enum { PATCHES = 32, SINOGRAM_GROUPS = 16 };

typedef struct equations {
  double curvature[CONE_UNKNOWNS][CONE_UNKNOWNS];
  double gradients[PATCHES][CONE_UNKNOWNS];
} equations;

static cone_sinogram_summary summarise(const cone_cell *cells, int64_t count) {
  cone_sinogram_summary sum = {0};
  for (int64_t k = 0; k < count; ++k) {
    sum.cells += cells[k].pairs > 0;
    sum.pairs += cells[k].pairs;
    sum.energy += cells[k].energy;
    sum.residual_square += cells[k].residual_square;
  }
  const double pairs = fmax(sum.pairs, 1);
  return (cone_sinogram_summary){sum.cells, sum.pairs, sum.energy / pairs,
                                 sum.residual_square / pairs};
}

static double find_imbalance(const cone_opposite_rays *rays) {
  double differences = 0, integrals = 0;
  for (int64_t k = 0; k < rays->sinograms * rays->distances; ++k) {
    differences += rays->cells[k].difference_square;
    integrals += rays->cells[k].integral_square;
  }
  return integrals > 0 ? differences / integrals : 1;
}

/* Whether the detail that changes from view to view is a fair share of all, and agrees beyond
 * chance. That can hold in the few cells of a narrow overlap, where a steady pattern proves
 * nothing. */
static int varying_part_agrees(const cone_opposite_rays *rays, const cone_uncertainty *fit) {
  double energy = 0, residual = 0;
  for (const cone_cell *cell = rays->cells; cell < rays->cells + rays->sinograms * rays->distances;
       ++cell) {
    if (cell->pairs > 0) {
      energy +=
          cell->energy -
          (cell->detail[0] * cell->detail[0] + cell->detail[1] * cell->detail[1]) / cell->pairs;
      residual += cell->residual_square - cell->residual * cell->residual / cell->pairs;
    }
  }
  const double samples = fit->pairs / (PAIRS_PER_SAMPLE * ALIKE_VIEWS);
  return energy > LEAST_VARYING * fit->energy &&
         1 - residual / energy > tanh(CLEAR_ERRORS / sqrt(samples));
}

/* The residuals of a cell have a steady part, their mean, and a part that varies with the view. The
 * cone spoils the second, and the detector's own pattern the first. So each part is weighted by the
 * inverse of the variance that it shows nearby. */
typedef struct weights {
  double steady, varying;
} weights;

static weights weigh_cell(const cone_opposite_rays *rays, int64_t sinogram, int64_t at,
                          double sinogram_variance, double floor) {
  const int64_t first = cone_max(at - POOL_REACH, 0);
  const int64_t end = cone_min(at + POOL_REACH + 1, rays->distances);
  const int64_t last_sinogram = cone_min(sinogram + POOL_SINOGRAMS, rays->sinograms - 1);
  double steady = 0, varying = POOL_PAIRS * sinogram_variance, freedom = POOL_PAIRS, used = 0;
  for (int64_t near = cone_max(sinogram - POOL_SINOGRAMS, 0); near <= last_sinogram; ++near) {
    const cone_cell *cells = rays->cells + near * rays->distances;
    for (int64_t k = first; k < end; ++k) {
      if (cells[k].pairs > 0) {
        const double part = cells[k].residual * cells[k].residual / cells[k].pairs;
        steady += part;
        varying += cells[k].residual_square - part;
        freedom += cells[k].pairs - 1;
        used += 1;
      }
    }
  }
  varying = varying / freedom + floor;
  return (weights){1 / (steady / used + varying / ALIKE_VIEWS + floor),
                   1 / (varying * ALIKE_VIEWS)};
}

/* The curvature is made of products of the two sides' slopes. Their noise is independent, so it
 * does not pass for information as it would in a square. `trust` scales the offset's equation. */
static void add_cell(equations *sums, int64_t patch, const cone_cell *cell, weights w,
                     double trust) {
  const double extra = (w.steady - w.varying) / cell->pairs;
  const double (*slope)[CONE_UNKNOWNS] = cell->slope;
  for (int i = 0; i < CONE_UNKNOWNS; ++i) {
    const double scale = i == CONE_OFFSET ? trust : 1;
    sums->gradients[patch][i] += scale * (w.varying * cell->gradient[i] +
                                          extra * cell->residual * (slope[0][i] + slope[1][i]));
    for (int j = 0; j < CONE_UNKNOWNS; ++j) {
      const double product = cell->curvature[i][j] + cell->curvature[j][i];
      const double steady = slope[0][i] * slope[1][j] + slope[0][j] * slope[1][i];
      sums->curvature[i][j] += 2 * scale * (w.varying * product + extra * steady);
    }
  }
}

static void add_sinogram_cells(equations *sums, const cone_opposite_rays *rays, int64_t sinogram,
                               double variance, double floor) {
  const int64_t count = rays->distances;
  const int64_t groups = cone_min(rays->sinograms, SINOGRAM_GROUPS), blocks = PATCHES / groups;
  const cone_cell *cells = rays->cells + sinogram * count;
  const double slope = cone_opposite_rays_slope(rays, sinogram) / TRUSTED_SLOPE;
  const double trust = rays->level->full_turn ? 1 : 1 / (1 + slope * slope);
  for (int64_t k = 0; k < count; ++k) {
    if (cells[k].pairs > 0) {
      add_cell(sums, sinogram * groups / rays->sinograms * blocks + k * blocks / count, &cells[k],
               weigh_cell(rays, sinogram, k, variance, floor), trust);
    }
  }
}

/* One step of Newton's method. Its standard error is the larger of the one that the weights predict
 * and the one that the scatter between patches shows, combined with SAMPLING_ERROR. */
static void solve(const equations *sums, int with_tilt, double bin, cone_uncertainty *fit) {
  const double a = sums->curvature[0][0], b = with_tilt ? sums->curvature[0][1] : 0;
  const double c = with_tilt ? sums->curvature[1][0] : 0, d = with_tilt ? sums->curvature[1][1] : 1;
  const double determinant = a * d - b * c;
  if (!(a > 0 && d > 0 && determinant > 0)) {
    return;
  }
  const double inverse[2][2] = {{d / determinant, -b / determinant},
                                {-c / determinant, a / determinant}};
  for (int i = 0; i < (with_tilt ? CONE_UNKNOWNS : 1); ++i) {
    double scatter = 0;
    for (int patch = 0; patch < PATCHES; ++patch) {
      const double *gradient = sums->gradients[patch];
      const double pull = inverse[i][0] * gradient[0] + inverse[i][1] * gradient[1];
      fit->step[i] -= pull;
      scatter += pull * pull;
    }
    fit->error[i] = hypot(sqrt(fmax(scatter, PAIRS_PER_SAMPLE * inverse[i][i])),
                          SAMPLING_ERROR * bin * sqrt(a * inverse[i][i]));
  }
}

cone_uncertainty cone_estimate_uncertainty(const cone_opposite_rays *rays, int with_tilt) {
  cone_uncertainty fit = {.error = {HUGE_VAL, HUGE_VAL},
                          .imbalance = find_imbalance(rays),
                          .sinogram_count = rays->sinograms};
  double residual_square = 0, cells = 0;
  for (int64_t sinogram = 0; sinogram < rays->sinograms; ++sinogram) {
    const cone_sinogram_summary s =
        summarise(rays->cells + sinogram * rays->distances, rays->distances);
    fit.sinograms[sinogram] = s;
    fit.pairs += s.pairs;
    fit.energy += s.pairs * s.energy;
    residual_square += s.pairs * s.residual_square;
    cells += s.cells;
  }
  if (!(fit.energy > 0 && isfinite(fit.energy))) {
    return fit;
  }
  fit.agreement = fmax(1 - residual_square / fit.energy, 0);
  /* A correlation r of n values is chance unless atanh(r) is well above 1 / sqrt(n). */
  fit.beyond_chance = fit.agreement > tanh(CLEAR_ERRORS / sqrt(cells / CELLS_PER_SAMPLE)) ||
                      varying_part_agrees(rays, &fit);

  equations sums = {0};
  for (int64_t sinogram = 0; sinogram < rays->sinograms; ++sinogram) {
    add_sinogram_cells(&sums, rays, sinogram, fit.sinograms[sinogram].residual_square,
                       VARIANCE_FLOOR * fit.energy / fit.pairs);
  }
  solve(&sums, with_tilt, rays->level->across.bin, &fit);
  return fit;
}

/* A weighted mean over sinograms. */
typedef struct average {
  double weight, weight_square, sum, sum_square, chance;
} average;

static void add_sinogram(average *mean, double weight, double value, double pairs) {
  mean->weight += weight;
  mean->weight_square += weight * weight;
  mean->sum += weight * value;
  mean->sum_square += weight * value * value;
  mean->chance += weight * weight * 4 * PAIRS_PER_SAMPLE / pairs;
}

/* 1 or -1 if the mean clearly has that sign, else 0. */
static int clear_sign(const average *mean) {
  const double value = mean->sum / mean->weight, square = mean->weight * mean->weight;
  const double scatter = (mean->sum_square / mean->weight - value * value) * mean->weight_square;
  const double error = sqrt(fmax(scatter, mean->chance) / square);
  return fabs(value) > fmax(CLEAR_LOG_RATIO, CLEAR_ERRORS * error) ? (value > 0) - (value < 0) : 0;
}

/* In a short scan the two directions pair different rays, and one set may hold less detail than the
 * other. So the better direction must win in its residual, and in the residual's share of the
 * detail. A sinogram counts as far as either direction explains it. */
double cone_compare_directions(const cone_uncertainty *given, const cone_uncertainty *reversed,
                               int *clear) {
  const double floor =
      DIRECTION_FLOOR * (given->energy + reversed->energy) / (given->pairs + reversed->pairs);
  average absolute = {0}, relative = {0};
  for (int64_t sinogram = 0; sinogram < given->sinogram_count; ++sinogram) {
    const cone_sinogram_summary *g = &given->sinograms[sinogram],
                                *r = &reversed->sinograms[sinogram];
    const double given_share = (g->residual_square + floor) / (g->energy + floor);
    const double reversed_share = (r->residual_square + floor) / (r->energy + floor);
    const double explained = 1 - fmin(given_share, reversed_share);
    const double pairs = fmin(g->pairs, r->pairs);
    if (pairs > 0 && explained > 0) {
      const double weight = pairs * pow(explained, 4);
      add_sinogram(&absolute, weight,
                   log((g->residual_square + floor) / (r->residual_square + floor)), pairs);
      add_sinogram(&relative, weight, log(given_share / reversed_share), pairs);
    }
  }
  *clear = absolute.weight > 0 && clear_sign(&absolute) * clear_sign(&relative) > 0;
  return absolute.weight > 0 ? exp(relative.sum / relative.weight) : 1;
}
