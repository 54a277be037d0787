/* conebeam batch: gives the library's batch each job's settings, and sums up. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "tools/cli/commands/batch_list.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/commands/scan_command.h"
#include "tools/cli/terminal/interrupt.h"
#include "tools/cli/terminal/messages.h"

static const cli_usage usage = {
    .name = "conebeam batch",
    .arguments = "SCAN_FOLDER...|JOBS.json",
    .summary = "Reconstructs many scans into the folder that --output names, or the jobs of a JSON "
               "file. The flags are those of conebeam fdk, or of the command that --method names, "
               "and hold for every scan. A bad scan does "
               "not stop the rest. Run again, it skips what is finished and unchanged.",
    .example = "conebeam batch scans/* -o volumes --extension .nii.gz\n"
               "conebeam batch jobs.json --device all",
    .most_words = INT_MAX,
    .released = CLI_SCAN_FLAGS_0_1 " extension ",
};

static const cli_flag flags[] = {
    {"extension", 0, ".EXT", cli_text, 0,
     "what follows a scan's name in its volume's name (default .mha; / for a TIFF stack)"},
    {0}};

typedef enum outcome { NOT_RUN, DONE, SKIPPED, FAILED, OUTCOME_COUNT } outcome;

static const char *const outcome_names[] = {"not run", "done", "skipped", "failed"};

typedef struct result {
  outcome outcome;
  double seconds;
  int warnings;
  char *remark; /* the output or the error */
} result;

/* A job from its parsing to its end. */
typedef struct task {
  const cli_batch_entry *entry;
  result *result;
  cli_request request;
  const char *words[]; /* its whole command line, which the report records */
} task;

static void start_task(void *user, const cone_job *job) {
  (void)user;
  cli_prepare_process(job);
}

static void end_task(void *user, const cone_batch_result *end) {
  task *work = user;
  cone_error error = end->error;
  const int has_failed = error.status != CONE_OK;
  cli_name_flags(error.message);
  *work->result = (result){has_failed     ? FAILED
                           : end->skipped ? SKIPPED
                                          : DONE,
                           end->seconds, end->warnings,
                           cone_text_printable(has_failed ? error.message : end->output)};
  if (has_failed) {
    cli_blame(work->entry->name, error.status, &error);
    cli_fail(CLI_EXIT_FAILURE, &error);
  }
  cli_request_free(&work->request);
  free(work);
}

/* The command's flags, without its scans and job files. Returns their number. */
static int list_flags(const cli_request *command, const char **words) {
  int count = 0;
  for (int index = 0, word = 0; index < command->job.argument_count; index++) {
    const char *argument = command->job.arguments[index];
    if (word < command->words.count && argument == command->words.words[word]) {
      word++;
    } else if (strcmp(argument, "--") != 0) {
      words[count++] = argument;
    }
  }
  return count;
}

/* A job file's flags are parsed on top of the command's, so of two with one value theirs wins. */
static cone_status parse_task(task *work, const cli_request *command, const char **folder,
                              cone_error *error) {
  const cli_batch_entry *entry = work->entry;
  const char **words = work->words + 1; /* the parser skips the word before its first */
  const int first = list_flags(command, words);
  int count = first + cli_batch_entry_arguments(entry, words + first);
  const char *unused;
  cli_usage job_usage = usage;
  job_usage.most_words = !entry->scan;
  cli_request *request = &work->request;
  CLI_TRY(cli_request_parse(request, &job_usage, &(cli_section){"Batches", flags, &unused}, command,
                            NULL, count - first + 1, (char **)words + first - 1, error));
  if (request->words.answered) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "--help and --version are not for a job");
  }
  CLI_TRY(cone_options_set(request->settings.options, "output", entry->output, error));
  const char *const last[] = {"--output", entry->output, "--", entry->scan};
  for (int index = 0; index < (entry->scan ? 4 : 2); index++) {
    words[count++] = last[index];
  }
  request->job.arguments = words;
  request->job.argument_count = count;
  *folder = entry->scan ? entry->scan : request->words.words[0];
  return cli_check_scan(request, *folder, error);
}

static void add_task(cone_batch *batch, const cli_request *command, const cli_batch_entry *entry,
                     result *row) {
  enum { OWN_WORDS = 5 }; /* one before the flags, and the output and the scan after them */

  const size_t words =
      command->job.argument_count + cli_batch_entry_arguments(entry, NULL) + OWN_WORDS;
  task *work = calloc(1, sizeof *work + words * sizeof *work->words);
  if (!work) {
    return;
  }
  work->entry = entry;
  work->result = row;
  cone_batch_job job = {
      .struct_size = sizeof job, .user = work, .starting = start_task, .ended = end_task};
  cone_batch_result failure = {0};
  cone_status status = parse_task(work, command, &job.path, &failure.error);
  job.options = work->request.settings.options;
  job.host = &work->request.host.lent;
  job.settings = &work->request.job;
  if (status != CONE_OK || cone_batch_add(batch, &job, &failure.error) != CONE_OK) {
    end_task(work, &failure);
  }
}

