// What the back ends share: the pool of threads, the transforms for set-up, and the limits of a
// container.
#include <atomic>
#include <cmath>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include <gtest/gtest.h>

#include "hal/base.h"
#include "hal/os/pool.h"
#include "hal/os/system.h"
#include "hal/spectrum.h"
#include "tests/support/test_data.h"

namespace conebeam::test {
namespace {

class Pool {
public:
  explicit Pool(int32_t threads) {
    EXPECT_EQ(cone_hal_pool_create(threads, nullptr, &pool_, nullptr), CONE_OK);
  }

  Pool(const Pool &) = delete;

  ~Pool() { cone_hal_pool_destroy(pool_); }

  template <typename Task>
  cone_status Run(int64_t count, int32_t workers, Task task, cone_error *error = nullptr) {
    const hal_task call = [](void *user, int64_t index, int32_t worker, cone_error *failure) {
      return (*static_cast<Task *>(user))(index, worker, failure);
    };
    cone_hal_pool_start(pool_, count, workers, call, &task);
    return cone_hal_pool_finish(pool_, error);
  }

private:
  hal_pool *pool_ = nullptr;
};

TEST(Pool, RunsEachIndexOnceAndNeverSharesAWorker) {
  for (const int32_t threads : {0, 1, 5}) {
    Pool pool(threads);
    for (int round = 0; round < 60; ++round) {
      const int32_t workers = 1 + round % 7;
      std::vector<int> runs(round);
      std::vector<std::atomic<int>> busy(cone_min(workers, cone_max(threads, 1)));
      const auto task = [&](int64_t index, int32_t worker, cone_error *) {
        EXPECT_EQ(busy.at(worker)++, 0);
        ++runs.at(index);
        std::this_thread::yield();
        --busy.at(worker);
        return CONE_OK;
      };
      EXPECT_EQ(pool.Run(round, workers, task), CONE_OK);
      EXPECT_EQ(runs, std::vector<int>(round, 1));
    }
  }
}

TEST(Pool, WithoutThreadsRunsOnTheCaller) {
  std::thread::id runner;
  Pool(0).Run(1, 1, [&](int64_t, int32_t, cone_error *) {
    runner = std::this_thread::get_id();
    return CONE_OK;
  });
  EXPECT_EQ(runner, std::this_thread::get_id());
}

TEST(Pool, ReportsTheLowestFailureThoughItComesLastAndThenRunsAgain) {
  Pool pool(2);
  std::atomic<int64_t> last{0};
  const auto task = [&](int64_t index, int32_t, cone_error *error) {
    if (index != 3) {
      last = index;
    }
    while (index == 3 && last < 6) {
      std::this_thread::yield();
    }
    return index == 3 || index >= 6
               ? cone_error_set(error, CONE_IO_ERROR, "task %d", static_cast<int>(index))
               : CONE_OK;
  };
  cone_error error{};
  EXPECT_EQ(pool.Run(1000, 2, task, &error), CONE_IO_ERROR);
  EXPECT_STREQ(error.message, "task 3");
  EXPECT_EQ(last, 6);
  EXPECT_EQ(pool.Run(3, 2, task), CONE_OK);
}

TEST(Pool, NamesAFailureThatLeftNoMessage) {
  cone_error error{};
  Pool(1).Run(1, 1, [](int64_t, int32_t, cone_error *) { return CONE_CANCELLED; }, &error);
  EXPECT_STREQ(error.message, cone_status_name(CONE_CANCELLED));
}

bool IsBlocked(int signal) {
  sigset_t blocked;
  pthread_sigmask(SIG_SETMASK, nullptr, &blocked);
  return sigismember(&blocked, signal) == 1;
}

TEST(Pool, LeavesSignalsToTheHostButNotFaults) {
  const bool before = IsBlocked(SIGTERM);
  Pool pool(1);
  EXPECT_EQ(IsBlocked(SIGTERM), before);
  const auto task = [](int64_t, int32_t, cone_error *) {
    return IsBlocked(SIGTERM) && IsBlocked(SIGINT) && !IsBlocked(SIGSEGV) ? CONE_OK
                                                                          : CONE_INVALID_STATE;
  };
  EXPECT_EQ(pool.Run(1, 1, task), CONE_OK);
}

TEST(Spectrum, EvenTransformIsTheDftForAnyLength) {
  for (const int64_t length : {1, 2, 3, 8, 17, 26, 45, 64, 77, 120}) {
    std::vector<double> values(length);
    for (int64_t k = 0; k < length; ++k) {
      values[k] = std::sin(static_cast<double>(1 + k * (length - k)));
    }
    std::vector<double> bins = values;
    ASSERT_EQ(cone_hal_even_transform(bins.data(), length, nullptr, nullptr), CONE_OK);
    for (int64_t bin = 0; bin < length; ++bin) {
      double sum = 0;
      for (int64_t k = 0; k < length; ++k) {
        sum += values[k] *
               std::cos(2 * CONE_PI * static_cast<double>(k * bin) / static_cast<double>(length));
      }
      EXPECT_NEAR(bins[bin], sum, 1e-11) << bin << " of " << length;
    }
  }
}

TEST(Spectrum, TapSpectrumTransformsBackToTheTaps) {
  const double taps[] = {3, -1, 0.5};
  for (const std::vector<double> &expected : {std::vector<double>{3, -1, 0.5, 0.5, -1},
                                              std::vector<double>{3, -1, 0.5, 0, 0, 0, 0.5, -1}}) {
    const auto length = static_cast<int64_t>(expected.size());
    std::vector<double> values(length, 9);
    ASSERT_EQ(cone_hal_tap_spectrum(taps, 3, values.data(), length, nullptr, nullptr), CONE_OK);
    ASSERT_EQ(cone_hal_even_transform(values.data(), length, nullptr, nullptr), CONE_OK);
    for (int64_t k = 0; k < length; ++k) {
      EXPECT_NEAR(values[k], expected[k], 1e-14);
    }
  }
}

TEST(Spectrum, SaysWhenThereIsNoMemory) {
  const cone_allocator none{nullptr, [](void *, size_t, size_t) -> void * { return nullptr; },
                            [](void *, void *) {}};
  double value = 1;
  EXPECT_EQ(cone_hal_even_transform(&value, 1, &none, nullptr), CONE_OUT_OF_MEMORY);
}

struct File {
  const char *path, *text;
};

struct Container {
  const char *name;
  const char *groups;      // proc/self/cgroup
  std::vector<File> files; // under sys/fs/cgroup
  int64_t processors, memory;
};

void Write(const std::filesystem::path &path, const char *text) {
  std::filesystem::create_directories(path.parent_path());
  std::ofstream(path) << text;
}

TEST(System, ReadsTheLimitsOfControlGroups) {
  const int64_t none = INT64_MAX;
  const Container containers[] = {
      {"no groups", "", {}, none, none},
      {"version 2 without limits",
       "0::/\n",
       {{"cpu.max", "max 100000\n"}, {"memory.max", "max\n"}, {"memory.current", "5\n"}},
       none,
       none},
      {"version 2, where cached files are free and a part of a processor counts",
       "0::/job\n",
       {{"job/cpu.max", "250000 100000\n"},
        {"job/memory.max", "1000\n"},
        {"job/memory.current", "700\n"},
        {"job/memory.stat", "anon 400\ninactive_file 200\nactive_file 100\n"}},
       3,
       600},
      {"the tightest of a group and those above it",
       "1:name=systemd:/other\n0::/a/b\n",
       {{"a/b/cpu.max", "800000 100000\n"},
        {"a/cpu.max", "200000 100000\n"},
        {"a/b/memory.max", "900\n"},
        {"memory.max", "500\n"}},
       2,
       500},
      {"a container that sees only its own group",
       "0::/host/path\n",
       {{"cpu.max", "50000 100000\n"}, {"memory.max", "64\n"}},
       1,
       64},
      {"already over its limit",
       "0::/\n",
       {{"memory.max", "100\n"}, {"memory.current", "150\n"}},
       none,
       0},
      {"version 1",
       "9:memory:/job\n4:cpu,cpuacct:/job\n",
       {{"cpu,cpuacct/job/cpu.cfs_quota_us", "400000\n"},
        {"cpu,cpuacct/job/cpu.cfs_period_us", "100000\n"},
        {"memory/job/memory.limit_in_bytes", "8589934592\n"},
        {"memory/job/memory.usage_in_bytes", "692\n"},
        {"memory/job/memory.stat",
         "active_file 1\ntotal_inactive_file 60\ntotal_active_file 40\n"}},
       4,
       8589934000},
      {"version 1 with cpu mounted apart, after controllers whose names begin alike",
       "3:cpuset:/other\n2:cpuacct:/other\n1:cpu:/job\n0::/\n",
       {{"cpu/job/cpu.cfs_quota_us", "300000\n"},
        {"cpu/job/cpu.cfs_period_us", "100000\n"},
        {"cpu/other/cpu.cfs_quota_us", "100000\n"},
        {"cpu/other/cpu.cfs_period_us", "100000\n"}},
       3,
       none},
      {"version 1 with its controllers in another order, and a limit above that is out of sight",
       "4:cpuacct,cpu:/docker/a\n5:hugetlb,memory:/docker/a\n",
       {{"cpu/cpu.cfs_quota_us", "200000\n"},
        {"cpu/cpu.cfs_period_us", "100000\n"},
        {"memory/memory.limit_in_bytes", "9223372036854771712\n"},
        {"memory/memory.stat", "hierarchical_memory_limit 700\n"}},
       2,
       700},
      {"memory.high alone",
       "0::/job\n",
       {{"job/memory.max", "max\n"}, {"job/memory.high", "800\n"}, {"job/memory.current", "50\n"}},
       none,
       750},
      {"memory.high above memory.max, in version 2 beside version 1",
       "1:cpu:/\n0::/a:b\n",
       {{"unified/a:b/memory.max", "300\n"}, {"unified/a:b/memory.high", "800\n"}},
       none,
       300},
      {"version 1 without a quota",
       "4:cpu,cpuacct:/\n",
       {{"cpu,cpuacct/cpu.cfs_quota_us", "-1\n"}, {"cpu,cpuacct/cpu.cfs_period_us", "100000\n"}},
       none,
       none},
      {"files that make no sense",
       "0::/\n",
       {{"cpu.max", "100000 0\n"}, {"memory.max", ""}},
       none,
       none},
  };
  for (const Container &container : containers) {
    const std::filesystem::path root = MakeScratchFolder();
    Write(root / "proc/self/cgroup", container.groups);
    for (const File &file : container.files) {
      Write(root / "sys/fs/cgroup" / file.path, file.text);
    }
    EXPECT_EQ(cone_hal_group_processors(root.c_str()), container.processors) << container.name;
    EXPECT_EQ(cone_hal_group_free_memory(root.c_str()), container.memory) << container.name;
  }
}

TEST(System, FindsAnNvidiaGpuOnTheBus) {
  const std::filesystem::path root = MakeScratchFolder();
  const auto add = [&](const char *address, const char *vendor, const char *kind) {
    Write(root / "sys/bus/pci/devices" / address / "vendor", vendor);
    Write(root / "sys/bus/pci/devices" / address / "class", kind);
    return cone_hal_has_nvidia_card(root.c_str());
  };
  EXPECT_FALSE(cone_hal_has_nvidia_card(root.c_str()));
  EXPECT_FALSE(add("0000:00:02.0", "0x8086\n", "0x030000\n")) << "Intel's graphics";
  EXPECT_FALSE(add("0000:01:00.1", "0x10de\n", "0x040300\n")) << "NVIDIA's audio";
  EXPECT_TRUE(add("0000:02:00.0", "0x10de\n", "0x030200\n"));
}

TEST(System, OffersAtLeastOneProcessorAndSomeMemory) {
  EXPECT_GE(cone_hal_processors(), 1);
  EXPECT_LE(cone_hal_processors(), cone_hal_group_processors(""));
  EXPECT_GT(cone_hal_free_memory(), 0);
}

} // namespace
} // namespace conebeam::test
