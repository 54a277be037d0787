// A solver's life cycle and promises. tests/python/methods_test.py checks what the methods compute.
#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>
#include <random>
#include <utility>

#include "recon/solvers/subsets.h"
#include "tests/solvers/fixture.h"

namespace conebeam::test {
namespace {

INSTANTIATE_TEST_SUITE_P(On, Solver, testing::Values(CONE_HARDWARE_CPU, CONE_HARDWARE_CUDA),
                         [](const auto &each) { return each.index ? "Cuda" : "Cpu"; });

TEST_P(Solver, EveryMethodAgreesWithItsRunOnTheReferenceProjector) {
  for (const cone_algorithm algorithm : kAlgorithms) {
    for (const bool everything : {false, true}) {
      SCOPED_TRACE(2 * algorithm + everything);
      Job job(GetParam(), algorithm), reference(CONE_HARDWARE_REFERENCE, algorithm);
      if (everything) {
        job.UseEverything();
        reference.UseEverything();
      }
      EXPECT_TRUE(Agree(job.Solve(), reference.Solve(), kSingleTolerance));
      const cone_solver_report report = job.Report();
      ASSERT_EQ(report.passes, 3);
      EXPECT_EQ(report.memory, gpu_ ? CONE_MEMORY_CUDA : CONE_MEMORY_HOST);
      EXPECT_NEAR(report.history[2].residual, reference.Report().history[2].residual, 1e-4);
      EXPECT_NEAR(report.history[2].change, reference.Report().history[2].change, 1e-4);
      job.settings.precision = CONE_PRECISION_MIXED;
      EXPECT_TRUE(!gpu_ || Agree(job.Solve(), reference.volume, 5e-3));
    }
  }
}

// Planes of several pieces, and enough of them for several tasks.
TEST_P(Solver, GivesTheSameBitsOnEveryRunAndAnyThreads) {
  Scan scan = SmallScan();
  scan.views = 4;
  scan.grid = cone_grid_centred(71, 63, 19, 0.8);
  for (const cone_algorithm algorithm : {CONE_ALGORITHM_CG, CONE_ALGORITHM_TV}) {
    Job job(GetParam(), algorithm, scan);
    job.settings.grow = 0;
    job.settings.passes = 2;
    const Floats first = job.Solve();
    EXPECT_EQ(job.TryUpdate(), "");
    EXPECT_TRUE(job.volume == first);
    job.settings.threads = 1;
    EXPECT_TRUE(job.Solve() == first);
    job.settings.hardware = CONE_HARDWARE_CPU;
    EXPECT_TRUE(!gpu_ || Agree(first, job.Solve(), kSingleTolerance));
  }
}

TEST_P(Solver, TakesArraysWhereTheyLieWithAnyStrides) {
  Job job(GetParam(), CONE_ALGORITHM_TV);
  job.UseEverything();
  job.settings.water = kSphereDensity;
  job.settings.mask_field_of_view = 1;
  const Floats expected = job.Solve();

  const DeviceHandle cpu = Open(cone_hal_cpu, OptionsFor(0));
  hal_device *device = gpu_ ? gpu_ : cpu.get();
  const auto backwards = [&](cone_image image, const DeviceArray &array, size_t count) {
    image.data = array.Data() + count - 1;
    image.memory = device->backend->memory;
    std::transform(image.stride, image.stride + 3, image.stride, std::negate<>());
    return image;
  };
  const auto reversed = [](const Floats &values) { return Floats(values.rbegin(), values.rend()); };
  const DeviceArray pixels(device, reversed(job.scene.pixels)),
      weights(device, reversed(job.weights));
  const DeviceArray mask(device, reversed(job.mask)), voxels(device, reversed(job.start));
  const cone_image projections = backwards(job.scene.projections, pixels, job.weights.size());
  job.weights_image = backwards(job.weights_image, weights, job.weights.size());
  job.mask_image = backwards(job.mask_image, mask, job.mask.size());
  job.start_image = backwards(job.start_image, voxels, job.mask.size());
  ASSERT_CONE_OK(
      cone_solver_update(job.solver.get(), &projections, &job.inputs, &job.start_image, &error));
  EXPECT_TRUE(reversed(voxels.Download()) == expected);
}

TEST_P(Solver, RunsFromASourceIntoASinkAndPassesOnTheirFailures) {
  Job job(GetParam(), CONE_ALGORITHM_SART);
  const Floats expected = job.Solve();

  struct Ends {
    const Job *job;
    int64_t failing_view = -1;
    Floats voxels;
    int slabs = 0;
  } ends{&job};

  const cone_source source = {
      sizeof source, &ends, CONE_FLOAT32, 1,
      [](void *user, const cone_region *region, void *pixels, cone_error *error) {
        const Ends &my = *static_cast<Ends *>(user);
        std::memcpy(pixels, my.job->scene.Frame(region->first[2]).data,
                    region->size[0] * region->size[1] * sizeof(float));
        return region->first[2] == my.failing_view ? cone_error_set(error, CONE_IO_ERROR, "no view")
                                                   : CONE_OK;
      }};
  const cone_sink sink = {sizeof sink,
                          &ends,
                          1,
                          [](void *user, const cone_region *part, const float *from, cone_error *) {
                            Floats &to = static_cast<Ends *>(user)->voxels;
                            to.insert(to.end(), from,
                                      from + part->size[0] * part->size[1] * part->size[2]);
                            return CONE_OK;
                          },
                          nullptr,
                          [](void *user, int64_t, cone_error *) {
                            ++static_cast<Ends *>(user)->slabs;
                            return CONE_OK;
                          }};
  ends.failing_view = 5;
  cone_error failure;
  EXPECT_TRUE(
      Says(Outcome(cone_solver_run(job.solver.get(), &source, nullptr, &sink, &failure), failure),
           "no view"));
  ends.failing_view = -1;
  ASSERT_CONE_OK(cone_solver_run(job.solver.get(), &source, nullptr, &sink, &error));
  EXPECT_TRUE(ends.voxels == expected);
  EXPECT_EQ(ends.slabs, 1);
}

TEST_P(Solver, KeepsToItsBudgetsAndAllocatesNothingInARun) {
  Scan scan = SmallScan();
  scan.views = 6;
  scan.grid = cone_grid_centred(60, 64, 60, 1);
  Lender host, device(gpu_);
  Job job(GetParam(), CONE_ALGORITHM_SART, scan);
  job.settings.grow = 0;
  job.settings.passes = 1;
  const Floats expected = job.Solve();
  const int64_t volume = static_cast<int64_t>(expected.size() * sizeof(float));

  // The job's four volumes do not fit on the GPU, and the host has no room for more divisors.
  job.settings.device_memory = 3 * volume;
  job.settings.host_memory = 9 * volume;
  job.settings.allocator = host.Allocator();
  job.settings.device_allocator = gpu_ ? device.Allocator() : cone_allocator{};
  ASSERT_EQ(job.TryCreate(), "");
  const int64_t calls = host.calls + device.calls;
  EXPECT_EQ(job.TryUpdate(), "");
  EXPECT_EQ(host.calls + device.calls, calls);
  EXPECT_TRUE(Agree(job.volume, expected, kSplitTolerance));
  const cone_solver_report report = job.Report();
  EXPECT_EQ(report.hardware, GetParam());
  EXPECT_EQ(report.memory, CONE_MEMORY_HOST);
  EXPECT_LE(host.peak, report.host_memory);
  EXPECT_LE(device.peak, report.device_memory);
  EXPECT_LE(report.host_memory, job.settings.host_memory);
  EXPECT_LE(report.device_memory, job.settings.device_memory);

  cone_solver_report plan;
  ASSERT_CONE_OK(cone_solver_plan(job.scene.geometry.get(), &scan.detector, &scan.grid,
                                  &job.settings, &plan, &error));
  EXPECT_EQ(plan.host_memory, report.host_memory);
  EXPECT_EQ(plan.device_memory, report.device_memory);
  if (gpu_) {
    const DeviceArray voxels(gpu_, job.scene.BlankVolume());
    const cone_image image = OnDevice(job.scene.VolumeImage(nullptr), voxels.Data());
    ASSERT_CONE_OK(
        cone_solver_update(job.solver.get(), &job.scene.projections, nullptr, &image, &error));
    EXPECT_TRUE(voxels.Download() == job.volume);
  }

  job.settings.host_memory = 3 * volume;
  EXPECT_TRUE(Says(job.TryCreate(), "out of memory: the solver needs"));
  EXPECT_EQ(host.bytes + device.bytes, 0);
}

// Makes each allocation fail in turn, and returns how often the solver was made all the same.
int FailEachAllocation(Job &job, Lender &lender, const std::string &words) {
  int survived = 0;
  job.settings.weighting = CONE_WEIGHTING_COUNTS;
  for (int64_t failing = 1;; ++failing) {
    lender.fail_at = failing;
    lender.refused = false;
    const std::string outcome = job.TryCreate();
    EXPECT_TRUE(job.solver || Says(outcome, words)) << failing << ' ' << outcome;
    survived += lender.refused && job.solver && job.Report().memory == CONE_MEMORY_HOST;
    job.solver.reset();
    EXPECT_EQ(lender.bytes, 0) << failing;
    if (!lender.refused) {
      EXPECT_EQ(outcome, "");
      EXPECT_GT(failing, 10);
      return survived;
    }
  }
}

// A GPU that runs out of memory sends the arrays to the host.
TEST_P(Solver, AFailedAllocationLeavesNothingBehind) {
  Lender host, device(gpu_);
  Job job(GetParam(), CONE_ALGORITHM_TV);
  job.settings.allocator = host.Allocator();
  EXPECT_EQ(FailEachAllocation(job, host, "out of memory: "), 0);
  if (gpu_) {
    job.settings.allocator = {};
    job.settings.device_allocator = device.Allocator();
    EXPECT_GT(FailEachAllocation(job, device, "out of device memory: "), 8);
  }
}

TEST_P(Solver, ReportsRisingProgressAndCanBeCancelledAtAnyPoint) {
  Job job(GetParam(), CONE_ALGORITHM_TV);

  struct Listener {
    Job *job;
    std::vector<double> heard;
    size_t cancel_at = 0;
  } listener{&job};

  job.settings.progress = {&listener, [](void *user, double fraction) {
                             Listener &my = *static_cast<Listener *>(user);
                             my.heard.push_back(fraction);
                             const bool cancels = my.heard.size() == my.cancel_at;
                             if (cancels && my.cancel_at % 2) {
                               cone_solver_cancel(my.job->solver.get());
                             }
                             return int{cancels && my.cancel_at % 2 == 0};
                           }};
  const Floats expected = job.Solve();
  const std::vector<double> heard = listener.heard;
  EXPECT_TRUE(std::is_sorted(heard.begin(), heard.end()));
  EXPECT_NEAR(heard[heard.size() - 2], 1, 1e-9);
  EXPECT_EQ(heard.back(), 1);
  for (listener.cancel_at = 1; listener.cancel_at + 3 < heard.size(); listener.cancel_at += 7) {
    listener.heard.clear();
    EXPECT_TRUE(Says(job.TryUpdate(), "cancelled")) << listener.cancel_at;
  }
  listener.cancel_at = 0;
  EXPECT_EQ(job.TryUpdate(), "");
  EXPECT_TRUE(job.volume == expected);
}

// A saved state, and the observer that takes it after the second pass.
struct State {
  static cone_status Write(void *user, const void *bytes, size_t size, cone_error *) {
    static_cast<State *>(user)->bytes.append(static_cast<const char *>(bytes), size);
    return CONE_OK;
  }

