#define _GNU_SOURCE
#include "tools/cli/flags/parser.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "conebeam/version.h"
#include "tools/cli/flags/released.h"
#include "tools/cli/terminal/messages.h"

#define FIRST_CODE 256 /* getopt_long returns this plus a flag's index, or else its letter */
#define WORD_CODE 1    /* and this for an argument that belongs to no flag */
#define HELP_COLUMN 30
#define HELP_WIDTH 100

typedef struct common_options {
  int help, version;
} common_options;

static const cli_flag common_flags[] = {
    {"help", 'h', NULL, cli_switch, offsetof(common_options, help), "print this help"},
    {"version", 'V', NULL, cli_switch, offsetof(common_options, version), "print the version"},
    {0},
};

/* The sets of flags in which a word is sought, in order. A release adds its set before ALL. */
enum { RELEASE_0_1, RTKFDK, ALL, SET_COUNT };

/* The flags of all sections, as getopt_long wants them. */
typedef struct flag_table {
  const cli_usage *usage;
  int count, set_sizes[SET_COUNT];
  const cli_flag *flags[CLI_MAX_FLAGS];
  void *fields[CLI_MAX_FLAGS];
  struct option sets[SET_COUNT][CLI_MAX_FLAGS + 1];
  char letters[2 * CLI_MAX_FLAGS + 3];
} flag_table;

int cli_lists(const char *names, const char *name) {
  char word[64];
  (void)snprintf(word, sizeof word, " %s ", name);
  return strstr(names, word) != NULL;
}

static int is_in_set(const flag_table *table, int set, const char *name) {
  const int is_released =
      cli_lists(table->usage->released, name) || cli_lists(" help version ", name);
  return set == ALL || (is_released && (set == RELEASE_0_1 || cli_lists(CLI_RTKFDK_FLAGS, name)));
}

static cone_status add_section(flag_table *table, const cli_section *section, cone_error *error) {
  for (const cli_flag *flag = section->flags; flag && flag->name; ++flag) {
    if (table->count == CLI_MAX_FLAGS) {
      return cone_error_set(error, CONE_UNSUPPORTED, "a command has over %d flags", CLI_MAX_FLAGS);
    }
    const int index = table->count++;
    table->flags[index] = flag;
    table->fields[index] = (char *)section->options + flag->offset;
    for (int set = 0; set < SET_COUNT; ++set) {
      if (is_in_set(table, set, flag->name)) {
        table->sets[set][table->set_sizes[set]++] = (struct option){
            flag->name, flag->value ? required_argument : no_argument, NULL, FIRST_CODE + index};
      }
    }
    if (flag->letter) {
      char *end = strchr(table->letters, '\0');
      end[0] = flag->letter;
      end[1] = flag->value ? ':' : '\0';
    }
  }
  return CONE_OK;
}

/* The index of the flag that getopt_long means by `code`, or -1. */
static int find_flag(const flag_table *table, int code) {
  for (int index = 0; index < table->count; ++index) {
    if (code == FIRST_CODE + index || (code != 0 && code == table->flags[index]->letter)) {
      return index;
    }
  }
  return -1;
}

static cone_status explain(const flag_table *table, const cli_usage *usage, const char *word,
                           cone_error *error) {
  const int index = find_flag(table, optopt);
  if (index >= 0) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "--%s %s", table->flags[index]->name,
                          table->flags[index]->value ? "needs a value" : "takes no value");
  }
  const int length = (int)strcspn(word, "=");
  const char *first = NULL;
  for (int other = 0; optopt == 0 && length > 2 && other < table->count; ++other) {
    const char *name = table->flags[other]->name;
    if (strncmp(name, word + 2, length - 2) != 0) {
      continue;
    }
    if (first) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT, "'%.*s' could be --%s or --%s", length,
                            word, first, name);
    }
    first = name;
  }
  return cone_error_set(error, CONE_INVALID_ARGUMENT, "unknown flag '%.*s'; see '%s --help'",
                        length, word, usage->name);
}

static cone_status add_word(const cli_usage *usage, char *word, cli_words *words,
                            cone_error *error) {
  if (words->count >= usage->most_words) {
    return cli_stray_word(word, error);
  }
  words->words[words->count++] = word;
  return CONE_OK;
}

cone_status cli_stray_word(const char *word, cone_error *error) {
  return cone_error_set(error, CONE_INVALID_ARGUMENT,
                        "stray word '%s'; a list takes commas and no spaces, as in 48,40,44", word);
}

