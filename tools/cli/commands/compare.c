#include <stdio.h>
#include <stdlib.h>

#include "conebeam/io/files.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/flags/parser.h"
#include "tools/cli/terminal/host.h"
#include "tools/cli/terminal/messages.h"

enum { VOLUME, REFERENCE, MASK, FILE_COUNT };

typedef struct options {
  const char *paths[FILE_COUNT];
  cli_number_field tolerance;
} options;

static const cli_usage usage = {
    .name = "conebeam compare",
    .arguments = "VOLUME REFERENCE",
    .summary = "Prints how far one image is from another of the same size. The relative error is "
               "the norm of their difference over the norm of the reference.",
    .example = "conebeam compare volume.mha truth.mha --tolerance 0.3",
    .most_words = 2,
    .released = " mask tolerance ",
};

static const cli_flag flags[] = {
    {"mask", 'm', "FILE", cli_text, offsetof(options, paths[MASK]),
     "count only the voxels at which this image is not 0"},
    {"tolerance", 't', "X", cli_not_negative, offsetof(options, tolerance),
     "fail if the relative error is larger"},
    {0},
};

static cone_status compare(const options *given, cone_error *error) {
  cli_host host;
  cli_host_init(&host, NULL);
  cone_difference found = {.struct_size = sizeof found};
  CLI_TRY(cone_volume_compare(given->paths[VOLUME], given->paths[REFERENCE], given->paths[MASK],
                              &host.lent, &found, error));
  printf("relative error: %.4g\nrms error: %.4g\nlargest error: %.4g\nvoxels: %lld\n",
         found.relative, found.rms, found.largest, (long long)found.voxels);
  if (given->tolerance.given && found.relative > given->tolerance.value) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "%s: the relative error %.4g is over the tolerance %g",
                          given->paths[VOLUME], found.relative, given->tolerance.value);
  }
  return CONE_OK;
}

int cli_compare_command(int argc, char **argv) {
  options given = {0};
  cli_words words;
  cone_error error = {0};
  cone_status status = cli_parse(&usage, &(cli_section){"The comparison", flags, &given}, 1, argc,
                                 argv, &words, &error);
  for (int word = 0; word < words.count; ++word) {
    given.paths[word] = words.words[word];
  }
  free(words.words);
  if (words.answered) {
    return CLI_EXIT_SUCCESS;
  }
  if (status == CONE_OK && !given.paths[REFERENCE]) {
    status = cone_error_set(&error, CONE_INVALID_ARGUMENT, "give a volume and a reference");
  }
  if (status != CONE_OK) {
    return cli_fail(CLI_EXIT_USAGE, &error);
  }
  return compare(&given, &error) == CONE_OK ? CLI_EXIT_SUCCESS : cli_fail(CLI_EXIT_FAILURE, &error);
}
