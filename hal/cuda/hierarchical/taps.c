#include "hal/cuda/hierarchical/taps.h"

enum { MANTISSA_BITS = 10, LEAST_EXPONENT = -14, SIGN_BIT = 0x8000 };

/* The nearest binary16, which must be finite. Takes it away from *value. */
static uint32_t take_half(double *value) {
  const int exponent = fabs(*value) < ldexp(1, LEAST_EXPONENT) ? LEAST_EXPONENT : ilogb(*value);
  const double mantissa = round(ldexp(*value, MANTISSA_BITS - exponent));
  *value -= ldexp(mantissa, exponent - MANTISSA_BITS);
  return (mantissa < 0 ? SIGN_BIT : 0) + ((uint32_t)(exponent - LEAST_EXPONENT) << MANTISSA_BITS) +
         (uint32_t)fabs(mantissa);
}

/* Rounds from the middle outwards, and carries each error on to the next, smaller tap. The sum then
 * stays 1, so the rounding adds no bias. */
static void round_taps(const float *taps, int count, uint32_t *halves) {
  double carried = 0;
  for (int n = 0; n < count; ++n) {
    const int k = n % 2 ? count / 2 + n / 2 : count / 2 - 1 - n / 2;
    carried += taps[k];
    halves[k] = take_half(&carried);
  }
}

static uint32_t pair(const uint32_t *halves, int first, int second) {
  return halves[first] | halves[second] << 16;
}

void cone_hal_cuda_pack_taps(const hal_hierarchy_filters *filters, hal_cuda_taps *taps) {
  *taps = (hal_cuda_taps){0};
  for (int phase = 0; phase < HAL_PHASES; ++phase) {
    uint32_t rectify[HAL_RECTIFY_TAPS], across[HAL_SPACE_TAPS], along[HAL_SPACE_TAPS];
    uint32_t angle[HAL_ANGLE_TAPS];
    round_taps(filters->rectify[phase], HAL_RECTIFY_TAPS, rectify);
    round_taps(filters->space[0][phase], HAL_SPACE_TAPS, across);
    round_taps(filters->space[1][phase], HAL_SPACE_TAPS, along);
    round_taps(filters->angle[phase], HAL_ANGLE_TAPS, angle);
    for (int k = 0; k < HAL_RECTIFY_TAPS / 2; ++k) {
      taps->rectify[k][phase] = pair(rectify, 2 * k, 2 * k + 1);
    }
    for (int k = 0; k < HAL_SPACE_TAPS; ++k) {
      taps->across[phase][HAL_SPACE_TAPS - 1 - k] = pair(across, k, (k + 1) % HAL_SPACE_TAPS);
      taps->along[phase][HAL_SPACE_TAPS - 1 - k] = pair(along, k, (k + 2) % HAL_SPACE_TAPS);
    }
    for (int k = 0; k < HAL_ANGLE_TAPS / 2; ++k) {
      taps->angle[phase][k] = pair(angle, 2 * k, 2 * k + 1);
    }
  }
}
