// Helical backprojection of one tile: voxel += weight * bilinear(i, j) / w^2, over a launch's
// layers.
//
// The block first works out how the tile sees each layer. Then, for as many layers as shared memory
// holds, it works out the weights at the tile's knots, and each thread adds those layers to the
// column of voxels that it keeps in registers.
//
// A team has Each(work), which calls work(rank, sums) for each of its threads, and Sync.
#ifndef HAL_CUDA_ORBITS_HELICAL_CUH
#define HAL_CUDA_ORBITS_HELICAL_CUH

#include "hal/cuda/orbits/images.cuh"

namespace conebeam::orbits {

constexpr int kSide = HAL_CUDA_HELICAL_SIDE;

// A linear function of a voxel's offset from the centre of its tile.
struct alignas(16) Plane {
  float x, y, z, centre;

  ORBITS_INLINE float At(float dx, float dy) const { return fmaf(x, dx, fmaf(y, dy, centre)); }
};

// A layer as a tile sees it. A voxel lies at the element (column + u / w, row + v / w).
struct Entry {
  Plane u, v, w;
  uint64_t elements; // the address of the layer's first
  float column, row; // whole numbers
};

// A layer is met if the tile's shadow falls on it, and weighed if also some knot has a weight.
enum Use : int { kMissed, kMet, kWeighed };

struct alignas(16) Four {
  float values[4];
};

struct Shared {
  static constexpr int kWeights = 3584; // the finest knots of one layer take 17 x 17 x 12

  Entry entries[HAL_CUDA_HELICAL_LAYERS];
  hal_helix_span spans[HAL_CUDA_HELICAL_LAYERS];
  Use uses[HAL_CUDA_HELICAL_LAYERS];
  Four weights[kWeights / 4]; // indexed (knot along z, along x, along y, layer)
};

// A tile's first voxel, and its knots. Tiles are anchored to the whole volume.
struct Tile {
  int x, y, z;
  int first_knot; // the slice of the first along z
  int across;     // knots along x, and along y
  int along;      // knots along z
  int fours;      // that those take up

  ORBITS_INLINE Tile(const hal_cuda_helical_parameters &job, Place block, int slices)
      : x((block.z % job.strips * HAL_CUDA_HELICAL_STRIP + block.x) * kSide), y(block.y * kSide),
        z((job.slab.slices.first / slices + block.z / job.strips) * slices),
        first_knot(z & -job.helix.knots[1]), across(kSide / job.helix.knots[0] + 1),
        along((z + slices - 1 - first_knot) / job.helix.knots[1] + 2), fours((along + 3) / 4) {}

  // From the weights of a knot to those of corner k of the square that it begins.
  ORBITS_INLINE int Corner(int k) const { return (k / 2 * across + k % 2) * fours; }
};

// A thread's column of voxels. Half a warp takes 4 x 4 of them, whose pixels lie close together.
struct Column {
  int x, y;
  float dx, dy;    // from the tile's centre
  int first_knot;  // where the weights of the first of the four knots about it begin, in a layer's
  float shares[4]; // how much of each it takes

