"""`paganin`, on a ball whose wave is propagated by Fresnel's integral."""

import functools
import math

import numpy as np
import pytest

import conebeam
from tests.corrections.views.scans import Rig, counts, flags, on_gpu, typed_back
from tests.support.program import conebeam as program
from tests.support.program import read_mha

ENERGY, DISTANCE, RATIO, PIXEL = 20, 20, 300, 0.001  # keV, mm, delta / beta, mm
WAVELENGTH = 1.23984198e-6 / ENERGY
LENGTH = math.sqrt(WAVELENGTH * DISTANCE * RATIO / (4 * math.pi))  # 5.4 pixels
SIDE, RADIUS, DENSITY = 96, 0.028, 0.1
PHYSICS = {"delta_beta": RATIO, "energy": ENERGY, "propagation": DISTANCE}
GRID = {"size": (40, 6, 40), "spacing": 2 * PIXEL}


@functools.cache
def ball():
    """Its line integrals, and those that the detector sees. Its surface is soft over a few pixels,
    and each pixel is the mean of 3 x 3 points."""
    x = (np.arange(3 * SIDE) - (3 * SIDE - 1) / 2) * PIXEL / 3
    f2 = np.add.outer(*2 * [np.fft.fftfreq(3 * SIDE, PIXEL / 3) ** 2])
    sharp = 2 * DENSITY * np.sqrt(np.maximum(RADIUS**2 - np.add.outer(x * x, x * x), 0))
    integrals = np.fft.ifft2(np.fft.fft2(sharp) * np.exp(-2 * (np.pi * 2 * PIXEL) ** 2 * f2)).real
    wave = np.fft.fft2(np.exp(-integrals / 2 * (1 + 1j * RATIO)))
    seen = np.abs(np.fft.ifft2(wave * np.exp(-1j * np.pi * WAVELENGTH * DISTANCE * f2))) ** 2
    pixels = np.stack([np.exp(-integrals), seen]).reshape(2, SIDE, 3, SIDE, 3).mean((2, 4))
    return -np.log(pixels)


def rig_of(magnification=None, views=24, turn=0):
    """A cone beam has the distances at which its image is the parallel beam's, enlarged."""
    rig, source = Rig(), DISTANCE * magnification / (magnification - 1) if magnification else 100
    rig.pitch = PIXEL * (magnification or 1)
    rig.geometry = conebeam.Geometry.circular(
        views,
        source_to_isocentre=source,
        source_to_detector=source * (magnification or 0),
        in_plane_angle=math.radians(turn),
    )
    return rig


def reconstruct(folder, rig, view, **settings):
    return rig.reconstruct(folder, np.stack([view] * len(rig.geometry)), **GRID | settings)


def error(volume, expected):
    return np.linalg.norm(volume.array - expected.array) / np.linalg.norm(expected.array)


@pytest.mark.parametrize(
    ("magnification", "settings"),
    [
        (None, PHYSICS),
        (None, {"paganin": True}),
        (4, {"delta_beta": RATIO, "energy": ENERGY}),
        (4, PHYSICS | {"propagation": 4 * DISTANCE}),
        (4, {"paganin": True}),
    ],
)
def test_the_propagated_ball_comes_within_1_percent(tmp_path, magnification, settings):
    rig = rig_of(magnification)
    ideal, bare = (reconstruct(tmp_path, rig, view) for view in ball())
    mended = reconstruct(tmp_path, rig, ball()[1], **settings)
    print(settings, f"{100 * error(bare, ideal):.0f} % to {100 * error(mended, ideal):.2f} %")
    assert error(bare, ideal) > 0.48 and error(mended, ideal) < 0.01
    assert mended.report["estimates"]["paganin_length"][0] == pytest.approx(LENGTH, rel=0.01)


def test_the_fringes_give_the_length_in_noise_and_it_can_be_typed_back(tmp_path):
    rig, output = rig_of(), tmp_path / "out" / "v.mha"
    output.parent.mkdir()
    scan = rig.write(tmp_path, counts(np.stack([5 * ball()[1]] * 24), 50000))
    job = ["fdk", *flags(scan | GRID), "--i0=50000", "--no-checks", "--hardware=cpu", "-o", output]
    found = typed_back(program(job, "--paganin").stderr)
    volume = read_mha(output)
    assert found[0] == "--paganin-length" and float(found[1]) == pytest.approx(LENGTH, rel=0.1)
    program(job, found)
    assert np.array_equal(read_mha(output), volume)


