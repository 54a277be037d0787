#include "recon/solvers/subsets.h"

#include <string.h>

#include "hal/base.h"
#include "hal/os/memory.h"

enum { DEFAULT_VIEWS_IN_SUBSET = 10, MOST_DEFAULT_SUBSETS = 10 };

/* SART has no momentum, so on fewer views than this its default passes need more subsets. From 16
 * views, a small ball reads 42 % low with one subset, and 12 % with three. */
enum { FEW_VIEWS = 30, FEW_VIEWS_IN_SUBSET = 2 };

/* Park and Miller's generator, whose numbers run from 1 to MODULUS - 1. */
enum { MULTIPLIER = 16807, MODULUS = 2147483647, RANGE = MODULUS - 2 };

/* A number below `count`. Draws that would favour the low numbers are thrown away. */
static int64_t draw(int64_t *state, int64_t count) {
  const int64_t width = RANGE / count;
  do {
    *state = *state * MULTIPLIER % MODULUS;
  } while (*state - 1 >= count * width);
  return (*state - 1) / width;
}

static void exchange(int64_t *values, int64_t a, int64_t b) {
  const int64_t kept = values[a];
  values[a] = values[b];
  values[b] = kept;
}

/* Each value changes places with one at or before it. In a list that is short enough, one draw
 * serves two values. */
void cone_shuffle_as_rtk(int64_t *values, int64_t count) {
  int64_t state = 1;
  for (int64_t k = 1; k < count; ++k) {
    if (count * count > RANGE || (count - k) % 2) {
      exchange(values, k, draw(&state, k + 1));
    } else {
      const int64_t both = draw(&state, (k + 1) * (k + 2));
      exchange(values, k, both / (k + 2));
      exchange(values, k + 1, both % (k + 2));
      ++k;
    }
  }
}

static int64_t count_subsets(const cone_solver_settings *settings, int64_t views) {
  if (settings->subset_views) {
    return cone_divide_up(views, cone_min(settings->subset_views, views));
  }
  if (settings->subsets) {
    return cone_min(settings->subsets, views);
  }
  if (settings->algorithm == CONE_ALGORITHM_SIRT || settings->algorithm == CONE_ALGORITHM_CG) {
    return 1;
  }
  const int64_t size = settings->algorithm == CONE_ALGORITHM_SART && views < FEW_VIEWS
                           ? FEW_VIEWS_IN_SUBSET
                           : DEFAULT_VIEWS_IN_SUBSET;
  return cone_max(cone_min(views / size, MOST_DEFAULT_SUBSETS), 1);
}

/* `number` with its bits below `limit`, which is a power of two, in reverse. */
static int64_t reversed(int64_t number, int64_t limit) {
  int64_t result = 0;
  for (int64_t bit = 1; bit < limit; bit *= 2) {
    result = 2 * result + ((number & bit) != 0);
  }
  return result;
}

static void interleave(cone_subsets *subsets, const int64_t *views) {
  int64_t limit = 1;
  while (limit < subsets->count) {
    limit *= 2;
  }
  int64_t subset = 0;
  int64_t placed = 0;
  for (int64_t number = 0; number < limit; ++number) {
    const int64_t first = reversed(number, limit);
    if (first < subsets->count) {
      subsets->starts[subset++] = placed;
      for (int64_t k = first; k < subsets->view_count; k += subsets->count) {
        subsets->views[placed++] = views[k];
      }
    }
  }
}

/* With a `size`, only the last subset may be smaller. Without, they are as equal as can be. */
static void shuffle_and_cut(cone_subsets *subsets, const int64_t *views, int64_t size) {
  memcpy(subsets->views, views, (size_t)subsets->view_count * sizeof *views);
  if (subsets->count > 1) {
    cone_shuffle_as_rtk(subsets->views, subsets->view_count);
  }
  for (int64_t s = 0; s < subsets->count; ++s) {
    subsets->starts[s] = size ? s * size : s * subsets->view_count / subsets->count;
  }
}

cone_status cone_subsets_open(cone_subsets *subsets, const int64_t *views, int64_t view_count,
                              const cone_solver_settings *settings, cone_error *error) {
  *subsets = (cone_subsets){.count = count_subsets(settings, view_count), .view_count = view_count};
  subsets->views = cone_hal_allocate(
      &settings->allocator, (size_t)(view_count + subsets->count + 1) * sizeof *views, error);
  if (!subsets->views) {
    return CONE_OUT_OF_MEMORY;
  }
  subsets->starts = subsets->views + view_count;
  subsets->starts[subsets->count] = view_count;
  if (settings->order == CONE_ORDER_RTK) {
    shuffle_and_cut(subsets, views, settings->subset_views);
  } else {
    interleave(subsets, views);
  }
  for (int64_t s = 0; s < subsets->count; ++s) {
    subsets->most_views = cone_max(subsets->most_views, cone_subset_size(subsets, s));
  }
  return CONE_OK;
}

void cone_subsets_close(cone_subsets *subsets, const cone_allocator *allocator) {
  cone_hal_release(allocator, subsets->views);
  subsets->views = NULL;
}
