// From a folder to a stack, and the steps that rework it.
#include "recon/io/readers/stack.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "recon/io/files/file_list.h"
#include "recon/io/files/files.h"
#include "recon/io/flats/open_beams.h"
#include "recon/io/readers/file_stack.h"
#include "recon/io/readers/itk_bridge.h"
#include "recon/io/scan/data.h"
#include "recon/io/wrappers/crop_bin_median.h"
#include "recon/io/wrappers/scatter.h"
#include "tests/support/program.h"
#include "tests/support/test_data.h"

namespace conebeam::test {
namespace {

using Names = std::vector<std::string>;
using Floats = std::vector<float>;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr int64_t kNone[3] = {0, 0, 0};

Names Find(const Names &names, const cone_io_file_pattern &pattern, Names *warnings = nullptr) {
  const std::string folder = MakeScratchFolder();
  for (const std::string &name : names) {
    WriteFile(folder + "/" + name, "x");
  }
  const cone_logger logger = {warnings, [](void *user, cone_log_level, const char *message) {
                                static_cast<Names *>(user)->emplace_back(message);
                              }};
  cone_io_file_list list;
  EXPECT_EQ(
      cone_io_find_images(folder.c_str(), &pattern, warnings ? &logger : nullptr, &list, nullptr),
      CONE_OK);
  Names found;
  for (int64_t index = 0; index < list.count; ++index) {
    found.emplace_back(cone_io_base_name(list.paths[index]));
  }
  cone_io_file_list_free(&list);
  return found;
}

TEST(FileList, Frame2ComesBeforeFrame10) {
  const Names ordered = {"p1.tif",
                         "p02.tif",
                         "p2.tif",
                         "p2_9.tif",
                         "p2_10.tif",
                         "p10.tif",
                         "p99999999999999999999998.tif",
                         "p99999999999999999999999.tif",
                         "q0.tif"};
  EXPECT_EQ(Find(ordered, {"\\.tif"}), ordered);
}

TEST(FileList, SubmatchAndNsortOrderByTheMatchedText) {
  const Names names = {"a_10.png", "b_9.png", "c_-2.5.png", "d_9.png"};
  EXPECT_THAT(Find(names, {"^._(.*)\\.png", 1, 1, 0}),
              ElementsAre("c_-2.5.png", "a_10.png", "b_9.png", "d_9.png"));
  EXPECT_THAT(Find(names, {"^._(.*)\\.png", 1, 1, 1}),
              ElementsAre("c_-2.5.png", "b_9.png", "d_9.png", "a_10.png"));
  Names warnings;
  EXPECT_THAT(Find({"p10.png", "p9.png"}, {"p.*", 0, 0, 1}, &warnings),
              ElementsAre("p9.png", "p10.png"));
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("'p9.png' is not a number")));
}

TEST(FileList, HiddenFilesAndOtherFormatsAreLeftOut) {
  Names warnings;
  EXPECT_THAT(Find({"p1.TIF", "._p1.TIF", "p1.txt", "x.tif"}, {"p1"}, &warnings),
              ElementsAre("p1.TIF"));
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("p1.txt")));
}

TEST(Files, AFailedWriteLeavesTheOldFileAlone) {
  const std::string folder = MakeScratchFolder(), path = folder + "/a.txt";
  WriteFile(path, "old");
  const auto write = [](const char *temporary, const void *, cone_error *error) {
    WriteFile(temporary, "half");
    return cone_error_set(error, CONE_IO_ERROR, "full");
  };
  cone_error error;
  EXPECT_EQ(cone_io_replace_file(path.c_str(), write, nullptr, &error), CONE_IO_ERROR);
  EXPECT_EQ(error.message, path + ": full");
  EXPECT_EQ(ReadFile(path), "old");
  EXPECT_THAT(ListFolder(folder), ElementsAre("a.txt"));
}

class Stack : public testing::Test {
protected:
  ~Stack() override { cone_io_scan_close(&scan_); }

  // Adds a file whose pixels are 2 mm apart, with the first at (10, 20).
  void Add(int64_t columns, int64_t rows, const Floats &pixels,
           cone_pixel_type type = CONE_UINT16) {
    const auto views = static_cast<int64_t>(pixels.size()) / (columns * rows);
    const cone_io_itk_header header = {
        3, {{columns, rows, views}, {2, 2, 1}, {10, 20, 0}, {1, 0, 0, 0, 1, 0, 0, 0, 1}}, type};
    const std::vector<uint16_t> counts(pixels.begin(), pixels.end());
    const void *data =
        type == CONE_FLOAT32 ? static_cast<const void *>(pixels.data()) : counts.data();
    paths_.push_back(folder_ + "/" + std::to_string(paths_.size()) + ".mha");
    ASSERT_EQ(cone_io_itk_write(paths_.back().c_str(), &header, data, nullptr), CONE_OK);
  }

