#include "hal/cpu/ramp.h"

#include <math.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "hal/spectrum.h"

enum {
  SHORTEST = 16,
  /* The twist moves bin k to k - 1/4, which is a whole bin of a transform this much longer. */
  FINER = 4,
  /* For each of those bins: its own double, and the six that cone_hal_tap_spectrum works in. */
  DOUBLES_A_BIN = 7
};

int32_t cone_hal_cpu_ramp_length(const hal_filter_setup *setup) {
  const int32_t least = setup->columns + setup->padding;
  int32_t length = SHORTEST;
  while (length < least) {
    length *= 2;
  }
  return length / 4 * 3 >= least ? length / 4 * 3 : length;
}

static size_t table_bytes(const hal_filter_setup *setup) {
  return (size_t)cone_hal_cpu_ramp_length(setup) * (2 * sizeof(cpu_complex) + sizeof(float)) +
         (size_t)setup->padding * sizeof(float);
}

int64_t cone_hal_cpu_ramp_needs(const hal_filter_setup *setup) {
  const size_t bins = (size_t)cone_hal_cpu_ramp_length(setup) * FINER;
  return (int64_t)(table_bytes(setup) + bins * DOUBLES_A_BIN * sizeof(double));
}

/* The bin that the forward passes leave at `place`: its digits reversed. */
static int32_t bin_at(int32_t place, int32_t length) {
  if (length == 1) {
    return 0;
  }
  const int32_t radix = cone_hal_cpu_radix(length);
  const int32_t part = length / radix;
  return place / part + radix * bin_at(place % part, part);
}

static cone_status fill_spectrum(const hal_filter_setup *setup, const cone_allocator *allocator,
                                 cpu_ramp *ramp, cone_error *error) {
  const int32_t bins = FINER * ramp->length;
  double *fine = cone_hal_allocate(allocator, (size_t)bins * sizeof *fine, error);
  if (!fine) {
    return CONE_OUT_OF_MEMORY;
  }
  const cone_status status = cone_hal_tap_spectrum(setup->taps, setup->columns + setup->padding,
                                                   fine, bins, allocator, error);
  for (int32_t place = 0; status == CONE_OK && place < ramp->length; ++place) {
    const int32_t bin = (FINER * bin_at(place, ramp->length) - 1 + bins) % bins;
    ramp->spectrum[place] = (float)(FINER * fine[bin]);
  }
  cone_hal_release(allocator, fine);
  return status;
}

static cpu_complex turn(double angle) {
  return (cpu_complex){(float)cos(angle), (float)sin(angle)};
}

cone_status cone_hal_cpu_ramp_create(const hal_filter_setup *setup, const cone_allocator *allocator,
                                     cpu_ramp *ramp, cone_error *error) {
  const int32_t length = cone_hal_cpu_ramp_length(setup);
  *ramp = (cpu_ramp){.columns = setup->columns,
                     .padding = setup->padding,
                     .continues = setup->continues,
                     .pivots = {setup->pivots[0], setup->pivots[1]},
                     .length = length,
                     .roots = cone_hal_allocate(allocator, table_bytes(setup), error)};
  if (!ramp->roots) {
    return CONE_OUT_OF_MEMORY;
  }
  ramp->twists = ramp->roots + length;
  ramp->spectrum = (float *)(ramp->twists + length);
  ramp->taper = ramp->spectrum + length;
  for (int32_t k = 0; k < length; ++k) {
    ramp->roots[k] = turn(-2 * CONE_PI * k / length);
    ramp->twists[k] = turn(CONE_PI / 2 * k / length);
  }
  for (int32_t d = 0; d < setup->padding; ++d) {
    ramp->taper[d] = (float)setup->taper[d];
  }
  return fill_spectrum(setup, allocator, ramp, error);
}
