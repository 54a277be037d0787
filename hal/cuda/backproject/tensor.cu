// The tensor kernel, for upright detectors: those on which a column of voxels keeps its u and w.
//
// A warp takes a patch of 4 x 4 columns. For one slice, let j be the row nearest the shadow of the
// patch's centre, and t a column's distance from that row. While |t| <= 1, exactly
//
//   bilinear = R(P[j]) + t / 2 * R(P[j+1] - P[j-1]) + |t| / 2 * R(P[j+1] - 2 P[j] + P[j-1]),
//
// where R interpolates a row at the column's u. R is a matrix product, of (16 slices x 8 pixels) by
// (8 pixels x 8 columns), whose right factor includes the distance weight. So is t / 2.
#include "hal/cuda/backproject/mma.cuh"

namespace {

constexpr hal_cuda_tiling kTiling = HAL_CUDA_TENSOR_TILING;
using Source = Windows<kTiling>;
using Shape = Source::Shape;

constexpr int kPatch = HAL_CUDA_PATCH_SIDE, kColumns = kPatch * kPatch;
constexpr int kPixels = HAL_CUDA_PATCH_PIXELS, kPitch = Source::kPitch;
constexpr int kGroups = kColumns / 8, kBlocks = Shape::kSlices / 16;

// One word, a position, says where a slice meets the view. Byte 3 is the slice, byte 2 is the row
// j + kRowReach, and the two below are the fraction f of v + 1/2 at the patch's centre. Then t is
// f - 1/2 plus the column's offset from the centre, which is linear in the slice. In the left
// factor of t / 2 each of these bytes is a subnormal binary16, 2^-24 times its value.
constexpr int kRowReach = 128, kFractionBits = 16, kSliceShift = 24;
constexpr float kPerSubnormal = 1 << 24;

struct alignas(16) Start {
  unsigned position, step; // of slice 0, and from one slice to the next
  unsigned corner;         // bytes from the frame's origin to the first pixel, in row -kRowReach
};

// A patch and a view, as half a warp leaves them in shared memory for the whole. Each array is a
// right factor, column by column.
struct Record {
  __half weights[kColumns][kPixels]; // of R
  __half offsets[kColumns][8];       // of t / 2: two for f, two for (slice, 1), and zeros
  __half identity[kColumns][8];
  Start start;
};

static_assert(kTiling.stage_views == kWarp / kColumns);
static_assert(kTiling.scratch_bytes == HAL_CUDA_BLOCK_THREADS / kColumns * sizeof(Record));

// What stays the same for a thread from view to view.
struct Lane {
  int g, q;
  int x, y;               // the first column of its patch, in the tile
  int column;             // the one of the patch that it prepares
  float patch_x, patch_y; // the patch's centre, from the tile's
  float own_x, own_y;     // its column, likewise
  unsigned records;       // its warp's two
  unsigned own_column;    // where its column's weights go
  unsigned own_word;      // its share of the weights in the first record
  unsigned bytes;         // which it takes from a position, as a selector for prmt

