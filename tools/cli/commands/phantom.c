#include <stdlib.h>

#include "conebeam/io/files.h"
#include "conebeam/phantom.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/flags/settings.h"
#include "tools/cli/terminal/host.h"
#include "tools/cli/terminal/messages.h"

#define MAX_ELLIPSOIDS 256
#define ELLIPSOID_VALUES 7
#define DEFAULT_SCALE 128

typedef struct phantom {
  cone_ellipsoid ellipsoids[MAX_ELLIPSOIDS];
  int64_t count;
} phantom;

typedef struct options {
  cli_settings settings;
  cli_number_field scale;
  phantom phantom;
} options;

static const cli_usage usage = {
    .name = "conebeam phantom",
    .summary = "Draws the Shepp-Logan head, or ellipsoids of your own. With --geometry it writes "
               "their exact projections instead, and the first two components of the grid are the "
               "detector's. Lengths are in mm.",
    .example = "conebeam phantom -o truth.mha --size 128 --spacing 2\n"
               "conebeam phantom -g geometry.xml -o projections.mha --size 256 --spacing 1.6",
    .released =
        " dimension direction ellipsoid geometry like origin output phantomscale size spacing ",
};

static cone_status add_ellipsoid(const cli_flag *flag, const char *text, void *field,
                                 cone_error *error) {
  phantom *shapes = field;
  (void)flag;
  double values[2 * ELLIPSOID_VALUES];
  int32_t count = 0;
  CLI_TRY(
      cone_text_to_numbers(text, CONE_NUMBER_FINITE, values, 2 * ELLIPSOID_VALUES, &count, error));
  if (count != ELLIPSOID_VALUES || values[3] <= 0 || values[4] <= 0 || values[5] <= 0) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "'%s' is not a centre, three positive semi-axes and a density", text);
  }
  if (shapes->count == MAX_ELLIPSOIDS) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "over %d ellipsoids", MAX_ELLIPSOIDS);
  }
  shapes->ellipsoids[shapes->count++] = cone_ellipsoid_upright(values, values + 3, values[6]);
  return CONE_OK;
}

static const cli_flag flags[] = {
    {"output", 'o', "FILE", cli_setting, offsetof(options, settings.options),
     "the volume or the projections"},
    {"geometry", 'g', "FILE", cli_setting, offsetof(options, settings.options),
     "RTK geometry XML to project through"},
    {"phantomscale", 0, "MM", cli_positive, offsetof(options, scale),
     "the radius of the sphere that the head fits in (default 128)"},
    {"ellipsoid", 0, "X,Y,Z,A,B,C,DENSITY", add_ellipsoid, offsetof(options, phantom),
     "a centre, semi-axes and a density in 1/mm, in place of the head; repeat it for more, and "
     "their densities add"},
    {0},
};

static cone_status make_image(options *given, cone_error *error) {
  phantom *shapes = &given->phantom;
  if (shapes->count == 0) {
    cone_phantom_shepp_logan(cli_number_or(given->scale, DEFAULT_SCALE), shapes->ellipsoids);
    shapes->count = CONE_SHEPP_LOGAN_ELLIPSOIDS;
  }
  cli_host host;
  cli_host_init(&host, NULL);
  return cone_phantom_write(shapes->ellipsoids, shapes->count, given->settings.options, &host.lent,
                            error);
}

static cone_status parse(options *given, int argc, char **argv, cli_words *words,
                         cone_error *error) {
  const cli_section own = {"The phantom", flags, given};
  CLI_TRY(cone_options_create(NULL, &given->settings.options, error));
  CLI_TRY(cli_parse_settings(&usage, cone_option_named("size")->group, &own, argc, argv,
                             &given->settings, words, error));
  if (given->scale.given && given->phantom.count > 0) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "--phantomscale is for the head, which --ellipsoid replaces");
  }
  CLI_TRY(
      cli_require("output", cone_options_get(given->settings.options, "output") != NULL, error));
  return cone_options_check(given->settings.options, error);
}

int cli_phantom_command(int argc, char **argv) {
  options given = {0};
  cli_words words = {0};
  cone_error error = {0};
  const cone_status status = parse(&given, argc, argv, &words, &error);
  const int exit_code = words.answered                          ? CLI_EXIT_SUCCESS
                        : status != CONE_OK                     ? cli_fail(CLI_EXIT_USAGE, &error)
                        : make_image(&given, &error) != CONE_OK ? cli_fail(CLI_EXIT_FAILURE, &error)
                                                                : CLI_EXIT_SUCCESS;
  free(words.words);
  cone_options_destroy(given.settings.options);
  return exit_code;
}
