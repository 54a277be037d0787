#define _GNU_SOURCE

#include "tools/cli/commands/batch_list.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "hal/base.h"
#include "recon/io/files/disk.h"
#include "recon/io/text/json.h"

#define JOB_FILE_VERSION 1

enum { MOST_JOBS = 100000, JOB_FILE_MEBIBYTES = 2 };

/* Each job has its own copy of the shared arguments, so a small file can ask for much memory. */
enum { ARGUMENT_MEBIBYTES = 64, ARGUMENT_OVERHEAD = 40 };

/* One job as it was asked for. Any field may be NULL. */
typedef struct request {
  const char *scan, *output;
  const json_t *shared_arguments, *arguments;
} request;

typedef struct builder {
  const cli_job *command;
  const char *extension;
  cone_io_file_list flags; /* the command line without its words */
  cli_batch_list *list;
  int64_t argument_bytes; /* of all jobs so far */
} builder;

static cone_status collect_flags(builder *batch, cone_error *error) {
  const cli_job *command = batch->command;
  for (int index = 0, word = 0; index < command->argc; index++) {
    if (word < command->words.count && command->argv[index] == command->words.words[word]) {
      word++;
    } else if (strcmp(command->argv[index], "--") != 0) {
      CONE_TRY(cone_io_file_list_add(&batch->flags, command->argv[index], error));
    }
  }
  return CONE_OK;
}

static cone_status add_texts(cone_io_file_list *arguments, const json_t *texts, cone_error *error) {
  if (texts && !json_is_array(texts)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "\"arguments\" must be a list");
  }
  for (size_t index = 0; index < json_array_size(texts); index++) {
    const char *text = json_string_value(json_array_get(texts, index));
    if (!text) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT, "argument %zu is not in quotes",
                            index + 1);
    }
    CONE_TRY(cone_io_file_list_add(arguments, text, error));
  }
  return CONE_OK;
}

static cone_status name_after_scan(const builder *batch, const char *scan,
                                   char path[CONE_IO_PATH_SIZE], cone_error *error) {
  char *real = realpath(scan, NULL); /* for a name such as "." */
  size_t end = strlen(scan);
  while (end > 0 && scan[end - 1] == '/') {
    end--;
  }
  size_t start = end;
  while (start > 0 && scan[start - 1] != '/') {
    start--;
  }
  const int has_name = !real || strspn(scan + start, ".") < end - start;
  const char *name = has_name ? scan + start : cone_io_base_name(real);
  const char *extension = batch->extension;
  const cone_status status = cone_io_make_path(path, error, "%s/%.*s%s%s", batch->command->output,
                                               (int)(has_name ? end - start : strlen(name)), name,
                                               strchr("./", extension[0]) ? "" : ".", extension);
  free(real);
  return status;
}

/* Of two flags with one value the later wins, so the most particular come last. */
static cone_status fill_arguments(const builder *batch, const request *job,
                                  cone_io_file_list *arguments, cone_error *error) {
  for (int64_t index = 0; index < batch->flags.count; index++) {
    CONE_TRY(cone_io_file_list_add(arguments, batch->flags.paths[index], error));
  }
  CONE_TRY(add_texts(arguments, job->shared_arguments, error));
  char path[CONE_IO_PATH_SIZE];
  const char *output = job->output;
  if (!output && job->scan && batch->command->output) {
    CONE_TRY(name_after_scan(batch, job->scan, path, error));
    output = path;
  }
  if (!output) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "it needs an \"output\"");
  }
  CONE_TRY(add_texts(arguments, job->arguments, error));
  const char *const last[] = {"--output", output, "--", job->scan};
  for (int index = 0; index < (job->scan ? 4 : 2); index++) {
    CONE_TRY(cone_io_file_list_add(arguments, last[index], error));
  }
  return CONE_OK;
}

static cone_status add_job(builder *batch, const request *job, cone_error *error) {
  cli_batch_list *list = batch->list;
  if (list->count == MOST_JOBS) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "a batch takes %d jobs at most", MOST_JOBS);
  }
  cli_batch_entry *entry = &list->entries[list->count++];
  CONE_TRY(fill_arguments(batch, job, &entry->arguments, error));
  for (int64_t index = 0; index < entry->arguments.count; index++) {
    batch->argument_bytes += (int64_t)strlen(entry->arguments.paths[index]) + ARGUMENT_OVERHEAD;
  }
  if (batch->argument_bytes > (int64_t)ARGUMENT_MEBIBYTES << 20) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "the arguments of all jobs together are over the limit of %d MiB",
                          ARGUMENT_MEBIBYTES);
  }
  entry->name = cli_printable(job->scan ? job->scan : job->output);
  return entry->name ? CONE_OK : cone_io_out_of_memory(error);
}

static cone_status add_listed_jobs(builder *batch, json_t *file, cone_error *error) {
  json_error_t fault;
  json_t *shared = NULL, *jobs;
  int version;
  if (json_unpack_ex(file, &fault, JSON_STRICT, "{s:i, s?o, s:o}", "version", &version, "arguments",
                     &shared, "jobs", &jobs) != 0) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "%s", fault.text);
  }
  if (json_array_size(jobs) == 0) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "\"jobs\" must be a list of jobs");
  }
  for (size_t index = 0; index < json_array_size(jobs); index++) {
    request job = {.shared_arguments = shared};
    const cone_status status =
        json_unpack_ex(json_array_get(jobs, index), &fault, JSON_STRICT, "{s?s, s?s, s?o}", "scan",
                       &job.scan, "output", &job.output, "arguments", &job.arguments) == 0
            ? add_job(batch, &job, error)
            : cone_error_set(error, CONE_INVALID_ARGUMENT, "%s", fault.text);
    if (status != CONE_OK) {
      return cone_error_set(error, status, "job %zu: %s", index + 1, error->message);
    }
  }
  return CONE_OK;
}

static cone_status add_word(builder *batch, const char *word, cone_error *error) {
  if (!cone_io_has_extension(word, ".json")) {
    return add_job(batch, &(request){.scan = word}, error);
  }
  json_t *file;
  CONE_TRY(cli_json_load(word, JOB_FILE_VERSION, JOB_FILE_MEBIBYTES, &file, error));
  const cone_status status = add_listed_jobs(batch, file, error);
  json_decref(file);
  return cone_io_blame(word, status, error);
}

cone_status cli_batch_list_make(const cli_job *command, const char *extension, cli_batch_list *list,
                                cone_error *error) {
  *list = (cli_batch_list){.entries = calloc(MOST_JOBS, sizeof *list->entries)};
  builder batch = {.command = command, .extension = extension, .list = list};
  cone_status status = list->entries ? collect_flags(&batch, error) : cone_io_out_of_memory(error);
  for (int word = 0; word < command->words.count && status == CONE_OK; word++) {
    status = add_word(&batch, command->words.words[word], error);
  }
  cone_io_file_list_free(&batch.flags);
  return status;
}

void cli_batch_list_free(cli_batch_list *list) {
  for (int index = 0; index < list->count; index++) {
    free(list->entries[index].name);
    cone_io_file_list_free(&list->entries[index].arguments);
  }
  free(list->entries);
  *list = (cli_batch_list){0};
}
