// Every way in which an image may be stored gives the same pixels, and a broken one is named.
#include "recon/io/readers/image_file.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <png.h>
#include <sys/stat.h>
#include <tiffio.h>
#include <zlib.h>

#include "recon/io/readers/itk_bridge.h"
#include "tests/support/program.h"
#include "tests/support/test_data.h"

namespace conebeam::test {
namespace {

using testing::HasSubstr;

constexpr int64_t kColumns = 37, kRows = 21, kViews = 3, kViewPixels = kColumns * kRows;

// Each pixel holds its own index.
template <typename T> std::vector<T> Pixels() {
  std::vector<T> pixels(kViewPixels * kViews);
  std::iota(pixels.begin(), pixels.end(), T{});
  return pixels;
}

template <typename T = uint16_t> std::string Bytes(bool big_endian = false) {
  const std::vector<T> pixels = Pixels<T>();
  std::string bytes(reinterpret_cast<const char *>(pixels.data()), pixels.size() * sizeof(T));
  for (auto pixel = bytes.begin(); big_endian && pixel != bytes.end(); pixel += sizeof(T)) {
    std::reverse(pixel, pixel + sizeof(T));
  }
  return bytes;
}

std::string AsText() {
  std::string text;
  for (const int pixel : Pixels<int>()) {
    text += std::to_string(pixel) + " ";
  }
  return text;
}

std::string Deflate(const std::string &bytes) {
  uLongf size = compressBound(bytes.size());
  std::string packed(size, '\0');
  EXPECT_EQ(compress(reinterpret_cast<Bytef *>(packed.data()), &size,
                     reinterpret_cast<const Bytef *>(bytes.data()), bytes.size()),
            Z_OK);
  return packed.substr(0, size);
}

// Appends one gzip stream.
void AppendGzip(const std::string &path, const std::string &bytes) {
  gzFile file = gzopen(path.c_str(), "ab");
  EXPECT_GT(gzwrite(file, bytes.data(), bytes.size()), 0);
  gzclose(file);
}

std::string Meta(const std::string &fields, const std::string &data = "LOCAL",
                 const std::string &type = "MET_USHORT", const std::string &size = "37 21 3") {
  return "ObjectType = Image\nNDims = 3\nBinaryData = True\nDimSize = " + size + "\n" + fields +
         "ElementType = " + type + "\nElementDataFile = " + data + "\n";
}

std::string Nrrd(const std::string &fields) {
  return "NRRD0004\ntype: ushort\ndimension: 3\nsizes: 37 21 3\n" + fields + "\n";
}

void WriteWithItk(const std::string &path, int64_t views = kViews) {
  const cone_io_itk_header header = {views > 1 ? 3 : 2,
                                     cone_grid_centred(kColumns, kRows, views, 1), CONE_UINT16};
  cone_error error;
  ASSERT_EQ(cone_io_itk_write(path.c_str(), &header, Bytes().data(), &error), CONE_OK)
      << error.message;
}

struct TiffStyle {
  const char *mode = "w";
  int compression = COMPRESSION_NONE;
  int strip_rows = 4; // 0 for tiles
  bool bottom_up = false;
  int pages = kViews;
  std::function<void(TIFF *)> more_tags = [](TIFF *) {};
};

void WriteTiffPage(TIFF *tiff, const TiffStyle &style, const uint16_t *view) {
  constexpr int kTile = 16;
  TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, static_cast<int>(kColumns));
  TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, static_cast<int>(kRows));
  TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, 16);
  TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK);
  TIFFSetField(tiff, TIFFTAG_COMPRESSION, style.compression);
  TIFFSetField(tiff, TIFFTAG_ORIENTATION, style.bottom_up ? ORIENTATION_BOTLEFT : 1);
  style.more_tags(tiff);
  if (style.strip_rows > 0) {
    TIFFSetField(tiff, TIFFTAG_ROWSPERSTRIP, style.strip_rows);
    for (int row = 0; row < kRows; ++row) {
      const uint16_t *first = view + (style.bottom_up ? kRows - 1 - row : row) * kColumns;
      TIFFWriteScanline(tiff, std::vector<uint16_t>(first, first + kColumns).data(), row);
    }
    return;
  }
  TIFFSetField(tiff, TIFFTAG_TILEWIDTH, kTile);
  TIFFSetField(tiff, TIFFTAG_TILELENGTH, kTile);
  for (int top = 0; top < kRows; top += kTile) {
    for (int left = 0; left < kColumns; left += kTile) {
      std::vector<uint16_t> tile(size_t{kTile} * kTile);
      for (int index = 0; index < kTile * kTile; ++index) {
        tile[index] = view[0] + (top + index / kTile) * kColumns + left + index % kTile;
      }
      TIFFWriteTile(tiff, tile.data(), left, top, 0, 0);
    }
  }
}

