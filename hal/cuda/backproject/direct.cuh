// Backprojection without windows: each update reads its pixels or cells from global memory, through
// the L1 cache. It takes any geometry, and fetches only the rows that voxels meet.
//
// A pixel's index is clamped into the border of zeros around its
// image, so the edges of the detector need no other test.
#ifndef HAL_CUDA_BACKPROJECT_DIRECT_CUH
#define HAL_CUDA_BACKPROJECT_DIRECT_CUH

#include <float.h>

#include <type_traits>

#include "hal/cuda/backproject/cells.cuh"
#include "hal/cuda/backproject/entry.cuh"

// A coordinate's pixel, counted from the start of the border, and the way to the next.
struct Tap {
  unsigned index;
  float fraction;

  // The bits of a sum with kRounder are ordered as the coordinates are, up to 2^22. Beyond that,
  // and for a NaN, they are so far from kRounder's that the index is clamped.
  __device__ Tap(float numerator, float inverse, int shift, int last) {
    const float rounded = __fmaf_rd(numerator, inverse, kRounder<0>);
    fraction = __saturatef(fmaf(numerator, inverse, kRounder<0> - rounded));
    index = __viaddmin_s32_relu(__float_as_int(rounded), shift, last);
  }
};

// The numerators and the denominator of a line of voxels: at its middle, and from one to the next.
struct Line {
  float u, v, w, du, dv, dw, inverse;

  // Its middle is at (dx, dy) from the tile's centre. It runs along z, or if step_y is not 0, along
  // y in steps of that many voxels.
  __device__ Line(const Entry &entry, float dx, float dy, int step_y)
      : u(entry.u.at(dx, dy)), v(entry.v.at(dx, dy)), w(entry.w.at(dx, dy)),
        du(step_y ? step_y * entry.u.y : entry.u.z), dv(step_y ? step_y * entry.v.y : entry.v.z),
        dw(step_y ? step_y * entry.w.y : entry.w.z), inverse(reciprocal(w)) {}

  __device__ void advance(float steps) {
    u = fmaf(steps, du, u);
    v = fmaf(steps, dv, v);
    w = fmaf(steps, dw, w);
    inverse = reciprocal(w);
  }

  // Some steps on, u / w has grown by exactly steps * level_du / (the w there).
  __device__ float level_du() const { return fmaf(-u * inverse, dw, du); }

  __device__ float level_dv() const { return fmaf(-v * inverse, dw, dv); }
};

