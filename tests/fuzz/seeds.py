"""Small valid samples for each fuzz target.

A function fills the current folder, and returns the files that the fuzzer is to damage.
"""

import gzip
import json
import struct
import zlib
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import tifffile
from pydicom import uid

from tests.scanners import containers, encoders
from tests.scanners.writers import compress, write_ini, write_series, xim

COLUMNS, ROWS = 8, 6
ANGLES = [0, 90, 180, 270]
VIEW = (30000 + np.arange(ROWS * COLUMNS) ** 2 * 3).astype(np.uint16).reshape(ROWS, COLUMNS)
STACK = np.stack([VIEW, VIEW // 2])


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return list(files)


def elements(**values):
    return "".join(f"<{key}>{value}</{key}>" for key, value in values.items())


def orbit(first):
    """The rows of `first`, turned about y to each of the angles."""
    first = np.array(first, float)
    turned = (first[:, 2] + 1j * first[:, 0]) * np.exp(1j * np.radians(ANGLES))[:, None]
    table = np.stack(np.broadcast_arrays(turned.imag, first[:, 1], turned.real), axis=-1)
    return [[f"{value:g}" for value in view.ravel().round(3)] for view in table]


def rtk_xml():
    def file(shared, views, version=3):
        root = "RTKThreeDCircularGeometry"
        body = elements(**shared) + "".join(elements(Projection=elements(**v)) for v in views)
        head = '<?xml version="1.0"?><!DOCTYPE RTKGEOMETRY>'
        return f'{head}<{root} version="{version}">{body}</{root}>'

    cone = {"SourceToIsocenterDistance": 150, "SourceToDetectorDistance": 300}
    askew = {"SourceOffsetX": 1, "SourceOffsetY": -1, "ProjectionOffsetX": 2.5e1}
    askew |= {"ProjectionOffsetY": 0.5, "InPlaneAngle": 2, "OutOfPlaneAngle": 358}
    jaws = {f"Collimation{side}": 30 for side in ("UInf", "USup", "VInf", "VSup")}
    turn = [{"GantryAngle": angle} for angle in ANGLES]
    matrix = {"GantryAngle": 0, "Matrix": "-300 0 0 0\n0 -300 0 0\n0 0 1 -150"}
    return write(
        {
            "cone.xml": file(cone | {"RadiusCylindricalDetector": 0}, [matrix, *turn[1:]]),
            "askew.xml": file(cone | askew | jaws, turn),
            "parallel.xml": file({"SourceToIsocenterDistance": 150}, turn, version=2),
        }
    )


def lists():
    vectors = orbit([[0, 0, 150], [0, 0, -150], [1, 0, 0], [0, 1, 0]])
    return write(
        {
            "plain.txt": "# degrees\n0\n90.5\n\n1.8e2\n270\n",
            "numbered.txt": "1: 0\r\n2: 90\r\n3: 180\r\n",
            "radians.csv": '\ufeff"name";"angle (rad)"\n"a;b";0,0\n"c";1,57\n"d";3,14\n',
            "titled.tsv": "scan 2\nImgNr\tRotPos\tU\n1\t0\t60\n2\t90\t60\n",
            "line.txt": "angles: 0°, 90.5°, 180°",
            "array.txt": "# a\ntheta_rad = array([0. , 1.57,\n 3.14], dtype=float32)",
            "vectors.txt": "\n".join(" ".join(row) for row in vectors),
            "vectors.csv": "\n".join(",".join([str(k), *row]) for k, row in enumerate(vectors)),
        }
    )


def hnd(angle):
    header = bytearray(1024)
    struct.pack_into("<2i", header, 120, COLUMNS, ROWS)
    struct.pack_into("<2d", header, 352, 1.2, 1.2)
    struct.pack_into("<d", header, 432, angle)
    return header + b"".join(compress(VIEW))


def truebeam_frame(angle):
    place = {"KVSourceRtn": angle, "KVDetectorLat": -0.1, "KVDetectorLng": 0.2}
    return xim(VIEW, PixelWidth=0.12, PixelHeight=0.12, KVNormChamber=5000, **place)


def vendor_images():
    his = struct.pack("<I6x6H10xH34x", 0x447000, 32, 1, 1, COLUMNS, ROWS, 2, 4) + bytes(32)
    unpacked = b"\0VMS.XI\0" + struct.pack("<7i", 0, COLUMNS, ROWS, 16, 2, 0, VIEW.nbytes)
    return write(
        {
            "a.his": his + STACK.tobytes(),
            "a.hnd": hnd(10),
            "a.hnc": encoders.hnc(VIEW),
            "packed.xim": truebeam_frame(10),
            "unpacked.xim": unpacked + VIEW.tobytes() + bytes(8),
        }
    )


def png(depth, pixels):
    def chunk(name, data):
        return (
            struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
        )

    header = chunk(b"IHDR", struct.pack(">2I5B", COLUMNS, ROWS, depth, 0, 0, 0, 0))
    rows = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels)))
    return b"\x89PNG\r\n\x1a\n" + header + rows + chunk(b"IEND", b"")


