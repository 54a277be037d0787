#include "recon/engine/floats.h"

#include <string.h>

#include "hal/base.h"
#include "recon/base/image.h"

/* The engine's buffers have room for float32. */
static cone_status read_as_floats(void *user, const cone_region *region, void *pixels,
                                  cone_error *error) {
  const cone_source *source = user;
  CONE_TRY(source->read(source->user, region, pixels, error));
  for (int64_t k = region->size[0] * region->size[1] - 1; k >= 0; --k) {
    uint16_t value = 0;
    memcpy(&value, (const uint16_t *)pixels + k, sizeof value);
    ((float *)pixels)[k] = value;
  }
  return CONE_OK;
}

cone_source cone_source_of_floats(const cone_source *given) {
  cone_source source = *given;
  if (given->type == CONE_UINT16) {
    source.type = CONE_FLOAT32;
    source.read = read_as_floats;
    source.user = (void *)given;
  }
  return source;
}

/* Sets *direct to the image if the device can use it where it is. */
static cone_status place(const hal_device *device, const char *owner, const cone_image *image,
                         const char *name, const cone_image **direct, cone_error *error) {
  const int usable = device->backend->memory == image->memory;
  *direct = usable && image->type == CONE_FLOAT32 ? image : NULL;
  if (image->memory == CONE_MEMORY_HOST || *direct) {
    return CONE_OK;
  }
  return usable ? cone_error_set(error, CONE_UNSUPPORTED,
                                 "%s: in device memory, the type must be float32", name)
                : cone_error_set(error, CONE_UNSUPPORTED,
                                 "%s: in device memory, but the %s runs on the CPU", name, owner);
}

cone_status cone_place_floats(const cone_pipeline *pipeline, const char *owner,
                              const cone_image *from, const cone_image *to, cone_input *input,
                              cone_output *output, cone_error *error) {
  if (cone_images_overlap(from, to)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "the volume shares memory with the projections");
  }
  const hal_device *device = pipeline->plan.devices[CONE_VOLUME_STAGE];
  input->source = cone_image_source(from);
  output->sink = cone_image_sink(to);
  CONE_TRY(place(device, owner, from, "the input", &input->image, error));
  return place(device, owner, to, "the output", &output->image, error);
}
