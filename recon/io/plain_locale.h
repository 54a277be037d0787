/* Numbers with a decimal point, whatever locale the host has chosen. Needs POSIX 2008. */
#ifndef RECON_IO_PLAIN_LOCALE_H
#define RECON_IO_PLAIN_LOCALE_H

#include <locale.h>

typedef struct cone_io_locales {
  locale_t plain, hosts;
} cone_io_locales;

/* Puts this thread, and no other, in the C locale until it leaves it. */
static inline cone_io_locales cone_io_enter_plain_locale(void) {
  const locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
  const cone_io_locales locales = {plain, uselocale(plain)};
  return locales;
}

static inline void cone_io_leave_plain_locale(cone_io_locales locales) {
  if (locales.plain) {
    uselocale(locales.hosts);
    freelocale(locales.plain);
  }
}

#endif
