/* Flags as tables. One row gives a flag its name, its help, its parser and its field. */
#ifndef TOOLS_CLI_FLAGS_PARSER_H
#define TOOLS_CLI_FLAGS_PARSER_H

#include <stddef.h>
#include <stdint.h>

#include "conebeam/status.h"

#define CLI_MAX_LIST 16

/* The fields that parsers fill. They start zeroed, so `given` and `count` tell what the user said.
 */
typedef struct cli_real {
  double value;
  int given;
} cli_real;

typedef struct cli_integer {
  int64_t value;
  int given;
} cli_integer;

typedef struct cli_list {
  double values[CLI_MAX_LIST];
  int count;
} cli_list;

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

/* Numbers are finite and fill the whole text. Lists are comma-separated, or made by repeating. */
cli_parser cli_switch;       /* int, set to 1 */
cli_parser cli_text;         /* const char *, pointing into the arguments; never empty */
cli_parser cli_choice;       /* cli_integer: the place of the word in a value such as "cpu|cuda" */
cli_parser cli_number;       /* cli_real */
cli_parser cli_positive;     /* cli_real above 0 */
cli_parser cli_not_negative; /* cli_real from 0 */
cli_parser cli_count;        /* cli_integer from 1 to INT32_MAX */
cli_parser cli_index;        /* cli_integer from 0 to INT32_MAX */
cli_parser cli_numbers;      /* cli_list; these four take what their singulars take */
cli_parser cli_positives;
cli_parser cli_counts;
cli_parser cli_indices;

typedef struct cli_word {
  char text[32];
} cli_word;

/* The word at a place of a value such as "cpu|cuda". It is empty past the last. */
cli_word cli_choice_word(const char *words, int64_t place);

/* For parsers of other values. */
cone_status cli_read_integer(const char *text, int64_t least, int64_t most, int64_t *value,
                             cone_error *error);

/* Fails, naming the flag, if the list was given with too few or too many values. */
cone_status cli_check_list(const char *name, const cli_list *list, int least, int most,
                           cone_error *error);

static inline double cli_real_or(cli_real field, double otherwise) {
  return field.given ? field.value : otherwise;
}

static inline int64_t cli_integer_or(cli_integer field, int64_t otherwise) {
  return field.given ? field.value : otherwise;
}

static inline double cli_item_or(const cli_list *list, int index, double otherwise) {
  return index < list->count ? list->values[index] : otherwise;
}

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
  const char *example; /* whole commands, one a line */
  int most_words;      /* how many arguments may belong to no flag */
} cli_usage;

/* What is left of a command line besides its flags. */
typedef struct cli_words {
  char **words; /* from malloc, pointing into the arguments */
  int count;
  int answered; /* nonzero if --help or --version was printed, and nothing else is to be done */
} cli_words;

/* Parses argv[1] onwards, which it leaves as they are. Any failure is bad usage. Free words->words
 * in either case. Calls from several threads take turns. */
cone_status cli_parse(const cli_usage *usage, const cli_section *sections, int section_count,
                      int argc, char **argv, cli_words *words, cone_error *error);

/* The failure for an argument that belongs to no flag. */
cone_status cli_stray_word(const char *word, cone_error *error);

/* Fails, naming the flag, unless `given` is nonzero. */
static inline cone_status cli_require(const char *name, int given, cone_error *error) {
  return given ? CONE_OK : cone_error_set(error, CONE_INVALID_ARGUMENT, "--%s is missing", name);
}

#endif
