#include "conebeam/version.h"

const char *cone_version(void) {
  return CONE_VERSION;
}
