/* A stand-in for libcuda.so.1, so that a machine without a GPU tests all CUDA host code.
 *
 * A test links //tests/support/fake_cuda and calls the functions below. Any other program gets it
 * by LD_LIBRARY_PATH, and takes its configuration from the variable FAKE_CUDA. If FAKE_CUDA_LOG
 * names a file, each call appends "PID FUNCTION DEVICE" to it, where DEVICE is that of the current
 * context or -1, and the program's end appends "PID live OBJECTS" and "PID violations COUNT".
 *
 * A stream's work is put off until something waits for it, so a missing wait gives a wrong result.
 * New memory is full of NaNs, and the host cannot dereference a device pointer. A call in the wrong
 * context, with a dead handle, or with a pointer that is out of range is a violation.
 *
 * A configuration is words that are separated by spaces. `device` adds a device, and the words
 * after it describe that device. Without it there is one device, unless `devices` says how many.
 *   for the driver   version=13000  devices=1  eager=none|copies|kernels (work that is not put off)
 *   for a device     name=Fake  compute=90  memory=8589934592  used=0  multiprocessors=16
 *                    clock=1500000  threads=1024  registers=65536  shared=232448  blocks=2147483647
 *                    warp=32  watchdog=0  mode=0 (a CUcomputemode)  busy=0  unreadable=ATTRIBUTE
 *                    serial=0 (the first byte of its UUID; the last is its index)
 *   for either       fail=FUNCTION|any  at=1 (the first of its calls to fail)  times=1 (0: for
 * ever) error=999 (a CUresult; 700, 702 and 719 poison the device) A call that frees, pops or waits
 * for a whole stream does so even when it is made to fail.
 */
#ifndef TESTS_SUPPORT_FAKE_CUDA_FAKE_CUDA_H
#define TESTS_SUPPORT_FAKE_CUDA_FAKE_CUDA_H

#include <stdint.h>

#include "conebeam/export.h"

#pragma GCC visibility push(default)
#include <cuda.h>

CONE_BEGIN_DECLARATIONS

typedef struct fake_cuda_counts {
  int64_t calls;     /* that retained the device's context or were made in it */
  int64_t live;      /* retains, buffers, streams, events and modules */
  int64_t creations; /* of those, ever, and of kernels */
  int64_t launches;
  int64_t pending;  /* copies and launches that nothing has waited for yet */
  int64_t pageable; /* copies from or to host memory that is not pinned */
  int64_t device_bytes, pinned_bytes;
} fake_cuda_counts;

/* Forgets all that has happened. Nothing of the driver's may be in use. */
void fake_cuda_reset(const char *configuration);

/* Replaces the driver's own failure, in the words of a configuration. "" is none. */
void fake_cuda_fail(const char *words);

/* The function that was last made to fail since either of the above, or "". */
const char *fake_cuda_failed(void);

fake_cuda_counts fake_cuda_get_counts(int device);

/* One line for each. The text lasts until the next call of the driver. */
const char *fake_cuda_violations(void);

/* For the stand-in for NVML: the free bytes of the device whose UUID ends in this byte, or -1. */
int64_t fake_cuda_free_memory(int last_byte);

CONE_END_DECLARATIONS
#pragma GCC visibility pop

#endif
