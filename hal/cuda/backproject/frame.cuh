// What all backprojection kernels share: a tile of voxels, and a view as that tile sees it.
#ifndef HAL_CUDA_BACKPROJECT_FRAME_CUH
#define HAL_CUDA_BACKPROJECT_FRAME_CUH

#include "hal/cuda/backproject/paths.h"

#define DEVICE_INLINE static __device__ __forceinline__

constexpr int kWarp = 32;

// Hides a value's origin from the compiler, which would compute it again for every view, or hold
// what it has derived from it before in a register.
DEVICE_INLINE unsigned pinned(unsigned value) {
  return __shfl_sync(~0u, value, threadIdx.x % kWarp);
}

DEVICE_INLINE __half2 as_halves(unsigned bits) {
  return reinterpret_cast<const __half2 &>(bits);
}

DEVICE_INLINE unsigned as_bits(__half2 halves) {
  return reinterpret_cast<const unsigned &>(halves);
}

// Adding this to a float rounds it to `Bits` binary places, and leaves it in the sum's last bits.
template <int Bits> constexpr float kRounder = 1.5f * (1 << (23 - Bits));

template <int Bits> DEVICE_INLINE unsigned fixed_point(float sum) {
  return __float_as_uint(sum) - __float_as_uint(kRounder<Bits>);
}

// The voxels of one block. Tiles are anchored to the whole volume, so slabs do not change rounding.
template <int Width, int Height, int Slices> struct Tile {
  static constexpr int kWidth = Width, kHeight = Height, kSlices = Slices;
  // From the first voxel to the centre.
  static constexpr float kHalfX = (Width - 1) / 2.0f, kHalfY = (Height - 1) / 2.0f,
                         kHalfZ = (Slices - 1) / 2.0f;
  int x, y, z; // its first voxel

  __device__ explicit Tile(const hal_slab &slab)
      : x(blockIdx.x * Width), y(blockIdx.y * Height),
        z((slab.slices.first / Slices + blockIdx.z) * Slices) {}
};

// A thread's column of voxels. Half a warp takes 4 x 4 of them, whose pixels then lie close
// together, and in distinct banks of shared memory.
template <class Shape> struct Column {
  static_assert(Shape::kWidth * Shape::kHeight == HAL_CUDA_BLOCK_THREADS);
  static constexpr int kSide = 4, kPatchesAcross = Shape::kWidth / kSide;
  int x, y; // in the tile

  __device__ Column()
      : x(threadIdx.x / (kSide * kSide) % kPatchesAcross * kSide + threadIdx.x % kSide),
        y(threadIdx.x / (kSide * kSide) / kPatchesAcross * kSide + threadIdx.x / kSide % kSide) {}

  // From the tile's centre.
  __device__ float dx() const { return x - Shape::kHalfX; }

  __device__ float dy() const { return y - Shape::kHalfY; }
};

// A linear function of a voxel's offset from the centre of its tile.
struct alignas(16) Plane {
  float x, y, z, centre;

  __device__ float at(float dx, float dy) const { return fmaf(x, dx, fmaf(y, dy, centre)); }

  __device__ float at(float dx, float dy, float dz) const { return fmaf(z, dz, at(dx, dy)); }

  __device__ Plane minus(float factor, const Plane &other) const {
    return {fmaf(-factor, other.x, x), fmaf(-factor, other.y, y), fmaf(-factor, other.z, z),
            fmaf(-factor, other.centre, centre)};
  }
};

// A voxel projects to the pixel (column + u / w, row + v / w) of the band. That origin lies near
// the tile's shadow, which keeps u and v small enough for float on a detector of any size.
struct Frame {
  Plane u, v, w;
  int column, row;
};

DEVICE_INLINE float reciprocal(float value) {
  float result;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(value));
  return result;
}

template <class Shape> DEVICE_INLINE double at_centre(const double *row, const Shape &tile) {
  return row[0] * (tile.x + Shape::kHalfX) + row[1] * (tile.y + Shape::kHalfY) +
         row[2] * (tile.z + Shape::kHalfZ) + row[3];
}

// Any whole number near the quotient will do, but it must be finite even where w is zero.
DEVICE_INLINE int nearby_pixel(double numerator, double w) {
  constexpr float kFarthest = 4.0f * CONE_MAX_DETECTOR_SIZE;
  const float pixel = static_cast<float>(numerator) * reciprocal(static_cast<float>(w));
  return __float2int_rn(fminf(fmaxf(pixel, -kFarthest), kFarthest));
}

DEVICE_INLINE Plane relative_plane(const double *row, double centre, const double *w_row, double w,
                                   int origin) {
  return {static_cast<float>(row[0] - origin * w_row[0]),
          static_cast<float>(row[1] - origin * w_row[1]),
          static_cast<float>(row[2] - origin * w_row[2]), static_cast<float>(centre - origin * w)};
}

// If the source comes close to a tile, its centre may project far from the pixels that its other
// voxels meet. An origin that is `confined` to the detector stays near those.
template <class Shape>
DEVICE_INLINE Frame make_frame(const hal_view &view, const Shape &tile,
                               const hal_cuda_layout &filtered, bool confined) {
  const double *u_row = view.matrix, *v_row = view.matrix + 4, *w_row = view.matrix + 8;
  const double u = at_centre(u_row, tile), v = at_centre(v_row, tile), w = at_centre(w_row, tile);
  int column = nearby_pixel(u, w), row = nearby_pixel(v, w);
  if (confined) {
    column = max(0, min(column, filtered.columns));
    row = max(0, min(row, filtered.detector_rows));
  }
  return {relative_plane(u_row, u, w_row, w, column), relative_plane(v_row, v, w_row, w, row),
          relative_plane(w_row, w, w_row, w, 0), column, row - filtered.rows.first};
}

// Adds to a voxel, if the slab has it. One thread does so in a launch, so the atomic form changes
// no bits; it only spares the thread the wait for the old value.
DEVICE_INLINE void add_to_voxel(const hal_slab &slab, int x, int y, int z, float sum) {
  const int slice = z - slab.slices.first;
  if (x < slab.size[0] && y < slab.size[1] && slice >= 0 && slice < slab.slices.count) {
    float *voxel = slab.data + x * slab.stride[0] + y * slab.stride[1] + slice * slab.stride[2];
    if (slab.overwrite) {
      *voxel = slab.background + sum;
    } else {
      asm volatile("red.global.add.f32 [%0], %1;" ::"l"(__cvta_generic_to_global(voxel)), "f"(sum));
    }
  }
}

#endif
