// The helical kernel in binary16 that copies the tile's shadow on each layer to shared memory,
// while it adds the layers before. The host gives it only scans whose shadows fit a window.
//
// One word holds the rows of a pair of slices, each as 6 bits of a row and 10 of fraction. One
// addition moves it to the next pair, and a dot product of its bytes is a cell's address.
#ifndef HAL_CUDA_ORBITS_WINDOW_CUH
#define HAL_CUDA_ORBITS_WINDOW_CUH

#include "hal/cuda/orbits/half.cuh"

namespace conebeam::orbits {

class WindowKernel : public HalfKernel {
public:
  using HalfKernel::HalfKernel;

  // A row is an odd number of half lines long, so that the next lies in other banks.
  static constexpr int kColumns = HAL_CUDA_HELICAL_COLUMNS, kPitch = kColumns * kElementBytes;
  static constexpr int kRows = HAL_CUDA_HELICAL_ROWS, kWindowBytes = kRows * kPitch;

  // Layers go in stages, and the threads form a team to copy each layer of a stage.
  static constexpr int kStage = 2, kStageBytes = kStage * kWindowBytes;
  static constexpr int kTeam = HAL_CUDA_ORBIT_THREADS / kStage;
  static_assert(2 * kStage - 1 <= kBlankEntries);

  struct alignas(kChunkBytes) Scratch {
    unsigned char windows[2 * kStageBytes];
  };

  struct alignas(16) Source {
    uint64_t first; // the address of the window's first column, in the layer's first row
    int32_t top;
    uint16_t rows, chunks;
  };

  // A voxel lies at the cell (u / w, v / w) of the window.
  struct alignas(16) Entry {
    Plane v;
    float u[3];
    uint32_t runs;
    float w[3];
    uint32_t weights; // in bytes
    Source source;
  };

  // A thread copies a chunk from every kRowStep-th row, and the 16th after it if there is one.
  static constexpr int kLanes = 16, kRowStep = kTeam / kLanes;

  struct Thread : HalfKernel::Thread {
    uint32_t row, chunk;
    uint32_t source; // from a stage's first entry to that of its team, in bytes
    uint32_t target; // from a stage's first window to its first chunk
  };

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): it begins the wider Thread.
  ORBITS_INLINE Thread Begin(const Column &column) const {
    const uint32_t rank = column.rank;
    const uint32_t team = rank / kTeam, row = rank % kTeam / kLanes, chunk = rank % kLanes;
    return {HalfKernel::Begin(column), Held(row), Held(chunk),
            Held(team * sizeof(Entry) + offsetof(Entry, source)),
            Held(team * kWindowBytes + row * kPitch + chunk * kChunkBytes)};
  }

  // The window has only the rows of runs with a weight. A shadow that misses the pixels gets none,
  // and any other is within the zeros on either side of them.
  ORBITS_INLINE Entry MakeEntry(const Shadow &shadow, Use use) const {
    const int first = CountBits(~use.runs & (use.runs - 1)), end = BitWidth(use.runs);
    const float middle = (SliceOffset(first * kRun) + SliceOffset(end * kRun - 1)) / 2;
    const Interval across(shadow.u, shadow.w, 0, 1);
    const Interval down(shadow.v, shadow.w, middle, (end - first) * kRun);
    const float left = 2 * floorf((shadow.column + across.low - kSlack) / 2);
    const float top = floorf(shadow.row + down.low - kSlack);
    const float width = floorf(shadow.column + across.high + kSlack) + 1 - left;
    const float height = floorf(shadow.row + down.high + kSlack) + 1 - top;
    if (!(width <= kColumns && height <= kRows && left >= 0 &&
          left + width <= static_cast<float>(Packed().pitch))) {
      return {};
    }
    const Plane u = shadow.u.Plus(shadow.column - left, shadow.w), &w = shadow.w;
    return {shadow.v.Plus(shadow.row - top, w),
            {u.x, u.y, u.centre},
            use.runs,
            {w.x, w.y, w.centre},
            use.weights * uint32_t{sizeof(Weights)},
            {shadow.elements + static_cast<uint64_t>(left) * kElementBytes,
             static_cast<int32_t>(top), static_cast<uint16_t>(height),
             static_cast<uint16_t>((width + 1) / 2)}};
  }

