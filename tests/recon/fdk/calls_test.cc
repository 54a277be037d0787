// The filter's calls: pushed frames, plans, and what a wrong argument or order gives.
#include <algorithm>
#include <clocale>
#include <cstdlib>
#include <cstring>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <utility>

#include "tests/recon/fixture.h"
#include "tests/support/program.h"
#include "tests/support/test_data.h"

namespace conebeam::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class Pushing : public OnEachDevice {
protected:
  Pushing() : scene_(GetParam()) {
    scene_.settings.streaming = 1;
    scene_.settings.batch_views = 4;
  }

  cone_status Push(cone_fdk *filter, int64_t view, const cone_frame_info *info = nullptr) {
    const cone_image frame = scene_.Frame(view);
    return cone_fdk_push(filter, view, &frame, info, &error_);
  }

  cone_status Take(decltype(cone_fdk_finish) call, cone_fdk *filter) {
    volume_ = scene_.BlankVolume();
    const cone_image image = scene_.VolumeImage(volume_.data());
    return call(filter, &image, &error_);
  }

  Scene scene_;
  Floats volume_;
  cone_error error_{};
};

INSTANTIATE_ON_EACH_DEVICE(Pushing);

TEST_P(Pushing, MissingFramesAreCountedAndTheVolumeIsMadeWithoutThem) {
  const FilterHandle filter = scene_.Create();
  ASSERT_EQ(Take(cone_fdk_snapshot, filter.get()), CONE_OK) << error_.message;
  EXPECT_THAT(volume_, testing::Each(0));
  for (int64_t view = scene_.scan.views - 1; view >= 3; --view) {
    ASSERT_EQ(Push(filter.get(), view), CONE_OK) << error_.message;
  }
  std::fill_n(scene_.pixels.begin(), 3 * scene_.pixels.size() / scene_.scan.views, 0);
  ASSERT_EQ(Take(cone_fdk_snapshot, filter.get()), CONE_OK) << error_.message;
  EXPECT_TRUE(Agree(volume_, scene_.Reference(), kSingleTolerance));
  EXPECT_EQ(Take(cone_fdk_finish, filter.get()), CONE_INCOMPLETE);
  EXPECT_THAT(error_.message, AllOf(HasSubstr("3 of 21 frames"), HasSubstr("14.3 % too low")));
  EXPECT_EQ(ReportOf(filter.get()).missing_frames, 3);
  EXPECT_TRUE(Agree(volume_, scene_.Reference(), kSingleTolerance));
}

TEST_P(Pushing, AFrameBringsItsMeasuredGeometryAndOpenBeam) {
  cone_corrections corrections;
  cone_default_corrections(&corrections);
  corrections.logarithm = 1;
  scene_.settings.corrections = &corrections;
  const FilterHandle filter = scene_.Create();

  Views views = ViewsOf(scene_);
  for (size_t k = 0; k < views.size(); ++k) {
    views[k].projection_offset[0] = 0.5 * std::sin(k);
    views[k].projection_offset[1] = 9 * std::cos(k);
    views[k].in_plane_angle = 0.2 * std::sin(3 * k);
  }
  SetViews(scene_, views);
  Project(scene_, {Ball({4, 2, -3}, 14)});
  scene_.settings.corrections = nullptr;
  scene_.settings.displaced_detector = 0;
  const Floats expected = scene_.Reference();

  const size_t pixels = scene_.pixels.size() / views.size();
  for (size_t view = 0; view < views.size(); ++view) {
    const cone_frame_info info = {sizeof info, scene_.geometry.get(), static_cast<int64_t>(view),
                                  9000.0 + 100 * view};
    for (size_t at = view * pixels; at < (view + 1) * pixels; ++at) {
      scene_.pixels[at] = info.open_beam * std::exp(-scene_.pixels[at]);
    }
    ASSERT_EQ(Push(filter.get(), view, &info), CONE_OK) << error_.message;
  }
  ASSERT_EQ(Take(cone_fdk_finish, filter.get()), CONE_OK) << error_.message;
  EXPECT_TRUE(Agree(volume_, expected, kSingleTolerance));
}

