"""Nikon's other files, older phoenix files, Zeiss, Elekta and DICOM projections, and `mirror`."""

import shutil

import numpy as np
import pytest

from tests.scanners import containers, writers
from tests.scanners.simulation import (
    OPEN_BEAM,
    SPHERES,
    Room,
    check,
    counts,
    info,
    reconstruct,
    refusal,
    turn,
)

UNEVEN = np.arange(91) * 4.0 + 6 * np.sin(np.radians(np.arange(91) * 8.0))


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "scan").mkdir()
    return tmp_path / "scan"


def check_clean(folder, *flags, spheres=SPHERES):
    volume = reconstruct(folder, *flags)
    check(volume, spheres)
    assert "warning" not in volume.messages
    return volume


NIKON_LISTS = {
    "part 7.ang": "Proj\tAngle(deg)\r\n"
    + "".join(f"{k + 1}:\t{-angle:08.3f}\r\n" for k, angle in enumerate(UNEVEN)),
    "_ctdata.txt": "Projections\tFrames\tExposure(ms)\n90\t1\t500.00\n"
    "Projection\tAngle(deg)\tTime(s)\n"
    + "".join(f"{k + 1}\t{angle % 360:08.4f}\t{k * 0.7:.4f}\n" for k, angle in enumerate(UNEVEN)),
}


@pytest.mark.parametrize("name", NIKON_LISTS)
def test_nikons_lists_of_angles_count_with_either_sign(folder, name):
    writers.nikon(folder, Room(axis_x=-1.4), ObjectOffsetX=1.4)
    views = counts(Room(axis_x=-1.4).project(-(20 + UNEVEN)))
    writers.write_series(folder, "part 7_{:04d}.tif", views[:, :, ::-1], first=1)
    (folder / name).write_text(NIKON_LISTS[name])
    found = check_clean(folder)
    assert (reconstruct(folder, "--angles", folder / name).voxels == found.voxels).all()
    with (folder / "part 7.xtekct").open("a") as file:
        file.write("[CTPro]\nAngleFile_Use=False\n")
    assert "[angle-list-unused]" in info(folder)["warnings"][0]


def test_copies_of_a_nikon_file_are_one_scan(folder):
    writers.nikon(folder, Room(), ObjectOffsetX=0, OutputName="part 7")
    text = (folder / "part 7.xtekct").read_text().replace("tName=part 7", "tName=part 7_01")
    (folder / "part 7_01.xtekct").write_text(text.replace("ObjectOffsetX=0", "ObjectOffsetX=1"))
    (folder / "part 7_02.xtekct").write_text(text)
    found = info(folder)
    assert found["metadata_files"][0].endswith("_01.xtekct") and not found["warnings"]
    (folder / "part 7_02.xtekct").write_text(text.replace("ObjectOffsetX=0", "ObjectOffsetX=2"))
    assert "ObjectOffsetX is 2 and 1" in info(folder)["warnings"][0]
    (folder / "other.xtekct").write_text(text.replace("\nName=part 7", "\nName=other"))
    assert "different Nikon scans" in refusal(folder)


def test_datos_1_has_other_keys(folder):
    views = counts(writers.ASKEW.project(-np.arange(91) * 4.0))
    writers.write_series(folder, "frog{:05d}.tif", views, first=1)
    place = {"Voxelsize": 0.6, "CorrValue": 2.3, "FOD": 150, "FDD": 300, "TiltAngle": 0.0}
    taken = {"NumberImages": 90, "TotalRotation": 360, "DimX": 72, "DimY": 64, "FreeRay": OPEN_BEAM}
    writers.write_ini(folder / "frog.pca", {"GEOMETRY": place, "ACQUISITION": taken})
    check_clean(folder)
    sections = {"GEOMETRY": place | {"TiltAngle": 30}, "ACQUISITION": taken}
    writers.write_ini(folder / "frog.pca", sections)
    assert "--ignore 'TiltAngle'" in refusal(folder)


