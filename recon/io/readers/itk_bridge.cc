#include "recon/io/readers/itk_bridge.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <locale>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include <NrrdIO.h>
#include <itkMetaImageIO.h>
#include <itkNiftiImageIO.h>
#include <itkNrrdImageIO.h>
#include <itkPNGImageIO.h>
#include <itkTIFFImageIO.h>
#include <itkVTKImageIO.h>
#include <nifti1_io.h>

#include "hal/base.h"
#include "recon/io/files/file_list.h"
#include "recon/io/readers/header_guard.h"
#include "recon/io/text/text.h"

namespace {

using Component = itk::IOComponentEnum;
using ImageIO = itk::ImageIOBase::Pointer;

constexpr std::array<std::pair<cone_pixel_type, Component>, 7> kTypes = {{
    {CONE_FLOAT32, Component::FLOAT},
    {CONE_UINT16, Component::USHORT},
    {CONE_UINT8, Component::UCHAR},
    {CONE_INT16, Component::SHORT},
    {CONE_UINT32, Component::UINT},
    {CONE_INT32, Component::INT},
    {CONE_FLOAT64, Component::DOUBLE},
}};

struct Unsupported : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// ITK's libraries keep global state, so one thread at a time uses them. ITK's warnings are off
// meanwhile. MetaIO has no such switch: header_guard.c refuses the files that it would complain of.
class ItkLock {
public:
  ItkLock() : lock_(Mutex()), shows_warnings_(itk::Object::GetGlobalWarningDisplay()) {
    itk::Object::GlobalWarningDisplayOff();
    nifti_set_debug_level(0);
  }

  ~ItkLock() { itk::Object::SetGlobalWarningDisplay(shows_warnings_); }

private:
  static std::mutex &Mutex() {
    static std::mutex mutex;
    return mutex;
  }

