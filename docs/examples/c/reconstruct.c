/* Simulates a scan of a sphere, reconstructs it, and prints the density at its centre. */
#include <stdio.h>
#include <stdlib.h>

#include <conebeam/conebeam.h>

enum { PIXELS = 128, VIEWS = 180, VOXELS = 64 };

static const double FULL_TURN = 6.283185307179586;

static void check(cone_status status, const cone_error *error) {
  if (status != CONE_OK) {
    fprintf(stderr, "%s: %s\n", cone_status_name(status), error->message);
    exit(EXIT_FAILURE);
  }
}

int main(void) {
  static float pixels[VIEWS][PIXELS][PIXELS];
  static float voxels[VOXELS][VOXELS][VOXELS];
  const cone_image projections = cone_image_packed(pixels, CONE_FLOAT32, PIXELS, PIXELS, VIEWS);
  const cone_image volume = cone_image_packed(voxels, CONE_FLOAT32, VOXELS, VOXELS, VOXELS);
  const cone_detector detector = cone_detector_centred(PIXELS, PIXELS, 1.0, 1.0);
  const cone_grid grid = cone_grid_centred(VOXELS, VOXELS, VOXELS, 1.0);
  cone_error error;

  const cone_view_parameters first = {.source_to_isocentre = 200, .source_to_detector = 400};
  cone_geometry *geometry;
  check(cone_geometry_circular(&first, VIEWS, FULL_TURN, &geometry, &error), &error);

  const cone_ellipsoid sphere =
      cone_ellipsoid_upright((double[]){0, 0, 0}, (double[]){20, 20, 20}, 0.02);
  check(cone_phantom_project(&sphere, 1, geometry, &detector, 0, &projections, &error), &error);

  cone_fdk_settings settings;
  cone_fdk_default_settings(&settings);
  settings.window = CONE_WINDOW_HANN;
  cone_fdk *fdk;
  check(cone_fdk_create(geometry, &detector, &grid, &settings, &fdk, &error), &error);
  check(cone_fdk_update(fdk, &projections, &volume, &error), &error);
  printf("centre: %.4f /mm\n", voxels[VOXELS / 2][VOXELS / 2][VOXELS / 2]);

  cone_fdk_destroy(fdk);
  cone_geometry_destroy(geometry);
  return EXIT_SUCCESS;
}
