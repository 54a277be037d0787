#include "hal/cuda/driver/driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "hal/base.h"

/* A driver runs the code of any toolkit of its own major version or an earlier one. */
enum { VERSION_MAJOR = 1000, VERSION_MINOR = 10, LEAST_MAJOR = CUDA_VERSION / VERSION_MAJOR };

/* The library's only global state, written once. The driver is never unloaded: its threads and the
 * host's own use of it outlive any filter. */
static pthread_once_t load_once = PTHREAD_ONCE_INIT;
static hal_cuda_driver entry_points;
static char load_failure[256];
static const char *missing_symbol;

#define QUOTE(text) #text
#define SYMBOL(name) {QUOTE(name), offsetof(hal_cuda_driver, name)},

static void load(void) {
  static const struct {
    const char *name;
    size_t offset;
  } symbols[] = {HAL_CUDA_FUNCTIONS(SYMBOL)};

  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library) {
    (void)snprintf(load_failure, sizeof load_failure, "%s", dlerror());
    return;
  }
  for (size_t k = 0; k < sizeof symbols / sizeof *symbols; ++k) {
    void *address = dlsym(library, symbols[k].name);
    memcpy((char *)&entry_points + symbols[k].offset, &address, sizeof address);
    if (!address) {
      missing_symbol = symbols[k].name;
      (void)dlerror(); /* so that the host does not find our error */
    }
  }
}

/* A version says more to a user than a missing symbol, so it is looked at first. */
static cone_status check_age(cone_error *error) {
  int version = 0;
  if (entry_points.cuDriverGetVersion &&
      entry_points.cuDriverGetVersion(&version) == CUDA_SUCCESS &&
      version / VERSION_MAJOR < LEAST_MAJOR) {
    return cone_error_set(error, CONE_NO_DEVICE,
                          "the CUDA driver is too old: it supports CUDA %d.%d, and %d.0 is needed",
                          version / VERSION_MAJOR, version % VERSION_MAJOR / VERSION_MINOR,
                          LEAST_MAJOR);
  }
  if (missing_symbol) {
    return cone_error_set(error, CONE_NO_DEVICE, "the CUDA driver is too old: it lacks %s",
                          missing_symbol);
  }
  return CONE_OK;
}

static cone_status start(cone_error *error) {
  const CUresult result = entry_points.cuInit(0);
  if (result == CUDA_SUCCESS) {
    return CONE_OK;
  }
  cone_error cause;
  cone_hal_cuda_translate(&entry_points, result, "cuInit", &cause);
  const char *visible = getenv("CUDA_VISIBLE_DEVICES");
  if (result == CUDA_ERROR_NO_DEVICE && visible) {
    return cone_error_set(error, CONE_NO_DEVICE,
                          "no CUDA device: CUDA_VISIBLE_DEVICES is \"%.80s\"", visible);
  }
  const char *summary = result == CUDA_ERROR_NO_DEVICE      ? "no CUDA device"
                        : result == CUDA_ERROR_STUB_LIBRARY ? "no CUDA driver"
                                                            : "the CUDA driver cannot start";
  return cone_error_set(error, CONE_NO_DEVICE, "%s: %s", summary, cause.message);
}

cone_status cone_hal_cuda_driver(const hal_cuda_driver **driver, cone_error *error) {
  *driver = &entry_points;
  pthread_once(&load_once, load);
  if (*load_failure) {
    return cone_error_set(error, CONE_NO_DEVICE, "no CUDA driver: %s", load_failure);
  }
  CONE_TRY(check_age(error));
  return start(error);
}

int cone_hal_cuda_driver_may_have_device(void) {
  pthread_once(&load_once, load);
  const CUresult result = entry_points.cuInit ? entry_points.cuInit(0) : CUDA_ERROR_NO_DEVICE;
  return result != CUDA_ERROR_NO_DEVICE && result != CUDA_ERROR_STUB_LIBRARY;
}

static cone_status status_of(CUresult result) {
  switch (result) {
  case CUDA_ERROR_OUT_OF_MEMORY:
    return CONE_OUT_OF_DEVICE_MEMORY;
  case CUDA_ERROR_NO_DEVICE:
  case CUDA_ERROR_INVALID_DEVICE:
  case CUDA_ERROR_DEVICE_UNAVAILABLE:
  case CUDA_ERROR_DEVICE_NOT_LICENSED:
  case CUDA_ERROR_CONTEXT_ALREADY_IN_USE:
  case CUDA_ERROR_NO_BINARY_FOR_GPU:
    return CONE_NO_DEVICE;
  /* After any of these, all further work in the context fails. */
  case CUDA_ERROR_DEINITIALIZED:
  case CUDA_ERROR_CONTEXT_IS_DESTROYED:
  case CUDA_ERROR_ECC_UNCORRECTABLE:
  case CUDA_ERROR_NVLINK_UNCORRECTABLE:
  case CUDA_ERROR_ILLEGAL_ADDRESS:
  case CUDA_ERROR_LAUNCH_TIMEOUT:
  case CUDA_ERROR_ASSERT:
  case CUDA_ERROR_HARDWARE_STACK_ERROR:
  case CUDA_ERROR_ILLEGAL_INSTRUCTION:
  case CUDA_ERROR_MISALIGNED_ADDRESS:
  case CUDA_ERROR_INVALID_ADDRESS_SPACE:
  case CUDA_ERROR_INVALID_PC:
  case CUDA_ERROR_LAUNCH_FAILED:
  case CUDA_ERROR_MPS_CLIENT_TERMINATED:
  case CUDA_ERROR_EXTERNAL_DEVICE:
#if CUDA_VERSION >= 12080
  case CUDA_ERROR_CONTAINED:
  case CUDA_ERROR_TENSOR_MEMORY_LEAK:
#endif
    return CONE_DEVICE_LOST;
  default:
    return CONE_DEVICE_ERROR;
  }
}

cone_status cone_hal_cuda_translate(const hal_cuda_driver *driver, CUresult result,
                                    const char *what, cone_error *error) {
  if (result == CUDA_SUCCESS) {
    return CONE_OK;
  }
  const char *name = NULL;
  const char *text = NULL;
  if (driver->cuGetErrorName(result, &name) != CUDA_SUCCESS ||
      driver->cuGetErrorString(result, &text) != CUDA_SUCCESS) {
    return cone_error_set(error, status_of(result), "%s failed with CUDA error %d", what,
                          (int)result);
  }
  return cone_error_set(error, status_of(result), "%s failed with %s (%s)", what, name, text);
}
