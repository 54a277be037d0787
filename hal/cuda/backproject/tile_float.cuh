// The float32 tile kernel: voxel += weight * ((1 - fu) * left + fu * right), where left and right
// are two neighbouring cells, each evaluated at fv.
//
// A coordinate is held between 128 and 256. Byte 2 of the float is then its pixel, which a dot
// product turns into an address, and clearing that byte leaves 128 + the fraction.
#ifndef HAL_CUDA_BACKPROJECT_TILE_FLOAT_CUH
#define HAL_CUDA_BACKPROJECT_TILE_FLOAT_CUH

#include "hal/cuda/backproject/cells.cuh"
#include "hal/cuda/backproject/track.cuh"

// Which terms of a Track are not zero: v's alone, u's too, or all.
enum class Tilt { kNone, kInPlane, kAny };

template <const hal_cuda_tiling &Tiling, Tilt kTilt> struct FloatKernel {
  using Source = Windows<Tiling>;
  using Shape = typename Source::Shape;
  static constexpr int kPitch = Source::kPitch, kCell = Source::kElement;
  static constexpr int kReach = 64; // pixels either side of the origin

  __device__ static float base_plus_fraction(float coordinate) {
    return __uint_as_float(__float_as_uint(coordinate) & 0xff00ffffu);
  }

  // address + the coordinate's pixel * Stride
  template <unsigned Stride> __device__ static unsigned step(unsigned address, float coordinate) {
    constexpr unsigned kLargestByte = 255;
    return Stride <= kLargestByte ? __dp4a(__float_as_uint(coordinate), Stride << 16, address)
                                  : __dp2a_hi(Stride, __float_as_uint(coordinate), address);
  }

  __device__ static void add_view(float (&sums)[Shape::kSlices], const Track &track,
                                  unsigned origin) {
    const unsigned corner = origin - kReach * (kPitch + kCell);
    const float u_centre = track.u + (kFloatBase + kReach);
    const float v_centre = track.v + (kFloatBase + kReach);
#pragma unroll
    for (int z = 0; z < Shape::kSlices; ++z) {
      const float slices = z - Shape::kHalfZ;
      const float shrink = kTilt == Tilt::kAny ? reciprocal(fmaf(slices, track.lean, 1)) : 1;
      const float t = slices * shrink, weight = track.weight * shrink * shrink;
      const float u = kTilt == Tilt::kNone ? u_centre : fmaf(t, track.du, u_centre);
      const float v = fmaf(t, track.dv, v_centre);
      const unsigned address = step<kPitch>(step<kCell>(corner, u), v);
      const float2 left_cell = load_shared<float2>(address);
      const float2 right_cell = load_shared<float2>(address + kCell);
      const float left = fmaf(left_cell.y, base_plus_fraction(v), left_cell.x);
      const float right = fmaf(right_cell.y, base_plus_fraction(v), right_cell.x);
      const float across = base_plus_fraction(u) - kFloatBase;
      if (kTilt == Tilt::kNone) { // the two weights are then the same for the whole column
        sums[z] = fmaf(left, weight - across * weight, fmaf(right, across * weight, sums[z]));
      } else {
        sums[z] = fmaf(fmaf(right - left, across, left), weight, sums[z]);
      }
    }
  }

  __device__ static void run(const hal_cuda_backproject_parameters &job) {
    const Shape tile(job.slab);
    const Source windows(job, tile);
    const Column<Shape> column;
    float sums[Shape::kSlices] = {};
    for_each_track(
        windows, column, [](int) {},
        [&](const Track &track, unsigned origin) { add_view(sums, track, origin); });
#pragma unroll
    for (int z = 0; z < Shape::kSlices; ++z) {
      add_to_voxel(job.slab, tile.x + column.x, tile.y + column.y, tile.z + z, sums[z]);
    }
  }
};

#endif
