#include "recon/io/text/vector_list.h"

#include <stdlib.h>

#include "hal/base.h"
#include "recon/io/files/files.h"
#include "recon/io/text/table.h"

enum { VECTOR_NUMBERS = 12 };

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
