// ITK reads back what the writers wrote. tests/run/formats_test.py has the other readers.
#include "recon/io/writers/writer.h"

#include <clocale>
#include <cmath>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <random>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <tiffio.h>
#include <unistd.h>
#include <zlib.h>

#include "recon/io/readers/itk_bridge.h"
#include "tests/support/program.h"
#include "tests/support/test_data.h"

namespace conebeam::test {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::Pointwise;

class Writer : public ::testing::Test {
protected:
  Writer() { SetSize(7, 6, 5); }

  // An oblique, left-handed grid of unequal spacings, in which every voxel has its own value.
  void SetSize(int64_t a, int64_t b, int64_t c) {
    output.grid = {
        {a, b, c}, {0.5, 0.25, 1.5}, {-3.5, 2.25, 7}, {0.6, 0, 0.8, 0.8, 0, -0.6, 0, -1, 0}};
    voxels.resize(a * b * c);
    for (size_t index = 0; index < voxels.size(); index++) {
      voxels[index] = 0.5f * static_cast<float>(index) - 10;
    }
  }

  void Name(const std::string &name) {
    path = folder + "/" + name;
    output.path = path.c_str();
  }

  // Opens, writes all voxels in one piece, commits and closes.
  cone_status WriteVolume() {
    cone_io_output whole = output;
    whole.slab_axis = 2;
    cone_io_writer *writer = nullptr;
    cone_status status = cone_io_writer_open(&whole, CONE_IO_WRITER_NEW, &writer, &error);
    if (status == CONE_OK) {
      const cone_sink sink = cone_io_writer_sink(writer);
      const cone_region all = {{0, 0, 0},
                               {whole.grid.size[0], whole.grid.size[1], whole.grid.size[2]}};
      status = sink.write(sink.user, &all, voxels.data(), &error);
    }
    if (status == CONE_OK) {
      status = cone_io_writer_commit(writer, nullptr, &error);
    }
    cone_io_writer_close(writer);
    return status;
  }

  cone_status WriteWhole(const std::string &name) {
    Name(name);
    return WriteVolume();
  }

  cone_io_writer *Open(cone_io_writer_mode mode) {
    cone_io_writer *writer = nullptr;
    EXPECT_EQ(cone_io_writer_open(&output, mode, &writer, &error), CONE_OK) << error.message;
    return writer;
  }

  // Writes the slices from `first` to before `end` along the output's slab axis.
  void WriteSlab(cone_io_writer *writer, int64_t first, int64_t end) {
    const int64_t *size = output.grid.size;
    cone_region region = {{0, 0, 0}, {size[0], size[1], size[2]}};
    region.first[output.slab_axis] = first;
    region.size[output.slab_axis] = end - first;
    std::vector<float> piece;
    for (int64_t c = region.first[2]; c < region.first[2] + region.size[2]; c++) {
      for (int64_t b = region.first[1]; b < region.first[1] + region.size[1]; b++) {
        const float *row = &voxels[(c * size[1] + b) * size[0] + region.first[0]];
        piece.insert(piece.end(), row, row + region.size[0]);
      }
    }
    const cone_sink sink = cone_io_writer_sink(writer);
    EXPECT_EQ(sink.write(sink.user, &region, piece.data(), &error), CONE_OK) << error.message;
  }

  template <typename Pixel> std::vector<Pixel> ReadBack(const std::string &file) {
    EXPECT_EQ(cone_io_itk_read_header(file.c_str(), &header, nullptr, &error), CONE_OK)
        << error.message;
    EXPECT_EQ(cone_pixel_size(header.type), sizeof(Pixel));
    std::vector<Pixel> pixels(header.grid.size[0] * header.grid.size[1] * header.grid.size[2]);
    if (cone_pixel_size(header.type) == sizeof(Pixel)) {
      EXPECT_EQ(cone_io_itk_read(file.c_str(), &header, pixels.data(), &error), CONE_OK);
    }
    return pixels;
  }

