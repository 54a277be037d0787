"""`normalise` and `source_levels`, and the check that names them."""

import numpy as np
import pytest

import conebeam
from tests.corrections.views.scans import INSERTS, WATER, Rig, counts, error, on_gpu, rod

pytestmark = pytest.mark.filterwarnings("ignore::conebeam.ReconstructionWarning")

RIG = Rig(views=240, rows=8)
FLICKER = (1 + 0.05 * np.random.default_rng(2).standard_normal(RIG.views))[:, None, None]
SMALL = [rod(0, 0, 33, WATER), *INSERTS]
WIDE = [rod(3, 0, (62, 55), WATER), *INSERTS]
CASES = {
    "air": (RIG, SMALL, {}),
    "air on one side": (Rig(views=240, rows=8, shift=0.35), SMALL, {}),
    "one row": (Rig(views=240, rows=1), SMALL, {}),
    "no air": (RIG, WIDE, {"pad": "auto"}),
    "no air, short": (Rig(views=240, rows=8, arc=220), WIDE, {"pad": "auto"}),
}


def levels(volume):
    return np.array(volume.report["estimates"]["source_levels"])


@pytest.mark.parametrize("case", CASES)
def test_a_flickering_source_leaves_no_more_error_than_a_steady_one(tmp_path, case):
    rig, parts, more = CASES[case]
    integrals = rig.project(parts)
    ideal = rig.reconstruct(tmp_path, integrals, **more)
    readings = counts(integrals)
    steady = rig.reconstruct(tmp_path, readings, i0=40000, **more)
    views = np.rint(readings * FLICKER).astype(np.uint16)
    bare = rig.reconstruct(tmp_path, views, i0=40000, **more)
    mended = rig.reconstruct(tmp_path, views, i0=40000, normalise=True, **more)
    errors = [error(volume, ideal, 1 if more else 1.5) for volume in (steady, bare, mended)]
    left = np.std(levels(mended) / FLICKER.ravel())
    print(f"{case}: steady, bare and mended", np.round(errors, 5), f"flicker left {left:.4f}")
    assert errors[2] < 1.01 * errors[0]
    assert left < (0.015 if more else 0.003)


@pytest.mark.parametrize("parts", [SMALL, WIDE])
@pytest.mark.parametrize("is_noisy", [False, True])
def test_a_steady_source_is_left_alone(tmp_path, parts, is_noisy):
    integrals = RIG.project(parts)
    views, beam = (counts(integrals), {"i0": 40000}) if is_noisy else (integrals, {})
    volume = RIG.reconstruct(tmp_path, views, normalise=True, **beam)
    assert np.all(levels(volume) == 1)
    assert np.array_equal(volume.array, RIG.reconstruct(tmp_path, views, **beam).array)


@pytest.mark.parametrize("hardware", ["cpu", "reference", on_gpu])
def test_line_integrals_flats_and_darks_all_give_the_steady_volume(tmp_path, hardware):
    rig = Rig(views=40, columns=64, rows=2)
    integrals, output = rig.project(SMALL), 0.8 * FLICKER[:40]
    common = {"hardware": hardware, "precision": "single", "beam_hardening": (0, 1, 0.1)}
    ideal = rig.reconstruct(tmp_path, integrals, **common)
    flat = np.random.default_rng(1).uniform(900, 1100, (2, 64)).astype("f4")
    flats = rig.write(tmp_path / "flat", flat[None] + 100)["path"] / "views.mha"
    for views, readings in [
        (integrals - np.log(output), {}),
        (100 + 1000 * output * np.exp(-integrals), {"i0": 1100, "idark": 100}),
        (100 + flat * output * np.exp(-integrals), {"flat": flats, "idark": 100}),
    ]:
        volume = rig.reconstruct(tmp_path, views, normalise=True, **readings, **common)
        assert error(volume, ideal) < 2e-5


def test_the_levels_come_back_from_the_report_or_from_a_list(tmp_path):
    views, report = counts(RIG.project(SMALL), 40000 * FLICKER), tmp_path / "first.json"
    found = RIG.reconstruct(tmp_path, views, i0=40000, normalise=True, report=report)
    np.savetxt(tmp_path / "levels.txt", levels(found))
    for path in report, tmp_path / "levels.txt":
        again = RIG.reconstruct(tmp_path, views, i0=40000, source_levels=path)
        assert np.array_equal(again.array, found.array)
    for wrong, words in (levels(found)[1:], "239 levels"), (0 * levels(found), "positive"):
        np.savetxt(tmp_path / "levels.txt", wrong)
        with pytest.raises(conebeam.InvalidArgumentError, match=words):
            RIG.reconstruct(tmp_path, views, i0=40000, source_levels=tmp_path / "levels.txt")


@pytest.mark.parametrize("parts", [SMALL, WIDE])
def test_the_checks_name_the_flag_until_it_is_given_and_still_see_a_dark_view(tmp_path, parts):
    output = FLICKER.copy()
    output[100] = 0.002
    views = counts(RIG.project(parts), 40000 * output)

    def said(**settings):
        volume = RIG.reconstruct(tmp_path, views, i0=40000, no_checks=None, pad=0.5, **settings)
        return {finding.code: finding.message for finding in volume.findings}

    assert "normalise" in said()["unsteady-beam"]
    mended = said(normalise=True)
    assert "unsteady-beam" not in mended and "blocked-views" in mended
