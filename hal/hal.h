/* The one seam between reconstruction and hardware. A back end is a constant table of device
 * functions, which points to one small constant table for each stage.
 *
 * A device is opened by index and keeps it. Every function makes that device current for itself and
 * restores the caller's context, so any thread may call it. The transfer and fence functions are
 * called from several threads at once. Only `open`, `allocate` and the stages' `create` functions
 * may allocate, and one that fails leaves nothing behind. Work is queued and may return before it
 * is done; the CPU back end simply does it at once.
 */
#ifndef HAL_HAL_H
#define HAL_HAL_H

#include <stddef.h>
#include <stdint.h>

#include "conebeam/cache.h"
#include "conebeam/device.h"
#include "conebeam/export.h"
#include "conebeam/host.h"
#include "conebeam/status.h"
#include "hal/helix.h"
#include "hal/hierarchy.h"
#include "hal/project.h"
#include "hal/resample.h"
#include "hal/vector.h"
#include "hal/work.h"

CONE_BEGIN_DECLARATIONS

typedef struct hal_backend hal_backend;
typedef struct hal_fence hal_fence; /* a point in a queue */
typedef struct hal_filter hal_filter;
typedef struct hal_backprojector hal_backprojector;
typedef struct hal_hierarchical hal_hierarchical;
typedef struct hal_projector hal_projector;
typedef struct hal_vector hal_vector;
typedef struct hal_transposer hal_transposer;
struct hal_transposition;
typedef struct hal_resampler hal_resampler;
typedef struct hal_helical hal_helical;

typedef struct hal_options {
  int32_t index;            /* of a CUDA device, or CONE_DEVICE_AUTO for the best one that works */
  int32_t threads;          /* at least 1 */
  cone_allocator allocator; /* for all host memory but pinned buffers; see memory.h */
  cone_allocator device_allocator;
  const int *cancelled; /* NULL, or a flag for cone_hal_cancelled; long host loops poll it */
  cone_cache *cache;    /* NULL, or where `close` may leave the device for a later `open` */
} hal_options;

/* The first member of each back end's own device struct. */
typedef struct hal_device {
  const hal_backend *backend;
  hal_options options;
  cone_device_info info; /* CUDA only, with free_memory as it was at open */
} hal_device;

/* Queues run alongside each other. Both stages work in the compute queue. */
typedef enum hal_queue { HAL_UPLOAD, HAL_COMPUTE, HAL_DOWNLOAD, HAL_QUEUE_COUNT } hal_queue;

typedef enum hal_space {
  HAL_DEVICE, /* the device's own memory, aligned to 256 bytes on a GPU and 64 on the CPU */
  HAL_STAGING /* host memory that the device can copy from and to without blocking */
} hal_space;

typedef enum hal_direction { HAL_TO_DEVICE, HAL_TO_HOST, HAL_ON_DEVICE } hal_direction;

/* Corrects, weights and ramp-filters views. */
typedef struct hal_filter_stage {
  /* Looks at no pointer of the setup. */
  hal_needs (*needs)(const hal_device *device, const hal_filter_setup *setup);
  cone_status (*create)(hal_device *device, const hal_filter_setup *setup, hal_filter **filter,
                        cone_error *error);
  void (*destroy)(hal_filter *filter); /* accepts NULL */
  /* Filters a batch into `backprojector`, which is on the same device. If that is NULL, it goes to
   * `plain` instead: packed float32, indexed (column, row of the band, view). */
  cone_status (*run)(hal_filter *filter, const hal_batch *batch, const hal_raw *raw,
                     hal_backprojector *backprojector, float *plain, cone_error *error);
} hal_filter_stage;

/* Holds a filtered batch and adds it to slabs. `advise` and `needs` are pure host functions. */
typedef struct hal_backproject_stage {
  /* Fails with CONE_UNSUPPORTED if a forced kernel is unknown or cannot do the job. */
  cone_status (*advise)(const hal_device *device, const hal_backprojector_setup *setup,
                        hal_advice *advice, cone_error *error);
  hal_needs (*needs)(const hal_device *device, const hal_backprojector_setup *setup,
                     const hal_advice *advice);
  cone_status (*create)(hal_device *device, const hal_backprojector_setup *setup,
                        const hal_advice *advice, hal_backprojector **backprojector,
                        cone_error *error);
  void (*destroy)(hal_backprojector *backprojector); /* accepts NULL */
  /* Takes a batch that another back end filtered. */
  cone_status (*load)(hal_backprojector *backprojector, const hal_batch *batch, const float *plain,
                      cone_error *error);
  /* Adds the batch that it holds to the slab. A batch may be added to several slabs in turn. */
  cone_status (*run)(hal_backprojector *backprojector, const hal_batch *batch, const hal_slab *slab,
                     cone_error *error);
  /* Sets the voxels outside `field` to the slab's background; all of them if `field` is NULL. */
  cone_status (*mask)(hal_backprojector *backprojector, const hal_field *field,
                      const hal_slab *slab, cone_error *error);
} hal_backproject_stage;

