/* What the fuzz targets share. To add one, give it a row in fuzzer.c and seeds in seeds.py. */
#ifndef TESTS_FUZZ_FUZZER_H
#define TESTS_FUZZ_FUZZER_H

#include <stdint.h>

#include "conebeam/status.h"

/* The bytes that libFuzzer made up. They are also in the file at `path`, which is one of the
 * target's sample files and lies among the others. */
typedef struct fuzz_input {
  const char *path;
  const uint8_t *bytes;
  int64_t size;
} fuzz_input;

/* It may refuse its input, but must then say why. */
typedef cone_status fuzz_target(const fuzz_input *input, cone_error *error);

fuzz_target fuzz_config;
fuzz_target fuzz_filter;
fuzz_target fuzz_chunk;
fuzz_target fuzz_image;
fuzz_target fuzz_json;
fuzz_target fuzz_list;
fuzz_target fuzz_rtk_xml;
fuzz_target fuzz_scanner;

/* Unless it holds, ends the program in a way that makes libFuzzer keep the input. */
void fuzz_require(int holds, const char *promise);

#endif
