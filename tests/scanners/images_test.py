"""DICOM, VTK, .hnc, JPEG, BMP, grey stored as RGB, and files of bare pixels."""

import io

import numpy as np
import pytest
import tifffile
from pydicom import uid

from tests.scanners.encoders import bmp, dicom, hnc, jpeg, png, rgb, vtk
from tests.scanners.simulation import Room, counts, info, reconstruct, refusal, turn
from tests.scanners.writers import PLAIN, write_series
from tests.support.program import conebeam, read_report

WORDS = np.random.default_rng(1).integers(1, 65536, (2, 18, 21)).astype(np.uint16)
WORD, BYTES = WORDS[0], (WORDS >> 8).astype(np.uint8)
BYTE = BYTES[0]
SIGNED = (WORDS >> 4).astype(np.int16) - 2048
BLOCKS = np.kron([[20, 90], [160, 250]], np.ones((16, 16))).astype(np.uint8)  # JPEG keeps these
COLOUR = np.stack([BYTE, BYTES[1], ~BYTE], -1)
PLANES = {"photometric": "rgb", "planarconfig": "separate", "rowsperstrip": 5}
NO_SPECTRUM = b"\x01\x01\0\0\x3f\0", b"\x01\x01\0\0\0\0"  # some writers leave it out of a scan


def tiff(image, **options):
    stream = io.BytesIO()
    tifffile.imwrite(stream, image, **options)
    return stream.getvalue()


# fmt: off
IMAGES = {
    "rgb.tif": (BYTE, lambda: tiff(rgb(BYTE), rowsperstrip=5)),
    "rgba.tif": (WORD, lambda: tiff(np.dstack([rgb(WORD), ~WORD]), tile=(16, 16))),
    "planes.tif": (WORD, lambda: tiff(np.stack([WORD] * 3), **PLANES)),
    "rgb.png": (WORD, lambda: png(rgb(WORD), 2)),
    "alpha.png": (BYTE, lambda: png(np.dstack([BYTE, ~BYTE]), 4)),
    "palette.png": (BYTE, lambda: png(~BYTE, 3, bytes(rgb(~np.arange(256, dtype="u1"))))),
    "palette.bmp": (BYTE, lambda: bmp(BYTE)),
    "rgb.bmp": (BYTE, lambda: bmp(rgb(BYTE))),
    "top_down.BMP": (BYTE, lambda: bmp(np.dstack([rgb(BYTE), ~BYTE]), top_down=True)),
    "grey.jpg": (BLOCKS, lambda: jpeg(BLOCKS, "-quality", "100")),
    "rgb.jpeg": (BLOCKS, lambda: jpeg(rgb(BLOCKS), "-quality", "100", "-progressive")),
    "twelve.jpg": (WORD >> 4, lambda: jpeg(WORD >> 4, "-lossless", "1", "-precision", "12")),
    "odd_scan.jpg": (BLOCKS, lambda: jpeg(BLOCKS, "-quality", "100").replace(*NO_SPECTRUM)),
    "a.vtk": (WORDS, lambda: vtk(WORDS)),
    "text.vtk": (WORDS / 4, lambda: vtk(WORDS / np.float32(4), text=True)),
    "a.hnc": (WORD, lambda: hnc(WORD)),
    "explicit.dcm": (WORDS, lambda: dicom(WORDS)),
    "implicit.dcm": (WORDS, lambda: dicom(WORDS, uid.ImplicitVRLittleEndian)),
    "bare.dcm": (WORDS, lambda: dicom(WORDS)[132:]),
    "big.dcm": (WORDS, lambda: dicom(WORDS, uid.ExplicitVRBigEndian)),
    "runs.dcm": (WORDS, lambda: dicom(WORDS, uid.RLELossless)),
    "rgb_runs.dcm": (BYTES, lambda: dicom(rgb(BYTES), uid.RLELossless)),
    "rgb.dcm": (BYTES, lambda: dicom(rgb(BYTES))),
    "jpeg.dcm": (WORDS, lambda: dicom(WORDS, uid.JPEGLosslessSV1)),
    "overlay.dcm": (WORDS & 4095, lambda: dicom(WORDS, BitsStored=12, HighBit=11)),
    "signed.dcm": (SIGNED, lambda: dicom(SIGNED & 4095, BitsStored=12, HighBit=11)),
    "rescaled.dcm": (WORDS / 2 - 7, lambda: dicom(WORDS, RescaleSlope=0.5, RescaleIntercept=-7)),
}
# fmt: on


@pytest.mark.parametrize("name", IMAGES)
def test_an_image_has_its_values_and_is_refused_when_cut_off(tmp_path, name):
    expected, encode = IMAGES[name]
    content = encode()
    (tmp_path / name).write_bytes(content)
    tifffile.imwrite(tmp_path / "expected.tif", expected.astype(np.float32))
    command = ["compare", tmp_path / name, tmp_path / "expected.tif", "--tolerance", 1e-9]
    conebeam(command)
    (tmp_path / name).write_bytes(content[:-40])
    assert f"{name}: " in conebeam(command, expect=1).stderr


