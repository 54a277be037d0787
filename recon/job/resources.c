#define _GNU_SOURCE

#include "recon/job/resources.h"

#include <malloc.h>
#include <stdlib.h>
#include <unistd.h>

#include "conebeam/device.h"
#include "hal/base.h"
#include "hal/os/system.h"

#define MEBIBYTE (INT64_C(1) << 20)

/* The program may take 100 MB besides its budget. This much of that is not code, and goes towards
 * what the job holds outside its filters. */
#define ALLOWANCE (24 * MEBIBYTE)

enum {
  STREAM_SHARE = 8,    /* reading and writing each get at most this part of the budget */
  STAGES = 2,          /* the fewest threads with which a filter overlaps its stages */
  FREED_SIZE = 1 << 17 /* malloc returns blocks of this size to the system */
};

int64_t cli_memory_budget(const cli_job *job, const cli_place *place) {
  return job->settings.host_memory > 0 ? job->settings.host_memory
                                       : cone_hal_free_memory() / 2 / place->node_count;
}

static int list_suitable_devices(int32_t devices[CLI_MAX_DEVICES]) {
  int32_t total = 0;
  int count = 0;
  cone_device_count(&total, NULL);
  for (int32_t index = 0; index < total && count < CLI_MAX_DEVICES; index++) {
    if (cone_device_check(index, NULL, NULL) == CONE_OK) {
      devices[count++] = index;
    }
  }
  return count;
}

/* With none to choose from, the library says why, or falls back on the CPU. */
static int list_devices(const cli_job *job, const cli_place *place, cone_hardware hardware,
                        int32_t devices[CLI_MAX_DEVICES]) {
  if (hardware != CONE_HARDWARE_AUTO && hardware != CONE_HARDWARE_CUDA) {
    return 0;
  }
  const cli_run_options *options = cli_job_options(job, &cli_run_group);
  const cli_list *named = &options->devices.indices;
  for (int index = 0; index < named->count; index++) {
    devices[index] = (int32_t)named->values[index];
  }
  const char *variable = getenv("CUDA_DEVICE"); /* which the library heeds by itself */
  const int is_named = named->count > 0 || (variable && *variable);
  const int wants_all = options->devices.all || (place->count > 1 && !is_named);
  return wants_all ? list_suitable_devices(devices) : named->count;
}

/* The default budget would give most of a device to each of the ranks that take turns on it. */
static void share_device(cone_fdk_settings *settings, int64_t sharers) {
  cone_device_info info;
  if (sharers > 1 && settings->device_memory == 0 &&
      cone_device_get_info(settings->device, &info, NULL) == CONE_OK) {
    const int64_t memory = info.free_memory >= 0 ? info.free_memory : info.total_memory;
    settings->device_memory = memory / (sharers + 1);
  }
}

static void share_devices(const cli_job *job, const cli_place *place, cone_hardware hardware,
                          cli_resources *resources) {
  int32_t devices[CLI_MAX_DEVICES];
  const int count = list_devices(job, place, hardware, devices);
  resources->filter_count = place->count > 1 || count == 0 ? 1 : count;
  for (int index = 0; index < resources->filter_count; index++) {
    cone_fdk_settings *settings = &resources->settings[index];
    *settings = job->settings;
    settings->hardware = hardware;
    settings->device = count > 0 ? devices[(place->node_rank + index) % count] : CONE_DEVICE_AUTO;
    /* A kernel that was forced on the GPU means nothing to the CPU that takes over. */
    settings->kernel = hardware == job->settings.hardware ? settings->kernel : NULL;
  }
  if (count > 0) {
    share_device(&resources->settings[0], cone_divide_up(place->node_count, count));
  }
}

/* Ranks may each be bound to their own processors, or all be free to use all of the machine's. */
static int32_t share_threads(const cli_job *job, const cli_place *place, int filter_count) {
  const int64_t allowed = cone_hal_processors();
  const int64_t share = cone_min(allowed, sysconf(_SC_NPROCESSORS_ONLN) / place->node_count);
  const int64_t total = job->settings.threads > 0 ? job->settings.threads : cone_max(share, STAGES);
  return (int32_t)cone_max(total / filter_count, cone_min(total, STAGES));
}

static int64_t count_correction_bytes(const cone_io_scan *scan) {
  const cone_corrections *corrections = &scan->corrections;
  const int64_t images = (corrections->flats ? corrections->flat_count : 0) +
                         (corrections->dark != NULL) + (corrections->rings != NULL);
  const int64_t pixel_bytes = images * (int64_t)sizeof(float) + (corrections->defects != NULL);
  return pixel_bytes * scan->stack.detector.size[0] * scan->stack.detector.size[1];
}

static int count_calls(int64_t budget, int64_t call_memory, int threads) {
  const int64_t room = budget / STREAM_SHARE + ALLOWANCE / 2;
  return call_memory > 0 ? (int)cone_max(cone_min(room / call_memory, threads), 1) : threads;
}

cone_status cli_share_resources(const cli_job *job, const cli_place *place, cone_hardware hardware,
                                int64_t budget, int64_t write_memory, cli_resources *resources,
                                cone_error *error) {
  share_devices(job, place, hardware, resources);
  const int count = resources->filter_count;
  const int32_t threads = share_threads(job, place, count);
  const cone_io_stack *stack = &job->scan.stack;
  resources->readers = count_calls(budget, stack->read_memory, count * threads);
  resources->writers = count_calls(budget, write_memory, count * threads);
  if (cone_min(resources->readers, resources->writers) < (int64_t)count * threads) {
    /* Otherwise each thread would keep the memory of its last call, and the limit be for nothing.
     */
    mallopt(M_MMAP_THRESHOLD, FREED_SIZE);
  }

  const int64_t outside = resources->readers * stack->read_memory +
                          resources->writers * write_memory + count_correction_bytes(&job->scan);
  const int64_t each = (budget - cone_max(outside - ALLOWANCE, 0)) / count;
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
