#include "recon/job/methods/saved_pass.h"

#include "hal/base.h"
#include "recon/io/files/disk.h"

int64_t cone_saved_pass_number(const char *path) {
  int64_t number = 0;
  const cone_status status = cone_io_read_file_at(path, 0, &number, sizeof number, NULL);
  return status == CONE_OK && number > 0 && number <= CONE_MAX_PASSES ? number : 0;
}

static cone_status write_bytes(void *user, const void *bytes, size_t size, cone_error *error) {
  cone_saved_pass *file = user;
  CONE_TRY(cone_io_write_file_at(file->path, file->offset, bytes, (int64_t)size, error));
  file->offset += (int64_t)size;
  return CONE_OK;
}

typedef struct content {
  cone_solver *solver;
  int64_t number;
} content;

static cone_status write_file(const char *path, const void *user, cone_error *error) {
  const content *state = user;
  cone_saved_pass file = {path, sizeof state->number};
  CONE_TRY(cone_io_create_file(path, &state->number, file.offset, file.offset, error));
  return cone_solver_save(state->solver, &(cone_state_writer){&file, write_bytes}, error);
}

cone_status cone_saved_pass_write(const char *path, cone_solver *solver, int64_t number,
                                  cone_error *error) {
  return cone_io_replace_file(path, write_file, &(content){solver, number}, error);
}

static cone_status read_bytes(void *user, void *bytes, size_t size, cone_error *error) {
  cone_saved_pass *file = user;
  if (cone_io_read_file_at(file->path, file->offset, bytes, (int64_t)size, NULL) != CONE_OK) {
    return cone_error_set(error, CONE_INVALID_STATE, "%s is cut short or unreadable", file->path);
  }
  file->offset += (int64_t)size;
  return CONE_OK;
}

cone_state_reader cone_saved_pass_reader(const char *path, cone_saved_pass *file) {
  *file = (cone_saved_pass){path, sizeof(int64_t)};
  return (cone_state_reader){file, read_bytes};
}
