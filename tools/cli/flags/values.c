/* The parsers of the flags that are no settings of the library. */
#include "tools/cli/flags/parser.h"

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

static cone_status set_number(cone_number_rule rule, const char *text, cli_number_field *field,
                              cone_error *error) {
  field->given = 1;
  return cone_text_to_number(text, rule, &field->value, error);
}

cone_status cli_number(const cli_flag *flag, const char *text, void *field, cone_error *error) {
  (void)flag;
  return set_number(CONE_NUMBER_FINITE, text, field, error);
}

cone_status cli_positive(const cli_flag *flag, const char *text, void *field, cone_error *error) {
  (void)flag;
  return set_number(CONE_NUMBER_POSITIVE, text, field, error);
}

cone_status cli_not_negative(const cli_flag *flag, const char *text, void *field,
                             cone_error *error) {
  (void)flag;
  return set_number(CONE_NUMBER_NOT_NEGATIVE, text, field, error);
}

cone_status cli_count(const cli_flag *flag, const char *text, void *field, cone_error *error) {
  (void)flag;
  return set_number(CONE_NUMBER_COUNT, text, field, error);
}
