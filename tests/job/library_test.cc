// libconebeam_io as a host application sees it.
#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "conebeam/io/io.h"
#include "tests/support/program.h"
#include "tests/support/test_data.h"

namespace conebeam::test {
namespace {

using testing::Contains;
using testing::Each;
using testing::HasSubstr;
using testing::Pair;

constexpr int64_t kSide = 12, kViews = 60;

class Library : public testing::Test {
protected:
  void SetUp() override {
    host_ = {sizeof host_, {this, Allocate, Release}, {this, Log}, this, Show, IsCancelled};
    cone_view_parameters view = {200, 400};
    cone_geometry *geometry = nullptr;
    ASSERT_EQ(cone_geometry_circular(&view, kViews, 2 * M_PI, &geometry, &error_), CONE_OK);
    ASSERT_EQ(cone_geometry_write_rtk_xml((folder_ + "/g.xml").c_str(), geometry, &error_),
              CONE_OK);
    cone_geometry_destroy(geometry);
    ASSERT_EQ(cone_options_create(nullptr, &options_, &error_), CONE_OK);
    Set({{"geometry", folder_ + "/g.xml"},
         {"output", folder_ + "/p.mha"},
         {"size", "32,12"},
         {"spacing", "4"}});
    const double centres[2][3] = {{0, 0, 0}, {9, 2, 4}}, axes[2][3] = {{22, 30, 18}, {5, 5, 5}};
    const cone_ellipsoid shapes[] = {cone_ellipsoid_upright(centres[0], axes[0], 0.02),
                                     cone_ellipsoid_upright(centres[1], axes[1], 0.02)};
    ASSERT_EQ(cone_phantom_write(shapes, 2, options_, nullptr, &error_), CONE_OK) << error_.message;
    Set({{"path", folder_},
         {"regexp", "p.mha"},
         {"size", std::to_string(kSide)},
         {"hardware", "cpu"},
         {"rings", "1"},
         {"threads", "2"},
         {"output", folder_ + "/v.nii"}});
  }

  void TearDown() override { cone_options_destroy(options_); }

  void Set(const std::map<std::string, std::string> &settings) {
    for (const auto &[name, text] : settings) {
      ASSERT_EQ(cone_options_set(options_, name.c_str(), text.c_str(), &error_), CONE_OK) << name;
    }
  }

  cone_status Run(const cone_job_settings *settings, cone_error *error) {
    cone_scan *scan = nullptr;
    cone_job *job = nullptr;
    cone_status status = cone_scan_open(nullptr, options_, &host_, &scan, error);
    status = status == CONE_OK ? cone_job_create(scan, settings, &job, error) : status;
    status = status == CONE_OK ? cone_job_run(job, error) : status;
    report_ = status == CONE_OK ? cone_job_report(job) : "";
    if (job) {
      EXPECT_EQ(cone_job_run(job, nullptr), CONE_INVALID_STATE);
    }
    cone_job_destroy(job);
    cone_scan_close(scan);
    return status;
  }

  static void *Allocate(void *user, size_t size, size_t alignment) {
    auto *self = static_cast<Library *>(user);
    if (self->allocations_++ == self->failing_) {
      return nullptr;
    }
    ++self->held_;
    return std::aligned_alloc(alignment, (size / alignment + 1) * alignment);
  }

  static void Release(void *user, void *memory) {
    --static_cast<Library *>(user)->held_;
    std::free(memory);
  }

  static void Log(void *user, cone_log_level level, const char *message) {
    if (level == CONE_LOG_WARNING) {
      static_cast<Library *>(user)->warnings_.emplace_back(message);
    }
  }

  static void Show(void *user, const char *stage, double fraction) {
    auto *self = static_cast<Library *>(user);
    self->stages_[stage] = fraction;
    self->is_cancelled_ = self->is_cancelled_ || self->stop_at_ == stage;
  }

  static int IsCancelled(void *user) { return static_cast<Library *>(user)->is_cancelled_; }

