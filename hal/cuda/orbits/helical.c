/* The helical stage's buffers and its launches. */
#include <float.h>
#include <string.h>

#include "hal/base.h"
#include "hal/cuda/driver/launch.h"
#include "hal/cuda/orbits/choice.h"
#include "hal/cuda/orbits/kernels.h"
#include "hal/cuda/orbits/stages.h"
#include "hal/os/memory.h"

extern const unsigned char cone_cuda_orbits_fatbin[];

/* The most that a weight in binary16 comes to. The sums of cells times that stay in its range. */
#define GREATEST_WEIGHT 4096

/* Rows are an odd number of half cache lines long, so that the next lies in other banks. */
enum { HALF_LINE_BYTES = 64 };

struct hal_helical {
  hal_device *device;
  const hal_cuda_helical_kernel *variant;
  double nearest; /* depth of a voxel */
  hal_cuda_module *module;
  hal_cuda_kernel peak, pack, add;
  hal_cuda_layers packed;
  hal_helical_batch batch;
  hal_cuda_helical_parameters job;
};

static int is_half(const hal_cuda_helical_kernel *kernel) {
  return kernel->precision == CONE_PRECISION_MIXED;
}

static int64_t element_bytes(const hal_cuda_helical_kernel *kernel) {
  return is_half(kernel) ? 4 * sizeof(uint16_t) : sizeof(float);
}

static int64_t row_bytes(const hal_cuda_helical_kernel *kernel, int32_t columns) {
  const int64_t bytes = (columns + 2 * kernel->margin) * element_bytes(kernel);
  return (cone_divide_up(bytes, HALF_LINE_BYTES) | 1) * HALF_LINE_BYTES;
}

static int64_t packed_bytes(const hal_cuda_helical_kernel *kernel, const hal_helical_setup *setup) {
  return row_bytes(kernel, setup->views.columns) * cone_hal_cuda_layer_rows(setup->views.max_rows) *
         setup->max_layers;
}

static int64_t peaks_bytes(int32_t layers) {
  return (1 + layers) * (int64_t)sizeof(float);
}

static int64_t stations_bytes(const hal_helical_setup *setup) {
  return setup->helix.station_count * (int64_t)sizeof(hal_helix_station);
}

static hal_needs helical_needs(const hal_device *device, const hal_helical_setup *setup,
                               const hal_advice *advice) {
  (void)device;
  return (hal_needs){sizeof(hal_helical),
                     packed_bytes(cone_hal_cuda_helical_kernel(advice), setup) +
                         stations_bytes(setup) + peaks_bytes(setup->max_layers)};
}

static void destroy_helical(hal_helical *self) {
  if (self) {
    hal_device *device = self->device;
    device->backend->release(device, HAL_DEVICE, (void *)self->job.helix.stations);
    device->backend->release(device, HAL_DEVICE, self->packed.peak);
    device->backend->release(device, HAL_DEVICE, self->packed.data);
    cone_hal_cuda_unload(device, self->module);
    cone_hal_release(&device->options.allocator, self);
  }
}

static cone_status fill_buffers(hal_helical *self, const hal_helical_setup *setup,
                                cone_error *error) {
  hal_device *device = self->device;
  const hal_backend *backend = device->backend;
  void *peak = NULL, *stations = NULL;
  self->packed.columns = setup->views.columns;
  self->packed.margin = self->variant->margin;
  self->packed.pitch =
      (int32_t)(row_bytes(self->variant, setup->views.columns) / element_bytes(self->variant));
  CONE_TRY(backend->allocate(device, HAL_DEVICE, (size_t)packed_bytes(self->variant, setup),
                             &self->packed.data, error));
  if (is_half(self->variant)) {
    CONE_TRY(backend->allocate(device, HAL_DEVICE, (size_t)peaks_bytes(setup->max_layers), &peak,
                               error));
    self->packed.peak = peak;
    self->packed.peaks = self->packed.peak + 1;
  }
  const size_t bytes = (size_t)stations_bytes(setup);
  CONE_TRY(backend->allocate(device, HAL_DEVICE, bytes, &stations, error));
  self->job.helix = setup->helix;
  self->job.helix.stations = stations;
  CONE_TRY(backend->copy(device, HAL_COMPUTE, HAL_TO_DEVICE, stations, setup->helix.stations, bytes,
                         error));
  return backend->drain(device, error);
}

static cone_status prepare(hal_helical *self, const hal_helical_setup *setup, cone_error *error) {
  hal_device *device = self->device;
  CONE_TRY(cone_hal_cuda_load(device, cone_cuda_orbits_fatbin, &self->module, error));
  CONE_TRY(cone_hal_cuda_find(device, self->module, "cone_helical_peak", 0, &self->peak, error));
  CONE_TRY(cone_hal_cuda_find(device, self->module, "cone_helical_pack", 0, &self->pack, error));
  CONE_TRY(cone_hal_cuda_find(device, self->module, self->variant->function,
                              self->variant->shared_bytes, &self->add, error));
  return fill_buffers(self, setup, error);
}

