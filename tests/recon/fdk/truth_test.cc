// Reconstructions against analytic truth: grey values, redundancy, direction and size.
#include <algorithm>
#include <numeric>
#include <random>

#include "recon/geometry/weights.h"
#include "tests/recon/fixture.h"

namespace conebeam::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr double kRight = 0.01;
constexpr Point kBead = {12, 6, 4};

class Truth : public OnEachDevice {
protected:
  static Scene Sphere(const Scan &scan) {
    Scene scene(GetParam(), scan);
    Project(scene, {Ball({0, 0, 0}, 20)});
    return scene;
  }

  static double ErrorOf(const Scan &scan) {
    const Scene scene = Sphere(scan);
    return WorstError(scene, scene.Reconstruct());
  }

  // How far the bead's centroid is from where it should be.
  static double BeadShift(Scan scan) {
    scan.grid = cone_grid_centred(13, 13, 13, 1);
    for (int axis = 0; axis < 3; ++axis) {
      scan.grid.origin[axis] += kBead[axis];
    }
    Scene scene(GetParam(), scan);
    Project(scene, {Ball({0, 0, 0}, 20), Ball(kBead, 3)});
    const Floats volume = scene.Reconstruct();
    Point sum{};
    double mass = 0;
    ForEachVoxel(scan.grid, [&](size_t index, Point p) {
      const double excess = std::max(volume[index] - 1.5 * kSphereDensity, 0.0);
      mass += excess;
      for (int axis = 0; axis < 3; ++axis) {
        sum[axis] += excess * (p[axis] - kBead[axis]);
      }
    });
    EXPECT_GT(mass, 25 * kSphereDensity) << "the bead is smeared";
    return std::hypot(sum[0], sum[1], sum[2]) / mass;
  }
};

INSTANTIATE_ON_EACH_DEVICE(Truth);

TEST_P(Truth, GreyValuesDoNotDependOnTheArc) {
  for (const double arc : {200, 220, 270, 360, -220, 720}) {
    EXPECT_LT(ErrorOf(CentralPlane(arc)), kRight) << arc;
  }
}

TEST_P(Truth, GreyValuesDoNotDependOnPixelsMagnificationOrViewCount) {
  std::vector<Scan> scans(5, CentralPlane());
  scans[0].detector = cone_detector_centred(256, 4, 0.5, 0.5);
  scans[1].first.source_to_detector = 240;
  scans[1].detector = cone_detector_centred(128, 4, 0.6, 0.6);
  scans[2].first.source_to_detector = 800;
  scans[2].detector = cone_detector_centred(128, 4, 2, 2);
  scans[3].views = 90;
  scans[4].views = 720;
  for (const Scan &scan : scans) {
    EXPECT_LT(ErrorOf(scan), kRight) << &scan - scans.data();
  }
}

TEST_P(Truth, VoxelsNeedNotBeCubes) {
  Scan scan = CentralPlane();
  scan.grid.spacing[2] = 2.5;
  scan.grid.origin[2] *= 2.5;
  EXPECT_LT(ErrorOf(scan), kRight);
}

TEST_P(Truth, AFanBeamHasOneRow) {
  Scan scan = CentralPlane();
  scan.detector = cone_detector_centred(128, 1, 1, 1);
  EXPECT_LT(ErrorOf(scan), kRight);
}

TEST_P(Truth, ParallelBeamsAreRightOverAnyArcFromHalfATurn) {
  for (const double arc : {180, 200, 270, 360}) {
    Scan scan = CentralPlane(arc);
    scan.first.source_to_detector = 0;
    scan.detector = cone_detector_centred(128, 4, 0.5, 0.5);
    EXPECT_LT(ErrorOf(scan), kRight) << arc;
  }
}

TEST_P(Truth, ThousandsOfViewsAreRight) {
  for (const int views : {2049, 4097, 16385}) {
    Scan scan = CentralPlane();
    scan.views = views;
    scan.detector = cone_detector_centred(128, 2, 1, 1);
    scan.grid = cone_grid_centred(16, 1, 16, 2);
    EXPECT_LT(ErrorOf(scan), kRight) << views;
  }
}

TEST_P(Truth, VeryWideDetectorsAreRight) {
  for (const int columns : {4097, 8193}) {
    Scan scan = CentralPlane();
    scan.views = 45;
    scan.detector = cone_detector_centred(columns, 4, 128.0 / columns, 128.0 / columns);
    EXPECT_LT(ErrorOf(scan), kRight) << columns;
  }
}

