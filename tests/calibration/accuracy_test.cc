// How well calibration finds what a simulated scan hides.
#include <cstdio>
#include <string>

#include <gtest/gtest.h>

#include "tests/calibration/simulation.h"

namespace conebeam::test {
namespace {

constexpr double kFullTurnPixels = 0.1, kFullTurnDegrees = 0.05, kShortScanPixels = 0.5;

struct Case {
  const char *name;
  Recipe recipe;
};

std::string NameOf(const testing::TestParamInfo<Case> &info) {
  return info.param.name;
}

class CalibrationFinds : public testing::TestWithParam<Case> {};

TEST_P(CalibrationFinds, OffsetTiltAndDirection) {
  const Recipe &recipe = GetParam().recipe;
  const cone_calibration found = Simulation(recipe).Calibrate();
  const bool full = std::fabs(recipe.arc) >= 360;
  ASSERT_TRUE(found.offset_found);
  EXPECT_NEAR(found.offset, recipe.offset, full ? kFullTurnPixels : kShortScanPixels);
  EXPECT_NEAR(found.axis_pixel[0], (recipe.columns - 1) / 2.0 + found.offset, 1e-6);
  EXPECT_NEAR(found.offset, recipe.offset, found.offset_error);
  EXPECT_LT(found.offset_error, full ? 2 * kFullTurnPixels : kShortScanPixels);
  EXPECT_EQ(found.tilt_found, recipe.rows > 1);
  EXPECT_NEAR(found.tilt / kDegree, recipe.tilt,
              full ? kFullTurnDegrees : found.tilt_error / kDegree);
  EXPECT_EQ(found.direction_found, recipe.source_to_axis > 0);
  EXPECT_EQ(found.reversed, recipe.arc < 0);
  std::printf("%s is off by %.3f pixels and %.3f degrees\n", GetParam().name,
              found.offset - recipe.offset, found.tilt / kDegree - recipe.tilt);
}

// The phantom, the arc, the offset, the tilt, the photons, the size and the distance of the source.
const Case kCases[] = {
    {"HeadAFifthOff", {Head, 360, -25.6, 1.3}},
    {"GrainsAFifthOffAndReversed", {Grains, -360, 25.6, -1.7}},
    {"InteriorOfAWideObject", {Interior, 360, 11.3, 0.4}},
    {"SteepTilt", {Grains, 360, -0.37, 4.5}},
    {"NoisyTubeWithOneWallAtTheEdge", {Tube, 360, -25.6, -0.4, 100, 128, 96, 120, 1000}},
    {"TwoTurns", {Grains, 720, 3.3, 0.2, 1e4, 96, 64, 180}},
    {"BinnedAndThinned", {Head, -360, 210.7, 0, 1e4, 1300, 1, 900}},
    {"AxisNearTheEdge", {Interior, 360, 116.3, 0, 1e5, 256, 1, 240}},
    {"ShortHeadAFifthOff", {Head, 205, 25.6, 0.8}},
    {"ShortGrainsReversed", {Grains, -205, -19.2, -1.1}},
    {"ShortInterior", {Interior, 230, -7.5, 0.3}},
    {"ShortFanBeam", {Grains, -205, -80, 0, 1e4, 400, 1, 200}},
    {"ParallelFullTurn", {Grains, 360, 14.2, -0.9, 1e4, 128, 64, 60, 0}},
    {"ParallelHalfTurn", {Grains, 180, -22.9, 0.6, 1e4, 128, 64, 180, 0}},
};

INSTANTIATE_TEST_SUITE_P(Simulated, CalibrationFinds, testing::ValuesIn(kCases), NameOf);

class CalibrationCannotTell : public testing::TestWithParam<Case> {};

TEST_P(CalibrationCannotTell, AndKeepsTheGivenValues) {
  const cone_calibration found = Simulation(GetParam().recipe).Calibrate();
  EXPECT_FALSE(found.offset_found || found.tilt_found || found.direction_found);
  EXPECT_EQ(found.offset, 0);
  EXPECT_EQ(found.tilt, 0);
  EXPECT_FALSE(found.reversed);
}

const Case kHopelessCases[] = {
    {"Noise", {Air, 360, 5, 1, 1e4, 64, 32, 60}},
    {"Zeros", {Air, 360, 5, 1, 0, 64, 32, 60}},
    {"NoiseInOnePairOfRows", {Air, 180, 5, 0, 1e4, 64, 1, 60, 0}},
    {"NoOppositeRays", {Grains, 120, 5, 1, 1e4, 64, 32, 60}},
    {"TwoViews", {Grains, 360, 5, 1, 1e4, 64, 32, 2}},
    {"FourColumns", {Grains, 360, 0.5, 0, 1e4, 4, 4, 60}},
};

INSTANTIATE_TEST_SUITE_P(Simulated, CalibrationCannotTell, testing::ValuesIn(kHopelessCases),
                         NameOf);

TEST(Calibration, ABallOnTheAxisTellsOnlyTheOffset) {
  const cone_calibration found = Simulation({Ball, -360, 9.4, 1.2, 1e4, 96, 64, 60}).Calibrate();
  EXPECT_TRUE(found.offset_found);
  EXPECT_NEAR(found.offset, 9.4, kFullTurnPixels);
  EXPECT_FALSE(found.tilt_found || found.direction_found || found.reversed);
  EXPECT_EQ(found.tilt, 0);
}

TEST(Calibration, StatesErrorsThatTheTruthFallsInside) {
  constexpr int kScans = 40;
  std::mt19937 random(7);
  const auto within = [&](double most) { return most * (random() / 2147483648.0 - 1); };
  int stated = 0, inside = 0;
  double sum = 0;
  for (int k = 0; k < kScans; ++k) {
    const double distance = k % 5 ? 250.0 * (k % 5) : 0;
    const double arc = k % 3 ? 360 : distance > 0 ? 210 : 180;
    const Recipe recipe = {
        k % 4 ? Grains : Head,   arc, within(6), within(2), k % 2 ? 2e3 : 1e5, 48, 24, 60, distance,
        static_cast<unsigned>(k)};
    const cone_calibration found = Simulation(recipe).Calibrate();
    ASSERT_TRUE(found.offset_found) << k;
    stated += 1 + found.tilt_found;
    inside += std::fabs(found.offset - recipe.offset) <= found.offset_error;
    inside += found.tilt_found && std::fabs(found.tilt - recipe.tilt * kDegree) <= found.tilt_error;
    sum += found.offset_error;
  }
  std::printf("the truth is inside %d of %d errors; that of the offset is %.2f pixels on average\n",
              inside, stated, sum / kScans);
  EXPECT_GE(inside, 0.95 * stated);
  EXPECT_LT(sum / kScans, 0.2);
}

TEST(Calibration, SeesThroughShadingStripesAndADriftingBeam) {
  const Recipe recipe = {Grains, -360, -8.3, 0.7};
  Simulation scan(recipe);
  for (size_t n = 0; n < scan.pixels.size(); ++n) {
    const size_t column = n % recipe.columns, view = n / recipe.columns / recipe.rows;
    scan.pixels[n] += 0.001 * column + 0.001 * view + (column % 17 == 3 ? 0.03 : 0);
  }
  const cone_calibration found = scan.Calibrate();
  EXPECT_NEAR(found.offset, recipe.offset, kFullTurnPixels);
  EXPECT_NEAR(found.tilt / kDegree, recipe.tilt, kFullTurnDegrees);
  EXPECT_TRUE(found.reversed);
}

// The same scan, as vectors in another world, with its images mirrored or turned.
struct Storage {
  bool mirrored, transposed;
};

Geometry Restate(const Geometry &geometry, cone_detector detector, Storage storage) {
  std::vector<cone_view_vectors> views(cone_geometry_view_count(geometry.get()));
  cone_error error;
  for (size_t k = 0; k < views.size(); ++k) {
    cone_view_vectors &view = views[k];
    Check(cone_geometry_get_vectors(geometry.get(), k, &detector, &view, &error), error);
    for (double *v : {view.source, view.centre, view.column_step, view.row_step}) {
      const double x = v[0], y = v[1], z = v[2], move = v == view.source || v == view.centre;
      v[0] = (2 * x - y + 2 * z) / 3 + 70 * move;
      v[1] = (2 * x + 2 * y - z) / 3 - 30 * move;
      v[2] = (-x + 2 * y + 2 * z) / 3;
    }
    for (double &component : view.column_step) {
      component *= storage.mirrored ? -1 : 1;
    }
    if (storage.transposed) {
      std::swap(view.column_step, view.row_step);
    }
  }
  cone_geometry *made = nullptr;
  Check(cone_geometry_from_vectors(CONE_BEAM_CONE, views.data(), views.size(),
                                   detector.size[storage.transposed],
                                   detector.size[!storage.transposed], &made, &detector, &error),
        error);
  return {made, cone_geometry_destroy};
}

void Restate(Simulation &scan, Storage storage) {
  scan.claimed = Restate(scan.claimed, scan.detector, storage);
  scan.truth = Restate(scan.truth, scan.detector, storage);
  const int64_t columns = scan.detector.size[0], rows = scan.detector.size[1];
  const std::vector<float> old = scan.pixels;
  for (int64_t n = 0; n < static_cast<int64_t>(old.size()); ++n) {
    const int64_t i = storage.mirrored ? columns - 1 - n % columns : n % columns;
    const int64_t j = n / columns % rows, start = n - n % (columns * rows);
    scan.pixels[start + (storage.transposed ? i * rows + j : j * columns + i)] = old[n];
  }
  if (storage.transposed) {
    scan.detector =
        cone_detector_centred(rows, columns, scan.detector.spacing[1], scan.detector.spacing[0]);
  }
}

TEST(Calibration, CorrectsVectorsInAnyFrameHoweverTheImagesAreStored) {
  const Simulation original({Grains, -360, 12.4, 1.5, 1e4, 96, 64, 90});
  for (const Storage storage :
       {Storage{false, false}, {true, false}, {false, true}, {true, true}}) {
    SCOPED_TRACE(testing::Message() << storage.mirrored << storage.transposed);
    Simulation scan = original;
    Restate(scan, storage);
    const cone_calibration found = scan.Calibrate();
    EXPECT_EQ(found.across, storage.transposed);
    EXPECT_NEAR(found.offset, storage.mirrored ? -12.4 : 12.4, kFullTurnPixels);
    EXPECT_NEAR(found.tilt / kDegree, storage.mirrored == storage.transposed ? 1.5 : -1.5,
                kFullTurnDegrees);
    EXPECT_LT(Disparity(Apply(found, scan.claimed, scan.detector), scan.truth, scan.detector),
              kFullTurnPixels);
  }
}

} // namespace
} // namespace conebeam::test
