// Backprojection of a block's coarse views. A warp takes a patch of 4 x 4 columns through a layer,
// and each row of its matrices is for a run of eight slices.
//
// A coarse view has one row a slice, so the slices of a run meet consecutive rows P[i]. Let t be a
// voxel's distance from its row, and D[i] = P[i + 1] - P[i]. While |t| <= 1, exactly
//
//   bilinear = R(P[i]) + max(t, 0) R(D[i]) - max(-t, 0) R(D[i - 1]),
//
// where R interpolates a row at the column's sample. R is a matrix product, of (16 runs x 8
// samples) by (8 samples x 8 columns), and each R(D) serves two slices. Up to |t| = 2, which steep
// rays need, there are two more terms: max(+-t - 1, 0) R(D[i +- 1] - D[i +- 1 - 1]).
#ifndef HAL_CUDA_HIERARCHICAL_ADD_CUH
#define HAL_CUDA_HIERARCHICAL_ADD_CUH

#include "hal/cuda/hierarchical/instructions.cuh"
#include "hal/cuda/hierarchical/kernels.h"

namespace add {

constexpr int kSide = HAL_CUDA_ADD_SIDE, kPatch = 4, kRun = 8, kGroups = 2;
constexpr int kHalfLayer = HAL_CUDA_LAYER / 2, kPairs = HAL_CUDA_TILE_PAIRS;
constexpr float kMiddle = (kRun - 1) / 2.0f, kHalfPatch = (kPatch - 1) / 2.0f;
// In samples: from a patch's centre to its first sample at the least, and from the tile's centre.
constexpr float kPatchReach = 2.5f, kTileReach = 12.3f;
// A float of this size has no bits after the point.
constexpr float kRounder = 12582912.0f;

// What follows a coarse view's words in shared memory.
struct alignas(16) Entry {
  float across_x, across_y, depth_x, depth_y;
  float centre; // the sample of the block's centre line, among those that were copied
};

static_assert(sizeof(Entry) == HAL_CUDA_ADD_ENTRY_BYTES);

using Sums = float[kRun][kGroups][4];

// What stays the same for a thread from view to view.
struct Lane {
  float x, y;         // its patch's centre, from the block's
  float own_x, own_y; // the first of the two columns whose weights it makes, likewise
  float sample;       // the first of its two, among the patch's eight
  float lean[2];      // slope - curvature z, in the middle of its upper and its lower run
  __half2 leans;
  __half2 dx, dy;   // the columns whose sums it holds in the first group, from the patch's centre
  __half2 identity; // its share of that matrix
  int word;         // of its first sample and its upper run's first row, with no offset
};

DEVICE_INLINE Lane make_lane(const hal_cuda_hierarchical_parameters &job, float tile_x,
                             float tile_y) {
  const int warp = threadIdx.x / kWarp, g = threadIdx.x % kWarp / 4, q = threadIdx.x % 4;
  Lane lane;
  lane.x = tile_x + (warp % (kSide / kPatch) * kPatch - (kSide - kPatch) / 2);
  lane.y = tile_y + (warp / (kSide / kPatch) * kPatch - (kSide - kPatch) / 2);
  lane.own_x = lane.x + (g % kPatch - kHalfPatch);
  lane.own_y = lane.y + (g / kPatch - kHalfPatch);
  lane.sample = 2 * q;
  for (int half = 0; half < 2; ++half) {
    const double z = job.layer + half * kHalfLayer + g * kRun + static_cast<double>(kMiddle);
    lane.lean[half] = static_cast<float>(job.hierarchy.slope - job.hierarchy.curvature * z);
  }
  lane.leans = __floats2half2_rn(lane.lean[0], lane.lean[1]);
  lane.dx = __floats2half2_rn(q % 2 * 2 - kHalfPatch, q % 2 * 2 + 1 - kHalfPatch);
  lane.dy = __float2half2_rn(q / 2 - kHalfPatch);
  lane.identity = __floats2half2_rn(2 * q == g, 2 * q + 1 == g);
  lane.word = q * job.pitch + job.apron + g * kRun;
  return lane;
}

DEVICE_INLINE int rounded_integer(float rounded) {
  return __float_as_int(rounded) - __float_as_int(kRounder);
}

// How a lane's voxels meet one view.
struct Meeting {
  const __half2 *rows[2];   // P[0] of each run
  __half2 weights[kGroups]; // the right factor of R
  Rows middle[kGroups];     // t in the middle of each run
  __half2 drift[kGroups];   // and its change from slice to slice
};

DEVICE_INLINE Meeting meet(const Lane &lane, const Entry &entry, const __half2 *words, int pitch,
                           float curvature) {
  Meeting meeting;
  const float depth = fmaf(entry.depth_x, lane.x, entry.depth_y * lane.y);
  const float m = reciprocal(fmaf(curvature, depth, 1));
  const float sample = fmaf(fmaf(entry.across_x, lane.x, entry.across_y * lane.y), m, entry.centre);
  const float pair = fmaf(sample, 0.5f, -0.5f * kPatchReach - 0.5f) + kRounder;
  const float centre = fmaf(pair - kRounder, -2, entry.centre - lane.sample);
  words += rounded_integer(pair) * pitch + lane.word;

  // A column is shifted by lean * rise rows.
  const float rise = depth * m;
  float rest[2];
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const float shift = fmaf(lane.lean[half], rise, static_cast<float>(HAL_CENTRE_PHASE));
    const float row = shift + kRounder;
    rest[half] = shift - (row - kRounder);
    meeting.rows[half] = words + rounded_integer(row) + half * kHalfLayer;
  }
  const __half2 rests = __floats2half2_rn(rest[0], rest[1]);
  const __half2 gradient = __floats2half2_rn(entry.depth_x * m * m, entry.depth_y * m * m);
  const __half2 drifts = __floats2half2_rn(-curvature, -curvature * rise);
  __half2 linear =
      __hfma2(__low2half2(gradient), lane.dx, __hmul2(__high2half2(gradient), lane.dy));
  float own_depth = fmaf(entry.depth_x, lane.own_x, entry.depth_y * lane.own_y);
  float own_across = fmaf(entry.across_x, lane.own_x, entry.across_y * lane.own_y);
#pragma unroll
  for (int group = 0; group < kGroups; ++group) {
    // How much more its columns rise than the patch's centre, to the second order.
    const __half2 more = __hfma2(__hmul2(linear, __low2half2(drifts)), linear, linear);
    meeting.middle[group] = {__hfma2(more, __low2half2(lane.leans), __low2half2(rests)),
                             __hfma2(more, __high2half2(lane.leans), __high2half2(rests))};
    meeting.drift[group] = __hfma2(more, __low2half2(drifts), __high2half2(drifts));
    const float own_m = reciprocal(fmaf(curvature, own_depth, 1));
    const float distance = fmaf(own_across, own_m, centre);
    const __half2 weight = __float2half2_rn(own_m * own_m);
    meeting.weights[group] =
        positive_part(__habs2(__floats2half2_rn(distance, distance - 1)), __hneg2(weight), weight);
    // The second group lies two columns further along y.
    linear = __hfma2(__high2half2(gradient), __float2half2_rn(2), linear);
    own_depth = fmaf(entry.depth_y, 2, own_depth);
    own_across = fmaf(entry.across_y, 2, own_across);
  }
  return meeting;
}

