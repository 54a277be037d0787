#define _GNU_SOURCE
#include "conebeam/io/files.h"

#include <errno.h>
#include <float.h>
#include <math.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include <expat.h>

#include "hal/base.h"
#include "hal/os/plain_locale.h"
#include "recon/io/files/files.h"

#define ROOT "RTKThreeDCircularGeometry"
#define RADIUS "RadiusCylindricalDetector"
#define DEGREE (CONE_PI / 180)
#define MATRIX_ENTRIES 12

/* How far an entry of a Matrix may be from what the parameters give: RTK's absolute tolerance, a
 * share of the entry's scale for parameters printed with six digits, and the entry's own rounding
 * up to a larger share. */
#define MATRIX_TOLERANCE 0.001
#define PARAMETER_ROUNDING 2e-5
#define MOST_ENTRY_ROUNDING 0.01

#define MAX_FILE_BYTES (INT64_C(1) << 30)
#define MAX_TAG_BYTES (1 << 20)
#define MAX_TEXT_BYTES 4096
#define MAX_DEPTH 64
#define CHUNK_BYTES 65536

typedef struct xml_view {
  cone_view_parameters parameters;
  cone_collimation jaws;
} xml_view;

static const xml_view default_view = {.jaws = {DBL_MAX, DBL_MAX, DBL_MAX, DBL_MAX}};

typedef enum element_kind { LENGTH, ANGLE, JAW } element_kind;

typedef struct xml_element {
  const char *name;
  element_kind kind;
  size_t offset;
} xml_element;

/* The gantry angle comes first, and is written in every view. */
static const xml_element elements[] = {
    {"GantryAngle", ANGLE, offsetof(xml_view, parameters.gantry_angle)},
    {"SourceToIsocenterDistance", LENGTH, offsetof(xml_view, parameters.source_to_isocentre)},
    {"SourceToDetectorDistance", LENGTH, offsetof(xml_view, parameters.source_to_detector)},
    {"SourceOffsetX", LENGTH, offsetof(xml_view, parameters.source_offset[0])},
    {"SourceOffsetY", LENGTH, offsetof(xml_view, parameters.source_offset[1])},
    {"ProjectionOffsetX", LENGTH, offsetof(xml_view, parameters.projection_offset[0])},
    {"ProjectionOffsetY", LENGTH, offsetof(xml_view, parameters.projection_offset[1])},
    {"InPlaneAngle", ANGLE, offsetof(xml_view, parameters.in_plane_angle)},
    {"OutOfPlaneAngle", ANGLE, offsetof(xml_view, parameters.out_of_plane_angle)},
    {"CollimationUInf", JAW, offsetof(xml_view, jaws.u_lower)},
    {"CollimationUSup", JAW, offsetof(xml_view, jaws.u_upper)},
    {"CollimationVInf", JAW, offsetof(xml_view, jaws.v_lower)},
    {"CollimationVSup", JAW, offsetof(xml_view, jaws.v_upper)},
};

#define ELEMENT_COUNT (sizeof elements / sizeof elements[0])

/* Reading */

typedef struct xml_reader {
  XML_Parser parser;
  cone_error failure;
  int depth;
  char text[MAX_TEXT_BYTES + 1]; /* since the last start tag, with each run of spaces made one */
  size_t text_length;
  xml_view current; /* a value holds until the next of its name */
  double matrix[MATRIX_ENTRIES];
  double matrix_rounding[MATRIX_ENTRIES];
  int has_matrix;
  double radius; /* one for all views: the last that is given */
  cone_view_parameters *views;
  cone_collimation *jaws;
  int64_t view_count;
} xml_reader;

static void stop_unless_ok(xml_reader *reader, cone_status status) {
  if (status != CONE_OK) {
    (void)cone_error_set(&reader->failure, status, "line %lu: %s",
                         (unsigned long)XML_GetCurrentLineNumber(reader->parser),
                         reader->failure.message);
    (void)XML_StopParser(reader->parser, XML_FALSE);
  }
}

