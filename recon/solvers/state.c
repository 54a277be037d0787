/* A solver's state between passes, in the machine's byte order:
 *
 *   header | a cone_pass for each pass | the method's arrays | a hash of all that came before
 *
 * What follows from the data alone is worked out again by the run that resumes.
 */
#include <inttypes.h>
#include <string.h>

#include "hal/base.h"
#include "recon/solvers/solver.h"

#define MAGIC "CONESOLV"
/* 2^64 over the golden ratio. */
#define HASH_MULTIPLIER 0x9e3779b97f4a7c15U

enum { VERSION = 1 };

typedef struct header {
  char magic[8];
  int64_t version;
  uint64_t run_hash;
  int64_t passes;
  cone_carried carried;
} header;

/* It takes four bytes at a time, so how an array is cut into pieces does not change its hash. */
uint64_t cone_hash(uint64_t hash, const void *bytes, size_t size) {
  for (size_t done = 0; done + sizeof(uint32_t) <= size; done += sizeof(uint32_t)) {
    uint32_t word = 0;
    memcpy(&word, (const char *)bytes + done, sizeof word);
    hash = ((hash << 23 | hash >> 41) + word + 1) * HASH_MULTIPLIER;
  }
  return hash;
}

uint64_t cone_solver_hash_job(const cone_solver *solver, const cone_geometry *geometry) {
  const cone_solver_settings *s = &solver->settings;
  const double values[] = {s->algorithm,
                           s->positivity != 0,
                           s->rtk_weights != 0,
                           s->tikhonov,
                           s->gamma,
                           s->strength,
                           s->beta,
                           s->delta,
                           s->relaxation,
                           s->backprojector,
                           geometry->beam,
                           geometry->radius,
                           solver->report.start};
  uint64_t hash = cone_hash(0, values, sizeof values);
  hash = cone_hash(hash, &solver->extent.grid, sizeof solver->extent.grid);
  hash = cone_hash(hash, &solver->extent.detector, sizeof solver->extent.detector);
  const cone_subsets *subsets = &solver->subsets;
  hash = cone_hash(hash, subsets->views, (size_t)subsets->view_count * sizeof *subsets->views);
  hash = cone_hash(hash, subsets->starts, (size_t)subsets->count * sizeof *subsets->starts);
  for (int64_t k = 0; k < geometry->view_count; ++k) {
    hash = cone_hash(hash, &geometry->views[k].pose, sizeof geometry->views[k].pose);
  }
  return hash;
}

/* The floats of an array that belong to the state. */
static int64_t saved_floats(const cone_solver *solver, int name) {
  if (!(solver->iteration->state & 1U << name)) {
    return 0;
  }
  return name == CONE_ARRAY_DATA ? solver->subsets.view_count * cone_solver_band_pixels(solver)
                                 : cone_solver_voxels(solver);
}

int64_t cone_solver_state_size(const cone_solver *solver) {
  int64_t size = (int64_t)(sizeof(header) + sizeof(uint64_t)) +
                 solver->settings.passes * (int64_t)sizeof(cone_pass);
  for (int name = 0; name < CONE_ARRAY_COUNT; ++name) {
    size += saved_floats(solver, name) * (int64_t)sizeof(float);
  }
  return size;
}

/* One of the writer and the reader is NULL. */
typedef struct stream {
  const cone_state_writer *writer;
  const cone_state_reader *reader;
  uint64_t hash;
} stream;

static cone_status move_bytes(stream *s, void *bytes, size_t size, cone_error *error) {
  if (size) {
    CONE_TRY(s->writer ? s->writer->write(s->writer->user, bytes, size, error)
                       : s->reader->read(s->reader->user, bytes, size, error));
  }
  s->hash = cone_hash(s->hash, bytes, size);
  return CONE_OK;
}

static cone_status move_array(cone_solver *solver, stream *s, int name, cone_error *error) {
  const int64_t floats = saved_floats(solver, name);
  float *staged = solver->space.staging[0];
  for (int64_t done = 0; done < floats; done += solver->space.staged_floats) {
    const int64_t count = cone_min(solver->space.staged_floats, floats - done);
    float *part = solver->space.arrays[name] + done;
    CONE_TRY(s->writer ? cone_solver_copy(solver, HAL_TO_HOST, staged, part, count, error)
                       : CONE_OK);
    CONE_TRY(move_bytes(s, staged, (size_t)count * sizeof *staged, error));
    CONE_TRY(s->reader ? cone_solver_copy(solver, HAL_TO_DEVICE, part, staged, count, error)
                       : CONE_OK);
  }
  return CONE_OK;
}

/* All that follows the header. */
static cone_status move_body(cone_solver *solver, stream *s, int64_t passes, cone_error *error) {
  CONE_TRY(move_bytes(s, solver->history, (size_t)passes * sizeof *solver->history, error));
  for (int name = 0; name < CONE_ARRAY_COUNT; ++name) {
    CONE_TRY(move_array(solver, s, name, error));
  }
  const uint64_t expected = s->hash;
  uint64_t stored = expected;
  CONE_TRY(move_bytes(s, &stored, sizeof stored, error));
  return stored == expected
             ? CONE_OK
             : cone_error_set(error, CONE_INVALID_STATE, "the saved state is damaged");
}

cone_status cone_solver_write_state(cone_solver *solver, const cone_state_writer *writer,
                                    cone_error *error) {
  header head = {.version = VERSION,
                 .run_hash = solver->run_hash,
                 .passes = solver->report.passes,
                 .carried = solver->carried};
  memcpy(head.magic, MAGIC, sizeof head.magic);
  stream s = {.writer = writer};
  CONE_TRY(move_bytes(&s, &head, sizeof head, error));
  return move_body(solver, &s, head.passes, error);
}

static cone_status check_header(const cone_solver *solver, const header *head, cone_error *error) {
  if (memcmp(head->magic, MAGIC, sizeof head->magic) != 0 || head->passes < 0) {
    return cone_error_set(error, CONE_INVALID_STATE, "the saved state is damaged, or no solver's");
  }
  if (head->version != VERSION) {
    return cone_error_set(error, CONE_INVALID_STATE,
                          "the saved state has version %" PRId64 ", and this release reads %d",
                          head->version, VERSION);
  }
  if (head->run_hash != solver->run_hash) {
    return cone_error_set(error, CONE_INVALID_STATE,
                          "the saved state is another job's: the data, the geometry, the grid or "
                          "a setting differs");
  }
  if (head->passes > solver->settings.passes) {
    return cone_error_set(error, CONE_INVALID_STATE,
                          "the saved state holds %" PRId64 " passes, but `passes` is %" PRId64,
                          head->passes, solver->settings.passes);
  }
  return CONE_OK;
}

cone_status cone_solver_read_state(cone_solver *solver, const cone_state_reader *reader,
                                   cone_error *error) {
  header head;
  stream s = {.reader = reader};
  CONE_TRY(move_bytes(&s, &head, sizeof head, error));
  CONE_TRY(check_header(solver, &head, error));
  CONE_TRY(move_body(solver, &s, head.passes, error));
  solver->carried = head.carried;
  solver->report.passes = solver->report.resumed_passes = head.passes;
  return CONE_OK;
}
