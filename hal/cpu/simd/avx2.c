/* The kernels for x86-64 processors with AVX2, FMA and BMI1. */
#include <stddef.h>

#include "hal/cpu/simd/kernels.h"

#ifdef __x86_64__

#include <immintrin.h>

#define LANES 8
#define TARGET __attribute__((target("avx2,fma,bmi")))
#include "hal/cpu/simd/vector_template.h"

INLINE floats multiply_add(floats a, floats b, floats c) {
  return _mm256_fmadd_ps(a, b, c);
}

INLINE floats square_root(floats a) {
  return _mm256_sqrt_ps(a);
}

INLINE floats lesser(floats a, floats b) {
  return _mm256_min_ps(a, b);
}

INLINE floats greater(floats a, floats b) {
  return _mm256_max_ps(a, b);
}

INLINE floats round_down(floats a) {
  return _mm256_floor_ps(a);
}

INLINE uint32_t sign_bits(floats a) {
  return (uint32_t)_mm256_movemask_ps(a);
}

INLINE floats by_sign(floats a, floats negative, floats positive) {
  return _mm256_blendv_ps(positive, negative, a);
}

INLINE floats pick(floats from, ints index) {
  /* Keeps a load from being folded into the permute, which is then slower on AMD processors. */
  __asm__("" : "+x"(from));
  return _mm256_permutevar8x32_ps(from, (__m256i)index);
}

INLINE floats pick_of_two(floats first, floats second, ints index) {
  return by_sign((floats)_mm256_slli_epi32((__m256i)index, 28), pick(second, index),
                 pick(first, index));
}

INLINE floats join(floats first, floats second, int from) {
  return from == 2   ? _mm256_blend_ps(first, second, 0xFC)
         : from == 4 ? _mm256_blend_ps(first, second, 0xF0)
                     : _mm256_blend_ps(first, second, 0xC0);
}

/* As pick, for lane `part` of each half, whose index must be in that half. The lanes below it are
 * those of `picked`. */
#define PICKS_IN_HALVES

INLINE floats pick_in_halves(floats picked, floats from, ints index, int part) {
  const floats values = _mm256_permutevar_ps(from, (__m256i)index);
  return part == 0   ? values
         : part == 1 ? (floats)_mm256_blend_ps(picked, values, 0x22)
         : part == 2 ? (floats)_mm256_blend_ps(picked, values, 0x44)
                     : (floats)_mm256_blend_ps(picked, values, 0x88);
}

/* Eight plain loads are faster than the gather instruction on AMD processors. */
INLINE floats gather(const float *from, const int32_t index[LANES]) {
  return (floats){from[index[0]], from[index[1]], from[index[2]], from[index[3]],
                  from[index[4]], from[index[5]], from[index[6]], from[index[7]]};
}

INLINE floats load_uint16(const uint16_t *from) {
  return to_floats((ints)_mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i *)from)));
}

/* Four floats from each of two rows. */
INLINE floats load_fours(const float *from, int64_t pitch) {
  return _mm256_loadu2_m128(from + pitch, from);
}

INLINE void load_transposed(const float *from, int64_t pitch, floats to[4]) {
  floats rows[4];
  for (int k = 0; k < 4; ++k) {
    rows[k] = load_fours(from + k * pitch, 4 * pitch);
  }
  const floats low[2] = {_mm256_unpacklo_ps(rows[0], rows[1]),
                         _mm256_unpacklo_ps(rows[2], rows[3])};
  const floats high[2] = {_mm256_unpackhi_ps(rows[0], rows[1]),
                          _mm256_unpackhi_ps(rows[2], rows[3])};
  to[0] = _mm256_shuffle_ps(low[0], low[1], _MM_SHUFFLE(1, 0, 1, 0));
  to[1] = _mm256_shuffle_ps(low[0], low[1], _MM_SHUFFLE(3, 2, 3, 2));
  to[2] = _mm256_shuffle_ps(high[0], high[1], _MM_SHUFFLE(1, 0, 1, 0));
  to[3] = _mm256_shuffle_ps(high[0], high[1], _MM_SHUFFLE(3, 2, 3, 2));
}

#include "hal/cpu/simd/kernels_template.h"

const cpu_kernels *cone_hal_cpu_avx2(void) {
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                 __builtin_cpu_supports("bmi")
             ? &kernels
             : NULL;
}

#else

const cpu_kernels *cone_hal_cpu_avx2(void) {
  return NULL;
}

#endif