def nifti(slope):
    header = bytearray(352)
    struct.pack_into("<i36x8h14x2h2x11f", header, 0, 348, 3, COLUMNS, ROWS, 2, 1, 1, 1, 1, 512, 16,
                     *[1] * 8, 352, slope, 0)  # fmt: skip
    header[344:348] = b"n+1\0"
    return bytes(header) + STACK.tobytes()


def images():
    tiffs = {
        "strips.tif": {"rowsperstrip": 2, "resolution": (10, 10)},
        "tiles.tif": {"tile": (16, 16), "compression": "zlib", "predictor": True},
        "big.tif": {"bigtiff": True, "byteorder": ">"},
        "imagej.tif": {"imagej": True, "truncate": True},
    }
    for name, options in tiffs.items():
        tifffile.imwrite(name, STACK, photometric="minisblack", **options)
    meta = f"ObjectType = Image\nNDims = 3\nDimSize = {COLUMNS} {ROWS} 2\nOffset = -4 -3 0\n"
    meta += "ElementSpacing = 1 1 1\nTransformMatrix = 1 0 0 0 1 0 0 0 1\n"
    meta += "ElementType = MET_USHORT\nBinaryDataByteOrderMSB = False\n"
    nrrd = f"NRRD0004\ntype: ushort\ndimension: 3\nsizes: {COLUMNS} {ROWS} 2\nendian: little\n"
    nrrd += "space dimension: 3\nspace directions: (1,0,0) (0,1,0) (0,0,1)\n"
    pixels, text = STACK.tobytes(), " ".join(map(str, STACK.ravel())) + "\n"
    packed, local = zlib.compress(pixels), "ElementDataFile = LOCAL\n"
    write({"pixels.raw": bytes(4) + pixels, "0.raw": VIEW.tobytes(), "1.raw": VIEW.tobytes()})
    return list(tiffs) + write(
        {
            "8.png": png(8, VIEW.astype(np.uint8)),
            "16.png": png(16, VIEW),
            "raw.mha": f"{meta}{local}".encode() + pixels,
            "packed.mha": f"{meta}CompressedData = True\n{local}".encode() + packed,
            "text.mha": f"{meta}BinaryData = False\n{local}{text}",
            "apart.mhd": f"{meta}HeaderSize = 4\nElementDataFile = pixels.raw\n",
            "list.mhd": f"{meta}Name = a\nElementDataFile = LIST 2D\n0.raw\n1.raw\n",
            "numbered.mhd": f"{meta}ElementDataFile = %01d.raw 0 1 1\n",
            "list.nhdr": f"{nrrd}encoding: raw\n# a\nb:=c\ndata file: LIST\n0.raw\n1.raw\n",
            "numbered.nhdr": f"{nrrd}encoding: raw\ndata file: %01d.raw 0 1 1\n",
            "raw.nrrd": f"{nrrd}encoding: raw\n\n".encode() + pixels,
            "packed.nrrd": f"{nrrd}encoding: gzip\n\n".encode() + gzip.compress(pixels, mtime=0),
            "text.nrrd": f"{nrrd}encoding: ascii\n\n{text}",
            "apart.nhdr": f"{nrrd}encoding: raw\nbyte skip: 4\ndata file: pixels.raw\n",
            "raw.vtk": encoders.vtk(STACK),
            "text.vtk": encoders.vtk(STACK, text=True),
            "raw.nii": nifti(slope=1),
            "scaled.nii": nifti(slope=2),
            "packed.nii.gz": gzip.compress(nifti(slope=1), mtime=0),
        }
    )


