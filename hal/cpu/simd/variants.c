#include "hal/cpu/simd/variants.h"

#include <string.h>

/* The fastest instruction set comes first. */
static const cpu_variant variants[] = {
    {"avx512", cone_hal_cpu_avx512, CPU_UPRIGHT},
    {"avx512-coarse", cone_hal_cpu_avx512, CPU_COARSE},
    {"avx512-tilted", cone_hal_cpu_avx512, CPU_TILTED},
    {"avx512-leaning", cone_hal_cpu_avx512, CPU_LEANING},
    {"avx512-general", cone_hal_cpu_avx512, CPU_GENERAL},
    {"avx2", cone_hal_cpu_avx2, CPU_UPRIGHT},
    {"avx2-coarse", cone_hal_cpu_avx2, CPU_COARSE},
    {"avx2-tilted", cone_hal_cpu_avx2, CPU_TILTED},
    {"avx2-leaning", cone_hal_cpu_avx2, CPU_LEANING},
    {"avx2-general", cone_hal_cpu_avx2, CPU_GENERAL},
    {"portable", cone_hal_cpu_portable, CPU_UPRIGHT},
    {"portable-coarse", cone_hal_cpu_portable, CPU_COARSE},
    {"portable-tilted", cone_hal_cpu_portable, CPU_TILTED},
    {"portable-leaning", cone_hal_cpu_portable, CPU_LEANING},
    {"portable-general", cone_hal_cpu_portable, CPU_GENERAL},
};

const cpu_variant *cone_hal_cpu_best_variant(void) {
  const cpu_variant *variant = variants;
  while (!variant->kernels()) {
    ++variant;
  }
  return variant;
}

cone_status cone_hal_cpu_find_variant(const char *name, const cpu_variant **variant,
                                      cone_error *error) {
  *variant = cone_hal_cpu_best_variant();
  if (!name) {
    return CONE_OK;
  }
  for (size_t k = 0; k < sizeof variants / sizeof *variants; ++k) {
    if (strcmp(name, variants[k].name) != 0) {
      continue;
    }
    if (!variants[k].kernels()) {
      return cone_error_set(error, CONE_UNSUPPORTED,
                            "this processor lacks the instructions of the kernel '%s'", name);
    }
    *variant = &variants[k];
    return CONE_OK;
  }
  return cone_error_set(error, CONE_UNSUPPORTED,
                        "the CPU has no kernel '%s'; its kernels are avx512, avx2 and portable, "
                        "each alone or followed by -coarse, -tilted, -leaning or -general",
                        name);
}
