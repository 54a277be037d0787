/* Flags as tables. One row gives a flag its name, its help, its parser and its field. */
#ifndef TOOLS_CLI_FLAGS_PARSER_H
#define TOOLS_CLI_FLAGS_PARSER_H

#include <stddef.h>

#include "conebeam/io/text.h"
#include "tools/cli/base.h"

#define CLI_MAX_FLAGS 255

/* It starts zeroed, so `given` tells whether the user said anything. */
typedef struct cli_number_field {
  double value;
  int given;
} cli_number_field;

typedef struct cli_flag cli_flag;

/* The flag's name is put in front of an error. */
typedef cone_status cli_parser(const cli_flag *flag, const char *text, void *field,
                               cone_error *error);

/* For example: {"sid", 0, "MM", cli_positive, offsetof(options, sid), "source to axis"} */
struct cli_flag {
  const char *name;  /* without the dashes; NULL ends a table */
  char letter;       /* or 0 */
  const char *value; /* its name in the help; NULL for a switch */
  cli_parser *parse;
  size_t offset;    /* of the field in the options */
  const char *help; /* NULL hides the flag, as for another spelling */
};

cli_parser cli_switch; /* int, set to 1 */
cli_parser cli_text;   /* const char *, pointing into the arguments; never empty */
cli_parser cli_number; /* cli_number_field, as are the next three */
cli_parser cli_positive;
cli_parser cli_not_negative;
cli_parser cli_count; /* whole, from 1 to INT32_MAX */

static inline double cli_number_or(cli_number_field field, double otherwise) {
  return field.given ? field.value : otherwise;
}

/* Whether `name` is among `names`, which each stand between spaces. */
int cli_lists(const char *names, const char *name);

/* A table of flags, with its heading in the help and the struct that it fills. */
typedef struct cli_section {
  const char *title;
  const cli_flag *flags;
  void *options;
} cli_section;

/* What --help says about a command. */
typedef struct cli_usage {
  const char *name;      /* such as "conebeam fdk" */
  const char *arguments; /* such as "[SCAN_FOLDER]", or NULL */
  const char *summary;
  const char *example;  /* whole commands, one a line */
  int most_words;       /* how many arguments may belong to no flag */
  const char *released; /* its flags in release 0.1.0, as in released.h */

  /* For a command that takes a scan */
  const char *method;  /* the word of that setting which it stands for; NULL takes any */
  const char *letters; /* the settings, besides the files', that their first letter stands for */
  const cli_flag *rtk_flags; /* those of RTK's program that are no settings; NULL for rtkfdk's */
} cli_usage;

/* What is left of a command line besides its flags. */
typedef struct cli_words {
  char **words; /* from malloc, pointing into the arguments */
  int count;
  int answered; /* nonzero if --help or --version was printed, and nothing else is to be done */
} cli_words;

/* Parses argv[1] onwards, which it leaves as they are. Any failure is bad usage. Free words->words
 * in either case. Not thread-safe, since getopt_long is not. */
cone_status cli_parse(const cli_usage *usage, const cli_section *sections, int section_count,
                      int argc, char **argv, cli_words *words, cone_error *error);

/* The failure for an argument that belongs to no flag. */
cone_status cli_stray_word(const char *word, cone_error *error);

/* Fails, naming the flag, unless `given` is nonzero. */
static inline cone_status cli_require(const char *name, int given, cone_error *error) {
  return given ? CONE_OK : cone_error_set(error, CONE_INVALID_ARGUMENT, "--%s is missing", name);
}

#endif
