/* Vectors of LANES numbers, with C's operators. A comparison gives -1 where it holds, else 0. */
#ifndef HAL_CPU_SIMD_VECTOR_TEMPLATE_H
#define HAL_CPU_SIMD_VECTOR_TEMPLATE_H

#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline)) TARGET
/* For a long loop that should have the registers to itself. */
#define APART static __attribute__((noinline)) TARGET

typedef float floats __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t ints __attribute__((vector_size(LANES * sizeof(int32_t))));

/* What each instruction set defines for itself */

INLINE floats multiply_add(floats a, floats b, floats c);
INLINE floats square_root(floats a);
/* These two give b if either is NaN. */
INLINE floats lesser(floats a, floats b);
INLINE floats greater(floats a, floats b);
/* For |a| < 2^31. */
INLINE floats round_down(floats a);
/* Bit n is the sign bit of lane n. */
INLINE uint32_t sign_bits(floats a);
/* `negative` where the sign bit of `a` is set, else `positive`. */
INLINE floats by_sign(floats a, floats negative, floats positive);
/* Lane n is from[index[n] mod LANES]. */
INLINE floats pick(floats from, ints index);
/* The same from two vectors end to end, for an index from 0 to below 2 LANES. */
INLINE floats pick_of_two(floats first, floats second, ints index);
/* The lanes of `first`, and from the even lane `from` on those of `second`. */
INLINE floats join(floats first, floats second, int from);
INLINE floats gather(const float *from, const int32_t index[LANES]);
INLINE floats load_uint16(const uint16_t *from);
/* Lane n of to[k] is from[n * pitch + k]. */
INLINE void load_transposed(const float *from, int64_t pitch, floats to[4]);

/* What follows from those */

INLINE floats splat(float value) {
  return value - (floats){0};
}

INLINE floats load(const float *from) {
  floats value;
  memcpy(&value, from, sizeof value);
  return value;
}

INLINE ints load_ints(const int32_t *from) {
  return (ints)load((const float *)from);
}

INLINE void store(float *to, floats value) {
  memcpy(to, &value, sizeof value);
}

INLINE void store_ints(int32_t *to, ints value) {
  memcpy(to, &value, sizeof value);
}

/* These two touch only the first `count` floats, if that is less than a vector. */
INLINE floats load_some(const float *from, int32_t count) {
  if (count >= LANES) {
    return load(from);
  }
  float some[LANES] = {0};
  memcpy(some, from, (size_t)count * sizeof *from);
  return load(some);
}

INLINE void store_some(float *to, int32_t count, floats value) {
  if (count >= LANES) {
    store(to, value);
  } else {
    float some[LANES];
    store(some, value);
    memcpy(to, some, (size_t)count * sizeof *to);
  }
}

INLINE int any(ints mask) {
  return sign_bits((floats)mask) != 0;
}

INLINE floats join_halves(floats first, floats second) {
  return join(first, second, LANES / 2);
}

/* 0, 1, 2 and so on. */
INLINE floats lane_numbers(void) {
  static const float numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load(numbers);
}

/* Rounds towards zero. */
INLINE ints to_ints(floats a) {
  return __builtin_convertvector(a, ints);
}

INLINE floats to_floats(ints a) {
  return __builtin_convertvector(a, floats);
}

INLINE floats absolute(floats a) {
  return (floats)((ints)a & INT32_MAX);
}

INLINE floats choose(ints mask, floats yes, floats no) {
  return (floats)((mask & (ints)yes) | (~mask & (ints)no));
}

/* NaN gives `low`. */
INLINE floats clamp(floats a, float low, float high) {
  return lesser(greater(a, splat(low)), splat(high));
}

INLINE floats interpolate(floats from, floats to, floats share) {
  return multiply_add(to - from, share, from);
}

#endif