DEVICE_INLINE Rows load_row(const Meeting &meeting, int row) {
  return {meeting.rows[0][row], meeting.rows[1][row]};
}

DEVICE_INLINE Rows minus(Rows a, Rows b) {
  return {__hsub2(a.upper, b.upper), __hsub2(a.lower, b.lower)};
}

// max(t, 0) ahead - max(-t, 0) behind, for slice i of a run. Choosing by the sign leaves half of
// the work to the integer unit, which is otherwise idle.
DEVICE_INLINE __half2 between_rows(__half2 middle, __half2 drift, int i, __half2 ahead,
                                   __half2 behind) {
  const __half2 t = __hfma2(drift, __float2half2_rn(i - kMiddle), middle);
  return __hmul2(t, by_sign(t, behind, ahead));
}

DEVICE_INLINE void add_near_rows(const Lane &lane, const Meeting &meeting, Sums &sums) {
  Rows row = load_row(meeting, 0), behind[kGroups];
  const Rows first_step = minus(row, load_row(meeting, -1));
#pragma unroll
  for (int group = 0; group < kGroups; ++group) {
    behind[group] = multiply(first_step, meeting.weights[group], {});
  }
#pragma unroll
  for (int i = 0; i < kRun; ++i) {
    const Rows next = load_row(meeting, i + 1), step = minus(next, row);
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      const Rows ahead = multiply(step, meeting.weights[group], {}), &t = meeting.middle[group];
      const Rows rest = {
          between_rows(t.upper, meeting.drift[group], i, ahead.upper, behind[group].upper),
          between_rows(t.lower, meeting.drift[group], i, ahead.lower, behind[group].lower)};
      accumulate(sums[i][group], row, meeting.weights[group], rest, lane.identity);
      behind[group] = ahead;
    }
    row = next;
  }
}

