// Seeded random jobs with every feature mixed in: against the reference, and against themselves.
#include <algorithm>
#include <numeric>
#include <random>

#include "recon/geometry/pose.h"
#include "tests/recon/fixture.h"

namespace conebeam::test {
namespace {

constexpr int kJobs = 40;
constexpr double kMixedTolerance = 1e-3;

class Properties : public OnEachDevice {
protected:
  double Between(double low, double high) { return low + (high - low) * (random_() / 0x1p32); }

  int Below(int count) { return static_cast<int>(random_() % count); }

  bool OneIn(int count) { return Below(count) == 0; }

  Scan RandomScan() {
    Scan scan;
    const bool turned = OneIn(5);
    const double sid = Between(150, 600);
    const double magnification = OneIn(6) ? 0 : Between(1.2, 3);
    const double pitch = Between(1, 2) * std::max(magnification, 1.0);
    const int across = 24 + Below(50), along = 16 + Below(30);
    scan.first = {sid, sid * magnification, Between(0, 7)};
    scan.first.out_of_plane_angle = OneIn(3) ? Between(-0.1, 0.1) : 0;
    scan.first.in_plane_angle = (turned ? kPi / 2 : 0) + (OneIn(2) ? Between(-0.05, 0.05) : 0);
    scan.first.source_offset[turned] = OneIn(4) ? Between(-3, 3) : 0;
    scan.first.projection_offset[turned] =
        (OneIn(3) ? 0.3 : 0.01) * Between(-1, 1) * across * pitch;
    scan.views = 19 + Below(20);
    scan.arc = (OneIn(3) ? Between(215, 300) : 360) * (OneIn(2) ? kDegree : -kDegree);
    scan.detector = cone_detector_centred(turned ? along : across, turned ? across : along, pitch,
                                          pitch * Between(0.8, 1.25));
    if (OneIn(4)) {
      scan.detector.direction[3] = -1;
      scan.detector.origin[1] *= -1;
    }
    const int sizes[] = {1, 2, 7, 15, 16, 17, 33};
    scan.grid =
        cone_grid_centred(sizes[Below(7)], sizes[Below(7)], sizes[2 + Below(5)], Between(0.5, 2));
    const cone_basis turns[] = {{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}},
                                {{1, 0, 0}, {0, 0, -1}, {0, 1, 0}},
                                {{0, 1, 0}, {1, 0, 0}, {0, 0, 1}},
                                cone_view_frame(Between(0, 7), Between(-1, 1), Between(0, 7))};
    const cone_basis &turn = turns[Below(4)];
    cone_vector_store(cone_into(&turn, cone_vector_load(scan.grid.origin)), scan.grid.origin);
    cone_vector_store(turn.x, scan.grid.direction);
    cone_vector_store(turn.y, scan.grid.direction + 3);
    cone_vector_store(turn.z, scan.grid.direction + 6);
    return scan;
  }

  // Calls `check` with each of the first `count` jobs.
  void ForEachJob(int count, const std::function<void(Scene &)> &check) {
    for (int seed = 0; seed < count; ++seed) {
      SCOPED_TRACE(testing::Message() << "seed " << seed);
      random_.seed(seed);
      Scene scene(GetParam(), RandomScan());
      Views views = ViewsOf(scene);
      for (cone_view_parameters &view : views) {
        view.gantry_angle += Between(-0.005, 0.005);
        view.projection_offset[seed % 2] += Between(-0.5, 0.5);
      }
      SetViews(scene, views);
      for (float &pixel : scene.pixels) {
        pixel += static_cast<float>(Between(0, 0.02));
      }
      scene.settings.window = static_cast<cone_window>(Below(5));
      scene.settings.cutoff = OneIn(2) ? 1 : Between(0.3, 1);
      scene.settings.axial_hann = OneIn(3) ? Between(0.3, 1) : 0;
      scene.settings.padding = OneIn(3) ? Between(0, 0.7) : 0;
      check(scene);
    }
  }