/* Backprojects by the method of hierarchy.h. `advise` and `needs` are pure host functions. */
typedef struct hal_hierarchical_stage {
  /* Fails with CONE_UNSUPPORTED if a forced kernel or the precision is not to be had. */
  cone_status (*advise)(const hal_device *device, const hal_hierarchical_setup *setup,
                        hal_advice *advice, cone_error *error);
  hal_needs (*needs)(const hal_device *device, const hal_hierarchical_setup *setup);
  cone_status (*create)(hal_device *device, const hal_hierarchical_setup *setup,
                        hal_hierarchical **stage, cone_error *error);
  void (*destroy)(hal_hierarchical *stage); /* accepts NULL */
  /* Takes a batch, which is in the device's memory. */
  cone_status (*rectify)(hal_hierarchical *stage, const hal_filtered_batch *batch,
                         cone_error *error);
  /* Adds the batch that it holds to the slab. A batch may be added to several slabs in turn. */
  cone_status (*run)(hal_hierarchical *stage, const hal_slab *slab, cone_error *error);
} hal_hierarchical_stage;

/* Applies one operator of project.h. `advise` and `needs` are pure host functions. */
typedef struct hal_project_stage {
  /* For A, the advice's slices are views and its views are planes of the volume. Fails with
   * CONE_UNSUPPORTED if a forced kernel is unknown. */
  cone_status (*advise)(const hal_device *device, const hal_projector_setup *setup,
                        hal_advice *advice, cone_error *error);
  hal_needs (*needs)(const hal_device *device, const hal_projector_setup *setup);
  cone_status (*create)(hal_device *device, const hal_projector_setup *setup,
                        hal_projector **projector, cone_error *error);
  void (*destroy)(hal_projector *projector); /* accepts NULL */
  /* Takes the input block. For A, the job has no rays or pixels yet. */
  cone_status (*load)(hal_projector *projector, const hal_projection *job, cone_error *error);
  /* Applies the operator to the block that it took, for any number of output blocks in turn. */
  cone_status (*run)(hal_projector *projector, const hal_projection *job, cone_error *error);
} hal_project_stage;

/* Takes the steps of vector.h, for the solvers. */
typedef struct hal_vector_stage {
  hal_needs (*needs)(void);
  cone_status (*create)(hal_device *device, hal_vector **stage, cone_error *error);
  void (*destroy)(hal_vector *stage); /* accepts NULL */
  /* Unlike other stages it returns when the step is done. `sums` may be NULL. */
  cone_status (*run)(hal_vector *stage, const hal_step *step, hal_terms *sums, cone_error *error);
} hal_vector_stage;

/* Takes the steps of transpose.h, one in each call. */
typedef struct hal_transpose_stage {
  cone_status (*create)(hal_device *device, hal_transposer **stage, cone_error *error);
  void (*destroy)(hal_transposer *stage); /* accepts NULL */
  cone_status (*run)(hal_transposer *stage, const struct hal_transposition *job, cone_error *error);
} hal_transpose_stage;

/* Corrects views and resamples them, as resample.h describes. `needs` is a pure host function. */
typedef struct hal_resample_stage {
  hal_needs (*needs)(const hal_device *device, const hal_resampler_setup *setup);
  cone_status (*create)(hal_device *device, const hal_resampler_setup *setup,
                        hal_resampler **resampler, cone_error *error);
  void (*destroy)(hal_resampler *resampler); /* accepts NULL */
  /* Sets *resampled to its own buffer: packed float32, indexed (column, row of work->rows, view).
   */
  cone_status (*run)(hal_resampler *resampler, const hal_batch *batch, const hal_raw *raw,
                     const hal_resampling *work, const float **resampled, cone_error *error);
} hal_resample_stage;