def photographs():
    grey = VIEW.astype(np.uint8)
    colour = encoders.rgb(grey)
    tifffile.imwrite("rgb.tif", colour, rowsperstrip=2)
    tifffile.imwrite("planes.tif", [grey] * 3, photometric="rgb", planarconfig="separate")
    return ["rgb.tif", "planes.tif"] + write(
        {
            "rgb.png": encoders.png(colour, 2),
            "palette.bmp": encoders.bmp(grey),
            "rgb.bmp": encoders.bmp(colour, top_down=True),
            "grey.jpg": encoders.jpeg(grey),
            "rgb.jpg": encoders.jpeg(colour, "-progressive"),
        }
    )


def dicom_files():
    tags = {"BitsStored": 12, "HighBit": 11, "RescaleSlope": 2, "PixelSpacing": [1, 2]}
    return write(
        {
            "explicit.dcm": encoders.dicom(STACK, **tags),
            "implicit.dcm": encoders.dicom(STACK, uid.ImplicitVRLittleEndian),
            "big.dcm": encoders.dicom(STACK, uid.ExplicitVRBigEndian),
            "rgb.dcm": encoders.dicom(encoders.rgb(STACK)),
            "runs.dcm": encoders.dicom(STACK, uid.RLELossless),
            "jpeg.dcm": encoders.dicom(STACK, uid.JPEGLosslessSV1),
        }
    )


def chunks():
    """Each is what chunk_target.c takes."""
    filters = [{"compression": "lzf"}, hdf5plugin.LZ4(64), hdf5plugin.Zstd(), hdf5plugin.Blosc()]
    filters += [hdf5plugin.Bitshuffle(32, cname) for cname in ("none", "lz4", "zstd")]
    pixels, samples = np.arange(203, dtype=np.uint16) // 20, {}
    with h5py.File("chunks.h5", "w") as file:
        for number, options in enumerate(filters):
            dataset = file.create_dataset(str(number), data=pixels, chunks=(203,), **options).id
            code, _, parameters, _ = dataset.get_create_plist().get_filter(0)
            head = struct.pack("=5I", *(*parameters, *[0] * 5)[:5])
            samples[f"{code}_{number}"] = head + dataset.read_direct_chunk((0,))[1]
    return write(samples)


def ini_scanners():
    for folder, pattern in [("nikon", "a_{:04d}"), ("skyscan", "a_{:04d}"), ("phoenix", "a{:05d}")]:
        write_series(Path(folder), pattern + ".tif", [VIEW] * 4, first=int(folder != "skyscan"))
    nikon = {"Name": "a", "InputFolderName": "", "SrcToObject": 150, "SrcToDetector": 300}
    nikon |= {"DetectorPixelsX": COLUMNS, "DetectorPixelsY": ROWS, "WhiteLevel": 60000}
    nikon |= {"DetectorPixelSizeX": 1.2, "DetectorPixelSizeY": 1.2, "DetectorOffsetX": 0.5}
    nikon |= {"Projections": 4, "InitialAngle": 20, "AngularStep": 90, "Units": "mm"}
    nikon |= {"CentreOfRotationTop": 0.2, "ObjectTilt": 1, "CoefX2": 0.1, "Scale": 1.5}
    write_ini(Path("nikon/a.xtekct"), {"XTekCT": nikon})
    skyscan = {"Filename Prefix": "a_", "Number Of Files": 4, "Camera binning": "2x2"}
    skyscan |= {"Number Of Rows": ROWS, "Number Of Columns": COLUMNS, "Optical Axis (line)": 3}
    skyscan |= {"Object to Source (mm)": 150, "Camera to Source (mm)": 300, "Image Rotation": 1}
    skyscan |= {"Image Pixel Size (µm)": 600, "Camera Pixel Size (um)": 600}
    skyscan |= {"Rotation Step (deg)": 90, "Rotation Direction": "CC", "CameraXYRatio": 1}
    write_ini(Path("skyscan/a_.log"), {"Acquisition": skyscan | {"Flat Field Correction": "ON"}})
    place = {"FDD": 300, "FOD": 150, "VoxelSizeX": 0.6, "CalibValue": 0.3, "cx": 3.5, "Tilt": 0}
    phoenix = {"Geometry": place, "CT": {"NumberImages": 4, "RotationSector": 360}}
    write_ini(Path("phoenix/a.pca"), phoenix | {"Image": {"DimX": COLUMNS, "DimY": ROWS}})
    table = "ImgNr\tRotPos\n" + "".join(f"{k}\t{a}\n" for k, a in enumerate(ANGLES, 1))
    return ["nikon/a.xtekct", "skyscan/a_.log", "phoenix/a.pca", *write({"phoenix/a.pcp": table})]


