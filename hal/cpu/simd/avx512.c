/* The kernels for x86-64 processors with AVX-512. */
#include <stddef.h>

#include "hal/cpu/simd/kernels.h"

#ifdef __x86_64__

#include <immintrin.h>

#define LANES 16
#define TARGET __attribute__((target("avx512f,avx512dq,fma")))
#include "hal/cpu/simd/vector_template.h"

INLINE floats multiply_add(floats a, floats b, floats c) {
  return _mm512_fmadd_ps(a, b, c);
}

INLINE floats square_root(floats a) {
  return _mm512_sqrt_ps(a);
}

INLINE floats lesser(floats a, floats b) {
  return _mm512_min_ps(a, b);
}

INLINE floats greater(floats a, floats b) {
  return _mm512_max_ps(a, b);
}

INLINE floats round_down(floats a) {
  return _mm512_floor_ps(a);
}

INLINE uint32_t sign_bits(floats a) {
  return _mm512_movepi32_mask((__m512i)a);
}

INLINE floats by_sign(floats a, floats negative, floats positive) {
  return _mm512_mask_blend_ps(_mm512_movepi32_mask((__m512i)a), positive, negative);
}

INLINE floats pick(floats from, ints index) {
  return _mm512_permutexvar_ps((__m512i)index, from);
}

INLINE floats pick_of_two(floats first, floats second, ints index) {
  return _mm512_permutex2var_ps(first, (__m512i)index, second);
}

INLINE floats join(floats first, floats second, int from) {
  return _mm512_mask_blend_ps((__mmask16)(0xFFFFU << from), first, second);
}

INLINE floats gather(const float *from, const int32_t index[LANES]) {
  return _mm512_i32gather_ps(_mm512_loadu_si512(index), from, sizeof *from);
}

INLINE floats load_uint16(const uint16_t *from) {
  return to_floats((ints)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const __m256i *)from)));
}

/* Four floats from each of four rows. */
INLINE floats load_fours(const float *from, int64_t pitch) {
  floats fours = _mm512_broadcast_f32x4(_mm_loadu_ps(from));
  fours = _mm512_insertf32x4(fours, _mm_loadu_ps(from + pitch), 1);
  fours = _mm512_insertf32x4(fours, _mm_loadu_ps(from + 2 * pitch), 2);
  return _mm512_insertf32x4(fours, _mm_loadu_ps(from + 3 * pitch), 3);
}

INLINE void load_transposed(const float *from, int64_t pitch, floats to[4]) {
  floats rows[4];
  for (int k = 0; k < 4; ++k) {
    rows[k] = load_fours(from + k * pitch, 4 * pitch);
  }
  const floats low[2] = {_mm512_unpacklo_ps(rows[0], rows[1]),
                         _mm512_unpacklo_ps(rows[2], rows[3])};
  const floats high[2] = {_mm512_unpackhi_ps(rows[0], rows[1]),
                          _mm512_unpackhi_ps(rows[2], rows[3])};
  to[0] = _mm512_shuffle_ps(low[0], low[1], _MM_SHUFFLE(1, 0, 1, 0));
  to[1] = _mm512_shuffle_ps(low[0], low[1], _MM_SHUFFLE(3, 2, 3, 2));
  to[2] = _mm512_shuffle_ps(high[0], high[1], _MM_SHUFFLE(1, 0, 1, 0));
  to[3] = _mm512_shuffle_ps(high[0], high[1], _MM_SHUFFLE(3, 2, 3, 2));
}

#include "hal/cpu/simd/kernels_template.h"

const cpu_kernels *cone_hal_cpu_avx512(void) {
  return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") ? &kernels : NULL;
}

#else

const cpu_kernels *cone_hal_cpu_avx512(void) {
  return NULL;
}

#endif
