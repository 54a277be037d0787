/* Which column holds the angles, from the surest sign to the weakest:
 *
 * 1. its title, or a label in its cells ("angle: 0.5"), names an angle;
 * 2. its title has a unit of angle;
 * 3. it is the only column of numbers, or the only one beside a row number, and is not titled as
 *    something else.
 *
 * Two columns with the same sign and other values are an error.
 */
#include "recon/io/text/angle_list.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "hal/base.h"
#include "recon/io/files/files.h"
#include "recon/io/text/table.h"

#define INDEX_WORDS " index idx nr no num number n frame image img proj projection view counter id "
#define OTHER_QUANTITIES                                                                           \
  " time timestamp exposure monitor count counts current voltage intensity temp temperature "      \
  "phase "

/* Columns whose angles are this many degrees apart at most say the same. */
#define SAME_ANGLE 1e-3

enum { UNTITLED, BY_UNIT, BY_NAME };

typedef struct column {
  int place;
  cone_io_span title;
  int sign;
  double unit;        /* degrees in one of its units */
  double least, most; /* in degrees */
  int counts_rows;    /* it rises by 1 in each row */
  int lacks_a_number;
} column;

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

static int sign_of(cone_io_span title) {
  static const char *const names[] = {"angle", "theta", "rotpos", "rotation", "omega", "winkel"};
  for (size_t k = 0; k < sizeof names / sizeof *names; ++k) {
    if (cone_io_span_contains(title, names[k])) {
      return cone_io_has_word(title, " time speed velocity ") ? UNTITLED : BY_NAME;
    }
  }
  const int has_unit = cone_io_span_contains(title, "deg") || cone_io_has_word(title, " rad ");
  return cone_io_has_word(title, " phi rot ")                     ? BY_NAME
         : has_unit && !cone_io_has_word(title, OTHER_QUANTITIES) ? BY_UNIT
                                                                  : UNTITLED;
}

int cone_io_is_index_title(cone_io_span title) {
  return sign_of(title) == UNTITLED && cone_io_has_word(title, INDEX_WORDS);
}

/* The part of a cell up to its last colon or equals sign. It may be empty. */
static cone_io_span label_of(cone_io_span cell) {
  while (cell.length > 0 && !strchr(":=", cell.start[cell.length - 1])) {
    --cell.length;
  }
  return cell;
}

/* NaN if the cell has none, with or without a label. */
static double number_in(const cone_io_row *row, int place) {
  double number = place < row->count ? row->numbers[place] : NAN;
  if (isnan(number) && place < row->count) {
    const cone_io_span cell = row->cells[place], label = label_of(cell);
    (void)cone_io_span_number((cone_io_span){cell.start + label.length, cell.length - label.length},
                              &number);
  }
  return number;
}

/* A label names its cell better than a title does. Between spaces it is a cell of its own. */
static cone_io_span title_of(const cone_io_table *table, const cone_io_row *titles,
                             const cone_io_row *first, int place) {
  cone_io_span word = {0};
  const int is_numeric = (int)(table->numeric >> place & 1);
  if (place < first->count && place >= is_numeric) {
    const cone_io_span cell = first->cells[place - is_numeric], label = label_of(cell);
    if (cone_io_next_word(label, &word) && (!is_numeric || label.length == cell.length)) {
      return label;
    }
  }
  const int aligned = table->separator != ' ' || titles->count == table->column_count;
  return aligned && place < titles->count ? titles->cells[place] : (cone_io_span){"", 0};
}

static void describe_columns(const cone_io_table *table, column *columns) {
  cone_io_row titles, row;
  cone_io_table_titles(table, &titles);
  cone_io_table_rewind(table, &row);
  double last[CONE_IO_MAX_TABLE_COLUMNS];
  for (int is_first = 1; cone_io_table_next(table, &row); is_first = 0) {
    for (int place = 0; place < table->column_count; ++place) {
      column *each = &columns[place];
      if (is_first) {
        const cone_io_span title = title_of(table, &titles, &row, place);
        const int is_radians = says_radians(title.length > 0 ? title : table->title);
        *each = (column){
            place, title, sign_of(title), is_radians ? 180 / CONE_PI : 1, INFINITY, -INFINITY,
            1,     0};
      }
      const double number = number_in(&row, place);
      each->lacks_a_number |= isnan(number);
      each->least = fmin(each->least, number * each->unit);
      each->most = fmax(each->most, number * each->unit);
      each->counts_rows &= is_first || number == last[place] + 1;
      last[place] = number;
    }
  }
}

static int say_the_same(const cone_io_table *table, const column *one, const column *other) {
  cone_io_row row;
  for (cone_io_table_rewind(table, &row); cone_io_table_next(table, &row);) {
    if (fabs(number_in(&row, one->place) * one->unit -
             number_in(&row, other->place) * other->unit) > SAME_ANGLE) {
      return 0;
    }
  }
  return 1;
}

