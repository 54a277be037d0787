// Rectifying, in two passes of 12 taps. A lane keeps one rectified column. The first pass finds it
// in each row of the detector and leaves it in shared memory, and the second runs along it.
#ifndef HAL_CUDA_HIERARCHICAL_RECTIFY_CUH
#define HAL_CUDA_HIERARCHICAL_RECTIFY_CUH

#include "hal/cuda/hierarchical/instructions.cuh"
#include "hal/cuda/hierarchical/kernels.h"

namespace rectify {

constexpr int kTaps = HAL_RECTIFY_TAPS, kRows = HAL_CUDA_RECTIFY_ROWS;
constexpr int kWarps = HAL_CUDA_RECTIFY_THREADS / kWarp;
// The rows of the detector that a block reads, at HAL_MOST_STRETCH and HAL_MOST_SHEAR, and more.
constexpr int kMostRows = 176;

static_assert(HAL_CUDA_RECTIFY_COLUMNS == kWarp);

struct Shared {
  alignas(16) unsigned taps[kTaps / 2][HAL_PHASES];
  float between[kMostRows][kWarp];
};

// `sample(k)` gives the sample under tap k.
template <class Sample>
DEVICE_INLINE float interpolate(const Shared &shared, int steps, const Sample &sample) {
  float sum = 0;
#pragma unroll
  for (int k = 0; k < kTaps / 2; ++k) {
    const float2 taps = __half22float2(as_halves(shared.taps[k][steps & (HAL_PHASES - 1)]));
    sum = fmaf(taps.y, sample(2 * k + 1), fmaf(taps.x, sample(2 * k), sum));
  }
  return sum;
}

// A position as the phases from its first tap, with half a phase added so as to round down.
DEVICE_INLINE double to_steps(double pixel) {
  return (pixel - (kTaps / 2 - 1)) * HAL_PHASES + 0.5;
}

// Fills `count` rows of shared.between, from row `first` of the detector on.
DEVICE_INLINE void along_rows(const hal_cuda_hierarchical_parameters &job,
                              const hal_column_line &line, int first, int count, Shared &shared) {
  const int lane = threadIdx.x % kWarp, columns = job.columns;
  const hal_range band = job.batch.rows;
  const double start = to_steps(line.i[0] + line.i[1] * first);
  const int whole = __double2int_rd(start);
  const float rest = static_cast<float>(start - whole);
  const float step = static_cast<float>(line.i[1] * HAL_PHASES);
  const float *view = job.batch.plain + int64_t{blockIdx.z} * band.count * columns;
#pragma unroll 2
  for (int n = threadIdx.x / kWarp; n < count; n += kWarps) {
    const int row = first + n - band.first;
    const int steps = whole + __float2int_rd(fmaf(step, n, rest)), left = steps >> HAL_PHASE_BITS;
    const float *pixels = view + (row * columns + left);
    float value = 0;
    if (row >= 0 && row < band.count && left > -kTaps && left < columns) {
      if (left >= 0 && left + kTaps <= columns) {
        value = interpolate(shared, steps, [&](int k) { return __ldg(pixels + k); });
      } else {
        value = interpolate(shared, steps, [&](int k) {
          return left + k >= 0 && left + k < columns ? __ldg(pixels + k) : 0.0f;
        });
      }
    }
    shared.between[n][lane] = value;
  }
}

DEVICE_INLINE void run(const hal_cuda_hierarchical_parameters &job, Shared &shared) {
  const int lane = threadIdx.x % kWarp, warp = threadIdx.x / kWarp;
  const int u = blockIdx.x * kWarp + lane, top = blockIdx.y * kRows;
  const hal_range rows = job.batch.rectified_rows;
  const int width = job.hierarchy.size[0], height = min(rows.count - top, kRows);
  const bool has_pixels = height > 0 && u - lane < width;

  // Row top + n has c = 1 + bend n times that of row `top`, and lies at start + step n / c.
  float start = 0, step = 0, bend = 0, gain = 0;
  if (has_pixels) {
    for (int n = threadIdx.x; n < static_cast<int>(sizeof shared.taps / sizeof(uint4));
         n += HAL_CUDA_RECTIFY_THREADS) {
      reinterpret_cast<uint4 *>(shared.taps)[n] =
          __ldg(reinterpret_cast<const uint4 *>(job.taps->rectify) + n);
    }
    const hal_column_line line = cone_hal_column_line(&job.views[blockIdx.z], u);
    const int v = rows.first + top;
    const double inverse = 1 / (line.c[0] + line.c[1] * v);
    const double j = (line.jc[0] + line.jc[1] * v) * inverse;
    step = static_cast<float>((line.jc[1] - j * line.c[1]) * inverse * HAL_PHASES);
    bend = static_cast<float>(line.c[1] * inverse);
    gain = static_cast<float>(inverse * inverse) * cone_hal_cuda_hierarchical_scale(&job);

    const float from = static_cast<float>(to_steps(j));
    const float to = fmaf(step * (height - 1), reciprocal(fmaf(bend, height - 1, 1)), from);
    float least = fminf(from, to), greatest = fmaxf(from, to);
    least = fminf(__shfl_sync(kAllLanes, least, 0), __shfl_sync(kAllLanes, least, kWarp - 1));
    greatest =
        fmaxf(__shfl_sync(kAllLanes, greatest, 0), __shfl_sync(kAllLanes, greatest, kWarp - 1));
    constexpr float kSlack = 4; // phases, for the rounding of those floats
    const int first = __float2int_rd(least - kSlack) >> HAL_PHASE_BITS;
    const int last = __float2int_rd(greatest + kSlack) >> HAL_PHASE_BITS;
    start = static_cast<float>(to_steps(j - first));
    __syncthreads();
    along_rows(job, line, first, min(last - first + kTaps, kMostRows), shared);
    __syncthreads();
  }

  const auto pixel = [&](int n) {
    if (n >= height || u >= width) {
      return 0.0f;
    }
    const float inverse = reciprocal(fmaf(bend, n, 1));
    const int steps = __float2int_rd(fmaf(step * n, inverse, start));
    const float *column =
        &shared.between[max(min(steps >> HAL_PHASE_BITS, kMostRows - kTaps), 0)][lane];
    return interpolate(shared, steps, [&](int k) { return column[k * kWarp]; }) * gain * inverse *
           inverse;
  };
  // Of two neighbouring lanes, one stores both their pixels in the even row, and one in the odd.
  constexpr unsigned kLowHalves = 0x5410, kHighHalvesSwapped = 0x3276;
  const unsigned selector = lane % 2 ? kHighHalvesSwapped : kLowHalves;
  uint16_t *to = job.rectified +
                 cone_hal_cuda_rectified_index(&job, blockIdx.z, u & ~1, top + 2 * warp + lane % 2);
  for (int n = 2 * warp; n < min(job.cells[1] * HAL_CUDA_CELL - top, kRows);
       n += 2 * kWarps, to += 2 * kWarps * HAL_CUDA_CELL * job.cells[0]) {
    const unsigned own = as_bits(__floats2half2_rn(pixel(n), pixel(n + 1)));
    const unsigned word = __byte_perm(own, __shfl_xor_sync(kAllLanes, own, 1), selector);
    if (u < job.cells[0] * HAL_CUDA_CELL) {
      *reinterpret_cast<unsigned *>(to) = word;
    }
  }
}

} // namespace rectify

#endif
