// How calibration and the ring map treat their host, and what applying a calibration does.
#include <algorithm>
#include <cfloat>
#include <string>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/calibration/simulation.h"
#include "tests/support/scene.h"

namespace conebeam::test {
namespace {

using ::testing::FloatNear;
using ::testing::HasSubstr;
using ::testing::Pointwise;

const Recipe kSmall = {Head, -360, 2.3, 0.5, 1e4, 28, 12, 24};

// Both estimates behind one signature, with their result as numbers.
struct Job {
  Simulation scan{kSmall};
  cone_source source = scan.Source();
  const cone_corrections *corrections = nullptr;
  int32_t threads = 1;
  int64_t memory = 0;
  cone_allocator allocator = {};
  cone_progress progress = {};
  uint8_t *erratic = nullptr;
  Floats result;
  cone_error error = {};

  template <class Settings> void Lend(Settings &settings) const {
    settings.corrections = corrections;
    settings.threads = threads;
    settings.host_memory = memory;
    settings.allocator = allocator;
    settings.progress = progress;
  }

  cone_status Calibrate() {
    cone_calibration_settings settings;
    cone_default_calibration_settings(&settings);
    Lend(settings);
    cone_calibration found = {sizeof found};
    const cone_status status =
        cone_calibrate(scan.claimed.get(), &scan.detector, &source, &settings, &found, &error);
    result = {static_cast<float>(found.offset), static_cast<float>(found.tilt)};
    return status;
  }

  cone_status MapRings() {
    cone_ring_settings settings;
    cone_default_ring_settings(&settings);
    Lend(settings);
    settings.erratic = erratic;
    result.assign(scan.detector.size[0] * scan.detector.size[1], 0);
    return cone_estimate_rings(scan.claimed.get(), &scan.detector, &source, &settings,
                               result.data(), &error);
  }
};

class Estimate : public testing::TestWithParam<bool> {
protected:
  cone_status Attempt() { return GetParam() ? job.MapRings() : job.Calibrate(); }

