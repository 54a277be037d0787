"""The bytes of Zeiss's .txrm, Elekta's .his and DICOM projections."""

import io
import struct

import numpy as np
import pydicom

END, FREE, FAT_SECTOR = 0xFFFFFFFE, 0xFFFFFFFF, 0xFFFFFFFD


def chain(table, pieces, data, size):
    """Appends `data` in pairs of sectors that are swapped, so that no stream is contiguous."""
    count = -(-len(data) // size)
    places = [len(table) + (k ^ 1 if k ^ 1 < count else k) for k in range(count)]
    table += [END] * count
    pieces += [b""] * count
    for k, place in enumerate(places):
        table[place] = places[k + 1] if k + 1 < count else END
        pieces[place] = data[k * size : (k + 1) * size].ljust(size, b"\0")
    return places[0] if places else END


def compound_file(streams, sector=512):
    """Each folder's tree is a list to the right."""
    fat, sectors, small_fat, small = [], [], [], []
    entries = {"": {"kind": 5}}
    for path, data in streams.items():
        parts = path.split("/")
        for depth in range(1, len(parts) + 1):
            name, parent = "/".join(parts[:depth]), entries["/".join(parts[: depth - 1])]
            if name not in entries:
                entries[name] = {"kind": 1, "right": parent.get("child", FREE)}
                parent["child"] = len(entries) - 1
        place = (small_fat, small, data, 64) if len(data) < 4096 else (fat, sectors, data, sector)
        entries[path] |= {"kind": 2, "start": chain(*place), "size": len(data)}
    entries[""] |= {"start": chain(fat, sectors, b"".join(small), sector), "size": 64 * len(small)}
    directory = b""
    for path, entry in entries.items():
        name = (path.split("/")[-1] or "Root Entry").encode("utf-16-le") + b"\0\0"
        links = FREE, entry.get("right", FREE), entry.get("child", FREE)
        place = entry.get("start", 0), entry.get("size", 0)
        directory += struct.pack(
            "<64sH2B3I36xIQ", name, len(name), entry["kind"], 1, *links, *place
        )
    first_entry = chain(fat, sectors, directory, sector)
    first_small = chain(fat, sectors, np.array(small_fat, "<u4").tobytes(), sector)
    words = sector // 4
    count = len(fat) // (words - 2) + 1
    more = -(-max(count - 109, 0) // (words - 1))
    listed = [*range(len(fat), len(fat) + count), *[FREE] * (109 + words)]
    lists = len(fat) + count
    fat += [FAT_SECTOR] * (count + more)
    sectors.append(np.array(fat + [FREE] * (count * words - len(fat)), "<u4").tobytes())
    for k in range(more):
        part = listed[109 + k * (words - 1) :][: words - 1]
        sectors.append(np.array([*part, lists + k + 1 if k + 1 < more else END], "<u4").tobytes())
    version = (3, 0xFFFE, 9) if sector == 512 else (4, 0xFFFE, 12)
    small_count = -(-len(small_fat) // words)
    tables = count, first_entry, 0, 4096, first_small, small_count, lists if more else END, more
    header = struct.pack(
        "<Q16x5H10x117I", 0xE11AB1A1E011CFD0, 62, *version, 6, *tables, *listed[:109]
    )
    return header.ljust(sector, b"\0") + b"".join(sectors)


def txrm(views, values, sector=512):
    """Python's whole numbers become int32, and its other numbers and lists float32."""
    count, rows, columns = views.shape
    sizes = {"NoOfImages": count, "ImageHeight": rows, "ImageWidth": columns, "DataType": 5}
    values = {f"ImageInfo/{name}": value for name, value in sizes.items()} | values
    values |= {f"ImageData{k // 100 + 1}/Image{k + 1}": view for k, view in enumerate(views)}

    def stored(value):
        is_counts = isinstance(value, np.ndarray) and value.dtype == np.uint16
        return np.array(value, "<u2" if is_counts else "<i4" if isinstance(value, int) else "<f4")

    return compound_file({name: stored(value).tobytes() for name, value in values.items()}, sector)


def his(intensities):
    header = np.zeros(50, "<u2")
    header[[0, 1, 5, 6, 7, 10, 16]] = 0x7000, 68, 32, 1, 1, 1, 4
    header[[9, 8]] = intensities.shape
    return header.tobytes() + (65536 - intensities.astype(int)).astype("<u2").tobytes()


def frames_xml(frames):
    rows = ("".join(f"<{key}>{value}</{key}>" for key, value in each.items()) for each in frames)
    text = "".join(f"<Frame>{row}</Frame>\n" for row in rows)
    return f"<ProjectionSet><Image><kV>120</kV></Image><Frames>\n{text}</Frames></ProjectionSet>"


def dataset(**values):
    data = pydicom.Dataset()
    for name, value in values.items():
        setattr(data, name, value)
    return data


def dicom(pixels, **values):
    data = dataset(**{"SeriesInstanceUID": "1.2.3", "SOPInstanceUID": "1.2.3.4"} | values)
    data.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    data.set_pixel_data(
        np.ascontiguousarray(pixels), "MONOCHROME2", 16, generate_instance_uid=False
    )
    buffer = io.BytesIO()
    data.save_as(buffer, enforce_file_format=True)
    return buffer.getvalue()
