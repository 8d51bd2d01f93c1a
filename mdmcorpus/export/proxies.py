"""Small videos on the session's clock: a camera's chapters and restarts in one file, without its drift."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from functools import partial
from pathlib import Path
from typing import Any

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

LONGEST_SIDE = 960
BLOCK = 300  # frames that are written between two pieces of sound
SUFFIX = ".aligned.mp4"


def write_proxies(session: SessionView, devices: Sequence[str], zero: float, out: Path, pool: Executor) -> list[Path]:
    """A file for each camera, the face's first. Its time 0 is the session time `zero`."""
    devices = sorted(devices, key=lambda device: device != face_camera(session))
    return list(pool.map(partial(_write, session, zero, out), devices))


def _write(session: SessionView, zero: float, out: Path, device: str) -> Path:
    path, clock = out / f"{session.name}.{device}{SUFFIX}", session.clock(device)
    if mark_of(path) == (mark := digest([sources.footage.digest(session, device), clock.stretches, zero])):
        return path
    stream, sounds = VideoStream(session, device), sound_files(session, device)
    period = stream.period or 1
    times = zero + np.arange(max(1, (np.nanmax(clock.to_session(stream.times)) - zero) / period + 0.5)) * period
    if (picture := stream.first_picture()) is None:
        raise MdmError(f"{session.name}: the video of {device!r} cannot be decoded. Copy it again from the camera.")
    blank = np.zeros_like(rgb(picture, LONGEST_SIDE))
    with writing_video(path, period, blank.shape[1::-1], bool(sounds), 1, mark) as video:
        frames = _shown(stream, stream.nearest(clock.to_device(times)))
        for number, frame in enumerate(progress(frames, path.name, len(times))):
            video.add(number, frame or av.VideoFrame.from_ndarray(blank, "rgb24"))
            if sounds and not number % BLOCK:
                first, last = (round(own * period * SOUND_RATE) for own in (number, min(number + BLOCK, len(times))))
                video.add_sound(_heard(sounds, clock, zero + np.arange(first, last) / SOUND_RATE))
    return path


def _shown(stream: VideoStream, wanted: np.ndarray) -> Iterator[Any]:
    """Small upright frames by number, where numbers may repeat. None for -1, when the camera was not recording."""
    decoded = (
        pair for clip in stream.clips(np.unique(wanted[wanted >= 0])) for pair in zip(clip.frames, clip.decode())
    )
    number, frame, scaler = -1, None, av.video.reformatter.VideoReformatter()
    for own in wanted:
        while number < own:
            number, frame = next(decoded)
        if own < 0 or frame is None:
            yield None
        elif quarter_turns(frame):
            yield av.VideoFrame.from_ndarray(rgb(frame, LONGEST_SIDE), "rgb24")
        else:
            yield scaler.reformat(frame, *fitted_size(frame, LONGEST_SIDE), "yuv420p")


def _heard(files: list[SoundFile], clock: Clock, times: np.ndarray) -> np.ndarray:
    at = clock.to_device(times)
    if np.isnan(at).all():
        return np.zeros(len(times))
    start = np.floor(np.nanmin(at))
    samples, rate = read_sound(files, start, np.nanmax(at) + 0.01)
    return np.nan_to_num(np.interp((at - start) * rate, np.arange(len(samples)), samples[:, 0]))
