#define _GNU_SOURCE
#include "tools/cli/terminal/messages.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <jansson.h>

#include "tools/cli/terminal/progress.h"

#define ESCAPE_LENGTH 4 /* of \xNN */
#define LINE_SIZE (2 * CONE_MESSAGE_SIZE)

/* The length of the printable UTF-8 character that `text` starts with, or 0. */
static size_t printable_length(const char *text) {
  const unsigned char lead = text[0];
  if (lead < 0x80) {
    return lead >= ' ' && lead != 0x7f;
  }
  const size_t length = strnlen(text, lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2);
  json_t *character = json_stringn(text, length); /* which refuses what is not UTF-8 */
  const int is_control = lead == 0xc2 && (unsigned char)text[1] < 0xa0;
  const size_t result = character && !is_control ? length : 0;
  json_decref(character);
  return result;
}

char *cli_printable(const char *text) {
  char *copy = malloc(ESCAPE_LENGTH * strlen(text) + 1), *end = copy;
  if (!copy) {
    return NULL;
  }
  while (*text) {
    const size_t length = printable_length(text);
    if (length > 0) {
      end = mempcpy(end, text, length);
      text += length;
    } else {
      end += snprintf(end, ESCAPE_LENGTH + 1, "\\x%02x", (unsigned char)*text++);
    }
  }
  *end = '\0';
  return copy;
}

void cli_print_text(const char *before, const char *text, const char *after) {
  char *printable = cli_printable(text);
  printf("%s%s%s", before, printable ? printable : "", after);
  free(printable);
}

static void print_line(const char *prefix, const char *text) {
  char *line = cli_printable(text);
  flockfile(stderr);
  cli_progress_clear();
  (void)fprintf(stderr, "%s%s\n", prefix, line ? line : "out of memory");
  funlockfile(stderr);
  free(line);
}

/* Returns zero if the log has this warning already. */
static int collect(cli_log *log, const char *text) {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  char *warning = cli_printable(text);
  int is_new = 1;
  pthread_mutex_lock(&mutex);
  for (int index = 0; warning && is_new && index < log->warning_count; ++index) {
    is_new = strcmp(log->warnings[index], warning) != 0;
  }
  char **warnings = warning && is_new
                        ? realloc(log->warnings, (log->warning_count + 1) * sizeof *warnings)
                        : NULL;
  if (warnings) {
    log->warnings = warnings;
    warnings[log->warning_count++] = warning;
  } else {
    free(warning);
  }
  pthread_mutex_unlock(&mutex);
  return is_new;
}

#define FORMAT_LINE(line, format)                                                                  \
  do {                                                                                             \
    va_list arguments;                                                                             \
    va_start(arguments, format);                                                                   \
    (void)vsnprintf(line, sizeof(line), format, arguments);                                        \
    va_end(arguments);                                                                             \
  } while (0)

void cli_warn(cli_log *log, const char *format, ...) {
  char line[LINE_SIZE];
  FORMAT_LINE(line, format);
  if (collect(log, line) && !log->silent) {
    print_line("conebeam: warning: ", line);
  }
}

void cli_say(const cli_log *log, const char *format, ...) {
  char line[LINE_SIZE];
  FORMAT_LINE(line, format);
  if (!log->silent) {
    print_line("", line);
  }
}

void cli_note(const cli_log *log, const char *format, ...) {
  char line[LINE_SIZE];
  FORMAT_LINE(line, format);
  if (log->verbose && !log->silent) {
    print_line("", line);
  }
}

static void write_log(void *log, cone_log_level level, const char *message) {
  if (level == CONE_LOG_WARNING) {
    cli_warn(log, "%s", message);
  } else {
    cli_note(log, "%s", message);
  }
}

cone_logger cli_logger(cli_log *log) {
  return (cone_logger){log, write_log};
}

void cli_log_free(cli_log *log) {
  for (int index = 0; index < log->warning_count; ++index) {
    free(log->warnings[index]);
  }
  free(log->warnings);
  log->warnings = NULL;
  log->warning_count = 0;
}

int cli_fail(int exit_code, const cone_error *error) {
  print_line("conebeam: ", error->message);
  return exit_code;
}
