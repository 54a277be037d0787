#include "recon/io/text/vector_list.h"

#include <stdlib.h>

#include "hal/base.h"
#include "recon/io/files/files.h"
#include "recon/io/text/table.h"

enum { VECTOR_NUMBERS = 12 };

cone_status cone_io_parse_vectors(cone_io_span text, cone_view_vectors **vectors, int64_t *count,
                                  cone_error *error) {
  *vectors = NULL;
  cone_io_table table;
  CONE_TRY(cone_io_parse_table(text, &table, error));
  int columns[VECTOR_NUMBERS];
  CONE_TRY(cone_io_table_columns(&table, VECTOR_NUMBERS, columns, error));
  if (!(*vectors = calloc((size_t)table.row_count, sizeof **vectors))) {
    return cone_io_out_of_memory(error);
  }
  cone_io_row row;
  cone_io_table_rewind(&table, &row);
  for (*count = 0; cone_io_table_next(&table, &row); ++*count) {
    cone_view_vectors *view = &(*vectors)[*count];
    double *const parts[] = {view->source, view->centre, view->column_step, view->row_step};
    for (int k = 0; k < VECTOR_NUMBERS; ++k) {
      parts[k / 3][k % 3] = row.numbers[columns[k]];
    }
  }
  return CONE_OK;
}