  cone_status Open() {
    std::vector<const char *> paths;
    for (const std::string &path : paths_) {
      paths.push_back(path.c_str());
    }
    return cone_io_stack_open(paths.data(), static_cast<int64_t>(paths.size()), nullptr, stack_,
                              &error_);
  }

  void Open(int64_t columns, int64_t rows, const Floats &pixels,
            cone_pixel_type type = CONE_UINT16) {
    Add(columns, rows, pixels, type);
    ASSERT_EQ(Open(), CONE_OK) << error_.message;
  }

  Floats Read(const cone_region &region) {
    Floats pixels(region.size[0] * region.size[1] * region.size[2]);
    EXPECT_EQ(cone_io_stack_read_floats(stack_, &region, pixels.data(), nullptr), CONE_OK);
    return pixels;
  }

  // Reads pixel by pixel, and checks that whole views agree.
  Floats ReadAll() {
    const int64_t *size = stack_->detector.size;
    Floats pixels;
    for (int64_t index = 0; index < size[0] * size[1] * stack_->view_count; ++index) {
      const int64_t row = index / size[0];
      pixels.push_back(Read({{index % size[0], row % size[1], row / size[1]}, {1, 1, 1}})[0]);
    }
    EXPECT_EQ(pixels, Read({{0, 0, 0}, {size[0], size[1], stack_->view_count}}));
    return pixels;
  }

  std::string folder_ = MakeScratchFolder();
  Names paths_;
  cone_io_scan scan_ = {};
  cone_io_stack *stack_ = &scan_.stack;
  cone_error error_ = {};
};

TEST_F(Stack, TakesTheViewsOfEachFileInTurnAndKeeps16Bits) {
  Add(2, 1, {1, 2});
  Add(2, 1, {3, 4, 5, 6});
  Open(2, 1, {7, 65535});
  EXPECT_EQ(stack_->source.type, CONE_UINT16);
  EXPECT_EQ(stack_->open_beam, 65535);
  EXPECT_EQ(stack_->file_count, 3);
  EXPECT_THAT(ReadAll(), ElementsAre(1, 2, 3, 4, 5, 6, 7, 65535));
}

TEST_F(Stack, NamesAnOddSizedFileEvenIfItComesFirst) {
  Add(1, 2, {1, 2});
  Add(2, 1, {1, 2});
  Add(2, 1, {1, 2});
  EXPECT_EQ(Open(), CONE_INVALID_ARGUMENT);
  EXPECT_THAT(error_.message, testing::StartsWith(paths_[0] + ": has 1 x 2 pixels"));
}

TEST_F(Stack, NamesAFileOfAnotherType) {
  Add(2, 1, {1, 2});
  Add(2, 1, {1, 2}, CONE_FLOAT32);
  Add(2, 1, {1, 2});
  EXPECT_EQ(Open(), CONE_INVALID_ARGUMENT);
  EXPECT_THAT(error_.message, testing::StartsWith(paths_[1] + ": has 2 x 1 pixels of float32"));
}

TEST_F(Stack, CroppedPixelsKeepTheirPosition) {
  Open(3, 3, {1, 2, 3, 4, 5, 6, 7, 8, 9});
  stack_->detector.direction[3] = -1;
  const int64_t lower[3] = {1, 2, 0}, too_much[3] = {2, 0, 0};
  ASSERT_EQ(cone_io_stack_crop(stack_, lower, kNone, nullptr), CONE_OK);
  EXPECT_THAT(stack_->detector.origin, ElementsAre(12, 16));
  EXPECT_EQ(cone_io_stack_crop(stack_, kNone, too_much, &error_), CONE_INVALID_ARGUMENT);
  EXPECT_THAT(error_.message, HasSubstr("from 2 columns"));
  EXPECT_THAT(ReadAll(), ElementsAre(8, 9));
}

TEST_F(Stack, BinningRoundsHalfUpAndDropsIncompleteBlocks) {
  Open(5, 2, {1, 2, 65535, 65535, 9, 1, 2, 65535, 65532, 9});
  const int64_t factors[3] = {2, 2, 1};
  ASSERT_EQ(cone_io_stack_bin(stack_, factors, nullptr), CONE_OK);
  EXPECT_THAT(ReadAll(), ElementsAre(2, 65534));
  EXPECT_THAT(stack_->detector.origin, ElementsAre(11, 21));
  EXPECT_THAT(stack_->detector.spacing, ElementsAre(4, 4));
}

TEST_F(Stack, BinningAveragesFloatViews) {
  Open(1, 1, {1, 2, 3, 5, 9}, CONE_FLOAT32);
  const int64_t factors[3] = {1, 1, 2};
  ASSERT_EQ(cone_io_stack_bin(stack_, factors, nullptr), CONE_OK);
  EXPECT_THAT(ReadAll(), ElementsAre(1.5, 4));
}

