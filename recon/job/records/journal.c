#define _GNU_SOURCE

#include "recon/job/records/journal.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hal/base.h"
#include "hal/os/system.h"
#include "recon/io/files/disk.h"
#include "recon/io/text/json.h"

#define JOURNAL_VERSION 1
#define JOURNAL_MEBIBYTES 1

/* What is written survives the death of the process, but only what is flushed survives that of the
 * machine. Flushing each slab would hold short runs to the speed of the disk, so it is done this
 * often, and a journal from another boot is trusted only for what it calls flushed. */
#define FLUSH_SECONDS 60.0

/* The state of a slice, which is one letter in the file. */
enum { WAITING = '-', WRITTEN = 'w', FLUSHING = 'f', ON_DISK = 'd' };

struct cone_journal {
  pthread_mutex_t mutex;
  char path[CONE_IO_PATH_SIZE];
  cone_fingerprint job;
  char boot[64];
  cone_io_writer *writer;
  double flush_time;
  int is_flushing;
  int64_t slab_slices;
  int64_t next_slice; /* where the search for the next slab starts */
  int64_t slice_count;
  char slices[];
};

static void read_boot(cone_journal *journal) {
  FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
  if (file) {
    if (fscanf(file, "%63s", journal->boot) != 1) {
      journal->boot[0] = '\0';
    }
    fclose(file);
  }
}

cone_status cone_journal_create(const char *folder, const cone_fingerprint *job,
                                int64_t slice_count, cone_journal **journal, cone_error *error) {
  cone_journal *made = *journal = calloc(1, sizeof *made + slice_count + 1);
  if (!made) {
    return cone_io_out_of_memory(error);
  }
  pthread_mutex_init(&made->mutex, NULL);
  made->job = *job;
  made->slice_count = slice_count;
  memset(made->slices, WAITING, slice_count);
  read_boot(made);
  return folder ? cone_io_make_path(made->path, error, "%s/journal.json", folder) : CONE_OK;
}

static cone_status take_over(cone_journal *journal, const cone_fingerprint *older, json_t *file,
                             cone_error *error) {
  const char *job, *boot, *slices;
  if (json_unpack(file, "{s:s, s:s, s:s}", "job", &job, "boot", &boot, "slices", &slices) != 0) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "%s is damaged", journal->path);
  }
  if (strcmp(job, journal->job.text) != 0 && strcmp(job, older->text) != 0) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "the inputs or the settings are not those of the unfinished run");
  }
  if ((int64_t)strlen(slices) != journal->slice_count) {
    return CONE_OK; /* a later release gives this job another grid */
  }
  const int is_same_boot = boot[0] && strcmp(boot, journal->boot) == 0;
  for (int64_t slice = 0; slice < journal->slice_count; slice++) {
    if (slices[slice] == ON_DISK) {
      journal->slices[slice] = ON_DISK;
    } else if (is_same_boot && (slices[slice] == WRITTEN || slices[slice] == FLUSHING)) {
      journal->slices[slice] = WRITTEN;
    }
  }
  return CONE_OK;
}

cone_status cone_journal_load(cone_journal *journal, const cone_fingerprint *older,
                              cone_error *error) {
  if (access(journal->path, F_OK) != 0) {
    return CONE_OK;
  }
  json_t *file;
  CONE_TRY(cone_json_load(journal->path, JOURNAL_VERSION, JOURNAL_MEBIBYTES, &file, error));
  const cone_status status = take_over(journal, older, file, error);
  json_decref(file);
  return status;
}

int cone_journal_is_finished(const cone_journal *journal, int64_t slice) {
  return journal->slices[slice] != WAITING;
}

void cone_journal_forget(cone_journal *journal, int64_t slice) {
  journal->slices[slice] = WAITING;
}

static cone_status save(const cone_journal *journal, cone_error *error) {
  if (!journal->path[0]) {
    return CONE_OK;
  }
  char *text;
  CONE_TRY(
      cone_json_dump(json_pack("{s:i, s:s, s:s, s:s}", "version", JOURNAL_VERSION, "job",
                               journal->job.text, "boot", journal->boot, "slices", journal->slices),
                     CONE_JSON_TO_KEEP, &text, error));
  const cone_status status = cone_json_save(journal->path, text, error);
  free(text);
  return status;
}

