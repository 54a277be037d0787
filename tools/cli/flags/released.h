/* The flags that each release had, as names between spaces. A prefix that a release accepted keeps
 * its meaning, so the parser tries these before the flags that came later. Never edit a list. */
#ifndef TOOLS_CLI_FLAGS_RELEASED_H
#define TOOLS_CLI_FLAGS_RELEASED_H

/* Scripts for rtkfdk may shorten its flags, so these win when a prefix fits several of a release.
 */
#define CLI_RTKFDK_FLAGS                                                                           \
  " airthres binning component dimension direction divisions dvf geometry hann hannY hardware"     \
  " help i0 idark like lowercrop lowmem multiplier newdirection neworigin newspacing nodisplaced"  \
  " nolineint nonneg nsort origin output pad path radius regexp short signal size spacing spr"     \
  " submatch subsetsize uppercrop verbose version wpc "

/* Those of every command that takes a scan. Each command lists its own in its cli_usage. */
#define CLI_SCAN_FLAGS_0_1                                                                         \
  CLI_RTKFDK_FLAGS                                                                                 \
  " angles arc auto-center auto-centre axis axis-offset axis-tilt beam-hardening bin clockwise"    \
  " counterclockwise cutoff dark defects device device-memory first-angle flat format fov"         \
  " hounsfield ignore keep-direction keep-tilt kernel memory no-auto-center no-auto-centre"        \
  " parallel pixel precision preview range region remove-outliers report resume ring-window rings" \
  " sdd sid slab-slices slices threads type vectors watch watch-quiet watch-timeout watch-views"   \
  " window "

#endif
