/* A stand-in for libnvidia-ml.so.1, which tells the free memory of the fake driver's devices. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/fake_cuda/fake_cuda.h"

enum { SUCCESS = 0, NOT_FOUND = 6, FREE = 1 };

CONE_API int nvmlInit_v2(void);
CONE_API int nvmlShutdown(void);
CONE_API int nvmlDeviceGetHandleByUUID(const char *uuid, void **device);
CONE_API int nvmlDeviceGetMemoryInfo(void *device, unsigned long long total_free_used[3]);

int nvmlInit_v2(void) {
  return SUCCESS;
}

int nvmlShutdown(void) {
  return SUCCESS;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, void **device) {
  static const char start[] = "GPU-..ababab-abab-abab-abab-ababababab";
  const size_t serial_end = strlen("GPU-..");
  if (strncmp(uuid, start, strlen("GPU-")) != 0 ||
      strncmp(uuid + serial_end, start + serial_end, strlen(start + serial_end)) != 0) {
    return NOT_FOUND;
  }
  *device = (void *)(intptr_t)strtol(uuid + strlen(start), NULL, 16);
  return SUCCESS;
}

int nvmlDeviceGetMemoryInfo(void *device, unsigned long long total_free_used[3]) {
  const int64_t bytes = fake_cuda_free_memory((int)(intptr_t)device);
  total_free_used[FREE] = (unsigned long long)bytes;
  return bytes < 0 ? NOT_FOUND : SUCCESS;
}
