// How a tile of voxels sees a layer of a helical scan.
#ifndef HAL_CUDA_ORBITS_SHADOW_CUH
#define HAL_CUDA_ORBITS_SHADOW_CUH

#include "hal/cuda/orbits/images.cuh"

namespace conebeam::orbits {

constexpr int kSide = HAL_CUDA_HELICAL_SIDE;

// Tiles are anchored to the whole volume.
struct Tile {
  int x, y, z; // its first voxel
  int slices;
  int squares; // between its knots, along x and along y

  ORBITS_INLINE Tile(const hal_cuda_helical_parameters &job, Place block, int depth)
      : x((block.z % job.strips * HAL_CUDA_HELICAL_STRIP + block.x) * kSide), y(block.y * kSide),
        z((job.slab.slices.first / depth + block.z / job.strips) * depth), slices(depth),
        squares(kSide / job.helix.knots[0]) {}
};

// A linear function of a voxel's offset from the centre of its tile.
struct alignas(16) Plane {
  float x, y, z, centre;

  ORBITS_INLINE float At(float dx, float dy) const { return fmaf(x, dx, fmaf(y, dy, centre)); }

  ORBITS_INLINE Plane Plus(float factor, const Plane &other) const {
    return {fmaf(factor, other.x, x), fmaf(factor, other.y, y), fmaf(factor, other.z, z),
            fmaf(factor, other.centre, centre)};
  }

  // The most by which it differs from its centre, in a tile of so many slices.
  ORBITS_INLINE float Spread(int slices) const {
    return ((fabsf(x) + fabsf(y)) * (kSide - 1) + fabsf(z) * static_cast<float>(slices - 1)) / 2;
  }
};

// A voxel lies at the element (column + u / w, row + v / w).
struct Shadow {
  Plane u, v, w;
  uint64_t elements; // the address of the layer's first
  float column, row; // whole numbers
};

ORBITS_INLINE Shadow MakeShadow(const hal_cuda_helical_parameters &job, const Tile &tile,
                                int element_bytes, int layer) {
  const hal_cuda_layers &packed = job.packed;
  const double *matrix = job.views[job.layers[layer].view].matrix;
  const float half[3] = {(kSide - 1) / 2.0F, (kSide - 1) / 2.0F,
                         static_cast<float>(tile.slices - 1) / 2};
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
          static_cast<float>(column + packed.margin),
          static_cast<float>(row + 1 - packed.rows.first)};
}

// Bounds on plane / w, in the `slices` about the one that is `dz` from the tile's centre.
struct Interval {
  float low, high;

  ORBITS_INLINE Interval(const Plane &plane, const Plane &w, float dz, int slices) {
    const float depth = fmaf(w.z, dz, w.centre);
    const float middle = fmaf(plane.z, dz, plane.centre) * Reciprocal(depth);
    const float reach =
        plane.Plus(-middle, w).Spread(slices) * Reciprocal(depth - w.Spread(slices));
    low = middle - reach;
    high = middle + reach;
  }
};

// Whether the tile may fall on the layer's pixels.
ORBITS_INLINE bool IsMet(const hal_cuda_layers &packed, const Shadow &shadow, int slices) {
  const auto meets = [&](const Plane &plane, float origin, int pixels) {
    const Interval range(plane, shadow.w, 0, slices);
    return origin + range.high > -2 && origin + range.low < static_cast<float>(pixels + 1);
  };
  return !(shadow.w.centre - shadow.w.Spread(slices) > HAL_HELIX_LEAST_DEPTH) ||
         (meets(shadow.u, shadow.column - static_cast<float>(packed.margin), packed.columns) &&
          meets(shadow.v, shadow.row - 1, packed.rows.count));
}

} // namespace conebeam::orbits

#endif
