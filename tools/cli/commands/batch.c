/* conebeam batch. One job is reconstructed and written while the next is loaded and read ahead. */
#define _GNU_SOURCE

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hal/base.h"
#include "hal/os/system.h"
#include "recon/io/files/disk.h"
#include "recon/job/open_devices.h"
#include "recon/job/report.h"
#include "tools/cli/commands/batch_list.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/format_flags.h"
#include "tools/cli/terminal/interrupt.h"

enum {
  READ_AHEAD_SHARE = 4,     /* this part of the free memory may be filled with the next scan */
  READ_AHEAD_STEP = 1 << 17 /* the kernel may cut a longer request short */
};

static const cli_usage usage = {
    .name = "conebeam batch",
    .arguments = "SCAN_FOLDER...|JOBS.json",
    .summary =
        "Reconstructs many scans into the folder that --output names, or the jobs of a JSON "
        "file. The flags are those of conebeam fdk, and hold for every scan. A bad scan does "
        "not stop the rest. Run again, it skips what is finished and unchanged.",
    .example = "conebeam batch scans/* -o volumes --extension .nii.gz\n"
               "conebeam batch jobs.json --device all",
    .most_words = INT_MAX};

static const cli_flag flags[] = {
    {"extension", 0, ".EXT", cli_text, 0,
     "what follows a scan's name in its volume's name (default .mha; / for a TIFF stack)"},
    {0}};

static const cli_group batch_group = {
    .title = "Batches", .flags = flags, .options_size = sizeof(const char *)};

typedef enum outcome { NOT_RUN, DONE, SKIPPED, FAILED, OUTCOME_COUNT } outcome;

static const char *const outcome_names[] = {"not run", "done", "skipped", "failed"};

typedef struct result {
  outcome outcome;
  double seconds;
  int warnings;
  char *remark; /* the output or the error */
} result;

/* A job between its loading and its end. */
typedef struct task {
  const cli_batch_entry *entry;
  result *result;
  cli_job job;
  cli_run run;
  int has_begun;
  double load_seconds;
  pthread_t thread;
  int has_thread;
  atomic_int is_running;
} task;

static void end_task(task *work, outcome if_well, cone_status status, double seconds,
                     cone_error *error) {
  if (work->has_begun) {
    cli_run_end(&work->run, status, error);
  }
  *work->result =
      (result){status == CONE_OK ? if_well : FAILED, seconds, work->job.log.warning_count,
               cli_printable(status == CONE_OK ? work->run.plan.path : error->message)};
  if (status != CONE_OK) {
    cone_io_blame(work->entry->name, status, error);
    cli_fail(CLI_EXIT_FAILURE, error);
  }
  cli_job_free(&work->job);
}

static void *reconstruct(void *user) {
  task *work = user;
  cone_error error;
  const double start = cone_hal_now();
  const cone_status status = cli_run_reconstruct(&work->run, &error);
  end_task(work, DONE, status, work->load_seconds + cone_hal_now() - start, &error);
  work->is_running = 0;
  return NULL;
}

static void start_task(task *work) {
  work->is_running = 1;
  work->has_thread = pthread_create(&work->thread, NULL, reconstruct, work) == 0;
  if (!work->has_thread) {
    reconstruct(work);
  }
}

static void wait_for_task(task *work) {
  if (work->has_thread) {
    pthread_join(work->thread, NULL);
    work->has_thread = 0;
  }
}

/* `outputs` is a set of the names that earlier jobs took. */
static cone_status claim_output(const char *path, json_t *outputs, cone_error *error) {
  if (json_object_get(outputs, path)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "an earlier job also writes %s", path);
  }
  json_object_set_new_nocheck(outputs, path, json_true());
  return CONE_OK;
}

static cone_status begin_task(task *work, json_t *outputs, cone_error *error) {
  const cone_io_file_list *arguments = &work->entry->arguments;
  CONE_TRY(cli_job_parse(&work->job, &cli_fdk_usage, &batch_group, (int)arguments->count,
                         arguments->paths, error));
  ((cli_run_options *)cli_job_options(&work->job, &cli_run_group))->in_batch = 1;
  work->has_begun = 1;
  CONE_TRY(cli_run_begin(&work->run, &work->job, &cli_one_rank, error));
  CONE_TRY(claim_output(work->run.plan.path, outputs, error));
  return claim_output(work->run.report_path, outputs, error);
}

