"""Headers on which ITK's libraries would crash, hang, or make up pixels."""

import re
import struct

import numpy as np
import pytest

from tests.fuzz.seeds import nifti
from tests.support.program import conebeam

VIEWS = np.arange(4 * 8 * 8, dtype="<f4").reshape(4, 8, 8)
META = "ObjectType = Image\nNDims = 3\nDimSize = 8 8 4\nElementType = MET_FLOAT\n"
DATA = META + "ElementDataFile = "
LOCAL = "ElementDataFile = LOCAL\n" + "\0" * VIEWS.nbytes
TEXT = META + "BinaryData = False\nElementDataFile = LOCAL\n"
NRRD = "NRRD0004\ntype: float\ndimension: 3\nsizes: 8 8 4\nendian: little\n"
RAW = NRRD + "encoding: raw\n"
LIST = "0.raw\n1.raw\n2.raw\n3.raw\n"
NUMBERS = " ".join(map(str, VIEWS.ravel())) + "\n"


def spoiled_nifti(offset, *shorts):
    file = bytearray(nifti(slope=1))
    struct.pack_into(f"<{len(shorts)}h", file, offset, *shorts)
    return file.decode("latin-1")


GOOD = {
    "list.mhd": f"{DATA}LIST 2D\n{LIST}",
    "numbered.mhd": f"{DATA}%01d.raw 0 3 1\n",
    "numbered_from.mhd": f"{DATA}%d.raw 0\n",
    "windows.mhd": f"Comment =\n\nnote = {'n' * 400}\n{DATA}all.raw\n".replace("\n", "\r\n"),
    "text.mha": TEXT + NUMBERS,
    "list.nhdr": f"{RAW}data file: LIST\n{LIST}",
    "numbered.nhdr": f"{RAW}data file: %d.raw 0 3 1\n",
    "notes.nhdr": f"{RAW}# {'c' * 9000}\nkey:={'v' * 9000}\ndata file: all.raw\n",
    "text.nrrd": f"{NRRD}encoding: text\n\n{NUMBERS}",
}

BAD = {
    "format.mhd": (DATA + "%s%s%n.raw 0 3 1\n", "line 5 is not like"),
    "no_step.mhd": (DATA + "%d.raw 0 3\n", "line 5 is not like"),
    "zero_step.mhd": (DATA + "%d.raw 0 3 0\n", "line 5 is not like"),
    "long_pattern.mhd": (DATA + "s" * 200 + "%d.raw 0 3 1\n", "line 5 is not like"),
    "few_numbers.mhd": (DATA + "%d.raw 0 1 1\n", "names 2 data files, and needs 4"),
    "short_list.mhd": (DATA + "LIST\n0.raw\n", "names 1 data files, and needs 4"),
    "long_word.mhd": (DATA + "LIST " + "9" * 300 + "\n0.raw\n", "line 5 is not like"),
    "long_name.mha": (f"{META}Name = {'n' * 255}\n{LOCAL}", "line 5 .*254 bytes"),
    "long_key.mha": (f"{META}{'k' * 255} = 1\n{LOCAL}", "line 5 .*254 bytes"),
    "negative.mha": (META.replace("= 3", "= -1") + LOCAL, "line 2 .*NDims"),
    "many_keys.mha": (META + "k = 1\n" * 2000 + LOCAL, "2000 lines"),
    "few_numbers.mha": (TEXT + "1 2 3\n", "cut off: it has 3 numbers"),
    "no_size.mha": (META.replace("DimSize", "Size") + LOCAL, "line 5 comes before"),
    "early.mha": ("Offset = 0 0 0\n" + META + LOCAL, "line 1 comes before NDims"),
    "word.mha": (f"{META}ElementSpacing = 1 nan 1\n{LOCAL}", "line 5 has too few numbers"),
    "lost_file.mhd": (DATA + "%d.raw 1 4 1\n", "4.raw: cannot be opened"),
    "short_file.mhd": (f"{META}HeaderSize = 1\nElementDataFile = LIST\n{LIST}", "0.raw: .*cut off"),
    "not_zlib.mhd": (f"{META}CompressedData = True\nElementDataFile = LIST\n{LIST}", "damaged"),
    "format.nhdr": (RAW + "data file: %d%s%s%n.raw 0 3 1\n", "line 7 is not like"),
    "wide.nhdr": (RAW + "data file: %9999d.raw 0 3 1\n", "line 7 is not like"),
    "many_files.nhdr": (RAW + "data file: %d.raw 0 999999999 1\n", "1000000 data files"),
    "device.nhdr": (RAW + "line skip: 2\ndata file: /dev/zero\n", "not a regular file"),
    "long_field.nrrd": (f"{RAW}kinds: {'k' * 5000}\n\n", "line 7 .*499 bytes"),
    "long_line.nrrd": (f"{RAW}# {'c' * 32000}\n\n", "line 7 .*32000 bytes"),
    "long_number.nrrd": (f"{NRRD}encoding: text\n\n{'1' * 5000}", "not numbers"),
    "no_type.nii": (spoiled_nifti(70, 0), "no valid NIfTI header"),
    "no_size.nii": (spoiled_nifti(40, 0, 0), "no valid NIfTI header"),
}


@pytest.fixture
def compare(tmp_path):
    for number, view in enumerate(VIEWS):
        view.tofile(tmp_path / f"{number}.raw")
    VIEWS.tofile(tmp_path / "all.raw")
    (tmp_path / "plain.mhd").write_text(DATA + "all.raw\n")

    def with_plain(name, content):
        (tmp_path / name).write_bytes(content.encode("latin-1"))
        return conebeam("compare", name, "plain.mhd", "-t", 1e-9, expect=None, cwd=tmp_path)

    return with_plain


@pytest.mark.parametrize("name", GOOD)
def test_an_unusual_header_gives_the_right_pixels(compare, name):
    result = compare(name, GOOD[name])
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("name", BAD)
def test_a_harmful_header_is_refused_in_one_line(compare, name):
    content, cause = BAD[name]
    result = compare(name, content)
    assert result.returncode == 1
    assert re.fullmatch(f"conebeam: {name}: .*{cause}.*\n", result.stderr)
