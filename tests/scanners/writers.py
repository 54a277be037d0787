"""A simulated folder of each format. Each function returns the flags that its folder needs."""

import struct

import h5py
import numpy as np
import tifffile

from tests.scanners.simulation import OPEN_BEAM, SPHERES, Room, counts, line_integrals, turn

PLAIN = ["--sid", 150, "--sdd", 300, "--pixel", 1.2]
ASKEW = Room(axis_x=1.4, lean_x=1.5)


def write_series(folder, pattern, images, first=0):
    folder.mkdir(parents=True, exist_ok=True)
    for number, image in enumerate(images, first):
        tifffile.imwrite(folder / pattern.format(number), image)


def write_ini(path, sections):
    lines = []
    for name, values in sections.items():
        lines += [f"[{name}]", *(f"{key}={value}" for key, value in values.items())]
    path.write_bytes("\r\n".join([*lines, ""]).encode())


def gains(shape):
    """A panel whose pixels differ, under a beam that fades to one side."""
    fading = np.linspace(0.6, 1, shape[1])
    return fading * np.random.default_rng(2).uniform(0.85, 1.15, shape)


def nikon(folder, room=None, harden=lambda p: p, **keys):
    room = room or Room(axis_x=-1.4, lean_x=4, lean_y=3, panel_x=-2.0, panel_z=3.0)
    views = counts(harden(room.project(-(20 + np.arange(91) * 4.0))))
    write_series(folder, "part 7_{:04d}.tif", views[:, :, ::-1], first=1)
    keys = keys or {"ObjectOffsetX": 1.4, "ObjectRoll": 4, "ObjectTilt": 3}
    fixed = {"Name": "part 7", "OffsetX": 9, "SrcToObject": 150, "SrcToDetector": 300}
    fixed |= {"VirtualDetectorPixelsX": 99, "DetectorPixelsX": 72, "DetectorPixelsY": 64}
    fixed |= {"DetectorPixelSizeX": 1.2, "DetectorPixelSizeY": 1.2, "WhiteLevel": OPEN_BEAM}
    fixed |= {"DetectorOffsetX": -room.panel_x, "DetectorOffsetY": room.panel_z}
    fixed |= {"Projections": 90, "InitialAngle": 20, "AngularStep": 4, "Units": "mm"}
    tags = {"DICOMTags": '<Tag group="0008">' * 200}
    write_ini(folder / "part 7.xtekct", {"XTekCT": fixed | keys, "DICOM": tags})
    return []


def older_nikon(folder):
    shift = 64 * 1.2 / 2 * np.tan(np.radians(4))
    keys = {"CentreOfRotationTop": 1.8 + shift, "CentreOfRotationBottom": 1.8 - shift}
    return nikon(folder, Room(axis_x=-0.9, lean_x=-4), **keys)


def skyscan(folder, files=91, step=4.0, direction="CC"):
    angles = np.arange(files) * (step if direction == "CC" else -step)
    views = counts(Room(axis_x=1.4, lean_x=1.5, panel_z=3.0).project(angles))[:, :, ::-1]
    write_series(folder, "bone_{:08d}.tif", views)
    tifffile.imwrite(folder / "bone_arc.tif", views[0])
    system = {"Scanner": "SkyScan1272", "Camera Pixel Size (um)": " 600.0", "CameraXYRatio": 1.0}
    keys = {"Filename Prefix": "bone_", "Number Of Files": f"  {files}", "Camera binning": "2x2"}
    keys |= {"Number Of Rows": 64, "Number Of Columns": 72, "Optical Axis (line)": 29}
    keys |= {"Object to Source (mm)": 150, "Camera to Source (mm)": 300}
    keys |= {"Image Pixel Size (um)": 600.0, "Reference Intensity": OPEN_BEAM}
    keys |= {"Rotation Step (deg)": step, "Rotation Direction": direction}
    keys |= {"Flat Field Correction": "ON", "Scanning Trajectory": "ROUND"}
    write_ini(folder / "bone_.log", {"System": system, "Acquisition": keys})
    return []


