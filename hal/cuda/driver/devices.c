#include "hal/cuda/driver/devices.h"

#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include "hal/base.h"
#include "hal/cuda/driver/launch.h"
#include "hal/cuda/driver/nvml.h"
#include "hal/os/system.h"

enum {
  EMULATION_MAJOR = 9999, /* the compute capability by which an emulation device is known */
  MAX_RANKED = 64,        /* automatic choice looks at no more devices than this */
  REQUIRED = -1
};

#define FIELD(name) offsetof(cone_device_info, name)

/* Where a query fails, the default is one that every suitable device honours. */
static const struct {
  size_t field;
  CUdevice_attribute attribute;
  int32_t safe_default;
} attributes[] = {
    {FIELD(compute_major), CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, REQUIRED},
    {FIELD(compute_minor), CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, REQUIRED},
    {FIELD(multiprocessors), CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, REQUIRED},
    {FIELD(clock_khz), CU_DEVICE_ATTRIBUTE_CLOCK_RATE, 1000000},
    {FIELD(warp_size), CU_DEVICE_ATTRIBUTE_WARP_SIZE, 32},
    {FIELD(threads_per_block), CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, HAL_CUDA_LEAST_THREADS},
    {FIELD(registers_per_block), CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK,
     HAL_CUDA_LEAST_REGISTERS},
    {FIELD(shared_memory_per_block), CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
     HAL_CUDA_LEAST_SHARED_BYTES},
    {FIELD(shared_memory_per_multiprocessor),
     CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, HAL_CUDA_LEAST_SHARED_BYTES},
    {FIELD(blocks_per_grid[0]), CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, INT32_MAX},
    {FIELD(blocks_per_grid[1]), CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, UINT16_MAX},
    {FIELD(blocks_per_grid[2]), CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, UINT16_MAX},
    {FIELD(watchdog), CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT, 1},
};

