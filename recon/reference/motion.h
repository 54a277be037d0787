/* The definition of where a moving voxel is while a view is taken. */
#ifndef RECON_REFERENCE_MOTION_H
#define RECON_REFERENCE_MOTION_H

#include "recon/fdk/motion.h"

/* Adds its displacement in view `view` to `voxel`, which is in the HAL's indices. */
void cone_reference_move(const cone_deformation *deformation, int64_t view, double voxel[3]);

#endif
