"""Images in the formats that no library of the environment writes in one call."""

import io
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pydicom
from pydicom import uid
from pydicom.encaps import encapsulate


def rgb(image):
    return np.repeat(image[..., None], 3, -1)


def png(image, colour_type, palette=b""):
    def chunk(name, data):
        checksum = zlib.crc32(name + data)
        return struct.pack(">I", len(data)) + name + data + struct.pack(">I", checksum)

    size = image.shape[1], image.shape[0], 8 * image.itemsize
    header = chunk(b"IHDR", struct.pack(">2I5B", *size, colour_type, 0, 0, 0))
    header += chunk(b"PLTE", palette) if palette else b""
    rows = b"".join(b"\0" + row.tobytes() for row in image.astype(image.dtype.newbyteorder(">")))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def bmp(image, top_down=False):
    """A grey image gets a palette that runs from white to black."""
    palette = bytes(np.repeat(255 - np.arange(256, dtype="u1"), 4)) if image.ndim == 2 else b""
    stored = 255 - image if palette else image[..., [2, 1, 0, 3][: image.shape[2]]]
    rows = [row.tobytes() for row in (stored if top_down else stored[::-1])]
    pixels = b"".join(row + bytes(-len(row) % 4) for row in rows)
    height, start = len(image) * (-1 if top_down else 1), 54 + len(palette)
    info = struct.pack("<3i2h24x", 40, image.shape[1], height, 1, 8 * image[0, 0].size)
    return b"BM" + struct.pack("<3I", start + len(pixels), 0, start) + info + palette + pixels


def jpeg(image, *flags):
    most = 255 if image.itemsize == 1 else 2 ** int(flags[flags.index("-precision") + 1]) - 1
    header = f"P{5 if image.ndim == 2 else 6} {image.shape[1]} {image.shape[0]} {most}\n"
    pixels = header.encode() + image.astype(image.dtype.newbyteorder(">")).tobytes()
    command = [Path(sys.executable).parent / "cjpeg", *flags]
    return subprocess.run(command, input=pixels, capture_output=True, check=True).stdout


def vtk(views, text=False):
    kind = {"uint16": "unsigned_short", "float32": "float"}[views.dtype.name]
    lines = ["# vtk DataFile Version 3.0", "views", "ASCII" if text else "BINARY"]
    lines += ["DATASET STRUCTURED_POINTS", "DIMENSIONS {2} {1} {0}".format(*views.shape)]
    lines += ["SPACING 0.5 0.25 1", "ORIGIN -3 -2 0", f"POINT_DATA {views.size}"]
    lines += [f"SCALARS scalars {kind} 1", "LOOKUP_TABLE default", ""]
    packed = views.astype(views.dtype.newbyteorder(">")).tobytes()
    return "\n".join(lines).encode() + (" ".join(map(str, views.flat)).encode() if text else packed)


def hnc(image):
    header = bytearray(512)
    struct.pack_into("<2i", header, 120, *image.shape[::-1])
    struct.pack_into("<4d", header, 352, 0.5, 0.25, 9, 9)
    return bytes(header) + image.tobytes()


def dicom(views, syntax=uid.ExplicitVRLittleEndian, **tags):
    """Its icon has a size and pixels of its own, which are not the image's."""
    data, icon = pydicom.Dataset(), pydicom.Dataset()
    data.SOPClassUID = uid.XRayAngiographicImageStorage
    colours = "RGB" if views.ndim == 4 else "MONOCHROME2"
    data.set_pixel_data(views, colours, 8 * views.itemsize, generate_instance_uid=False)
    data.SOPInstanceUID = "1.2.3"
    icon.Rows = icon.Columns = 2
    icon.add_new("PixelData", "OB", bytes(4))
    data.IconImageSequence = [icon]
    data["IconImageSequence"].is_undefined_length = syntax != uid.ImplicitVRLittleEndian
    if syntax == uid.RLELossless:
        data.compress(syntax, encoding_plugin="pydicom", generate_instance_uid=False)
    elif syntax.is_compressed:
        flags = "-lossless", "1", "-precision", str(8 * views.itemsize)
        data.PixelData = encapsulate([jpeg(view, *flags) for view in views], 2, has_bot=False)
    elif not syntax.is_little_endian:
        data.PixelData = views.byteswap().tobytes()
    data.file_meta.TransferSyntaxUID = syntax
    data.update(tags)
    stream = io.BytesIO()
    pydicom.dcmwrite(stream, data, enforce_file_format=True)
    return stream.getvalue()