static cone_status create_helical(hal_device *device, const hal_helical_setup *setup,
                                  const hal_advice *advice, hal_helical **stage,
                                  cone_error *error) {
  hal_helical *made = cone_hal_allocate_zeros(&device->options.allocator, sizeof *made, error);
  *stage = NULL;
  if (!made) {
    return CONE_OUT_OF_MEMORY;
  }
  made->device = device;
  made->variant = cone_hal_cuda_helical_kernel(advice);
  made->nearest = cone_hal_cuda_nearest_depth(&setup->views);
  const cone_status status = prepare(made, setup, error);
  if (status != CONE_OK) {
    destroy_helical(made);
    return status;
  }
  *stage = made;
  return CONE_OK;
}

/* The ramp's greatest factor times a power of two, so that a whole share is not rounded. A Hilbert
 * layer's weight also has the depth in it, which is under 2 where it matters. */
static float weight_unit(const hal_helical_batch *batch, double nearest) {
  double factors[2] = {FLT_EPSILON, 0};
  for (int32_t k = 0; k < batch->layer_count; ++k) {
    double *factor = &factors[batch->layers[k].is_hilbert];
    *factor = fmax(*factor, batch->layers[k].factor);
  }
  const double least = fmax(factors[0], 2 * factors[1]) / (GREATEST_WEIGHT * nearest * nearest);
  return (float)(factors[0] * exp2(ceil(log2(least / factors[0]))));
}

static cone_status load_batch(hal_helical *self, const hal_helical_batch *batch,
                              cone_error *error) {
  self->batch = *batch;
  self->packed.rows = batch->rows;
  const hal_cuda_pack_layers_parameters job = {self->packed, batch->plain, batch->view_count};
  const hal_cuda_shape shape = {
      .grid = {cone_divide_up(self->packed.pitch, HAL_CUDA_ORBIT_THREADS),
               cone_divide_up(cone_hal_cuda_layer_rows(batch->rows.count), HAL_CUDA_PACKED_ROWS),
               batch->layer_count},
      .block = {HAL_CUDA_ORBIT_THREADS, 1, 1}};
  if (self->packed.peak) {
    self->job.unit = weight_unit(batch, self->nearest);
    CONE_TRY(cone_hal_cuda_fill(self->device, self->packed.peak, 0,
                                (size_t)peaks_bytes(batch->layer_count), error));
    CONE_TRY(cone_hal_cuda_launch(self->device, &self->peak, &shape, &job, error));
  }
  return cone_hal_cuda_launch(self->device, &self->pack, &shape, &job, error);
}

static cone_status backproject_batch(hal_helical *self, const hal_batch *batch,
                                     const hal_slab *slab, cone_error *error) {
  hal_cuda_helical_parameters *job = &self->job;
  const int32_t slices = self->variant->slices, layers = self->batch.layer_count;
  const int64_t across = cone_divide_up(slab->size[0], HAL_CUDA_HELICAL_SIDE);
  job->packed = self->packed;
  job->views = batch->views;
  job->slab = *slab;
  job->strips = (int32_t)cone_divide_up(across, HAL_CUDA_HELICAL_STRIP);
  const hal_cuda_shape shape = {
      .grid = {cone_min(across, HAL_CUDA_HELICAL_STRIP),
               cone_divide_up(slab->size[1], HAL_CUDA_HELICAL_SIDE),
               job->strips *
                   cone_divide_up(slab->slices.first % slices + slab->slices.count, slices)},
      .block = {HAL_CUDA_ORBIT_THREADS, 1, 1},
      .shared_bytes = self->variant->shared_bytes};
  const int64_t layer_bytes =
      row_bytes(self->variant, self->packed.columns) * cone_hal_cuda_layer_rows(batch->rows.count);
  for (int32_t first = 0; first < layers; first += HAL_CUDA_HELICAL_LAYERS) {
    job->layer_count = (int32_t)cone_min(layers - first, HAL_CUDA_HELICAL_LAYERS);
    memcpy(job->layers, self->batch.layers + first, (size_t)job->layer_count * sizeof *job->layers);
    job->packed.data = (char *)self->packed.data + first * layer_bytes;
    job->packed.peaks = self->packed.peaks ? self->packed.peaks + first : NULL;
    CONE_TRY(cone_hal_cuda_launch(self->device, &self->add, &shape, job, error));
    job->slab.overwrite = 0;
  }
  return CONE_OK;
}

const hal_helical_stage cone_hal_cuda_helical = {.advise = cone_hal_cuda_advise_helical,
                                                 .needs = helical_needs,
                                                 .create = create_helical,
                                                 .destroy = destroy_helical,
                                                 .load = load_batch,
                                                 .run = backproject_batch};
