"""Pointing at raw files: cheap fingerprints, and the order of a folder's frames."""

import hashlib
import os
import re
from pathlib import Path

SAMPLE_BYTES = 2**16
WHOLE_BYTES = 2**24
NUMBER = re.compile(r"[0-9](?:.*[0-9])?")


def natural(name: str) -> list[object]:
    """A sort key under which `2.ply` comes before `10.ply`, in any letter case."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", name.casefold()))]


def frame_pattern(name: str) -> str:
    """The name that a numbered file shares with the other frames of its sequence, such as `depth_*.png`."""
    return NUMBER.sub("*", name.lower(), count=1)


def frame_names(pattern: Path) -> list[str]:
    """The files of a sequence, in order."""
    head, tail = pattern.name.split("*")
    own = re.compile(f"{re.escape(head)}{NUMBER.pattern}{re.escape(tail)}", re.IGNORECASE).fullmatch
    names = list(filter(own, os.listdir(pattern.parent)))  # noqa: PTH208 (much faster for 100,000 frames)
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
        samples = [fingerprint(path.parent / name) for name in names[:: len(names) // 16 + 1] + names[-1:]]
        summary.update(os.fsencode("/".join(names + samples)))
    else:
        size = path.stat().st_size
        with path.open("rb") as file:
            summary.update(b"%d" % size)
            for part in range(1 if size <= WHOLE_BYTES else 17):
                file.seek(max(0, size - SAMPLE_BYTES) * part // 16)
                summary.update(file.read(WHOLE_BYTES if size <= WHOLE_BYTES else SAMPLE_BYTES))
    return summary.hexdigest()[:20]