DEVICE_INLINE bool needs_far_rows(const Meeting &meeting) {
  __half2 excess = {};
#pragma unroll
  for (int group = 0; group < kGroups; ++group) {
    const __half2 room =
        __hfma2(__habs2(meeting.drift[group]), __float2half2_rn(kMiddle), __float2half2_rn(-1));
    const __half2 one = __float2half2_rn(1);
    excess = as_halves(as_bits(excess) |
                       as_bits(positive_part(__habs2(meeting.middle[group].upper), one, room)) |
                       as_bits(positive_part(__habs2(meeting.middle[group].lower), one, room)));
  }
  return __any_sync(kAllLanes, as_bits(excess) & 0x7fff7fff);
}

// `side` is -1 or +1.
DEVICE_INLINE void add_far_rows(const Lane &lane, const Meeting &meeting, int side, Sums &sums) {
  const __half2 sign = __float2half2_rn(side), minus_one = __float2half2_rn(-1);
  Rows row = load_row(meeting, side), step = minus(row, load_row(meeting, side - 1));
#pragma unroll
  for (int i = 0; i < kRun; ++i) {
    const Rows next = load_row(meeting, side + i + 1), next_step = minus(next, row);
    const Rows kink = minus(next_step, step);
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      const Rows value = multiply(kink, meeting.weights[group], {});
      const auto share = [&](__half2 middle) {
        return positive_part(__hfma2(meeting.drift[group], __float2half2_rn(i - kMiddle), middle),
                             sign, minus_one);
      };
      accumulate(sums[i][group],
                 {__hmul2(share(meeting.middle[group].upper), value.upper),
                  __hmul2(share(meeting.middle[group].lower), value.lower)},
                 lane.identity);
    }
    row = next;
    step = next_step;
  }
}

// Adds the sums to the slab, 32 slices at a time. They pass through shared memory, so that a warp
// writes whole rows of the tile. Only one thread adds to a voxel, so the atomic form changes no
// bits; it spares the wait for the old value.
DEVICE_INLINE void write_sums(const hal_cuda_hierarchical_parameters &job, int x, int y,
                              const Sums &sums) {
  constexpr int kArea = kSide * kSide, kPitch = kArea + 4, kSlices = 32;
  const int warp = threadIdx.x / kWarp, g = threadIdx.x % kWarp / 4, q = threadIdx.x % 4;
  float *shared = reinterpret_cast<float *>(shared_chunks());
  float *own =
      shared + g * kPitch + (warp / 4 * kPatch + q / 2) * kSide + warp % 4 * kPatch + q % 2 * 2;
  const hal_slab &slab = job.slab;
  const float unscale = 1 / cone_hal_cuda_hierarchical_scale(&job);
  x += threadIdx.x % kSide;
  y += threadIdx.x % kArea / kSide;
  float *column = slab.data + x * slab.stride[0] + y * slab.stride[1];
#pragma unroll
  for (int part = 0; part < HAL_CUDA_LAYER / kSlices; ++part) {
    const int half = part / 2, first = part % 2 * 4;
    __syncthreads();
#pragma unroll
    for (int n = 0; n < 4 * kGroups; ++n) {
      const float *pair = sums[first + n / kGroups][n % kGroups] + 2 * half;
      *reinterpret_cast<float2 *>(own + n / kGroups * 8 * kPitch +
                                  n % kGroups * 2 * kSide) = {pair[0], pair[1]};
    }
    __syncthreads();
    if (x >= slab.size[0] || y >= slab.size[1]) {
      continue;
    }
#pragma unroll 4
    for (int n = threadIdx.x / kArea; n < kSlices; n += HAL_CUDA_ADD_THREADS / kArea) {
      const int slice =
          job.layer + half * kHalfLayer + n % 8 * kRun + first + n / 8 - slab.slices.first;
      const float sum = shared[n * kPitch + threadIdx.x % kArea] * unscale;
      if (slice >= 0 && slice < slab.slices.count) {
        if (slab.overwrite) {
          column[slice * slab.stride[2]] = slab.background + sum;
        } else {
          atomicAdd(column + slice * slab.stride[2], sum);
        }
      }
    }
  }
}

