/* RTK's geometry files. Thread-safe, and independent of the locale. Errors name the file. */
#ifndef RECON_IO_TEXT_RTK_XML_H
#define RECON_IO_TEXT_RTK_XML_H

#include "conebeam/geometry.h"
#include "conebeam/status.h"

CONE_BEGIN_DECLARATIONS

/* Reads version 2 or 3. Sets *geometry to NULL on failure. */
cone_status cone_io_read_rtk_xml(const char *path, cone_geometry **geometry, cone_error *error);

/* Writes version 3. The file appears under its name only when it is complete. */
cone_status cone_io_write_rtk_xml(const char *path, const cone_geometry *geometry,
                                  cone_error *error);

CONE_END_DECLARATIONS

#endif
