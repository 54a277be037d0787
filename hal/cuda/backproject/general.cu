// The kernels that need no windows, and the small ones that every job uses.
#include "hal/correct.h"
#include "hal/cuda/backproject/direct.cuh"

namespace {

constexpr hal_cuda_tiling kGeneral = HAL_CUDA_GENERAL_TILING;
constexpr hal_cuda_tiling kGeneralHalf = HAL_CUDA_GENERAL_HALF_TILING;
constexpr hal_cuda_tiling kSparseHalf = HAL_CUDA_SPARSE_HALF_TILING;
constexpr hal_cuda_tiling kThin = HAL_CUDA_THIN_TILING;
constexpr hal_cuda_tiling kThinHalf = HAL_CUDA_THIN_HALF_TILING;

// Adds the views whose paths are from First to Path, all by the latter. A loop for each path keeps
// one's registers out of another's way.
template <const hal_cuda_tiling &Tiling, hal_cuda_path Path, hal_cuda_path First = Path>
DEVICE_INLINE void add_views(float (&sums)[HAL_CUDA_DIRECT_VOXELS],
                             const hal_cuda_backproject_parameters &job, const Entry *entries,
                             float dx, float dy, int step_y) {
  using Reader = Direct<Tiling>;
  constexpr bool kIsFixed = Tiling.element != HAL_CUDA_PIXELS && Path != HAL_CUDA_FALLBACK;
  constexpr bool kHasShortSums = kIsFixed && Path == HAL_CUDA_UPRIGHT;
  const auto is_wanted = [&](int view) {
    constexpr int kLeast = kDirect + (First << kPathShift), kSpan = (Path - First + 1)
                                                                    << kPathShift;
    return static_cast<unsigned>(entries[view].placement.origin - kLeast) < kSpan;
  };
  if (!__syncthreads_or(threadIdx.x < job.filtered.view_count && is_wanted(threadIdx.x))) {
    return;
  }
  __half2 short_sums[Reader::kVoxels / 2] = {};
  typename Reader::Image image(job);
#pragma unroll 1
  for (int view = 0; view < job.filtered.view_count; ++view, image.advance(1)) {
    const Entry entry = entries[view];
    if (kHasShortSums && view % kSummedViews == 0) {
      carry(short_sums, sums);
    }
    if (!is_wanted(view)) {
      continue;
    }
    const Line line(entry, dx, dy, step_y);
    const Placement &place = entry.placement;
    const bool clamps = place.origin & kCrossesEdge;
    if constexpr (!kIsFixed) {
      Reader::template add_view<Path>(sums, image, line, place);
    } else if constexpr (kHasShortSums) {
      clamps ? Reader::template add_upright_view<true>(short_sums, image, line, place)
             : Reader::template add_upright_view<false>(short_sums, image, line, place);
    } else {
      clamps ? Reader::template add_view_in_fixed_point<Path, true>(sums, image, line, place)
             : Reader::template add_view_in_fixed_point<Path, false>(sums, image, line, place);
    }
  }
  if (kHasShortSums) {
    carry(short_sums, sums);
  }
}

// A thread's first voxel in its tile. A warp's form a patch of 8 x 4, whose pixels lie in few lines
// of the cache.
template <class Shape> DEVICE_INLINE int2 first_voxel(int thread) {
  constexpr unsigned kPatchX = 8, kPatchY = kWarp / kPatchX, kAcross = Shape::kWidth / kPatchX;
  const unsigned warp = thread / unsigned{kWarp}, lane = thread % unsigned{kWarp};
  return make_int2(warp % kAcross * kPatchX + lane % kPatchX,
                   warp / kAcross * kPatchY + lane / kPatchX);
}

// A thread takes a column of the tile, or in a tile of one slice a line along y.
template <const hal_cuda_tiling &Tiling>
DEVICE_INLINE void backproject(const hal_cuda_backproject_parameters &job) {
  using Shape = Tile<Tiling.tile[0], Tiling.tile[1], Tiling.tile[2]>;
  using Reader = Direct<Tiling>;
  constexpr int kVoxels = Reader::kVoxels;
  constexpr int kStepY = Shape::kSlices == 1 ? Shape::kHeight / kVoxels : 0;
  __shared__ Entry entries[HAL_CUDA_LAUNCH_VIEWS];
  const Shape tile(job.slab);
  if (threadIdx.x < job.filtered.view_count) {
    entries[threadIdx.x] = Reader::make_entry(job, tile, threadIdx.x);
  }
  __syncthreads();

  const auto [x, y] = first_voxel<Shape>(threadIdx.x);
  const float dx = x - Shape::kHalfX, dy = y + (kStepY * (kVoxels - 1) / 2.0f - Shape::kHalfY);
  float sums[kVoxels] = {};
  if constexpr (kStepY == 0) {
    add_views<Tiling, HAL_CUDA_UPRIGHT>(sums, job, entries, dx, dy, 0);
    add_views<Tiling, HAL_CUDA_LEVEL>(sums, job, entries, dx, dy, 0);
  }
  // A line along y always leans. On pixels, the leaning path is the fallback.
  constexpr hal_cuda_path kRest = kStepY ? HAL_CUDA_UPRIGHT : HAL_CUDA_LEANING;
  if constexpr (Tiling.element == HAL_CUDA_PIXELS) {
    add_views<Tiling, HAL_CUDA_FALLBACK, kRest>(sums, job, entries, dx, dy, kStepY);
  } else {
    add_views<Tiling, HAL_CUDA_LEANING, kRest>(sums, job, entries, dx, dy, kStepY);
    add_views<Tiling, HAL_CUDA_FALLBACK>(sums, job, entries, dx, dy, kStepY);
  }
  const int2 first = first_voxel<Shape>(pinned(threadIdx.x));
  const float unscale = 1 / cone_hal_cuda_scale(&job.filtered);
#pragma unroll
  for (int voxel = 0; voxel < kVoxels; ++voxel) {
    add_to_voxel(job.slab, tile.x + first.x, tile.y + first.y + kStepY * voxel,
                 tile.z + (kStepY ? 0 : voxel), sums[voxel] * unscale);
  }
}

// Pixels `column`, which is even, and the next. The ends of the rows are zeros.
template <class Pair>
DEVICE_INLINE float2 two_pixels(const hal_cuda_layout &filtered, int view, int row, int column) {
  if (column < 0 || column >= filtered.columns || row < 0 || row >= filtered.rows.count) {
    return {0, 0};
  }
  const Pair pair = __ldg(static_cast<const Pair *>(filtered.data) +
                          cone_hal_cuda_pixel_index(&filtered, view, row, column) / 2);
  return {pair.x, pair.y};
}

// Makes a chunk of cells in each of some rows.
template <hal_cuda_element Element>
DEVICE_INLINE void pack(const hal_cuda_pack_parameters &job, int view, int first_row, int chunk) {
  constexpr bool kIsFloat = Element == HAL_CUDA_FLOAT_PAIRS;
  using Pair = std::conditional_t<kIsFloat, float2, __half2>;
  constexpr int kRows = HAL_CUDA_PACK_ROWS, kCells = Element == HAL_CUDA_HALF_PAIRS ? 4 : 2;
  const int column = chunk * kCells - HAL_CUDA_BORDER;
  float2 left[kRows + 1], right[kRows + 1] = {};
#pragma unroll
  for (int row = 0; row <= kRows; ++row) {
    left[row] = two_pixels<Pair>(job.filtered, view, first_row + row - HAL_CUDA_BORDER, column);
    if (!kIsFloat) {
      right[row] =
          two_pixels<Pair>(job.filtered, view, first_row + row - HAL_CUDA_BORDER, column + 2);
    }
  }
  uint4 *cells = static_cast<uint4 *>(job.cells.data) +
                 (int64_t{view} * job.cells.rows + first_row) * job.cells.chunks + chunk;
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    const float2 a = left[row], b = right[row], below_a = left[row + 1], below_b = right[row + 1];
    uint2 first, second;
    if constexpr (kIsFloat) {
      first = make_float_pair(a.x, below_a.x);
      second = make_float_pair(a.y, below_a.y);
    } else if constexpr (Element == HAL_CUDA_HALF_PAIRS) {
      first = {make_half_pair(a.x, below_a.x), make_half_pair(a.y, below_a.y)};
      second = {make_half_pair(b.x, below_b.x), make_half_pair(b.y, below_b.y)};
    } else {
      first = make_half_quad(a.x, a.y, below_a.x, below_a.y);
      second = make_half_quad(a.y, b.x, below_a.y, below_b.x);
    }
    if (first_row + row < job.cells.rows) {
      cells[row * job.cells.chunks] = {first.x, first.y, second.x, second.y};
    }
  }
}