def phoenix(folder):
    angles = np.arange(91) * 4.0 + 1.5 * np.sin(np.radians(np.arange(91) * 4.0))
    write_series(folder, "plug{:05d}.tif", counts(ASKEW.project(-angles)), first=1)
    tifffile.imwrite(folder / "plug_bright_60kV.tif", np.full((64, 72), 99, np.uint16))
    keys = {"FDD": 300, "FOD": 150, "VoxelSizeX": 0.6, "VoxelSizeY": 0.6, "CalibValue": 2.3}
    sections = {"Geometry": keys | {"cx": 35.5, "cy": 31.5, "Tilt": 0.0}}
    sections |= {"CalibValue": {"NumberImages": 18}}
    sections |= {"CT": {"NumberImages": 90, "RotationSector": 360.0}}
    sections |= {"Image": {"DimX": 72, "DimY": 64, "FreeRay": OPEN_BEAM}}
    write_ini(folder / "plug.pca", sections | {"Detector": {"PixelsizeX": 0.2}})
    rows = [f"{k + 1}\t{angle:.3f}\t60\t170\t2024-03-01 10:00:00" for k, angle in enumerate(angles)]
    title = ["datos|x acquisition 2", "ImgNr\tRotPos\tU\tI\tTime"]
    (folder / "plug.pcp").write_text("\n".join(title + rows))
    return []


def rx_images(folder, table, shape, offset, spheres):
    """`table` has the source, the centre, the top and the right of each view, with y up."""
    across = (np.arange(shape[1]) - (shape[1] - 1) / 2 - offset) / (shape[1] / 2)
    up = ((shape[0] - 1) / 2 - np.arange(shape[0])) / (shape[0] / 2)
    spheres = [(np.array([x, z, -y]), r, a) for (x, y, z), r, a in spheres]
    views = []
    for source, centre, top, right in table.reshape(-1, 4, 3):
        pixels = centre + across[:, None] * (right - centre) + up[:, None, None] * (top - centre)
        views.append(line_integrals(source, pixels, spheres))
    write_series(folder / "Proj", "img_{:05d}.tif", counts(np.array(views)))


def rx_solutions(folder):
    first = np.array([[0, 0, 150], [1, 2, -150], [-1.0, 40.35, -150], [44.14, 4.25, -150]])
    table = []
    for angle in np.radians(turn()):
        turned = (first[:, 2] + 1j * first[:, 0]) * np.exp(1j * angle)
        table.append(np.stack([turned.imag, first[:, 1], turned.real], axis=1).ravel())
    rx_images(folder, np.array(table), (64, 72), 1.6, SPHERES)
    rows = ["name;;source;;;Imager Center;;;Imager Top;;;Imager Right;;;", ";x;y;z" * 4]
    for number, view in enumerate(table):
        rows += [f"G:\\Proj\\img_{number:05d}.tif;" + "".join(f"{value:.6g};" for value in view)]
    rows += ["G:\\Ref\\ref_00000.tif;" + "1;" * 12]
    (folder / "geom.csv").write_text("\n".join(rows))
    (folder / "unireconstruction.xml").write_text(
        '<unireconstruction><conebeam><volume><voxelSize X="0.6"/></volume>'
        '<profile turns="1" images="90" acquisition="Normal"/>'
        '<acquisitioninfo><geometry sdd="300" sod="150"/></acquisitioninfo>'
        '<correction offsetX="1.6" offsetY="0" tiltZ="0"/></conebeam></unireconstruction>'
    )
    return []


def compress(image):
    """Varian's codes and differences."""
    pixels, columns = image.astype(np.int64).ravel(), image.shape[1]
    rest = pixels[columns + 1 :] - pixels[columns:-1] - pixels[1:-columns] + pixels[: -columns - 1]
    codes = (abs(rest) > 127).astype(np.uint8) + (abs(rest) > 32767)
    kept = np.arange(4) < 1 << codes[:, None]
    data = rest.astype("<i4").view(np.uint8).reshape(-1, 4)[kept]
    packed = (np.append(codes, 0).reshape(-1, 4) << [0, 2, 4, 6]).sum(1).astype(np.uint8)
    return packed.tobytes(), pixels[: columns + 1].astype("<i4").tobytes() + data.tobytes()


