/* Keys that a reader did not ask for, and whose names say that they change the geometry. */
#ifndef RECON_IO_SCANNERS_UNKNOWN_KEYS_H
#define RECON_IO_SCANNERS_UNKNOWN_KEYS_H

#include "recon/io/scanners/description.h"

CONE_BEGIN_DECLARATIONS

/* Refuses one that speaks of another orbit, and warns of any other, unless its value is 0 or off.
 */
cone_status cone_io_description_check_unknown_keys(const cone_io_description *description,
                                                   const cone_io_scanner *scanner,
                                                   cone_error *error);

CONE_END_DECLARATIONS

#endif
