#include "recon/fdk/settings.h"

#include <math.h>

#include "conebeam/device.h"
#include "conebeam/image.h"
#include "hal/base.h"
#include "hal/hal.h"
#include "hal/os/memory.h"
#include "hal/os/system.h"
#include "recon/base/log.h"
#include "recon/fdk/ramp.h"
#include "recon/geometry/acquisition.h"

#define LEAST_WATER 1e-9
#define GREATEST_PADDING 1e6

enum { MOST_THREADS = 1024 };

static const cone_fdk_settings defaults = {.struct_size = sizeof defaults,
                                           .displaced_detector = 1,
                                           .cutoff = 1,
                                           .short_scan_gap = CONE_DEFAULT_SHORT_SCAN_GAP,
                                           .device = CONE_DEVICE_AUTO};

void cone_fdk_default_settings_sized(cone_fdk_settings *settings, size_t size) {
  if (settings && size >= sizeof size) {
    cone_hal_copy_out(settings, size, &defaults, sizeof defaults);
    settings->struct_size = size;
  }
}

static cone_status check(const cone_fdk_settings *s, cone_error *error) {
  const cone_padding_object *object = &s->padding_object;
  const double place = object->x + object->y + object->angle;

  const struct {
    const char *name;
    double value;
    int valid;
    const char *rule;
  } rules[] = {
      {"window", s->window, cone_window_name(s->window) != NULL, "a cone_window"},
      {"cut-off", s->cutoff, s->cutoff > 0, "positive"},
      {"axial Hann cut-off", s->axial_hann, s->axial_hann >= 0, "0 or positive"},
      {"padding", s->padding, s->padding >= 0 && s->padding <= GREATEST_PADDING, "0 to 1e6"},
      {"attenuation of the padding's object", object->attenuation,
       object->attenuation >= 0 && object->attenuation <= GREATEST_PADDING, "0 to 1e6"},
      {"aspect of the padding's object", object->aspect,
       object->aspect == 0 || fabs(log10(object->aspect)) <= 2, "0.01 to 100"},
      {"centre or angle of the padding's object", place, isfinite(place), "finite"},
      {"padding of an object", s->padding,
       object->attenuation == 0 || s->padding <= CONE_MAX_OBJECT_PADDING, "0 to 3"},
      {"short-scan gap", s->short_scan_gap, s->short_scan_gap >= 0, "0 or positive"},
      {"attenuation of water", s->water,
       s->water == 0 || (s->water >= LEAST_WATER && isfinite(s->water)), "0, or 1e-9 and more"},
      {"hardware", s->hardware, (unsigned)s->hardware <= CONE_HARDWARE_REFERENCE,
       "a cone_hardware"},
      {"device", s->device, s->device >= CONE_DEVICE_AUTO, "an index from 0"},
      {"precision", s->precision, (unsigned)s->precision <= CONE_PRECISION_SINGLE,
       "a cone_precision"},
      {"method", s->method, (unsigned)s->method <= CONE_METHOD_HIERARCHICAL, "a cone_method"},
      {"number of slices in a slab", (double)s->slab_slices, s->slab_slices >= 0, "0 or positive"},
      {"number of views in a batch", (double)s->batch_views, s->batch_views >= 0, "0 or positive"},
      {"number of threads", s->threads, s->threads >= 0 && s->threads <= MOST_THREADS, "0 to 1024"},
      {"host memory budget", (double)s->host_memory, s->host_memory >= 0, "0 or positive"},
      {"device memory budget", (double)s->device_memory, s->device_memory >= 0, "0 or positive"}};

  for (size_t k = 0; k < sizeof rules / sizeof *rules; ++k) {
    if (!rules[k].valid) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT, "the %s is %g; it must be %s",
                            rules[k].name, rules[k].value, rules[k].rule);
    }
  }
  if (!s->allocator.allocate != !s->allocator.release ||
      !s->device_allocator.allocate != !s->device_allocator.release) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "an allocator needs both `allocate` and `release`");
  }
  return CONE_OK;
}

cone_status cone_settings_take(const cone_fdk_settings *given, cone_fdk_settings *settings,
                               cone_error *error) {
  *settings = defaults;
  CONE_TRY(cone_hal_copy_in(settings, sizeof *settings, given ? given : &defaults,
                            CONE_SIZE_THROUGH(cone_fdk_settings, progress), "cone_fdk_settings",
                            error));
  CONE_TRY(check(settings, error));
  if (!settings->threads) {
    settings->threads = (int32_t)cone_min(cone_hal_processors(), MOST_THREADS);
  }
  return CONE_OK;
}

void cone_log_fallback(const cone_logger *logger, const char *fallback, int opened_gpu) {
  if (opened_gpu || cone_hal_backend(CONE_HARDWARE_CUDA)->devices->is_present()) {
    cone_warn(logger, "cpu-fallback", "%s", fallback);
  } else {
    cone_log(logger, CONE_LOG_INFO, "%s", fallback);
  }
}