static cone_status run_all(const cli_request *command, const cli_batch_list *list, result *results,
                           cone_error *error) {
  cone_batch *batch;
  CLI_TRY(cone_batch_create(&batch, error));
  cli_catch_interrupts();
  for (int index = 0; index < list->count && !cli_is_interrupted(); index++) {
    add_task(batch, command, &list->entries[index], &results[index]);
  }
  cone_batch_destroy(batch);
  return CONE_OK;
}

/* Returns the exit code. */
static int print_summary(const cli_batch_list *list, const result *results) {
  int width = (int)strlen("SCAN"), counts[OUTCOME_COUNT] = {0};
  for (int index = 0; index < list->count; index++) {
    const int length = (int)strlen(list->entries[index].name);
    width = length > width ? length : width;
  }
  printf("%-*s  %-7s  %8s  %8s  %s\n", width, "SCAN", "RESULT", "SECONDS", "WARNINGS",
         "OUTPUT OR ERROR");
  for (int index = 0; index < list->count; index++) {
    const result *row = &results[index];
    counts[row->outcome]++;
    printf("%-*s  %-7s  %8.1f  %8d  %s\n", width, list->entries[index].name,
           outcome_names[row->outcome], row->seconds, row->warnings,
           row->remark ? row->remark : "");
  }
  printf("%d done, %d skipped, %d failed", counts[DONE], counts[SKIPPED], counts[FAILED]);
  if (counts[NOT_RUN] > 0) {
    printf(", %d not run", counts[NOT_RUN]);
  }
  putchar('\n');
  return counts[FAILED] + counts[NOT_RUN] > 0 ? CLI_EXIT_FAILURE : CLI_EXIT_SUCCESS;
}

static cone_status check_usage(const cli_request *command, cone_error *error) {
  const cone_options *options = command->settings.options;
  const int has_preview = cone_options_get(options, "preview") != NULL;
  CLI_TRY(cone_options_check(options, error));
  if (command->words.count == 0) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "give scan folders or a job file");
  }
  if (has_preview || cone_options_get(options, "report")) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "--%s names one file; give it for each job in a job file",
                          has_preview ? "preview" : "report");
  }
  for (int word = 0; word < command->words.count; word++) {
    const int is_job_file = cli_has_extension(command->words.words[word], ".json");
    CLI_TRY(cli_require("output", cone_options_get(options, "output") || is_job_file, error));
  }
  return CONE_OK;
}

static cone_status prepare(const cli_request *command, const char *extension, cli_batch_list *list,
                           cone_error *error) {
  const char *folder = cone_options_get(command->settings.options, "output");
  CLI_TRY(cli_batch_list_make(&command->words, folder, extension, list, error));
  if (folder && mkdir(folder, S_IRWXU | S_IRWXG | S_IRWXO) != 0 && errno != EEXIST) {
    return cone_error_set(error, CONE_IO_ERROR, "cannot create %s: %s", folder, strerror(errno));
  }
  return CONE_OK;
}

/* Returns the exit code. */
static int run_batch(const cli_request *command, const char *extension) {
  cli_batch_list list = {0};
  cone_error error;
  cone_status status = prepare(command, extension, &list, &error);
  result *results = calloc(list.count + 1, sizeof *results);
  if (status == CONE_OK) {
    status = results ? run_all(command, &list, results, &error) : cli_out_of_memory(&error);
  }
  const int exit_code =
      status == CONE_OK ? print_summary(&list, results) : cli_fail(CLI_EXIT_FAILURE, &error);
  for (int index = 0; results && index < list.count; index++) {
    cone_text_free(results[index].remark);
  }
  free(results);
  cli_batch_list_free(&list);
  return exit_code;
}

int cli_batch_command(int argc, char **argv) {
  const char *extension = ".mha";
  cli_request command;
  cone_error error;
  cone_status status =
      cli_request_parse(&command, &usage, &(cli_section){"Batches", flags, &extension}, NULL, NULL,
                        argc, argv, &error);
  int exit_code = CLI_EXIT_SUCCESS;
  if (!command.words.answered) {
    status = status == CONE_OK ? check_usage(&command, &error) : status;
    exit_code =
        status == CONE_OK ? run_batch(&command, extension) : cli_fail(CLI_EXIT_USAGE, &error);
  }
  cli_request_free(&command);
  return exit_code;
}
