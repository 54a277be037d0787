#include "recon/job/workers/gpu_use.h"

#include <string.h>

#include "conebeam/device.h"
#include "recon/base/log.h"
#include "recon/io/options/methods.h"

/* Returns zero if a filter with these settings would use no GPU. */
static int describe_gpu(const cone_fdk_settings *settings, cone_device_info *info) {
  int32_t index;
  return (settings->hardware == CONE_HARDWARE_AUTO || settings->hardware == CONE_HARDWARE_CUDA) &&
         cone_device_check(settings->device, &index, NULL) == CONE_OK &&
         cone_device_get_info(index, info, NULL) == CONE_OK;
}

void cone_share_gpu_memory(const cone_io_host *host, cone_fdk_settings *settings) {
  const cone_ranks *ranks = &host->ranks;
  if (ranks->count == 1) {
    return;
  }
  /* Indices cannot be compared: a launcher may show each rank another GPU as its device 0. */
  cone_device_info own = {0};
  const int has_gpu = describe_gpu(settings, &own);
  int64_t sharers = 0;
  for (int32_t rank = 0; rank < ranks->count; rank++) {
    uint8_t uuid[sizeof own.uuid];
    memcpy(uuid, own.uuid, sizeof uuid);
    ranks->broadcast(ranks->user, rank, uuid, sizeof uuid);
    sharers += memcmp(uuid, own.uuid, sizeof uuid) == 0;
  }
  /* One more part is left for the ranks' contexts. */
  if (has_gpu && sharers > 1 && settings->device_memory == 0) {
    const int64_t memory = own.free_memory >= 0 ? own.free_memory : own.total_memory;
    settings->device_memory = memory / (sharers + 1);
  }
}

static void warn_of_unsuitable_gpus(const cone_logger *logger) {
  int32_t count = 0;
  cone_device_count(&count, NULL);
  for (int32_t index = 0; index < count; index++) {
    cone_error cause;
    if (cone_device_check(index, NULL, &cause) != CONE_OK) {
      cone_log(logger, CONE_LOG_WARNING, "a GPU is not used: %s", cause.message);
    }
  }
}

static int has_finding(const cone_io_host *host, const char *code) {
  for (size_t index = 0; index < json_array_size(host->findings); index++) {
    const json_t *finding = json_array_get(host->findings, index);
    if (strcmp(json_string_value(json_object_get(finding, "code")), code) == 0) {
      return 1;
    }
  }
  return 0;
}

/* Only rank 0's warnings reach the user and the report. */
static void warn_of_other_ranks(const cone_io_host *host, cone_fdk_report report) {
  const cone_ranks *ranks = &host->ranks;
  const int fell_back = report.fallback[0] && has_finding(host, "cpu-fallback");
  const int32_t first = (int32_t)cone_io_least(host, fell_back ? ranks->rank : ranks->count);
  if (first > 0 && first < ranks->count) {
    ranks->broadcast(ranks->user, first, report.fallback, sizeof report.fallback);
    if (cone_io_is_first(host)) {
      cone_warn(&host->logger, "cpu-fallback", "on rank %d, %s", first, report.fallback);
    }
  }
}

static void warn_of_lone_solver(const cone_scan *scan, int32_t device) {
  int32_t count = scan->options->device.count;
  if (cone_wants_all_devices(scan)) {
    cone_device_count(&count, NULL);
  }
  if (count > 1) {
    cone_log(&scan->host.logger, CONE_LOG_WARNING,
             "a solver runs on one GPU, so of those that `device` names it uses only %d", device);
  }
}

void cone_warn_of_unused_gpus(const cone_workers *workers) {
  const cone_scan *scan = workers->scan;
  const int32_t device = workers->list[0].report.device;
  if (device >= 0 && cone_options_ask_for_solver(scan->options)) {
    warn_of_lone_solver(scan, device);
  } else if (device >= 0 && cone_wants_all_devices(scan)) {
    warn_of_unsuitable_gpus(&scan->host.logger);
  }
  warn_of_other_ranks(&scan->host, workers->list[0].report);
}
