#define _POSIX_C_SOURCE 200809L
#include "tools/cli/commands/scan_command.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "tools/cli/terminal/messages.h"

cone_status cli_request_parse(cli_request *request, const cli_usage *usage, const cli_section *own,
                              const cli_request *base, const cone_ranks *ranks, int argc,
                              char **argv, cone_error *error) {
  *request = (cli_request){.settings.verbose = base && base->settings.verbose,
                           .job = {.struct_size = sizeof request->job,
                                   .arguments = (const char *const *)argv + 1,
                                   .argument_count = argc - 1}};
  cli_settings *settings = &request->settings;
  cli_host_init(&request->host, ranks);
  CLI_TRY(cone_options_create(base ? base->settings.options : NULL, &settings->options, error));
  CLI_TRY(cli_parse_settings(usage, NULL, own, argc, argv, settings, &request->words, error));
  request->host.verbose = settings->verbose;
  return CONE_OK;
}

void cli_request_free(cli_request *request) {
  cone_options_destroy(request->settings.options);
  free(request->words.words);
  *request = (cli_request){0};
}

cone_status cli_check_scan(const cli_request *request, const char *folder, cone_error *error) {
  const cone_options *options = request->settings.options;
  return folder && cone_options_get(options, "path") ? cli_stray_word(folder, error)
                                                     : cone_scan_check(folder, options, error);
}

static cone_status check(const cli_scan_command *command, cli_request *request, void *own,
                         cone_error *error) {
  const char *folder = request->words.words[0];
  if (!folder || !cone_options_get(request->settings.options, "path")) {
    CLI_TRY(cone_options_check(request->settings.options, error));
    CLI_TRY(command->check ? command->check(request, own, error) : CONE_OK);
  }
  return cli_check_scan(request, folder, error);
}

static cone_status open_and_act(const cli_scan_command *command, const cli_request *request,
                                void *own, cone_error *error) {
  cone_scan *scan;
  CLI_TRY(cone_scan_open(request->words.words[0], request->settings.options, &request->host.lent,
                         &scan, error));
  const cone_status status = command->act(request, scan, own, error);
  cone_scan_close(scan);
  return status;
}

int cli_run_scan_command(const cli_scan_command *command, const cone_ranks *ranks, int argc,
                         char **argv) {
  void *own = command->own ? command->own->options : NULL;
  cli_request request;
  cone_error error = {0};
  cone_status status =
      cli_request_parse(&request, command->usage, command->own, NULL, ranks, argc, argv, &error);
  if (status == CONE_OK && !request.words.answered) {
    status = check(command, &request, own, &error);
  }
  /* A launcher may give its ranks different arguments. If one cannot go on, none does. */
  const int is_ready = status == CONE_OK && !request.words.answered;
  int exit_code = CLI_EXIT_USAGE;
  if (ranks ? ranks->least(ranks->user, is_ready) : is_ready) {
    status = open_and_act(command, &request, own, &error);
    exit_code = CLI_EXIT_FAILURE;
  } else if (is_ready) {
    status = cone_error_set(&error, CONE_INVALID_ARGUMENT, "another rank has other arguments");
  }
  cli_request_free(&request);
  if (status == CONE_OK) {
    return CLI_EXIT_SUCCESS;
  }
  return ranks && ranks->rank > 0 ? exit_code : cli_fail(exit_code, &error);
}

int cli_has_extension(const char *path, const char *extension) {
  const char *last = strrchr(path, '.');
  return last && strcasecmp(last, extension) == 0;
}
