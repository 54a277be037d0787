/* The steps of hal/vector.h on the device's threads. BUILD.bazel has the compiler vectorise them.
 */
#include "hal/vector.h"

#include "hal/base.h"
#include "hal/cpu/device.h"
#include "hal/os/memory.h"

/* A task has at least this many pieces, so that it takes longer than waking a thread does. */
enum { LEAST_PIECES = 16 };

typedef struct cpu_vector {
  cpu_device *device;
  const hal_step *step;
  int64_t pieces_per_task;
  hal_terms shares[HAL_STEP_SHARES];
} cpu_vector;

/* Takes a step at `count` elements in a row, whose neighbours all lie as those of the first do. */
typedef hal_terms (*run_function)(const hal_step *step, hal_place start, int32_t count);

typedef hal_terms (*element_function)(const hal_step *step, hal_place place);

/* The structs are local to this function, since OpenMP would make arrays of those in a loop. */
HAL_STEP_INLINE void add_element(element_function element, const hal_step *step,
                                 const hal_place *start, int32_t k, double *first, double *second,
                                 double *third) {
  hal_place place = *start;
  place.index[0] += k;
  place.at += k;
  place.data_at += k;
  const hal_terms terms = element(step, place);
  *first += terms.first;
  *second += terms.second;
  *third += terms.third;
}

HAL_STEP_INLINE hal_terms run_elements(element_function element, hal_step step, hal_place start,
                                       int32_t count) {
  double first = 0;
  double second = 0;
  double third = 0;
#pragma omp simd reduction(+ : first, second, third)
  for (int32_t k = 0; k < count; ++k) {
    add_element(element, &step, &start, k, &first, &second, &third);
  }
  return cone_hal_terms(first, second, third);
}

/* To vectorise, the compiler needs a loop for each choice of optional arrays. It makes those itself
 * only for short loops, so the choice of a mask is made for it here. */
#define DEFINE_RUN(NAME, name)                                                                     \
  static hal_terms run_##name(const hal_step *step, hal_place start, int32_t count) {              \
    hal_step unmasked = *step;                                                                     \
    unmasked.mask = NULL;                                                                          \
    return step->mask ? run_elements(cone_hal_step_##name, *step, start, count)                    \
                      : run_elements(cone_hal_step_##name, unmasked, start, count);                \
  }

HAL_STEPS(DEFINE_RUN)

#define LIST_RUN(NAME, name) run_##name,
static const run_function runs[HAL_STEP_COUNT] = {HAL_STEPS(LIST_RUN)};

/* The first and the last element of a row have other neighbours than those between them. */
static int64_t run_length(const hal_step *step, const hal_place *place, int64_t left) {
  if (!cone_hal_step_has_rows(step->kind)) {
    return left;
  }
  const int is_between = place->ahead[0] && place->behind[0];
  return is_between ? cone_min(step->size[0] - 1 - place->index[0], left) : 1;
}

static cone_status run_share(void *user, int64_t share, int32_t worker, cone_error *error) {
  (void)worker;
  cpu_vector *vector = user;
  const hal_step *step = vector->step;
  CONE_TRY(cone_hal_cpu_poll(vector->device, error));
  hal_terms sums = {0, 0, 0};
  const int64_t end = cone_min((share + 1) * vector->pieces_per_task, cone_hal_piece_count(step));
  for (int64_t number = share * vector->pieces_per_task; number < end; ++number) {
    const hal_piece piece = cone_hal_piece(step, number);
    for (uint32_t done = 0; done < piece.count;) {
      const hal_place place = cone_hal_place(step, piece.plane, piece.first + done);
      const int32_t count = (int32_t)run_length(step, &place, piece.count - done);
      cone_hal_add_terms(&sums, runs[step->kind](step, place, count));
      done += (uint32_t)count;
    }
  }
  vector->shares[share] = sums;
  return CONE_OK;
}

static cone_status run(hal_vector *stage, const hal_step *step, hal_terms *sums,
                       cone_error *error) {
  cpu_vector *vector = (cpu_vector *)stage;
  const int64_t pieces = cone_hal_piece_count(step);
  vector->step = step;
  vector->pieces_per_task = cone_max(cone_divide_up(pieces, HAL_STEP_SHARES), LEAST_PIECES);
  const int64_t shares = cone_divide_up(pieces, vector->pieces_per_task);
  CONE_TRY(shares == 1 ? run_share(vector, 0, 0, error)
                       : cone_hal_pool_run(vector->device->pool, shares, run_share, vector, error));
  if (sums) {
    *sums = cone_hal_total(vector->shares, shares);
  }
  return CONE_OK;
}

static hal_needs needs(void) {
  return (hal_needs){.host = sizeof(cpu_vector)};
}

static cone_status create(hal_device *device, hal_vector **stage, cone_error *error) {
  cpu_vector *vector = cone_hal_allocate(&device->options.allocator, sizeof *vector, error);
  *stage = (hal_vector *)vector;
  if (!vector) {
    return CONE_OUT_OF_MEMORY;
  }
  vector->device = (cpu_device *)device;
  return CONE_OK;
}

static void destroy(hal_vector *stage) {
  if (stage) {
    cone_hal_release(&((cpu_vector *)stage)->device->base.options.allocator, stage);
  }
}

const hal_vector_stage cone_hal_cpu_vector = {needs, create, destroy, run};
