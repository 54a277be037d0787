/* A list is paired with the views by the first of these that applies:
 *
 * 1. a column of the list names the files;
 * 2. a number in the files' names is the angle that the list gives;
 * 3. a counter in the names gives the order in which the rows were written;
 * 4. row k belongs to file k.
 *
 * For the last three, the rows are first sorted by their own column of numbers, if they have one.
 */
#include "recon/io/scanners/view_order.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "hal/base.h"
#include "recon/io/files/file_order.h"
#include "recon/io/files/files.h"
#include "recon/io/files/name_numbers.h"
#include "recon/io/readers/image_file.h"
#include "recon/io/text/angle_list.h"
#include "recon/io/text/table.h"

/* The share of a step by which evenly spaced angles in names may be off, through rounding. */
#define STEP_TOLERANCE 0.5

enum { NAME_SIZE = 256 };

/* Replaces item k of an array by the one at order[k].place. */
static cone_status rearrange(void *items, size_t size, const cone_io_ranked *order, int64_t count,
                             cone_error *error) {
  char *copy = malloc((size_t)count * size);
  if (!copy) {
    return cone_io_out_of_memory(error);
  }
  for (int64_t k = 0; k < count; ++k) {
    memcpy(copy + k * size, (char *)items + order[k].place * size, size);
  }
  memcpy(items, copy, (size_t)count * size);
  free(copy);
  return CONE_OK;
}

static int is_evenly_spaced(const cone_io_ranked *sorted, int64_t count) {
  const double step = (sorted[count - 1].value - sorted[0].value) / (double)(count - 1);
  for (int64_t k = 1; k < count; ++k) {
    if (fabs(sorted[k].value - sorted[k - 1].value - step) > STEP_TOLERANCE * step) {
      return 0;
    }
  }
  return 1;
}

cone_status cone_io_description_order_views(cone_io_description *description, cone_error *error) {
  cone_io_file_list *views = &description->views;
  cone_io_name_numbers numbers;
  cone_status status = cone_io_find_name_numbers(views, &numbers, error);
  const cone_io_ranked *order = numbers.counter;
  const int is_even =
      numbers.count > 0 && is_evenly_spaced(numbers.varying[0].sorted, views->count);
  order = is_even ? numbers.varying[0].sorted : order;
  if (status == CONE_OK && order && !cone_io_are_in_order(order, views->count)) {
    const char *example = cone_io_base_name(views->paths[1]);
    if (is_even) {
      cone_notice(description->logger, "views-reordered",
                  "the views are in the order of the signed or decimal number in names like %s",
                  example);
    } else {
      cone_warn(description->logger, "order-in-doubt",
                "names like %s hold two orders; the views are taken in that of the counter, in "
                "even steps; give `angles` if the other number is the angle",
                example);
    }
    status = rearrange((void *)views->paths, sizeof *views->paths, order, views->count, error);
  }
  cone_io_name_numbers_free(&numbers);
  return status;
}

typedef struct pairing {
  cone_io_description *description;
  const char *path; /* of the list */
  cone_io_table table;
  cone_io_ranked *rows; /* the row for each view; it has room for every row */
} pairing;

static cone_status apply_rows(const pairing *work, int64_t count, cone_error *error) {
  cone_io_description *description = work->description;
  description->listed = count;
  return description->options->vectors_path
             ? rearrange(description->vectors, sizeof *description->vectors, work->rows, count,
                         error)
             : rearrange(description->angles, sizeof *description->angles, work->rows, count,
                         error);
}

/* By names */

typedef struct named_row {
  cone_io_span stem;
  int64_t row;
} named_row;

/* The name with neither a folder, in either kind of slash, nor an image's extension. */
static cone_io_span stem_of(cone_io_span path, int *is_image) {
  int first = path.length;
  while (first > 0 && !strchr("/\\", path.start[first - 1])) {
    --first;
  }
  char name[NAME_SIZE];
  (void)snprintf(name, sizeof name, "%.*s", path.length - first, path.start + first);
  *is_image = cone_io_image_format_of(name) != NULL;
  return (cone_io_span){path.start + first,
                        *is_image ? (int)(strrchr(name, '.') - name) : path.length - first};
}

