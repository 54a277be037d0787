// One thread's work in the kernels that make images: resampled views, and packed layers.
#ifndef HAL_CUDA_ORBITS_IMAGES_CUH
#define HAL_CUDA_ORBITS_IMAGES_CUH

#include "hal/cuda/orbits/arithmetic.cuh"
#include "hal/cuda/orbits/kernels.h"

namespace conebeam::orbits {

// A thread's index along x in the whole grid, and its block's along y and z.
struct Place {
  int x, y, z;
};

ORBITS_INLINE float *CorrectedView(const hal_cuda_resample_parameters &job, int view) {
  return job.corrected +
         int64_t{view} * job.stored.count * cone_hal_corrected_pitch(job.corrections.columns);
}

// Returns the events that are to be counted.
ORBITS_INLINE int CorrectPixel(const hal_cuda_resample_parameters &job, Place place) {
  const int columns = job.corrections.columns, pitch = cone_hal_corrected_pitch(columns);
  if (place.x >= pitch) {
    return 0;
  }
  const int view = job.first_view + place.z, j = job.stored.first + place.y;
  const int i = cone_hal_clamp(place.x - HAL_RESAMPLING_BEFORE, columns);
  const hal_frame frame = {&job.corrections, &job.raw, job.views + view, view};
  int events = 0;
  CorrectedView(job, place.z)[int64_t{place.y} * pitch + place.x] =
      cone_hal_correct(&frame, i, j, &events);
  const hal_range counted = job.raw.counted;
  const bool counts = i == place.x - HAL_RESAMPLING_BEFORE && j >= counted.first &&
                      j < counted.first + counted.count;
  return counts ? events : 0;
}

ORBITS_INLINE void ResampleRun(const hal_cuda_resample_parameters &job, Place place) {
  if (place.x < job.columns) {
    const hal_corrected view = {CorrectedView(job, place.z), job.corrections.columns, job.stored};
    const int64_t first = int64_t{job.first_view + place.z} * job.rows.count * job.columns;
    cone_hal_resample_run(&job.maps[place.z], &view, place.x,
                          cone_hal_resampling_runs(job.rows).first + place.y, job.rows, job.columns,
                          job.resampled + first);
  }
}

// Pixel (i, j) of a layer's band, which is zero beyond it.
ORBITS_INLINE float LayerPixel(const hal_cuda_pack_layers_parameters &job, int layer, int i,
                               int j) {
  const int columns = job.packed.columns, rows = job.packed.rows.count;
  if (i < 0 || i >= columns || j < 0 || j >= rows) {
    return 0;
  }
  const float *row = job.plain + (int64_t{layer} * rows + j) * columns;
  return layer < job.view_count ? row[i] : cone_hal_row_slope(row, columns, i);
}

ORBITS_INLINE float PeakOfRows(const hal_cuda_pack_layers_parameters &job, Place place) {
  float peak = 0;
  ORBITS_UNROLL
  for (int k = 0; k < HAL_CUDA_PACKED_ROWS; ++k) {
    peak =
        fmaxf(peak, fabsf(LayerPixel(job, place.z, place.x, place.y * HAL_CUDA_PACKED_ROWS + k)));
  }
  return peak;
}

// The power of two by which a layer's cells exceed its pixels. It brings the peak just under 1/2,
// since a cell's last number may be 4 kPerFraction times as large.
ORBITS_INLINE float CellScale(float peak) {
  constexpr int kPeakExponent = -1, kBias = 127, kMantissaBits = 23, kWidestShift = 120;
  const int shift = kPeakExponent - (static_cast<int>(Bits(peak) >> kMantissaBits) - kBias + 1);
  return ldexpf(1, shift < kWidestShift ? shift : kWidestShift);
}

ORBITS_INLINE Cell MakeCell(float pixel, float right, float below, float diagonal) {
  const float down = (below - pixel) * kPerFraction;
  return {Halves(pixel, down), Halves(right - pixel, (diagonal - right) * kPerFraction - down)};
}

ORBITS_INLINE void PackRows(const hal_cuda_pack_layers_parameters &job, Place place) {
  const hal_cuda_layers &packed = job.packed;
  const int rows = cone_hal_cuda_layer_rows(packed.rows.count), i = place.x - packed.margin;
  const int first = place.y * HAL_CUDA_PACKED_ROWS;
  if (place.x >= packed.pitch) {
    return;
  }
  const float scale = packed.peak ? CellScale(packed.peaks[place.z]) : 1;
  float pixel = scale * LayerPixel(job, place.z, i, first - 1);
  float right = scale * LayerPixel(job, place.z, i + 1, first - 1);
  for (int row = first; row < first + HAL_CUDA_PACKED_ROWS && row < rows; ++row) {
    const float below = scale * LayerPixel(job, place.z, i, row);
    const float diagonal = scale * LayerPixel(job, place.z, i + 1, row);
    const int64_t element = (int64_t{place.z} * rows + row) * packed.pitch + place.x;
    if (packed.peak) {
      static_cast<Cell *>(packed.data)[element] = MakeCell(pixel, right, below, diagonal);
    } else {
      static_cast<float *>(packed.data)[element] = pixel;
    }
    pixel = below;
    right = diagonal;
  }
}

} // namespace conebeam::orbits

#endif
