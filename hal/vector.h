/* The steps that solvers take on whole arrays, and their arithmetic, which every back end shares.
 *
 * A step reads and writes each array once, and may also sum up to three terms over its elements.
 * The sums are in double, and their order depends only on the arrays' size. Device code includes
 * this header too.
 */
#ifndef HAL_VECTOR_H
#define HAL_VECTOR_H

#include <math.h>
#include <stdint.h>

#include "hal/correct.h"
#include "hal/work.h"

#ifdef __CUDACC__
#define HAL_STEP_INLINE HAL_INLINE
#else
/* A loop over elements is vectorised only if all of its body is inlined. */
#define HAL_STEP_INLINE static inline __attribute__((always_inline))
#endif

/* In these formulas, P multiplies by `mask` and, with `positivity`, zeroes what is negative. G
 * takes forward differences, which are zero at the far faces. W is `weights` and M is `mask`. A
 * quotient is cone_hal_quotient. Each row is a step, its name in lower case, and what it does and
 * sums. */
#define HAL_STEPS(STEP)                                                                            \
  /* x = P(keep x + factor data + offset). x is not read if `keep` is 0. */                        \
  STEP(COMBINE, combine)                                                                           \
  /* x = max(x, factor g + offset). */                                                             \
  STEP(RAISE, raise)                                                                               \
  /* With d = g - data: g = W d / divisor. Sums W d^2. */                                          \
  STEP(RESIDUAL, residual)                                                                         \
  /* x += factor g. Sums x^2 / W where W is positive. */                                           \
  STEP(TRACK, track)                                                                               \
  /* x = P(x - factor g / divisor). Sums |the change| and |x|. */                                  \
  STEP(DESCEND, descend)                                                                           \
  /* With n = P(y - (factor g + beta G'(G y / max(delta, |G y|))) / divisor): g = n, and           \
   * x = n + momentum (n - x). Sums |n - x| and |n|. */                                            \
  STEP(SMOOTH, smooth)                                                                             \
  /* Sums |x - y| and |x|, and then sets y = x. */                                                 \
  STEP(COMPARE, compare)                                                                           \
  /* g += offset y + G' stiffness G y. Sums y g. */                                                \
  STEP(PENALISE, penalise)                                                                         \
  /* x += factor y, and r -= factor g. Sums |factor y|, |x| and (M r)^2. */                        \
  STEP(ADVANCE, advance)                                                                           \
  /* y = M^2 r + factor y. Sums (M r)^2. */                                                        \
  STEP(DIRECT, direct)                                                                             \
  /* to = factor from + offset, or just `offset` outside the field if there is one. */             \
  STEP(MOVE, move)

#define HAL_STEP_VALUE(NAME, name) HAL_STEP_##NAME,

typedef enum hal_step_kind { HAL_STEPS(HAL_STEP_VALUE) HAL_STEP_COUNT } hal_step_kind;

/* An array with strides, which are in elements and of any sign. */
typedef struct hal_strided {
  void *data;
  int64_t stride[3];
  cone_pixel_type type; /* CONE_FLOAT32, or for `from` also CONE_UINT16 */
} hal_strided;

/* Arrays are packed float32 in the device's memory, and no two of them overlap. */
typedef struct hal_step {
  hal_step_kind kind;
  int32_t size[3];
  float *x, *y, *g, *r;
  /* Each may be NULL, which stands for zeros in `data` and for ones in the others. DESCEND and
   * SMOOTH need a divisor. */
  const float *data, *weights, *mask, *divisor;
  /* NULL, or for each plane of the step the plane of `data` and of `weights` that goes with it. */
  const int64_t *planes;
  int32_t positivity;
  float keep, factor, offset;
  float least, floor; /* of a divisor */
  float beta, inverse_delta, momentum;
  float stiffness[3]; /* along each index */

  hal_strided from, to;
  int32_t has_field;
  hal_field field; /* in the indices of the step */
} hal_step;

/* Where an element lies. */
typedef struct hal_place {
  int32_t index[3];
  int64_t at;      /* in the packed arrays */
  int64_t data_at; /* in `data` and `weights` */
  /* The distances to its neighbours along each index, or 0 where it lies on that face. */
  int64_t ahead[3], behind[3];
} hal_place;

typedef struct hal_terms {
  double first, second, third;
} hal_terms;

/* Whether a step looks at hal_place.index, .ahead or .behind. */
HAL_STEP_INLINE int cone_hal_step_has_rows(hal_step_kind kind) {
  return kind == HAL_STEP_SMOOTH || kind == HAL_STEP_PENALISE || kind == HAL_STEP_MOVE;
}

/* The place of element `within` of plane `plane`. */
HAL_STEP_INLINE hal_place cone_hal_place(const hal_step *s, int32_t plane, uint32_t within) {
  const int64_t area = (int64_t)s->size[0] * s->size[1];
  const int32_t row = (int32_t)(within / (uint32_t)s->size[0]);
  const int32_t column = (int32_t)(within % (uint32_t)s->size[0]);
  const hal_place place = {{column, row, plane},
                           plane * area + within,
                           (s->planes ? s->planes[plane] : plane) * area + within,
                           {column + 1 < s->size[0], row + 1 < s->size[1] ? s->size[0] : 0,
                            plane + 1 < s->size[2] ? area : 0},
                           {column > 0, row > 0 ? s->size[0] : 0, plane > 0 ? area : 0}};
  return place;
}

