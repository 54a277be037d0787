// Listing and choosing devices, and the shapes of launches.
#include "hal/cuda/driver/launch.h"
#include "tests/hal/cuda/driver/fixture.h"

namespace conebeam::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using Choice = FakeDriver;

// The device that a filter takes, or -1 and the error.
int Chosen(cone_hardware hardware, int32_t index, cone_error *error = nullptr) {
  Scene scene = TinyScene(hardware);
  scene.settings.device = index;
  FilterHandle filter = NoFilter();
  return scene.TryCreate(filter, error) == CONE_OK ? ReportOf(filter.get()).device : -1;
}

TEST_F(Choice, ListingDescribesEveryDeviceAndCreatesNoContext) {
  int32_t count = 0;
  ASSERT_CONE_OK(cone_device_count(&count, &error));
  EXPECT_EQ(count, kDeviceCount);
  cone_device_info info;
  for (int32_t index = 0; index < count; ++index) {
    ASSERT_CONE_OK(cone_device_get_info(index, &info, &error));
    EXPECT_EQ(info.index, index);
    EXPECT_EQ(info.suitable, index != kOld);
    EXPECT_EQ(*info.reason != '\0', index == kOld);
  }
  ASSERT_CONE_OK(cone_device_get_info(kDisplay, &info, &error));
  EXPECT_STREQ(info.name, "Display");
  EXPECT_EQ(std::pair(info.compute_major, info.compute_minor), std::pair(7, 5));
  EXPECT_EQ(info.total_memory, 2000000000);
  EXPECT_EQ(info.free_memory, 1500000000);
  EXPECT_EQ(info.multiprocessors, 8);
  EXPECT_EQ(info.shared_memory_per_block, 65536);
  EXPECT_TRUE(info.watchdog);
  int32_t chosen = -1;
  ASSERT_CONE_OK(cone_device_check(CONE_DEVICE_AUTO, &chosen, &error));
  EXPECT_EQ(chosen, kBest);
  ExpectTouchedOnly(-1);
}

TEST_F(Choice, ListingRefusesBadArgumentsAndFillsAShorterStruct) {
  cone_device_info info{};
  EXPECT_EQ(cone_device_count(nullptr, nullptr), CONE_INVALID_ARGUMENT);
  EXPECT_EQ(cone_device_get_info(0, nullptr, nullptr), CONE_INVALID_ARGUMENT);
  EXPECT_EQ(cone_device_get_info(-1, &info, nullptr), CONE_NO_DEVICE);
  EXPECT_EQ(cone_device_get_info(kDeviceCount, &info, nullptr), CONE_NO_DEVICE);
  EXPECT_EQ(cone_device_check(-2, nullptr, nullptr), CONE_INVALID_ARGUMENT);
  ASSERT_CONE_OK(
      cone_device_get_info_sized(kBest, &info, offsetof(cone_device_info, name), &error));
  EXPECT_EQ(info.index, kBest);
  EXPECT_STREQ(info.name, "");
}

TEST_F(Choice, TheSettingsComeFirstThenTheEnvironmentThenTheBestDevice) {
  const struct {
    int32_t index;
    const char *variable;
    int expected;
  } cases[] = {{kDisplay, "3", kDisplay},
               {kDisplay, "nonsense", kDisplay},
               {CONE_DEVICE_AUTO, "3", kSecond},
               {CONE_DEVICE_AUTO, "", kBest}};

  for (const auto &[index, variable, expected] : cases) {
    ResetDriver();
    setenv("CUDA_DEVICE", variable, 1);
    int32_t checked = -1;
    ASSERT_CONE_OK(cone_device_check(index, &checked, &error));
    EXPECT_EQ(checked, expected);
    EXPECT_EQ(Chosen(CONE_HARDWARE_AUTO, index), expected);
    ExpectTouchedOnly(expected);
    ExpectCleanEnd();
  }
}

