/* A scan of an object that moves: the step that reads its signal and its field. */
#ifndef RECON_IO_MOTION_STEPS_H
#define RECON_IO_MOTION_STEPS_H

#include "recon/io/scan/scan.h"

/* Fills scan->data.motion from `signal` and `dvf`. It comes before any view is left out. */
cone_scan_step cone_scan_load_motion;

#endif
