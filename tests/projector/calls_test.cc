// How a projector's work is divided, and what it promises its host.
#include "tests/projector/fixture.h"

namespace conebeam::test {
namespace {

using testing::HasSubstr;

cone_projector_report ReportOf(cone_projector *projector, cone_operator operation) {
  cone_projector_report report{};
  EXPECT_EQ(cone_projector_get_report(projector, operation, &report, nullptr), CONE_OK);
  return report;
}

TEST_P(Projector, SlabsAndBatchesChangeOnlyTheRounding) {
  for (const int kind : {kTilted, kTurned, kHelix, kCylinderOffSource, kDetectorCuts}) {
    Job job(GetParam(), kind);
    const ProjectorHandle whole = job.Create();
    job.settings.slab_slices = 5;
    job.settings.batch_views = 3;
    const ProjectorHandle divided = job.Create();
    for (const cone_operator operation : kOperators) {
      EXPECT_GT(ReportOf(divided.get(), operation).slab_count, 2);
      EXPECT_LT(Distance(job.Apply(divided.get(), operation), job.Apply(whole.get(), operation)),
                1e-5)
          << "kind " << kind << ", operator " << operation;
    }
  }
}

TEST_P(Projector, GivesTheSameBitsOnEveryRunAndAnyThreads) {
  Job job(GetParam(), kAnyPose);
  job.settings.precision = CONE_PRECISION_MIXED;
  const ProjectorHandle first = job.Create();
  job.settings.threads = 3;
  const ProjectorHandle second = job.Create();
  for (const cone_operator operation : kOperators) {
    const Floats result = job.Apply(first.get(), operation);
    EXPECT_TRUE(job.Apply(first.get(), operation) == result);
    EXPECT_TRUE(job.Apply(second.get(), operation) == result);
  }
}

TEST_P(Projector, EveryKernelAgreesWithTheReference) {
  Job job(GetParam(), kAnyPose);
  job.settings.operators =
      CONE_OPERATOR_BIT(CONE_OPERATOR_FORWARD) | CONE_OPERATOR_BIT(CONE_OPERATOR_TRANSPOSE);
  std::vector<cone_view_parameters> views(70); // more than one launch takes
  for (size_t k = 0; k < views.size(); ++k) {
    views[k] = {80, 170, 0.09 * static_cast<double>(k), 0.02, 0.01};
  }
  job.SetViews(views);
  job.grid = cone_grid_centred(41, 32, 38, 1);
  job.detector = cone_detector_centred(22, 9, 5, 9);
  const ProjectorHandle reference = job.On(CONE_HARDWARE_REFERENCE).Create();
  const std::vector<const char *> names =
      gpu_ ? std::vector{"joseph-16", "joseph-24", "joseph-36"} : std::vector{"portable"};
  for (const cone_operator operation : {CONE_OPERATOR_FORWARD, CONE_OPERATOR_TRANSPOSE}) {
    const Floats expected = job.Apply(reference.get(), operation);
    for (const char *name : names) {
      for (const cone_precision precision : {CONE_PRECISION_SINGLE, CONE_PRECISION_MIXED}) {
        job.settings.kernel = name;
        job.settings.precision = precision;
        ProjectorHandle projector = Job::None();
        if (job.TryCreate(projector, nullptr) == CONE_UNSUPPORTED && name != names.front()) {
          continue; // its tiles are too large for this GPU
        }
        EXPECT_STREQ(ReportOf(projector.get(), operation).kernel, name);
        EXPECT_LT(Distance(job.Apply(projector.get(), operation), expected),
                  precision == CONE_PRECISION_SINGLE ? 1e-5 : 1e-3)
            << name << ", operator " << operation;
      }
    }
  }
}

TEST_P(Projector, ASubsetIsTheGeometryOfItsViews) {
  const int64_t views[] = {5, 0, 5, 3};
  const cone_subset subset{views, 4};
  Job job(GetParam(), kTilted);
  job.settings.batch_views = 3;
  Job selected = job;
  cone_geometry *selection = nullptr;
  ASSERT_CONE_OK(cone_geometry_select(job.geometry.get(), views, 4, &selection, &error));
  selected.geometry.reset(selection, cone_geometry_destroy);
  selected.views = 4;
  const ProjectorHandle all = job.Create(), some = selected.Create();
  for (const cone_operator operation : kOperators) {
    const Floats before = job.Apply(all.get(), operation);
    EXPECT_LT(Distance(job.Apply(all.get(), operation, selected.Input(operation), &subset),
                       selected.Apply(some.get(), operation)),
              1e-5);
    EXPECT_TRUE(job.Apply(all.get(), operation) == before);
  }
}

TEST_P(Projector, TakesArraysWhereTheyLieWithAnyStrides) {
  const Job job(GetParam(), kTilted);
  const ProjectorHandle projector = job.Create();
  // The same elements in the opposite order.
  const auto reversed = [&](cone_image image, float *data) {
    std::for_each(image.stride, image.stride + 3, [](int64_t &stride) { stride = -stride; });
    image.data = data + Job::Count(image) - 1;
    return gpu_ ? OnDevice(image, image.data) : image;
  };
  const DeviceHandle cpu = Open(cone_hal_cpu, OptionsFor(0));
  for (const cone_operator operation : kOperators) {
    Floats input = job.Input(operation);
    const Floats expected = job.Apply(projector.get(), operation);
    std::reverse(input.begin(), input.end());
    const DeviceArray in(gpu_ ? gpu_ : cpu.get(), input);
    const DeviceArray out(gpu_ ? gpu_ : cpu.get(), Floats(expected.size(), NAN));
    const cone_image from = reversed(job.Shape(operation, true), in.Data());
    const cone_image to = reversed(job.Shape(operation, false), out.Data());
    ASSERT_CONE_OK(cone_projector_apply(projector.get(), operation, nullptr, &from, &to, &error));
    Floats output = out.Download();
    std::reverse(output.begin(), output.end());
    EXPECT_LT(Distance(output, expected), 1e-5);
  }
}

TEST_P(Projector, ConvertsIntegers) {
  const Job job(GetParam(), kTurned);
  const ProjectorHandle projector = job.Create();
  for (const cone_operator operation : {CONE_OPERATOR_FORWARD, CONE_OPERATOR_TRANSPOSE}) {
    Floats input = job.Input(operation);
    std::for_each(input.begin(), input.end(), [](float &x) { x = std::round(4e4F * std::abs(x)); });
    std::vector<uint16_t> counts(input.begin(), input.end());
    const Floats expected = job.Apply(projector.get(), operation, input);
    Floats output(expected.size());
    cone_image to = job.Shape(operation, false), from = job.Shape(operation, true);
    from = cone_image_packed(counts.data(), CONE_UINT16, from.size[0], from.size[1], from.size[2]);
    to.data = output.data();
    ASSERT_CONE_OK(cone_projector_apply(projector.get(), operation, nullptr, &from, &to, &error));
    EXPECT_LT(Distance(output, expected), 1e-5);
  }
}

TEST_P(Projector, KeepsToItsBudgetAndAllocatesNothingInARun) {
  Job job(GetParam(), kTilted, 2);
  job.settings.operators =
      CONE_OPERATOR_BIT(CONE_OPERATOR_FORWARD) | CONE_OPERATOR_BIT(CONE_OPERATOR_TRANSPOSE);
  const ProjectorHandle free = job.Create();
  constexpr int64_t kBudget = 1 << 20;
  Lender lender(gpu_);
  (gpu_ ? job.settings.device_memory : job.settings.host_memory) = kBudget;
  (gpu_ ? job.settings.device_allocator : job.settings.allocator) = lender.Allocator();
  ProjectorHandle bounded = job.Create();
  const int64_t calls = lender.calls;
  for (const cone_operator operation : {CONE_OPERATOR_FORWARD, CONE_OPERATOR_TRANSPOSE}) {
    EXPECT_LT(Distance(job.Apply(bounded.get(), operation), job.Apply(free.get(), operation)),
              1e-5);
  }
  EXPECT_EQ(lender.calls, calls);
  EXPECT_LE(lender.peak, kBudget);
  bounded.reset();
  EXPECT_EQ(lender.bytes, 0);
}

TEST_P(Projector, AFailedAllocationLeavesNothingBehind) {
  for (int64_t failing = 1;; ++failing) {
    Job job(GetParam(), kPlain);
    Lender lender(gpu_);
    lender.fail_at = failing;
    (gpu_ ? job.settings.device_allocator : job.settings.allocator) = lender.Allocator();
    ProjectorHandle projector = Job::None();
    const cone_status status = job.TryCreate(projector, nullptr);
    if (!lender.refused) {
      EXPECT_EQ(status, CONE_OK);
      EXPECT_GT(failing, 10);
      break;
    }
    ASSERT_EQ(status, gpu_ ? CONE_OUT_OF_DEVICE_MEMORY : CONE_OUT_OF_MEMORY) << failing;
    ASSERT_FALSE(projector);
    ASSERT_EQ(lender.bytes, 0) << failing;
  }
}

TEST_P(Projector, CanBeCancelledAndRunAgain) {
  Job job(GetParam(), kPlain);
  job.settings.batch_views = 2;
  cone_projector *cancelled = nullptr;
  job.settings.progress = {static_cast<void *>(&cancelled), [](void *user, double) {
                             cone_projector_cancel(*static_cast<cone_projector **>(user));
                             return 0;
                           }};
  const ProjectorHandle projector = job.Create();
  for (const cone_operator operation : kOperators) {
    const Floats expected = job.Apply(projector.get(), operation);
    Floats output;
    cancelled = projector.get();
    EXPECT_EQ(job.TryApply(projector.get(), operation, job.Input(operation), output, nullptr),
              CONE_CANCELLED);
    cancelled = nullptr;
    EXPECT_TRUE(job.Apply(projector.get(), operation) == expected);
  }
}

TEST_P(Projector, NamesWhatIsWrongWithARequest) {
  const auto refusal = [&](const auto &change) {
    Job job(GetParam(), kPlain);
    change(job);
    ProjectorHandle projector = Job::None();
    cone_error error{};
    EXPECT_NE(job.TryCreate(projector, &error), CONE_OK);
    return std::string(error.message);
  };
  EXPECT_THAT(refusal([](Job &job) { job.geometry.reset(); }), HasSubstr("geometry is NULL"));
  EXPECT_THAT(refusal([](Job &job) { job.settings.operators = 0; }), HasSubstr("operators"));
  EXPECT_THAT(refusal([](Job &job) { job.settings.threads = -1; }), HasSubstr("threads"));
  EXPECT_THAT(refusal([](Job &job) { job.settings.kernel = "siddon"; }), HasSubstr("siddon"));
  EXPECT_THAT(refusal([](Job &job) { job.settings.host_memory = 1000; }), HasSubstr("budget"));
  EXPECT_THAT(refusal([](Job &job) { job.grid.origin[1] = 900; }), HasSubstr("no ray"));
  EXPECT_THAT(refusal([](Job &job) { job.grid.spacing[0] = 0; }), HasSubstr("spacing"));

  Job job(GetParam(), kPlain);
  job.settings.operators = CONE_OPERATOR_BIT(CONE_OPERATOR_FORWARD);
  const ProjectorHandle projector = job.Create();
  Floats voxels = job.Input(CONE_OPERATOR_FORWARD), output;
  cone_error error{};
  EXPECT_EQ(job.TryApply(projector.get(), CONE_OPERATOR_VOXEL, voxels, output, &error),
            CONE_INVALID_STATE);
  const int64_t views[] = {1, 7};
  const cone_subset subset{views, 2};
  EXPECT_EQ(job.TryApply(projector.get(), CONE_OPERATOR_FORWARD, voxels, output, &error, &subset),
            CONE_INVALID_ARGUMENT);
  EXPECT_THAT(error.message, HasSubstr("view 7"));
  cone_image volume = job.Shape(CONE_OPERATOR_FORWARD, true);
  cone_image stack = job.Shape(CONE_OPERATOR_FORWARD, false);
  volume.data = stack.data = voxels.data();
  EXPECT_EQ(cone_projector_apply(projector.get(), CONE_OPERATOR_FORWARD, nullptr, &volume, &volume,
                                 &error),
            CONE_INVALID_ARGUMENT);
  EXPECT_THAT(error.message, HasSubstr("the projections"));
  EXPECT_EQ(cone_projector_apply(projector.get(), CONE_OPERATOR_FORWARD, nullptr, &volume, &stack,
                                 &error),
            CONE_INVALID_ARGUMENT);
  EXPECT_THAT(error.message, HasSubstr("shares memory"));
}

} // namespace
} // namespace conebeam::test
