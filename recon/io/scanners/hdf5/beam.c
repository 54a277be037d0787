#include "recon/io/scanners/hdf5/beam.h"

#include <math.h>
#include <string.h>

#include "recon/io/text/text.h"

#define KEV_ANGSTROMS 12.3984198 /* a photon's energy times its wavelength */
#define ELECTRON_VOLT 1.602176634e-19

static double in_kev(double value, const char *unit) {
  if (cone_io_same_name(unit, "eV") || (!*unit && value >= 1000)) {
    return value / 1000;
  }
  if (cone_io_same_name(unit, "keV") || (!*unit && value > 1e-3)) {
    return value;
  }
  /* The joule is Data Exchange's standard. */
  return !*unit || strcmp(unit, "J") == 0 ? value / ELECTRON_VOLT / 1000 : 0;
}

static double from_wavelength(hid_t group, const char *name, double value, const char *unit) {
  const double angstroms = cone_io_starts_with(unit, "angstrom") || strcmp(unit, "A") == 0
                               ? value
                               : value * 1e7 * cone_io_hdf5_millimetres(group, name, NULL);
  return KEV_ANGSTROMS / angstroms;
}

double cone_io_hdf5_energy(hid_t group, const char *const *names) {
  for (; *names; ++names) {
    double value = 0;
    if (cone_io_hdf5_number(group, *names, &value, NULL) == CONE_OK && value > 0) {
      char unit[CONE_IO_HDF5_TEXT_SIZE];
      cone_io_hdf5_attribute(group, *names, "units", unit);
      value = strstr(*names, "wavelength") ? from_wavelength(group, *names, value, unit)
                                           : in_kev(value, unit);
      if (value > 0 && isfinite(value)) {
        return value;
      }
    }
  }
  return 0;
}

double cone_io_hdf5_distance(hid_t group, const char *const *names) {
  for (; *names; ++names) {
    double value = 0;
    if (cone_io_hdf5_length(group, *names, NULL, &value, NULL) == CONE_OK && value > 0 &&
        isfinite(value)) {
      return value;
    }
  }
  return 0;
}
