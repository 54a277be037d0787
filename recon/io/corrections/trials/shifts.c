#include "recon/io/corrections/trials/shifts.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "hal/base.h"
#include "recon/base/log.h"
#include "recon/geometry/geometry.h"
#include "recon/io/files/bytes.h"
#include "recon/io/files/files.h"
#include "recon/io/text/json.h"
#include "recon/io/text/table.h"
#include "recon/io/writers/format.h"

#define HEADING "# conebeam shifts, version "
#define VERSION "1"
#define STEPS_PER_PIXEL 1e4

enum { LINE_SIZE = 96 };

static void undo_shift(cone_geometry *geometry, int64_t index, const cone_detector *detector,
                       const cone_shift shift) {
  cone_geometry_view *view = &geometry->views[index];
  double move[2];
  for (int64_t k = 0; k < 2; ++k) {
    move[k] = -detector->direction[2 * k] * detector->spacing[0] * shift[0] -
              detector->direction[2 * k + 1] * detector->spacing[1] * shift[1];
    view->parameters.projection_offset[k] += move[k];
  }
  if (geometry->has_parameters) {
    view->pose = cone_pose_from_parameters(&view->parameters);
  } else {
    view->pose.origin = cone_pose_point(&view->pose, move[0], move[1]);
  }
}

cone_status cone_geometry_undo_shifts(const cone_geometry *geometry, const cone_detector *detector,
                                      cone_shift *shifts, cone_geometry **moved,
                                      cone_error *error) {
  CONE_TRY(cone_geometry_copy(geometry, moved, error));
  for (int64_t view = 0; view < geometry->view_count; ++view) {
    undo_shift(*moved, view, detector, shifts[view]);
  }
  return cone_geometry_end(CONE_OK, moved, error);
}

cone_status cone_scan_undo_shifts(cone_scan *scan, cone_shift *shifts, cone_error *error) {
  cone_detector unbinned = scan->data.stack.detector;
  for (int axis = 0; axis < 2; ++axis) {
    unbinned.spacing[axis] /= cone_scan_binning(scan, axis);
  }
  cone_geometry *moved;
  CONE_TRY(cone_geometry_undo_shifts(scan->data.geometry, &unbinned, shifts, &moved, error));
  cone_geometry_destroy(scan->data.geometry);
  scan->data.geometry = moved;
  return CONE_OK;
}

double cone_shifts_rms(cone_shift *shifts, int64_t count, int axis) {
  double sum = 0;
  for (int64_t view = 0; view < count; ++view) {
    sum += shifts[view][axis] * shifts[view][axis];
  }
  return sqrt(sum / (double)count);
}

double cone_round_shift(double pixels) {
  return round(pixels * STEPS_PER_PIXEL) / STEPS_PER_PIXEL + 0.0;
}

cone_status cone_scan_write_shifts(const cone_scan *scan, cone_shift *shifts, const char *path,
                                   cone_error *error) {
  const int64_t count = scan->data.stack.view_count;
  char *text = malloc((size_t)(count + 1) * LINE_SIZE);
  if (!text) {
    return cone_io_out_of_memory(error);
  }
  int64_t length =
      cone_io_print(text, LINE_SIZE, HEADING VERSION "\n# view, columns, rows (in pixels)\n");
  for (int64_t view = 0; view < count; ++view) {
    length += cone_io_print(text + length, LINE_SIZE, "%" PRId64 " %.4f %.4f\n",
                            scan->view_numbers[view], shifts[view][0], shifts[view][1]);
  }
  const cone_status status = cone_json_save(path, text, error);
  free(text);
  return status;
}

