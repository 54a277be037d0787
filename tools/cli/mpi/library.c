#include "tools/cli/mpi/library.h"

#include <dlfcn.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define OPEN_MPI "libmpi.so.40"
#define MPICH "libmpi.so.12", "libmpich.so.12" /* the second is Debian's name */

/* Open MPI's launcher and `srun --mpi=pmix` speak PMIx. MPICH's and `srun --mpi=pmi2` speak PMI,
 * and their variable is the one that counts if they run inside the former. */
static int prefers_open_mpi(void) {
  return getenv("OMPI_COMM_WORLD_SIZE") || (getenv("PMIX_RANK") && !getenv("PMI_RANK"));
}

static void *open_library(const char *name) {
  return dlopen(name, RTLD_NOW | RTLD_GLOBAL); /* Open MPI's plug-ins need its symbols */
}

static cone_status find_library(const char **name, void **library, cone_error *error) {
  *name = getenv("CONEBEAM_MPI_LIBRARY");
  if (*name && **name) {
    *library = open_library(*name);
    return *library ? CONE_OK
                    : cone_error_set(error, CONE_UNSUPPORTED,
                                     "cannot load CONEBEAM_MPI_LIBRARY: %s", dlerror());
  }
  static const char *const orders[][3] = {{MPICH, OPEN_MPI}, {OPEN_MPI, MPICH}};
  const char *const *names = orders[prefers_open_mpi()];
  cone_error causes = {0};
  for (size_t k = 0; k < COUNT(*orders); ++k) {
    if ((*library = open_library(*name = names[k]))) {
      return CONE_OK;
    }
    cone_error_set(&causes, CONE_UNSUPPORTED, "%s%s%s", causes.message, k ? "; " : "", dlerror());
  }
  return cone_error_set(error, CONE_UNSUPPORTED,
                        "found no MPI library. Put MPICH's or Open MPI's in LD_LIBRARY_PATH, or "
                        "name it in CONEBEAM_MPI_LIBRARY (%s)",
                        causes.message);
}

/* Its handles are the addresses of these variables. */
static cli_mpi open_mpi_constants(void *library) {
  return (cli_mpi){.world = (intptr_t)dlsym(library, "ompi_mpi_comm_world"),
                   .byte = (intptr_t)dlsym(library, "ompi_mpi_byte"),
                   .int64 = (intptr_t)dlsym(library, "ompi_mpi_int64_t"),
                   .minimum = (intptr_t)dlsym(library, "ompi_mpi_op_min"),
                   .no_info = (intptr_t)dlsym(library, "ompi_mpi_info_null"),
                   .any_source = -1,
                   .shared_memory = 0,
                   .source_word = 0};
}

static const cli_mpi mpich_constants = {.world = 0x44000000,
                                        .byte = 0x4c00010d,
                                        .int64 = 0x4c00083a,
                                        .minimum = 0x58000002,
                                        .no_info = 0x1c000000,
                                        .any_source = -2,
                                        .shared_memory = 1,
                                        .source_word = 2};

static cone_status find_functions(void *library, cli_mpi *mpi, cone_error *error) {
#define FUNCTION(name)                                                                             \
  {                                                                                                \
    "MPI_" #name, offsetof(cli_mpi, name)                                                          \
  }

  static const struct {
    const char *name;
    size_t offset;
  } functions[] = {FUNCTION(Init_thread), FUNCTION(Finalize),  FUNCTION(Abort),
                   FUNCTION(Comm_rank),   FUNCTION(Comm_size), FUNCTION(Comm_split_type),
                   FUNCTION(Comm_free),   FUNCTION(Bcast),     FUNCTION(Iallreduce),
                   FUNCTION(Send),        FUNCTION(Irecv),     FUNCTION(Test)};

  for (size_t k = 0; k < COUNT(functions); ++k) {
    void *address = dlsym(library, functions[k].name);
    if (!address) {
      return cone_error_set(error, CONE_UNSUPPORTED, "%s lacks %s: MPI 3 is needed", mpi->name,
                            functions[k].name);
    }
    memcpy((char *)mpi + functions[k].offset, &address, sizeof address);
  }
  return CONE_OK;
}

cone_status cli_mpi_load(cli_mpi *mpi, cone_error *error) {
  const char *name = NULL;
  void *library = NULL;
  const cone_status status = find_library(&name, &library, error);
  if (status != CONE_OK) {
    return status;
  }
  if (dlsym(library, "ompi_mpi_comm_world")) {
    *mpi = open_mpi_constants(library);
  } else if (dlsym(library, "MPIR_Dup_fn")) { /* MPI_COMM_DUP_FN in MPICH's interface */
    *mpi = mpich_constants;
  } else {
    return cone_error_set(error, CONE_UNSUPPORTED,
                          "%s has the binary interface of neither MPICH nor Open MPI", name);
  }
  mpi->name = name;
  return find_functions(library, mpi, error);
}

cone_status cli_mpi_check_launch(const cli_mpi *mpi, int count, cone_error *error) {
  /* The innermost launcher comes first, since mpiexec may run inside a step of Slurm. */
  static const char *const sizes[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"};
  const char *size = NULL;
  for (size_t k = 0; k < COUNT(sizes) && !size; ++k) {
    size = getenv(sizes[k]);
  }
  const long launched = size ? strtol(size, NULL, 10) : 1;
  return count == 1 && launched > 1
             ? cone_error_set(error, CONE_UNSUPPORTED,
                              "%ld processes were started, but %s does not connect them. Give srun "
                              "--mpi=pmi2 for MPICH or --mpi=pmix for Open MPI, or name the "
                              "launcher's own library in CONEBEAM_MPI_LIBRARY",
                              launched, mpi->name)
             : CONE_OK;
}