DEVICE_INLINE int64_t first_item() {
  return static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
}

DEVICE_INLINE int64_t item_step() {
  return static_cast<int64_t>(gridDim.x) * blockDim.x;
}

DEVICE_INLINE int64_t pixel_count(const hal_cuda_layout &layout) {
  return static_cast<int64_t>(layout.columns) * layout.rows.count * layout.view_count;
}

} // namespace

// voxel += sum over views of bilinear(u / w, v / w) / w^2
#define GENERAL_KERNEL(name, tiling)                                                               \
  extern "C" __global__ void __launch_bounds__(HAL_CUDA_BLOCK_THREADS, 4)                          \
      name(const __grid_constant__ hal_cuda_backproject_parameters job) {                          \
    backproject<tiling>(job);                                                                      \
  }

GENERAL_KERNEL(cone_backproject_general, kGeneral)
GENERAL_KERNEL(cone_backproject_general_half, kGeneralHalf)
GENERAL_KERNEL(cone_backproject_sparse_half, kSparseHalf)
GENERAL_KERNEL(cone_backproject_thin, kThin)
GENERAL_KERNEL(cone_backproject_thin_half, kThinHalf)

extern "C" __global__ void __launch_bounds__(HAL_CUDA_PACK_THREADS)
    cone_pack_cells(const __grid_constant__ hal_cuda_pack_parameters job) {
  const unsigned item = blockIdx.x * HAL_CUDA_PACK_THREADS + threadIdx.x;
  const int chunk = item % job.cells.chunks,
            first_row = item / job.cells.chunks * HAL_CUDA_PACK_ROWS;
  if (job.element == HAL_CUDA_FLOAT_PAIRS) {
    pack<HAL_CUDA_FLOAT_PAIRS>(job, blockIdx.y, first_row, chunk);
  } else if (job.element == HAL_CUDA_HALF_PAIRS) {
    pack<HAL_CUDA_HALF_PAIRS>(job, blockIdx.y, first_row, chunk);
  } else {
    pack<HAL_CUDA_HALF_QUADS>(job, blockIdx.y, first_row, chunk);
  }
}

