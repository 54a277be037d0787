// Runs the suite on the back ends of this machine, with its own driver or with none.
#include <dlfcn.h>

#include <cstring>

#include "tests/hal/conformance/conformance.h"

namespace conebeam::test {
namespace {

const Subject kReference{"Reference", CONE_HARDWARE_REFERENCE};
const Subject kCpu{"Cpu", CONE_HARDWARE_CPU};
const Subject kCuda{"Cuda", CONE_HARDWARE_CUDA};

INSTANTIATE_TEST_SUITE_P(Machine, Conformance, testing::Values(kReference, kCpu, kCuda),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Machine, SeamConformance, testing::Values(kCpu, kCuda),
                         testing::PrintToStringParamName());

TEST(WithoutCuda, SaysWhyAndRunsOnTheCpuUnlessTheGpuWasAskedFor) {
  if (BUILT_WITH_CUDA && dlopen("libcuda.so.1", RTLD_NOW)) {
    GTEST_SKIP() << "this machine has a CUDA driver";
  }
  const char *reason = BUILT_WITH_CUDA ? "no CUDA driver" : "built without CUDA";
  int32_t count = -1;
  cone_error error{};
  EXPECT_EQ(cone_device_count(&count, &error), CONE_NO_DEVICE);
  EXPECT_EQ(count, 0);
  EXPECT_TRUE(std::strstr(error.message, reason)) << error.message;

  Scene scene(CONE_HARDWARE_AUTO);
  const cone_fdk_report report = ReportOf(scene.Create().get());
  EXPECT_EQ(report.backprojection, CONE_HARDWARE_CPU);
  EXPECT_TRUE(std::strstr(report.fallback, reason)) << report.fallback;

  FilterHandle filter = NoFilter();
  scene.settings.device = 2;
  EXPECT_EQ(scene.TryCreate(filter, &error), CONE_NO_DEVICE);
  EXPECT_TRUE(std::strstr(error.message, "device 2") && std::strstr(error.message, reason))
      << error.message;
  EXPECT_EQ(Scene(CONE_HARDWARE_CUDA).TryCreate(filter, &error), CONE_NO_DEVICE);
}

} // namespace
} // namespace conebeam::test
