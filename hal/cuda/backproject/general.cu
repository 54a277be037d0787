// The kernels that work for any geometry on any device.
#include <float.h>

#include "hal/correct.h"
#include "hal/cuda/backproject/frame.cuh"

namespace {

constexpr hal_cuda_tiling kGeneral = HAL_CUDA_GENERAL_TILING;
using GeneralTile = Tile<kGeneral.tile[0], kGeneral.tile[1], kGeneral.tile[2]>;

// Where a coordinate lies among `count` pixels: between `first` and the next, if those exist.
struct Taps {
  int first;
  float fraction;
  bool exists[2];

  // Clamping gives what misses the detector, a NaN too, all of its weight on a missing pixel.
  __device__ Taps(float coordinate, int origin, int count) {
    const float clamped = fminf(fmaxf(coordinate, -1 - origin), count - origin);
    const int whole = __float2int_rd(clamped);
    first = origin + whole;
    fraction = clamped - whole;
    exists[0] = static_cast<unsigned>(first) < count;
    exists[1] = static_cast<unsigned>(first + 1) < count;
  }
};

// bilinear(u / w, v / w) / w^2
template <class Pixel>
DEVICE_INLINE float weighted_sample(const hal_cuda_layout &filtered, const Pixel *view,
                                    const Frame &frame, float dx, float dy, float dz) {
  const float inverse = reciprocal(frame.w.at(dx, dy, dz));
  const Taps u(frame.u.at(dx, dy, dz) * inverse, frame.column, filtered.columns);
  const Taps v(frame.v.at(dx, dy, dz) * inverse, frame.row, filtered.rows.count);
  float rows[2];
#pragma unroll
  for (int below = 0; below < 2; ++below) {
    const Pixel *pair = view + ((v.first + below) * filtered.pitch + u.first);
    const float left = v.exists[below] && u.exists[0] ? static_cast<float>(__ldg(pair)) : 0;
    const float right = v.exists[below] && u.exists[1] ? static_cast<float>(__ldg(pair + 1)) : 0;
    rows[below] = fmaf(u.fraction, right - left, left);
  }
  return fmaf(v.fraction, rows[1] - rows[0], rows[0]) * fminf(inverse * inverse, FLT_MAX);
}

template <class Pixel>
DEVICE_INLINE void add_views(float (&sums)[GeneralTile::kSlices], const hal_cuda_layout &filtered,
                             const Frame *frames, float dx, float dy) {
  const Pixel *pixels = static_cast<const Pixel *>(filtered.data);
#pragma unroll 1
  for (int view = 0; view < filtered.view_count; ++view, pixels += filtered.view_stride) {
    const Frame frame = frames[view];
#pragma unroll
    for (int z = 0; z < GeneralTile::kSlices; ++z) {
      sums[z] += weighted_sample(filtered, pixels, frame, dx, dy, z - GeneralTile::kHalfZ);
    }
  }
}

DEVICE_INLINE int64_t first_item() {
  return static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
}

DEVICE_INLINE int64_t item_step() {
  return static_cast<int64_t>(gridDim.x) * blockDim.x;
}

DEVICE_INLINE int64_t pixel_count(const hal_cuda_layout &layout) {
  return static_cast<int64_t>(layout.columns) * layout.rows.count * layout.view_count;
}

} // namespace

// voxel += sum over views of bilinear(u / w, v / w) / w^2, with each pixel read from global memory.
extern "C" __global__ void __launch_bounds__(HAL_CUDA_BLOCK_THREADS)
    cone_backproject_general(const __grid_constant__ hal_cuda_backproject_parameters job) {
  __shared__ Frame frames[HAL_CUDA_LAUNCH_VIEWS];
  const GeneralTile tile(job.slab);
  for (int view = threadIdx.x; view < job.filtered.view_count; view += HAL_CUDA_BLOCK_THREADS) {
    frames[view] = make_frame(job.views[view], tile, job.filtered, true);
  }
  __syncthreads();

  const Column<GeneralTile> column;
  float sums[GeneralTile::kSlices] = {};
  if (job.filtered.format == HAL_CUDA_FLOAT32) {
    add_views<float>(sums, job.filtered, frames, column.dx(), column.dy());
  } else {
    add_views<__half>(sums, job.filtered, frames, column.dx(), column.dy());
  }
  const float unscale = 1 / cone_hal_cuda_scale(&job.filtered);
#pragma unroll
  for (int z = 0; z < GeneralTile::kSlices; ++z) {
    add_to_voxel(job.slab, tile.x + column.x, tile.y + column.y, tile.z + z, sums[z] * unscale);
  }
}

// peak = max(peak, |plain|). Floats that are not negative are ordered as their bits are.
extern "C" __global__ void cone_load_peak(const __grid_constant__ hal_cuda_load_parameters job) {
  float peak = 0;
  for (int64_t item = first_item(); item < pixel_count(job.filtered); item += item_step()) {
    peak = fmaxf(peak, fabsf(job.plain[item]));
  }
  atomicMax(reinterpret_cast<int *>(job.filtered.peak), __float_as_int(peak));
}

extern "C" __global__ void cone_load_batch(const __grid_constant__ hal_cuda_load_parameters job) {
  const hal_cuda_layout &filtered = job.filtered;
  const float scale = cone_hal_cuda_scale(&filtered);
  for (int64_t item = first_item(); item < pixel_count(filtered); item += item_step()) {
    const int64_t line = item / filtered.columns;
    cone_hal_cuda_store(&filtered, scale, line / filtered.rows.count, line % filtered.rows.count,
                        item % filtered.columns, job.plain[item]);
  }
}

extern "C" __global__ void cone_mask_field(const __grid_constant__ hal_cuda_mask_parameters job) {
  const hal_slab &slab = job.slab;
  const int64_t voxels = static_cast<int64_t>(slab.size[0]) * slab.size[1] * slab.slices.count;
  for (int64_t item = first_item(); item < voxels; item += item_step()) {
    const int64_t line = item / slab.size[0];
    const int x = item % slab.size[0], y = line % slab.size[1], z = line / slab.size[1];
    if (job.everything || !cone_hal_in_field(&job.field, x, y, slab.slices.first + z)) {
      slab.data[x * slab.stride[0] + y * slab.stride[1] + z * slab.stride[2]] = slab.background;
    }
  }
}
