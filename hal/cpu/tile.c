#include "hal/cpu/tile.h"

#include <math.h>
#include <string.h>

#include "conebeam/image.h"
#include "hal/base.h"

/* Pixels. A drift below this, over a whole tile, is as small as the rounding of float. */
#define NO_DRIFT 1e-5
/* A margin in pixels, so that rounding cannot take a kernel over one of its limits. */
#define SLACK 0.01
/* The fast paths need that rounding to be small, so they keep to footprints of this size, and to
 * tiles that are this far from the plane of the source. */
#define WIDEST_FOOTPRINT 2048.0
#define LEAST_DEPTH 0.01

/* With more parts, and two columns to pick from, gathering is as fast. */
enum { MOST_LEANING_PARTS = 4 };

/* AVX2 picks within the halves of a vector twice as fast as across them, on AMD's Zen 3. */
enum { HALVED_LANES = 8, HALF = HALVED_LANES / 2 };

/* This far beyond the band, both rows of a voxel are still among its zeros. */
enum { SAFE_ROWS = 2 * CPU_PLANE_MARGIN - 4 };

typedef struct interval {
  double low, high;
} interval;

/* What a tile's corners project to. If w keeps its sign, no other voxel goes beyond them. */
typedef struct extent {
  interval u, v, w;
} extent;

static double lesser(double a, double b) {
  return a < b ? a : b;
}

static double greater(double a, double b) {
  return a > b ? a : b;
}

static double largest(interval range) {
  return greater(-range.low, range.high);
}

static void include(interval *range, double value) {
  range->low = lesser(range->low, value);
  range->high = greater(range->high, value);
}

/* NaN gives `low`. */
static int32_t clamp_to_index(double value, int32_t low, int32_t high) {
  return (int32_t)lesser(greater(value, low), high);
}

static double apply(const double row[4], const double point[3]) {
  return row[0] * point[0] + row[1] * point[1] + row[2] * point[2] + row[3];
}

static extent project_corners(const cpu_tile *tile, const double *matrix) {
  const interval empty = {INFINITY, -INFINITY};
  extent seen = {empty, empty, empty};
  for (int corner = 0; corner < 8; ++corner) {
    double point[3];
    for (int axis = 0; axis < 3; ++axis) {
      point[axis] = tile->first[axis] + (corner >> axis & 1) * (tile->size[axis] - 1);
    }
    const double w = apply(matrix + 8, point);
    const double reciprocal = 1 / w;
    include(&seen.u, apply(matrix, point) * reciprocal);
    include(&seen.v, apply(matrix + 4, point) * reciprocal);
    include(&seen.w, w);
  }
  return seen;
}

/* The pixels below `count` that interpolation reads for positions in `range`, less `first`. */
static hal_range reached(interval range, int32_t first, int32_t count) {
  const int32_t from = clamp_to_index(range.low - first - SLACK, 0, count);
  const int32_t to = clamp_to_index(range.high - first + 2 + SLACK, 0, count);
  return (hal_range){from, to - from};
}

/* Bounds on the step from one voxel to the next along z, for a coordinate c = row . point / w that
 * stays in `range`: dc/dz = (row[2] - c dw/dz) / w. */
static interval z_step(const double *row, double w_step, interval range, interval w) {
  interval step = {INFINITY, -INFINITY};
  for (int k = 0; k < 4; ++k) {
    include(&step, (row[2] - (k & 1 ? range.low : range.high) * w_step) / (k & 2 ? w.low : w.high));
  }
  return step;
}

/* A kernel reads element round(q) from one plane and floor(q) from the other, where
 * q = (f + n step) / 2 for the n-th voxel from the lowest and f < 1. Returns 0 if that can leave
 * the load of a part. */
static int fit_parts(interval step, int32_t lanes, int32_t parts, cpu_footprint *footprint) {
  const double most = largest(step);
  const double least = lesser(fabs(step.low), fabs(step.high));
  const int32_t length = lanes / parts;
  for (int32_t part = 0; part < parts; ++part) {
    const double excess = ((part + 1) * length - 1) * most / 2 - (lanes - 1 - SLACK);
    const int32_t offset = clamp_to_index(excess + 1, 0, INT32_MAX);
    if (offset && offset > part * length * least / 2 - SLACK) {
      return 0;
    }
    footprint->part_offsets[footprint->lowest_lane ? parts - 1 - part : part] = offset;
  }
  footprint->parts = parts;
  return 1;
}

