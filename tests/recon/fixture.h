// Scenes with analytic answers, run on the CPU and on a GPU if there is one.
#ifndef TESTS_RECON_FIXTURE_H
#define TESTS_RECON_FIXTURE_H

#include <array>
#include <cmath>
#include <functional>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "tests/support/scene.h"

namespace conebeam::test {

constexpr double kPi = 3.14159265358979323846;
constexpr double kDegree = kPi / 180;

using Point = std::array<double, 3>;
using Views = std::vector<cone_view_parameters>;
using Phantom = std::vector<cone_ellipsoid>;

class OnEachDevice : public testing::TestWithParam<cone_hardware> {
protected:
  void SetUp() override {
    cone_error error;
    if (GetParam() == CONE_HARDWARE_CUDA &&
        cone_device_check(CONE_DEVICE_AUTO, nullptr, &error) != CONE_OK) {
      CONE_SKIP_GPU_TEST(error.message);
    }
    // An open device keeps its context alive from one filter to the next.
    if (GetParam() == CONE_HARDWARE_CUDA) {
      static const hal_device *const kept =
          Open(cone_hal_cuda, OptionsFor(CONE_DEVICE_AUTO)).release();
      ASSERT_TRUE(kept);
    }
  }
};

#define INSTANTIATE_ON_EACH_DEVICE(suite)                                                          \
  INSTANTIATE_TEST_SUITE_P(On, suite, testing::Values(CONE_HARDWARE_CPU, CONE_HARDWARE_CUDA),      \
                           [](const auto &each) { return each.index ? "Cuda" : "Cpu"; })

inline cone_ellipsoid Ball(Point centre, double radius, double density = kSphereDensity) {
  const double semi_axes[] = {radius, radius, radius};
  return cone_ellipsoid_upright(centre.data(), semi_axes, density);
}

// The central plane of a sphere of radius 20 mm, in 180 views.
inline Scan CentralPlane(double arc = 360) {
  return {{200, 400},
          180,
          arc * kDegree,
          cone_detector_centred(128, 4, 1, 1),
          cone_grid_centred(64, 1, 64, 1)};
}

inline void Project(Scene &scene, const Phantom &phantom) {
  const int64_t *size = scene.scan.detector.size;
  scene.scan.views = cone_geometry_view_count(scene.geometry.get());
  scene.pixels.resize(size[0] * size[1] * scene.scan.views);
  scene.projections =
      cone_image_packed(scene.pixels.data(), CONE_FLOAT32, size[0], size[1], scene.scan.views);
  ASSERT_CONE_OK(cone_phantom_project(phantom.data(), phantom.size(), scene.geometry.get(),
                                      &scene.scan.detector, 0, &scene.projections, &error));
}

inline Views ViewsOf(const Scene &scene) {
  Views views(cone_geometry_view_count(scene.geometry.get()));
  for (size_t k = 0; k < views.size(); ++k) {
    EXPECT_EQ(cone_geometry_get_parameters(scene.geometry.get(), k, &views[k], nullptr, nullptr),
              CONE_OK);
  }
  return views;
}

inline void SetViews(Scene &scene, const Views &views) {
  cone_geometry *made = nullptr;
  ASSERT_CONE_OK(cone_geometry_from_parameters(views.data(), nullptr, views.size(), &made, &error));
  scene.geometry.reset(made, cone_geometry_destroy);
}

inline void ForEachVoxel(const cone_grid &grid, const std::function<void(size_t, Point)> &visit) {
  size_t index = 0;
  for (int c = 0; c < grid.size[2]; ++c) {
    for (int b = 0; b < grid.size[1]; ++b) {
      for (int a = 0; a < grid.size[0]; ++a) {
        visit(index++, {grid.origin[0] + a * grid.spacing[0], grid.origin[1] + b * grid.spacing[1],
                        grid.origin[2] + c * grid.spacing[2]});
      }
    }
  }
}

// The worst relative error among the voxels within `radius` of the axis.
inline double WorstError(const Scene &scene, const Floats &volume, double radius = 15) {
  double worst = -1;
  ForEachVoxel(scene.scan.grid, [&](size_t index, Point p) {
    const double error = std::abs(volume[index] / kSphereDensity - 1);
    if (std::hypot(p[0], p[2]) <= radius && !(error <= worst)) {
      worst = std::isnan(error) ? INFINITY : error;
    }
  });
  EXPECT_GE(worst, 0) << "no voxel was looked at";
  return worst;
}

class Warnings : public std::vector<std::string> {
public:
  explicit Warnings(Scene &scene) {
    scene.settings.logger = {this, [](void *user, cone_log_level level, const char *message) {
                               if (level == CONE_LOG_WARNING) {
                                 static_cast<Warnings *>(user)->emplace_back(message);
                               }
                             }};
  }
};

// "status: message" of a create that fails.
inline std::string Refusal(const Scene &scene) {
  FilterHandle filter = NoFilter();
  cone_error error{};
  const cone_status status = scene.TryCreate(filter, &error);
  return std::string(cone_status_name(status)) + ": " + error.message;
}

} // namespace conebeam::test

#endif
