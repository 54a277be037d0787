"""`pad` auto and `pad_object`."""

import numpy as np
import pytest

import conebeam
from tests.corrections.views.scans import (
    DISTANCE,
    INSERTS,
    RADIUS,
    SLICE,
    WATER,
    Rig,
    counts,
    error,
    flags,
    on_gpu,
    rod,
    typed_back,
)
from tests.support.program import conebeam as program
from tests.support.program import read_mha, read_report

WIDE = [rod(0, 0, 60, WATER), *INSERTS]
CASES = {
    "1.5 times as wide": (Rig(), WIDE),
    "1.1 times": (Rig(), [rod(0, 0, 44, WATER), *INSERTS]),
    "2.5 times": (Rig(), [rod(0, 0, 100, WATER), *INSERTS]),
    "off the axis": (Rig(), [rod(24, -12, 60, WATER), *INSERTS]),
    "elliptic": (Rig(), [rod(0, 5, (60, 36), WATER), *INSERTS]),
    "a ball": (Rig(), [conebeam.Ellipsoid(0, 60, WATER), *INSERTS]),
    "a dense core": (Rig(), [rod(0, 0, 60, WATER), rod(0, 0, 24, WATER)]),
    "a head": (Rig(), conebeam.Phantom.shepp_logan(65).ellipsoids),
    "half fan": (Rig(shift=0.35, columns=64), WIDE),
    "short": (Rig(arc=220), WIDE),
    "parallel": (Rig(parallel=True, arc=180), WIDE),
    "one row": (Rig(rows=1), WIDE),
    "curved": (Rig(is_curved=True), WIDE),
    "helical": (Rig(views=300, columns=64, rows=8, arc=1080, feed=8), WIDE),
    "turned": (Rig(turn=90), WIDE),
}


def worst_error(volume, parts):
    """The largest in blocks of 4 x 4 voxels, away from edges, over the mean density."""
    truth = conebeam.Phantom(parts).draw(volume.grid)[:, 0]
    near = np.lib.stride_tricks.sliding_window_view(np.pad(truth, 2, "edge"), (5, 5))
    counted = (np.ptp(near, axis=(2, 3)) == 0) & (DISTANCE < 0.9 * RADIUS)
    wrong = np.where(counted, volume.array[:, 0] - truth, 0).reshape(16, 4, 16, 4).sum((1, 3))
    voxels = counted.reshape(16, 4, 16, 4).sum((1, 3))
    return np.abs(wrong / np.maximum(voxels, 8)).max() / truth[counted].mean()


@pytest.mark.parametrize("case", CASES)
def test_a_wide_object_is_within_3_percent_inside_90_percent_of_the_field(tmp_path, case):
    rig, parts = CASES[case]
    volume = rig.reconstruct(tmp_path, rig.project(parts), pad="auto", window="hann")
    print(f"{case}: {100 * worst_error(volume, parts):.1f} %", volume.report["estimates"])
    assert worst_error(volume, parts) < 0.03


def test_noise_does_not_mislead_the_fit_and_the_numbers_can_be_typed_back(tmp_path):
    rig = Rig()
    integrals = rig.project(WIDE)
    scan = flags(rig.write(tmp_path, counts(integrals)) | SLICE | {"i0": 40000})
    job = ["fdk", *scan, "--hardware=cpu", "--window=hann", "-o", tmp_path / "v.nii"]
    assert "--pad auto" in program(job).stderr
    job[-1] = tmp_path / "out" / "v.mha"
    job[-1].parent.mkdir()
    said = program(job, "--pad", "auto").stderr
    found = read_mha(job[-1])
    assert "warning" not in said
    assert read_report(job[-1])["estimates"]["pad_object"][0] == pytest.approx(WATER, rel=0.1)
    grid = conebeam.Grid((64, 1, 64), 1.25)
    assert worst_error(conebeam.Volume(found, grid), WIDE) < 0.03
    program(job, typed_back(said))
    assert np.array_equal(read_mha(job[-1]), found)


@pytest.mark.parametrize("radius", [44, 60])
def test_a_solver_gets_just_the_room_that_the_object_needs(tmp_path, radius):
    rig, parts = Rig(views=40, columns=64, rows=1), [rod(0, 0, radius, WATER), *INSERTS]
    views = rig.project(parts)
    volume = rig.reconstruct(tmp_path, views, method="tv", pad="auto")
    [room] = volume.report["estimates"]["pad"]
    assert RADIUS * (1 + 2 * room) == pytest.approx(radius, rel=0.06)
    assert worst_error(volume, parts) < 0.08
    assert np.array_equal(
        rig.reconstruct(tmp_path, views, method="tv", pad=room).array, volume.array
    )


def test_an_open_scan_reports_the_padding_of_each_method(tmp_path):
    rig = Rig(views=40, columns=64, rows=1)
    files = rig.write(tmp_path, rig.project(WIDE))
    with conebeam.open_scan(**files, **SLICE, pad="auto", hardware="cpu", no_checks=True) as scan:
        found = [scan.reconstruct(method=m).report["estimates"] for m in ("fdk", "cg", "fdk")]
    assert found[0] == found[2]
    assert "pad_object" in found[0]
    assert found[1] == {"pad": [pytest.approx(0.25, abs=0.07)]}


@pytest.mark.parametrize("rig", [Rig(), Rig(shift=0.35)])
def test_an_object_within_the_field_is_left_alone(tmp_path, rig):
    views = counts(rig.project([rod(0, 0, 36, WATER), *INSERTS]))
    padded = rig.reconstruct(tmp_path, views, i0=40000, pad="auto")
    assert padded.report["estimates"] == {"pad": [0]}
    assert np.array_equal(padded.array, rig.reconstruct(tmp_path, views, i0=40000).array)


@pytest.mark.parametrize("hardware", ["cpu", on_gpu])
def test_every_device_and_any_slabs_give_the_references_volume(tmp_path, hardware):
    rig = Rig(views=45, columns=48, rows=24)
    views = rig.project([conebeam.Ellipsoid((5, 0, 0), (60, 30, 50), WATER)])
    common = {"pad": "auto", "size": (64, 6, 64), "precision": "single"}
    reference = rig.reconstruct(tmp_path, views, hardware="reference", **common)
    volume = rig.reconstruct(tmp_path, views, hardware=hardware, slab_slices=2, **common)
    assert error(volume, reference) < 2e-5


def test_a_prepared_scan_fits_when_it_is_asked_and_hands_the_object_on(tmp_path):
    rig = Rig()
    settings = rig.write(tmp_path, rig.project(WIDE)) | SLICE | {"no_checks": True}
    with conebeam.open_scan(**settings, hardware="cpu") as scan:
        assert worst_error(scan.reconstruct(), WIDE) > 0.3
        late = scan.reconstruct(pad="auto")
    with conebeam.open_scan(**settings, hardware="cpu", pad="auto") as scan:
        array = conebeam.fdk(scan.views, scan.geometry, scan.grid, **scan.settings)
    assert np.allclose(array, late.array, atol=1e-7)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"pad": "auto", "pad_object": 0.02}, "cannot be given with"),
        ({"pad": "auto", "watch": True}, "whole scan"),
        ({"pad_object": -1}, "positive attenuation"),
        ({"pad_object": 0.02, "pad": 4}, "0 to 3"),
        ({"pad_object": (0.02, 0, 0, -2)}, "aspect"),
    ],
)
def test_a_wrong_request_is_named(tmp_path, settings, words):
    rig = Rig(views=12)
    with pytest.raises(conebeam.InvalidArgumentError, match=words):
        rig.reconstruct(tmp_path, rig.project(WIDE), **settings)