def report(flags, volume):
    conebeam("fdk", flags, "-o", volume, "--size", 2, "--no-checks")
    return read_report(volume)["geometry"]


def detector(tmp_path, name, content, views):
    (tmp_path / name).write_bytes(content)
    conebeam("geometry", "-n", views, "-o", tmp_path / "g.xml")
    flags = ["-g", tmp_path / "g.xml", "-p", tmp_path, "-r", name, "--hardware", "cpu"]
    found = report(flags, tmp_path / "v.mha")["detector"]
    return found["spacing"], found["origin"]


def test_pitch_and_origin_are_the_files(tmp_path):
    assert detector(tmp_path, "a.vtk", vtk(WORDS), 2) == ([0.5, 0.25], [-3, -2])
    assert detector(tmp_path, "a.hnc", hnc(WORD), 1) == ([0.5, 0.25], [-5, -2.125])
    tags = {"ImagerPixelSpacing": [0.25, 0.5], "PixelSpacing": [0.1, 0.1]}
    content = dicom(WORDS, ImagePositionPatient=[-3, -2, 0], **tags)
    assert detector(tmp_path, "a.dcm", content, 2) == ([0.5, 0.25], [-3, -2])


def test_a_compression_that_is_not_built_in_is_named(tmp_path):
    (tmp_path / "a.dcm").write_bytes(dicom(WORDS, uid.JPEG2000Lossless))
    assert uid.JPEG2000Lossless in refusal(tmp_path, *PLAIN)


CENTRED = [*PLAIN, "--axis-offset", 0, "--slices", "30,33"]
VIEWS = counts(Room().project(turn(30)), 150).astype(np.uint8)
FLAT = np.full_like(VIEWS[0], 160)


def write_scan(folder, extension, encode, views="p_{:02d}"):
    (folder / views).parent.mkdir(parents=True, exist_ok=True)
    (folder / f"flat{extension}").write_bytes(encode(FLAT))
    for number, view in enumerate(VIEWS):
        (folder / (views.format(number) + extension)).write_bytes(encode(view))
    return folder


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    folder = write_scan(tmp_path_factory.mktemp("tiff") / "scan", ".tif", tiff)
    return reconstruct(folder, *CENTRED).voxels


RAW = ["--raw-size", "72,64", "--raw-type"]
FOLDERS = {
    "bmp": (".bmp", bmp, []),
    "dicom": (".dcm", lambda v: dicom(v[None]), []),
    "inverted": (".dcm", lambda v: dicom(~v[None], PhotometricInterpretation="MONOCHROME1"), []),
    "jpeg": (".jpg", lambda v: jpeg(v, "-lossless", "1"), []),
    "blue": (".bmp", lambda v: bmp(np.dstack([~v, v // 2, v])), ["--channel", "blue"]),
    "red": (".png", lambda v: png(np.dstack([v, ~v, v // 2]), 2), ["--channel", "red"]),
    "raw": (".raw", lambda v: v.astype("<u2").tobytes(), [*RAW, "uint16"]),
    "header": (
        ".dat",
        lambda v: bytes(7) + v.astype(">f4").tobytes(),
        [*RAW, "float32", "--raw-header", 7, "--raw-big-endian"],
    ),
}


@pytest.mark.parametrize("kind", FOLDERS)
def test_a_folder_gives_the_volume_of_its_tiffs(tmp_path, expected, kind):
    extension, encode, flags = FOLDERS[kind]
    folder = write_scan(tmp_path / "scan", extension, encode, views="shots/p_{:02d}")
    (folder / "photo.jpg").write_bytes(jpeg(COLOUR))
    np.testing.assert_allclose(reconstruct(folder, *CENTRED, *flags).voxels, expected, atol=1e-6)


def test_previews_beside_the_views_change_nothing(tmp_path, expected):
    folder = write_scan(tmp_path / "scan", ".tif", tiff)
    write_scan(folder, ".bmp", lambda view: bmp(view[::2, ::2]))
    write_series(folder / "flats", "{}.bmp", [BYTE])
    for flags in [], ["-r", "p_"]:
        assert np.array_equal(reconstruct(folder, *CENTRED, *flags).voxels, expected)


def test_colour_and_bare_pixels_name_the_flags_that_read_them(tmp_path):
    colour = write_scan(
        tmp_path / "colour", ".tif", lambda view: tiff(np.dstack([view, view, ~view]))
    )
    assert "--channel" in refusal(colour, *PLAIN)
    raw = write_scan(tmp_path / "raw", ".raw", np.ndarray.tobytes)
    assert "4608 bytes are bare pixels, give --raw-size and --raw-type" in refusal(raw, *PLAIN)
    assert "--raw-type is missing" in refusal(raw, *PLAIN, *RAW[:2])
    assert "whole views of 9216" in refusal(raw, *PLAIN, *RAW, "uint16")
    (tmp_path / "all.prj").write_bytes(VIEWS.tobytes())
    assert info(tmp_path / "all.prj", *PLAIN, *RAW, "uint8")["projections"]["views"] == len(VIEWS)
