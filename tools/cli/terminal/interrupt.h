/* Ctrl-C and SIGTERM, as a request to stop at the next safe point. */
#ifndef TOOLS_CLI_TERMINAL_INTERRUPT_H
#define TOOLS_CLI_TERMINAL_INTERRUPT_H

/* From now on the first such signal is only noted. A second one ends the program at once. */
void cli_catch_interrupts(void);

/* Whether one has come. Any thread may ask. */
int cli_is_interrupted(void);

/* Ends the program by the signal that came, if one did, so that a shell's loop stops as well. */
void cli_pass_on_interrupt(void);

#endif
