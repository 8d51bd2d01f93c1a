"""A session's raw sound, reached by time across its files."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mdmcorpus.errors import MdmError
from mdmcorpus.formats.audio import sound_blocks
from mdmcorpus.graph import sources
from mdmcorpus.graph.source import Reader

# A span that is longer or shorter on a device's clock than this allows has a break in it.
LARGEST_STEP = 0.01  # seconds
LARGEST_DRIFT = 1e-3  # several times that of any recorder


@dataclass(frozen=True)
class SoundFile:
    path: Path
    start: float  # device time
    duration: float
    sample_rate: int
    channels: int
    first_channel: int
    recording: int


def sound_files(session: Reader, device: str) -> list[SoundFile]:
    """A device's files with sound. A video's chapters follow each other; sound files play side by side."""
    rows, raw = session.get(sources.sound, device)
    counts = ("sample_rate", "channels", "first_channel", "recording")
    return [
        SoundFile(raw.file(row["path"]), row["start"], row["duration"], *(int(row[name]) for name in counts))
        for row in rows.to_dict("records")
    ]


def sound_between(session: Reader, device: str, start: float, end: float) -> tuple[np.ndarray, int]:
    """`read_sound` for a span of session time."""
    first, last = session.get(sources.clock, device).to_device(np.array([start, end], dtype=float))
    if not abs((last - first) - (end - start)) < LARGEST_STEP + LARGEST_DRIFT * (end - start):
        raise MdmError(f"{session.name}: {device!r} has no unbroken clock from {start} to {end} s. See its clocks.")
    return read_sound(sound_files(session, device), first, last)


def read_sound(files: list[SoundFile], start: float, end: float) -> tuple[np.ndarray, int]:
    """(samples, channels) of a span of device time, NaN where nothing was recorded, and their rate."""
    if len(rates := {file.sample_rate for file in files}) > 1:
        raise MdmError(f"{files[0].path.parent}: its files have several sample rates. Give each rate its own folder.")
    [rate] = rates
    length = max(0, round((end - start) * rate))
    samples = np.full((length, max(file.first_channel + file.channels for file in files)), np.nan, np.float32)
    for file in files:
        file_start = round(file.start * rate) - round(start * rate)  # as a row of `samples`
        position = max(0, file_start)
        stop = min(length, file_start + round(file.duration * rate))
        if position >= stop:
            continue
        for block in sound_blocks(file.path, position - file_start):
            block = block[: stop - position]
            samples[position : position + len(block), file.first_channel : file.first_channel + file.channels] = block
            position += len(block)
            if position >= stop:
                break
    return samples, rate
