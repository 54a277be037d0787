/* Measures and filters of a packed volume in memory. */
#ifndef RECON_IO_CORRECTIONS_TRIALS_VOXELS_H
#define RECON_IO_CORRECTIONS_TRIALS_VOXELS_H

#include <stdint.h>

/* The value below which voxels hold this share of the total attenuation, among those under `limit`.
 * Air holds none, however much of it there is. Returns 0 if the total is not positive. */
double cone_mass_quantile(const float *voxels, int64_t count, double limit, double share);

/* Applies the weights 1/4, 1/2, 1/4 along one index of a volume. */
void cone_smooth_along(float *voxels, const int64_t size[3], int axis);

/* Makes `mask`, which may be the volume itself, positive within one voxel of those that reach
 * `threshold`, and 0 elsewhere. */
void cone_mask_above(const float *voxels, const int64_t size[3], double threshold, float *mask);

#endif
