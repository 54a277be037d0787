// What the scheduler relies on: the table of hal/hal.h, against the formulas of hal/work.h.
#include <cmath>
#include <random>

#include "tests/hal/conformance/conformance.h"

namespace conebeam::test {
namespace {

Floats Noise(size_t count) {
  std::mt19937 random(1);
  std::uniform_real_distribution<float> uniform(-1, 1);
  Floats values(count);
  for (float &value : values) {
    value = uniform(random);
  }
  return values;
}

// A view with weights of 1 from an angle of `turn`, of a volume of some 20 voxels a side.
hal_view ViewAt(double turn) {
  const double c = std::cos(turn), s = std::sin(turn);
  const double w[] = {-0.004 * s, 0.004 * c, 0, 1};
  hal_view view{};
  const double u[] = {c, s, 0.02, 0}, v[] = {0, 0, 0.9, -6};
  for (int k = 0; k < 4; ++k) {
    view.matrix[k] = u[k] + 12 * w[k];
    view.matrix[4 + k] = v[k] + 9 * w[k];
    view.matrix[8 + k] = w[k];
  }
  view.scale = 1;
  return view;
}

// The stages' setups for a detector of `columns` x 20, and a batch of three views of ten rows.
struct Work {
  explicit Work(int32_t columns) : taps(2 * static_cast<size_t>(columns)) {
    for (size_t d = 0; d < taps.size(); ++d) {
      taps[d] = 1 / (1.0 + static_cast<double>(d * d));
    }
    filter.corrections.columns = filter.columns = columns;
    filter.corrections.rows = 20;
    filter.taps = taps.data();
    filter.taper = filter.smoothing = taps.data();
    filter.max_views = 3;
    filter.max_rows = 10;
    backprojector = {columns, 20, {19, 17, 21}, CONE_PRECISION_SINGLE, nullptr, views.data(), 3,
                     3,       10};
  }

  size_t Pixels() const { return static_cast<size_t>(filter.columns) * 10 * 3; }

