// What a ray does in a tile, plane by plane: gather float32 for A, or spread integers for its
// transpose. halves.cuh has a third way.
//
// A tile has a border of zeros, so tiles add up to the volume and no ray needs an exact range. Cell
// (x + 1, y + 1, z + 1) is voxel (x, y, z). z runs fastest, and a warp's rays are a column of
// pixels in one plane, so they meet each bank of shared memory about once.
#ifndef HAL_CUDA_PROJECT_MARCH_CUH
#define HAL_CUDA_PROJECT_MARCH_CUH

#include "hal/cuda/project/frame.cuh"

namespace conebeam::cuda {

// The planes that are taken at once. Their number divides every side.
constexpr int kPlaneGroupBits = 2, kPlaneGroup = 1 << kPlaneGroupBits;

// The layout of a tile, for rays whose main axis is x (0) or y (1).
template <int kSide, int kMain> struct TileLayout {
  static constexpr int kX = HAL_CUDA_RAY_COLUMN, kY = (kSide + 1) * kX;
  static constexpr int kPlane = kMain ? kY : kX, kAcross = kMain ? kX : kY;
  static constexpr int kSpare = (kSide + 1) * kY; // where two rows begin that hold no voxel
  static constexpr unsigned kLastAcross = kSide + 1, kLastUp = HAL_CUDA_RAY_SLICES + 1;
};

// A ray's place in cells, across the plane and along z, in fixed point; and its step a plane.
// Places wrap around at 256 cells.
struct Course {
  unsigned across, up, across_step, up_step;

  RAY_INLINE void NextGroup() {
    across += kPlaneGroup * across_step;
    up += kPlaneGroup * up_step;
  }
};

// The multiples of a step within a group of planes, kept in registers.
struct GroupSteps {
  unsigned of[kPlaneGroup];

  template <class Team> RAY_INLINE GroupSteps(Team team, unsigned step) : of{0, step} {
    for (int k = 2; k < kPlaneGroup; ++k) {
      of[k] = team.Keep(k * step);
    }
  }
};

// The top byte of a place is its cell, and the other three are its fraction.
struct FineCourse {
  static constexpr int kFractionBits = 24, kRounding = 0;
  static constexpr float kEnlarge = 0x1p125F;

  // The fraction over kEnlarge. Floats are evenly spaced up to twice the least normal one.
  static RAY_INLINE float TinyFraction(unsigned place) {
    return BitCast<float>(place & ((1U << kFractionBits) - 1));
  }
};

struct GatherFloats : FineCourse {
  using Cell = float;
  static constexpr bool kSpreads = false;

  static RAY_INLINE Cell Pack(float value, float /*above*/) { return value; }

  template <class Team> RAY_INLINE void Visit(Team /*team*/, const Cell *cell, float weight) {
    sum += weight * *cell;
  }

  // Beyond the tile, a ray is held on the border.
  template <class Layout, class Team>
  RAY_INLINE void March(Team team, const Cell *cells, int first, int groups, Course course) {
    const Cell *plane = cells + (first + 1) * Layout::kPlane;
    const GroupSteps across(team, course.across_step), up(team, course.up_step);
    for (; groups > 0; --groups, plane += kPlaneGroup * Layout::kPlane, course.NextGroup()) {
      for (int k = 0; k < kPlaneGroup; ++k) {
        const unsigned p =
            team.AddAndLimit(course.across, across.of[k], Layout::kLastAcross << kFractionBits);
        const unsigned q = team.AddAndLimit(course.up, up.of[k], Layout::kLastUp << kFractionBits);
        const Cell *near =
            team.Step(team.Step(plane, p, Layout::kAcross), q, 1) + k * Layout::kPlane;
        const Cell *far = near + Layout::kAcross;
        const float right = TinyFraction(p) * kEnlarge;
        const float lower = near[0] + right * (far[0] - near[0]);
        const float upper = near[1] + right * (far[1] - near[1]);
        sum += lower + TinyFraction(q) * kEnlarge * (upper - lower);
      }
    }
  }

  float sum = 0;
};

// Integer sums do not depend on their order, so every run gives the same bits.
struct SpreadIntegers : FineCourse {
  using Cell = int32_t;
  static constexpr bool kSpreads = true;
  static constexpr float kGreatestValue = 0x1p22F;

  template <class Team> RAY_INLINE void Visit(Team team, Cell *cell, float weight) const {
    team.Add(cell, team.Round(weight * value));
  }

  // Multiplying is faster in floats. Added to kMiddle, a share of the value is rounded to a whole
  // kUnit, and the difference of two such sums' bits is an integer number of those.
  template <class Layout, class Team>
  RAY_INLINE void March(Team team, Cell *cells, int first, int groups, Course course) const {
    Cell *plane = cells + (first + 1) * Layout::kPlane;
    constexpr float kUnit = 0x1p-24F, kMiddle = 0.75F;
    const float whole = value * (kUnit * kEnlarge);
    const auto none = BitCast<int>(kMiddle);
    const int all = BitCast<int>(value * kUnit + kMiddle) + none;
    const GroupSteps across(team, course.across_step), up(team, course.up_step);
    for (; groups > 0; --groups, plane += kPlaneGroup * Layout::kPlane, course.NextGroup()) {
      for (int k = 0; k < kPlaneGroup; ++k) {
        const unsigned p =
            team.AddAndLimit(course.across, across.of[k], Layout::kLastAcross << kFractionBits);
        const unsigned q = course.up + up.of[k];
        const float far_sum = fmaf(whole, TinyFraction(p), kMiddle);
        const float far = fmaf(far_sum, kEnlarge, -kMiddle * kEnlarge);
        const auto far_upper = BitCast<int>(fmaf(far, TinyFraction(q), kMiddle));
        const auto near_upper = BitCast<int>(fmaf(whole - far, TinyFraction(q), kMiddle));
        // Held on the border, the rays above or below the tile would queue for one cell, and a
        // branch around them costs more than their sums. So they go to the spare rows.
        Cell *column =
            team.IfBelow(q, Layout::kLastUp << kFractionBits, team.Step(plane, p, Layout::kAcross),
                         cells + Layout::kSpare - k * Layout::kPlane);
        Cell *cell = team.Step(column, q, 1) + k * Layout::kPlane;
        team.Add(cell, all - BitCast<int>(far_sum) - near_upper);
        team.Add(cell + 1, near_upper - none);
        team.Add(cell + Layout::kAcross, BitCast<int>(far_sum) - far_upper);
        team.Add(cell + Layout::kAcross + 1, far_upper - none);
      }
    }
  }

  float value = 0; // in the integers' unit, and less than kGreatestValue in magnitude
};

} // namespace conebeam::cuda

#endif
