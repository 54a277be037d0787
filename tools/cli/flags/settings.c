#define _GNU_SOURCE
#include "tools/cli/flags/settings.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/cli/flags/config_file.h"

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

static cone_status check_component(const cli_flag *flag, const char *text, void *field,
                                   cone_error *error) {
  (void)flag, (void)field;
  double component;
  CLI_TRY(cone_text_to_number(text, CONE_NUMBER_INDEX, &component, error));
  return component == 0 ? CONE_OK
                        : cone_error_set(error, CONE_UNSUPPORTED,
                                         "vector images are not supported, so only 0 is");
}

/* The flags that are no settings, and other spellings of some that are. */
static const cli_flag program_flags[] = {
    {"verbose", 'v', NULL, cli_switch, offsetof(cli_settings, verbose),
     "say what was read, which kernel ran, and how long each stage took"},
    {"config", 0, "FILE", cli_text, offsetof(cli_settings, config),
     "more flags, one a line as in size = 256,256,64; those on the command line win"},
    {"auto-center", 0, NULL, cli_setting, offsetof(cli_settings, options), NULL},
    {"no-auto-center", 0, NULL, cli_setting, offsetof(cli_settings, options), NULL},
    {"component", 0, "N", check_component, 0, NULL},
    {0},
};

static const cli_flag rtkfdk_flags[] = {
    {"lowmem", 'l', NULL, cli_switch, offsetof(cli_settings, unused.given),
     "has no effect: projections are always read as they are needed"},
    {"divisions", 'd', "N", cli_count, offsetof(cli_settings, unused),
     "has no effect: the volume is divided to fit the memory"},
    {"subsetsize", 0, "N", cli_count, offsetof(cli_settings, unused),
     "has no effect: views are batched to suit the device"},
    {0},
};

static char find_letter(const cli_usage *usage, const char *name) {
  const int has_letter = cli_lists(" geometry path regexp output ", name) ||
                         (usage->letters && cli_lists(usage->letters, name));
  return (char)(has_letter ? name[0] : 0);
}

/* The library refuses by name the settings of other methods, so those are only hidden. */
static int is_in_help(const cli_usage *usage, const char *name) {
  if (strcmp(name, "method") == 0) {
    return !usage->method || strcmp(usage->method, "fdk") == 0;
  }
  return strcmp(name, "dimension") != 0 &&
         (!usage->method || cone_option_applies(name, usage->method));
}

typedef struct table {
  cli_flag flags[CLI_MAX_FLAGS + MAX_SECTIONS]; /* with an empty row after each section */
  char names[CLI_MAX_FLAGS][NAME_SIZE];
  cli_section sections[MAX_SECTIONS];
  int section_count;
} table;

static void add_settings(table *all, const cli_usage *usage, const char *group,
                         cli_settings *settings) {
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
                         find_letter(usage, info->name),
                         info->value,
                         cli_setting,
                         offsetof(cli_settings, options),
                         is_in_help(usage, info->name) ? info->help : NULL};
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

typedef struct config_target {
  const cli_usage *usage;
  const table *flags;
  cli_settings *settings;
} config_target;

static cone_status take_config_flag(void *user, const char *name, const char *value,
                                    cone_error *error) {
  const config_target *target = user;
  char *flag = NULL;
  if (asprintf(&flag, "--%s%s%s", name, value ? "=" : "", value ? value : "") < 0) {
    return cli_out_of_memory(error);
  }
  char *arguments[] = {"", flag, NULL};
  cli_words words;
  cone_status status = cli_parse(target->usage, target->flags->sections,
                                 target->flags->section_count, 2, arguments, &words, error);
  free(words.words);
  free(flag);
  if (status == CONE_OK && target->settings->config) {
    status = cone_error_set(error, CONE_INVALID_ARGUMENT, "use include to name another file");
  }
  return status;
}

static void add_scan_flags(table *all, const cli_usage *usage, cli_settings *settings) {
  add_settings(all, usage, NULL, settings);
  all->sections[all->section_count++] = (cli_section){"The program", program_flags, settings};
  all->sections[all->section_count++] = (cli_section){
      "For RTK's scripts", usage->rtk_flags ? usage->rtk_flags : rtkfdk_flags, settings};
}

/* Adds each setting of `more` that `overriding`, which may be NULL, lacks. */
static cone_status add_options(cone_options *options, const cone_options *more,
                               const cone_options *overriding, cone_error *error) {
  for (int32_t index = 0; cone_option_at(index); index++) {
    const char *name = cone_option_at(index)->name, *text = cone_options_get(more, name);
    if (text && !(overriding && cone_options_get(overriding, name))) {
      CLI_TRY(cone_options_add(options, name, text, error));
    }
  }
  return CONE_OK;
}

/* Takes from the file of --config what the command line, which gave `given`, leaves open. */
static cone_status take_config(const cli_usage *usage, const cli_settings *given,
                               cli_settings *settings, cone_error *error) {
  cli_settings file = {0};
  CLI_TRY(cone_options_create(NULL, &file.options, error));
  table all = {0};
  add_scan_flags(&all, usage, &file);
  cone_status status =
      cli_read_config(given->config, take_config_flag, &(config_target){usage, &all, &file}, error);
  if (status == CONE_OK) {
    settings->verbose |= file.verbose;
    status = add_options(settings->options, file.options, given->options, error);
  }
  cone_options_destroy(file.options);
  return status;
}

static cone_status parse_scan_flags(const cli_usage *usage, table *all, int argc, char **argv,
                                    cli_settings *settings, cli_words *words, cone_error *error) {
  cli_settings given = {0};
  CLI_TRY(cone_options_create(NULL, &given.options, error));
  add_scan_flags(all, usage, &given);
  cone_status status =
      cli_parse(usage, all->sections, all->section_count, argc, argv, words, error);
  settings->verbose |= given.verbose;
  if (status == CONE_OK) {
    status = add_options(settings->options, given.options, NULL, error);
  }
  if (status == CONE_OK && given.config && !words->answered) {
    status = take_config(usage, &given, settings, error);
  }
  cone_options_destroy(given.options);
  return status;
}

/* Only FDK has several words, for the ways to compute it. */
static cone_status take_method(const char *method, cone_options *options, cone_error *error) {
  const char *given = cone_options_get(options, "method");
  if (!method || !given) {
    return method ? cone_options_set(options, "method", method, error) : CONE_OK;
  }
  const char *command = cli_lists(" direct auto hierarchical ", given) ? "fdk" : given;
  return strcmp(command, method) == 0
             ? CONE_OK
             : cone_error_set(error, CONE_INVALID_ARGUMENT,
                              "--method %s is for 'conebeam %s' and 'conebeam batch'", given,
                              command);
}

cone_status cli_parse_settings(const cli_usage *usage, const char *group, const cli_section *own,
                               int argc, char **argv, cli_settings *settings, cli_words *words,
                               cone_error *error) {
  table all = {0};
  if (own) {
    all.sections[all.section_count++] = *own;
  }
  if (group) {
    add_settings(&all, usage, group, settings);
    return cli_parse(usage, all.sections, all.section_count, argc, argv, words, error);
  }
  CLI_TRY(parse_scan_flags(usage, &all, argc, argv, settings, words, error));
  if (words->answered) {
    return CONE_OK;
  }
  CLI_TRY(take_method(usage->method, settings->options, error));
  return take_threads_variable(settings->options, error);
}