  __device__ explicit Lane(unsigned scratch) {
    constexpr int kPatchesAcross = Shape::kWidth / kPatch;
    constexpr unsigned kBytesOfFraction = 0x4041, kSliceAndOne = 0x7443;
    const int warp = threadIdx.x / kWarp, lane = threadIdx.x % kWarp;
    g = pinned(lane / 4);
    q = pinned(lane % 4);
    x = warp % kPatchesAcross * kPatch;
    y = warp / kPatchesAcross * kPatch;
    column = lane % kColumns;
    patch_x = x + kTiling.inset - Shape::kHalfX;
    patch_y = y + kTiling.inset - Shape::kHalfY;
    own_x = x + column % kPatch - Shape::kHalfX;
    own_y = y + column / kPatch - Shape::kHalfY;
    records = pinned(scratch + 2 * warp * sizeof(Record));
    own_column = pinned(records + lane / kColumns * sizeof(Record) + column * kChunk);
    own_word = pinned(records + lane * sizeof(__half2));
    bytes = pinned(q == 0 ? kBytesOfFraction : kSliceAndOne);
  }
};

DEVICE_INLINE void clear_column(unsigned column) {
  store_shared(column, uint4{});
  asm volatile("" ::: "memory"); // stores of other types follow
}

DEVICE_INLINE void prepare_constants(const Lane &lane) {
  const unsigned offsets = lane.own_column + offsetof(Record, offsets);
  const unsigned identity = lane.own_column + offsetof(Record, identity);
  constexpr float kHighByte = kPerSubnormal / 2 / 256;
  clear_column(offsets);
  store_shared(offsets, __floats2half2_rn(kHighByte, kHighByte / 256));
  clear_column(identity);
  store_shared(identity + lane.column % 8 * sizeof(__half), __float2half_rn(1));
}

// `u` counts from the patch's first pixel.
DEVICE_INLINE void prepare_weights(const Lane &lane, float u, float weight) {
  const float rounded_left = __fadd_rd(fminf(fmaxf(u, 0), kPixels - 2), kRounder<0>);
  const float right_weight = (u - (rounded_left - kRounder<0>)) * weight;
  const unsigned left = lane.own_column + fixed_point<0>(rounded_left) * sizeof(__half);
  clear_column(lane.own_column);
  store_shared(left, __float2half_rn(weight - right_weight));
  store_shared(left + sizeof(__half), __float2half_rn(right_weight));
}

DEVICE_INLINE void prepare(const Lane &lane, const Entry &entry) {
  const float inverse = reciprocal(entry.w.at(lane.patch_x, lane.patch_y));
  // The pixel after the middle of the eight is even, so that the first starts a word.
  const float rounded_middle =
      fmaf(entry.u.at(lane.patch_x, lane.patch_y), inverse, 0.5f) + kRounder<-1>;
  const float rounded_dv = fmaf(entry.v.z, inverse, kRounder<kFractionBits>);
  const float dv = rounded_dv - kRounder<kFractionBits>;
  const float v = fmaf(-Shape::kHalfZ, dv, entry.v.at(lane.patch_x, lane.patch_y) * inverse);
  if (lane.column == 0) {
    store_shared(lane.own_column + offsetof(Record, start),
                 Start{__float2uint_rn((v + (kRowReach + 0.5f)) * (1 << kFractionBits)),
                       fixed_point<kFractionBits>(rounded_dv) + (1 << kSliceShift),
                       fixed_point<-1>(rounded_middle) * 4 - kPixels - kRowReach * kPitch});
  }

  const float own_inverse = reciprocal(entry.w.at(lane.own_x, lane.own_y));
  const float first_pixel = rounded_middle - (kRounder<-1> + kPixels / 2);
  prepare_weights(lane, fmaf(entry.u.at(lane.own_x, lane.own_y), own_inverse, -first_pixel),
                  own_inverse * own_inverse);
  const float slope = fmaf(entry.v.z, own_inverse, -dv);
  const float offset = fmaf(entry.v.at(lane.own_x, lane.own_y, -Shape::kHalfZ), own_inverse, -v);
  store_shared(lane.own_column + offsetof(Record, offsets) + sizeof(__half2),
               __floats2half2_rn(slope * (kPerSubnormal / 2), fmaf(offset, 0.5f, -0.25f)));
}

// A lane's share of one slice's row in each left factor.
struct Slice {
  __half2 middle, slope, kink, position;
};

DEVICE_INLINE Slice load_slice(const Lane &lane, unsigned position, unsigned corner) {
  constexpr unsigned kZeroAndOne = 0x3c000000;
  unsigned spread;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(spread) : "r"(position), "r"(kZeroAndOne), "r"(lane.bytes));
  const unsigned row = __dp4a(position, unsigned{kPitch} << kFractionBits, corner);
  const __half2 above = load_shared<__half2>(row - kPitch), middle = load_shared<__half2>(row),
                below = load_shared<__half2>(row + kPitch);
  return {middle, __hsub2(below, above),
          __hfma2(middle, __float2half2_rn(-2), __hadd2(below, above)), as_halves(spread)};
}

