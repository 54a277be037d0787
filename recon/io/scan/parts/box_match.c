/* Shifts by every second voxel are all tried, and the best is refined by a pattern search. */
#include "recon/io/scan/parts/box_match.h"

#include <math.h>

#include "hal/base.h"

/* A motion is three shifts in voxels, and a turn in voxels at the rim of the box. */
enum { TURN = 3, PARAMETERS = 4 };

enum { REACH = 6, COARSE_POINTS = 5000, FINE_POINTS = 40000, FEWEST_POINTS = 50 };

enum { HALVINGS = 6, MOST_SWEEPS = 12 };

#define LARGEST_TURN (5 * CONE_PI / 180)

/* A parameter is kept if the mismatch without it is this many times as large, and this much more.
 * Tuned on simulated balls and cylinders, whose parts differ by their cone-beam artefacts. */
#define CLEAR_RATIO 1.05
#define CLEAR_MARGIN 2e-4

typedef struct motion {
  double values[PARAMETERS];
} motion;

static double angle_of(const cone_box_pair *boxes, motion move) {
  return move.values[TURN] / ((double)boxes->size[0] / 2);
}

/* Trilinear. NaN outside the box. */
static double sample(const cone_box_pair *boxes, const float *voxels, const double point[3]) {
  const int64_t *size = boxes->size;
  const int64_t strides[3] = {1, size[0], size[0] * size[1]};
  double shares[3];
  for (int axis = 0; axis < 3; ++axis) {
    if (!(point[axis] >= 0 && point[axis] < (double)(size[axis] - 1))) {
      return NAN;
    }
    const int64_t whole = (int64_t)point[axis];
    shares[axis] = point[axis] - (double)whole;
    voxels += whole * strides[axis];
  }
  double planes[2];
  for (int k = 0; k < 2; ++k) {
    const float *near = voxels + k * strides[2], *far = near + strides[1];
    const double first = near[0] + shares[0] * (near[1] - near[0]);
    planes[k] = first + shares[1] * (far[0] + shares[0] * (far[1] - far[0]) - first);
  }
  return planes[0] + shares[2] * (planes[1] - planes[0]);
}

/* One less the correlation. Sets *used to the number of points that both boxes have measured.
 *
 * The points are an additive sequence (Roberts's R3), which lies between the voxels. Interpolation
 * then smooths the noise alike for every shift, and favours none. */
static double mismatch(const cone_box_pair *boxes, motion move, int64_t points, int64_t *used) {
  static const double steps[3] = {0.8191725133961645, 0.6710436067037893, 0.5497004779019703};
  const double c = cos(angle_of(boxes, move)), s = sin(angle_of(boxes, move));
  const double middle[2] = {(double)(boxes->size[0] - 1) / 2, (double)(boxes->size[1] - 1) / 2};
  double a = 0, b = 0, aa = 0, bb = 0, ab = 0, n = 0;
  for (int64_t k = 0; k < points; ++k) {
    double p[3];
    for (int axis = 0; axis < 3; ++axis) {
      const double place = (double)k * steps[axis];
      p[axis] = (place - (double)(int64_t)place) * (double)(boxes->size[axis] - 1);
    }
    const double x = p[0] - middle[0], y = p[1] - middle[1];
    const double q[3] = {middle[0] + c * x - s * y + move.values[0],
                         middle[1] + s * x + c * y + move.values[1], p[2] + move.values[2]};
    const double one = sample(boxes, boxes->fixed, p);
    const double other = isnan(one) ? NAN : sample(boxes, boxes->moving, q);
    if (!isnan(other)) {
      a += one, b += other, aa += one * one, bb += other * other, ab += one * other, ++n;
    }
  }
  *used = (int64_t)n;
  const double norm = (n * aa - a * a) * (n * bb - b * b);
  return n >= FEWEST_POINTS && norm > 0 ? 1 - (n * ab - a * b) / sqrt(norm) : 1;
}

typedef struct search {
  const cone_box_pair *boxes;
  int64_t points, least_used;
  motion best;
  double mismatch;
} search;

static search start_search(const cone_box_pair *boxes, motion from, int64_t most_points) {
  const int64_t *size = boxes->size;
  search state = {boxes, cone_min(most_points, size[0] * size[1] * size[2]), 0, from, 1};
  state.mismatch = mismatch(boxes, from, state.points, &state.least_used);
  state.least_used /= 2;
  return state;
}

/* Takes the motion if its mismatch is under `bound`. */
static int try_motion(search *state, motion move, double bound) {
  int64_t used = 0;
  const double value = mismatch(state->boxes, move, state->points, &used);
  if (value >= bound || used < state->least_used ||
      fabs(angle_of(state->boxes, move)) > LARGEST_TURN) {
    return 0;
  }
  state->best = move;
  state->mismatch = value;
  return 1;
}

static void refine(search *state, double step) {
  for (int sweep = 0, has_moved = 1; has_moved && sweep < MOST_SWEEPS; ++sweep) {
    has_moved = 0;
    for (int k = 0; k < 2 * PARAMETERS; ++k) {
      motion move = state->best;
      move.values[k / 2] += k % 2 ? step : -step;
      has_moved |= try_motion(state, move, state->mismatch);
    }
  }
}

cone_box_match cone_match_boxes(const cone_box_pair *boxes) {
  search state = start_search(boxes, (motion){{0}}, COARSE_POINTS);
  const int depth = (int)cone_min(REACH, boxes->size[2] / 4 * 2);
  for (int z = -depth; z <= depth; z += 2) {
    for (int y = -REACH; y <= REACH; y += 2) {
      for (int x = -REACH; x <= REACH; x += 2) {
        try_motion(&state, (motion){{x, y, z, 0}}, state.mismatch);
      }
    }
  }
  refine(&state, 1);
  state = start_search(boxes, state.best, FINE_POINTS);
  for (int halving = 1; halving < HALVINGS; ++halving) {
    refine(&state, ldexp(1, -halving));
  }
  for (int k = PARAMETERS - 1; k >= 0; --k) {
    motion without = state.best;
    without.values[k] = 0;
    try_motion(&state, without, CLEAR_RATIO * state.mismatch + CLEAR_MARGIN);
  }
  cone_box_match match = {.angle = angle_of(boxes, state.best), .correlation = 1 - state.mismatch};
  for (int axis = 0; axis < 3; ++axis) {
    match.shift[axis] = state.best.values[axis] * boxes->spacing[axis];
  }
  return match;
}
