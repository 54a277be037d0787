#include "recon/io/motion/phase_bins.h"

#include <math.h>
#include <stdlib.h>

#include "hal/base.h"
#include "recon/io/files/files.h"

/* A phase half-way between two bins goes to the earlier, also if it was rounded to a few digits. */
#define TIE 1e-4

enum { LEAST_VIEWS = 3 }; /* which an orbit can be fitted to */

static int32_t bin_of(double phase, int32_t count) {
  return (int32_t)ceil(phase * count - 0.5 - TIE) % count;
}

int64_t cone_io_count_phase_bin(const cone_io_scan *scan, int32_t bin, int32_t count) {
  int64_t views = 0;
  for (int64_t view = 0; view < scan->stack.view_count; ++view) {
    views += bin_of(scan->motion.signal[view], count) == bin;
  }
  return views;
}

cone_status cone_io_check_phase_bins(const cone_io_scan *scan, int32_t count, cone_error *error) {
  for (int32_t bin = 0; bin < count; ++bin) {
    const int64_t views = cone_io_count_phase_bin(scan, bin, count);
    if (views < LEAST_VIEWS) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT,
                            "`phases`: phase %d, about %.3g, has %lld of the views and "
                            "needs %d; give fewer phases, or check `signal`",
                            bin, (double)bin / count, (long long)views, LEAST_VIEWS);
    }
  }
  return CONE_OK;
}

static cone_status read_bin(void *user, const cone_region *region, void *pixels,
                            cone_error *error) {
  const cone_phase_bin *bin = user;
  const cone_source *whole = &bin->whole.stack.source;
  cone_region within = *region;
  within.first[2] = bin->views[region->first[2]];
  return whole->read(whole->user, &within, pixels, error);
}

cone_status cone_phase_bin_enter(cone_phase_bin *bin, cone_scan *scan, int32_t number,
                                 int32_t count, cone_error *error) {
  cone_io_scan *data = &scan->data;
  const double **const lists[] = {&data->corrections.open_beams, &data->corrections.flat_positions,
                                  &data->motion.signal};
  const size_t list_count = sizeof lists / sizeof *lists, all = (size_t)data->stack.view_count;
  *bin = (cone_phase_bin){.scan = scan,
                          .whole = *data,
                          .views = calloc(all, sizeof *bin->views),
                          .lists = calloc(all * list_count, sizeof *bin->lists)};
  if (!bin->views || !bin->lists) {
    return cone_io_out_of_memory(error);
  }
  int64_t views = 0;
  for (int64_t view = 0; view < data->stack.view_count; ++view) {
    if (bin_of(data->motion.signal[view], count) == number) {
      bin->views[views++] = view;
    }
  }
  CONE_TRY(cone_geometry_select(data->geometry, bin->views, views, &bin->geometry, error));
  for (size_t list = 0; list < list_count; ++list) {
    double *part = bin->lists + list * all;
    for (int64_t view = 0; *lists[list] && view < views; ++view) {
      part[view] = (*lists[list])[bin->views[view]];
    }
    *lists[list] = *lists[list] ? part : NULL;
  }
  data->geometry = bin->geometry;
  data->stack.source.user = bin;
  data->stack.source.read = read_bin;
  data->stack.view_count = data->motion.view_count = views;
  return CONE_OK;
}

void cone_phase_bin_leave(cone_phase_bin *bin) {
  bin->scan->data = bin->whole;
  cone_geometry_destroy(bin->geometry);
  free(bin->lists);
  free(bin->views);
}
