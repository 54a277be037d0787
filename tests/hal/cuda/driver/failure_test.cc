// What a failing driver does to a filter.
#include <set>

#include "tests/hal/cuda/driver/fixture.h"

namespace conebeam::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using Failure = FakeDriver;
using Job = cone_status (*)(const Scene &, cone_fdk *, Floats &, cone_error *);

void FailCall(const std::string &function, int call, CUresult error = CUDA_ERROR_UNKNOWN) {
  fake_cuda_fail(
      ("fail=" + function + " at=" + std::to_string(call) + " error=" + std::to_string(error))
          .c_str());
}

// A push that fails during clean-up leaves the library no context to free things in.
void ExpectCleanEndAfter(const std::string &failed) {
  ExpectNothingLeft();
  if (failed != "cuCtxPushCurrent") {
    EXPECT_STREQ(fake_cuda_violations(), "");
  }
  ResetDriver();
}

cone_status Update(const Scene &scene, cone_fdk *filter, Floats &volume, cone_error *error) {
  return scene.TryUpdate(filter, volume, error);
}

cone_status Push(const Scene &scene, cone_fdk *filter, Floats &volume, cone_error *error) {
  cone_status status = CONE_OK;
  for (int64_t view = 0; view < scene.scan.views && status == CONE_OK; ++view) {
    const cone_image frame = scene.Frame(view);
    status = cone_fdk_push(filter, view, &frame, nullptr, error);
  }
  volume = scene.BlankVolume();
  const cone_image image = scene.VolumeImage(volume.data());
  return status == CONE_OK ? cone_fdk_finish(filter, &image, error) : status;
}

TEST_F(Failure, EachDriverCallOfCreateAndDestroyFailedInTurnGivesAStatusOrTheFallback) {
  for (const cone_hardware hardware : {CONE_HARDWARE_CUDA, CONE_HARDWARE_AUTO}) {
    Scene scene = TinyScene(hardware);
    scene.settings.threads = 1;
    scene.settings.device = hardware == CONE_HARDWARE_CUDA ? kBest : CONE_DEVICE_AUTO;
    const Floats expected = scene.Reference();
    std::set<std::pair<cone_hardware, cone_hardware>> placements;
    int refusals = 0;
    for (int call = 1; !HasFailure(); ++call) {
      FailCall("any", call);
      FilterHandle filter = NoFilter();
      cone_error error{};
      const cone_status status = scene.TryCreate(filter, &error);
      std::string failed = fake_cuda_failed();
      SCOPED_TRACE(testing::Message() << "call " << call << ", " << failed);
      if (status != CONE_OK) {
        ++refusals;
        EXPECT_EQ(hardware, CONE_HARDWARE_CUDA) << error.message;
        EXPECT_THAT(error.message, AllOf(HasSubstr("CUDA_ERROR_UNKNOWN"), HasSubstr("device 2")));
      } else if (!failed.empty()) {
        const cone_fdk_report report = ReportOf(filter.get());
        placements.emplace(report.filtering, report.backprojection);
        EXPECT_EQ(*report.fallback != '\0', report.filtering != CONE_HARDWARE_CUDA ||
                                                report.backprojection != CONE_HARDWARE_CUDA);
        EXPECT_TRUE(Agree(scene.Update(filter.get()), expected, kSingleTolerance));
      }
      filter.reset();
      failed = fake_cuda_failed();
      ExpectCleanEndAfter(failed);
      if (failed.empty()) {
        break;
      }
    }
    EXPECT_EQ(refusals > 0, hardware == CONE_HARDWARE_CUDA);
    EXPECT_EQ(placements.size() >= 3, hardware == CONE_HARDWARE_AUTO);
  }
}

TEST_F(Failure, TheHierarchicalMethodMovesToTheCpuStageByStage) {
  Scan scan{{3000, 6000}, 4};
  scan.detector = cone_detector_centred(8, 16, 12, 12);
  scan.grid = cone_grid_centred(3, 2, 3, 6);
  Scene scene(CONE_HARDWARE_AUTO, scan);
  scene.settings.method = CONE_METHOD_HIERARCHICAL;
  scene.settings.precision = CONE_PRECISION_MIXED;
  scene.settings.short_scan_gap = 2;
  scene.settings.threads = 1;
  const Floats expected = scene.Reference();
  std::set<std::pair<cone_hardware, cone_hardware>> placements;
  std::string failed = "some";
  for (int call = 1; !failed.empty() && !HasFailure(); ++call) {
    FailCall("any", call);
    FilterHandle filter = scene.Create();
    failed = fake_cuda_failed();
    const cone_fdk_report report = ReportOf(filter.get());
    if (!failed.empty() && placements.emplace(report.filtering, report.backprojection).second) {
      EXPECT_TRUE(Agree(scene.Update(filter.get()), expected, 6e-3)) << failed;
    }
    filter.reset();
    ExpectCleanEndAfter(fake_cuda_failed());
  }
  EXPECT_EQ(placements.size(), 4);
}

