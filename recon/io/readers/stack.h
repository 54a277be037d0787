/* A stack of projections in files, of any format, that is read a band at a time. */
#ifndef RECON_IO_READERS_STACK_H
#define RECON_IO_READERS_STACK_H

#include <stdint.h>

#include "conebeam/host.h"
#include "conebeam/image.h"
#include "conebeam/status.h"
#include "conebeam/stream.h"

CONE_BEGIN_DECLARATIONS

/* Formats, and wrappers such as cropping and binning, each fill one of these. */
typedef struct cone_io_stack {
  cone_source source; /* reads any rectangle of one view, and may be called from many threads */
  cone_detector detector;
  int64_t view_count;
  int whole_views;          /* nonzero if a band of rows costs as much to read as the whole view */
  int64_t read_memory;      /* bytes that one call of `read` needs for itself */
  const char *const *files; /* all that it reads, owned by the stack */
  int64_t file_count;
  cone_pixel_type stored_type; /* in the files; all but uint16 is delivered as float32 */
  double open_beam;   /* the level that rtkfdk assumes for this format; 0 for line integrals */
  double white_level; /* if the files say that 0 is white, the value that is black; else 0 */
  int64_t border;     /* pixels at each edge that rtkfdk drops for this format */
  cone_allocator allocator;  /* for the buffers of reads, and of its wrappers */
  void (*close)(void *user); /* frees source.user */
} cone_io_stack;

/* Accepts a zeroed stack, and leaves one. */
static inline void cone_io_stack_close(cone_io_stack *stack) {
  if (stack->close) {
    stack->close(stack->source.user);
  }
  stack->close = NULL;
  stack->source.user = NULL;
}

/* Reads `region`, of any number of views, as packed float32. */
cone_status cone_io_stack_read_floats(const cone_io_stack *stack, const cone_region *region,
                                      float *pixels, cone_error *error);

/* Reads one whole view as packed float32. */
cone_status cone_io_stack_read_view(const cone_io_stack *stack, int64_t view, float *pixels,
                                    cone_error *error);

/* Converts packed pixels of any type. The arrays must not overlap. */
void cone_io_to_floats(const void *pixels, cone_pixel_type type, int64_t count, float *floats);

/* The detector whose views are the slices of an image with this grid. */
cone_detector cone_io_detector_of(const cone_grid *grid);

/* Static text such as "uint16". */
const char *cone_io_type_name(cone_pixel_type type);

CONE_END_DECLARATIONS

#endif
