/* Text that the library hands out or takes in. The calls are thread-safe. */
#ifndef CONEBEAM_IO_TEXT_H
#define CONEBEAM_IO_TEXT_H

#include <stdint.h>

#include "conebeam/export.h"
#include "conebeam/status.h"

CONE_BEGIN_DECLARATIONS

/* A message may quote a file's name or content. This copies it with control characters, and bytes
 * that are not UTF-8, written as \xNN, so that it is safe on a terminal. NULL if memory runs out.
 */
CONE_API char *cone_text_printable(const char *text);

/* Accepts NULL. */
CONE_API void cone_text_free(char *text);

typedef enum cone_number_rule {
  CONE_NUMBER_FINITE = 0,
  CONE_NUMBER_POSITIVE = 1,
  CONE_NUMBER_NOT_NEGATIVE = 2,
  CONE_NUMBER_COUNT = 3, /* whole, from 1 to INT32_MAX */
  CONE_NUMBER_INDEX = 4  /* whole, from 0 to INT32_MAX */
} cone_number_rule;

/* Read numbers as settings are read, for a program that has some of its own. The number fills the
 * text, and has a decimal point in any locale. They fail with CONE_INVALID_ARGUMENT. */
CONE_API cone_status cone_text_to_number(const char *text, cone_number_rule rule, double *value,
                                         cone_error *error);

/* Appends numbers that are separated by commas to the *count that `values` has. */
CONE_API cone_status cone_text_to_numbers(const char *text, cone_number_rule rule, double *values,
                                          int32_t capacity, int32_t *count, cone_error *error);

CONE_END_DECLARATIONS

#endif
