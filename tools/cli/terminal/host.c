#include "tools/cli/terminal/host.h"

#include <malloc.h>

#include "tools/cli/terminal/interrupt.h"
#include "tools/cli/terminal/messages.h"

enum { FREED_SIZE = 1 << 17 }; /* malloc returns blocks of this size to the system */

static void write_line(void *user, cone_log_level level, const char *message) {
  const cli_host *host = user;
  if (level != CONE_LOG_INFO || host->verbose) {
    cli_print_line(level == CONE_LOG_WARNING ? "conebeam: warning: " : "", message);
  }
}

static void show_progress(void *user, const char *stage, double fraction) {
  cli_progress *bar = &((cli_host *)user)->bar;
  if (bar->label != stage) {
    cli_progress_start(bar, stage);
  }
  if (fraction < 1) {
    cli_progress_update(bar, fraction);
  } else {
    cli_progress_finish(bar);
    bar->label = NULL;
  }
}

static int is_cancelled(void *user) {
  (void)user;
  return cli_is_interrupted();
}

static void reword(void *user, char *message) {
  (void)user;
  cli_name_flags(message);
}

void cli_host_init(cli_host *host, const cone_ranks *ranks) {
  const int is_shown = !ranks || ranks->rank == 0;
  *host = (cli_host){.lent = {.struct_size = sizeof host->lent,
                              .logger = {host, is_shown ? write_line : NULL},
                              .user = host,
                              .progress = is_shown ? show_progress : NULL,
                              .is_cancelled = is_cancelled,
                              .reword = reword,
                              .ranks = ranks}};
}

void cli_prepare_process(const cone_job *job) {
  /* Otherwise each thread would keep the memory of its last call, and the budget would not hold. */
  if (cone_job_is_short_of_memory(job)) {
    mallopt(M_MMAP_THRESHOLD, FREED_SIZE);
  }
  cli_catch_interrupts();
}
