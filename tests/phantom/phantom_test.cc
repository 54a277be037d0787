#include "conebeam/phantom.h"

#include <cmath>
#include <fstream>
#include <memory>
#include <numeric>
#include <sstream>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <zlib.h>

#include "tests/support/test_data.h"

namespace {

using ::testing::FloatNear;
using ::testing::HasSubstr;
using ::testing::Pointwise;
using Geometry = std::unique_ptr<cone_geometry, decltype(&cone_geometry_destroy)>;
using Phantom = std::vector<cone_ellipsoid>;

Geometry Circle(double to_axis, double to_detector, int64_t views) {
  const cone_view_parameters first = {to_axis, to_detector};
  cone_geometry *geometry = nullptr;
  EXPECT_EQ(cone_geometry_circular(&first, views, 2 * M_PI, &geometry, nullptr), CONE_OK);
  return {geometry, cone_geometry_destroy};
}

std::vector<float> Project(const Phantom &phantom, const Geometry &geometry,
                           const cone_detector &detector, int64_t first, int64_t views = 1) {
  std::vector<float> pixels(detector.size[0] * detector.size[1] * views, NAN);
  const cone_image image =
      cone_image_packed(pixels.data(), CONE_FLOAT32, detector.size[0], detector.size[1], views);
  cone_error error = {};
  EXPECT_EQ(cone_phantom_project(phantom.data(), phantom.size(), geometry.get(), &detector, first,
                                 &image, &error),
            CONE_OK)
      << error.message;
  return pixels;
}

cone_ellipsoid Ball(double x, double y, double z, double radius, double density) {
  return {{x, y, z}, {radius, radius, radius}, {1, 0, 0, 0, 1, 0, 0, 0, 1}, density};
}

TEST(Phantom, ConeBeamChordsOfASphereMatchTheClosedForm) {
  // The rows are longer than one run, and the sphere reaches through the detector.
  const cone_detector detector = cone_detector_centred(700, 5, 0.1, 9);
  std::vector<float> expected;
  for (int j = 0; j < 5; ++j) {
    for (int i = 0; i < 700; ++i) {
      const double off_centre = std::hypot((i - 349.5) * 0.1, (j - 2) * 9.0);
      const double miss = 200 * off_centre / std::hypot(off_centre, 210);
      expected.push_back(0.04 * std::sqrt(std::fmax(625 - miss * miss, 0)));
    }
  }
  EXPECT_THAT(Project({Ball(0, 0, 0, 25, 0.02)}, Circle(200, 210, 7), detector, 3),
              Pointwise(FloatNear(1e-6), expected));
}

TEST(Phantom, ParallelChordsOfATurnedEllipseMatchTheClosedForm) {
  const double turn = 0.4, c = std::cos(turn), s = std::sin(turn);
  const cone_ellipsoid ellipsoid = {{5, 0, -3}, {20, 9, 7}, {c, 0, -s, 0, 1, 0, s, 0, c}, 0.5};
  std::vector<float> expected;
  for (int view = 0; view < 5; ++view) {
    const double angle = 2 * M_PI * view / 5; // u runs along (cos, 0, -sin)
    const double width = std::hypot(20 * std::cos(angle + turn), 7 * std::sin(angle + turn));
    for (int i = 0; i < 64; ++i) {
      const double u = i - 31.5 - (5 * std::cos(angle) + 3 * std::sin(angle));
      expected.push_back(140 * std::sqrt(std::fmax(width * width - u * u, 0)) / (width * width));
    }
  }
  EXPECT_THAT(Project({ellipsoid}, Circle(1, 0, 5), cone_detector_centred(64, 1, 1, 1), 0, 5),
              Pointwise(FloatNear(1e-5), expected));
}

TEST(Phantom, RaysStartAtTheSource) {
  const Phantom around_and_behind = {Ball(0, 0, 96, 10, 1), Ball(0, 0, 150, 10, 1)};
  EXPECT_FLOAT_EQ(
      Project(around_and_behind, Circle(100, 200, 1), cone_detector_centred(1, 1, 1, 1), 0)[0], 14);
}

TEST(Phantom, SheppLoganProjectsAsInRtk) {
  CONE_REQUIRE_DATA("rtk-cases/full_scan");
  std::stringstream file;
  file << std::ifstream(conebeam::test::DataPath("rtk-cases/full_scan/projections.mha")).rdbuf();
  const std::string packed = file.str().substr(file.str().find("LOCAL\n") + 6);
  std::vector<float> expected(80 * 64 * 90);
  uLongf bytes = expected.size() * sizeof(float);
  ASSERT_EQ(uncompress(reinterpret_cast<Bytef *>(expected.data()), &bytes,
                       reinterpret_cast<const Bytef *>(packed.data()), packed.size()),
            Z_OK);

  // That head was moved and then stretched unequally, so the rays get the inverse treatment.
  const double stretch[3] = {82, 70, 78}, move[3] = {0.08, -0.05, 0.06};
  Phantom head(CONE_SHEPP_LOGAN_ELLIPSOIDS);
  cone_phantom_shepp_logan(1, head.data());
  const Geometry circle = Circle(600, 900, 90);
  const cone_detector detector = cone_detector_centred(80, 64, 4, 4);
  std::vector<cone_view_vectors> views(90);
  for (int k = 0; k < 90; ++k) {
    ASSERT_EQ(cone_geometry_get_vectors(circle.get(), k, &detector, &views[k], nullptr), CONE_OK);
    for (int axis = 0; axis < 3; ++axis) {
      views[k].source[axis] = views[k].source[axis] / stretch[axis] - move[axis];
      views[k].centre[axis] = views[k].centre[axis] / stretch[axis] - move[axis];
      views[k].column_step[axis] /= stretch[axis];
      views[k].row_step[axis] /= stretch[axis];
    }
  }
  cone_geometry *made = nullptr;
  cone_detector shrunk;
  ASSERT_EQ(
      cone_geometry_from_vectors(CONE_BEAM_CONE, views.data(), 90, 80, 64, &made, &shrunk, nullptr),
      CONE_OK);
  const std::vector<float> pixels = Project(head, {made, cone_geometry_destroy}, shrunk, 0, 90);
  double worst = 0;
  for (size_t n = 0; n < pixels.size(); ++n) {
    const cone_view_vectors &view = views[n / (80 * 64)];
    const double i = n % 80 - 39.5, j = static_cast<int>(n / 80 % 64) - 31.5;
    double square = 0;
    for (int m = 0; m < 3; ++m) {
      square += std::pow(
          view.centre[m] + i * view.column_step[m] + j * view.row_step[m] - view.source[m], 2);
    }
    const double length = pixels[n] * std::hypot(4 * i, 4 * j, 900) / std::sqrt(square);
    worst = std::fmax(worst, std::fabs(length - expected[n]));
  }
  EXPECT_LT(worst, 1e-3); // the faintest ellipsoid adds 0.03
}

TEST(Phantom, DrawsDensitiesAtVoxelCentresOfATurnedStridedVolume) {
  // Index a runs along y, b along z and c along x; c is the fastest in memory, and a is reversed.
  const cone_grid grid = {{600, 6, 5}, {0.1, 4, 5}, {-10, -30, -10}, {0, 0, 1, 1, 0, 0, 0, 1, 0}};
  const double centre[3] = {1, 2, -1}, semi_axes[3] = {8, 27, 6};
  const Phantom phantom = {cone_ellipsoid_upright(centre, semi_axes, 2), Ball(0, 21, 0, 5, -0.5)};
  std::vector<float> voxels(600 * 30, NAN), expected;
  const cone_image volume = {
      &voxels[599 * 30], CONE_FLOAT32, CONE_MEMORY_HOST, {600, 6, 5}, {-120, 20, 4}};
  ASSERT_EQ(cone_phantom_draw(phantom.data(), 2, &grid, &volume, nullptr), CONE_OK);
  for (int a = 599; a >= 0; --a) {
    for (int b = 0; b < 6; ++b) {
      for (int c = 0; c < 5; ++c) {
        const double x = 5 * c - 10, y = 0.1 * a - 30, z = 4 * b - 10;
        expected.push_back(2 * (std::hypot((x - 1) / 8, (y - 2) / 27, (z + 1) / 6) <= 1) -
                           0.5 * (std::hypot(x, y - 21, z) <= 5));
      }
    }
  }
  EXPECT_EQ(voxels, expected);
  EXPECT_GT(std::accumulate(voxels.begin(), voxels.end(), 0.0), 1000);
}

TEST(Phantom, NamesWhatIsWrongWithItsArguments) {
  const Geometry geometry = Circle(100, 200, 4);
  const cone_detector detector = cone_detector_centred(1, 1, 1, 1);
  float pixels[2];
  cone_image image = cone_image_packed(pixels, CONE_FLOAT32, 1, 1, 2);
  const auto refusal = [&](const cone_ellipsoid &ellipsoid, int64_t first) {
    cone_error error = {};
    EXPECT_EQ(cone_phantom_project(&ellipsoid, 1, geometry.get(), &detector, first, &image, &error),
              CONE_INVALID_ARGUMENT);
    return std::string(error.message);
  };
  EXPECT_THAT(refusal(Ball(0, 0, 0, -1, 1), 0), HasSubstr("semi-axis of -1"));
  EXPECT_THAT(refusal(Ball(NAN, 0, 0, 1, 1), 0), HasSubstr("centre"));
  EXPECT_THAT(refusal(Ball(0, 0, 0, 1, INFINITY), 0), HasSubstr("density"));
  EXPECT_THAT(refusal({{0, 0, 0}, {1, 1, 1}}, 0), HasSubstr("not a rotation"));
  EXPECT_THAT(refusal(Ball(0, 0, 0, 1, 1), 3), HasSubstr("2 views from view 3"));
  image.memory = CONE_MEMORY_CUDA;
  EXPECT_THAT(refusal(Ball(0, 0, 0, 1, 1), 0), HasSubstr("host memory"));
}

} // namespace
