#define _GNU_SOURCE
#include "recon/io/readers/header_guard.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "hal/base.h"
#include "recon/io/files/file_list.h"
#include "recon/io/files/files.h"
#include "recon/io/files/scratch.h"
#include "recon/io/readers/image_file.h"
#include "recon/io/readers/packed.h"
#include "recon/io/text/text.h"

#define BLANKS " \t\v\f"
#define DIGITS "0123456789"

enum { MOST_FIELDS = 2000, LONGEST_LINE = 32000 };

/* What fits the libraries' arrays. */
enum { LONGEST_META_TEXT = 254, LONGEST_FIELD = 499, LONGEST_PATTERN = 79, MOST_DIMENSIONS = 10 };

typedef struct header {
  const char *path, *format;
  FILE *file;
  int64_t line_number;
  int has_ended;
  char line[LONGEST_LINE + 1];
  int is_text; /* the pixels are numbers in words */
  int64_t dimensions, size[MOST_DIMENSIONS];
  /* MetaImage only */
  int has_size, is_compressed;
  int64_t value_bytes, channels, skipped_bytes;
} header;

static cone_status refuse(const header *text, const char *fault, cone_error *error) {
  return cone_error_set(error, CONE_INVALID_ARGUMENT, "it has no valid %s header: line %lld %s",
                        text->format, (long long)text->line_number, fault);
}

static cone_status check_length(const header *text, size_t length, int limit, cone_error *error) {
  return length <= (size_t)limit
             ? CONE_OK
             : cone_error_set(error, CONE_INVALID_ARGUMENT,
                              "line %lld of its %s header is over the limit of %d bytes",
                              (long long)text->line_number, text->format, limit);
}

static cone_status next_line(header *text, cone_error *error) {
  size_t length = 0;
  int byte = 0;
  ++text->line_number;
  while ((byte = getc_unlocked(text->file)) != EOF && byte != '\n') {
    CONE_TRY(check_length(text, length + 1, LONGEST_LINE, error));
    text->line[length++] = (char)byte;
  }
  text->has_ended = byte == EOF && length == 0;
  length -= length > 0 && text->line[length - 1] == '\r';
  text->line[length] = '\0';
  return strcspn(text->line, "\r") == length ? CONE_OK : refuse(text, "is not text", error);
}

static cone_status next_field(header *text, cone_error *error) {
  if (text->line_number == MOST_FIELDS) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "its %s header is over the limit of %d lines", text->format, MOST_FIELDS);
  }
  return next_line(text, error);
}

static char *trim(char *text) {
  text += strspn(text, BLANKS);
  for (size_t end = strlen(text); end > 0 && strchr(BLANKS, text[end - 1]);) {
    text[--end] = '\0';
  }
  return text;
}

/* Returns how many there are, or -1 unless the text is at most `most` numbers that fit an int. */
static int take_integers(const char *text, int64_t *values, int most) {
  int count = 0;
  for (char *end = NULL; *(text += strspn(text, BLANKS)); text = end, ++count) {
    const int64_t value = strtoll(text, &end, 10);
    end += *end == '.' ? 1 + strspn(end + 1, "0") : 0;
    if (end == text || count == most || value > INT_MAX / 2 || value < -INT_MAX / 2) {
      return -1;
    }
    values[count] = value;
  }
  return count;
}

/* The product of the sizes from axis `first` to before `end`, or more than any file could hold. */
static int64_t count_between(const header *text, int64_t first, int64_t end) {
  int64_t count = 1;
  for (int64_t axis = first; axis < end; ++axis) {
    if (__builtin_mul_overflow(count, text->size[axis], &count)) {
      return INT64_MAX;
    }
  }
  return count;
}

static cone_status open_stream(const char *path, FILE **file, cone_error *error) {
  int descriptor = -1;
  CONE_TRY(cone_io_open_file(path, &descriptor, NULL, error));
  if (!(*file = fdopen(descriptor, "r"))) {
    (void)close(descriptor);
    return cone_io_out_of_memory(error);
  }
  return CONE_OK;
}

static cone_status check_words(const header *text, FILE *file, cone_error *error) {
  const int64_t needed = text->dimensions ? count_between(text, 0, text->dimensions) : 0;
  int64_t count = 0, length = 0;
  for (int byte = 0; text->is_text && (byte = getc_unlocked(file)) != EOF;) {
    length = byte == ' ' || (byte >= '\t' && byte <= '\r') ? 0 : length + 1;
    count += length == 1;
    if (length > LONGEST_FIELD) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT, "its pixels are not numbers as text");
    }
  }
  return !text->is_text || count >= needed
             ? CONE_OK
             : cone_error_set(error, CONE_INVALID_ARGUMENT,
                              "the file is cut off: it has %lld numbers, and its header calls for "
                              "%lld",
                              (long long)count, (long long)needed);
}

