"""A session's raw sound, reached by device time across its files."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mdmcorpus.errors import MdmError
from mdmcorpus.formats.audio import sound_blocks
from mdmcorpus.store.session import SessionStore


@dataclass(frozen=True)
class SoundFile:
    path: Path
    start: float
    duration: float
    sample_rate: int
    channels: int
    first_channel: int
    recording: int


def sound_files(session: SessionStore, device: str) -> list[SoundFile]:
    """A device's files with sound. A video's chapters follow each other; sound files play side by side."""
    files = session.table("files", where={"device": device})
    return [
        SoundFile(session.raw_file(row.path), row.start, row.duration, int(row.sample_rate), int(row.channels),
                  int(row.first_channel), int(row.recording))
        for row in files[files["channels"] > 0].itertuples()
    ]  # fmt: skip


def read_sound(files: list[SoundFile], start: float, end: float) -> tuple[np.ndarray, int]:
    """(samples, channels) of a span of device time, NaN where nothing was recorded, and their rate."""
    if len(rates := {file.sample_rate for file in files}) > 1:
        raise MdmError(f"{files[0].path.parent}: its files have several sample rates. Give each rate its own folder.")
    [rate] = rates
    first, length = round(start * rate), max(0, round((end - start) * rate))
    samples = np.full((length, max(file.first_channel + file.channels for file in files)), np.nan, np.float32)
    for file in files:
        zero = round(file.start * rate) - first
        position, stop = max(0, zero), min(length, zero + round(file.duration * rate))
        for block in sound_blocks(file.path, position - zero) if position < stop else ():
            block = block[: stop - position]
            samples[position : position + len(block), file.first_channel : file.first_channel + file.channels] = block
            if (position := position + len(block)) >= stop:
                break
    return samples, rate
