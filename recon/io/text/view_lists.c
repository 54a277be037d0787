#include "recon/io/text/view_lists.h"

#include <math.h>
#include <stdlib.h>

#include "hal/base.h"
#include "recon/io/files/files.h"
#include "recon/io/text/table.h"

enum { VECTOR_NUMBERS = 12 };

/* No scan covers so few degrees, and none so many radians. */
#define LARGEST_ARC_IN_RADIANS 7.0

static const char *const ANGLE_TITLES[] = {"angle", "theta", "rotpos", "deg", "(rad)", NULL};

/* The places of the columns that hold numbers. */
static int numeric_columns(const cone_io_table *table, int *columns) {
  int count = 0;
  for (int k = 0; k < table->column_count; ++k) {
    if (table->numeric >> k & 1) {
      columns[count++] = k;
    }
  }
  return count;
}

static int counts_rows(const cone_io_table *table, int column) {
  cone_io_row row;
  cone_io_table_rewind(table, &row);
  double first = 0;
  for (int64_t k = 0; cone_io_table_next(table, &row); ++k) {
    first = k == 0 ? row.numbers[column] : first;
    if ((first != 0 && first != 1) || row.numbers[column] != first + (double)k) {
      return 0;
    }
  }
  return 1;
}

/* One with numbers if there is one, or -1 if no title speaks of an angle. */
static int titled_column(const cone_io_table *table, const cone_io_row *titles) {
  int other = -1;
  for (const char *const *word = ANGLE_TITLES; *word; ++word) {
    for (int k = 0; k < titles->count; ++k) {
      if (!cone_io_span_contains(titles->cells[k], *word)) {
        continue;
      }
      if (table->numeric >> k & 1) {
        return k;
      }
      other = k;
    }
  }
  return other;
}

/* Sets *title to the text that says which unit the angles have. */
static cone_status find_angle_column(const cone_io_table *table, int *column, cone_io_span *title,
                                     cone_error *error) {
  int columns[CONE_IO_MAX_TABLE_COLUMNS] = {0};
  const int count = numeric_columns(table, columns);
  cone_io_row titles;
  cone_io_table_titles(table, &titles);
  const int aligned = table->separator != ' ' || titles.count == table->column_count;
  *column = aligned ? titled_column(table, &titles) : -1;
  if (*column >= 0 && !(table->numeric >> *column & 1)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "its column \"%.*s\" has no numbers",
                          (int)cone_min(titles.cells[*column].length, 60),
                          titles.cells[*column].start);
  }
  *title = *column >= 0 ? titles.cells[*column] : table->title;
  if (*column < 0 && (count == 1 || (count == 2 && counts_rows(table, columns[0])))) {
    *column = columns[count - 1];
  }
  return *column >= 0 ? CONE_OK
                      : cone_error_set(error, CONE_INVALID_ARGUMENT,
                                       "it has %d columns of numbers; give one angle a row, or "
                                       "title their column \"angle\"",
                                       count);
}

static int says_radians(cone_io_span title) {
  static const char *const forms[] = {"radian", "(rad", "[rad", "_rad", "/rad", " rad "};
  int found = title.length >= 3 &&
              cone_io_span_contains((cone_io_span){title.start + title.length - 3, 3}, "rad");
  found = found && !cone_io_span_contains(title, "grad");
  for (size_t k = 0; k < sizeof forms / sizeof *forms; ++k) {
    found |= cone_io_span_contains(title, forms[k]);
  }
  return found;
}

static cone_status check_unit(const double *angles, int64_t count, cone_error *error) {
  double least = INFINITY;
  double most = -INFINITY;
  for (int64_t k = 0; k < count; ++k) {
    least = fmin(least, angles[k]);
    most = fmax(most, angles[k]);
  }
  return count < 2 || most - least > LARGEST_ARC_IN_RADIANS
             ? CONE_OK
             : cone_error_set(error, CONE_INVALID_ARGUMENT,
                              "its angles cover only %.3g degrees; if they are in radians, put the "
                              "line \"angle (rad)\" above them",
                              most - least);
}

cone_status cone_io_parse_angles(cone_io_span text, double **angles, int64_t *count,
                                 cone_error *error) {
  *angles = NULL;
  cone_io_table table;
  int column = 0;
  cone_io_span title;
  CONE_TRY(cone_io_parse_table(text, &table, error));
  CONE_TRY(find_angle_column(&table, &column, &title, error));
  double *list = calloc((size_t)table.row_count, sizeof *list);
  if (!list) {
    return cone_io_out_of_memory(error);
  }
  const double unit = says_radians(title) ? 180 / CONE_PI : 1;
  cone_io_row row;
  cone_io_table_rewind(&table, &row);
  for (*count = 0; cone_io_table_next(&table, &row); ++*count) {
    list[*count] = row.numbers[column] * unit;
  }
  const cone_status status = check_unit(list, *count, error);
  if (status != CONE_OK) {
    free(list);
    return status;
  }
  *angles = list;
  return CONE_OK;
}

cone_status cone_io_parse_vectors(cone_io_span text, cone_view_vectors **vectors, int64_t *count,
                                  cone_error *error) {
  *vectors = NULL;
  cone_io_table table;
  CONE_TRY(cone_io_parse_table(text, &table, error));
  int columns[CONE_IO_MAX_TABLE_COLUMNS] = {0};
  const int found = numeric_columns(&table, columns);
  const int skipped = found == VECTOR_NUMBERS + 1 && counts_rows(&table, columns[0]);
  if (found - skipped != VECTOR_NUMBERS) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "its rows have %d numbers, and need %d",
                          found, VECTOR_NUMBERS);
  }
  if (!(*vectors = calloc((size_t)table.row_count, sizeof **vectors))) {
    return cone_io_out_of_memory(error);
  }
  cone_io_row row;
  cone_io_table_rewind(&table, &row);
  for (*count = 0; cone_io_table_next(&table, &row); ++*count) {
    cone_view_vectors *view = &(*vectors)[*count];
    double *const parts[] = {view->source, view->centre, view->column_step, view->row_step};
    for (int k = 0; k < VECTOR_NUMBERS; ++k) {
      parts[k / 3][k % 3] = row.numbers[columns[skipped + k]];
    }
  }
  return CONE_OK;
}