static cone_status parse_table(cone_io_span text, cone_io_table *table, cone_error *error) {
  if (cone_io_starts_with(text.start, HEADING) &&
      strtol(text.start + strlen(HEADING), NULL, 10) != strtol(VERSION, NULL, 10)) {
    return cone_error_set(error, CONE_UNSUPPORTED, "only version " VERSION " of it can be read");
  }
  CONE_TRY(cone_io_parse_table(text, table, error));
  const int columns = table->column_count;
  return (columns == 2 || columns == 3) && table->numeric == (UINT64_C(1) << columns) - 1
             ? CONE_OK
             : cone_error_set(error, CONE_INVALID_ARGUMENT,
                              "its rows must be two shifts, or a view's number and two shifts");
}

/* Rows may name views that the scan has lost to a crop or to `skip_views`. */
static cone_status follow_table(const cone_scan *scan, const cone_io_table *table,
                                cone_shift *shifts, cone_error *error) {
  const cone_io_stack *stack = &scan->data.stack;
  const int may_be_longer = scan->options->uppercrop.given || scan->options->skip_views.given;
  const int first = table->column_count - 2;
  int64_t view = 0, listed = 0;
  double number = -1;
  cone_io_row row;
  for (cone_io_table_rewind(table, &row); cone_io_table_next(table, &row);) {
    if (first && !(row.numbers[0] > number && row.numbers[0] == floor(row.numbers[0]))) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT,
                            "line %d: the views' numbers must be whole, and rise from 0", row.line);
    }
    number = first ? row.numbers[0] : number + 1;
    while (view < stack->view_count && (double)scan->view_numbers[view] < number) {
      ++view;
    }
    if (view == stack->view_count && !may_be_longer) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT, "line %d: the scan has no view %.0f",
                            row.line, number);
    }
    const int is_used = view < stack->view_count && (double)scan->view_numbers[view] == number;
    for (int axis = 0; is_used && axis < 2; ++axis) {
      shifts[view][axis] = row.numbers[first + axis];
      if (fabs(shifts[view][axis]) >
          (double)stack->detector.size[axis] * cone_scan_binning(scan, axis)) {
        return cone_error_set(error, CONE_INVALID_ARGUMENT,
                              "line %d: the shift is larger than the views", row.line);
      }
    }
    listed += is_used;
  }
  if (listed < stack->view_count) {
    cone_warn(&scan->host.logger, "shifts-missing",
              "`shifts` lists only %" PRId64 " of the %" PRId64 " views; the others are not moved",
              listed, stack->view_count);
  }
  return CONE_OK;
}

static cone_status read_shifts(cone_scan *scan, const char *path, cone_shift *shifts,
                               cone_error *error) {
  uint8_t *bytes;
  int64_t size;
  CONE_TRY(cone_io_load_file(path, CONE_IO_MAX_TABLE_BYTES, &scan->data.allocator, &bytes, &size,
                             error));
  cone_io_table table;
  cone_status status = parse_table((cone_io_span){(const char *)bytes, (int)size}, &table, error);
  if (status == CONE_OK) {
    status = follow_table(scan, &table, shifts, error);
  }
  cone_io_scan_release(&scan->data, bytes);
  return status;
}

cone_status cone_scan_load_shifts(cone_scan *scan, cone_error *error) {
  const char *path = scan->options->shifts.text;
  if (scan->data.later_parts.count > 0 && (path || scan->options->save_shifts.given)) {
    return cone_error_set(error, CONE_UNSUPPORTED,
                          "`shifts` and `save_shifts` are for one part of a connected scan; give "
                          "the path of its metadata");
  }
  if (!path) {
    return CONE_OK;
  }
  cone_shift *shifts =
      cone_io_scan_allocate(&scan->data, scan->data.stack.view_count, sizeof *shifts, error);
  cone_status status = shifts ? read_shifts(scan, path, shifts, error) : CONE_OUT_OF_MEMORY;
  if (status == CONE_OK) {
    status = cone_scan_undo_shifts(scan, shifts, error);
  }
  cone_io_scan_release(&scan->data, shifts);
  return cone_io_blame("`shifts`", cone_io_blame(path, status, error), error);
}