  std::vector<hal_view> views{ViewAt(0.3), ViewAt(2), ViewAt(4)};
  std::vector<double> taps;
  hal_filter_setup filter{};
  hal_backprojector_setup backprojector{};
};

constexpr hal_range kBand{5, 10};

double Backprojected(const Work &work, const Floats &filtered, int x, int y, int z) {
  const int columns = work.filter.columns;
  double sum = 0;
  for (int view = 0; view < 3; ++view) {
    const auto times = [&](int row) {
      const double *m = work.views[view].matrix + 4 * static_cast<size_t>(row);
      return m[0] * x + m[1] * y + m[2] * z + m[3];
    };
    const double w = times(2), i = times(0) / w, j = times(1) / w - kBand.first;
    const int left = static_cast<int>(std::floor(i)), top = static_cast<int>(std::floor(j));
    for (int row = std::max(top, 0); row <= std::min(top + 1, kBand.count - 1); ++row) {
      for (int column = std::max(left, 0); column <= std::min(left + 1, columns - 1); ++column) {
        sum += (1 - std::abs(i - column)) * (1 - std::abs(j - row)) / (w * w) *
               filtered[(view * kBand.count + row) * columns + column];
      }
    }
  }
  return sum;
}

TEST_P(SeamConformance, CopiesInTheOrderThatFencesSet) {
  const hal_backend &backend = Backend();
  hal_device *device = Device();
  const Floats values = Noise(1000);
  const size_t size = values.size() * sizeof(float);
  void *staged = nullptr;
  ASSERT_CONE_OK(backend.allocate(device, HAL_STAGING, 2 * size, &staged, &error));
  auto *in = static_cast<float *>(staged);
  float *out = std::copy(values.begin(), values.end(), in);
  const DeviceArray first(device, Floats(1000)), second(device, Floats(1000));
  EXPECT_EQ(reinterpret_cast<uintptr_t>(first.Data()) % (IsCuda() ? 256 : 64), 0U);

  const struct {
    hal_queue queue;
    hal_direction direction;
    float *to, *from;
  } steps[] = {{HAL_UPLOAD, HAL_TO_DEVICE, first.Data(), in},
               {HAL_COMPUTE, HAL_ON_DEVICE, second.Data(), first.Data()},
               {HAL_DOWNLOAD, HAL_TO_HOST, out, second.Data()}};

  hal_fence *fences[4] = {};
  for (hal_fence *&fence : fences) {
    ASSERT_CONE_OK(backend.fence_create(device, &fence, &error));
  }
  ASSERT_CONE_OK(backend.wait(device, fences[0], &error)); // never recorded
  for (int k = 0; k < 3; ++k) {
    const auto &[queue, direction, to, from] = steps[k];
    ASSERT_CONE_OK(backend.hold(device, queue, fences[k], &error));
    ASSERT_CONE_OK(backend.copy(device, queue, direction, to, from, size, &error));
    ASSERT_CONE_OK(backend.record(device, queue, fences[k + 1], &error));
  }
  ASSERT_CONE_OK(backend.wait(device, fences[3], &error));
  EXPECT_EQ(Floats(out, out + values.size()), values);
  double seconds = -1;
  ASSERT_CONE_OK(backend.elapsed(device, fences[1], fences[3], &seconds, &error));
  EXPECT_GE(seconds, 0);

  for (hal_fence *fence : fences) {
    backend.fence_destroy(device, fence);
  }
  backend.release(device, HAL_STAGING, staged);
  backend.release(device, HAL_STAGING, nullptr);
  backend.release(device, HAL_DEVICE, nullptr);
  backend.fence_destroy(device, nullptr);
  backend.filter->destroy(nullptr);
  backend.backproject->destroy(nullptr);
}

TEST_P(SeamConformance, NeedsCoverWhatAStageAllocates) {
  const hal_backend &backend = Backend();
  Lender host, memory(Device());
  hal_options options = OptionsFor(Device()->options.index);
  options.allocator = host.Allocator();
  options.device_allocator = memory.Allocator();
  const DeviceHandle device = Open(backend, options);
  const int64_t at_rest = host.bytes;
  const auto expect_within = [&](hal_needs needs) {
    EXPECT_LE(host.peak - at_rest, needs.host);
    EXPECT_LE(memory.peak, needs.device);
    EXPECT_EQ(host.bytes - at_rest + memory.bytes, 0);
    host.peak = memory.peak = 0;
  };
  host.peak = memory.peak = 0;
  for (const int32_t columns : {2, 33, 1025, 9001}) {
    for (const int32_t extras : {0, 1}) {
      SCOPED_TRACE(testing::Message() << columns << " columns, extras " << extras);
      Work work(columns);
      work.filter.padding = extras * (columns - 1);
      work.filter.smoothing_radius = extras * 3;
      hal_filter *filter = nullptr;
      ASSERT_CONE_OK(backend.filter->create(device.get(), &work.filter, &filter, &error));
      backend.filter->destroy(filter);
      expect_within(backend.filter->needs(device.get(), &work.filter));

      work.backprojector.precision = extras ? CONE_PRECISION_MIXED : CONE_PRECISION_SINGLE;
      hal_advice advice{};
      hal_backprojector *backprojector = nullptr;
      ASSERT_CONE_OK(
          backend.backproject->advise(device.get(), &work.backprojector, &advice, &error));
      ASSERT_CONE_OK(backend.backproject->create(device.get(), &work.backprojector, &advice,
                                                 &backprojector, &error));
      backend.backproject->destroy(backprojector);
      expect_within(backend.backproject->needs(device.get(), &work.backprojector, &advice));
    }
  }
}

TEST_P(SeamConformance, AdviceIsUsableAndAnUnknownKernelIsRefused) {
  Work work(33);
  hal_advice advice{};
  ASSERT_CONE_OK(Backend().backproject->advise(Device(), &work.backprojector, &advice, &error));
  EXPECT_EQ(advice.precision, CONE_PRECISION_SINGLE);
  EXPECT_GE(advice.slab_alignment, 1);
  EXPECT_GE(advice.batch_views, 1);
  EXPECT_GT(advice.updates_per_call, 0);
  work.backprojector.kernel = advice.kernel;
  ASSERT_CONE_OK(Backend().backproject->advise(Device(), &work.backprojector, &advice, &error));
  EXPECT_STREQ(advice.kernel, work.backprojector.kernel);
  work.backprojector.kernel = "no such kernel";
  EXPECT_EQ(Backend().backproject->advise(Device(), &work.backprojector, &advice, nullptr),
            CONE_UNSUPPORTED);
}

TEST_P(SeamConformance, FiltersABandToPlainFloats) {
  Work work(33);
  const Floats readings = Noise(work.Pixels());
  Floats expected(readings.size());
  for (size_t k = 0; k < expected.size(); ++k) {
    const int i = static_cast<int>(k % 33);
    for (int m = 0; m < 33; ++m) {
      expected[k] += static_cast<float>(work.taps[std::abs(i - m)] * readings[k - i + m]);
    }
  }
  const DeviceArray views(Device(), work.views), raw(Device(), readings);
  const DeviceArray counts(Device(), std::vector<hal_counts>(1));
  const DeviceArray plain(Device(), Floats(readings.size(), NAN));
  work.filter.counts = counts.Data<hal_counts>();
  hal_filter *filter = nullptr;
  ASSERT_CONE_OK(Backend().filter->create(Device(), &work.filter, &filter, &error));
  const hal_batch batch{views.Data<hal_view>(), work.views.data(), 3, kBand};
  const hal_raw band{raw.Data(), {1, 33, 330}, CONE_FLOAT32, kBand, kBand};
  ASSERT_CONE_OK(Backend().filter->run(filter, &batch, &band, nullptr, plain.Data(), &error));
  EXPECT_TRUE(Agree(plain.Download(), expected, kSplitTolerance));
  Backend().filter->destroy(filter);
}

TEST_P(SeamConformance, BackprojectsALoadedBatchIntoAnyRangeOfSlicesAndMasksIt) {
  const hal_backend &backend = Backend();
  const Work work(33);
  const Floats filtered = Noise(work.Pixels());
  const hal_range slices{7, 3};
  const float background = -0.5F;
  const hal_field field{{1, 0, 0, -9, 0, 0, 1, -8, 0, 1, 0, -8}, 7.5, -5, 0, 0.5, 0};
  Floats twice, masked;
  for (int x = 0; x < 19; ++x) {
    for (int y = 0; y < 17; ++y) {
      for (int z = slices.first; z < slices.first + slices.count; ++z) {
        twice.push_back(background +
                        2 * static_cast<float>(Backprojected(work, filtered, x, y, z)));
        masked.push_back(std::hypot(x - 9, y - 8) <= 7.5 && z <= 8 ? twice.back() : background);
      }
    }
  }
  const DeviceArray views(Device(), work.views), plain(Device(), filtered);
  const DeviceArray voxels(Device(), Floats(twice.size(), NAN));
  hal_advice advice{};
  hal_backprojector *backprojector = nullptr;
  ASSERT_CONE_OK(backend.backproject->advise(Device(), &work.backprojector, &advice, &error));
  ASSERT_CONE_OK(
      backend.backproject->create(Device(), &work.backprojector, &advice, &backprojector, &error));
  const hal_batch batch{views.Data<hal_view>(), work.views.data(), 3, kBand};
  ASSERT_CONE_OK(backend.backproject->load(backprojector, &batch, plain.Data(), &error));
  hal_slab slab{voxels.Data(), {51, 3, 1}, {19, 17}, slices, 1, background};
  ASSERT_CONE_OK(backend.backproject->run(backprojector, &batch, &slab, &error));
  slab.overwrite = 0;
  ASSERT_CONE_OK(backend.backproject->run(backprojector, &batch, &slab, &error));
  EXPECT_TRUE(Agree(voxels.Download(), twice, kSingleTolerance));
  ASSERT_CONE_OK(backend.backproject->mask(backprojector, &field, &slab, &error));
  EXPECT_TRUE(Agree(voxels.Download(), masked, kSingleTolerance));
  ASSERT_CONE_OK(backend.backproject->mask(backprojector, nullptr, &slab, &error));
  EXPECT_EQ(voxels.Download(), Floats(twice.size(), background));
  backend.backproject->destroy(backprojector);
}

} // namespace
} // namespace conebeam::test
