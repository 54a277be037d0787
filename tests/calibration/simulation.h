// Simulated scans whose true geometry differs from the one that they claim.
#ifndef TESTS_CALIBRATION_SIMULATION_H
#define TESTS_CALIBRATION_SIMULATION_H

#include <cmath>
#include <cstring>
#include <memory>
#include <random>
#include <stdexcept>
#include <vector>

#include "conebeam/conebeam.h"

namespace conebeam::test {

constexpr double kDegree = M_PI / 180;

using Geometry = std::shared_ptr<cone_geometry>;
using Phantom = std::vector<cone_ellipsoid>;

// Every detector is 100 mm wide at the axis.
inline cone_ellipsoid Part(double x, double y, double z, double a, double b, double c,
                           double density) {
  return {{x, y, z}, {a, b, c}, {1, 0, 0, 0, 1, 0, 0, 0, 1}, density};
}

inline Phantom Head(unsigned) {
  Phantom head(CONE_SHEPP_LOGAN_ELLIPSOIDS);
  cone_phantom_shepp_logan(42, head.data());
  for (cone_ellipsoid &part : head) {
    part.centre[0] += 5;
    part.centre[2] -= 3;
    part.density *= 0.02;
  }
  return head;
}

// Grains and pores, anywhere within `radius` of the axis.
inline Phantom Scatter(unsigned seed, int count, double radius, double largest) {
  std::mt19937 random(seed);
  const auto between = [&](double low, double high) {
    return low + (high - low) * random() / 4294967296.0;
  };
  Phantom parts;
  for (int k = 0; k < count; ++k) {
    const double r = radius * std::sqrt(between(0, 1)), angle = between(0, 2 * M_PI);
    const double y = between(-40, 40), size = between(largest / 3, largest);
    const double height = size * between(0.7, 1.5);
    parts.push_back(Part(r * std::cos(angle), y, r * std::sin(angle), size, height, size,
                         k % 3 ? 0.03 : -0.02));
  }
  return parts;
}

inline Phantom Grains(unsigned seed) {
  Phantom parts = Scatter(seed, 30, 32, 6);
  parts.push_back(Part(-2, 0, 3, 43, 90, 40, 0.02));
  return parts;
}

// Wider than the field of view in every direction.
inline Phantom Interior(unsigned seed) {
  Phantom parts = Scatter(seed, 90, 75, 7);
  parts.push_back(Part(4, 0, 0, 90, 300, 85, 0.01));
  return parts;
}

// Nearly the same from every side, and at every height.
inline Phantom Tube(unsigned) {
  return {Part(2, 0, 1, 25, 400, 25, 0.04), Part(2, 0, 1, 21, 380, 21, -0.04)};
}

inline Phantom Ball(unsigned) {
  return {Part(0, 0, 0, 25, 25, 25, 0.02)};
}

inline Phantom Air(unsigned) {
  return {};
}

struct Recipe {
  Phantom (*phantom)(unsigned) = Grains;
  double arc = 360;    // degrees; negative turns against the claimed direction
  double offset = 0;   // of the axis, in pixels
  double tilt = 0;     // degrees
  double counts = 1e4; // photons in the open beam; 0 is noiseless
  int columns = 128, rows = 96, views = 120;
  double source_to_axis = 250; // 0 is a parallel beam
  unsigned seed = 1;
};

inline void Check(cone_status status, const cone_error &error) {
  if (status != CONE_OK) {
    throw std::runtime_error(error.message);
  }
}

inline Geometry Orbit(const cone_view_parameters &first, int views, double arc) {
  cone_geometry *geometry = nullptr;
  cone_error error;
  Check(cone_geometry_circular(&first, views, arc * kDegree, &geometry, &error), error);
  return {geometry, cone_geometry_destroy};
}

inline Geometry Apply(const cone_calibration &change, const Geometry &geometry,
                      const cone_detector &detector) {
  cone_geometry *corrected = nullptr;
  cone_error error;
  Check(cone_calibration_apply(&change, geometry.get(), &detector, &corrected, &error), error);
  return {corrected, cone_geometry_destroy};
}

// How far, in pixels, any source or any corner of the detector is from its place in the other.
inline double Disparity(const Geometry &left, const Geometry &right,
                        const cone_detector &detector) {
  double worst = 0;
  for (int64_t view = 0; view < cone_geometry_view_count(left.get()); ++view) {
    cone_view_vectors a, b;
    cone_error error;
    Check(cone_geometry_get_vectors(left.get(), view, &detector, &a, &error), error);
    Check(cone_geometry_get_vectors(right.get(), view, &detector, &b, &error), error);
    for (int k = 0; k < 3; ++k) {
      const double corner = std::fabs(a.centre[k] - b.centre[k]) +
                            std::fabs(a.column_step[k] - b.column_step[k]) * detector.size[0] / 2 +
                            std::fabs(a.row_step[k] - b.row_step[k]) * detector.size[1] / 2;
      worst = std::fmax(worst, std::fmax(corner, std::fabs(a.source[k] - b.source[k])));
    }
  }
  return worst / detector.spacing[0];
}

struct Simulation {
  Geometry claimed, truth;
  cone_detector detector;
  std::vector<float> pixels;

