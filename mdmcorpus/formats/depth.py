"""Depth frames, saved one a file, and their time stamps."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mdmcorpus.errors import MdmError, reading
from mdmcorpus.formats import catalog
from mdmcorpus.formats.table import is_number, plain, read_sheet

PICO_FLEXX = (171, 224)  # rows and columns
Z, GREY, CONFIDENCE = 2, 4, 5  # in a NumPy dump's x, y, z, noise, grey, confidence
FRAME_INTERVALS = (0.002, 2)  # seconds. They span a factor of 1000, so only one unit of time can fit.
TIME_COLUMN = r"(unix|epoch|frame|depth)?(t|ts|time|timestamps?|stamp)(in)?(s|sec|seconds|[muμn]s|\w+seconds)?"
UNITS = {"ns|nanoseconds": 1e-9, "us|μs|microseconds": 1e-6, "ms|milliseconds": 1e-3, "s|sec|seconds": 1.0}
PLY_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4", "float": "f4",
             "double": "f8"}  # fmt: skip


@dataclass(frozen=True)
class DepthFrame:
    z: np.ndarray  # (rows, columns) metres, NaN where there is no return
    xyz: np.ndarray | None = None  # (rows, columns, 3), where the file has it
    grey: np.ndarray | None = None


def read_depth(path: Path) -> DepthFrame:
    """A 16-bit PNG in millimetres, a PLY with a point for every pixel, or a NumPy dump."""
    with reading(path, "a depth frame"):
        data = catalog.read(catalog.DEPTH_VALUES, path)
        if data.ndim == 2 and data.dtype != np.uint8:
            in_millimetres = data.dtype.kind in "iu"
            z = data.astype(np.float32) * np.float32(1e-3 if in_millimetres else 1)
            return DepthFrame(np.where(z > 0, z, np.nan))
        if data.ndim != 3 or data.shape[2] < 3 or data.dtype.kind != "f":
            raise ValueError("it holds neither 16-bit depth nor x, y, z for each pixel")
        valid = data[..., Z] > 0
        if data.shape[2] > CONFIDENCE:
            valid &= data[..., CONFIDENCE] > 0
        xyz = np.where(valid[..., None], data[..., :3], np.nan).astype(np.float32)
        return DepthFrame(xyz[..., Z], xyz, data[..., GREY] if data.shape[2] > GREY else None)


def read_npy(path: Path) -> np.ndarray:
    return np.load(path)


def read_ply(path: Path) -> np.ndarray:
    header, body = re.split(rb"end_header\r?\n", path.read_bytes(), maxsplit=1)
    text = header.decode("latin-1")
    count, *properties = text.split("element vertex")[1].split("element")[0].strip().splitlines()
    fields = [line.split()[1:] for line in properties if line.startswith("property")]  # each a type and a name
    if "format ascii" in text:
        values = np.loadtxt(body.splitlines()[: int(count)], ndmin=2)
        points = dict(zip((name for _, name in fields), values.T))
    else:
        order = ">" if "big_endian" in text else "<"
        layout = [(name, order + np.dtype(PLY_TYPES.get(kind, kind)).str[1:]) for kind, name in fields]
        records = np.frombuffer(body, layout, int(count))
        points = {axis: records[axis] for axis in "xyz"}
    xyz = np.stack([points[axis] for axis in "xyz"], axis=-1)
    # PLY does not say how its points form a picture; other cameras' clouds are kept as one row.
    return xyz.reshape(*(PICO_FLEXX if len(xyz) == np.prod(PICO_FLEXX) else (1, -1)), 3)


def read_timestamps(path: Path) -> np.ndarray:
    """Seconds since the first frame. The unit is the header's, else the one that makes 0.5 to 500 frames a second."""
    sheet = read_sheet(path, TIME_COLUMN)
    column = sheet.find(TIME_COLUMN)
    if column is None:
        if not sheet.rows or not is_number(sheet.rows[0][-1]) or len(sheet.rows[0]) > 2:
            raise MdmError(f"{path}: has no time column. Give it a header such as 'frame,timestamp_us'.")
        column = len(sheet.rows[0]) - 1
    stamps = sheet.numbers(column)
    if (numbering := sheet.find("frames?(number|no|index|id)?|index")) is not None:
        rows = np.argsort(sheet.numbers(numbering, whole=True), kind="stable")
    else:
        rows = np.arange(len(stamps))
    steps = np.diff(stamps[rows], prepend=-np.inf)
    if not (steps > 0).all():
        remedy = "Export the time stamps again, with all their digits."
        raise sheet.fault(rows[np.argmin(steps > 0)], "the time is missing, or not after the one before", remedy)
    if len(stamps) < 2:
        return np.zeros(len(stamps))
    interval = np.median(steps[1:])
    shortest, longest = FRAME_INTERVALS
    plausible = [unit for unit in UNITS.values() if shortest <= interval * unit < longest]
    name = re.sub(r"^.*?(timestamps?|stamp|time|ts|t)(in)?", "", plain(sheet.header[column])) if sheet.header else ""
    stated = [unit for names, unit in UNITS.items() if re.fullmatch(names, name)]
    if not plausible or (stated and stated != plausible):
        cause = f"frames lie {interval:g} {name or 'units'} apart, which is no camera's rate"
        raise MdmError(f"{path}: {cause}. Name the unit in the header: timestamp_s, _ms, _us or _ns.")
    return (stamps[rows] - stamps[rows[0]]) * plausible[0]
