/* A PNG of one slice, reconstructed with the axis at each of a range of offsets. */
#ifndef RECON_JOB_CONTACT_SHEET_H
#define RECON_JOB_CONTACT_SHEET_H

#include "tools/cli/job.h"

#define CLI_MOST_TILES 49

typedef struct cli_sheet {
  const char *path;
  int64_t count; /* of tiles; the middle one has the job's own geometry */
  double step;   /* pixels from one to the next */
  double height; /* of the slice along the axis, from the middle of the field of view */
  double middle; /* the label of the middle tile */
} cli_sheet;

/* For a loaded job. The file appears under its name only when it is complete. */
cone_status cli_write_contact_sheet(const cli_job *job, const cli_sheet *sheet, cone_error *error);

#endif
