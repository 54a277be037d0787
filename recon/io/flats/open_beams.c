/* The open beam of each view. Without flats it is rtkfdk's estimate, from the view's histogram.
 * With them it is the level of the air relative to the flat. */
#include <math.h>
#include <stdlib.h>

#include "hal/base.h"
#include "hal/correct.h"
#include "hal/os/system.h"
#include "recon/base/corrector.h"
#include "recon/io/flats/air_level.h"
#include "recon/io/flats/open_beams.h"
#include "recon/io/readers/stack_pass.h"

#define BIN_COUNT 16384
#define UINT16_BIN_WIDTH 4
#define STRAY_PIXELS 20 /* a bin with no more than this does not end the histogram */

typedef struct estimate {
  const cone_io_stack *stack;
  cone_corrector corrector; /* zeroed unless there are flats */
  double *levels;
} estimate;

/* Other types have no fixed range: their bins reach the power of two above the brightest pixel. */
static double bin_width(const cone_io_stack *stack, const float *view, int64_t count) {
  if (stack->source.type == CONE_UINT16) {
    return UINT16_BIN_WIDTH;
  }
  float brightest = 0;
  for (int64_t index = 0; index < count; ++index) {
    brightest = isfinite(view[index]) && view[index] > brightest ? view[index] : brightest;
  }
  int exponent = 0;
  (void)frexpf(brightest, &exponent);
  return ldexp(1.0 / BIN_COUNT, exponent);
}

/* The fullest bin of the quarter below the top one, which may hold saturated pixels. */
static int find_peak(const int32_t *histogram) {
  int top = BIN_COUNT - 1;
  while (top > 0 && histogram[top] <= STRAY_PIXELS) {
    --top;
  }
  int peak = 3 * top / 4;
  for (int bin = peak; bin < top; ++bin) {
    peak = histogram[bin] >= histogram[peak] ? bin : peak;
  }
  return peak;
}

static double find_level(const cone_io_stack *stack, const float *view, int64_t count) {
  int32_t histogram[BIN_COUNT] = {0};
  const double width = bin_width(stack, view, count), bins_per_unit = 1 / width;
  for (int64_t index = 0; index < count; ++index) {
    if (view[index] >= 0 && isfinite(view[index])) {
      ++histogram[(int)(view[index] * bins_per_unit)];
    }
  }
  return find_peak(histogram) * width;
}

static double find_share_of_flat(const estimate *work, int64_t view, float *pixels, int64_t count) {
  const hal_corrections *hal = &work->corrector.hal;
  hal_view described = {0};
  cone_corrector_describe(&work->corrector, view, 0, &described);
  const hal_frame frame = {hal, NULL, &described, 0};
  for (int64_t pixel = 0; pixel < count; ++pixel) {
    const float dark = hal->dark ? hal->dark[pixel] : hal->dark_level;
    const float open = cone_hal_open_beam(&frame, pixel, dark);
    pixels[pixel] = open > 0 ? (pixels[pixel] - dark) / open : NAN;
  }
  return cone_io_air_in_view(pixels, work->stack->detector.size);
}

static cone_status estimate_view(void *user, int64_t index, int64_t view, float *pixels,
                                 cone_error *error) {
  const estimate *work = user;
  const int64_t count = work->stack->detector.size[0] * work->stack->detector.size[1];
  work->levels[index] =
      work->corrector.hal.flats
          ? work->corrector.open_beam * find_share_of_flat(work, view, pixels, count)
          : find_level(work->stack, pixels, count);
  return work->levels[index] > 0
             ? CONE_OK
             : cone_error_set(error, CONE_INVALID_ARGUMENT,
                              "view %lld has too few like pixels to show the open beam's level",
                              (long long)view);
}

cone_status cone_io_estimate_open_beams(const cone_io_stack *stack,
                                        const cone_corrections *corrections, int32_t threads,
                                        int64_t memory, double *levels, cone_error *error) {
  estimate work = {.stack = stack, .levels = levels};
  const cone_io_stack_pass pass = {.measure = estimate_view,
                                   .user = &work,
                                   .count = stack->view_count,
                                   .threads = threads > 0 ? threads : cone_hal_processors(),
                                   .memory = memory};
  cone_status status = CONE_OK;
  if (corrections && corrections->flats) {
    cone_corrections steady = *corrections;
    steady.open_beams = NULL;
    status = cone_corrector_open(&work.corrector, &steady, &stack->detector, stack->view_count, 0,
                                 &stack->allocator, error);
  }
  if (status == CONE_OK) {
    status = cone_io_run_pass(stack, &pass, error);
  }
  cone_corrector_close(&work.corrector);
  return status;
}