  std::lock_guard<std::mutex> lock_;
  bool shows_warnings_;
};

void SetDataPath(const std::string &header, const std::string &name, cone_io_layout &layout) {
  layout.path = strdup((std::filesystem::path(header).parent_path() / name).c_str());
  if (!layout.path) {
    throw std::bad_alloc();
  }
}

void LocateMeta(const char *path, cone_io_layout &layout) {
  MetaImage image;
  std::ifstream stream(path, std::ios::binary);
  if (!image.ReadStream(0, &stream, false)) {
    throw std::runtime_error("its header is damaged");
  }
  const std::string name = image.ElementDataFileName();
  const bool local = name == "LOCAL" || name == "Local" || name == "local";
  if (!image.BinaryData() || name.rfind("LIST", 0) == 0 || name.find('%') != std::string::npos) {
    return;
  }
  layout.encoding = image.CompressedData() ? CONE_IO_ENCODING_DEFLATE : CONE_IO_ENCODING_RAW;
  layout.swapped = image.BinaryDataByteOrderMSB() != MET_SystemByteOrderMSB();
  layout.offset = image.HeaderSize();
  if (!local) {
    SetDataPath(path, name, layout);
  } else if (layout.offset == 0 && (layout.offset = stream.tellg()) < 0) {
    throw std::runtime_error("the file is cut off after its header");
  }
}

void LocateNrrd(const char *path, cone_io_layout &layout) {
  const std::unique_ptr<Nrrd, decltype(&nrrdNuke)> image(nrrdNew(), nrrdNuke);
  const std::unique_ptr<NrrdIoState, decltype(&nrrdIoStateNix)> io(nrrdIoStateNew(),
                                                                   nrrdIoStateNix);
  io->skipData = io->keepNrrdDataFileOpen = 1;
  if (nrrdLoad(image.get(), path, io.get()) != 0) {
    free(biffGetDone(NRRD));
    throw std::runtime_error("its header is damaged");
  }
  if (!io->dataFile) {
    return;
  }
  const long offset = std::ftell(io->dataFile);
  io->dataFile = airFclose(io->dataFile);
  const bool gzip = io->encoding == nrrdEncodingGzip && io->byteSkip >= 0;
  if ((io->encoding != nrrdEncodingRaw && !gzip) || io->dataFNFormat || offset < 0) {
    return;
  }
  layout.encoding = gzip ? CONE_IO_ENCODING_DEFLATE : CONE_IO_ENCODING_RAW;
  layout.swapped = io->endian != airEndianUnknown && io->endian != airMyEndian();
  layout.offset = offset;
  layout.skip = gzip ? io->byteSkip : 0;
  if (io->dataFNArr->len == 1) {
    SetDataPath(path, io->dataFN[0], layout);
  }
}

// ITK's own call of this leaks when the pixels are damaged.
void ReadNrrd(const char *path, size_t bytes, void *pixels) {
  const std::unique_ptr<Nrrd, decltype(&nrrdNuke)> image(nrrdNew(), nrrdNuke);
  if (nrrdLoad(image.get(), path, nullptr) != 0) {
    free(biffGetDone(NRRD));
    throw std::runtime_error("its pixels are cut off or damaged");
  }
  std::memcpy(pixels, image->data,
              std::min(bytes, nrrdElementNumber(image.get()) * nrrdElementSize(image.get())));
}

void LocateNifti(const char *path, cone_io_layout &layout) {
  const std::unique_ptr<nifti_image, decltype(&nifti_image_free)> image(nifti_image_read(path, 0),
                                                                        nifti_image_free);
  if (!image) {
    throw std::runtime_error("its header is damaged");
  }
  const bool rescaled = (image->scl_slope != 0 && image->scl_slope != 1) || image->scl_inter != 0;
  if (rescaled || image->nifti_type != NIFTI_FTYPE_NIFTI1_1 || image->iname_offset < 0) {
    return;
  }
  const bool gzip = cone_io_has_extension(path, ".gz");
  layout.encoding = gzip ? CONE_IO_ENCODING_DEFLATE : CONE_IO_ENCODING_RAW;
  layout.swapped = image->byteorder != nifti_short_order();
  (gzip ? layout.skip : layout.offset) = image->iname_offset;
}

// ITK would pass a bad header on to niftilib, which complains on stderr.
bool IsNifti(const char *path) {
  int swapped = 0;
  const std::unique_ptr<nifti_1_header, decltype(&free)> header(
      nifti_read_header(path, &swapped, 0), free);
  if (!header || !nifti_hdr_looks_good(header.get())) {
    return false;
  }
  int pixel_bytes = 0;
  nifti_datatype_sizes(header->datatype, &pixel_bytes, nullptr);
  return pixel_bytes > 0 && header->dim[1] > 0;
}

// ITK copies the words of a VTK header into arrays of 256 bytes.
bool IsVtk(const char *path) {
  constexpr int kMostLines = 64, kLongestTitle = 257, kLongestLine = 255;
  std::ifstream stream(path, std::ios::binary);
  std::array<char, kLongestTitle + 1> line = {};
  for (int number = 1; number <= kMostLines; ++number) {
    if (!stream.getline(line.data(), number == 2 ? kLongestTitle + 1 : kLongestLine + 1)) {
      return false;
    }
    const cone_io_span text = cone_io_span_of(line.data());
    if (number > 2 && cone_io_has_word(text, " scalars vectors tensors ")) {
      return true;
    }
  }
  return false;
}

// ITK takes missing numbers of a text file for read.
void CountVtkNumbers(const char *path, const itk::VTKImageIO &io) {
  std::ifstream stream(path, std::ios::binary);
  stream.imbue(std::locale::classic());
  stream.seekg(io.GetHeaderSize());
  double number = 0;
  for (auto left = io.GetImageSizeInPixels(); left > 0; --left) {
    if (!(stream >> number)) {
      throw std::runtime_error("its pixels are cut off or damaged");
    }
  }
}

void LocateVtk(const char *path, cone_io_layout &layout) {
  const auto io = itk::VTKImageIO::New();
  io->SetFileName(path);
  io->ReadImageInformation();
  if (io->GetHeaderSize() < 0) {
    throw std::runtime_error("the file is cut off after its header");
  }
  if (io->GetFileType() == itk::IOFileEnum::ASCII) {
    CountVtkNumbers(path, *io);
    return;
  }
  layout.encoding = CONE_IO_ENCODING_RAW;
  layout.offset = io->GetHeaderSize();
  layout.swapped = __BYTE_ORDER__ != __ORDER_BIG_ENDIAN__;
}

template <typename IO> ImageIO Create() {
  return IO::New().GetPointer();
}

// Making each reader by name needs no factories, and links no other format.
struct Format {
  const char *name;
  std::array<const char *, 2> extensions;
  ImageIO (*create)();
  bool (*recognise)(const char *path);                      // or null
  void (*locate)(const char *path, cone_io_layout &layout); // or null
};

constexpr std::array<Format, 6> kFormats = {{
    {"MetaImage", {".mha", ".mhd"}, Create<itk::MetaImageIO>, nullptr, LocateMeta},
    {"NRRD", {".nrrd", ".nhdr"}, Create<itk::NrrdImageIO>, nullptr, LocateNrrd},
    {"NIfTI", {".nii", ".nii.gz"}, Create<itk::NiftiImageIO>, IsNifti, LocateNifti},
    {"VTK", {".vtk", ".vtk"}, Create<itk::VTKImageIO>, IsVtk, LocateVtk},
    {"TIFF", {".tif", ".tiff"}, Create<itk::TIFFImageIO>, nullptr, nullptr},
    {"PNG", {".png", ".png"}, Create<itk::PNGImageIO>, nullptr, nullptr},
}};

const Format &FormatOf(const char *path) {
  for (const Format &format : kFormats) {
    if (cone_io_has_extension(path, format.extensions[0]) ||
        cone_io_has_extension(path, format.extensions[1])) {
      return format;
    }
  }
  throw Unsupported("its extension is of no known image format");
}

cone_pixel_type PixelType(const itk::ImageIOBase &io) {
  if (io.GetNumberOfComponents() != 1) {
    throw Unsupported("it is a colour or vector image; only one value a pixel is supported");
  }
  for (const auto &[type, component] : kTypes) {
    if (component == io.GetComponentType()) {
      return type;
    }
  }
  throw Unsupported("pixels of type " +
                    itk::ImageIOBase::GetComponentTypeAsString(io.GetComponentType()) +
                    " are not supported");
}

// Of the first three dimensions.
cone_grid GridOf(const itk::ImageIOBase &io) {
  const unsigned kept = std::min(io.GetNumberOfDimensions(), 3U);
  cone_grid grid = cone_grid_centred(1, 1, 1, 1);
  for (unsigned axis = 0; axis < kept; ++axis) {
    grid.size[axis] = static_cast<int64_t>(io.GetDimensions(axis));
    grid.spacing[axis] = io.GetSpacing(axis);
    grid.origin[axis] = io.GetOrigin(axis);
    for (unsigned row = 0; row < kept; ++row) {
      grid.direction[3 * row + axis] = io.GetDirection(axis).at(row);
    }
  }
  return grid;
}

cone_io_itk_field DescribeField(const itk::ImageIOBase &io) {
  const unsigned dimensions = io.GetNumberOfDimensions();
  const bool is_double = io.GetComponentType() == Component::DOUBLE;
  if (dimensions < 3 || dimensions > 4 || io.GetNumberOfComponents() != 3) {
    throw std::runtime_error("it has " + std::to_string(dimensions) + " dimensions and " +
                             std::to_string(io.GetNumberOfComponents()) +
                             " numbers a point; a field has x, y, z and the frame, and 3 numbers");
  }
  if (!is_double && io.GetComponentType() != Component::FLOAT) {
    throw std::runtime_error("its numbers are integers; a field has floats or doubles");
  }
  return {GridOf(io),
          dimensions == 4 ? static_cast<int64_t>(io.GetDimensions(3)) : 1,
          is_double ? CONE_FLOAT64 : CONE_FLOAT32,
          {}};
}

cone_io_itk_header Describe(const itk::ImageIOBase &io) {
  const unsigned dimensions = io.GetNumberOfDimensions(), kept = std::min(dimensions, 3U);
  for (unsigned axis = kept; axis < dimensions; ++axis) {
    if (io.GetDimensions(axis) != 1) {
      throw Unsupported("it has more than three dimensions");
    }
  }
  if (dimensions < 2) {
    throw Unsupported("it has fewer than two dimensions");
  }
  return {static_cast<int>(kept), GridOf(io), PixelType(io)};
}

ImageIO Open(const Format &format, const char *path) {
  const ImageIO io = format.create();
  io->SetFileName(path);
  // In place of ITK's own text, which names addresses and source files, and seldom the cause.
  const std::string complaint = std::string("it has no valid ") + format.name + " header";
  if (format.recognise && !format.recognise(path)) {
    throw std::runtime_error(complaint);
  }
  try {
    io->ReadImageInformation();
  } catch (const itk::ExceptionObject &) {
    throw std::runtime_error(complaint);
  }
  return io;
}

void SelectAll(itk::ImageIOBase &io) {
  itk::ImageIORegion region(io.GetNumberOfDimensions());
  for (unsigned axis = 0; axis < io.GetNumberOfDimensions(); ++axis) {
    region.SetSize(axis, io.GetDimensions(axis));
  }
  io.SetIORegion(region);
}

void Prescribe(const cone_io_itk_header &header, itk::ImageIOBase &io) {
  io.SetNumberOfDimensions(header.dimensions);
  for (int axis = 0; axis < header.dimensions; ++axis) {
    io.SetDimensions(axis, header.grid.size[axis]);
    io.SetSpacing(axis, header.grid.spacing[axis]);
    io.SetOrigin(axis, header.grid.origin[axis]);
    std::vector<double> direction(header.dimensions);
    for (int row = 0; row < header.dimensions; ++row) {
      direction[row] = header.grid.direction[3 * row + axis];
    }
    io.SetDirection(axis, direction);
  }
  for (const auto &[type, component] : kTypes) {
    if (type == header.type) {
      io.SetComponentType(component);
    }
  }
  io.SetPixelType(itk::IOPixelEnum::SCALAR);
  io.SetNumberOfComponents(1);
}

// Runs `work` and turns what it throws into a status. One of ITK's becomes `status` and `message`.
template <typename Work>
cone_status Guard(cone_status status, const char *message, cone_error *error, Work work) {
  try {
    work();
    return CONE_OK;
  } catch (const Unsupported &failure) {
    return cone_error_set(error, CONE_UNSUPPORTED, "%s", failure.what());
  } catch (const std::runtime_error &failure) {
    return cone_error_set(error, status, "%s", failure.what());
  } catch (const std::bad_alloc &) {
    return cone_error_set(error, CONE_OUT_OF_MEMORY, "out of memory");
  } catch (...) {
    return cone_error_set(error, status, "%s", message);
  }
}

} // namespace

