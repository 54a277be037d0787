// What a block works out once about each view: where its tile's shadow falls, and the cheapest path
// that can follow it.
#ifndef HAL_CUDA_BACKPROJECT_ENTRY_CUH
#define HAL_CUDA_BACKPROJECT_ENTRY_CUH

#include "hal/cuda/backproject/frame.cuh"

struct Interval {
  float low = INFINITY, high = -INFINITY;

  __device__ void include(float value) {
    low = fminf(low, value);
    high = fmaxf(high, value);
  }

  __device__ float furthest() const { return fmaxf(-low, high); }
};

// With w > 0 throughout, the shadow of a box is the hull of those of its corners.
struct Shadow {
  Interval u, v, w; // u and v from the frame's origin
  hal_cuda_slopes slopes;

  __device__ Shadow(const Frame &frame, float half_x, float half_y, float half_z) {
#pragma unroll
    for (int corner = 0; corner < 8; ++corner) {
      const float dx = corner & 1 ? half_x : -half_x, dy = corner & 2 ? half_y : -half_y;
      const float dz = corner & 4 ? half_z : -half_z;
      const float inverse = reciprocal(frame.w.at(dx, dy, dz));
      u.include(frame.u.at(dx, dy, dz) * inverse);
      v.include(frame.v.at(dx, dy, dz) * inverse);
      w.include(frame.w.at(dx, dy, dz));
    }
    const float inverse = reciprocal(w.low), lean = fabsf(frame.w.z);
    slopes = {w.low,
              w.high,
              lean * inverse,
              {fmaf(u.furthest(), lean, fabsf(frame.u.z)) * inverse,
               fmaf(v.furthest(), lean, fabsf(frame.v.z)) * inverse},
              {u.furthest(), v.furthest()}};
  }
};

// Where a window lies in its image. A view that is read without one has the frame's origin in
// `first` and `top`.
struct alignas(16) Placement {
  int first; // its first chunk, counted through all the images
  int top;
  unsigned short chunks, rows;
  // | bytes from the window's start to the frame's origin: 27 | path: 2 | the three flags below |
  int origin;
};

// A view that the tile misses has none of these.
constexpr int kWindowed = 1, kCrossesEdge = 2, kDirect = 4;
constexpr int kPathShift = 3, kOriginShift = 5;

// A view, as one tile sees it.
struct Entry {
  Plane u, v, w; // as in Frame
  Placement placement;
};

static_assert(sizeof(Entry) == HAL_CUDA_ENTRY_BYTES);

#endif
