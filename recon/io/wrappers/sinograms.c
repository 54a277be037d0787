/* A view has a line in each file. So that a file is not opened again for each view, the sinograms
 * are sorted into a scratch file, a band at a time, when that band is first needed. The scratch
 * file is indexed (view, sinogram, pixel). */
#define _POSIX_C_SOURCE 200809L
#include "recon/io/wrappers/sinograms.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/io/files/files.h"
#include "recon/io/files/scratch.h"

enum { BAND_BYTES = 8 << 20 }; /* unless one sinogram is larger */

typedef struct sinograms {
  cone_io_stack stored;
  int on_their_side;
  int64_t views, width; /* of a sinogram */
  int64_t pixel_bytes, band_size;
  pthread_mutex_t mutex; /* guards the rest */
  int scratch;           /* -1 before the first read */
  uint8_t is_sorted[];   /* for each band */
} sinograms;

static int64_t place_of(const sinograms *state, int64_t view, int64_t sinogram, int64_t pixel) {
  return ((view * state->stored.view_count + sinogram) * state->width + pixel) * state->pixel_bytes;
}

/* Copies `count` pixels, with steps in pixels. */
static void copy_line(const sinograms *state, const char *from, int64_t from_step, char *to,
                      int64_t to_step, int64_t count) {
  const int64_t bytes = state->pixel_bytes;
  if (from_step == 1 && to_step == 1) {
    memcpy(to, from, count * bytes);
    return;
  }
  for (int64_t k = 0; k < count; ++k) {
    memcpy(to + k * to_step * bytes, from + k * from_step * bytes, bytes);
  }
}

/* `buffer` has room for the band, and then for its part of one view. */
static cone_status sort_band(const sinograms *state, int64_t first, int64_t count, char *buffer,
                             cone_error *error) {
  const cone_source *source = &state->stored.source;
  const int64_t *size = state->stored.detector.size;
  const int64_t line_bytes = state->width * state->pixel_bytes, bytes = state->views * line_bytes;
  for (int64_t k = 0; k < count; ++k) {
    const cone_region whole = {{0, 0, first + k}, {size[0], size[1], 1}};
    CONE_TRY(source->read(source->user, &whole, buffer + k * bytes, error));
  }
  char *lines = buffer + count * bytes;
  const int64_t view_step = state->on_their_side ? state->pixel_bytes : line_bytes;
  for (int64_t view = 0; view < state->views; ++view) {
    for (int64_t k = 0; k < count; ++k) {
      copy_line(state, buffer + k * bytes + view * view_step,
                state->on_their_side ? state->views : 1, lines + k * line_bytes, 1, state->width);
    }
    CONE_TRY(cone_io_put_scratch(state->scratch, place_of(state, view, first, 0), lines,
                                 count * line_bytes, error));
  }
  return CONE_OK;
}

static int64_t band_bytes(const sinograms *state) {
  return state->band_size * (state->views + 1) * state->width * state->pixel_bytes;
}

static cone_status sort_bands(sinograms *state, int64_t first, int64_t end, cone_error *error) {
  if (state->scratch < 0) {
    CONE_TRY(cone_io_open_scratch(place_of(state, state->views, 0, 0), 0, &state->scratch, error));
  }
  const int64_t size = state->band_size;
  for (int64_t band = first / size; band * size < end; ++band) {
    if (state->is_sorted[band]) {
      continue;
    }
    const int64_t count = cone_min(size, state->stored.view_count - band * size);
    char *buffer = cone_hal_allocate(&state->stored.allocator, band_bytes(state), error);
    const cone_status status =
        buffer ? sort_band(state, band * size, count, buffer, error) : CONE_OUT_OF_MEMORY;
    cone_hal_release(&state->stored.allocator, buffer);
    CONE_TRY(status);
    state->is_sorted[band] = 1;
  }
  return CONE_OK;
}

static cone_status read_view(void *user, const cone_region *region, void *pixels,
                             cone_error *error) {
  sinograms *state = user;
  const int along = state->on_their_side, across = !along;
  const int64_t first = region->first[across], count = region->size[across];
  const int64_t length = region->size[along], bytes = state->pixel_bytes;
  pthread_mutex_lock(&state->mutex);
  cone_status status = sort_bands(state, first, first + count, error);
  pthread_mutex_unlock(&state->mutex);
  CONE_TRY(status);
  const int64_t start = place_of(state, region->first[2], first, region->first[along]);
  if (!state->on_their_side && length == state->width) {
    return cone_io_read_at(state->scratch, start, pixels, count * length * bytes, error);
  }
  char *line = cone_hal_allocate(&state->stored.allocator, length * bytes, error);
  status = line ? CONE_OK : CONE_OUT_OF_MEMORY;
  for (int64_t k = 0; status == CONE_OK && k < count; ++k) {
    status = cone_io_read_at(state->scratch, start + k * state->width * bytes, line, length * bytes,
                             error);
    if (status == CONE_OK) {
      copy_line(state, line, 1, (char *)pixels + k * (along ? 1 : length) * bytes,
                along ? count : 1, length);
    }
  }
  cone_hal_release(&state->stored.allocator, line);
  return status;
}

static void close_sinograms(void *user) {
  sinograms *state = user;
  if (state->scratch >= 0) {
    close(state->scratch);
  }
  pthread_mutex_destroy(&state->mutex);
  cone_io_stack_close(&state->stored);
  free(state);
}

cone_status cone_io_stack_from_sinograms(cone_io_stack *stack, int on_their_side,
                                         cone_error *error) {
  const int along = on_their_side != 0;
  const int64_t width = stack->detector.size[along], views = stack->detector.size[!along];
  const int64_t count = stack->view_count;
  if (count > CONE_MAX_DETECTOR_SIZE || count * width > CONE_MAX_VIEW_PIXELS) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "%lld sinograms of %lld pixels are past the limits of a detector",
                          (long long)count, (long long)width);
  }
  sinograms *state = calloc(1, sizeof *state + count);
  if (!state) {
    return cone_io_out_of_memory(error);
  }
  const int64_t bytes = cone_pixel_size(stack->source.type);
  state->stored = *stack;
  state->on_their_side = along;
  state->views = views;
  state->width = width;
  state->pixel_bytes = bytes;
  state->band_size = cone_min(cone_max(BAND_BYTES / (views * width * bytes), 1), count);
  state->scratch = -1;
  pthread_mutex_init(&state->mutex, NULL);
  const double pitch = stack->detector.spacing[along];
  stack->detector =
      cone_detector_centred(along ? count : width, along ? width : count, pitch, pitch);
  stack->view_count = views;
  stack->whole_views = 0;
  stack->border = 0;
  stack->read_memory += band_bytes(state);
  stack->source.user = state;
  stack->source.read = read_view;
  stack->close = close_sinograms;
  return CONE_OK;
}
