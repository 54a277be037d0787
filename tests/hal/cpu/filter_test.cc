// The filter stage against its definition in hal/work.h and hal/correct.h.
#include <limits>

#include "hal/correct.h"
#include "tests/hal/cpu/fixture.h"

namespace conebeam::test {
namespace {

// Of the largest pixel, at the worst pixel.
constexpr double kTolerance = 5e-6;
constexpr int32_t kViews = 2;

struct Scan {
  hal_filter_setup setup{};
  hal_raw raw{};
  hal_view views[kViews]{};
  hal_counts counts{};
  std::vector<float> readings, redundancy;
  std::vector<double> taper, taps, smoothing{1};

  int32_t Rows() const { return setup.corrections.rows; }

  // Steps 1 to 4.
  std::vector<double> ExpectedRow(int32_t view, int32_t j, hal_counts *events) const {
    const int32_t width = setup.corrections.columns;
    const hal_frame frame{&setup.corrections, &raw, &views[view], view};
    std::vector<double> padded(setup.columns + 2 * setup.padding);
    double *const x = padded.data() + setup.padding;
    for (int32_t i = 0; i < width; ++i) {
      int happened = 0;
      x[setup.shift + i] =
          cone_hal_correct(&frame, i, j, &happened) * cone_hal_view_weight(frame.view, i, j) *
          (setup.redundancy ? redundancy[frame.view->redundancy_row * width + i] : 1);
      events->replaced += (happened & HAL_PIXEL_REPLACED) != 0;
      events->clamped += (happened & HAL_PIXEL_CLAMPED) != 0;
    }
    const int32_t last = setup.columns - 1;
    for (int32_t d = 1; d <= setup.padding; ++d) {
      x[-d] = taper[d - 1] * (2 * x[setup.pivots[0]] - x[d]);
      x[last + d] = taper[d - 1] * (2 * x[setup.pivots[1]] - x[last - d]);
    }
    std::vector<double> y(setup.columns);
    const double *const tap = taps.data();
    for (int32_t i = 0; i <= last; ++i) {
      double sum = 0;
      for (int32_t m = -setup.padding; m <= last + setup.padding; ++m) {
        sum += tap[std::abs(i - m)] * x[m];
      }
      y[i] = sum;
    }
    return y;
  }

  std::vector<double> Expected(hal_counts *events) const {
    std::vector<double> result(static_cast<size_t>(kViews) * Rows() * setup.columns);
    for (int32_t view = 0; view < kViews; ++view) {
      for (int32_t j = 0; j < Rows(); ++j) {
        const std::vector<double> row = ExpectedRow(view, j, events);
        const int32_t end = std::min(j + setup.smoothing_radius + 1, Rows());
        for (int32_t to = std::max(j - setup.smoothing_radius, 0); to < end; ++to) {
          for (int32_t i = 0; i < setup.columns; ++i) {
            result[(view * Rows() + to) * setup.columns + i] +=
                smoothing[std::abs(to - j)] * row[i];
          }
        }
      }
    }
    return result;
  }
};

class CpuFilter : public KernelTest {
protected:
  std::vector<double> Doubles(int64_t count) {
    const std::vector<float> noise = Noise(count);
    return {noise.begin(), noise.end()};
  }

  // Every tap is as large as the first, so that any wrapping round shows.
  void MakeScan(int32_t columns, int32_t rows, int32_t padding = 0, bool doubled = false) {
    scan_ = {};
    hal_filter_setup &setup = scan_.setup;
    setup.corrections.columns = columns;
    setup.corrections.rows = setup.max_rows = rows;
    setup.max_views = kViews;
    setup.counts = &scan_.counts;
    setup.columns = doubled ? 2 * columns : columns;
    setup.shift = doubled ? columns : 0;
    setup.padding = padding;
    setup.pivots[0] = padding ? 1 : 0;
    setup.pivots[1] = setup.columns - 1;
    setup.taper = (scan_.taper = Doubles(padding)).data();
    setup.taps = (scan_.taps = Doubles(setup.columns + padding)).data();
    scan_.redundancy = Noise(int64_t{kViews} * columns);
    setup.redundancy = doubled ? scan_.redundancy.data() : nullptr;
    scan_.readings = Noise(int64_t{kViews} * columns * rows);
    scan_.raw = {scan_.readings.data(),
                 {1, columns, int64_t{columns} * rows},
                 CONE_FLOAT32,
                 {0, rows},
                 {0, rows}};
    for (int32_t view = 0; view < kViews; ++view) {
      scan_.views[view] = {{1, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1},
                           2,
                           0.3F,
                           {-0.4F, 0.8F / static_cast<float>(columns), 1e-3F},
                           {-0.2F, -1e-4F, 0.01F},
                           1 - view,
                           1,
                           0.75F + static_cast<float>(view),
                           0};
    }
  }

