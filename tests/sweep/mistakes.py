"""Each mistake changes a clean scene, by a random amount, and names the codes that explain it.

It may first change the scene in ways that are no mistake. What it yields is the right scan.
"""

import numpy as np

MISTAKES = []
ARC = ("wrong-arc", "arc-corrected")
COVERAGE = ("short-arc", "few-views", "missing-directions")


def mistake(*codes):
    def add(function):
        MISTAKES.append((function, set(codes)))
        return function

    return add


def size(scene, least, most):
    """As likely to be small as large."""
    return float(np.exp(scene.random.uniform(np.log(least), np.log(most))))


def sign(scene):
    return scene.random.choice([-1, 1])


def some_views(scene, most=0.3):
    count = round(size(scene, 1, most * scene.views))
    first = scene.random.integers(0, scene.views - count + 1)
    if scene.random.random() < 0.3:
        return np.sort(scene.random.choice(scene.views, count, replace=False))
    return np.arange(first, first + count)


def damage(scene, views, change):
    def apply(signal, beam):
        signal[views] = change(signal[views], beam)

    scene.damage = apply


@mistake(*ARC)
def part_of_a_turn_taken_as_a_full_one(scene):
    scene.set_arc(scene.random.choice([scene.least_arc(), scene.random.uniform(220, 350)]))
    yield
    scene.stated["arc"] = None


@mistake(*ARC)
def wrong_arc(scene):
    yield
    scene.stated["arc"] = scene.arc * (1 + sign(scene) * size(scene, 0.005, 0.3))


@mistake("wrong-direction", "direction-reversed", "direction-untold")
def wrong_direction(scene):
    scene.sid, scene.pixel = scene.columns * size(scene, 1.8, 6), 2
    scene.set_arc(scene.random.choice([360, scene.least_arc() + 10]))
    scene.clockwise = True
    yield
    scene.stated |= {"clockwise": None, "counterclockwise": scene.random.choice(["", None])}


@mistake("wrong-axis")
def wrong_axis(scene):
    scene.types_axis = True
    yield
    scene.stated["axis-offset"] = scene.offset + sign(scene) * size(scene, 0.2, 12)


@mistake("wrong-tilt")
def wrong_tilt(scene):
    scene.types_axis, scene.tilt = True, sign(scene) * size(scene, 0.3, 6)
    yield
    scene.stated["axis-tilt"] = 0


@mistake("axis-untold", "axis-ambiguous")
def half_fan_with_no_offset_given(scene):
    scene.set_arc(360)
    scene.types_axis, scene.offset = True, sign(scene) * scene.columns * size(scene, 0.1, 0.4)
    yield
    scene.types_axis = False


@mistake("view-order")
def views_out_of_order(scene):
    yield
    order, views = np.arange(scene.views), some_views(scene)
    kind = scene.random.integers(3)
    if kind == 0:
        order = np.array(sorted(order, key=str))
    elif kind == 1:
        order = np.r_[np.delete(order, views), views]
    else:
        order[views] = views[::-1]
    scene.angles = scene.angles[order]


@mistake("view-order", *ARC)
def views_missing_from_a_series(scene):
    yield
    scene.angles = np.delete(scene.angles, some_views(scene, 0.2))


@mistake(*COVERAGE)
def arc_too_short(scene):
    scene.set_arc(scene.least_arc() + 2)
    scene.types_axis = scene.lists_angles = True
    yield
    scene.angles = scene.angles[: -round(size(scene, 2, scene.views / 2))]


@mistake(*COVERAGE)
def gaps_in_the_angles(scene):
    scene.types_axis = scene.lists_angles = True
    yield
    period = scene.arc / scene.random.integers(2, 5)
    scene.angles = scene.angles[(scene.angles + period / 2) % period > size(scene, 2, 0.5 * period)]


@mistake("leaning-axis")
def axis_that_leans_into_the_beam(scene):
    scene.set_arc(360)
    scene.rows, scene.lean = 48, 1e-9
    yield
    scene.lean = size(scene, 2, 40)


@mistake("not-circular", "high-pitch", "refused")
def helix(scene):
    scene.sid, scene.pixel = 4 * scene.columns, 2
    scene.set_arc(360)
    scene.rise = 1e-9
    yield
    scene.rise = size(scene, 1, 3 * scene.rows)