def xim(image, **properties):
    codes, data = compress(image)
    parts = [b"\0VMS.XI\0", struct.pack("<7i", 0, *image.shape[::-1], 20, 4, 1, len(codes)), codes]
    parts += [struct.pack("<i", len(data)), data, struct.pack("<3i", 0, 0, len(properties))]
    for name, value in properties.items():
        parts += [struct.pack("<i", len(name)), name.encode(), struct.pack("<id", 1, value)]
    return b"".join(parts)


def truebeam(folder):
    """A half-fan scan whose panel sags, behind a bow-tie filter that shifts as the gantry turns."""
    views, air = folder / "Acquisitions" / "7391", folder / "Calibrations" / "Air-Half" / "Current"
    views.mkdir(parents=True)
    air.mkdir(parents=True)
    fixed = {"PixelWidth": 0.12, "PixelHeight": 0.12}
    (views / "Proj_00000.xim").write_bytes(b"\0VMS.XI\0" + bytes(40))

    def beam(angle):
        return 90000 * gains((64, 48)) * (1 + 0.1 * np.cos(np.radians(angle)))

    for number, angle in enumerate(turn() - 90, 1):
        shift, output = -20 + np.sin(np.radians(angle)), 1 + 0.2 * np.sin(number)
        integrals = Room(columns=48, panel_x=-shift, panel_z=2.0).project([-angle])[0, ::-1, ::-1]
        image = np.random.default_rng(number).poisson(beam(angle) * output * np.exp(-integrals))
        place = {"KVSourceRtn": angle, "KVDetectorLat": shift / 10, "KVDetectorLng": 0.2}
        frame = xim(image, GantryRtn=angle - 90, KVNormChamber=5000 * output, **place, **fixed)
        (views / f"Proj_{number:05d}.xim").write_bytes(frame)
    for number, angle in enumerate(turn(12) + 170):
        output = 1 + number / 10
        frame = xim(beam(angle) * output, KVSourceRtn=angle, KVNormChamber=5000 * output, **fixed)
        (air / f"FilterBowtie_CW_{number}.xim").write_bytes(frame)
    (air / "FilterBowtie_CC_0.xim").write_bytes(xim(np.ones((64, 48)), KVSourceRtn=0, **fixed))
    (folder / "Scan.xml").write_text(
        '<Scan xmlns="http://baden.varian.com/cr.xsd"><Acquisitions><SAD>150</SAD><SID>300</SID>'
        "<ImagerLat>-20</ImagerLat><Bowtie>HALF</Bowtie></Acquisitions></Scan>"
    )
    return []


def on_board_imager(folder):
    (folder / "Scan0").mkdir(parents=True)
    views = counts(Room(panel_x=-4.0 + 1.5, panel_z=2.0).project(turn()))[:, ::-1]
    for number, (angle, image) in enumerate(zip(-turn(), views, strict=True)):
        header = bytearray(1024)
        struct.pack_into("<2i", header, 120, 72, 64)
        struct.pack_into("<2d", header, 352, 1.2, 1.2)
        struct.pack_into("<d", header, 432, angle)
        (folder / "Scan0" / f"Proj_{number:05d}.hnd").write_bytes(
            header + b"".join(compress(image))
        )
    keys = {"CalibratedSAD": 150, "CalibratedSID": 300, "FanType": "HalfFan", "DetectorPosLat": -4}
    keys |= {"CalibratedDetectorOffsetX": 1.5, "CalibratedDetectorOffsetY": 2}
    elements = "".join(f"<{key}>{value}</{key}>" for key, value in keys.items())
    (folder / "ProjectionInfo.xml").write_text(f"<Info><Geometry>{elements}</Geometry></Info>")
    return []