/* Returns nonzero if the job is now to be reconstructed, and otherwise ends it. */
static int load_task(task *work, json_t *outputs) {
  cone_error error;
  const double start = cone_hal_now();
  cone_status status = begin_task(work, outputs, &error);
  const int is_current = status == CONE_OK && cli_report_is_current(&work->run);
  if (status == CONE_OK && !is_current) {
    status = cli_run_load(&work->run, &error);
  }
  work->load_seconds = cone_hal_now() - start;
  if (status != CONE_OK || is_current) {
    end_task(work, SKIPPED, status, work->load_seconds, &error);
    return 0;
  }
  return 1;
}

/* Has the system fetch the files into its cache for as long as the job before is at work. */
static void read_ahead(const cone_io_file_list *files, const task *before) {
  int64_t room = cone_hal_free_memory() / READ_AHEAD_SHARE;
  for (int64_t index = 0; index < files->count && room > 0 && before->is_running; index++) {
    int file;
    int64_t size;
    if (cone_io_open_file(files->paths[index], &file, &size, NULL) == CONE_OK) {
      for (int64_t at = 0; at < cone_min(size, room) && before->is_running; at += READ_AHEAD_STEP) {
        posix_fadvise(file, at, READ_AHEAD_STEP, POSIX_FADV_WILLNEED);
      }
      room -= size;
      close(file);
    }
  }
}

static void run_all(const cli_batch_list *list, result *results) {
  task tasks[2] = {0};
  task *before = &tasks[0], *next = &tasks[1];
  json_t *outputs = json_object();
  cli_catch_interrupts();
  for (int index = 0; index < list->count && cli_check_interrupt(NULL) == CONE_OK; index++) {
    *next = (task){.entry = &list->entries[index], .result = &results[index]};
    if (load_task(next, outputs)) {
      read_ahead(&next->run.inputs, before);
      wait_for_task(before);
      start_task(next);
      task *free_task = before;
      before = next;
      next = free_task;
    }
  }
  wait_for_task(before);
  json_decref(outputs);
  cli_let_devices_cool();
}

/* Returns the exit code. */
static int print_summary(const cli_batch_list *list, const result *results) {
  int width = (int)strlen("SCAN"), counts[OUTCOME_COUNT] = {0};
  for (int index = 0; index < list->count; index++) {
    width = (int)cone_max(width, (int64_t)strlen(list->entries[index].name));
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

static cone_status check_usage(const cli_job *command, cone_error *error) {
  if (command->words.count == 0) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "give scan folders or a job file");
  }
  const cli_format_options *format = cli_job_options(command, &cli_format_group);
  if (command->preview || format->report) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "--%s names one file; give it for each job in a job file",
                          command->preview ? "preview" : "report");
  }
  for (int word = 0; word < command->words.count; word++) {
    const int is_job_file = cone_io_has_extension(command->words.words[word], ".json");
    CONE_TRY(cli_require("output", command->output || is_job_file, error));
  }
  return CONE_OK;
}

static cone_status prepare(cli_job *command, int argc, char **argv, cli_batch_list *list,
                           cone_error *error) {
  CONE_TRY(cli_job_parse(command, &usage, &batch_group, argc, argv, error));
  if (command->words.answered) {
    return CONE_OK;
  }
  const cone_status status = check_usage(command, error);
  command->bad_usage = status != CONE_OK;
  CONE_TRY(status);
  const char *extension = *(const char **)cli_job_options(command, &batch_group);
  CONE_TRY(cli_batch_list_make(command, extension ? extension : ".mha", list, error));
  return command->output ? cone_io_make_folder(command->output, error) : CONE_OK;
}

int cli_batch_command(int argc, char **argv) {
  cli_job command;
  cli_batch_list list = {0};
  cone_error error;
  cone_status status = prepare(&command, argc, argv, &list, &error);
  result *results = calloc(list.count + 1, sizeof *results);
  status = results ? status : cone_io_out_of_memory(&error);
  int exit_code = cli_job_exit_code(&command, status, &error);
  if (status == CONE_OK && list.count > 0) {
    run_all(&list, results);
    exit_code = print_summary(&list, results);
  }
  for (int index = 0; results && index < list.count; index++) {
    free(results[index].remark);
  }
  free(results);
  cli_batch_list_free(&list);
  cli_job_free(&command);
  return exit_code;
}
