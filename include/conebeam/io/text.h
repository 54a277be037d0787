/* Text that the library hands out. Both calls are thread-safe. */
#ifndef CONEBEAM_IO_TEXT_H
#define CONEBEAM_IO_TEXT_H

#include "conebeam/export.h"

CONE_BEGIN_DECLARATIONS

/* A message may quote a file's name or content. This copies it with control characters, and bytes
 * that are not UTF-8, written as \xNN, so that it is safe on a terminal. NULL if memory runs out.
 */
CONE_API char *cone_text_printable(const char *text);

/* Accepts NULL. */
CONE_API void cone_text_free(char *text);

CONE_END_DECLARATIONS

#endif