def nxtomo(folder):
    """The beam fades between two runs of flats, and a monitor records its flicker."""
    folder.mkdir()
    flicker = 1 + 0.2 * np.sin(np.arange(90))
    beam = OPEN_BEAM * gains((64, 72))
    levels = (np.linspace(1, 0.8, 90) * flicker)[:, None, None]
    views = counts(ASKEW.project(turn()), beam * levels, dark=900)
    first, last = (counts(np.zeros((8, 1, 1)), beam * level, 900) for level in (1, 0.8 * 1.1))
    with h5py.File(folder / "scan.nx", "w") as file:
        entry = file.create_group("entry0000")
        dark = np.full((2, 64, 72), 900, np.uint16)
        entry["instrument/detector/data"] = np.concatenate([dark, first, views, last, dark[:1]])
        entry["instrument/detector/image_key"] = [2] * 2 + [1] * 8 + [0] * 90 + [1] * 8 + [3]
        entry["control/data"] = np.concatenate([np.ones(10), flicker, np.full(9, 1.1)])
        for name, value, unit in [
            ("instrument/detector/x_pixel_size", 1200.0, "µm"),
            ("instrument/detector/y_pixel_size", 1.2e-3, "m"),
            ("instrument/detector/distance", 15.0, np.bytes_("cm")),
            ("instrument/source/distance", -150.0, "millimeter"),
            ("sample/rotation_angle", np.radians(np.pad(turn(), (10, 9))), "rad"),
            ("sample/y_translation", np.pad(np.zeros(90), (10, 9), constant_values=40), "mm"),
        ]:
            entry[name] = value
            entry[name].attrs["units"] = unit
    return []


def data_exchange(folder):
    folder.mkdir()
    beam = OPEN_BEAM * gains((64, 72))
    room = Room(parallel=True, pitch=0.6, axis_x=1.4, lean_x=1.5)
    with h5py.File(folder / "scan.h5", "w") as file:
        views = counts(room.project(turn()), beam, dark=900)
        file.create_dataset("exchange/data", data=views, chunks=(1, 64, 72), compression="gzip")
        file["exchange/data_white"] = counts(np.zeros((8, 1, 1)), beam, dark=900)
        file["exchange/data_dark"] = np.full((2, 64, 72), 900, np.uint16)
        file["exchange/theta"] = turn()
        file["measurement/instrument/detector/pixel_size_x"] = 6e-3
        file["measurement/instrument/detector/actual_pixel_size_x"] = 6e-4
    return []


def rtk_folder(folder):
    """RTK's y is the room's z, and its z is the room's -y. Its panel is turned, not its axis."""
    views = counts(Room(lean_x=4, panel_x=1.8).project(-turn()))[:, ::-1]
    write_series(folder / "projections", "view{}.tif", views)
    keys = {"SourceToIsocenterDistance": 150, "SourceToDetectorDistance": 300}
    keys |= {"ProjectionOffsetX": 1.8, "InPlaneAngle": 4}
    text = "".join(f"<{key}>{value}</{key}>" for key, value in keys.items())
    text += "".join(f"<Projection><GantryAngle>{a}</GantryAngle></Projection>" for a in turn())
    root = "RTKThreeDCircularGeometry"
    (folder / "geometry.xml").write_text(f'<{root} version="3">{text}</{root}>')
    return ["--pixel", 1.2]


def plain(folder):
    beam = OPEN_BEAM * gains((64, 72))
    write_series(folder, "p{}.tif", counts(ASKEW.project(turn()), beam, dark=900))
    write_series(folder, "flat_{}.tif", counts(np.zeros((8, 1, 1)), beam, dark=900))
    write_series(folder / "darks", "{}.tif", np.full((2, 64, 72), 900, np.uint16))
    return PLAIN


def vectors(folder):
    """ASTRA's frame, with the panel shifted and turned by 4 degrees."""
    views = counts(Room(lean_x=4, panel_x=1.8).project(-turn()))[:, ::-1]
    write_series(folder, "p{}.tif", views)
    c, s = np.cos(np.radians(4)), np.sin(np.radians(4))
    first = np.array([[0, -150, 0], [1.8 * c, 150, 1.8 * s], [c, 0, s], [-s, 0, c]])
    first[2:] *= 1.2
    turned = (first[:, 0] + 1j * first[:, 1]) * np.exp(1j * np.radians(turn()))[:, None]
    table = np.stack(np.broadcast_arrays(turned.real, turned.imag, first[:, 2]), axis=-1)
    np.savetxt(folder / "scan.geom", table.reshape(-1, 12))
    return ["--vectors", folder / "scan.geom"]
