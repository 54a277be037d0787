"""conebeam tv, sart, sirt and cg, and the same through Python."""

import json
import re
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest

import conebeam as package
from tests.methods.scene import (
    CPU,
    LENGTHS,
    OPEN_BEAM,
    VIEWS,
    distance,
    make,
    write_counts,
    write_like,
)
from tests.support.program import conebeam, read_mha, read_report

SHORT = ["--niterations", 2]


@pytest.mark.parametrize("method", ["tv", "sart", "cg"])
def test_a_folder_needs_no_tuning_and_python_gives_the_same(scene, out, method):
    assert conebeam(method, scene.as_folder, "--strict", "-o", out).stderr.count("warning") == 0
    solver = read_report(out)["solver"]
    residuals = [each["residual"] for each in solver["passes"]]
    assert solver["defaults"] == "conebeam" and solver["grow"]
    assert residuals[-1] < min(residuals[0], 0.2)
    stages = []
    volume = package.reconstruct(
        scene.folder, method=method, progress=lambda done: stages.append(done.stage), **LENGTHS
    )
    assert np.array_equal(volume.array, read_mha(out))
    assert f"pass 2 of {solver['niterations']}" in stages


def test_tv_beats_fdk_which_points_to_it(scene, out):
    truth = read_mha(scene.truth)
    assert "tv" in conebeam("fdk", scene.as_rtk, "-o", out).stderr
    streaked = distance(read_mha(out), truth)
    assert distance(make(out, "tv", scene.as_rtk), truth) < streaked