/* Fails unless a binary data file of MetaImage holds that many pixels. */
static cone_status check_pixels(const header *text, const char *path, int64_t pixels,
                                cone_error *error) {
  int64_t bytes = 0, length = 0;
  if (__builtin_mul_overflow(pixels, text->value_bytes * text->channels, &bytes) ||
      bytes > INT64_MAX / 2) {
    bytes = INT64_MAX / 2;
  }
  if (text->is_compressed) {
    return cone_io_inflate_to_scratch(path, text->skipped_bytes, bytes, CONE_IO_NO_SCRATCH, error);
  }
  CONE_TRY(cone_io_file_size(path, &length, error));
  return cone_io_check_length(length, text->skipped_bytes + bytes, error);
}

/* A device or a pipe would be read for ever. `pixels` is 0 if the caller checks the length. */
static cone_status check_data_file(const header *text, const char *name, int64_t pixels,
                                   cone_error *error) {
  const int folder = name[0] == '/' ? 0 : (int)(cone_io_base_name(text->path) - text->path);
  char *path = NULL;
  if (asprintf(&path, "%.*s%s", folder, text->path, name) < 0) {
    return cone_io_out_of_memory(error);
  }
  FILE *file = NULL;
  cone_status status = open_stream(path, &file, error);
  if (status == CONE_OK) {
    status = check_words(text, file, error);
    (void)fclose(file);
  }
  if (status == CONE_OK && pixels > 0) {
    status = check_pixels(text, path, pixels, error);
  }
  cone_io_blame(path, status, error);
  free(path);
  return status;
}

static cone_status check_file_count(const header *text, int64_t count, int64_t needed,
                                    cone_error *error) {
  if (text->is_text) {
    return cone_error_set(error, CONE_UNSUPPORTED, "text in several data files is not supported");
  }
  if (count > CONE_MAX_VIEWS) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "its header names more than the limit of %d data files", CONE_MAX_VIEWS);
  }
  return count >= needed ? CONE_OK
                         : cone_error_set(error, CONE_INVALID_ARGUMENT,
                                          "its header names %lld data files, and needs %lld",
                                          (long long)count, (long long)needed);
}

/* The names that follow "LIST". Unless `pixels` is 0, each needed file must hold that many. */
static cone_status check_list(header *text, int64_t needed, int64_t pixels, cone_error *error) {
  int64_t count = 0;
  for (; count <= CONE_MAX_VIEWS; ++count) {
    CONE_TRY(next_line(text, error));
    CONE_TRY(check_length(text, strlen(text->line), LONGEST_FIELD, error));
    if (!*trim(text->line)) {
      break;
    }
    if (pixels > 0 && count < needed && !text->is_text) {
      CONE_TRY(check_data_file(text, text->line, pixels, error));
    }
  }
  return check_file_count(text, count, needed, error);
}

/* A name with one number in it, then the first number, the last and the step. NRRD may add the
 * files' dimension. Sets *count to the number of files, unless the name has no last number. */
static cone_status check_pattern(const header *text, const char *value, int most_numbers,
                                 int64_t *count, cone_error *error) {
  const size_t name = strcspn(value, " ");
  const char *mark = strchr(value, '%');
  const size_t digits = strspn(mark + 1, DIGITS);
  int64_t numbers[4] = {0};
  const int given = take_integers(value + name, numbers, most_numbers);
  if (name > LONGEST_PATTERN || mark >= value + name || strchr(mark + 1, '%') ||
      digits > 1U + (mark[1] == '0') || mark[1 + digits] != 'd' || given < 0 || given == 2 ||
      (given > 2 && numbers[2] == 0) || strlen(value + name) > LONGEST_PATTERN) {
    return refuse(text, "is not like 'view%04d.raw FIRST LAST STEP'", error);
  }
  *count = given > 2 ? (numbers[1] - numbers[0]) / numbers[2] + 1 : *count;
  return CONE_OK;
}

/* MetaImage */

/* The files of a pattern that check_pattern has passed. Each has one step along the last axis. */
static cone_status check_numbered_files(const header *text, const char *value, cone_error *error) {
  const int length = (int)strcspn(value, " ");
  const char *mark = strchr(value, '%'), *rest = strchr(mark, 'd') + 1;
  const int64_t last = text->dimensions - 1;
  int64_t numbers[3] = {1, 0, 1}; /* the first, the last and the step */
  (void)take_integers(value + length, numbers, 3);
  for (int64_t k = 0; k < text->size[last]; ++k) {
    char name[2 * LONGEST_PATTERN];
    (void)snprintf(name, sizeof name, mark[1] == '0' ? "%.*s%0*lld%.*s" : "%.*s%*lld%.*s",
                   (int)(mark - value), value, (int)strtol(mark + 1, NULL, 10),
                   (long long)numbers[0] + k * numbers[2], (int)(value + length - rest), rest);
    CONE_TRY(check_data_file(text, name, count_between(text, 0, last), error));
  }
  return CONE_OK;
}

