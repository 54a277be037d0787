"""A small scan with no symmetry, so that a swapped or mirrored axis shows."""

import numpy as np

import conebeam

BEAD = (12, 6, -4)
GEOMETRY = conebeam.Geometry.circular(60, source_to_isocentre=200, source_to_detector=400)
DETECTOR = conebeam.Detector((64, 48), (2, 2.5))
GRID = conebeam.Grid((21, 15, 17), 2)
PHANTOM = conebeam.Phantom([conebeam.Ellipsoid(0, 20, 0.02), conebeam.Ellipsoid(BEAD, 3, 0.02)])
PROJECTIONS = PHANTOM.project(GEOMETRY, DETECTOR)


def reconstruct(projections=PROJECTIONS, geometry=GEOMETRY, **options):
    options = {"detector": DETECTOR, "hardware": "cpu"} | options
    return conebeam.fdk(projections, geometry, GRID, **options)


def error(volume, expected):
    assert volume.shape == expected.shape
    return np.linalg.norm(volume - expected) / np.linalg.norm(expected)
