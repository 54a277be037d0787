// Contexts, streams and the host's own device memory, and the conformance suite, on the fake
// driver.
#include <thread>

#include "tests/hal/conformance/conformance.h"
#include "tests/hal/cuda/driver/fixture.h"

namespace conebeam::test {
namespace {

using testing::HasSubstr;
using Guest = FakeDriver;

// So slow that its watchdog makes the scheduler and the stages cut up their launches.
void ResetToSlowDisplay() {
  ResetDriver("eager=kernels", "compute=75 shared=65536 multiprocessors=1 clock=100 watchdog=1");
  setenv("CUDA_DEVICE", "2", 1);
}

// Between them, these orders of work show a missing wait on either side of a kernel.
const auto kOrders = testing::Values(
    Subject{"AllLate", CONE_HARDWARE_CUDA, [] { ResetDriver(); }, ExpectCleanEnd},
    Subject{"CopiesEarly", CONE_HARDWARE_CUDA, [] { ResetDriver("eager=copies"); }, ExpectCleanEnd},
    Subject{"KernelsEarlyOnASlowDisplay", CONE_HARDWARE_CUDA, ResetToSlowDisplay, ExpectCleanEnd});

INSTANTIATE_TEST_SUITE_P(FakeDriver, Conformance, kOrders, testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(FakeDriver, SeamConformance, kOrders, testing::PrintToStringParamName());

// A host that has a context current, with a stream and some buffers in it.
class Host {
public:
  Host(int device, bool primary) : device_(device), primary_(primary) {
    cuInit(0);
    if (primary) {
      cuDevicePrimaryCtxRetain(&context, device);
      cuCtxPushCurrent(context);
    } else {
      cuCtxCreate_v4(&context, nullptr, 0, device);
    }
    cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
  }

  Host(const Host &) = delete;

  ~Host() {
    EXPECT_EQ(CurrentContext(), context);
    for (const CUdeviceptr buffer : buffers_) {
      cuMemFree(buffer);
    }
    cuStreamDestroy(stream);
    if (primary_) {
      cuCtxPopCurrent(&context);
      cuDevicePrimaryCtxRelease(device_);
    } else {
      cuCtxDestroy(context);
    }
  }

  // The copy is left in the stream.
  float *Upload(const Floats &values, CUstream in) {
    cuMemAlloc(&buffers_.emplace_back(), values.size() * sizeof(float));
    cuMemcpyHtoDAsync(buffers_.back(), values.data(), values.size() * sizeof(float), in);
    return reinterpret_cast<float *>(buffers_.back());
  }

  Floats Download(const float *buffer, size_t count, CUstream in) const {
    Floats values(count);
    cuMemcpyDtoHAsync(values.data(), reinterpret_cast<CUdeviceptr>(buffer), count * sizeof(float),
                      in);
    cuStreamSynchronize(in);
    return values;
  }

  CUcontext context = nullptr;
  CUstream stream = nullptr;

private:
  int device_;
  bool primary_;
  std::vector<CUdeviceptr> buffers_;
};

TEST_F(Guest, TheCallersContextIsBackAfterEveryCallAndInEveryCallback) {
  for (const auto &[device, primary] : {std::pair(kBest, true), {kSecond, true}, {kBest, false}}) {
    const Host host(device, primary);
    Scene scene = TinyScene(CONE_HARDWARE_CUDA);
    scene.settings.progress = {host.context, [](void *context, double) {
                                 EXPECT_EQ(CurrentContext(), context);
                                 return 0;
                               }};
    scene.Plan();
    EXPECT_EQ(CurrentContext(), host.context);
    const FilterHandle filter = scene.Create();
    EXPECT_EQ(CurrentContext(), host.context);
    EXPECT_TRUE(Agree(scene.Update(filter.get()), scene.Reference(), kSingleTolerance));
    EXPECT_EQ(CurrentContext(), host.context);
    fake_cuda_fail("fail=cuLaunchKernel");
    Floats volume;
    EXPECT_EQ(scene.TryUpdate(filter.get(), volume, nullptr), CONE_DEVICE_ERROR);
    EXPECT_EQ(CurrentContext(), host.context);
  }
}

TEST_F(Guest, ARunFromAFreshThreadTouchesNoOtherDevice) {
  Scene scene = TinyScene(CONE_HARDWARE_CUDA);
  scene.settings.device = kDisplay;
  FilterHandle filter = scene.Create();
  std::thread([&] {
    EXPECT_TRUE(Agree(scene.Update(filter.get()), scene.Reference(), kSingleTolerance));
    filter.reset();
    EXPECT_EQ(CurrentContext(), nullptr);
  }).join();
  ExpectTouchedOnly(kDisplay);
}

TEST_F(Guest, FiltersOnSeveralDevicesRunAtOnceFromThreadsThatHaveOtherContexts) {
  std::vector<std::thread> threads;
  for (int k = 0; k < 6; ++k) {
    const auto scene = std::make_shared<Scene>(CONE_HARDWARE_CUDA, VariedScan(k));
    scene->settings.device = k % 2 ? kDisplay : kSecond;
    scene->settings.batch_views = 5;
    threads.emplace_back(
        [scene, k](FilterHandle given) {
          const Host host(k % 2 ? kSecond : kDisplay, k % 3);
          const FilterHandle filter = std::move(given);
          EXPECT_TRUE(Agree(scene->Update(filter.get()), scene->Reference(), kSingleTolerance));
        },
        scene->Create());
  }
  for (std::thread &thread : threads) {
    thread.join();
  }
  EXPECT_GT(fake_cuda_get_counts(kDisplay).launches, 0);
  EXPECT_GT(fake_cuda_get_counts(kSecond).launches, 0);
  EXPECT_EQ(fake_cuda_get_counts(kBest).calls + fake_cuda_get_counts(kOld).calls, 0);
}

TEST_F(Guest, DeviceImagesAreOrderedWithTheCallersStream) {
  Host host(kBest, true);
  Scene scene = TinyScene(CONE_HARDWARE_CUDA);
  const Floats expected = scene.Reference(), blank = scene.BlankVolume();
  const FilterHandle filter = scene.Create();
  for (CUstream stream : {host.stream, CUstream{}}) {
    // If the filter does not wait, it reads NaNs, and then the NaNs land on its result.
    const cone_image from = OnDevice(scene.projections, host.Upload(scene.pixels, stream), stream);
    float *voxels = host.Upload(blank, host.stream);
    const cone_image to = OnDevice(scene.VolumeImage(nullptr), voxels, host.stream);
    ASSERT_CONE_OK(cone_fdk_update(filter.get(), &from, &to, &error));
    EXPECT_EQ(fake_cuda_get_counts(kBest).pending, 0);
    EXPECT_TRUE(Agree(host.Download(voxels, blank.size(), stream), expected, kSingleTolerance));
  }
}

TEST_F(Guest, AFrameInDeviceMemoryIsFreeAgainWhenItsPushReturns) {
  Host host(kBest, true);
  Scene scene = TinyScene(CONE_HARDWARE_CUDA);
  scene.settings.streaming = 1;
  scene.settings.slab_slices = 0;
  const FilterHandle filter = scene.Create();
  const Floats blank = scene.BlankVolume();
  float *buffer = host.Upload(scene.pixels, host.stream);
  for (int64_t view = 0; view < scene.scan.views; ++view) {
    const cone_image frame = scene.Frame(view);
    cuMemcpyHtoDAsync(reinterpret_cast<CUdeviceptr>(buffer), frame.data, frame.stride[2],
                      host.stream);
    const cone_image on_device = OnDevice(frame, buffer, host.stream);
    ASSERT_CONE_OK(cone_fdk_push(filter.get(), view, &on_device, nullptr, &error));
    cuMemsetD8Async(reinterpret_cast<CUdeviceptr>(buffer), 0xff, frame.stride[2], host.stream);
    cuStreamSynchronize(host.stream);
  }
  float *voxels = host.Upload(blank, host.stream);
  const cone_image to = OnDevice(scene.VolumeImage(nullptr), voxels, host.stream);
  ASSERT_CONE_OK(cone_fdk_finish(filter.get(), &to, &error));
  EXPECT_TRUE(
      Agree(host.Download(voxels, blank.size(), host.stream), scene.Reference(), kSingleTolerance));
}

TEST_F(Guest, AStreamOfAnotherContextIsWaitedFor) {
  const Scene scene = TinyScene(CONE_HARDWARE_CUDA);
  const DeviceHandle device = Open(cone_hal_cuda, OptionsFor(kBest));
  const DeviceArray pixels(device.get(), scene.pixels);
  Host host(kSecond, true);
  host.Upload(scene.pixels, host.stream);
  ASSERT_CONE_OK(cone_hal_cuda.adopt(device.get(), pixels.Data(), 4, host.stream, &error));
  EXPECT_EQ(fake_cuda_get_counts(kSecond).pending, 0);
}

TEST_F(Guest, AGraphThatTheHostIsCapturingIsLeftAlone) {
  const Host host(kBest, true);
  cuStreamBeginCapture(host.stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  const Scene scene = TinyScene(CONE_HARDWARE_CUDA);
  EXPECT_TRUE(Agree(scene.Reconstruct(), scene.Reference(), kSingleTolerance));
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  cuThreadExchangeStreamCaptureMode(&mode);
  EXPECT_EQ(mode, CU_STREAM_CAPTURE_MODE_GLOBAL);
  CUgraph graph = nullptr;
  EXPECT_EQ(cuStreamEndCapture(host.stream, &graph), CUDA_SUCCESS);
}

TEST_F(Guest, AnImageThatTheDeviceCannotReachIsRefusedBeforeAnyLaunch) {
  Scene scene = TinyScene(CONE_HARDWARE_CUDA);
  const FilterHandle filter = scene.Create();
  const int64_t launches = fake_cuda_get_counts(kBest).launches;
  Floats volume = scene.BlankVolume();
  const cone_image to = scene.VolumeImage(volume.data());
  const auto expect_refusal = [&](float *data, CUstream stream, const char *message) {
    const cone_image from = OnDevice(scene.projections, data, stream);
    cone_error error{};
    EXPECT_EQ(cone_fdk_update(filter.get(), &from, &to, &error),
              stream ? CONE_UNSUPPORTED : CONE_INVALID_ARGUMENT);
    EXPECT_THAT(error.message, HasSubstr(message));
  };
  expect_refusal(scene.pixels.data(), nullptr, "not in device memory");
  Host other_device(kSecond, true);
  expect_refusal(other_device.Upload(scene.pixels, other_device.stream), nullptr, "CUDA device 3");
  Host other_context(kBest, false);
  expect_refusal(other_context.Upload(scene.pixels, other_context.stream), nullptr, "primary");
  Host host(kBest, true);
  float *pixels = host.Upload(scene.pixels, host.stream);
  expect_refusal(pixels + 1, nullptr, "allocation ends");
  cuStreamBeginCapture(host.stream, CU_STREAM_CAPTURE_MODE_RELAXED);
  expect_refusal(pixels, host.stream, "capturing");
  CUgraph graph = nullptr;
  cuStreamEndCapture(host.stream, &graph);
  fake_cuda_fail("fail=cuStreamIsCapturing error=906"); // CUDA_ERROR_STREAM_CAPTURE_IMPLICIT
  expect_refusal(pixels, CU_STREAM_LEGACY, "a blocking stream is capturing");
  EXPECT_EQ(fake_cuda_get_counts(kBest).launches, launches);
  EXPECT_TRUE(Agree(scene.Update(filter.get()), scene.Reference(), kSingleTolerance));
}

TEST_F(Guest, TheDeviceAllocatorIsCalledInTheDevicesContextAndIsChecked) {
  Scene scene = TinyScene(CONE_HARDWARE_CUDA);
  scene.settings.device = kSecond;
  CUdeviceptr offset = 0;
  scene.settings.device_allocator = {
      &offset,
      [](void *user, size_t size, size_t) {
        CUdeviceptr address = 0;
        cuMemAlloc(&address, size);
        return reinterpret_cast<void *>(address + *static_cast<CUdeviceptr *>(user));
      },
      [](void *user, void *memory) {
        cuMemFree(reinterpret_cast<CUdeviceptr>(memory) - *static_cast<CUdeviceptr *>(user));
      }};
  EXPECT_TRUE(Agree(scene.Reconstruct(), scene.Reference(), kSingleTolerance));
  offset = 16;
  FilterHandle filter = NoFilter();
  EXPECT_EQ(scene.TryCreate(filter, nullptr), CONE_INVALID_ARGUMENT);
  ExpectTouchedOnly(kSecond);

  const DeviceHandle other = Open(cone_hal_cuda, OptionsFor(kBest));
  Lender stranger(other.get());
  scene.settings.device_allocator = stranger.Allocator();
  cone_error error{};
  EXPECT_EQ(scene.TryCreate(filter, &error), CONE_INVALID_ARGUMENT);
  EXPECT_THAT(error.message, HasSubstr("block is on CUDA device 2"));
}

TEST_F(Guest, ARunCreatesNothingInTheDriverAndCopiesOnlyPinnedMemory) {
  const Scene scene = TinyScene(CONE_HARDWARE_CUDA);
  const FilterHandle filter = scene.Create();
  const fake_cuda_counts before = fake_cuda_get_counts(kBest);
  EXPECT_EQ(before.pending, 0);
  EXPECT_LE(before.device_bytes, ReportOf(filter.get()).device_memory);
  EXPECT_LE(before.pinned_bytes, ReportOf(filter.get()).host_memory);
  scene.Update(filter.get());
  ASSERT_CONE_OK(Streams(scene).Run(filter.get(), &error));
  const fake_cuda_counts after = fake_cuda_get_counts(kBest);
  EXPECT_GT(after.launches, before.launches);
  EXPECT_EQ(after.creations, before.creations);
  EXPECT_EQ(after.pageable, before.pageable);
  EXPECT_EQ(after.pending, 0);
}

TEST_F(Guest, PinnedMemoryDoesNotGrowWithTheViewCount) {
  std::vector<int64_t> pinned;
  for (const int64_t views : {400, 4000}) {
    Scene scene(CONE_HARDWARE_CUDA);
    cone_geometry *geometry = nullptr;
    ASSERT_CONE_OK(
        cone_geometry_circular(&scene.scan.first, views, scene.scan.arc, &geometry, &error));
    scene.geometry.reset(geometry, cone_geometry_destroy);
    scene.scan.detector = cone_detector_centred(1024, 1024, 0.2, 0.2);
    const FilterHandle filter = scene.Create();
    pinned.push_back(fake_cuda_get_counts(kBest).pinned_bytes);
  }
  EXPECT_GT(pinned[0], 0);
  EXPECT_LT(pinned[1], pinned[0] + pinned[0] / 10);
}

TEST_F(Guest, ThousandCyclesLeaveNoLiveAllocation) {
  Lender lender;
  Scene scene = TinyScene(CONE_HARDWARE_CUDA);
  scene.settings.threads = 1;
  scene.settings.slab_slices = scene.settings.batch_views = 0;
  scene.settings.device = kBest;
  scene.settings.allocator = lender.Allocator();
  for (int cycle = 0; cycle < 1000 && !HasFailure(); ++cycle) {
    scene.Reconstruct();
  }
  EXPECT_GT(lender.calls, 1000);
  EXPECT_EQ(lender.bytes, 0);
}

class Cache : public FakeDriver {
protected:
  void SetUp() override {
    FakeDriver::SetUp();
    ASSERT_CONE_OK(cone_cache_create(kLimit, &cache, &error));
  }

  void TearDown() override {
    cone_cache_destroy(cache);
    FakeDriver::TearDown();
  }

  Scene Cached(Scene scene) const {
    scene.settings.cache = cache;
    return scene;
  }

  static int64_t HeldBytes() {
    const fake_cuda_counts counts = fake_cuda_get_counts(kBest);
    return counts.device_bytes + counts.pinned_bytes;
  }

  static constexpr int64_t kLimit = 1 << 20;
  cone_cache *cache = nullptr;
};

TEST_F(Cache, TheNextFilterNeedsNoNewBufferStreamOrModule) {
  const Scene scene = Cached(TinyScene(CONE_HARDWARE_CUDA));
  const Floats first = scene.Reconstruct();
  EXPECT_FALSE(cone_cache_is_empty(cache));
  EXPECT_EQ(CurrentContext(), nullptr);
  for (const std::string function : {"cuMemAlloc", "cuMemHostAlloc", "cuStreamCreate",
                                     "cuModuleLoadData", "cuDeviceGetAttribute"}) {
    fake_cuda_fail(("times=0 fail=" + function).c_str());
    EXPECT_EQ(scene.Reconstruct(), first);
    EXPECT_STREQ(fake_cuda_failed(), "");
  }
  cone_cache_clear(cache);
  EXPECT_TRUE(cone_cache_is_empty(cache));
  ExpectNothingLeft();
}

TEST_F(Cache, UnlikeJobsGiveTheSameBitsAndLeaveNoMoreThanTheLimit) {
  for (int k = 0; k < 5; ++k) {
    const Scene scene(CONE_HARDWARE_CUDA, VariedScan(k));
    EXPECT_EQ(Cached(scene).Reconstruct(), scene.Reconstruct());
  }
  Scan large;
  large.grid = cone_grid_centred(80, 80, 80, 0.5);
  Cached(Scene(CONE_HARDWARE_CUDA, large)).Create();
  EXPECT_GT(HeldBytes(), 0);
  EXPECT_LE(HeldBytes(), kLimit);
}

TEST_F(Cache, AFilterGetsTheDeviceThatItAsksFor) {
  Scene scene = Cached(TinyScene(CONE_HARDWARE_CUDA));
  for (const int device : {int{kSecond}, CONE_DEVICE_AUTO, int{kDisplay}, int{kBest}}) {
    scene.settings.device = device;
    EXPECT_EQ(ReportOf(scene.Create().get()).device, device < 0 ? kBest : device);
  }
  EXPECT_EQ(fake_cuda_get_counts(kSecond).live + fake_cuda_get_counts(kDisplay).live, 0);
}

TEST_F(Cache, TheHostsAllocatorsGetEverythingBack) {
  const DeviceHandle device = Open(cone_hal_cuda, OptionsFor(kBest));
  Lender host, on_device(device.get());
  Scene scene = Cached(TinyScene(CONE_HARDWARE_CUDA));
  const Floats expected = scene.Reconstruct();
  scene.settings.allocator = host.Allocator();
  scene.settings.device_allocator = on_device.Allocator();
  EXPECT_EQ(scene.Reconstruct(), expected);
  EXPECT_GT(on_device.peak, 0);
  EXPECT_EQ(host.bytes + on_device.bytes, 0);
  EXPECT_EQ(fake_cuda_get_counts(kBest).device_bytes, 0);
}

TEST_F(Cache, SparesGiveWayWhenMemoryRunsOut) {
  Cached(TinyScene(CONE_HARDWARE_CUDA)).Create();
  fake_cuda_fail("fail=cuMemAlloc error=2");
  const Scene scene = Cached(Scene(CONE_HARDWARE_CUDA));
  EXPECT_TRUE(Agree(scene.Reconstruct(), scene.Reference(), kSingleTolerance));
  EXPECT_STRNE(fake_cuda_failed(), "");
}

TEST_F(Cache, WhatAResetOfTheDeviceDestroyedIsNotTouched) {
  const Scene scene = Cached(TinyScene(CONE_HARDWARE_CUDA));
  const Floats first = scene.Reconstruct();
  ASSERT_EQ(cuDevicePrimaryCtxReset(kBest), CUDA_SUCCESS);
  EXPECT_EQ(scene.Reconstruct(), first);
  ASSERT_EQ(cuDevicePrimaryCtxReset(kBest), CUDA_SUCCESS);
}

TEST_F(Cache, ALostDeviceIsNotKept) {
  const Scene scene = Cached(TinyScene(CONE_HARDWARE_CUDA));
  FilterHandle filter = scene.Create();
  fake_cuda_fail("fail=cuLaunchKernel error=700");
  Floats volume;
  EXPECT_EQ(scene.TryUpdate(filter.get(), volume, nullptr), CONE_DEVICE_LOST);
  filter.reset();
  EXPECT_TRUE(cone_cache_is_empty(cache));
}

TEST_F(Cache, ThreadsShareItWhileItIsCleared) {
  const Scene scene = Cached(TinyScene(CONE_HARDWARE_CUDA));
  const Floats expected = scene.Reconstruct();
  const auto work = [&] {
    for (int k = 0; k < 6; ++k) {
      EXPECT_EQ(scene.Reconstruct(), expected);
      cone_cache_clear(k % 3 ? nullptr : cache);
    }
  };
  std::thread other(work);
  work();
  other.join();
}

TEST_F(Cache, ASmallJobPinsLittleMemoryHoweverManyThreadsItHas) {
  Scan scan;
  scan.grid = cone_grid_centred(128, 128, 128, 0.3);
  Scene scene(CONE_HARDWARE_CUDA, scan);
  scene.settings.threads = 64;
  const FilterHandle filter = scene.Create();
  EXPECT_LT(fake_cuda_get_counts(kBest).pinned_bytes, 3 << 20);
}

} // namespace
} // namespace conebeam::test