TEST_P(Truth, MicronVoxelsKeepTheirPrecision) {
  constexpr double kShrink = 500;
  Scan scan = CentralPlane();
  scan.detector = cone_detector_centred(128, 40, 1, 1);
  scan.grid = cone_grid_centred(48, 15, 48, 1);
  Scene scene(GetParam(), scan);
  const Floats expected = scene.Reconstruct();
  // Only the source comes closer, so the rays and the data stay the same.
  Views views = ViewsOf(scene);
  for (cone_view_parameters &view : views) {
    view.source_to_isocentre /= kShrink;
  }
  SetViews(scene, views);
  scene.scan.grid = cone_grid_centred(48, 15, 48, 1 / kShrink);
  Floats volume = scene.Reconstruct();
  for (float &voxel : volume) {
    voxel /= kShrink;
  }
  EXPECT_TRUE(Agree(volume, expected, kSingleTolerance));
}

TEST_P(Truth, AShortScanWithATinyOffsetHasNoShading) {
  Scan scan = CentralPlane(200);
  scan.first.projection_offset[0] = 0.3;
  const Scene scene = Sphere(scan);
  const Floats volume = scene.Reconstruct();
  EXPECT_LT(WorstError(scene, volume), kRight);
  double sides[2] = {};
  ForEachVoxel(scan.grid, [&](size_t index, Point p) {
    sides[p[0] > 0] += std::hypot(p[0], p[2]) <= 15 ? volume[index] : 0;
  });
  EXPECT_NEAR(sides[0] / sides[1], 1, 0.002);
}

TEST_P(Truth, ASparseJitteredCircleIsAFullScan) {
  Scan scan = CentralPlane();
  scan.views = 22;
  Scene scene(GetParam(), scan);
  Views views = ViewsOf(scene);
  for (size_t k = 0; k < views.size(); ++k) {
    views[k].gantry_angle += 0.01 * std::sin(7.0 * k) * scan.arc / 22;
  }
  SetViews(scene, views);
  EXPECT_FALSE(scene.Plan().short_scan);
}

TEST_P(Truth, ALastViewMayRepeatTheFirst) {
  Scan scan = CentralPlane(362);
  scan.views = 181;
  EXPECT_LT(ErrorOf(scan), kRight);
}

TEST_P(Truth, TooShortAnArcWarnsOnceAndKeepsTheGreyScale) {
  for (const double arc : {150, 179, 182, 190}) {
    Scene scene = Sphere(CentralPlane(arc));
    const Warnings warnings(scene);
    const Floats volume = scene.Reconstruct();
    EXPECT_THAT(warnings, ElementsAre(HasSubstr("the missing")));
    // Missing rays leave streaks, so only the mean can be right.
    double sum = 0, count = 0;
    ForEachVoxel(scene.scan.grid, [&](size_t index, Point p) {
      const bool inside = std::hypot(p[0], p[2]) <= 15;
      sum += inside ? volume[index] : 0;
      count += inside;
    });
    EXPECT_NEAR(sum / count / kSphereDensity, 1, 2 * kRight) << arc;
  }
}

TEST_P(Truth, OffsetDetectorsAreRightAcrossTheOverlap) {
  for (const double offset : {40, -40}) {
    for (const double sdd : {400, 0}) {
      Scan scan = CentralPlane();
      const double pitch = sdd > 0 ? 1 : 0.5;
      scan.first = {200, sdd, 0, 0, 0, {0, 0}, {offset * pitch, 0}};
      scan.detector = cone_detector_centred(128, 4, pitch, pitch);
      EXPECT_LT(ErrorOf(scan), kRight) << offset << " " << sdd;
      EXPECT_TRUE(Sphere(scan).Plan().displaced_detector);
    }
  }
}

TEST_P(Truth, AShiftedShortScanWarnsOfItsNarrowField) {
  Scan scan = CentralPlane(220);
  scan.first.projection_offset[0] = 15;
  Scene scene = Sphere(scan);
  const Warnings warnings(scene);
  EXPECT_LT(WorstError(scene, scene.Reconstruct()), kRight);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("narrow side")));
}

TEST_P(Truth, ABeadIsInPlaceInBothSensesOfRotation) {
  for (const double arc : {360, -360, 220, -220}) {
    Scan scan = CentralPlane(arc);
    scan.first.gantry_angle = (arc > 0 ? 300 : 60) * kDegree;
    scan.detector = cone_detector_centred(128, 56, 1, 1);
    EXPECT_LT(BeadShift(scan), 0.25) << arc;
  }
}

