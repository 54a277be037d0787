// Streams the views through shared memory: of each, only the window that a tile projects into.
#ifndef HAL_CUDA_BACKPROJECT_WINDOW_CUH
#define HAL_CUDA_BACKPROJECT_WINDOW_CUH

#include "hal/cuda/backproject/frame.cuh"

constexpr int kChunk = HAL_CUDA_CHUNK_BYTES;

// Addresses in shared memory are plain numbers, since the kernels compute them by dot products.
template <class Word> DEVICE_INLINE Word load_shared(unsigned address) {
  return *static_cast<const Word *>(__cvta_shared_to_generic(address));
}

template <class Word> DEVICE_INLINE void store_shared(unsigned address, Word word) {
  *static_cast<Word *>(__cvta_shared_to_generic(address)) = word;
}

// Makes the compiler keep a value in a register, where it would compute it again for every view.
DEVICE_INLINE unsigned pinned(unsigned value) {
  return __shfl_sync(~0u, value, threadIdx.x % kWarp);
}

DEVICE_INLINE __half2 as_halves(unsigned bits) {
  return reinterpret_cast<const __half2 &>(bits);
}

DEVICE_INLINE unsigned as_bits(__half2 halves) {
  return reinterpret_cast<const unsigned &>(halves);
}

// Adding this to a float rounds it to `Bits` binary places, and leaves it in the sum's last bits.
template <int Bits> constexpr float kRounder = 1.5f * (1 << (23 - Bits));

template <int Bits> DEVICE_INLINE unsigned fixed_point(float sum) {
  return __float_as_uint(sum) - __float_as_uint(kRounder<Bits>);
}

// Where a window lies in its image. One that misses the image is all zeros.
struct alignas(16) Placement {
  int first; // its first chunk, counted through all the images
  int top;
  unsigned short chunks, rows;
  int origin; // bytes from its start to the origin of the view's frame, plus these flags
};

constexpr int kVisible = 1, kCrossesEdge = 2, kFlags = kVisible | kCrossesEdge;

// A view, as one tile sees it.
struct Entry {
  Plane u, v, w; // as in Frame
  Placement placement;
};

static_assert(sizeof(Entry) == HAL_CUDA_ENTRY_BYTES);

struct Interval {
  float low = INFINITY, high = -INFINITY;

  __device__ void include(float value) {
    low = fminf(low, value);
    high = fmaxf(high, value);
  }
};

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

  __device__ Windows(const hal_cuda_backproject_parameters &job, const Shape &tile) : job_(job) {
    extern __shared__ Entry shared_memory[];
    entries_ = __cvta_generic_to_shared(shared_memory);
    for (int view = threadIdx.x; view < HAL_CUDA_LAUNCH_VIEWS; view += HAL_CUDA_BLOCK_THREADS) {
      shared_memory[view] = view < job.filtered.view_count ? make_entry(tile, view) : Entry{};
    }
    __syncthreads();
  }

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
        if (origins[view] & kVisible) {
          add(first, view, window(first + view) + (origins[view] & ~kFlags));
        }
      }
    }
  }

private:
  static constexpr int kChunks = Tiling.chunks, kRows = Tiling.rows;
  static constexpr int kStageViews = Tiling.stage_views, kScratchBytes = Tiling.scratch_bytes;
  static constexpr int kTeam = HAL_CUDA_BLOCK_THREADS / kStageViews, kRowStep = kTeam / kChunks;
  static constexpr int kBorder = Tiling.element != HAL_CUDA_PIXELS;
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

  // With w > 0 throughout, the shadow of a box is the hull of those of its corners.
  __device__ static void cast_shadow(const Frame &frame, Interval &u, Interval &v) {
#pragma unroll
    for (int corner = 0; corner < 8; ++corner) {
      const float dx = (corner & 1 ? 1 : -1) * (Shape::kHalfX - kInset);
      const float dy = (corner & 2 ? 1 : -1) * (Shape::kHalfY - kInset);
      const float dz = (corner & 4 ? 1 : -1) * Shape::kHalfZ;
      const float inverse = reciprocal(frame.w.at(dx, dy, dz));
      u.include(frame.u.at(dx, dy, dz) * inverse);
      v.include(frame.v.at(dx, dy, dz) * inverse);
    }
  }

  __device__ Entry make_entry(const Shape &tile, int view) const {
    Frame frame = make_frame(job_.views[view], tile, job_.filtered, false);
    if (frame.column * kElement % 4 != 0) { // the origin must start a word
      frame.u = frame.u.minus(1, frame.w);
      frame.column += 1;
    }
    Interval u, v;
    cast_shadow(frame, u, v);
    const int column = frame.column + kBorder, row = frame.row + kBorder;
    const auto chunk_at = [&](float offset) {
      return ((column + __float2int_rd(offset)) * kElement & -kChunk) / kChunk;
    };
    const int left = chunk_at(u.low - kLeft), right = chunk_at(u.high + kRight);
    const int top = row + __float2int_rd(v.low - kUpDown);
    const int bottom = row + __float2int_rd(v.high + kUpDown);

    const hal_cuda_images &images = job_.images;
    Entry entry = {frame.u, frame.v, frame.w, {}};
    if (right >= 0 && left < images.chunks && bottom >= 0 && top < images.rows) {
      const bool inside = left >= 0 && right < images.chunks && top >= 0 && bottom < images.rows;
      entry.placement = {(view * images.rows + top) * images.chunks + left, top,
                         static_cast<unsigned short>(min(right - left + 1, kChunks)),
                         static_cast<unsigned short>(min(bottom - top + 1, job_.window_rows)),
                         (row - top) * kPitch + column * kElement - left * kChunk + kVisible +
                             (inside ? 0 : kCrossesEdge)};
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
};

#endif