TEST_F(Choice, AVariableThatIsNoIndexIsAnError) {
  for (const char *text : {"gpu", "1x", "-1", " 1", "1,2", "99999999999999999999"}) {
    setenv("CUDA_DEVICE", text, 1);
    cone_error error{};
    EXPECT_EQ(Chosen(CONE_HARDWARE_AUTO, CONE_DEVICE_AUTO, &error), -1);
    EXPECT_EQ(error.status, CONE_INVALID_ARGUMENT);
    EXPECT_THAT(error.message, AllOf(HasSubstr("CUDA_DEVICE"), HasSubstr(text)));
  }
}

TEST_F(Choice, AnUnsuitableDeviceIsSkippedUnlessItIsNamedAndThenItIsAnError) {
  const std::pair<const char *, const char *> cases[] = {
      {"compute=70", "compute capability 7.0, and 7.5 is needed"},
      {"memory=1000000", "1000000 bytes of global memory"},
      {"shared=49152", "49152 bytes of shared memory"},
      {"registers=32768", "32768 registers"},
      {"threads=512", "512 threads"},
      {"compute=99990", "emulation"},
      {"mode=2", "prohibited"}};
  for (const auto &[words, reason] : cases) {
    SCOPED_TRACE(words);
    ResetDriver("", words);
    EXPECT_EQ(Chosen(CONE_HARDWARE_CUDA, CONE_DEVICE_AUTO), kSecond);
    cone_error errors[4] = {};
    cone_device_check(kBest, nullptr, &errors[0]);
    Chosen(CONE_HARDWARE_CUDA, kBest, &errors[1]);
    Chosen(CONE_HARDWARE_AUTO, kBest, &errors[2]);
    setenv("CUDA_DEVICE", "2", 1);
    Chosen(CONE_HARDWARE_AUTO, CONE_DEVICE_AUTO, &errors[3]);
    for (const cone_error &error : errors) {
      EXPECT_EQ(error.status, CONE_NO_DEVICE);
      EXPECT_THAT(error.message, AllOf(HasSubstr("device 2"), HasSubstr(reason)));
    }
    ExpectTouchedOnly(kSecond);
    ExpectCleanEnd();
  }
}

TEST_F(Choice, ANamedDeviceThatIsMissingOrBusyIsAnErrorNotASwitch) {
  ResetDriver("", "mode=3 busy=1");
  for (const cone_hardware hardware : {CONE_HARDWARE_AUTO, CONE_HARDWARE_CUDA}) {
    cone_error error{};
    EXPECT_EQ(Chosen(hardware, 7, &error), -1);
    EXPECT_EQ(error.status, CONE_NO_DEVICE);
    EXPECT_THAT(error.message, HasSubstr("no CUDA device 7"));
    EXPECT_EQ(Chosen(hardware, kBest, &error), -1);
    EXPECT_EQ(error.status, CONE_NO_DEVICE);
    EXPECT_THAT(error.message, AllOf(HasSubstr("device 2"), HasSubstr("exclusive mode")));
  }
  ExpectTouchedOnly(kBest);
}

TEST_F(Choice, AutomaticChoiceMovesOnAndLeavesNoErrorBehind) {
  for (const char *words : {"mode=3 busy=1", "used=8589934592", "fail=cuMemAlloc times=0",
                            "fail=cuStreamCreate at=2", "fail=cuDeviceGetName times=0"}) {
    SCOPED_TRACE(words);
    ResetDriver("", words);
    cone_error error{CONE_OK, "untouched"};
    EXPECT_EQ(Chosen(CONE_HARDWARE_CUDA, CONE_DEVICE_AUTO, &error), kSecond);
    EXPECT_STREQ(error.message, "untouched");
    EXPECT_EQ(fake_cuda_get_counts(kDisplay).calls, 0);
    ExpectCleanEnd();
  }
}

TEST_F(Choice, TheBestIsTheFastestThenTheLargestThenTheFirst) {
  const std::pair<const char *, int> cases[] = {
      {"device device clock=1600000 device memory=90000000000", 1},
      {"device device device memory=90000000000", 2},
      {"devices=3", 0}};
  for (const auto &[configuration, expected] : cases) {
    fake_cuda_reset(configuration);
    EXPECT_EQ(Chosen(CONE_HARDWARE_CUDA, CONE_DEVICE_AUTO), expected);
  }
  ResetDriver();
}