HAL_STEP_INLINE hal_terms cone_hal_terms(double first, double second, double third) {
  const hal_terms terms = {first, second, third};
  return terms;
}

HAL_STEP_INLINE float cone_hal_or_one(const float *array, int64_t at) {
  return array ? array[at] : 1.0F;
}

/* P. It keeps a NaN, so that the sums show it. */
HAL_STEP_INLINE float cone_hal_constrain(const hal_step *s, int64_t at, float value) {
  const float lowest = s->positivity ? 0.0F : -INFINITY;
  return (value < lowest ? lowest : value) * cone_hal_or_one(s->mask, at);
}

/* 0 if the divisor is not above `least`, and else value / max(divisor, floor). */
HAL_STEP_INLINE float cone_hal_quotient(const hal_step *s, int64_t at, float value) {
  const float divisor = s->divisor[at];
  const float quotient = value / (divisor > s->floor ? divisor : s->floor);
  return divisor > s->least ? quotient : 0.0F;
}

HAL_STEP_INLINE hal_terms cone_hal_step_combine(const hal_step *s, hal_place p) {
  const float kept = s->keep != 0 ? s->keep * s->x[p.at] : 0.0F;
  const float added = s->data ? s->factor * s->data[p.data_at] : 0.0F;
  s->x[p.at] = cone_hal_constrain(s, p.at, kept + added + s->offset);
  return cone_hal_terms(0, 0, 0);
}

HAL_STEP_INLINE hal_terms cone_hal_step_raise(const hal_step *s, hal_place p) {
  const float old = s->x[p.at];
  const float other = s->factor * s->g[p.at] + s->offset;
  s->x[p.at] = old > other ? old : other;
  return cone_hal_terms(0, 0, 0);
}

HAL_STEP_INLINE hal_terms cone_hal_step_residual(const hal_step *s, hal_place p) {
  const float difference = s->g[p.at] - (s->data ? s->data[p.data_at] : 0.0F);
  const float weighted = cone_hal_or_one(s->weights, p.data_at) * difference;
  s->g[p.at] = s->divisor ? cone_hal_quotient(s, p.at, weighted) : weighted;
  return cone_hal_terms((double)weighted * difference, 0, 0);
}

HAL_STEP_INLINE hal_terms cone_hal_step_track(const hal_step *s, hal_place p) {
  const float weight = cone_hal_or_one(s->weights, p.data_at);
  const float weighted = s->x[p.at] + s->factor * s->g[p.at];
  const float plain = weighted / (weight > 0 ? weight : 1.0F);
  s->x[p.at] = weighted;
  return cone_hal_terms((double)weighted * plain, 0, 0);
}

HAL_STEP_INLINE hal_terms cone_hal_step_descend(const hal_step *s, hal_place p) {
  const float old = s->x[p.at];
  const float next =
      cone_hal_constrain(s, p.at, old - s->factor * cone_hal_quotient(s, p.at, s->g[p.at]));
  s->x[p.at] = next;
  return cone_hal_terms(fabsf(next - old), fabsf(next), 0);
}

/* numerator / max(delta, |(along, second, third)|), for the three differences at a voxel. */
HAL_STEP_INLINE float cone_hal_flux(const hal_step *s, float along, float second, float third,
                                    float numerator) {
  along *= s->inverse_delta;
  second *= s->inverse_delta;
  third *= s->inverse_delta;
  const float square = along * along + second * second + third * third;
#ifdef __CUDA_ARCH__
  return numerator * s->inverse_delta * rsqrtf(square > 1 ? square : 1.0F);
#else
  return numerator * s->inverse_delta / sqrtf(square > 1 ? square : 1.0F);
#endif
}

/* What flows into the voxel at `y` from the one that lies `behind` before it. */
HAL_STEP_INLINE float cone_hal_inflow(const hal_step *s, const float *y, int64_t behind,
                                      int64_t second, int64_t third) {
  const float before = y[-behind];
  const float along = y[0] - before;
  return cone_hal_flux(s, along, y[second - behind] - before, y[third - behind] - before, along);
}

HAL_STEP_INLINE hal_terms cone_hal_step_smooth(const hal_step *s, hal_place p) {
  const float *y = s->y + p.at;
  const float a = y[p.ahead[0]] - y[0];
  const float b = y[p.ahead[1]] - y[0];
  const float c = y[p.ahead[2]] - y[0];
  const float slope = cone_hal_inflow(s, y, p.behind[0], p.ahead[1], p.ahead[2]) +
                      cone_hal_inflow(s, y, p.behind[1], p.ahead[0], p.ahead[2]) +
                      cone_hal_inflow(s, y, p.behind[2], p.ahead[0], p.ahead[1]) -
                      cone_hal_flux(s, a, b, c, a + b + c);
  const float gradient = s->factor * s->g[p.at] + s->beta * slope;
  const float old = s->x[p.at];
  const float next = cone_hal_constrain(s, p.at, y[0] - cone_hal_quotient(s, p.at, gradient));
  s->g[p.at] = next;
  s->x[p.at] = next + s->momentum * (next - old);
  return cone_hal_terms(fabsf(next - old), fabsf(next), 0);
}

