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
  static constexpr int kLastAcross = kSide + 1, kLastUp = HAL_CUDA_RAY_SLICES + 1;
};

// A ray's place in cells, across the plane and along z, in fixed point; and its step a plane.
struct Course {
  int across, up, across_step, up_step;
};

// The multiples of a step within a group of planes, kept in registers.
struct GroupSteps {
  int of[kPlaneGroup];

  template <class Team> RAY_INLINE GroupSteps(Team team, int step) : of{0, step} {
    for (int k = 2; k < kPlaneGroup; ++k) {
      of[k] = team.Keep(k * step);
    }
  }
};

// The places have 23 bits of fraction, which are a float's mantissa.
struct FineCourse {
  static constexpr int kFractionBits = 23, kRounding = 0;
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
  RAY_INLINE void March(Team team, const Cell *plane, int groups, Course course) {
    const GroupSteps across(team, course.across_step), up(team, course.up_step);
    const auto fraction = [](int place) {
      return BitCast<float>((place & ((1 << kFractionBits) - 1)) | BitCast<int>(1.0F)) - 1;
    };
    for (; groups > 0; --groups, plane += kPlaneGroup * Layout::kPlane) {
      for (int k = 0; k < kPlaneGroup; ++k) {
        const int p =
            team.AddAndClamp(course.across, across.of[k], Layout::kLastAcross << kFractionBits);
        const int q = team.AddAndClamp(course.up, up.of[k], Layout::kLastUp << kFractionBits);
        const Cell *near = plane + k * Layout::kPlane + (p >> kFractionBits) * Layout::kAcross +
                           (q >> kFractionBits);
        const Cell *far = near + Layout::kAcross;
        const float lower = near[0] + fraction(p) * (far[0] - near[0]);
        const float upper = near[1] + fraction(p) * (far[1] - near[1]);
        sum += lower + fraction(q) * (upper - lower);
      }
      course.across += kPlaneGroup * course.across_step;
      course.up += kPlaneGroup * course.up_step;
    }
  }

  float sum = 0;
};

// Integer sums do not depend on their order, so every run gives the same bits.
struct SpreadIntegers : FineCourse {
  using Cell = int32_t;
  static constexpr bool kSpreads = true;

  template <class Team> RAY_INLINE void Visit(Team team, Cell *cell, float weight) const {
    team.Add(cell, team.Round(weight * static_cast<float>(value)));
  }

  template <class Layout, class Team>
  RAY_INLINE void March(Team team, Cell *plane, int groups, Course course) const {
    // value * fraction, for a value below 2^30
    const auto share = [](int whole, unsigned place) {
      const auto fraction = static_cast<int>(place << (32 - kFractionBits) >> 1);
      return static_cast<int>(int64_t{2 * whole} * fraction >> 32);
    };
    for (; groups > 0; --groups, plane += kPlaneGroup * Layout::kPlane) {
      for (int k = 0; k < kPlaneGroup; ++k) {
        const auto p = static_cast<unsigned>(course.across), q = static_cast<unsigned>(course.up);
        if (p < Layout::kLastAcross << kFractionBits && q < Layout::kLastUp << kFractionBits) {
          Cell *cell = plane + k * Layout::kPlane + (p >> kFractionBits) * Layout::kAcross +
                       (q >> kFractionBits);
          const int far = share(value, p), near = value - far;
          const int near_upper = share(near, q), far_upper = share(far, q);
          team.Add(cell, near - near_upper);
          team.Add(cell + 1, near_upper);
          team.Add(cell + Layout::kAcross, far - far_upper);
          team.Add(cell + Layout::kAcross + 1, far_upper);
        }
        course.across += course.across_step;
        course.up += course.up_step;
      }
    }
  }

  int value = 0;
};

} // namespace conebeam::cuda

#endif