TEST_F(Stack, TheMedianReadsTheUnmodifiedImage) {
  // In place, the 20 would find another 20 on its left, and stay.
  Open(6, 1, {10, 90, 20, 80, 81, 500});
  const int64_t radius[3] = {1, 0, 0};
  ASSERT_EQ(cone_io_stack_median(stack_, radius, 1, nullptr), CONE_OK);
  EXPECT_THAT(ReadAll(), ElementsAre(10, 20, 80, 80, 81, 500));
}

TEST_F(Stack, TheMedianSparesPixelsWithinTheMultiple) {
  // The nine pixels have a deviation of 100 sqrt(8) / 9, which goes 3.18 times into 100.
  const Floats pixels = {5, 5, 5, 5, 105, 5, 5, 5, 5};
  Open(3, 3, pixels);
  const int64_t radius[3] = {1, 1, 0};
  ASSERT_EQ(cone_io_stack_median(stack_, radius, 3.2, nullptr), CONE_OK);
  EXPECT_EQ(ReadAll(), pixels);
  ASSERT_EQ(cone_io_stack_median(stack_, radius, 3.1, nullptr), CONE_OK);
  EXPECT_EQ(ReadAll(), Floats(9, 5));
}

TEST_F(Stack, ScatterIsOneConstantAViewWhateverIsRead) {
  Open(2, 2, {1000, 2003, 40000, 3000, 100, 8000, 8000, 65535, 0, 1, 2, 65530});
  const cone_io_scatter scatter = {0.1, 32000, 20};
  ASSERT_EQ(cone_io_stack_remove_scatter(stack_, &scatter, nullptr), CONE_OK);
  // 150.075 by the ratio; then 80 and -20, which bring the darkest pixel to 20.
  EXPECT_THAT(ReadAll(),
              ElementsAre(849, 1852, 39849, 2849, 20, 7920, 7920, 65455, 20, 21, 22, 65535));
}

TEST_F(Stack, TheOpenBeamIsThePeakBelowTheBrightestBin) {
  Floats view;
  for (const auto &[value, count] :
       {std::pair{9000, 100}, {48002, 30}, {50003, 30}, {52000, 40}, {65535, 20}}) {
    view.insert(view.end(), count, static_cast<float>(value));
  }
  Add(220, 1, view);
  std::transform(view.begin(), view.end(), view.begin(), [](float value) { return value / 2; });
  Open(220, 1, view);
  double levels[2];
  ASSERT_EQ(cone_io_estimate_open_beams(stack_, nullptr, 2, 0, levels, nullptr), CONE_OK);
  EXPECT_THAT(levels, ElementsAre(50000, 25000));
}

template <typename T> T *CopyOf(const std::vector<T> &values) {
  const size_t size = values.size() * sizeof(T);
  return static_cast<T *>(std::memcpy(std::malloc(size), values.data(), size));
}

TEST_F(Stack, CorrectionsAndGeometryFollowACroppedAndBinnedScan) {
  Open(5, 1, Floats(15, 1));
  const cone_view_parameters first = {100, 200};
  ASSERT_EQ(cone_geometry_circular(&first, 3, 3, &scan_.geometry, nullptr), CONE_OK);
  cone_corrections &corrections = scan_.corrections;
  corrections.flats = CopyOf<float>({1, 2, 3, 4, 5, 10, 20, 30, 40, 50});
  corrections.flat_count = 2;
  corrections.defects = CopyOf<uint8_t>({1, 0, 0, 0, 1});
  corrections.open_beams = CopyOf<double>({7, 8, 9});
  const int64_t lower[3] = {1, 0, 1}, factors[3] = {2, 1, 1};
  ASSERT_EQ(cone_io_scan_crop(&scan_, lower, kNone, nullptr), CONE_OK);
  ASSERT_EQ(cone_io_scan_bin(&scan_, factors, nullptr), CONE_OK);
  EXPECT_THAT(Floats(corrections.flats, corrections.flats + 4), ElementsAre(2.5, 4.5, 25, 45));
  EXPECT_THAT(Floats(corrections.defects, corrections.defects + 2), ElementsAre(0, 1));
  EXPECT_THAT(Floats(corrections.open_beams, corrections.open_beams + 2), ElementsAre(8, 9));
  cone_view_parameters kept;
  ASSERT_EQ(cone_geometry_view_count(scan_.geometry), 2);
  ASSERT_EQ(cone_geometry_get_parameters(scan_.geometry, 0, &kept, nullptr, nullptr), CONE_OK);
  EXPECT_DOUBLE_EQ(kept.gantry_angle, 1);
}

} // namespace
} // namespace conebeam::test
