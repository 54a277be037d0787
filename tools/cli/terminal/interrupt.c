#define _GNU_SOURCE

#include "tools/cli/terminal/interrupt.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>

static atomic_int caught;

static void note_signal(int number) {
  caught = number;
}

static void catch_signal(int number) {
  /* A signal that is ignored, as SIGHUP is under nohup, stays so. */
  struct sigaction before;
  if (sigaction(number, NULL, &before) == 0 && before.sa_handler == SIG_DFL) {
    const struct sigaction action = {.sa_handler = note_signal,
                                     .sa_flags = SA_RESETHAND | SA_RESTART};
    sigaction(number, &action, NULL);
  }
}

void cli_catch_interrupts(void) {
  if (!caught) {
    catch_signal(SIGINT);
    catch_signal(SIGTERM);
    catch_signal(SIGHUP);
  }
  /* A limit on the size of files then fails a write, as a full disk does. */
  signal(SIGXFSZ, SIG_IGN);
}

int cli_is_interrupted(void) {
  return caught != 0;
}

void cli_pass_on_interrupt(void) {
  if (caught) {
    fflush(stdout);
    raise(caught);
  }
}
