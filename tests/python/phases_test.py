"""Phase-binned 4D: a volume for each phase, from its own views and with its own weights."""

import json
import os
import subprocess
import time

import numpy as np
import pytest
import tifffile

import conebeam
from tests.python.moving_scene import DETECTOR, LENGTHS, ball, height
from tests.python.scene import error
from tests.support import program

pytestmark = pytest.mark.filterwarnings("ignore::conebeam.ReconstructionWarning")

PHASES = 4
SIGNAL = np.cumsum(1 / (9 + 3 * np.sin(np.arange(200) / 17))) % 1  # an irregular breath
BINS = np.rint(SIGNAL * PHASES).astype(int) % PHASES
GRID = conebeam.Grid((21, 27, 21), 1)


def write_scan(folder, arc=360, offset=0, levels=65535):
    """Counts of a ball that has one place in each bin."""
    geometry = conebeam.Geometry.circular(
        len(SIGNAL), arc=np.radians(arc), projection_offset=(offset, 0), **LENGTHS
    )
    states = np.array([ball(k / PHASES).project(geometry, DETECTOR) for k in range(PHASES)])
    views = states[BINS, np.arange(len(BINS))]
    counts = np.rint(np.reshape(levels, (-1, 1, 1)) * np.exp(-views)).astype(np.uint16)
    tifffile.imwrite(folder / "views.tif", counts, photometric="minisblack")
    geometry.write_xml(folder / "geometry.xml")
    np.savetxt(folder / "signal.txt", np.c_[np.arange(len(SIGNAL)), SIGNAL], header="view phase")
    settings = {"geometry": folder / "geometry.xml", "path": folder, "regexp": "views.tif"}
    settings |= {"newspacing": (2, 2), "neworigin": DETECTOR.origin, "hardware": "cpu"}
    settings |= {"size": GRID.size, "spacing": 1, "signal": folder / "signal.txt"}
    return settings | {"phases": PHASES}, geometry, views


def flags(settings):
    values = {name: ",".join(map(str, np.atleast_1d(value))) for name, value in settings.items()}
    return [f"--{name}={value}" for name, value in values.items()]


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    return write_scan(tmp_path_factory.mktemp("gated"))[0]


@pytest.mark.parametrize("orbit", [{}, {"arc": 220}, {"offset": 24}], ids=str)
def test_each_phase_has_the_ball_in_its_place_at_its_density(tmp_path, orbit):
    settings, geometry, views = write_scan(tmp_path, **orbit)
    volume = conebeam.reconstruct(**settings)
    assert volume.array.shape == (PHASES, *GRID.shape)
    assert [entry["views"] for entry in volume.report["phases"]] == list(np.bincount(BINS))
    warnings = {finding.code for finding in volume.findings if finding.level == "warning"}
    assert warnings <= {"missing-directions", "few-views"}
    heights = np.arange(GRID.size[1]) + GRID.origin[1]
    for number, phase in enumerate(volume.phases):
        profile = phase.array[8:11, :, 11:14].mean(axis=(0, 2))
        assert profile @ heights / profile.sum() == pytest.approx(height(number / PHASES), abs=0.1)
        inside = abs(heights - height(number / PHASES)) < 4
        assert profile[inside] == pytest.approx(0.02, rel=0.03)
        own = number == BINS
        alone = conebeam.Geometry.from_matrices(geometry.matrices(DETECTOR)[own], DETECTOR)
        assert error(phase.array, conebeam.fdk(views[own], alone, GRID, hardware="cpu")) < 0.005


def test_a_phase_has_the_open_beams_of_its_own_views(tmp_path):
    levels = np.random.default_rng(1).uniform(30000, 60000, len(SIGNAL))
    with conebeam.open_scan(**write_scan(tmp_path, levels=levels)[0], i0=0) as scan:
        own = BINS == 1
        alone = conebeam.Geometry.from_matrices(scan.geometry.matrices(DETECTOR)[own], DETECTOR)
        corrections = conebeam.Corrections(open_beam=scan.corrections.open_beam[own])
        expected = conebeam.fdk(scan.views[own], alone, GRID, corrections=corrections)
        assert error(scan.reconstruct(precision="single").array[1], expected) < 1e-3


def test_the_program_numbers_its_files_and_resumes(settings, tmp_path):
    command = ["fdk", flags(settings), "-o", tmp_path / "v.mha", "--preview", tmp_path / "p.png"]
    program.conebeam(*command)
    names = [f"v_phase{k}.mha" for k in range(PHASES)]
    beside = [f"{name}.json" for name in names] + [f"p_phase{k}.png" for k in range(PHASES)]
    assert set(os.listdir(tmp_path)) == {*names, *beside, "v_phases.json"}
    array = conebeam.reconstruct(**settings).array
    (tmp_path / names[2]).unlink()
    program.conebeam(*command, "--resume")
    phases = json.loads((tmp_path / "v_phases.json").read_text())["phases"]
    assert [phase["kept"] for phase in phases] == [True, True, False, True]
    assert np.array_equal([program.read_mha(phase["path"]) for phase in phases], array)


def test_a_killed_phase_of_averaged_voxels_goes_on_from_its_last_slab(settings, tmp_path):
    wide = {"size": (40, 40, 40), "spacing": (2, 0.5, 2), "slab-slices": 1, "phases": 2}
    command = ["fdk", flags(settings | wide), "--average-voxels", "-o", tmp_path / "v.mha"]
    journal = tmp_path / "v_phase0.mha.partial/journal.json"
    with subprocess.Popen(program.words(program.PROGRAM, *command, "--hardware=reference")) as run:
        while not (journal.exists() and json.loads(journal.read_text())["slices"].strip("-")):
            assert run.poll() is None
            time.sleep(0.001)
        run.kill()
    assert "stale-slices" not in program.conebeam(*command, "--resume").stderr
    assert (tmp_path / "v_phase1.mha").exists()


@pytest.mark.parametrize(
    ("output", "first"),
    [("v.nii.gz", "v_phase0.nii.gz"), ("s/", "s_phase0"), ("s/%02d.png", "s_phase0/00.png")],
)
def test_the_number_goes_before_the_extension_or_on_the_folder(settings, tmp_path, output, first):
    volume = conebeam.reconstruct(**settings | {"phases": 2}, output=f"{tmp_path}/{output}")
    assert (tmp_path / first).exists()
    assert [phase.path.exists() for phase in volume.phases] == [True, True]


def test_a_batch_skips_a_job_whose_phases_are_all_there(settings, tmp_path):
    jobs = [settings | {"output": tmp_path / "v.mha"}]
    assert not conebeam.batch(jobs)[0].skipped
    stamps = {path: path.stat().st_mtime_ns for path in tmp_path.glob("v_phase*")}
    assert conebeam.batch(jobs)[0].skipped
    assert len(stamps) == 2 * PHASES + 1
    assert stamps == {path: path.stat().st_mtime_ns for path in stamps}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"phases": 150}, "give fewer phases"),
        ({"phases": None}, "needs `?dvf`? or `?phases"),
        ({"signal": None}, "signal`? is missing"),
        ({"dvf": "field.mha"}, "cannot be given with `?phases"),
    ],
)
def test_what_cannot_work_is_refused(settings, change, cause):
    with pytest.raises(conebeam.InvalidArgumentError, match=cause):
        conebeam.reconstruct(**settings | change)
