"""The installed wheel against RTK's own Python package. `tools/dev check-release` runs this."""

import math

import itk
import numpy as np
import pytest
from itk import RTK as rtk

import conebeam

Image = itk.Image[itk.F, 3]


def to_itk(array, spacing, origin):
    image = itk.image_from_array(array)
    image.SetSpacing(spacing)
    image.SetOrigin(origin)
    return image


def read_with_rtk(path):
    reader = rtk.ThreeDCircularProjectionGeometryXMLFileReader.New()
    reader.SetFilename(str(path))
    reader.GenerateOutputInformation()
    return reader.GetOutputObject()


def reconstruct_with_rtk(projections, geometry, detector, grid):
    stack = to_itk(projections, (*detector.spacing, 1), (*detector.origin, 0))
    displaced = rtk.DisplacedDetectorForOffsetFieldOfViewImageFilter[Image].New(
        Input=stack, Geometry=geometry
    )
    parker = rtk.ParkerShortScanImageFilter[Image].New(
        Input=displaced.GetOutput(), Geometry=geometry
    )
    fdk = rtk.FDKConeBeamReconstructionFilter[Image].New(Geometry=geometry)
    fdk.SetInput(0, to_itk(np.zeros(grid.shape, np.float32), grid.spacing, grid.origin))
    fdk.SetInput(1, parker.GetOutput())
    fdk.Update()
    return itk.array_from_image(fdk.GetOutput())


# No windows: the package's ITK lacks FFTW, and so samples them otherwise than rtkfdk does.
@pytest.mark.parametrize(
    ("arc", "offset"),
    [(360, 0), (360, 30), (230, 0)],
    ids=["full", "half-fan", "short"],
)
def test_matches_rtk_which_reads_our_xml(tmp_path, arc, offset):
    random = np.random.default_rng(arc + offset)
    views = 120
    geometry = conebeam.Geometry.from_parameters(
        np.radians(17 + np.arange(views) * arc / views + random.uniform(-0.3, 0.3, views)),
        source_to_isocentre=310,
        source_to_detector=520,
        in_plane_angle=math.radians(0.7),
        out_of_plane_angle=math.radians(-1.1),
        projection_offset=(offset, 1.5),
    )
    detector = conebeam.Detector((150, 110), (0.9, 1.1))
    grid = conebeam.Grid((41, 30, 37), (1.1, 1.0, 1.2))
    projections = conebeam.Phantom.shepp_logan(30).project(geometry, detector)
    geometry.write_xml(tmp_path / "geometry.xml")

    theirs = read_with_rtk(tmp_path / "geometry.xml")
    expected = reconstruct_with_rtk(projections, theirs, detector, grid)
    # The detector is tilted, where the default weights correct RTK's.
    volume = conebeam.fdk(
        projections, geometry, grid, detector=detector, precision="single", rtk_weights=True
    )
    error = np.linalg.norm(volume - expected) / np.linalg.norm(expected)
    print(f"relative difference from RTK: {error:.1e}")
    assert error < 1e-4
