/* Text as scanners and spreadsheets write it. Nothing here depends on the locale. */
#ifndef RECON_IO_TEXT_TEXT_H
#define RECON_IO_TEXT_TEXT_H

#include <stddef.h>
#include <stdint.h>

#include "conebeam/status.h"

CONE_BEGIN_DECLARATIONS

/* A stretch of someone else's text. Print it with "%.*s". */
typedef struct cone_io_span {
  const char *start;
  int length;
} cone_io_span;

cone_io_span cone_io_span_of(const char *text);

/* Without the blanks at both ends. */
cone_io_span cone_io_trimmed(cone_io_span span);

/* Whether all of the span is one finite number, with a decimal point or comma. */
int cone_io_span_number(cone_io_span span, double *value);

/* Whether two keys, or two units, have the same ASCII but for letter case, spaces and slashes. A
 * run of other bytes counts as "u": in these names it is the micro sign, whatever the encoding. */
int cone_io_same_name(const char *left, const char *right);

/* All three in any letter case. */
int cone_io_same_but_for_case(const char *left, const char *right);
int cone_io_starts_with(const char *text, const char *start);
int cone_io_span_contains(cone_io_span span, const char *part);

/* Moves *word on to the next run of letters in `text`, which also ends where "camelCase" changes
 * case. Start with a zeroed word. Returns 0 after the last. */
int cone_io_next_word(cone_io_span text, cone_io_span *word);

/* Whether `words`, which are in lower case and each have a space on both sides, include `word`. */
int cone_io_is_listed(cone_io_span word, const char *words);

/* Whether they include any word of `text`. */
int cone_io_has_word(cone_io_span text, const char *words);

/* Drops a byte-order mark, and fails if the rest is not text with one byte for an ASCII letter. */
cone_status cone_io_check_text(cone_io_span *text, cone_error *error);

static inline int cone_io_is_digit(char c) {
  return c >= '0' && c <= '9';
}

static inline char cone_io_lower(char c) {
  return c >= 'A' && c <= 'Z' ? (char)(c - 'A' + 'a') : c;
}

CONE_END_DECLARATIONS

#endif