static cone_status check_meta_data(header *text, const char *value, cone_error *error) {
  if (!text->has_size || !text->value_bytes) {
    return refuse(text, "comes before NDims, DimSize or ElementType", error);
  }
  CONE_TRY(check_length(text, strlen(value), LONGEST_FIELD, error));
  const int64_t last = text->dimensions - 1;
  if (strncmp(value, "LIST", strlen("LIST")) == 0) {
    const char *rest = value + strlen("LIST") + strspn(value + strlen("LIST"), " ");
    const int64_t each = *rest ? *rest - '0' : last; /* dimensions in a file */
    if (each < 1 || each > text->dimensions || strlen(rest) > strlen("2D") ||
        (*rest && rest[1] && rest[1] != 'D') || (*rest && rest[-1] != ' ')) {
      return refuse(text, "is not like 'LIST 2D'", error);
    }
    return check_list(text, count_between(text, each, text->dimensions),
                      count_between(text, 0, each), error);
  }
  if (strchr(value, '%')) {
    int64_t count = text->size[last];
    CONE_TRY(check_pattern(text, value, 3, &count, error));
    const char *step = strrchr(value, ' ');
    if (step && step[1] == '-') {
      return refuse(text, "has a negative number", error); /* MetaIO would read no file */
    }
    CONE_TRY(check_file_count(text, count, text->size[last], error));
    return check_numbered_files(text, value, error);
  }
  return strcasecmp(value, "LOCAL") == 0 ? check_words(text, text->file, error)
                                         : check_data_file(text, value, 0, error);
}

/* How many numbers MetaIO takes for a key: NDims to this power. Returns -1 for any other key. */
static int power_of(const char *key) {
  static const char *const keys[] = {
      " ID ParentID CompressedDataSize HeaderSize ElementMin ElementMax ElementNumberOfChannels "
      "ElementNBits ElementToIntensityFunctionSlope ElementToIntensityFunctionOffset ",
      " DimSize Position Origin Offset CenterOfRotation ElementSpacing ElementSize ImagePosition "
      "ElementOrigin SequenceID ",
      " TransformMatrix Rotation Orientation ElementDirection "};
  char word[LONGEST_META_TEXT + sizeof "  "];
  (void)snprintf(word, sizeof word, " %s ", key);
  for (int power = 0; power < 3 && !strchr(key, ' '); ++power) {
    if (strstr(keys[power], word)) {
      return power;
    }
  }
  return -1;
}

static cone_status check_meta_numbers(const header *text, const char *key, const char *value,
                                      cone_error *error) {
  const int power = power_of(key);
  if (power > 0 && text->dimensions == 0) {
    return refuse(text, "comes before NDims", error);
  }
  const int64_t counts[] = {0, 1, text->dimensions, text->dimensions * text->dimensions};
  for (int64_t k = strcmp(key, "Color") == 0 ? 4 : counts[power + 1]; k > 0; --k) {
    const cone_io_span word = {value, (int)strcspn(value, BLANKS)};
    double number = 0;
    if ((int)strspn(value, DIGITS "+-.eE") != word.length || !cone_io_span_number(word, &number)) {
      return refuse(text, "has too few numbers, or one that is not finite", error);
    }
    value += word.length + strspn(value + word.length, BLANKS);
  }
  return CONE_OK;
}

/* The size of a type such as MET_USHORT, or 0. */
static int64_t bytes_of(const char *type) {
  static const struct {
    const char *name;
    int bytes;
  } types[] = {{"CHAR", 1}, {"SHORT", 2}, {"INT", 4},   {"LONG_LONG", 8},
               {"LONG", 4}, {"FLOAT", 4}, {"DOUBLE", 8}};

  for (size_t k = 0; k < sizeof types / sizeof *types; ++k) {
    if (strstr(type, types[k].name)) {
      return types[k].bytes;
    }
  }
  return 0;
}

static int is_true(const char *value) {
  return *value && strchr("Tt1", *value);
}

