/* Settings that cannot stand together, and values that a setting's form alone does not rule out. */
#include <string.h>

#include "conebeam/rings.h"
#include "hal/base.h"
#include "recon/io/files/files.h"
#include "recon/io/options/methods.h"

enum { MOST_PHASES = 1000, STEEPEST_LEAN = 85 };

static cone_status check_pairs(const cone_options *o, cone_error *error) {
  const int describes_folder = o->sid.given || o->sdd.given || o->parallel.given ||
                               o->pixel.given || o->axis.given || o->axis_offset.given ||
                               o->axis_tilt.given || o->axis_lean.given || o->arc.given ||
                               o->first_angle.given || o->angles.given || o->clockwise.given ||
                               o->counterclockwise.given || o->vectors.given || o->helix.given ||
                               o->ignore.given || o->dataset.given || o->sinograms.given;

  const struct {
    int applies;
    const char *message;
  } faults[] = {
      {(o->path.given || o->submatch.given || o->nsort.given) && !o->regexp.given,
       "`regexp` is missing"},
      {(o->watch_views.given || o->watch_quiet.given || o->watch_timeout.given) && !o->watch.given,
       "`watch` is missing"},
      {(o->raw_type.given || o->raw_header.given || o->raw_big_endian.given) && !o->raw_size.given,
       "`raw_size` is missing"},
      {o->raw_size.given && !o->raw_type.given, "`raw_type` is missing"},
      {describes_folder && o->path.given,
       "`sid`, `pixel`, `angles` and the like describe a scan folder; give the folder in place of "
       "`path`"},
      {o->parallel.given && (o->sid.given || o->sdd.given),
       "`parallel` cannot be given with `sid` or `sdd`"},
      {o->clockwise.given && o->counterclockwise.given,
       "`clockwise` cannot be given with `counterclockwise`"},
      {o->angles.given && o->arc.given, "`angles` cannot be given with `arc`"},
      {o->vectors.given && o->geometry.given, "`vectors` cannot be given with `geometry`"},
      {o->axis_lean.value < -STEEPEST_LEAN || o->axis_lean.value > STEEPEST_LEAN,
       "`axis_lean` must be from -85 to 85 degrees; at 0 the axis is square to the beam"},
      {o->arc.given && o->arc.value == 0, "`arc` is 0"},
      {o->flat.given && (o->i0.value > 0 || o->nolineint.given),
       "`flat` cannot be given with `i0`, unless that is 0, or with `nolineint`"},
      {o->dark.given && (o->idark.given || o->nolineint.given),
       "`dark` cannot be given with `idark` or `nolineint`"},
      {o->hann.value > 0 && (o->window.given || o->cutoff.given),
       "`hann` cannot be given with `window` or `cutoff`"},
      {o->auto_centre.given && o->no_auto_centre.given,
       "`auto_centre` cannot be given with `no_auto_centre`"},
      {o->watch.given && o->sinograms.given, "`sinograms` cannot be given with `watch`"},
      {o->strict.given && o->no_checks.given, "`strict` cannot be given with `no_checks`"},
      {o->watch.given && o->auto_centre.given,
       "`auto_centre` needs the whole scan, so it cannot be given with `watch`"},
      {o->watch.given && (o->rings.given || o->ring_window.given),
       "`rings` needs the whole scan, so it cannot be given with `watch`"},
      {(o->dvf.given || o->phases.given) && !o->signal.given, "`signal` is missing"},
      {o->signal.given && !o->dvf.given && !o->phases.given, "`signal` needs `dvf` or `phases`"},
      {o->phases.given && o->dvf.given,
       "`dvf` makes one volume from all views, so it cannot be given with `phases`"},
      {o->phases.given && o->watch.given, "`phases` cannot be given with `watch`"},
      {o->phases.value > MOST_PHASES, "`phases` is over 1000"},
      {o->signal.given && cone_item_or(&o->binning, 2, 1) > 1,
       "`signal` cannot be given with a `binning` of the views"},
      {o->watch.given && o->pad.is_auto,
       "`pad` auto needs the whole scan; with `watch`, give `pad_object`"},
      {o->pad.is_auto && o->pad_object.given, "`pad_object` cannot be given with `pad` auto"},
      {o->pad_object.given && !(o->pad_object.value > 0),
       "`pad_object` must start with a positive attenuation"},
      {o->watch.given && o->normalise.given,
       "`normalise` needs the whole scan, so it cannot be given with `watch`"},
      {o->normalise.given && o->source_levels.given,
       "`normalise` cannot be given with `source_levels`"},
      {o->paganin_length.given && (o->delta_beta.given || o->energy.given || o->propagation.given),
       "`paganin_length` cannot be given with `delta_beta`, `energy` or `propagation`"},
      {o->watch.given && o->paganin.given && !o->delta_beta.given && !o->paganin_length.given,
       "`paganin` with `watch` needs `delta_beta` or `paganin_length`"},
      {o->watch.given && (o->beam_hardening.is_auto || o->drift.given || o->metal.given ||
                          o->metal_threshold.given),
       "`beam_hardening` auto, `drift` and `metal` need the whole scan, so they cannot be given "
       "with "
       "`watch`"},
      {o->signal.given && (o->drift.given || o->metal.given || o->metal_threshold.given),
       "`drift` and `metal` need an object that keeps its shape, so they cannot be given with "
       "`signal`"},
      {o->save_shifts.given && !o->drift.given, "`save_shifts` needs `drift`"},
      {o->shifts.given && o->drift.given, "`shifts` cannot be given with `drift`"},
      {o->save_shifts.given && o->output.given && strcmp(o->save_shifts.text, o->output.text) == 0,
       "`save_shifts` and `output` are the same file"},
      {o->range.given && o->type.given && o->type.value != CONE_TYPE_UINT16,
       "`range` is for `type` uint16"}};

  for (size_t index = 0; index < sizeof faults / sizeof *faults; ++index) {
    if (faults[index].applies) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT, "%s", faults[index].message);
    }
  }
  return CONE_OK;
}

