#define _GNU_SOURCE

#include "recon/io/host/host.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "conebeam/findings.h"
#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/io/files/files.h"
#include "recon/io/text/json.h"

/* Takes over `item`. Returns zero if the array has its like already. */
static int add_once(json_t *array, json_t *item) {
  for (size_t index = 0; index < json_array_size(array); ++index) {
    if (json_equal(json_array_get(array, index), item)) {
      json_decref(item);
      return 0;
    }
  }
  json_array_append_new(array, item);
  return 1;
}

/* Returns zero for a warning or a finding that was given before. */
static int keep(cone_io_host *host, cone_log_level level, const char *message) {
  char code[CONE_FINDING_CODE_SIZE];
  int is_new = 1;
  if (level != CONE_LOG_INFO && cone_finding_code(message, code)) {
    is_new = add_once(host->findings, json_pack("{s:s, s:s, s:o}", "code", code, "level",
                                                level == CONE_LOG_WARNING ? "warning" : "notice",
                                                "message", cone_json_text(message)));
  }
  return level == CONE_LOG_WARNING ? add_once(host->warnings, cone_json_text(message)) : is_new;
}

static void write_line(void *user, cone_log_level level, const char *message) {
  cone_io_host *host = user;
  const cone_host *lent = &host->lent;
  char *reworded = lent->reword ? strdup(message) : NULL;
  pthread_mutex_lock(&host->mutex);
  if (reworded) {
    lent->reword(lent->user, reworded);
    message = reworded;
  }
  if (keep(host, level, message) && lent->logger.write) {
    lent->logger.write(lent->logger.user, level, message);
  }
  pthread_mutex_unlock(&host->mutex);
  free(reworded);
}

static cone_status check_ranks(const cone_ranks *ranks, cone_error *error) {
  if (ranks->rank < 0 || ranks->rank >= ranks->count || ranks->node_rank < 0 ||
      ranks->node_rank >= ranks->node_count) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "there is no rank %d of %d, or no rank %d of %d on a machine",
                          ranks->rank, ranks->count, ranks->node_rank, ranks->node_count);
  }
  if (ranks->count > 1 && !(ranks->least && ranks->broadcast && ranks->send && ranks->receive)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "several ranks need all four functions");
  }
  return CONE_OK;
}

cone_status cone_io_host_open(cone_io_host *host, const cone_host *lent, cone_error *error) {
  *host = (cone_io_host){.ranks = {.count = 1, .node_count = 1},
                         .logger = {host, write_line},
                         .mutex = PTHREAD_MUTEX_INITIALIZER,
                         .warnings = json_array(),
                         .findings = json_array()};
  if (lent) {
    /* NOLINTNEXTLINE(bugprone-sizeof-expression): the last field is a pointer */
    const size_t least = CONE_SIZE_THROUGH(cone_host, ranks);
    CONE_TRY(cone_hal_copy_in(&host->lent, sizeof host->lent, lent, least, "cone_host", error));
  }
  if (host->lent.ranks) {
    CONE_TRY(cone_hal_copy_in(&host->ranks, sizeof host->ranks, host->lent.ranks,
                              CONE_SIZE_THROUGH(cone_ranks, receive), "cone_ranks", error));
    CONE_TRY(check_ranks(&host->ranks, error));
    host->lent.ranks = &host->ranks;
  }
  if (!host->lent.allocator.allocate != !host->lent.allocator.release) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "an allocator needs both its functions");
  }
  return host->warnings && host->findings ? CONE_OK : cone_io_out_of_memory(error);
}

void cone_io_host_close(cone_io_host *host) {
  json_decref(host->warnings);
  json_decref(host->findings);
  pthread_mutex_destroy(&host->mutex);
}

void cone_io_host_forget(cone_io_host *host) {
  json_array_clear(host->warnings);
  json_array_clear(host->findings);
}

size_t cone_count_doubts(const json_t *findings, const char **first) {
  size_t count = 0;
  for (size_t index = 0; index < json_array_size(findings); ++index) {
    const char *level, *message;
    if (json_unpack(json_array_get(findings, index), "{s:s, s:s}", "level", &level, "message",
                    &message) == 0 &&
        strcmp(level, "warning") == 0 && count++ == 0) {
      *first = message;
    }
  }
  return count;
}

cone_status cone_io_check_cancel(const cone_io_host *host, cone_error *error) {
  return host->lent.is_cancelled && host->lent.is_cancelled(host->lent.user)
             ? cone_error_set(error, CONE_CANCELLED, "interrupted")
             : CONE_OK;
}

static void show(const cone_io_stage *stage, double fraction) {
  cone_io_host *host = stage->host;
  if (host->lent.progress) {
    pthread_mutex_lock(&host->mutex);
    host->lent.progress(host->lent.user, stage->name, fraction);
    pthread_mutex_unlock(&host->mutex);
  }
}

cone_status cone_io_stage_update(const cone_io_stage *stage, double fraction, cone_error *error) {
  if (fraction < 1) { /* which cone_io_stage_end alone shows */
    show(stage, fmax(fraction, 0));
  }
  return cone_io_check_cancel(stage->host, error);
}

static int update(void *stage, double fraction) {
  return cone_io_stage_update(stage, fraction, NULL) != CONE_OK;
}

cone_progress cone_io_stage_progress(cone_io_stage *stage) {
  return (cone_progress){stage, update};
}

cone_status cone_io_stage_end(const cone_io_stage *stage, cone_status status) {
  show(stage, 1);
  return status;
}