static cone_status refuse_two(const column *one, const column *other, cone_error *error) {
  return cone_error_set(error, CONE_INVALID_ARGUMENT,
                        "column %d and column %d could both be the angles; title the right one "
                        "\"angle\", and the other something else",
                        one->place + 1, other->place + 1);
}

/* A stage's tilt or an angle's error is titled as an angle too, but hardly changes. */
static int rank_of(const column *each) {
  const int turns = each->most - each->least > CONE_IO_LARGEST_ARC_IN_RADIANS;
  return each->sign == UNTITLED ? 0 : 8 * !each->lacks_a_number + 4 * turns + each->sign;
}

/* Sets *found to NULL if no title speaks of an angle. */
static cone_status find_titled(const cone_io_table *table, const column *columns,
                               const column **found, cone_error *error) {
  const column *best = columns, *end = columns + table->column_count;
  for (const column *each = columns; each < end; ++each) {
    best = rank_of(each) > rank_of(best) ? each : best;
  }
  *found = rank_of(best) > 0 ? best : NULL;
  if (*found && best->lacks_a_number) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "its column \"%.*s\" has no numbers",
                          (int)cone_min(best->title.length, 60), best->title.start);
  }
  for (const column *each = best + 1; *found && each < end; ++each) {
    if (rank_of(each) == rank_of(best) && !say_the_same(table, best, each)) {
      return refuse_two(best, each, error);
    }
  }
  return CONE_OK;
}

/* Whether the column's values would make a half turn or a full one, to within two steps. */
static int makes_a_turn(const column *each, int64_t rows) {
  const double range = each->most - each->least, slack = 2 * range / (double)rows;
  return fabs(range - 180) <= slack || fabs(range - 360) <= slack;
}

static cone_status find_untitled(const cone_io_table *table, const column *columns,
                                 const column **found, cone_error *error) {
  const column *first = NULL, *last = NULL;
  int count = 0;
  for (int place = 0; place < table->column_count; ++place) {
    if (table->numeric >> place & 1) {
      last = &columns[place];
      first = count++ ? first : last;
    }
  }
  const int is_numbered =
      count == 2 && first->counts_rows && (first->least == 0 || first->least == 1);
  cone_io_row row;
  cone_io_table_rewind(table, &row);
  for (int k = 0; count > 2 && table->row_count == 1 && k < table->column_count; ++k) {
    if (!(table->numeric >> k & 1) && cone_io_table_next(table, &row)) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT, "line %d: \"%.*s\" is no number",
                            row.line, (int)cone_min(row.cells[k].length, 60), row.cells[k].start);
    }
  }
  if (count != 1 && !is_numbered) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "it has %d columns of numbers; give one angle a row, or title their "
                          "column \"angle\"",
                          count);
  }
  if (cone_io_has_word(last->title, OTHER_QUANTITIES) ||
      (last->counts_rows && cone_io_is_index_title(last->title))) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "it has no angles: column %d is titled \"%.*s\"; title the right one "
                          "\"angle\"",
                          last->place + 1, (int)cone_min(last->title.length, 60),
                          last->title.start);
  }
  /* The row numbers of a scan in steps of one degree look like its angles. */
  if (is_numbered && !cone_io_is_index_title(first->title) &&
      makes_a_turn(first, table->row_count) && !makes_a_turn(last, table->row_count)) {
    return refuse_two(first, last, error);
  }
  *found = last;
  return CONE_OK;
}

double cone_io_angle_range(const double *angles, int64_t count) {
  double least = INFINITY, most = -INFINITY;
  for (int64_t k = 0; k < count; ++k) {
    least = fmin(least, angles[k]);
    most = fmax(most, angles[k]);
  }
  return most - least;
}

cone_status cone_io_parse_angles(cone_io_span text, double **angles, int64_t *count,
                                 cone_error *error) {
  *angles = NULL;
  cone_io_table table;
  column columns[CONE_IO_MAX_TABLE_COLUMNS] = {{0}};
  const column *found = NULL;
  CONE_TRY(cone_io_parse_table(text, &table, error));
  if (table.separator != ' ') { /* a titled column may be empty */
    cone_io_row titles;
    cone_io_table_titles(&table, &titles);
    table.column_count = (int)cone_max(table.column_count, titles.count);
  }
  describe_columns(&table, columns);
  CONE_TRY(find_titled(&table, columns, &found, error));
  if (!found) {
    CONE_TRY(find_untitled(&table, columns, &found, error));
  }
  if (table.row_count > 1 && found->most - found->least <= CONE_IO_LARGEST_ARC_IN_RADIANS) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "its angles cover only %.3g degrees; if they are in radians, put the "
                          "line \"angle (rad)\" above them",
                          found->most - found->least);
  }
  if (!(*angles = calloc((size_t)table.row_count, sizeof **angles))) {
    return cone_io_out_of_memory(error);
  }
  cone_io_row row;
  cone_io_table_rewind(&table, &row);
  for (*count = 0; cone_io_table_next(&table, &row); ++*count) {
    (*angles)[*count] = number_in(&row, found->place) * found->unit;
  }
  return CONE_OK;
}
