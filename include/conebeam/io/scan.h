/* A scan in files: a scanner's folder, a folder of images, or projections with RTK's geometry.
 *
 * Open it, prepare it, and give it to a job (job.h) or its parts to any filter of the core. One
 * thread at a time may use a scan, but many may read its views. Calls fail with
 * CONE_INVALID_ARGUMENT for a wrong setting or file, and with CONE_UNSUPPORTED, CONE_IO_ERROR,
 * CONE_OUT_OF_MEMORY or CONE_CANCELLED.
 */
#ifndef CONEBEAM_IO_SCAN_H
#define CONEBEAM_IO_SCAN_H

#include <stddef.h>
#include <stdint.h>

#include "conebeam/calibration.h"
#include "conebeam/corrections.h"
#include "conebeam/export.h"
#include "conebeam/geometry.h"
#include "conebeam/image.h"
#include "conebeam/io/host.h"
#include "conebeam/io/options.h"
#include "conebeam/settings.h"
#include "conebeam/status.h"
#include "conebeam/stream.h"

CONE_BEGIN_DECLARATIONS

typedef struct cone_scan cone_scan;

/* The part of cone_scan_open that reads no file. It tells a wrong request from a bad scan. */
CONE_API cone_status cone_scan_check(const char *path, const cone_options *options,
                                     cone_error *error);

/* `path` is a folder or the metadata file of one scan in it, or NULL if the settings `path`,
 * `regexp` and `geometry` name the files. With `method` project, `geometry` alone will do, and the
 * scan then has no views to read. Reads the metadata, the flats and a few views. The
 * options, which may be NULL, are copied. Sets *scan to NULL on failure. */
CONE_API cone_status cone_scan_open(const char *path, const cone_options *options,
                                    const cone_host *host, cone_scan **scan, cone_error *error);

/* Estimates what takes many views, as far as the settings and the metadata call for it: the open
 * beam of each view, the axis, the rings and the weights. A second call does nothing. After a
 * failure the scan can only be closed. */
CONE_API cone_status cone_scan_prepare(cone_scan *scan, cone_error *error);

/* Replaces the settings of the grid, the filter, the run and the output, and keeps what was
 * estimated. Fails if a setting that is `of_scan` differs from the scan's own. */
CONE_API cone_status cone_scan_update(cone_scan *scan, const cone_options *options,
                                      cone_error *error);

/* Accepts NULL. */
CONE_API void cone_scan_close(cone_scan *scan);

/* What the core's filters take. The scan owns all of it. Preparing or updating the scan, or running
 * a job that watches it, may replace any part. */
CONE_API const cone_geometry *cone_scan_geometry(const cone_scan *scan);
CONE_API const cone_detector *cone_scan_detector(const cone_scan *scan);
CONE_API const cone_corrections *cone_scan_corrections(const cone_scan *scan);
CONE_API const cone_source *cone_scan_source(const cone_scan *scan);

/* The field of view of a folder, or RTK's default, as the settings amend it. With `method`
 * project it is the grid of the projections: columns, rows and views. */
CONE_API const cone_grid *cone_scan_grid(const cone_scan *scan);

/* With the scan's corrections, its choice of weights and its log. */
CONE_API const cone_fdk_settings *cone_scan_fdk_settings(const cone_scan *scan);

/* What was found and applied, or NULL if the axis was not sought. */
CONE_API const cone_calibration *cone_scan_calibration(const cone_scan *scan);

/* Stores the readings of one view, cropped and binned but not corrected, as packed float32. Once a
 * scan with `paganin` or `metal` is prepared they are mended line integrals, and its corrections
 * match. Those of `metal` lack the metal, which only a job puts back. */
CONE_API cone_status cone_scan_read_view(const cone_scan *scan, int64_t view, float *pixels,
                                         cone_error *error);

/* The JSON of `conebeam info`: what the scan is and what a job would need. It opens the device for
 * a moment. Free *json with cone_text_free. */
CONE_API cone_status cone_scan_describe(cone_scan *scan, char **json, cone_error *error);

/* The JSON of `conebeam calibrate`. Free *json with cone_text_free. */
CONE_API cone_status cone_scan_describe_calibration(const cone_scan *scan, char **json,
                                                    cone_error *error);

/* Fails unless a file could be written under this name, and would replace none of the scan's. */
CONE_API cone_status cone_scan_check_output(const cone_scan *scan, const char *path,
                                            cone_error *error);

/* Writes the geometry as RTK's XML, moved to an orbit about y if it has another. */
CONE_API cone_status cone_scan_write_geometry(cone_scan *scan, const char *path, cone_error *error);

#define CONE_MAX_SHEET_TILES 49

/* Writes a PNG of one slice, reconstructed `count` times with the axis `step` pixels further each
 * time. The middle tile has the scan's own geometry. `height` is that of the slice along the axis,
 * from the middle of the field of view. */
CONE_API cone_status cone_scan_write_sheet(cone_scan *scan, const char *path, int32_t count,
                                           double step, double height, cone_error *error);

/* The same for `count` values of a setting, each as cone_options_set takes it, which label the
 * tiles. The setting is one of ring_window, delta_beta, paganin_length, pad, beam_hardening and
 * cutoff. For beam_hardening, one number C stands for 0,1,C. With a count of 0 a series is chosen.
 * All other settings are the scan's, and so is the geometry that it has found. */
CONE_API cone_status cone_scan_write_setting_sheet(cone_scan *scan, const char *path,
                                                   const char *setting, const char *const *values,
                                                   int32_t count, double height, cone_error *error);

CONE_END_DECLARATIONS

#endif
