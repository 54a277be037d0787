/* The targets that read a file, and then use what they read as a reconstruction would. */
#include <stdlib.h>
#include <string.h>

#include "conebeam/io/files.h"
#include "hal/base.h"
#include "recon/io/files/files.h"
#include "recon/io/readers/image_file.h"
#include "recon/io/scanners/folder.h"
#include "recon/io/text/angle_list.h"
#include "recon/io/text/angle_sequence.h"
#include "recon/io/text/vector_list.h"
#include "recon/job/records/journal.h"
#include "tests/fuzz/fuzzer.h"
#include "tools/cli/commands/batch_list.h"
#include "tools/cli/flags/config_file.h"

/* A few bytes may rightly unpack to a large image, which would only take time. */
enum { MOST_PIXELS_READ = 1 << 16, JOURNAL_SLICES = 8 };

static void use_geometry(const cone_geometry *geometry, const cone_detector *detector) {
  const int64_t last = cone_geometry_view_count(geometry) - 1;
  fuzz_require(last >= 0, "a geometry has views");
  double matrix[12];
  cone_view_parameters parameters;
  cone_orbit orbit;
  (void)cone_geometry_get_matrix(geometry, last, detector, matrix, NULL);
  (void)cone_geometry_get_parameters(geometry, last, &parameters, NULL, NULL);
  (void)cone_geometry_get_orbit(geometry, detector, &orbit, NULL);
}

cone_status fuzz_rtk_xml(const fuzz_input *input, cone_error *error) {
  cone_geometry *geometry = NULL;
  CONE_TRY(cone_geometry_read_rtk_xml(input->path, &geometry, error));
  const cone_detector detector = cone_detector_centred(8, 6, 10, 10);
  use_geometry(geometry, &detector);
  cone_geometry_destroy(geometry);
  return CONE_OK;
}

/* The buffer is exact, so that the sanitizer sees a single byte too many. */
static cone_status read_rectangle(const cone_io_image_file *file, const cone_region *region,
                                  cone_error *error) {
  float *pixels = malloc(sizeof *pixels * (size_t)(region->size[0] * region->size[1]));
  const cone_status status = pixels ? cone_io_image_file_read_floats(file, region, pixels, error)
                                    : cone_io_out_of_memory(error);
  free(pixels);
  return status;
}

cone_status fuzz_image(const fuzz_input *input, cone_error *error) {
  cone_io_image_file file;
  CONE_TRY(cone_io_image_file_open(input->path, NULL, &file, error));
  const int64_t *size = file.grid.size;
  const cone_region first_view = {.size = {size[0], size[1], 1}};
  const cone_region last_corner = {{size[0] / 2, size[1] / 2, size[2] - 1},
                                   {size[0] - size[0] / 2, size[1] - size[1] / 2, 1}};
  cone_status status = CONE_OK;
  if (size[0] * size[1] * size[2] <= MOST_PIXELS_READ &&
      (status = read_rectangle(&file, &first_view, error)) == CONE_OK) {
    status = read_rectangle(&file, &last_corner, error);
  }
  cone_io_image_file_close(&file);
  return status;
}

/* Each sample lies in a folder of its own, which is the scan. */
cone_status fuzz_scanner(const fuzz_input *input, cone_error *error) {
  char folder[64] = {0};
  memcpy(folder, input->path, cone_min((int64_t)strcspn(input->path, "/"), sizeof folder - 1));
  cone_io_scan scan;
  CONE_TRY(cone_io_folder_open(folder, &(cone_io_folder_options){0}, &scan, error));
  fuzz_require(cone_geometry_view_count(scan.geometry) == scan.stack.view_count,
               "a scan has as many images as views");
  use_geometry(scan.geometry, &scan.stack.detector);
  const int64_t *size = scan.stack.detector.size;
  float *pixels = size[0] * size[1] <= MOST_PIXELS_READ
                      ? malloc(sizeof *pixels * (size_t)(size[0] * size[1]))
                      : NULL;
  const cone_status status =
      pixels ? cone_io_stack_read_view(&scan.stack, scan.stack.view_count - 1, pixels, error)
             : CONE_OK;
  free(pixels);
  cone_io_scan_close(&scan);
  return status;
}

static cone_status read_vectors(cone_io_span text, cone_error *error) {
  cone_view_vectors *vectors = NULL;
  int64_t count = 0;
  CONE_TRY(cone_io_parse_vectors(text, &vectors, &count, error));
  cone_geometry *geometry = NULL;
  cone_detector detector;
  const cone_status status =
      cone_geometry_from_vectors(CONE_BEAM_CONE, vectors, count, 8, 6, &geometry, &detector, error);
  if (status == CONE_OK) {
    use_geometry(geometry, &detector);
  }
  cone_geometry_destroy(geometry);
  free(vectors);
  return status;
}

cone_status fuzz_list(const fuzz_input *input, cone_error *error) {
  const cone_io_span text = {(const char *)input->bytes, (int)input->size};
  if (strstr(input->path, "vectors")) {
    return read_vectors(text, error);
  }
  double *angles = NULL;
  int64_t count = 0;
  cone_io_span column;
  CONE_TRY(cone_io_sequence_as_column(text, &column, error));
  const cone_status status =
      cone_io_parse_angles(column.start ? column : text, &angles, &count, error);
  free((void *)column.start);
  CONE_TRY(status);
  fuzz_require(angles && count > 0, "a list has angles");
  free(angles);
  return CONE_OK;
}

static cone_status read_journal(cone_error *error) {
  const cone_fingerprint job = {"0123456789abcdef"};
  cone_journal *journal = NULL;
  cone_status status = cone_journal_create(".", &job, JOURNAL_SLICES, &journal, error);
  if (status == CONE_OK && (status = cone_journal_load(journal, &job, error)) == CONE_OK) {
    fuzz_require(cone_journal_finished_slices(journal) <= JOURNAL_SLICES, "slices count once");
  }
  cone_journal_destroy(journal);
  return status;
}

cone_status fuzz_json(const fuzz_input *input, cone_error *error) {
  if (strcmp(input->path, "journal.json") == 0) {
    return read_journal(error);
  }
  char *path = (char *)input->path;
  const cli_words words = {.words = &path, .count = 1};
  cli_batch_list list;
  const cone_status status = cli_batch_list_make(&words, "volumes", ".mha", &list, error);
  cli_batch_list_free(&list);
  return status;
}

static cone_status check_flag(void *user, const char *name, const char *value, cone_error *error) {
  (void)user, (void)error;
  fuzz_require(!strchr(name, '\n') && !(value && strchr(value, '\n')), "a flag is one line");
  return CONE_OK;
}

cone_status fuzz_config(const fuzz_input *input, cone_error *error) {
  if (memchr(input->bytes, '/', input->size)) {
    return CONE_OK; /* so that an include stays among the samples */
  }
  return cli_read_config(input->path, check_flag, NULL, error);
}
