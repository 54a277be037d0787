/* Tests whether each view continues the one before it. This needs neither the axis nor the arc. */
#ifndef RECON_CALIBRATION_VIEWS_VIEW_ORDER_H
#define RECON_CALIBRATION_VIEWS_VIEW_ORDER_H

#include "recon/calibration/views/view_sequence.h"

typedef struct cone_jumps {
  int64_t count;
  int64_t first[2]; /* the indices of the views on both sides of the first */
} cone_jumps;

typedef struct cone_view_order {
  int is_told;               /* zero if the views are too few, or too much alike */
  int is_shuffled;           /* views resemble distant ones far more than their neighbours */
  cone_jumps jumps;          /* steps that change the image far more than the steps about them */
  cone_jumps possible_jumps; /* those, and smaller ones that sampling can also cause */
  /* How many times more the last view differs from the first than neighbours there do. It is near 1
   * if the scan ends a step before it began, and 0 if nothing is told. */
  double closure;
} cone_view_order;

cone_status cone_test_view_order(cone_view_pass *pass, const cone_view_sequence *sequence,
                                 cone_view_order *order, cone_error *error);

#endif
