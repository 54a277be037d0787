// Helical backprojection of one tile: voxel += weight * bilinear(i, j) / w^2, over a launch's
// layers. The kernels in single.cuh, cached.cuh and window.cuh differ in how they read a layer.
//
// For as many layers as shared memory holds, the block works out the weights at the tile's knots,
// and lists the layers that have any. Each thread then adds those to a column of voxels that it
// keeps in registers.
//
// A team has Sync, and Each(work), which calls work(rank, thread) for each of its threads.
#ifndef HAL_CUDA_ORBITS_TILE_CUH
#define HAL_CUDA_ORBITS_TILE_CUH

#include "hal/cuda/orbits/shadow.cuh"

namespace conebeam::orbits {

// The list ends in this many entries with no runs, so that a kernel may read ahead.
constexpr int kBlankEntries = 3;

// A layer that adds to the tile.
struct Use {
  uint16_t runs;    // a bit for each run of slices that has any weight
  uint16_t weights; // where its table begins
};

// What a block keeps of each layer until they are listed.
struct Candidates {
  hal_helix_span spans[HAL_CUDA_HELICAL_LAYERS];
  bool is_met[HAL_CUDA_HELICAL_LAYERS];
  uint32_t runs[HAL_CUDA_HELICAL_LAYERS];
};

template <class Kernel> struct Shared {
  static constexpr int kWord = 32, kWords = HAL_CUDA_HELICAL_LAYERS / kWord;

  union {
    Candidates candidates;
    typename Kernel::Scratch scratch;
  };

  typename Kernel::Weights weights[Kernel::kWeights];
  typename Kernel::Entry entries[HAL_CUDA_HELICAL_LAYERS + kBlankEntries]; // the list
  uint32_t weighed[kWords]; // a bit for each layer in it

  ORBITS_INLINE int CountBefore(int layer) const {
    int count = 0;
    ORBITS_UNROLL
    for (int word = 0; word < kWords; ++word) {
      const int bits = layer - word * kWord;
      count += CountBits(weighed[word] & (bits >= kWord ? ~0U : bits > 0 ? (1U << bits) - 1 : 0));
    }
    return count;
  }
};

// A thread's column of voxels. Half a warp takes 4 x 4 of them, whose pixels lie close together.
struct Column {
  int rank;
  int x, y;
  float dx, dy;    // from the tile's centre
  int square[2];   // that it lies in
  float shares[4]; // how much it takes of the knots at that square's corners

