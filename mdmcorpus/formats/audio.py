"""Sound, from sound files and from the audio tracks of videos, on the file's own time line."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
import numpy as np
import soundfile

from mdmcorpus.errors import reading
from mdmcorpus.formats import catalog, video

BLOCK_SECONDS = 5
LEAD_SECONDS = 0.5  # decoding starts this early, since a codec needs the packets before a sample
JITTER_SECONDS = 0.0011  # some containers round packet times to a millisecond


@dataclass(frozen=True)
class SoundInfo:
    sample_rate: int
    channels: int
    duration: float


def probe_sound(path: Path) -> SoundInfo | None:
    """What a file's sound is like, or None if it has none."""
    with reading(path, "sound"):
        return catalog.read(catalog.SOUND_INFO, path)


def sound_blocks(path: Path, first: int = 0) -> Iterator[np.ndarray]:
    """Gapless float32 (samples, channels) blocks from sample `first` on. A video's sample 0 is at its first frame."""
    with reading(path, "sound"):
        yield from catalog.read(catalog.SOUND_BLOCKS, path, first)


def file_info(path: Path) -> SoundInfo:
    info = soundfile.info(path)
    return SoundInfo(info.samplerate, info.channels, info.duration)


def file_blocks(path: Path, first: int) -> Iterator[np.ndarray]:
    with soundfile.SoundFile(path) as file:
        file.seek(min(first, file.frames))
        yield from file.blocks(BLOCK_SECONDS * file.samplerate, dtype="float32", always_2d=True)


def track_info(path: Path) -> SoundInfo | None:
    with video.open_container(path) as container:
        if not container.streams.audio:
            return None
        stream = container.streams.audio[0]
        seconds = stream.duration * stream.time_base if stream.duration else container.duration / av.time_base
        return SoundInfo(stream.codec_context.rate, stream.codec_context.channels, float(seconds))


def track_blocks(path: Path, first: int) -> Iterator[np.ndarray]:
    with video.open_container(path) as container:
        yield from _placed_blocks(container, first)


def _placed_blocks(container: Any, first: int) -> Iterator[np.ndarray]:
    """Packets go where their times say: a hole becomes silence, and an overlap is dropped."""
    picture = container.streams.video[0]
    zero = float((picture.start_time or 0) * picture.time_base)
    stream = video.only(container, container.streams.audio[0])
    rate = stream.codec_context.rate
    tick = float(stream.time_base)
    if first > rate:
        container.seek(int((zero + first / rate - LEAD_SECONDS) / tick), stream=stream)
    to_float = av.AudioResampler(format="fltp")
    parts: list[np.ndarray] = []
    start = position = first
    for packet in container.demux(stream):
        try:
            frames = [converted for frame in packet.decode() for converted in to_float.resample(frame)]
        except av.InvalidDataError:
            continue
        for frame in frames:
            samples = frame.to_ndarray()
            late = round((frame.pts * tick - zero) * rate) - position
            if abs(late) > JITTER_SECONDS * rate or position == first:
                samples = np.pad(samples, ((0, 0), (late, 0))) if late > 0 else samples[:, -late:]
            parts.append(samples)
            position += samples.shape[1]
        if position - start >= BLOCK_SECONDS * rate:
            yield np.concatenate(parts, axis=1).T
            parts = []
            start = position
    if parts:
        yield np.concatenate(parts, axis=1).T
