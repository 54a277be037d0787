/* Tells a detector's readings from line integrals, by a lattice of their pixels.
 *
 * In line integrals the air is near 0, and the object above it. Readings either have no pixel near
 * 0, or have their brightest pixels at the borders, where the air is.
 */
#include "recon/base/line_integrals.h"

#include <inttypes.h>
#include <math.h>

#include "hal/base.h"
#include "recon/base/image.h"
#include "recon/base/log.h"

enum { MOST_COLUMNS = 32, MOST_ROWS = 16, MOST_VIEWS = 3 };

/* Less than one photon in 10^8 is left of a beam with a larger line integral. */
#define LARGEST_LINE_INTEGRAL 20
/* Phantoms with densities near 1 /mm have line integrals in the hundreds. */
#define LARGEST_IN_A_PHANTOM 1000

typedef struct sample {
  int64_t columns, rows, views;
  float pixels[MOST_VIEWS][MOST_ROWS][MOST_COLUMNS];
} sample;

/* Index `k` of `count` that are spread evenly from the first of `size` to the last. */
static int64_t spread(int64_t k, int64_t count, int64_t size) {
  return count > 1 ? k * (size - 1) / (count - 1) : 0;
}

static float pixel_at(const cone_source *source, int64_t column, int64_t row, int64_t view) {
  const cone_region region = {{column, row, view}, {1, 1, 1}};
  if (source->type == CONE_UINT16) {
    uint16_t count = 0;
    (void)source->read(source->user, &region, &count, NULL);
    return count;
  }
  float value = 0;
  (void)source->read(source->user, &region, &value, NULL);
  return isfinite(value) ? value : 0;
}

static void take_sample(const cone_image *image, sample *s) {
  const cone_source source = cone_image_source(image);
  s->columns = cone_min(image->size[0], MOST_COLUMNS);
  s->rows = cone_min(image->size[1], MOST_ROWS);
  s->views = cone_min(image->size[2], MOST_VIEWS);
  for (int64_t k = 0; k < s->views; ++k) {
    for (int64_t j = 0; j < s->rows; ++j) {
      for (int64_t i = 0; i < s->columns; ++i) {
        s->pixels[k][j][i] =
            pixel_at(&source, spread(i, s->columns, image->size[0]),
                     spread(j, s->rows, image->size[1]), spread(k, s->views, image->size[2]));
      }
    }
  }
}

/* Hoare's selection, which reorders the values. qsort may allocate, and a run must not. */
static float select_rank(float *values, int64_t count, int64_t rank) {
  for (int64_t low = 0, high = count - 1; low < high;) {
    const float pivot = values[rank];
    int64_t up = low;
    int64_t down = high;
    while (up <= down) {
      while (values[up] < pivot) {
        ++up;
      }
      while (values[down] > pivot) {
        --down;
      }
      if (up <= down) {
        const float swapped = values[up];
        values[up++] = values[down];
        values[down--] = swapped;
      }
    }
    low = down < rank ? up : low;
    high = rank < up ? down : high;
  }
  return values[rank];
}

/* The quantile of a rectangle of the sample, over all of its views. */
static float quantile(const sample *s, int64_t column, int64_t columns, int64_t row, int64_t rows,
                      double share) {
  float values[MOST_VIEWS * MOST_ROWS * MOST_COLUMNS] = {0};
  int64_t count = 0;
  for (int64_t k = 0; k < s->views; ++k) {
    for (int64_t j = row; j < row + rows; ++j) {
      for (int64_t i = column; i < column + columns; ++i) {
        values[count++] = s->pixels[k][j][i];
      }
    }
  }
  return select_rank(values, count, llround(share * (double)(count - 1)));
}

/* The axis may run either way, so only two opposite sides of a view are sure to be in the air. */
static float air_level(const sample *s) {
  const float sides =
      fminf(quantile(s, 0, 1, 0, s->rows, 0.5), quantile(s, s->columns - 1, 1, 0, s->rows, 0.5));
  const float ends =
      fminf(quantile(s, 0, s->columns, 0, 1, 0.5), quantile(s, 0, s->columns, s->rows - 1, 1, 0.5));
  return s->rows > 2 ? fmaxf(sides, ends) : sides;
}

static int is_integer(cone_pixel_type type) {
  return type != CONE_FLOAT32 && type != CONE_FLOAT64;
}

static int are_readings(const cone_image *image) {
  sample s = {0};
  take_sample(image, &s);
  const double low = quantile(&s, 0, s.columns, 0, s.rows, 0.02);
  const double high = quantile(&s, 0, s.columns, 0, s.rows, 0.98);
  const int has_no_air = low > fmax(LARGEST_LINE_INTEGRAL, high / 500);
  if (has_no_air && (is_integer(image->type) || high > LARGEST_IN_A_PHANTOM)) {
    return 1;
  }
  const double air = air_level(&s);
  const double middle = quantile(&s, s.columns / 2, 1, s.rows / 2, 1, 0.5);
  const int is_reversed = air >= fmax(0.9 * high, 0.99 * middle) && low >= 0 && low < 0.98 * air;
  /* A hollow object that is wider than the detector looks the same, but for its level. Readings
   * that were divided by the flats have air at 1. */
  return is_reversed && (air > LARGEST_LINE_INTEGRAL || fabs(air - 1) < 0.1);
}

static void warn(const cone_logger *logger) {
  cone_warn(logger, "no-logarithm",
            "the projections look like a detector's readings, but are taken as line integrals: "
            "give `corrections` with the open beam or the flats");
}

void cone_check_type_of_line_integrals(cone_pixel_type type, const cone_logger *logger) {
  if (is_integer(type)) {
    warn(logger);
  }
}

void cone_check_line_integrals(const cone_image *projections, const cone_logger *logger) {
  if (!projections || !logger || !logger->write ||
      cone_image_check(projections, "the projections", projections->size, NULL) != CONE_OK ||
      cone_min(projections->size[0], cone_min(projections->size[1], projections->size[2])) < 1) {
    return;
  }
  if (projections->memory != CONE_MEMORY_HOST) {
    cone_check_type_of_line_integrals(projections->type, logger);
  } else if (are_readings(projections)) {
    warn(logger);
  }
}

void cone_warn_of_bad_pixels(const cone_logger *logger, int64_t replaced, int64_t clamped) {
  if (replaced) {
    cone_warn(logger, "replaced-pixels",
              "pixels that were NaN, infinite or had no open beam, and were replaced from their "
              "neighbours: %" PRId64,
              replaced);
  }
  if (clamped) {
    cone_warn(logger, "clamped-pixels",
              "pixels at or below the dark level, which were raised to just above it: %" PRId64,
              clamped);
  }
}