def zeiss(folder, parallel=False, references=1, sector=512):
    """The stage jumps between the views. The references have twice their exposure."""
    angles = turn(120) - 180
    shifts = np.random.default_rng(3).uniform(-3, 3, (2, 120))
    pitch = 0.6 if parallel else 1.2
    beam = OPEN_BEAM / 2 * writers.gains((64, 72))
    levels = np.linspace(1, 1 if references == 1 else 0.8, 120)
    rooms = (
        Room(parallel=parallel, pitch=pitch, axis_x=1.2, panel_x=x * pitch, panel_z=y * pitch)
        for x, y in shifts.T
    )
    integrals = np.array([room.project([a])[0] for room, a in zip(rooms, angles, strict=True)])
    views = counts(integrals[:, ::-1], beam * levels[:, None, None])
    image = {"Angles": angles, "PixelSize": 600.0, "XrayGeometry": 2 if parallel else 1}
    image |= {"StoRADistance": [-150.0] * 120, "DtoRADistance": [150.0] * 120}
    values = {f"ImageInfo/{key}": value for key, value in image.items()}
    values |= {"Alignment/X-Shifts": shifts[0], "Alignment/Y-Shifts": shifts[1]}
    values |= {"ReconSettings/CenterShift": -2.0, "ImageInfo/ExpTimes": [1.0] * 120}
    group = "ReferenceData" if references == 1 else "MultiReferenceData"
    values |= {f"{group}/DataType": 10, f"{group}/ImageInfo/ExpTimes": [2.0] * references}
    for k, level in enumerate(np.linspace(1, 0.8, references), 1):
        values[f"{group}/Image{k if references > 1 else ''}"] = 2 * level * beam
    (folder / "rock.txrm").write_bytes(containers.txrm(views, values, sector))


@pytest.mark.parametrize("kind", [{}, {"parallel": True, "references": 3, "sector": 4096}])
def test_zeiss_is_right_with_its_references_and_shifts(folder, kind):
    zeiss(folder, **kind)
    (folder / "rock_Drift.txrm").write_bytes(b"")
    assert info(folder)["format"] == "Zeiss"
    check_clean(folder, "--no-auto-centre", "--slab-slices", 40)


def test_a_zeiss_file_whose_table_outgrows_its_header_is_read(folder):
    views = np.random.default_rng(1).integers(1, 60000, (4, 1024, 1024), np.uint16)
    views[3, -9:] = 65000
    values = {"ImageInfo/Angles": turn(4), "ImageInfo/PixelSize": 1.0, "ImageInfo/XrayGeometry": 2}
    content = containers.txrm(views, values)
    (folder / "a.txrm").write_bytes(content)
    writers.write_series(folder.parent / "plain", "{}.tif", views)
    plain = info(folder.parent / "plain", "--parallel", "--pixel", 1)
    assert info(folder)["corrections"] == plain["corrections"]
    (folder / "a.txrm").write_bytes(content[:100000])
    assert "a.txrm: it is cut off" in refusal(folder)


def test_a_real_zeiss_file_is_understood(data):
    found = info(data / "beamlines/chip.txrm")
    assert found["projections"]["views"] == 7 and found["projections"]["size"] == [256, 256]
    assert found["geometry"]["beam"] == "parallel"
    assert found["volume"]["spacing"][0] == pytest.approx(0.155789e-3, rel=1e-5)
    assert abs(found["geometry"]["angle_step"]) == pytest.approx(15, abs=0.01)


