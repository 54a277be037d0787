// Joseph's method and its transpose, for any geometry. A block keeps a tile of the volume in shared
// memory, and each warp traces the rays of another view through it. A adds each ray's part to an
// integer for its pixel. The transpose adds to integers in the tile.
//
// A Team is a block and its warps, or one thread under the fake driver. A Way is one of march.cuh.
#ifndef HAL_CUDA_PROJECT_TILE_CUH
#define HAL_CUDA_PROJECT_TILE_CUH

#include <type_traits>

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

// The whole warp goes through the same planes, which are all that any of its rays needs. A ray that
// is not `taken` stays outside the tile. One that misses it meets only the border.
template <int kSide, int kMain, class Way, class Team>
RAY_INLINE void MarchTogether(Team team, Way &way, typename Way::Cell *cells, const RayTile &tile,
                              const TileRay &ray, bool taken) {
  using Layout = TileLayout<kSide, kMain>;
  constexpr auto kOne = static_cast<float>(1 << Way::kFractionBits);
  const float *point = ray.point, *d = ray.direction;
  const float inverse = team.Inverse(d[kMain]) * kOne;
  const float across_step = d[!kMain] * inverse, up_step = d[2] * inverse;
  // The planes at which it passes the borders on either side.
  const float run = d[kMain] * team.Inverse(d[!kMain]);
  const float a = point[kMain] - (point[!kMain] + 1) * run;
  const float b = point[kMain] + (static_cast<float>(tile.size[!kMain]) - point[!kMain]) * run;
  const int first = team.Least(taken ? team.RoundUp(fminf(a, b)) : kSide);
  const int last = team.Greatest(taken ? team.RoundDown(fmaxf(a, b)) : -1);
  const int from = first > 0 ? first : 0,
            end = last < tile.size[kMain] ? last + 1 : tile.size[kMain];
  if (from >= end) {
    return;
  }
  const int groups = (end - from + kPlaneGroup - 1) >> kPlaneGroupBits;
  const int latest = kSide - groups * kPlaneGroup, start = from < latest ? from : latest;
  const float planes = static_cast<float>(start) - point[kMain];
  constexpr int kOutside = 64 << Way::kFractionBits;
  constexpr float kFirstCell = kOne + Way::kRounding;
  const auto fixed = [&](float value, int otherwise) {
    return static_cast<unsigned>(taken ? team.Round(value) : otherwise);
  };
  const Course course = {fixed(point[!kMain] * kOne + kFirstCell + planes * across_step, kOutside),
                         fixed(point[2] * kOne + kFirstCell + planes * up_step, kOutside),
                         fixed(across_step, 0), fixed(up_step, 0)};
  way.template March<Layout>(team, cells, start, groups, course);
}

template <int kSide, class Way, class Team>
RAY_INLINE void TraceAnyRay(Team team, Way &way, typename Way::Cell *cells, const hal_beam &beam,
                            const RayTile &tile, const RayFrame &frame, const TileRay &ray,
                            bool exists) {
  const int main = cone_hal_main_axis(&beam, ray.direction[0], ray.direction[1], ray.direction[2]);
  const bool walks = main == 2 || frame.walks;
  if (exists && walks) {
    way = Walk<kSide>(team, way, cells, tile.size[0], tile.size[1], tile.size[2], frame.reach[0],
                      frame.reach[1], ray, main);
  }
  if (team.Any(exists && !walks && main == 0)) {
    MarchTogether<kSide, 0>(team, way, cells, tile, ray, exists && !walks && main == 0);
  }
  if (team.Any(exists && !walks && main == 1)) {
    MarchTogether<kSide, 1>(team, way, cells, tile, ray, exists && !walks && main == 1);
  }
}

// Some of one view's rays: every `parts`-th warpful, going down each column of the shadow in turn.
struct ViewPart {
  int view, part, parts;
  float down, scale; // from a pixel to an integer. A sum of cells needs only `scale`
};

template <int kSide, int kMain, class Way, class Team>
RAY_INLINE void TraceView(Team team, const ProjectJob &all, const RayTile &tile,
                          const RayFrame &shared, typename Way::Cell *cells, ViewPart share) {
  // A's fast path has registers to spare for the frame.
  constexpr bool kCopies = kMain != kNoCommonAxis && !Way::kSpreads;
  std::conditional_t<kCopies, const RayFrame, const RayFrame &> frame = shared;
  const int rows = frame.rows, step = share.parts * team.Lanes();
  const int own = share.part * team.Lanes() + team.Lane();
  const int64_t origin =
      (int64_t{share.view} * all.beam.columns + frame.first[0]) * all.pitch + frame.first[1];
  int pixel = own / rows * all.pitch + own % rows;
  const int whole_columns = step / rows, pixel_step = whole_columns * all.pitch + step % rows;
  const int own_column = own / rows;
  float i = static_cast<float>(own_column) - frame.centre[0];
  float j = static_cast<float>(own % rows) - frame.centre[1];
  const float i_end = static_cast<float>(frame.columns) - frame.centre[0];
  const float j_end = static_cast<float>(rows) - frame.centre[1];
  while (team.Any(i < i_end)) {
    const bool exists = i < i_end;
    Way way;
    if constexpr (Way::kSpreads) {
      way.value = exists ? rintf((all.job.loaded + origin)[pixel] * share.down * share.scale) : 0;
    }
    if constexpr (kMain == kNoCommonAxis) {
      TraceAnyRay<kSide>(team, way, cells, all.beam, tile, frame,
                         RayOf(frame, all.beam.curved, i, j), exists);
    } else {
      MarchTogether<kSide, kMain>(team, way, cells, tile,
                                  RayOf(frame, false, fminf(i, i_end - 1), j), true);
    }
    if constexpr (!Way::kSpreads) {
      if (exists && way.sum != 0) {
        team.Add(all.sums + origin + pixel, team.Round(way.sum * share.scale));
      }
    }
    i += static_cast<float>(whole_columns);
    j += static_cast<float>(step % rows);
    pixel += pixel_step;
    const bool wraps = j >= j_end;
    i += wraps ? 1.0F : 0;
    j -= wraps ? static_cast<float>(rows) : 0;
    pixel += wraps ? all.pitch - rows : 0;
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
    scale = fminf(ScaleOf(MagnitudeBits(rays)).down * (1 << 27), Way::kGreatestValue / 4);
  }
  // A launch of few views cuts them into parts, so that every warp has some.
  const int parts = (HAL_CUDA_RAY_VIEWS + views - 1) / views;
  for (int item = 0; (item = team.Take(&memory.next_item)) < views * parts;) {
    const ViewPart share = {item % views, item / views, parts, peak.down, scale};
    const RayFrame &frame = memory.frames[share.view];
    auto *cells = memory.columns->cell;
    if (frame.columns == 0) {
      continue;
    }
    if (frame.main == 0) {
      TraceView<kSide, 0, Way>(team, all, tile, frame, cells, share);
    } else if (frame.main == 1) {
      TraceView<kSide, 1, Way>(team, all, tile, frame, cells, share);
    } else {
      TraceView<kSide, kNoCommonAxis, Way>(team, all, tile, frame, cells, share);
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
