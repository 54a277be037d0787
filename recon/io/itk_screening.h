// Checks that a file's header is safe to hand to the library that ITK reads it with. They throw
// std::runtime_error for a header that is past the limits.
#ifndef RECON_IO_ITK_SCREENING_H
#define RECON_IO_ITK_SCREENING_H

#include <cstdlib>
#include <fstream>
#include <memory>
#include <sstream>
#include <stdexcept>
#include <string>

#include <nifti1_io.h>

namespace conebeam::screening {

// The next line of a text header, without its end. Returns false at the end of the file.
inline bool NextLine(std::istream &stream, std::string &line, size_t &header_bytes) {
  constexpr size_t kMaxHeaderBytes = 1 << 20;
  line.clear();
  int next = EOF;
  while (++header_bytes <= kMaxHeaderBytes && (next = stream.get()) != '\n' && next != EOF) {
    line += static_cast<char>(next);
  }
  if (header_bytes > kMaxHeaderBytes) {
    throw std::runtime_error("its header does not end within the limit of 1 MiB");
  }
  line.erase(line.find_last_not_of("\r \t") + 1);
  return next != EOF || !line.empty();
}

// MetaIO trusts its input: it keeps fields in fixed buffers, and loops on a negative NDims.
inline bool IsMeta(const char *path) {
  constexpr size_t kMaxKey = 250, kMaxLine = 32000;
  constexpr long kMaxDimensions = 10;
  std::ifstream stream(path, std::ios::binary);
  std::string line;
  for (size_t bytes = 0; NextLine(stream, line, bytes);) {
    const size_t separator = line.find_first_of("=:");
    if (line.empty()) {
      continue;
    }
    if (separator > kMaxKey || line.size() > kMaxLine || line.find('\0') != std::string::npos) {
      return false;
    }
    std::string key;
    std::istringstream(line.substr(0, separator)) >> key;
    if (key == "NDims") {
      char *end = nullptr;
      const long dimensions = std::strtol(&line[separator + 1], &end, 10);
      if (*end != '\0' || dimensions < 1 || dimensions > kMaxDimensions) {
        return false;
      }
    } else if (key == "ElementDataFile") {
      return true;
    }
  }
  return false;
}

// NrrdIO would hold a header of any size, and quotes a bad field into a fixed buffer.
inline bool IsNrrd(const char *path) {
  constexpr size_t kMaxField = 800;
  std::ifstream stream(path, std::ios::binary);
  std::string line;
  size_t bytes = 0;
  bool valid =
      NextLine(stream, line, bytes) && line.rfind("NRRD", 0) == 0 && line.size() <= kMaxField;
  while (valid && NextLine(stream, line, bytes) && !line.empty()) {
    const bool is_field = line[0] != '#' && line.find(":=") >= line.find(": ");
    valid = line.find('\0') == std::string::npos && (!is_field || line.size() <= kMaxField);
  }
  return valid;
}

// ITK would pass a bad header on to niftilib, which complains on stderr.
inline bool IsNifti(const char *path) {
  int swapped = 0;
  const std::unique_ptr<nifti_1_header, decltype(&free)> header(
      nifti_read_header(path, &swapped, 0), free);
  return header && nifti_hdr_looks_good(header.get()) && nifti_is_valid_datatype(header->datatype);
}

} // namespace conebeam::screening

#endif
