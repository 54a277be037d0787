/* The order of the views, and which row of a list belongs to which, by what their names say. */
#ifndef RECON_IO_SCANNERS_VIEW_ORDER_H
#define RECON_IO_SCANNERS_VIEW_ORDER_H

#include "recon/io/scanners/description.h"

CONE_BEGIN_DECLARATIONS

/* For views that are taken to be evenly spaced: sorts description->views by a counter or an angle
 * in their names, if natural order goes against it. */
cone_status cone_io_description_order_views(cone_io_description *description, cone_error *error);

/* Rearranges the angles or vectors of the user's list to suit the views. */
cone_status cone_io_description_pair_list(cone_io_description *description, cone_error *error);

CONE_END_DECLARATIONS

#endif
