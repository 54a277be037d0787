#define _POSIX_C_SOURCE 200809L

#include "recon/io/scanners/folder.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "hal/base.h"
#include "recon/io/files/files.h"
#include "recon/io/flats/polarity.h"
#include "recon/io/readers/file_stack.h"
#include "recon/io/scanners/description.h"
#include "recon/io/scanners/shift_signs.h"
#include "recon/io/scanners/unknown_keys.h"

extern const cone_io_scanner cone_io_nikon, cone_io_skyscan, cone_io_phoenix, cone_io_rx_solutions,
    cone_io_varian, cone_io_nxtomo, cone_io_data_exchange, cone_io_zeiss, cone_io_elekta,
    cone_io_dicom;

/* The first that claims a file of the folder reads it. */
static const cone_io_scanner *const SCANNERS[] = {
    &cone_io_nikon,  &cone_io_skyscan, &cone_io_phoenix,       &cone_io_rx_solutions,
    &cone_io_varian, &cone_io_nxtomo,  &cone_io_data_exchange, &cone_io_rtk_folder,
    &cone_io_zeiss,  &cone_io_elekta,  &cone_io_dicom,
};

static void free_description(cone_io_description *description) {
  free(description->folder);
  cone_io_file_list_free(&description->files);
  cone_io_metadata_free(&description->metadata);
  cone_io_file_list_free(&description->views);
  free(description->vectors);
  free(description->view_shifts);
  free(description->angles);
  free(description->monitor);
  free((void *)description->list_text.start);
}

/* Sets *claimed to the scanner's metadata file among `paths`, or to NULL. */
static cone_status find_claimed(const cone_io_description *description,
                                const cone_io_scanner *scanner, const char *const *paths,
                                int64_t count, const char **claimed, cone_error *error) {
  const char *rival = NULL;
  int best = 0;
  *claimed = NULL;
  for (int64_t k = 0; k < count; ++k) {
    const int rank = scanner->claim(paths[k]);
    if (rank > best) {
      best = rank;
      *claimed = paths[k];
      rival = NULL;
    } else if (rank && rank == best && !rival) {
      const char *picked = scanner->pick ? scanner->pick(description, *claimed, paths[k]) : NULL;
      *claimed = picked ? picked : *claimed;
      rival = picked ? NULL : paths[k];
    }
  }
  return !rival ? CONE_OK
                : cone_error_set(error, CONE_UNSUPPORTED,
                                 "%s and %s are different %s scans; give the path of one of them "
                                 "in place of the folder",
                                 *claimed, cone_io_base_name(rival), scanner->name);
}

static cone_status recognise(cone_io_description *description, const char *path, int is_folder,
                             const cone_io_scanner **scanner, cone_error *error) {
  const char *const *paths = is_folder ? (const char *const *)description->files.paths : &path;
  for (size_t k = 0; k < sizeof SCANNERS / sizeof(const cone_io_scanner *); ++k) {
    CONE_TRY(find_claimed(description, SCANNERS[k], paths, is_folder ? description->files.count : 1,
                          &description->path, error));
    if (description->path) {
      *scanner = SCANNERS[k];
      return CONE_OK;
    }
  }
  description->path = path;
  *scanner = &cone_io_plain_folder;
  return CONE_OK;
}

static cone_status parse_metadata(cone_io_description *description, const cone_io_scanner *scanner,
                                  cone_error *error) {
  cone_io_span text = {0};
  CONE_TRY(cone_io_description_load(description, description->path, CONE_IO_MAX_METADATA_BYTES,
                                    &text, error));
  const cone_status status = scanner->parse(text, &description->metadata, error);
  free((void *)text.start);
  if (status == CONE_OK && description->metadata.count == 0) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "%s: holds no values", description->path);
  }
  return cone_io_blame(description->path, status, error);
}

/* Puts the scan's name in front of a message, unless that begins with a file of the scan. */
static cone_status blame(const cone_io_description *description, cone_status status,
                         cone_error *error) {
  const size_t length = strlen(description->folder);
  const int named = status != CONE_OK && error &&
                    strncmp(error->message, description->folder, length) == 0 &&
                    (error->message[length] == '/' || description->folder[length - 1] == '/');
  return named ? status : cone_io_blame(description->path, status, error);
}

