#include "recon/calibration/ray_sums.h"

#include <string.h>

#include "hal/base.h"

enum {
  LANES = CONE_RAY_LANES,
  REACH = CONE_RAY_REACH,
  LEAST_ROWS = 8,   /* with fewer, the border rows are replicated rather than left out */
  FETCHED_STEP = 7, /* meets both ends of a block with its margins, and each cache line between */
  SUMMED_VIEWS = 64 /* are summed in float, before their sum is added in double */
};

/* The first and the second derivative of a Gaussian of one sample, at distances 1 to REACH. One
 * filter is odd and one even, so the noise in the detail is not correlated with that in its slope.
 */
static const float first_taps[REACH] = {0.242F, 0.108F, 0.0133F};
static const float second_taps[REACH] = {0, 0.162F, 0.0355F};

/* A lane for each sinogram, with C's operators. A comparison gives -1 where it holds, else 0. */
typedef float lanes __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t masks __attribute__((vector_size(LANES * sizeof(int32_t))));

/* Lanes of two vectors by number. GCC has Clang's builtin only since release 12. */
#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (masks){__VA_ARGS__})
#endif

/* A ray. A radian of tilt moves it along x by `lever`, and changes it by `rise` through y. */
typedef struct sample {
  lanes integral; /* NaN off the detector */
  lanes lever, rise;
} sample;

/* The detail of a ray, which may be NaN, and its derivatives with respect to the unknowns. */
typedef struct detail {
  lanes value, slope[CONE_UNKNOWNS];
  lanes integral;
} detail;

int64_t cone_ray_sums_bytes(int64_t view_count) {
  return view_count * 2 * CONE_RAY_BLOCK * (int64_t)sizeof(detail);
}

static inline lanes only_where(masks mask, lanes values) {
  return (lanes)((masks)values & mask);
}

/* Lane n of to[k] is pixels[at[n] + k]. It reads one more pixel, for which the levels have room. */
static inline void load_triples(const float *pixels, masks at, lanes to[3]) {
  lanes rows[LANES];
  for (int lane = 0; lane < LANES; ++lane) {
    memcpy(&rows[lane], pixels + at[lane], sizeof *rows);
  }
  const lanes a = rows[0], b = rows[1], c = rows[2], d = rows[3];
  const lanes ab = SHUFFLE(a, b, 0, 4, 1, 5), cd = SHUFFLE(c, d, 0, 4, 1, 5);
  to[0] = SHUFFLE(ab, cd, 0, 1, 4, 5);
  to[1] = SHUFFLE(ab, cd, 2, 3, 6, 7);
  to[2] = SHUFFLE(SHUFFLE(a, b, 2, 6, 3, 7), SHUFFLE(c, d, 2, 6, 3, 7), 0, 1, 4, 5);
}

/* The three pixels of three rows that a spline reads, and its phases between them. */
typedef struct place {
  masks top, middle, bottom; /* indices of the first pixel in each row */
  lanes u, v;
  masks is_outside;
} place;

static inline place find_place(const cone_level *level, lanes x, lanes y) {
  const int32_t columns = (int32_t)level->across.size, rows = (int32_t)level->along.size;
  const float margin = rows >= LEAST_ROWS ? 1 : 0;
  x -= 0.5F;
  y = (rows > 1 ? y : (lanes){0}) + 0.5F;
  const masks is_inside =
      (x > 0) & (x < (float)(columns - 2)) & (y > margin) & (y < (float)rows - margin);
  x = only_where(is_inside, x);
  y = only_where(is_inside, y);
  const masks j = __builtin_convertvector(y, masks);
  const lanes column = __builtin_convertvector(__builtin_convertvector(x, masks), lanes);
  const lanes row = __builtin_convertvector(j, lanes);
  const masks middle = __builtin_convertvector(row * (float)columns + column, masks);
  return (place){middle - ((j > 0) & columns),
                 middle,
                 middle + ((j < rows - 1) & columns),
                 x - column,
                 y - row,
                 ~is_inside};
}

typedef struct spline {
  lanes value, along_y, along_both;
} spline;

/* The quadratic B-spline of the samples, and its derivatives. Unlike linear
 * interpolation it passes nearly the same noise at every phase, so noise favours no offset. */
