#include "hal/cuda/driver/nvml.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

/* NVIDIA's nvml.h is not part of every toolkit. These calls return 0 on success. */
typedef struct nvml_memory {
  unsigned long long total, free, used;
} nvml_memory;

typedef struct nvml {
  int (*start)(void);
  int (*stop)(void);
  int (*find)(const char *uuid, void **device);
  int (*memory)(void *device, nvml_memory *memory);
} nvml;

static int find_symbol(void *library, const char *name, void *function) {
  void *address = dlsym(library, name);
  memcpy(function, &address, sizeof address);
  return address != NULL;
}

static int64_t ask(const nvml *calls, const char *prefix, const CUuuid *uuid) {
  const unsigned char *b = (const unsigned char *)uuid->bytes;
  char name[48];
  (void)snprintf(name, sizeof name,
                 "%s-%02x%02x%02x%02x-%02x%02x-%02x%02x-%02x%02x-%02x%02x%02x%02x%02x%02x", prefix,
                 b[0], b[1], b[2], b[3], b[4], b[5], b[6], b[7], b[8], b[9], b[10], b[11], b[12],
                 b[13], b[14], b[15]);
  void *device = NULL;
  nvml_memory memory;
  return calls->find(name, &device) || calls->memory(device, &memory) ? -1 : (int64_t)memory.free;
}

int64_t cone_hal_cuda_free_memory(const CUuuid *uuid) {
  void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  nvml calls;
  int64_t bytes = -1;
  /* NVML counts starts and stops, so a host's own use of it goes on. */
  if (library && find_symbol(library, "nvmlInit_v2", &calls.start) &&
      find_symbol(library, "nvmlShutdown", &calls.stop) &&
      find_symbol(library, "nvmlDeviceGetHandleByUUID", &calls.find) &&
      find_symbol(library, "nvmlDeviceGetMemoryInfo", &calls.memory) && !calls.start()) {
    bytes = ask(&calls, "GPU", uuid);
    bytes = bytes < 0 ? ask(&calls, "MIG", uuid) : bytes;
    calls.stop();
  }
  if (library) {
    dlclose(library);
  }
  (void)dlerror(); /* so that the host does not find our error */
  return bytes;
}
