#include "tools/cli/run_flags.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "hal/base.h"

enum { BITS_PER_UNIT = 10, LARGEST_SIZE_BITS = 60 };

/* Fills a cli_integer from a size such as 256M, 1.5G or 8GiB. The units are powers of 1024. */
static cone_status parse_size(const cli_flag *flag, const char *text, void *field,
                              cone_error *error) {
  (void)flag;
  static const char units[] = "KMGT";
  char *end;
  double bytes = strtod(text, &end);
  const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
  if (unit) {
    bytes = ldexp(bytes, BITS_PER_UNIT * (int)(unit - units + 1));
    end += strcasecmp(end + 1, "iB") == 0 ? 2 : 1;
  }
  if ((*end && strcasecmp(end, "B") != 0) ||
      !(bytes >= 1 && bytes <= ldexp(1, LARGEST_SIZE_BITS))) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "'%s' is not a size such as 256M or 8G",
                          text);
  }
  *(cli_integer *)field = (cli_integer){.value = (int64_t)bytes, .given = 1};
  return CONE_OK;
}

static cone_status parse_devices(const cli_flag *flag, const char *text, void *field,
                                 cone_error *error) {
  cli_device_choice *choice = field;
  if (strcmp(text, "all") == 0) {
    choice->all = 1;
    return CONE_OK;
  }
  return cli_indices(flag, text, &choice->indices, error);
}

static cone_status check_run(void *options, cli_job *job, cone_error *error) {
  const cli_run_options *run = options;
  const cli_list *indices = &run->devices.indices;
  if (run->devices.all && indices->count > 0) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "--device takes indices or all, not both");
  }
  for (int later = 1; later < indices->count; later++) {
    for (int earlier = 0; earlier < later; earlier++) {
      if (indices->values[earlier] == indices->values[later]) {
        return cone_error_set(error, CONE_INVALID_ARGUMENT, "--device names device %.0f twice",
                              indices->values[later]);
      }
    }
  }
  /* Calibration reads these too. */
  cone_fdk_settings *settings = &job->settings;
  settings->device = (int32_t)cli_item_or(indices, 0, settings->device);
  settings->host_memory = cli_integer_or(run->memory, settings->host_memory);
  settings->device_memory = cli_integer_or(run->device_memory, settings->device_memory);
  return CONE_OK;
}

static const cli_flag run_flags[] = {
    {"device", 0, "N,N|all", parse_devices, offsetof(cli_run_options, devices),
     "the GPUs that share the work (default: $CUDA_DEVICE, or the best one)"},
    {"memory", 0, "SIZE", parse_size, offsetof(cli_run_options, memory),
     "host memory to use, such as 256M or 8G (default: half of what is free)"},
    {"device-memory", 0, "SIZE", parse_size, offsetof(cli_run_options, device_memory),
     "memory to use on each GPU (default: nine tenths of what is free)"},
    {"slab-slices", 0, "N", cli_count, offsetof(cli_run_options, slab_slices),
     "slices to make at a time (default: to suit the memory)"},
    {"resume", 0, NULL, cli_switch, offsetof(cli_run_options, resume),
     "go on from the last slab that the same command finished"},
    {0}};

const cli_group cli_run_group = {.title = "Devices and memory",
                                 .flags = run_flags,
                                 .options_size = sizeof(cli_run_options),
                                 .steps = {[CLI_STAGE_CHECK] = check_run}};