def xml_scanners():
    write_series(Path("rx/Proj"), "img_{:05d}.tif", [VIEW] * 4)
    points = orbit([[0, 0, 150], [0, 0, -150], [0, 3, -150], [4, 0, -150]])
    rows = [";".join([f"Proj\\img_{k:05d}.tif", *row]) for k, row in enumerate(points)]
    truebeam = {
        f"truebeam/Acquisitions/1/Proj_{k}.xim": truebeam_frame(a) for k, a in enumerate(ANGLES)
    }
    air = "truebeam/Calibrations/Air-Half/Current/FilterBowtie_CW_{}.xim"
    airs = {air.format(k): truebeam_frame(angle) for k, angle in enumerate(ANGLES[::2])}
    imager = {f"imager/Scan0/Proj_{k}.hnd": hnd(angle) for k, angle in enumerate(ANGLES)}
    offsets = {"CalibratedDetectorOffsetX": 0.5, "CalibratedDetectorOffsetY": 1}
    geometry = elements(CalibratedSAD=150, CalibratedSID=300, FanType="HalfFan", **offsets)
    scan = elements(SAD=150, SID=300, ImagerLat=-1, Bowtie="HALF")
    metadata = {
        "rx/geom.csv": "\n".join(["name" + ";x;y;z" * 4, *rows]),
        "rx/unireconstruction.xml": '<r><profile turns="1" images="4"/><beam black_level="0"/>'
        '<correction offsetX="0.6" offsetY="0"/><spot horizontal="0.1 -0.2"/></r>',
        "truebeam/Scan.xml": elements(Scan=elements(Acquisitions=scan)),
        "imager/ProjectionInfo.xml": elements(Info=geometry + elements(DetectorPosLat=-1)),
    }
    return write(metadata) + [write(frames)[1] for frames in (truebeam, airs, imager)]


def vendor_files():
    """The tables beside a vendor's metadata, and the formats that hold their own geometry."""
    ini_scanners()
    shifts = "".join(f"{k}.0, {k / 2}, -1.0\n" for k in range(4))
    files = {"skyscan/a__TS.csv": "Format,  CSV\nCURVE, Y1, Y2\n" + shifts}
    rows = "".join(f"{k}\t{angle}\t0.{k}\n" for k, angle in enumerate(ANGLES, 1))
    files["nikon/_ctdata.txt"] = "Projections\tFrames\n4\t1\nProj\tAngle(deg)\tTime(s)\n" + rows
    files["nikon/a_01.xtekct"] = Path("nikon/a.xtekct").read_bytes()
    log = Path("skyscan/a_.log").read_text().replace("Columns=8", "Columns=4")
    log += "Number Of Horizontal Offset Positions=2\nHorizontal Overlap (pixel)=1\n"
    log += "Number of connected scans=2\nScanning position=2 mm\nSub-scan post alignment [0]=1\n"
    for part in ("a~00", "a~01"):
        write_series(Path("parts"), part + "{:04d}.tif", [VIEW] * 4)
    write({"parts/a~01.log": log})
    files |= {"parts/a.log": log, "parts/a~00.log": log}
    image = {"Angles": ANGLES, "PixelSize": 600.0, "ExpTimes": [1.0, 2.0, 1.0, 1.0]}
    image |= {"StoRADistance": [-150.0] * 4, "DtoRADistance": [150.0] * 4}
    values = {f"ImageInfo/{key}": value for key, value in image.items()}
    values |= {"Alignment/X-Shifts": [0.5] * 4, "ReferenceData/DataType": 5}
    values |= {"ReferenceData/Image": VIEW}
    files["zeiss/a.txrm"] = containers.txrm(np.stack([VIEW] * 4), values)
    write({f"elekta/{k:05d}.1.his": containers.his(VIEW) for k in range(1, 5)})
    place = {"UCentre": 1.5, "VCentre": 0, "Inactive": False}
    frames = [{"Seq": k, "GantryAngle": a} | place for k, a in enumerate(ANGLES, 1)]
    files["elekta/_Frames.xml"] = containers.frames_xml(frames)
    arm = {"DistanceSourceToPatient": 150, "DistanceSourceToDetector": 300}
    arm |= {"ImagerPixelSpacing": [1, 1], "PositionerPrimaryAngle": 0}
    run = containers.dicom(np.stack([VIEW] * 4), PositionerPrimaryAngleIncrement=ANGLES, **arm)
    linac = {"RadiationMachineSAD": 150, "RTImageSID": 300, "RTImagePosition": [-3.5, 2.5]}
    linac |= {"ImagePlanePixelSpacing": [1, 1], "XRayImageReceptorTranslation": [1, 0, -150]}
    views = {f"rt/{a}.dcm": containers.dicom(VIEW, GantryAngle=a, **linac) for a in ANGLES}
    return [*write(files | {"c_arm/run.dcm": run}), write(views)[0]]


