// A machine with four unlike devices, under the fake driver.
#ifndef TESTS_HAL_CUDA_DRIVER_FIXTURE_H
#define TESTS_HAL_CUDA_DRIVER_FIXTURE_H

#include <cstdlib>
#include <string>

#include <gmock/gmock.h>

#include "tests/support/fake_cuda/fake_cuda.h"
#include "tests/support/scene.h"

namespace conebeam::test {

enum { kOld, kDisplay, kBest, kSecond, kDeviceCount };

// `driver` and `best` are more words for the driver and for the best device.
inline void ResetDriver(const std::string &driver = "", const std::string &best = "") {
  unsetenv("CUDA_DEVICE");
  fake_cuda_reset((driver +
                   " device name=Old compute=61 multiprocessors=200"
                   " device name=Display compute=75 multiprocessors=8 shared=65536 watchdog=1"
                   " memory=2000000000 used=500000000"
                   " device name=Best compute=90 multiprocessors=132 " +
                   best + " device name=Second compute=86 multiprocessors=84 shared=101376")
                      .c_str());
}

inline CUcontext CurrentContext() {
  CUcontext context = nullptr;
  cuCtxGetCurrent(&context);
  return context;
}

inline void ExpectNothingLeft() {
  for (int device = 0; device < kDeviceCount; ++device) {
    EXPECT_EQ(fake_cuda_get_counts(device).live, 0) << "device " << device;
    EXPECT_EQ(fake_cuda_get_counts(device).pending, 0) << "device " << device;
  }
  EXPECT_EQ(CurrentContext(), nullptr);
}

// `chosen` is -1 for none.
inline void ExpectTouchedOnly(int chosen) {
  for (int device = 0; device < kDeviceCount; ++device) {
    EXPECT_EQ(fake_cuda_get_counts(device).calls > 0, device == chosen) << "device " << device;
  }
}

inline void ExpectCleanEnd() {
  ExpectNothingLeft();
  EXPECT_STREQ(fake_cuda_violations(), "");
}

class FakeDriver : public testing::Test {
protected:
  void SetUp() override { ResetDriver(); }

  void TearDown() override { ExpectCleanEnd(); }
};

// Two slabs of two batches, with as little work in them as may be.
inline Scene TinyScene(cone_hardware hardware) {
  Scan scan;
  scan.views = 4;
  scan.detector = cone_detector_centred(8, 4, 12, 16);
  scan.grid = cone_grid_centred(3, 4, 3, 6);
  Scene scene(hardware, scan);
  scene.settings.slab_slices = 2;
  scene.settings.batch_views = 2;
  scene.settings.short_scan_gap = 2;
  return scene;
}

} // namespace conebeam::test

#endif
