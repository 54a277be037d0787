/* Finds the object by which truncated rows are best continued. */
#ifndef RECON_IO_CORRECTIONS_OBJECT_FIT_H
#define RECON_IO_CORRECTIONS_OBJECT_FIT_H

#include "conebeam/fdk.h"

enum { CONE_FIT_SIDE = 48 };

/* A small scan, and one of its slices. */
typedef struct cone_object_fit {
  const cone_geometry *geometry;
  cone_detector detector;
  cone_image views;
  cone_grid grid;     /* at most CONE_FIT_SIDE voxels a side, which span the field of view */
  double radius;      /* of that field */
  double attenuation; /* a first guess */
  /* The fit sets their `padding` and `padding_object`: both are 0 if padding changes nothing. */
  cone_fdk_settings settings;
} cone_object_fit;

cone_status cone_fit_object(cone_object_fit *fit, cone_error *error);

#endif