void WriteTiff(const std::string &path, const TiffStyle &style) {
  TIFF *tiff = TIFFOpen(path.c_str(), style.mode);
  for (int page = 0; page < style.pages; ++page) {
    WriteTiffPage(tiff, style, Pixels<uint16_t>().data() + page * kViewPixels);
    TIFFWriteDirectory(tiff);
  }
  TIFFClose(tiff);
}

void WriteInterlacedPng(const std::string &path) {
  FILE *file = std::fopen(path.c_str(), "wb");
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
  png_infop info = png_create_info_struct(png);
  png_init_io(png, file);
  png_set_IHDR(png, info, kColumns, kRows, 16, PNG_COLOR_TYPE_GRAY, PNG_INTERLACE_ADAM7, 0, 0);
  png_write_info(png, info);
  std::string bytes = Bytes(true);
  for (int64_t row = 0, end = png_set_interlace_handling(png) * kRows; row < end; ++row) {
    png_write_row(png, reinterpret_cast<png_bytep>(&bytes[row % kRows * kColumns * 2]));
  }
  png_write_end(png, info);
  png_destroy_write_struct(&png, &info);
  std::fclose(file);
}

struct Storage {
  std::string name;
  std::function<void(const std::string &)> write;
  int64_t views = kViews;
};

Storage Holding(const std::string &name, const std::string &bytes, const std::string &raw = "") {
  return {name, [=](const std::string &path) {
            WriteFile(path, bytes);
            WriteFile(path.substr(0, path.rfind('/')) + "/pixels.raw", raw);
          }};
}

Storage Tiff(const std::string &name, const TiffStyle &style) {
  return {name, [=](const std::string &path) { WriteTiff(path, style); }};
}

std::vector<Storage> Storages() {
  const std::string big = "BinaryDataByteOrderMSB = True\n",
                    raw = "encoding: raw\nendian: little\n";
  const auto itk = [](const std::string &path) { WriteWithItk(path); };
  return {
      Holding("plain.mha", Meta("") + Bytes()),
      Holding("UPPER.MHA", Meta("") + Bytes()),
      Holding("big_endian.mha", Meta(big) + Bytes(true)),
      Holding("float.mha", Meta(big, "LOCAL", "MET_FLOAT") + Bytes<float>(true)),
      Holding("double.mha", Meta(big, "LOCAL", "MET_DOUBLE") + Bytes<double>(true)),
      Holding("short.mha", Meta("", "LOCAL", "MET_SHORT") + Bytes<int16_t>()),
      Holding("uint.mha", Meta("", "LOCAL", "MET_UINT") + Bytes<uint32_t>()),
      Holding("compressed.mha", Meta("CompressedData = True\n") + Deflate(Bytes())),
      Holding("detached.mhd", Meta("", "pixels.raw"), Bytes()),
      Holding("skipping.mhd", Meta("HeaderSize = 5\n", "pixels.raw"), "12345" + Bytes()),
      Holding("at_end.mhd", Meta("HeaderSize = -1\n", "pixels.raw"), "123" + Bytes()),
      Holding("plain.nrrd", Nrrd(raw) + Bytes()),
      Holding("big_endian.nrrd", Nrrd("encoding: raw\nendian: big\n") + Bytes(true)),
      Holding("text.nrrd", Nrrd("encoding: ascii\n") + AsText()),
      Holding("detached.nhdr", Nrrd(raw + "byte skip: 3\ndata file: pixels.raw\n"),
              "123" + Bytes()),
      {"two_streams.nrrd",
       [](const std::string &path) {
         WriteFile(path, Nrrd("encoding: gzip\nendian: little\n"));
         AppendGzip(path, Bytes().substr(0, 1001));
         AppendGzip(path, Bytes().substr(1001));
       }},
      {"itk.mha", itk},
      {"itk.nrrd", itk},
      {"itk.nii", itk},
      {"itk.nii.gz", itk},
      {"itk.tif", itk},
      {"one_view.nii.gz", [](const std::string &path) { WriteWithItk(path, 1); }, 1},
      {"one_view.png", [](const std::string &path) { WriteWithItk(path, 1); }, 1},
      {"interlaced.png", WriteInterlacedPng, 1},
      Tiff("strips.tif", {}),
      Tiff("big_endian.TIF", {"wb"}),
      Tiff("big.tiff", {"w8"}),
      Tiff("lzw.tif", {"wb", COMPRESSION_LZW}),
      Tiff("one_strip.tif", {"w", COMPRESSION_ADOBE_DEFLATE, kRows}),
      Tiff("tiles.tif", {"w", COMPRESSION_NONE, 0}),
      Tiff("bottom_up.tif", {"w", COMPRESSION_NONE, 4, true}),
  };
}

