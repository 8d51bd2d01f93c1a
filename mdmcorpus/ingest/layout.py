"""What is in a raw session folder, and which device each file belongs to."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from mdmcorpus.errors import MdmError
from mdmcorpus.formats.catalog import FORMATS, TEXT_TABLES, recognise, suffixes_of
from mdmcorpus.store.raw import device_name, fingerprint, frame_pattern, natural, stamp

MAX_DEPTH = 8
RECORDED = ("video", "sound", "can", "signals", "frames")
EXPORT_FIRST: dict[str, str] = {entry.kind: entry.export_first for entry in FORMATS if entry.export_first}
NUMBERED = (*suffixes_of("frames"), ".jpg")  # numbered photos are not used, but are reported as one sequence
CLUTTER = re.compile(
    r"[.~$].*|.*\.(lrv|thm|pfsx|bak|sav)|.*\.eaf\.\d+|thumbs\.db|desktop\.ini|__macosx|system volume information"
    r"|get_started_with_gopro\.url|misc",
)
GOPRO = re.compile(r"(?:G[HXP](?P<chapter>\d\d)|GOPR)(?P<recording>\d{4})", re.IGNORECASE)


class RawFile(NamedTuple):
    """A file, or a sequence of numbered frames such as `depth/*.png`."""

    path: str  # relative to the session folder
    kind: str
    device: str | None


@dataclass
class Layout:
    root: Path
    files: list[RawFile] = field(default_factory=list)
    unused: list[str] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)  # on files that must be exported first
    stamps: dict[str, list[int] | None] = field(default_factory=dict)  # of every folder and file that was looked at

    def of(self, kind: str, device: str | None = None) -> list[RawFile]:
        return [file for file in self.files if file.kind == kind and device in (None, file.device)]

    def fingerprints(self) -> dict[str, str]:
        return {file.path: fingerprint(self.root / file.path) for file in self.files}


def scan(root: Path) -> Layout:
    layout = Layout(root, stamps={"../lab.toml": stamp(root.parent / "lab.toml")})
    if (root.parent / "lab.toml").is_file():
        layout.files.append(RawFile("../lab.toml", "settings", None))
    first_chapters: dict[str, str] = {}
    for parts in _walk(root, layout.stamps):
        layout.stamps[path := "/".join(parts)] = stamp(root.joinpath(*parts))
        file_format = recognise(root.joinpath(*parts))
        kind = file_format.kind if file_format else None
        if kind and re.search("[\ud800-\udfff]", path):
            raise MdmError(f"{root}: the name {path!r} is not text in this system's encoding. Rename it.")
        device = parts[0] if len(parts) > 1 else Path(parts[0].lower().removesuffix(".gz")).stem
        if len(parts) == 1 and (chapter := GOPRO.fullmatch(device)):
            device = first_chapters.setdefault(chapter["recording"], device)
        elif len(parts) == 1 and kind in ("frames", "timestamps"):
            device = "depth"
        if path.lower() == "session.toml":
            layout.files.append(RawFile(path, "settings", None))
        elif kind:
            layout.files.append(RawFile(path, kind, None if kind in ("elan", "pixels") else device_name(device)))
        else:
            layout.unused.append(path)
    roles = [(file, _role(file, layout)) for file in layout.files]
    layout.files = [file._replace(kind=kind) for file, kind in roles if kind]
    layout.unused += [file.path for file, kind in roles if not kind]
    layout.advice = [
        f"{root / file.path}: {EXPORT_FIRST[file.kind]}" for file in layout.files if file.kind in EXPORT_FIRST
    ]
    if not any(file.kind in (*RECORDED, "elan") for file in layout.files):
        nothing = f"{root}: holds no video, sound, depth frames, CAN log or ELAN file. Name a session's folder."
        raise MdmError(layout.advice[0] if layout.advice else nothing)
    return layout


def _role(file: RawFile, layout: Layout) -> str | None:
    """A file's kind, given what lies beside it; None if it is not to be used."""
    beside = {other.kind for other in layout.files if other.device == file.device and other != file}
    name = file.path.lower()
    if file.kind in EXPORT_FIRST and beside & set(RECORDED):
        return None  # it has been exported
    if file.kind == "elan" and name.endswith(TEXT_TABLES):
        original = f"{name.rpartition('.')[0].removesuffix('.eaf')}.eaf"
        return None if any(other.path.lower() == original for other in layout.files) else "elan"
    if file.kind == "signals" and name.endswith(TEXT_TABLES):
        if "frames" in beside:
            return None if "timestamps" in beside else "timestamps"
        loose = "/" not in name and any(other.kind in RECORDED for other in layout.files if other != file)
        return None if loose or "video" in beside else "signals"  # a loose table or a camera's own is no logger's
    return file.kind


def _walk(folder: Path, stamps: dict[str, list[int] | None], parts: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    if len(parts) > MAX_DEPTH:
        raise MdmError(f"{folder}: is over {MAX_DEPTH} folders deep, or links to itself. Name a session's folder.")
    stamps["/".join(parts)] = stamp(folder)
    names = []
    sequences = set()
    for entry in os.scandir(folder):
        if not CLUTTER.fullmatch(name := entry.name.lower()):
            if name.endswith(NUMBERED) and "*" in (pattern := frame_pattern(name)):
                sequences.add(pattern)
            else:
                names.append(entry.name)
    yield from ((*parts, pattern) for pattern in sorted(sequences))
    for name in sorted(names, key=natural):
        yield from _walk(folder / name, stamps, (*parts, name)) if (folder / name).is_dir() else [(*parts, name)]


def recordings(layout: Layout, device: str) -> tuple[list[list[RawFile]], list[str]]:
    """A camera's videos as unbroken recordings, each a list of chapters; and the chapters that are missing."""
    videos = layout.of("video", device)
    cameras = {re.sub(r"G[HXP]\d|GOPR|\d{3}GOPRO|[\d\W_]", "", file.path.rsplit(".")[0].upper()) for file in videos}
    if len(cameras) > 1:
        raise MdmError(
            f"{(layout.root / videos[0].path).parent}: holds videos that are not one camera's ({videos[0].path} to "
            f"{videos[-1].path}). Give each camera its own folder. For a folder of sessions, name each: RAW/*"
        )
    chapters: dict[str, dict[int, RawFile]] = defaultdict(dict)
    for file in videos:
        key, number = _chapter(file.path)
        if chapters[key].setdefault(number, file) != file:
            raise MdmError(f"{layout.root / file.path}: repeats {chapters[key][number].path}. Move one of them away.")
    found: list[list[RawFile]] = []
    missing = []
    for key in sorted(chapters, key=natural):
        for number, file in sorted(chapters[key].items()):
            if number - 1 in chapters[key]:
                found[-1].append(file)
            else:
                found.append([file])
                if number > 1:
                    missing.append(f"the chapter before {file.path}")
    return found, missing


def _chapter(path: str) -> tuple[str, int]:
    """A video's recording, and its chapter's number from 1. Any but a GoPro's is a recording by itself."""
    stem = Path(path).stem.upper()
    if not (name := GOPRO.fullmatch(stem)):
        return path, 1
    number = int(name["chapter"] or 0)
    counts_from_0 = stem.startswith(("GO", "GP"))  # older cameras write GOPR0041, then GP010041
    return name["recording"], number + 1 if counts_from_0 else number
