#define _GNU_SOURCE
#include "tools/cli/flags/parser.h"

#include <getopt.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "conebeam/version.h"
#include "hal/base.h"
#include "recon/io/files/files.h"

#define MAX_FLAGS 255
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

/* Scripts for rtkfdk may shorten its flags, so these win when a prefix also fits a flag of ours. */
static const char rtkfdk_flags[] =
    " airthres binning component dimension direction divisions dvf geometry hann hannY hardware"
    " help i0 idark like lowercrop lowmem multiplier newdirection neworigin newspacing nodisplaced"
    " nolineint nonneg nsort origin output pad path radius regexp short signal size spacing spr"
    " submatch subsetsize uppercrop verbose version wpc ";

/* The flags of all sections, as getopt_long wants them. */
typedef struct flag_table {
  int count, rtkfdk_count;
  const cli_flag *flags[MAX_FLAGS];
  void *fields[MAX_FLAGS];
  struct option options[MAX_FLAGS + 1], rtkfdk_options[MAX_FLAGS + 1];
  char letters[2 * MAX_FLAGS + 3];
} flag_table;

static int is_rtkfdk_flag(const char *name) {
  char word[64];
  (void)snprintf(word, sizeof word, " %s ", name);
  return strstr(rtkfdk_flags, word) != NULL;
}

static cone_status add_section(flag_table *table, const cli_section *section, cone_error *error) {
  for (const cli_flag *flag = section->flags; flag && flag->name; ++flag) {
    if (table->count == MAX_FLAGS) {
      return cone_error_set(error, CONE_UNSUPPORTED, "a command has over %d flags", MAX_FLAGS);
    }
    const int index = table->count++;
    table->flags[index] = flag;
    table->fields[index] = (char *)section->options + flag->offset;
    table->options[index] = (struct option){
        flag->name, flag->value ? required_argument : no_argument, NULL, FIRST_CODE + index};
    if (is_rtkfdk_flag(flag->name)) {
      table->rtkfdk_options[table->rtkfdk_count++] = table->options[index];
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
  if (status != CONE_OK && error) {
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
    int code = getopt_long(argc, argv, table->letters, table->options, NULL);
    if (code == '?' && optopt == 0) {
      optind = at;
      code = getopt_long(argc, argv, table->letters, table->rtkfdk_options, NULL);
    }
    if (code == -1) {
      for (int index = optind; index < argc; ++index) {
        CONE_TRY(add_word(usage, argv[index], words, error));
      }
      break;
    }
    const int index = find_flag(table, code);
    CONE_TRY(code == WORD_CODE ? add_word(usage, optarg, words, error)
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
    print_wrapped(flag->help, HELP_COLUMN, HELP_COLUMN);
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
  static pthread_mutex_t getopt_mutex = PTHREAD_MUTEX_INITIALIZER;
  *words = (cli_words){.words = calloc(argc + 1, sizeof *words->words)};
  if (!words->words) {
    return cone_io_out_of_memory(error);
  }
  /* "-" keeps the arguments in their order, and ":" keeps getopt_long quiet. */
  flag_table table = {.letters = "-:"};
  common_options common = {0};
  const cli_section common_section = {"Help", common_flags, &common};
  for (int section = 0; section < section_count; ++section) {
    CONE_TRY(add_section(&table, &sections[section], error));
  }
  CONE_TRY(add_section(&table, &common_section, error));

  pthread_mutex_lock(&getopt_mutex);
  const cone_status status = scan(&table, usage, &common, argc, argv, words, error);
  pthread_mutex_unlock(&getopt_mutex);
  if (common.help) {
    print_help(usage, sections, section_count, &common_section);
  } else if (common.version) {
    printf("conebeam %s\n", cone_version());
  }
  words->answered = common.help || common.version;
  return status;
}