#define QUERY(driver, error, function, ...)                                                        \
  CONE_TRY(cone_hal_cuda_translate(driver, (driver)->function(__VA_ARGS__), #function, error))

static cone_status query_attributes(const hal_cuda_driver *driver, CUdevice handle,
                                    cone_device_info *info, cone_error *error) {
  for (size_t k = 0; k < sizeof attributes / sizeof *attributes; ++k) {
    int value = 0;
    const CUresult result = driver->cuDeviceGetAttribute(&value, attributes[k].attribute, handle);
    if (result != CUDA_SUCCESS && attributes[k].safe_default == REQUIRED) {
      return cone_hal_cuda_translate(driver, result, "cuDeviceGetAttribute", error);
    }
    *(int32_t *)((char *)info + attributes[k].field) =
        result == CUDA_SUCCESS ? value : attributes[k].safe_default;
  }
  return CONE_OK;
}

/* Writes the first unmet requirement to info->reason. */
static void note_unmet_requirement(cone_device_info *info, int compute_mode) {
  const struct {
    const char *what;
    int64_t has, needs;
  } amounts[] = {
      {"bytes of global memory", info->total_memory, HAL_CUDA_LEAST_MEMORY},
      {"bytes of shared memory a block", info->shared_memory_per_block,
       HAL_CUDA_LEAST_SHARED_BYTES},
      {"registers a block", info->registers_per_block, HAL_CUDA_LEAST_REGISTERS},
      {"threads a block", info->threads_per_block, HAL_CUDA_LEAST_THREADS},
  };

  char *reason = info->reason;
  const size_t size = sizeof info->reason;
  if (info->compute_major == EMULATION_MAJOR) {
    (void)snprintf(reason, size, "it is an emulation device");
  } else if (compute_mode == CU_COMPUTEMODE_PROHIBITED) {
    (void)snprintf(reason, size, "its compute mode is prohibited");
  } else if (10 * info->compute_major + info->compute_minor < HAL_CUDA_LEAST_COMPUTE) {
    (void)snprintf(reason, size, "it has compute capability %d.%d, and %d.%d is needed",
                   info->compute_major, info->compute_minor, HAL_CUDA_LEAST_COMPUTE / 10,
                   HAL_CUDA_LEAST_COMPUTE % 10);
  }
  for (size_t k = 0; k < sizeof amounts / sizeof *amounts && !*reason; ++k) {
    if (amounts[k].has < amounts[k].needs) {
      (void)snprintf(reason, size, "it has %lld %s, and %lld are needed", (long long)amounts[k].has,
                     amounts[k].what, (long long)amounts[k].needs);
    }
  }
  info->suitable = !*reason;
}

/* All but the UUID and the free memory. */
static cone_status describe(const hal_cuda_driver *driver, int32_t index, cone_device_info *info,
                            cone_error *error) {
  *info = (cone_device_info){.index = index, .free_memory = -1};
  CUdevice handle = 0;
  size_t total_memory = 0;
  int mode = 0;
  QUERY(driver, error, cuDeviceGet, &handle, index);
  QUERY(driver, error, cuDeviceGetName, info->name, sizeof info->name - 1, handle);
  QUERY(driver, error, cuDeviceTotalMem, &total_memory, handle);
  QUERY(driver, error, cuDeviceGetAttribute, &mode, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, handle);
  CONE_TRY(query_attributes(driver, handle, info, error));
  info->total_memory = (int64_t)total_memory;
  info->exclusive = mode == CU_COMPUTEMODE_EXCLUSIVE_PROCESS;
  note_unmet_requirement(info, mode);
  return CONE_OK;
}

static cone_status count_devices(const hal_cuda_driver **driver, int *count, cone_error *error) {
  CONE_TRY(cone_hal_cuda_driver(driver, error));
  QUERY(*driver, error, cuDeviceGetCount, count);
  return *count > 0 ? CONE_OK
                    : cone_error_set(error, CONE_NO_DEVICE, "no CUDA device: the driver has none");
}

/* As `describe`, for an index that nobody has checked. */
static cone_status look_up(const hal_cuda_driver **driver, int32_t index, cone_device_info *info,
                           cone_error *error) {
  cone_error cause;
  int count = 0;
  cone_status status = count_devices(driver, &count, &cause);
  if (status == CONE_OK && (index < 0 || index >= count)) {
    cone_error_set(error, CONE_NO_DEVICE, "there is no CUDA device %d: the last is device %d",
                   index, count - 1);
    return CONE_NO_DEVICE;
  }
  status = status == CONE_OK ? describe(*driver, index, info, &cause) : status;
  if (status != CONE_OK) {
    cone_error_set(error, status, "cannot use CUDA device %d: %s", index, cause.message);
  }
  return status;
}

static cone_status check_suitable(const cone_device_info *info, cone_error *error) {
  return info->suitable
             ? CONE_OK
             : cone_error_set(error, CONE_NO_DEVICE, "CUDA device %d (%s) is unsuitable: %s",
                              info->index, info->name, info->reason);
}

typedef struct rank {
  int64_t speed, memory;
  int32_t index;
} rank;

/* Keeps the fastest first. Among equals, more memory wins, and then the lower index. */
static void insert(rank *ranks, int count, const cone_device_info *info) {
  const rank entry = {(int64_t)info->multiprocessors * info->clock_khz, info->total_memory,
                      info->index};
  int k = count;
  for (; k > 0 && (entry.speed == ranks[k - 1].speed ? entry.memory > ranks[k - 1].memory
                                                     : entry.speed > ranks[k - 1].speed);
       --k) {
    ranks[k] = ranks[k - 1];
  }
  ranks[k] = entry;
}

static void add_reason(cone_error *reasons, const cone_error *cause) {
  cone_error_set(reasons, reasons->status, "%s%s%s", reasons->message,
                 *reasons->message ? "; " : "", cause->message);
}

/* Returns the number of suitable devices, and adds why each of the others is not to `reasons`. */
static int rank_devices(int count, rank ranks[MAX_RANKED], cone_error *reasons) {
  int ranked = 0;
  for (int32_t index = 0; index < count && ranked < MAX_RANKED; ++index) {
    const hal_cuda_driver *driver = NULL;
    cone_device_info info;
    cone_error cause;
    if (look_up(&driver, index, &info, &cause) == CONE_OK &&
        check_suitable(&info, &cause) == CONE_OK) {
      insert(ranks, ranked++, &info);
    } else {
      add_reason(reasons, &cause);
    }
  }
  return ranked;
}

static cone_status try_device(int32_t index, int named, hal_cuda_attempt attempt, void *user,
                              cone_error *error) {
  const hal_cuda_driver *driver = NULL;
  cone_device_info info;
  CONE_TRY(look_up(&driver, index, &info, error));
  CONE_TRY(check_suitable(&info, error));
  return attempt(driver, &info, named, user, error);
}

/* If every suitable device fails, the status is that of the best. */
static cone_status try_best_first(hal_cuda_attempt attempt, void *user, cone_error *error) {
  const hal_cuda_driver *driver = NULL;
  int count = 0;
  CONE_TRY(count_devices(&driver, &count, error));
  rank ranks[MAX_RANKED];
  cone_error reasons = {.status = CONE_NO_DEVICE};
  const int ranked = rank_devices(count, ranks, &reasons);
  for (int k = 0; k < ranked; ++k) {
    cone_error cause;
    const cone_status status = try_device(ranks[k].index, 0, attempt, user, &cause);
    if (status == CONE_OK) {
      return CONE_OK;
    }
    reasons.status = k == 0 ? status : reasons.status;
    add_reason(&reasons, &cause);
  }
  return cone_error_set(error, reasons.status, "no suitable CUDA device: %s", reasons.message);
}

cone_status cone_hal_cuda_choose(int32_t index, hal_cuda_attempt attempt, void *user,
                                 cone_error *error) {
  CONE_TRY(cone_hal_named_device(index, &index, error));
  return index == CONE_DEVICE_AUTO ? try_best_first(attempt, user, error)
                                   : try_device(index, 1, attempt, user, error);
}

static cone_status get_count(int32_t *count, cone_error *error) {
  const hal_cuda_driver *driver = NULL;
  int found = 0;
  CONE_TRY(count_devices(&driver, &found, error));
  *count = found;
  return CONE_OK;
}

static cone_status get_info(int32_t index, cone_device_info *info, cone_error *error) {
  const hal_cuda_driver *driver = NULL;
  CONE_TRY(look_up(&driver, index, info, error));
  CUdevice handle = 0;
  CUuuid uuid;
  if (driver->cuDeviceGet(&handle, index) == CUDA_SUCCESS &&
      driver->cuDeviceGetUuid_v2(&uuid, handle) == CUDA_SUCCESS) {
    memcpy(info->uuid, uuid.bytes, sizeof info->uuid);
    info->free_memory = cone_hal_cuda_free_memory(&uuid);
  }
  return CONE_OK;
}

static cone_status note_index(const hal_cuda_driver *driver, const cone_device_info *info,
                              int named, void *chosen, cone_error *error) {
  (void)driver, (void)named, (void)error;
  if (chosen) {
    *(int32_t *)chosen = info->index;
  }
  return CONE_OK;
}

static cone_status check(int32_t index, int32_t *chosen, cone_error *error) {
  return cone_hal_cuda_choose(index, note_index, chosen, error);
}

static int is_present(void) {
  return cone_hal_cuda_driver_may_have_device() || cone_hal_has_nvidia_card("");
}

const hal_device_list cone_hal_cuda_devices = {get_count, get_info, check, is_present};
