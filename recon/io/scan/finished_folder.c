/* Under `watch`, a scan is opened before most of its files exist. Once all views have come, this
 * opens the folder again as a finished one, and so makes all the checks that were not possible. */
#include <math.h>

#include "hal/base.h"
#include "recon/io/scan/scan.h"

static int is_same_geometry(const cone_geometry *one, const cone_geometry *other) {
  const int64_t count = cone_geometry_view_count(one);
  int is_same = count == cone_geometry_view_count(other);
  for (int64_t view = 0; is_same && view < count; ++view) {
    double a[12], b[12];
    cone_geometry_get_matrix(one, view, NULL, a, NULL);
    cone_geometry_get_matrix(other, view, NULL, b, NULL);
    for (int k = 0; k < 12; ++k) {
      is_same &= fabs(a[k] - b[k]) <= 1e-9 * (1 + fabs(a[k]));
    }
  }
  return is_same;
}

void cone_options_stop_watching(cone_options *options) {
  static const char *const names[] = {"watch", "watch_views", "watch_quiet", "watch_timeout"};
  for (size_t index = 0; index < sizeof names / sizeof *names; ++index) {
    (void)cone_options_set(options, names[index], NULL, NULL);
  }
}

/* Opens the scan's files as they are now, and logs to the scan's own log. */
static cone_status open_finished(cone_scan *scan, cone_scan **finished, cone_error *error) {
  cone_options *options;
  CONE_TRY(cone_options_create(scan->options, &options, error));
  cone_options_stop_watching(options);
  cone_host host = scan->host.lent;
  host.struct_size = sizeof host;
  host.logger = scan->host.logger;
  const cone_status status = cone_scan_open(scan->folder, options, &host, finished, error);
  cone_options_destroy(options);
  return status;
}

cone_status cone_scan_compare_with_finished(cone_scan *scan, int *differs, cone_error *error) {
  cone_scan *finished;
  CONE_TRY(open_finished(scan, &finished, error));
  const cone_io_scan *then = &scan->data, *now = &finished->data;
  *differs = then->metadata_files.count != now->metadata_files.count ||
             !is_same_geometry(then->geometry, now->geometry);
  cone_scan_close(finished);
  return CONE_OK;
}
