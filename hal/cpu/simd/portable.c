/* The kernels for any processor. Compilers turn these vectors into SSE2, NEON or scalar code. */
#include <math.h>

#define LANES 4
#define TARGET
#include "hal/cpu/simd/vector_template.h"

INLINE floats multiply_add(floats a, floats b, floats c) {
  return a * b + c;
}

INLINE floats square_root(floats a) {
  return (floats){sqrtf(a[0]), sqrtf(a[1]), sqrtf(a[2]), sqrtf(a[3])};
}

INLINE floats lesser(floats a, floats b) {
  return choose(a < b, a, b);
}

INLINE floats greater(floats a, floats b) {
  return choose(a > b, a, b);
}

INLINE floats round_down(floats a) {
  const ints whole = to_ints(a);
  return to_floats(whole + (to_floats(whole) > a));
}

INLINE uint32_t sign_bits(floats a) {
  const ints bits = ((ints)a < 0) & (ints){1, 2, 4, 8};
  return (uint32_t)(bits[0] | bits[1] | bits[2] | bits[3]);
}

INLINE floats by_sign(floats a, floats negative, floats positive) {
  return choose((ints)a < 0, negative, positive);
}

INLINE floats gather(const float *from, const int32_t index[LANES]) {
  return (floats){from[index[0]], from[index[1]], from[index[2]], from[index[3]]};
}

INLINE floats pick(floats from, ints index) {
  index &= LANES - 1;
  return (floats){from[index[0]], from[index[1]], from[index[2]], from[index[3]]};
}

INLINE floats pick_of_two(floats first, floats second, ints index) {
  return choose(index < LANES, pick(first, index), pick(second, index));
}

INLINE floats join(floats first, floats second, int from) {
  (void)from;
  return (floats){first[0], first[1], second[2], second[3]};
}

INLINE floats load_uint16(const uint16_t *from) {
  return to_floats((ints){from[0], from[1], from[2], from[3]});
}

INLINE void load_transposed(const float *from, int64_t pitch, floats to[4]) {
  for (int k = 0; k < 4; ++k) {
    to[k] = (floats){from[k], from[pitch + k], from[2 * pitch + k], from[3 * pitch + k]};
  }
}

#include "hal/cpu/simd/kernels_template.h"

const cpu_kernels *cone_hal_cpu_portable(void) {
  return &kernels;
}