  static cone_status Read(void *user, void *bytes, size_t size, cone_error *error) {
    State &my = *static_cast<State *>(user);
    my.position += size;
    return my.bytes.copy(static_cast<char *>(bytes), size, my.position - size) == size
               ? CONE_OK
               : cone_error_set(error, CONE_IO_ERROR, "the state is cut short");
  }

  static cone_status Passed(void *user, const cone_pass *pass, int32_t *, cone_error *error) {
    const cone_state_writer writer = {user, Write};
    Job &job = *static_cast<State *>(user)->job;
    return pass->number == 2 ? cone_solver_save(job.solver.get(), &writer, error) : CONE_OK;
  }

  std::string Resume() {
    position = 0;
    job->inputs.resume = {this, Read};
    return job->TrySolve();
  }

  Job *job;
  std::string bytes;
  size_t position = 0;
};

TEST_P(Solver, ResumesToTheSameBitsAndOnlyItsOwnJob) {
  for (const cone_algorithm algorithm : kAlgorithms) {
    SCOPED_TRACE(algorithm);
    Job job(GetParam(), algorithm);
    job.UseEverything();
    State state{&job};
    job.settings.passes = 4;
    job.settings.observer = {&state, State::Passed};
    const Floats expected = job.Solve();
    const cone_pass last = job.Report().history[3];
    EXPECT_EQ(state.bytes.size(), job.Report().state_size - 2 * sizeof(cone_pass));
    ASSERT_EQ(state.Resume(), "");
    EXPECT_TRUE(job.volume == expected);
    EXPECT_EQ(job.Report().resumed_passes, 2);
    EXPECT_EQ(job.Report().history[3].residual, last.residual);
    EXPECT_EQ(job.Report().history[3].change, last.change);

    for (float *value : {&job.scene.pixels[job.weights.size() / 2], &job.mask[99]}) {
      const float old = std::exchange(*value, 0.125F);
      EXPECT_TRUE(Says(state.Resume(), "invalid state: the saved state is another job's"));
      *value = old;
    }
    state.bytes[state.bytes.size() / 2] ^= 1;
    EXPECT_TRUE(Says(state.Resume(), "invalid state: the saved state is damaged"));
    job.settings.passes = 1;
    EXPECT_TRUE(Says(state.Resume(), "holds 2 passes"));
    const cone_state_writer writer = {&state, State::Write};
    EXPECT_EQ(cone_solver_save(job.solver.get(), &writer, nullptr), CONE_INVALID_STATE);
  }
}

TEST_P(Solver, DivergenceIsAnErrorThatSaysSo) {
  for (const cone_algorithm algorithm : {CONE_ALGORITHM_SART, CONE_ALGORITHM_SIRT}) {
    for (const double relaxation : {2.5, 50.0, 1e30}) {
      for (const int positivity : {0, 1}) {
        Job job(GetParam(), algorithm);
        job.settings.passes = 10;
        job.settings.relaxation = relaxation;
        job.settings.positivity = positivity;
        const std::string outcome = job.TrySolve();
        EXPECT_TRUE(Says(outcome, " diverged in pass ")) << relaxation << ' ' << positivity;
        EXPECT_TRUE(Says(outcome, "lower `relaxation`"));
      }
    }
  }
}

TEST_P(Solver, AScanOfNothingGivesNothing) {
  for (const cone_algorithm algorithm : kAlgorithms) {
    Job job(GetParam(), algorithm);
    std::fill(job.scene.pixels.begin(), job.scene.pixels.end(), 0.0F);
    const Floats volume = job.Solve();
    EXPECT_TRUE(volume == Floats(volume.size(), 0)) << algorithm;
  }
}

TEST(SolverInput, WhatIsWrongIsNamed) {
  const std::pair<const char *, void (*)(Job &)> cases[] = {
      {"`algorithm` is 9", [](Job &j) { std::memset(&j.settings.algorithm, 9, 1); }},
      {"`passes` is -1", [](Job &j) { j.settings.passes = -1; }},
      {"`strength` is nan", [](Job &j) { j.settings.strength = NAN; }},
      {"`tolerance` is 1", [](Job &j) { j.settings.tolerance = 1; }},
      {"0 if `subsets` is given", [](Job &j) { j.settings.subset_views = 2; }},
      {"`backprojector` is 0", [](Job &j) { j.settings.backprojector = CONE_OPERATOR_FORWARD; }},
      {"unsupported: TV does not have `gamma`", [](Job &j) { j.settings.gamma = 1; }},
      {"CG does not have `positivity`", [](Job &j) { j.settings.algorithm = CONE_ALGORITHM_CG; }},
      {"number of threads", [](Job &j) { j.settings.threads = -1; }},
      {"cone_solver_settings", [](Job &j) { j.settings.struct_size = 8; }},
      {"cone_solver_inputs", [](Job &j) { j.inputs.struct_size = 0; }},
      {"geometry", [](Job &j) { j.scene.geometry.reset(); }},
      {"no ray", [](Job &j) { j.scene.scan.grid.origin[1] = 1e3; }},
      {"turn `grow` off", [](Job &j) { j.scene.scan.grid = cone_grid_centred(13, 5, 11, 1e-4); }},
      {"to which `grow` extends", [](Job &j) { j.settings.host_memory = 9999; }},
      {"the projections", [](Job &j) { --j.scene.projections.size[2]; }},
      {"solver runs on the CPU", [](Job &j) { j.mask_image.memory = CONE_MEMORY_CUDA; }},
      {"the mask is NULL", [](Job &j) { j.inputs.mask = nullptr; }},
      {"`start` does not ask for it", [](Job &j) { j.settings.start = CONE_START_AUTO; }},
      {"voxel (1, 1, 0) of `mask` is 255", [](Job &j) { j.mask[14] = 255; }},
      {"of the starting volume is inf", [](Job &j) { j.start[3] = INFINITY; }},
      {"pixel (1, 0) of view 1 of `weights` is -1", [](Job &j) { j.weights[17 * 15 + 1] = -1; }},
      {"every ray has a weight of 0", [](Job &j) { j.weights.assign(j.weights.size(), 0); }}};
  for (const auto &[words, spoil] : cases) {
    Job job(CONE_HARDWARE_CPU, CONE_ALGORITHM_TV);
    job.UseEverything();
    spoil(job);
    EXPECT_TRUE(Says(job.TrySolve(), words));
  }
  EXPECT_EQ(cone_solver_update(nullptr, nullptr, nullptr, nullptr, nullptr), CONE_INVALID_ARGUMENT);
  EXPECT_EQ(cone_solver_run(nullptr, nullptr, nullptr, nullptr, nullptr), CONE_INVALID_ARGUMENT);
  EXPECT_EQ(cone_solver_save(nullptr, nullptr, nullptr), CONE_INVALID_ARGUMENT);
  cone_solver_cancel(nullptr);
  cone_solver_destroy(nullptr);
}

TEST(SolverInput, APixelThatIsNoNumberIsMendedAndCounted) {
  Job job(CONE_HARDWARE_CPU, CONE_ALGORITHM_CG);
  const Floats expected = job.Solve();
  job.scene.pixels[job.scene.pixels.size() / 2] = NAN;
  EXPECT_TRUE(Agree(job.Solve(), expected, 0.02));
  EXPECT_EQ(job.Report().replaced_pixels, 1);
}

// 46,341 views are the fewest for which libstdc++ draws once for each.
TEST(SolverSubsets, AreShuffledAsLibstdcxxShuffles) {
  for (const int count : {1, 2, 3, 40, 361, 46340, 46341, 100000}) {
    std::vector<int64_t> ours(count);
    std::iota(ours.begin(), ours.end(), 0);
    std::vector<int64_t> theirs = ours;
    cone_shuffle_as_rtk(ours.data(), count);
    // NOLINTNEXTLINE(bugprone-random-generator-seed): RTK does not seed it
    std::shuffle(theirs.begin(), theirs.end(), std::default_random_engine());
    EXPECT_TRUE(ours == theirs) << count;
  }
}

} // namespace
} // namespace conebeam::test
