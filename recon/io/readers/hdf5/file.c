#include "recon/io/readers/hdf5/file.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "hal/base.h"
#include "recon/io/files/file_list.h"
#include "recon/io/files/files.h"
#include "recon/io/readers/hdf5/filters.h"
#include "recon/io/text/text.h"

static const struct {
  const char *symbol, *stem;
  double millimetres;
} LENGTH_UNITS[] = {{"m", "met", 1e3},
                    {"cm", "centim", 10},
                    {"mm", "millim", 1},
                    {"um", "micro", 1e-3},
                    {"nm", "nanom", 1e-6}};

cone_status cone_io_with_hdf5(const char *path, cone_io_hdf5_user *use, void *user,
                              cone_error *error) {
  int64_t size = 0;
  CONE_TRY(cone_io_file_size(path, &size, error));
  cone_status status = CONE_OK;
  H5E_BEGIN_TRY {
    const hid_t file = H5Fopen(path, H5F_ACC_RDONLY, H5P_DEFAULT);
    status = file >= 0 ? use(file, user, error)
                       : cone_error_set(error, CONE_INVALID_ARGUMENT,
                                        "it is not HDF5, is cut off, or is still being written");
    (void)H5Fclose(file);
  }
  H5E_END_TRY
  return status;
}

int cone_io_has_hdf5_extension(const char *path) {
  static const char *const extensions[] = {".nx", ".nxs", ".h5", ".hdf5", ".hdf", ".nexus", ".nx5"};
  int found = 0;
  for (size_t k = 0; k < sizeof extensions / sizeof *extensions; ++k) {
    found |= cone_io_has_extension(path, extensions[k]);
  }
  return found;
}

int cone_io_hdf5_exists(hid_t group, const char *name) {
  return H5Lexists(group, name, H5P_DEFAULT) > 0;
}

static cone_status read_numbers(hid_t dataset, double **numbers, int64_t *count,
                                cone_error *error) {
  const hid_t space = H5Dget_space(dataset);
  *count = H5Sget_simple_extent_npoints(space);
  (void)H5Sclose(space);
  if (*count < 1 || *count > CONE_MAX_VIEWS) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "it must hold 1 to %d numbers",
                          CONE_MAX_VIEWS);
  }
  CONE_TRY(cone_io_hdf5_provide_filters(dataset, error));
  if (!(*numbers = calloc((size_t)*count, sizeof **numbers))) {
    return cone_io_out_of_memory(error);
  }
  return H5Dread(dataset, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, *numbers) >= 0
             ? CONE_OK
             : cone_error_set(error, CONE_INVALID_ARGUMENT, "it cannot be read as numbers");
}

cone_status cone_io_hdf5_numbers(hid_t group, const char *name, double **numbers, int64_t *count,
                                 cone_error *error) {
  *numbers = NULL;
  *count = 0;
  if (!cone_io_hdf5_exists(group, name)) {
    return CONE_OK;
  }
  const hid_t dataset = H5Dopen2(group, name, H5P_DEFAULT);
  const cone_status status = read_numbers(dataset, numbers, count, error);
  (void)H5Dclose(dataset);
  if (status != CONE_OK) {
    free(*numbers);
    *numbers = NULL;
  }
  return cone_io_blame(name, status, error);
}

void cone_io_hdf5_attribute(hid_t group, const char *name, const char *attribute,
                            char text[CONE_IO_HDF5_TEXT_SIZE]) {
  const hid_t handle = H5Aopen_by_name(group, name, attribute, H5P_DEFAULT, H5P_DEFAULT);
  const hid_t type = H5Aget_type(handle);
  const hid_t space = H5Aget_space(handle);
  text[0] = '\0';
  if (H5Tget_class(type) == H5T_STRING && H5Sget_simple_extent_npoints(space) == 1) {
    char *variable = NULL;
    if (H5Tis_variable_str(type) <= 0) {
      (void)H5Tset_size(type, CONE_IO_HDF5_TEXT_SIZE);
      (void)H5Tset_strpad(type, H5T_STR_NULLTERM);
      (void)H5Aread(handle, type, text);
    } else if (H5Aread(handle, type, (void *)&variable) >= 0 && variable) {
      (void)snprintf(text, CONE_IO_HDF5_TEXT_SIZE, "%s", variable);
      (void)H5free_memory(variable);
    }
  }
  (void)H5Sclose(space);
  (void)H5Tclose(type);
  (void)H5Aclose(handle);
}