  ORBITS_INLINE Column(const Tile &tile, int thread)
      : rank(thread), x(rank / 16 % 4 * 4 + rank % 4), y(rank / 64 * 4 + rank / 4 % 4),
        dx(static_cast<float>(x) - (kSide - 1) / 2.0F),
        dy(static_cast<float>(y) - (kSide - 1) / 2.0F),
        square{x * tile.squares / kSide, y * tile.squares / kSide} {
    const float fx = static_cast<float>(x * tile.squares % kSide) / kSide;
    const float fy = static_cast<float>(y * tile.squares % kSide) / kSide;
    ORBITS_UNROLL
    for (int k = 0; k < 4; ++k) {
      shares[k] = (k % 2 ? fx : 1 - fx) * (k / 2 ? fy : 1 - fy);
    }
  }
};

template <int Slices>
ORBITS_INLINE void WriteColumn(const hal_slab &slab, bool overwrite, int x, int y, int z,
                               float scale, const float (&sums)[Slices]) {
  if (x >= slab.size[0] || y >= slab.size[1]) {
    return;
  }
  const int first = z - slab.slices.first;
  const int64_t step = slab.stride[2];
  int64_t voxel = x * slab.stride[0] + y * slab.stride[1] + first * step;
  const auto each_voxel = [&](auto write) {
    ORBITS_UNROLL
    for (int k = 0; k < Slices; ++k, voxel += step) {
      if (static_cast<uint32_t>(first + k) < static_cast<uint32_t>(slab.slices.count)) {
        write(slab.data + voxel, sums[k] * scale);
      }
    }
  };
  if (overwrite) {
    each_voxel([&](float *to, float sum) { *to = slab.background + sum; });
  } else {
    each_voxel([&](float *to, float sum) { AddToVoxel(to, sum); });
  }
}

// Works out the weights of `count` layers from `first` on, and lists those that have any. Returns
// how many do.
template <class Kernel, class Team>
ORBITS_INLINE int ListLayers(Team &team, const hal_cuda_helical_parameters &job, const Tile &tile,
                             const Kernel &kernel, int first, int count, Shared<Kernel> &shared) {
  using Thread = typename Kernel::Thread;
  constexpr int kWord = Shared<Kernel>::kWord;
  Candidates &candidates = shared.candidates;
  const auto shadow_of = [&](int layer) {
    return MakeShadow(job, tile, Kernel::kElementBytes, first + layer);
  };
  team.Each([&](int rank, Thread &) {
    if (rank < count) {
      candidates.is_met[rank] = IsMet(job.packed, shadow_of(rank), tile.slices);
      candidates.spans[rank] = cone_hal_helix_span(&job.layers[first + rank]);
      candidates.spans[rank].factor *= kernel.Factor(first + rank);
      candidates.runs[rank] = 0;
    }
    if (rank < Shared<Kernel>::kWords) {
      shared.weighed[rank] = 0;
    }
  });
  team.Sync();
  const int items = kernel.Items(), size = kernel.Size();
  team.Each([&](int rank, Thread &) {
    for (int item = rank; item < count * items; item += HAL_CUDA_ORBIT_THREADS) {
      const int layer = item / items;
      if (!candidates.is_met[layer]) {
        continue;
      }
      if (const uint32_t runs = kernel.Weigh(candidates.spans[layer], item - layer * items,
                                             &shared.weights[layer * size])) {
        SetBits(&candidates.runs[layer], runs);
        SetBits(&shared.weighed[layer / kWord], 1U << layer % kWord);
      }
    }
  });
  team.Sync();
  const int listed = shared.CountBefore(count);
  team.Each([&](int rank, Thread &) {
    if (rank < count && candidates.runs[rank]) {
      const Use use = {static_cast<uint16_t>(candidates.runs[rank]),
                       static_cast<uint16_t>(rank * size)};
      shared.entries[shared.CountBefore(rank)] = kernel.MakeEntry(shadow_of(rank), use);
    } else if (rank >= count && rank < count + kBlankEntries) {
      shared.entries[listed + rank - count] = {};
    }
  });
  team.Sync();
  return listed;
}

template <class Kernel, class Team>
ORBITS_INLINE void AddTile(Team &team, const hal_cuda_helical_parameters &job, Place block,
                           Shared<Kernel> &shared) {
  using Thread = typename Kernel::Thread;
  const Tile tile(job, block, Kernel::kSlices);
  if (tile.x >= job.slab.size[0]) {
    return;
  }
  const Kernel kernel(job, tile);
  const int most = Kernel::kWeights / kernel.Size();
  for (int first = 0; first < job.layer_count; first += most) {
    const int count = job.layer_count - first < most ? job.layer_count - first : most;
    const int listed = ListLayers(team, job, tile, kernel, first, count, shared);
    const bool overwrite = job.slab.overwrite && first == 0;
    if (listed == 0 && !overwrite) {
      continue;
    }
    // No sum is kept while weights are worked out, which takes all the registers.
    team.Each([&](int rank, Thread &thread) { thread = kernel.Begin(Column(tile, rank)); });
    kernel.AddLayers(team, shared, listed);
    team.Each([&](int rank, Thread &thread) {
      const Column column(tile, rank);
      WriteColumn(job.slab, overwrite, tile.x + column.x, tile.y + column.y, tile.z, kernel.Scale(),
                  thread.sums);
    });
    team.Sync();
  }
}

} // namespace conebeam::orbits

#endif