  void Smooth(int32_t radius) {
    scan_.setup.smoothing_radius = radius;
    if (radius) {
      scan_.setup.smoothing = (scan_.smoothing = Doubles(radius + 1)).data();
    }
  }

  // Only a backprojector can name a kernel, so the rows are read back through one, by views whose
  // matrices make each pixel a voxel.
  std::vector<float> Filter(hal_range band, int32_t threads = 1, bool plain = false) {
    const Device device = OpenCpu(threads);
    const int32_t columns = scan_.setup.columns;
    hal_filter *filter = nullptr;
    EXPECT_EQ(cone_hal_cpu.filter->create(device.get(), &scan_.setup, &filter, nullptr), CONE_OK);
    const Backprojector backprojector =
        MakeBackprojector(device.get(), {columns,
                                         scan_.Rows(),
                                         {columns, kViews, scan_.Rows()},
                                         CONE_PRECISION_SINGLE,
                                         GetParam(),
                                         nullptr,
                                         0,
                                         kViews,
                                         scan_.Rows()});
    for (int32_t view = 0; view < kViews; ++view) {
      // All other lines of the volume miss this view.
      scan_.views[view].matrix[1] = columns + 2;
      scan_.views[view].matrix[3] = -view * (columns + 2);
    }
    std::vector<float> result(static_cast<size_t>(kViews) * band.count * columns);
    const hal_batch batch{scan_.views, scan_.views, kViews, band};
    EXPECT_EQ(cone_hal_cpu.filter->run(filter, &batch, &scan_.raw,
                                       plain ? nullptr : backprojector.get(), result.data(),
                                       nullptr),
              CONE_OK);
    cone_hal_cpu.filter->destroy(filter);
    if (!plain) {
      const hal_slab slab{result.data(),
                          {1, int64_t{band.count} * columns, columns},
                          {columns, kViews},
                          band,
                          1,
                          0};
      EXPECT_EQ(cone_hal_cpu.backproject->run(backprojector.get(), &batch, &slab, nullptr),
                CONE_OK);
    }
    return result;
  }

  void ExpectTheDefinition(bool plain = false) {
    hal_counts events{};
    const std::vector<double> expected = scan_.Expected(&events);
    scan_.counts = {};
    EXPECT_LT(WorstError(Filter({0, scan_.Rows()}, 1, plain), expected), kTolerance);
    EXPECT_EQ(scan_.counts.replaced, events.replaced);
    EXPECT_EQ(scan_.counts.clamped, events.clamped);
  }

