/* Shifts whose size the metadata give, but whose sign no document settles. */
#ifndef RECON_IO_SCANNERS_SHIFT_SIGNS_H
#define RECON_IO_SCANNERS_SHIFT_SIGNS_H

#include "recon/io/scanners/description.h"

/* Reads a few views of the open stack. Gives description->view_shifts the signs that the views
 * show, if they are unsigned, and adds description->unsigned_offset to the turntable. */
cone_status cone_io_description_settle_signs(cone_io_description *description, cone_error *error);

#endif
