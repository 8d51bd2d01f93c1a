"""What a raw file is: by its name and, where a name says too little, by its first lines."""

import mmap
import re
from pathlib import Path

from mdmcorpus.errors import MdmError, reading
from mdmcorpus.formats.signals import TIME_COLUMN
from mdmcorpus.formats.table import plain, read_sheet

TEXT_TABLES = (".csv", ".tsv", ".txt")
BY_NAME = {
    "video": r".*\.(mp4|mov|m4v|mkv|avi)",
    "sound": r".*\.(wav|flac|aiff?|ogg|w64|rf64|mp3)",
    "can": r".*\.(asc|trc|log\.gz|asc\.gz|trc\.gz|blf)",
    "dbc": r".*\.dbc",
    "signals": r".*\.(d7d|dxd|mdf)",
    "elan": r".*\.eaf",
    "frames": r"[^0-9]*\*[^0-9]*\.(png|ply|npy)",
    "pixels": r"road[ _-]?targets\.(csv|tsv|txt)",
    "timestamps": r"(.*[ _-])?(times|time[ _-]?stamps?)\.(csv|tsv|txt)",
    "rrf": r".*\.rrf",
    "dmd": r".*\.dmd",
}
EXPORT_FIRST = {
    "rrf": "holds raw phases, which only pmd's Royale SDK turns into depth. Export it there as PLY, NumPy or 16-bit "
    "PNG frames, and put those and a timestamps.csv in a folder beside it or in its place.",
    "dmd": "is OXYGEN's own format, which only the vendor's software reads. In OXYGEN, export the microphones as WAV "
    "and the signals as CSV or MDF4, and put them in one folder with it or in its place.",
}


def kind_of(path: Path) -> str | None:
    name = path.name.lower()
    if kind := next((kind for kind, pattern in BY_NAME.items() if re.fullmatch(pattern, name, re.DOTALL)), None):
        return kind
    if name.endswith(".mf4"):
        with (
            reading(path, "an MDF file"),
            path.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
        ):
            return "can" if data.find(b"CAN_DataFrame") >= 0 else "signals"
    if name.endswith(".log"):
        with path.open("rb") as file:
            return "can" if re.match(rb"\s*\(\d+\.\d+\)", file.read(200)) else None
    return _kind_of_table(path) if name.endswith(TEXT_TABLES) else None


def _kind_of_table(path: Path) -> str | None:
    from mdmcorpus.formats.elan_text import is_annotation

    try:
        rows = read_sheet(path, peek=True).rows[:40]
    except MdmError:
        return None
    for names in ({plain(cell) for cell in row} for row in rows):
        if {"timestamp", "id", "len"} <= names:
            return "can"
        if any(re.fullmatch(TIME_COLUMN, name) for name in names) and len(names) > 1:
            return "signals"
    return "elan" if sum(map(is_annotation, rows)) > len(rows) / 2 else None
