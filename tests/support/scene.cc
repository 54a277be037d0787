#include "tests/support/scene.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

namespace conebeam::test {
namespace {

void Expect(cone_status status, const cone_error &error) {
  if (status != CONE_OK) {
    ADD_FAILURE() << cone_status_name(status) << ": " << error.message;
  }
}

// Calls `visit` with the index of each element of a region, in a packed array of these sizes.
template <class Visit> void ForEach(const cone_region &region, const int64_t *sizes, Visit visit) {
  for (int64_t c = region.first[2]; c < region.first[2] + region.size[2]; ++c) {
    for (int64_t b = region.first[1]; b < region.first[1] + region.size[1]; ++b) {
      for (int64_t a = region.first[0]; a < region.first[0] + region.size[0]; ++a) {
        visit(a + sizes[0] * (b + sizes[1] * c));
      }
    }
  }
}

} // namespace

Scene::Scene(cone_hardware hardware, const Scan &given) : scan(given) {
  cone_error error{};
  cone_geometry *made = nullptr;
  Expect(cone_geometry_circular(&scan.first, scan.views, scan.arc, &made, &error), error);
  geometry.reset(made, cone_geometry_destroy);

  const int64_t *size = scan.detector.size;
  pixels.resize(size[0] * size[1] * scan.views);
  projections = cone_image_packed(pixels.data(), CONE_FLOAT32, size[0], size[1], scan.views);
  const double origin[] = {0, 0, 0}, sphere[] = {20, 20, 20};
  const double off_centre[] = {12, 6, 4}, bead[] = {3, 3, 3};
  const cone_ellipsoid phantom[] = {cone_ellipsoid_upright(origin, sphere, kSphereDensity),
                                    cone_ellipsoid_upright(off_centre, bead, kSphereDensity)};
  Expect(cone_phantom_project(phantom, 2, made, &scan.detector, 0, &projections, &error), error);

  cone_fdk_default_settings(&settings);
  settings.hardware = hardware;
  settings.precision = CONE_PRECISION_SINGLE;
  settings.threads = 2;
}

cone_status Scene::TryCreate(FilterHandle &filter, cone_error *error) const {
  cone_fdk *made = nullptr;
  const cone_status status =
      cone_fdk_create(geometry.get(), &scan.detector, &scan.grid, &settings, &made, error);
  EXPECT_EQ(made != nullptr, status == CONE_OK);
  filter.reset(made);
  return status;
}

cone_status Scene::TryUpdate(cone_fdk *filter, Floats &volume, cone_error *error) const {
  volume = BlankVolume();
  const cone_image image = VolumeImage(volume.data());
  return cone_fdk_update(filter, &projections, &image, error);
}

FilterHandle Scene::Create() const {
  FilterHandle filter = NoFilter();
  cone_error error{};
  Expect(TryCreate(filter, &error), error);
  return filter;
}

cone_fdk_report Scene::Plan() const {
  cone_fdk_report report{};
  cone_error error{};
  Expect(cone_fdk_plan(geometry.get(), &scan.detector, &scan.grid, &settings, &report, &error),
         error);
  return report;
}

Floats Scene::Update(cone_fdk *filter) const {
  Floats volume;
  cone_error error{};
  Expect(TryUpdate(filter, volume, &error), error);
  return volume;
}

Floats Scene::Reconstruct() const {
  return Update(Create().get());
}

Floats Scene::Reference() const {
  Scene plain = *this;
  cone_fdk_settings &chosen = plain.settings;
  chosen.hardware = CONE_HARDWARE_REFERENCE;
  chosen.device = CONE_DEVICE_AUTO;
  chosen.kernel = nullptr;
  chosen.slab_slices = chosen.batch_views = chosen.host_memory = chosen.device_memory = 0;
  chosen.allocator = chosen.device_allocator = {};
  chosen.logger = {};
  chosen.progress = {};
  return plain.Reconstruct();
}

Floats Scene::BlankVolume() const {
  const int64_t *size = scan.grid.size;
  return Floats(size[0] * size[1] * size[2], NAN);
}

cone_image Scene::VolumeImage(void *data) const {
  const int64_t *size = scan.grid.size;
  return cone_image_packed(data, CONE_FLOAT32, size[0], size[1], size[2]);
}

cone_image Scene::Frame(int64_t view) const {
  cone_image frame = projections;
  frame.data = static_cast<char *>(frame.data) + view * frame.stride[2];
  frame.size[2] = 1;
  return frame;
}

Scan VariedScan(int k) {
  Scan scan;
  scan.first = {200.0 + 10 * k, 400, 0.1 * k, 0, 0.004 * k};
  scan.views += k;
  scan.detector = cone_detector_centred(30 + 5 * k, 20 + k, 3.5, 3.5);
  scan.grid = cone_grid_centred(9 + k, 14 - k, 10, 3);
  return scan;
}

FilterHandle NoFilter() {
  return {nullptr, cone_fdk_destroy};
}

cone_fdk_report ReportOf(cone_fdk *filter) {
  cone_fdk_report report{};
  cone_error error{};
  Expect(cone_fdk_get_report(filter, &report, &error), error);
  return report;
}

testing::AssertionResult Agree(const Floats &actual, const Floats &expected, double tolerance) {
  float peak = 0;
  for (const float value : expected) {
    peak = std::max(peak, std::abs(value));
  }
  if (actual.size() != expected.size() || peak == 0) {
    return testing::AssertionFailure() << "the sizes differ, or nothing is expected";
  }
  for (size_t k = 0; k < actual.size(); ++k) {
    if (!(std::abs(actual[k] - expected[k]) <= tolerance * peak)) {
      return testing::AssertionFailure() << "value " << k << " is " << actual[k] << ", not "
                                         << expected[k] << "; the peak is " << peak;
    }
  }
  return testing::AssertionSuccess();
}

hal_options OptionsFor(int32_t index) {
  return {index, 2};
}

DeviceHandle Open(const hal_backend &backend, const hal_options &options) {
  hal_device *device = nullptr;
  cone_error error{};
  Expect(backend.open(&options, &device, &error), error);
  return {device, backend.close};
}

void *Lender::Allocate(void *user, size_t size, size_t alignment) {
  auto &lender = *static_cast<Lender *>(user);
  void *memory = nullptr;
  ++lender.calls;
  if (--lender.fail_at == 0) {
    lender.refused = true;
    return nullptr;
  }
  if (lender.device_) {
    lender.device_->backend->allocate(lender.device_, HAL_DEVICE, size, &memory, nullptr);
  } else if (posix_memalign(&memory, alignment, size) == 0) {
    std::fill_n(static_cast<unsigned char *>(memory), size, 0xff); // NaNs, where zeros are assumed
  }
  if (memory) {
    lender.sizes_[memory] = size;
    lender.bytes += static_cast<int64_t>(size);
    lender.peak = std::max(lender.peak, lender.bytes);
  }
  return memory;
}

void Lender::Release(void *user, void *memory) {
  auto &lender = *static_cast<Lender *>(user);
  const auto found = lender.sizes_.find(memory);
  ASSERT_TRUE(found != lender.sizes_.end()) << "this memory was not lent";
  ++lender.calls;
  lender.bytes -= static_cast<int64_t>(found->second);
  lender.sizes_.erase(found);
  if (lender.device_) {
    lender.device_->backend->release(lender.device_, HAL_DEVICE, memory);
  } else {
    std::free(memory);
  }
}

DeviceArray::DeviceArray(hal_device *device, const void *data, size_t size)
    : device_(device), size_(size) {
  const hal_backend &backend = *device->backend;
  cone_error error{};
  Expect(backend.allocate(device, HAL_DEVICE, size, &memory_, &error), error);
  Expect(backend.copy(device, HAL_UPLOAD, HAL_TO_DEVICE, memory_, data, size, &error), error);
  Expect(backend.drain(device, &error), error);
}

DeviceArray::~DeviceArray() {
  device_->backend->release(device_, HAL_DEVICE, memory_);
}

Floats DeviceArray::Download() const {
  const hal_backend &backend = *device_->backend;
  Floats values(size_ / sizeof(float));
  cone_error error{};
  Expect(backend.copy(device_, HAL_COMPUTE, HAL_TO_HOST, values.data(), memory_, size_, &error),
         error);
  Expect(backend.drain(device_, &error), error);
  return values;
}

cone_image OnDevice(cone_image image, void *data, void *stream) {
  image.data = data;
  image.memory = CONE_MEMORY_CUDA;
  image.stream = stream;
  return image;
}

Streams::Streams(const Scene &scene) : scene_(scene) {}

cone_status Streams::Run(cone_fdk *filter, cone_error *error) {
  volume = scene_.BlankVolume();
  const cone_source source{sizeof source, this, CONE_FLOAT32, 0, Read};
  const cone_sink sink{sizeof sink, this, 0, Write};
  return cone_fdk_run(filter, &source, &sink, error);
}

cone_status Streams::Read(void *user, const cone_region *region, void *pixels, cone_error *error) {
  const auto &streams = *static_cast<Streams *>(user);
  if (region->first[2] == streams.failing_view) {
    return cone_error_set(error, CONE_IO_ERROR, "the view is torn");
  }
  auto *next = static_cast<float *>(pixels);
  ForEach(*region, streams.scene_.scan.detector.size,
          [&](int64_t k) { *next++ = streams.scene_.pixels[k]; });
  return CONE_OK;
}

cone_status Streams::Write(void *user, const cone_region *region, const float *voxels,
                           cone_error *error) {
  auto &streams = *static_cast<Streams *>(user);
  const int64_t past = streams.failing_slice - region->first[1];
  if (past >= 0 && past < region->size[1]) {
    return cone_error_set(error, CONE_IO_ERROR, "the disk is full");
  }
  ForEach(*region, streams.scene_.scan.grid.size,
          [&](int64_t k) { streams.volume[k] = *voxels++; });
  return CONE_OK;
}

} // namespace conebeam::test
