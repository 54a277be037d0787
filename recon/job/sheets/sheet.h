/* A contact sheet: a PNG of one slice, reconstructed in several ways, each with a label. */
#ifndef RECON_JOB_SHEETS_SHEET_H
#define RECON_JOB_SHEETS_SHEET_H

#include "recon/io/scan/scan.h"

enum { CONE_LABEL_SIZE = 64 };

typedef struct cone_sheet cone_sheet;

struct cone_sheet {
  cone_scan *scan;
  int32_t count;
  char labels[CONE_MAX_SHEET_TILES][CONE_LABEL_SIZE];
  /* A wide field is cut to its middle, at the voxels' native size, unless it `shows_field`. */
  int shows_field;
  int has_own_greys; /* nonzero: each tile has its own window; otherwise all have the middle one's
                      */
  /* Makes one tile by calling cone_sheet_reconstruct. */
  cone_status (*make)(const cone_sheet *sheet, int32_t tile, cone_error *error);
  void *user;

  /* Set by cone_sheet_write */
  cone_grid grid;
  float *voxels; /* one slice after the other */
};

/* The scan must be prepared. `height` is from the middle of the field of view. */
cone_status cone_sheet_write(cone_sheet *sheet, const char *path, double height, cone_error *error);

cone_status cone_sheet_reconstruct(const cone_sheet *sheet, int32_t tile,
                                   const cone_geometry *geometry, const cone_io_stack *stack,
                                   const cone_fdk_settings *settings, cone_error *error);

#endif
