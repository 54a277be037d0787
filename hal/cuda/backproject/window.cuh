// Streams the views through shared memory: of each, only the window that a tile projects into.
#ifndef HAL_CUDA_BACKPROJECT_WINDOW_CUH
#define HAL_CUDA_BACKPROJECT_WINDOW_CUH

#include "hal/cuda/backproject/direct.cuh"

constexpr int kChunk = HAL_CUDA_CHUNK_BYTES;

// Addresses in shared memory are plain numbers, since the kernels compute them by dot products.
template <class Word> DEVICE_INLINE Word load_shared(unsigned address) {
  return *static_cast<const Word *>(__cvta_shared_to_generic(address));
}

template <class Word> DEVICE_INLINE void store_shared(unsigned address, Word word) {
  *static_cast<Word *>(__cvta_shared_to_generic(address)) = word;
}

// If it is wanted, starts to copy a chunk, or to clear it if it lies outside its image. Then moves
// `from` on by `step` bytes. Written in C++, this takes twice as many instructions.
template <bool AlwaysInside>
DEVICE_INLINE void copy_chunk(bool wanted, bool inside, unsigned to, const uint4 *&from,
                              int64_t step) {
#if __CUDA_ARCH__ >= 800
  if constexpr (AlwaysInside) {
    asm volatile("{ .reg .pred wanted; setp.ne.u32 wanted, %2, 0;"
                 "@wanted cp.async.cg.shared.global [%0], [%1], 16; }" ::"r"(to),
                 "l"(from), "r"(unsigned{wanted}));
  } else {
    asm volatile("{ .reg .pred wanted, outside; setp.ne.u32 wanted, %2, 0;"
                 "setp.eq.u32 outside, %3, 0;"
                 "@wanted cp.async.cg.shared.global [%0], [%1], 16, outside; }" ::"r"(to),
                 "l"(from), "r"(unsigned{wanted}), "r"(unsigned{inside}));
  }
#else
  if (wanted) {
    store_shared(to, inside ? __ldg(from) : uint4{});
  }
#endif
  asm volatile("add.s64 %0, %0, %1;" : "+l"(from) : "l"(step));
}

DEVICE_INLINE void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
  __syncthreads();
}

