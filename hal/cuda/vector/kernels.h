/* What the host and the kernels of the vector stage agree on. */
#ifndef HAL_CUDA_VECTOR_KERNELS_H
#define HAL_CUDA_VECTOR_KERNELS_H

#include "hal/vector.h"

enum { HAL_CUDA_VECTOR_THREADS = 256 }; /* in a block */

/* cone_vector_NAME, for each of HAL_STEPS. Block b of `blocks` takes the pieces whose number is b
 * modulo `blocks`, and stores its sums in shares[b]. */
typedef struct hal_cuda_vector_parameters {
  hal_step step;
  hal_terms *shares;
  int32_t blocks;
} hal_cuda_vector_parameters;

#endif
