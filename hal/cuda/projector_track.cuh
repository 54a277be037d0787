// What the tile kernels share. In them a thread keeps a column of voxels in registers over all
// views.
#ifndef HAL_CUDA_PROJECTOR_TRACK_CUH
#define HAL_CUDA_PROJECTOR_TRACK_CUH

#include "hal/cuda/projector_window.cuh"

// The thread's column. Half a warp takes 4 x 4 of them, whose cells then lie in distinct banks.
template <class Shape> struct Column {
  static_assert(Shape::kWidth * Shape::kHeight == HAL_CUDA_BLOCK_THREADS);
  static constexpr int kSide = 4, kPatchesAcross = Shape::kWidth / kSide;
  int x, y; // in the tile

  __device__ Column()
      : x(threadIdx.x / (kSide * kSide) % kPatchesAcross * kSide + threadIdx.x % kSide),
        y(threadIdx.x / (kSide * kSide) / kPatchesAcross * kSide + threadIdx.x / kSide % kSide) {}
};

// The shadow of a column. At d slices from the tile's centre, with t = d / (1 + lean d), it is
// exactly (u + du t, v + dv t), and the distance weight is weight / (1 + lean d)^2. On a detector
// that is upright or only turned in its plane, lean is zero.
struct Track {
  float u, v, du, dv, lean, weight;

  __device__ Track(const Entry &entry, float dx, float dy) {
    const float inverse = reciprocal(entry.w.at(dx, dy));
    u = entry.u.at(dx, dy) * inverse;
    v = entry.v.at(dx, dy) * inverse;
    du = fmaf(-u, entry.w.z, entry.u.z) * inverse;
    dv = fmaf(-v, entry.w.z, entry.v.z) * inverse;
    lean = entry.w.z * inverse;
    weight = inverse * inverse;
  }
};

// As Windows::for_each, but calls add(track, address of the frame's origin).
template <class Source, class BeginStage, class Add>
DEVICE_INLINE void for_each_track(const Source &windows,
                                  const Column<typename Source::Shape> &column,
                                  BeginStage begin_stage, Add add) {
  const float dx = column.x - Source::Shape::kHalfX, dy = column.y - Source::Shape::kHalfY;
  windows.for_each(begin_stage, [&](int first, int view, unsigned origin) {
    add(Track(windows.entry(first + view), dx, dy), origin);
  });
}

#endif
