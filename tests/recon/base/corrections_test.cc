// Each correction undoes a fault that the test put into clean line integrals.
#include "tests/recon/fixture.h"

namespace conebeam::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// Runs each test on the reference, and on the device with the detector upright and turned.
class Corrections : public OnEachDevice {
protected:
  using Spoil = std::function<float(int i, int j, int view, float clean)>;
  static constexpr int kSize = 36, kPixels = kSize * kSize, kViews = 21;

  Corrections() { cone_default_corrections(&corrections_); }

  // The clean data are linear along rows and columns, so interpolation and medians restore them.
  static float Clean(int i, int j, int view) { return 0.02F * i + 0.01F * j + 0.03F * view; }

  static void Fill(Scene &scene, const Spoil &spoil) {
    for (int at = 0; at < kPixels * kViews; ++at) {
      const int i = at % kSize, j = at / kSize % kSize, view = at / kPixels;
      scene.pixels[at] = spoil(i, j, view, Clean(i, j, view));
    }
  }

  static Scene Make(cone_hardware hardware, double in_plane) {
    Scan scan;
    scan.detector = cone_detector_centred(kSize, kSize, 3, 3);
    scan.first.in_plane_angle = in_plane * kDegree;
    Scene scene(hardware, scan);
    scene.settings.slab_slices = 5;
    return scene;
  }

  void ExpectUndone(const Spoil &spoil, int64_t replaced = 0) {
    for (const double in_plane : {0, 90}) {
      Scene clean = Make(CONE_HARDWARE_REFERENCE, in_plane);
      Fill(clean, [](int, int, int, float value) { return value; });
      const Floats expected = clean.Reconstruct();
      for (const cone_hardware hardware : {CONE_HARDWARE_REFERENCE, GetParam()}) {
        SCOPED_TRACE(testing::Message() << "hardware " << hardware << ", turned by " << in_plane);
        Scene scene = Make(hardware, in_plane);
        Fill(scene, spoil);
        EXPECT_FALSE(Agree(scene.Reconstruct(), expected, 100 * kSingleTolerance) && !replaced)
            << "the fault does not show";
        scene.settings.corrections = &corrections_;
        const FilterHandle filter = scene.Create();
        EXPECT_TRUE(Agree(scene.Update(filter.get()), expected, kSingleTolerance));
        EXPECT_EQ(ReportOf(filter.get()).replaced_pixels, replaced);
      }
    }
  }

  static Floats Image(const std::function<float(int i, int j)> &value) {
    Floats image(kPixels);
    for (int at = 0; at < kPixels; ++at) {
      image[at] = value(at % kSize, at / kSize);
    }
    return image;
  }

  cone_corrections corrections_{};
};

INSTANTIATE_ON_EACH_DEVICE(Corrections);

TEST_P(Corrections, TakesTheLogarithmOfCountsAndOfTransmissions) {
  corrections_.logarithm = 1;
  corrections_.open_beam = 5000;
  corrections_.dark_level = 300;
  ExpectUndone([](int, int, int, float p) { return 300 + 4700 * std::exp(-p); });
  corrections_.open_beam = 1;
  corrections_.dark_level = 0;
  ExpectUndone([](int, int, int, float p) { return std::exp(-p); });
}

TEST_P(Corrections, FlatsVaryWithTheAngleAndTheOpenBeamWithTheView) {
  const Floats dark = Image([](int i, int j) { return 100 + (i * 7 + j * 3) % 40; });
  Floats flats = Image([](int i, int j) { return 4000 + (i * 5 + j) % 9 * 200; });
  const Floats second = Image([](int i, int j) { return 3000 + (i + 2 * j) % 5 * 300; });
  flats.insert(flats.end(), second.begin(), second.end());
  std::vector<double> positions(kViews), levels(kViews);
  for (int view = 0; view < kViews; ++view) {
    positions[view] = 2.0 * view / kViews;
    levels[view] = 900 + 10 * view;
  }
  corrections_.logarithm = 1;
  corrections_.dark = dark.data();
  corrections_.flats = flats.data();
  corrections_.flat_count = 2;
  corrections_.flat_positions = positions.data();
  corrections_.open_beam = 1000;
  corrections_.open_beams = levels.data();
  ExpectUndone([&](int i, int j, int view, float p) {
    const int at = j * kSize + i;
    const double of_first = std::abs(1 - positions[view]);
    const double flat = of_first * flats[at] + (1 - of_first) * second[at];
    return dark[at] + (flat - dark[at]) * levels[view] / 1000 * std::exp(-p);
  });
}

