#include <expat.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "hal/base.h"
#include "recon/io/files/files.h"
#include "recon/io/text/metadata.h"

/* Longer text in an element is no setting, and is cut. */
enum { LONGEST_TEXT = 1024 };

typedef struct xml_reader {
  XML_Parser parser;
  cone_io_metadata *metadata;
  cone_status status;
  cone_error *error;
  int depth;
  char names[CONE_IO_MAX_METADATA_DEPTH + 1][CONE_IO_MAX_METADATA_NAME + 1]; /* open elements */
  char text[LONGEST_TEXT];
  int text_length;
} xml_reader;

static const char *without_prefix(const char *name) {
  const char *colon = strrchr(name, ':');
  return colon ? colon + 1 : name;
}

static void stop_unless_ok(xml_reader *reader, cone_status status) {
  if (status != CONE_OK) {
    reader->status = status;
    (void)XML_StopParser(reader->parser, XML_FALSE);
  }
}

static void XMLCALL start_element(void *user, const char *name, const char **attributes) {
  xml_reader *reader = user;
  if (reader->depth == CONE_IO_MAX_METADATA_DEPTH) {
    stop_unless_ok(reader, cone_error_set(reader->error, CONE_INVALID_ARGUMENT,
                                          "its elements nest deeper than the limit of %d",
                                          CONE_IO_MAX_METADATA_DEPTH));
    return;
  }
  char *element = reader->names[++reader->depth];
  (void)snprintf(element, sizeof *reader->names, "%s", without_prefix(name));
  reader->text_length = 0;
  for (; *attributes && reader->status == CONE_OK; attributes += 2) {
    stop_unless_ok(reader,
                   cone_io_metadata_add(reader->metadata, element, without_prefix(attributes[0]),
                                        cone_io_span_of(attributes[1]), reader->error));
  }
}

static void XMLCALL add_text(void *user, const char *text, int length) {
  xml_reader *reader = user;
  const int taken = (int)cone_min(length, LONGEST_TEXT - reader->text_length);
  memcpy(reader->text + reader->text_length, text, (size_t)taken);
  reader->text_length += taken;
}

static void XMLCALL end_element(void *user, const char *name) {
  (void)name;
  xml_reader *reader = user;
  if (reader->status != CONE_OK) {
    return;
  }
  --reader->depth;
  const cone_io_span text = {reader->text, reader->text_length};
  stop_unless_ok(reader,
                 cone_io_metadata_add(reader->metadata, reader->names[reader->depth],
                                      reader->names[reader->depth + 1], text, reader->error));
  reader->text_length = 0;
}

/* No scanner declares entities, and they can make a small file large. */
static void XMLCALL start_doctype(void *user, const char *name, const char *system_id,
                                  const char *public_id, int has_declarations) {
  (void)name, (void)system_id, (void)public_id;
  xml_reader *reader = user;
  if (has_declarations) {
    stop_unless_ok(reader, cone_error_set(reader->error, CONE_INVALID_ARGUMENT,
                                          "its DOCTYPE has declarations, which are not read"));
  }
}

cone_status cone_io_parse_xml(cone_io_span text, cone_io_metadata *metadata, cone_error *error) {
  xml_reader reader = {.parser = XML_ParserCreate(NULL), .metadata = metadata, .error = error};
  if (!reader.parser) {
    return cone_io_out_of_memory(error);
  }
  XML_SetUserData(reader.parser, &reader);
  XML_SetElementHandler(reader.parser, start_element, end_element);
  XML_SetCharacterDataHandler(reader.parser, add_text);
  XML_SetStartDoctypeDeclHandler(reader.parser, start_doctype);
  if (XML_Parse(reader.parser, text.start, text.length, XML_TRUE) != XML_STATUS_OK &&
      reader.status == CONE_OK) {
    reader.status = cone_error_set(error, CONE_INVALID_ARGUMENT, "line %lu: %s",
                                   (unsigned long)XML_GetCurrentLineNumber(reader.parser),
                                   XML_ErrorString(XML_GetErrorCode(reader.parser)));
  }
  XML_ParserFree(reader.parser);
  return reader.status;
}