@mistake("open-beam")
def wrong_open_beam(scene):
    scene.has_flats = False
    yield
    scene.stated["i0"] = scene.beam * np.exp(sign(scene) * size(scene, 0.005, 0.7))


@mistake("open-beam", "flats-disagree")
def flats_of_another_exposure(scene):
    scene.has_flats, scene.beam = True, 25000
    yield
    scene.flat_exposure = np.exp(sign(scene) * size(scene, 0.005, 0.7))


@mistake("flats-unused", "files-left-out")
def flats_and_darks_under_other_names(scene):
    scene.has_flats = True
    yield
    names = [
        ("ob_0.tif", "dc_0.tif"),
        ("../flats/0.tif", "../darks/0.tif"),
        ("gain.tif", "offset.tif"),
    ]
    scene.names["flat"], scene.names["dark"] = names[scene.random.integers(len(names))]


@mistake("unsteady-beam")
def exposure_that_changes(scene):
    scene.beam = 25000
    yield
    change = size(scene, 0.01, 0.6)
    gains = [
        np.exp(change / 2 * scene.random.standard_normal(scene.views)).clip(0, 2),
        np.exp(-change * np.linspace(0, 1, scene.views)),
        np.where(np.isin(np.arange(scene.views), some_views(scene, 0.5)), np.exp(-change), 1),
    ][scene.random.integers(3)]
    damage(scene, slice(None), lambda signal, _: signal * gains[:, None, None])


def grow(scene, factor):
    """Widens the object, and the detector of the right scan with it."""
    reach = max(np.hypot(*centre[:2]) + axes[0] for centre, axes, _, _ in scene.parts)
    scale = factor * scene.columns / 2 / reach
    scene.parts = [(c * [scale, scale, 1], a * scale, t, d / scale) for c, a, t, d in scene.parts]
    scene.sid *= factor
    scene.set_arc(360)
    scene.types_axis, scene.offset = True, 0
    columns, scene.columns = scene.columns, 2 * round(0.55 * factor * scene.columns)
    return columns


@mistake("truncated")
def object_wider_than_the_detector(scene):
    columns = grow(scene, 1 + size(scene, 0.02, 1.2))
    yield
    scene.columns = columns


@mistake("no-air")
def no_air_and_no_flats(scene):
    columns = grow(scene, 1.7 + size(scene, 0.02, 1))
    scene.has_flats = False
    yield
    scene.columns = columns
    scene.stated |= {"i0": None, "pad": 0.5}


@mistake("blank-views")
def blank_views(scene):
    yield
    damage(scene, some_views(scene), lambda _, beam: beam)


@mistake("blocked-views")
def blocked_views(scene):
    yield
    level = np.exp(-size(scene, 1, 12))
    damage(scene, some_views(scene), lambda _, beam: level * beam)


@mistake("blocked-views")
def partly_blocked_views(scene):
    yield
    shadow = np.ones(scene.columns)
    shadow[: round(size(scene, 0.05, 0.7) * scene.columns)] = np.exp(-size(scene, 0.3, 6))
    shadow = np.roll(shadow, scene.random.integers(scene.columns))
    damage(scene, some_views(scene), lambda signal, _: signal * shadow)


@mistake("unwritten-views")
def views_never_written(scene):
    yield
    first_row = scene.random.choice([0, 0, scene.rows // 2])
    lost = (np.arange(scene.rows) >= first_row)[:, None]
    damage(scene, some_views(scene, 0.6), lambda signal, _: np.where(lost, -1, signal))


@mistake("repeated-views", "view-order")
def stage_that_stood_still(scene):
    yield
    for view in some_views(scene):
        scene.angles[view] = scene.angles[max(view - 1, 0)]


@mistake("saturated-views", "saturated")
def overexposed_views(scene):
    yield
    gain = 65535 / scene.beam * (1 + size(scene, 0.1, 10))
    damage(scene, some_views(scene), lambda signal, _: gain * signal)


@mistake("saturated")
def saturated_detector(scene):
    scene.noise = max(scene.noise, 0.7)
    yield
    scene.beam = 65535 * (1 + size(scene, 0.02, 0.6))
