/* Connected scans: several circles at different heights that make one volume.
 *
 * The first part is the cone_scan that the caller holds, and it owns the others. Each part is
 * corrected, checked and centred by itself. The volume's z is 0 midway between the outermost parts.
 */
#ifndef RECON_IO_SCAN_PARTS_PARTS_H
#define RECON_IO_SCAN_PARTS_PARTS_H

#include "recon/io/scan/scan.h"

enum { CONE_MAX_PARTS = 100 };

/* Counts the scan itself, which is part 0. */
static inline int64_t cone_scan_part_count(const cone_scan *scan) {
  return 1 + scan->later_count;
}

static inline const cone_scan *cone_scan_part(const cone_scan *scan, int64_t index) {
  return index == 0 ? scan : scan->later_parts[index - 1];
}

/* parts.c. Each does nothing to a scan of one part. */
cone_scan_step cone_scan_open_parts;
cone_scan_step cone_scan_prepare_parts;

/* The distance between the outermost parts, by the metadata. */
double cone_scan_part_span(const cone_scan *scan);

/* `settings` with what belongs to this part's views. */
cone_fdk_settings cone_part_settings(const cone_scan *part, cone_fdk_settings settings);

/* A grid of the whole volume in the part's own world. */
cone_grid cone_part_grid(const cone_scan *part, const cone_grid *grid);

/* The part's share of a voxel at height z of the whole volume. The shares add up to 1. */
double cone_part_share(const cone_scan *part, double z);

/* part_places.c: registers the parts with each other, and sets the `place` of each. */
cone_scan_step cone_scan_place_parts;

#endif