  std::mt19937 random_{0};
};

INSTANTIATE_ON_EACH_DEVICE(Properties);

double RelativeError(const Floats &actual, const Floats &expected) {
  double error = 0, size = 0;
  for (size_t k = 0; k < actual.size(); ++k) {
    error += std::pow(actual[k] - expected[k], 2);
    size += std::pow(expected[k], 2);
  }
  return std::sqrt(error / size);
}

TEST_P(Properties, AgreesWithTheReferenceInBothPrecisions) {
  ForEachJob(kJobs, [&](Scene &scene) {
    scene.settings.mask_field_of_view = OneIn(4);
    const Floats expected = scene.Reference();
    EXPECT_TRUE(Agree(scene.Reconstruct(), expected, kSingleTolerance));
    scene.settings.precision = CONE_PRECISION_MIXED;
    EXPECT_LT(RelativeError(scene.Reconstruct(), expected), kMixedTolerance);
  });
}

TEST_P(Properties, AnySplitEqualsTheWhole) {
  ForEachJob(kJobs, [&](Scene &scene) {
    const Floats whole = scene.Reconstruct();
    scene.settings.precision = CONE_PRECISION_MIXED;
    const Floats mixed = scene.Reconstruct();
    scene.settings.slab_slices = 1 + Below(6);
    scene.settings.batch_views = 1 + Below(12);
    EXPECT_LT(RelativeError(scene.Reconstruct(), mixed), kMixedTolerance);
    scene.settings.precision = CONE_PRECISION_SINGLE;
    EXPECT_TRUE(Agree(scene.Reconstruct(), whole, kSplitTolerance));
  });
}

TEST_P(Properties, IsLinear) {
  ForEachJob(kJobs / 4, [&](Scene &scene) {
    const FilterHandle filter = scene.Create();
    const Floats first = scene.pixels;
    Floats expected = scene.Update(filter.get());
    std::reverse(scene.pixels.begin(), scene.pixels.end());
    const auto mix = [](float a, float b) { return 3 * a - 0.5F * b; };
    const Floats second = scene.Update(filter.get());
    std::transform(expected.begin(), expected.end(), second.begin(), expected.begin(), mix);
    std::transform(first.begin(), first.end(), scene.pixels.begin(), scene.pixels.begin(), mix);
    EXPECT_TRUE(Agree(scene.Update(filter.get()), expected, kSplitTolerance));
  });
}

TEST_P(Properties, TheOrderOfViewsDoesNotMatter) {
  ForEachJob(kJobs / 4, [&](Scene &scene) {
    const Floats expected = scene.Reconstruct();
    Views views = ViewsOf(scene);
    const auto frame = [&](size_t view) {
      return scene.pixels.begin() + view * (scene.pixels.size() / views.size());
    };
    for (size_t k = 1; k < views.size(); ++k) {
      const size_t other = Below(k);
      std::swap(views[k], views[other]);
      std::swap_ranges(frame(k), frame(k + 1), frame(other));
    }
    SetViews(scene, views);
    EXPECT_TRUE(Agree(scene.Reconstruct(), expected, kSplitTolerance));
  });
}

TEST_P(Properties, ARegionEqualsThatPartOfTheWhole) {
  ForEachJob(kJobs / 4, [&](Scene &scene) {
    const Floats whole = scene.Reconstruct();
    cone_grid &grid = scene.scan.grid;
    const int skipped = 1 + Below(3);
    grid.size[2] -= skipped;
    for (int axis = 0; axis < 3; ++axis) {
      grid.origin[axis] += skipped * grid.spacing[2] * grid.direction[3 * axis + 2];
    }
    const Floats part(whole.begin() + skipped * grid.size[0] * grid.size[1], whole.end());
    EXPECT_TRUE(Agree(scene.Reconstruct(), part, kSplitTolerance));
  });
}

TEST_P(Properties, ScalingAllLengthsScalesTheValues) {
  ForEachJob(kJobs / 4, [&](Scene &scene) {
    Floats expected = scene.Reconstruct();
    const double factor = std::pow(10, Between(-4, 4));
    const auto scale = [&](auto &values, double by) {
      std::for_each(std::begin(values), std::end(values), [&](auto &value) { value *= by; });
    };
    Views views = ViewsOf(scene);
    for (cone_view_parameters &view : views) {
      view.source_to_isocentre *= factor;
      view.source_to_detector *= factor;
      scale(view.source_offset, factor);
      scale(view.projection_offset, factor);
    }
    SetViews(scene, views);
    scale(scene.scan.detector.spacing, factor);
    scale(scene.scan.detector.origin, factor);
    scale(scene.scan.grid.spacing, factor);
    scale(scene.scan.grid.origin, factor);
    scale(expected, 1 / factor);
    EXPECT_TRUE(Agree(scene.Reconstruct(), expected, kSplitTolerance));
  });
}

} // namespace
} // namespace conebeam::test
