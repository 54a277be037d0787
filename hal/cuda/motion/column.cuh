// One thread's share of motion-compensated backprojection. It is plain C++, so that the fake driver
// runs the same code.
//
//   voxel p += sum over views of bilinear(u / w, v / w) / w^2,   (u, v, w) = matrix * (p + d(p))
//
// The views come in the order of their frames. A thread holds its voxels' positions at one frame
// and their ways to the next in registers, so a view costs no look-up in the field.
#ifndef HAL_CUDA_MOTION_COLUMN_CUH
#define HAL_CUDA_MOTION_COLUMN_CUH

#include <cstring>

#include "hal/cuda/motion/kernels.h"

#ifdef __CUDACC__
#define MOTION_UNROLL _Pragma("unroll")
#define MOTION_NO_UNROLL _Pragma("unroll 1")
#else
#define MOTION_UNROLL
#define MOTION_NO_UNROLL
#endif

namespace conebeam::cuda::motion {

// Adding this to a small float leaves a whole number in the sum's last bits.
constexpr float kRounder = 12582912.0F;
constexpr uint32_t kRounderBits = 0x4b400000;

// A view as a tile sees it. A point of the tile projects to (u / w, v / w) from a pixel near the
// tile's shadow, which keeps the numbers small enough for float on a detector of any size.
struct alignas(16) Entry {
  float u[4], v[4], w[4];
  float column, row; // that pixel, counted from the one before the band's first, plus kRounder
  float blend;       // negative if the tile misses the view
  uint32_t frame_and_view; // frame * HAL_MOTION_VIEWS + view
};

HAL_INLINE int32_t FrameOf(const Entry &entry) {
  return static_cast<int32_t>(entry.frame_and_view / HAL_MOTION_VIEWS);
}

struct Tile {
  int32_t x, y, z; // its first voxel
};

// Tiles are anchored to the whole volume, so slabs do not change rounding.
template <int Slices> HAL_INLINE Tile TileOf(const hal_slab &slab, int a, int b, int c) {
  return {a * HAL_CUDA_MOTION_SIDE, b * HAL_CUDA_MOTION_SIDE,
          (slab.slices.first / Slices + c) * Slices};
}

// Makes a row of the matrix relative to the tile and to a pixel below `count`, which it returns.
HAL_INLINE int32_t MakeRelative(const double *row, const double *w_row, const Tile &tile,
                                int32_t count, float (&relative)[4]) {
  const double at = row[0] * tile.x + row[1] * tile.y + row[2] * tile.z + row[3];
  const double w = w_row[0] * tile.x + w_row[1] * tile.y + w_row[2] * tile.z + w_row[3];
  const float quotient = static_cast<float>(at) / static_cast<float>(w);
  const auto pixel = static_cast<int32_t>(fminf(fmaxf(quotient, 0), static_cast<float>(count)));
  MOTION_UNROLL
  for (int k = 0; k < 3; ++k) {
    relative[k] = static_cast<float>(row[k] - pixel * w_row[k]);
  }
  relative[3] = static_cast<float>(at - pixel * w);
  return pixel;
}

template <int Slices>
HAL_INLINE Entry MakeEntry(const hal_cuda_motion_parameters &job, const Tile &tile, int rank) {
  const hal_cuda_layout &filtered = job.filtered;
  const hal_view &view = job.views[job.order[rank]];
  const double *w_row = view.matrix + 8;
  Entry entry;
  const int32_t column = MakeRelative(view.matrix, w_row, tile, filtered.columns, entry.u);
  const int32_t row = MakeRelative(view.matrix + 4, w_row, tile, filtered.detector_rows, entry.v);
  MakeRelative(w_row, w_row, tile, 0, entry.w);
  entry.column = kRounder + static_cast<float>(column + 1);
  entry.row = kRounder + static_cast<float>(row - filtered.rows.first + 1);
  const int32_t size[3] = {HAL_CUDA_MOTION_SIDE, HAL_CUDA_MOTION_SIDE, Slices};
  const bool misses =
      cone_hal_motion_misses(&job.motion, size, entry.u, entry.w, column, filtered.columns) ||
      cone_hal_motion_misses(&job.motion, size, entry.v, entry.w, row - filtered.rows.first,
                             filtered.rows.count);
  entry.blend = misses ? -1 : view.motion_blend;
  entry.frame_and_view = view.motion_frame * HAL_MOTION_VIEWS + job.order[rank];
  return entry;
}

// The constant keeps the result finite for a voxel in the plane of the source, and no other w
// feels it.
HAL_INLINE float Reciprocal(float w) {
  w += 1e-25F;
#ifdef __CUDA_ARCH__
  float result;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(w));
  return result;
#else
  return 1 / w;
#endif
}