static inline spline interpolate(const float *pixels, const place *at) {
  lanes top[3], middle[3], bottom[3], value[3], rise[3];
  load_triples(pixels, at->top, top);
  load_triples(pixels, at->middle, middle);
  load_triples(pixels, at->bottom, bottom);
  const lanes u = at->u, v = at->v;
  for (int k = 0; k < 3; ++k) {
    const lanes before = (1 - v) * (middle[k] - top[k]), after = v * (bottom[k] - middle[k]);
    value[k] = middle[k] + (v * after - (1 - v) * before) / 2;
    rise[k] = before + after;
  }
  const lanes before = (1 - u) * (value[1] - value[0]), after = u * (value[2] - value[1]);
  const lanes left = (1 - u) * (rise[1] - rise[0]), right = u * (rise[2] - rise[1]);
  const lanes inside = value[1] + (u * after - (1 - u) * before) / 2;
  return (spline){(lanes)((masks)inside | at->is_outside), /* all bits set are a NaN */
                  rise[1] + (u * right - (1 - u) * left) / 2, left + right};
}

/* The next view has its samples at about the same places, and too far away for the processor to
 * foresee. */
static inline void fetch_ahead(const float *pixels, const place *at) {
  __builtin_prefetch(pixels + at->top[0]);
  for (int lane = 0; lane < LANES; ++lane) {
    __builtin_prefetch(pixels + at->middle[lane]);
  }
  __builtin_prefetch(pixels + at->bottom[LANES - 1]);
}

/* Samples `count` rays of a view, from column `first` on. The places are found in a loop of their
 * own, so that the loads do not wait for the divisions. */
static void sample_view(const cone_opposite_rays *rays, int64_t view, int64_t sinogram,
                        int64_t first, int64_t count, sample *samples) {
  const cone_sampler s = rays->samplers[view];
  const lanes heights = (lanes){0, 1, 2, 3} + (float)sinogram;
  lanes centre[3];
  for (int k = 0; k < 3; ++k) {
    centre[k] = s.centre[k] + heights * s.upwards[k];
  }
  const lanes lean = (s.upwards[0] * centre[2] - centre[0] * s.upwards[2]) /
                     (s.upwards[1] * centre[2] - centre[1] * s.upwards[2]);
  const float aspect = rays->aspect, flatness = 1 / aspect;
  place places[CONE_RAY_BLOCK + 2 * REACH];
  for (int64_t k = 0; k < count; ++k) {
    const cone_ray_foot foot = rays->feet[first + k];
    lanes point[3];
    for (int axis = 0; axis < 3; ++axis) {
      point[axis] =
          centre[axis] + (foot.sideways * s.sideways[axis] + foot.inwards * s.inwards[axis]);
    }
    const lanes scale = 1 / point[2], x = point[0] * scale, y = point[1] * scale;
    places[k] = find_place(rays->level, x, y);
    samples[k].lever = (y - s.pivot[1]) * aspect;
    samples[k].rise = (s.pivot[0] - x) * flatness;
  }
  const float *pixels = rays->level->views[view].pixels;
  const float *next = rays->level->views[(view + 1) % rays->level->view_count].pixels;
  const lanes skew = lean * rays->skew;
  for (int64_t k = 0; k < count; ++k) {
    if (k % FETCHED_STEP == 0) {
      fetch_ahead(next, &places[k]);
    }
    const spline at = interpolate(pixels, &places[k]);
    samples[k].integral = at.value + skew * at.along_both;
    samples[k].rise *= at.along_y;
  }
}

static inline detail find_detail(const sample *centre, float handedness, float per_pixel) {
  lanes value = {0}, along_x = {0}, rise = {0};
  for (int64_t k = 0; k < REACH; ++k) {
    const sample *left = centre - k - 1, *right = centre + k + 1;
    value += first_taps[k] * (right->integral - left->integral);
    along_x += second_taps[k] * (right->integral + left->integral - 2 * centre->integral);
    rise += first_taps[k] * (right->rise - left->rise);
  }
  along_x *= handedness;
  return (detail){value, {along_x * per_pixel, along_x * centre->lever + rise}, centre->integral};
}

/* Fills the details of `count` columns from `first` on, indexed (view, column). */
static void find_details(const cone_opposite_rays *rays, int64_t sinogram, int64_t first,
                         int64_t count, detail *details) {
  const int64_t views = rays->level->view_count;
  const float handedness = rays->handedness, per_pixel = (float)(1 / rays->level->across.bin);
  sample samples[CONE_RAY_BLOCK + 2 * REACH];
  for (int64_t view = 0; view < views; ++view) {
    sample_view(rays, view, sinogram, first - REACH, count + 2 * (int64_t)REACH, samples);
    for (int64_t k = 0; k < count; ++k) {
      details[k * views + view] = find_detail(&samples[k + REACH], handedness, per_pixel);
    }
  }
}

/* The sums of a cone_cell. Side 0 is the ray of a view here, and side 1 its opposite. */
typedef struct sums {
  masks pairs;
  lanes energy, integral_square, difference_square, detail[2], residual, residual_square;
  lanes slope[2][CONE_UNKNOWNS], gradient[CONE_UNKNOWNS], curvature[CONE_UNKNOWNS][CONE_UNKNOWNS];
} sums;