/* Finds the fewest parts that will do. Each has two voxels or more. */
static int fit_loads(interval step, int32_t lanes, cpu_footprint *footprint) {
  footprint->lowest_lane = step.low > 0 ? 0 : lanes - 1;
  for (int32_t parts = 1; (step.low > 0 || step.high < 0) && parts < lanes; parts *= 2) {
    if (fit_parts(step, lanes, parts, footprint)) {
      return 1;
    }
  }
  return 0;
}

/* As fit_parts, for the two vectors of a run, and with f < 2. */
static int fit_one_start(interval step, int32_t lanes, cpu_footprint *footprint) {
  const double most = largest(step), least = lesser(fabs(step.low), fabs(step.high));
  const double room = lanes - 1.5 - SLACK;
  const int32_t offset = clamp_to_index((2 * lanes - 1) * most / 2 - room + 1, 0, INT32_MAX);
  footprint->vector_offsets[0] = footprint->lowest_lane ? offset : 0;
  footprint->vector_offsets[1] = footprint->lowest_lane ? 0 : offset;
  return CPU_RUN(lanes) > lanes && (lanes - 1) * most / 2 < room &&
         (!offset || offset < lanes * least / 2 - SLACK);
}

/* As fit_parts, for parts of two voxels that each keep to their own half of a load. */
static int fit_halves(interval step, cpu_footprint *footprint) {
  const double most = largest(step), least = lesser(fabs(step.low), fabs(step.high));
  int32_t offsets[HALF];
  for (int32_t part = 0; part < HALF; ++part) {
    const double offset = floor(lesser(part * least, (part + 0.5) * least - HALF) - SLACK);
    if (greater(part * most, (part + 0.5) * most - HALF) - offset > HALF - 1 - SLACK) {
      return 0;
    }
    offsets[part] = (int32_t)offset;
  }
  memcpy(footprint->part_offsets, offsets, sizeof offsets);
  return 1;
}

/* The fastest path, from `fastest` on, whose conditions hold. */
static cpu_path choose_path(const double *matrix, const extent *seen, int32_t lanes,
                            cpu_path fastest, cpu_footprint *footprint) {
  const double width = greater(seen->u.high - seen->u.low, seen->v.high - seen->v.low);
  const interval step = z_step(matrix + 4, matrix[10], seen->v, seen->w);
  if (!(seen->w.low > LEAST_DEPTH && width < WIDEST_FOOTPRINT) ||
      !fit_loads(step, lanes, footprint)) {
    return CPU_GENERAL;
  }
  const double drift = largest(z_step(matrix, matrix[10], seen->u, seen->w));
  const double leans[2] = {matrix[10] / seen->w.low, matrix[10] / seen->w.high};
  if (fastest <= CPU_COARSE && (drift + fabs(leans[0]) * (width + 1)) * CPU_TILE_Z < NO_DRIFT) {
    /* The upright path clamps only its first load, so the second must be within the margin. */
    const int32_t furthest = footprint->part_offsets[0] + footprint->part_offsets[1];
    footprint->is_in_halves =
        lanes == HALVED_LANES && footprint->parts == HALF && fit_halves(step, footprint);
    return fastest == CPU_UPRIGHT && footprint->parts <= 2 && furthest <= lanes ? CPU_UPRIGHT
                                                                                : CPU_COARSE;
  }
  if (fastest == CPU_GENERAL || footprint->parts > MOST_LEANING_PARTS ||
      !(drift * (CPU_RUN(lanes) - 1) < CPU_MOST_CROSSINGS - SLACK)) {
    return CPU_GENERAL;
  }
  /* One lean for the whole tile misplaces the end of a run by this many pixels at most. The leaning
   * path's correction leaves the share `spread` of that. */
  const double half = (CPU_RUN(lanes) - 1) / 2.0;
  const double spread = fabs(leans[0] - leans[1]) / 2 * half;
  const double misplaced = spread * half * greater(greater(largest(step), drift), 1);
  if (!(misplaced * spread < NO_DRIFT)) {
    return CPU_GENERAL;
  }
  footprint->has_one_start = fit_one_start(step, lanes, footprint);
  footprint->lean = (float)((leans[0] + leans[1]) / 2);
  return fastest <= CPU_TILTED && footprint->parts <= 2 && misplaced < NO_DRIFT ? CPU_TILTED
                                                                                : CPU_LEANING;
}

