/* The compressed frames of a DICOM file: JPEG, lossless JPEG and run lengths. Thread-safe. */
#ifndef RECON_IO_READERS_DICOM_FRAMES_H
#define RECON_IO_READERS_DICOM_FRAMES_H

#include "recon/io/readers/dicom/header.h"
#include "recon/io/readers/image_file.h"

CONE_BEGIN_DECLARATIONS

/* How the UIDs of the JPEG transfer syntaxes begin. */
#define CONE_IO_DICOM_JPEG "1.2.840.10008.1.2.4."

typedef struct cone_io_dicom_frames {
  int is_jpeg;
  int64_t *starts; /* from malloc: each frame's first fragment, and the end of the last */
} cone_io_dicom_frames;

/* The file must have its size and its stored type. This adds what reading costs. Free `starts`
 * after a failure too. */
cone_status cone_io_dicom_find_frames(cone_io_image_file *file, const cone_io_dicom_header *header,
                                      cone_io_dicom_frames *frames, cone_error *error);

/* Stores a rectangle of one frame, whose pixels have `samples` values of the file's type. */
cone_status cone_io_dicom_read_frame(const cone_io_image_file *file,
                                     const cone_io_dicom_frames *frames, int samples,
                                     const cone_region *region, void *pixels, cone_error *error);

CONE_END_DECLARATIONS

#endif