static cone_status check_numbers(const cone_options *o, cone_error *error) {
  const int window = (int)o->ring_window.value;
  if (o->i0.value > 0 && o->i0.value <= o->idark.value) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "`i0` %g is not above `idark` %g",
                          o->i0.value, o->idark.value);
  }
  if (o->cutoff.value > 1) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "`cutoff`: %g is over 1", o->cutoff.value);
  }
  if (window < 3 || window > CONE_MAX_RING_WINDOW || window % 2 == 0) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "`ring_window`: %d is not an odd number from 3 to %d", window,
                          CONE_MAX_RING_WINDOW);
  }
  if (o->range.given && !(o->range.values[0] < o->range.values[1])) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "`range` must rise, not go from %g to %g",
                          o->range.values[0], o->range.values[1]);
  }
  for (int later = 1; later < o->device.count; later++) {
    for (int earlier = 0; earlier < later; earlier++) {
      if (o->device.values[earlier] == o->device.values[later]) {
        return cone_error_set(error, CONE_INVALID_ARGUMENT, "`device` names device %.0f twice",
                              o->device.values[later]);
      }
    }
  }
  return CONE_OK;
}

static cone_status check_names(const cone_options *o, cone_error *error) {
  const char *preview = o->preview.text;
  if (preview && !cone_io_has_extension(preview, ".png")) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "`preview`: '%s' does not end in .png",
                          preview);
  }
  if (preview && o->output.given && strcmp(preview, o->output.text) == 0) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "`preview` and `output` are both '%s'",
                          preview);
  }
  const cone_io_file_pattern pattern = cone_options_pattern(o);
  return pattern.regexp ? cone_io_blame("`regexp`", cone_io_check_pattern(&pattern, error), error)
                        : CONE_OK;
}

cone_status cone_options_check(const cone_options *options, cone_error *error) {
  if (!options) {
    return CONE_OK;
  }
  CONE_TRY(cone_options_check_lengths(options, error));
  CONE_TRY(cone_options_check_method(options, error));
  CONE_TRY(check_pairs(options, error));
  CONE_TRY(check_numbers(options, error));
  return check_names(options, error);
}