  ORBITS_INLINE Column(const hal_helix &helix, const Tile &tile, int rank)
      : x(rank / 16 % 4 * 4 + rank % 4), y(rank / 64 * 4 + rank / 4 % 4),
        dx(static_cast<float>(x) - (kSide - 1) / 2.0F),
        dy(static_cast<float>(y) - (kSide - 1) / 2.0F),
        first_knot((y / helix.knots[0] * tile.across + x / helix.knots[0]) * tile.fours) {
    const int spacing = helix.knots[0];
    const float fx = static_cast<float>(x % spacing) / static_cast<float>(spacing);
    const float fy = static_cast<float>(y % spacing) / static_cast<float>(spacing);
    ORBITS_UNROLL
    for (int k = 0; k < 4; ++k) {
      shares[k] = (k % 2 ? fx : 1 - fx) * (k / 2 ? fy : 1 - fy);
    }
  }
};

ORBITS_INLINE Entry MakeEntry(const hal_cuda_helical_parameters &job, const Tile &tile, int slices,
                              int element_bytes, int layer) {
  const hal_cuda_layers &packed = job.packed;
  const double *matrix = job.views[job.layers[layer].view].matrix;
  const float half[3] = {(kSide - 1) / 2.0F, (kSide - 1) / 2.0F,
                         static_cast<float>(slices - 1) / 2};
  const auto at_centre = [&](const double *row) {
    return row[0] * (tile.x + double{half[0]}) + row[1] * (tile.y + double{half[1]}) +
           row[2] * (tile.z + double{half[2]}) + row[3];
  };
  const double *depth = matrix + 8;
  const double w = at_centre(depth);
  // Any pixel near the centre's keeps the planes small enough for float.
  const auto origin_of = [&](const double *row) {
    const float pixel = static_cast<float>(at_centre(row)) * Reciprocal(static_cast<float>(w));
    return static_cast<int>(fminf(fmaxf(pixel, 0), CONE_MAX_DETECTOR_SIZE));
  };
  const auto plane_of = [&](const double *row, int origin) {
    return Plane{static_cast<float>(row[0] - origin * depth[0]),
                 static_cast<float>(row[1] - origin * depth[1]),
                 static_cast<float>(row[2] - origin * depth[2]),
                 static_cast<float>(at_centre(row) - origin * w)};
  };
  const int column = origin_of(matrix), row = origin_of(matrix + 4);
  const int64_t first_element =
      int64_t{layer} * cone_hal_cuda_layer_rows(packed.rows.count) * packed.pitch;
  return {plane_of(matrix, column),
          plane_of(matrix + 4, row),
          plane_of(depth, 0),
          reinterpret_cast<uint64_t>(packed.data) + first_element * element_bytes,
          static_cast<float>(column + 1),
          static_cast<float>(row + 1 - packed.rows.first)};
}

ORBITS_INLINE bool IsMet(const hal_cuda_layers &packed, const Entry &entry, int slices) {
  const Plane &w = entry.w;
  const auto spread = [&](float x, float y, float z) {
    return ((fabsf(x) + fabsf(y)) * (kSide - 1) + fabsf(z) * static_cast<float>(slices - 1)) / 2;
  };
  const float nearest = w.centre - spread(w.x, w.y, w.z);
  const auto meets = [&](const Plane &plane, float origin, int pixels) {
    const float offset = plane.centre * Reciprocal(w.centre);
    const float reach =
        spread(plane.x - offset * w.x, plane.y - offset * w.y, plane.z - offset * w.z) *
            Reciprocal(nearest) +
        1;
    return origin + offset > -reach && origin + offset < static_cast<float>(pixels + 1) + reach;
  };
  return !(nearest > HAL_HELIX_LEAST_DEPTH) || (meets(entry.u, entry.column, packed.columns) &&
                                                meets(entry.v, entry.row, packed.rows.count));
}

// Works out one knot of one of the layers from `first` on.
ORBITS_INLINE void WeighKnot(const hal_cuda_helical_parameters &job, const Tile &tile, int first,
                             int item, Shared &shared) {
  const int column = item / tile.along, z = item - column * tile.along;
  const int line = column / tile.across, x = column - line * tile.across;
  const int layer = line / tile.across, y = line - layer * tile.across;
  Use &use = shared.uses[first + layer];
  if (use != kMissed) {
    const int *spacing = job.helix.knots;
    const float weight =
        cone_hal_helix_weight(&job.helix, &shared.spans[first + layer], tile.x + x * spacing[0],
                              tile.y + y * spacing[0], tile.first_knot + z * spacing[1]);
    shared.weights[column * tile.fours + z / 4].values[z % 4] = weight;
    if (weight != 0) {
      use = kWeighed;
    }
  }
}

// In binary16, for a volume whose slices are square to the axis. Down a column of voxels only the
// row then changes, and it does so evenly. `Spacing` is that of the knots along z.
template <int Spacing> struct HalfKernel {
  static constexpr int kSlices = HAL_CUDA_HELICAL_HALF_SLICES;
  static constexpr int kElementBytes = sizeof(Cell);
  static constexpr int kRun = 16; // slices that are skipped together if they have no weight
  static constexpr int kRunKnots = kRun / Spacing + 1;
  static constexpr int kLoads = 16;

  ORBITS_INLINE static float Scale(const hal_cuda_layers &packed) { return 1 / CellScale(packed); }

  ORBITS_INLINE static void FindWeights(const Tile &tile, const Column &column, const Four *table,
                                        float factor, float (&weights)[kRunKnots], int first) {
    ORBITS_UNROLL
    for (int z = 0; z < kRunKnots; ++z) {
      float sum = 0;
      ORBITS_UNROLL
      for (int k = 0; k < 4; ++k) {
        const Four &four = table[tile.Corner(k) + (first + z) / 4];
        sum = fmaf(column.shares[k], four.values[(first + z) % 4], sum);
      }
      weights[z] = sum * factor;
    }
  }

  // The shadow of a column. Its row is held as a share of the last, so that saturating that keeps
  // it within the zeros.
  struct Track {
    float middle, step, last;
    uint32_t across, pitch;
    uint64_t cells;
  };

  // Adds kLoads slices from `first` on. All their loads are begun before the first is needed.
  ORBITS_INLINE static void AddSlices(const Track &track, const float (&weights)[kRunKnots],
                                      int first, float (&sums)[kSlices]) {
    uint32_t rows[kLoads];
    Cell cells[kLoads];
    const uint32_t pitch = Pinned(track.pitch);
    ORBITS_UNROLL
    for (int k = 0; k < kLoads; ++k) {
      const float dz = static_cast<float>(first + k) - (kSlices - 1) / 2.0F;
      rows[k] = Bits(fmaf(Saturate(fmaf(track.step, dz, track.middle)), track.last, kRowOrigin));
      cells[k] = LoadCell(track.cells + uint64_t{rows[k] >> kFractionBits} * pitch);
    }
    ORBITS_UNROLL
    for (int k = 0; k < kLoads; ++k) {
      const int z = (first + k) % kRun;
      const float from = weights[z / Spacing], to = weights[z / Spacing + 1];
      const float weight =
          z % Spacing ? fmaf(to - from, static_cast<float>(z % Spacing) / Spacing, from) : from;
      sums[first + k] = fmaf(Evaluate(cells[k], track.across, rows[k]), weight, sums[first + k]);
    }
  }

  ORBITS_INLINE static void Add(const hal_cuda_layers &packed, const hal_helix & /*helix*/,
                                const Tile &tile, const Column &column, const Entry &entry,
                                const Four *table, float (&sums)[kSlices]) {
    const float inverse = Reciprocal(entry.w.At(column.dx, column.dy));
    const float u = fmaf(entry.u.At(column.dx, column.dy), inverse, entry.column);
    if (!(u >= 0 && u < static_cast<float>(packed.columns + 1) && inverse > 0)) {
      return;
    }
    const float v = fmaf(entry.v.At(column.dx, column.dy), inverse, entry.row);
    const uint32_t left = static_cast<uint32_t>(u), pitch = packed.pitch * kElementBytes;
    const float last = static_cast<float>(packed.rows.count + 1), per_row = Reciprocal(last);
    // A row's bits also hold those of kRowOrigin, which the address takes off again.
    const Track track = {v * per_row,
                         entry.v.z * inverse * per_row,
                         last,
                         Halves(u - static_cast<float>(left), u - static_cast<float>(left)),
                         pitch,
                         Pinned(entry.elements + uint64_t{left} * kElementBytes -
                                uint64_t{Bits(kRowOrigin) >> kFractionBits} * pitch)};
    ORBITS_UNROLL
    for (int run = 0; run < kSlices; run += kRun) {
      float weights[kRunKnots];
      FindWeights(tile, column, table, inverse * inverse, weights, run / Spacing);
      bool has_weight = false;
      ORBITS_UNROLL
      for (const float weight : weights) {
        has_weight |= weight != 0;
      }
      if (has_weight) {
        ORBITS_UNROLL
        for (int first = run; first < run + kRun; first += kLoads) {
          AddSlices(track, weights, first, sums);
        }
      }
    }
  }
};

// In float32, for any volume and any knots.
struct FloatKernel {
  static constexpr int kSlices = HAL_CUDA_HELICAL_FLOAT_SLICES;
  static constexpr int kElementBytes = sizeof(float);

