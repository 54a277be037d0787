/* Numbers with a decimal point, whatever locale the host has chosen. Needs POSIX 2008. */
#ifndef HAL_OS_PLAIN_LOCALE_H
#define HAL_OS_PLAIN_LOCALE_H

#include <locale.h>

typedef struct cone_hal_locales {
  locale_t plain, hosts;
} cone_hal_locales;

/* Puts this thread, and no other, in the C locale until it leaves it. */
static inline cone_hal_locales cone_hal_enter_plain_locale(void) {
  const locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
  const cone_hal_locales locales = {plain, uselocale(plain)};
  return locales;
}

static inline void cone_hal_leave_plain_locale(cone_hal_locales locales) {
  if (locales.plain) {
    uselocale(locales.hosts);
    freelocale(locales.plain);
  }
}

#endif