def test_elekta_is_right_with_a_shifted_panel_that_sags(folder):
    """The panel is 409.6 mm wide, so the spheres are larger."""
    spheres = [(6 * centre, 6 * radius, value) for centre, radius, value in SPHERES]
    frames = []
    for number, angle in enumerate([-180, *(turn() - 180)], 1):
        u, v = 115 + 4 * np.sin(np.radians(angle)), 5 * np.cos(np.radians(angle))
        room = Room(1000, 1536, 409.6 / 80, 80, 80, panel_x=-u, panel_z=-v)
        image = counts(room.project([-angle], spheres), 60000, seed=number)[0, ::-1]
        (folder / f"{number:05d}.1.3.46.{99 - number}.his").write_bytes(containers.his(image))
        frame = {"Seq": number, "GantryAngle": angle, "UCentre": u, "VCentre": v}
        frames.append(frame | {"Exposed": True, "Inactive": number == 1})
    (folder / "_Frames.xml").write_text(containers.frames_xml(frames))
    check_clean(folder, spheres=spheres)
    next(folder.glob("00001.*")).unlink()
    assert info(folder)["projections"]["views"] == 90
    next(folder.glob("00017.*")).unlink()
    assert "00017.*.his is missing" in refusal(folder)


def test_rt_images_go_by_their_gantry_angles(folder):
    room = Room(panel_x=-4 + 1.2, panel_z=2.0)
    keys = {"RadiationMachineSAD": 150, "RTImageSID": 300, "ImagePlanePixelSpacing": [1.2, 1.2]}
    keys |= {"XRayImageReceptorTranslation": [-4, 2, -150], "RTImagePosition": [-41.4, 37.8]}
    for number, view in enumerate(counts(room.project(-turn()))):
        content = containers.dicom(view, GantryAngle=4 * number, InstanceNumber=number, **keys)
        (folder / f"RI.{number * 37 % 90}.dcm").write_bytes(content)
    (folder / "slice.dcm").write_bytes(containers.dicom(view, SeriesInstanceUID="1.9"))
    assert info(folder)["geometry"]["centre_known"]
    check_clean(folder)
    other = containers.dicom(view, SeriesInstanceUID="1.8", GantryAngle=0)
    (folder / "portal.dcm").write_bytes(other)
    assert "another series" in refusal(folder)
    assert info(folder / "RI.5.dcm")["projections"]["views"] == 90


def positioner(angle):
    item = containers.dataset(PositionerPrimaryAngle=angle)
    return containers.dataset(PositionerPositionSequence=[item])


C_ARM = {"DistanceSourceToPatient": 150, "DistanceSourceToDetector": 300}
C_ARM |= {"ImagerPixelSpacing": [1.2, 1.2]}
ARC = np.arange(88) * 2.5


@pytest.mark.parametrize(
    "angles",
    [
        {"PositionerPrimaryAngle": -110, "PositionerPrimaryAngleIncrement": ARC.tolist()},
        {"PositionerPrimaryAngle": -110, "PositionerPrimaryAngleIncrement": [0] + [2.5] * 87},
        {"PerFrameFunctionalGroupsSequence": [positioner(a) for a in (ARC - 110).tolist()]},
    ],
    ids=["offsets", "steps", "enhanced"],
)
def test_a_c_arm_run_has_the_patients_axes(folder, angles):
    """At angle 0 the source is behind the patient, on +y."""
    views = counts(Room().project(-(ARC - 110) - 180))[:, :, ::-1]
    (folder / "run.dcm").write_bytes(containers.dicom(views, **C_ARM, **angles))
    check_clean(folder)
    tilted = containers.dicom(views, **C_ARM, **angles, PositionerSecondaryAngle=20)
    (folder / "run.dcm").write_bytes(tilted)
    assert "--ignore 'tilt'" in refusal(folder)


@pytest.mark.parametrize("name", ["rtk_folder", "rx_solutions", "truebeam"])
def test_mirror_serves_every_kind_of_geometry(folder, name):
    shutil.rmtree(folder)
    flags = getattr(writers, name)(folder)
    is_rtk = name == "rtk_folder"
    spheres = [
        (np.array([-x, z, -y] if is_rtk else [-x, y, z]), *rest) for (x, y, z), *rest in SPHERES
    ]
    check(reconstruct(folder, *flags, "--mirror"), spheres)
