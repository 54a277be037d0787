/* Checks on detectors, grids and images, and copies between an image and packed pixels. */
#ifndef RECON_BASE_IMAGE_H
#define RECON_BASE_IMAGE_H

#include "conebeam/image.h"
#include "conebeam/status.h"
#include "conebeam/stream.h"
#include "recon/base/vector.h"

CONE_BEGIN_DECLARATIONS

/* Lengths outside this range would overflow float32 somewhere, in any unit. */
#define CONE_LEAST_LENGTH 1e-12
#define CONE_GREATEST_LENGTH 1e12

/* Each fails with CONE_INVALID_ARGUMENT, NULL included. */
cone_status cone_detector_check(const cone_detector *detector, cone_error *error);
cone_status cone_grid_check(const cone_grid *grid, cone_error *error);
/* `name` is what the message calls the image, such as "the volume". */
cone_status cone_image_check(const cone_image *image, const char *name, const int64_t size[3],
                             cone_error *error);
/* Also that it is float32, and that no two of its voxels share memory. */
cone_status cone_volume_check(const cone_image *image, const char *name, const int64_t size[3],
                              cone_error *error);
/* These copy the caller's struct, of any release, and check the copy. */
cone_status cone_source_copy_in(const cone_source *given, cone_source *source, cone_error *error);
cone_status cone_sink_copy_in(const cone_sink *given, cone_sink *sink, cone_error *error);

/* The move in the world from a voxel to the next along index `axis`. */
cone_vector cone_grid_step(const cone_grid *grid, int axis);

/* Turns factors * point + constant, a function of the world, into one of the grid's indices in the
 * order of `axes`, and of 1. */
void cone_grid_affine(const cone_grid *grid, const int axes[3], cone_vector factors,
                      double constant, double row[4]);

/* The lowest address that the image covers, and the number of bytes from there on. */
const void *cone_image_extent(const cone_image *image, size_t *bytes);

int cone_images_overlap(const cone_image *a, const cone_image *b);

/* A source and a sink for an image in host memory, which must outlive them. The source gives uint16
 * as it is and every other type as float32. */
cone_source cone_image_source(const cone_image *image);
cone_sink cone_image_sink(const cone_image *image);

CONE_END_DECLARATIONS

#endif
