// How the fake's kernels reach a batch of readings and its corrections.
#ifndef TESTS_SUPPORT_FAKE_CUDA_READINGS_H
#define TESTS_SUPPORT_FAKE_CUDA_READINGS_H

#include "hal/work.h"
#include "tests/support/fake_cuda/state.h"

namespace fake_cuda {

// Checks a pointer that may be NULL, and makes it one that the host can follow.
template <class T> void Follow(CUcontext context, T *&pointer, int64_t count, const char *what) {
  pointer = pointer && count ? Array(context, pointer, count, what) : nullptr;
}

inline void FollowReadings(CUcontext context, hal_corrections &c, hal_raw &raw, int64_t views) {
  const int64_t pixels = int64_t{c.columns} * c.rows;
  Follow(context, c.dark, pixels, "the dark image");
  Follow(context, c.flats, pixels * c.flat_count, "the flats");
  Follow(context, c.repairs, pixels, "the repairs");
  Follow(context, c.rings, pixels, "the ring map");
  raw.data = Strided(context, raw.data, {c.columns, raw.rows.count, views}, raw.stride,
                     raw.type == CONE_UINT16 ? 2 : 4, "the readings");
}

} // namespace fake_cuda

#endif
