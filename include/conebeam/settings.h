/* The choices that are fixed when an FDK filter is created.
 *
 * Start from cone_fdk_default_settings. The struct is a plain value that the filter copies, with
 * all that it points to. cone_fdk_create fails with CONE_INVALID_ARGUMENT if a value is out of
 * range.
 */
#ifndef CONEBEAM_SETTINGS_H
#define CONEBEAM_SETTINGS_H

#include <stddef.h>
#include <stdint.h>

#include "conebeam/cache.h"
#include "conebeam/corrections.h"
#include "conebeam/export.h"
#include "conebeam/host.h"
#include "conebeam/motion.h"

CONE_BEGIN_DECLARATIONS

typedef enum cone_hardware {
  /* Each stage on the GPU if it can be set up there, else on the CPU. A device that was named, in
   * the settings or by CUDA_DEVICE, must still exist and be suitable. */
  CONE_HARDWARE_AUTO = 0,
  CONE_HARDWARE_CPU = 1,
  CONE_HARDWARE_CUDA = 2,     /* any failure of the GPU is an error */
  CONE_HARDWARE_REFERENCE = 3 /* slow scalar code in double that defines the result */
} cone_hardware;

typedef enum cone_precision {
  CONE_PRECISION_MIXED = 0, /* a GPU may hold filtered views in binary16; sums are float32 */
  CONE_PRECISION_SINGLE = 1 /* float32 throughout, as the CPU always is */
} cone_precision;

typedef enum cone_window {
  CONE_WINDOW_RAM_LAK = 0,
  CONE_WINDOW_SHEPP_LOGAN = 1,
  CONE_WINDOW_COSINE = 2,
  CONE_WINDOW_HAMMING = 3,
  CONE_WINDOW_HANN = 4
} cone_window;

/* How a volume is made. Later releases may add methods, with the next numbers. */
typedef enum cone_method {
  CONE_METHOD_DIRECT = 0, /* FDK, with every view added to every voxel */
  /* Hierarchical where its conditions hold and it is faster, else direct. The choice follows from
   * the geometry, the grid and the settings, and not from the machine. */
  CONE_METHOD_AUTO = 1,
  /* FDK through a few coarse views for each block of voxels: as sharp, and faster for large jobs,
   * but with other noise. docs/hierarchical.md has its conditions; outside them, cone_fdk_create
   * fails with CONE_UNSUPPORTED. */
  CONE_METHOD_HIERARCHICAL = 2
} cone_method;

/* What an object that is wider than the detector is taken to be outside the field of view: uniform,
 * with an elliptic section. Its size follows from the last pixel of each row. X is the world's x
 * (or y, for an orbit about x), and Y is the third axis besides X and that of the orbit. */
typedef struct cone_padding_object {
  double attenuation; /* in 1/mm; 0 for no such object */
  double x, y;        /* its centre, from the rotation axis */
  double aspect;      /* the first axis of its section over the second; 0 stands for 1 */
  double angle;       /* of the first axis, in radians from X towards Y */
} cone_padding_object;

#define CONE_MAX_OBJECT_PADDING 3

typedef struct cone_fdk_settings {
  size_t struct_size; /* set by cone_fdk_default_settings */

  /* What is computed */
  const cone_corrections *corrections; /* default NULL: the projections are line integrals */
  cone_window window;                  /* of the ramp; default Ram-Lak */
  int32_t displaced_detector;          /* nonzero, the default: weight a half-fan scan as one */
  double cutoff;     /* where the window ends, as a share of the Nyquist frequency; default 1 */
  double axial_hann; /* cut-off of a Hann window along the rotation axis; default 0, none */
  double padding;    /* for truncated objects: the share of its width by which a row is extended at
                        each end; default 0 */
  double short_scan_gap; /* radians; a gap this large makes a short scan. Default 20 degrees */
  double water; /* attenuation of water in 1/mm. If positive, the volume is in Hounsfield units */
  int32_t mask_field_of_view; /* nonzero: voxels outside the field of view get no attenuation */

  /* Where and how */
  cone_hardware hardware;   /* default auto */
  int32_t device;           /* a CUDA index; default CONE_DEVICE_AUTO */
  cone_precision precision; /* default mixed */
  const char *kernel;       /* forces a backprojection kernel by name; default NULL, the fastest */

  /* How the job is divided. None of this changes the result by more than rounding. */
  int32_t streaming;   /* nonzero: frames can be pushed, so the volume must fit as one slab */
  int32_t whole_views; /* nonzero: a band costs as much to read as a view, so make few slabs */
  int64_t slab_slices; /* slices in a slab; default 0, chosen to suit the budgets */
  int64_t batch_views; /* most views in a batch; default 0, chosen to suit the device */

  /* What the filter may use */
  int32_t
      threads; /* for each of reading, computing and writing. 1 starts no thread at all. Default
                  0: the processors that this process may use. Fewer if host_memory needs that */
  int64_t host_memory;   /* bytes, besides the caller's images; default 0, half of what is free */
  int64_t device_memory; /* bytes; default 0, nine tenths of what is free */
  cone_allocator allocator;        /* host memory, but for pinned buffers, which the driver gives */
  cone_allocator device_allocator; /* called with the device's primary context current */

  cone_logger logger;
  cone_progress progress;

  /* Since 0.2.0 */
  /* Nonzero: weight the views as RTK does, also where that gives wrong values; docs/geometry.md
   * lists the differences. Default 0. */
  int32_t rtk_weights;
  cone_method method; /* default direct */
  /* Default NULL. The filter does not copy it, so it must outlive the filter. */
  cone_cache *cache;
  /* Default NULL: the object keeps still. Otherwise each voxel is followed as it moves. */
  const cone_motion *motion;
  /* Nonzero: a voxel that is larger than a pixel gets the mean over its box, and not the value at
   * its centre, which has the noise of a small voxel. Default 0. */
  int32_t average_voxels;
  /* Default zeros: `padding` mirrors each row. Otherwise rows go on as this object's would, for at
   * most `padding` of their width, which must then be up to CONE_MAX_OBJECT_PADDING. */
  cone_padding_object padding_object;
  /* Nonzero: also set up cone_fdk_transpose, which may take half of each budget. Default 0. */
  int32_t transposable;
} cone_fdk_settings;

/* Call cone_fdk_default_settings, which passes the size that the caller was compiled with. */
CONE_API void cone_fdk_default_settings_sized(cone_fdk_settings *settings, size_t size);

/* Thread-safe; cannot fail. */
static inline void cone_fdk_default_settings(cone_fdk_settings *settings) {
  cone_fdk_default_settings_sized(settings, sizeof *settings);
}

CONE_END_DECLARATIONS

#endif