  template <class Team>
  ORBITS_INLINE void AddLayers(Team &team, Shared<WindowKernel> &shared, int count) const {
    const Address entries = Pinned(AddressOf(shared.entries));
    const Address windows = Pinned(AddressOf(shared.scratch.windows));
    const Address weights = Pinned(AddressOf(shared.weights));
    team.Each([&](int /*rank*/, Thread &thread) { Copy(thread, entries, windows); });
    ORBITS_ROLLED
    for (int first = 0, stage = 0; first < count; first += kStage, stage = kStageBytes - stage) {
      const auto entry = [&](int k) { return entries + (first + k) * Address{sizeof(Entry)}; };
      WaitForCopies();
      team.Sync();
      team.Each([&](int /*rank*/, Thread &thread) {
        Copy(thread, entry(kStage), windows + (kStageBytes - stage));
        Track tracks[kStage];
        ORBITS_UNROLL
        for (int k = 0; k < kStage; ++k) {
          const Address window = windows + stage + k * Address{kWindowBytes};
          tracks[k] = Follow(Load<Entry>(entry(k)), weights, window, thread);
        }
        ORBITS_UNROLL
        for (const Track &track : tracks) {
          Add(track, thread);
        }
        Carry(first + kStage, count, thread);
      });
    }
  }

private:
  static constexpr float kSlack = HAL_CUDA_HELICAL_SLACK;
  // The bits of a float below 2^-125 are a plain integer. With this as a row, bytes 1 and 2 are a
  // row and its fraction, and byte 0 keeps sums exact until it is cut off.
  static constexpr float kTiny = 0x1p-131F, kTinyHalf = kTiny / (2 << kFractionBits);
  // Added to a number of rows of either sign, this leaves it and its fraction in the low bits.
  static constexpr float kRounder = 12288;
  // The same for a column, without the fraction.
  static constexpr float kColumnOrigin = 8388608;

  // The shadow of a column.
  struct Track {
    Blend blend;
    Address column;     // its cell in the window's first row
    float middle, step; // its row at the tile's centre, in tiny rows, and from slice to slice
    uint32_t one, two;  // move a pair of rows by that many slices
    uint32_t runs;
  };

  // Rows beyond the layer are read from its last, which is zero.
  ORBITS_INLINE void CopyChunks(const Source &source, uint32_t first_row, uint32_t chunk,
                                Address to) const {
    constexpr int kUsualRows = 32;
    const uint32_t pitch = Packed().pitch * kElementBytes, last = Packed().rows.count + 2;
    const uint32_t top = Pinned(source.top + first_row);
    const int rows = chunk < source.chunks ? static_cast<int>(source.rows - first_row) : 0;
    const uint64_t from = Pinned(source.first + uint64_t{chunk} * kChunkBytes);
    const auto copy_rows = [&](int begin, int end) {
      ORBITS_UNROLL
      for (int down = begin; down < end; down += kRowStep) {
        const uint32_t row = top + down < last ? top + down : last;
        CopyChunk(down < rows, to + down * Address{kPitch}, from + uint64_t{row} * pitch);
      }
    };
    copy_rows(0, kUsualRows);
    if (source.rows > kUsualRows) {
      copy_rows(kUsualRows, kRows);
    }
  }

  ORBITS_INLINE void Copy(const Thread &thread, Address entries, Address windows) const {
    const Source source = Load<Source>(entries + thread.source);
    const Address to = windows + thread.target;
    CopyChunks(source, thread.row, thread.chunk, to);
    if (source.chunks > kLanes) {
      CopyChunks(source, thread.row, thread.chunk + kLanes, to + kLanes * Address{kChunkBytes});
    }
  }

  // What to add to a pair of rows to move both.
  ORBITS_INLINE static uint32_t Move(float slices, float step) {
    return (Bits(fmaf(slices, step, kRounder)) - Bits(kRounder)) * 0x10001U;
  }

  ORBITS_INLINE static Track Follow(const Entry &entry, Address weights, Address window,
                                    const Thread &thread) {
    const auto at = [&](const float *plane) {
      return fmaf(plane[0], thread.dx, fmaf(plane[1], thread.dy, plane[2]));
    };
    const float inverse = Reciprocal(at(entry.w)), u = at(entry.u) * inverse;
    const float left = AddDown(u, kColumnOrigin), step = entry.v.z * inverse;
    const uint32_t column = (Bits(left) - Bits(kColumnOrigin)) * kElementBytes;
    return {Blend(thread, weights + entry.weights, u - (left - kColumnOrigin), inverse),
            Pinned(window + column),
            fmaf(entry.v.At(thread.dx, thread.dy) * inverse, kTiny, kTinyHalf),
            step,
            Pinned(Move(1, step)),
            Pinned(Move(2, step)),
            entry.runs};
  }

  ORBITS_INLINE static void Add(const Track &track, Thread &thread) {
    ORBITS_UNROLL
    for (int run = 0; run < kRuns; ++run) {
      if (track.runs >> run & 1) {
        const auto row = [&](int k) {
          return Bits(fmaf(track.step, SliceOffset(run * kRun + k) * kTiny, track.middle));
        };
        const uint32_t second = Middles(row(1), row(1 + kPairs));
        const uint32_t pairs[kPairs] = {second - track.one, second, second + track.one,
                                        second + track.two};
        Run loaded;
        ORBITS_UNROLL
        for (int k = 0; k < kPairs; ++k) {
          // Without the fractions, bytes 1 and 3 are four times the rows.
          const uint32_t rows = pairs[k] & ~kFractions;
          loaded.cells[k] = Load<Cell>(DotBytes(rows, kPitch / 4 << 8, track.column));
          loaded.cells[k + kPairs] = Load<Cell>(DotBytes(rows, kPitch / 4 << 24, track.column));
          loaded.fractions[k] = pairs[k] & kFractions;
        }
        AddRun(track.blend, loaded, run, thread);
      }
    }
  }
};

} // namespace conebeam::orbits

#endif
