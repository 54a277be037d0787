// The binary16 tile kernel: voxel += weight * (x + y fv), where (x, y) is a cell evaluated at fu.
//
// One word holds a point: v above u, each as 6 bits of pixel and 10 of fraction. One addition moves
// it to another slice, a dot product of its pixels is the cell's address, and its fractions are the
// mantissas of two binary16. Sums stay in binary16 for a few views, and then go into float32.
#ifndef HAL_CUDA_BACKPROJECT_TILE_HALF_CUH
#define HAL_CUDA_BACKPROJECT_TILE_HALF_CUH

#include "hal/cuda/backproject/track.cuh"

template <const hal_cuda_tiling &Tiling> struct HalfKernel {
  using Source = Windows<Tiling>;
  using Shape = typename Source::Shape;
  static constexpr int kPitch = Source::kPitch, kCell = Source::kElement, kSlices = Shape::kSlices;
  static constexpr bool kQuads = Tiling.element == HAL_CUDA_HALF_QUADS;
  static constexpr int kReach = HAL_CUDA_HALF_REACH;
  static constexpr int kRun = HAL_CUDA_HALF_RUN;

  // The bits of a float below 2^-125 are a plain integer. With this as a pixel, bytes 1 and 2 are a
  // coordinate, and byte 0 keeps sums exact until it is cut off. The origin makes that cut round.
  static constexpr float kTiny = 0x1p-131f;
  static constexpr float kTinyOrigin = (kReach + 0.5f / (1 << kFractionBits)) * kTiny;

  __device__ static unsigned make_point(float tiny_u, float tiny_v) {
    return __byte_perm(__float_as_uint(tiny_u), __float_as_uint(tiny_v), 0x6521);
  }

  // What to add to a point to move it by factor * (du, dv).
  __device__ static unsigned make_step(float factor, float du, float dv) {
    constexpr float kShift = kRounder<kFractionBits>;
    return (__float_as_uint(fmaf(factor, dv, kShift)) << 16) +
           fixed_point<kFractionBits>(fmaf(factor, du, kShift));
  }

  // Left to itself, the compiler regroups a run's additions into more of them.
  __device__ static unsigned move(unsigned point, int direction, unsigned step) {
    if (direction != 0) {
      asm("add.u32 %0, %0, %1;" : "+r"(point) : "r"(direction * step));
    }
    return point;
  }

  // The bilinear value at a point, in both halves.
  __device__ static __half2 sample(unsigned point, unsigned corner) {
    // Without the fractions, bytes 1 and 3 are four times the column and the row.
    constexpr unsigned kStrides = (kCell / 4) << 8 | (kPitch / 4) << 24;
    const unsigned address = __dp4a(point & ~kFractions, kStrides, corner);
    if constexpr (kQuads) {
      return evaluate_quad(load_shared<uint2>(address), one_plus_fractions(point));
    } else {
      const __half2 fractions = __hsub2(one_plus_fractions(point), as_halves(kOnes));
      return evaluate_pair(mix(load_shared<__half2>(address), load_shared<__half2>(address + kCell),
                               __low2half2(fractions)),
                           __high2half2(fractions));
    }
  }

  // A run's slices are -4 to 3 from its middle, and each is reached by steps of three and of one.
  // The level path finds the middles to second order in the lean, and has one size of step. The
  // leaning path finds them exactly, with their own steps, and adds the bend, which grows as the
  // square: 10 parts at 3 slices, and 6 more at 4 or 6 fewer at 2.
  template <hal_cuda_path Path>
  __device__ static void add_view(__half2 (&sums)[kSlices / 2], const Track &track,
                                  unsigned origin) {
    constexpr bool kLeans = Path == HAL_CUDA_LEANING;
    const float du = track.du, dv = track.dv, fade = -2 * track.lean * track.weight;
    const unsigned ten_bends = make_step(-10 * track.lean, du, dv);
    const unsigned six_bends = make_step(-6 * track.lean, du, dv);
    const __half2 weights[] = {__floats2half2_rn(track.weight, 0),
                               __floats2half2_rn(0, track.weight)};
    const __half2 fades[] = {__floats2half2_rn(fade, 0), __floats2half2_rn(0, fade)};
    const float u = fmaf(track.u, kTiny, kTinyOrigin), v = fmaf(track.v, kTiny, kTinyOrigin);
#pragma unroll
    for (int first = 0; first < kSlices; first += kRun) {
      const float middle = first + kRun / 2 - Shape::kHalfZ;
      // Coarse voxels would outrun 6 bits, so the origin follows them by whole rows.
      const float row = kQuads ? kRounder<0> : fmaf(middle, dv, track.v + kRounder<0>);
      const float run_v = kQuads ? v : fmaf(kRounder<0> - row, kTiny, v);
      const unsigned corner = origin + fixed_point<0>(row) * kPitch - kReach * (kPitch + kCell);
      const float shrink = kLeans ? reciprocal(fmaf(middle, track.lean, 1)) : 1;
      const float slope = shrink * shrink, tiny_t = middle * kTiny * shrink;
      const unsigned one = make_step(slope, du, dv), three = make_step(3 * slope, du, dv);
      const unsigned point =
          make_point(fmaf(tiny_t, du, u),
                     fmaf(tiny_t, kLeans ? dv : fmaf(middle, -track.lean * dv, dv), run_v));
#pragma unroll
      for (int slice = 0; slice < kRun; ++slice) {
        const int threes = slice / 3 - 1, ones = slice % 3 - 1;
        const unsigned near = move(move(point, threes, three), kLeans * threes * threes, ten_bends);
        const unsigned at = move(move(near, ones, one), kLeans * threes * ones, six_bends);
        const __half2 slices = __float2half2_rn(first + slice - Shape::kHalfZ);
        const __half2 weight =
            kLeans ? __hfma2(fades[slice % 2], slices, weights[slice % 2]) : weights[slice % 2];
        __half2 &sum = sums[(first + slice) / 2];
        sum = __hfma2(sample(at, corner), weight, sum);
      }
    }
  }

  template <hal_cuda_path Path>
  __device__ static void add_views(float (&sums)[kSlices], const Source &windows,
                                   const Column<Shape> &column) {
    __half2 short_sums[kSlices / 2] = {};
    for_each_track(
        windows, column,
        [&](unsigned first) {
          if (first % kSummedViews == 0) {
            carry(short_sums, sums);
          }
        },
        [&](const Track &track, unsigned origin) { add_view<Path>(short_sums, track, origin); });
    carry(short_sums, sums);
  }

  __device__ static void run(const hal_cuda_backproject_parameters &job) {
    const Shape tile(job.slab);
    const Source windows(job, tile, [](const hal_cuda_slopes &slopes) {
      constexpr hal_cuda_element kElement = Tiling.element;
      return cone_hal_cuda_half_path(&slopes, Shape::kHalfZ, kElement);
    });
    const Column<Shape> column;
    float sums[kSlices] = {};
    if (windows.path() == HAL_CUDA_LEANING) {
      add_views<HAL_CUDA_LEANING>(sums, windows, column);
    } else {
      add_views<HAL_CUDA_LEVEL>(sums, windows, column);
    }
    const float unscale = 1 / cone_hal_cuda_scale(&job.filtered);
#pragma unroll
    for (int z = 0; z < kSlices; ++z) {
      add_to_voxel(job.slab, tile.x + column.x, tile.y + column.y, tile.z + z, sums[z] * unscale);
    }
    Direct<Tiling>::add_windowless(job, tile, column);
  }
};

#endif