// Shared memory holds an entry for each view, the kernel's scratch, and two stages of windows.
template <const hal_cuda_tiling &Tiling> class Windows {
public:
  using Shape = Tile<Tiling.tile[0], Tiling.tile[1], Tiling.tile[2]>;
  static constexpr int kPitch = Tiling.pitch, kElement = Tiling.element_bytes;

  // path_of(slopes) says how the kernel would follow a shadow. A view that needs the fallback, or
  // whose window is too large, is left for Direct::add_windowless.
  template <class PathOf>
  __device__ Windows(const hal_cuda_backproject_parameters &job, const Shape &tile, PathOf path_of)
      : job_(job) {
    static_assert(HAL_CUDA_LAUNCH_VIEWS <= HAL_CUDA_BLOCK_THREADS);
    extern __shared__ Entry shared_memory[];
    entries_ = __cvta_generic_to_shared(shared_memory);
    const int view = threadIdx.x;
    int path = HAL_CUDA_UPRIGHT;
    const Entry own =
        view < job.filtered.view_count ? make_entry(tile, view, path_of, path) : Entry{};
    if (view < HAL_CUDA_LAUNCH_VIEWS) {
      shared_memory[view] = own;
    }
    path_ = __syncthreads_or(path == HAL_CUDA_LEANING) ? HAL_CUDA_LEANING
            : __syncthreads_or(path == HAL_CUDA_LEVEL) ? HAL_CUDA_LEVEL
                                                       : HAL_CUDA_UPRIGHT;
  }

  // The cheapest that serves all of the tile's windows.
  __device__ hal_cuda_path path() const { return path_; }

  __device__ Entry entry(int view) const { return load_shared<Entry>(entry_address(view)); }

  __device__ unsigned scratch() const { return entry_address(HAL_CUDA_LAUNCH_VIEWS); }

  // For each stage, calls begin_stage(its first view), and then add(first view, view of the stage,
  // address of the frame's origin) for each of its views that the tile can be seen in.
  template <class BeginStage, class Add>
  __device__ void for_each(BeginStage begin_stage, Add add) const {
    // The threads form a team for each view of a stage.
    const int team = threadIdx.x / kTeam, row = pinned(threadIdx.x % kTeam / kChunks);
    const int chunk = pinned(row < kRowStep ? threadIdx.x % kTeam % kChunks : kChunks);
    copy(team, row, chunk);
#pragma unroll 1
    for (int first = 0; first < job_.filtered.view_count; first += kStageViews) {
      begin_stage(first);
      int origins[kStageViews];
#pragma unroll
      for (int view = 0; view < kStageViews; ++view) {
        origins[view] = placement(first + view).origin;
      }
      wait_for_copies();
#pragma unroll
      for (int view = 0; view < kStageViews; ++view) {
        // The teams take turns, so that one computes while another's copies queue.
        if ((kStageViews == 1 || team == view) && first + kStageViews < HAL_CUDA_LAUNCH_VIEWS) {
          copy(first + kStageViews + team, row, chunk);
        }
        if (origins[view] & kWindowed) {
          add(first, view, window(first + view) + (origins[view] >> kOriginShift));
        }
      }
    }
  }

private:
  static constexpr int kChunks = Tiling.chunks, kRows = Tiling.rows;
  static constexpr int kStageViews = Tiling.stage_views, kScratchBytes = Tiling.scratch_bytes;
  static constexpr int kTeam = HAL_CUDA_BLOCK_THREADS / kStageViews, kRowStep = kTeam / kChunks;
  static constexpr int kBorder = Tiling.element == HAL_CUDA_PIXELS ? 0 : HAL_CUDA_BORDER;
  // The host gives the tensor kernel only views whose windows fit.
  static constexpr bool kAlwaysFits = Tiling.inset != 0;
  static constexpr float kInset = Tiling.inset, kLeft = Tiling.left + HAL_CUDA_WINDOW_SLACK,
                         kRight = Tiling.right + HAL_CUDA_WINDOW_SLACK,
                         kUpDown = Tiling.up_down + HAL_CUDA_WINDOW_SLACK;

  __device__ unsigned entry_address(int view) const { return entries_ + view * sizeof(Entry); }

  __device__ Placement placement(int view) const {
    return load_shared<Placement>(entry_address(view) + offsetof(Entry, placement));
  }

  __device__ unsigned window(unsigned view) const {
    return scratch() + kScratchBytes + view % (2 * kStageViews) * (job_.window_rows * kPitch);
  }

  // Raises `path` to what the view needs, even if the tile misses the band, so that a slab's
  // thickness changes no rounding.
  template <class PathOf>
  __device__ Entry make_entry(const Shape &tile, int view, PathOf path_of, int &path) const {
    Frame frame = make_frame(job_.views[view], tile, job_.filtered, false);
    if (frame.column * kElement % 4 != 0) { // the origin must start a word
      frame.u = frame.u.minus(1, frame.w);
      frame.column += 1;
    }
    const Shadow shadow(frame, Shape::kHalfX - kInset, Shape::kHalfY - kInset, Shape::kHalfZ);
    const Interval &u = shadow.u, &v = shadow.v;
    const int needed = max(path_of(shadow.slopes), job_.least_path);
    const int column = frame.column + kBorder, row = frame.row + kBorder;
    const auto chunk_at = [&](float offset) {
      return ((column + __float2int_rd(offset)) * kElement & -kChunk) / kChunk;
    };
    const int left = chunk_at(u.low - kLeft), right = chunk_at(u.high + kRight);
    const int top = row + __float2int_rd(v.low - kUpDown);
    const int bottom = row + __float2int_rd(v.high + kUpDown);
    if constexpr (!kAlwaysFits) {
      if (needed == HAL_CUDA_FALLBACK || right - left >= kChunks ||
          bottom - top >= job_.window_rows) {
        return Direct<Tiling>::make_entry(job_, tile, view);
      }
    }
    path = max(path, needed);

    const hal_cuda_images &images = job_.images;
    Entry entry = {frame.u, frame.v, frame.w, {}};
    if (right >= 0 && left < images.chunks && bottom >= 0 && top < images.rows) {
      const bool inside = left >= 0 && right < images.chunks && top >= 0 && bottom < images.rows;
      entry.placement = {(view * images.rows + top) * images.chunks + left, top,
                         static_cast<unsigned short>(min(right - left + 1, kChunks)),
                         static_cast<unsigned short>(min(bottom - top + 1, job_.window_rows)),
                         ((row - top) * kPitch + column * kElement - left * kChunk) *
                                 (1 << kOriginShift) +
                             kWindowed + (inside ? 0 : kCrossesEdge)};
    }
    return entry;
  }

  // Starts to copy one chunk of every kRowStep-th row of a window.
  __device__ void copy(int view, int row, int chunk) const {
    const hal_cuda_images &images = job_.images;
    const Placement place = placement(view);
    const int rows = chunk < place.chunks ? place.rows - row : 0;
    const uint4 *from =
        static_cast<const uint4 *>(images.data) + (place.first + row * images.chunks + chunk);
    const unsigned to = window(view) + row * kPitch + chunk * kChunk;
    const int64_t step = images.chunks * unsigned{kChunk * kRowStep};
    if (!(place.origin & kCrossesEdge)) {
#pragma unroll
      for (int down = 0; down < kRows; down += kRowStep) {
        copy_chunk<true>(down < rows, true, to + down * kPitch, from, step);
      }
      return;
    }
    const unsigned column = place.first - (view * images.rows + place.top) * images.chunks + chunk;
    const unsigned rows_inside = column < images.chunks ? images.rows : 0;
#pragma unroll
    for (int down = 0; down < kRows; down += kRowStep) {
      const bool inside = static_cast<unsigned>(place.top + row + down) < rows_inside;
      copy_chunk<false>(down < rows, inside, to + down * kPitch, from, step);
    }
  }

  const hal_cuda_backproject_parameters &job_;
  unsigned entries_;
  hal_cuda_path path_;
};

#endif