static cone_status check_root(const char *name, const char **attributes, cone_error *error) {
  if (strcmp(name, ROOT) != 0) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "the root is <%s>, not <" ROOT ">", name);
  }
  const char *version = "";
  for (; *attributes; attributes += 2) {
    version = strcmp(attributes[0], "version") == 0 ? attributes[1] : version;
  }
  if (strcmp(version, "2") != 0 && strcmp(version, "3") != 0) {
    return cone_error_set(error, CONE_UNSUPPORTED, "the version is '%s', not 2 or 3", version);
  }
  return CONE_OK;
}

static void start_element(void *user, const char *name, const char **attributes) {
  xml_reader *reader = user;
  reader->text_length = 0;
  if (reader->depth++ == 0) {
    stop_unless_ok(reader, check_root(name, attributes, &reader->failure));
  } else if (reader->depth > MAX_DEPTH) {
    stop_unless_ok(reader, cone_error_set(&reader->failure, CONE_INVALID_ARGUMENT,
                                          "elements are nested over %d deep", MAX_DEPTH));
  }
}

static void add_text(void *user, const char *text, int length) {
  xml_reader *reader = user;
  for (int index = 0; index < length && reader->text_length < MAX_TEXT_BYTES; ++index) {
    if ((unsigned char)text[index] > ' ') {
      reader->text[reader->text_length++] = text[index];
    } else if (reader->text_length > 0 && reader->text[reader->text_length - 1] != ' ') {
      reader->text[reader->text_length++] = ' ';
    }
  }
}

static cone_status read_numbers(xml_reader *reader, const char *name, element_kind kind, int count,
                                double *values) {
  reader->text[reader->text_length] = '\0';
  if (reader->text_length == MAX_TEXT_BYTES) {
    return cone_error_set(&reader->failure, CONE_INVALID_ARGUMENT,
                          "<%s> holds more than the limit of %d characters", name,
                          MAX_TEXT_BYTES - 1);
  }
  const char *next = reader->text;
  int valid = 1;
  for (int index = 0; valid && index < count; ++index) {
    char *end = NULL;
    values[index] = strtod(next, &end);
    /* RTK writes an open jaw as DBL_MAX rounded up, which overflows. */
    values[index] = kind == JAW && values[index] == INFINITY ? DBL_MAX : values[index];
    valid = end != next && isfinite(values[index]) && (*end == ' ' || *end == '\0');
    next = end;
  }
  if (valid && next[strspn(next, " ")] == '\0') {
    return CONE_OK;
  }
  return cone_error_set(&reader->failure, CONE_INVALID_ARGUMENT, "<%s> holds '%.80s', not %s", name,
                        reader->text, count == 1 ? "a finite number" : "12 finite numbers");
}

/* Half a unit of the last digit of each number in the text, which read_numbers has accepted. */
static void measure_rounding(const char *text, double rounding[MATRIX_ENTRIES]) {
  for (int entry = 0; entry < MATRIX_ENTRIES; ++entry) {
    text += strspn(text, " ");
    const char *point = text + strcspn(text, ".eE "), *end = text + strcspn(text, "eE ");
    const double decimals = *point == '.' ? (double)(end - point - 1) : 0;
    const double exponent = *end == 'e' || *end == 'E' ? strtod(end + 1, NULL) : 0;
    rounding[entry] = pow(10, exponent - decimals) / 2;
    text += strcspn(text, " ");
  }
}

static double tolerance_of(const xml_reader *reader, const double *expected, int entry) {
  const double *row = expected + (entry - entry % 4);
  const double scale = fmax(hypot(hypot(row[0], row[1]), row[2]), fabs(expected[entry]));
  return MATRIX_TOLERANCE + PARAMETER_ROUNDING * scale +
         fmin(reader->matrix_rounding[entry], MOST_ENTRY_ROUNDING * scale);
}

