// What the operators compute: against the reference, each other and analytic line integrals.
#include "tests/projector/fixture.h"

namespace conebeam::test {
namespace {

INSTANTIATE_TEST_SUITE_P(On, Projector, testing::Values(CONE_HARDWARE_CPU, CONE_HARDWARE_CUDA),
                         [](const auto &each) { return each.index ? "Cuda" : "Cpu"; });

constexpr double kSingle = 1e-5, kMixed = 1e-3;

TEST_P(Projector, EveryOperatorAgreesWithTheReference) {
  for (int kind = 0; kind < kKindCount; ++kind) {
    Job job(GetParam(), kind);
    const ProjectorHandle reference = job.On(CONE_HARDWARE_REFERENCE).Create();
    const ProjectorHandle single = job.Create();
    job.settings.precision = CONE_PRECISION_MIXED;
    const ProjectorHandle mixed = job.Create();
    for (const cone_operator operation : kOperators) {
      SCOPED_TRACE(testing::Message() << "kind " << kind << ", operator " << operation);
      const Floats expected = job.Apply(reference.get(), operation);
      EXPECT_LT(Distance(job.Apply(single.get(), operation), expected), kSingle);
      EXPECT_LT(Distance(job.Apply(mixed.get(), operation), expected), kMixed);
    }
  }
}

TEST_P(Projector, TheTransposeIsTheAdjoint) {
  for (int kind = 0; kind < kKindCount; ++kind) {
    const Job job(GetParam(), kind, gpu_ ? 2 : 1);
    const ProjectorHandle projector = job.Create();
    const double left =
        Dot(job.Apply(projector.get(), CONE_OPERATOR_FORWARD), job.Input(CONE_OPERATOR_TRANSPOSE));
    const double right =
        Dot(job.Input(CONE_OPERATOR_FORWARD), job.Apply(projector.get(), CONE_OPERATOR_TRANSPOSE));
    EXPECT_NEAR(right / left, 1, 1e-5) << "kind " << kind;
  }
}

TEST_P(Projector, TheWeightedBackprojectionHasTheTransposesScale) {
  for (const int kind : {kPlain, kTilted, kAnyPose, kParallel, kFan, kCylinder, kCylinderOffSource,
                         kTurned, kFinePixels}) {
    const Job job(GetParam(), kind);
    const ProjectorHandle projector = job.Create();
    const Floats ones(job.Input(CONE_OPERATOR_VOXEL).size(), 1);
    const Floats exact = job.Apply(projector.get(), CONE_OPERATOR_TRANSPOSE, ones);
    const Floats close = job.Apply(projector.get(), CONE_OPERATOR_VOXEL, ones);
    const Floats sum(exact.size(), 1);
    EXPECT_NEAR(Dot(close, sum) / Dot(exact, sum), 1, 0.02) << "kind " << kind;
  }
}

TEST_P(Projector, ABallProjectsToItsChords) {
  const double centre[] = {2, 1, -1}, semi_axes[] = {14, 11, 12};
  const cone_ellipsoid ball = cone_ellipsoid_upright(centre, semi_axes, 0.02);
  for (const int kind : {kPlain, kAnyPose, kParallel, kCylinderOffSource, kTurned, kHelix}) {
    Job job(GetParam(), kind);
    job.grid = cone_grid_centred(72, 60, 64, 0.5);
    cone_image volume = job.Shape(CONE_OPERATOR_FORWARD, true);
    cone_image views = job.Shape(CONE_OPERATOR_FORWARD, false);
    Floats voxels(Job::Count(volume)), chords(Job::Count(views));
    volume.data = voxels.data(), views.data = chords.data();
    ASSERT_CONE_OK(cone_phantom_draw(&ball, 1, &job.grid, &volume, &error));
    ASSERT_CONE_OK(
        cone_phantom_project(&ball, 1, job.geometry.get(), &job.detector, 0, &views, &error));
    EXPECT_LT(Distance(job.Apply(job.Create().get(), CONE_OPERATOR_FORWARD, voxels), chords), 0.03)
        << "kind " << kind;
  }
}

TEST_P(Projector, RaysPassADetectorAtTheIsocentre) {
  Job real(GetParam(), kPlain), virtual_one = real;
  real.SetViews({{80, 160, 0.3}});
  virtual_one.SetViews({{80, 80, 0.3}});
  virtual_one.detector =
      cone_detector_centred(43, 35, real.detector.spacing[0] / 2, real.detector.spacing[1] / 2);
  for (const cone_operator operation : kOperators) {
    EXPECT_LT(Distance(virtual_one.Apply(virtual_one.Create().get(), operation),
                       real.Apply(real.Create().get(), operation)),
              kSingle);
  }
}

TEST_P(Projector, ValuesOfAnySizeKeepTheirPrecision) {
  Job job(GetParam(), kTilted);
  job.settings.precision = CONE_PRECISION_MIXED;
  const ProjectorHandle projector = job.Create();
  for (const cone_operator operation : {CONE_OPERATOR_FORWARD, CONE_OPERATOR_TRANSPOSE}) {
    const Floats usual = job.Apply(projector.get(), operation);
    for (const float factor : {0x1p-80F, 0x1p80F, 0.0F}) {
      Floats input = job.Input(operation), expected = usual;
      for (Floats *values : {&input, &expected}) {
        std::for_each(values->begin(), values->end(), [&](float &value) { value *= factor; });
      }
      EXPECT_TRUE(job.Apply(projector.get(), operation, input) == expected) << factor;
    }
  }
}

TEST_P(Projector, AValueThatIsNoNumberShowsInTheResult) {
  const Job job(GetParam(), kPlain);
  const ProjectorHandle projector = job.Create();
  for (const cone_operator operation : kOperators) {
    Floats input = job.Input(operation);
    const cone_image shape = job.Shape(operation, true);
    input[(3 * shape.size[1] + shape.size[1] / 2) * shape.size[0] + shape.size[0] / 2] = NAN;
    EXPECT_THAT(job.Apply(projector.get(), operation, input), testing::Contains(testing::IsNan()));
  }
}

} // namespace
} // namespace conebeam::test