void ExpectRectangle(const cone_io_image_file &file, const cone_region &region) {
  std::vector<float> pixels(region.size[0] * region.size[1]), expected;
  for (int64_t row = region.first[1]; row < region.first[1] + region.size[1]; ++row) {
    for (int64_t column = region.first[0]; column < region.first[0] + region.size[0]; ++column) {
      expected.push_back(
          static_cast<float>(region.first[2] * kViewPixels + row * kColumns + column));
    }
  }
  cone_error error;
  ASSERT_EQ(cone_io_image_file_read_floats(&file, &region, pixels.data(), &error), CONE_OK)
      << error.message;
  EXPECT_EQ(pixels, expected) << file.path;
}

// Opens the file and reads it, which must print nothing. Returns any error.
std::string Failure(const std::string &path) {
  testing::internal::CaptureStderr();
  cone_io_image_file file;
  cone_error error = {};
  cone_status status = cone_io_image_file_open(path.c_str(), nullptr, &file, &error);
  const int64_t *claimed = file.grid.size;
  const int64_t size[2] = {std::min(claimed[0], kColumns), std::min(claimed[1], kRows)};
  std::vector<float> pixels(kViewPixels);
  for (int64_t view = 0; status == CONE_OK && view < std::min(claimed[2], kViews); ++view) {
    const cone_region region = {{0, 0, view}, {size[0], size[1], 1}};
    status = cone_io_image_file_read_floats(&file, &region, pixels.data(), &error);
  }
  cone_io_image_file_close(&file);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "") << path;
  return error.message;
}

TEST(ImageFile, EveryStorageGivesAnyRectangleToManyThreads) {
  for (const Storage &storage : Storages()) {
    const std::string path = MakeScratchFolder() + "/" + storage.name;
    storage.write(path);
    cone_io_image_file file;
    cone_error error;
    ASSERT_EQ(cone_io_image_file_open(path.c_str(), nullptr, &file, &error), CONE_OK)
        << error.message;
    EXPECT_THAT(file.grid.size, testing::ElementsAre(kColumns, kRows, storage.views)) << path;
    const int64_t last = storage.views - 1;
    std::vector<std::thread> threads;
    for (const cone_region &region : {cone_region{{0, 0, 0}, {kColumns, kRows, 1}},
                                      cone_region{{0, 7, last}, {kColumns, 10, 1}},
                                      cone_region{{15, 0, last / 2}, {18, kRows, 1}},
                                      cone_region{{kColumns - 1, kRows - 1, last}, {1, 1, 1}}}) {
      threads.emplace_back([&file, region] { ExpectRectangle(file, region); });
    }
    for (std::thread &thread : threads) {
      thread.join();
    }
    cone_io_image_file_close(&file);
  }
}

TEST(ImageFile, ACutOffFileIsNamedWhereverItEnds) {
  for (const Storage &storage : Storages()) {
    const std::string folder = MakeScratchFolder(), path = folder + "/" + storage.name;
    storage.write(path);
    if (storage.name == "at_end.mhd") {
      continue; // its pixels are whatever ends the file
    }
    const bool detached = !ReadFile(folder + "/pixels.raw").empty();
    const std::string victim = detached ? folder + "/pixels.raw" : path, whole = ReadFile(victim);
    for (const size_t length : {size_t{0}, size_t{7}, whole.size() / 2, whole.size() - 150}) {
      WriteFile(victim, whole.substr(0, std::min(length, whole.size() - 20)));
      EXPECT_THAT(Failure(path), testing::StartsWith(path + ": ")) << length;
    }
  }
}

