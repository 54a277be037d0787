#define _POSIX_C_SOURCE 200809L
#include "tools/cli/terminal/progress.h"

#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#define QUIET_SECONDS 0.3
#define REDRAW_SECONDS 0.1
#define BAR_CELLS 30
#define LONGEST_SECONDS 359999 /* 99:59:59 */
#define CLEAR_LINE "\r\033[K"

/* Guards every bar, and whether one is on the screen. It is taken inside stderr's lock. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int showing;

static double read_clock(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void cli_progress_start(cli_progress *bar, const char *label) {
  *bar = (cli_progress){.label = label,
                        .on_terminal = isatty(STDERR_FILENO),
                        .start_time = read_clock(),
                        .start_fraction = -1};
}

static void format_time_left(const cli_progress *bar, double fraction, double now, char *text,
                             size_t size) {
  const double done = fraction - bar->start_fraction;
  text[0] = '\0';
  if (done > 0) {
    const int left =
        (int)fmin(ceil((now - bar->start_time) * (1 - fraction) / done), LONGEST_SECONDS);
    (void)snprintf(text, size, "  %d:%02d:%02d left", left / 3600, left / 60 % 60, left % 60);
  }
}

static void draw(const cli_progress *bar, double fraction, double now) {
  char cells[BAR_CELLS + 1] = "", time_left[48], line[256];
  for (int cell = 0; cell < BAR_CELLS; ++cell) {
    cells[cell] = cell + 1 <= fraction * BAR_CELLS ? '#' : '.';
  }
  format_time_left(bar, fraction, now, time_left, sizeof time_left);
  (void)snprintf(line, sizeof line, "%.100s [%s] %3d%%%s", bar->label, cells, (int)(100 * fraction),
                 time_left);
  /* A line that wrapped could not be wiped. */
  struct winsize window = {0};
  (void)ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
  (void)fprintf(stderr, CLEAR_LINE "%.*s", window.ws_col > 0 ? window.ws_col - 1 : -1, line);
  showing = 1;
}

void cli_progress_update(cli_progress *bar, double fraction) {
  if (!bar->on_terminal) {
    return;
  }
  fraction = fmin(fmax(fraction, 0), 1);
  const double now = read_clock();
  flockfile(stderr);
  pthread_mutex_lock(&mutex);
  if (bar->start_fraction < 0) {
    bar->start_fraction = fraction;
    bar->start_time = now;
  }
  if (now >= bar->start_time + QUIET_SECONDS && now >= bar->drawn_time + REDRAW_SECONDS) {
    bar->drawn_time = now;
    draw(bar, fraction, now);
  }
  pthread_mutex_unlock(&mutex);
  funlockfile(stderr);
}

void cli_progress_clear(void) {
  flockfile(stderr);
  pthread_mutex_lock(&mutex);
  if (showing) {
    (void)fputs(CLEAR_LINE, stderr);
  }
  showing = 0;
  pthread_mutex_unlock(&mutex);
  funlockfile(stderr);
}

void cli_progress_finish(cli_progress *bar) {
  if (bar->on_terminal) {
    cli_progress_clear();
  }
}