  const std::string folder = MakeScratchFolder();
  std::string path;
  cone_io_output output = {};
  std::vector<float> voxels;
  cone_io_itk_header header = {};
  cone_error error = {};
};

// The bytes of all files under a folder. DICOM's identifiers differ from run to run.
std::string Contents(const std::string &folder) {
  std::string bytes;
  for (const std::string &name : ListFolder(folder)) {
    const std::string path = folder + "/" + name;
    const std::string part = std::filesystem::is_directory(path) ? Contents(path) : ReadFile(path);
    const bool is_slice_of_dicom = name.rfind("slice_", 0) == 0 && name.back() == 'm';
    bytes += name + (is_slice_of_dicom ? part.substr(part.find("MONOCHROME2")) : part);
  }
  return bytes;
}

const char *const kEveryFormat[] = {"v.mha", "v.mhd", "v.nrrd", "v.nhdr", "v.nii",       "v.nii.gz",
                                    "v.tif", "v/",    "v.dcm",  "v.zarr", "v/s%02d.png", "v.vtk"};

TEST_F(Writer, ValuesSpacingAndOrientationSurvive) {
  for (const char *name : {"v.mha", "v.MHD", "v.nrrd", "w.nhdr", "v.nii", "v.nii.gz"}) {
    SCOPED_TRACE(name);
    ASSERT_EQ(WriteWhole(name), CONE_OK) << error.message;
    EXPECT_EQ(ReadBack<float>(path), voxels);
    EXPECT_THAT(header.grid.size, ElementsAre(7, 6, 5));
    EXPECT_THAT(header.grid.spacing, Pointwise(DoubleNear(1e-6), output.grid.spacing));
    EXPECT_THAT(header.grid.origin, Pointwise(DoubleNear(1e-6), output.grid.origin));
    EXPECT_THAT(header.grid.direction, Pointwise(DoubleNear(1e-6), output.grid.direction));
  }
}

TEST_F(Writer, SlabsOfAnyAxisOrderAndProcessGiveTheSameFiles) {
  SetSize(131, 6, 5); // more than a chunk of Zarr
  for (const std::string name : kEveryFormat) {
    const std::string whole = MakeScratchFolder();
    path = whole + "/" + name;
    output.path = path.c_str();
    ASSERT_EQ(WriteVolume(), CONE_OK) << error.message;
    for (output.slab_axis = 0; output.slab_axis < 3; output.slab_axis++) {
      SCOPED_TRACE(name + " along " + std::to_string(output.slab_axis));
      const std::string pieces = MakeScratchFolder();
      path = pieces + "/" + name;
      output.path = path.c_str();
      cone_io_writer *first = Open(CONE_IO_WRITER_NEW);
      cone_io_writer *helper = Open(CONE_IO_WRITER_JOIN);
      WriteSlab(helper, 3, output.grid.size[output.slab_axis]);
      WriteSlab(first, 0, 1);
      cone_io_writer_close(helper);
      cone_io_writer_suspend(first);
      cone_io_writer *resumed = Open(CONE_IO_WRITER_RESUME);
      WriteSlab(resumed, 1, 3);
      EXPECT_EQ(cone_io_writer_commit(resumed, nullptr, &error), CONE_OK) << error.message;
      cone_io_writer_close(resumed);
      EXPECT_TRUE(Contents(pieces) == Contents(whole));
    }
  }
}

TEST_F(Writer, CoarseLevelsThatFollowTheSlabsAreThoseOfTheWholeVolume) {
  for (const int axis : {0, 1, 2}) {
    SCOPED_TRACE(axis);
    SetSize(axis == 0 ? 601 : 5, axis == 1 ? 601 : 3, axis == 2 ? 601 : 131);
    output.slab_axis = axis;
    ASSERT_EQ(WriteWhole("whole.zarr"), CONE_OK) << error.message;
    Name("followed.zarr");
    cone_io_writer *writer = Open(CONE_IO_WRITER_NEW);
    const auto make = [&](int64_t first, int64_t end) {
      EXPECT_EQ(cone_io_writer_advance(writer, first, &error), CONE_OK) << error.message;
      WriteSlab(writer, first, end);
      EXPECT_EQ(cone_io_writer_advance(writer, end, &error), CONE_OK) << error.message;
    };
    make(0, 37);
    make(37, 290);
    // These slices are written again with other values, as when the CPU takes over.
    std::vector<float> others(voxels.size(), 7);
    voxels.swap(others);
    make(290, 540);
    voxels.swap(others);
    make(290, 555);
    make(555, 601);
    EXPECT_EQ(cone_io_writer_commit(writer, nullptr, &error), CONE_OK) << error.message;
    cone_io_writer_close(writer);
    EXPECT_TRUE(Contents(path) == Contents(folder + "/whole.zarr"));
  }
}

TEST_F(Writer, WhatIsStoredReadsBackInEveryFormat) {
  SetSize(131, 130, 4);
  const cone_region box = {{120, 2, 1}, {11, 127, 2}};
  for (const std::string name : kEveryFormat) {
    for (int variant = 0; variant < 5; variant++) {
      SCOPED_TRACE(name + " " + std::to_string(variant));
      Name(name);
      output.type = variant == 0 ? CONE_FLOAT32 : CONE_UINT16;
      output.range[1] = variant == 1 || variant == 4 ? 0 : 20000; // clips
      output.hounsfield = variant == 4;
      output.slab_axis = variant == 3 ? 1 : 2;
      cone_io_writer *writer = Open(CONE_IO_WRITER_NEW);
      WriteSlab(writer, 0, output.grid.size[output.slab_axis]);
      cone_io_writer_suspend(writer);
      writer = Open(CONE_IO_WRITER_RESUME);
      std::vector<float> expected;
      for (int64_t index = 0; index < 11 * 127 * 2; index++) {
        const int64_t b = 2 + index / 11 % 127, c = 1 + index / (11 * 127);
        expected.push_back(voxels[(c * 130 + b) * 131 + 120 + index % 11]);
      }
      std::vector<float> found(expected.size());
      EXPECT_EQ(cone_io_writer_read_back(writer, &box, found.data(), &error), CONE_OK)
          << error.message;
      EXPECT_NEAR(found[0], expected[0], output.hounsfield ? 0.5 : 0.16);
      cone_io_writer_as_stored(writer, expected.data(), static_cast<int64_t>(expected.size()));
      EXPECT_TRUE(found == expected);

      EXPECT_TRUE(cone_io_writer_holds(writer, 0, 4));
      for (const auto &entry : std::filesystem::recursive_directory_iterator(folder)) {
        if (entry.is_regular_file() && entry.file_size() > 100) {
          std::filesystem::resize_file(entry, entry.file_size() / 2);
        }
      }
      EXPECT_FALSE(cone_io_writer_holds(writer, 3, 1));
      cone_io_writer_close(writer);
    }
  }
}

TEST_F(Writer, LargePiecesThatSplitPagesAreRightInAnyOrder) {
  SetSize(601, 503, 2); // a slab's part of a slice is long enough to go to the disk at once
  Name("v.mha");
  output.slab_axis = 1;
  cone_io_writer *writer = Open(CONE_IO_WRITER_NEW);
  WriteSlab(writer, 40, 503);
  WriteSlab(writer, 0, 40);
  EXPECT_EQ(cone_io_writer_commit(writer, nullptr, &error), CONE_OK) << error.message;
  cone_io_writer_close(writer);
  EXPECT_TRUE(ReadBack<float>(path) == voxels);
}

// Noise that does not shrink, in slices that a small budget cannot hold.
TEST_F(Writer, CompressedSlicesThatAreTooLargeToHoldGoThroughTheDisk) {
  SetSize(601, 503, 3);
  std::mt19937 random(1);
  for (float &voxel : voxels) {
    voxel = std::ldexp(static_cast<float>(static_cast<int32_t>(random())),
                       static_cast<int>(random() % 200) - 120);
  }
  for (const int64_t memory : {1 << 20, 1 << 30}) {
    output.memory = memory;
    ASSERT_EQ(WriteWhole("v.nii.gz"), CONE_OK) << error.message;
    EXPECT_TRUE(ReadBack<float>(path) == voxels);
  }
}

TEST_F(Writer, ACompressedSliceThatNeverReachedTheDiskIsNotHeld) {
  Name("v.nii.gz");
  output.slab_axis = 2;
  cone_io_writer *writer = Open(CONE_IO_WRITER_NEW);
  WriteSlab(writer, 0, 3);
  cone_io_writer_suspend(writer);
  const std::string unfinished = path + ".partial/new/v.nii.gz", bytes = ReadFile(unfinished);
  WriteFile(unfinished, bytes.substr(0, bytes.size() - 9) + std::string(9, '\0'));
  writer = Open(CONE_IO_WRITER_RESUME);
  EXPECT_TRUE(cone_io_writer_holds(writer, 0, 2));
  EXPECT_FALSE(cone_io_writer_holds(writer, 2, 1));
  WriteSlab(writer, 1, 5);
  EXPECT_EQ(cone_io_writer_commit(writer, nullptr, &error), CONE_OK) << error.message;
  cone_io_writer_close(writer);
  EXPECT_EQ(ReadBack<float>(path), voxels);
  EXPECT_EQ(Shell(folder, "gzip -t v.nii.gz && echo whole").output, "whole\n");
}

// That release kept a gzip member for each slice, with the header in the first.
TEST_F(Writer, TheCompressedSlicesOfTheFirstReleaseAreResumed) {
  ASSERT_EQ(WriteWhole("v.nii"), CONE_OK) << error.message;
  const std::string plain = ReadFile(path);
  Name("v.nii.gz");
  output.slab_axis = 2;
  cone_io_writer_suspend(Open(CONE_IO_WRITER_NEW));
  std::filesystem::remove(path + ".partial/scratch/index");
  const size_t slice = 7 * 6 * sizeof(float), head = plain.size() - 5 * slice;
  for (const size_t number : {0, 1, 3}) {
    const std::string name = path + ".partial/scratch/" + std::to_string(number) + ".gz";
    const size_t first = number == 0 ? 0 : head + number * slice;
    gzFile member = gzopen(name.c_str(), "wb1R");
    gzwrite(member, &plain[first], head + (number + 1) * slice - first);
    gzclose(member);
  }
  cone_io_writer *writer = Open(CONE_IO_WRITER_RESUME);
  EXPECT_TRUE(cone_io_writer_holds(writer, 0, 2));
  WriteSlab(writer, 4, 5);
  WriteSlab(writer, 2, 3);
  EXPECT_EQ(cone_io_writer_commit(writer, nullptr, &error), CONE_OK) << error.message;
  cone_io_writer_close(writer);
  EXPECT_EQ(Shell(folder, "gzip -dc v.nii.gz | cmp - v.nii && echo same").output, "same\n");
}

TEST_F(Writer, AnOlderVolumeIsIntactUntilTheNewOneIsComplete) {
  for (const std::string name : kEveryFormat) {
    SCOPED_TRACE(name);
    SetSize(7, 6, 5);
    ASSERT_EQ(WriteWhole(name), CONE_OK) << error.message;
    const std::string older = Contents(folder);
    SetSize(4, 4, 3);
    cone_io_writer *writer = Open(CONE_IO_WRITER_NEW);
    WriteSlab(writer, 0, 2);
    cone_io_writer_close(writer);
    EXPECT_TRUE(Contents(folder) == older);
    ASSERT_EQ(WriteWhole(name), CONE_OK) << error.message;
    EXPECT_LT(Contents(folder).size(), older.size());
    EXPECT_THAT(Contents(folder), Not(HasSubstr("slice_0004")));
    std::filesystem::remove_all(folder);
    std::filesystem::create_directory(folder);
  }
}

TEST_F(Writer, SixteenBitsSpanTheStatedRangeAndClipTheRest) {
  SetSize(6, 1, 1);
  voxels = {-5, 1, 2, 3, 9, NAN};
  output.type = CONE_UINT16;
  output.range[0] = 1;
  output.range[1] = 3;
  ASSERT_EQ(WriteWhole("v.mha"), CONE_OK) << error.message;
  EXPECT_THAT(ReadBack<uint16_t>(path), ElementsAre(0, 0, 32768, 65535, 65535, 0));
  EXPECT_THAT(ReadFile(path), HasSubstr("ElementToIntensityFunctionOffset = 1\n"));
  ASSERT_EQ(WriteWhole("v.nii.gz"), CONE_OK) << error.message;
  EXPECT_NEAR(ReadBack<float>(path)[2], 2, 1e-4);
  ASSERT_EQ(WriteWhole("v/%d.png"), CONE_OK) << error.message;
  EXPECT_THAT(ReadBack<uint16_t>(folder + "/v/0.png"), ElementsAre(0, 0, 32768, 65535, 65535, 0));
}

TEST_F(Writer, HounsfieldUnitsOfSixteenBitsAreSignedAndNeedNoScale) {
  SetSize(3, 1, 2);
  voxels = {-1e5, -1000.4, -0.6, 40, 1e5, NAN};
  output.type = CONE_UINT16;
  output.hounsfield = 1;
  for (const char *name : {"v.mha", "v.mhd", "v.nrrd", "w.nhdr", "v.nii", "v.nii.gz", "v.tif"}) {
    ASSERT_EQ(WriteWhole(name), CONE_OK) << error.message;
    EXPECT_THAT(ReadBack<int16_t>(path), ElementsAre(-32768, -1000, -1, 40, 32767, -32768)) << name;
    EXPECT_EQ(header.type, CONE_INT16) << name;
  }
}

// The file is sparse, and only its tags are written.
TEST_F(Writer, ATiffOfOverFourGigabytesIsBigAndHasEveryPage) {
  Name("v.tif");
  output.slab_axis = 2;
  output.grid = cone_grid_centred(1024, 1024, 1025, 0.5);
  if (cone_io_output_check(&output, &error) != CONE_OK) {
    GTEST_SKIP() << error.message;
  }
  cone_io_writer *writer = Open(CONE_IO_WRITER_NEW);
  const cone_sink sink = cone_io_writer_sink(writer);
  const cone_region last = {{1023, 1023, 1024}, {1, 1, 1}};
  const float value = 7;
  EXPECT_EQ(sink.write(sink.user, &last, &value, &error), CONE_OK) << error.message;
  EXPECT_EQ(cone_io_writer_commit(writer, nullptr, &error), CONE_OK) << error.message;
  cone_io_writer_close(writer);
  TIFF *file = TIFFOpen(path.c_str(), "r");
  ASSERT_NE(file, nullptr);
  std::vector<float> row(1024);
  float resolution = 0;
  EXPECT_TRUE(TIFFIsBigTIFF(file) && TIFFSetDirectory(file, 1024) && TIFFLastDirectory(file));
  EXPECT_EQ(TIFFGetField(file, TIFFTAG_YRESOLUTION, &resolution), 1);
  for (uint32_t line = 768; line < 1024; line++) {
    EXPECT_EQ(TIFFReadScanline(file, row.data(), line), 1);
  }
  TIFFClose(file);
  std::filesystem::remove(path);
  EXPECT_EQ(resolution, 20);
  EXPECT_EQ(row.back(), value);
}

// That release wrote fewer attributes.
TEST_F(Writer, ResumedDicomSlicesOfTheFirstReleaseGetTheHeadOfTheOthers) {
  Name("v.dcm");
  output.slab_axis = 2;
  output.range[1] = 100;
  cone_io_writer *writer = Open(CONE_IO_WRITER_NEW);
  WriteSlab(writer, 0, 5);
  cone_io_writer_suspend(writer);
  const std::string unfinished = path + ".partial/new/v.dcm/slice_0001.dcm";
  const std::string bytes = ReadFile(unfinished);
  WriteFile(unfinished, bytes.substr(0, bytes.find("(\0P\020DS", 0, 6)) +
                            bytes.substr(bytes.rfind("\340\177\020")));
  ASSERT_LT(ReadFile(unfinished).size(), bytes.size());
  writer = Open(CONE_IO_WRITER_RESUME);
  EXPECT_TRUE(cone_io_writer_holds(writer, 0, 5));
  EXPECT_EQ(cone_io_writer_commit(writer, nullptr, &error), CONE_OK) << error.message;
  cone_io_writer_close(writer);
  EXPECT_EQ(ReadFile(path + "/slice_0001.dcm"), bytes);
}

TEST_F(Writer, WithNoRangeSixteenBitsSpanTheFiniteValues) {
  SetSize(2, 1, 2);
  voxels = {INFINITY, -1, 0, 4};
  output.type = CONE_UINT16;
  ASSERT_EQ(WriteWhole("v.nrrd"), CONE_OK) << error.message;
  EXPECT_THAT(ReadBack<uint16_t>(path), ElementsAre(65535, 0, 13107, 65535));
  EXPECT_THAT(ReadFile(path), HasSubstr("old min: -1\nold max: 4\n"));
  voxels = {2, 2, 2, 2};
  ASSERT_EQ(WriteWhole("v.nrrd"), CONE_OK) << error.message;
  EXPECT_THAT(ReadBack<uint16_t>(path), ElementsAre(0, 0, 0, 0));
}

TEST_F(Writer, HeadersAreTheSameInALocaleWithDecimalCommas) {
  const std::string locales = MakeScratchFolder();
  MakeCommaLocale(locales);
  setenv("LOCPATH", locales.c_str(), 1);
  for (const char *name : {"v.mha", "v.nrrd", "v.tif", "v.dcm", "v.zarr"}) {
    ASSERT_EQ(WriteWhole(name), CONE_OK) << error.message;
    const std::string plain = Contents(folder);
    ASSERT_NE(std::setlocale(LC_NUMERIC, "comma"), nullptr);
    EXPECT_EQ(WriteWhole(name), CONE_OK) << error.message;
    EXPECT_STREQ(std::localeconv()->decimal_point, ",");
    std::setlocale(LC_NUMERIC, "C");
    EXPECT_TRUE(Contents(folder) == plain) << name;
  }
}

TEST_F(Writer, RefusesBeforeTheWorkAndLeavesNothing) {
  std::filesystem::create_directories(folder + "/scan");
  std::filesystem::create_directories(folder + "/notes");
  std::filesystem::create_directories(folder + "/mine.mha.partial");
  const std::string view = folder + "/scan/slice_0000.tif", raw = folder + "/input.raw";
  for (const std::string &file :
       {view, raw, folder + "/notes/thesis.txt", folder + "/mine.mha.partial/keep"}) {
    WriteFile(file, "precious");
  }
  std::filesystem::create_symlink(raw, folder + "/link.mha");
  std::filesystem::create_directory(folder + "/folder.mha");
  const char *inputs[] = {view.c_str(), raw.c_str()};
  output.inputs = inputs;
  output.input_count = 2;
  const std::string before = Contents(folder);

  const struct {
    const char *name, *cause;
  } cases[] = {{"v.xyz", "cannot tell a volume format"},
               {"v.png", "FOLDER/%04d.png"},
               {"missing/v.mha", "No such file or directory"},
               {"link.mha", "would replace the input"},
               {"input.mhd", "would replace the input"},
               {"scan/", "would replace the input"},
               {"notes/", "thesis.txt"},
               {"notes/s%d.dcm", "thesis.txt"},
               {"./", "a folder of their own"},
               {"mine.mha", "keep"},
               {"folder.mha", "not a plain file"},
               {"100%.mhd", "cannot name the file"}};

  for (const auto &[name, cause] : cases) {
    EXPECT_NE(WriteWhole(name), CONE_OK) << name;
    EXPECT_THAT(error.message, HasSubstr(cause));
    EXPECT_TRUE(Contents(folder) == before) << name;
  }
}

TEST_F(Writer, RefusesAVolumeThatIsTooLargeForTheDiskOrTheFormat) {
  output.grid = cone_grid_centred(65536, 65536, 65536, 1);

  const struct {
    const char *name, *cause;
  } cases[] = {{"v.mha", "too little disk space"},
               {"v.zarr", "too little disk space"},
               {"v.nhdr", "too little disk space"},
               {"v.nii", "takes 1 to 32767"}};

  for (const auto &[name, cause] : cases) {
    Name(name);
    cone_io_writer *writer = nullptr;
    EXPECT_NE(cone_io_writer_open(&output, CONE_IO_WRITER_NEW, &writer, &error), CONE_OK);
    EXPECT_THAT(error.message, HasSubstr(cause));
    EXPECT_THAT(ListFolder(folder), IsEmpty());
  }
}

// Files this small are written only when they are closed, which not every library checks.
TEST_F(Writer, AWriteThatFailsAtTheLastMomentIsAnErrorInEveryFormat) {
  output.type = CONE_UINT16;
  output.range[1] = 100;
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  rlimit before{};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &before), 0);
  const rlimit tiny = {40, before.rlim_max};
  for (const char *name : kEveryFormat) {
    setrlimit(RLIMIT_FSIZE, &tiny);
    const cone_status status = WriteWhole(name);
    setrlimit(RLIMIT_FSIZE, &before);
    EXPECT_EQ(status, CONE_IO_ERROR) << name;
    EXPECT_THAT(ListFolder(folder), IsEmpty()) << name;
  }
  EXPECT_NE(std::signal(SIGXFSZ, handler), SIG_ERR);
}