static cone_status take_flag(const flag_table *table, int index, cone_error *error) {
  const cli_flag *flag = table->flags[index];
  const cone_status status = flag->parse(flag, optarg, table->fields[index], error);
  if (status != CONE_OK && error->message[0] != '`') { /* a setting names itself */
    return cone_error_set(error, status, "--%s: %s", flag->name, error->message);
  }
  return status;
}

static cone_status scan(const flag_table *table, const cli_usage *usage,
                        const common_options *common, int argc, char **argv, cli_words *words,
                        cone_error *error) {
  optind = 0; /* which makes getopt_long start afresh */
  opterr = 0;
  while (!common->help && !common->version) {
    const int at = optind > 0 ? optind : 1;
    int code = getopt_long(argc, argv, table->letters, table->sets[0], NULL);
    for (int set = 1; set < SET_COUNT && code == '?' && optopt == 0; ++set) {
      optind = at;
      code = getopt_long(argc, argv, table->letters, table->sets[set], NULL);
    }
    if (code == -1) {
      for (int index = optind; index < argc; ++index) {
        CLI_TRY(add_word(usage, argv[index], words, error));
      }
      break;
    }
    const int index = find_flag(table, code);
    CLI_TRY(code == WORD_CODE ? add_word(usage, optarg, words, error)
            : index >= 0      ? take_flag(table, index, error)
                              : explain(table, usage, argv[at], error));
  }
  return CONE_OK;
}

/* Prints words from `column` on, in lines that go on at `indent`. */
static void print_wrapped(const char *text, int column, int indent) {
  while (*text) {
    const int length = (int)strcspn(text, " ");
    if (column > indent && column + 1 + length > HELP_WIDTH) {
      column = printf("\n%*s", indent, "") - 1;
    }
    column += printf("%s%.*s", column > indent ? " " : "", length, text);
    text += length + (text[length] == ' ');
  }
  putchar('\n');
}

static void print_section(const cli_section *section) {
  const char *title = section->title;
  for (const cli_flag *flag = section->flags; flag && flag->name; ++flag) {
    if (!flag->help) {
      continue;
    }
    if (title) {
      printf("\n%s:\n", title);
      title = NULL;
    }
    int column = flag->letter ? printf("  -%c, ", flag->letter) : printf("      ");
    column +=
        printf("--%s%s%s", flag->name, flag->value ? " " : "", flag->value ? flag->value : "");
    if (column + 2 > HELP_COLUMN) {
      putchar('\n');
      column = 0;
    }
    printf("%*s", HELP_COLUMN - column, "");
    char help[CONE_MESSAGE_SIZE];
    (void)snprintf(help, sizeof help, "%s", flag->help);
    cli_name_flags(help);
    print_wrapped(help, HELP_COLUMN, HELP_COLUMN);
  }
}

static void print_help(const cli_usage *usage, const cli_section *sections, int section_count,
                       const cli_section *common) {
  printf("Usage: %s %s%s[FLAGS]\n\n", usage->name, usage->arguments ? usage->arguments : "",
         usage->arguments ? " " : "");
  print_wrapped(usage->summary, 0, 0);
  printf("\nExample:\n");
  for (const char *line = usage->example; *line;) {
    const int length = (int)strcspn(line, "\n");
    printf("  %.*s\n", length, line);
    line += length + (line[length] == '\n');
  }
  for (int section = 0; section < section_count; ++section) {
    print_section(&sections[section]);
  }
  print_section(common);
}

cone_status cli_parse(const cli_usage *usage, const cli_section *sections, int section_count,
                      int argc, char **argv, cli_words *words, cone_error *error) {
  *words = (cli_words){.words = calloc(argc + 1, sizeof *words->words)};
  if (!words->words) {
    return cli_out_of_memory(error);
  }
  /* "-" keeps the arguments in their order, and ":" keeps getopt_long quiet. */
  flag_table table = {.usage = usage, .letters = "-:"};
  common_options common = {0};
  const cli_section common_section = {"Help", common_flags, &common};
  for (int section = 0; section < section_count; ++section) {
    CLI_TRY(add_section(&table, &sections[section], error));
  }
  CLI_TRY(add_section(&table, &common_section, error));

  const cone_status status = scan(&table, usage, &common, argc, argv, words, error);
  if (common.help) {
    print_help(usage, sections, section_count, &common_section);
  } else if (common.version) {
    printf("conebeam %s\n", cone_version());
  }
  words->answered = common.help || common.version;
  return status;
}