/* Backprojects by the weights of helix.h. `advise` and `needs` are pure host functions. */
typedef struct hal_helical_stage {
  /* Fails with CONE_UNSUPPORTED if a forced kernel is unknown or cannot do the job. */
  cone_status (*advise)(const hal_device *device, const hal_helical_setup *setup,
                        hal_advice *advice, cone_error *error);
  hal_needs (*needs)(const hal_device *device, const hal_helical_setup *setup,
                     const hal_advice *advice);
  cone_status (*create)(hal_device *device, const hal_helical_setup *setup,
                        const hal_advice *advice, hal_helical **stage, cone_error *error);
  void (*destroy)(hal_helical *stage); /* accepts NULL */
  /* Takes a batch, which is in the device's memory. */
  cone_status (*load)(hal_helical *stage, const hal_helical_batch *batch, cone_error *error);
  /* Adds the batch that it holds to the slab. A batch may be added to several slabs in turn. */
  cone_status (*run)(hal_helical *stage, const hal_batch *batch, const hal_slab *slab,
                     cone_error *error);
} hal_helical_stage;

/* Lists a back end's devices without opening one, as the functions of conebeam/device.h do. */
typedef struct hal_device_list {
  cone_status (*count)(int32_t *count, cone_error *error);
  cone_status (*describe)(int32_t index, cone_device_info *info, cone_error *error);
  cone_status (*check)(int32_t index, int32_t *chosen, cone_error *error);
  int (*is_present)(void); /* whether the machine has such a device, usable or not */
} hal_device_list;

/* The device table. */
struct hal_backend {
  cone_hardware hardware;
  cone_memory memory;             /* what kind of image its device memory is */
  const hal_device_list *devices; /* NULL for the CPU */

  cone_status (*open)(const hal_options *options, hal_device **device, cone_error *error);
  void (*close)(hal_device *device);

  cone_status (*allocate)(hal_device *device, hal_space space, size_t size, void **memory,
                          cone_error *error);
  void (*release)(hal_device *device, hal_space space, void *memory); /* accepts NULL */

  /* The host side must stay untouched until the queue has passed this copy. Only set-up copies from
   * memory that is not staging. */
  cone_status (*copy)(hal_device *device, hal_queue queue, hal_direction direction, void *to,
                      const void *from, size_t size, cone_error *error);

  /* Checks that these bytes of the caller's are in this device's memory, and makes every queue wait
   * for the work now in the caller's `stream`. */
  cone_status (*adopt)(hal_device *device, const void *memory, size_t size, void *stream,
                       cone_error *error);

  /* A fence that was never recorded counts as passed. */
  cone_status (*fence_create)(hal_device *device, hal_fence **fence, cone_error *error);
  void (*fence_destroy)(hal_device *device, hal_fence *fence); /* accepts NULL */
  cone_status (*record)(hal_device *device, hal_queue queue, hal_fence *fence, cone_error *error);
  /* Holds back the queue's later work until the fence's latest record has passed. */
  cone_status (*hold)(hal_device *device, hal_queue queue, hal_fence *fence, cone_error *error);
  /* Puts the calling thread to sleep until then. */
  cone_status (*wait)(hal_device *device, hal_fence *fence, cone_error *error);
  /* The time between two fences that have both been recorded and have passed. */
  cone_status (*elapsed)(hal_device *device, hal_fence *from, hal_fence *to, double *seconds,
                         cone_error *error);
  /* Waits for all queues, even if one has failed. */
  cone_status (*drain)(hal_device *device, cone_error *error);

  const hal_filter_stage *filter;
  const hal_backproject_stage *backproject;
  const hal_hierarchical_stage *hierarchical;
  const hal_project_stage *project;
  const hal_vector_stage *vector;
  const hal_transpose_stage *transpose;
  const hal_resample_stage *resample;
  const hal_helical_stage *helical;
};

extern const hal_backend cone_hal_cpu;
extern const hal_backend cone_hal_cuda; /* in a build without CUDA, its `open` says so */

/* The back end for CONE_HARDWARE_CPU or CONE_HARDWARE_CUDA, and NULL for any other value. */
const hal_backend *cone_hal_backend(cone_hardware hardware);

/* The device that the user named: `index` unless that is CONE_DEVICE_AUTO, else the one in the
 * environment variable CUDA_DEVICE, else CONE_DEVICE_AUTO. Fails if the variable is no index. */
cone_status cone_hal_named_device(int32_t index, int32_t *named, cone_error *error);

static inline int cone_hal_cancelled(const hal_device *device) {
  return device->options.cancelled && __atomic_load_n(device->options.cancelled, __ATOMIC_RELAXED);
}

CONE_END_DECLARATIONS

#endif
