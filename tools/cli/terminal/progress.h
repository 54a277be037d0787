/* A progress bar with the time left, on stderr. It shows only on a terminal, and only once the work
 * has taken a moment. Messages clear it first. */
#ifndef TOOLS_CLI_TERMINAL_PROGRESS_H
#define TOOLS_CLI_TERMINAL_PROGRESS_H

typedef struct cli_progress {
  const char *label;
  int on_terminal;
  double start_time, drawn_time;
  double start_fraction; /* of the first update: what a resumed run had done before */
} cli_progress;

/* `label` must last as long as the bar. */
void cli_progress_start(cli_progress *bar, const char *label);

/* `fraction` runs from 0 to 1. Cheap, and may be called from any thread. */
void cli_progress_update(cli_progress *bar, double fraction);

/* Takes the bar off the screen. */
void cli_progress_finish(cli_progress *bar);

/* Wipes any bar off its line until its next update. Hold stderr's lock while printing after it. */
void cli_progress_clear(void);

#endif
