#include <stdio.h>
#include <stdlib.h>

#include <jansson.h>

#include "conebeam/device.h"
#include "hal/base.h"
#include "hal/os/system.h"
#include "recon/io/files/files.h"
#include "recon/io/text/json.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/flags/parser.h"
#include "tools/cli/terminal/messages.h"

#define LISTING_VERSION 1
#define GIB 1073741824.0

static const cli_usage usage = {
    .name = "conebeam devices",
    .summary = "Lists the CPU and the CUDA devices, says why any is unsuitable, and names the one "
               "that a reconstruction would try first.",
    .example = "conebeam devices --json",
};

static const cli_flag flags[] = {
    {"json", 0, NULL, cli_switch, 0, "print JSON, with sizes in bytes"},
    {0},
};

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

static void print_device(const cone_device_info *info, int is_default) {
  printf("CUDA device %d: ", info->index);
  cli_print_text("", info->name, is_default ? " (default)\n" : "\n");
  printf("  compute capability %d.%d, %d multiprocessors at %d MHz\n", info->compute_major,
         info->compute_minor, info->multiprocessors, info->clock_khz / 1000);
  printf("  memory: %.1f GiB", (double)info->total_memory / GIB);
  if (info->free_memory >= 0) {
    printf(", %.1f GiB free", (double)info->free_memory / GIB);
  }
  printf("\n  a block: %d threads in warps of %d, %d registers, %d bytes of shared memory\n",
         info->threads_per_block, info->warp_size, info->registers_per_block,
         info->shared_memory_per_block);
  printf("  a grid: %d x %d x %d blocks\n", info->blocks_per_grid[0], info->blocks_per_grid[1],
         info->blocks_per_grid[2]);
  printf("%s%s", info->watchdog ? "  a display limits the time of a launch\n" : "",
         info->exclusive ? "  one process at a time may use it\n" : "");
  if (!info->suitable) {
    cli_print_text("  unsuitable: ", info->reason, "\n");
  }
}

/* `problem` is why there is no default device, or NULL. */
static void print_text(int32_t count, int32_t chosen, const char *problem) {
  printf("CPU: %d threads, %.1f GiB of memory free\n", cone_hal_processors(),
         (double)cone_hal_free_memory() / GIB);
  for (int32_t index = 0; index < count; ++index) {
    const cone_device_info info = describe(index);
    print_device(&info, !problem && index == chosen);
  }
  if (problem) {
    cli_print_text("CUDA: ", problem, "\n");
  }
}

static json_t *device_json(const cone_device_info *info) {
  const int32_t *grid = info->blocks_per_grid;
  /* clang-format off */
  return json_pack("{si so sb so s[ii] sI so si si si si si si si s[iii] sb sb}",
      "index", info->index,
      "name", cli_json_text(info->name),
      "suitable", info->suitable,
      "reason", cli_json_text(info->suitable ? NULL : info->reason),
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

static cone_status print_json(int32_t count, int32_t chosen, const char *problem,
                              cone_error *error) {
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
      "reason", cli_json_text(problem));
  /* clang-format on */
  if (failed) {
    json_decref(listing);
    return cone_io_out_of_memory(error);
  }
  return cli_json_print(listing, error);
}

int cli_devices_command(int argc, char **argv) {
  int as_json = 0;
  cli_words words;
  cone_error error = {0}, problem = {0};
  const cone_status status =
      cli_parse(&usage, &(cli_section){"The list", flags, &as_json}, 1, argc, argv, &words, &error);
  free(words.words);
  if (status != CONE_OK || words.answered) {
    return words.answered ? CLI_EXIT_SUCCESS : cli_fail(CLI_EXIT_USAGE, &error);
  }
  int32_t count = 0, chosen = CONE_DEVICE_AUTO;
  const int is_usable = cone_device_count(&count, &problem) == CONE_OK &&
                        cone_device_check(CONE_DEVICE_AUTO, &chosen, &problem) == CONE_OK;
  const char *reason = is_usable ? NULL : problem.message;
  if (!as_json) {
    print_text(count, chosen, reason);
  } else if (print_json(count, chosen, reason, &error) != CONE_OK) {
    return cli_fail(CLI_EXIT_FAILURE, &error);
  }
  return CLI_EXIT_SUCCESS;
}
