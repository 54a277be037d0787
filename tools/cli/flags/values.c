/* The parsers of flags.h. The program never sets a locale, so the decimal mark is a point. */
#define _POSIX_C_SOURCE 200809L
#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "hal/base.h"
#include "recon/io/files/files.h"
#include "tools/cli/flags/parser.h"

typedef cone_status item_reader(const char *text, double *value, cone_error *error);

static cone_status read_real(const char *text, double *value, cone_error *error) {
  char *end = NULL;
  *value = strtod(text, &end);
  if (end == text || *end != '\0' || isspace((unsigned char)*text) || !isfinite(*value)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "'%s' is not a finite number", text);
  }
  return CONE_OK;
}

cone_status cli_read_integer(const char *text, int64_t least, int64_t most, int64_t *value,
                             cone_error *error) {
  char *end = NULL;
  errno = 0;
  *value = strtoll(text, &end, 10);
  if (end == text || *end != '\0' || isspace((unsigned char)*text) || errno != 0 ||
      *value < least || *value > most) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "'%s' is not a whole number from %lld to %lld", text, (long long)least,
                          (long long)most);
  }
  return CONE_OK;
}

static cone_status read_positive(const char *text, double *value, cone_error *error) {
  CONE_TRY(read_real(text, value, error));
  return *value > 0 ? CONE_OK
                    : cone_error_set(error, CONE_INVALID_ARGUMENT, "'%s' is not positive", text);
}

static cone_status read_not_negative(const char *text, double *value, cone_error *error) {
  CONE_TRY(read_real(text, value, error));
  return *value >= 0 ? CONE_OK
                     : cone_error_set(error, CONE_INVALID_ARGUMENT, "'%s' is negative", text);
}

static cone_status read_whole(const char *text, int64_t least, double *value, cone_error *error) {
  int64_t whole = 0;
  CONE_TRY(cli_read_integer(text, least, INT32_MAX, &whole, error));
  *value = (double)whole;
  return CONE_OK;
}

static cone_status read_count(const char *text, double *value, cone_error *error) {
  return read_whole(text, 1, value, error);
}

static cone_status read_index(const char *text, double *value, cone_error *error) {
  return read_whole(text, 0, value, error);
}

static cone_status set_real(item_reader *read, const char *text, cli_real *field,
                            cone_error *error) {
  field->given = 1;
  return read(text, &field->value, error);
}

static cone_status set_integer(int64_t least, const char *text, cli_integer *field,
                               cone_error *error) {
  field->given = 1;
  return cli_read_integer(text, least, INT32_MAX, &field->value, error);
}

static cone_status append_items(item_reader *read, const char *text, cli_list *list,
                                cone_error *error) {
  for (;; ++text) {
    if (list->count == CLI_MAX_LIST) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT, "over %d values", CLI_MAX_LIST);
    }
    const size_t length = strcspn(text, ",");
    char *item = strndup(text, length);
    const cone_status status =
        item ? read(item, &list->values[list->count++], error) : cone_io_out_of_memory(error);
    free(item);
    text += length;
    if (status != CONE_OK || *text == '\0') {
      return status;
    }
  }
}

cone_status cli_switch(const cli_flag *flag, const char *text, void *field, cone_error *error) {
  (void)flag, (void)text, (void)error;
  *(int *)field = 1;
  return CONE_OK;
}

cone_status cli_text(const cli_flag *flag, const char *text, void *field, cone_error *error) {
  (void)flag;
  *(const char **)field = text;
  return *text ? CONE_OK : cone_error_set(error, CONE_INVALID_ARGUMENT, "the value is empty");
}

cli_word cli_choice_word(const char *words, int64_t place) {
  for (; place > 0 && *words; ++words) {
    place -= *words == '|';
  }
  cli_word word;
  (void)snprintf(word.text, sizeof word.text, "%.*s", (int)strcspn(words, "|"), words);
  return word;
}

cone_status cli_choice(const cli_flag *flag, const char *text, void *field, cone_error *error) {
  for (int64_t place = 0; *cli_choice_word(flag->value, place).text; ++place) {
    if (strcmp(cli_choice_word(flag->value, place).text, text) == 0) {
      *(cli_integer *)field = (cli_integer){place, 1};
      return CONE_OK;
    }
  }
  return cone_error_set(error, CONE_INVALID_ARGUMENT, "'%s' is not one of %s", text, flag->value);
}

cone_status cli_number(const cli_flag *flag, const char *text, void *field, cone_error *error) {
  (void)flag;
  return set_real(read_real, text, field, error);
}

cone_status cli_positive(const cli_flag *flag, const char *text, void *field, cone_error *error) {
  (void)flag;
  return set_real(read_positive, text, field, error);
}

cone_status cli_not_negative(const cli_flag *flag, const char *text, void *field,
                             cone_error *error) {
  (void)flag;
  return set_real(read_not_negative, text, field, error);
}

cone_status cli_count(const cli_flag *flag, const char *text, void *field, cone_error *error) {
  (void)flag;
  return set_integer(1, text, field, error);
}

cone_status cli_index(const cli_flag *flag, const char *text, void *field, cone_error *error) {
  (void)flag;
  return set_integer(0, text, field, error);
}

cone_status cli_numbers(const cli_flag *flag, const char *text, void *field, cone_error *error) {
  (void)flag;
  return append_items(read_real, text, field, error);
}

cone_status cli_positives(const cli_flag *flag, const char *text, void *field, cone_error *error) {
  (void)flag;
  return append_items(read_positive, text, field, error);
}

cone_status cli_counts(const cli_flag *flag, const char *text, void *field, cone_error *error) {
  (void)flag;
  return append_items(read_count, text, field, error);
}

cone_status cli_indices(const cli_flag *flag, const char *text, void *field, cone_error *error) {
  (void)flag;
  return append_items(read_index, text, field, error);
}

cone_status cli_check_list(const char *name, const cli_list *list, int least, int most,
                           cone_error *error) {
  if (list->count == 0 || (list->count >= least && list->count <= most)) {
    return CONE_OK;
  }
  if (least == most) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "--%s takes %d values, not %d", name, least,
                          list->count);
  }
  return cone_error_set(error, CONE_INVALID_ARGUMENT, "--%s takes %d to %d values, not %d", name,
                        least, most, list->count);
}
