"""SkyScan's connected scans, camera positions, thermal shifts and post-alignment."""

import json
import shutil

import numpy as np
import pytest
import tifffile

from tests.scanners.simulation import (
    BODY,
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
from tests.scanners.writers import write_ini, write_series

ANGLES = np.arange(91) * 4.0


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "scan"


def write_scan(folder, integrals, prefix="bone_", keys=None, **sections):
    write_series(folder, prefix + "{:08d}.tif", counts(integrals)[:, :, ::-1])
    fixed = {"Filename Prefix": prefix, "Number Of Files": 91, "Rotation Step (deg)": 4}
    fixed |= {"Number Of Rows": integrals.shape[1], "Number Of Columns": 72}
    fixed |= {"Object to Source (mm)": 150, "Camera to Source (mm)": 300}
    fixed |= {"Image Pixel Size (um)": 600, "Reference Intensity": OPEN_BEAM}
    write_ini(folder / f"{prefix}.log", {"Acquisition": fixed | (keys or {}), **sections})


def check_clean(folder, *flags):
    volume = reconstruct(folder, *flags)
    check(volume)
    assert "warning" not in volume.messages
    return volume


def write_parts(folder, sign=1, error=(0, 0, 0), degrees=0, spheres=SPHERES):
    """Three parts, 12 mm apart, each with its own axis. The last two are not where the log says."""
    for part in range(3):
        height = 12 * sign * (part - 1)
        moved = [(c - [0, 0, height] + np.array(error) * (part > 0), *rest) for c, *rest in spheres]
        room = Room(rows=32, axis_x=0.7 * part)
        keys = {"Scanning position": f"{20 + 12 * part:.3f} mm", "Number of connected scans": 3}
        integrals = room.project(ANGLES + degrees * (part > 0), moved)
        write_scan(folder, integrals, f"bone~0{part}", keys)
    shutil.copy(folder / "bone~00.log", folder / "bone.log")


@pytest.fixture(scope="module")
def joined(tmp_path_factory):
    folder = tmp_path_factory.mktemp("joined") / "scan"
    write_parts(folder)
    return folder, reconstruct(folder)


def test_connected_scans_make_one_volume_with_no_seam(joined):
    folder, volume = joined
    check(volume)
    assert "warning" not in volume.messages and volume.messages.count("[parts-joined]") == 2
    found = info(folder / "bone.log")
    assert found["projections"]["parts"] == 3
    assert found["volume"]["size"] == list(volume.voxels.shape[::-1])
    assert len(volume.voxels) == pytest.approx(32 + 40, abs=1)
    column = np.linalg.norm(volume.points[0, ..., :2] - [1, 4], axis=-1) < 2.5
    inside = abs(volume.points[:, 0, 0, 2]) < 9
    assert np.allclose(volume.voxels[inside][:, column].mean(1), BODY, rtol=0.03)
    report = json.loads((folder.parent / "volume.mha.json").read_text())
    assert "bone~0200000089.tif" in str(report)


def test_slabs_and_ranges_of_connected_scans_give_the_same_voxels(joined):
    folder, whole = joined
    part = reconstruct(folder, "--slices", "20,50", "--slab-slices", 7)
    assert np.allclose(part.voxels, whole.voxels[20:51], atol=1e-5)


@pytest.mark.parametrize("sign", [1, -1])
def test_parts_are_registered_whichever_way_the_stage_counts(folder, sign):
    """The volume is in the first part's world, and the marker lies in another part."""
    spheres = [(c * [1, 1, sign], *rest) for c, *rest in SPHERES]
    write_parts(folder, sign, (1.3, -0.8, 0.9), 3, spheres)
    check(reconstruct(folder), spheres)


def test_a_part_alone_or_missing_is_said(joined, folder):
    shutil.copytree(joined[0], folder)
    assert "1 of 3 connected scans" in info(folder / "bone~01.log")["warnings"][0]
    assert "cannot be joined with" in refusal(folder, "--regexp", "bone~00.*tif")
    for path in folder.glob("bone~01*.tif"):
        path.unlink()
    messages = reconstruct(folder, "--bin", 2).messages
    assert "2 of 3 connected scans" in messages and "are not measured" in messages


DRIFT = 3 * np.array([np.sin(np.arange(91) / 5), np.cos(np.arange(91) / 4)]).T


def drifting():
    rooms = (Room(panel_x=-1.2 * x, panel_z=-1.2 * y) for x, y in DRIFT)
    return np.array([room.project([a])[0] for room, a in zip(rooms, ANGLES, strict=True)])


def write_table(path, rows):
    lines = [", ".join(f"{value:f}" for value in row) for row in rows]
    titles = ", ".join(["CURVE", *(f"Y{k}" for k in range(1, len(rows[0])))])
    heading = ["Format,  CSV", "", "Property of the curves, 2 91 1.000000 1.000000 ", "", titles]
    path.write_text("\r\n".join(heading + lines))


@pytest.mark.parametrize("signs", [(1, -1), (-1, 1)])
def test_thermal_shifts_are_undone_with_the_signs_that_the_views_show(folder, signs):
    write_scan(folder, drifting())
    write_table(folder / "bone__TS.csv", np.c_[np.arange(91), DRIFT * signs])
    (folder / "bone_notes.csv").write_text("weight,3\n")
    assert check_clean(folder).messages.count("[drift-applied]") == 2
    assert "bone__TS.csv" in info(folder, "--ignore", "other,drift")["warnings"][0]


def test_a_sparse_table_counts_if_the_log_names_it(folder):
    name = "bone__2DTransform.csv"
    write_scan(folder, drifting(), keys={"TS modified according to": f"D:\\data\\{name}"})
    assert f"{name} is not in its folder" in info(folder)["warnings"][0]
    whole = DRIFT.round()
    rows = np.c_[np.arange(91) // 3, np.arange(91), whole, DRIFT - whole, np.zeros((91, 2))][::3]
    write_table(folder / name, rows)
    check_clean(folder)
    write_table(folder / name, rows[:10])
    assert "it ends at view 28 of 90" in refusal(folder)


def test_a_table_that_the_views_do_not_bear_out_is_a_warning(folder):
    write_scan(folder, Room().project(ANGLES))
    write_table(folder / "bone__TS.csv", np.c_[np.arange(91), DRIFT])
    assert sum("[drift-in-doubt]" in warning for warning in info(folder)["warnings"]) == 2
    write_table(folder / "bone__TS.csv", np.c_[np.arange(91), 0 * DRIFT])
    assert not info(folder)["findings"]


@pytest.mark.parametrize("side", [1, -1])
def test_post_alignment_places_the_axis(folder, side):
    integrals = Room(axis_x=side * 3.5 * 0.6).project(ANGLES)
    write_scan(folder, integrals, Reconstruction={"Postalignment": "3.50"})
    check_clean(folder, "--no-auto-centre")


@pytest.mark.parametrize("stored", ["joined", "counted joined", "side by side"])
def test_two_camera_positions(folder, stored):
    integrals = Room().project(ANGLES)
    keys = {"Number Of Horizontal Offset Positions": 2, "Horizontal Overlap (pixel)": 8}
    keys |= {"Camera Offset": "ON"}
    keys["Intermediate Dat File Width" if stored == "counted joined" else "Number Of Columns"] = 40
    if stored == "side by side":
        integrals = np.concatenate([integrals[..., :40], integrals[..., 32:]], axis=-1)
    write_scan(folder, integrals, keys=keys)
    assert check_clean(folder).voxels.shape[2] in range(70, 73)


def test_a_log_may_lack_keys_and_repeat_others(folder):
    write_scan(folder, Room().project(turn()))
    keys = "Object to Source (mm)=150\nImage Pixel Size (um)=600\nRotation Step (deg)=4\n"
    log = f"[Acquisition]\n{keys}scan interrupted\n[Acquisition]\n{keys}"
    (folder / "bone_.log").write_text(log)
    check_clean(folder)
    (folder / "bone_.log").write_text(log + "Rotation Step (deg)=2\n")
    assert "Rotation Step (deg) is both 4 and 2" in refusal(folder)


def test_copies_of_a_log_are_one_scan(folder):
    write_scan(folder, Room(rows=4).project(ANGLES))
    shutil.copy(folder / "bone_.log", folder / "bone_ - Copy.log")
    assert info(folder)["metadata_files"] == [str(folder / "bone_.log")]
    write_scan(folder, Room(rows=4).project(ANGLES), "tooth_")
    assert "different SkyScan scans" in refusal(folder)


def test_real_logs_of_a_connected_scan_are_understood(data, folder):
    """Only the images' number and width are changed."""
    folder.mkdir()
    for path in (data / "metadata/skyscan/2214-connected").iterdir():
        text = path.read_text().replace("Files= 1104", "Files=12").replace("s= 1536", "s=64")
        (folder / path.name).write_text(text.replace("(deg)=0.200", "(deg)=20"))
    for name in (f"104016~0{part}{view:08d}.tif" for part in range(3) for view in range(12)):
        tifffile.imwrite(folder / name, np.full((972, 64), 50000, np.uint16))
    found = info(folder)
    assert found["volume"]["size"][2] == pytest.approx(972 + (34.572 - 16.577) / 0.013, abs=5)
    assert sum("8.0 pixels from the middle" in each["message"] for each in found["findings"]) == 1