TEST_P(Truth, TurnedAndFlippedDetectorsAreRight) {
  for (const double in_plane : {0, 89, 180, -91}) {
    for (const double flip : {1, -1}) {
      for (const double arc : {360, 220}) {
        SCOPED_TRACE(testing::Message() << in_plane << " " << flip << " " << arc);
        const bool turned = std::abs(std::sin(in_plane * kDegree)) > 0.5;
        Scan scan = CentralPlane(arc);
        scan.views = 120;
        scan.first.in_plane_angle = in_plane * kDegree;
        scan.first.source_offset[turned] = 3;
        scan.first.projection_offset[turned] = arc == 360 ? 40 : 0;
        scan.detector = cone_detector_centred(turned ? 8 : 128, turned ? 128 : 8, 1, 1);
        scan.detector.direction[turned ? 3 : 0] = flip;
        scan.detector.origin[turned] *= flip;
        EXPECT_LT(ErrorOf(scan), kRight);
      }
    }
  }
  Scan scan = CentralPlane(220);
  scan.first.in_plane_angle = 90 * kDegree;
  scan.detector = cone_detector_centred(56, 128, 1, 1);
  EXPECT_LT(BeadShift(scan), 0.25);
}

TEST_P(Truth, PaddingMendsATruncatedObject) {
  Scan scan = CentralPlane();
  scan.detector = cone_detector_centred(70, 4, 1, 1);
  Scene scene = Sphere(scan);
  const double bare = WorstError(scene, scene.Reconstruct());
  scene.settings.padding = 0.1; // about as far as the sphere overhangs
  EXPECT_LT(WorstError(scene, scene.Reconstruct()), bare / 2);
  scene.settings.padding = 0.02;
  EXPECT_NEAR(WorstError(scene, scene.Reconstruct()), bare, 1e-3) << "one pixel, tapered to 0";
}

TEST_P(Truth, WindowsKeepTheGreyValueAndDampNoiseInTheirOrder) {
  Scene scene = Sphere(CentralPlane());
  Scene noisy = Sphere(CentralPlane());
  std::mt19937 random(1);
  std::generate(noisy.pixels.begin(), noisy.pixels.end(), [&] { return random() % 2 ? 1 : -1; });
  const std::pair<cone_window, double> windows[] = {
      {CONE_WINDOW_RAM_LAK, 1}, {CONE_WINDOW_SHEPP_LOGAN, 1}, {CONE_WINDOW_COSINE, 1},
      {CONE_WINDOW_HAMMING, 1}, {CONE_WINDOW_HANN, 1},        {CONE_WINDOW_HANN, 0.5}};
  double last = INFINITY;
  for (const auto &[window, cutoff] : windows) {
    scene.settings.window = noisy.settings.window = window;
    scene.settings.cutoff = noisy.settings.cutoff = cutoff;
    EXPECT_LT(WorstError(scene, scene.Reconstruct()), kRight) << window;
    const Floats noise = noisy.Reconstruct();
    const double power = std::inner_product(noise.begin(), noise.end(), noise.begin(), 0.0);
    EXPECT_LT(power, 0.95 * last) << window;
    last = power;
  }
}

TEST_P(Truth, HounsfieldUnitsAndTheFieldOfViewMask) {
  Scene scene = Sphere(CentralPlane());
  scene.settings.water = kSphereDensity / 2;
  scene.settings.mask_field_of_view = 1;
  const Floats volume = scene.Reconstruct();
  const double field = 200 * std::sin(std::atan(63.5 / 400));
  ForEachVoxel(scene.scan.grid, [&](size_t index, Point p) {
    const double radius = std::hypot(p[0], p[2]);
    if (radius <= 15) {
      ASSERT_NEAR(volume[index], 1000, 20);
    }
    ASSERT_EQ(volume[index] == -1000, radius > field) << radius;
  });
}

TEST(Weights, TheCosineWeightPeaksAtThePrincipalPoint) {
  Scan scan = CentralPlane();
  scan.first.projection_offset[0] = 40;
  const Scene scene(CONE_HARDWARE_CPU, scan);
  cone_acquisition acquisition;
  ASSERT_CONE_OK(cone_acquisition_open(&acquisition, scene.geometry.get(), &scan.detector,
                                       &scene.settings, &error));
  const cone_cosine_weight weight = cone_cosine_weight_of(&acquisition, &acquisition.views[7]);
  cone_acquisition_close(&acquisition);
  EXPECT_NEAR(weight.slope, 0, 1e-15);
  EXPECT_NEAR(-weight.across[0] / weight.across[1], 63.5 - 40, 1e-9);
}

} // namespace
} // namespace conebeam::test
