"""`--beam-hardening auto`, and the checks' notice of cupping."""

import zlib

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from tests.corrections.trials.faults import BODY, TALL, Rig, error, grown, harden
from tests.support.program import conebeam, read_mha, read_report

AUTO = ["--beam-hardening", "auto"]
DISC = [((0.03, 0, 0), (0.8, 0.8, TALL), 1.5)]
SHELL = [*DISC, ((0.03, 0, 0), (0.65, 0.65, TALL), -0.15)]  # a skin that is a ninth denser
TUBE = [*DISC, ((0.03, 0, 0), (0.55, 0.55, TALL), -1.5)]


def read_bits(path):
    """A square PNG of one bit a pixel, in one chunk, whose rows are not filtered."""
    rows = zlib.decompress(path.read_bytes().split(b"IDAT")[1])
    return np.unpackbits(np.frombuffer(rows, np.uint8).reshape(512, -1)[:, 1:], axis=1) > 0


def test_the_helsinki_disc_becomes_flat_and_keeps_its_shape(data, tmp_path):
    folder, output = data / "helsinki", tmp_path / "disc.mha"
    marked = read_bits(folder / "segmentation.png")
    inner = sliding_window_view(np.pad(marked, 2), (5, 5)).all((2, 3))
    z, x = (np.indices(marked.shape) - 255.5) * 0.1483223
    radius = np.hypot(*(w - (w[marked].max() + w[marked].min()) / 2 for w in (x, z)))
    depth = radius[marked].max() - radius

    def measure(*flags):
        files = ["-g", folder / "geometry.xml", "-p", folder, "-r", "projections.mha"]
        grid = ["--size", "512,1,512", "--spacing", 0.1483223, "--hardware", "cpu", "--strict"]
        conebeam("fdk", files, grid, "-o", output, *flags)
        volume = read_mha(output)[:, 0]
        found = (volume > 0.018) & (np.hypot(x, z) <= 39)
        excess = volume[inner & (depth < 3)].mean() / volume[inner & (depth > 15)].mean() - 1
        dice = 2 * (found & marked).sum() / (found.sum() + marked.sum())
        print(f"the rim is {excess:.1%} denser, with a Dice score of {dice:.4f}")
        return excess, dice, [finding["code"] for finding in read_report(output)["findings"]]

    excess, _, codes = measure()
    assert excess > 0.3
    assert codes == ["cupping"]
    excess, dice, codes = measure(AUTO)
    assert abs(excess) < 0.05
    assert dice >= 0.999
    assert codes == []


@pytest.mark.parametrize(
    ("parts", "shape", "photons"),
    [
        (BODY, {"rows": 16, "views": 90}, 0),
        (BODY, {"columns": 96}, 10000),
        (BODY, {"sid": 0, "arc": 180}, 0),
        (BODY, {"arc": 220}, 0),
        (grown(BODY, 1.5), {"offset": 14}, 0),
        (SHELL, {"columns": 96}, 30000),
        (TUBE, {"columns": 96}, 0),
    ],
)
def test_cupping_goes_and_contrast_stays_and_one_energy_is_left_alone(
    tmp_path, parts, shape, photons
):
    rig = Rig(tmp_path, **shape)
    views = rig.project(parts)
    right, inside = rig.store(views).run().volume, rig.inside(parts[0], 2)

    def measure(volume):
        """The error of 5 x 5 means, apart from the scale."""
        pair = [volume * right[:, inside].sum() / volume[:, inside].sum(), right]
        padded = np.pad(pair, ((0, 0), (0, 0), (2, 2), (2, 2)))
        return error(*sliding_window_view(padded, (5, 5), (2, 3)).mean((4, 5)), inside)

    rig.store(rig.noisy(views, photons))
    unharmed = rig.run(AUTO)
    assert unharmed.report["estimates"]["beam_hardening"] == [0, 1]
    assert np.array_equal(unharmed.volume, rig.run().volume)

    rig.store(rig.noisy(harden(views), photons))
    before, after = measure(rig.run().volume), measure(rig.run(AUTO).volume)
    print(f"from {before:.1%} to {after:.1%}")
    assert before > 0.05
    assert after < 0.02


def test_the_polynomial_can_be_typed_back_and_is_the_same_in_any_unit_or_layout(tmp_path):
    rig = Rig(tmp_path, rows=6)
    views = harden(rig.project(BODY))
    found = rig.store(views).run(AUTO)
    assert np.array_equal(rig.run(found.typed_back).volume, found.volume)
    rig.unit, rig.is_turned = 0.001, True
    other = rig.store(views).run(AUTO)
    assert error(other.volume * rig.unit, found.volume, rig.inside(BODY[0])) < 1e-3


def test_a_truncated_object_gets_a_warning_and_no_polynomial(tmp_path):
    rig = Rig(tmp_path)
    result = rig.store(harden(rig.project(grown(BODY, 1.8)))).run(AUTO)
    assert "hardening-untold" in result.codes
    assert np.array_equal(result.volume, rig.run().volume)


@pytest.mark.parametrize("parts", [BODY, DISC])
def test_the_checks_name_the_flag_for_cupping_without_failing_strict(tmp_path, parts):
    rig = Rig(tmp_path, rows=4)
    views = rig.project(parts)
    assert rig.store(rig.noisy(views, 20000)).run().codes == []
    result = rig.store(rig.noisy(harden(views), 20000)).run("--strict")
    assert result.codes == ["cupping"]
    assert "--beam-hardening auto" in result.said
