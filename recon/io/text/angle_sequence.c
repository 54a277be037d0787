/* A sequence is a heading, and then nothing but numbers and marks between them. It is told from a
 * table by its brackets, by being on one line, or by only rising or only falling from each number
 * to the next, across the ends of lines. */
#include "recon/io/text/angle_sequence.h"

#include <stdlib.h>
#include <string.h>

#include "recon/io/files/files.h"
#include "recon/io/text/table.h"

#define MARKS " \t\r\n;|[](){}\"'"
#define MINUS_SIGN "\xE2\x88\x92"
#define WORDS_OF_CODE " deg degree degrees np numpy float array dtype "

typedef struct reader {
  const char *next, *end;
  int comma_separates;
  int line_ended; /* since the caller last cleared this */
} reader;

static int is_mark(const reader *work, char c) {
  return c == ',' ? work->comma_separates : strchr(MARKS, c) != NULL;
}

/* The next run of characters between marks, outside comments. It is empty at the end. */
static cone_io_span next_cell(reader *work) {
  int in_comment = 0;
  for (; work->next < work->end; ++work->next) {
    const char c = *work->next;
    const int ends_line = c == '\n' || c == '\r';
    work->line_ended |= ends_line;
    in_comment = !ends_line && (in_comment || c == '#' || c == '%');
    if (!in_comment && !is_mark(work, c)) {
      break;
    }
  }
  const char *start = work->next;
  while (work->next < work->end && !is_mark(work, *work->next)) {
    ++work->next;
  }
  return (cone_io_span){start, (int)(work->next - start)};
}

/* A comma is decimal only if no number has a point, each comma stands between digits, and something
 * else separates the numbers of a line. */
static int comma_separates(cone_io_span text) {
  int has_other_mark = 0;
  text = cone_io_trimmed(text);
  for (int k = 0; k < text.length; ++k) {
    const char c = text.start[k];
    const int is_within = k > 0 && k + 1 < text.length && cone_io_is_digit(text.start[k - 1]) &&
                          cone_io_is_digit(text.start[k + 1]);
    if (c == '.' || (c == ',' && !is_within && !has_other_mark)) {
      return 1;
    }
    has_other_mark |= strchr(" \t;|\"", c) && k + 1 < text.length && k > 0;
  }
  return !has_other_mark;
}

static int starts_number(cone_io_span cell) {
  const int sign = cell.length > 3 && !memcmp(cell.start, MINUS_SIGN, 3) ? 3
                   : strchr("+-", cell.start[0])                         ? 1
                                                                         : 0;
  const int digit = sign + (sign < cell.length && cell.start[sign] == '.');
  return digit < cell.length && cone_io_is_digit(cell.start[digit]);
}

static int is_code(cone_io_span cell) {
  cone_io_span word = {0};
  return cone_io_next_word(cell, &word) ? cone_io_is_listed(word, WORDS_OF_CODE)
                                        : cone_io_without_degrees(cell).length == 0;
}

/* The body is the last run of numbers. A word that is no part of an array's notation ends a run. */
static const char *find_body(cone_io_span text) {
  reader work = {text.start, text.start + text.length, 1, 0};
  const char *body = NULL;
  int is_heading = 0; /* the line so far has words and does not end in a label */
  for (cone_io_span cell; (cell = next_cell(&work)).length > 0; work.line_ended = 0) {
    const char *before = cell.start > text.start ? cell.start - 1 : cell.start;
    is_heading &= !work.line_ended && *before != '[' && *before != '(';
    if (starts_number(cell) && !is_heading) {
      body = body ? body : cell.start;
    } else if (!is_code(cell)) {
      if (body && !work.line_ended) {
        return NULL;
      }
      body = NULL;
      is_heading = !strchr(":=", cell.start[cell.length - 1]) &&
                   !cone_io_span_contains(cell, "angle") && !cone_io_span_contains(cell, "theta");
    }
  }
  return body;
}

/* Writes the cells of the body to `to`, one a row, and returns their end, or NULL for a table. */
static char *write_cells(cone_io_span body, int is_bracketed, char *to) {
  reader work = {body.start, body.start + body.length, comma_separates(body), 0};
  int count = 0, first_line = 0, lines = 0, rises = 1, falls = 1;
  double last = 0, number = 0;
  for (cone_io_span cell; (cell = next_cell(&work)).length > 0;) {
    if (is_code(cell)) {
      continue;
    }
    cell = cone_io_without_degrees(cell);
    if (!cone_io_span_number(cell, &number)) {
      return NULL;
    }
    lines += count == 0 || work.line_ended;
    work.line_ended = 0;
    first_line += lines == 1;
    rises &= count == 0 || number > last;
    falls &= count == 0 || number < last;
    last = number;
    ++count;
    *to++ = '\n';
    for (int k = 0; k < cell.length; ++k) {
      *to++ = cell.start[k] == ',' ? '.' : cell.start[k];
    }
  }
  return is_bracketed || (first_line >= 3 && (lines == 1 || rises || falls)) ? to : NULL;
}

/* Whether the numbers are all within one pair of brackets, and so are no rows of a matrix. */
static int is_one_array(cone_io_span heading, cone_io_span body) {
  heading = cone_io_trimmed(heading);
  const char *end = body.start + body.length, *closing = memchr(body.start, ']', body.length);
  return closing && memchr(heading.start, '[', heading.length) &&
         !memchr(closing, '[', end - closing);
}

cone_status cone_io_sequence_as_column(cone_io_span text, cone_io_span *column, cone_error *error) {
  static const char degrees[] = "angle", radians[] = "angle (rad)";
  *column = (cone_io_span){0};
  const char *start = cone_io_check_text(&text, NULL) == CONE_OK ? find_body(text) : NULL;
  if (!start) {
    return CONE_OK;
  }
  const cone_io_span heading = {text.start, (int)(start - text.start)};
  const cone_io_span body = {start, text.length - heading.length};
  char *rows = malloc(sizeof radians + 2 * (size_t)body.length);
  if (!rows) {
    return cone_io_out_of_memory(error);
  }
  /* The argument of deg2rad is in degrees. */
  const int is_radians =
      cone_io_has_word(heading, " rad radian radians ") && !cone_io_span_contains(heading, "deg");
  const char *title = is_radians ? radians : degrees;
  memcpy(rows, title, strlen(title) + 1);
  const char *end = write_cells(body, is_one_array(heading, body), rows + strlen(title));
  if (end) {
    *column = (cone_io_span){rows, (int)(end - rows)};
  } else {
    free(rows);
  }
  return CONE_OK;
}
