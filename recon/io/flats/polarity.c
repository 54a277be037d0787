#include "recon/io/flats/polarity.h"

#include "hal/base.h"
#include "recon/base/log.h"
#include "recon/io/flats/air_level.h"
#include "recon/io/wrappers/invert.h"

cone_status cone_io_scan_settle_polarity(cone_io_scan *scan, int growing, cone_error *error) {
  cone_io_stack *stack = &scan->stack;
  if (stack->white_level == 0) {
    return CONE_OK;
  }
  cone_io_air air;
  CONE_TRY(cone_io_measure_air_level(stack, &air, error));
  if (!air.bright_edges && growing) {
    cone_warn(
        &scan->logger, "inverted-unsupported",
        "%s: stores white as 0 (photometric MinIsWhite), which cannot be undone under `watch`",
        stack->files[0]);
    return CONE_OK;
  }
  scan->is_inverted = !air.bright_edges;
  cone_notice(&scan->logger, "white-is-zero", "%s: its photometric tag says that 0 is white, %s",
              stack->files[0],
              scan->is_inverted ? "and its air is low, so the readings are inverted"
                                : "but its air is high, so the readings are taken as they are");
  return scan->is_inverted ? cone_io_stack_invert(stack, error) : CONE_OK;
}
