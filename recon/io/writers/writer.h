/* Writes a volume, piece by piece, in any format of docs/output.md.
 *
 * All work happens in a folder beside the output, NAME.partial. Nothing has the final name, and an
 * older volume of that name stays as it is, until cone_io_writer_commit. Calls fail with
 * CONE_INVALID_ARGUMENT for a wrong request and with CONE_IO_ERROR for what the system refuses.
 */
#ifndef RECON_IO_WRITERS_WRITER_H
#define RECON_IO_WRITERS_WRITER_H

#include <stdint.h>

#include "conebeam/host.h"
#include "conebeam/image.h"
#include "conebeam/status.h"
#include "conebeam/stream.h"
#include "recon/io/files/files.h"

CONE_BEGIN_DECLARATIONS

/* How a patient lay: head or feet first, and supine or prone. */
typedef enum cone_io_patient_position {
  CONE_IO_NO_PATIENT,
  CONE_IO_HFS,
  CONE_IO_HFP,
  CONE_IO_FFS,
  CONE_IO_FFP
} cone_io_patient_position;

/* What to write. Zero is the default of all but `path` and `grid`. A writer keeps no
 * pointer to it. */
typedef struct cone_io_output {
  const char *path;
  const char *format; /* a name such as "dicom", or NULL to go by the path */
  cone_grid grid;
  cone_pixel_type type; /* float32 or 16 bits; the plan has the type that suits the format */
  double range[2];      /* the values that become 0 and 65535; if equal, the volume's extremes */
  int has_extremes;     /* nonzero if those are known beforehand, which saves staging the volume */
  double extremes[2];   /* the least and the greatest finite value */
  int hounsfield;       /* nonzero if the values are Hounsfield units and not 1/mm */
  const char *unit;     /* static text for values that are neither, or NULL */
  cone_io_patient_position patient_position; /* for DICOM */
  int32_t slab_axis; /* 2 promises that each piece is made of whole slices, which saves a copy */
  int64_t memory;    /* the most that the writer may hold at commit; 0 for what is free */
  const char *const *inputs; /* files that must not be replaced */
  int64_t input_count;
  cone_allocator allocator;
} cone_io_output;

static inline const char *cone_io_output_unit(const cone_io_output *output) {
  return output->unit ? output->unit : output->hounsfield ? "HU" : "1/mm";
}

/* What a request comes to. */
typedef struct cone_io_output_plan {
  const char *format; /* static text */
  cone_pixel_type type;
  char path[CONE_IO_PATH_SIZE];      /* the file, or the folder of a series, with no final slash */
  char companion[CONE_IO_PATH_SIZE]; /* a second file, such as the .raw of an .mhd, or empty */
  char partial[CONE_IO_PATH_SIZE]; /* the folder of unfinished work; callers may keep files in it */
  int needs_extremes;              /* 16-bit levels span the volume's extremes */
  int64_t disk;                    /* bytes needed at the peak */
  int64_t write_memory;            /* bytes that one call of the sink's `write` needs for itself */
  int64_t commit_memory;           /* bytes that each thread of cone_io_writer_commit needs */
} cone_io_output_plan;

/* Changes no file. */
cone_status cone_io_output_get_plan(const cone_io_output *output, cone_io_output_plan *plan,
                                    cone_error *error);

/* Checks all that can be known before the work: that the output replaces no input and no folder of
 * other files, and that the disk can be written and has room. It supposes that the extremes will be
 * known. Changes no file. */
cone_status cone_io_output_check(const cone_io_output *output, cone_error *error);

/* Fails if `path` is one of the files `inputs`, under any name, or a folder that holds one. */
cone_status cone_io_check_not_input(const char *path, const char *const *inputs,
                                    int64_t input_count, cone_error *error);

typedef struct cone_io_writer cone_io_writer;

typedef enum cone_io_writer_mode {
  CONE_IO_WRITER_NEW,    /* drops whatever an earlier run left unfinished */
  CONE_IO_WRITER_RESUME, /* goes on with an earlier writer's work, as far as `holds` confirms it */
  CONE_IO_WRITER_JOIN    /* adds pieces to a volume that another process has open and will commit */
} cone_io_writer_mode;

/* Fails as cone_io_output_check does, and if somebody else is writing the same output. */
cone_status cone_io_writer_open(const cone_io_output *output, cone_io_writer_mode mode,
                                cone_io_writer **writer, cone_error *error);

/* The sink takes any box of the volume, in any order, from any number of threads. */
cone_sink cone_io_writer_sink(cone_io_writer *writer);

/* Gives any box of what is stored so far, packed and in the volume's units. Thread-safe. It may
 * fail for voxels that have not been written. */
cone_status cone_io_writer_read_back(cone_io_writer *writer, const cone_region *region,
                                     float *voxels, cone_error *error);

/* Replaces values by what cone_io_writer_read_back would give had they been written. */
void cone_io_writer_as_stored(const cone_io_writer *writer, float *voxels, int64_t count);

/* Whether the files that should hold these finished slices, along the output's slab axis, are there
 * with their right sizes. It reads no voxel. */
int cone_io_writer_holds(cone_io_writer *writer, int64_t first_slice, int64_t count);

/* Tells the writer that the first `slices` along the slab axis are finished, in whatever process,
 * so that it can start on work that is otherwise left for the commit. Before any of them is written
 * again, call it with a lower number. Not for several threads at once. Fails if that work has. */
cone_status cone_io_writer_advance(cone_io_writer *writer, int64_t slices, cone_error *error);

/* Returns once the pieces so far would survive a loss of power. */
cone_status cone_io_writer_sync(cone_io_writer *writer, cone_error *error);

/* Finishes the files and gives them their final names. Every voxel must have been written. Unless
 * it is NULL, `range` is set to the values of the lowest and the highest 16-bit pixel. */
cone_status cone_io_writer_commit(cone_io_writer *writer, double range[2], cone_error *error);

/* Accepts NULL. Removes the folder of unfinished work. */
void cone_io_writer_close(cone_io_writer *writer);

/* Closes, but leaves the unfinished work for CONE_IO_WRITER_RESUME. */
void cone_io_writer_suspend(cone_io_writer *writer);

CONE_END_DECLARATIONS

#endif
