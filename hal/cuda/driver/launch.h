/* What the two CUDA stages need of an open device: modules, kernels and launches.
 *
 * Each function makes the device current for itself. Memory comes from the back end's `allocate`,
 * and the device's limits are in hal_device.info.
 */
#ifndef HAL_CUDA_DRIVER_LAUNCH_H
#define HAL_CUDA_DRIVER_LAUNCH_H

#include <stddef.h>
#include <stdint.h>

#include "hal/hal.h"

CONE_BEGIN_DECLARATIONS

/* What a suitable device offers at the least, and so what any kernel may count on. */
enum {
  HAL_CUDA_LEAST_COMPUTE = 75, /* 10 * major + minor */
  HAL_CUDA_LEAST_THREADS = 1024,
  HAL_CUDA_LEAST_REGISTERS = 65536,
  HAL_CUDA_LEAST_SHARED_BYTES = 64 * 1024,
  HAL_CUDA_LEAST_MEMORY = 256 * 1024 * 1024
};

typedef struct CUmod_st hal_cuda_module;

/* A plain value, valid until its module is unloaded. */
typedef struct hal_cuda_kernel {
  const char *name;
  struct CUfunc_st *function;
  int32_t max_threads; /* in a block, given the registers that it uses */
} hal_cuda_kernel;

typedef struct hal_cuda_shape {
  uint32_t grid[3], block[3]; /* each at least 1 */
  uint32_t shared_bytes;      /* dynamic */
} hal_cuda_shape;

/* The build turns NAME.cu into `const unsigned char cone_cuda_NAME_fatbin[]`. */
cone_status cone_hal_cuda_load(hal_device *device, const void *fatbin, hal_cuda_module **module,
                               cone_error *error);

/* Accepts NULL. */
void cone_hal_cuda_unload(hal_device *device, hal_cuda_module *module);

/* Finds an extern "C" kernel and loads its code now, so that launching it allocates nothing. It may
 * then be launched with up to `shared_bytes` of dynamic shared memory. `name` must be static. */
cone_status cone_hal_cuda_find(hal_device *device, hal_cuda_module *module, const char *name,
                               size_t shared_bytes, hal_cuda_kernel *kernel, cone_error *error);

/* Queues a kernel in the compute queue. Its one argument is a struct, taken by value; `parameters`
 * is copied before this returns. */
cone_status cone_hal_cuda_launch(hal_device *device, const hal_cuda_kernel *kernel,
                                 const hal_cuda_shape *shape, const void *parameters,
                                 cone_error *error);

/* Sets `size` bytes of device memory to `byte`, in the compute queue. */
cone_status cone_hal_cuda_fill(hal_device *device, void *memory, unsigned char byte, size_t size,
                               cone_error *error);

/* A one-dimensional shape for a kernel that loops over `items` in steps of the whole grid. Blocks
 * are whole warps. CONEBEAM_CUDA_THREADS (a block) and CONEBEAM_CUDA_BLOCKS (the most in a grid),
 * as they were when the device was opened, override the defaults within the device's limits. */
hal_cuda_shape cone_hal_cuda_strided_shape(const hal_device *device, const hal_cuda_kernel *kernel,
                                           int64_t items);

CONE_END_DECLARATIONS

#endif
