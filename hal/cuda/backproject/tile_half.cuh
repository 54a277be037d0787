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
  static constexpr int kFractionBits = 10;
  static constexpr int kReach = HAL_CUDA_HALF_REACH;
  static constexpr int kRun = HAL_CUDA_HALF_RUN;
  static constexpr int kSummedViews = 8; // in binary16
  static constexpr unsigned kFractions = 0x03ff03ff, kOnes = 0x3c003c00;

  // The bits of a float below 2^-125 are a plain integer. With this as a pixel, bytes 1 and 2 are a
  // coordinate, and byte 0 keeps sums exact until it is cut off. The origin makes that cut round.
  static constexpr float kTiny = 0x1p-131f;
  static constexpr float kTinyOrigin = (kReach + 0.5f / (1 << kFractionBits)) * kTiny;

  __device__ static unsigned make_point(float tiny_u, float tiny_v) {
    return __byte_perm(__float_as_uint(tiny_u), __float_as_uint(tiny_v), 0x6521);
  }

  // What to add to a point to move it by some slices.
  __device__ static unsigned make_step(const Track &track, float slices) {
    constexpr float kShift = kRounder<kFractionBits>;
    return (__float_as_uint(fmaf(slices, track.dv, kShift)) << 16) +
           fixed_point<kFractionBits>(fmaf(slices, track.du, kShift));
  }

  // Left to itself, the compiler regroups a run's additions into more of them.
  __device__ static unsigned move(unsigned point, int direction, unsigned step) {
    if (direction != 0) {
      asm("add.u32 %0, %0, %1;" : "+r"(point) : "r"(direction * step));
    }
    return point;
  }

  // (1 + fu, 1 + fv), in one instruction.
  __device__ static __half2 one_plus_fractions(unsigned point) {
    unsigned bits;
    asm("lop3.b32 %0, %1, %2, %3, 0xea;" : "=r"(bits) : "r"(point), "r"(kFractions), "r"(kOnes));
    return as_halves(bits);
  }

  // The bilinear value at a point, in both halves.
  __device__ static __half2 sample(unsigned point, unsigned corner) {
    // Without the fractions, bytes 1 and 3 are four times the column and the row.
    constexpr unsigned kStrides = (kCell / 4) << 8 | (kPitch / 4) << 24;
    const unsigned address = __dp4a(point & ~kFractions, kStrides, corner);
    __half2 fractions = one_plus_fractions(point), start, slope;
    if constexpr (kQuads) {
      const uint2 cell = load_shared<uint2>(address);
      start = as_halves(cell.x);
      slope = as_halves(cell.y);
    } else {
      start = load_shared<__half2>(address);
      slope = __hsub2(load_shared<__half2>(address + kCell), start);
      fractions = __hsub2(fractions, as_halves(kOnes));
    }
    const __half2 pair = __hfma2(slope, __low2half2(fractions), start);
    return __hfma2(__high2half2(pair), __high2half2(fractions), __low2half2(pair));
  }

  // The middle of each run is found to second order in the lean. The rest are linear from there.
  __device__ static void add_view(__half2 (&sums)[kSlices / 2], const Track &track,
                                  unsigned origin) {
    const unsigned one = make_step(track, 1), three = make_step(track, 3);
    const __half2 weights[] = {__floats2half2_rn(track.weight, 0),
                               __floats2half2_rn(0, track.weight)};
    // Coarse voxels would outrun 6 bits, so the origin follows them by whole rows a slice.
    const float rounded_dv = kQuads ? kRounder<0> : track.dv + kRounder<0>;
    const float whole_dv = rounded_dv - kRounder<0>;
    const float drift = kQuads ? track.dv : track.dv - whole_dv, bend = -track.lean * track.dv;
    const float u = fmaf(track.u, kTiny, kTinyOrigin);
    const float v = fmaf(kQuads ? track.v : fmaf(whole_dv, 0.5f, track.v), kTiny, kTinyOrigin);
#pragma unroll
    for (int first = 0; first < kSlices; first += kRun) {
      const int middle = first + kRun / 2;
      const float slices = middle - Shape::kHalfZ;
      const unsigned point = make_point(fmaf(slices * kTiny, track.du, u),
                                        fmaf(slices * kTiny, fmaf(slices, bend, drift), v));
      const int rows = kQuads ? 0 : fixed_point<0>(rounded_dv) * (middle - kSlices / 2);
      const unsigned corner = origin + rows * kPitch - kReach * (kPitch + kCell);
#pragma unroll
      for (int slice = 0; slice < kRun; ++slice) {
        const unsigned at = move(move(point, slice / 3 - 1, three), slice % 3 - 1, one);
        __half2 &sum = sums[(first + slice) / 2];
        sum = __hfma2(sample(at, corner), weights[slice % 2], sum);
      }
    }
  }

  __device__ static void carry(__half2 (&short_sums)[kSlices / 2], float (&sums)[kSlices]) {
#pragma unroll
    for (int pair = 0; pair < kSlices / 2; ++pair) {
      sums[2 * pair] += __low2float(short_sums[pair]);
      sums[2 * pair + 1] += __high2float(short_sums[pair]);
      short_sums[pair] = as_halves(0);
    }
  }

  __device__ static void run(const hal_cuda_backproject_parameters &job) {
    const Shape tile(job.slab);
    const Source windows(job, tile);
    const Column<Shape> column;
    float sums[kSlices] = {};
    __half2 short_sums[kSlices / 2] = {};
    for_each_track(
        windows, column,
        [&](unsigned first) {
          if (first % kSummedViews == 0) {
            carry(short_sums, sums);
          }
        },
        [&](const Track &track, unsigned origin) { add_view(short_sums, track, origin); });
    carry(short_sums, sums);
    const float unscale = 1 / cone_hal_cuda_scale(&job.filtered);
#pragma unroll
    for (int z = 0; z < kSlices; ++z) {
      add_to_voxel(job.slab, tile.x + column.x, tile.y + column.y, tile.z + z, sums[z] * unscale);
    }
  }
};

#endif