def test_rtks_form_has_rtks_defaults_unless_told_otherwise(scene, out):
    def chosen(*flags):
        conebeam("sart", scene.as_rtk, *flags, "-o", out)
        solver = read_report(out)["solver"]
        return [solver[key] for key in ("niterations", "lambda", "nsubsets", "positivity", "grow")]

    assert chosen("-f", "CudaRayCast", "-b", "CudaVoxelBased") == [5, 0.3, VIEWS, False, False]
    assert chosen("-n", 1, "-l", 0.5, "--nsubsets", 4, "--pos") == [1, 0.5, 4, True, False]
    assert chosen("--defaults", "conebeam") == [10, 1, VIEWS // 2, True, True]


def test_a_part_is_cut_from_the_whole_solution(scene, out):
    whole = make(out, "cg", scene.as_rtk, SHORT)
    flags = ["--slices", "5,9", "--region", "3,20,2,11", "--preview", out.with_suffix(".png")]
    part = make(out, "cg", scene.as_rtk, SHORT, flags, "--hounsfield", 0.02)
    assert distance(0.02 * (1 + part / 1000), whole[5:10, 2:12, 3:21]) < 1e-5
    assert out.with_suffix(".png").exists()


def test_a_few_slices_are_solved_on_a_thinner_grid(scene, out):
    whole = make(out, "sart", scene.as_folder)
    height = read_report(out)["solver"]["solved_size"][2]
    assert distance(make(out, "sart", scene.as_folder, "--slices", "9,10"), whole[9:11]) < 0.02
    assert read_report(out)["solver"]["solved_size"][2] < height / 2


def test_a_start_gives_its_grid_and_goes_on(scene, tmp_path, out):
    first = tmp_path / "first.mha"
    conebeam("sirt", scene.as_rtk, SHORT, "-o", first)
    continued = make(out, "sirt", scene.files, SHORT, "-i", first)
    assert distance(continued, make(out, "sirt", scene.as_rtk, "-n", 4)) < 1e-5


def test_weights_follow_the_views_that_are_left_out(scene, tmp_path, out):
    weights = np.ones_like(scene.views)
    weights[9] = 0
    path = write_like(tmp_path / "weights.mha", weights, scene.projections)
    weighted = make(out, "cg", scene.as_rtk, SHORT, "--weights", path, "--skip-views", 2)
    assert distance(weighted, make(out, "cg", scene.as_rtk, SHORT, "--skip-views", "2,9")) < 1e-4


def test_divergence_names_the_flag_and_leaves_nothing(scene, out):
    errors = conebeam("sart", scene.as_rtk, "--lambda", 50, "--save-every", 0, "-o", out, expect=1)
    assert "lower --lambda" in errors.stderr
    assert list(out.parent.iterdir()) == []


def test_each_phase_is_solved_from_its_own_views(scene, tmp_path, out):
    np.savetxt(tmp_path / "signal.txt", np.arange(VIEWS) % 2 / 2)
    conebeam(
        "cg", scene.as_rtk, SHORT, "--signal", tmp_path / "signal.txt", "--phases", 2, "-o", out
    )
    odd = make(
        out, "cg", scene.as_rtk, SHORT, "--skip-views", ",".join(map(str, range(0, VIEWS, 2)))
    )
    assert np.array_equal(read_mha(tmp_path / "out_phase1.mha"), odd)


class StoppedError(Exception):
    pass


def stop_in_pass_four(done):
    if done.stage == "pass 4 of 6":
        raise StoppedError


@pytest.mark.parametrize(
    ("method", "damage"), [("tv", False), ("cg", False), ("sart", False), ("sart", True)]
)
def test_a_stopped_solver_goes_on_to_the_same_bits(scene, out, method, damage):
    settings = LENGTHS | {"method": method, "niterations": 6, "tolerance": 0}
    with package.open_scan(scene.folder, **settings) as scan:
        unbroken = scan.reconstruct().array
        with pytest.raises(StoppedError):
            scan.reconstruct(output=out, save_every=0, progress=stop_in_pass_four)
        (state,) = Path(f"{out}.partial").glob("*.pass")
        with pytest.raises(package.Error, match="cannot resume"):
            scan.reconstruct(output=out, resume=True, count_weights=True)
        if damage:
            state.write_bytes(state.read_bytes()[:-100])
        report = scan.reconstruct(output=out, resume=True).report
    assert report["solver"]["resumed_passes"] == (0 if damage else 3)
    assert [each["code"] for each in report["findings"]].count("stale-slices") == damage
    assert len(report["solver"]["passes"]) == 6
    assert np.array_equal(read_mha(out), unbroken)
    assert not state.parent.exists()


def test_a_batch_runs_again_only_what_a_changed_mask_bears_on(scene, tmp_path):
    mask = write_like(tmp_path / "mask.mha", read_mha(scene.truth) > 0, scene.truth)
    common = [str(word) for word in [*scene.as_rtk, *SHORT]]
    jobs = [
        {"output": "masked.mha", "arguments": ["--method", "cg", "--mask", "mask.mha"]},
        {"output": "plain.nii.gz", "arguments": ["--method", "tv", "--type", "uint16"]},
    ]
    (tmp_path / "jobs.json").write_text(
        json.dumps({"version": 1, "arguments": common, "jobs": jobs})
    )
    assert "2 done" in conebeam("batch", "jobs.json", cwd=tmp_path).stdout
    assert np.array_equal(read_mha(tmp_path / "masked.mha") != 0, read_mha(mask) != 0)
    write_like(mask, read_mha(scene.truth) > 0.03, scene.truth)
    assert "1 done, 1 skipped" in conebeam("batch", "jobs.json", cwd=tmp_path).stdout


def test_the_last_of_few_views_is_no_repeat_of_a_symmetric_first(tmp_path):
    geometry = package.Geometry.circular(VIEWS, source_to_isocentre=600, source_to_detector=900)
    views = package.Phantom.shepp_logan(128).project(geometry, package.Detector((64, 48), 6.5))
    for repeats in (0, 1):
        stack = np.concatenate([views, 1.001 * views[:repeats]])
        folder = write_counts(tmp_path / f"scan{repeats}", 0.01 * stack)
        with warnings.catch_warnings(action="ignore"):
            assert len(package.open_scan(folder, sid=600, sdd=900, pixel=6.5)) == VIEWS


def write_orbit(folder, sources):
    """A scan of the phantom from any sources, with each detector opposite its own."""
    sources = 200 * sources / np.linalg.norm(sources, axis=1, keepdims=True)
    columns = np.cross([0.1, 0.3, 1], sources)
    columns *= 4 / np.linalg.norm(columns, axis=1, keepdims=True)
    vectors = np.hstack([sources, -sources, columns, np.cross(sources, columns) / 200])
    geometry = package.Geometry.from_vectors(vectors, columns=24, rows=24)
    phantom = package.Phantom([package.Ellipsoid((2, 1, 0), (14, 11, 12), 0.02)])
    write_counts(folder, phantom.project(geometry))
    np.savetxt(folder.parent / "vectors.txt", vectors)
    return [folder, "--vectors", folder.parent / "vectors.txt", "--i0", OPEN_BEAM, *CPU]


TURN = np.linspace(0, 2 * np.pi, 20, endpoint=False)
ORBITS = {
    "sphere": np.random.default_rng(1).normal(size=(20, 3)),
    "saddle": np.c_[np.cos(TURN), np.sin(TURN), 0.4 * np.cos(2 * TURN)],
    "arc": np.c_[np.cos(TURN / 3), np.sin(TURN / 3), 0 * TURN],
}


@pytest.mark.parametrize("orbit", ORBITS)
def test_a_solver_takes_any_orbit_without_a_warning(tmp_path, out, orbit):
    scan = write_orbit(tmp_path / "scan", ORBITS[orbit])
    volume = make(out, "sart", scan, "--strict")
    assert read_report(out)["warnings"] == []
    described = conebeam("info", scan, "--method", "sart").stdout
    assert ("FDK does not take" in described) == (orbit != "arc")
    inside = volume[volume > 0.01]
    assert inside.size * 2**3 == pytest.approx(4 / 3 * np.pi * 14 * 11 * 12, rel=0.05)
    assert np.median(inside) == pytest.approx(0.02, rel=0.05)


@pytest.mark.parametrize("flag", ["--input", "--mask", "--weights"])
def test_a_named_image_is_never_replaced_and_must_fit(scene, tmp_path, out, flag):
    fitting, other = (scene.truth, scene.projections)[:: -1 if flag == "--weights" else 1]
    image = shutil.copy(fitting, tmp_path / "image.mha")
    for outputs in (["-o", image], ["-o", out, "--report", image]):
        assert "input" in conebeam("cg", scene.as_rtk, flag, image, outputs, expect=1).stderr
    assert image.read_bytes() == fitting.read_bytes()
    errors = conebeam("cg", scene.as_rtk, flag, other, "-o", out, expect=1).stderr
    assert f"{flag}: {other} has a size of" in errors


def test_a_mask_that_lies_elsewhere_is_refused(scene, out):
    flags = ["--mask", scene.truth, "--origin", "0,0,0", "-o", out]
    assert "another spacing, origin" in conebeam("cg", scene.as_rtk, flags, expect=1).stderr


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("fdk --niterations 3", "--niterations does not apply to fdk"),
        ("fdk --method tv", "'conebeam tv'"),
        ("tv --hann 0.5", "--hann does not apply to tv, only to fdk"),
        ("tv --watch", "--watch does not apply"),
        ("tv --strength 2 --beta 1", "--strength cannot be given with --beta"),
        ("cg --positivity", "--positivity does not apply to cg, only to sart, sirt, tv"),
        ("cg --regweights w.mha", "--regweights: RTK's local weights"),
        ("sart --tikhonov 1", "--tikhonov does not apply"),
        ("sart --fp JosephAttenuated", "--fp: 'JosephAttenuated'"),
        ("sart --bp Zeng", "--bp: 'Zeng'"),
        ("sart --attenuationmap a.mha", "--attenuationmap: RTK's attenuated"),
        ("sart --signal s.txt", "gating is not supported"),
        ("cg --signal s.txt --phases 2 --weights w.mha", "--weights cannot be given with --phases"),
        ("sart --windowwidth 0.2", "--windowwidth: RTK's gating"),
        ("sart --reset_nesterov 4", "--reset_nesterov: no value but"),
        ("backproject --hounsfield 0.02", "--hounsfield does not apply"),
        ("backproject --format dicom", "DICOM"),
        ("project", "--input is missing"),
        ("project -i v.mha --inferiorclipimage c.mha", "--inferiorclipimage: RTK's clipped"),
    ],
)
def test_what_a_method_has_no_use_for_is_refused_by_name(scene, tmp_path, words, cause):
    output = tmp_path / ("series" if "dicom" in words else "out.mha")
    assert cause in conebeam(words.split(), scene.as_rtk, "-o", output, expect=2).stderr


def test_help_lists_only_a_commands_own_flags():
    sart, fdk = (conebeam(name, "--help").stdout for name in ("sart", "fdk"))
    assert "-l, --lambda" in sart and "--window " not in sart and "--gamma" not in sart
    assert "--window " in fdk and "--lambda" not in fdk


@pytest.mark.parametrize("command", ["sart", "cg", "project", "batch"])
def test_no_flag_is_taken_as_short_for_another(command):
    flags = re.findall(r"^ +(?:-\w, )?--([\w-]+)", conebeam(command, "--help").stdout, re.MULTILINE)
    prefixes = [flag for flag in flags if any(each.startswith(flag) for each in {*flags} - {flag})]
    assert "bin" in prefixes
    for flag in prefixes:
        assert re.match(
            rf"conebeam: --{flag}[: ]", conebeam(command, f"--{flag}=", expect=2).stderr
        )
