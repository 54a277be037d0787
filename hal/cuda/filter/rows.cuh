// Steps 1 to 5 of hal_filter_setup, for a team of threads. Plain C++, so that tests can run it on a
// CPU. A team has Rank, Size, Sync, Load (of read-only data) and Add (atomic).
#ifndef HAL_CUDA_FILTER_ROWS_CUH
#define HAL_CUDA_FILTER_ROWS_CUH

#include "hal/correct.h"
#include "hal/cuda/filter/transform.cuh"

#ifdef __CUDACC__
#define HAL_RARE __device__ __noinline__
#else
#define HAL_RARE inline
#endif

namespace conebeam::cuda {

struct RowPair {
  int view;
  int rows[2]; // on the whole detector; the first is even
};

HAL_TEAM_INLINE bool Holds(hal_range range, int row) {
  return row >= range.first && row < range.first + range.count;
}

HAL_TEAM_INLINE RowPair PairOf(const hal_cuda_ramp_parameters &job, int item) {
  const int even = (job.filtered.rows.first & ~1) + item % job.pair_count * 2;
  return {item / job.pair_count, {even, even + 1}};
}

struct Corrected {
  float value;
  int events;
};

// Kept out of line: it is long, and most pixels need no neighbour.
HAL_RARE Corrected CorrectWithNeighbours(const hal_cuda_ramp_parameters &job, int view, int i,
                                         int j) {
  const hal_frame frame = {&job.corrections, &job.raw, job.views + view, view};
  Corrected pixel = {0, 0};
  pixel.value = cone_hal_correct(&frame, i, j, &pixel.events);
  return pixel;
}

// The weighted pixel of a levelled view. Kept out of line, so that other views do not pay for it.
HAL_RARE Corrected WeighLevelled(const hal_cuda_ramp_parameters &job, int index, int i, int j) {
  const hal_view *view = job.views + index;
  const hal_frame frame = {&job.corrections, &job.raw, view, index};
  Corrected pixel = {0, 0};
  pixel.value = cone_hal_level(&frame, i, j, &pixel.events);
  pixel.value *= cone_hal_view_weight(view, i, j);
  if (job.redundancy) {
    const int columns = job.corrections.columns;
    pixel.value *=
        cone_hal_redundancy(job.redundancy + int64_t{view->redundancy_row} * columns, columns,
                            cone_hal_column_map(view, job.corrections.rows, j), i);
  }
  return pixel;
}

HAL_TEAM_INLINE Corrected Correct(const hal_cuda_ramp_parameters &job, const hal_frame &frame,
                                  int i, int j, float reading) {
  const hal_corrections &c = job.corrections;
  Corrected pixel = {0, 0};
  pixel.value = cone_hal_logarithm(&frame, i, j, reading, &pixel.events);
  if (!cone_hal_usable(pixel.value) || c.outlier_threshold > 0 ||
      (c.repairs && c.repairs[int64_t{j} * c.columns + i].defective)) {
    return CorrectWithNeighbours(job, frame.index, i, j);
  }
  pixel.value = cone_hal_harden(&c, i, j, pixel.value, &pixel.events);
  return pixel;
}

// Calls take(column, weighted value, events) for this thread's share of row j of a view.
template <class Team, class Take>
HAL_TEAM_INLINE void WeighRow(const Team &team, const hal_cuda_ramp_parameters &job, int index,
                              int j, Take take) {
  // Readings are fetched a few at a time, so that the waits for memory overlap.
  constexpr int kAhead = 4;
  const int columns = job.corrections.columns;
  const hal_view view = job.views[index];
  if (view.level_slope != 0) {
    for (int i = team.Rank(); i < columns; i += team.Size()) {
      const Corrected pixel = WeighLevelled(job, index, i, j);
      take(i, pixel.value, pixel.events);
    }
    return;
  }
  const hal_frame frame = {&job.corrections, &job.raw, &view, index};
  const float *redundancy =
      job.redundancy ? job.redundancy + int64_t{view.redundancy_row} * columns : nullptr;
  const hal_column_map map =
      redundancy ? cone_hal_column_map(&view, job.corrections.rows, j) : hal_column_map{0, 1};
  for (int first = team.Rank(); first < columns; first += kAhead * team.Size()) {
    float readings[kAhead];
    float weights[kAhead];
    HAL_UNROLL
    for (int k = 0; k < kAhead; ++k) {
      const int i = first + k * team.Size() < columns ? first + k * team.Size() : first;
      readings[k] = cone_hal_reading(&frame, i, j);
      weights[k] = redundancy ? cone_hal_redundancy(redundancy, columns, map, i) : 1;
    }
    HAL_UNROLL
    for (int k = 0; k < kAhead; ++k) {
      const int i = first + k * team.Size();
      if (i < columns) {
        const Corrected pixel = Correct(job, frame, i, j, readings[k]);
        take(i, pixel.value * (weights[k] * cone_hal_view_weight(&view, i, j)), pixel.events);
      }
    }
  }
}

// The greatest magnitude among this thread's share of an item's weighted pixels.
template <class Team>
HAL_TEAM_INLINE float PeakOfPair(const Team &team, const hal_cuda_ramp_parameters &job, int item) {
  const RowPair pair = PairOf(job, item);
  float peak = 0;
  for (int j = pair.rows[0]; j <= pair.rows[1]; ++j) {
    if (Holds(job.filtered.rows, j)) {
      WeighRow(team, job, pair.view, j, [&](int, float x, int) { peak = fmaxf(peak, fabsf(x)); });
    }
  }
  return peak;
}

// Steps 1 and 2. A row of the pair that is not in the band is zero.
template <class Team>
HAL_TEAM_INLINE void LoadPair(const Team &team, const hal_cuda_ramp_parameters &job,
                              const RowPair &pair, Complex *row) {
  const int raw_end = job.shift + job.corrections.columns;
  const bool whole =
      Holds(job.filtered.rows, pair.rows[0]) && Holds(job.filtered.rows, pair.rows[1]);
  for (int k = team.Rank(); k < job.transform.length; k += team.Size()) {
    if (!whole || k < job.shift || k >= raw_end) {
      row[cone_hal_cuda_spread(k)] = {0, 0};
    }
  }
  if (!whole) {
    team.Sync();
  }
  int replaced = 0;
  int clamped = 0;
  for (int j = pair.rows[0]; j <= pair.rows[1]; ++j) {
    if (Holds(job.filtered.rows, j)) {
      const int counted = Holds(job.raw.counted, j) ? ~0 : 0;
      WeighRow(team, job, pair.view, j, [&](int i, float x, int events) {
        Complex &point = row[cone_hal_cuda_spread(job.shift + i)];
        (j & 1 ? point.im : point.re) = x;
        replaced += (events & counted & HAL_PIXEL_REPLACED) != 0;
        clamped += (events & counted & HAL_PIXEL_CLAMPED) != 0;
      });
    }
  }
  if (replaced || clamped) {
    team.Add(&job.counts->replaced, replaced);
    team.Add(&job.counts->clamped, clamped);
  }
  team.Sync();
}

// Step 3. The extension on the left wraps round to the end of the transform.
template <class Team>
HAL_TEAM_INLINE void Pad(const Team &team, const hal_cuda_ramp_parameters &job, Complex *row) {
  const int last = job.filtered.columns - 1;
  const auto mirror = [&](int to, int pivot, int from, float taper) {
    const Complex p = row[cone_hal_cuda_spread(pivot)];
    const Complex x = row[cone_hal_cuda_spread(from)];
    row[cone_hal_cuda_spread(to)] = {taper * (2 * p.re - x.re), taper * (2 * p.im - x.im)};
  };
  for (int d = team.Rank() + 1; d <= job.padding; d += team.Size()) {
    const float taper = team.Load(job.taper + d - 1);
    mirror(job.transform.length - d, job.pivots[0], d, taper);
    mirror(last + d, job.pivots[1], last - d, taper);
  }
  team.Sync();
}

// Step 3 for rows that go on as an object's would.
template <class Team>
HAL_TEAM_INLINE void Continue(const Team &team, const hal_cuda_ramp_parameters &job, int view,
                              Complex *row) {
  const int last = job.filtered.columns - 1;
  for (int side = 0; side < 2; ++side) {
    const hal_row_end end = job.views[view].ends[side];
    const Complex x = row[cone_hal_cuda_spread(side ? last : 0)];
    for (int d = team.Rank() + 1; d <= job.padding; d += team.Size()) {
      const float taper = team.Load(job.taper + d - 1);
      const hal_continuation by = cone_hal_continuation(&end, d);
      row[cone_hal_cuda_spread(side ? last + d : job.transform.length - d)] = {
          taper * cone_hal_continued(by, x.re), taper * cone_hal_continued(by, x.im)};
    }
  }
  team.Sync();
}

// Steps 1 to 4 for one item. Calls store(view, row of the band, column, value).
template <class Team, class Store>
HAL_TEAM_INLINE void RampPair(const Team &team, const hal_cuda_ramp_parameters &job, int item,
                              Complex *row, Store store) {
  const RowPair pair = PairOf(job, item);
  LoadPair(team, job, pair, row);
  if (job.continues) {
    Continue(team, job, pair.view, row);
  } else if (job.padding) {
    Pad(team, job, row);
  }
  Convolve(team, job.transform, row);
  const hal_range band = job.filtered.rows;
  for (int i = team.Rank(); i < job.filtered.columns; i += team.Size()) {
    const Complex point = row[cone_hal_cuda_spread(i)];
    if (Holds(band, pair.rows[0])) {
      store(pair.view, pair.rows[0] - band.first, i, point.re);
    }
    if (Holds(band, pair.rows[1])) {
      store(pair.view, pair.rows[1] - band.first, i, point.im);
    }
  }
  team.Sync();
}

// Step 5 for one item, by one thread. Rows are taken in blocks, so that each tap that is loaded
// serves several sums. Every sum runs up the detector, whatever the band.
template <class Team, class Store>
HAL_TEAM_INLINE void Smooth(const Team &team, const hal_cuda_smooth_parameters &job, int64_t item,
                            Store store) {
  constexpr int kRows = HAL_CUDA_SMOOTHED_ROWS;
  const hal_range band = job.filtered.rows;
  const int blocks = (band.count + kRows - 1) / kRows;
  const int column = static_cast<int>(item % job.filtered.columns);
  const int block = static_cast<int>(item / job.filtered.columns);
  const int view = block / blocks;
  const int first = band.first + block % blocks * kRows;
  const auto *ramped = static_cast<const float *>(job.ramped.data);
  float sums[kRows] = {};
  for (int lag = -job.radius; lag < job.radius + kRows; lag += kRows) {
    HAL_UNROLL
    for (int m = 0; m < kRows; ++m) {
      const int j = first + lag + m;
      const int64_t at =
          cone_hal_cuda_pixel_index(&job.ramped, view, j - job.ramped.rows.first, column);
      const float value = Holds(job.ramped.rows, j) ? team.Load(ramped + at) : 0;
      HAL_UNROLL
      for (int r = 0; r < kRows; ++r) {
        sums[r] = fmaf(team.Load(job.taps + lag + (m - r)), value, sums[r]);
      }
    }
  }
  HAL_UNROLL
  for (int r = 0; r < kRows; ++r) {
    if (Holds(band, first + r)) {
      store(view, first + r - band.first, column, sums[r]);
    }
  }
}

} // namespace conebeam::cuda

#endif
