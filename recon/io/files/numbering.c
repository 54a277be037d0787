#include "recon/io/files/numbering.h"

#include <stdlib.h>
#include <string.h>

#include "hal/base.h"
#include "recon/io/files/files.h"
#include "recon/io/text/text.h"

/* Longer numbers are dates or the like. */
enum { MOST_DIGITS = 15 };

/* Scanners count with four digits or more. Those before them may belong to the scan's name. */
enum { SMALLEST_COUNTER = 10000 };

static size_t digits_at(const char *text) {
  return strspn(text, "0123456789");
}

static size_t start_of_number(const char *path, size_t at) {
  while (at > 0 && cone_io_is_digit(path[at - 1])) {
    --at;
  }
  return at;
}

static cone_status report_missing(const char *like, size_t place, long long number,
                                  cone_error *error) {
  const size_t digits = digits_at(like + place);
  return cone_error_set(error, CONE_INVALID_ARGUMENT, "%.*s%0*lld%s: this view is missing",
                        (int)place, like, like[place] == '0' ? (int)digits : 1, number,
                        like + place + digits);
}

static long long number_at(const char *path, size_t place) {
  return strtoll(path + place, NULL, 10);
}

cone_status cone_io_report_missing_after(const char *path, cone_error *error) {
  const char *name = cone_io_base_name(path);
  size_t end = strlen(path);
  while (path + end > name && !cone_io_is_digit(path[end - 1])) {
    --end;
  }
  const size_t place = start_of_number(path, end);
  if (place == end || end - place > MOST_DIGITS) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "%s: the views after this one are missing",
                          path);
  }
  return report_missing(path, place, number_at(path, place) + 1, error);
}

/* Whether all names are alike up to a number, which starts at *place, and have no other after it
 * that varies. */
static int find_counter(const cone_io_file_list *files, size_t *place) {
  const char *first = files->paths[0];
  const char *last = files->paths[files->count - 1];
  size_t same = 0;
  while (first[same] && cone_io_lower(first[same]) == cone_io_lower(last[same])) {
    ++same;
  }
  *place = start_of_number(first, same);
  const char *ending = first + *place + digits_at(first + *place);
  for (int64_t k = 0; k < files->count; ++k) {
    const char *path = files->paths[k];
    const size_t digits = strlen(path) > *place ? digits_at(path + *place) : 0;
    if (digits == 0 || digits > MOST_DIGITS ||
        !cone_io_same_but_for_case(path + *place + digits, ending)) {
      return 0;
    }
  }
  return 1;
}

cone_status cone_io_check_numbering(const cone_io_file_list *files, int64_t first,
                                    int64_t *unbroken, cone_error *error) {
  size_t place = 0;
  *unbroken = files->count;
  if (files->count < 2 || !find_counter(files, &place)) {
    return CONE_OK;
  }
  char *const *paths = files->paths;
  long long step = first >= 0 ? 1 : INT64_MAX;
  for (int64_t k = 1; k < files->count; ++k) {
    const long long rise = number_at(paths[k], place) - number_at(paths[k - 1], place);
    if (rise == 0) {
      *unbroken = k;
      return cone_error_set(error, CONE_INVALID_ARGUMENT, "%s: has the same number as %s", paths[k],
                            cone_io_base_name(paths[k - 1]));
    }
    step = cone_min(step, rise);
  }
  const long long start = number_at(paths[0], place);
  if (first >= 0 && start % SMALLEST_COUNTER > first) {
    *unbroken = 0;
    return report_missing(paths[0], place, start - 1, error);
  }
  for (int64_t k = 1; k < files->count && step > 0; ++k) {
    const long long expected = number_at(paths[k - 1], place) + step;
    if (number_at(paths[k], place) != expected) {
      *unbroken = k;
      (void)report_missing(paths[k - 1], place, expected, error);
      return cone_error_set(error, CONE_INVALID_ARGUMENT, "%s; the next is %s",
                            error ? error->message : "", cone_io_base_name(paths[k]));
    }
  }
  return CONE_OK;
}
