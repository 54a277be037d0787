#define _POSIX_C_SOURCE 200809L
#include "tools/cli/terminal/messages.h"

#include <stdio.h>
#include <string.h>

#include "conebeam/io/options.h"
#include "conebeam/io/text.h"
#include "tools/cli/terminal/progress.h"

void cli_name_flags(char *message) {
  for (char *start = message, *end; (start = strchr(start, '`')) && (end = strchr(start + 1, '`'));
       start++) {
    *end = '\0';
    const int is_setting = cone_option_named(start + 1) != NULL;
    *end = '`';
    if (is_setting) {
      for (; end > start + 1; end--) {
        *end = (char)(end[-1] == '_' ? '-' : end[-1]);
      }
      start[0] = start[1] = '-';
    }
  }
}

void cli_print_text(const char *before, const char *text, const char *after) {
  char *printable = cone_text_printable(text);
  printf("%s%s%s", before, printable ? printable : "", after);
  cone_text_free(printable);
}

void cli_print_line(const char *prefix, const char *text) {
  char *line = cone_text_printable(text);
  flockfile(stderr);
  cli_progress_clear();
  (void)fprintf(stderr, "%s%s\n", prefix, line ? line : "out of memory");
  funlockfile(stderr);
  cone_text_free(line);
}

int cli_fail(int exit_code, const cone_error *error) {
  cone_error copy = *error;
  cli_name_flags(copy.message);
  cli_print_line("conebeam: ", copy.message);
  return exit_code;
}
