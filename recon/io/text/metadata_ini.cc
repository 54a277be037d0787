#include <algorithm>
#include <boost/property_tree/ini_parser.hpp>
#include <new>
#include <sstream>
#include <string>

#include "hal/base.h"
#include "recon/io/files/files.h"
#include "recon/io/text/metadata.h"

namespace {

// The parser builds its whole tree before any value can be counted.
cone_status CheckLength(cone_io_span text, cone_error *error) {
  if (std::count(text.start, text.start + text.length, '\n') > CONE_IO_MAX_METADATA_ENTRIES) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "it has more than the limit of %d lines",
                          CONE_IO_MAX_METADATA_ENTRIES);
  }
  return CONE_OK;
}

cone_status Parse(cone_io_span text, cone_io_metadata *metadata, cone_error *error) {
  std::istringstream stream(std::string(text.start, text.length));
  stream.imbue(std::locale::classic());
  boost::property_tree::ptree sections;
  boost::property_tree::read_ini(stream, sections);
  for (const auto &[section, entries] : sections) {
    for (const auto &[key, value] : entries) {
      CONE_TRY(cone_io_metadata_add(metadata, section.c_str(), key.c_str(),
                                    cone_io_span_of(value.data().c_str()), error));
    }
  }
  return CONE_OK;
}

} // namespace

cone_status cone_io_parse_ini(cone_io_span text, cone_io_metadata *metadata, cone_error *error) {
  CONE_TRY(cone_io_check_text(&text, error));
  CONE_TRY(CheckLength(text, error));
  try {
    return Parse(text, metadata, error);
  } catch (const boost::property_tree::ini_parser_error &failure) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "line %lu: %s", failure.line(),
                          failure.message().c_str());
  } catch (const std::bad_alloc &) {
    return cone_io_out_of_memory(error);
  }
}