  std::string folder_ = MakeScratchFolder(), report_, stop_at_;
  cone_options *options_ = nullptr;
  cone_host host_ = {};
  cone_error error_ = {};
  std::atomic<int> allocations_ = 0, held_ = 0, failing_ = -1;
  std::atomic<bool> is_cancelled_ = false;
  std::vector<std::string> warnings_;
  std::map<std::string, double> stages_;
};

TEST_F(Library, AnArrayGetsTheVoxelsOfTheFileAndNothingIsPrinted) {
  testing::internal::CaptureStdout();
  testing::internal::CaptureStderr();
  EXPECT_EQ(Run(nullptr, &error_), CONE_OK) << error_.message;
  EXPECT_EQ(testing::internal::GetCapturedStderr() + testing::internal::GetCapturedStdout(), "");
  EXPECT_EQ(report_, ReadFile(folder_ + "/v.nii.json"));
  EXPECT_THAT(stages_, Contains(Pair("reconstructing", 1)));
  EXPECT_THAT(stages_, Each(Pair(testing::_, 1)));
  EXPECT_THAT(warnings_, testing::IsEmpty());

  std::string voxels(kSide * kSide * kSide * sizeof(float), '\0');
  const cone_image volume = cone_image_packed(voxels.data(), CONE_FLOAT32, kSide, kSide, kSide);
  const cone_job_settings settings = {sizeof settings, &volume};
  EXPECT_EQ(Run(&settings, &error_), CONE_INVALID_ARGUMENT);
  EXPECT_THAT(error_.message, HasSubstr("`output`"));
  cone_options_set(options_, "output", nullptr, nullptr);
  ASSERT_EQ(Run(&settings, &error_), CONE_OK) << error_.message;
  EXPECT_THAT(ReadFile(folder_ + "/v.nii"), testing::EndsWith(voxels));
}

TEST_F(Library, EachFailedAllocationIsReportedAndLeaksNothing) {
  ASSERT_EQ(Run(nullptr, &error_), CONE_OK) << error_.message;
  const int count = allocations_;
  ASSERT_GT(count, 10);
  std::filesystem::remove(folder_ + "/v.nii");
  int failures = 0;
  for (failing_ = 0; failing_ < count; failing_ += 1 + failing_ / 16) {
    allocations_ = 0;
    const cone_status status = Run(nullptr, failing_ % 2 ? &error_ : nullptr);
    failures += status != CONE_OK;
    EXPECT_THAT(status, testing::AnyOf(CONE_OK, CONE_OUT_OF_MEMORY)) << error_.message;
    EXPECT_EQ(std::filesystem::remove(folder_ + "/v.nii"), status == CONE_OK);
    ASSERT_EQ(held_, 0) << failing_;
  }
  EXPECT_GT(failures, 10);
}

TEST_F(Library, EachStageCanBeCancelled) {
  for (const char *stage : {"checking the scan", "mapping rings", "reconstructing"}) {
    stop_at_ = stage;
    is_cancelled_ = false;
    EXPECT_EQ(Run(nullptr, &error_), CONE_CANCELLED) << stage;
    EXPECT_FALSE(std::filesystem::exists(folder_ + "/v.nii"));
    EXPECT_EQ(held_, 0);
  }
}

TEST_F(Library, MessagesNameSettingsAndNotFlags) {
  EXPECT_EQ(cone_options_set(options_, "axis_offset", "x", &error_), CONE_INVALID_ARGUMENT);
  EXPECT_STREQ(error_.message, "`axis_offset`: 'x' is not a finite number");
  EXPECT_EQ(cone_options_set(options_, "axis-offset", "1", nullptr), CONE_INVALID_ARGUMENT);
  Set({{"lowercrop", "9,0"}, {"uppercrop", "9,0"}});
  ASSERT_EQ(Run(nullptr, &error_), CONE_OK) << error_.message;
  Set({{"lowercrop", "8,0"}, {"uppercrop", "8,0"}, {"strict", "1"}});
  EXPECT_EQ(Run(nullptr, &error_), CONE_INVALID_ARGUMENT);
  EXPECT_THAT(error_.message, HasSubstr("`pad`"));
}

TEST_F(Library, TheCoreChecksWhatAScanHandsOut) {
  cone_scan *scan = nullptr;
  ASSERT_EQ(cone_scan_open(nullptr, options_, &host_, &scan, &error_), CONE_OK);
  cone_source source = *cone_scan_source(scan);
  source.user = const_cast<cone_source *>(cone_scan_source(scan));
  source.read = [](void *user, const cone_region *region, void *pixels, cone_error *error) {
    const auto *inner = static_cast<const cone_source *>(user);
    const cone_status status = inner->read(inner->user, region, pixels, error);
    if (region->first[2] == 7) {
      std::fill_n(static_cast<float *>(pixels), region->size[0] * region->size[1], 9.F);
    }
    return status;
  };
  std::vector<uint8_t> faults(kViews, UINT8_MAX), expected(kViews, CONE_VIEW_SOUND);
  expected[7] = CONE_VIEW_BLOCKED;
  cone_check_result result = {sizeof result, faults.data()};
  ASSERT_EQ(cone_check_scan(cone_scan_geometry(scan), cone_scan_detector(scan), &source,
                            cone_scan_fdk_settings(scan), &result, &error_),
            CONE_OK);
  EXPECT_EQ(faults, expected);
  EXPECT_EQ(result.faulty_views, 1);
  ASSERT_EQ(result.warnings, 1);
  char code[CONE_FINDING_CODE_SIZE];
  ASSERT_TRUE(cone_finding_code(warnings_.at(0).c_str(), code));
  EXPECT_STREQ(code, "blocked-views");
  EXPECT_EQ(cone_check_scan(nullptr, nullptr, nullptr, nullptr, nullptr, nullptr),
            CONE_INVALID_ARGUMENT);
  cone_scan_close(scan);
}

} // namespace
} // namespace conebeam::test