static int compare_stems(const void *left, const void *right) {
  char names[2][NAME_SIZE];
  const cone_io_span a = ((const named_row *)left)->stem, b = ((const named_row *)right)->stem;
  (void)snprintf(names[0], NAME_SIZE, "%.*s", a.length, a.start);
  (void)snprintf(names[1], NAME_SIZE, "%.*s", b.length, b.start);
  return cone_io_compare_names(names[0], names[1], CONE_IO_IGNORE_CASE);
}

/* Sorts the rows by the names in a column. Returns 0 unless they are all different. */
static int sort_names(const cone_io_table *table, int column, named_row *names, int *are_images) {
  cone_io_row row;
  int64_t count = 0;
  for (cone_io_table_rewind(table, &row); cone_io_table_next(table, &row); ++count) {
    const cone_io_span cell = column < row.count ? row.cells[column] : (cone_io_span){"", 0};
    names[count] = (named_row){stem_of(cell, are_images), count};
  }
  qsort(names, (size_t)count, sizeof *names, compare_stems);
  for (int64_t k = 1; k < count; ++k) {
    if (compare_stems(&names[k], &names[k - 1]) == 0) {
      return 0;
    }
  }
  return 1;
}

static cone_status pair_by_column(pairing *work, int column, named_row *names, int *is_paired,
                                  cone_error *error) {
  const cone_io_description *description = work->description;
  const cone_io_file_list *views = &description->views;
  const int64_t rows = work->table.row_count;
  int are_images = 0, is_image = 0;
  if (!sort_names(&work->table, column, names, &are_images)) {
    return CONE_OK;
  }
  int64_t found = 0;
  const char *unlisted = NULL;
  for (int64_t k = 0; !description->options->growing && k < views->count; ++k) {
    const named_row wanted = {stem_of(cone_io_span_of(views->paths[k]), &is_image), 0};
    const named_row *match = bsearch(&wanted, names, (size_t)rows, sizeof *names, compare_stems);
    if (match && found < rows) {
      work->rows[found++].place = match->row;
    } else if (!unlisted) {
      unlisted = views->paths[k];
    }
  }
  if (found > 0 && unlisted) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "%s: names the views, but has no row for %s", work->path, unlisted);
  }
  if (!(*is_paired = found > 0 || are_images)) {
    return CONE_OK;
  }
  /* Files that are still to come, or that were renamed, are in the order of their names. */
  for (int64_t k = 0; found == 0 && k < rows; ++k) {
    work->rows[k].place = names[k].row;
  }
  if (unlisted && !cone_io_are_in_order(work->rows, rows)) {
    cone_warn(description->logger, "order-in-doubt",
              "%s: names other files than %s; its rows are taken in the order of those names",
              work->path, cone_io_base_name(unlisted));
  }
  return apply_rows(work, found ? found : rows, error);
}

static cone_status pair_by_names(pairing *work, int *is_paired, cone_error *error) {
  named_row *names = calloc((size_t)work->table.row_count, sizeof *names);
  cone_status status = names ? CONE_OK : cone_io_out_of_memory(error);
  for (int k = 0; status == CONE_OK && !*is_paired && k < work->table.column_count; ++k) {
    if (!(work->table.numeric >> k & 1)) {
      status = pair_by_column(work, k, names, is_paired, error);
    }
  }
  free(names);
  return status;
}

/* By numbers */

static cone_status sort_by_index(pairing *work, cone_error *error) {
  const cone_io_table *table = &work->table;
  cone_io_row titles, row;
  cone_io_table_titles(table, &titles);
  for (int column = 0; titles.count == table->column_count && column < titles.count; ++column) {
    if (!(table->numeric >> column & 1) || !cone_io_is_index_title(titles.cells[column])) {
      continue;
    }
    int64_t count = 0;
    for (cone_io_table_rewind(table, &row); cone_io_table_next(table, &row); ++count) {
      work->rows[count] = (cone_io_ranked){row.numbers[column], count};
    }
    cone_io_sort_ranked(work->rows, count);
    if (cone_io_are_consecutive(work->rows, count)) {
      return apply_rows(work, count, error);
    }
  }
  return CONE_OK;
}

/* Gives row k to the view at sorted[k].place, or to view k if `sorted` is NULL. */
static void assign_rows(const pairing *work, const cone_io_ranked *sorted) {
  for (int64_t k = 0; k < work->table.row_count; ++k) {
    work->rows[sorted ? sorted[k].place : k].place = k;
  }
}

