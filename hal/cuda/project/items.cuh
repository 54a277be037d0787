// The projector's work on single pixels and voxels. It is plain C++, which the fake driver runs
// too.
#ifndef HAL_CUDA_PROJECT_ITEMS_CUH
#define HAL_CUDA_PROJECT_ITEMS_CUH

#include <cstring>

#include "hal/cuda/project/kernels.h"
#include "hal/rays.h"

#ifdef __CUDACC__
#define RAY_INLINE __device__ __forceinline__
#define RAY_APART __device__ __noinline__
#else
#define RAY_INLINE inline
#define RAY_APART inline
#endif

namespace conebeam::cuda {

using ProjectJob = hal_cuda_project_parameters;

// A tile holds voxels times this, over the peak's power of two. Four of them, and the differences
// of their differences, then fit in binary16.
constexpr float kCellScale = 256;

template <class To, class From> RAY_INLINE To BitCast(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// Orders magnitudes as integers, with infinity and NaN above all others.
RAY_INLINE uint32_t MagnitudeBits(float value) {
  return BitCast<uint32_t>(value) & 0x7fffffffU;
}

// Powers of two: `down` takes the input's peak to below 4, and `up` is its inverse. Integers cannot
// carry a NaN, so `up` is NaN if any input was not finite.
struct PeakScale {
  float down, up;
};

RAY_INLINE PeakScale ScaleOf(uint32_t peak) {
  const uint32_t given = peak >> 23, exponent = given < 1 ? 1 : given > 253 ? 253 : given;
  return {BitCast<float>((254 - exponent) << 23),
          given == 255 ? NAN : BitCast<float>(exponent << 23)};
}

template <class T> struct alignas(16) RowGroup {
  T value[HAL_ROW_GROUP];
};

struct RowGroupPlace {
  int32_t column, row, view; // in the block
  int64_t index;             // in the sums or the loaded pixels
};

RAY_INLINE RowGroupPlace PlaceOfGroup(const ProjectJob &all, int64_t item) {
  const int32_t columns = all.beam.columns, groups = all.pitch / HAL_ROW_GROUP;
  const auto line = static_cast<int32_t>(item / columns);
  const auto column = static_cast<int32_t>(item - int64_t{line} * columns);
  const int32_t row = line % groups * HAL_ROW_GROUP, view = line / groups;
  return {column, row, view, (int64_t{view} * columns + column) * all.pitch + row};
}

// Weights the pixels of a backprojection. Returns the bits of their greatest magnitude.
RAY_INLINE uint32_t LoadGroup(const ProjectJob &all, int64_t item) {
  const RowGroupPlace at = PlaceOfGroup(all, item);
  const hal_block &pixels = all.job.pixels;
  RowGroup<float> group = {};
  uint32_t peak = 0;
  for (int k = 0; k < HAL_ROW_GROUP; ++k) {
    const int32_t row = at.row + k;
    if (row < pixels.size[1]) {
      group.value[k] = *cone_hal_element(&pixels, at.column, row, at.view) *
                       cone_hal_pixel_weight(&all.beam, &all.job.rays[at.view], all.operation,
                                             at.column, pixels.first[1] + row);
      peak = MagnitudeBits(group.value[k]) > peak ? MagnitudeBits(group.value[k]) : peak;
      if (all.operation != CONE_OPERATOR_TRANSPOSE) {
        all.job.loaded[(int64_t{at.view} * pixels.size[1] + row) * pixels.size[0] + at.column] =
            group.value[k];
      }
    }
  }
  if (all.operation == CONE_OPERATOR_TRANSPOSE) {
    *reinterpret_cast<RowGroup<float> *>(all.job.loaded + at.index) = group;
  }
  return peak;
}

// Turns A's integer sums into line integrals.
RAY_INLINE void FinishGroup(const ProjectJob &all, int64_t item) {
  const RowGroupPlace at = PlaceOfGroup(all, item);
  const RowGroup<int32_t> sums = *reinterpret_cast<const RowGroup<int32_t> *>(all.sums + at.index);
  const float up = ScaleOf(*all.peak).up, unit = 1 / (kCellScale * all.gain);
  for (int k = 0; k < HAL_ROW_GROUP; ++k) {
    if (at.row + k < all.beam.rows) {
      const float length = cone_hal_pixel_weight(&all.beam, &all.job.rays[at.view],
                                                 CONE_OPERATOR_FORWARD, at.column, at.row + k);
      float *pixel = cone_hal_element(&all.job.pixels, at.column, at.row + k, at.view);
      *pixel =
          (all.job.overwrite ? 0 : *pixel) + static_cast<float>(sums.value[k]) * unit * length * up;
    }
  }
}

// Adds every view's sample to a run of voxels along z. Only the run's first voxel is projected in
// double, which most GPUs are slow at.
RAY_INLINE void SampleRun(const ProjectJob &all, int64_t item) {
  const hal_block &voxels = all.job.voxels, &pixels = all.job.pixels;
  const auto x = static_cast<int32_t>(item % voxels.size[0]);
  const auto line = static_cast<int32_t>(item / voxels.size[0]);
  const int32_t y = line % voxels.size[1], z = line / voxels.size[1] * HAL_CUDA_SAMPLED_SLICES;
  const hal_range rows = {pixels.first[1], pixels.size[1]};
  const int weighted = all.operation == CONE_OPERATOR_VOXEL;
  float sums[HAL_CUDA_SAMPLED_SLICES] = {};
  for (int32_t view = 0; view < pixels.size[2]; ++view) {
    const hal_rays *rays = &all.job.rays[view];
    const float *loaded = all.job.loaded + int64_t{view} * rows.count * all.beam.columns;
    const hal_sampling sampling = cone_hal_sampling(rays, weighted);
    const hal_spot h =
        cone_hal_homogeneous(rays, voxels.first[0] + x, voxels.first[1] + y, voxels.first[2] + z);
    const double *m = rays->matrix;
    if (all.beam.curved) {
      for (int k = 0; k < HAL_CUDA_SAMPLED_SLICES; ++k) {
        sums[k] +=
            cone_hal_voxel_sample(&all.beam, rays, weighted,
                                  {h.i + k * m[2], h.j + k * m[6], h.t + k * m[10]}, loaded, rows);
      }
      continue;
    }
    const float start[] = {static_cast<float>(h.i), static_cast<float>(h.j),
                           static_cast<float>(h.t)};
    const float step[] = {static_cast<float>(m[2]), static_cast<float>(m[6]),
                          static_cast<float>(m[10])};
    for (int k = 0; k < HAL_CUDA_SAMPLED_SLICES; ++k) {
      const auto steps = static_cast<float>(k);
      const float t = start[2] + steps * step[2], inverse = 1 / t;
      sums[k] += cone_hal_sample_at(&all.beam, sampling, (start[0] + steps * step[0]) * inverse,
                                    (start[1] + steps * step[1]) * inverse, t, loaded, rows);
    }
  }
  for (int k = 0; k < HAL_CUDA_SAMPLED_SLICES; ++k) {
    if (z + k < voxels.size[2]) {
      float *voxel = cone_hal_element(&voxels, x, y, z + k);
      *voxel = (all.job.overwrite ? 0 : *voxel) + sums[k];
    }
  }
}

} // namespace conebeam::cuda

#endif
