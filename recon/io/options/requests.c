/* From settings to the structs that the filter, the readers and the writers take. */
#include <math.h>

#include "conebeam/device.h"
#include "hal/base.h"
#include "recon/io/options/methods.h"

/* What `pad` auto stands for until the scan is prepared. */
#define UNFITTED_PADDING 0.5

static void imply(cone_setting *setting, double value) {
  setting->given = setting->count = 1;
  setting->value = value;
}

/* Two ways to ask for one volume then give one fingerprint. The text stays as it was given. */
static void spell_out(cone_options *options) {
  if (options->hann.value > 0) {
    imply(&options->window, CONE_WINDOW_HANN);
    imply(&options->cutoff, fmin(options->hann.value, 1));
    options->hann.value = 0;
  }
  if (options->range.given) {
    imply(&options->type, CONE_TYPE_UINT16);
  }
  options->paganin.given |= options->delta_beta.given || options->paganin_length.given;
  if (options->pad_object.given && !options->pad.given) {
    imply(&options->pad, CONE_MAX_OBJECT_PADDING);
  }
  options->metal.given |= options->metal_threshold.given;
  options->rings.given |= options->ring_window.given;
  if (options->dimension.given && !options->size.given) {
    options->size = options->dimension;
    options->size.text = NULL;
  }
  options->dimension.given = 0;
  if (options->method.value == CONE_TASK_FDK) {
    options->method.value = CONE_METHOD_DIRECT;
  }
  if (options->bp.value > CONE_BP_WEIGHTED) {
    options->bp.given = options->bp.count = 0;
  }
  /* What is backprojected from named files need be no scan: it may be a residual, or noise. */
  options->no_checks.given |= cone_options_task(options) == CONE_TASK_BACKPROJECT &&
                              options->path.given && !options->strict.given;
}

cone_status cone_options_take(const cone_options *given, cone_options **options,
                              cone_error *error) {
  *options = NULL;
  CONE_TRY(cone_options_check(given, error));
  CONE_TRY(cone_options_create(given, options, error));
  spell_out(*options);
  return CONE_OK;
}

void cone_options_pad(double length, const double object[5], cone_fdk_settings *settings) {
  settings->padding = length;
  settings->padding_object = (cone_padding_object){object[0], object[1], object[2], object[3],
                                                   object[4] * (CONE_PI / 180)};
}

cone_fdk_settings cone_options_filter(const cone_options *options) {
  cone_fdk_settings settings;
  cone_fdk_default_settings(&settings);
  settings.window = (cone_window)options->window.value;
  settings.cutoff = options->cutoff.value;
  settings.axial_hann = fmin(options->hannY.value, 1);
  cone_options_pad(options->pad.is_auto ? UNFITTED_PADDING : options->pad.value,
                   options->pad_object.values, &settings);
  if (options->short_gap.given) {
    settings.short_scan_gap = options->short_gap.value * (CONE_PI / 180);
  }
  settings.displaced_detector = !options->nodisplaced.given;
  settings.rtk_weights = options->rtk_weights.given;
  settings.average_voxels = options->average_voxels.given;
  settings.water = options->hounsfield.value;
  settings.mask_field_of_view = options->fov.given;
  if (cone_options_task(options) == CONE_TASK_FDK) {
    settings.method = (cone_method)options->method.value;
  }
  settings.hardware = (cone_hardware)options->hardware.value;
  settings.device = (int32_t)cone_item_or(&options->device, 0, CONE_DEVICE_AUTO);
  settings.precision = (cone_precision)options->precision.value;
  settings.kernel = options->kernel.text;
  settings.slab_slices = (int64_t)options->slab_slices.value;
  settings.threads = (int32_t)options->threads.value;
  settings.host_memory = (int64_t)options->memory.value;
  settings.device_memory = (int64_t)options->device_memory.value;
  return settings;
}

cone_io_file_pattern cone_options_pattern(const cone_options *options) {
  return (cone_io_file_pattern){options->regexp.text, options->submatch.given,
                                (int64_t)options->submatch.value, options->nsort.given,
                                options->raw_size.given};
}

cone_io_reading cone_options_reading(const cone_options *options) {
  static const cone_pixel_type types[] = {CONE_UINT8, CONE_UINT16,  CONE_INT16,  CONE_UINT32,
                                          CONE_INT32, CONE_FLOAT32, CONE_FLOAT64};
  const double *size = options->raw_size.values;
  return (cone_io_reading){.channel = (cone_io_channel)options->channel.value,
                           .raw_size = {(int64_t)size[0], (int64_t)size[1]},
                           .raw_type = types[(int)options->raw_type.value],
                           .raw_header = (int64_t)options->raw_header.value,
                           .raw_big_endian = options->raw_big_endian.given};
}

cone_io_output cone_options_output(const cone_options *options, const cone_grid *grid) {
  static const cone_pixel_type types[] = {[CONE_TYPE_FLOAT32] = CONE_FLOAT32,
                                          [CONE_TYPE_UINT16] = CONE_UINT16,
                                          [CONE_TYPE_INT16] = CONE_INT16};
  const cone_task task = cone_options_task(options);
  return (cone_io_output){.path = options->output.text,
                          .format = options->format.text,
                          .grid = *grid,
                          .type = types[(int)options->type.value],
                          .range = {options->range.values[0], options->range.values[1]},
                          .hounsfield = options->hounsfield.given && task != CONE_TASK_PROJECT,
                          .unit = task == CONE_TASK_PROJECT       ? "1"
                                  : task == CONE_TASK_BACKPROJECT ? "arbitrary"
                                                                  : NULL,
                          .patient_position =
                              (cone_io_patient_position)options->patient_position.value,
                          .memory = (int64_t)options->memory.value};
}