TEST_F(Choice, EachWayToHaveNoGpuHasItsOwnMessage) {
  const std::pair<const char *, const char *> cases[] = {
      {"fail=cuInit times=0 error=34", "no CUDA driver: "},
      {"version=11040", "driver is too old: it supports CUDA 11.4"},
      {"fail=cuInit times=0 error=803", "cannot start: cuInit failed with CUDA error 803"},
      {"devices=0", "no CUDA device: "},
      {"device compute=52 device mode=2", "no suitable CUDA device: CUDA device 0"},
      {"device compute=52 device mode=3 busy=1", "; CUDA device 1: cuDevicePrimaryCtxRetain"}};
  for (const auto &[configuration, message] : cases) {
    fake_cuda_reset(configuration);
    cone_error error{};
    EXPECT_EQ(Chosen(CONE_HARDWARE_CUDA, CONE_DEVICE_AUTO, &error), -1);
    EXPECT_EQ(error.status, CONE_NO_DEVICE);
    EXPECT_THAT(error.message, HasSubstr(message));
    const cone_fdk_report report = ReportOf(TinyScene(CONE_HARDWARE_AUTO).Create().get());
    EXPECT_EQ(report.filtering, CONE_HARDWARE_CPU);
    EXPECT_EQ(report.backprojection, CONE_HARDWARE_CPU);
    EXPECT_EQ(report.device, -1);
    EXPECT_THAT(report.fallback, HasSubstr(message));
  }
  ResetDriver();
}

TEST_F(Choice, ACpuFilterNeverCallsTheDriver) {
  fake_cuda_fail("fail=any times=0");
  setenv("CUDA_DEVICE", "7", 1);
  TinyScene(CONE_HARDWARE_CPU).Reconstruct();
  TinyScene(CONE_HARDWARE_REFERENCE).Reconstruct();
  EXPECT_STREQ(fake_cuda_failed(), "");
}

TEST_F(Choice, LaunchShapesFollowTheLimitsAndOverridesAreClampedToThem) {
  const struct {
    const char *words, *threads, *blocks;
    int32_t kernel_threads;
    uint32_t block, grid;
  } cases[] = {
      {"", "", "", 1024, 256, 132 * 32},
      {"blocks=100", "", "", 200, 192, 100},
      {"warp=64", "100", "7", 1024, 64, 7},
      {"blocks=5000", "4096", "99999999999999999999", 1024, 1024, 5000},
      {"", "-3", "0", 1024, 32, 1},
      {"", "many", "12 or so", 1024, 256, 132 * 32},
      {"warp=64 unreadable=10", "1", "", 1024, 32, 132 * 32},
      {"threads=2048 unreadable=1", "4096", "", 2048, 1024, 132 * 32},
  };

  for (const auto &[words, threads, blocks, kernel_threads, block, grid] : cases) {
    SCOPED_TRACE(testing::Message() << words << ", " << threads << ", " << blocks);
    ResetDriver("", words);
    setenv("CONEBEAM_CUDA_THREADS", threads, 1);
    setenv("CONEBEAM_CUDA_BLOCKS", blocks, 1);
    const DeviceHandle device = Open(cone_hal_cuda, OptionsFor(kBest));
    const hal_cuda_kernel kernel{"kernel", nullptr, kernel_threads};
    const hal_cuda_shape shape = cone_hal_cuda_strided_shape(device.get(), &kernel, 1LL << 40);
    EXPECT_EQ(shape.block[0], block);
    EXPECT_EQ(shape.grid[0], grid);
    EXPECT_EQ(cone_hal_cuda_strided_shape(device.get(), &kernel, 0).grid[0], 1U);
    const Scene scene = TinyScene(CONE_HARDWARE_CUDA);
    EXPECT_TRUE(Agree(scene.Reconstruct(), scene.Reference(), kSingleTolerance));
    EXPECT_STREQ(fake_cuda_violations(), "");
  }
  unsetenv("CONEBEAM_CUDA_THREADS");
  unsetenv("CONEBEAM_CUDA_BLOCKS");
}

} // namespace
} // namespace conebeam::test