static cone_status read_description(cone_io_description *description, const char *path,
                                    cone_error *error) {
  struct stat facts;
  const int is_folder = stat(path, &facts) != 0 || S_ISDIR(facts.st_mode);
  const size_t folder_length = (size_t)(cone_io_base_name(path) - path);
  description->folder = is_folder       ? strdup(path)
                        : folder_length ? strndup(path, folder_length)
                                        : strdup(".");
  if (!description->folder) {
    return cone_io_out_of_memory(error);
  }
  CONE_TRY(cone_io_list(description->folder, CONE_IO_FILES, 0, &description->files, error));
  const cone_io_scanner *scanner = NULL;
  CONE_TRY(recognise(description, path, is_folder, &scanner, error));
  description->named = !is_folder;
  description->scan->format = scanner->name;
  cone_default_corrections(&description->scan->corrections);
  if (!is_folder && scanner == &cone_io_plain_folder) {
    CONE_TRY(cone_io_file_list_add(&description->views, path, error));
  }
  if (scanner->parse) {
    CONE_TRY(parse_metadata(description, scanner, error));
  }
  CONE_TRY(blame(description, scanner->read(description, error), error));
  return blame(description, cone_io_description_check_unknown_keys(description, scanner, error),
               error);
}

static cone_status check_size(const cone_io_description *description, cone_error *error) {
  const cone_io_stack *stack = &description->scan->stack;
  for (int axis = 0; axis < 2; ++axis) {
    if (description->size[axis] > 0 &&
        description->size[axis] != (double)stack->detector.size[axis]) {
      return cone_error_set(
          error, CONE_INVALID_ARGUMENT, "%s: has %lld x %lld pixels, but %s says %.0f x %.0f",
          stack->files[0], (long long)stack->detector.size[0], (long long)stack->detector.size[1],
          cone_io_base_name(description->path), description->size[0], description->size[1]);
    }
  }
  return CONE_OK;
}

static cone_status finish(cone_io_description *description, cone_error *error) {
  cone_io_stack *stack = &description->scan->stack;
  if (!stack->source.read) {
    if (description->views.count == 0) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT, "%s: holds no views yet",
                            description->folder);
    }
    const int64_t count = description->options->growing ? 1 : description->views.count;
    CONE_TRY(cone_io_stack_open_as((const char *const *)description->views.paths, count,
                                   &description->scan->reading, &description->scan->allocator,
                                   stack, error));
    CONE_TRY(cone_io_description_settle_images(description, error));
  }
  CONE_TRY(check_size(description, error));
  if (!description->options->are_line_integrals) {
    CONE_TRY(cone_io_scan_settle_polarity(description->scan, description->options->growing, error));
  }
  CONE_TRY(cone_io_description_settle_signs(description, error));
  CONE_TRY(cone_io_description_make_geometry(description, error));
  return cone_io_description_make_open_beam(description, error);
}

cone_status cone_io_folder_open(const char *path, const cone_io_folder_options *options,
                                cone_io_scan *scan, cone_error *error) {
  *scan = (cone_io_scan){
      .reading = options->reading, .allocator = options->allocator, .logger = options->logger};
  cone_io_description description = {.options = options, .scan = scan, .logger = &options->logger};
  cone_status status = read_description(&description, path, error);
  if (status == CONE_OK) {
    status = finish(&description, error);
  }
  free_description(&description);
  if (status != CONE_OK) {
    cone_io_scan_close(scan);
  }
  return status;
}

cone_status cone_io_folder_views(const char *path, const cone_io_folder_options *options,
                                 cone_io_file_list *views, cone_error *error) {
  cone_io_scan scan = {.allocator = options->allocator};
  cone_io_description description = {.options = options, .scan = &scan, .logger = &options->logger};
  const cone_status status = read_description(&description, path, error);
  *views = (cone_io_file_list){0};
  if (status == CONE_OK) {
    *views = description.views;
    description.views = (cone_io_file_list){0};
  }
  free_description(&description);
  cone_io_scan_close(&scan);
  return status;
}
