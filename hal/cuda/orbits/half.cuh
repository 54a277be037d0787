// What the helical kernels in binary16 share. Their slices are square to the axis, so down a column
// of voxels only the row changes, and it does so evenly.
//
// A medical detector is hardly higher than two tiles, so slices go in short runs, and a run that
// has no weight is skipped. Slices k and k + 4 of a run are a pair, and share their instructions.
#ifndef HAL_CUDA_ORBITS_HALF_CUH
#define HAL_CUDA_ORBITS_HALF_CUH

#include "hal/cuda/orbits/tile.cuh"

namespace conebeam::orbits {

class HalfKernel {
public:
  static constexpr int kSlices = HAL_CUDA_HELICAL_HALF_SLICES;
  static constexpr int kElementBytes = sizeof(Cell);
  static constexpr int kPairs = 4, kRun = 2 * kPairs, kRuns = kSlices / kRun;

  // At the corners of a square: the weights of a run's first pair, or how they grow from pair to
  // pair. A square has both for each run, and one more so that the next lies in other banks.
  struct alignas(16) Weights {
    Pair corners[4];
  };

  static constexpr int kPerSquare = 2 * kRuns + 1;
  static constexpr int kWeights = HAL_CUDA_HELICAL_LAYERS * kPerSquare;

  struct Thread {
    float dx, dy;
    Pair shares[2];
    uint32_t square; // where its weights are in a table, in bytes
    Pair short_sums[kSlices / 2];
    float sums[kSlices];
  };

  ORBITS_INLINE HalfKernel(const hal_cuda_helical_parameters &job, const Tile &tile)
      : job_(job), tile_(tile) {}

  ORBITS_INLINE int Size() const { return tile_.squares * tile_.squares * kPerSquare; }

  ORBITS_INLINE int Items() const { return (tile_.squares + 1) * (tile_.squares + 1); }

  ORBITS_INLINE float Scale() const { return job_.unit / CellScale(*job_.packed.peak); }

  // Weights bring the layers to one scale, so a wild pixel leaves the other layers their precision.
  ORBITS_INLINE float Factor(int layer) const {
    return CellScale(*job_.packed.peak) / CellScale(job_.packed.peaks[layer]) / job_.unit;
  }

  // Works out a column of knots, for the squares that it is a corner of.
  ORBITS_INLINE uint32_t Weigh(const hal_helix_span &span, int item, Weights *table) const {
    const int squares = tile_.squares, y = item / (squares + 1), x = item - y * (squares + 1);
    float weights[2 * kRuns + 1];
    if (job_.helix.knots[1] == HAL_HELIX_CLOSE_KNOTS) {
      WeighPairs<HAL_HELIX_CLOSE_KNOTS>(span, x, y, weights);
    } else {
      WeighPairs<HAL_HELIX_WIDEST_KNOTS>(span, x, y, weights);
    }
    uint32_t runs = 0;
    Pair pairs[2 * kRuns];
    ORBITS_UNROLL
    for (int k = 0; k < 2 * kRuns; k += 2) {
      const float *w = weights + k;
      pairs[k] = Halves(w[0], w[1]);
      pairs[k + 1] = Halves((w[1] - w[0]) / kPairs, (w[2] - w[1]) / kPairs);
      runs |= ((pairs[k] | pairs[k + 1]) & kMagnitudes ? 1U : 0U) << k / 2;
    }
    ORBITS_UNROLL
    for (int corner = 0; corner < 4; ++corner) {
      const int left = x - corner % 2, top = y - corner / 2;
      if (left >= 0 && left < squares && top >= 0 && top < squares) {
        const int first = (top * squares + left) * kPerSquare;
        ORBITS_UNROLL
        for (int k = 0; k < 2 * kRuns; ++k) {
          table[first + k].corners[corner] = pairs[k];
        }
      }
    }
    return runs;
  }

  ORBITS_INLINE Thread Begin(const Column &column) const {
    const float *shares = column.shares;
    const uint32_t square = (column.square[1] * tile_.squares + column.square[0]) * kPerSquare;
    return {column.dx,
            column.dy,
            {Halves(shares[0], shares[1]), Halves(shares[2], shares[3])},
            Held(square * sizeof(Weights)),
            {},
            {}};
  }

protected:
  // Sums stay in binary16 for this many layers, and then go into float32.
  static constexpr int kSummedLayers = 8;

