// A small job for a solver, on the CPU and on a GPU if there is one.
#ifndef TESTS_SOLVERS_FIXTURE_H
#define TESTS_SOLVERS_FIXTURE_H

#include <cmath>
#include <string>

#include "tests/support/scene.h"

namespace conebeam::test {

using SolverHandle = std::unique_ptr<cone_solver, void (*)(cone_solver *)>;

constexpr cone_algorithm kAlgorithms[] = {CONE_ALGORITHM_SART, CONE_ALGORITHM_SIRT,
                                          CONE_ALGORITHM_CG, CONE_ALGORITHM_TV};

inline Scan SmallScan() {
  return {{200, 400},
          9,
          6.283185307179586,
          cone_detector_centred(17, 15, 7, 7),
          cone_grid_centred(13, 5, 11, 4)};
}

// "status: message" of a call, or "".
inline std::string Outcome(cone_status status, const cone_error &error) {
  return status == CONE_OK ? "" : std::string(cone_status_name(status)) + ": " + error.message;
}

class Job {
public:
  Job(cone_hardware hardware, cone_algorithm algorithm, const Scan &scan = SmallScan())
      : scene(hardware, scan) {
    cone_solver_default_settings(&settings, algorithm);
    settings.hardware = hardware;
    settings.precision = CONE_PRECISION_SINGLE;
    settings.threads = 2;
    settings.passes = 3;
    settings.subsets = algorithm == CONE_ALGORITHM_SART || algorithm == CONE_ALGORITHM_TV ? 2 : 0;
  }

  Job(const Job &) = delete;

  // Gives the job uneven weights, a mask and a start, and the penalties that CG has.
  void UseEverything() {
    weights = Pattern(scene.pixels.size(), 0.5, 1.5);
    mask = Pattern(scene.BlankVolume().size(), 0.7, 1);
    start = Pattern(mask.size(), 0, kSphereDensity);
    weights_image = scene.projections;
    weights_image.data = weights.data();
    mask_image = scene.VolumeImage(mask.data());
    start_image = scene.VolumeImage(start.data());
    inputs = {sizeof inputs, &weights_image, &mask_image, &start_image};
    settings.weighting = CONE_WEIGHTING_GIVEN;
    settings.masked = 1;
    settings.start = CONE_START_GIVEN;
    settings.gamma = settings.tikhonov = settings.algorithm == CONE_ALGORITHM_CG ? 30 : 0;
  }

  std::string TryCreate() {
    solver.reset();
    cone_solver *made = nullptr;
    cone_error error{};
    const cone_status status = cone_solver_create(scene.geometry.get(), &scene.scan.detector,
                                                  &scene.scan.grid, &settings, &made, &error);
    solver.reset(made);
    return Outcome(status, error);
  }

  std::string TryUpdate() {
    volume = scene.BlankVolume();
    const cone_image image = scene.VolumeImage(volume.data());
    cone_error error{};
    return Outcome(cone_solver_update(solver.get(), &scene.projections, &inputs, &image, &error),
                   error);
  }

  std::string TrySolve() {
    const std::string refusal = TryCreate();
    return refusal.empty() ? TryUpdate() : refusal;
  }

  Floats Solve() {
    EXPECT_EQ(TrySolve(), "");
    return volume;
  }

  cone_solver_report Report() const {
    cone_solver_report report{};
    EXPECT_EQ(cone_solver_get_report(solver.get(), &report, nullptr), CONE_OK);
    return report;
  }

  Scene scene;
  cone_solver_settings settings;
  cone_solver_inputs inputs{sizeof inputs};
  Floats weights, mask, start, volume;
  cone_image weights_image{}, mask_image{}, start_image{};
  SolverHandle solver{nullptr, cone_solver_destroy};

private:
  static Floats Pattern(size_t count, double least, double greatest) {
    Floats values(count);
    for (size_t k = 0; k < count; ++k) {
      values[k] = static_cast<float>(least + (greatest - least) * static_cast<double>(k % 7) / 6);
    }
    return values;
  }
};

inline testing::AssertionResult Says(const std::string &outcome, const std::string &words) {
  return outcome.find(words) != std::string::npos
             ? testing::AssertionSuccess()
             : testing::AssertionFailure() << '"' << outcome << "\" lacks \"" << words << '"';
}

class Solver : public testing::TestWithParam<cone_hardware> {
protected:
  void SetUp() override {
    if (GetParam() != CONE_HARDWARE_CUDA) {
      return;
    }
    cone_error error;
    if (cone_device_check(CONE_DEVICE_AUTO, nullptr, &error) != CONE_OK) {
      CONE_SKIP_GPU_TEST(error.message);
    }
    // An open device keeps its context alive from one solver to the next.
    static hal_device *const kept = Open(cone_hal_cuda, OptionsFor(CONE_DEVICE_AUTO)).release();
    gpu_ = kept;
  }

  hal_device *gpu_ = nullptr;
};

} // namespace conebeam::test

#endif
