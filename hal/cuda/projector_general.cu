// The kernels that work for any geometry on any device.
#include "hal/correct.h"
#include "hal/cuda/projector_frame.cuh"

namespace {

constexpr hal_cuda_tiling kGeneral = HAL_CUDA_GENERAL_TILING;
using GeneralTile = Tile<kGeneral.tile[0], kGeneral.tile[1], kGeneral.tile[2]>;

// bilinear(u / w, v / w) / w^2
DEVICE_INLINE float weighted_sample(const hal_cuda_layout &filtered, int view, const Frame &frame,
                                    float dx, float dy, float dz) {
  const float inverse = reciprocal(frame.w.at(dx, dy, dz));
  const float u = frame.u.at(dx, dy, dz) * inverse, v = frame.v.at(dx, dy, dz) * inverse;
  // Written so that the NaN of a voxel at the source misses the detector too.
  if (!(u > -1 - frame.column && u < filtered.columns - frame.column && v > -1 - frame.row &&
        v < filtered.rows.count - frame.row)) {
    return 0;
  }
  const float left = floorf(u), top = floorf(v);
  const int column = frame.column + static_cast<int>(left), row = frame.row + static_cast<int>(top);
  float rows[2];
  for (int below = 0; below < 2; ++below) {
    const float first = pixel_or_zero(filtered, view, row + below, column);
    rows[below] =
        fmaf(u - left, pixel_or_zero(filtered, view, row + below, column + 1) - first, first);
  }
  return fmaf(v - top, rows[1] - rows[0], rows[0]) * inverse * inverse;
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

  const int x = threadIdx.x % GeneralTile::kWidth, y = threadIdx.x / GeneralTile::kWidth;
  float sums[GeneralTile::kSlices] = {};
  for (int view = 0; view < job.filtered.view_count; ++view) {
    const Frame frame = frames[view];
#pragma unroll
    for (int z = 0; z < GeneralTile::kSlices; ++z) {
      sums[z] += weighted_sample(job.filtered, view, frame, x - GeneralTile::kHalfX,
                                 y - GeneralTile::kHalfY, z - GeneralTile::kHalfZ);
    }
  }
  const float unscale = 1 / cone_hal_cuda_scale(&job.filtered);
#pragma unroll
  for (int z = 0; z < GeneralTile::kSlices; ++z) {
    add_to_voxel(job.slab, tile.x + x, tile.y + y, tile.z + z, sums[z] * unscale);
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
