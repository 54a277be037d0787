"""Readers that share no code with the writers open each format."""

import gzip
import os

import numpy as np
import pydicom
import pytest
import tifffile
import zarr

from tests.run.scans import VIEWS, names
from tests.support.program import conebeam, read_mha, read_report

SPACING = np.array([1.5, 9, 12])
ORIGIN = np.array([-55.0, -80, 20])
DIRECTION = np.array([[0.6, 0, 0.8], [0.8, 0, -0.6], [0, 1, 0]])


def numbers(values):
    return ",".join(str(value) for value in np.ravel(values))


@pytest.fixture(scope="module")
def write(scan):
    def reconstruct(path, *flags):
        files = ["-g", scan.geometry, "-p", scan.folder, "-r", "view", "--neworigin", "-215,-195,0"]
        grid = ["--size", "133,7,5", "--spacing", numbers(SPACING), "--origin", numbers(ORIGIN)]
        direction = ["--direction", numbers(DIRECTION)]
        return conebeam("fdk", files, grid, direction, "--slab-slices", 50, "-o", path, *flags)

    return reconstruct


@pytest.fixture(scope="module")
def expected(write, tmp_path_factory):
    path = tmp_path_factory.mktemp("formats") / "volume.mha"
    write(path)
    return read_mha(path)


def assert_tiff_is_placed(tiff):
    described = tiff.imagej_metadata
    assert np.allclose(10 / np.array(tiff.pages[0].resolution), SPACING[:2])
    assert described["unit"] == "cm"
    assert described["spacing"] == pytest.approx(SPACING[2] / 10)
    assert np.allclose(np.array(described["origin_mm"].split(), float), ORIGIN)
    assert np.allclose(np.array(described["direction"].split(), float), DIRECTION.ravel())


def test_tifffile_opens_a_stack(write, expected, tmp_path):
    write(f"{tmp_path}/slices/")
    files = sorted((tmp_path / "slices").iterdir())
    assert np.array_equal([tifffile.imread(file) for file in files], expected)
    with tifffile.TiffFile(files[3]) as tiff:
        assert_tiff_is_placed(tiff)


def test_tifffile_opens_pages_of_sixteen_bits_with_their_range(write, expected, tmp_path):
    write(tmp_path / "volume.tif", "--range", "0.001,0.006")
    with tifffile.TiffFile(tmp_path / "volume.tif") as tiff:
        assert_tiff_is_placed(tiff)
        levels, described = tiff.asarray(), tiff.imagej_metadata
        assert (tiff.series[0].axes, described["images"], described["slices"]) == ("ZYX", 5, 5)
        assert np.array_equal([page.asarray() for page in tiff.pages], levels)
    assert described["conebeam_version"] == 1
    assert levels.dtype == np.uint16
    values = described["c0"] + described["c1"] * levels
    assert np.abs(values - expected.clip(0.001, 0.006)).max() <= 0.51 * 0.005 / 65535