// The file is sparse, and is never committed.
TEST_F(Writer, TheLastOfFourBillionVoxelsGoesToTheEndOfItsFile) {
  Name("v.mha");
  output.slab_axis = 2;
  output.type = CONE_UINT16;
  output.range[1] = 65535;
  output.grid = cone_grid_centred(2048, 2048, 1025, 1);
  if (cone_io_output_check(&output, &error) != CONE_OK) {
    GTEST_SKIP() << error.message;
  }
  cone_io_writer *writer = Open(CONE_IO_WRITER_NEW);
  const cone_sink sink = cone_io_writer_sink(writer);
  const cone_region last = {{2047, 2047, 1024}, {1, 1, 1}};
  const float value = 'x' + 256 * 'y';
  EXPECT_EQ(sink.write(sink.user, &last, &value, &error), CONE_OK) << error.message;
  EXPECT_EQ(Shell(folder, "tail -c 2 v.mha.partial/new/v.mha").output, "xy");
  cone_io_writer_close(writer);
}

TEST_F(Writer, ASecondWriterOfOneVolumeIsRefused) {
  Name("v.mha");
  output.slab_axis = 2;
  cone_io_writer *first = Open(CONE_IO_WRITER_NEW);
  WriteSlab(first, 0, 5);
  EXPECT_EQ(WriteVolume(), CONE_IO_ERROR);
  EXPECT_THAT(error.message, HasSubstr("another run is writing"));
  EXPECT_EQ(cone_io_writer_sync(first, &error), CONE_OK);
  EXPECT_EQ(cone_io_writer_commit(first, nullptr, &error), CONE_OK) << error.message;
  cone_io_writer_close(first);
  EXPECT_EQ(ReadBack<float>(path), voxels);
}

} // namespace
} // namespace conebeam::test
