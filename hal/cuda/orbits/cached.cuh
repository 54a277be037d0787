// The helical kernel in binary16 that reads cells through the cache, and so takes any shadow.
#ifndef HAL_CUDA_ORBITS_CACHED_CUH
#define HAL_CUDA_ORBITS_CACHED_CUH

#include "hal/cuda/orbits/half.cuh"

namespace conebeam::orbits {

class CachedKernel : public HalfKernel {
public:
  using HalfKernel::HalfKernel;

  struct Scratch {};

  struct Entry {
    Shadow shadow;
    Use use;
  };

  // A row becomes a share of the last, so that saturating that keeps it within the zeros. The
  // address takes off what a row's bits hold of kRowOrigin.
  ORBITS_INLINE Entry MakeEntry(Shadow shadow, Use use) const {
    shadow.v = Plane{}.Plus(1 / LastRow(), shadow.v);
    shadow.row /= LastRow();
    shadow.elements -= uint64_t{Bits(kRowOrigin) >> kFractionBits} * Pitch();
    return {shadow, use};
  }

  template <class Team>
  ORBITS_INLINE void AddLayers(Team &team, Shared<CachedKernel> &shared, int count) const {
    team.Each([&](int /*rank*/, Thread &thread) {
      ORBITS_ROLLED
      for (int layer = 0; layer < count; ++layer) {
        const Entry &entry = shared.entries[layer];
        Add(entry.shadow, entry.use.runs, AddressOf(&shared.weights[entry.use.weights]), thread);
        Carry(layer + 1, count, thread);
      }
    });
  }

private:
  // A float from 2^13 to 2^14 ends in a row's whole number and its fraction.
  static constexpr float kRowOrigin = 8192;

  struct Track {
    float middle, step;
    uint64_t cells;
  };

  ORBITS_INLINE float LastRow() const { return static_cast<float>(Packed().rows.count + 1); }

  ORBITS_INLINE uint32_t Pitch() const { return Packed().pitch * kElementBytes; }

  ORBITS_INLINE Run LoadRun(const Track &track, int run) const {
    const uint32_t pitch = Pinned(Pitch());
    Run loaded;
    uint32_t rows[kRun];
    ORBITS_UNROLL
    for (int k = 0; k < kRun; ++k) {
      const float share = Saturate(fmaf(track.step, SliceOffset(run * kRun + k), track.middle));
      rows[k] = Bits(fmaf(share, LastRow(), kRowOrigin));
      loaded.cells[k] = LoadCell(track.cells + uint64_t{rows[k] >> kFractionBits} * pitch);
    }
    ORBITS_UNROLL
    for (int k = 0; k < kPairs; ++k) {
      loaded.fractions[k] = Lows(rows[k], rows[k + kPairs]) & kFractions;
    }
    return loaded;
  }

  ORBITS_INLINE void Add(const Shadow &shadow, uint32_t runs, Address table, Thread &thread) const {
    const float inverse = Reciprocal(shadow.w.At(thread.dx, thread.dy));
    const float u = fmaf(shadow.u.At(thread.dx, thread.dy), inverse, shadow.column);
    if (!(u >= 0 && u < static_cast<float>(Packed().columns + 1) && inverse > 0)) {
      return;
    }
    const auto left = static_cast<uint32_t>(u);
    const Blend blend(thread, table, u - static_cast<float>(left), inverse);
    const Track track = {fmaf(shadow.v.At(thread.dx, thread.dy), inverse, shadow.row),
                         shadow.v.z * inverse,
                         Pinned(shadow.elements + uint64_t{left} * kElementBytes)};
    // Two runs wait for their loads together, where both are needed.
    ORBITS_UNROLL
    for (int run = 0; run < kRuns; run += 2) {
      const uint32_t both = runs >> run & 3;
      if (both == 3) {
        const Run first = LoadRun(track, run), second = LoadRun(track, run + 1);
        AddRun(blend, first, run, thread);
        AddRun(blend, second, run + 1, thread);
      } else if (both == 1) {
        AddRun(blend, LoadRun(track, run), run, thread);
      } else if (both == 2) {
        AddRun(blend, LoadRun(track, run + 1), run + 1, thread);
      }
    }
  }
};

} // namespace conebeam::orbits

#endif
