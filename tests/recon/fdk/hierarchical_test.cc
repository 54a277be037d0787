// The hierarchical method's fast paths against its reference, its conditions, and its choice by
// auto. tests/python/hierarchical_test.py holds it to the limits on image quality.
#include <random>

#include "tests/recon/fixture.h"

namespace conebeam::test {
namespace {

using testing::HasSubstr;

// A source `distance` mm from the axis, and voxels of 1 mm that span `scale` pixels there.
struct Case {
  const char *name;
  int side; // of the blocks that it must get
  int64_t views;
  double arc; // degrees
  double distance, scale;
  std::array<int64_t, 3> size;  // the axis is the second
  std::array<double, 3> centre; // of the volume
  std::array<int64_t, 2> pixels;
  double in_plane = 0, out_of_plane = 0; // degrees
  double wobble = 0;                     // mm
  double shift = 0;                      // of the detector along its rows, in mm at the axis
};

// clang-format off
const Case kCases[] = {
    {"near source",  16, 40,  360, 222, 1.14, {35, 9, 20},   {0, 0, 0},      {48, 17}, 0.8, 0.3, 0.3},
    {"steep rays",   16, 24, -360, 230, 1.0,  {16, 21, 13},  {0, 95, 0},     {40, 50}, 0, 0},
    {"steep and 64", 64, 14,  3.0, 900, 0.9,  {64, 11, 50},  {0, -425, 0},   {90, 70}, -1, 0},
    {"long steps",   32, 30,  40,  800, 1.14, {40, 19, 32},  {0, 0, 300},    {330, 40}, 0, 0},
    {"two layers",   32, 25, -30,  440, 1.0,  {17, 141, 33}, {3, 8, -2},     {50, 120}, 5, -2, 0.5},
    {"slanted",      16, 31,  720, 300, 0.7,  {20, 14, 20},  {0, 0, 0},      {30, 20}, -2, 20},
    {"fine voxels",  16, 50,  360, 900, 0.3,  {30, 7, 17},   {-9, 0, 4},     {24, 16}, 0.3, 0, 1, 20},
    {"crowded",      64, 90,  2.0, 900, 1.0,  {33, 3, 9},    {0, 0, 0},      {40, 16}, 0.3, 0},
    {"parallel",     16, 33,  180, 0,   1.1,  {21, 10, 19},  {0, 0, 0},      {40, 24}, 1, 15},
};
// clang-format on

// Of white noise, which is the worst case for rounding.
Scene SceneOf(cone_hardware hardware, const Case &c) {
  const double magnification = c.distance ? 2 : 1, pitch = magnification / c.scale;
  Scan scan{{200, 400},
            21,
            2 * kPi,
            cone_detector_centred(c.pixels[0], c.pixels[1], pitch, pitch),
            cone_grid_centred(c.size[0], c.size[1], c.size[2], 1)};
  Scene scene(hardware, scan);
  for (int axis = 0; axis < 3; ++axis) {
    scene.scan.grid.origin[axis] += c.centre[axis];
  }
  scene.scan.detector.origin[0] += magnification * c.shift;
  scene.scan.detector.origin[1] += magnification * c.centre[1];
  std::mt19937 random(c.views);
  std::uniform_real_distribution<double> uniform(-1, 1);
  Views views(c.views, {c.distance ? c.distance : 100, 2 * c.distance});
  for (int64_t k = 0; k < c.views; ++k) {
    views[k].gantry_angle = 0.3 + (k + 0.4 * uniform(random)) * c.arc * kDegree / c.views;
    views[k].in_plane_angle = c.in_plane * kDegree;
    views[k].out_of_plane_angle = c.out_of_plane * kDegree;
    for (int axis = 0; axis < 2; ++axis) {
      views[k].source_offset[axis] = c.wobble * uniform(random);
      views[k].projection_offset[axis] = c.wobble * uniform(random);
    }
  }
  // Views may turn back a little.
  views[5].gantry_angle = views[4].gantry_angle - std::copysign(2e-5, c.arc);
  SetViews(scene, views);
  Project(scene, {Ball({0, 0, 0}, 1)});
  for (float &pixel : scene.pixels) {
    pixel = static_cast<float>(uniform(random));
  }
  scene.settings.method = CONE_METHOD_HIERARCHICAL;
  scene.settings.precision = CONE_PRECISION_MIXED;
  return scene;
}

class Hierarchical : public OnEachDevice {
protected:
  // Of the peak. A GPU rounds to binary16 at every step.
  static double Tolerance() { return GetParam() == CONE_HARDWARE_CUDA ? 6e-3 : 2e-5; }
};

TEST_P(Hierarchical, EqualsItsReferenceAtTheEdgesOfItsConditions) {
  for (const Case &c : kCases) {
    SCOPED_TRACE(c.name);
    Scene scene = SceneOf(GetParam(), c);
    const cone_fdk_report plan = scene.Plan();
    EXPECT_EQ(plan.method, CONE_METHOD_HIERARCHICAL);
    EXPECT_EQ(plan.block_side, c.side);
    const Floats expected = scene.Reference();
    EXPECT_TRUE(Agree(scene.Reconstruct(), expected, Tolerance()));
    for (const char *kernel : {"avx2", "portable"}) {
      scene.settings.kernel = kernel;
      if (GetParam() == CONE_HARDWARE_CPU && Refusal(scene).find("lacks") == std::string::npos) {
        EXPECT_TRUE(Agree(scene.Reconstruct(), expected, Tolerance())) << kernel;
      }
    }
  }
}

TEST_P(Hierarchical, SlabsJoinWithoutASeamAndRunsRepeat) {
  for (const Case &c : {kCases[1], kCases[4]}) {
    Scene scene = SceneOf(GetParam(), c);
    const Floats whole = scene.Reconstruct();
    for (const int64_t slices : {c.size[1] / 14, c.size[1] / 2 - 1}) {
      SCOPED_TRACE(testing::Message() << c.name << " in slabs of " << slices);
      scene.settings.slab_slices = slices;
      scene.settings.batch_views = slices == 1 ? 0 : 7;
      const FilterHandle filter = scene.Create();
      const Floats volume = scene.Update(filter.get());
      EXPECT_TRUE(Agree(volume, whole, Tolerance() / 2));
      EXPECT_EQ(scene.Update(filter.get()), volume);
    }
  }
}

TEST_P(Hierarchical, KeepsToItsBudgetsAndAllocatesNothingInARun) {
  Scene scene = SceneOf(GetParam(), kCases[4]);
  const Floats whole = scene.Reconstruct();
  const cone_fdk_report roomy = scene.Plan();
  const bool on_gpu = GetParam() == CONE_HARDWARE_CUDA;
  const DeviceHandle device =
      on_gpu ? Open(cone_hal_cuda, OptionsFor(roomy.device)) : DeviceHandle(nullptr, nullptr);
  Lender lender(device.get());
  const int64_t budget = (on_gpu ? roomy.device_memory : roomy.host_memory) / 3;
  (on_gpu ? scene.settings.device_memory : scene.settings.host_memory) = budget;
  (on_gpu ? scene.settings.device_allocator : scene.settings.allocator) = lender.Allocator();
  const FilterHandle filter = scene.Create();
  const int64_t calls = lender.calls;
  EXPECT_TRUE(Agree(scene.Update(filter.get()), whole, Tolerance() / 2));
  EXPECT_EQ(lender.calls, calls);
  EXPECT_LE(lender.peak, budget);
}

TEST_P(Hierarchical, MasksScalesAndLeavesUnseenSlabsEmpty) {
  Case c = kCases[0];
  c.size = {18, 120, 16};
  c.views = 12;
  Scene scene = SceneOf(GetParam(), c);
  scene.settings.water = 1e-6;
  scene.settings.slab_slices = 20;
  const Floats volume = scene.Reconstruct();
  EXPECT_TRUE(Agree(volume, scene.Reference(), Tolerance()));
  EXPECT_EQ(volume.front(), -1000);
  scene.settings.mask_field_of_view = 1;
  EXPECT_TRUE(Agree(scene.Reconstruct(), scene.Reference(), Tolerance()));
}

TEST_P(Hierarchical, RunsAgainAfterACancel) {
  Scene scene = SceneOf(GetParam(), kCases[0]);
  scene.settings.batch_views = 9;
  const Floats expected = scene.Reconstruct();
  cone_fdk *victim = nullptr;
  scene.settings.progress = {&victim, [](void *user, double fraction) {
                               cone_fdk_cancel(fraction > 0.3 ? *static_cast<cone_fdk **>(user)
                                                              : nullptr);
                               return 0;
                             }};
  const FilterHandle filter = scene.Create();
  victim = filter.get();
  Floats volume = scene.BlankVolume();
  EXPECT_EQ(scene.TryUpdate(victim, volume, nullptr), CONE_CANCELLED);
  victim = nullptr;
  EXPECT_EQ(scene.Update(filter.get()), expected);
}

INSTANTIATE_ON_EACH_DEVICE(Hierarchical);

TEST(HierarchicalCreate, SurvivesEachFailedAllocation) {
  Scene scene = SceneOf(CONE_HARDWARE_CPU, kCases[7]);
  for (int64_t failing = 1;; ++failing) {
    Lender lender;
    lender.fail_at = failing;
    scene.settings.allocator = lender.Allocator();
    scene.settings.threads = 1;
    const std::string refusal = Refusal(scene);
    EXPECT_EQ(lender.bytes, 0);
    if (!lender.refused) {
      break;
    }
    EXPECT_THAT(refusal, HasSubstr(cone_status_name(CONE_OUT_OF_MEMORY)));
  }
}

void ExpectRefusal(Scene scene, const char *reason) {
  const std::string refusal = Refusal(scene);
  EXPECT_THAT(refusal, HasSubstr(cone_status_name(CONE_UNSUPPORTED)));
  EXPECT_THAT(refusal, HasSubstr("`method` cannot be hierarchical"));
  EXPECT_THAT(refusal, HasSubstr(reason));
  scene.settings.method = CONE_METHOD_AUTO;
  EXPECT_EQ(scene.Plan().method, CONE_METHOD_DIRECT) << reason;
}

TEST(HierarchicalCreate, NamesTheConditionThatFails) {
  const auto changed = [](int index, const std::function<void(Case &)> &change) {
    Case c = kCases[index];
    change(c);
    return SceneOf(CONE_HARDWARE_CPU, c);
  };
  ExpectRefusal(changed(0, [](Case &c) { c.scale = 1.16; }), "spans 1.16 pixels");
  ExpectRefusal(changed(0, [](Case &c) { c.distance = 210; }), "the source comes within");
  ExpectRefusal(changed(0, [](Case &c) { c.pixels[1] = 15; }), "15 rows");
  ExpectRefusal(changed(0, [](Case &c) { c.wobble = 3; }), "off a circle");
  ExpectRefusal(changed(0, [](Case &c) { c.in_plane = 6.5; }), "tilted too far");
  ExpectRefusal(changed(1, [](Case &c) { c.centre[1] = 110; }), "rays cross the slices");
  ExpectRefusal(changed(3, [](Case &c) { c.centre[2] = 360; }), "nearest the source spans");

  Scene scene = SceneOf(CONE_HARDWARE_CPU, kCases[0]);
  scene.scan.grid.spacing[0] = 0.7;
  ExpectRefusal(scene, "square voxels");
  scene.scan.grid.spacing[0] = 1;
  scene.settings.streaming = 1;
  ExpectRefusal(scene, "pushed frames");
  scene.settings.streaming = 0;
  Views views = ViewsOf(scene);
  std::swap(views[7], views[8]);
  SetViews(scene, views);
  ExpectRefusal(scene, "view 8 turns back");
}

TEST(HierarchicalCreate, AutoTakesItOnlyForLargeJobs) {
  Scene scene = SceneOf(CONE_HARDWARE_CPU, kCases[0]);
  scene.settings.method = CONE_METHOD_AUTO;
  EXPECT_EQ(scene.Plan().method, CONE_METHOD_DIRECT);
  const auto plan = [&](int64_t views, int64_t slices) {
    Views list(views, {1500, 3000});
    for (int64_t k = 0; k < views; ++k) {
      list[k].gantry_angle = 2 * kPi * k / views;
    }
    SetViews(scene, list);
    scene.scan.detector = cone_detector_centred(512, 512, 2, 2);
    scene.scan.grid = cone_grid_centred(512, slices, 512, 1);
    return scene.Plan().method;
  };
  EXPECT_EQ(plan(800, 8), CONE_METHOD_DIRECT);
  EXPECT_EQ(plan(100, 512), CONE_METHOD_DIRECT);
  EXPECT_EQ(plan(800, 512), CONE_METHOD_HIERARCHICAL);
  scene.settings.precision = CONE_PRECISION_SINGLE;
  EXPECT_EQ(scene.Plan().method, CONE_METHOD_DIRECT);
}

} // namespace
} // namespace conebeam::test