  ORBITS_INLINE static float Scale(const hal_cuda_layers & /*packed*/) { return 1; }

  ORBITS_INLINE static float KnotWeight(const Tile &tile, const Column &column, const Four *table,
                                        int knot) {
    float sum = 0;
    ORBITS_UNROLL
    for (int k = 0; k < 4; ++k) {
      sum = fmaf(column.shares[k], table[tile.Corner(k) + knot / 4].values[knot % 4], sum);
    }
    return sum;
  }

  // `u` and `v` count from the entry's element.
  ORBITS_INLINE static float Sample(const hal_cuda_layers &packed, const Entry &entry, float u,
                                    float v) {
    const float left = floorf(u), top = floorf(v), column = entry.column + left,
                row = entry.row + top;
    if (!(column >= 0 && row >= 0 && column <= static_cast<float>(packed.columns) &&
          row <= static_cast<float>(packed.rows.count))) {
      return 0;
    }
    const int element = static_cast<int>(row) * packed.pitch + static_cast<int>(column);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the other kernel needs the address as a number.
    const float *first = reinterpret_cast<const float *>(entry.elements) + element;
    const float *second = first + packed.pitch;
    const float upper = fmaf(first[1] - first[0], u - left, first[0]);
    const float lower = fmaf(second[1] - second[0], u - left, second[0]);
    return fmaf(lower - upper, v - top, upper);
  }