/* Saves the journal, and then tells the writer how many slices are finished without a gap. In the
 * other order, saving would wait for the disk to take all that the writer then sends it. */
static cone_status publish(const cone_journal *journal, cone_error *error) {
  CONE_TRY(save(journal, error));
  const int64_t finished = (int64_t)strcspn(journal->slices, (const char[]){WAITING, '\0'});
  return journal->writer ? cone_io_writer_advance(journal->writer, finished, error) : CONE_OK;
}

static int64_t slab_size(const cone_journal *journal, int64_t first) {
  return cone_min(journal->slab_slices, journal->slice_count - first);
}

cone_status cone_journal_start(cone_journal *journal, int64_t slab_slices, cone_io_writer *writer,
                               cone_error *error) {
  journal->slab_slices = slab_slices;
  journal->writer = writer;
  journal->next_slice = 0;
  journal->flush_time = cone_hal_now();
  /* Writing a slice again may begin by emptying its file, so it must not count as finished. */
  for (int64_t first = 0; first < journal->slice_count; first += slab_slices) {
    if (memchr(journal->slices + first, WAITING, slab_size(journal, first))) {
      memset(journal->slices + first, WAITING, slab_size(journal, first));
    }
  }
  return publish(journal, error);
}

int64_t cone_journal_next_slab(cone_journal *journal) {
  pthread_mutex_lock(&journal->mutex);
  int64_t slab = -1;
  for (; slab < 0 && journal->next_slice < journal->slice_count;
       journal->next_slice += journal->slab_slices) {
    if (journal->slices[journal->next_slice] == WAITING) {
      slab = journal->next_slice / journal->slab_slices;
    }
  }
  pthread_mutex_unlock(&journal->mutex);
  return slab;
}

void cone_journal_stop(cone_journal *journal) {
  pthread_mutex_lock(&journal->mutex);
  journal->next_slice = journal->slice_count;
  pthread_mutex_unlock(&journal->mutex);
}

static void change_states(cone_journal *journal, char from, char to) {
  for (char *slice = journal->slices; (slice = strchr(slice, from));) {
    *slice = to;
  }
}

/* Lets go of the mutex meanwhile, so that other workers get their slabs. */
static cone_status flush(cone_journal *journal, cone_error *error) {
  journal->is_flushing = 1;
  change_states(journal, WRITTEN, FLUSHING);
  pthread_mutex_unlock(&journal->mutex);
  const cone_status status = cone_io_writer_sync(journal->writer, error);
  pthread_mutex_lock(&journal->mutex);
  change_states(journal, FLUSHING, status == CONE_OK ? ON_DISK : WAITING);
  journal->flush_time = cone_hal_now();
  journal->is_flushing = 0;
  const cone_status saved = save(journal, status == CONE_OK ? error : NULL);
  return status == CONE_OK ? saved : status;
}

cone_status cone_journal_finish(cone_journal *journal, int64_t slab, int on_disk,
                                cone_error *error) {
  pthread_mutex_lock(&journal->mutex);
  const int64_t first = slab * journal->slab_slices;
  memset(journal->slices + first, on_disk ? ON_DISK : WRITTEN, slab_size(journal, first));
  cone_status status = publish(journal, error);
  if (status == CONE_OK && journal->writer && !on_disk && !journal->is_flushing &&
      strchr(journal->slices, WAITING) && cone_hal_now() - journal->flush_time > FLUSH_SECONDS) {
    status = flush(journal, error);
  }
  pthread_mutex_unlock(&journal->mutex);
  return status;
}

int64_t cone_journal_finished_slices(cone_journal *journal) {
  pthread_mutex_lock(&journal->mutex);
  int64_t count = 0;
  for (int64_t slice = 0; slice < journal->slice_count; slice++) {
    count += journal->slices[slice] != WAITING;
  }
  pthread_mutex_unlock(&journal->mutex);
  return count;
}

void cone_journal_destroy(cone_journal *journal) {
  if (journal) {
    pthread_mutex_destroy(&journal->mutex);
    free(journal);
  }
}
