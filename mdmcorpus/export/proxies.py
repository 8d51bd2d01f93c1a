"""Small videos on the session's clock: a camera's chapters and restarts in one file, without its drift."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from functools import partial
from pathlib import Path

import av
import numpy as np

from mdmcorpus.errors import MdmError
from mdmcorpus.export.elan_time import face_camera
from mdmcorpus.export.owned import mark_of
from mdmcorpus.export.video import SOUND_RATE, writing_video
from mdmcorpus.formats.video import fitted_size, quarter_turns, rgb
from mdmcorpus.graph import sources
from mdmcorpus.progress import progress
from mdmcorpus.query.session import SessionView
from mdmcorpus.query.sound import SoundFile, read_sound, sound_files
from mdmcorpus.query.streams import VideoStream
from mdmcorpus.store.clocks import Clock
from mdmcorpus.store.durable import digest

LONGEST_SIDE = 960  # pixels
FRAMES_A_SOUND_BLOCK = 300  # that are written between two pieces of sound
SOUND_OVERRUN = 0.01  # seconds that are read past a block, so that its last sample can be interpolated
SUFFIX = ".aligned.mp4"


def write_proxies(session: SessionView, devices: Sequence[str], zero: float, out: Path, pool: Executor) -> list[Path]:
    """A file for each camera, the face's first. Its time 0 is the session time `zero`."""
    devices = sorted(devices, key=lambda device: device != face_camera(session))
    return list(pool.map(partial(_write_proxy, session, zero, out), devices))


def _write_proxy(session: SessionView, zero: float, out: Path, device: str) -> Path:
    """A proxy that was made from the same footage and clock is kept."""
    path = out / f"{session.name}.{device}{SUFFIX}"
    clock = session.clock(device)
    mark = digest([sources.footage.digest(session, device), clock.stretches, zero])
    if mark_of(path) == mark:
        return path

    stream = VideoStream(session, device)
    sounds = sound_files(session, device)
    period = stream.period or 1
    duration = np.nanmax(clock.to_session(stream.times)) - zero
    times = zero + np.arange(max(1, duration / period + 0.5)) * period  # of the proxy's frames, on the session's clock
    first_picture = stream.first_picture()
    if first_picture is None:
        raise MdmError(f"{session.name}: the video of {device!r} cannot be decoded. Copy it again from the camera.")
    black = np.zeros_like(rgb(first_picture, LONGEST_SIDE))
    height, width = black.shape[:2]

    with writing_video(path, period, (width, height), sound=bool(sounds), threads=1, mark=mark) as video:
        frames = _small_frames(stream, stream.nearest(clock.to_device(times)))
        for number, frame in enumerate(progress(frames, path.name, len(times))):
            video.add(number, frame or av.VideoFrame.from_ndarray(black, "rgb24"))
            if sounds and number % FRAMES_A_SOUND_BLOCK == 0:
                block_end = min(number + FRAMES_A_SOUND_BLOCK, len(times))
                samples = np.arange(round(number * period * SOUND_RATE), round(block_end * period * SOUND_RATE))
                video.add_sound(_sound_at(sounds, clock, zero + samples / SOUND_RATE))
    return path


def _small_frames(stream: VideoStream, numbers: np.ndarray) -> Iterator[av.VideoFrame | None]:
    """Small upright frames by number, where numbers may repeat. None for -1, when the camera was not recording."""
    clips = stream.clips(np.unique(numbers[numbers >= 0]))
    decoded = (pair for clip in clips for pair in zip(clip.frames, clip.decode()))
    scaler = av.video.reformatter.VideoReformatter()
    decoded_number, frame = -1, None
    for number in numbers:
        while decoded_number < number:
            decoded_number, frame = next(decoded)
        if number < 0 or frame is None:
            yield None
        elif quarter_turns(frame):
            yield av.VideoFrame.from_ndarray(rgb(frame, LONGEST_SIDE), "rgb24")
        else:
            yield scaler.reformat(frame, *fitted_size(frame, LONGEST_SIDE), "yuv420p")


def _sound_at(files: list[SoundFile], clock: Clock, times: np.ndarray) -> np.ndarray:
    """A device's first channel at session times; silence where it was not recording."""
    device_times = clock.to_device(times)
    if np.isnan(device_times).all():
        return np.zeros(len(times))
    start = np.floor(np.nanmin(device_times))
    samples, rate = read_sound(files, start, np.nanmax(device_times) + SOUND_OVERRUN)
    return np.nan_to_num(np.interp((device_times - start) * rate, np.arange(len(samples)), samples[:, 0]))
