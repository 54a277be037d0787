// The float32 tile kernel: voxel += weight * ((1 - fu) * left + fu * right), where left and right
// are two neighbouring cells, each evaluated at fv.
//
// A coordinate is held between 128 and 256. Byte 2 of the float is then its pixel, which a dot
// product turns into an address, and clearing that byte leaves 128 + the fraction.
#ifndef HAL_CUDA_BACKPROJECT_TILE_FLOAT_CUH
#define HAL_CUDA_BACKPROJECT_TILE_FLOAT_CUH

#include "hal/cuda/backproject/cells.cuh"
#include "hal/cuda/backproject/track.cuh"

template <const hal_cuda_tiling &Tiling> struct FloatKernel {
  using Source = Windows<Tiling>;
  using Shape = typename Source::Shape;
  static constexpr int kPitch = Source::kPitch, kCell = Source::kElement;
  static constexpr int kReach = HAL_CUDA_FLOAT_REACH;

  __device__ static float base_plus_fraction(float coordinate) {
    return __uint_as_float(__float_as_uint(coordinate) & 0xff00ffffu);
  }

  // address + the coordinate's pixel * Stride
  template <unsigned Stride> __device__ static unsigned step(unsigned address, float coordinate) {
    constexpr unsigned kLargestByte = 255;
    return Stride <= kLargestByte ? __dp4a(__float_as_uint(coordinate), Stride << 16, address)
                                  : __dp2a_hi(Stride, __float_as_uint(coordinate), address);
  }

  template <hal_cuda_path Path>
  __device__ static void add_view(float (&sums)[Shape::kSlices], const Track &track,
                                  unsigned origin) {
    constexpr bool kLeans = Path == HAL_CUDA_LEANING;
    const float du = kLeans ? track.du * track.w : track.du;
    const float dv = kLeans ? track.dv * track.w : track.dv;
    const unsigned corner = origin - kReach * (kPitch + kCell);
    const float u_centre = track.u + (kFloatBase + kReach);
    const float v_centre = track.v + (kFloatBase + kReach);
#pragma unroll
    for (int z = 0; z < Shape::kSlices; ++z) {
      const float slices = z - Shape::kHalfZ;
      // The leaning path's t is the track's over w, which spares the weight a product.
      const float inverse = reciprocal(fmaf(slices, track.dw, track.w));
      const float t = kLeans ? slices * inverse : slices;
      const float weight = kLeans ? inverse * inverse : track.weight;
      const float u = Path == HAL_CUDA_UPRIGHT ? u_centre : fmaf(t, du, u_centre);
      const float v = fmaf(t, dv, v_centre);
      const unsigned address = Path == HAL_CUDA_UPRIGHT ? step<kPitch>(step<kCell>(corner, u), v)
                                                        : step<kCell>(step<kPitch>(corner, v), u);
      const float2 left_cell = load_shared<float2>(address);
      const float2 right_cell = load_shared<float2>(address + kCell);
      const float left = fmaf(left_cell.y, base_plus_fraction(v), left_cell.x);
      const float right = fmaf(right_cell.y, base_plus_fraction(v), right_cell.x);
      const float across = base_plus_fraction(u) - kFloatBase;
      if (Path == HAL_CUDA_UPRIGHT) { // the two weights are then the same for the whole column
        sums[z] = fmaf(left, weight - across * weight, fmaf(right, across * weight, sums[z]));
      } else {
        sums[z] = fmaf(fmaf(right - left, across, left), weight, sums[z]);
      }
    }
  }

  template <hal_cuda_path Path>
  __device__ static void add_views(float (&sums)[Shape::kSlices], const Source &windows,
                                   const Column<Shape> &column) {
    for_each_track(
        windows, column, [](int) {},
        [&](const Track &track, unsigned origin) { add_view<Path>(sums, track, origin); });
  }

  __device__ static void run(const hal_cuda_backproject_parameters &job) {
    const Shape tile(job.slab);
    const Source windows(job, tile, [](const hal_cuda_slopes &slopes) {
      return cone_hal_cuda_float_path(&slopes, Shape::kHalfZ);
    });
    const Column<Shape> column;
    float sums[Shape::kSlices] = {};
    if (windows.path() == HAL_CUDA_UPRIGHT) {
      add_views<HAL_CUDA_UPRIGHT>(sums, windows, column);
    } else if (windows.path() == HAL_CUDA_LEVEL) {
      add_views<HAL_CUDA_LEVEL>(sums, windows, column);
    } else {
      add_views<HAL_CUDA_LEANING>(sums, windows, column);
    }
#pragma unroll
    for (int z = 0; z < Shape::kSlices; ++z) {
      add_to_voxel(job.slab, tile.x + column.x, tile.y + column.y, tile.z + z, sums[z]);
    }
    Direct<Tiling>::add_windowless(job, tile, column);
  }
};

#endif
