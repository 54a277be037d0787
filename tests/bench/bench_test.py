"""The parts of the benchmark that need no GPU, on tiny scans."""

import math
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
import tifffile

from tools.bench import chart, folder_jobs, measure, peers, projector
from tools.bench.__main__ import Job
from tools.bench.workloads import OTHER_SCANS, REAL, WORKLOADS


def tiny(name):
    whole = (WORKLOADS | REAL | OTHER_SCANS)[name]
    shrink = whole.size[0] / 20
    return replace(
        whole,
        size=tuple(math.ceil(side / shrink) for side in whole.size),
        voxel=tuple(shrink * step for step in whole.grid.spacing),
        views=24,
        columns=24,
        rows=20,
        pixel=whole.pixel * whole.columns / 24,
    )


@pytest.mark.parametrize("name", WORKLOADS | REAL | OTHER_SCANS)
def test_a_workload_is_timed_and_agrees_with_the_reference(name, capsys):
    rate, seconds = Job(name, tiny(name), repeats=1).run("conebeam", hardware="cpu")
    assert rate > 0 and seconds > 0
    # A helix's weights are interpolated between knots, as in tests/python/orbits_test.py.
    limit = 4e-3 if name == "helix" else 1e-4
    assert float(re.search(r"error (\S+),", capsys.readouterr().out)[1]) < limit


def test_a_volume_that_was_not_written_has_no_small_error():
    job = Job("L", tiny("L"), repeats=1)
    assert np.isnan(job.reference.error(job.volume))
    assert job.reference.error(np.zeros_like(job.volume)) == 1


def test_a_small_call_is_timed():
    assert measure.one_call(tiny("L"), repeats=1, hardware="cpu") > 0


def test_the_projector_and_an_iteration_are_timed():
    workload = tiny("T")
    volume = projector.noise(np, workload.grid.shape) / 100
    seconds, _, views = projector.run_operator("forward", workload, volume, 1, hardware="cpu")
    exact = projector.run_operator("forward", workload, volume, 1, hardware="reference")[2]
    assert seconds > 0 and 0 < projector.distance(np, views, exact) < 1e-5
    assert projector.run_solver("cg", workload, views, hardware="cpu") > 0


def test_the_folder_of_j_holds_a_scan_of_its_spheres(tmp_path):
    workload = replace(tiny("N"), views=60, columns=48, rows=48, pixel=400 / 48)
    folder_jobs.write_scan(workload, tmp_path / "scan")
    views = np.array([tifffile.imread(file)[::-1] for file in sorted(tmp_path.glob("scan/*"))])
    volume = measure.make_filter(workload, hardware="cpu").update(views)
    width = workload.size[0] * workload.grid.spacing[0]
    assert width * volume[8:12, 8:12, 8:12].mean() == pytest.approx(1.5, rel=0.05)


def test_the_exact_sum_on_the_axis_is_that_of_the_central_pixels():
    workload = replace(tiny("L"), size=(21, 21, 21), columns=23, rows=19)
    views = workload.projections()
    sums = peers.exact_sums(workload, views, np.array([[10, 10, 10]]))
    assert sums == pytest.approx([views[:, 9, 11].sum(dtype=float)])


def test_the_chart_has_bars_in_proportion(tmp_path):
    chart.draw({"L": {"conebeam": 3000, "ASTRA": 500}}, "title", tmp_path / "chart.svg")
    _, ours, theirs = ElementTree.parse(tmp_path / "chart.svg").iterfind("{*}rect")
    assert int(ours.get("width")) == 6 * int(theirs.get("width"))
