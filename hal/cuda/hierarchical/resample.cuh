// Resampling and spreading. A warp takes 48 samples x 16 rows of a block's window through all views
// of a batch. For each 16 samples it reads a patch of 32 x 32 pixels, and computes
//
//   window = (16 samples x 32 columns) (32 columns x 32 rows) (32 rows x 16 window rows),
//
// whose outer factors hold the taps. It adds that to the six coarse views within reach, which stay
// in registers until the views have passed them. Where the taps reach beyond a patch, which needs
// more than 1.13 pixels a sample, the neighbouring patches follow.
#ifndef HAL_CUDA_HIERARCHICAL_RESAMPLE_CUH
#define HAL_CUDA_HIERARCHICAL_RESAMPLE_CUH

#include "hal/cuda/hierarchical/instructions.cuh"
#include "hal/cuda/hierarchical/kernels.h"

namespace resample {

constexpr int kTaps = HAL_SPACE_TAPS, kPatch = HAL_CUDA_PATCH, kCell = HAL_CUDA_CELL, kTile = 16;
constexpr int kTiles = HAL_CUDA_RESAMPLE_SAMPLES / kTile, kCells = kPatch / kCell;
constexpr int kCellLoads = kCell * kCell / 4; // of four pixels each
constexpr int kPlaceBits = HAL_CUDA_PLACE_BITS, kStepBits = HAL_CUDA_STEP_BITS;
// A place within a patch has the pixel in its top byte, and the phase in the next. One that is so
// far off that it wraps round still meets no pixel of the patch.
constexpr int kPatchBits = 24;
// A warp plans this many visits at once, one in each of as many lanes.
constexpr int kPlanned = 16;

// One view and one set of patches, as a warp meets them. Places are those of the first taps.
struct alignas(16) Visit {
  unsigned u[kTiles], du;
  unsigned v, dv;
  int top, bottom;  // the first pair of rows of the patches, and the last that has any weight
  int left[kTiles]; // of each patch
  int cell;         // the coarse view before this view, counted from the first such
  __half2 shares[HAL_ANGLE_TAPS / 2];
  int patches; // 0 if the view is missed, else 1 + kWider + kTaller as needed
};

constexpr int kWider = 2, kTaller = 4;

struct Shared {
  // As in hal_cuda_taps
  alignas(16) unsigned across[HAL_PHASES][kTaps];
  unsigned along[HAL_PHASES][kTaps];
  Visit visits[HAL_CUDA_RESAMPLE_THREADS / kWarp][kPlanned];
};

// A lane's words of one coarse view: for each tile, two products of 16 samples x 8 rows.
using Window = Rows[kTiles][2];

// A sample's eight taps meet exactly one of the pixels p, p + 8, p + 16 and p + 24 of a patch. So
// one word of the table has all that a lane needs for the series from p and from p + Gap, and masks
// do the rest.
template <int Gap> class Taps {
public:
  // What to add to a sample's place for the constructor.
  static __device__ unsigned from_pixel(int p) {
    return static_cast<unsigned>(kTaps - 1 - p) << kPatchBits;
  }

  __device__ Taps(const unsigned (&table)[HAL_PHASES][kTaps], unsigned place) {
    constexpr unsigned kTapAndPhase = 0x07ff0000,
                       kTheirBytes = sizeof(unsigned) << 24 | sizeof table[0] << 16;
    word_ = *reinterpret_cast<const unsigned *>(reinterpret_cast<const char *>(table) +
                                                __dp4a(place & kTapAndPhase, kTheirBytes, 0U));
    cells_ = __byte_perm(place, place - (Gap << kPatchBits), 0x7733) & 0x00f800f8;
  }

  // The taps for the pixels 8 n further on.
  __device__ __half2 at(int n) const {
    return as_halves(word_ & __heq2_mask(as_halves(cells_), as_halves(n * 0x00080008)));
  }

private:
  unsigned word_, cells_;
};

// The place of the sample `count` steps on.
DEVICE_INLINE int advance(int place, int step, int count) {
  return place + (count * step >> (kStepBits - kPlaceBits));
}

// The last pixel that a tile's taps reach.
DEVICE_INLINE int reach(int place, int step) {
  return (advance(place, step, kTile - 1) >> kPlaceBits) + kTaps - 1;
}

DEVICE_INLINE unsigned in_patch(int place, int start) {
  return static_cast<unsigned>(place - start * (1 << kPlaceBits)) << (kPatchBits - kPlaceBits);
}

// `sample` and `row` are the first of the warp. It leaves the cell alone.
DEVICE_INLINE Visit plan(const hal_cuda_hierarchical_parameters &job, const hal_cuda_sight &sight,
                         int sample, int row) {
  const int width = job.hierarchy.size[0], height = job.cells[1] * kCell - kPatch;
  Visit visit = {};
  const int v = advance(sight.v, sight.dv, row), top = max(v >> kPlaceBits & -2, 0);
  const int bottom = min(reach(v, sight.dv), height - 1);
  int right = 0;
  visit.patches = 1 + (bottom - top >= kPatch ? kTaller : 0);
#pragma unroll
  for (int tile = 0; tile < kTiles; ++tile) {
    const int u = advance(sight.u, sight.du, sample + tile * kTile);
    visit.left[tile] = min(max(u >> kPlaceBits & -kCell, 0), width);
    visit.u[tile] = in_patch(u, visit.left[tile]);
    right = min(reach(u, sight.du), width - 1);
    visit.patches |= right - visit.left[tile] >= kPatch ? kWider : 0;
  }
  if (right < 0 || visit.left[0] == width || bottom < top) {
    visit.patches = 0;
  }
  visit.du = static_cast<unsigned>(sight.du) << (kPatchBits - kStepBits);
  visit.dv = static_cast<unsigned>(sight.dv) << (kPatchBits - kStepBits);
  visit.v = in_patch(v, top);
  visit.top = top / 2;
  visit.bottom = bottom / 2;

  const uint4 angle =
      __ldg(reinterpret_cast<const uint4 *>(job.taps->angle[sight.place % HAL_PHASES]));
  const __half2 weight = __float2half2_rn(sight.weight);
  visit.shares[0] = __hmul2(as_halves(angle.x), weight);
  visit.shares[1] = __hmul2(as_halves(angle.y), weight);
  visit.shares[2] = __hmul2(as_halves(angle.z), weight);
  return visit;
}

DEVICE_INLINE void add_patches(const hal_cuda_hierarchical_parameters &job, const Shared &shared,
                               const uint2 *view, const Visit &visit, int g, int q,
                               Window (&sums)[HAL_ANGLE_TAPS]) {
  // Rows below the bottom have no weight, so their lanes read a row that is needed anyway.
  const int pairs[2] = {visit.top + g, min(visit.top + 8 + g, visit.bottom)};
  uint2 pixels[kTiles][kCells][2];
#pragma unroll
  for (int n = 0; n < 2 * kTiles; ++n) {
    const int tile = n / 2, pair = pairs[n % 2];
    const unsigned row = (pair >> 2) * job.cells[0] * kCellLoads + (pair & 3) * 4 + q;
    const uint2 *from = view + (row + visit.left[tile] * (kCellLoads / kCell));
#pragma unroll
    for (int cell = 0; cell < kCells; ++cell) {
      pixels[tile][cell][n % 2] = __ldg(from + cell * kCellLoads);
    }
  }

  // The first product leaves rows 4 q + {0, 2} and 4 q + {1, 3} of each 16 with this lane.
  __half2 along[2][2][2]; // for each 8 window rows, 16 rows of the patch, and parity
#pragma unroll
  for (int n = 0; n < 4; ++n) {
    const int half = n / 2, parity = n % 2;
    const Taps<2> taps(shared.along,
                       visit.v + (8 * half + g) * visit.dv + Taps<2>::from_pixel(4 * q + parity));
    along[half][0][parity] = taps.at(0);
    along[half][1][parity] = taps.at(2);
  }

#pragma unroll
  for (int tile = 0; tile < kTiles; ++tile) {
    const unsigned place = visit.u[tile] + (g * visit.du + Taps<1>::from_pixel(2 * q));
    const Taps<1> upper(shared.across, place), lower(shared.across, place + 8 * visit.du);
    Rows across[2][2] = {};
#pragma unroll
    for (int cell = 0; cell < kCells; ++cell) {
      const Rows taps = {upper.at(cell), lower.at(cell)};
#pragma unroll
      for (int part = 0; part < 2; ++part) {
        across[part][0] = multiply(taps, as_halves(pixels[tile][cell][part].x), across[part][0]);
        across[part][1] = multiply(taps, as_halves(pixels[tile][cell][part].y), across[part][1]);
      }
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      Rows window = {};
#pragma unroll
      for (int part = 0; part < 2; ++part) {
        window = multiply(across[part][0], along[half][part][0], across[part][1],
                          along[half][part][1], window);
      }
#pragma unroll
      for (int j = 0; j < HAL_ANGLE_TAPS; ++j) {
        const __half2 both = visit.shares[j / 2];
        const __half2 share = j % 2 ? __high2half2(both) : __low2half2(both);
        Rows &sum = sums[j][tile][half];
        sum = {__hfma2(window.upper, share, sum.upper), __hfma2(window.lower, share, sum.lower)};
      }
    }
  }
}

// Moves a visit to the patches to the right or below, as `step` has kWider and kTaller.
DEVICE_INLINE void move_patches(Visit &visit, int step, int width) {
#pragma unroll
  for (int tile = 0; tile < kTiles; ++tile) {
    const int shift = step & kWider ? min(kPatch, width - visit.left[tile]) : 0;
    visit.left[tile] += shift;
    visit.u[tile] -= shift << kPatchBits;
  }
  visit.top += step & kTaller ? kPatch / 2 : 0;
  visit.v -= step & kTaller ? kPatch << kPatchBits : 0;
}

// Stores the oldest coarse view, and moves the others up. A lane holds two rows of one sample, and
// trades with the lane of the neighbouring sample for two samples of one row.
DEVICE_INLINE void retire(unsigned *to, int pitch, int pairs, int g,
                          Window (&sums)[HAL_ANGLE_TAPS]) {
  constexpr unsigned kLowHalves = 0x5410, kHighHalvesSwapped = 0x3276;
#pragma unroll
  for (int n = 0; n < 4 * kTiles; ++n) {
    const Rows &sum = sums[0][n / 4][n % 2];
    const unsigned own = as_bits(n / 2 % 2 ? sum.lower : sum.upper);
    const unsigned word = __byte_perm(own, __shfl_xor_sync(kAllLanes, own, 4),
                                      g % 2 ? kHighHalvesSwapped : kLowHalves);
    if (n / 2 * 4 < pairs) {
      to[n / 2 * 4 * pitch + n % 2 * 8] = word;
    }
  }
#pragma unroll
  for (int n = 0; n < HAL_ANGLE_TAPS * kTiles * 2; ++n) {
    const int j = n / (2 * kTiles), tile = n / 2 % kTiles;
    sums[j][tile][n % 2] = j + 1 < HAL_ANGLE_TAPS ? sums[j + 1][tile][n % 2] : Rows{};
  }
}

// Warps are numbered by their rows, then their samples, then their block, so that those which share
// a multiprocessor also share pixels.
DEVICE_INLINE void run(const hal_cuda_hierarchical_parameters &job, Shared &shared) {
  for (int n = threadIdx.x; n < static_cast<int>(2 * sizeof shared.across / sizeof(uint4));
       n += blockDim.x) {
    reinterpret_cast<uint4 *>(&shared)[n] =
        __ldg(reinterpret_cast<const uint4 *>(job.taps->across) + n);
  }
  __syncthreads();
  const int lane = threadIdx.x % kWarp, g = pinned(lane / 4), q = pinned(lane % 4);
  const int pairs = cone_hal_window_width(job.hierarchy.side) / 2;
  const int parts = (2 * pairs + HAL_CUDA_RESAMPLE_SAMPLES - 1) / HAL_CUDA_RESAMPLE_SAMPLES;
  const int warp = (blockIdx.x * blockDim.x + threadIdx.x) / kWarp;
  const int row = (job.row_tiles.first + warp % job.row_tiles.count) * kTile;
  const int sample = warp / job.row_tiles.count % parts * HAL_CUDA_RESAMPLE_SAMPLES;
  const int block = warp / job.row_tiles.count / parts, views = job.batch.views.count;
  if (block >= job.blocks.count) {
    return;
  }
  const hal_cuda_sight *sights = job.sights + int64_t{block} * views;
  const hal_range range =
      cone_hal_cuda_coarse_range(&job, sights[0].place, sights[views - 1].place);
  unsigned *to = job.coarse +
                 (int64_t{block} * job.most_coarse * pairs + sample / 2 + g / 2) * job.pitch + row +
                 2 * q + g % 2;
  const uint2 *view = reinterpret_cast<const uint2 *>(job.rectified);
  Visit *visits = shared.visits[pinned(threadIdx.x / kWarp)];

  // A view that turns back behind the open coarse views counts as at their start.
  int cell = 0;
  const auto plan_from = [&](int first) {
    hal_cuda_sight sight = sights[min(first + lane % kPlanned, views - 1)];
    sight.place = cone_hal_cuda_place_in(range, sight.place);
    cell = max(__shfl_sync(kAllLanes, cell, kPlanned - 1), sight.place / HAL_PHASES);
#pragma unroll
    for (int distance = 1; distance < kPlanned; distance *= 2) {
      cell = max(cell, __shfl_sync(kAllLanes, cell, max(lane - distance, 0)));
    }
    sight.place = max(sight.place, cell * HAL_PHASES);
    __syncwarp(); // all lanes are done with the last visits
    if (lane < kPlanned) {
      visits[lane] = plan(job, sight, sample, row);
      visits[lane].cell = first + lane < views ? cell : range.count;
    }
    __syncwarp();
  };
  plan_from(0);
  Window sums[HAL_ANGLE_TAPS] = {};
  unsigned k = 0;
  for (int number = 0; number < range.count; ++number, to += pairs * job.pitch) {
    for (Visit visit; (visit = visits[k % kPlanned]).cell == number;) {
      // `step` runs through the subsets of kWider and kTaller that the visit has.
      const int steps = visit.patches & (kWider | kTaller);
      for (int step = 0; visit.patches;) {
        add_patches(job, shared, view, visit, g, q, sums);
        if (step == steps) {
          break;
        }
        step = (step - steps) & steps;
        visit = visits[k % kPlanned];
        move_patches(visit, step, job.hierarchy.size[0]);
      }
      view += job.cells[0] * job.cells[1] * kCellLoads;
      if (++k % kPlanned == 0) {
        plan_from(k);
      }
    }
    retire(to, job.pitch, pairs - sample / 2, g, sums);
  }
}

} // namespace resample

#endif