def json_files():
    journal = {"version": 1, "job": "0123456789abcdef", "boot": "", "slices": "ddwwff--"}
    jobs = [{"scan": "scans/a/"}, {"scan": "."}, {"output": "é.mha", "arguments": ["--rings"]}]
    batch = {"version": 1, "arguments": ["--bin", "2"], "jobs": jobs}
    return write({"journal.json": json.dumps(journal), "jobs.json": json.dumps(batch)})


def config_files():
    flags = "# A comment\nsize = 4,4,2\r\n  path 'a b' # another\nlowmem\n"
    return write({"a.conf": flags, "b.conf": '\ufeffinclude "a.conf"\nhann=0.5'})


def filter_arguments(form, reference=0, parallel=0, arc=2 * np.pi, shift=0, tilt=0, corrections=0):
    """The fields that filter_target.c takes."""
    places = struct.pack("<2q8d", COLUMNS, ROWS, 2, 2, -7, -5, 1, 0, 0, 1)
    places += struct.pack("<3q15d", 5, 4, 3, 1, 1, 1, -2, -1.5, -1, *np.eye(3).ravel())
    on = int(corrections > 0)
    settings = struct.pack("<7B5d", reference, 4 * on, 0, 1, on, 0, 0, 1, on, on / 2, 1, 0.02 * on)
    settings += struct.pack("<3q", 2 * on, 3 * on, 0)
    settings += struct.pack("<2Bq8dq", corrections, on, 3 * on, 1, 200, on, 200, 0.5, 0, 1, 0.1, 9)
    view = (150, 0 if parallel else 300, 0, tilt, tilt, 0, 0, shift, 0)
    geometry = struct.pack("<3B10dB2d", form, parallel, 12, *view, arc, int(shift > 0), 9, 9)
    return places + settings + geometry + struct.pack("<Bd", 191, 0)


def filters():
    return write(
        {
            "plain": filter_arguments(form=0),
            "half_fan": filter_arguments(form=0, shift=5, corrections=31),
            "short_scan": filter_arguments(form=0, arc=4, reference=1, corrections=31),
            "vectors": filter_arguments(form=1, tilt=0.05),
            "parallel_vectors": filter_arguments(form=1, parallel=1, arc=np.pi),
            "matrices": filter_arguments(form=2, tilt=0.05, corrections=2),
        }
    )


TARGETS = {
    "chunk": chunks,
    "dicom": dicom_files,
    "filter": filters,
    "image": images,
    "json": json_files,
    "config": config_files,
    "list": lists,
    "photograph": photographs,
    "rtk_xml": rtk_xml,
    "scanner": lambda: ini_scanners() + xml_scanners(),
    "vendor_file": vendor_files,
    "vendor_image": vendor_images,
}