extern "C" __global__ void
cone_clear_borders(const __grid_constant__ hal_cuda_border_parameters job) {
  // In pairs, the row before the border holds a part of it, and its last row a part of the next
  // view.
  const bool pairs = job.format == HAL_CUDA_BINARY16_PAIRS;
  const unsigned kept[] = {pairs ? 0x0000ffffu : ~0u, 0, pairs ? 0xffff0000u : 0};
  static_assert(HAL_CUDA_BORDER == 2);
  const int64_t words = job.images.chunks * (HAL_CUDA_CHUNK_BYTES / sizeof(unsigned));
  for (int64_t item = first_item(); item < words * job.view_count; item += item_step()) {
    unsigned *word = static_cast<unsigned *>(job.images.data) +
                     ((item / words + 1) * job.images.rows - (HAL_CUDA_BORDER + 1)) * words +
                     item % words;
#pragma unroll
    for (int row = 0; row <= HAL_CUDA_BORDER; ++row) {
      word[row * words] &= kept[row];
    }
  }
}

// peak = max(peak, |plain|). Floats that are not negative are ordered as their bits are.
extern "C" __global__ void cone_load_peak(const __grid_constant__ hal_cuda_load_parameters job) {
  float peak = 0;
  for (int64_t item = first_item(); item < pixel_count(job.filtered); item += item_step()) {
    peak = fmaxf(peak, fabsf(job.plain[item]));
  }
  atomicMax(reinterpret_cast<int *>(job.filtered.peak), __float_as_int(peak));
}

extern "C" __global__ void cone_load_batch(const __grid_constant__ hal_cuda_load_parameters job) {
  const hal_cuda_layout &filtered = job.filtered;
  const float scale = cone_hal_cuda_scale(&filtered);
  for (int64_t item = first_item(); item < pixel_count(filtered); item += item_step()) {
    const int64_t line = item / filtered.columns;
    cone_hal_cuda_store(&filtered, scale, line / filtered.rows.count, line % filtered.rows.count,
                        item % filtered.columns, job.plain[item]);
  }
}

extern "C" __global__ void cone_mask_field(const __grid_constant__ hal_cuda_mask_parameters job) {
  const hal_slab &slab = job.slab;
  const int64_t voxels = static_cast<int64_t>(slab.size[0]) * slab.size[1] * slab.slices.count;
  for (int64_t item = first_item(); item < voxels; item += item_step()) {
    const int64_t line = item / slab.size[0];
    const int x = item % slab.size[0], y = line % slab.size[1], z = line / slab.size[1];
    if (job.everything || !cone_hal_in_field(&job.field, x, y, slab.slices.first + z)) {
      slab.data[x * slab.stride[0] + y * slab.stride[1] + z * slab.stride[2]] = slab.background;
    }
  }
}
