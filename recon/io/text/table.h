/* Tables of numbers, as scanners, scripts and spreadsheets write them.
 *
 * Cells are separated by semicolons, tabs, commas or spaces, and may be quoted. Commas that do not
 * separate are decimal. Blank rows and comments after # are skipped, and so is a heading.
 */
#ifndef RECON_IO_TEXT_TABLE_H
#define RECON_IO_TEXT_TABLE_H

#include <stdint.h>

#include "conebeam/status.h"
#include "recon/io/text/text.h"

CONE_BEGIN_DECLARATIONS

#define CONE_IO_MAX_TABLE_BYTES (64 << 20)
#define CONE_IO_MAX_TABLE_COLUMNS 64

/* It points into its text. */
typedef struct cone_io_table {
  cone_io_span title; /* the last row before the numbers, or empty */
  cone_io_span body;
  int body_line;  /* how many lines come before the body */
  char separator; /* a space stands for any run of blanks */
  int64_t row_count;
  int column_count;
  uint64_t numeric; /* bit k is set if column k holds numbers */
} cone_io_table;

typedef struct cone_io_row {
  int line; /* from 1 */
  int count;
  cone_io_span cells[CONE_IO_MAX_TABLE_COLUMNS];
  double numbers[CONE_IO_MAX_TABLE_COLUMNS]; /* NaN for text */
  uint64_t numeric;
  cone_io_span text; /* the whole row */
  cone_io_span rest; /* what follows it */
} cone_io_row;

/* Fails, naming the line, unless every row has numbers in the same columns. */
cone_status cone_io_parse_table(cone_io_span text, cone_io_table *table, cone_error *error);

/* Gives the places of the columns of numbers, and fails unless there are `count` of them. One more
 * before them that counts the rows is passed over. */
cone_status cone_io_table_columns(const cone_io_table *table, int count, int *columns,
                                  cone_error *error);

/* A cell without a final degree sign or "deg". */
cone_io_span cone_io_without_degrees(cone_io_span cell);

/* Puts `row` before the first row. */
void cone_io_table_rewind(const cone_io_table *table, cone_io_row *row);

/* Moves `row` on, or returns 0 after the last. */
int cone_io_table_next(const cone_io_table *table, cone_io_row *row);

/* The cells of the title. */
void cone_io_table_titles(const cone_io_table *table, cone_io_row *row);

CONE_END_DECLARATIONS

#endif