static cone_status check_meta_field(header *text, const char *key, const char *value,
                                    cone_error *error) {
  static const char *const short_texts[] = {"Comment", "ObjectType", "ObjectSubType", "Name",
                                            "AcquisitionDate"};
  CONE_TRY(check_length(text, strlen(key), LONGEST_META_TEXT, error));
  for (size_t index = 0; index < sizeof short_texts / sizeof *short_texts; ++index) {
    if (strcmp(key, short_texts[index]) == 0) {
      return check_length(text, strlen(value), LONGEST_META_TEXT, error);
    }
  }
  if (strcmp(key, "NDims") == 0 &&
      (text->dimensions != 0 || take_integers(value, &text->dimensions, 1) != 1 ||
       text->dimensions < 1 || text->dimensions > MOST_DIMENSIONS)) {
    return refuse(text, "does not give NDims once, from 1 to 10", error);
  }
  CONE_TRY(check_meta_numbers(text, key, value, error));
  if (strcmp(key, "DimSize") == 0) {
    text->has_size = 1;
    (void)take_integers(value, text->size, MOST_DIMENSIONS); /* the caller judges the sizes */
  } else if (strcmp(key, "ElementType") == 0 && !(text->value_bytes = bytes_of(value))) {
    return refuse(text, "names no type of number", error);
  } else if (strcmp(key, "ElementNumberOfChannels") == 0) {
    (void)take_integers(value, &text->channels, 1);
  } else if (strcmp(key, "HeaderSize") == 0) {
    (void)take_integers(value, &text->skipped_bytes, 1);
    text->skipped_bytes = cone_max(text->skipped_bytes, 0);
  } else if (strcmp(key, "BinaryData") == 0) {
    text->is_text = !is_true(value);
  } else if (strcmp(key, "CompressedData") == 0) {
    text->is_compressed = is_true(value);
  }
  return CONE_OK;
}

static cone_status check_meta(header *text, cone_error *error) {
  for (;;) {
    CONE_TRY(next_field(text, error));
    char *sign = strchr(text->line, '=');
    if (!sign && !text->has_ended && !*trim(text->line)) {
      continue;
    }
    if (!sign) {
      return refuse(text, text->has_ended ? "should give ElementDataFile" : "has no '='", error);
    }
    *sign = '\0';
    const char *key = trim(text->line), *value = trim(sign + 1 + strspn(sign + 1, "=:" BLANKS));
    if (!*value && strcmp(key, "ElementDataFile") == 0) {
      return refuse(text, "names no data file", error);
    }
    if (strcmp(key, "ElementDataFile") == 0) {
      return check_meta_data(text, value, error);
    }
    CONE_TRY(check_meta_field(text, key, value, error));
  }
}

/* NRRD, whose library counts the pixels and the files itself. */

static int has_number_mark(const char *name) {
  for (; (name = strchr(name, '%')); ++name) {
    if (name[1 + strspn(name + 1, DIGITS)] == 'd') {
      return 1;
    }
  }
  return 0;
}

static cone_status check_nrrd_field(header *text, char *data_file, cone_error *error) {
  char *colon = strstr(text->line, ": ");
  const char *pair = strstr(text->line, ":=");
  if (text->line[0] == '#' || (pair && (!colon || pair < colon))) {
    return CONE_OK;
  }
  CONE_TRY(check_length(text, strlen(text->line), LONGEST_FIELD, error));
  if (!colon || colon == text->line) {
    return CONE_OK;
  }
  *colon = '\0';
  const char *value = colon + 1 + strspn(colon + 1, BLANKS);
  if (strcasecmp(text->line, "encoding") == 0) {
    text->is_text = *value && strchr("AaTt", *value); /* ascii, text or txt */
  }
  if (strcasecmp(text->line, "data file") == 0 || strcasecmp(text->line, "datafile") == 0) {
    if (*data_file) {
      return refuse(text, "names the data file again", error);
    }
    (void)snprintf(data_file, LONGEST_FIELD + 1, "%s", value);
  }
  return CONE_OK;
}

static cone_status check_nrrd(header *text, cone_error *error) {
  char data_file[LONGEST_FIELD + 1] = "";
  do {
    CONE_TRY(next_field(text, error));
    CONE_TRY(check_nrrd_field(text, data_file, error));
    if (has_number_mark(data_file)) {
      int64_t count = 0;
      CONE_TRY(check_pattern(text, data_file, 4, &count, error));
      CONE_TRY(check_file_count(text, count, 1, error));
    } else if (strncmp(data_file, "LIST", strlen("LIST")) == 0) {
      return check_list(text, 1, 0, error);
    }
  } while (text->line[0]);
  if (has_number_mark(data_file)) {
    return CONE_OK;
  }
  return *data_file ? check_data_file(text, data_file, 0, error)
                    : check_words(text, text->file, error);
}

cone_status cone_io_check_text_header(const char *path, cone_error *error) {
  const int is_meta = cone_io_has_extension(path, ".mha") || cone_io_has_extension(path, ".mhd");
  if (!is_meta && !cone_io_has_extension(path, ".nrrd") && !cone_io_has_extension(path, ".nhdr")) {
    return CONE_OK;
  }
  header text = {.path = path, .format = is_meta ? "MetaImage" : "NRRD", .channels = 1};
  CONE_TRY(open_stream(path, &text.file, error));
  const cone_status status = is_meta ? check_meta(&text, error) : check_nrrd(&text, error);
  (void)fclose(text.file);
  return status;
}
