#include "recon/io/files/name_numbers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "hal/base.h"
#include "recon/io/files/files.h"
#include "recon/io/text/text.h"

#define DIGITS "0123456789"

static int compare_ranked(const void *left, const void *right) {
  const cone_io_ranked *a = left, *b = right;
  const int order = (a->value > b->value) - (a->value < b->value);
  return order ? order : (a->place > b->place) - (a->place < b->place);
}

void cone_io_sort_ranked(cone_io_ranked *items, int64_t count) {
  qsort(items, (size_t)count, sizeof *items, compare_ranked);
}

int cone_io_are_consecutive(const cone_io_ranked *sorted, int64_t count) {
  for (int64_t k = 0; k < count; ++k) {
    if (sorted[k].value != floor(sorted[0].value) + (double)k) {
      return 0;
    }
  }
  return 1;
}

int cone_io_are_in_order(const cone_io_ranked *sorted, int64_t count) {
  int rises = 1, falls = 1;
  for (int64_t k = 0; k < count; ++k) {
    rises &= sorted[k].place == k;
    falls &= sorted[k].place == count - 1 - k;
  }
  return rises || falls;
}

/* Sets *value to the number with that index in a name, with a hyphen before it as its sign, and
 * returns its decimals. Returns -1 if there is no such number. */
static int find_number(const char *path, int index, double *value) {
  const char *name = cone_io_base_name(path);
  for (const char *at = name; *(at += strcspn(at, DIGITS));) {
    const size_t whole = strspn(at, DIGITS);
    const size_t decimals = at[whole] == '.' ? strspn(at + whole + 1, DIGITS) : 0;
    const cone_io_span number = {at, (int)(whole + (decimals ? decimals + 1 : 0))};
    if (index-- == 0 && cone_io_span_number(number, value)) {
      *value *= at > name && at[-1] == '-' ? -1 : 1;
      return (int)decimals;
    }
    at += number.length;
  }
  return -1;
}

/* Returns 0 if a name lacks the number. A hyphen that all names have is no sign. */
static int read_number(const cone_io_file_list *files, int index, cone_io_name_number *number) {
  int most_decimals = 0, all_have_hyphens = 1;
  for (int64_t k = 0; k < files->count; ++k) {
    const int decimals = find_number(files->paths[k], index, &number->sorted[k].value);
    if (decimals < 0) {
      return 0;
    }
    number->sorted[k].place = k;
    most_decimals = (int)cone_max(most_decimals, decimals);
    all_have_hyphens &= signbit(number->sorted[k].value) != 0;
  }
  for (int64_t k = 0; all_have_hyphens && k < files->count; ++k) {
    number->sorted[k].value *= -1;
  }
  number->resolution = pow(10, -most_decimals);
  cone_io_sort_ranked(number->sorted, files->count);
  return 1;
}

cone_status cone_io_find_name_numbers(const cone_io_file_list *files, cone_io_name_numbers *numbers,
                                      cone_error *error) {
  *numbers = (cone_io_name_numbers){0};
  for (int index = 0; files->count > 1 && numbers->count < CONE_IO_MOST_NAME_NUMBERS; ++index) {
    cone_io_name_number *next = &numbers->varying[numbers->count];
    if (!next->sorted && !(next->sorted = calloc((size_t)files->count, sizeof *next->sorted))) {
      return cone_io_out_of_memory(error);
    }
    if (!read_number(files, index, next)) {
      break;
    }
    numbers->count += next->sorted[0].value != next->sorted[files->count - 1].value;
    numbers->counter =
        cone_io_are_consecutive(next->sorted, files->count) ? next->sorted : numbers->counter;
  }
  return CONE_OK;
}

void cone_io_name_numbers_free(cone_io_name_numbers *numbers) {
  for (int index = 0; index < CONE_IO_MOST_NAME_NUMBERS; ++index) {
    free(numbers->varying[index].sorted);
  }
}
