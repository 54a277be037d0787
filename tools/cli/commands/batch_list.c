#define _GNU_SOURCE

#include "tools/cli/commands/batch_list.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "tools/cli/commands/scan_command.h"

#define JOB_FILE_VERSION 1

enum { MOST_JOBS = 100000, JOB_FILE_MEBIBYTES = 2 };

/* Each job parses the shared arguments, so a small file can ask for much work. */
enum { ARGUMENT_MEBIBYTES = 64, ARGUMENT_OVERHEAD = 40 };

typedef struct builder {
  const char *folder, *extension;
  cli_batch_list *list;
  size_t argument_bytes; /* of all jobs so far */
} builder;

static cone_status count_texts(builder *batch, const json_t *texts, cone_error *error) {
  if (texts && !json_is_array(texts)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "\"arguments\" must be a list");
  }
  for (size_t index = 0; index < json_array_size(texts); index++) {
    const json_t *text = json_array_get(texts, index);
    if (!json_is_string(text)) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT, "argument %zu is not in quotes",
                            index + 1);
    }
    batch->argument_bytes += json_string_length(text) + ARGUMENT_OVERHEAD;
  }
  return batch->argument_bytes <= (size_t)ARGUMENT_MEBIBYTES << 20
             ? CONE_OK
             : cone_error_set(error, CONE_INVALID_ARGUMENT,
                              "the arguments of all jobs together are over the limit of %d MiB",
                              ARGUMENT_MEBIBYTES);
}

/* NULL if memory runs out. */
static char *name_after_scan(const builder *batch, const char *scan) {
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
  const char *name = has_name ? scan + start : basename(real);
  const char *extension = batch->extension;
  char *path;
  const int length =
      asprintf(&path, "%s/%.*s%s%s", batch->folder, (int)(has_name ? end - start : strlen(name)),
               name, strchr("./", extension[0]) ? "" : ".", extension);
  free(real);
  return length < 0 ? NULL : path;
}

static cone_status add_job(builder *batch, cli_batch_entry job, const char *output,
                           cone_error *error) {
  cli_batch_list *list = batch->list;
  if (list->count == MOST_JOBS) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "a batch takes %d jobs at most", MOST_JOBS);
  }
  CLI_TRY(count_texts(batch, job.arguments[0], error));
  CLI_TRY(count_texts(batch, job.arguments[1], error));
  if (!output && !(job.scan && batch->folder)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "it needs an \"output\"");
  }
  job.output = output ? strdup(output) : name_after_scan(batch, job.scan);
  job.name = cone_text_printable(job.scan ? job.scan : output);
  list->entries[list->count++] = job;
  return job.name && job.output ? CONE_OK : cli_out_of_memory(error);
}

static cone_status add_listed_jobs(builder *batch, json_t *file, cone_error *error) {
  json_error_t fault;
  json_t *shared = NULL, *jobs;
  int version;
  if (json_integer_value(json_object_get(file, "version")) != JOB_FILE_VERSION) {
    return cone_error_set(error, CONE_UNSUPPORTED, "its \"version\" must be %d", JOB_FILE_VERSION);
  }
  if (json_unpack_ex(file, &fault, JSON_STRICT, "{s:i, s?o, s:o}", "version", &version, "arguments",
                     &shared, "jobs", &jobs) != 0) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "%s", fault.text);
  }
  if (json_array_size(jobs) == 0) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "\"jobs\" must be a list of jobs");
  }
  for (size_t index = 0; index < json_array_size(jobs); index++) {
    cli_batch_entry job = {.arguments = {shared}};
    const char *output = NULL;
    const cone_status status =
        json_unpack_ex(json_array_get(jobs, index), &fault, JSON_STRICT, "{s?s, s?s, s?o}", "scan",
                       &job.scan, "output", &output, "arguments", &job.arguments[1]) == 0
            ? add_job(batch, job, output, error)
            : cone_error_set(error, CONE_INVALID_ARGUMENT, "%s", fault.text);
    if (status != CONE_OK) {
      return cone_error_set(error, status, "job %zu: %s", index + 1, error->message);
    }
  }
  return CONE_OK;
}

static cone_status add_job_file(builder *batch, const char *path, cone_error *error) {
  struct stat file;
  if (stat(path, &file) != 0) {
    return cone_error_set(error, CONE_IO_ERROR, "%s: %s", path, strerror(errno));
  }
  if (!S_ISREG(file.st_mode) || file.st_size > JOB_FILE_MEBIBYTES << 20) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "%s: is not a regular file within the limit of %d MiB", path,
                          JOB_FILE_MEBIBYTES);
  }
  json_error_t fault;
  json_t *jobs = json_load_file(path, JSON_REJECT_DUPLICATES, &fault);
  if (!jobs) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "%s, line %d: %s", path, fault.line,
                          fault.text);
  }
  return json_array_append_new(batch->list->files, jobs) == 0
             ? cli_blame(path, add_listed_jobs(batch, jobs, error), error)
             : cli_out_of_memory(error);
}

cone_status cli_batch_list_make(const cli_words *words, const char *folder, const char *extension,
                                cli_batch_list *list, cone_error *error) {
  *list =
      (cli_batch_list){.entries = calloc(MOST_JOBS, sizeof *list->entries), .files = json_array()};
  builder batch = {.folder = folder, .extension = extension, .list = list};
  cone_status status = list->entries ? CONE_OK : cli_out_of_memory(error);
  for (int index = 0; index < words->count && status == CONE_OK; index++) {
    const char *word = words->words[index];
    status = cli_has_extension(word, ".json")
                 ? add_job_file(&batch, word, error)
                 : add_job(&batch, (cli_batch_entry){.scan = word}, NULL, error);
  }
  return status;
}

int cli_batch_entry_arguments(const cli_batch_entry *entry, const char **words) {
  int count = 0;
  for (int list = 0; list < 2; list++) {
    for (size_t index = 0; index < json_array_size(entry->arguments[list]); index++, count++) {
      if (words) {
        words[count] = json_string_value(json_array_get(entry->arguments[list], index));
      }
    }
  }
  return count;
}

void cli_batch_list_free(cli_batch_list *list) {
  for (int index = 0; index < list->count; index++) {
    cone_text_free(list->entries[index].name);
    free(list->entries[index].output);
  }
  free(list->entries);
  json_decref(list->files);
  *list = (cli_batch_list){0};
}
