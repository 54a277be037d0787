/* What the operating system allows this process, container limits included. */
#ifndef HAL_OS_SYSTEM_H
#define HAL_OS_SYSTEM_H

#include <stdint.h>

#include "conebeam/export.h"

CONE_BEGIN_DECLARATIONS

/* At least 1. */
int32_t cone_hal_processors(void);

/* Bytes that can be allocated and touched without swapping or being killed. */
int64_t cone_hal_free_memory(void);

/* The two halves of the above that read control groups, from a tree whose root is `root`: "" for
 * the real one. They give INT64_MAX where there is no limit. */
int64_t cone_hal_group_processors(const char *root);
int64_t cone_hal_group_free_memory(const char *root);

/* Whether the PCI bus has an NVIDIA GPU, with a driver or without. `root` is as above. */
int cone_hal_has_nvidia_card(const char *root);

/* A number that differs in the child of a fork. */
int64_t cone_hal_process(void);

/* Seconds on a clock that never steps. */
double cone_hal_now(void);

CONE_END_DECLARATIONS

#endif
