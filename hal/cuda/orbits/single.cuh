// The helical kernel in float32, for any volume and any knots.
#ifndef HAL_CUDA_ORBITS_SINGLE_CUH
#define HAL_CUDA_ORBITS_SINGLE_CUH

#include "hal/cuda/orbits/tile.cuh"

namespace conebeam::orbits {

class SingleKernel {
public:
  static constexpr int kSlices = HAL_CUDA_HELICAL_FLOAT_SLICES;
  static constexpr int kElementBytes = sizeof(float);

  // A layer's are indexed (knot along z, along x, along y). The finest take 9 x 17 x 17.
  using Weights = float;
  static constexpr int kWeights = 2816;

  struct Scratch {};

  struct Entry {
    Shadow shadow;
    Use use;
  };

  struct Thread {
    float dx, dy;
    float shares[4];
    int square; // where the weights of its first knot are in a table
    float sums[kSlices];
  };

  ORBITS_INLINE SingleKernel(const hal_cuda_helical_parameters &job, const Tile &tile)
      : job_(job), tile_(tile), first_knot_(tile.z & -job.helix.knots[1]),
        across_(tile.squares + 1),
        along_((tile.z + kSlices - 1 - first_knot_) / job.helix.knots[1] + 2) {}

  ORBITS_INLINE int Size() const { return across_ * across_ * along_; }

  ORBITS_INLINE int Items() const { return Size(); }

  ORBITS_INLINE static float Scale() { return 1; }

  ORBITS_INLINE static float Factor(int /*layer*/) { return 1; }

  ORBITS_INLINE static Entry MakeEntry(const Shadow &shadow, Use use) { return {shadow, use}; }

  // Works out one knot. The tile is one run.
  ORBITS_INLINE uint32_t Weigh(const hal_helix_span &span, int item, Weights *table) const {
    const int column = item / along_, z = item - column * along_;
    const int y = column / across_, x = column - y * across_;
    const int *spacing = job_.helix.knots;
    const hal_helix_points knot =
        cone_hal_helix_points(&job_.helix, tile_.x + x * spacing[0], tile_.y + y * spacing[0],
                              first_knot_ + z * spacing[1], 0, 1);
    float weight = 0;
    cone_hal_helix_weights(&job_.helix, &span, knot, &weight);
    table[item] = weight;
    return weight != 0;
  }

  ORBITS_INLINE Thread Begin(const Column &column) const {
    const float *shares = column.shares;
    return {column.dx,
            column.dy,
            {shares[0], shares[1], shares[2], shares[3]},
            (column.square[1] * across_ + column.square[0]) * along_,
            {}};
  }

  template <class Team>
  ORBITS_INLINE void AddLayers(Team &team, Shared<SingleKernel> &shared, int count) const {
    team.Each([&](int /*rank*/, Thread &thread) {
      ORBITS_ROLLED
      for (int layer = 0; layer < count; ++layer) {
        const Entry &entry = shared.entries[layer];
        Add(entry.shadow, &shared.weights[entry.use.weights + thread.square], thread);
      }
    });
  }

private:
  ORBITS_INLINE void Add(const Shadow &shadow, const Weights *table, Thread &thread) const {
    float weights[kSlices];
    const int spacing = job_.helix.knots[1];
    if (spacing == HAL_HELIX_WIDEST_KNOTS) {
      FindWeights<HAL_HELIX_WIDEST_KNOTS>(thread, table, weights);
    } else if (spacing == HAL_HELIX_CLOSE_KNOTS) {
      FindWeights<HAL_HELIX_CLOSE_KNOTS>(thread, table, weights);
    } else {
      FindWeights<1>(thread, table, weights);
    }
    const float u = shadow.u.At(thread.dx, thread.dy), v = shadow.v.At(thread.dx, thread.dy);
    const float w = shadow.w.At(thread.dx, thread.dy);
    ORBITS_UNROLL
    for (int z = 0; z < kSlices; ++z) {
      const float dz = static_cast<float>(z) - (kSlices - 1) / 2.0F;
      const float inverse = Reciprocal(fmaf(shadow.w.z, dz, w));
      const float value = Sample(job_.packed, shadow, fmaf(shadow.u.z, dz, u) * inverse,
                                 fmaf(shadow.v.z, dz, v) * inverse);
      thread.sums[z] += value != 0 ? value * weights[z] * inverse * inverse : 0;
    }
  }

  template <int Spacing>
  ORBITS_INLINE void FindWeights(const Thread &thread, const Weights *table,
                                 float (&weights)[kSlices]) const {
    const auto first = static_cast<float>(Spacing > kSlices ? tile_.z - first_knot_ : 0);
    float from = 0, to = KnotWeight(thread, table);
    ORBITS_UNROLL
    for (int z = 0; z < kSlices; ++z) {
      if (z % Spacing == 0) {
        from = to;
        to = KnotWeight(thread, ++table);
      }
      weights[z] = fmaf(to - from, (first + static_cast<float>(z % Spacing)) / Spacing, from);
    }
  }

  ORBITS_INLINE float KnotWeight(const Thread &thread, const Weights *knot) const {
    float sum = 0;
    ORBITS_UNROLL
    for (int k = 0; k < 4; ++k) {
      const int corner = (k / 2 * across_ + k % 2) * along_;
      sum = fmaf(thread.shares[k], knot[corner], sum);
    }
    return sum;
  }

  // `u` and `v` count from the shadow's element.
  ORBITS_INLINE static float Sample(const hal_cuda_layers &packed, const Shadow &shadow, float u,
                                    float v) {
    const float left = floorf(u), top = floorf(v), column = shadow.column + left,
                row = shadow.row + top;
    // A miss reads the first element, since a branch would make each slice wait for the last.
    const bool hits = column >= 0 && row >= 0 && column <= static_cast<float>(packed.columns) &&
                      row <= static_cast<float>(packed.rows.count);
    const int element =
        static_cast<int>(hits ? row : 0) * packed.pitch + static_cast<int>(hits ? column : 0);
    const auto along_row = [&](int first) {
      const uint64_t address = shadow.elements + int64_t{first} * kElementBytes;
      const float pixel = LoadPixel(address);
      return fmaf(LoadPixel(address + kElementBytes) - pixel, u - left, pixel);
    };
    const float upper = along_row(element), lower = along_row(element + packed.pitch);
    const float value = fmaf(lower - upper, v - top, upper);
    return hits ? value : 0;
  }

  const hal_cuda_helical_parameters &job_;
  Tile tile_;
  int first_knot_; // the slice of the first along z
  int across_;     // knots along x, and along y
  int along_;      // knots along z
};

} // namespace conebeam::orbits

#endif