  explicit Simulation(const Recipe &recipe) {
    const double pitch = (recipe.source_to_axis > 0 ? 200.0 : 100.0) / recipe.columns;
    detector = cone_detector_centred(recipe.columns, recipe.rows, pitch, pitch);
    cone_view_parameters first = {recipe.source_to_axis, 2 * recipe.source_to_axis};
    claimed = Orbit(first, recipe.views, std::fabs(recipe.arc));
    first.in_plane_angle = recipe.tilt * kDegree;
    first.projection_offset[0] = -recipe.offset * pitch;
    truth = Orbit(first, recipe.views, recipe.arc);

    pixels.resize(static_cast<size_t>(recipe.columns) * recipe.rows * recipe.views);
    const cone_image image =
        cone_image_packed(pixels.data(), CONE_FLOAT32, recipe.columns, recipe.rows, recipe.views);
    const Phantom phantom = recipe.phantom(recipe.seed);
    cone_error error;
    Check(cone_phantom_project(phantom.data(), phantom.size(), truth.get(), &detector, 0, &image,
                               &error),
          error);
    if (recipe.counts > 0) {
      AddNoise(recipe.counts, recipe.seed);
    }
  }

  // Uniform noise with the variance of photon counting, which is the same on every platform.
  void AddNoise(double counts, uint64_t state) {
    const double scale = std::sqrt(12 / counts);
    for (float *pixel = pixels.data(), *end = pixel + pixels.size(); pixel < end; ++pixel) {
      state = state * 6364136223846793005U + 1442695040888963407U;
      *pixel += scale * expf(*pixel / 2) * ((state >> 40) / 16777216.0 - 0.5);
    }
  }

  static cone_status Read(void *user, const cone_region *region, void *to, cone_error *) {
    const Simulation &scan = *static_cast<const Simulation *>(user);
    const int64_t *size = scan.detector.size;
    for (int64_t j = 0; j < region->size[1]; ++j) {
      const int64_t row = region->first[2] * size[1] + region->first[1] + j;
      std::memcpy(static_cast<float *>(to) + j * region->size[0],
                  &scan.pixels[row * size[0] + region->first[0]], region->size[0] * sizeof(float));
    }
    return CONE_OK;
  }

  cone_source Source() { return {sizeof(cone_source), this, CONE_FLOAT32, 0, Read}; }

  cone_calibration Calibrate(const cone_calibration_settings *settings = nullptr) {
    cone_calibration result = {sizeof result};
    const cone_source source = Source();
    cone_error error;
    Check(cone_calibrate(claimed.get(), &detector, &source, settings, &result, &error), error);
    return result;
  }
};

} // namespace conebeam::test

#endif