  Scan scan_;
};

TEST_P(CpuFilter, ConvolvesRowsOfAnyWidth) {
  // On both sides of the lengths of the transform, with and without padding.
  for (const int32_t columns :
       {1, 2, 3, 12, 13, 16, 17, 24, 25, 32, 33, 48, 64, 65, 97, 128, 257, 512}) {
    for (const int32_t padding : {0, columns / 2, columns - 1}) {
      SCOPED_TRACE(testing::Message() << columns << " columns padded by " << padding);
      MakeScan(columns, columns < 100 ? 3 : 1, padding);
      ExpectTheDefinition();
    }
  }
}

TEST_P(CpuFilter, ShiftsWeightsAndSmoothsAnyNumberOfRows) {
  for (const int32_t rows : {1, 15, 32, 33, 70}) {
    for (const int32_t radius : {0, 1, 40}) {
      SCOPED_TRACE(testing::Message() << rows << " rows smoothed over " << radius);
      MakeScan(19, rows, 5, true);
      Smooth(radius);
      ExpectTheDefinition();
      ExpectTheDefinition(true);
    }
  }
}

TEST_P(CpuFilter, CorrectsAndCountsAsTheSharedArithmeticDoes) {
  const float nan = std::numeric_limits<float>::quiet_NaN();
  const float infinity = std::numeric_limits<float>::infinity();
  for (int round = 0; round < 120; ++round) {
    SCOPED_TRACE(round);
    const int32_t columns = OneOf({3, 16, 37});
    const int32_t rows = 4;
    const int64_t pixels = int64_t{columns} * rows;
    MakeScan(columns, rows);
    // Both sides of HAL_LEAST_COUNTS.
    const double level = OneOf({100.0, 50000.0});
    const std::vector<float> dark = Noise(pixels, 0, level / 20);
    const std::vector<float> rings = Noise(pixels);
    std::vector<float> flats = Noise(2 * pixels, level / 2, level);
    std::vector<hal_repair> repairs(pixels);
    flats[1] = flats[pixels + 1] = 0;
    repairs[columns + 1] = {1, 0, 1, 1};
    repairs[2 * columns - 1] = {1, 1, 0, 2};
    repairs[pixels - 1] = {1, 0, 0, 0};
    scan_.readings = Noise(kViews * pixels, 0, level);
    const std::vector<uint16_t> words(scan_.readings.begin(), scan_.readings.end());
    for (const float bad : {nan, infinity, -infinity, 1e30F, -1.0F}) {
      scan_.readings[static_cast<size_t>(Between(0, static_cast<double>(kViews * pixels)))] = bad;
    }
    const bool backwards = OneOf({false, false, true});
    const int64_t start = backwards ? pixels - 1 : 0;
    scan_.raw.type = OneOf({CONE_FLOAT32, CONE_UINT16});
    scan_.raw.data = scan_.raw.type == CONE_UINT16 ? static_cast<const void *>(&words[start])
                                                   : &scan_.readings[start];
    if (backwards) {
      scan_.raw.stride[0] = -rows;
      scan_.raw.stride[1] = -1;
    }

    hal_corrections &c = scan_.setup.corrections;
    c.logarithm = OneOf({0, 1, 1});
    c.flat_count = OneOf({0, 2});
    c.flats = c.flat_count ? flats.data() : nullptr;
    c.dark = OneOf<const float *>({nullptr, dark.data()});
    c.dark_level = dark[0];
    c.rings = OneOf<const float *>({nullptr, rings.data()});
    c.repairs = OneOf<const hal_repair *>({nullptr, repairs.data()});
    c.outlier_threshold = OneOf({0.0F, 0.7F});
    c.polynomial_terms = OneOf({0, 3});
    c.polynomial[0] = 0.1F;
    c.polynomial[1] = 0.9F;
    c.polynomial[2] = OneOf({0.05F, 1e19F});
    for (hal_view &view : scan_.views) {
      view.open_beam = c.flats ? 1.1F : static_cast<float>(level);
    }
    ExpectTheDefinition();
  }
}

TEST_P(CpuFilter, GivesTheSameBitsForAnyThreadsAndBands) {
  for (const int32_t radius : {0, 3}) {
    MakeScan(21, 80, 4);
    Smooth(radius);
    scan_.readings[size_t{21} * 37] = scan_.readings[size_t{21} * 38] =
        std::numeric_limits<float>::infinity();
    const std::vector<float> whole = Filter({0, 80});
    EXPECT_TRUE(Filter({0, 80}, 3) == whole);

    const hal_range band{37, 35};
    scan_.raw.rows = {band.first - radius, band.count + 2 * radius};
    scan_.raw.data = &scan_.readings[size_t{21} * scan_.raw.rows.first];
    scan_.raw.counted = {38, 34};
    scan_.counts = {};
    const std::vector<float> part = Filter(band, 2);
    // Reading a row back rounds with its neighbours, which the band's first and last rows lack.
    EXPECT_TRUE(std::equal(part.begin() + 21, part.begin() + 21L * 34, whole.begin() + 21L * 38));
    EXPECT_EQ(scan_.counts.replaced, 1U);
  }
}

TEST_P(CpuFilter, StopsWhenCancelled) {
  MakeScan(5, 3);
  const int cancelled = 1;
  const Device device = OpenCpu(2, &cancelled);
  hal_filter *filter = nullptr;
  ASSERT_EQ(cone_hal_cpu.filter->create(device.get(), &scan_.setup, &filter, nullptr), CONE_OK);
  const hal_batch batch{scan_.views, scan_.views, kViews, {0, 3}};
  std::vector<float> plain(scan_.readings.size());
  EXPECT_EQ(cone_hal_cpu.filter->run(filter, &batch, &scan_.raw, nullptr, plain.data(), nullptr),
            CONE_CANCELLED);
  cone_hal_cpu.filter->destroy(filter);
}

INSTANTIATE_TEST_SUITE_P(Each, CpuFilter, InstructionSets(), KernelName);

} // namespace
} // namespace conebeam::test
