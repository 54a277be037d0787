/* conebeam calibrate: --auto-centre without the reconstruction. */
#define _POSIX_C_SOURCE 200809L

#include <stdio.h>
#include <string.h>

#include "tools/cli/commands/commands.h"
#include "tools/cli/commands/scan_command.h"

enum { DEFAULT_TILES = 9, NAME_SIZE = 48, LIST_SIZE = 4096 };

typedef struct options {
  const char *sheet, *setting, *values;
  cli_number_field count, step, height;
  int json;
} options;

static const cli_flag flags[] = {
    {"json", 0, NULL, cli_switch, offsetof(options, json), "print what was found as JSON"},
    {"sheet", 0, "FILE.png", cli_text, offsetof(options, sheet),
     "a contact sheet: one slice at offsets about the one that was found"},
    {"sheet-of", 0, "SETTING", cli_text, offsetof(options, setting),
     "vary this instead: ring-window, delta-beta, paganin-length, pad, beam-hardening or cutoff"},
    {"sheet-values", 0, "A,B,...", cli_text, offsetof(options, values),
     "its values; separate them by spaces if they are lists (default: a series of nine)"},
    {"sheet-count", 0, "N", cli_count, offsetof(options, count), "how many offsets (default 9)"},
    {"sheet-step", 0, "PIXELS", cli_positive, offsetof(options, step),
     "from one to the next (default 1)"},
    {"sheet-height", 0, "MM", cli_number, offsetof(options, height),
     "of the slice along the axis, from the middle of the field of view (default 0)"},
    {0},
};

static const cli_usage usage = {
    .name = "conebeam calibrate",
    .arguments = "[SCAN_FOLDER]",
    .summary = "Finds the rotation axis, the detector's tilt and the direction of rotation. It "
               "takes the flags of 'conebeam fdk', but --output names an RTK geometry file.",
    .example = "conebeam calibrate scan_folder -o calibrated.xml --sheet offsets.png\n"
               "conebeam calibrate -g geometry.xml -p . -r projections.mha -o calibrated.xml",
    .most_words = 1,
    .released = CLI_SCAN_FLAGS_0_1 " json sheet sheet-count sheet-height sheet-step ",
};

static cone_status check_extension(const char *flag, const char *path, const char *extension,
                                   cone_error *error) {
  return !path || cli_has_extension(path, extension)
             ? CONE_OK
             : cone_error_set(error, CONE_INVALID_ARGUMENT, "--%s: %s does not end in %s", flag,
                              path, extension);
}

static cone_status check(cli_request *request, void *own, cone_error *error) {
  const options *given = own;
  cone_options *settings = request->settings.options;
  CLI_TRY(check_extension("output", cone_options_get(settings, "output"), ".xml", error));
  CLI_TRY(check_extension("sheet", given->sheet, ".png", error));
  if (cone_options_get(settings, "preview")) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "--preview needs a volume; --sheet shows a slice");
  }
  if (given->count.value > CONE_MAX_SHEET_TILES) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "--sheet-count: %.0f is over %d",
                          given->count.value, CONE_MAX_SHEET_TILES);
  }
  if (given->setting && (given->count.given || given->step.given)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "--sheet-count and --sheet-step are for the axis; give --sheet-values");
  }
  CLI_TRY(cli_require("sheet-of", given->setting || !given->values, error));
  const int shaped =
      given->count.given || given->step.given || given->height.given || given->setting;
  CLI_TRY(cli_require("sheet", given->sheet || !shaped, error));
  const int is_unwanted = cone_options_get(settings, "no_auto_centre") != NULL;
  if (is_unwanted || cone_options_get(settings, "watch")) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "--%s does not apply to this command",
                          is_unwanted ? "no-auto-centre" : "watch");
  }
  return cone_options_set(settings, "auto_centre", "1", error);
}

static cone_status write_setting_sheet(cone_scan *scan, const options *given, cone_error *error) {
  char name[NAME_SIZE], list[LIST_SIZE], *rest = NULL;
  (void)snprintf(name, sizeof name, "%s", given->setting + strspn(given->setting, "-"));
  for (char *dash = name; (dash = strchr(dash, '-'));) {
    *dash = '_';
  }
  if (snprintf(list, sizeof list, "%s", given->values ? given->values : "") >= LIST_SIZE) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "--sheet-values is too long");
  }
  const char *values[CONE_MAX_SHEET_TILES + 1], *separator = strchr(list, ' ') ? " " : ",";
  int32_t count = 0;
  while (count <= CONE_MAX_SHEET_TILES &&
         (values[count] = strtok_r(count ? NULL : list, separator, &rest))) {
    ++count;
  }
  return cone_scan_write_setting_sheet(scan, given->sheet, name, values, count, given->height.value,
                                       error);
}

static cone_status calibrate(const cli_request *request, cone_scan *scan, void *own,
                             cone_error *error) {
  const options *given = own;
  const char *output = cone_options_get(request->settings.options, "output");
  CLI_TRY(output ? cone_scan_check_output(scan, output, error) : CONE_OK);
  CLI_TRY(given->sheet ? cone_scan_check_output(scan, given->sheet, error) : CONE_OK);
  CLI_TRY(cone_scan_prepare(scan, error));
  CLI_TRY(output ? cone_scan_write_geometry(scan, output, error) : CONE_OK);
  if (given->json) {
    char *text;
    CLI_TRY(cone_scan_describe_calibration(scan, &text, error));
    puts(text);
    cone_text_free(text);
  }
  if (given->setting) {
    return write_setting_sheet(scan, given, error);
  }
  return given->sheet
             ? cone_scan_write_sheet(scan, given->sheet,
                                     (int32_t)cli_number_or(given->count, DEFAULT_TILES),
                                     cli_number_or(given->step, 1), given->height.value, error)
             : CONE_OK;
}

int cli_calibrate_command(int argc, char **argv) {
  options given = {0};
  const cli_section own = {"The result", flags, &given};
  return cli_run_scan_command(&(cli_scan_command){&usage, &own, check, calibrate}, NULL, argc,
                              argv);
}