TEST_P(Pushing, CallsOutOfOrderAreRefusedAndHarmNothing) {
  const FilterHandle filter = scene_.Create();
  ASSERT_EQ(Push(filter.get(), 5), CONE_OK);
  EXPECT_EQ(cone_fdk_finish(filter.get(), nullptr, nullptr), CONE_OK);
  const cone_frame_info unlogged = {sizeof unlogged, nullptr, 0, 100};
  for (int64_t view = 0; view < scene_.scan.views; ++view) {
    EXPECT_EQ(Push(filter.get(), view, &unlogged), CONE_INVALID_ARGUMENT);
    ASSERT_EQ(Push(filter.get(), view), CONE_OK) << error_.message;
    EXPECT_EQ(Push(filter.get(), view), CONE_INVALID_STATE);
    EXPECT_EQ(scene_.TryUpdate(filter.get(), volume_, nullptr), CONE_INVALID_STATE);
  }
  EXPECT_EQ(Push(filter.get(), scene_.scan.views), CONE_INVALID_ARGUMENT);
  ASSERT_EQ(Take(cone_fdk_finish, filter.get()), CONE_OK);
  EXPECT_TRUE(Agree(volume_, scene_.Update(filter.get()), kSplitTolerance));

  scene_.settings.streaming = 0;
  EXPECT_EQ(Push(scene_.Create().get(), 0), CONE_INVALID_STATE);
  EXPECT_THAT(error_.message, HasSubstr("streaming"));
}

class PushingOnCpu : public testing::TestWithParam<int32_t> {
protected:
  // A thin volume of many tiles, in three batches of 8 views.
  static Scan ManyTiles() {
    Scan scan;
    scan.views = 24;
    scan.grid = cone_grid_centred(180, 4, 180, 0.2);
    return scan;
  }

  PushingOnCpu() : scene_(CONE_HARDWARE_CPU, ManyTiles()) {
    scene_.settings.streaming = 1;
    scene_.settings.batch_views = 8;
    scene_.settings.threads = GetParam();
    scene_.settings.progress = {this, [](void *user, double fraction) {
                                  auto *self = static_cast<PushingOnCpu *>(user);
                                  EXPECT_EQ(std::this_thread::get_id(), self->thread_);
                                  self->fractions_.push_back(fraction);
                                  return int{fraction > self->cancel_above_};
                                }};
  }

  cone_status Push(cone_fdk *filter, int64_t view) {
    const cone_image frame = scene_.Frame(view);
    return cone_fdk_push(filter, view, &frame, nullptr, nullptr);
  }

  Floats PushAll(cone_fdk *filter) {
    for (int64_t view = 0; view < scene_.scan.views; ++view) {
      EXPECT_EQ(Push(filter, view), CONE_OK);
      added_.push_back(fractions_.back() * 24);
      cone_fdk_cancel(filter); // No call is in progress, so this does nothing.
    }
    Floats volume = scene_.BlankVolume();
    const cone_image image = scene_.VolumeImage(volume.data());
    EXPECT_EQ(cone_fdk_finish(filter, &image, nullptr), CONE_OK);
    return volume;
  }

  Scene scene_;
  std::vector<double> fractions_, added_;
  double cancel_above_ = 1;
  std::thread::id thread_ = std::this_thread::get_id();
};

INSTANTIATE_TEST_SUITE_P(Threads, PushingOnCpu, testing::Values(1, 2));

TEST_P(PushingOnCpu, ABatchIsAddedLittleByLittleWhileTheNextIsPushed) {
  const FilterHandle filter = scene_.Create();
  const Floats volume = PushAll(filter.get());
  EXPECT_TRUE(std::is_sorted(fractions_.begin(), fractions_.end()));
  EXPECT_EQ(fractions_.back(), 1);
  EXPECT_EQ(added_[7], 0); // The push that fills a batch does not compute it.
  for (size_t view = 8; view < 24; ++view) {
    EXPECT_LE(view + 1 - added_[view], 12) << "so no later push is left with a whole batch";
    EXPECT_TRUE(GetParam() > 1 || added_[view] - added_[view - 1] < 2) << view;
  }
  EXPECT_EQ(volume, scene_.Update(filter.get()));
}

TEST_P(PushingOnCpu, AScanCanBeCancelledDiscardedOrDestroyedWhileABatchIsAdded) {
  const FilterHandle filter = scene_.Create();
  const Floats expected = scene_.Update(filter.get());
  cancel_above_ = 0.1;
  int64_t view = 0;
  cone_status status = CONE_OK;
  while (status == CONE_OK) {
    status = Push(filter.get(), view++);
  }
  EXPECT_EQ(status, CONE_CANCELLED);
  cancel_above_ = 1;
  for (int scan = 0; scan < 2; ++scan) {
    EXPECT_EQ(PushAll(filter.get()), expected);
    for (view = 0; view < 8; ++view) {
      ASSERT_EQ(Push(filter.get(), view), CONE_OK);
    }
    EXPECT_TRUE(scan || cone_fdk_finish(filter.get(), nullptr, nullptr) == CONE_OK);
  }
}