cone_status cone_io_itk_read_header(const char *path, cone_io_itk_header *header,
                                    cone_io_layout *layout, cone_error *error) {
  CONE_TRY(cone_io_check_text_header(path, error));
  return Guard(CONE_INVALID_ARGUMENT, "its header is damaged", error, [&] {
    const Format &format = FormatOf(path);
    const ItkLock lock;
    *header = Describe(*Open(format, path));
    if (layout) {
      *layout = {};
      if (format.locate) {
        format.locate(path, *layout);
      }
    }
  });
}

cone_status cone_io_itk_read(const char *path, const cone_io_itk_header *header, void *pixels,
                             cone_error *error) {
  return Guard(CONE_INVALID_ARGUMENT, "its pixels are cut off or damaged", error, [&] {
    const Format &format = FormatOf(path);
    const ItkLock lock;
    const ImageIO io = Open(format, path);
    const cone_io_itk_header found = Describe(*io);
    if (found.type != header->type ||
        !std::equal(found.grid.size, found.grid.size + 3, header->grid.size)) {
      throw std::runtime_error("the file has changed since it was opened");
    }
    SelectAll(*io);
    if (format.locate == LocateNrrd) {
      ReadNrrd(path, io->GetImageSizeInBytes(), pixels);
    } else {
      io->Read(pixels);
    }
  });
}

