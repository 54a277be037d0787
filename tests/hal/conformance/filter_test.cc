// What a host sees of a back end through the public API.
#include <atomic>
#include <cmath>
#include <functional>
#include <thread>

#include <gmock/gmock.h>

#include "hal/base.h"
#include "tests/hal/conformance/conformance.h"

namespace conebeam::test {
namespace {

using testing::HasSubstr;
using Progress = std::function<int(double)>;

constexpr double kDegree = CONE_PI / 180;

cone_progress ProgressOf(Progress &function) {
  return {&function,
          [](void *user, double fraction) { return (*static_cast<Progress *>(user))(fraction); }};
}

// Several slabs and several batches, of which the last are short.
Scene DividedScene(cone_hardware hardware) {
  Scene scene(hardware);
  scene.settings.slab_slices = 5;
  scene.settings.batch_views = 4;
  return scene;
}

TEST_P(Conformance, GivesTheDensityOfASphere) {
  Scan scan;
  scan.views = 90;
  scan.detector = cone_detector_centred(128, 4, 1, 1);
  scan.grid = cone_grid_centred(9, 1, 9, 2);
  const Scene scene(Hardware(), scan);
  const FilterHandle filter = scene.Create();
  EXPECT_TRUE(Agree(scene.Update(filter.get()), Floats(81, kSphereDensity), 0.01));
  EXPECT_EQ(ReportOf(filter.get()).filtering, Hardware());
  EXPECT_EQ(ReportOf(filter.get()).backprojection, Hardware());
}

TEST_P(Conformance, MatchesTheReferenceWholeAndDivided) {
  using Settings = cone_fdk_settings;
  const std::pair<const char *, void (*)(Scan &, Settings &)> cases[] = {
      {"upright", [](Scan &, Settings &) {}},
      {"tilted", [](Scan &scan, Settings &) { scan.first = {200, 400, 1, 0.05, 0.1, {2, 1}}; }},
      {"turned", [](Scan &scan, Settings &) { scan.first.in_plane_angle = 90 * kDegree; }},
      {"short", [](Scan &scan, Settings &) { scan.arc = 220 * kDegree; }},
      {"half fan", [](Scan &scan, Settings &) { scan.first.projection_offset[0] = 40; }},
      {"half fan, askew",
       [](Scan &scan, Settings &) { scan.first = {200, 400, 1, 0.1, 0.04, {0, 0}, {30, 0}}; }},
      {"half fan, levelled",
       [](Scan &scan, Settings &) { scan.first = {200, 400, 1, 0, -0.2, {0, 0}, {-30, 0}}; }},
      {"short, levelled and smoothed",
       [](Scan &scan, Settings &settings) {
         scan.first.in_plane_angle = 100 * kDegree;
         scan.arc = 190 * kDegree;
         settings.axial_hann = 0.8;
       }},
      {"RTK's weights",
       [](Scan &scan, Settings &settings) {
         scan.first = {200, 400, 1, 0.05, 0.1, {2, 1}, {30, 0}};
         settings.rtk_weights = 1;
       }},
      {"parallel", [](Scan &scan, Settings &) { scan.first.source_to_detector = 0; }},
      {"taller than the beam", [](Scan &scan, Settings &) { scan.grid.origin[1] = 0; }},
      {"smoothed", [](Scan &, Settings &settings) { settings.axial_hann = 0.8; }},
      {"padded", [](Scan &, Settings &settings) { settings.padding = 0.3; }},
      {"continued as an object",
       [](Scan &, Settings &settings) {
         settings.padding = 1.4;
         settings.padding_object = {0.004, 3, -2, 1.3, 0.5};
       }},
      {"Hounsfield", [](Scan &, Settings &settings) { settings.water = kSphereDensity; }},
      {"masked",
       [](Scan &scan, Settings &settings) {
         scan.grid.origin[0] = 0;
         settings.mask_field_of_view = 1;
       }},
  };
  for (const auto &[name, vary] : cases) {
    SCOPED_TRACE(name);
    Scan scan;
    scan.detector = cone_detector_centred(23, 17, 5.5, 5.5);
    scan.grid = cone_grid_centred(9, 13, 7, 4.5);
    Settings settings = Scene(Hardware(), scan).settings;
    vary(scan, settings);
    Scene scene(Hardware(), scan);
    scene.settings = settings;
    const Floats whole = scene.Reconstruct();
    EXPECT_TRUE(Agree(whole, scene.Reference(), kSingleTolerance));
    scene.settings.slab_slices = 5;
    scene.settings.batch_views = 4;
    EXPECT_TRUE(Agree(scene.Reconstruct(), whole, kSplitTolerance));
  }
}

TEST_P(Conformance, MixedPrecisionMatchesTheReference) {
  Scene scene = DividedScene(Hardware());
  scene.settings.precision = CONE_PRECISION_MIXED;
  EXPECT_TRUE(Agree(scene.Reconstruct(), scene.Reference(), IsCuda() ? 2e-3 : kSingleTolerance));
}

TEST_P(Conformance, LevelledRowsAreCorrectedAndTheirBadPixelsCountedOnce) {
  Scan scan;
  scan.first = {200, 400, 0, 0, 0.15, {0, 0}, {25, 0}};
  Scene scene(Hardware(), scan);
  scene.pixels[scan.detector.size[0] * 13 + 20] = NAN;
  cone_corrections corrections;
  cone_default_corrections(&corrections);
  corrections.outlier_threshold = 2;
  scene.settings.corrections = &corrections;
  scene.settings.slab_slices = 5;
  scene.settings.precision = CONE_PRECISION_MIXED;
  const FilterHandle filter = scene.Create();
  EXPECT_TRUE(
      Agree(scene.Update(filter.get()), scene.Reference(), IsCuda() ? 2e-3 : kSingleTolerance));
  EXPECT_EQ(ReportOf(filter.get()).replaced_pixels, 1);
}

TEST_P(Conformance, CorrectsSixteenBitReadings) {
  Scene scene = DividedScene(Hardware());
  std::vector<uint16_t> readings;
  for (const float integral : scene.pixels) {
    readings.push_back(static_cast<uint16_t>(100 + 50000 * std::exp(-integral)));
  }
  const int64_t *size = scene.projections.size;
  readings[size[0] * 13 + 20] = 7;
  scene.projections = cone_image_packed(readings.data(), CONE_UINT16, size[0], size[1], size[2]);
  const Floats dark(size[0] * size[1], 100), flat(dark.size(), 50100);
  cone_corrections corrections;
  cone_default_corrections(&corrections);
  corrections.logarithm = 1;
  corrections.dark = dark.data();
  corrections.flats = flat.data();
  corrections.flat_count = 1;
  corrections.outlier_threshold = 2;
  scene.settings.corrections = &corrections;
  const FilterHandle filter = scene.Create();
  for (int run = 0; run < 2; ++run) {
    EXPECT_TRUE(Agree(scene.Update(filter.get()), scene.Reference(), kSingleTolerance));
    EXPECT_EQ(ReportOf(filter.get()).clamped_pixels, 1);
  }
}

TEST_P(Conformance, NoDivisionOrThreadCountChangesTheResult) {
  Scene scene(Hardware());
  const Floats whole = scene.Reconstruct();
  const int divisions[][3] = {{1, 0, 1}, {0, 1, 1}, {7, 2, 3}, {17, 20, 2}, {2, 1, 4}};
  for (const auto &[slices, views, threads] : divisions) {
    SCOPED_TRACE(testing::Message() << slices << " slices, " << views << " views");
    scene.settings.slab_slices = slices;
    scene.settings.batch_views = views;
    scene.settings.threads = threads;
    const FilterHandle filter = scene.Create();
    EXPECT_TRUE(Agree(scene.Update(filter.get()), whole, kSplitTolerance));
    Streams streams(scene);
    ASSERT_CONE_OK(streams.Run(filter.get(), &error));
    EXPECT_TRUE(Agree(streams.volume, whole, kSplitTolerance));
  }
}

TEST_P(Conformance, PushedFramesEqualTheUnsplitRun) {
  Scene scene(Hardware());
  const Floats whole = scene.Reconstruct();
  scene.settings.streaming = 1;
  scene.settings.batch_views = 4;
  const FilterHandle filter = scene.Create();
  for (const int64_t step : {1, 8}) {
    Floats volume = scene.BlankVolume();
    const cone_image image = scene.VolumeImage(volume.data());
    for (int64_t k = 0; k < scene.scan.views; ++k) {
      const int64_t view = k * step % scene.scan.views;
      cone_image frame = scene.Frame(view);
      const auto *pixels = static_cast<const float *>(frame.data);
      Floats borrowed(pixels, pixels + frame.size[0] * frame.size[1]);
      frame.data = borrowed.data();
      ASSERT_CONE_OK(cone_fdk_push(filter.get(), view, &frame, nullptr, &error));
      borrowed.assign(borrowed.size(), NAN);
      if (k == 9) {
        ASSERT_CONE_OK(cone_fdk_snapshot(filter.get(), &image, &error));
      }
    }
    ASSERT_CONE_OK(cone_fdk_finish(filter.get(), &image, &error));
    EXPECT_TRUE(Agree(volume, whole, kSplitTolerance));
  }
}

TEST_P(Conformance, TakesImagesInDeviceMemoryOrSaysThatItCannot) {
  const Scene scene = DividedScene(Hardware());
  const FilterHandle filter = scene.Create();
  const Floats expected = scene.Update(filter.get());
  const DeviceArray pixels(Device(), scene.pixels);
  for (const int on_device : {1, 2, 3}) {
    SCOPED_TRACE(on_device);
    Floats volume = scene.BlankVolume();
    const DeviceArray voxels(Device(), volume);
    cone_image from = scene.projections, to = scene.VolumeImage(volume.data());
    from = on_device & 1 ? OnDevice(from, pixels.Data()) : from;
    to = on_device & 2 ? OnDevice(to, voxels.Data()) : to;
    cone_error error{};
    ASSERT_EQ(cone_fdk_update(filter.get(), &from, &to, &error),
              IsCuda() ? CONE_OK : CONE_UNSUPPORTED)
        << error.message;
    if (IsCuda()) {
      EXPECT_TRUE(Agree(on_device & 2 ? voxels.Download() : volume, expected, kSplitTolerance));
    }
  }
}

TEST_P(Conformance, FollowsStridesOfAnySignAndLeavesTheGapsAlone) {
  const Scene scene = DividedScene(Hardware());
  const FilterHandle filter = scene.Create();
  const Floats packed = scene.Update(filter.get());
  Floats expected(2 * packed.size(), kSphereDensity);
  for (size_t k = 0; k < packed.size(); ++k) {
    expected[expected.size() - 1 - 2 * k] = packed[k];
  }
  Floats pixels(scene.pixels.rbegin(), scene.pixels.rend());
  Floats volume(expected.size(), kSphereDensity);
  const DeviceArray device_pixels(Device(), pixels), device_volume(Device(), volume);
  cone_image from = scene.projections, to = scene.VolumeImage(&volume.back());
  from.data = &pixels.back();
  for (int axis = 0; axis < 3; ++axis) {
    from.stride[axis] *= -1;
    to.stride[axis] *= -2;
  }
  ASSERT_CONE_OK(cone_fdk_update(filter.get(), &from, &to, &error));
  EXPECT_TRUE(Agree(volume, expected, kSplitTolerance));
  if (IsCuda()) {
    from = OnDevice(from, device_pixels.Data() + pixels.size() - 1);
    to = OnDevice(to, device_volume.Data() + volume.size() - 1);
    ASSERT_CONE_OK(cone_fdk_update(filter.get(), &from, &to, &error));
    EXPECT_TRUE(Agree(device_volume.Download(), expected, kSplitTolerance));
  }
}

TEST_P(Conformance, ProgressRisesToOneOnTheCallingThread) {
  Scene scene = DividedScene(Hardware());
  std::vector<double> fractions;
  Progress progress = [&, caller = std::this_thread::get_id()](double fraction) {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    fractions.push_back(fraction);
    return 0;
  };
  scene.settings.progress = ProgressOf(progress);
  scene.Reconstruct();
  ASSERT_GT(fractions.size(), 4U);
  EXPECT_TRUE(std::is_sorted(fractions.begin(), fractions.end()));
  EXPECT_GE(fractions.front(), 0);
  EXPECT_EQ(fractions.back(), 1);
}

TEST_P(Conformance, CancelAtAnyPointLeavesTheFilterUsable) {
  Scene scene = DividedScene(Hardware());
  const Floats expected = scene.Reconstruct();
  Progress progress;
  scene.settings.progress = ProgressOf(progress);
  const FilterHandle filter = scene.Create();
  for (const double point : {0.0, 0.3, 0.7}) {
    for (const bool from_another_thread : {false, true}) {
      double furthest = 0;
      progress = [&](double fraction) {
        furthest = fraction;
        if (fraction >= point && from_another_thread) {
          std::thread(cone_fdk_cancel, filter.get()).join();
        }
        return fraction >= point && !from_another_thread;
      };
      Floats volume;
      EXPECT_EQ(scene.TryUpdate(filter.get(), volume, nullptr), CONE_CANCELLED);
      EXPECT_LT(furthest, point + 0.2);
      progress = [](double) { return 0; };
      cone_fdk_cancel(filter.get()); // there is no call to cancel
      EXPECT_EQ(scene.Update(filter.get()), expected);
    }
  }
}

TEST_P(Conformance, AFailingSourceOrSinkEndsTheRunAndNoMore) {
  const Scene scene = DividedScene(Hardware());
  const FilterHandle filter = scene.Create();
  const Floats expected = scene.Update(filter.get());
  const int failures[][2] = {{0, -1}, {10, -1}, {20, -1}, {-1, 0}, {-1, 6}, {-1, 17}};
  for (const auto &[view, slice] : failures) {
    Streams streams(scene);
    streams.failing_view = view;
    streams.failing_slice = slice;
    cone_error error{};
    EXPECT_EQ(streams.Run(filter.get(), &error), CONE_IO_ERROR);
    EXPECT_THAT(error.message, HasSubstr(view < 0 ? "the disk is full" : "the view is torn"));
    EXPECT_EQ(scene.Update(filter.get()), expected);
  }
}

TEST_P(Conformance, ACallThatMeetsAnotherIsRefused) {
  Scene scene(Hardware());
  Progress progress;
  scene.settings.progress = ProgressOf(progress);
  const FilterHandle filter = scene.Create();
  cone_status status = CONE_OK;
  progress = [&](double) {
    Floats volume;
    std::thread([&] { status = scene.TryUpdate(filter.get(), volume, nullptr); }).join();
    return 0;
  };
  EXPECT_TRUE(Agree(scene.Update(filter.get()), scene.Reference(), kSingleTolerance));
  EXPECT_EQ(status, CONE_INVALID_STATE);
}

TEST_P(Conformance, EightThreadsWithEightGeometriesEqualTheirSerialResults) {
  std::vector<std::thread> threads;
  std::atomic<int> waiting{8};
  for (int k = 0; k < 8; ++k) {
    const auto scene = std::make_shared<Scene>(Hardware(), VariedScan(k));
    scene->settings.batch_views = 8;
    // Made here, run on that thread, and destroyed there.
    threads.emplace_back(
        [scene, &waiting](FilterHandle filter, const Floats &serial) {
          for (--waiting; waiting;) {
            std::this_thread::yield();
          }
          EXPECT_EQ(scene->Update(filter.get()), serial);
          EXPECT_EQ(scene->Reconstruct(), serial);
        },
        scene->Create(), scene->Reconstruct());
  }
  for (std::thread &thread : threads) {
    thread.join();
  }
}

TEST_P(Conformance, ARunAllocatesNothingAndThePlanCoversWhatCreateDoes) {
  for (const int streaming : {0, 1}) {
    Scene scene = streaming ? Scene(Hardware()) : DividedScene(Hardware());
    scene.settings.streaming = streaming;
    const cone_fdk_report plan = scene.Plan();
    Lender host, device(Device());
    scene.settings.allocator = host.Allocator();
    scene.settings.device_allocator = device.Allocator();
    FilterHandle filter = scene.Create();
    EXPECT_GT(host.bytes, 0);
    EXPECT_EQ(device.bytes > 0, IsCuda());
    EXPECT_LE(host.bytes, plan.host_memory);
    EXPECT_LE(device.peak, plan.device_memory);
    EXPECT_EQ(ReportOf(filter.get()).device_memory, plan.device_memory);

    const int64_t calls = host.calls + device.calls;
    EXPECT_TRUE(Agree(scene.Update(filter.get()), scene.Reference(), kSingleTolerance));
    ASSERT_CONE_OK(Streams(scene).Run(filter.get(), &error));
    const cone_image frame = scene.Frame(0);
    EXPECT_EQ(cone_fdk_push(filter.get(), 0, &frame, nullptr, nullptr) == CONE_OK, streaming);
    EXPECT_EQ(host.calls + device.calls, calls);
    filter.reset();
    EXPECT_EQ(host.bytes + device.bytes, 0);
  }
}

TEST_P(Conformance, StaysInABudgetThatIsTooSmallForTheVolume) {
  if (Hardware() == CONE_HARDWARE_REFERENCE) {
    GTEST_SKIP() << "the reference holds the whole volume";
  }
  Scan scan;
  scan.views = 4;
  scan.grid = cone_grid_centred(64, 80, 48, 0.6);
  Scene scene(Hardware(), scan);
  scene.settings.short_scan_gap = 2;
  const Floats whole = scene.Reconstruct();
  int64_t &budget = IsCuda() ? scene.settings.device_memory : scene.settings.host_memory;
  budget = static_cast<int64_t>(whole.size() * sizeof(float)) * 3 / 4;
  Lender lender(IsCuda() ? Device() : nullptr);
  (IsCuda() ? scene.settings.device_allocator : scene.settings.allocator) = lender.Allocator();
  Streams streams(scene);
  ASSERT_CONE_OK(streams.Run(scene.Create().get(), &error));
  EXPECT_TRUE(Agree(streams.volume, whole, kSplitTolerance));
  EXPECT_LE(lender.peak, budget);

  budget = 1000;
  FilterHandle filter = NoFilter();
  EXPECT_EQ(scene.TryCreate(filter, nullptr),
            IsCuda() ? CONE_OUT_OF_DEVICE_MEMORY : CONE_OUT_OF_MEMORY);
}

TEST_P(Conformance, EachAllocationFailedInTurnGivesAStatusAndLeaksNothing) {
  Scene scene = DividedScene(Hardware());
  const Floats image(scene.pixels.size() / scene.scan.views, 1);
  const std::vector<uint8_t> defects(image.size());
  cone_corrections corrections;
  cone_default_corrections(&corrections);
  corrections.rings = image.data();
  corrections.defects = defects.data();
  scene.settings.axial_hann = 1;
  scene.settings.padding = 0.2;
  scene.settings.device = IsCuda() ? Device()->info.index : CONE_DEVICE_AUTO; // no moving on
  for (int variant = 0; variant < (IsCuda() ? 4 : 2); ++variant) {
    const bool on_device = variant >= 2;
    scene.settings.transposable = variant % 2;
    scene.settings.corrections = scene.settings.transposable ? nullptr : &corrections;
    for (int64_t call = 1;; ++call) {
      SCOPED_TRACE(call);
      Lender lender(on_device ? Device() : nullptr);
      lender.fail_at = call;
      scene.settings.allocator = on_device ? cone_allocator{} : lender.Allocator();
      scene.settings.device_allocator = on_device ? lender.Allocator() : cone_allocator{};
      FilterHandle filter = NoFilter();
      cone_error error{};
      const cone_status status = scene.TryCreate(filter, &error);
      filter.reset();
      ASSERT_EQ(lender.bytes, 0);
      if (!lender.refused) {
        EXPECT_EQ(status, CONE_OK);
        EXPECT_GT(call, 3);
        break;
      }
      ASSERT_EQ(status, on_device ? CONE_OUT_OF_DEVICE_MEMORY : CONE_OUT_OF_MEMORY);
      EXPECT_THAT(error.message, HasSubstr("cannot allocate"));
    }
  }
}

} // namespace
} // namespace conebeam::test
