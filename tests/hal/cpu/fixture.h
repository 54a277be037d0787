// Runs a test once for each kernel of the CPU back end that this processor can run.
#ifndef TESTS_HAL_CPU_FIXTURE_H
#define TESTS_HAL_CPU_FIXTURE_H

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "hal/hal.h"

namespace conebeam::test {

using Device = std::unique_ptr<hal_device, void (*)(hal_device *)>;
using Backprojector = std::unique_ptr<hal_backprojector, void (*)(hal_backprojector *)>;

inline Device OpenCpu(int32_t threads, const int *cancelled = nullptr) {
  hal_options options{};
  options.threads = threads;
  options.cancelled = cancelled;
  hal_device *device = nullptr;
  EXPECT_EQ(cone_hal_cpu.open(&options, &device, nullptr), CONE_OK);
  return {device, cone_hal_cpu.close};
}

inline Backprojector MakeBackprojector(hal_device *device, const hal_backprojector_setup &setup) {
  hal_advice advice{};
  hal_backprojector *backprojector = nullptr;
  EXPECT_EQ(cone_hal_cpu.backproject->advise(device, &setup, &advice, nullptr), CONE_OK);
  EXPECT_EQ(cone_hal_cpu.backproject->create(device, &setup, &advice, &backprojector, nullptr),
            CONE_OK);
  return {backprojector, cone_hal_cpu.backproject->destroy};
}

// The largest difference, as a share of the largest expected value. NaN if any value is.
template <typename Expected>
double WorstError(const std::vector<float> &actual, const std::vector<Expected> &expected) {
  double worst = 0;
  double largest = 1e-30;
  for (size_t k = 0; k < expected.size(); ++k) {
    const double error = std::abs(static_cast<double>(actual.at(k)) - expected[k]);
    if (std::isnan(error)) {
      return error;
    }
    worst = std::max(worst, error);
    largest = std::max<double>(largest, std::abs(expected[k]));
  }
  return worst / largest;
}

class KernelTest : public testing::TestWithParam<const char *> {
protected:
  void SetUp() override {
    hal_backprojector_setup setup{};
    setup.kernel = GetParam();
    hal_advice advice{};
    cone_error error{};
    if (cone_hal_cpu.backproject->advise(OpenCpu(1).get(), &setup, &advice, &error) != CONE_OK) {
      const std::string reason = error.message;
      ASSERT_NE(reason.find("lacks the instructions"), std::string::npos) << reason;
      GTEST_SKIP() << reason;
    }
  }

  double Between(double low, double high) {
    return low + (high - low) * std::ldexp(static_cast<double>(random_()), -32);
  }

  template <typename T> T OneOf(std::initializer_list<T> choices) {
    return choices.begin()[random_() % choices.size()];
  }

  std::vector<float> Noise(int64_t count, double low = -1, double high = 1) {
    std::vector<float> values(count);
    for (float &value : values) {
      value = static_cast<float>(Between(low, high));
    }
    return values;
  }

private:
  std::mt19937 random_{1};
};

inline std::string KernelName(const testing::TestParamInfo<const char *> &info) {
  std::string name = info.param;
  std::replace(name.begin(), name.end(), '-', '_');
  return name;
}

inline auto InstructionSets() {
  return testing::Values("portable", "avx2", "avx512");
}

inline auto AllKernels() {
  return testing::Values("portable", "portable-coarse", "portable-tilted", "portable-leaning",
                         "portable-general", "avx2", "avx2-coarse", "avx2-tilted", "avx2-leaning",
                         "avx2-general", "avx512", "avx512-coarse", "avx512-tilted",
                         "avx512-leaning", "avx512-general");
}

} // namespace conebeam::test

#endif
