/* The steps of a scan that mend its views. recon/io/scan/prepare.c puts them in order. */
#ifndef RECON_IO_CORRECTIONS_VIEW_STEPS_H
#define RECON_IO_CORRECTIONS_VIEW_STEPS_H

#include "recon/io/scan/scan.h"

/* normalise.c. The first is a step of opening, which makes `source_levels` an input of the scan. */
cone_scan_step cone_scan_note_source_levels;
cone_scan_step cone_scan_normalise;

/* paganin.c. Afterwards the stack holds line integrals, and only the polynomial is left to apply.
 */
cone_scan_step cone_scan_retrieve_phase;

/* padding.c. It fits the object once, and may be called again when `pad` has changed. */
cone_scan_step cone_scan_fit_padding;

/* Under `pad` auto, puts what was fitted into the scan's settings, as its method takes it. */
void cone_scan_apply_padding(cone_scan *scan);

#endif