  // What is the same for all runs of a column in a layer.
  struct Blend {
    Pair across;    // fu, twice
    Pair shares[2]; // of the corners, with the distance weight
    Address weights;

    Blend() = default;

    ORBITS_INLINE Blend(const Thread &thread, Address table, float fu, float inverse)
        : across(Halves(fu, fu)), weights(table + thread.square) {
      const Pair distance = Halves(inverse * inverse, inverse * inverse);
      shares[0] = Multiply(thread.shares[0], distance);
      shares[1] = Multiply(thread.shares[1], distance);
    }

    ORBITS_INLINE Pair Weight(int index) const {
      const Weights knots = Load<Weights>(weights + index * Address{sizeof(Weights)});
      Pair sum = Multiply(knots.corners[0], Low(shares[0]));
      sum = MultiplyAdd(knots.corners[1], High(shares[0]), sum);
      sum = MultiplyAdd(knots.corners[2], Low(shares[1]), sum);
      return MultiplyAdd(knots.corners[3], High(shares[1]), sum);
    }
  };

  struct Run {
    Cell cells[kRun];
    Pair fractions[kPairs];
  };

  // From the tile's centre.
  ORBITS_INLINE static float SliceOffset(int slice) {
    return static_cast<float>(slice) - (kSlices - 1) / 2.0F;
  }

  ORBITS_INLINE static void AddRun(const Blend &blend, const Run &loaded, int run, Thread &thread) {
    const Pair start = blend.Weight(2 * run), growth = blend.Weight(2 * run + 1);
    ORBITS_UNROLL
    for (int k = 0; k < kPairs; ++k) {
      const Cell &low = loaded.cells[k], &high = loaded.cells[k + kPairs];
      const Pair lows = MultiplyAdd(low.step, blend.across, low.left);
      const Pair highs = MultiplyAdd(high.step, blend.across, high.left);
      const Pair values = MultiplyAdd(Highs(lows, highs), loaded.fractions[k], Lows(lows, highs));
      const auto steps = static_cast<float>(k);
      Pair &sum = thread.short_sums[run * kPairs + k];
      sum = MultiplyAdd(values, k ? MultiplyAdd(growth, Halves(steps, steps), start) : start, sum);
    }
  }

  // To be called when `done` of `count` layers were added.
  ORBITS_INLINE static void Carry(int done, int count, Thread &thread) {
    if (done % kSummedLayers == 0 || done >= count) {
      ORBITS_UNROLL
      for (int k = 0; k < kSlices / 2; ++k) {
        const int z = k / kPairs * kRun + k % kPairs;
        thread.sums[z] += Half(thread.short_sums[k], 0);
        thread.sums[z + kPairs] += Half(thread.short_sums[k], 1);
        thread.short_sums[k] = 0;
      }
    }
  }

  ORBITS_INLINE const hal_cuda_layers &Packed() const { return job_.packed; }

private:
  // The weights at every kPairs-th slice, from knots that are `Spacing` apart.
  template <int Spacing>
  ORBITS_INLINE void WeighPairs(const hal_helix_span &span, int x, int y,
                                float (&weights)[2 * kRuns + 1]) const {
    constexpr int kKnots = kSlices / Spacing + 1, kParts = Spacing / kPairs;
    const int across = job_.helix.knots[0];
    float knots[kKnots];
    cone_hal_helix_weights(&job_.helix, &span,
                           cone_hal_helix_points(&job_.helix, tile_.x + x * across,
                                                 tile_.y + y * across, tile_.z, Spacing, kKnots),
                           knots);
    ORBITS_UNROLL
    for (int k = 0; k <= 2 * kRuns; ++k) {
      const float *from = knots + k / kParts, part = static_cast<float>(k % kParts) / kParts;
      weights[k] = k % kParts ? fmaf(from[1] - from[0], part, from[0]) : from[0];
    }
  }

  const hal_cuda_helical_parameters &job_;
  Tile tile_;
};

} // namespace conebeam::orbits

#endif