static void read_unit(hid_t group, const char *name, char unit[CONE_IO_HDF5_TEXT_SIZE]) {
  cone_io_hdf5_attribute(group, name, "units", unit);
  if (!unit[0]) {
    cone_io_hdf5_attribute(group, name, "unit", unit);
  }
}

int cone_io_hdf5_has_unit(hid_t group, const char *name) {
  char unit[CONE_IO_HDF5_TEXT_SIZE];
  read_unit(group, name, unit);
  return unit[0] != '\0';
}

int cone_io_hdf5_vector(hid_t group, const char *name, double vector[3]) {
  const hid_t handle = H5Aopen_by_name(group, name, "vector", H5P_DEFAULT, H5P_DEFAULT);
  const hid_t space = H5Aget_space(handle);
  const int is_read =
      H5Sget_simple_extent_npoints(space) == 3 && H5Aread(handle, H5T_NATIVE_DOUBLE, vector) >= 0;
  (void)H5Sclose(space);
  (void)H5Aclose(handle);
  return is_read;
}

cone_status cone_io_hdf5_angles(hid_t group, const char *name, double **angles, int64_t *count,
                                cone_error *error) {
  char unit[CONE_IO_HDF5_TEXT_SIZE];
  read_unit(group, name, unit);
  const int radians = cone_io_starts_with(unit, "rad");
  if (unit[0] && !radians && !cone_io_starts_with(unit, "deg") && strcmp(unit, "\xC2\xB0") != 0) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "%s: \"%s\" is no unit of angle", name,
                          unit);
  }
  CONE_TRY(cone_io_hdf5_numbers(group, name, angles, count, error));
  for (int64_t k = 0; radians && k < *count; ++k) {
    (*angles)[k] *= 180 / CONE_PI;
  }
  return CONE_OK;
}

cone_status cone_io_hdf5_number(hid_t group, const char *name, double *value, cone_error *error) {
  double *numbers = NULL;
  int64_t count = 0;
  CONE_TRY(cone_io_hdf5_numbers(group, name, &numbers, &count, error));
  *value = numbers ? numbers[0] : *value;
  free(numbers);
  return CONE_OK;
}

double cone_io_hdf5_millimetres(hid_t group, const char *name, const char *unit) {
  char stated[CONE_IO_HDF5_TEXT_SIZE];
  read_unit(group, name, stated);
  unit = stated[0] || !unit ? stated : unit;
  for (size_t k = 0; k < sizeof LENGTH_UNITS / sizeof *LENGTH_UNITS; ++k) {
    if (cone_io_same_name(unit, LENGTH_UNITS[k].symbol) ||
        cone_io_starts_with(unit, LENGTH_UNITS[k].stem)) {
      return LENGTH_UNITS[k].millimetres;
    }
  }
  return NAN;
}

cone_status cone_io_hdf5_length(hid_t group, const char *name, const char *unit, double *value,
                                cone_error *error) {
  double number = NAN;
  CONE_TRY(cone_io_hdf5_number(group, name, &number, error));
  if (isnan(number)) {
    return CONE_OK;
  }
  *value = number * cone_io_hdf5_millimetres(group, name, unit);
  return isfinite(*value)
             ? CONE_OK
             : cone_error_set(error, CONE_INVALID_ARGUMENT,
                              "%s is %g, with no known unit of length in its \"units\"", name,
                              number);
}
