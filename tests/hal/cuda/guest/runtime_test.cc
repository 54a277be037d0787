// A host that uses the CUDA runtime, on a real GPU.
#include <cuda.h>
#include <cuda_runtime_api.h>

#include <chrono>
#include <cstring>
#include <thread>

#include "hal/cuda/driver/launch.h"
#include "tests/support/scene.h"

extern "C" const unsigned char cone_cuda_filter_fatbin[];

#define ASSERT_CUDA_OK(call) ASSERT_STREQ(cudaGetErrorName(call), "cudaSuccess")

namespace conebeam::test {
namespace {

using DeviceFloats = std::unique_ptr<float, cudaError_t (*)(void *)>;

DeviceFloats Allocate(size_t count) {
  void *memory = nullptr;
  EXPECT_EQ(cudaMalloc(&memory, count * sizeof(float)), cudaSuccess);
  return {static_cast<float *>(memory), cudaFree};
}

Floats Download(const float *memory, size_t count) {
  Floats values(count);
  EXPECT_EQ(cudaMemcpy(values.data(), memory, count * sizeof(float), cudaMemcpyDeviceToHost),
            cudaSuccess);
  return values;
}

size_t FreeMemory() {
  size_t free = 0, total = 0;
  EXPECT_EQ(cudaMemGetInfo(&free, &total), cudaSuccess);
  return free;
}

template <class Function> Function *DriverFunction(const char *name) {
  void *address = nullptr;
  EXPECT_EQ(cudaGetDriverEntryPointByVersion(name, &address, CUDA_VERSION, cudaEnableDefault),
            cudaSuccess);
  return reinterpret_cast<Function *>(address);
}

#define DRIVER(name) DriverFunction<decltype(name)>(#name)

CUcontext CurrentContext() {
  static const auto get = DRIVER(cuCtxGetCurrent);
  CUcontext context = nullptr;
  EXPECT_EQ(get(&context), CUDA_SUCCESS);
  return context;
}

// The planner asks for nothing that the driver would refuse, so this goes under it.
void MakeTheDriverFail(int32_t index) {
  const DeviceHandle device = Open(cone_hal_cuda, OptionsFor(index));
  void *memory = nullptr;
  EXPECT_EQ(cone_hal_cuda.allocate(device.get(), HAL_DEVICE, size_t{1} << 46, &memory, nullptr),
            CONE_OUT_OF_DEVICE_MEMORY);

  hal_cuda_module *module = nullptr;
  hal_cuda_kernel kernel;
  ASSERT_CONE_OK(cone_hal_cuda_load(device.get(), cone_cuda_filter_fatbin, &module, &error));
  ASSERT_CONE_OK(cone_hal_cuda_find(device.get(), module, "cone_filter_ramp", 0, &kernel, &error));
  const hal_cuda_shape too_wide{{1, 1, 1}, {4096, 1, 1}};
  const char parameters[4096] = {};
  cone_error refusal{};
  EXPECT_EQ(cone_hal_cuda_launch(device.get(), &kernel, &too_wide, parameters, &refusal),
            CONE_DEVICE_ERROR);
  EXPECT_TRUE(std::strstr(refusal.message, "cone_filter_ramp failed with CUDA_ERROR_"))
      << refusal.message;
  cone_hal_cuda_unload(device.get(), module);
}

class RuntimeHost : public testing::Test {
protected:
  void SetUp() override {
    cone_error reason;
    if (cone_device_check(CONE_DEVICE_AUTO, &device_, &reason) != CONE_OK) {
      CONE_SKIP_GPU_TEST(reason.message);
    }
    ASSERT_CUDA_OK(cudaSetDevice(device_));
    ASSERT_CUDA_OK(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
    context_ = CurrentContext();
    buffer_ = Allocate(kept_.size());
    ASSERT_CUDA_OK(cudaMemcpy(buffer_.get(), kept_.data(), kept_.size() * sizeof(float),
                              cudaMemcpyHostToDevice));
    ASSERT_CUDA_OK(cudaDeviceSynchronize());
  }

  void TearDown() override {
    if (stream_) {
      ExpectUndisturbed();
      ASSERT_CUDA_OK(cudaStreamDestroy(stream_));
    }
  }

  void ExpectUndisturbed() {
    EXPECT_EQ(CurrentContext(), context_);
    ASSERT_CUDA_OK(cudaGetLastError());
    Floats values(kept_.size());
    ASSERT_CUDA_OK(cudaMemcpyAsync(values.data(), buffer_.get(), values.size() * sizeof(float),
                                   cudaMemcpyDeviceToHost, stream_));
    ASSERT_CUDA_OK(cudaStreamSynchronize(stream_));
    EXPECT_EQ(values, kept_);
  }

  // Runs `scene` between arrays that a stream will fill only after a while.
  void ExpectOrderedWith(cudaStream_t stream, const Scene &scene, float *pixels, float *voxels) {
    const FilterHandle filter = scene.Create();
    const Floats expected = scene.Update(filter.get());
    const size_t bytes = scene.pixels.size() * sizeof(float);
    const DeviceFloats source = Allocate(scene.pixels.size());
    ASSERT_CUDA_OK(cudaMemcpy(source.get(), scene.pixels.data(), bytes, cudaMemcpyHostToDevice));
    ASSERT_CUDA_OK(cudaMemset(pixels, 0, bytes));
    ASSERT_CUDA_OK(cudaDeviceSynchronize());
    ASSERT_CUDA_OK(cudaLaunchHostFunc(
        stream, [](void *) { std::this_thread::sleep_for(std::chrono::milliseconds(50)); },
        nullptr));
    ASSERT_CUDA_OK(cudaMemcpyAsync(pixels, source.get(), bytes, cudaMemcpyDefault, stream));
    ASSERT_CUDA_OK(cudaMemsetAsync(voxels, 0xff, expected.size() * sizeof(float), stream));
    const cone_image from = OnDevice(scene.projections, pixels, stream);
    const cone_image to = OnDevice(scene.VolumeImage(nullptr), voxels, stream);
    ASSERT_CONE_OK(cone_fdk_update(filter.get(), &from, &to, &error));
    EXPECT_TRUE(Agree(Download(voxels, expected.size()), expected, kSplitTolerance));
  }

  int32_t device_ = 0;
  cudaStream_t stream_ = nullptr;

private:
  CUcontext context_ = nullptr;
  const Floats kept_ = Floats(1000, 42);
  DeviceFloats buffer_{nullptr, cudaFree};
};

TEST_F(RuntimeHost, KeepsItsBufferStreamAndContextAcrossARunACancelAndFailures) {
  Scene scene(CONE_HARDWARE_CUDA);
  scene.settings.slab_slices = 5;
  bool cancel = false;
  scene.settings.progress = {&cancel, [](void *user, double fraction) {
                               return static_cast<int>(*static_cast<bool *>(user) && fraction > 0);
                             }};
  const FilterHandle filter = scene.Create();
  const Floats first = scene.Update(filter.get());
  EXPECT_TRUE(Agree(first, scene.Reference(), kSingleTolerance));
  ExpectUndisturbed();

  cancel = true;
  Floats volume;
  EXPECT_EQ(scene.TryUpdate(filter.get(), volume, nullptr), CONE_CANCELLED);
  ExpectUndisturbed();

  cancel = false;
  Streams streams(scene);
  streams.failing_slice = 6;
  EXPECT_EQ(streams.Run(filter.get(), nullptr), CONE_IO_ERROR);
  ExpectUndisturbed();

  const cone_image not_on_device = OnDevice(scene.VolumeImage(nullptr), volume.data());
  EXPECT_EQ(cone_fdk_update(filter.get(), &scene.projections, &not_on_device, nullptr),
            CONE_INVALID_ARGUMENT);
  ExpectUndisturbed();

  MakeTheDriverFail(device_);
  ExpectUndisturbed();
  EXPECT_EQ(scene.Update(filter.get()), first);
}

TEST_F(RuntimeHost, GetsBackAContextThatIsNotThePrimaryOneOrNone) {
  const Scene scene(CONE_HARDWARE_CUDA);
  const Floats expected = scene.Reference();
  const auto create = DriverFunction<decltype(cuCtxCreate_v4)>("cuCtxCreate");
  const auto destroy = DRIVER(cuCtxDestroy);
  std::thread([&] {
    EXPECT_TRUE(Agree(scene.Reconstruct(), expected, kSingleTolerance));
    EXPECT_EQ(CurrentContext(), nullptr);
    CUcontext own = nullptr;
    ASSERT_EQ(create(&own, nullptr, 0, device_), CUDA_SUCCESS);
    EXPECT_TRUE(Agree(scene.Reconstruct(), expected, kSingleTolerance));
    EXPECT_EQ(CurrentContext(), own);
    EXPECT_EQ(destroy(own), CUDA_SUCCESS);
  }).join();
}

TEST_F(RuntimeHost, ItsArraysOfEveryKindAreOrderedWithItsStreamsOfEveryKind) {
  const Scene scene(CONE_HARDWARE_CUDA);
  const size_t count = scene.pixels.size() + scene.BlankVolume().size();
  const DeviceFloats plain = Allocate(count);
  for (cudaStream_t stream : {stream_, cudaStream_t{}, cudaStreamLegacy, cudaStreamPerThread}) {
    ExpectOrderedWith(stream, scene, plain.get(), plain.get() + scene.pixels.size());
  }
  void *pooled = nullptr, *managed = nullptr;
  ASSERT_CUDA_OK(cudaMallocAsync(&pooled, count * sizeof(float), stream_));
  ASSERT_CUDA_OK(cudaMallocManaged(&managed, count * sizeof(float)));
  ASSERT_CUDA_OK(cudaStreamSynchronize(stream_));
  for (void *memory : {pooled, managed}) {
    const DeviceFloats array(static_cast<float *>(memory), cudaFree);
    ExpectOrderedWith(stream_, scene, array.get(), array.get() + scene.pixels.size());
  }
}

TEST_F(RuntimeHost, CapturesAGraphWhileAFilterRuns) {
  const Scene scene(CONE_HARDWARE_CUDA);
  const FilterHandle filter = scene.Create();
  const Floats expected = scene.Update(filter.get());
  const DeviceFloats target = Allocate(1);
  ASSERT_CUDA_OK(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeGlobal));
  EXPECT_EQ(cudaMemsetAsync(target.get(), 0, sizeof(float), stream_), cudaSuccess);
  EXPECT_EQ(scene.Update(filter.get()), expected);
  cudaGraph_t graph = nullptr;
  ASSERT_CUDA_OK(cudaStreamEndCapture(stream_, &graph));
  ASSERT_CUDA_OK(cudaGraphDestroy(graph));
}

TEST_F(RuntimeHost, SeesTheDeviceThatTheListingDescribes) {
  cone_device_info info;
  cudaDeviceProp properties;
  ASSERT_CONE_OK(cone_device_get_info(device_, &info, &error));
  ASSERT_CUDA_OK(cudaGetDeviceProperties(&properties, device_));
  EXPECT_STREQ(info.name, properties.name);
  EXPECT_EQ(info.multiprocessors, properties.multiProcessorCount);
  EXPECT_EQ(info.total_memory, static_cast<int64_t>(properties.totalGlobalMem));
  EXPECT_EQ(info.shared_memory_per_block, static_cast<int>(properties.sharedMemPerBlockOptin));
  if (info.free_memory < 0) {
    CONE_SKIP_GPU_TEST("NVML does not tell this device's free memory");
  }
  EXPECT_NEAR(info.free_memory, FreeMemory(), 0.05 * info.total_memory);
}

TEST_F(RuntimeHost, EightThreadsWithEightGeometriesEqualTheirSerialResultsForFiftyRounds) {
  std::vector<std::pair<Scene, Floats>> jobs;
  for (int k = 0; k < 8; ++k) {
    Scene scene(CONE_HARDWARE_CUDA, VariedScan(k));
    scene.settings.precision = k % 2 ? CONE_PRECISION_MIXED : CONE_PRECISION_SINGLE;
    Floats serial = scene.Reconstruct();
    jobs.emplace_back(std::move(scene), std::move(serial));
  }
  std::vector<std::thread> threads;
  for (const auto &job : jobs) {
    threads.emplace_back([&job] {
      FilterHandle filter = NoFilter();
      for (int round = 0; round < 50; ++round) {
        filter = round % 10 ? std::move(filter) : job.first.Create();
        ASSERT_EQ(job.first.Update(filter.get()), job.second);
      }
    });
  }
  for (std::thread &thread : threads) {
    thread.join();
  }
}

TEST_F(RuntimeHost, LosesNoDeviceMemoryInAThousandCycles) {
  Scene scene(CONE_HARDWARE_CUDA);
  scene.settings.device = device_;
  const Floats first = scene.Reconstruct();
  const size_t before = FreeMemory();
  for (int cycle = 0; cycle < 1000; ++cycle) {
    ASSERT_EQ(scene.Reconstruct(), first);
  }
  EXPECT_GE(FreeMemory(), before);
}

TEST_F(RuntimeHost, ItsArrayOfMoreThanFourBillionVoxelsIsFilledToTheEnd) {
  const size_t slice = size_t{2048} * 2048, voxels = slice * 1025;
  if (FreeMemory() < 2 * voxels * sizeof(float)) {
    CONE_SKIP_GPU_TEST("this needs 35 GB of device memory");
  }
  Scan scan;
  scan.views = 4;
  scan.grid = cone_grid_centred(2048, 2048, 1025, 0.02);
  Scene scene(CONE_HARDWARE_CUDA, scan);
  scene.settings.short_scan_gap = 3;
  const DeviceFloats volume = Allocate(voxels);
  ASSERT_CUDA_OK(cudaMemset(volume.get(), 0xff, voxels * sizeof(float)));
  const cone_image to = OnDevice(scene.VolumeImage(nullptr), volume.get());
  ASSERT_CONE_OK(cone_fdk_update(scene.Create().get(), &scene.projections, &to, &error));
  scene.scan.grid.origin[2] += 1024 * scan.grid.spacing[2];
  scene.scan.grid.size[2] = 1;
  EXPECT_TRUE(
      Agree(Download(volume.get() + voxels - slice, slice), scene.Reconstruct(), kSingleTolerance));
}

} // namespace
} // namespace conebeam::test
