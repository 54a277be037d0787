/* The jobs of a batch, from scan folders and job files. */
#ifndef TOOLS_CLI_COMMANDS_BATCH_LIST_H
#define TOOLS_CLI_COMMANDS_BATCH_LIST_H

#include <jansson.h>

#include "tools/cli/flags/parser.h"

typedef struct cli_batch_entry {
  char *name;       /* for the summary */
  const char *scan; /* or NULL */
  char *output;
  json_t *arguments[2]; /* its file's and its own: lists of text, or NULL */
} cli_batch_entry;

typedef struct cli_batch_list {
  cli_batch_entry *entries;
  int count;
  json_t *files; /* which the entries point into */
} cli_batch_list;

/* Each word is a scan folder or a job file, and must outlive the list. `folder`, which may be NULL,
 * is for volumes that are named after their scans, with `extension`. Free the list even after a
 * failure. */
cone_status cli_batch_list_make(const cli_words *words, const char *folder, const char *extension,
                                cli_batch_list *list, cone_error *error);

/* Returns the number of a job's arguments, and stores them unless `words` is NULL. */
int cli_batch_entry_arguments(const cli_batch_entry *entry, const char **words);

void cli_batch_list_free(cli_batch_list *list);

#endif
