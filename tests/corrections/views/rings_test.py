"""`rings` for wide stripes and non-linear columns, and what it must leave alone.

tests/calibration has the measured cylinder.
"""

import numpy as np
import pytest

import conebeam
from tests.corrections.views.scans import INSERTS, WATER, Rig, counts, error, on_gpu, rod

BODY = [rod(2, -1, (35, 32), WATER), *INSERTS]
TUBES = [
    rod(0, 0, 36, WATER),
    *(rod(0, 0, r, s * WATER) for r, s in [(28, 2), (26.5, -2), (12, -0.5), (8, 0.5), (2, 2)]),
    rod(18, 4, 4, WATER),
]
COLUMN = np.arange(160)
FULL, HALF = Rig(180, 160), Rig(180, 160, arc=180, parallel=True)
RIGS = {"full": FULL, "half": HALF, "half fan": Rig(180, 160, shift=0.3)}


def band(first, last, height):
    return height * ((first <= COLUMN) & (last >= COLUMN))


FAULTS = {
    "narrow": lambda p: p + band(40, 40, 0.05) + band(70, 71, -0.03) + band(101, 101, 0.02),
    "pattern": lambda p: p + np.random.default_rng(3).normal(0, 0.01, 160),
    "wide": lambda p: p + band(45, 56, 0.03) + band(88, 95, -0.04),
    "stuck": lambda p: np.where(band(60, 60, 1), 0.9, p),
    "non-linear": lambda p: p * (1 + band(52, 52, 0.3) + band(125, 126, -0.25)),
}


def errors(folder, rig, parts, fault, **settings):
    """Without `rings` and with it, against the scan that lacks the fault."""
    integrals = -np.log(counts(rig.project(parts), 60000) / 60000)
    ideal = rig.reconstruct(folder, integrals, **settings)
    volumes = (rig.reconstruct(folder, fault(integrals), rings=on, **settings) for on in (0, 1))
    return [error(volume, ideal) for volume in volumes]


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("rig", RIGS)
def test_most_of_a_ring_goes(tmp_path, rig, fault):
    before, after = errors(tmp_path, RIGS[rig], BODY, FAULTS[fault])
    print(f"{rig}, {fault}: {100 * before:.2f} % to {100 * after:.2f} %")
    # The part of a random pattern that is smoother than the window stays.
    assert after < (0.6 if fault == "pattern" else 0.25) * before


@pytest.mark.parametrize("hardware", ["cpu", on_gpu])
def test_a_wide_stripe_with_soft_sides_goes_in_a_full_turn(tmp_path, hardware):
    hump = 0.06 * np.exp(-(((COLUMN - 55) / 6) ** 2))
    before, after = errors(tmp_path, FULL, BODY, lambda p: p + hump, hardware=hardware)
    print(f"soft: {100 * before:.2f} % to {100 * after:.2f} %")
    assert after < 0.3 * before


@pytest.mark.parametrize("parts", [BODY, TUBES])
@pytest.mark.parametrize("rig", [FULL, HALF, Rig(180, 160, rows=24, turn=93), Rig(180, 160, 1)])
def test_a_clean_scan_keeps_even_thin_concentric_walls(tmp_path, rig, parts):
    _, harm = errors(tmp_path, rig, parts, lambda p: p)
    print(f"harm {100 * harm:.2f} %")
    # In a half turn, the mean view also has the places where parts of the object turn back.
    assert harm < (0.007 if rig is HALF else 0.0025)


def test_concentric_walls_stay_among_stripes(tmp_path):
    before, after = errors(tmp_path, FULL, TUBES, FAULTS["narrow"])
    print(f"walls: {100 * before:.2f} % to {100 * after:.2f} %")
    assert after < 0.4 * before  # One of the stripes lies on a wall, and stays.


@pytest.mark.filterwarnings("ignore::conebeam.ReconstructionWarning")
def test_the_neutron_sinograms_two_rings_go_and_none_grows(data):
    def circles(**settings):
        path = data / "beamlines" / "neutron_sinogram.tif"
        image = conebeam.reconstruct(path, parallel=True, hardware="cpu", **settings).array[0]
        x = np.arange(len(image)) - (len(image) - 1) / 2
        radii = np.rint(np.hypot(x, x[:, None])).astype(int).ravel()
        means = (np.bincount(radii, image.ravel()) / np.bincount(radii))[:230]
        return np.abs(means[3:-3] - (means[:-6] + means[6:]) / 2)

    before, after = circles(), circles(rings=True)
    for radius in 69, 101:
        ring = slice(radius - 5, radius)
        print(f"ring at {radius}: {before[ring].max():.5f} to {after[ring].max():.5f}")
        assert after[ring].max() < 0.05 * before[ring].max()
    assert np.all(after < before + 0.01 * before.max())
