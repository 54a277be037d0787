/* What a format's reader is given and what it fills. folder.c turns the description into a scan. */
#ifndef RECON_IO_SCANNERS_DESCRIPTION_H
#define RECON_IO_SCANNERS_DESCRIPTION_H

#include <stdint.h>

#include "conebeam/export.h"
#include "recon/base/log.h"
#include "recon/io/files/disk.h"
#include "recon/io/files/file_list.h"
#include "recon/io/scanners/folder.h"
#include "recon/io/scanners/turntable.h"
#include "recon/io/text/metadata.h"

CONE_BEGIN_DECLARATIONS

/* It owns all that it points to but the first four. Lengths are in mm and angles in degrees. */
typedef struct cone_io_description {
  const cone_io_folder_options *options;
  cone_io_scan *scan;
  const cone_logger *logger;
  const char *path; /* of the metadata file, or of the folder if there is none */
  int named;        /* nonzero if the user gave the path of that file, and not the folder */
  char *folder;
  cone_io_file_list files; /* of the folder */
  cone_io_metadata metadata;

  /* The views: a reader lists their files, or else opens scan->stack itself. */
  cone_io_file_list views;
  double size[2];  /* that the metadata claim, or 0 */
  int64_t planned; /* how many views the metadata speak of, or 0 */

  /* The geometry: a reader sets scan->geometry, or `vectors`, or the turntable and its angles. */
  cone_view_vectors *vectors;
  int vectors_span_image; /* nonzero if their steps go from edge to edge, not from pixel to pixel */
  double pixel_shift[2];  /* moves the detector towards higher columns and rows */
  cone_io_turntable turntable;
  double (*view_shifts)[2]; /* added to the turntable's detector shift in each view, or NULL */
  int64_t shift_count;      /* how many of those there are, or 0 for one a view */
  int shifts_are_unsigned;  /* nonzero if the views must settle their signs */
  double unsigned_offset;   /* pixels between the axis and the middle column, to either side */
  double *angles;           /* or NULL for even steps */
  int64_t listed;           /* how many vectors or angles there are */
  cone_io_span list_text;   /* of the file that they came from last */
  int lists_loaded;
  int list_is_paired; /* nonzero if the reader has put the user's list in the order of the views */
  double first_angle;
  double angle_step; /* or 0 to spread the views over a turn */

  /* The open beam, unless the reader puts flats in scan->corrections. */
  double open_beam;    /* or 0 to take it from the air */
  double *monitor;     /* the source's output in each view, or NULL */
  int seek_flats;      /* nonzero if the scanner does not apply them itself */
  int are_intensities; /* nonzero if the pixels cannot be line integrals, whatever their type */
} cone_io_description;

/* To add a format, write one of these and add it to the table in folder.c. */
typedef struct cone_io_scanner {
  const char *name;
  /* 0 if the file is not this format's metadata. Among those that are, the highest counts. */
  int (*claim)(const char *path);
  cone_io_metadata_parser *parse; /* fills description->metadata before `read`; may be NULL */
  /* The caller puts the name of the metadata file in front of an error. */
  cone_status (*read)(cone_io_description *description, cone_error *error);
  /* Keys, or "[sections]", that sound like geometry and are none: each between two bars, or NULL */
  const char *harmless;
  const char *geometry_section; /* in which every key counts as geometry, or NULL */
  /* Of two files with the same claim: the one to read, or NULL if they are different scans, as they
   * are without this function. `one` comes first in the folder. */
  const char *(*pick)(const cone_io_description *description, const char *one, const char *other);
} cone_io_scanner;

/* For folders with no vendor's metadata. The other readers are declared in folder.c. */
extern const cone_io_scanner cone_io_rtk_folder, cone_io_plain_folder;

/* Reads description->path as an HDF5 file of any layout. In vendors/nxtomo.c. */
cone_status cone_io_description_read_hdf5(cone_io_description *description, cone_error *error);

/* Once the views' files are open: tests bare pixels, and turns sinograms into views. In
 * plain_folder.c. */
cone_status cone_io_description_settle_images(cone_io_description *description, cone_error *error);

/* A parallel beam's pitch only scales the volume. If nothing gives it, this takes 1 and warns. */
void cone_io_description_assume_pitch(cone_io_description *description);

/* The file of the folder with this name, in any letter case, or NULL. */
const char *cone_io_description_file(const cone_io_description *description, const char *name);

/* Loads a text file and counts it among the scan's inputs. The text's start is from malloc. */
cone_status cone_io_description_load(cone_io_description *description, const char *path,
                                     int64_t limit, cone_io_span *text, cone_error *error);

/* Parses a file that may not be the scan's. Returns 0 if that fails. Free the metadata either way.
 */
int cone_io_peek_metadata(const char *path, cone_io_metadata_parser *parse,
                          cone_io_metadata *metadata);

/* Replaces the description's angles by those in a file. */
cone_status cone_io_description_load_angles(cone_io_description *description, const char *path,
                                            cone_error *error);

/* For angles that a file gave under `name`: takes them as radians if they have no unit and cover
 * too few degrees for a scan. */
void cone_io_description_settle_angle_unit(cone_io_description *description, const char *name,
                                           int has_unit);

/* Replaces the scan's geometry by the one in RTK's XML. */
cone_status cone_io_description_load_geometry(cone_io_description *description, const char *path,
                                              cone_error *error);

/* Replaces the description's angles or vectors by the user's, if there are any and it has not yet.
 */
cone_status cone_io_description_load_lists(cone_io_description *description, cone_error *error);

/* Whether the user has said to ignore `name`. */
int cone_io_description_ignores(const cone_io_description *description, const char *name);

/* Refuses a scan for something in its metadata that is not applied, unless the user has said to
 * ignore `name`. */
cone_status cone_io_description_refuse(const cone_io_description *description, const char *name,
                                       const char *what, cone_error *error);

typedef enum cone_io_severity {
  CONE_IO_WARN,   /* the image is right without it, if less polished */
  CONE_IO_REFUSE, /* as cone_io_description_refuse */
  CONE_IO_FATAL   /* no useful image can be made */
} cone_io_severity;

/* A setting that is not applied, and so must be absent or neutral. */
typedef struct cone_io_setting {
  const char *section;
  const char *key;     /* NULL ends a table */
  const char *neutral; /* a number or a word */
  cone_io_severity severity;
  const char *meaning;
} cone_io_setting;

cone_status cone_io_description_check_settings(const cone_io_description *description,
                                               const cone_io_setting *settings, cone_error *error);

/* Sets scan->geometry and the stack's detector. It may drop a last view that repeats the first. */
cone_status cone_io_description_make_geometry(cone_io_description *description, cone_error *error);

/* Sets the flats, the dark image and the open beam of scan->corrections. */
cone_status cone_io_description_make_open_beam(cone_io_description *description, cone_error *error);

CONE_END_DECLARATIONS

#endif