static inline detail detail_where(masks mask, detail all) {
  return (detail){only_where(mask, all.value),
                  {only_where(mask, all.slope[0]), only_where(mask, all.slope[1])},
                  only_where(mask, all.integral)};
}

static inline void add_pair(sums *to, detail own, detail other) {
  const lanes all = own.value + other.value + own.integral + other.integral;
  const masks is_known = (all <= 0) | (all > 0);
  own = detail_where(is_known, own);
  other = detail_where(is_known, other);
  const lanes residual = own.value + other.value, difference = own.integral - other.integral;
  to->pairs -= is_known;
  to->integral_square += own.integral * own.integral + other.integral * other.integral;
  to->difference_square += difference * difference;
  to->energy += own.value * own.value + other.value * other.value;
  to->detail[0] += own.value;
  to->detail[1] += other.value;
  to->residual += residual;
  to->residual_square += residual * residual;
  for (int i = 0; i < CONE_UNKNOWNS; ++i) {
    to->slope[0][i] += own.slope[i];
    to->slope[1][i] += other.slope[i];
    to->gradient[i] += residual * (own.slope[i] + other.slope[i]);
    for (int j = 0; j < CONE_UNKNOWNS; ++j) {
      to->curvature[i][j] += own.slope[i] * other.slope[j];
    }
  }
}

/* `side` is the cell's number for the sums' side 0. */
static void add_to_cell(cone_cell *cell, const sums *from, int lane, int side) {
  cell->pairs += from->pairs[lane];
  cell->integral_square += from->integral_square[lane];
  cell->difference_square += from->difference_square[lane];
  cell->energy += from->energy[lane];
  cell->detail[side] += from->detail[0][lane];
  cell->detail[!side] += from->detail[1][lane];
  cell->residual += from->residual[lane];
  cell->residual_square += from->residual_square[lane];
  for (int i = 0; i < CONE_UNKNOWNS; ++i) {
    cell->slope[side][i] += from->slope[0][i][lane];
    cell->slope[!side][i] += from->slope[1][i][lane];
    cell->gradient[i] += from->gradient[i][lane];
    for (int j = 0; j < CONE_UNKNOWNS; ++j) {
      cell->curvature[side ? j : i][side ? i : j] += from->curvature[i][j][lane];
    }
  }
}

/* Pairs the rays of some views in one column with those of the mirrored column. */
static sums compare_views(const cone_opposite *opposites, const detail *own, const detail *mirrored,
                          int64_t first, int64_t views) {
  sums total = {0};
  for (int64_t view = first; view < cone_min(first + SUMMED_VIEWS, views); ++view) {
    const cone_opposite o = opposites[view];
    if (o.view >= 0) {
      const detail *a = &mirrored[o.view], *b = o.view + 1 < views ? a + 1 : mirrored;
      add_pair(&total, own[view],
               (detail){a->value + o.fraction * (b->value - a->value),
                        {a->slope[0] + o.fraction * (b->slope[0] - a->slope[0]),
                         a->slope[1] + o.fraction * (b->slope[1] - a->slope[1])},
                        a->integral + o.fraction * (b->integral - a->integral)});
    }
  }
  return total;
}

/* `columns` has the details of each side. */
static void add_distance(const cone_opposite_rays *rays, int64_t sinogram, int64_t distance,
                         const detail *const columns[2]) {
  const int64_t views = rays->level->view_count;
  cone_cell *cells = rays->cells + sinogram * rays->distances + distance;
  for (int side = 0; side < 2; ++side) {
    const int64_t column = rays->distances + (side ? -1 - distance : distance);
    for (int64_t first = 0; first < views; first += SUMMED_VIEWS) {
      const sums total = compare_views(rays->opposites + column * views, columns[side],
                                       columns[!side], first, views);
      for (int lane = 0; lane < LANES && sinogram + lane < rays->sinograms; ++lane) {
        add_to_cell(cells + lane * rays->distances, &total, lane, side);
      }
    }
  }
}

void cone_ray_sums_add(const cone_opposite_rays *rays, int64_t sinogram, int64_t first,
                       int64_t count, void *scratch) {
  const int64_t views = rays->level->view_count;
  detail *plus = scratch, *minus = plus + count * views;
  find_details(rays, sinogram, rays->distances + first, count, plus);
  find_details(rays, sinogram, rays->distances - first - count, count, minus);
  for (int64_t k = 0; k < count; ++k) {
    add_distance(rays, sinogram, first + k,
                 (const detail *const[]){plus + k * views, minus + (count - 1 - k) * views});
  }
}