TEST_P(Corrections, DeadRowsColumnsAndClustersAreInterpolated) {
  const auto dead = [](int i, int j) {
    return (j >= 14 && j <= 17 && i < 20) || (i >= 24 && i <= 25) || (i == 6 && j == 25);
  };
  const Floats map = Image(dead);
  const std::vector<uint8_t> defects(map.begin(), map.end());
  corrections_.defects = defects.data();
  ExpectUndone([&](int i, int j, int, float p) { return dead(i, j) ? 9 : p; });
}

TEST_P(Corrections, OutliersBecomeTheMedianAboutThem) {
  corrections_.outlier_threshold = 0.5;
  // The median of eight neighbours and a high outlier is the least of the greater four.
  Scene spoiled = Make(GetParam(), 0);
  Scene mended = Make(CONE_HARDWARE_REFERENCE, 0);
  const auto hit = [](int i, int j, int view) { return i == 5 + view && j == 8 + view; };
  Fill(spoiled, [&](int i, int j, int view, float p) { return hit(i, j, view) ? 50 : p; });
  Fill(mended, [&](int i, int j, int view, float p) { return hit(i, j, view) ? p + 0.01F : p; });
  spoiled.settings.corrections = &corrections_;
  EXPECT_TRUE(Agree(spoiled.Reconstruct(), mended.Reconstruct(), kSingleTolerance));
  EXPECT_TRUE(Agree(spoiled.Reference(), mended.Reconstruct(), kSingleTolerance));
}

TEST_P(Corrections, RingsAreSubtractedBeforeThePolynomial) {
  const Floats rings = Image([](int i, int j) { return (i * 3 + j * 5) % 7 * 0.05F; });
  const double polynomial[] = {-0.25, 0, 1};
  corrections_.rings = rings.data();
  corrections_.polynomial = polynomial;
  corrections_.polynomial_terms = 3;
  ExpectUndone(
      [&](int i, int j, int, float p) { return std::sqrt(p + 0.25F) + rings[j * kSize + i]; });
}

TEST_P(Corrections, PixelsThatAreNotFiniteAreReplacedAndCountedOnce) {
  const float bad[] = {NAN, INFINITY, -INFINITY, 3e38F};
  ExpectUndone([&](int i, int j, int view,
                   float p) { return i == 11 + view / 2 && j == i ? bad[view % 4] : p; },
               kViews);
}

TEST_P(Corrections, ZeroDarkFlatlessAndNanPixelsLeaveAFiniteVolumeAndACount) {
  constexpr int kMiddle = 18 * kSize + 18;
  Floats flat(kPixels, 1000);
  flat[kMiddle] = 100;
  corrections_.logarithm = 1;
  corrections_.dark_level = 100;
  corrections_.flats = flat.data();
  corrections_.flat_count = 1;
  Scene scene = Make(GetParam(), 0);
  Fill(scene, [](int, int, int, float p) { return 100 + 900 * std::exp(-p); });
  scene.pixels[kMiddle + 3] = 0;
  scene.pixels[kMiddle + 6] = 50;
  scene.pixels[kMiddle + 9] = NAN;
  scene.settings.corrections = &corrections_;
  const Warnings warnings(scene);
  EXPECT_TRUE(Agree(scene.Reconstruct(), scene.Reference(), kSingleTolerance));
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("neighbours: 22"), HasSubstr("above it: 2")));
}

} // namespace
} // namespace conebeam::test
