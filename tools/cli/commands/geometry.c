#define _DEFAULT_SOURCE
#include <math.h>
#include <stdlib.h>

#include "conebeam/io/files.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/flags/parser.h"
#include "tools/cli/terminal/messages.h"

#define DEGREE (M_PI / 180)
#define DEFAULT_SOURCE_TO_ISOCENTRE 1000
#define DEFAULT_SOURCE_TO_DETECTOR 1536

typedef struct options {
  const char *output;
  cli_number_field views;
  cli_number_field first_angle, arc, source_to_isocentre, source_to_detector, projection_x,
      projection_y;
  cli_number_field source_x, source_y, out_of_plane_angle, in_plane_angle, cylinder_radius;
  int verbose;
} options;

static const cli_usage usage = {
    .name = "conebeam geometry",
    .summary = "Writes the RTK geometry file of a circular orbit about y, as rtksimulatedgeometry "
               "does. Lengths are in mm and angles in degrees.",
    .example = "conebeam geometry -n 360 --sid 600 --sdd 900 -o geometry.xml",
    .released =
        " arc first_angle in_angle nproj out_angle output proj_iso_x proj_iso_y rad_cyl sdd sid"
        " source_x source_y verbose ",
};

static const cli_flag flags[] = {
    {"output", 'o', "FILE", cli_text, offsetof(options, output), "the geometry file"},
    {"nproj", 'n', "N", cli_count, offsetof(options, views), "the number of views"},
    {"first_angle", 'f', "DEGREES", cli_number, offsetof(options, first_angle),
     "the gantry angle of the first (default 0)"},
    {"arc", 'a', "DEGREES", cli_number, offsetof(options, arc),
     "N times the step between them; may be negative (default 360)"},
    {"sid", 0, "MM", cli_positive, offsetof(options, source_to_isocentre),
     "from the source to the isocentre (default 1000)"},
    {"sdd", 0, "MM", cli_not_negative, offsetof(options, source_to_detector),
     "from the source to the detector (default 1536); 0 is a parallel beam"},
    {"proj_iso_x", 0, "MM", cli_number, offsetof(options, projection_x),
     "the detector's offset across the axis"},
    {"proj_iso_y", 0, "MM", cli_number, offsetof(options, projection_y), "and along it"},
    {"source_x", 0, "MM", cli_number, offsetof(options, source_x),
     "the source's offset across the axis"},
    {"source_y", 0, "MM", cli_number, offsetof(options, source_y), "and along it"},
    {"out_angle", 0, "DEGREES", cli_number, offsetof(options, out_of_plane_angle),
     "the out-of-plane angle"},
    {"in_angle", 0, "DEGREES", cli_number, offsetof(options, in_plane_angle), "the in-plane angle"},
    {"rad_cyl", 0, "MM", cli_not_negative, offsetof(options, cylinder_radius),
     "the radius of a cylindrical detector (default 0, a flat one)"},
    {"verbose", 'v', NULL, cli_switch, offsetof(options, verbose), NULL},
    {0},
};

static cone_status make_geometry(const options *given, cone_geometry **geometry,
                                 cone_error *error) {
  CLI_TRY(cli_require("output", given->output != NULL, error));
  CLI_TRY(cli_require("nproj", given->views.given, error));
  const cone_view_parameters first = {
      .source_to_isocentre = cli_number_or(given->source_to_isocentre, DEFAULT_SOURCE_TO_ISOCENTRE),
      .source_to_detector = cli_number_or(given->source_to_detector, DEFAULT_SOURCE_TO_DETECTOR),
      .gantry_angle = given->first_angle.value * DEGREE,
      .out_of_plane_angle = given->out_of_plane_angle.value * DEGREE,
      .in_plane_angle = given->in_plane_angle.value * DEGREE,
      .source_offset = {given->source_x.value, given->source_y.value},
      .projection_offset = {given->projection_x.value, given->projection_y.value}};
  cone_geometry *flat = NULL;
  CLI_TRY(cone_geometry_circular(&first, (int64_t)given->views.value,
                                 cli_number_or(given->arc, 360) * DEGREE, &flat, error));
  const cone_status status =
      cone_geometry_cylindrical(flat, given->cylinder_radius.value, geometry, error);
  cone_geometry_destroy(flat);
  return status;
}

int cli_geometry_command(int argc, char **argv) {
  options given = {0};
  cli_words words;
  cone_error error = {0};
  cone_status status =
      cli_parse(&usage, &(cli_section){"The orbit", flags, &given}, 1, argc, argv, &words, &error);
  free(words.words);
  if (words.answered) {
    return CLI_EXIT_SUCCESS;
  }
  cone_geometry *geometry = NULL;
  if (status != CONE_OK || make_geometry(&given, &geometry, &error) != CONE_OK) {
    return cli_fail(CLI_EXIT_USAGE, &error);
  }
  status = cone_geometry_write_rtk_xml(given.output, geometry, &error);
  cone_geometry_destroy(geometry);
  return status == CONE_OK ? CLI_EXIT_SUCCESS : cli_fail(CLI_EXIT_FAILURE, &error);
}
