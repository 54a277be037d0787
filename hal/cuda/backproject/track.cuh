// What the tile kernels share. In them a thread keeps a column of voxels in registers over all
// views.
#ifndef HAL_CUDA_BACKPROJECT_TRACK_CUH
#define HAL_CUDA_BACKPROJECT_TRACK_CUH

#include "hal/cuda/backproject/window.cuh"

// The shadow of a column. At d slices from the tile's centre, with t = d / (1 + lean d), it is
// exactly (u + du t, v + dv t), and the distance weight is weight / (1 + lean d)^2. On a detector
// that is upright or only turned in its plane, lean is zero.
struct Track {
  float u, v, w, du, dv, dw, lean, weight;

  __device__ Track(const Entry &entry, float dx, float dy) {
    w = entry.w.at(dx, dy);
    dw = entry.w.z;
    const float inverse = reciprocal(w);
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
  const float dx = column.dx(), dy = column.dy();
  windows.for_each(begin_stage, [&](int first, int view, unsigned origin) {
    add(Track(windows.entry(first + view), dx, dy), origin);
  });
}

#endif
