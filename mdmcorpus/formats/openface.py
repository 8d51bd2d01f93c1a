"""OpenFace 2's CSV."""

from pathlib import Path

import pandas as pd

from mdmcorpus.errors import MdmError, reading
from mdmcorpus.formats.named_table import read_named
from mdmcorpus.formats.table import PEEK_BYTES, plain, read_text
from mdmcorpus.geometry.pose import CAMERA_FROM_FACING, Rotation

ANGLES = ["pose_Rx", "pose_Ry", "pose_Rz"]
COLUMNS = ["frame", "success", *ANGLES]


def is_openface(path: Path) -> bool:
    return path.suffix.lower() != ".parquet" and path.is_file() and "poserx" in plain(read_text(path, PEEK_BYTES))


def read_openface(path: Path) -> tuple[pd.Series, Rotation]:
    """The 0-based frames in which it succeeded, and their `camera_from_head`. Its zero faces the camera."""
    with reading(path, "OpenFace's CSV"):
        header = read_text(path, PEEK_BYTES).partition("\n")[0]
        if header.startswith("frame,") and set(COLUMNS) <= {name.strip() for name in header.split(",")}:
            # As OpenFace writes it, with hundreds of columns, it is too large for the reader of typed tables.
            rows = pd.read_csv(path, usecols=lambda name: name.strip() in COLUMNS, skipinitialspace=True, dtype=float)
            rows = rows.rename(columns=str.strip)
        else:
            rows = read_named(path, COLUMNS, whole=["frame"])
    if (rows["frame"] < 1).any():
        raise MdmError(f"{path}: has a frame below 1, and OpenFace counts from 1. Use the file as it was written.")
    rows = rows[rows["success"] == 1].dropna(subset=COLUMNS)
    return rows["frame"] - 1, Rotation.from_euler("XYZ", rows[ANGLES].to_numpy(float, copy=True)) * CAMERA_FROM_FACING