template <const hal_cuda_tiling &Tiling> class Direct {
  static constexpr hal_cuda_element kElement = Tiling.element;
  static constexpr int kBytes = Tiling.element_bytes;
  static constexpr bool kIsFloat =
      kElement == HAL_CUDA_FLOAT_PAIRS || (kElement == HAL_CUDA_PIXELS && kBytes == sizeof(float));
  // An image of cells starts with its border, and one of pixels after it.
  static constexpr int kBefore =
      kElement == HAL_CUDA_PIXELS || kElement == HAL_CUDA_PIXEL_PAIRS ? HAL_CUDA_BORDER : 0;
  static constexpr float kShift = kRounder<kFractionBits>;
  using Element =
      std::conditional_t<kBytes == 2, unsigned short,
                         std::conditional_t<kBytes == sizeof(unsigned), unsigned, uint2>>;

public:
  static constexpr int kVoxels = HAL_CUDA_DIRECT_VOXELS; // of a thread, in a line

  // One view after another. Columns and rows count from the start of its border.
  struct Image {
    unsigned pitch;
    int64_t size;
    const Element *corner;
    int last_column, last_row; // at which interpolation may start

    __device__ explicit Image(const hal_cuda_backproject_parameters &job)
        : pitch(job.images.chunks * (HAL_CUDA_CHUNK_BYTES / kBytes)),
          size(int64_t{job.images.rows} * pitch),
          corner(static_cast<const Element *>(job.images.data) - kBefore * (pitch + 1)),
          last_column(job.filtered.columns + HAL_CUDA_BORDER),
          last_row(job.filtered.rows.count + HAL_CUDA_BORDER) {}

    __device__ void advance(int views) { corner += views * size; }

    // If the compiler widens this once for all views, each address adds its upper half.
    __device__ unsigned row_bytes() const {
      unsigned bytes = pitch * kBytes;
      asm("" : "+r"(bytes) : "l"(corner));
      return bytes;
    }

    template <hal_cuda_path Path>
    __device__ const Element *at(unsigned column, unsigned row, int below = 0) const {
      const Element *start = corner + below * pitch;
      if constexpr (Path == HAL_CUDA_UPRIGHT) { // the column is then the same for a whole line
        const auto *top = reinterpret_cast<const char *>(opaque(start + column));
        return reinterpret_cast<const Element *>(top + uint64_t{row} * row_bytes());
      } else {
        return opaque(start) + (row * pitch + column);
      }
    }
  };

  template <class Shape>
  __device__ static Entry make_entry(const hal_cuda_backproject_parameters &job, const Shape &tile,
                                     int view) {
    const Frame frame = make_frame(job.views[view], tile, job.filtered, true);
    const Shadow shadow(frame, Shape::kHalfX, Shape::kHalfY, Shape::kHalfZ);
    const auto misses = [](const Interval &shade, int origin, int count) {
      return shade.high < -HAL_CUDA_BORDER - origin || shade.low > count + 1 - origin;
    };
    const bool missed =
        shadow.w.low > HAL_CUDA_NEAREST && (misses(shadow.u, frame.column, job.filtered.columns) ||
                                            misses(shadow.v, frame.row, job.filtered.rows.count));
    const auto inside = [](const Interval &shade, int origin, int count) {
      return shade.low > -1 - origin && shade.high < count - origin;
    };
    const bool crosses = !inside(shadow.u, frame.column, job.filtered.columns) ||
                         !inside(shadow.v, frame.row, job.filtered.rows.count);
    const int path =
        max(cone_hal_cuda_direct_path(&shadow.slopes, Shape::kHalfZ, kElement, !kIsFloat),
            job.least_path);
    return {frame.u,
            frame.v,
            frame.w,
            {frame.column + HAL_CUDA_BORDER, frame.row + HAL_CUDA_BORDER, 0, 0,
             missed ? 0 : kDirect + (crosses ? kCrossesEdge : 0) + (path << kPathShift)}};
  }

  // Adds a view to a line of voxels, with coordinates in float32.
  template <hal_cuda_path Path>
  __device__ static void add_view(float (&sums)[kVoxels], const Image &image, const Line &line,
                                  const Placement &place) {
    const int shift = __float_as_int(kRounder<0>);
#pragma unroll
    for (int voxel = 0; voxel < kVoxels; ++voxel) {
      constexpr bool kLeans = Path >= HAL_CUDA_LEANING;
      const float steps = voxel - (kVoxels - 1) / 2.0f;
      const float inverse = kLeans ? reciprocal(fmaf(steps, line.dw, line.w)) : line.inverse;
      const float u = Path == HAL_CUDA_UPRIGHT
                          ? line.u
                          : fmaf(steps, kLeans ? line.du : line.level_du(), line.u);
      const float v = fmaf(steps, kLeans ? line.dv : line.level_dv(), line.v);
      const Tap across(u, inverse, place.first - shift, image.last_column);
      const Tap down(v, inverse, place.top - shift, image.last_row);
      const float value = bilinear(image.template at<Path>(across.index, down.index),
                                   image.template at<Path>(across.index, down.index, 1),
                                   across.fraction, down.fraction);
      sums[voxel] = fmaf(value, fminf(inverse * inverse, FLT_MAX), sums[voxel]);
    }
  }

  // The same on pairs of binary16, in fewer instructions: a coordinate's last 10 bits are its
  // fraction. Clamping changes no result, and is needed only where a shadow crosses an edge.
  template <hal_cuda_path Path, bool Clamps>
  __device__ static void add_view_in_fixed_point(float (&sums)[kVoxels], const Image &image,
                                                 const Line &line, const Placement &place) {
    constexpr bool kLeans = Path == HAL_CUDA_LEANING;
    const float u_middle = fmaf(line.u, line.inverse, kShift);
    const float v_middle = fmaf(line.v, line.inverse, kShift);
    const float du = kLeans ? line.level_du() : line.level_du() * line.inverse;
    const float dv = kLeans ? line.level_dv() : line.level_dv() * line.inverse;
#pragma unroll
    for (int voxel = 0; voxel < kVoxels; ++voxel) {
      const float steps = voxel - (kVoxels - 1) / 2.0f;
      const float inverse = kLeans ? reciprocal(fmaf(steps, line.dw, line.w)) : line.inverse;
      const float t = kLeans ? steps * inverse : steps;
      const float u = fmaf(t, du, u_middle), v = fmaf(t, dv, v_middle);
      const Element *left =
          image.template at<Path>(pixel<Clamps>(u, place.first, image.last_column),
                                  pixel<Clamps>(v, place.top, image.last_row));
      sums[voxel] = fmaf(between_pairs(left, fractions(u, v)), inverse * inverse, sums[voxel]);
    }
  }

  // The upright path on pairs. It takes two voxels at a time, and sums in binary16. The other paths
  // would lose by that: it leaves them too few registers for the loads that are under way.
  template <bool Clamps>
  __device__ static void add_upright_view(__half2 (&sums)[kVoxels / 2], const Image &image,
                                          const Line &line, const Placement &place) {
    const Tap across(line.u, line.inverse, place.first - __float_as_int(kRounder<0>),
                     image.last_column);
    const __half2 fu = __float2half2_rn(across.fraction);
    const __half2 weight = __float2half2_rn(line.inverse * line.inverse);
    const float middle = fmaf(line.v, line.inverse, kShift), dv = line.level_dv() * line.inverse;
    const auto pair_at = [&](float v) {
      const unsigned row = pixel<Clamps>(v, place.top, image.last_row);
      return along_u(image.template at<HAL_CUDA_UPRIGHT>(across.index, row), fu);
    };
#pragma unroll
    for (int first = 0; first < kVoxels; first += 2) {
      const float steps = first - (kVoxels - 1) / 2.0f;
      const float v = fmaf(steps, dv, middle), next_v = fmaf(steps + 1, dv, middle);
      const __half2 pair = pair_at(v), next = pair_at(next_v);
      const __half2 values =
          along_v(__lows2half2(pair, next), __highs2half2(pair, next), fractions(v, next_v));
      sums[first / 2] = __hfma2(values, weight, sums[first / 2]);
    }
  }

  // Adds to a tile's column the views that have no window. The column has been written before.
  template <class Shape>
  __device__ static void add_windowless(const hal_cuda_backproject_parameters &job,
                                        const Shape &tile, const Column<Shape> &column) {
    extern __shared__ Entry shared_memory[];
    const int own = threadIdx.x % HAL_CUDA_LAUNCH_VIEWS;
    if (!__syncthreads_or(shared_memory[own].placement.origin & kDirect)) {
      return;
    }
    hal_slab slab = job.slab;
    slab.overwrite = 0;
    const float unscale = 1 / cone_hal_cuda_scale(&job.filtered);
#pragma unroll 1
    for (int first = 0; first < Shape::kSlices; first += kVoxels) {
      float sums[kVoxels] = {};
#pragma unroll 1
      for (int view = 0; view < job.filtered.view_count; ++view) {
        if (shared_memory[view].placement.origin & kDirect) {
          const Entry entry = shared_memory[view];
          Image image(job);
          image.advance(view);
          Line line(entry, column.dx(), column.dy(), 0);
          line.advance(first + (kVoxels - Shape::kSlices) / 2);
          add_view<HAL_CUDA_FALLBACK>(sums, image, line, entry.placement);
        }
      }
#pragma unroll
      for (int z = 0; z < kVoxels; ++z) {
        add_to_voxel(slab, tile.x + column.x, tile.y + column.y, tile.z + first + z,
                     sums[z] * unscale);
      }
    }
  }

private:
  __device__ static float lerp(float from, float to, float fraction) {
    return fmaf(to - from, fraction, from);
  }

  // Keeps the compiler from regrouping a sum, which makes four instructions of an address's one.
  __device__ static const Element *opaque(const Element *pointer) {
    asm("" : "+l"(pointer));
    return pointer;
  }

  // These two take coordinates to which kShift has been added.
  template <bool Clamps> __device__ static unsigned pixel(float coordinate, int origin, int last) {
    const int whole = __float_as_uint(coordinate) >> kFractionBits;
    const int shift = origin - (__float_as_uint(kShift) >> kFractionBits);
    return Clamps ? __viaddmin_s32_relu(whole, shift, last) : whole + shift;
  }

  __device__ static __half2 fractions(float first, float second) {
    const unsigned low_halves =
        __byte_perm(__float_as_uint(first), __float_as_uint(second), 0x5410);
    return __hsub2(one_plus_fractions(low_halves), as_halves(kOnes));
  }

  __device__ static __half2 along_u(const Element *left, __half2 fu) {
    return mix(as_halves(__ldg(left)), as_halves(__ldg(left + 1)), fu);
  }

  // From the two halves of a pair.
  __device__ static __half2 along_v(__half2 first, __half2 second, __half2 fv) {
    return kElement == HAL_CUDA_HALF_PAIRS ? __hfma2(second, fv, first) : mix(first, second, fv);
  }

  // `fractions` is (fu, fv).
  __device__ static float between_pairs(const Element *left, __half2 fractions) {
    const __half2 pair = along_u(left, __low2half2(fractions));
    return __low2float(along_v(__low2half2(pair), __high2half2(pair), __high2half2(fractions)));
  }

  __device__ static float bilinear(const Element *at, const Element *below, float fu, float fv) {
    if constexpr (kElement == HAL_CUDA_FLOAT_PAIRS) {
      const auto value = [&](uint2 cell) {
        return fmaf(__uint_as_float(cell.y), kFloatBase + fv, __uint_as_float(cell.x));
      };
      return lerp(value(__ldg(at)), value(__ldg(at + 1)), fu);
    } else if constexpr (kElement == HAL_CUDA_HALF_QUADS) {
      return __low2float(evaluate_quad(__ldg(at), __floats2half2_rn(1 + fu, 1 + fv)));
    } else if constexpr (kElement == HAL_CUDA_HALF_PAIRS || kElement == HAL_CUDA_PIXEL_PAIRS) {
      return between_pairs(at, __floats2half2_rn(fu, fv));
    } else if constexpr (kIsFloat) {
      const auto row = [&](const Element *left) {
        return lerp(__uint_as_float(__ldg(left)), __uint_as_float(__ldg(left + 1)), fu);
      };
      return lerp(row(at), row(below), fv);
    } else {
      const __half2 fractions = __floats2half2_rn(fu, fv);
      const auto column = [&](int right) {
        return __halves2half2(__ushort_as_half(__ldg(at + right)),
                              __ushort_as_half(__ldg(below + right)));
      };
      const __half2 rows = mix(column(0), column(1), __low2half2(fractions));
      return __low2float(mix(__low2half2(rows), __high2half2(rows), __high2half2(fractions)));
    }
  }
};

#endif
