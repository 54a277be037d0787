/* How the rows of a truncated object go on beyond the detector. */
#ifndef RECON_GEOMETRY_ROW_ENDS_H
#define RECON_GEOMETRY_ROW_ENDS_H

#include "hal/work.h"
#include "recon/geometry/acquisition.h"

/* Sets view->ends, once the view's weights are set. `index` is that of the planned view. */
void cone_describe_row_ends(const cone_acquisition *acquisition, const cone_padding_object *object,
                            const cone_aligned_view *aligned, int64_t index, hal_view *view);

#endif