// A lane's share of the right factors, for eight columns.
struct Group {
  __half2 weights, offsets, identity;
};

// The formula at the top, for 16 slices of 8 columns.
DEVICE_INLINE void add_block(Sums &sums, const Slice &upper, const Slice &lower,
                             const Group &group) {
  // A product fills an even and an odd register. With t upside down, it is in the other bank from
  // the values that it multiplies.
  const Rows t = multiply({lower.position, upper.position}, group.offsets);
  const Rows slope = multiply({upper.slope, lower.slope}, group.weights);
  const Rows kink = multiply({upper.kink, lower.kink}, group.weights);
  const Rows rest = {__hfma2(__habs2(t.lower), kink.upper, __hmul2(t.lower, slope.upper)),
                     __hfma2(__habs2(t.upper), kink.lower, __hmul2(t.upper, slope.lower))};
  accumulate(sums, {upper.middle, lower.middle}, group.weights, rest, group.identity);
}

// `record` counts bytes from the warp's first.
DEVICE_INLINE void add_view(Sums (&sums)[kBlocks][kGroups], const Lane &lane, unsigned record,
                            unsigned origin) {
  const Start start = load_shared<Start>(lane.records + record + offsetof(Record, start));
  Group groups[kGroups];
#pragma unroll
  for (int group = 0; group < kGroups; ++group) {
    const unsigned word = lane.own_word + record + group * kWarp * sizeof(__half2);
    groups[group] = {load_shared<__half2>(word),
                     load_shared<__half2>(word + offsetof(Record, offsets)),
                     load_shared<__half2>(word + offsetof(Record, identity))};
  }
  const unsigned corner = origin + start.corner + lane.q * sizeof(__half2);
  const unsigned first = start.position + lane.g * start.step;
#pragma unroll
  for (int block = 0; block < kBlocks; ++block) {
    const Slice upper = load_slice(lane, first + 16 * block * start.step, corner);
    const Slice lower = load_slice(lane, first + (16 * block + 8) * start.step, corner);
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      add_block(sums[block][group], upper, lower, groups[group]);
    }
  }
}

} // namespace

extern "C" __global__ void __launch_bounds__(HAL_CUDA_BLOCK_THREADS, 2)
    cone_backproject_tensor(const __grid_constant__ hal_cuda_backproject_parameters job) {
  const Shape tile(job.slab);
  const Source windows(job, tile, [](const hal_cuda_slopes &) { return HAL_CUDA_UPRIGHT; });
  const Lane lane(windows.scratch());
  prepare_constants(lane);
  Sums sums[kBlocks][kGroups] = {};
  windows.for_each(
      [&](int first) {
        __syncwarp(); // all lanes are done with the last records; the stage's barrier shares these
        prepare(lane, windows.entry(first + threadIdx.x % kWarp / kColumns));
      },
      [&](int, int view, unsigned origin) { add_view(sums, lane, view * sizeof(Record), origin); });

  const float unscale = 1 / cone_hal_cuda_scale(&job.filtered);
#pragma unroll
  for (int block = 0; block < kBlocks; ++block) {
#pragma unroll
    for (int index = 0; index < 4 * kGroups; ++index) {
      const int group = index / 4, column = 8 * group + 2 * lane.q + index % 2;
      add_to_voxel(job.slab, tile.x + lane.x + column % kPatch, tile.y + lane.y + column / kPatch,
                   tile.z + 16 * block + index / 2 % 2 * 8 + lane.g,
                   sums[block][group].value[index % 4] * unscale);
    }
  }
}