TEST(Create, BadValuesAreRefusedByName) {
  cone_corrections dim;
  cone_default_corrections(&dim);
  dim.logarithm = 1;
  dim.dark_level = dim.open_beam;
  const std::pair<std::function<void(Scene &)>, const char *> cases[] = {
      {[](Scene &s) { s.geometry.reset(); }, "geometry is NULL"},
      {[](Scene &s) { s.scan.grid.size[1] = 0; }, "volume's size along index 1 is 0"},
      {[](Scene &s) { s.scan.grid.size[2] = INT64_MAX; }, "must be 1 to 65536"},
      {[](Scene &s) { s.scan.grid.spacing[0] = -1; }, "volume's spacing along index 0 is -1"},
      {[](Scene &s) { s.scan.grid.origin[2] = NAN; }, "volume's origin is nan"},
      {[](Scene &s) { s.scan.grid.direction[4] = 0; }, "volume's direction"},
      {[](Scene &s) { s.scan.grid = cone_grid_centred(9, 9, 9, 50); }, "inside the volume"},
      {[](Scene &s) { s.scan.detector.spacing[1] = 0; }, "detector's spacing along index 1 is 0"},
      {[](Scene &s) { s.scan.detector.size[0] = -3; }, "detector's size along index 0 is -3"},
      {[](Scene &s) { s.settings.struct_size = 0; }, "struct_size of the cone_fdk_settings"},
      {[](Scene &s) { s.settings.cutoff = 0; }, "cut-off is 0"},
      {[](Scene &s) { s.settings.padding = NAN; }, "padding is nan"},
      {[](Scene &s) { s.settings.threads = -1; }, "threads is -1"},
      {[](Scene &s) { s.settings.water = -0.02; }, "water is -0.02"},
      {[&](Scene &s) { s.settings.corrections = &dim; }, "above the dark level"}};
  for (const auto &[spoil, message] : cases) {
    Scene scene(CONE_HARDWARE_CPU);
    spoil(scene);
    EXPECT_THAT(Refusal(scene), AllOf(HasSubstr("invalid argument"), HasSubstr(message)));
  }
}

TEST(Create, MessagesHaveADecimalPointInALocaleWithCommas) {
  const std::string locales = MakeScratchFolder();
  MakeCommaLocale(locales);
  setenv("LOCPATH", locales.c_str(), 1);
  ASSERT_NE(std::setlocale(LC_NUMERIC, "comma"), nullptr);
  Scene scene(CONE_HARDWARE_CPU);
  const cone_view_parameters first = {1000, 1500};
  cone_geometry *quarter = nullptr;
  ASSERT_CONE_OK(cone_geometry_circular(&first, 20, kPi / 2, &quarter, &error));
  scene.geometry.reset(quarter, cone_geometry_destroy);
  const Warnings warnings(scene);
  scene.Create();
  EXPECT_THAT(warnings, testing::Contains(testing::ContainsRegex("covers [0-9]+[.][0-9] degrees")));
  scene.settings.water = -0.02;
  EXPECT_THAT(Refusal(scene), HasSubstr("water is -0.02"));
  EXPECT_EQ(std::to_string(0.5), "0,500000");
  std::setlocale(LC_NUMERIC, "C");
  unsetenv("LOCPATH");
}

TEST(Create, ABudgetThatFitsNothingSaysWhatIsNeeded) {
  Scene scene(CONE_HARDWARE_CPU);
  scene.scan.grid = cone_grid_centred(65536, 65536, 65536, 1e-3);
  scene.settings.host_memory = 1 << 30;
  EXPECT_THAT(Refusal(scene), AllOf(HasSubstr("out of memory"), HasSubstr("16384.0 MiB")));
  scene.scan.grid = cone_grid_centred(1024, 1024, 1024, 0.01);
  scene.settings.streaming = 1;
  EXPECT_THAT(Refusal(scene), HasSubstr("whole volume for pushed frames"));
}

