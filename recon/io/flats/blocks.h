/* A coarse picture of a frame, by which flats, darks and views are compared. */
#ifndef RECON_IO_FLATS_BLOCKS_H
#define RECON_IO_FLATS_BLOCKS_H

#include "recon/io/readers/stack.h"

CONE_BEGIN_DECLARATIONS

enum { CONE_IO_BLOCKS_A_SIDE = 8, CONE_IO_BLOCKS = CONE_IO_BLOCKS_A_SIDE * CONE_IO_BLOCKS_A_SIDE };

typedef struct cone_io_blocks {
  int size[2], count;
  double means[CONE_IO_BLOCKS]; /* of the finite pixels; row by row */
  /* Half the difference between a block's alternate pixels. It has the noise of the mean, and
   * nearly none of the picture. */
  double noise[CONE_IO_BLOCKS];
} cone_io_blocks;

/* Measures `count` frames, from `first` on. */
cone_status cone_io_measure_blocks(const cone_io_stack *frames, int64_t first, int64_t count,
                                   cone_io_blocks *blocks, cone_error *error);

double cone_io_brightest_block(const cone_io_blocks *blocks);

/* Sorts the values, of which there must be one at least. */
double cone_io_median(double *values, int64_t count);

CONE_END_DECLARATIONS

#endif
