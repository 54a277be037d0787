/* Fits the shift of each view of a trial against the projection of a volume. */
#ifndef RECON_IO_CORRECTIONS_TRIALS_SHIFT_FIT_H
#define RECON_IO_CORRECTIONS_TRIALS_SHIFT_FIT_H

#include "recon/io/corrections/trials/shifts.h"
#include "recon/io/corrections/trials/trial.h"

/* Each list has an entry for each view. Shifts are in the trial's pixels. */
typedef struct cone_shift_fit {
  cone_shift *shifts;    /* that the trial's geometry undoes already */
  cone_shift *steps;     /* the result: what is left, apart from a shift of the whole object */
  cone_shift *variances; /* of the steps, from the noise */
  cone_shift *evidence;  /* scratch: the slopes along the axis times the model's, and the noise */
} cone_shift_fit;

cone_status cone_fit_shifts(cone_trial *trial, const float *volume, const cone_shift_fit *fit,
                            cone_error *error);

#endif