TEST(Plan, AScanOfHundredsOfGigabytesFitsASmallBudget) {
  const cone_view_parameters first = {1000, 1500};
  cone_geometry *geometry = nullptr;
  ASSERT_CONE_OK(cone_geometry_circular(&first, 400, 2 * kPi, &geometry, &error));
  Scene scene(CONE_HARDWARE_CPU);
  scene.geometry.reset(geometry, cone_geometry_destroy);
  scene.scan.detector = cone_detector_centred(4096, 4096, 0.1, 0.1);
  scene.scan.grid = cone_grid_centred(4096, 4096, 4096, 0.0625);
  scene.settings.host_memory = int64_t{4} << 30;
  const cone_fdk_report plan = scene.Plan();
  EXPECT_LE(plan.host_memory, scene.settings.host_memory);
  EXPECT_EQ(plan.slab_axis, 1);
  EXPECT_GE(plan.slab_slices, 8);
  EXPECT_GE(plan.batch_views, 4);
  EXPECT_LT(plan.band_rows, 4096 / 4);
}

TEST(Update, BadImagesAreRefusedByName) {
  Scene scene(CONE_HARDWARE_CPU);
  const FilterHandle filter = scene.Create();
  Floats voxels = scene.BlankVolume();
  const std::pair<std::function<void(cone_image &, cone_image &)>, const char *> cases[] = {
      {[](auto &in, auto &) { in.data = nullptr; }, "the projections: the pointer is NULL"},
      {[](auto &in, auto &) { in.size[2] = 20; }, "37 x 27 x 20, but must be 37 x 27 x 21"},
      {[](auto &in, auto &) { in.stride[1] = 3; }, "stride 1 is 3 bytes"},
      {[](auto &in, auto &) { in.data = static_cast<char *>(in.data) + 1; }, "not aligned"},
      {[](auto &, auto &out) { out.type = CONE_INT32; }, "must be float32"},
      {[](auto &, auto &out) { out.stride[2] = 0; }, "elements overlap"},
      {[](auto &in, auto &out) { out.data = in.data; }, "shares memory"}};
  for (const auto &[spoil, message] : cases) {
    cone_image in = scene.projections;
    cone_image out = scene.VolumeImage(voxels.data());
    spoil(in, out);
    cone_error error{};
    EXPECT_EQ(cone_fdk_update(filter.get(), &in, &out, &error), CONE_INVALID_ARGUMENT);
    EXPECT_THAT(error.message, HasSubstr(message));
  }
  for (const cone_status status :
       {cone_fdk_update(nullptr, nullptr, nullptr, nullptr),
        cone_fdk_update(filter.get(), nullptr, nullptr, nullptr),
        cone_fdk_run(filter.get(), nullptr, nullptr, nullptr),
        cone_fdk_push(nullptr, 0, nullptr, nullptr, nullptr),
        cone_fdk_finish_to_sink(filter.get(), nullptr, nullptr),
        cone_fdk_get_report(filter.get(), nullptr, nullptr),
        cone_fdk_create(nullptr, nullptr, nullptr, nullptr, nullptr, nullptr)}) {
    EXPECT_EQ(status, CONE_INVALID_ARGUMENT);
  }
}

template <class T> Floats FromType(Scene scene, cone_pixel_type type) {
  std::vector<T> pixels(scene.pixels.size());
  std::transform(scene.pixels.begin(), scene.pixels.end(), pixels.begin(),
                 [](float value) { return static_cast<T>(std::round(100 * value)); });
  const int64_t *size = scene.projections.size;
  scene.projections = cone_image_packed(pixels.data(), type, size[0], size[1], size[2]);
  return scene.Reconstruct();
}

TEST(Update, TakesEveryPixelType) {
  const Scene scene(CONE_HARDWARE_CPU);
  const Floats expected = FromType<float>(scene, CONE_FLOAT32);
  EXPECT_EQ(FromType<uint8_t>(scene, CONE_UINT8), expected);
  EXPECT_EQ(FromType<uint16_t>(scene, CONE_UINT16), expected);
  EXPECT_EQ(FromType<int16_t>(scene, CONE_INT16), expected);
  EXPECT_EQ(FromType<uint32_t>(scene, CONE_UINT32), expected);
  EXPECT_EQ(FromType<int32_t>(scene, CONE_INT32), expected);
  EXPECT_EQ(FromType<double>(scene, CONE_FLOAT64), expected);
}

TEST(Update, SlabsThatMissTheDetectorAreEmpty) {
  Scene scene(CONE_HARDWARE_CPU);
  scene.scan.grid = cone_grid_centred(9, 60, 9, 3);
  scene.settings.slab_slices = 4;
  const Floats volume = scene.Reconstruct();
  EXPECT_EQ(volume.front(), 0);
  EXPECT_TRUE(Agree(volume, scene.Reference(), kSingleTolerance));
}