cone_status cone_io_itk_read_field(const char *path, cone_io_itk_field *field, void *numbers,
                                   cone_error *error) {
  CONE_TRY(cone_io_check_text_header(path, error));
  return Guard(CONE_INVALID_ARGUMENT, "it is cut off or damaged", error, [&] {
    const Format &format = FormatOf(path);
    const ItkLock lock;
    const ImageIO io = Open(format, path);
    const cone_io_itk_field found = DescribeField(*io);
    if (!numbers) {
      *field = found;
      if (format.locate) {
        format.locate(path, field->layout);
      }
      return;
    }
    if (found.type != field->type || found.frames != field->frames ||
        !std::equal(found.grid.size, found.grid.size + 3, field->grid.size)) {
      throw std::runtime_error("the file has changed since it was opened");
    }
    SelectAll(*io);
    io->Read(numbers);
  });
}

cone_status cone_io_itk_write(const char *path, const cone_io_itk_header *header,
                              const void *pixels, cone_error *error) {
  return Guard(CONE_IO_ERROR, "cannot be written; the disk may be full", error, [&] {
    const Format &format = FormatOf(path);
    const ItkLock lock;
    const ImageIO io = format.create();
    io->SetFileName(path);
    io->SetUseCompression(cone_io_has_extension(path, ".png"));
    Prescribe(*header, *io);
    SelectAll(*io);
    // ITK does not look at the result of closing a PNG, which is when its last bytes are written.
    errno = 0;
    io->Write(pixels);
    if (errno == ENOSPC || errno == EDQUOT || errno == EFBIG || errno == EIO) {
      throw std::runtime_error(std::string("cannot be written: ") + std::strerror(errno));
    }
  });
}
