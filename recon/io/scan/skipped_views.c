/* Leaving views out of a scan. The weights follow, since they come from the geometry. */
#include <stdlib.h>

#include "hal/base.h"
#include "recon/io/files/files.h"
#include "recon/io/scan/scan.h"

typedef struct selection {
  cone_io_stack inner;
  int64_t views[]; /* the inner view of each */
} selection;

static cone_status read_selected(void *user, const cone_region *region, void *pixels,
                                 cone_error *error) {
  const selection *chosen = user;
  cone_region within = *region;
  within.first[2] = chosen->views[region->first[2]];
  return chosen->inner.source.read(chosen->inner.source.user, &within, pixels, error);
}

static void close_selection(void *user) {
  cone_io_stack_close(&((selection *)user)->inner);
  free(user);
}

cone_status cone_scan_leave_out(cone_scan *scan, const uint8_t *marks, int mask,
                                cone_error *error) {
  cone_io_scan *data = &scan->data;
  cone_io_stack *stack = &data->stack;
  selection *chosen = malloc(sizeof *chosen + stack->view_count * sizeof *chosen->views);
  if (!chosen) {
    return cone_io_out_of_memory(error);
  }
  int64_t count = 0;
  for (int64_t view = 0; view < stack->view_count; ++view) {
    if (!(marks[view] & mask)) {
      chosen->views[count++] = view;
    }
  }
  cone_geometry *geometry = NULL;
  const cone_status status =
      count == 0 ? cone_error_set(error, CONE_INVALID_ARGUMENT, "no view is left")
      : count < stack->view_count
          ? cone_geometry_select(data->geometry, chosen->views, count, &geometry, error)
          : CONE_OK;
  if (!geometry) {
    free(chosen);
    return status;
  }
  cone_geometry_destroy(data->geometry);
  data->geometry = geometry;
  double *const lists[] = {(double *)data->corrections.open_beams,
                           (double *)data->corrections.flat_positions,
                           (double *)data->motion.signal};
  for (int64_t view = 0; view < count; ++view) {
    scan->view_numbers[view] = scan->view_numbers[chosen->views[view]];
    for (size_t list = 0; list < sizeof lists / sizeof *lists; ++list) {
      if (lists[list]) {
        lists[list][view] = lists[list][chosen->views[view]];
      }
    }
  }
  chosen->inner = *stack;
  stack->source.user = chosen;
  stack->source.read = read_selected;
  stack->close = close_selection;
  stack->view_count = data->motion.view_count = count;
  return CONE_OK;
}

/* Views that `lowercrop` and `uppercrop` dropped keep their numbers, and may be named again. */
static cone_status mark_listed(const cone_scan *scan, uint8_t *marks, cone_error *error) {
  const int64_t first = scan->view_numbers[0], count = scan->data.stack.view_count;
  const int64_t last = scan->numbered_views - 1;
  for (const char *text = scan->options->skip_views.text; text;) {
    int64_t range[2];
    CONE_TRY(cone_read_range(&text, range, error));
    if (range[1] > last) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT,
                            "there is no view %lld; they are counted from 0 to %lld",
                            (long long)range[1], (long long)last);
    }
    for (int64_t view = cone_max(range[0] - first, 0);
         view <= cone_min(range[1] - first, count - 1); ++view) {
      marks[view] = 1;
    }
  }
  return CONE_OK;
}

cone_status cone_scan_skip_views(cone_scan *scan, cone_error *error) {
  const cone_options *given = scan->options;
  const int64_t count = scan->data.stack.view_count;
  const int64_t first = cone_divide_up((int64_t)cone_item_or(&given->lowercrop, 2, 0),
                                       (int64_t)cone_item_or(&given->binning, 2, 1));
  scan->numbered_views = first + count + (int64_t)cone_item_or(&given->uppercrop, 2, 0);
  uint8_t *marks = calloc(count, 1);
  scan->view_numbers = calloc(count, sizeof *scan->view_numbers);
  cone_status status = marks && scan->view_numbers ? CONE_OK : cone_io_out_of_memory(error);
  for (int64_t view = 0; status == CONE_OK && view < count; ++view) {
    scan->view_numbers[view] = first + view;
  }
  if (status == CONE_OK && (status = mark_listed(scan, marks, error)) == CONE_OK) {
    status = cone_scan_leave_out(scan, marks, 1, error);
  }
  free(marks);
  return cone_io_blame("`skip_views`", status, error);
}