static cone_status check_matrix(const xml_reader *reader, cone_error *error) {
  cone_geometry *view = NULL;
  double expected[MATRIX_ENTRIES];
  if (cone_geometry_from_parameters(&reader->current.parameters, NULL, 1, &view, NULL) != CONE_OK) {
    return CONE_OK; /* the whole geometry will fail likewise, and name the view */
  }
  const cone_status status = cone_geometry_get_matrix(view, 0, NULL, expected, error);
  cone_geometry_destroy(view);
  for (int entry = 0; status == CONE_OK && entry < MATRIX_ENTRIES; ++entry) {
    if (fabs(reader->matrix[entry] - expected[entry]) > tolerance_of(reader, expected, entry)) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT,
                            "the Matrix of view %lld has %.10g in row %d, column %d, where the "
                            "parameters give %.10g",
                            (long long)reader->view_count, reader->matrix[entry], entry / 4 + 1,
                            entry % 4 + 1, expected[entry]);
    }
  }
  return status;
}

static cone_status add_view(xml_reader *reader, cone_error *error) {
  const int64_t count = reader->view_count;
  if (count == CONE_MAX_VIEWS) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "there are over %d views", CONE_MAX_VIEWS);
  }
  if (reader->has_matrix) {
    CONE_TRY(check_matrix(reader, error));
  }
  if ((count & (count - 1)) == 0) {
    const size_t capacity = cone_max(2 * count, 1);
    void *views = realloc(reader->views, capacity * sizeof *reader->views);
    reader->views = views ? views : reader->views;
    void *jaws = realloc(reader->jaws, capacity * sizeof *reader->jaws);
    reader->jaws = jaws ? jaws : reader->jaws;
    if (!views || !jaws) {
      return cone_io_out_of_memory(error);
    }
  }
  reader->views[count] = reader->current.parameters;
  reader->jaws[count] = reader->current.jaws;
  reader->view_count = count + 1;
  reader->has_matrix = 0;
  return CONE_OK;
}

static cone_status take_element(xml_reader *reader, const char *name) {
  double value = 0;
  if (strcasecmp(name, "Projection") == 0) {
    return add_view(reader, &reader->failure);
  }
  if (strcasecmp(name, "Matrix") == 0) {
    reader->has_matrix = 1;
    CONE_TRY(read_numbers(reader, name, LENGTH, MATRIX_ENTRIES, reader->matrix));
    measure_rounding(reader->text, reader->matrix_rounding);
    return CONE_OK;
  }
  if (strcasecmp(name, RADIUS) == 0) {
    return read_numbers(reader, name, LENGTH, 1, &reader->radius);
  }
  const char *wanted = strcasecmp(name, "Angle") == 0 ? elements[0].name : name;
  for (const xml_element *element = elements; element < elements + ELEMENT_COUNT; ++element) {
    if (strcasecmp(wanted, element->name) == 0) {
      CONE_TRY(read_numbers(reader, name, element->kind, 1, &value));
      value *= element->kind == ANGLE ? DEGREE : 1;
      memcpy((char *)&reader->current + element->offset, &value, sizeof value);
    }
  }
  return CONE_OK;
}

static void end_element(void *user, const char *name) {
  xml_reader *reader = user;
  --reader->depth;
  if (reader->failure.status == CONE_OK) {
    stop_unless_ok(reader, take_element(reader, name));
  }
}

/* Declarations of entities could make a small file expand without bound, and RTK writes none. */
static void start_doctype(void *user, const char *name, const char *system, const char *public,
                          int has_declarations) {
  (void)name, (void)system, (void)public;
  xml_reader *reader = user;
  if (has_declarations) {
    stop_unless_ok(reader, cone_error_set(&reader->failure, CONE_UNSUPPORTED,
                                          "declarations in the DOCTYPE are not supported"));
  }
}