def test_pydicom_opens_a_series(write, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(pydicom.config.settings, "reading_validation_mode", pydicom.config.RAISE)
    said = write(tmp_path / "series", "--format", "dicom").stderr
    assert "0 and 65535 stand for" in said and "--patient-position HFS" in said
    slices = [pydicom.dcmread(file) for file in sorted((tmp_path / "series").iterdir())]
    assert len({image.SOPInstanceUID for image in slices}) == len(expected)
    assert len({(image.SeriesInstanceUID, image.FrameOfReferenceUID) for image in slices}) == 1
    for number, image in enumerate(slices):
        assert [element.tag for element in image] == list(image.keys())
        assert (image.Modality, image.SOPClassUID) == ("CT", pydicom.uid.CTImageStorage)
        assert np.allclose(image.PixelSpacing, SPACING[1::-1])
        assert np.allclose(image.ImageOrientationPatient, DIRECTION.T[:2].ravel())
        assert np.allclose(
            image.ImagePositionPatient, ORIGIN + number * SPACING[2] * DIRECTION[:, 2]
        )
        rescaled = pydicom.pixels.apply_modality_lut(image.pixel_array, image)
        unit = float(image.RescaleType.removesuffix("/mm"))
        (real,) = image.RealWorldValueMappingSequence
        mapped = real.RealWorldValueIntercept + real.RealWorldValueSlope * image.pixel_array
        for values in (unit * rescaled, mapped):
            assert np.abs(values - expected[number]).max() <= 0.51 * np.ptp(expected) / 65535
        assert 0.1 < image.RescaleSlope <= 1  # since viewers cut rescaled values to integers
        window = image.WindowCenter + np.array([-0.5, 0.5]) * image.WindowWidth
        assert np.allclose(unit * window, [expected.min(), expected.max()])
        assert "Laterality" in image
    stated = read_report(tmp_path / "series")["output"]["range"]
    assert np.allclose(stated, [expected.min(), expected.max()])


@pytest.mark.parametrize(
    ("position", "axes"),
    [
        ("none", [[1, 0, 0], [0, 1, 0], [0, 0, 1]]),
        ("HFS", [[1, 0, 0], [0, 0, -1], [0, 1, 0]]),
        ("HFP", [[-1, 0, 0], [0, 0, 1], [0, 1, 0]]),
        ("FFS", [[-1, 0, 0], [0, 0, -1], [0, -1, 0]]),
        ("FFP", [[1, 0, 0], [0, 0, 1], [0, -1, 0]]),
    ],
)
def test_dicom_on_rtks_grid_is_not_axial_and_takes_a_patients_axes(scan, tmp_path, position, axes):
    """In IEC 61217, y points into the gantry and z up."""
    conebeam(scan.command(), "--patient-position", position, "-o", tmp_path / "v.dcm")
    image = pydicom.dcmread(tmp_path / "v.dcm/slice_0002.dcm")
    origin = np.array(read_report(tmp_path / "v.dcm")["output"]["origin"])
    assert image.ImageType[2] == "REFORMATTED"
    assert image.PatientPosition == position.replace("none", "")
    assert np.allclose(image.ImageOrientationPatient, np.transpose(axes)[:2].ravel())
    assert np.allclose(image.ImagePositionPatient, axes @ (origin + [0, 0, 18]))


def test_dicom_slices_across_the_rotation_axis_are_axial(scan, tmp_path):
    flags = ["--direction", "1,0,0,0,0,1,0,-1,0", "--patient-position", "HFS"]
    assert "long axis" not in conebeam(scan.command(), flags, "-o", tmp_path / "v.dcm").stderr
    image = pydicom.dcmread(tmp_path / "v.dcm/slice_0002.dcm")
    assert image.ImageType[2] == "AXIAL" and image.ImageOrientationPatient == [1, 0, 0, 0, 1, 0]


def test_hounsfield_units_are_int16_in_tiff_dicom_and_zarr(write, tmp_path):
    units = ["--hounsfield", 0.005]
    write(tmp_path / "v.mha", *units)
    expected = np.floor(read_mha(tmp_path / "v.mha").astype(float) + 0.5)
    assert expected.min() < -500 < 0 < expected.max()
    for name, kind in [("v.tif", "uint16"), ("v.zarr", "int16"), ("v.dcm", "float32")]:
        write(tmp_path / name, *units, "--type", kind)
        assert read_report(tmp_path / name)["output"]["type"] == "int16"
    with tifffile.TiffFile(tmp_path / "v.tif") as tiff:
        assert np.array_equal(tiff.asarray(), expected)
        assert tiff.imagej_metadata["conebeam_version"] == 2 and "c0" not in tiff.imagej_metadata
    group = zarr.open_group(tmp_path / "v.zarr", mode="r")
    assert np.array_equal(group["0"][:], expected) and group.attrs["conebeam"]["version"] == 2
    means = expected[:4, :6, :132].reshape(2, 2, 3, 2, 66, 2).mean((1, 3, 5))
    assert np.abs(group["1"][:2, :3, :66] - means).max() <= 0.5
    image = pydicom.dcmread(tmp_path / "v.dcm/slice_0003.dcm")
    assert np.array_equal(image.pixel_array, expected[3])
    assert (image.RescaleSlope, image.RescaleIntercept, image.RescaleType) == (1, 0, "HU")
    assert (image.WindowCenter, image.WindowWidth) == (500, 3000)


def test_vtk_has_structured_points_of_big_endian_floats(write, expected, tmp_path):
    write(tmp_path / "v.vtk")
    header, pixels = (tmp_path / "v.vtk").read_bytes().split(b"LOOKUP_TABLE default\n", 1)
    assert header.decode().splitlines()[2:] == [
        "BINARY",
        "DATASET STRUCTURED_POINTS",
        "DIMENSIONS 133 7 5",
        "SPACING 1.5 9 12",
        "ORIGIN -55 -80 20",
        "POINT_DATA 4655",
        "SCALARS scalars float 1",
    ]
    assert pixels == expected.astype(">f4").tobytes()


def test_zarr_opens_every_level(write, expected, tmp_path):
    write(tmp_path / "volume.ome.zarr")
    group = zarr.open_group(tmp_path / "volume.ome.zarr", mode="r")
    assert np.array_equal(group["0"][:], expected)
    even = np.pad(expected, [(0, side % 2) for side in expected.shape], "edge")
    assert np.allclose(group["1"][:], even.reshape(3, 2, 4, 2, 67, 2).mean((1, 3, 5)), atol=1e-8)
    (scales,) = group.attrs["multiscales"]
    assert [axis["name"] for axis in scales["axes"]] == ["z", "y", "x"]
    for level, dataset in enumerate(scales["datasets"]):
        scale, shift = dataset["coordinateTransformations"]
        assert np.allclose(scale["scale"][::-1], 2**level * SPACING)
        assert np.allclose(shift["translation"][::-1], DIRECTION.T @ ORIGIN + level * SPACING / 2)
    assert np.allclose(group.attrs["conebeam"]["direction"], DIRECTION.ravel())


def test_gzip_opens_compressed_nifti(write, expected, tmp_path):
    write(tmp_path / "volume.nii.gz")
    assert gzip.decompress((tmp_path / "volume.nii.gz").read_bytes())[352:] == expected.tobytes()


def test_the_report_tells_what_ran_and_keeps_any_name_as_text(scan, tmp_path):
    path = tmp_path / os.fsdecode(b'a "\\ \xc2\xb5 \xff.mha')
    conebeam(scan.command(), "--hardware", "cpu", "-o", path)
    assert names(tmp_path) == [path.name, path.name + ".json"]
    report = read_report(path)
    assert report["version"] == 1
    assert report["output"]["path"].endswith("µ \\xff.mha")
    assert report["output"]["size"] == [24, 20, 22]
    assert len(report["inputs"]["files"]) == VIEWS + 1
    assert report["geometry"]["first_view"]["in_plane_angle"] == pytest.approx(4)
    assert report["settings"]["axial_hann"] == 0.6
    assert report["filters"][0]["backprojection"] == "cpu"
    assert 0 < report["filters"][0]["seconds"]["total"] < report["seconds"]["total"]


def test_the_report_replaces_no_other_file(scan, tmp_path):
    (tmp_path / "sample.json").write_text('{"notes": 1}')
    errors = conebeam(scan.command(), "-o", "sample/", expect=1, cwd=tmp_path).stderr
    assert "sample.json, which is not a report" in errors
    conebeam(scan.command(), "-o", "sample/", "--report", "report.json", cwd=tmp_path)
    assert (tmp_path / "sample.json").read_text() == '{"notes": 1}'
    assert names(tmp_path) == ["report.json", "sample", "sample.json"]


@pytest.mark.parametrize(
    ("flags", "code", "cause"),
    [
        (["-o", "v.xyz"], 2, "cannot tell a volume format"),
        (["-o", "v.mha", "--format", "zap"], 2, "no output format called 'zap'"),
        (["-o", "v.mha", "--range", "2,1"], 2, "--range must rise"),
        (["-o", "v.mha", "--memory", "12Q"], 2, "'12Q' is not a size"),
        (["-o", "v.mha", "--memory", "-1G"], 2, "'-1G' is not a size"),
        (["-o", "v.mha", "--device", "1,1"], 2, "device 1 twice"),
        (["-o", "v.mha", "--memory", "1K"], 1, "budget"),
        (["-o", "v.mha", "--type", "int16"], 2, "with --hounsfield"),
        (["-o", "v.mha", "--patient-position", "HFS"], 2, "for DICOM alone"),
        (["-o", "v.mha", "--report", "v.mha"], 1, "over the volume"),
        (["-o", "v.mha", "--report", "missing/r.json"], 1, "missing/r.json"),
    ],
)
def test_a_bad_request_gets_one_line_and_leaves_nothing(scan, tmp_path, flags, code, cause):
    errors = conebeam(scan.command(), flags, expect=code, cwd=tmp_path).stderr
    assert cause in errors and errors.count("\n") == 1
    assert names(tmp_path) == []
