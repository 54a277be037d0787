#include "tools/cli/flags/settings.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define THREADS_VARIABLE "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"

enum { NAME_SIZE = 48, MAX_SECTIONS = 32 };

static void respell(const char *name, char from, char to, char result[NAME_SIZE]) {
  (void)snprintf(result, NAME_SIZE, "%s", name);
  for (char *place = result; (place = strchr(place, from));) {
    *place = to;
  }
}

cone_status cli_setting(const cli_flag *flag, const char *text, void *field, cone_error *error) {
  char name[NAME_SIZE];
  respell(flag->name, '-', '_', name);
  char *american = strstr(name, "center");
  if (american) {
    american[4] = 'r', american[5] = 'e';
  }
  return cone_options_add(*(cone_options **)field, name, text ? text : "1", error);
}

static cone_status refuse(const cli_flag *flag, const char *text, void *field, cone_error *error) {
  (void)text, (void)field;
  return cone_error_set(error, CONE_UNSUPPORTED, "%s not supported",
                        strcmp(flag->name, "component") == 0 ? "vector images are"
                                                             : "motion compensation is");
}

/* The flags that are no settings, and other spellings of some that are. */
static const cli_flag program_flags[] = {
    {"verbose", 'v', NULL, cli_switch, offsetof(cli_settings, verbose),
     "say what was read, which kernel ran, and how long each stage took"},
    {"lowmem", 'l', NULL, cli_switch, offsetof(cli_settings, unused.given),
     "has no effect: projections are always read as they are needed"},
    {"divisions", 'd', "N", cli_count, offsetof(cli_settings, unused),
     "has no effect: the volume is divided to fit the memory"},
    {"subsetsize", 0, "N", cli_count, offsetof(cli_settings, unused),
     "has no effect: views are batched to suit the device"},
    {"auto-center", 0, NULL, cli_setting, offsetof(cli_settings, options), NULL},
    {"no-auto-center", 0, NULL, cli_setting, offsetof(cli_settings, options), NULL},
    {"signal", 0, "FILE", refuse, 0, NULL},
    {"dvf", 0, "FILE", refuse, 0, NULL},
    {"component", 0, "N", refuse, 0, NULL},
    {0},
};

static char find_letter(const char *name) {
  return (char)(cli_lists(" geometry path regexp output ", name) ? name[0] : 0);
}

typedef struct table {
  cli_flag flags[CLI_MAX_FLAGS + MAX_SECTIONS]; /* with an empty row after each section */
  char names[CLI_MAX_FLAGS][NAME_SIZE];
  cli_section sections[MAX_SECTIONS];
  int section_count;
} table;

static void add_settings(table *all, const char *group, cli_settings *settings) {
  cli_flag *flag = all->flags;
  const char *title = "";
  for (int32_t index = 0; cone_option_at(index); index++) {
    const cone_option_info *info = cone_option_at(index);
    if (group && strcmp(group, info->group) != 0) {
      continue;
    }
    if (strcmp(title, info->group) != 0) {
      title = info->group;
      all->sections[all->section_count++] = (cli_section){title, ++flag, settings};
    }
    respell(info->name, '_', '-', all->names[index]);
    *flag++ = (cli_flag){all->names[index],
                         find_letter(info->name),
                         info->value,
                         cli_setting,
                         offsetof(cli_settings, options),
                         strcmp(info->name, "dimension") == 0 ? NULL : info->help};
  }
}

/* rtkfdk has no flag for this, so scripts for it set ITK's variable. */
static cone_status take_threads_variable(cone_options *options, cone_error *error) {
  const char *variable = getenv(THREADS_VARIABLE);
  if (cone_options_get(options, "threads") || !variable || !*variable) {
    return CONE_OK;
  }
  double threads;
  CLI_TRY(cli_blame(THREADS_VARIABLE,
                    cone_text_to_number(variable, CONE_NUMBER_INDEX, &threads, error), error));
  return threads > 0 ? cone_options_set(options, "threads", variable, error) : CONE_OK;
}

cone_status cli_parse_settings(const cli_usage *usage, const char *group, const cli_section *own,
                               int argc, char **argv, cli_settings *settings, cli_words *words,
                               cone_error *error) {
  table all = {0};
  if (own) {
    all.sections[all.section_count++] = *own;
  }
  add_settings(&all, group, settings);
  if (!group) {
    all.sections[all.section_count++] = (cli_section){"The program", program_flags, settings};
  }
  CLI_TRY(cli_parse(usage, all.sections, all.section_count, argc, argv, words, error));
  return group || words->answered ? CONE_OK : take_threads_variable(settings->options, error);
}
