"""DEWESoft files, through the vendor's library. Their fastest channels may be microphones, and the rest are signals."""

import platform
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mdmcorpus.errors import MdmError, extra
from mdmcorpus.formats.audio import BLOCK_SECONDS, SoundInfo
from mdmcorpus.formats.signals import Signal

SLOWEST_SOUND = 8000  # Hz, the telephone's rate; a channel this fast is a microphone
SYNCHRONOUS = 0  # the library's type of an evenly sampled channel


def signals(path: Path) -> Iterator[Signal | str]:
    with _open(path) as file:
        sound = {channel.index for channel in _microphones(file)}
        for channel in file.values():
            if channel.index not in sound:
                yield _signal(channel) or channel.name


def sound_info(path: Path) -> SoundInfo | None:
    with _open(path) as file:
        if not (channels := _microphones(file)):
            return None
        rate = round(channels[0].sample_rate)
        return SoundInfo(rate, len(channels), channels[0].number_of_samples / rate)


def sound_blocks(path: Path, first: int) -> Iterator[np.ndarray]:
    with _open(path) as file:
        channels = _microphones(file)
        size = BLOCK_SECONDS * round(channels[0].sample_rate)
        for start in range(first, channels[0].number_of_samples, size):
            # The library takes a time, and half a sample keeps rounding from picking the one before.
            block = [channel.scaled((start + 0.5) / channel.sample_rate, count=size)[1] for channel in channels]
            yield np.column_stack(block).astype(np.float32)


def _open(path: Path) -> Any:
    try:
        library = extra("dwdatareader", "daq", path)
    except (MdmError, NotImplementedError, OSError) as error:  # the last two where it lacks this system's library
        if platform.system() == "Windows" or (platform.system(), platform.machine()) == ("Linux", "x86_64"):
            raise
        raise MdmError(
            f"{path}: DEWESoft's library runs only on Windows and on x86-64 Linux. Use one of those; or, in DEWESoft, "
            "export the microphones as WAV and the signals as CSV or MDF, and put them in this file's place."
        ) from error
    return library.DWFile(str(path))


def _microphones(file: Any) -> list[Any]:
    """The fastest channels, if they are fast enough for sound."""
    even = [channel for channel in file.values() if channel.channel_type == SYNCHRONOUS and channel.array_size == 1]
    fastest = max((channel.sample_rate for channel in even), default=0)
    return [channel for channel in even if channel.sample_rate == fastest >= SLOWEST_SOUND]


def _signal(channel: Any) -> Signal | None:
    try:
        times, values = channel.scaled()
    except RuntimeError:  # the vendor's library no longer reads CAN channels
        return None
    return Signal(channel.name, channel.unit or None, times, values) if len(times) == len(values) else None