/* Names and numbers are ASCII, so any code page that Expat lacks can be read as Latin-1. */
static int XMLCALL read_as_latin_1(void *user, const XML_Char *name, XML_Encoding *encoding) {
  (void)user;
  (void)name;
  for (int byte = 0; byte < 256; ++byte) {
    encoding->map[byte] = byte;
  }
  return XML_STATUS_OK;
}

static cone_status parse(xml_reader *reader, int descriptor, int64_t length, cone_error *error) {
  if (length == 0 || length > MAX_FILE_BYTES) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "the file is %s",
                          length == 0 ? "empty" : "over the limit of 1 GiB");
  }
  XML_Parser parser = reader->parser;
  XML_SetUnknownEncodingHandler(parser, read_as_latin_1, NULL);
  XML_SetUserData(parser, reader);
  XML_SetElementHandler(parser, start_element, end_element);
  XML_SetCharacterDataHandler(parser, add_text);
  XML_SetStartDoctypeDeclHandler(parser, start_doctype);
  for (int64_t done = 0; done < length;) {
    const int count = (int)cone_min(CHUNK_BYTES, length - done);
    void *chunk = XML_GetBuffer(parser, count);
    CONE_TRY(chunk ? cone_io_read_at(descriptor, done, chunk, count, error)
                   : cone_io_out_of_memory(error));
    done += count;
    if (XML_ParseBuffer(parser, count, done == length) != XML_STATUS_OK) {
      if (reader->failure.status != CONE_OK) {
        return cone_error_set(error, reader->failure.status, "%s", reader->failure.message);
      }
      return cone_error_set(error, CONE_INVALID_ARGUMENT, "line %lu: malformed XML: %s",
                            (unsigned long)XML_GetCurrentLineNumber(parser),
                            XML_ErrorString(XML_GetErrorCode(parser)));
    }
    if (done < length && done - XML_GetCurrentByteIndex(parser) > MAX_TAG_BYTES) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT, "a tag or comment is over 1 MiB long");
    }
  }
  return reader->view_count > 0 ? CONE_OK
                                : cone_error_set(error, CONE_INVALID_ARGUMENT,
                                                 "it has no views: there is no <Projection>");
}

static cone_status read_file(const char *path, cone_geometry **geometry, cone_error *error) {
  int descriptor = -1;
  int64_t length = 0;
  CONE_TRY(cone_io_open_file(path, &descriptor, &length, error));
  xml_reader reader = {.parser = XML_ParserCreate(NULL), .current = default_view};
  cone_status status =
      reader.parser ? parse(&reader, descriptor, length, error) : cone_io_out_of_memory(error);
  cone_geometry *flat = NULL;
  if (status == CONE_OK) {
    status =
        cone_geometry_from_parameters(reader.views, reader.jaws, reader.view_count, &flat, error);
  }
  if (status == CONE_OK) {
    status = cone_geometry_cylindrical(flat, reader.radius, geometry, error);
  }
  cone_geometry_destroy(flat);
  XML_ParserFree(reader.parser);
  free(reader.views);
  free(reader.jaws);
  close(descriptor);
  return status;
}

cone_status cone_geometry_read_rtk_xml(const char *path, cone_geometry **geometry,
                                       cone_error *error) {
  *geometry = NULL;
  const cone_hal_locales locales = cone_hal_enter_plain_locale();
  const cone_status status = read_file(path, geometry, error);
  cone_hal_leave_plain_locale(locales);
  return cone_io_blame(path, status, error);
}

/* Writing */

/* In the file's units, with angles in [0, 360) even after rounding to 15 digits. */
static double file_value(const xml_view *view, const xml_element *element) {
  static const double nearly_a_turn = 360 - 1e-12;
  double value = 0;
  memcpy(&value, (const char *)view + element->offset, sizeof value);
  if (element->kind == ANGLE) {
    value = fmod(value / DEGREE, 360);
    value += value < 0 ? 360 : 0;
    value = value < nearly_a_turn ? value : 0;
  }
  return value + 0.0; /* which turns -0 into 0 */
}

