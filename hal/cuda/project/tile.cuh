// Joseph's method and its transpose, for any geometry. A block keeps a tile of the volume in shared
// memory, and each warp traces the rays of another view through it. A adds each ray's part to an
// integer for its pixel. The transpose adds to integers in the tile.
//
// A Team is a block and its warps, or one thread under the fake driver. A Way is one of march.cuh.
#ifndef HAL_CUDA_PROJECT_TILE_CUH
#define HAL_CUDA_PROJECT_TILE_CUH

#include "hal/cuda/project/march.cuh"

namespace conebeam::cuda {

template <class Cell, int kSide> struct TileMemory {
  struct alignas(16) Column {
    Cell cell[HAL_CUDA_RAY_COLUMN];
  };

  static constexpr int kColumns = HAL_CUDA_RAY_CELLS(kSide) / HAL_CUDA_RAY_COLUMN;
  Column columns[kColumns];
  RayFrame frames[HAL_CUDA_RAY_VIEWS];
  int next_item;
};

// The few rays that March cannot take: those along z, and those that may end in the tile.
template <int kSide, class Way, class Team>
RAY_APART Way Walk(Team team, Way way, typename Way::Cell *cells, int size_x, int size_y,
                   int size_z, float from, float to, TileRay ray, int main) {
  const int size[] = {size_x, size_y, size_z};
  const int stride[] = {TileLayout<kSide, 0>::kX, TileLayout<kSide, 0>::kY, 1};
  const int a = (main + 1) % 3, b = (main + 2) % 3;
  const float *point = ray.point, *d = ray.direction;
  const float start = point[main] + from * d[main], end = point[main] + to * d[main];
  for (int k = 0; k < size[main]; ++k) {
    const auto plane = static_cast<float>(k);
    const float share =
        fminf(plane + 0.5F, fmaxf(start, end)) - fmaxf(plane - 0.5F, fminf(start, end));
    const float t = (plane - point[main]) / d[main];
    const float p = point[a] + t * d[a] + 1, q = point[b] + t * d[b] + 1;
    if (share > 0 && p > 0 && p < static_cast<float>(size[a] + 1) && q > 0 &&
        q < static_cast<float>(size[b] + 1)) {
      const float right = p - floorf(p), up = q - floorf(q);
      auto *cell = cells + (k + 1) * stride[main] + static_cast<int>(p) * stride[a] +
                   static_cast<int>(q) * stride[b];
      way.Visit(team, cell, share * (1 - right) * (1 - up));
      way.Visit(team, cell + stride[a], share * right * (1 - up));
      way.Visit(team, cell + stride[b], share * (1 - right) * up);
      way.Visit(team, cell + stride[a] + stride[b], share * right * up);
    }
  }
  return way;
}

// A ray whose main axis is x or y: its place in cells at plane 0, and the planes that it needs.
struct Crossing {
  float across, up, across_step, up_step;
  int first, end;
};

template <class Team>
RAY_INLINE Crossing CrossingOf(Team team, const RayTile &tile, const TileRay &ray, bool along_y) {
  const float *point = ray.point, *d = ray.direction;
  const float inverse = team.Inverse(along_y ? d[1] : d[0]), plane = along_y ? point[1] : point[0];
  Crossing c;
  c.across_step = (along_y ? d[0] : d[1]) * inverse;
  c.up_step = d[2] * inverse;
  c.across = (along_y ? point[0] : point[1]) + 1 - plane * c.across_step;
  c.up = point[2] + 1 - plane * c.up_step;
  const auto planes = static_cast<float>(along_y ? tile.size[1] : tile.size[0]);
  float first = 0, last = planes - 1;
  const auto keep_within = [&](float place, float step, int size) {
    const float scale = team.Inverse(step);
    const float a = -place * scale, b = (static_cast<float>(size + 1) - place) * scale;
    first = fmaxf(first, fminf(a, b));
    last = fminf(last, fmaxf(a, b));
  };
  keep_within(c.across, c.across_step, along_y ? tile.size[0] : tile.size[1]);
  keep_within(c.up, c.up_step, tile.size[2]);
  c.first = team.Round(ceilf(fminf(first, planes)));
  c.end = team.Round(floorf(fmaxf(last, -1))) + 1;
  return c;
}

// The whole warp goes through the same planes. The rays that are not `taken` stay outside the tile.
template <int kSide, int kMain, class Way, class Team>
RAY_INLINE void MarchTogether(Team team, Way &way, typename Way::Cell *cells, const Crossing &c,
                              bool taken) {
  if (!team.Any(taken)) {
    return;
  }
  using Layout = TileLayout<kSide, kMain>;
  const int first = team.Least(taken ? c.first : kSide), end = team.Greatest(taken ? c.end : 0);
  const int groups =
      static_cast<int>(static_cast<unsigned>(end - first + kPlaneGroup - 1) / kPlaneGroup);
  const int latest = kSide - groups * kPlaneGroup, start = first < latest ? first : latest;
  constexpr auto kOne = static_cast<float>(1 << Way::kFractionBits);
  const auto planes = static_cast<float>(start);
  const Course course = {
      taken ? team.Round((c.across + planes * c.across_step) * kOne + Way::kRounding) : -1,
      taken ? team.Round((c.up + planes * c.up_step) * kOne + Way::kRounding) : -1,
      taken ? team.Round(c.across_step * kOne) : 0, taken ? team.Round(c.up_step * kOne) : 0};
  way.template March<Layout>(team, cells + (start + 1) * Layout::kPlane, groups, course);
}

// Takes every `parts`-th warpful of one view's rays. `scale` turns a sum or a pixel into an
// integer.
template <int kSide, class Way, class Team>
RAY_INLINE void TraceView(Team team, const ProjectJob &all, const RayTile &tile,
                          const RayFrame &frame, typename Way::Cell *cells, int view, int part,
                          int parts, float down, float scale) {
  const int rows = frame.rows, columns = frame.columns, step = parts * team.Lanes();
  const int own = part * team.Lanes() + team.Lane();
  const int column_step = step / rows, row_step = step % rows;
  const int64_t origin =
      (int64_t{view} * all.beam.columns + frame.first[0]) * all.pitch + frame.first[1];
  for (int column = own / rows, row = own % rows; team.Any(column < columns);) {
    const bool exists = column < columns;
    const int64_t pixel = origin + (column * all.pitch + row);
    Way way;
    if constexpr (Way::kSpreads) {
      way.value = exists ? team.Round(all.job.loaded[pixel] * down * scale) : 0;
    }
    const TileRay ray = RayOf(all.beam, frame, column, row);
    const int main =
        cone_hal_main_axis(&all.beam, ray.direction[0], ray.direction[1], ray.direction[2]);
    const bool walks = main == 2 || frame.has_ends;
    const Crossing crossing = CrossingOf(team, tile, ray, main == 1);
    const bool marches = exists && !walks && crossing.first < crossing.end;
    if (exists && walks) {
      way = Walk<kSide>(team, way, cells, tile.size[0], tile.size[1], tile.size[2], frame.reach[0],
                        frame.reach[1], ray, main);
    }
    MarchTogether<kSide, 0>(team, way, cells, crossing, marches && main == 0);
    MarchTogether<kSide, 1>(team, way, cells, crossing, marches && main == 1);
    if constexpr (!Way::kSpreads) {
      if (way.sum != 0) {
        team.Add(all.sums + pixel, team.Round(way.sum * scale));
      }
    }
    row += row_step;
    column += column_step + (row >= rows);
    row -= row >= rows ? rows : 0;
  }
}

// Calls visit(column, its first voxel) for each column of cells, with NULL for those of the border.
template <int kSide, class Team, class Memory, class Visit>
RAY_INLINE void ForEachColumn(Team team, const hal_block &voxels, const RayTile &tile,
                              Memory &memory, Visit visit) {
  for (int index = team.Rank(); index < Memory::kColumns; index += team.Size()) {
    const int x = index % (kSide + 1) - 1, y = index / (kSide + 1) - 1;
    const bool inside = x >= 0 && x < tile.size[0] && y >= 0 && y < tile.size[1];
    visit(memory.columns[index],
          inside ? cone_hal_element(&voxels, tile.corner[0] + x, tile.corner[1] + y, tile.corner[2])
                 : nullptr);
  }
}

// Fills the cells. Returns whether this thread found any work.
template <int kSide, class Way, class Team, class Memory>
RAY_INLINE bool Stage(Team team, const hal_block &voxels, const RayTile &tile, Memory &memory,
                      float down) {
  bool has_work = Way::kSpreads;
  ForEachColumn<kSide>(team, voxels, tile, memory, [&](auto &to, const float *voxel) {
    typename Memory::Column column = {};
    if constexpr (!Way::kSpreads) {
      float value = 0;
      for (int z = 0; z < HAL_CUDA_RAY_COLUMN; ++z) {
        const bool exists = z < HAL_CUDA_RAY_SLICES && voxel && z < tile.size[2];
        const float above = exists ? voxel[z * voxels.stride[2]] * down * kCellScale : 0;
        column.cell[z] = Way::Pack(value, above);
        has_work |= above != 0;
        value = above;
      }
    }
    to = column;
  });
  return has_work;
}

template <int kSide, class Way, class Team>
RAY_INLINE void TraceTile(Team team, const ProjectJob &all, const int (&index)[3],
                          TileMemory<typename Way::Cell, kSide> &memory) {
  const hal_block &voxels = all.job.voxels;
  const int views = all.job.pixels.size[2];
  RayTile tile;
  for (int m = 0; m < 3; ++m) {
    const int side = m == 2 ? HAL_CUDA_RAY_SLICES : kSide, left = voxels.size[m] - index[m] * side;
    tile.corner[m] = index[m] * side;
    tile.first[m] = voxels.first[m] + tile.corner[m];
    tile.size[m] = left < side ? left : side;
  }
  bool is_seen = false;
  for (int view = team.Rank(); view < views; view += team.Size()) {
    MakeFrame(all, RayTile(tile), view, memory.frames[view]);
    is_seen |= memory.frames[view].columns > 0;
  }
  if (team.Rank() == 0) {
    memory.next_item = 0;
  }
  const PeakScale peak = ScaleOf(*all.peak);
  if (!team.SyncAny(is_seen || (Way::kSpreads && all.job.overwrite)) ||
      !team.SyncAny(Stage<kSide, Way>(team, voxels, tile, memory, peak.down))) {
    return;
  }
  float scale = all.gain;
  if constexpr (Way::kSpreads) {
    // Scaled pixels are below 4, so a power of two under 2^28 / rays keeps every cell below 2^30.
    float rays = 1;
    for (int view = 0; view < views; ++view) {
      rays += memory.frames[view].crowding;
    }
    scale = ScaleOf(MagnitudeBits(rays)).down * (1 << 27);
  }
  // A launch of few views cuts them into parts, so that every warp has some.
  const int parts = (HAL_CUDA_RAY_VIEWS + views - 1) / views;
  for (int item = 0; (item = team.Take(&memory.next_item)) < views * parts;) {
    const int view = item % views;
    if (memory.frames[view].columns > 0) {
      TraceView<kSide, Way>(team, all, tile, memory.frames[view], memory.columns->cell, view,
                            item / views, parts, peak.down, scale);
    }
  }
  if constexpr (Way::kSpreads) {
    (void)team.SyncAny(false);
    const float unit = 1 / scale;
    ForEachColumn<kSide>(team, voxels, tile, memory, [&](const auto &from, float *voxel) {
      const auto column = from;
      float before[HAL_CUDA_RAY_SLICES];
      for (int z = 0; z < HAL_CUDA_RAY_SLICES; ++z) {
        before[z] =
            voxel && z < tile.size[2] && !all.job.overwrite ? voxel[z * voxels.stride[2]] : 0;
      }
      for (int z = 0; z < HAL_CUDA_RAY_SLICES; ++z) {
        if (voxel && z < tile.size[2]) {
          voxel[z * voxels.stride[2]] =
              before[z] + static_cast<float>(column.cell[z + 1]) * unit * peak.up;
        }
      }
    });
  }
}

} // namespace conebeam::cuda

#endif
