/* The CPU and the GPUs that a job could use. */
#include <stdio.h>

#include "conebeam/device.h"
#include "conebeam/io/job.h"
#include "hal/base.h"
#include "hal/os/system.h"
#include "recon/io/files/files.h"
#include "recon/io/text/json.h"

#define LISTING_VERSION 1

/* A device whose properties could not be read is listed as unsuitable, with the cause. */
static cone_device_info describe(int32_t index) {
  cone_device_info info;
  cone_error error;
  if (cone_device_get_info(index, &info, &error) != CONE_OK) {
    info = (cone_device_info){.index = index, .name = "unknown device", .free_memory = -1};
    (void)snprintf(info.reason, sizeof info.reason, "%.*s", (int)sizeof info.reason - 1,
                   error.message);
  }
  return info;
}

static json_t *device_json(const cone_device_info *info) {
  const int32_t *grid = info->blocks_per_grid;
  /* clang-format off */
  return json_pack("{si so sb so s[ii] sI so si si si si si si si s[iii] sb sb}",
      "index", info->index,
      "name", cone_json_text(info->name),
      "suitable", info->suitable,
      "reason", cone_json_text(info->suitable ? NULL : info->reason),
      "compute_capability", info->compute_major, info->compute_minor,
      "total_memory", (json_int_t)info->total_memory,
      "free_memory", info->free_memory >= 0 ? json_integer(info->free_memory) : json_null(),
      "multiprocessors", info->multiprocessors,
      "clock_khz", info->clock_khz,
      "warp_size", info->warp_size,
      "threads_per_block", info->threads_per_block,
      "registers_per_block", info->registers_per_block,
      "shared_memory_per_block", info->shared_memory_per_block,
      "shared_memory_per_multiprocessor", info->shared_memory_per_multiprocessor,
      "blocks_per_grid", grid[0], grid[1], grid[2],
      "watchdog", info->watchdog,
      "exclusive", info->exclusive);
  /* clang-format on */
}

cone_status cone_describe_devices(char **json, cone_error *error) {
  if (!json) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "the place for text is NULL");
  }
  cone_error cause;
  int32_t count = 0, chosen = CONE_DEVICE_AUTO;
  const int is_usable = cone_device_count(&count, &cause) == CONE_OK &&
                        cone_device_check(CONE_DEVICE_AUTO, &chosen, &cause) == CONE_OK;
  const char *problem = is_usable ? NULL : cause.message;
  json_t *devices = json_array();
  int failed = 0;
  for (int32_t index = 0; index < count; ++index) {
    const cone_device_info info = describe(index);
    failed |= json_array_append_new(devices, device_json(&info));
  }
  /* clang-format off */
  json_t *listing = json_pack("{si s{si sI} so so so}",
      "version", LISTING_VERSION,
      "cpu", "threads", cone_hal_processors(), "free_memory", (json_int_t)cone_hal_free_memory(),
      "devices", devices,
      "default_device", problem ? json_null() : json_integer(chosen),
      "reason", cone_json_text(problem));
  /* clang-format on */
  if (failed) {
    json_decref(listing);
    return cone_io_out_of_memory(error);
  }
  return cone_json_dump(listing, CONE_JSON_TO_PRINT, json, error);
}