/* Makes one row of the matrix relative to the tile, less `pixel` times the row of w. */
static void make_relative(const cpu_tile *tile, const double *row, const double *w, double pixel,
                          float relative[4]) {
  const double first[3] = {tile->first[0], tile->first[1], tile->first[2]};
  for (int axis = 0; axis < 3; ++axis) {
    relative[axis] = (float)(row[axis] - pixel * w[axis]);
  }
  relative[3] = (float)(apply(row, first) - pixel * apply(w, first));
}

/* Counts the footprint's pixels from its own column, and from this row of the detector. */
static void count_from(const cpu_tile *tile, const double *matrix, const cpu_layout *layout,
                       int32_t row, cpu_footprint *footprint) {
  footprint->row = row - layout->band.first;
  make_relative(tile, matrix, matrix + 8, footprint->column, footprint->u);
  make_relative(tile, matrix + 4, matrix + 8, row, footprint->v);
  make_relative(tile, matrix + 8, matrix + 8, 0, footprint->w);
}

void cone_hal_cpu_anchor(const cpu_tile *tile, const hal_view *view, const cpu_layout *layout,
                         cpu_footprint *footprint) {
  const double *matrix = view->matrix;
  const double first[3] = {tile->first[0], tile->first[1], tile->first[2]};
  const double reciprocal = 1 / apply(matrix + 8, first);
  *footprint = (cpu_footprint){
      .path = CPU_GENERAL,
      .column = clamp_to_index(apply(matrix, first) * reciprocal, 0, layout->columns)};
  count_from(tile, matrix, layout,
             clamp_to_index(apply(matrix + 4, first) * reciprocal, 0, CONE_MAX_DETECTOR_SIZE),
             footprint);
}

void cone_hal_cpu_footprint(const cpu_tile *tile, const hal_view *view, const cpu_layout *layout,
                            int32_t lanes, cpu_path fastest, cpu_footprint *footprint) {
  const double *matrix = view->matrix;
  const extent seen = project_corners(tile, matrix);
  const int bounded = seen.w.low > 0 || seen.w.high < 0;
  *footprint = (cpu_footprint){.path = CPU_MISSED};
  int32_t row = 0;
  if (bounded) {
    footprint->columns = reached(seen.u, 0, layout->columns);
    footprint->rows = reached(seen.v, layout->band.first, layout->band.count);
    if (!footprint->columns.count || !footprint->rows.count) {
      return;
    }
    footprint->column = footprint->columns.first + footprint->columns.count / 2;
    row = clamp_to_index((seen.v.low + seen.v.high) / 2, 0, CONE_MAX_DETECTOR_SIZE);
  }
  count_from(tile, matrix, layout, row, footprint);
  footprint->is_inside = seen.v.low - layout->band.first > -SAFE_ROWS &&
                         seen.v.high - layout->band.first < layout->rows + SAFE_ROWS;
  footprint->path =
      tile->thin ? CPU_GENERAL : choose_path(matrix, &seen, lanes, fastest, footprint);
  if ((footprint->path == CPU_TILTED || footprint->path == CPU_LEANING) &&
      tile->size[2] % CPU_RUN(lanes)) {
    /* These paths place a voxel from the middle and the ends of its run, which leaves this tile. */
    cpu_tile whole_runs = *tile;
    whole_runs.size[2] = (int32_t)cone_round_up(tile->size[2], CPU_RUN(lanes));
    const extent further = project_corners(&whole_runs, matrix);
    footprint->path = choose_path(matrix, &further, lanes, footprint->path, footprint);
  }
}
