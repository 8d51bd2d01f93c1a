"""Pointing at raw files: cheap fingerprints, and the order of a folder's frames."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal

from mdmcorpus.errors import MdmError, quoted

WHOLE_BYTES = 2**24  # a larger file is fingerprinted by samples, so that an hour of video takes milliseconds
SAMPLE_BYTES = 2**16
GAPS = 16  # between the samples, which include both ends
NUMBER = re.compile(r"[0-9](?:.*[0-9])?")


def device_name(name: str) -> str:
    """The device that a folder or a file's stem stands for."""
    return unicodedata.normalize("NFC", name).lower()


def natural(name: str) -> list[object]:
    """A sort key under which `2.ply` comes before `10.ply`, in any letter case."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", name.casefold()))]


def frame_pattern(name: str) -> str:
    """The name that a numbered file shares with the other frames of its sequence, such as `depth_*.png`."""
    return NUMBER.sub("*", name.lower(), count=1)


def frame_names(pattern: Path) -> list[str]:
    """The files of a sequence, in order."""
    head, tail = pattern.name.split("*")
    is_frame = re.compile(f"{re.escape(head)}{NUMBER.pattern}{re.escape(tail)}", re.IGNORECASE).fullmatch
    names = list(filter(is_frame, os.listdir(pattern.parent)))  # noqa: PTH208 (much faster for 100,000 frames)
    numbers = [name[len(head) : len(name) - len(tail)] for name in names]
    if all(map(str.isdecimal, numbers)):  # the usual case, and ten times as quick
        return [name for _, name in sorted(zip(map(int, numbers), names))]
    return sorted(names, key=natural)


def is_sequence(path: Path) -> bool:
    return "*" in path.name and not os.path.lexists(path)


def stamp(path: Path) -> list[int] | None:
    """What the file system knows of a file or a folder of frames; None if it is gone."""
    try:
        status = (path.parent if is_sequence(path) else path).stat()
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns]


def fingerprint(path: Path) -> str:
    """A digest that survives copying: of all of a small file, else of its size and of samples of it."""
    summary = hashlib.sha256()
    if is_sequence(path):
        names = frame_names(path)
        samples = [fingerprint(path.parent / name) for name in names[:: len(names) // GAPS + 1] + names[-1:]]
        summary.update(os.fsencode("/".join(names + samples)))
    else:
        size = path.stat().st_size
        with path.open("rb") as file:
            summary.update(b"%d" % size)
            for part in range(1 if size <= WHOLE_BYTES else GAPS + 1):
                file.seek(max(0, size - SAMPLE_BYTES) * part // GAPS)
                summary.update(file.read(WHOLE_BYTES if size <= WHOLE_BYTES else SAMPLE_BYTES))
    return summary.hexdigest()[:20]


@lru_cache(1024)
def _fingerprint_at(path: Path, version: tuple[int, ...]) -> str:
    return fingerprint(path)


@dataclass(frozen=True)
class RawFolder:
    """The folder that a session was ingested from, and what its files were like then."""

    path: Path
    files: Mapping[str, tuple[list[int] | None, str]]  # the `stamp` and `fingerprint` of each

    @property
    def ingest_command(self) -> str:
        return f"mdm ingest {quoted(self.path)}"

    @property
    def fingerprints(self) -> dict[str, str]:
        return {name: fingerprint for name, (_, fingerprint) in self.files.items()}

    def watched(self) -> list[str]:
        """The paths whose versions show any change. A sequence of frames is watched by its folder."""
        paths = [f"{self.path}/{name}" for name in self.files]
        return paths + [path.rpartition("/")[0] for path in paths if "*" in path]

    def changes(self) -> dict[str, Literal["missing", "changed"]]:
        return {name: change for name in self.files if (change := self._change(name))}

    def file(self, name: str) -> Path:
        """A raw file, checked to be the one that was ingested."""
        change = self._change(name)
        if change == "missing":
            raise MdmError(
                f"{self.path / name}: is missing. If the raw data moved, run `mdm ingest` on its new folder."
            )
        if change == "changed":
            raise MdmError(f"{self.path / name}: has changed. Run: {self.ingest_command}")
        return self.path / name

    def _change(self, name: str) -> Literal["missing", "changed"] | None:
        stamp_then, fingerprint_then = self.files[name]
        stamp_now = stamp(self.path / name)
        if stamp_now is None:
            return "missing"
        if stamp_now == stamp_then or _fingerprint_at(self.path / name, tuple(stamp_now)) == fingerprint_then:
            return None
        return "changed"
