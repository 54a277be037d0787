/* One libFuzzer program for all targets:  fuzzer --target=NAME --file=SAMPLE... [libFuzzer's flags]
 *
 * The first byte of an input picks a sample, and the rest replaces that file while the target runs.
 * run.py makes the samples and gives the flags.
 */
#define _POSIX_C_SOURCE 200809L

#include "tests/fuzz/fuzzer.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "recon/io/files/files.h"

enum { MOST_SAMPLES = 64, MOST_SAMPLE_BYTES = 8192, OUTCOME_SLOTS = 512, EDGE_SLOTS = 1 << 15 };

static const struct {
  const char *name;
  fuzz_target *run;
} TARGETS[] = {
    {"config", fuzz_config},    {"filter", fuzz_filter},       {"image", fuzz_image},
    {"json", fuzz_json},        {"list", fuzz_list},           {"rtk_xml", fuzz_rtk_xml},
    {"scanner", fuzz_scanner},  {"vendor_file", fuzz_scanner}, {"vendor_image", fuzz_image},
    {"photograph", fuzz_image}, {"dicom", fuzz_image},         {"chunk", fuzz_chunk},
};

typedef struct sample {
  const char *path;
  int64_t size;
  uint8_t bytes[MOST_SAMPLE_BYTES];
} sample;

static fuzz_target *target;
static sample samples[MOST_SAMPLES];
static int sample_count;

/* libFuzzer keeps an input that sets one of these for the first time. */
__attribute__((section("__libfuzzer_extra_counters"), used, aligned(64))) static struct {
  uint8_t outcomes[OUTCOME_SLOTS];
  uint8_t edges[EDGE_SLOTS];
} counters;

/* NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the compiler's names */
int LLVMFuzzerInitialize(const int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
void __wrap___sanitizer_cov_trace_pc(void);
void __sanitizer_cov_trace_cmpf(float left, float right);
void __sanitizer_cov_trace_cmpd(double left, double right);

/* With --config=fuzz, GCC calls this in each basic block. libFuzzer understands only clang's
 * counters, so the linker sends the calls here. */
__attribute__((no_sanitize("address", "undefined"))) void __wrap___sanitizer_cov_trace_pc(void) {
  const uintptr_t place = (uintptr_t)__builtin_return_address(0) - (uintptr_t)&counters;
  uint8_t *counter = &counters.edges[(place * UINT64_C(0x9E3779B97F4A7C15) >> 32) % EDGE_SLOTS];
  *counter += *counter < UINT8_MAX;
}

/* libFuzzer has these for integers only. */
void __sanitizer_cov_trace_cmpf(float left, float right) {
  (void)left, (void)right;
}

void __sanitizer_cov_trace_cmpd(double left, double right) {
  (void)left, (void)right;
}

/* NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming) */

/* A new kind of message is progress too, and the only guide in a build without coverage. */
static void count_outcome(int which, const char *message) {
  uint32_t hash = (uint32_t)which;
  for (; *message && *message != '"'; ++message) {
    hash = *message >= 'a' && *message <= 'z' ? hash * 31 + (uint32_t)*message : hash;
  }
  counters.outcomes[hash % OUTCOME_SLOTS] = 1;
}

void fuzz_require(int holds, const char *promise) {
  if (!holds) {
    (void)fprintf(stderr, "It is not true that %s\n", promise);
    abort();
  }
}

static void add_sample(const char *path) {
  fuzz_require(sample_count < MOST_SAMPLES, "there is room for every sample");
  sample *added = &samples[sample_count++];
  added->path = path;
  int file = -1;
  fuzz_require(cone_io_open_file(path, &file, &added->size, NULL) == CONE_OK &&
                   added->size <= MOST_SAMPLE_BYTES &&
                   cone_io_read_at(file, 0, added->bytes, added->size, NULL) == CONE_OK,
               "each sample is a small file");
  (void)close(file);
}

/* Some file systems flush a file that was emptied first, so this cuts it afterwards. */
static void overwrite(const char *path, const uint8_t *bytes, int64_t size) {
  const int file = open(path, O_WRONLY);
  fuzz_require(file >= 0 && write(file, bytes, (size_t)size) == size && ftruncate(file, size) == 0,
               "the sample can be written");
  (void)close(file);
}

static const char *value_of(const char *argument, const char *flag) {
  return strncmp(argument, flag, strlen(flag)) == 0 ? argument + strlen(flag) : NULL;
}

/* NOLINTNEXTLINE(readability-identifier-naming) */
int LLVMFuzzerInitialize(const int *argc, char ***argv) {
  for (int index = 1; index < *argc; ++index) {
    const char *name = value_of((*argv)[index], "--target=");
    const char *path = value_of((*argv)[index], "--file=");
    for (size_t k = 0; name && k < sizeof TARGETS / sizeof *TARGETS; ++k) {
      target = strcmp(name, TARGETS[k].name) == 0 ? TARGETS[k].run : target;
    }
    if (path) {
      add_sample(path);
    }
  }
  fuzz_require(target && sample_count > 0, "--target and --file are given");
  /* A refused sample would leave most of its parser untried. */
  for (const sample *each = samples; each < samples + sample_count; ++each) {
    cone_error error = {0};
    const cone_status status = target(&(fuzz_input){each->path, each->bytes, each->size}, &error);
    (void)fputs(status == CONE_OK ? "" : error.message, stderr);
    fuzz_require(status == CONE_OK, "every sample is accepted");
  }
  return 0;
}

/* NOLINTNEXTLINE(readability-identifier-naming) */
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  if (size == 0) {
    return -1;
  }
  const int which = bytes[0] % sample_count;
  const sample *replaced = &samples[which];
  const fuzz_input input = {replaced->path, bytes + 1, (int64_t)size - 1};
  cone_error error = {0};
  overwrite(input.path, input.bytes, input.size);
  const cone_status status = target(&input, &error);
  overwrite(replaced->path, replaced->bytes, replaced->size);
  fuzz_require(status == CONE_OK || (error.status == status && error.message[0]),
               "a refusal comes with its status and a message");
  count_outcome(which, status == CONE_OK ? "" : error.message);
  return 0;
}