// Block (a, b, c) takes tile (a, b) of block c of the launch. It works on one stage of coarse views
// while the next arrives; a quarter of its threads copies each view.
DEVICE_INLINE void run(const hal_cuda_hierarchical_parameters &job) {
  const hal_hierarchy &h = job.hierarchy;
  const int block = blockIdx.z, number = job.blocks.first + block;
  const int x = number % h.blocks[0] * h.side + blockIdx.x * kSide;
  const int y = number / h.blocks[0] * h.side + blockIdx.y * kSide;
  if (x >= job.slab.size[0] || y >= job.slab.size[1]) {
    return;
  }
  const float tile_x = static_cast<int>(blockIdx.x) * kSide + (kSide - h.side) / 2;
  const float tile_y = static_cast<int>(blockIdx.y) * kSide + (kSide - h.side) / 2;
  const float curvature = static_cast<float>(h.curvature);
  const float centre = static_cast<float>(cone_hal_window_centre(h.side));
  const hal_cuda_sight *sights = job.sights + int64_t{block} * job.batch.views.count;
  const int count =
      cone_hal_cuda_coarse_range(&job, sights[0].place, sights[job.batch.views.count - 1].place)
          .count;
  const int pairs = cone_hal_window_width(h.side) / 2, pitch = job.pitch, views = job.stage_views;
  const int chunks = kPairs * pitch / 4, slot_chunks = chunks + sizeof(Entry) / sizeof(uint4);

  constexpr int kCopiers = HAL_CUDA_ADD_THREADS / HAL_CUDA_STAGE_VIEWS, kCopies = 5;
  const int own_view = threadIdx.x / kCopiers, rank = threadIdx.x % kCopiers;
  const auto geometry_of = [&](int first) {
    return __ldg(reinterpret_cast<const float4 *>(job.coarse_views) +
                 (int64_t{block} * job.most_coarse + min(first + own_view, count - 1)));
  };
  float4 geometry = geometry_of(0);
  const auto start_stage = [&](int first, int stage) {
    if (own_view >= views || first + own_view >= count) {
      return;
    }
    const float m = reciprocal(fmaf(curvature, fmaf(geometry.z, tile_x, geometry.w * tile_y), 1));
    const float sample = fmaf(fmaf(geometry.x, tile_x, geometry.y * tile_y), m, centre);
    const int pair = 2 * __float2int_rd((sample - kTileReach) / 4); // even, for the alignment
    const uint4 *from = reinterpret_cast<const uint4 *>(
        job.coarse +
        ((int64_t{block} * job.most_coarse + first + own_view) * pairs + pair) * pitch);
    uint4 *to = shared_chunks() + (stage * views + own_view) * slot_chunks;
#pragma unroll 1
    for (int first_chunk = rank; first_chunk < chunks; first_chunk += kCopies * kCopiers) {
#pragma unroll
      for (int n = 0; n < kCopies; ++n) {
        if (first_chunk + n * kCopiers < chunks) {
          start_copy(to + first_chunk + n * kCopiers, from + first_chunk + n * kCopiers);
        }
      }
    }
    if (rank == 0) {
      *reinterpret_cast<Entry *>(to + chunks) = {geometry.x, geometry.y, geometry.z, geometry.w,
                                                 centre - 2 * pair};
    }
    geometry = geometry_of(first + views);
  };

  const Lane lane = make_lane(job, tile_x, tile_y);
  Sums sums = {};
  start_stage(0, 0);
  for (int first = 0, stage = 0; first < count; first += views, stage ^= 1) {
    finish_copies();
    __syncthreads();
    start_stage(first + views, stage ^ 1);
    const uint4 *slot = shared_chunks() + stage * views * slot_chunks;
#pragma unroll 1
    for (int left = min(count - first, views); left > 0; --left, slot += slot_chunks) {
      const Meeting meeting = meet(lane, *reinterpret_cast<const Entry *>(slot + chunks),
                                   reinterpret_cast<const __half2 *>(slot), pitch, curvature);
      add_near_rows(lane, meeting, sums);
      if (needs_far_rows(meeting)) {
#pragma unroll 1
        for (int side = -1; side <= 1; side += 2) {
          add_far_rows(lane, meeting, side, sums);
        }
      }
    }
  }
  write_sums(job, x, y, sums);
}

} // namespace add

#endif
