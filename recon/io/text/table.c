#include "recon/io/text/table.h"

#include <math.h>
#include <string.h>

#include "conebeam/image.h"
#include "hal/base.h"

/* A heading has at most this many rows, so the row after them shows what the numbers look like. */
enum { LONGEST_HEADING = 50 };

static cone_io_span after(cone_io_span span, int count) {
  count = (int)cone_min(count, span.length);
  return (cone_io_span){span.start + count, span.length - count};
}

/* The place of the first `c` outside quotes, or the span's length. */
static int find(cone_io_span span, char c) {
  int quoted = 0;
  for (int k = 0; k < span.length; ++k) {
    quoted ^= span.start[k] == '"';
    if (!quoted && (span.start[k] == c || (c == ' ' && span.start[k] == '\t'))) {
      return k;
    }
  }
  return span.length;
}

static int has(cone_io_span span, char c) {
  return find(span, c) < span.length;
}

static int is_blank(cone_io_span line) {
  for (int k = 0; k < line.length; ++k) {
    if (!strchr(" \t;,\"", line.start[k])) {
      return 0;
    }
  }
  return 1;
}

/* Moves on to the next line that has content. */
static int next_line(cone_io_row *row) {
  while (row->rest.length > 0) {
    const char *start = row->rest.start;
    int length = 0;
    while (length < row->rest.length && start[length] != '\n' && start[length] != '\r') {
      ++length;
    }
    const int pair = length + 1 < row->rest.length && !memcmp(start + length, "\r\n", 2);
    row->rest = after(row->rest, length + 1 + pair);
    row->text = (cone_io_span){start, length};
    ++row->line;
    const cone_io_span content = cone_io_trimmed(row->text);
    if (!is_blank(content) && content.start[0] != '#') {
      return 1;
    }
  }
  return 0;
}

static cone_io_span unquoted(cone_io_span cell) {
  cell = cone_io_trimmed(cell);
  const int quoted = cell.length >= 2 && cell.start[0] == '"' && cell.start[cell.length - 1] == '"';
  return quoted ? (cone_io_span){cell.start + 1, cell.length - 2} : cell;
}

/* Some tables number their rows as "1:". */
static cone_io_span without_colon(cone_io_span cell) {
  cell.length -= cell.length > 0 && cell.start[cell.length - 1] == ':';
  return cell;
}

cone_io_span cone_io_without_degrees(cone_io_span cell) {
  /* The sign in UTF-8 and in Latin-1, and the ordinal that keyboards offer in its place. */
  static const char *const units[] = {"\xC2\xB0", "\xC2\xBA", "\xB0", "degrees", "deg"};
  for (size_t k = 0; k < sizeof units / sizeof *units; ++k) {
    const int length = cell.length - (int)strlen(units[k]);
    if (length >= 0 && cone_io_span_contains(after(cell, length), units[k])) {
      return (cone_io_span){cell.start, length};
    }
  }
  return cell;
}

static void split(cone_io_row *row, char separator) {
  cone_io_span rest = row->text;
  row->count = 0;
  row->numeric = 0;
  while (row->count < CONE_IO_MAX_TABLE_COLUMNS && cone_io_trimmed(rest).length > 0) {
    rest = separator == ' ' ? cone_io_trimmed(rest) : rest;
    const int length = find(rest, separator);
    const int k = row->count++;
    row->cells[k] = unquoted((cone_io_span){rest.start, length});
    row->numbers[k] = NAN;
    if (cone_io_span_number(cone_io_without_degrees(without_colon(row->cells[k])),
                            &row->numbers[k])) {
      row->numeric |= 1ULL << k;
    }
    rest = after(rest, length + 1);
  }
}

static cone_io_row before(cone_io_span text, int line) {
  return (cone_io_row){.rest = text, .line = line};
}

static cone_status check_row_count(int64_t count, cone_error *error) {
  return count <= CONE_MAX_VIEWS
             ? CONE_OK
             : cone_error_set(error, CONE_INVALID_ARGUMENT, "it has more than the limit of %d rows",
                              CONE_MAX_VIEWS);
}

/* A row that is certain to be past the heading, unless the table is tiny. Also counts all rows. */
static cone_status find_sample(cone_io_span text, cone_io_row *sample, int64_t *row_count,
                               cone_error *error) {
  int64_t count = 0;
  for (cone_io_row row = before(text, 0); next_line(&row);) {
    CONE_TRY(check_row_count(++count - LONGEST_HEADING, error));
  }
  *row_count = count;
  *sample = before(text, 0);
  for (int64_t k = 0; k <= cone_min(count * 3 / 4, LONGEST_HEADING); ++k) {
    if (!next_line(sample)) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT, "the file is empty");
    }
  }
  return CONE_OK;
}

/* Rows such as "1,2" are one number, or a row's number and a value. They can only be the latter if
 * all rows are such pairs, the first halves count up and the second halves vary. */