  ORBITS_INLINE static void Add(const hal_cuda_layers &packed, const hal_helix &helix,
                                const Tile &tile, const Column &column, const Entry &entry,
                                const Four *table, float (&sums)[kSlices]) {
    const int spacing = helix.knots[1];
    const float per_slice = Reciprocal(static_cast<float>(spacing));
    const float u = entry.u.At(column.dx, column.dy), v = entry.v.At(column.dx, column.dy);
    const float w = entry.w.At(column.dx, column.dy);
    int knot = 0;
    float from = 0, to = KnotWeight(tile, column, table, 0);
    ORBITS_UNROLL
    for (int z = 0; z < kSlices; ++z) {
      const int beyond = (tile.z + z) & (spacing - 1);
      if (z == 0 || beyond == 0) {
        from = to;
        to = KnotWeight(tile, column, table, ++knot);
      }
      const float dz = static_cast<float>(z) - (kSlices - 1) / 2.0F;
      const float inverse = Reciprocal(fmaf(entry.w.z, dz, w));
      const float weight = fmaf(to - from, static_cast<float>(beyond) * per_slice, from);
      const float value =
          Sample(packed, entry, fmaf(entry.u.z, dz, u) * inverse, fmaf(entry.v.z, dz, v) * inverse);
      sums[z] += value != 0 ? value * weight * inverse * inverse : 0;
    }
  }
};

template <int Slices>
ORBITS_INLINE void WriteColumn(const hal_slab &slab, int x, int y, int first, float scale,
                               const float (&sums)[Slices]) {
  if (x >= slab.size[0] || y >= slab.size[1]) {
    return;
  }
  float *column = slab.data + x * slab.stride[0] + y * slab.stride[1];
  ORBITS_UNROLL
  for (int z = 0; z < Slices; ++z) {
    const int slice = first + z - slab.slices.first;
    if (slice >= 0 && slice < slab.slices.count && (slab.overwrite || sums[z] != 0)) {
      AddToVoxel(column + slice * slab.stride[2], sums[z] * scale, slab.overwrite, slab.background);
    }
  }
}

template <class Kernel, class Team>
ORBITS_INLINE void AddTile(Team &team, const hal_cuda_helical_parameters &job, Place block,
                           Shared &shared) {
  using Sums = float[Kernel::kSlices];
  const Tile tile(job, block, Kernel::kSlices);
  if (tile.x >= job.slab.size[0]) {
    return;
  }
  team.Each([&](int rank, Sums &) {
    if (rank < job.layer_count) {
      shared.entries[rank] = MakeEntry(job, tile, Kernel::kSlices, Kernel::kElementBytes, rank);
      shared.uses[rank] = IsMet(job.packed, shared.entries[rank], Kernel::kSlices) ? kMet : kMissed;
      shared.spans[rank] = cone_hal_helix_span(&job.layers[rank]);
    }
  });
  const int columns = tile.across * tile.across, layer_fours = columns * tile.fours,
            room = Shared::kWeights / 4 / layer_fours;
  for (int first = 0; first < job.layer_count; first += room) {
    const int count = job.layer_count - first < room ? job.layer_count - first : room;
    team.Sync();
    team.Each([&](int rank, Sums &) {
      for (int item = rank; item < count * columns * tile.along; item += HAL_CUDA_ORBIT_THREADS) {
        WeighKnot(job, tile, first, item, shared);
      }
    });
    team.Sync();
    team.Each([&](int rank, Sums &sums) {
      const Column column(job.helix, tile, rank);
      const Four *table = shared.weights + column.first_knot;
      ORBITS_ROLLED
      for (int layer = first; layer < first + count; ++layer) {
        if (shared.uses[layer] == kWeighed) {
          Kernel::Add(job.packed, job.helix, tile, column, shared.entries[layer], table, sums);
        }
        table += layer_fours;
      }
    });
  }
  team.Each([&](int rank, Sums &sums) {
    const Column column(job.helix, tile, rank);
    WriteColumn(job.slab, tile.x + column.x, tile.y + column.y, tile.z, Kernel::Scale(job.packed),
                sums);
  });
}

} // namespace conebeam::orbits

#endif