TEST_F(Failure, EachDriverCallOfARunFailedInTurnGivesAStatusAndLeavesTheFilterUsable) {
  const std::pair<Job, int> cases[] = {{Update, 1}, {Update, 2}, {Push, 2}};
  for (const auto &[job, threads] : cases) {
    Scene scene = TinyScene(CONE_HARDWARE_AUTO);
    scene.settings.threads = threads;
    scene.settings.streaming = job == Push;
    scene.settings.slab_slices = job == Push ? 0 : scene.settings.slab_slices;
    const Floats expected = scene.Reference();
    FilterHandle filter = scene.Create();
    int refusals = 0;
    for (int call = 1; !HasFailure(); ++call) {
      FailCall("any", call);
      Floats volume;
      cone_error error{};
      const cone_status status = job(scene, filter.get(), volume, &error);
      const std::string failed = fake_cuda_failed();
      SCOPED_TRACE(testing::Message() << "call " << call << ", " << failed);
      fake_cuda_fail("");
      EXPECT_EQ(fake_cuda_get_counts(kBest).pending, 0);
      EXPECT_EQ(CurrentContext(), nullptr);
      if (status != CONE_OK) {
        ++refusals;
        EXPECT_EQ(status, CONE_DEVICE_ERROR);
        EXPECT_THAT(error.message, HasSubstr("CUDA_ERROR_UNKNOWN"));
        EXPECT_EQ(job(scene, filter.get(), volume, &error), CONE_OK) << error.message;
      }
      EXPECT_TRUE(Agree(volume, expected, kSingleTolerance));
      if (failed.empty()) {
        break;
      }
    }
    EXPECT_GT(refusals, 20);
    filter.reset();
    ExpectCleanEndAfter("cuCtxPushCurrent");
  }
}

TEST_F(Failure, MemoryThatRunsOutHasTheStatusOfItsKind) {
  Scene scene = TinyScene(CONE_HARDWARE_CUDA);
  scene.settings.device = kBest;
  FilterHandle filter = NoFilter();
  FailCall("cuMemAlloc", 2, CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(scene.TryCreate(filter, nullptr), CONE_OUT_OF_DEVICE_MEMORY);
  FailCall("cuMemHostAlloc", 1, CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(scene.TryCreate(filter, nullptr), CONE_OUT_OF_MEMORY);
}

class Fallback : public FakeDriver, public testing::WithParamInterface<const char *> {};

INSTANTIATE_TEST_SUITE_P(Orders, Fallback,
                         testing::Values("eager=none", "eager=copies", "eager=kernels"));

TEST_P(Fallback, EachStageFallsBackOnItsOwnAndTheReportSaysWhy) {
  ResetDriver(GetParam());
  std::set<std::pair<cone_hardware, cone_hardware>> placements;
  for (int load = 1; !HasFailure(); ++load) {
    Scene scene(CONE_HARDWARE_AUTO);
    scene.settings.slab_slices = 5;
    scene.settings.batch_views = 4;
    std::string log;
    scene.settings.logger = {&log, [](void *user, cone_log_level, const char *message) {
                               *static_cast<std::string *>(user) += message;
                             }};
    FailCall("cuModuleLoadData", load);
    const FilterHandle filter = scene.Create();
    if (!*fake_cuda_failed()) {
      break;
    }
    const cone_fdk_report report = ReportOf(filter.get());
    placements.emplace(report.filtering, report.backprojection);
    EXPECT_EQ(report.device, kBest);
    EXPECT_THAT(report.fallback, HasSubstr("cuModuleLoadData failed"));
    EXPECT_THAT(log, HasSubstr("cuModuleLoadData failed"));
    EXPECT_TRUE(Agree(scene.Update(filter.get()), scene.Reference(), kSingleTolerance));
  }
  EXPECT_EQ(placements, (std::set{std::pair(CONE_HARDWARE_CPU, CONE_HARDWARE_CUDA),
                                  std::pair(CONE_HARDWARE_CUDA, CONE_HARDWARE_CPU)}));
}

TEST_F(Failure, ABudgetThatFitsNoStageSendsAutoToTheCpu) {
  Scene scene = TinyScene(CONE_HARDWARE_AUTO);
  scene.settings.device_memory = 100;
  const FilterHandle filter = scene.Create();
  EXPECT_EQ(ReportOf(filter.get()).device, -1);
  EXPECT_STRNE(ReportOf(filter.get()).fallback, "");
  EXPECT_EQ(fake_cuda_get_counts(kBest).live, 0);
  EXPECT_TRUE(Agree(scene.Update(filter.get()), scene.Reference(), kSingleTolerance));
}

TEST_F(Failure, AFailedLaunchNamesTheKernelAndTheDriversError) {
  const Scene scene = TinyScene(CONE_HARDWARE_CUDA);
  const FilterHandle filter = scene.Create();
  FailCall("cuLaunchKernel", 1, CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
  Floats volume;
  cone_error error{};
  EXPECT_EQ(scene.TryUpdate(filter.get(), volume, &error), CONE_DEVICE_ERROR);
  EXPECT_THAT(error.message, AllOf(HasSubstr("launching kernel cone_"),
                                   HasSubstr("CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES")));
}

TEST_F(Failure, AnErrorThatPoisonsTheContextHasItsOwnStatus) {
  const Scene scene = TinyScene(CONE_HARDWARE_AUTO);
  const FilterHandle filter = scene.Create();
  FailCall("cuLaunchKernel", 3, CUDA_ERROR_ILLEGAL_ADDRESS);
  for (int run = 0; run < 2; ++run) {
    Floats volume;
    cone_error error{};
    EXPECT_EQ(scene.TryUpdate(filter.get(), volume, &error), CONE_DEVICE_LOST);
    EXPECT_THAT(error.message, AllOf(HasSubstr("CUDA_ERROR_ILLEGAL_ADDRESS"),
                                     HasSubstr("the last kernel launched was cone_")));
  }
}

} // namespace
} // namespace conebeam::test
