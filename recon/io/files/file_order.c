#include "recon/io/files/file_order.h"

#include <string.h>

#include "recon/io/files/files.h"
#include "recon/io/text/text.h"

#define DIGITS "0123456789"

/* Compares two runs of digits of any length, and moves past them. */
static int compare_numbers(const char **left, const char **right) {
  const char *a = *left + strspn(*left, "0"), *b = *right + strspn(*right, "0");
  const size_t a_digits = strspn(a, DIGITS), b_digits = strspn(b, DIGITS);
  *left = a + a_digits;
  *right = b + b_digits;
  return a_digits == b_digits ? memcmp(a, b, a_digits) : a_digits < b_digits ? -1 : 1;
}

/* An ignored number, with its sign and its fraction, counts as one "0". */
static int take_character(const char **name, int ignored) {
  const size_t length = ignored & CONE_IO_IGNORE_NUMBERS ? strspn(*name, DIGITS ".+-") : 0;
  if (length > 0 && strcspn(*name, DIGITS) < length) {
    *name += length;
    return '0';
  }
  const char next = *(*name)++;
  return (unsigned char)(ignored & CONE_IO_IGNORE_CASE ? cone_io_lower(next) : next);
}

int cone_io_compare_names(const char *left, const char *right, int ignored) {
  const char *a = cone_io_base_name(left), *b = cone_io_base_name(right);
  int order = 0;
  for (int has_ended = 0; order == 0 && !has_ended;) {
    has_ended = !*a;
    order = cone_io_is_digit(*a) && cone_io_is_digit(*b) && !(ignored & CONE_IO_IGNORE_NUMBERS)
                ? compare_numbers(&a, &b)
                : take_character(&a, ignored) - take_character(&b, ignored);
  }
  /* Names that differ only in leading zeros still have an order. */
  return order || ignored ? order : strcmp(cone_io_base_name(left), cone_io_base_name(right));
}
