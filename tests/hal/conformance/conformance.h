// The suite that every back end must pass. A test program instantiates it for those that it has.
#ifndef TESTS_HAL_CONFORMANCE_CONFORMANCE_H
#define TESTS_HAL_CONFORMANCE_CONFORMANCE_H

#include <ostream>

#include "tests/support/scene.h"

namespace conebeam::test {

struct Subject {
  const char *name;
  cone_hardware hardware;
  void (*before)() = [] {};
  void (*after)() = [] {};
};

inline void PrintTo(const Subject &subject, std::ostream *stream) {
  *stream << subject.name;
}

class Conformance : public testing::TestWithParam<Subject> {
protected:
  void SetUp() override {
    GetParam().before();
    cone_error error;
    if (IsCuda() && cone_device_check(CONE_DEVICE_AUTO, nullptr, &error) != CONE_OK) {
      CONE_SKIP_GPU_TEST(error.message);
    }
    device_ = Open(Backend(), OptionsFor(CONE_DEVICE_AUTO));
    ASSERT_TRUE(device_);
  }

  void TearDown() override {
    device_.reset();
    GetParam().after();
  }

  static const hal_backend &Backend() { return IsCuda() ? cone_hal_cuda : cone_hal_cpu; }

  static cone_hardware Hardware() { return GetParam().hardware; }

  static bool IsCuda() { return Hardware() == CONE_HARDWARE_CUDA; }

  // Holding it also keeps a GPU's context alive from one filter to the next.
  hal_device *Device() const { return device_.get(); }

private:
  DeviceHandle device_{nullptr, nullptr};
};

// The part of the suite that calls the back end's table, which the reference does not have.
class SeamConformance : public Conformance {};

} // namespace conebeam::test

#endif
