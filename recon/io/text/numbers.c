/* Numbers as people type them in settings. */
#define _POSIX_C_SOURCE 200809L

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "conebeam/io/text.h"
#include "hal/base.h"
#include "hal/os/plain_locale.h"

static cone_status read_number(const char *text, int length, cone_number_rule rule, double *value,
                               cone_error *error) {
  const int is_whole = rule == CONE_NUMBER_COUNT || rule == CONE_NUMBER_INDEX;
  char *end;
  const cone_hal_locales locales = cone_hal_enter_plain_locale();
  *value = is_whole ? (double)strtoll(text, &end, 10) : strtod(text, &end);
  cone_hal_leave_plain_locale(locales);
  const int is_number =
      length > 0 && end == text + length && !isspace((unsigned char)*text) && isfinite(*value);
  const int least = rule == CONE_NUMBER_COUNT;
  if (is_whole && !(is_number && *value >= least && *value <= INT32_MAX)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "'%.*s' is not a whole number from %d to %d", length, text, least,
                          INT32_MAX);
  }
  const char *fault = !is_number                                       ? "not a finite number"
                      : rule == CONE_NUMBER_POSITIVE && *value <= 0    ? "not positive"
                      : rule == CONE_NUMBER_NOT_NEGATIVE && *value < 0 ? "negative"
                                                                       : NULL;
  return fault ? cone_error_set(error, CONE_INVALID_ARGUMENT, "'%.*s' is %s", length, text, fault)
               : CONE_OK;
}

cone_status cone_text_to_number(const char *text, cone_number_rule rule, double *value,
                                cone_error *error) {
  return read_number(text, (int)strlen(text), rule, value, error);
}

cone_status cone_text_to_numbers(const char *text, cone_number_rule rule, double *values,
                                 int32_t capacity, int32_t *count, cone_error *error) {
  do {
    if (*count >= capacity) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT, "over %d values", capacity);
    }
    const int length = (int)strcspn(text, ",");
    CONE_TRY(read_number(text, length, rule, &values[*count], error));
    ++*count;
    text += length;
  } while (*text++);
  return CONE_OK;
}
