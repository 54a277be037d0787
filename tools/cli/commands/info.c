/* `conebeam info`: what a job is and what it needs, without running it. */
#include <math.h>
#include <string.h>

#include "tools/cli/commands/commands.h"
#include "tools/cli/commands/json.h"
#include "tools/cli/commands/scan_command.h"
#include "tools/cli/terminal/messages.h"

static const cli_usage usage = {
    .name = "conebeam info",
    .arguments = "[SCAN_FOLDER]",
    .summary =
        "Says what was understood of a scan, and the memory and disk that its reconstruction "
        "needs. It takes the flags of 'conebeam fdk', reads only a few views, does not "
        "calibrate and writes no file.",
    .example = "conebeam info scan_folder\nconebeam info scan_folder --bin 2 -o volume.zarr --json",
    .most_words = 1,
    .released = CLI_SCAN_FLAGS_0_1 " json ",
};

static const cli_flag flags[] = {
    {"json", 0, NULL, cli_switch, 0, "print JSON, with sizes in bytes"},
    {0},
};

static void print_bytes(const char *before, double bytes, const char *after) {
  const int is_large = bytes >= ldexp(1, 30);
  printf("%s%.1f %s%s", before, ldexp(bytes, is_large ? -30 : -20), is_large ? "GiB" : "MiB",
         after);
}

static void print_views(const json_t *views) {
  printf("Views        %.0f of %.0f x %.0f %s pixels of %.6g x %.6g mm\n",
         cli_number_of(views, "views"), cli_item_of(views, "size", 0),
         cli_item_of(views, "size", 1), cli_text_of(views, "type"),
         cli_item_of(views, "spacing", 0), cli_item_of(views, "spacing", 1));
  const char *first = cli_text_of(views, "first_file"), *last = cli_text_of(views, "last_file");
  if (first && strcmp(first, last) != 0) {
    const char *slash = strrchr(last, '/');
    cli_print_text("             ", first, "");
    cli_print_text(" to ", slash ? slash + 1 : last, "\n");
  } else if (first) {
    cli_print_text("             ", first, "\n");
  }
}

static void print_geometry(const json_t *geometry) {
  if (!json_object_get(geometry, "axis")) {
    printf("Beam         %s, on an orbit that FDK does not take\n", cli_text_of(geometry, "beam"));
    return;
  }
  if (cli_number_of(geometry, "source_to_axis") > 0) {
    printf("Beam         cone; %.6g mm to the axis, %.6g mm to the detector\n",
           cli_number_of(geometry, "source_to_axis"),
           cli_number_of(geometry, "source_to_detector"));
  } else {
    printf("Beam         parallel\n");
  }
  if (cli_number_of(geometry, "detector_radius") > 0) {
    printf("Detector     a cylinder with a radius of %.6g mm\n",
           cli_number_of(geometry, "detector_radius"));
  }
  const json_t *helix = json_object_get(geometry, "helix");
  const double turns = cli_number_of(helix, "turns");
  if (turns > 0) {
    printf("Helix        %.4g turns, of %.5g mm each\n", turns, cli_number_of(helix, "feed"));
  }
  const double step = cli_number_of(geometry, "angle_step");
  printf("Angles       steps of %.4g degrees over %.5g; the object turns %sclockwise%s\n",
         fabs(step), turns > 0 ? 360 * turns : cli_number_of(geometry, "arc"),
         step < 0 ? "counter" : "", cli_is(geometry, "short_scan") ? "; a short scan" : "");
  printf("Axis         %s%s\n",
         cli_is(geometry, "centre_known") ? "its offset is given"
                                          : "its offset is not given, and will be measured",
         cli_is(geometry, "displaced_detector") ? "; a half-fan scan" : "");
  printf("Field        %.5g mm across, %.5g mm along the axis\n",
         cli_number_of(geometry, "field_diameter"), cli_number_of(geometry, "field_height"));
}

static void print_corrections(const json_t *corrections) {
  const double flats = cli_number_of(corrections, "flats");
  if (!cli_is(corrections, "logarithm")) {
    printf("Open beam    none: the views are line integrals");
  } else if (flats > 0) {
    printf("Open beam    %.0f flat%s", flats, flats > 1 ? "s" : "");
  } else {
    printf("Open beam    %.6g", cli_number_of(corrections, "open_beam"));
  }
  printf("%s%s%s\n", cli_is(corrections, "open_beam_by_view") ? ", scaled in each view" : "",
         cli_is(corrections, "dark_image") ? "; a dark image" : "",
         cli_is(corrections, "defect_map") ? "; a defect map" : "");
  const size_t terms = json_array_size(json_object_get(corrections, "polynomial"));
  for (size_t term = 0; term < terms; ++term) {
    printf("%s%.6g%s", term ? ", " : "Polynomial   ", cli_item_of(corrections, "polynomial", term),
           term + 1 == terms ? "\n" : "");
  }
}

static void print_needs(const json_t *volume, const json_t *run) {
  printf("Volume       %.0f x %.0f x %.0f voxels of %.5g x %.5g x %.5g mm",
         cli_item_of(volume, "size", 0), cli_item_of(volume, "size", 1),
         cli_item_of(volume, "size", 2), cli_item_of(volume, "spacing", 0),
         cli_item_of(volume, "spacing", 1), cli_item_of(volume, "spacing", 2));
  print_bytes(", ", cli_number_of(volume, "bytes"), "\n");
  const char *device = cli_text_of(run, "device");
  const double slabs = cli_number_of(run, "slabs");
  cli_print_text("Runs on      ", device ? device : "the CPU", "");
  printf(", in %.0f slab%s\n", slabs, slabs > 1 ? "s" : "");
  print_bytes("Memory       ", cli_number_of(run, "host_memory"), device ? "" : "\n");
  if (device) {
    print_bytes(", and ", cli_number_of(run, "device_memory"), " on the GPU\n");
  }
  print_bytes("Disk         ", cli_number_of(run, "disk"), "");
  printf(" (%s)\n", cli_text_of(run, "output_format"));
}

static void print(const json_t *info) {
  printf("Format       %s\n", cli_text_of(info, "format"));
  print_views(json_object_get(info, "projections"));
  print_geometry(json_object_get(info, "geometry"));
  print_corrections(json_object_get(info, "corrections"));
  print_needs(json_object_get(info, "volume"), json_object_get(info, "run"));
}

static cone_status describe(const cli_request *request, cone_scan *scan, void *as_json,
                            cone_error *error) {
  (void)request;
  char *text;
  CLI_TRY(cone_scan_describe(scan, &text, error));
  return cli_show(text, *(const int *)as_json, print, error);
}

int cli_info_command(int argc, char **argv) {
  int as_json = 0;
  const cli_section own = {"The listing", flags, &as_json};
  return cli_run_scan_command(&(cli_scan_command){&usage, &own, NULL, describe}, NULL, argc, argv);
}