def test_a_scan_without_fringes_is_left_alone(tmp_path):
    rig = rig_of()
    views = counts(np.stack([50 * ball()[0]] * 24))
    volume = rig.reconstruct(tmp_path, views, i0=40000, paganin=True, **GRID)
    assert volume.report["estimates"]["paganin_length"] == [0]
    assert np.array_equal(volume.array, rig.reconstruct(tmp_path, views, i0=40000, **GRID).array)


@pytest.mark.filterwarnings("ignore::conebeam.ReconstructionWarning")
@pytest.mark.parametrize("hardware", ["cpu", on_gpu])
@pytest.mark.parametrize("turn", [0, 90])
def test_slabs_give_the_references_volume(tmp_path, hardware, turn):
    rig = rig_of(4, views=3, turn=turn)
    image = np.random.default_rng(1).uniform(0, 1, (130, 37))
    common = {"paganin_length": 1.3 * PIXEL, "size": (12, 60, 12), "precision": "single"}
    common |= {"beam_hardening": (0, 1, 0.2), "remove_outliers": 0.6, "short": 400}
    view = image.T if turn else image
    reference = reconstruct(tmp_path, rig, view, hardware="reference", **common)
    volume = reconstruct(tmp_path, rig, view, hardware=hardware, slab_slices=7, **common)
    whole = reconstruct(tmp_path, rig, view, hardware=hardware, **common)
    assert error(volume, whole) < 2e-5 and error(volume, reference) < 1e-4


def test_the_filter_is_the_formula(tmp_path):
    rig, image = rig_of(views=2), np.random.default_rng(1).uniform(0, 1, (20, 31))
    padded = np.pad(np.exp(-image), 60, "edge")
    f2 = np.add.outer(*(np.fft.fftfreq(size, PIXEL) ** 2 for size in padded.shape))
    spectrum = np.fft.fft2(padded) / (1 + np.pi * WAVELENGTH * RATIO * DISTANCE * f2)
    settings = rig.write(tmp_path, np.stack([image] * 2)) | PHYSICS
    with conebeam.open_scan(**settings, no_checks=True) as scan:
        view = scan.prepare().views[1]
    assert np.allclose(view, -np.log(np.fft.ifft2(spectrum).real[60:-60, 60:-60]), atol=3e-5)


NXTOMO = {
    "entry/instrument/detector/x_pixel_size": (1.0, "um"),
    "entry/instrument/detector/distance": (DISTANCE / 1000, "m"),
    "entry/instrument/beam/incident_energy": (ENERGY, "keV"),
    "entry/instrument/detector/image_key": (np.zeros(12), ""),
    "entry/sample/rotation_angle": (np.arange(12) * 15, "degree"),
}
DATA_EXCHANGE = {
    "measurement/instrument/detector/actual_pixel_size_x": (1.0, "um"),
    "measurement/instrument/detector_motor_stack/setup/z": (DISTANCE, "mm"),
    "measurement/instrument/monochromator/energy": (1000 * ENERGY, "eV"),
    "exchange/theta": (np.arange(12) * 15, "degree"),
}


@pytest.mark.parametrize(
    ("frames", "metadata"),
    [("entry/instrument/detector/data", NXTOMO), ("exchange/data", DATA_EXCHANGE)],
)
def test_the_energy_and_the_distance_come_from_the_metadata(tmp_path, frames, metadata):
    import h5py  # The tests of the GPU run where it may be missing.

    with h5py.File(tmp_path / "scan.h5", "w") as file:
        file[frames] = counts(np.stack([ball()[1]] * 12))
        for name, (value, unit) in metadata.items():
            file[name] = value
            file[name].attrs["units"] = unit
    common = {"i0": 40000, "no_checks": True, "no_auto_centre": True, "slices": 48}
    volume = conebeam.reconstruct(tmp_path / "scan.h5", delta_beta=RATIO, **common)
    assert volume.report["estimates"]["paganin_length"][0] == pytest.approx(LENGTH, rel=1e-3)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"delta_beta": 100}, "needs `?energy"),
        ({"delta_beta": 100, "energy": 20}, "needs `?propagation"),
        (PHYSICS | {"propagation": 20000}, "a quarter of the detector"),
        ({"paganin": True, "lowercrop": 30, "uppercrop": 30, "i0": 1}, "no outline"),
        ({"paganin_length": 1, "energy": 20}, "cannot be given with"),
    ],
)
def test_what_is_missing_or_absurd_is_named(tmp_path, settings, words):
    with pytest.raises(conebeam.InvalidArgumentError, match=words):
        reconstruct(tmp_path, rig_of(), ball()[1], **settings)
