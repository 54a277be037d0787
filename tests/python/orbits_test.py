"""Cylindrical detectors and helical scans."""

import numpy as np

import conebeam


def test_a_cylinder_is_where_rtk_puts_it_and_survives_a_file(tmp_path):
    flat = conebeam.Geometry.circular(
        1, source_to_isocentre=200, source_to_detector=400, projection_offset=(7, 0)
    )
    flat.cylindrical(300).write_xml(tmp_path / "curved.xml")
    curved = conebeam.Geometry.read_xml(tmp_path / "curved.xml")
    assert (flat.detector_radius, curved.detector_radius) == (0, 300)
    ball = conebeam.Phantom([conebeam.Ellipsoid(0, 60, 1)])
    row = ball.project(curved, conebeam.Detector((81, 1), 3))[0, 0]
    angles = (3 * (np.arange(81) - 40) + 7) / 300
    misses = 200 * np.sin(np.arctan2(300 * np.sin(angles), 400 - 300 * (1 - np.cos(angles))))
    np.testing.assert_allclose(row, 2 * np.sqrt(np.maximum(60**2 - misses**2, 0)), atol=1e-3)
