// Small jobs, and the parts of a host application that run them.
#ifndef TESTS_SUPPORT_SCENE_H
#define TESTS_SUPPORT_SCENE_H

#include <map>
#include <memory>
#include <vector>

#include <gtest/gtest.h>

#include "conebeam/conebeam.h"
#include "hal/hal.h"
#include "tests/support/test_data.h"

namespace conebeam::test {

using Floats = std::vector<float>;
using FilterHandle = std::unique_ptr<cone_fdk, void (*)(cone_fdk *)>;
using DeviceHandle = std::unique_ptr<hal_device, void (*)(hal_device *)>;

// Of the peak: between two ways to divide one job, and between a back end and the reference.
constexpr double kSplitTolerance = 1e-5;
constexpr double kSingleTolerance = 1e-4;

// `call` ends with the argument `&error`.
#define ASSERT_CONE_OK(call)                                                                       \
  do {                                                                                             \
    cone_error error{};                                                                            \
    ASSERT_EQ(call, CONE_OK) << error.message;                                                     \
  } while (0)

// A scan of a sphere with a bead in it. No size is a multiple of a tile.
struct Scan {
  cone_view_parameters first{200, 400};
  int64_t views = 21;
  double arc = 6.283185307179586;
  cone_detector detector = cone_detector_centred(37, 27, 3.5, 3.5);
  cone_grid grid = cone_grid_centred(13, 18, 11, 3);
};

constexpr double kSphereDensity = 0.02;

class Scene {
public:
  // The settings ask for float32 and two threads.
  explicit Scene(cone_hardware hardware, const Scan &given = {});

  cone_status TryCreate(FilterHandle &filter, cone_error *error) const;
  cone_status TryUpdate(cone_fdk *filter, Floats &volume, cone_error *error) const;

  // These fail the test if a call fails.
  FilterHandle Create() const;
  cone_fdk_report Plan() const;
  Floats Update(cone_fdk *filter) const;
  Floats Reconstruct() const;

  // The same job on the reference back end, undivided and with nothing lent by the host.
  Floats Reference() const;

  Floats BlankVolume() const;
  cone_image VolumeImage(void *data) const;
  cone_image Frame(int64_t view) const;

  Scan scan;
  std::shared_ptr<cone_geometry> geometry;
  Floats pixels;
  cone_image projections;
  cone_fdk_settings settings;
};

// The k-th of a family of unlike scans.
Scan VariedScan(int k);

FilterHandle NoFilter();
cone_fdk_report ReportOf(cone_fdk *filter);

// Whether no value differs by more than `tolerance` times the peak of `expected`, which is not 0.
testing::AssertionResult Agree(const Floats &actual, const Floats &expected, double tolerance);

// Fails the test and gives NULL if it cannot be opened.
DeviceHandle Open(const hal_backend &backend, const hal_options &options);
hal_options OptionsFor(int32_t index);

// Lends host memory, or that of `device`, and keeps count.
class Lender {
public:
  explicit Lender(hal_device *device = nullptr) : device_(device) {}

  cone_allocator Allocator() { return {this, Allocate, Release}; }

  int64_t calls = 0, bytes = 0, peak = 0;
  int64_t fail_at = 0; // the allocation that fails, counting from 1
  bool refused = false;

private:
  static void *Allocate(void *user, size_t size, size_t alignment);
  static void Release(void *user, void *memory);

  hal_device *device_;
  std::map<void *, size_t> sizes_;
};

// An array in a device's memory. Its transfers have ended when they return.
class DeviceArray {
public:
  DeviceArray(hal_device *device, const void *data, size_t size);

  template <class T>
  DeviceArray(hal_device *device, const std::vector<T> &values)
      : DeviceArray(device, values.data(), values.size() * sizeof(T)) {}

  DeviceArray(const DeviceArray &) = delete;
  ~DeviceArray();

  template <class T = float> T *Data() const { return static_cast<T *>(memory_); }

  Floats Download() const;

private:
  hal_device *device_;
  void *memory_ = nullptr;
  size_t size_;
};

cone_image OnDevice(cone_image image, void *data, void *stream = nullptr);

// A source and a sink over a scene's arrays, of which one call can be made to fail.
class Streams {
public:
  explicit Streams(const Scene &scene);
  cone_status Run(cone_fdk *filter, cone_error *error);

  Floats volume;
  int64_t failing_view = -1;
  int64_t failing_slice = -1; // along index b

private:
  static cone_status Read(void *user, const cone_region *region, void *pixels, cone_error *error);
  static cone_status Write(void *user, const cone_region *region, const float *voxels,
                           cone_error *error);

  const Scene &scene_;
};

} // namespace conebeam::test

#endif
