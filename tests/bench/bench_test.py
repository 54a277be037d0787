"""The parts of the benchmark that need no GPU, on tiny scans."""

import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from tools.bench import chart, measure, peers
from tools.bench.__main__ import Job
from tools.bench.workloads import WORKLOADS


def tiny(name):
    return replace(WORKLOADS[name], voxels=20, views=24, columns=24, rows=20)


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_workload_is_timed_and_agrees_with_the_reference(name, capsys):
    rate, seconds = Job(name, tiny(name), repeats=1).run("conebeam", hardware="cpu")
    assert rate > 0 and seconds > 0
    assert float(re.search(r"error (\S+),", capsys.readouterr().out)[1]) < 1e-4


def test_a_volume_that_was_not_written_has_no_small_error():
    job = Job("L", tiny("L"), repeats=1)
    assert np.isnan(job.reference.error(job.volume))
    assert job.reference.error(np.zeros_like(job.volume)) == 1


def test_only_tiles_that_miss_the_detector_count_as_skipped():
    inside = replace(WORKLOADS["S"], views=20, volume_width=100)
    assert measure.skipped_share(inside, "tile") == 0
    assert measure.skipped_share(replace(inside, volume_width=800), "tile") > 0.5
    assert measure.skipped_share(inside, "general") is None


def test_the_exact_sum_on_the_axis_is_that_of_the_central_pixels():
    workload = replace(tiny("L"), voxels=21, columns=23, rows=19)
    views = workload.projections()
    sums = peers.exact_sums(workload, views, np.array([[10, 10, 10]]))
    assert sums == pytest.approx([views[:, 9, 11].sum(dtype=float)])


def test_the_chart_has_bars_in_proportion(tmp_path):
    chart.draw({"L": {"conebeam": 3000, "ASTRA": 500}}, "title", tmp_path / "chart.svg")
    _, ours, theirs = ElementTree.parse(tmp_path / "chart.svg").iterfind("{*}rect")
    assert int(ours.get("width")) == 6 * int(theirs.get("width"))
