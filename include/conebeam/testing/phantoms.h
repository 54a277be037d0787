/* Scans with a known answer, for tests of programs that use conebeam. C++17, header-only.
 *
 * Lengths are in millimetres and densities in 1/mm. Each result owns its memory. The functions are
 * thread-safe, and fail by throwing std::runtime_error with the library's message.
 */
#ifndef CONEBEAM_TESTING_PHANTOMS_H
#define CONEBEAM_TESTING_PHANTOMS_H

#include <array>
#include <cstdint>
#include <memory>
#include <ostream>
#include <stdexcept>
#include <vector>

#include "conebeam/geometry.h"
#include "conebeam/image.h"
#include "conebeam/phantom.h"

namespace cone_testing {

using Phantom = std::vector<cone_ellipsoid>;
using Geometry = std::shared_ptr<const cone_geometry>;

/* A packed float32 volume or stack of projections, whose first index runs fastest. */
struct Image {
  explicit Image(const std::array<int64_t, 3> &extent)
      : size(extent), values(static_cast<size_t>(extent[0] * extent[1] * extent[2])) {}

  /* A volume of zeros. */
  explicit Image(const cone_grid &grid)
      : Image(std::array<int64_t, 3>{grid.size[0], grid.size[1], grid.size[2]}) {}

  /* For the C API. It is valid for as long as `values` keeps its memory. */
  cone_image View() {
    return cone_image_packed(values.data(), CONE_FLOAT32, size[0], size[1], size[2]);
  }

  std::array<int64_t, 3> size;
  std::vector<float> values;
};

inline std::ostream &operator<<(std::ostream &stream, const Image &image) {
  return stream << image.size[0] << " x " << image.size[1] << " x " << image.size[2] << " image";
}

inline Phantom Sphere(const std::array<double, 3> &centre, double radius, double density) {
  const double semi_axes[3] = {radius, radius, radius};
  return {cone_ellipsoid_upright(centre.data(), semi_axes, density)};
}

/* It fits in a sphere of radius `scale`. */
inline Phantom SheppLogan(double scale) {
  Phantom phantom(CONE_SHEPP_LOGAN_ELLIPSOIDS);
  cone_phantom_shepp_logan(scale, phantom.data());
  return phantom;
}

/* One full turn about y. */
inline Geometry CircularOrbit(double source_to_isocentre, double source_to_detector,
                              int64_t views) {
  constexpr double full_turn = 6.283185307179586;
  const cone_view_parameters first{source_to_isocentre, source_to_detector, 0, 0, 0, {}, {}};
  cone_geometry *geometry = nullptr;
  cone_error error;
  if (cone_geometry_circular(&first, views, full_turn, &geometry, &error) != CONE_OK) {
    throw std::runtime_error(error.message);
  }
  return Geometry(geometry, cone_geometry_destroy);
}

/* The density at the centre of each voxel. */
inline Image Draw(const Phantom &phantom, const cone_grid &grid) {
  Image volume(grid);
  const cone_image view = volume.View();
  const auto count = static_cast<int64_t>(phantom.size());
  cone_error error;
  if (cone_phantom_draw(phantom.data(), count, &grid, &view, &error) != CONE_OK) {
    throw std::runtime_error(error.message);
  }
  return volume;
}

/* The exact line integral through the centre of each pixel of each view. */
inline Image Project(const Phantom &phantom, const cone_geometry *geometry,
                     const cone_detector &detector) {
  const std::array<int64_t, 3> size{detector.size[0], detector.size[1],
                                    cone_geometry_view_count(geometry)};
  Image projections(size);
  const cone_image view = projections.View();
  const auto count = static_cast<int64_t>(phantom.size());
  cone_error error;
  if (cone_phantom_project(phantom.data(), count, geometry, &detector, 0, &view, &error) !=
      CONE_OK) {
    throw std::runtime_error(error.message);
  }
  return projections;
}

} // namespace cone_testing

#endif