struct Pixel {
  uint32_t index; // counted from the pixel before the first
  float share;    // of the next one
};

// The pixel before origin + numerator * reciprocal. One that is off either end of the `count`
// pixels becomes the first of the two zeros after them.
HAL_INLINE Pixel Locate(float numerator, float reciprocal, float origin, uint32_t count) {
#ifdef __CUDA_ARCH__
  const float floored = __fmaf_rd(numerator, reciprocal, origin);
  const uint32_t bits = __float_as_uint(floored);
#else
  const auto floored = static_cast<float>(floor(double{numerator} * reciprocal) + origin);
  uint32_t bits = 0;
  std::memcpy(&bits, &floored, sizeof bits);
#endif
  const uint32_t index = bits - kRounderBits;
  return {index < count + 1 ? index : count + 1, fmaf(numerator, reciprocal, origin - floored)};
}

HAL_INLINE float Load(const float *pixel) {
#ifdef __CUDA_ARCH__
  return __ldg(pixel);
#else
  return *pixel;
#endif
}

HAL_INLINE float Between(float from, float to, float share) {
  return fmaf(to - from, share, from);
}

HAL_INLINE float Evaluate(const float (&row)[4], const float (&point)[3]) {
  return fmaf(row[0], point[0], fmaf(row[1], point[1], fmaf(row[2], point[2], row[3])));
}

// A thread's voxels.
template <int Slices> struct Column {
  int32_t x, y;     // in the tile
  uint32_t reached; // bit k: the field reaches voxel k
  float index[3];   // of voxel 0 in the field
  float from[Slices][3], way[Slices][3];
  float sums[Slices];
};

// A warp takes a patch of 8 x 4 columns, whose pixels lie in few lines of the cache.
template <int Slices>
HAL_INLINE Column<Slices> MakeColumn(const hal_motion &motion, const Tile &tile, unsigned thread) {
  constexpr unsigned kWarp = 32, kPatchX = 8, kAcross = HAL_CUDA_MOTION_SIDE / kPatchX;
  const unsigned warp = thread / kWarp, lane = thread % kWarp;
  Column<Slices> column = {};
  column.x = static_cast<int32_t>(warp % kAcross * kPatchX + lane % kPatchX);
  column.y = static_cast<int32_t>(warp / kAcross * (kWarp / kPatchX) + lane / kPatchX);
  const int32_t x = tile.x + column.x, y = tile.y + column.y;
  MOTION_UNROLL
  for (int k = 0; k < Slices; ++k) {
    column.reached |= cone_hal_motion_reaches(&motion, x, y, tile.z + k) << k;
  }
  MOTION_UNROLL
  for (int axis = 0; axis < 3; ++axis) {
    column.index[axis] = static_cast<float>(cone_hal_motion_index(&motion, axis, x, y, tile.z));
  }
  return column;
}