static cone_status decide_on_pairs(cone_io_span text, char *separator, cone_error *error) {
  int pairs = 0;
  int varies = 0;
  int named = 0;
  double last[2] = {0, 0};
  *separator = ' ';
  cone_io_row row = before(text, 0);
  cone_io_row example = row;
  while (next_line(&row)) {
    split(&row, ',');
    if (row.numeric == 0 && !pairs) {
      named = row.count;
      continue;
    }
    if (named == 2 || (row.count == 2 && has(row.text, '.'))) {
      *separator = ',';
      return CONE_OK;
    }
    if (named == 1 || row.numeric != 3 || (pairs && row.numbers[0] != last[0] + 1)) {
      return CONE_OK;
    }
    if (pairs++ && row.numbers[1] != last[1] && !varies) {
      varies = 1;
      example = row;
    }
    memcpy(last, row.numbers, sizeof last);
  }
  return !varies ? CONE_OK
                 : cone_error_set(error, CONE_INVALID_ARGUMENT,
                                  "line %d: \"%.*s\" could be one number or two; use a decimal "
                                  "point, or separate the columns with a semicolon",
                                  example.line, (int)cone_min(example.text.length, 60),
                                  example.text.start);
}

static int has_comma_at_a_word_end(cone_io_row *row) {
  split(row, ' ');
  for (int k = 0; k < row->count; ++k) {
    const cone_io_span cell = row->cells[k];
    if (cell.length > 0 && (cell.start[0] == ',' || cell.start[cell.length - 1] == ',')) {
      return 1;
    }
  }
  return 0;
}

static cone_status choose_separator(cone_io_span text, cone_io_row *sample, char *separator,
                                    cone_error *error) {
  const cone_io_span line = cone_io_trimmed(sample->text);
  if (has(line, ';') || has(line, '|') || has(line, '\t')) {
    *separator = has(line, ';') ? ';' : has(line, '|') ? '|' : '\t';
    return CONE_OK;
  }
  *separator = ' ';
  if (!has(line, ',')) {
    return CONE_OK;
  }
  const int ends_word = has_comma_at_a_word_end(sample);
  const int all_numbers = sample->numeric == UINT64_MAX >> (64 - sample->count);
  if (ends_word || !all_numbers) {
    *separator = ',';
    return CONE_OK;
  }
  return sample->count == 1 ? decide_on_pairs(text, separator, error) : CONE_OK;
}

static cone_status reject_row(const cone_io_row *row, const cone_io_row *sample,
                              cone_error *error) {
  return cone_error_set(error, CONE_INVALID_ARGUMENT,
                        "line %d: \"%.*s\" does not have its numbers where line %d has them",
                        row->line, (int)cone_min(row->text.length, 200), row->text.start,
                        sample->line);
}

/* Tells a first row with a bad cell from the last row of a heading. */
static int is_like_numbers(const cone_io_row *row, const cone_io_row *sample) {
  static const char *const non_numbers[] = {"nan", "inf", "infinity", "n/a", "na"};
  const cone_io_span first = row->cells[0];
  if (row->count == 0 || first.length == 0) {
    return 0;
  }
  int like = strchr("0123456789+-.(", first.start[0]) != NULL ||
             (row->count == sample->count && (row->numeric & sample->numeric));
  for (size_t k = 0; k < sizeof non_numbers / sizeof *non_numbers; ++k) {
    like |=
        first.length == (int)strlen(non_numbers[k]) && cone_io_span_contains(first, non_numbers[k]);
  }
  return like;
}

static cone_status check_heading(const cone_io_table *table, const cone_io_row *sample,
                                 cone_error *error) {
  cone_io_row row;
  cone_io_table_titles(table, &row);
  row.line = table->body_line;
  return is_like_numbers(&row, sample) ? reject_row(&row, sample, error) : CONE_OK;
}

cone_status cone_io_parse_table(cone_io_span text, cone_io_table *table, cone_error *error) {
  *table = (cone_io_table){.title = {"", 0}};
  cone_io_row sample;
  int64_t rows_past_heading = 0;
  CONE_TRY(cone_io_check_text(&text, error));
  CONE_TRY(find_sample(text, &sample, &rows_past_heading, error));
  CONE_TRY(choose_separator(text, &sample, &table->separator, error));
  split(&sample, table->separator);
  if (!sample.numeric) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "line %d: \"%.*s\" has no number",
                          sample.line, (int)cone_min(sample.text.length, 200), sample.text.start);
  }
  table->column_count = sample.count;
  table->numeric = sample.numeric;
  table->body = text;
  for (cone_io_row row = before(text, 0); next_line(&row);) {
    split(&row, table->separator);
    if (row.numeric == sample.numeric) {
      CONE_TRY(check_row_count(rows_past_heading, error));
      ++table->row_count;
    } else if (table->row_count == 0) {
      --rows_past_heading;
      table->title = row.text;
      table->body = row.rest;
      table->body_line = row.line;
    } else {
      return reject_row(&row, &sample, error);
    }
  }
  return check_heading(table, &sample, error);
}

void cone_io_table_rewind(const cone_io_table *table, cone_io_row *row) {
  *row = before(table->body, table->body_line);
}

int cone_io_table_next(const cone_io_table *table, cone_io_row *row) {
  if (!next_line(row)) {
    return 0;
  }
  split(row, table->separator);
  return 1;
}

void cone_io_table_titles(const cone_io_table *table, cone_io_row *row) {
  *row = (cone_io_row){.text = table->title};
  split(row, table->separator);
}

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

cone_status cone_io_table_columns(const cone_io_table *table, int count, int *columns,
                                  cone_error *error) {
  int numeric[CONE_IO_MAX_TABLE_COLUMNS] = {0};
  const int found = numeric_columns(table, numeric);
  const int skipped = found == count + 1 && counts_rows(table, numeric[0]);
  if (found - skipped != count) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "its rows have %d numbers, and need %d",
                          found, count);
  }
  memcpy(columns, numeric + skipped, (size_t)count * sizeof *columns);
  return CONE_OK;
}