/* Whether each view's row has the angle that is in its name. One of them may be wrapped. */
static int rows_agree(const pairing *work, const cone_io_name_number *number) {
  for (int64_t k = 0; k < work->table.row_count; ++k) {
    const double listed = work->description->angles[work->rows[number->sorted[k].place].place];
    if (fabs(remainder(listed - number->sorted[k].value, 180)) > number->resolution) {
      return 0;
    }
  }
  return 1;
}

/* Tries the rows in the counter's order, in the files' order, and in the order of their angles. */
static int pair_by_angle(const pairing *work, const cone_io_name_numbers *numbers,
                         const cone_io_name_number *number, cone_io_ranked *by_angle) {
  const int64_t count = work->table.row_count;
  for (int attempt = 0; attempt < 2; ++attempt) {
    assign_rows(work, attempt == 0 ? numbers->counter : NULL);
    if (rows_agree(work, number)) {
      return 1;
    }
  }
  /* A lone whole number in even steps may be a counter that only looks like the angles. */
  if (numbers->count == 1 && number->resolution == 1 && number->sorted[0].value >= 0 &&
      is_evenly_spaced(number->sorted, count)) {
    return 0;
  }
  for (int64_t k = 0; k < count; ++k) {
    by_angle[k] = (cone_io_ranked){work->description->angles[k], k};
  }
  cone_io_sort_ranked(by_angle, count);
  for (int64_t k = 0; k < count; ++k) {
    work->rows[number->sorted[k].place].place = by_angle[k].place;
  }
  return rows_agree(work, number);
}

static cone_status pair_by_numbers(pairing *work, const cone_io_name_numbers *numbers,
                                   cone_error *error) {
  const cone_io_description *description = work->description;
  const int64_t count = work->table.row_count;
  const char *example = cone_io_base_name(description->views.paths[count - 1]);
  int is_paired = 0;
  for (int k = 0; !description->options->vectors_path && !is_paired && k < numbers->count; ++k) {
    const cone_io_name_number *number = &numbers->varying[k];
    is_paired = number->sorted != numbers->counter &&
                pair_by_angle(work, numbers, number, work->rows + count);
  }
  if (!is_paired) {
    const int is_counted = numbers->counter && !cone_io_are_in_order(numbers->counter, count);
    assign_rows(work, is_counted ? numbers->counter : NULL);
    if (is_counted) {
      cone_warn(description->logger, "order-in-doubt",
                "names like %s hold two orders; the rows of %s are taken in that of the counter; "
                "add a column with the files' names to settle it",
                example, work->path);
    }
  } else if (!cone_io_are_in_order(work->rows, count)) {
    cone_notice(description->logger, "views-reordered",
                "the rows of %s are paired with the views by the angle in names like %s",
                work->path, example);
  }
  return apply_rows(work, count, error);
}

static cone_status pair(pairing *work, cone_error *error) {
  const cone_io_description *description = work->description;
  const cone_io_folder_options *options = description->options;
  const int has_file_for_each = description->views.count == description->scan->stack.view_count;
  int is_paired = 0;
  if (has_file_for_each || options->growing) {
    CONE_TRY(pair_by_names(work, &is_paired, error));
  }
  if (is_paired) {
    return CONE_OK;
  }
  CONE_TRY(sort_by_index(work, error));
  if (!has_file_for_each || description->views.count != work->table.row_count ||
      options->pattern.by_match || options->pattern.numeric) {
    return CONE_OK;
  }
  cone_io_name_numbers numbers;
  cone_status status = cone_io_find_name_numbers(&description->views, &numbers, error);
  if (status == CONE_OK) {
    status = pair_by_numbers(work, &numbers, error);
  }
  cone_io_name_numbers_free(&numbers);
  return status;
}

cone_status cone_io_description_pair_list(cone_io_description *description, cone_error *error) {
  const cone_io_folder_options *options = description->options;
  pairing work = {.description = description,
                  .path = options->vectors_path ? options->vectors_path : options->angles_path};
  if (!work.path || !description->list_text.start) {
    return CONE_OK;
  }
  CONE_TRY(cone_io_parse_table(description->list_text, &work.table, error));
  /* The second half is for sorting the angles. */
  if (!(work.rows = calloc(2 * (size_t)work.table.row_count, sizeof *work.rows))) {
    return cone_io_out_of_memory(error);
  }
  const cone_status status = pair(&work, error);
  free(work.rows);
  return status;
}
