/* The numbers in the names of a series, such as the angle and the counter in "a_12.5_0007.tif". */
#ifndef RECON_IO_FILES_NAME_NUMBERS_H
#define RECON_IO_FILES_NAME_NUMBERS_H

#include "recon/io/files/file_list.h"

CONE_BEGIN_DECLARATIONS

enum { CONE_IO_MOST_NAME_NUMBERS = 8 };

/* A value, and the place in a list that it came from. */
typedef struct cone_io_ranked {
  double value;
  int64_t place;
} cone_io_ranked;

/* Sorts by value. Ties go by place. */
void cone_io_sort_ranked(cone_io_ranked *items, int64_t count);

/* Whether sorted values are whole numbers that rise by 1. */
int cone_io_are_consecutive(const cone_io_ranked *sorted, int64_t count);

/* Whether the places of sorted values only rise, or only fall. */
int cone_io_are_in_order(const cone_io_ranked *sorted, int64_t count);

/* One number that differs among the names. */
typedef struct cone_io_name_number {
  cone_io_ranked *sorted; /* its value in each file */
  double resolution;      /* 1 for whole numbers, 0.1 for one decimal, and so on */
} cone_io_name_number;

typedef struct cone_io_name_numbers {
  cone_io_name_number varying[CONE_IO_MOST_NAME_NUMBERS];
  int count;
  const cone_io_ranked *counter; /* the last of them that is consecutive, or NULL */
} cone_io_name_numbers;

/* It stops at the first number that a name lacks. Free the result after a failure too. */
cone_status cone_io_find_name_numbers(const cone_io_file_list *files, cone_io_name_numbers *numbers,
                                      cone_error *error);

void cone_io_name_numbers_free(cone_io_name_numbers *numbers);

CONE_END_DECLARATIONS

#endif