// Only the last slab of 2048 x 1025 x 2048 voxels is asked for, and so made.
TEST(Run, TheLastSliceOfFourBillionVoxelsEqualsThatSliceAlone) {
  Scan scan;
  scan.views = 4;
  scan.grid = cone_grid_centred(2048, 1025, 2048, 0.02);
  Scene scene(CONE_HARDWARE_CPU, scan);
  scene.settings.short_scan_gap = 3;
  scene.settings.slab_slices = 1;
  const FilterHandle filter = scene.Create();
  scene.scan.grid.origin[1] += 1024 * scan.grid.spacing[1];
  scene.scan.grid.size[1] = 1;

  struct Last {
    int64_t slab;
    Floats voxels;
  } last{1024, scene.BlankVolume()};

  cone_sink sink{sizeof sink, &last};
  sink.next_slab = [](void *user) { return std::exchange(static_cast<Last *>(user)->slab, -1); };
  sink.write = [](void *user, const cone_region *region, const float *voxels, cone_error *) {
    EXPECT_EQ(region->first[1], 1024);
    float *slice = static_cast<Last *>(user)->voxels.data();
    std::copy_n(voxels, 2048 * region->size[2], slice + 2048 * region->first[2]);
    return CONE_OK;
  };
  cone_source source{sizeof source, &scene, CONE_FLOAT32};
  source.read = [](void *user, const cone_region *region, void *pixels, cone_error *) {
    const Scene &from = *static_cast<Scene *>(user);
    const int64_t *size = from.scan.detector.size;
    for (int64_t row = 0; row < region->size[1]; ++row) {
      const int64_t first = (region->first[2] * size[1] + region->first[1] + row) * size[0];
      std::copy_n(&from.pixels[first + region->first[0]], region->size[0],
                  static_cast<float *>(pixels) + row * region->size[0]);
    }
    return CONE_OK;
  };
  ASSERT_CONE_OK(cone_fdk_run(filter.get(), &source, &sink, &error));
  EXPECT_TRUE(Agree(last.voxels, scene.Reconstruct(), kSingleTolerance));
}

TEST_P(Pushing, AFilterThatWasInheritedThroughForkFailsAndIsSafeToDestroy) {
  FilterHandle filter = scene_.Create();
  const Floats expected = scene_.Update(filter.get());
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    alarm(60); // ends a child that hangs
    volume_ = scene_.BlankVolume();
    const bool refused = scene_.TryUpdate(filter.get(), volume_, &error_) == CONE_INVALID_STATE &&
                         std::strstr(error_.message, "fork") &&
                         Push(filter.get(), 0) == CONE_INVALID_STATE &&
                         Take(cone_fdk_finish, filter.get()) == CONE_INVALID_STATE;
    cone_fdk_cancel(filter.get());
    filter.reset();
    _exit(refused ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(scene_.Update(filter.get()), expected);
}

TEST(Settings, ABudgetThatIsTooSmallForSixtyFourThreadsGetsFewer) {
  Scene scene(CONE_HARDWARE_CPU);
  scene.settings.threads = 64;
  const Floats expected = scene.Reconstruct();
  const cone_fdk_report unbounded = scene.Plan();
  EXPECT_EQ(unbounded.threads, 64);
  Lender lender;
  scene.settings.allocator = lender.Allocator();
  scene.settings.host_memory = unbounded.host_memory / 5;
  const FilterHandle filter = scene.Create();
  EXPECT_TRUE(Agree(scene.Update(filter.get()), expected, kSplitTolerance));
  const cone_fdk_report report = ReportOf(filter.get());
  EXPECT_THAT(report.threads, AllOf(testing::Gt(1), testing::Lt(64)));
  EXPECT_LE(lender.peak, report.host_memory);
  EXPECT_LE(report.host_memory, scene.settings.host_memory);
}

TEST(Settings, ALongerStructFromANewerHeaderIsZeroedAndAccepted) {
  struct {
    cone_fdk_settings settings;
    int64_t future;
  } newer;

  std::memset(&newer, 0xff, sizeof newer);
  cone_fdk_default_settings_sized(&newer.settings, sizeof newer);
  EXPECT_EQ(newer.future, 0);
  const Scene scene(CONE_HARDWARE_CPU);
  newer.settings.hardware = CONE_HARDWARE_CPU;
  cone_fdk_report report;
  ASSERT_CONE_OK(cone_fdk_plan(scene.geometry.get(), &scene.scan.detector, &scene.scan.grid,
                               &newer.settings, &report, &error));
}

} // namespace
} // namespace conebeam::test