static void write_element(FILE *file, const char *indent, const xml_view *view,
                          const xml_element *element) {
  const double value = file_value(view, element);
  const int digits = value == DBL_MAX ? DBL_DECIMAL_DIG : DBL_DIG;
  (void)fprintf(file, "%s<%s>%.*g</%s>\n", indent, element->name, digits, value, element->name);
}

static cone_status get_view(const cone_geometry *geometry, int64_t index, xml_view *view,
                            cone_error *error) {
  return cone_geometry_get_parameters(geometry, index, &view->parameters, &view->jaws, error);
}

static cone_status write_view(FILE *file, const cone_geometry *geometry, int64_t index,
                              const int *varies, cone_error *error) {
  xml_view view;
  double matrix[MATRIX_ENTRIES];
  CONE_TRY(get_view(geometry, index, &view, error));
  CONE_TRY(cone_geometry_get_matrix(geometry, index, NULL, matrix, error));
  (void)fputs("  <Projection>\n", file);
  for (size_t element = 0; element < ELEMENT_COUNT; ++element) {
    if (varies[element]) {
      write_element(file, "    ", &view, &elements[element]);
    }
  }
  (void)fputs("    <Matrix>\n", file);
  for (const double *row = matrix; row < matrix + MATRIX_ENTRIES; row += 4) {
    (void)fprintf(file, "    %21.15g %21.15g %21.15g %21.15g\n", row[0] + 0.0, row[1] + 0.0,
                  row[2] + 0.0, row[3] + 0.0);
  }
  (void)fputs("    </Matrix>\n  </Projection>\n", file);
  return CONE_OK;
}

static cone_status write_views(FILE *file, const cone_geometry *geometry, cone_error *error) {
  const int64_t count = cone_geometry_view_count(geometry);
  xml_view first, view;
  int varies[ELEMENT_COUNT] = {1};
  CONE_TRY(get_view(geometry, 0, &first, error));
  for (int64_t index = 1; index < count; ++index) {
    CONE_TRY(get_view(geometry, index, &view, error));
    for (size_t element = 0; element < ELEMENT_COUNT; ++element) {
      varies[element] |=
          file_value(&view, &elements[element]) != file_value(&first, &elements[element]);
    }
  }
  (void)fputs("<?xml version=\"1.0\"?>\n<!DOCTYPE RTKGEOMETRY>\n<" ROOT " version=\"3\">\n", file);
  for (size_t element = 0; element < ELEMENT_COUNT; ++element) {
    if (!varies[element] &&
        file_value(&first, &elements[element]) != file_value(&default_view, &elements[element])) {
      write_element(file, "  ", &first, &elements[element]);
    }
  }
  const double radius = cone_geometry_detector_radius(geometry);
  if (radius != 0) {
    (void)fprintf(file, "  <" RADIUS ">%.*g</" RADIUS ">\n", DBL_DIG, radius);
  }
  for (int64_t index = 0; index < count; ++index) {
    CONE_TRY(write_view(file, geometry, index, varies, error));
  }
  (void)fputs("</" ROOT ">\n", file);
  return CONE_OK;
}

static cone_status write_file(const char *path, const void *geometry, cone_error *error) {
  FILE *file = fopen(path, "we");
  if (file) {
    const cone_status status = write_views(file, geometry, error);
    const int failed = ferror(file);
    if (fclose(file) == 0 && !failed) {
      return status;
    }
  }
  return cone_error_set(error, CONE_IO_ERROR, "cannot be written: %s", strerror(errno));
}

cone_status cone_geometry_write_rtk_xml(const char *path, const cone_geometry *geometry,
                                        cone_error *error) {
  const cone_hal_locales locales = cone_hal_enter_plain_locale();
  const cone_status status = cone_io_replace_file(path, write_file, geometry, error);
  cone_hal_leave_plain_locale(locales);
  return status;
}
