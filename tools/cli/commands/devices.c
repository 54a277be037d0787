#include <stdlib.h>

#include "conebeam/io/job.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/commands/json.h"
#include "tools/cli/flags/parser.h"
#include "tools/cli/terminal/messages.h"

#define GIB 1073741824.0

static const cli_usage usage = {
    .name = "conebeam devices",
    .summary = "Lists the CPU and the CUDA devices, says why any is unsuitable, and names the one "
               "that a reconstruction would try first.",
    .example = "conebeam devices --json",
    .released = " json ",
};

static const cli_flag flags[] = {
    {"json", 0, NULL, cli_switch, 0, "print JSON, with sizes in bytes"},
    {0},
};

static void print_device(const json_t *device, int is_default) {
  printf("CUDA device %.0f: ", cli_number_of(device, "index"));
  cli_print_text("", cli_text_of(device, "name"), is_default ? " (default)\n" : "\n");
  printf("  compute capability %.0f.%.0f, %.0f multiprocessors at %d MHz\n",
         cli_item_of(device, "compute_capability", 0), cli_item_of(device, "compute_capability", 1),
         cli_number_of(device, "multiprocessors"), (int)cli_number_of(device, "clock_khz") / 1000);
  printf("  memory: %.1f GiB", cli_number_of(device, "total_memory") / GIB);
  if (json_is_integer(json_object_get(device, "free_memory"))) {
    printf(", %.1f GiB free", cli_number_of(device, "free_memory") / GIB);
  }
  printf(
      "\n  a block: %.0f threads in warps of %.0f, %.0f registers, %.0f bytes of shared memory\n",
      cli_number_of(device, "threads_per_block"), cli_number_of(device, "warp_size"),
      cli_number_of(device, "registers_per_block"),
      cli_number_of(device, "shared_memory_per_block"));
  printf("  a grid: %.0f x %.0f x %.0f blocks\n", cli_item_of(device, "blocks_per_grid", 0),
         cli_item_of(device, "blocks_per_grid", 1), cli_item_of(device, "blocks_per_grid", 2));
  printf("%s%s", cli_is(device, "watchdog") ? "  a display limits the time of a launch\n" : "",
         cli_is(device, "exclusive") ? "  one process at a time may use it\n" : "");
  if (!cli_is(device, "suitable")) {
    cli_print_text("  unsuitable: ", cli_text_of(device, "reason"), "\n");
  }
}

static void print(const json_t *listing) {
  const json_t *cpu = json_object_get(listing, "cpu"),
               *devices = json_object_get(listing, "devices");
  const char *problem = cli_text_of(listing, "reason");
  printf("CPU: %.0f threads, %.1f GiB of memory free\n", cli_number_of(cpu, "threads"),
         cli_number_of(cpu, "free_memory") / GIB);
  for (size_t index = 0; index < json_array_size(devices); ++index) {
    print_device(json_array_get(devices, index),
                 !problem && (double)index == cli_number_of(listing, "default_device"));
  }
  if (problem) {
    cli_print_text("CUDA: ", problem, "\n");
  }
}

int cli_devices_command(int argc, char **argv) {
  int as_json = 0;
  cli_words words;
  cone_error error = {0};
  const cone_status status =
      cli_parse(&usage, &(cli_section){"The list", flags, &as_json}, 1, argc, argv, &words, &error);
  free(words.words);
  if (status != CONE_OK || words.answered) {
    return words.answered ? CLI_EXIT_SUCCESS : cli_fail(CLI_EXIT_USAGE, &error);
  }
  char *text;
  if (cone_describe_devices(&text, &error) != CONE_OK ||
      cli_show(text, as_json, print, &error) != CONE_OK) {
    return cli_fail(CLI_EXIT_FAILURE, &error);
  }
  return CLI_EXIT_SUCCESS;
}
