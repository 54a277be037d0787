/* The reference's steps for cylinders and helices, in double. */
#ifndef RECON_REFERENCE_ORBITS_H
#define RECON_REFERENCE_ORBITS_H

#include "hal/correct.h"
#include "recon/fdk/problem.h"

/* Corrects the whole stored view of `frame` into `corrected`, and resamples it as hal/resample.h
 * describes. Both images are packed. */
void cone_reference_resample(const cone_problem *problem, int64_t view, const hal_frame *frame,
                             hal_counts *counts, double *corrected, double *resampled);

/* The factor on a layer at voxel (x, y, z), as hal/helix.h describes it, but with no knots. */
double cone_reference_helix_weight(const cone_problem *problem, const hal_helix_layer *layer,
                                   const double voxel[3]);

/* Replaces each row of a packed image by its derivative. */
void cone_reference_differentiate(double *image, int64_t columns, int64_t rows);

#endif