  Job job;
};

INSTANTIATE_TEST_SUITE_P(Both, Estimate, testing::Bool(),
                         [](const auto &kind) { return kind.param ? "Rings" : "Axis"; });

TEST_P(Estimate, DoesNotDependOnThreads) {
  ASSERT_EQ(Attempt(), CONE_OK) << job.error.message;
  const Floats alone = job.result;
  EXPECT_NE(alone, Floats(alone.size()));
  job.threads = 5;
  ASSERT_EQ(Attempt(), CONE_OK);
  EXPECT_EQ(job.result, alone);
}

TEST_P(Estimate, AppliesCorrections) {
  ASSERT_EQ(Attempt(), CONE_OK);
  const Floats from_integrals = job.result;
  for (float &pixel : job.scan.pixels) {
    pixel = 100 + 30000 * std::exp(-pixel);
  }
  cone_corrections corrections;
  cone_default_corrections(&corrections);
  corrections.logarithm = 1;
  corrections.dark_level = 100;
  corrections.open_beam = 30100;
  job.corrections = &corrections;
  ASSERT_EQ(Attempt(), CONE_OK);
  EXPECT_THAT(job.result, Pointwise(FloatNear(1e-4), from_integrals));
}

TEST_P(Estimate, ReturnsAllMemoryWhicheverAllocationFails) {
  for (int64_t failing = 1;; ++failing) {
    Lender lender;
    lender.fail_at = failing;
    job.allocator = lender.Allocator();
    const cone_status status = Attempt();
    ASSERT_EQ(lender.bytes, 0);
    ASSERT_EQ(status, lender.refused ? CONE_OUT_OF_MEMORY : CONE_OK);
    if (status == CONE_OK) {
      EXPECT_GT(failing, 4);
      return;
    }
  }
}

TEST_P(Estimate, RefusesABudgetThatIsTooSmall) {
  job.memory = 3000;
  EXPECT_EQ(Attempt(), CONE_OUT_OF_MEMORY);
  EXPECT_THAT(job.error.message, HasSubstr("budget is 3000 bytes"));
}

TEST_P(Estimate, ReportsRisingProgressAndCanBeCancelled) {
  std::vector<double> fractions;
  job.progress = {&fractions, [](void *user, double fraction) {
                    static_cast<std::vector<double> *>(user)->push_back(fraction);
                    return 0;
                  }};
  ASSERT_EQ(Attempt(), CONE_OK);
  EXPECT_TRUE(std::is_sorted(fractions.begin(), fractions.end()));
  EXPECT_EQ(fractions.back(), 1);
  job.progress = {nullptr, [](void *, double fraction) { return fraction > 0.8 ? 1 : 0; }};
  EXPECT_EQ(Attempt(), CONE_CANCELLED);
  EXPECT_EQ(job.result, Floats(job.result.size()));
}

TEST_P(Estimate, PassesOnTheFailureOfItsSource) {
  job.threads = 3;
  job.source.read = [](void *, const cone_region *region, void *, cone_error *error) {
    return cone_error_set(error, CONE_IO_ERROR, "%d columns are lost", int(region->size[0]));
  };
  EXPECT_EQ(Attempt(), CONE_IO_ERROR);
  EXPECT_STREQ(job.error.message, "28 columns are lost");
}

TEST_P(Estimate, RefusesBadArguments) {
  job.threads = -1;
  EXPECT_EQ(Attempt(), CONE_INVALID_ARGUMENT);
  job.threads = 1;
  job.source.struct_size = 0;
  EXPECT_EQ(Attempt(), CONE_INVALID_ARGUMENT);
  job.source = job.scan.Source();
  job.scan.claimed = nullptr;
  EXPECT_EQ(Attempt(), CONE_INVALID_ARGUMENT);
}

TEST(Calibration, SurvivesPixelsThatAreHugeOrNotNumbers) {
  Job job;
  for (const float poison : {NAN, INFINITY, FLT_MAX, 1e30F}) {
    for (size_t n = 0; n < job.scan.pixels.size(); n += 97) {
      job.scan.pixels[n] = poison;
    }
    ASSERT_EQ(job.Calibrate(), CONE_OK);
    EXPECT_TRUE(std::isfinite(job.result[0]) && std::isfinite(job.result[1])) << poison;
  }
}

TEST(Calibration, NeedsUnder300MegabytesBesidesOneViewOfAHugeScan) {
  // The run is cancelled just before the first read, when all memory has been taken.
  Job job;
  job.scan.detector = cone_detector_centred(4096, 4096, 0.05, 0.05);
  job.scan.claimed = Orbit({250, 500}, 3600, 360);
  job.threads = 8;
  job.memory = 300'000'000 + int64_t{8} * 4096 * 4096;
  job.progress = {nullptr, [](void *, double) { return 1; }};
  EXPECT_EQ(job.Calibrate(), CONE_CANCELLED) << job.error.message;
}

TEST(Calibration, KeepsWhatItIsToldNotToSeek) {
  cone_calibration_settings settings;
  cone_default_calibration_settings(&settings);
  settings.find_tilt = settings.find_direction = 0;
  const cone_calibration found = Simulation(kSmall).Calibrate(&settings);
  EXPECT_TRUE(found.offset_found);
  EXPECT_FALSE(found.tilt_found || found.direction_found || found.reversed);
  EXPECT_EQ(found.tilt, 0);
}

TEST(CalibrationApply, ChangesParametersAsItChangesVectorsAndKeepsTheJaws) {
  cone_detector detector = cone_detector_centred(40, 30, 2, 3);
  detector.direction[0] = -1;
  detector.origin[0] *= -1;
  const cone_calibration change = {sizeof change, 3.5, 0.02, 1};
  for (const double to_detector : {500, 0}) {
    std::vector<cone_view_parameters> views;
    for (int k = 0; k < 12; ++k) {
      views.push_back({250, to_detector, k * 30 * kDegree, 0, 0.01, {0, 0}, {2, -3}});
    }
    const std::vector<cone_collimation> jaws(12, {15, 16, 17, 18});
    cone_geometry *made = nullptr;
    ASSERT_CONE_OK(cone_geometry_from_parameters(views.data(), jaws.data(), 12, &made, &error));
    const Geometry given(made, cone_geometry_destroy), changed = Apply(change, given, detector);
    cone_view_parameters view;
    cone_collimation kept;
    ASSERT_CONE_OK(cone_geometry_get_parameters(changed.get(), 1, &view, &kept, &error));
    EXPECT_EQ(kept.v_lower, 17);
    EXPECT_EQ(view.gantry_angle, -views[1].gantry_angle);
    EXPECT_EQ(view.projection_offset[0], 2 + 3.5 * 2);
    EXPECT_EQ(view.projection_offset[1], -3);
    EXPECT_DOUBLE_EQ(view.in_plane_angle, -0.01);
    if (to_detector > 0) {
      std::vector<double> matrices(size_t{12} * 12);
      for (size_t k = 0; k < 12; ++k) {
        ASSERT_CONE_OK(cone_geometry_get_matrix(made, k, &detector, &matrices[12 * k], &error));
      }
      ASSERT_CONE_OK(cone_geometry_from_matrices(matrices.data(), 12, &detector, &made, &error));
      EXPECT_LT(
          Disparity(Apply(change, {made, cone_geometry_destroy}, detector), changed, detector),
          1e-6);
    }
  }
}

TEST(CalibrationApply, TurnsTheDetectorAboutASourceThatIsOffset) {
  const cone_detector detector = cone_detector_centred(40, 30, 2, 2);
  const Geometry given = Orbit({250, 500, 0, 0, 0, {4, 5}, {1, 2}}, 12, 360);
  const Geometry changed = Apply({sizeof(cone_calibration), 0, 0.1}, given, detector);
  cone_view_vectors before, after;
  ASSERT_CONE_OK(cone_geometry_get_vectors(given.get(), 0, &detector, &before, &error));
  ASSERT_CONE_OK(cone_geometry_get_vectors(changed.get(), 0, &detector, &after, &error));
  EXPECT_THAT(after.source, Pointwise(testing::DoubleNear(1e-12), before.source));
  EXPECT_NEAR(after.centre[0], 4 - 3 * std::cos(0.1) + 3 * std::sin(0.1), 1e-12);
  EXPECT_NEAR(after.centre[1], 5 - 3 * std::sin(0.1) - 3 * std::cos(0.1), 1e-12);
}

TEST(CalibrationApply, RefusesAChangeThatIsNoNumber) {
  const Simulation scan(kSmall);
  EXPECT_THROW(Apply({sizeof(cone_calibration), NAN}, scan.claimed, scan.detector),
               std::runtime_error);
  EXPECT_THROW(Apply({0}, scan.claimed, scan.detector), std::runtime_error);
}

TEST(Rings, MapsStripesAlongTheAxisAndLeavesEdgesWhicheverWayTheDetectorStands) {
  for (const bool turned : {false, true}) {
    Job job;
    job.scan = Simulation({Air, 360, 0, 0, 0, 24, 20, 6});
    job.scan.claimed = Orbit({250, 500, 0, 0, turned ? M_PI / 2 : 0}, 6, 360);
    Floats stripes(size_t{24} * 20);
    for (size_t n = 0; n < job.scan.pixels.size(); ++n) {
      const size_t across = turned ? n / 24 % 20 : n % 24, along = turned ? n % 24 : n / 24 % 20;
      const float stripe = across == 5 || across == 6 ? 0.25F : 0;
      const size_t view = n / stripes.size();
      stripes[n % stripes.size()] = stripe;
      job.scan.pixels[n] = stripe + (across >= 14) + 2 * (along == 3) + view;
    }
    // The steps from the ring map on must not act on what it is estimated from.
    const double doubling[] = {0, 2};
    cone_corrections corrections;
    cone_default_corrections(&corrections);
    corrections.rings = stripes.data();
    corrections.polynomial = doubling;
    corrections.polynomial_terms = 2;
    job.corrections = &corrections;
    ASSERT_EQ(job.MapRings(), CONE_OK) << job.error.message;
    EXPECT_EQ(job.result, stripes) << turned;
  }
}

// One row with a slope, to which `fault` adds by view and column.
template <class Fault> Job Sloping(Fault fault) {
  Job job;
  job.scan = Simulation({Air, 360, 0, 0, 0, 96, 1, 40});
  for (size_t n = 0; n < job.scan.pixels.size(); ++n) {
    job.scan.pixels[n] = 0.02F * (n % 96) + fault(n / 96, n % 96);
  }
  return job;
}

TEST(Rings, MakesNoRingBesideAStripeOnASlope) {
  Job job = Sloping([](size_t, size_t column) { return column == 20 ? 0.5F : 0; });
  job.source = job.scan.Source();
  ASSERT_EQ(job.MapRings(), CONE_OK);
  Floats expected(96);
  expected[20] = 0.5F;
  EXPECT_THAT(job.result, Pointwise(FloatNear(1e-5), expected));
}

TEST(Rings, MakesNoRingOfAPixelThatIsDeadInSomeViews) {
  Job job = Sloping([](size_t view, size_t column) { return column == 20 && view < 9 ? 8.0F : 0; });
  job.source = job.scan.Source();
  ASSERT_EQ(job.MapRings(), CONE_OK);
  EXPECT_THAT(job.result, Pointwise(FloatNear(1e-5), Floats(96)));

  std::vector<uint8_t> erratic(96, 7), expected(96);
  job.erratic = erratic.data();
  ASSERT_EQ(job.MapRings(), CONE_OK);
  expected[20] = 1;
  EXPECT_EQ(erratic, expected);
  EXPECT_THAT(job.result, Pointwise(FloatNear(1e-5), Floats(96)));
}

TEST(Rings, TakesNoWallThatCirclesTheAxisForADeadPixel) {
  Job job = Sloping([](size_t view, size_t column) {
    return column - view / 20 == 20 || column - view / 20 == 74 ? 1.0F : 0;
  });
  job.source = job.scan.Source();
  std::vector<uint8_t> erratic(96);
  job.erratic = erratic.data();
  ASSERT_EQ(job.MapRings(), CONE_OK);
  EXPECT_THAT(erratic, testing::Each(0));
  EXPECT_THAT(job.result, Pointwise(FloatNear(1e-5), Floats(96)));
}

TEST(Rings, RefusesAnEvenWindow) {
  Job job;
  cone_ring_settings settings;
  cone_default_ring_settings(&settings);
  settings.window = 8;
  float map;
  EXPECT_EQ(cone_estimate_rings(job.scan.claimed.get(), &job.scan.detector, &job.source, &settings,
                                &map, &job.error),
            CONE_INVALID_ARGUMENT);
  EXPECT_THAT(job.error.message, HasSubstr("8 pixels"));
}

} // namespace
} // namespace conebeam::test
