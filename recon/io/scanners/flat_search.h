/* Finding the flats and darks of a folder whose metadata do not say where they are. */
#ifndef RECON_IO_SCANNERS_FLAT_SEARCH_H
#define RECON_IO_SCANNERS_FLAT_SEARCH_H

#include "recon/io/files/names.h"
#include "recon/io/scanners/description.h"

CONE_BEGIN_DECLARATIONS

/* Appends their files. The description must have its stack and its geometry. */
cone_status cone_io_description_find_flats(const cone_io_description *description,
                                           cone_io_flat_kind kind, cone_io_file_list *files,
                                           cone_error *error);

/* Warns, if the user gave a number for that kind, that the frames at `place` are not used. */
void cone_io_description_pass_over(const cone_io_description *description, cone_io_flat_kind kind,
                                   const char *place);

CONE_END_DECLARATIONS

#endif