TEST(ImageFile, ABadFileIsRefusedWithItsCause) {
  std::string damaged = Deflate(Bytes());
  damaged.back() ^= 1;
  const std::string compressed = "CompressedData = True\n";
  const std::string cases[][3] = {
      {"empty.tif", "", "is empty"},
      {"text.mha", "not an image\n", "no valid MetaImage header"},
      {"text.nrrd", "not an image\n", "no valid NRRD header"},
      {"text.nii", std::string(400, 'x'), "no valid NIfTI header"},
      {"text.png", "not an image\n", "no valid PNG"},
      {"text.tif", "not an image\n", "no valid TIFF"},
      {"frame.edf", "{}", "EDF"},
      {"terabytes.mha", Meta("", "LOCAL", "MET_FLOAT", "30000 30000 9000") + "x", "cut off"},
      {"bomb.mha", Meta(compressed, "LOCAL", "MET_FLOAT", "30000 30000 9000") + "x", "cut off"},
      {"wide.mha", Meta("", "LOCAL", "MET_FLOAT", "2000000000 2000000000 9") + "x", "limits"},
      {"nothing.mha", Meta("", "LOCAL", "MET_FLOAT", "4 0 4") + "x", "4 x 0 x 4"},
      {"flat.mha", Meta("ElementSpacing = 0 1 1\n") + Bytes(), "spacing 0"},
      {"mirrored.mha", Meta("ElementSpacing = 1 -2 1\n") + Bytes(), "spacing -2"},
      {"vector.mha", Meta("ElementNumberOfChannels = 2\n") + Bytes() + Bytes(), "vector image"},
      {"checksum.mha", Meta(compressed) + damaged, "damaged"},
      {"surplus.mha", Meta(compressed) + Deflate(Bytes() + "12"), "more pixels"},
      {"lost.mhd", Meta("", "gone.raw"), "gone.raw: cannot be opened"},
  };
  const std::string folder = MakeScratchFolder() + "/";
  for (const auto &[name, bytes, cause] : cases) {
    WriteFile(folder + name, bytes);
    EXPECT_THAT(Failure(folder + name), testing::AllOf(HasSubstr(name), HasSubstr(cause)));
  }
  ASSERT_EQ(mkfifo((folder + "pipe.mha").c_str(), 0600), 0);
  EXPECT_THAT(Failure(folder + "pipe.mha"), HasSubstr("not a regular file"));
}

TEST(ImageFile, ADamagedHeaderIsReadOrNamed) {
  static std::mt19937 engine(1); // so that --gtest_repeat tries new damage
  for (const Storage &storage : Storages()) {
    const std::string path = MakeScratchFolder() + "/" + storage.name;
    storage.write(path);
    const std::string whole = ReadFile(path);
    for (int round = 0; round < 20; ++round) {
      std::string bytes = whole;
      for (int change = 0; change <= round % 3; ++change) {
        // TIFF keeps its header at the end.
        const size_t at = engine() % std::min<size_t>(bytes.size(), 350);
        const auto value = static_cast<char>(round % 2 ? engine() : "019-e \n\xff"[engine() % 9]);
        bytes[bytes[0] == bytes[1] && at > 8 ? bytes.size() - at : at] = value;
      }
      WriteFile(path, bytes);
      EXPECT_THAT(Failure(path), testing::AnyOf("", testing::StartsWith(path + ": ")));
    }
  }
}

cone_grid GridOf(const std::string &path) {
  cone_io_image_file file;
  EXPECT_EQ(cone_io_image_file_open(path.c_str(), nullptr, &file, nullptr), CONE_OK) << path;
  const cone_grid grid = file.grid;
  cone_io_image_file_close(&file);
  return grid;
}

TEST(ImageFile, SpacingOriginAndDirectionSurviveItk) {
  const cone_io_itk_header header = {
      3,
      {{kColumns, kRows, kViews}, {0.5, 2, 3}, {-7, 8, 9}, {0, -1, 0, 0, 0, -1, 1, 0, 0}},
      CONE_UINT16};
  for (const char *name : {"/a.mha", "/a.mhd", "/a.nrrd", "/a.nii.gz"}) {
    const std::string path = MakeScratchFolder() + name;
    ASSERT_EQ(cone_io_itk_write(path.c_str(), &header, Bytes().data(), nullptr), CONE_OK);
    const cone_grid grid = GridOf(path);
    EXPECT_THAT(grid.spacing, testing::ElementsAreArray(header.grid.spacing)) << name;
    EXPECT_THAT(grid.origin, testing::ElementsAreArray(header.grid.origin)) << name;
    EXPECT_THAT(grid.direction, testing::ElementsAreArray(header.grid.direction)) << name;
  }
}

