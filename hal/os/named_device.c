#include <ctype.h>
#include <stdlib.h>

#include "hal/hal.h"

cone_status cone_hal_named_device(int32_t index, int32_t *named, cone_error *error) {
  *named = index;
  if (index < CONE_DEVICE_AUTO) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "%d is not a device index", index);
  }
  const char *text = getenv("CUDA_DEVICE");
  if (index != CONE_DEVICE_AUTO || !text || !*text) {
    return CONE_OK;
  }
  char *end = NULL;
  const long long value = strtoll(text, &end, 10);
  if (!isdigit((unsigned char)*text) || *end || value > INT32_MAX) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "CUDA_DEVICE is \"%.40s\", which is not a device index", text);
  }
  *named = (int32_t)value;
  return CONE_OK;
}