// Moves the voxels to the end of their ways, and gives them new ways to where `frame` has them.
template <int Slices>
HAL_INLINE void MoveOn(const hal_motion &motion, int32_t frame, Column<Slices> &column) {
  // The places are the same in every frame. Adding a zero that seems to depend on the frame stops
  // the compiler from keeping them all in registers, which the loop over the views needs.
  MOTION_UNROLL
  for (float &index : column.index) {
    index = fmaf(0, static_cast<float>(frame), index);
  }
  MOTION_UNROLL
  for (int k = 0; k < Slices; ++k) {
    float index[3];
    MOTION_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      index[axis] = fmaf(static_cast<float>(motion.to_field[4 * axis + 2]), static_cast<float>(k),
                         column.index[axis]);
    }
    const hal_motion_place place = cone_hal_motion_place(&motion, index);
    const hal_displacement moved = cone_hal_motion_sample(&motion, frame, &place);
    const float rest[3] = {static_cast<float>(column.x), static_cast<float>(column.y),
                           static_cast<float>(k)};
    const float moves = column.reached >> k & 1 ? 1 : 0;
    MOTION_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      column.from[k][axis] += column.way[k][axis];
      column.way[k][axis] = fmaf(moves, moved.along[axis], rest[axis]) - column.from[k][axis];
    }
  }
}

template <int Slices>
HAL_INLINE void AddView(const hal_cuda_layout &filtered, const Entry &entry,
                        Column<Slices> &column) {
  const float *lower = static_cast<const float *>(filtered.data) - 1 +
                       entry.frame_and_view % HAL_MOTION_VIEWS * filtered.view_stride;
  const float *upper = lower - filtered.pitch;
#ifdef __CUDA_ARCH__
  // Left to itself, the compiler makes each address anew from the parts, in 64-bit arithmetic.
  asm("" : "+l"(upper), "+l"(lower));
#endif
  MOTION_UNROLL
  for (int k = 0; k < Slices; ++k) {
    const float point[3] = {fmaf(entry.blend, column.way[k][0], column.from[k][0]),
                            fmaf(entry.blend, column.way[k][1], column.from[k][1]),
                            fmaf(entry.blend, column.way[k][2], column.from[k][2])};
    const float reciprocal = Reciprocal(Evaluate(entry.w, point));
    const Pixel i = Locate(Evaluate(entry.u, point), reciprocal, entry.column, filtered.columns);
    const Pixel j = Locate(Evaluate(entry.v, point), reciprocal, entry.row, filtered.rows.count);
    const uint32_t offset = j.index * filtered.pitch + i.index;
    const float value =
        Between(Between(Load(upper + offset), Load(upper + offset + 1), i.share),
                Between(Load(lower + offset), Load(lower + offset + 1), i.share), j.share);
    column.sums[k] = fmaf(value * reciprocal, reciprocal, column.sums[k]);
  }
}

// `entries` are those of the launch's views, in order.
template <int Slices>
HAL_INLINE void Backproject(const hal_cuda_motion_parameters &job, const Tile &tile,
                            const Entry *entries, unsigned thread) {
  Column<Slices> column = MakeColumn<Slices>(job.motion, tile, thread);
  int32_t frame = -1; // that the ways lead to
  for (int rank = 0; rank < job.filtered.view_count;) {
    if (entries[rank].blend < 0) {
      ++rank;
      continue;
    }
    frame = frame < FrameOf(entries[rank]) ? FrameOf(entries[rank]) : frame + 1;
    MoveOn(job.motion, frame, column);
    MOTION_NO_UNROLL
    for (; rank < job.filtered.view_count && FrameOf(entries[rank]) < frame; ++rank) {
      const Entry entry = entries[rank];
      if (entry.blend >= 0) {
        AddView(job.filtered, entry, column);
      }
    }
  }
  const hal_slab &slab = job.slab;
  const int32_t x = tile.x + column.x, y = tile.y + column.y;
  MOTION_UNROLL
  for (int k = 0; k < Slices; ++k) {
    const int32_t slice = tile.z + k - slab.slices.first;
    if (x < slab.size[0] && y < slab.size[1] && slice >= 0 && slice < slab.slices.count) {
      float &voxel = slab.data[x * slab.stride[0] + y * slab.stride[1] + slice * slab.stride[2]];
      voxel = (slab.overwrite ? slab.background : voxel) + column.sums[k];
    }
  }
}

} // namespace conebeam::cuda::motion

#endif