TEST(ImageFile, APngKeepsItsSpacing) {
  const std::string path = MakeScratchFolder() + "/a.png";
  const cone_io_itk_header header = {2, cone_grid_centred(4, 4, 1, 0.25), CONE_UINT8};
  ASSERT_EQ(cone_io_itk_write(path.c_str(), &header, Bytes().data(), nullptr), CONE_OK);
  EXPECT_THAT(GridOf(path).spacing, testing::ElementsAre(0.25, 0.25, 1));
}

TEST(ImageFile, TiffSpacingFollowsTheResolutionAsInItk) {
  const std::string path = MakeScratchFolder() + "/a.tif";
  for (const auto &[unit, spacing] :
       {std::pair{RESUNIT_INCH, 0.508}, {RESUNIT_CENTIMETER, 0.2}, {RESUNIT_NONE, 1.0}}) {
    TiffStyle style;
    style.more_tags = [unit = unit](TIFF *tiff) {
      TIFFSetField(tiff, TIFFTAG_RESOLUTIONUNIT, unit);
      TIFFSetField(tiff, TIFFTAG_XRESOLUTION, 50.0);
      TIFFSetField(tiff, TIFFTAG_YRESOLUTION, 25.0);
    };
    WriteTiff(path, style);
    cone_io_itk_header header;
    ASSERT_EQ(cone_io_itk_read_header(path.c_str(), &header, nullptr, nullptr), CONE_OK);
    EXPECT_DOUBLE_EQ(GridOf(path).spacing[0], spacing);
    EXPECT_DOUBLE_EQ(GridOf(path).spacing[1], header.grid.spacing[1]);
  }
}

TEST(ImageFile, TiffThumbnailsAreNotViews) {
  const std::string path = MakeScratchFolder() + "/a.tif";
  TiffStyle style;
  int page = 0;
  style.more_tags = [&page](TIFF *tiff) {
    TIFFSetField(tiff, TIFFTAG_SUBFILETYPE, page++ == 1 ? FILETYPE_REDUCEDIMAGE : 0);
  };
  WriteTiff(path, style);
  EXPECT_EQ(GridOf(path).size[2], kViews - 1);
}

TEST(ImageFile, ALargeImageJStackHasOneDirectory) {
  const std::string description = "ImageJ=1.54\nimages=3\n";
  const auto size = static_cast<uint32_t>(description.size() + 1), text = 8U + 2 + 7 * 12 + 4;
  // Each entry is its tag and type, its count, and its value.
  const uint32_t entries[7][3] = {{0x40100, 1, kColumns},
                                  {0x40101, 1, kRows},
                                  {0x30102, 1, 16},
                                  {0x30106, 1, 1},
                                  {0x2010e, size, text},
                                  {0x40111, 1, text + size},
                                  {0x40117, 1, 2 * kViewPixels}};
  const std::string path = MakeScratchFolder() + "/a.tif";
  WriteFile(path, std::string("II*\0\x08\0\0\0\x07\0", 10) +
                      std::string(reinterpret_cast<const char *>(entries), sizeof entries) +
                      std::string(4, '\0') + description + '\0' + Bytes());
  cone_io_image_file file;
  ASSERT_EQ(cone_io_image_file_open(path.c_str(), nullptr, &file, nullptr), CONE_OK);
  ASSERT_EQ(file.grid.size[2], kViews);
  ExpectRectangle(file, {{0, 0, kViews - 1}, {kColumns, kRows, 1}});
  cone_io_image_file_close(&file);
}

TEST(ImageFile, ABandNeedsNoOtherRowOfTheFile) {
  for (const char *name : {"/a.mha", "/a.nrrd", "/a.nii"}) {
    const std::string path = MakeScratchFolder() + name;
    WriteWithItk(path);
    cone_io_image_file file;
    ASSERT_EQ(cone_io_image_file_open(path.c_str(), nullptr, &file, nullptr), CONE_OK);
    EXPECT_FALSE(file.whole_views);
    const std::string whole = ReadFile(path);
    WriteFile(path, whole.substr(0, whole.size() - sizeof(uint16_t) * kColumns * (kRows - 5)));
    ExpectRectangle(file, {{0, 2, kViews - 1}, {kColumns, 3, 1}});
    cone_io_image_file_close(&file);
  }
}

} // namespace
} // namespace conebeam::test