HAL_STEP_INLINE hal_terms cone_hal_step_compare(const hal_step *s, hal_place p) {
  const float now = s->x[p.at];
  const float before = s->y[p.at];
  s->y[p.at] = now;
  return cone_hal_terms(fabsf(now - before), fabsf(now), 0);
}

HAL_STEP_INLINE float cone_hal_bending(const hal_step *s, hal_place p, int axis) {
  const float *y = s->y + p.at;
  return s->stiffness[axis] * ((y[0] - y[-p.behind[axis]]) - (y[p.ahead[axis]] - y[0]));
}

HAL_STEP_INLINE hal_terms cone_hal_step_penalise(const hal_step *s, hal_place p) {
  const float y = s->y[p.at];
  float sum = s->g[p.at] + s->offset * y;
  if (s->stiffness[0] != 0) {
    sum += cone_hal_bending(s, p, 0) + cone_hal_bending(s, p, 1) + cone_hal_bending(s, p, 2);
  }
  s->g[p.at] = sum;
  return cone_hal_terms((double)y * sum, 0, 0);
}

HAL_STEP_INLINE hal_terms cone_hal_step_advance(const hal_step *s, hal_place p) {
  const float move = s->factor * s->y[p.at];
  const float x = s->x[p.at] + move;
  const float r = s->r[p.at] - s->factor * s->g[p.at];
  const double masked = cone_hal_or_one(s->mask, p.at) * r;
  s->x[p.at] = x;
  s->r[p.at] = r;
  return cone_hal_terms(fabsf(move), fabsf(x), masked * masked);
}

HAL_STEP_INLINE hal_terms cone_hal_step_direct(const hal_step *s, hal_place p) {
  const float mask = cone_hal_or_one(s->mask, p.at);
  const float masked = mask * s->r[p.at];
  s->y[p.at] = mask * masked + s->factor * s->y[p.at];
  return cone_hal_terms((double)masked * masked, 0, 0);
}

HAL_STEP_INLINE int64_t cone_hal_strided_at(const hal_strided *array, hal_place p) {
  return p.index[0] * array->stride[0] + p.index[1] * array->stride[1] +
         p.index[2] * array->stride[2];
}

HAL_STEP_INLINE hal_terms cone_hal_step_move(const hal_step *s, hal_place p) {
  const int64_t at = cone_hal_strided_at(&s->from, p);
  const float value = s->from.type == CONE_UINT16 ? (float)((const uint16_t *)s->from.data)[at]
                                                  : ((const float *)s->from.data)[at];
  const int inside =
      !s->has_field || cone_hal_in_field(&s->field, p.index[0], p.index[1], p.index[2]);
  ((float *)s->to.data)[cone_hal_strided_at(&s->to, p)] =
      inside ? s->factor * value + s->offset : s->offset;
  return cone_hal_terms(0, 0, 0);
}

/* A back end cuts each plane into pieces of this many elements, and shares the pieces out among at
 * most HAL_STEP_SHARES blocks or tasks, each with sums of its own. */
enum { HAL_STEP_PIECE = 4096, HAL_STEP_SHARES = 4096 };

/* Elements [first, first + count) of a plane. */
typedef struct hal_piece {
  int32_t plane;
  uint32_t first, count;
} hal_piece;

HAL_STEP_INLINE int64_t cone_hal_pieces_in_plane(const hal_step *s) {
  return ((int64_t)s->size[0] * s->size[1] + HAL_STEP_PIECE - 1) / HAL_STEP_PIECE;
}

HAL_STEP_INLINE int64_t cone_hal_piece_count(const hal_step *s) {
  return cone_hal_pieces_in_plane(s) * s->size[2];
}

HAL_STEP_INLINE hal_piece cone_hal_piece(const hal_step *s, int64_t number) {
  const int64_t first = number % cone_hal_pieces_in_plane(s) * HAL_STEP_PIECE;
  const int64_t left = (int64_t)s->size[0] * s->size[1] - first;
  const hal_piece piece = {(int32_t)(number / cone_hal_pieces_in_plane(s)), (uint32_t)first,
                           (uint32_t)(left < HAL_STEP_PIECE ? left : (int64_t)HAL_STEP_PIECE)};
  return piece;
}

HAL_STEP_INLINE void cone_hal_add_terms(hal_terms *sums, hal_terms terms) {
  sums->first += terms.first;
  sums->second += terms.second;
  sums->third += terms.third;
}

HAL_STEP_INLINE hal_terms cone_hal_total(const hal_terms *shares, int64_t count) {
  hal_terms total = {0, 0, 0};
  for (int64_t k = 0; k < count; ++k) {
    cone_hal_add_terms(&total, shares[k]);
  }
  return total;
}

#endif
