/* Ctrl-C and SIGTERM, as a request to stop at the next safe point. */
#ifndef TOOLS_CLI_TERMINAL_INTERRUPT_H
#define TOOLS_CLI_TERMINAL_INTERRUPT_H

#include "conebeam/status.h"

/* From now on the first such signal is only noted. A second one ends the program at once. */
void cli_catch_interrupts(void);

/* Fails with CONE_CANCELLED once one has come. Any thread may ask. */
cone_status cli_check_interrupt(cone_error *error);

/* Ends the program by the signal that came, if one did, so that a shell's loop stops as well. */
void cli_pass_on_interrupt(void);

#endif
