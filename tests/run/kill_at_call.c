/* Preloaded into the program, this kills it just before its Nth rename, sync or removal. N is
 * $KILL_AT. With $NO_EXCHANGE, names cannot be exchanged, as on a network file system. */
#define _GNU_SOURCE

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static atomic_long calls;

static void count_call(void) {
  const char *fatal = getenv("KILL_AT");
  if (fatal && ++calls == strtol(fatal, NULL, 10)) {
    (void)raise(SIGKILL);
  }
}

#define INTERCEPT(name, is_refused, parameters, arguments)                                         \
  __attribute__((visibility("default"))) int name parameters;                                      \
  int name parameters {                                                                            \
    count_call();                                                                                  \
    if (is_refused) {                                                                              \
      errno = EINVAL;                                                                              \
      return -1;                                                                                   \
    }                                                                                              \
    __typeof__(&(name)) real;                                                                      \
    const void *symbol = dlsym(RTLD_NEXT, #name);                                                  \
    memcpy((void *)&real, (const void *)&symbol, sizeof real);                                     \
    return real arguments;                                                                         \
  }

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,readability-redundant-declaration)
 */
INTERCEPT(rename, 0, (const char *from, const char *to), (from, to))
INTERCEPT(renameat2, getenv("NO_EXCHANGE"),
          (int from_folder, const char *from, int to_folder, const char *to, unsigned flags),
          (from_folder, from, to_folder, to, flags))
INTERCEPT(fsync, 0, (int file), (file))
INTERCEPT(syncfs, 0, (int file), (file))
INTERCEPT(unlink, 0, (const char *path), (path))
INTERCEPT(remove, 0, (const char *path), (path))
INTERCEPT(rmdir, 0, (const char *path), (path))
/* NOLINTEND(readability-inconsistent-declaration-parameter-name,readability-redundant-declaration)
 */
