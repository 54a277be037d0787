/* The words by which flags and reports name the choices of a filter, in the order of their enums.
 */
#ifndef TOOLS_CLI_FILTER_FLAGS_H
#define TOOLS_CLI_FILTER_FLAGS_H

#include "conebeam/settings.h"
#include "tools/cli/flags/parser.h"

#define CLI_HARDWARE_WORDS "auto|cpu|cuda|reference"
#define CLI_PRECISION_WORDS "mixed|single"

static inline cli_word cli_hardware_name(cone_hardware hardware) {
  return cli_choice_word(CLI_HARDWARE_WORDS, hardware);
}

static inline cli_word cli_precision_name(cone_precision precision) {
  return cli_choice_word(CLI_PRECISION_WORDS, precision);
}

#endif
