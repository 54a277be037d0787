#include "tools/cli/flags/config_file.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BLANKS " \t\r"
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

enum { MAX_BYTES = 1 << 20, MAX_FILES = 16 };

typedef struct config_reader {
  cli_config_visitor *visit;
  void *user;
  int file_count; /* so far, which also ends a circle of includes */
} config_reader;

/* `text` has room for MAX_BYTES + 1. */
static cone_status load(const char *path, char *text, cone_error *error) {
  FILE *file = fopen(path, "re");
  const size_t size = file ? fread(text, 1, MAX_BYTES + 1, file) : 0;
  const int cause = !file || ferror(file) ? errno : 0;
  if (file) {
    (void)fclose(file);
  }
  if (cause) {
    return cone_error_set(error, CONE_IO_ERROR, "%s: %s", path, strerror(cause));
  }
  if (size > MAX_BYTES || memchr(text, '\0', size)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "%s is %s", path,
                          size > MAX_BYTES ? "over the limit of 1 MiB"
                                           : "not text in ASCII or UTF-8");
  }
  text[size] = '\0';
  return CONE_OK;
}

/* Cuts the value out of what follows a name. */
static cone_status cut_value(char *rest, const char **value, cone_error *error) {
  const int is_quoted = *rest == '"' || *rest == '\'';
  char *end = is_quoted ? strchr(rest + 1, *rest) : rest + strcspn(rest, BLANKS "#");
  if (!end) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "a quote is not closed");
  }
  const char *after = end + is_quoted + strspn(end + is_quoted, BLANKS);
  if (*after && *after != '#') {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "stray text '%.80s'; a list takes commas, and spaces need quotes", after);
  }
  *end = '\0';
  *value = is_quoted ? rest + 1 : *rest ? rest : NULL;
  return CONE_OK;
}

static cone_status read_file(config_reader *reader, const char *path, cone_error *error);

/* NOLINTBEGIN(misc-no-recursion): MAX_FILES bounds the depth. */
static cone_status read_line(config_reader *reader, char *line, cone_error *error) {
  char *name = line + strspn(line, BLANKS);
  if (!*name || *name == '#') {
    return CONE_OK;
  }
  char *name_end = name + strcspn(name, BLANKS "=#");
  char *rest = name_end + strspn(name_end, BLANKS);
  rest += *rest == '=';
  const char *value = NULL;
  CLI_TRY(cut_value(rest + strspn(rest, BLANKS), &value, error));
  *name_end = '\0';
  return value && strcmp(name, "include") == 0 ? read_file(reader, value, error)
                                               : reader->visit(reader->user, name, value, error);
}

static cone_status read_lines(config_reader *reader, const char *path, char *text,
                              cone_error *error) {
  if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0) {
    text += strlen(BYTE_ORDER_MARK);
  }
  for (int number = 1; *text; ++number) {
    char *line = text;
    text += strcspn(text, "\n");
    if (*text) {
      *text++ = '\0';
    }
    const cone_status status = read_line(reader, line, error);
    if (status != CONE_OK) {
      return reader->file_count > MAX_FILES
                 ? status
                 : cone_error_set(error, status, "%s, line %d: %s", path, number, error->message);
    }
  }
  return CONE_OK;
}

static cone_status read_file(config_reader *reader, const char *path, cone_error *error) {
  if (++reader->file_count > MAX_FILES) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "%s: over %d files are included; does one include itself?", path,
                          MAX_FILES);
  }
  char *text = malloc(MAX_BYTES + 1);
  cone_status status = text ? load(path, text, error) : cli_out_of_memory(error);
  if (text && status == CONE_OK) {
    status = read_lines(reader, path, text, error);
  }
  free(text);
  return status;
}

/* NOLINTEND(misc-no-recursion) */

cone_status cli_read_config(const char *path, cli_config_visitor *visit, void *user,
                            cone_error *error) {
  return read_file(&(config_reader){visit, user, 0}, path, error);
}
