#define _GNU_SOURCE

#include "recon/job/workers/resources.h"

#include <stdlib.h>
#include <unistd.h>

#include "conebeam/device.h"
#include "hal/base.h"
#include "hal/os/system.h"
#include "recon/io/options/methods.h"

#define MEBIBYTE (INT64_C(1) << 20)

enum {
  STREAM_SHARE = 8, /* reading and writing each get at most this part of the budget */
  STAGES = 2        /* the fewest threads with which a filter overlaps its stages */
};

int64_t cone_memory_budget(const cone_scan *scan) {
  return scan->settings.host_memory > 0 ? scan->settings.host_memory
                                        : cone_hal_free_memory() / 2 / scan->host.ranks.node_count;
}

static int list_suitable_devices(int32_t devices[CONE_MAX_WORKERS]) {
  int32_t total = 0;
  int count = 0;
  cone_device_count(&total, NULL);
  for (int32_t index = 0; index < total && count < CONE_MAX_WORKERS; index++) {
    if (cone_device_check(index, NULL, NULL) == CONE_OK) {
      devices[count++] = index;
    }
  }
  return count;
}

int cone_wants_all_devices(const cone_scan *scan) {
  const cone_setting *named = &scan->options->device;
  const char *variable = getenv("CUDA_DEVICE"); /* which the core heeds by itself */
  const int is_named = named->count > 0 || (variable && *variable);
  return (named->given && named->count == 0) || (scan->host.ranks.count > 1 && !is_named);
}

/* With none to choose from, the core says why, or falls back on the CPU. */
static int list_devices(const cone_scan *scan, cone_hardware hardware,
                        int32_t devices[CONE_MAX_WORKERS]) {
  if (hardware != CONE_HARDWARE_AUTO && hardware != CONE_HARDWARE_CUDA) {
    return 0;
  }
  const cone_setting *named = &scan->options->device;
  for (int index = 0; index < named->count; index++) {
    devices[index] = (int32_t)named->values[index];
  }
  return cone_wants_all_devices(scan) ? list_suitable_devices(devices) : named->count;
}

static void share_devices(const cone_scan *scan, cone_hardware hardware,
                          cone_resources *resources) {
  int32_t devices[CONE_MAX_WORKERS];
  int count = list_devices(scan, hardware, devices);
  if (cone_options_ask_for_solver(scan->options)) { /* it takes the first, or of all the best */
    count = cone_wants_all_devices(scan) ? 0 : (int)cone_min(count, 1);
  }
  resources->worker_count = scan->host.ranks.count > 1 || count == 0 ? 1 : count;
  for (int index = 0; index < resources->worker_count; index++) {
    cone_fdk_settings *settings = &resources->settings[index];
    *settings = scan->settings;
    settings->hardware = hardware;
    settings->device =
        count > 0 ? devices[(scan->host.ranks.node_rank + index) % count] : CONE_DEVICE_AUTO;
    /* A kernel that was forced on the GPU means nothing to the CPU that takes over. */
    settings->kernel = hardware == scan->settings.hardware ? settings->kernel : NULL;
  }
}

/* Ranks may each be bound to their own processors, or all be free to use all of the machine's. */
static int32_t share_threads(const cone_scan *scan, int worker_count) {
  const int64_t allowed = cone_hal_processors();
  const int64_t share =
      cone_min(allowed, sysconf(_SC_NPROCESSORS_ONLN) / scan->host.ranks.node_count);
  const int64_t total =
      scan->settings.threads > 0 ? scan->settings.threads : cone_max(share, STAGES);
  return (int32_t)cone_max(total / worker_count, cone_min(total, STAGES));
}

static int count_calls(int64_t budget, int64_t call_memory, int threads) {
  const int64_t room = budget / STREAM_SHARE + CONE_IO_ALLOWANCE / 2;
  return call_memory > 0 ? (int)cone_max(cone_min(room / call_memory, threads), 1) : threads;
}

cone_status cone_share_resources(const cone_scan *scan, cone_hardware hardware, int64_t budget,
                                 int64_t write_memory, cone_resources *resources,
                                 cone_error *error) {
  share_devices(scan, hardware, resources);
  const int count = resources->worker_count;
  const int32_t threads = share_threads(scan, count);
  const cone_io_stack *stack = &scan->data.stack;
  resources->readers = count_calls(budget, stack->read_memory, count * threads);
  resources->writers = count_calls(budget, write_memory, count * threads);
  resources->is_short = cone_min(resources->readers, resources->writers) < (int64_t)count * threads;

  const int64_t outside = resources->readers * stack->read_memory +
                          resources->writers * write_memory + cone_io_scan_bytes(&scan->data);
  const int64_t each = (budget - cone_max(outside - CONE_IO_ALLOWANCE, 0)) / count;
  if (each <= 0) {
    return cone_error_set(error, CONE_OUT_OF_MEMORY,
                          "the memory budget of %lld MiB is too small: reading and writing alone "
                          "take %lld MiB",
                          (long long)(budget / MEBIBYTE), (long long)(outside / MEBIBYTE));
  }
  for (int index = 0; index < count; index++) {
    resources->settings[index].threads = threads;
    resources->settings[index].host_memory = each;
  }
  return CONE_OK;
}
