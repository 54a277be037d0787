#include "tools/cli/format_flags.h"

#include "hal/base.h"

enum { TYPE_FLOAT32, TYPE_UINT16 }; /* the words of --type */

static cone_status check_format(void *options, cli_job *job, cone_error *error) {
  (void)job;
  const cli_format_options *format = options;
  const cli_list *range = &format->range;
  CONE_TRY(cli_check_list("range", range, 2, 2, error));
  if (range->count > 0 && !(range->values[0] < range->values[1])) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "--range must rise, not go from %g to %g",
                          range->values[0], range->values[1]);
  }
  if (range->count > 0 && cli_integer_or(format->type, TYPE_UINT16) != TYPE_UINT16) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "--range is for --type uint16");
  }
  return CONE_OK;
}

static const cli_flag format_flags[] = {
    {"format", 0, "NAME", cli_text, offsetof(cli_format_options, format),
     "tiff-stack, png-stack, dicom or zarr, for a folder whose name does not tell"},
    {"type", 0, "float32|uint16", cli_choice, offsetof(cli_format_options, type),
     "of the voxels (default: float32; DICOM and PNG are uint16)"},
    {"range", 0, "LOW,HIGH", cli_numbers, offsetof(cli_format_options, range),
     "write uint16, with these values as 0 and 65535 (default: the extremes)"},
    {"report", 0, "FILE", cli_text, offsetof(cli_format_options, report),
     "where the JSON report goes (default: the output's name and .json)"},
    {0}};

const cli_group cli_format_group = {.title = "Storing the volume",
                                    .flags = format_flags,
                                    .options_size = sizeof(cli_format_options),
                                    .steps = {[CLI_STAGE_CHECK] = check_format}};

cone_io_output cli_job_output(const cli_job *job) {
  const cli_format_options *format = cli_job_options(job, &cli_format_group);
  const int is_16_bit = format->range.count > 0 || format->type.value == TYPE_UINT16;
  return (cone_io_output){
      .path = job->output,
      .format = format->format,
      .grid = job->grid,
      .type = is_16_bit ? CONE_UINT16 : CONE_FLOAT32,
      .range = {cli_item_or(&format->range, 0, 0), cli_item_or(&format->range, 1, 0)},
      .hounsfield = job->settings.water > 0};
}
