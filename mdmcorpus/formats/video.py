"""Video files: frame times without decoding, and exact frames by time stamp."""

import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import av
import numpy as np

from mdmcorpus.errors import MdmError, reading

PLANAR_8_BIT = {"yuv420p", "yuvj420p", "yuv422p", "yuvj422p", "yuv444p", "yuvj444p", "nv12", "gray"}
# Cameras write tags that are not UTF-8. PyAV 19 takes those by itself, and no longer has the option.
ANY_METADATA = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
OPEN_VIDEOS = 4
SHORTEST_SEEK = 0.25  # seconds; a nearer frame is reached by decoding on
SEEK_LEADS = (0, 1, 10, 1e5)  # seconds before a frame at which seeking is tried; the last is before any file's start
REMEDY = "Copy it again from the camera. If the camera died while recording, let it repair the file first."


@dataclass(frozen=True)
class VideoIndex:
    """A file's frames, in the order they are shown."""

    pts: np.ndarray  # time stamps, in ticks
    keyframe: np.ndarray
    tick: float  # seconds
    lost: int  # frames that the file lists but no longer holds

    @property
    def times(self) -> np.ndarray:
        """Seconds since the first frame."""
        return (self.pts - self.pts[0]) * self.tick

    @property
    def duration(self) -> float:
        step = np.median(np.diff(self.pts)) if len(self.pts) > 1 else 0
        return float((self.pts[-1] - self.pts[0] + step) * self.tick)


def open_container(path: Path) -> Any:
    return av.open(f"file:{path.absolute()}", **ANY_METADATA)


def only(container: Any, stream: Any) -> Any:
    """Have the demuxer skip the bytes of every other stream."""
    for other in container.streams:
        if other.index != stream.index:
            other.discard = av.stream.Discard.all
    return stream


def index_video(path: Path) -> VideoIndex:
    with reading(path, "a video", REMEDY), open_container(path) as container:
        if not container.streams.video:
            raise MdmError(f"{path}: has no video track. Save it as a sound file, or move it away.")
        stream = only(container, container.streams.video[0])
        entries = np.array(
            [(entry.timestamp, entry.is_keyframe, entry.pos + entry.size, entry.is_discard)
             for entry in stream.index_entries], dtype=np.int64).reshape(-1, 4)  # fmt: skip
        stamps, keyframe, end, discard = entries.T
        whole = end <= path.stat().st_size
        listed = "mp4" in container.format.name and len(entries) >= stream.frames > 0 and not discard.any()
        # The index holds decoding times. With reordered frames they give the display times only at an even rate.
        if listed and (not stream.codec_context.has_b_frames or (whole.all() and len(set(np.diff(stamps))) == 1)):
            pts, keyframe = stamps[whole] - stamps[0] + (stream.start_time or 0), keyframe[whole]
        else:
            packets = [
                (packet.dts if packet.pts is None else packet.pts, packet.is_keyframe)
                for packet in container.demux(stream)
                if packet.size and not packet.is_discard and not packet.is_corrupt
            ]
            pts, keyframe = np.array(sorted(packets), dtype=np.int64).reshape(-1, 2).T
        if not len(pts):
            raise MdmError(f"{path}: holds no frames. {REMEDY}")
        return VideoIndex(pts, keyframe.astype(bool), float(stream.time_base), int((~whole).sum()))


class _Reader:
    """An open video, which goes on from its last frame where that is quicker than a seek."""

    def __init__(self, path: Path, threads: int) -> None:
        self.container = open_container(path)
        self.lock = threading.Lock()
        self._stream = only(self.container, self.container.streams.video[0])
        self._stream.codec_context.thread_count = threads
        self._stream.codec_context.thread_type = "FRAME"
        self._frames: Iterator[Any] = iter(())
        self._frame: Any = None
        self._wanted = 0

    def frame(self, pts: int) -> Any:
        frame = self._frame
        self._frame = None  # if decoding fails, the next call seeks
        if frame is None or pts < self._wanted or _keyframe_between(self._stream, frame.pts, pts):
            self._frames = _frames_from(self.container, self._stream, pts)
            frame = next(self._frames, None)
        while frame is not None and frame.pts < pts:
            frame = next(self._frames, None)
        self._frame = frame
        self._wanted = pts
        return frame if frame is not None and frame.pts == pts and not frame.is_corrupt else None


def decode(path: Path, pts: np.ndarray, threads: int = 1) -> Iterator[Any]:
    """The frames with these ascending time stamps; None for one that is damaged."""
    with reading(path, "a video", REMEDY), (reader := _Reader(path, threads)).container:
        yield from map(reader.frame, map(int, pts))


@cache
def _open_readers(process: int) -> Any:
    """The last few videos stay open. Each process has its own, since a decoder's threads do not survive a fork."""
    return lru_cache(OPEN_VIDEOS)(lambda path, version: _Reader(path, 0))


def picture_at(path: Path, pts: int) -> np.ndarray | None:
    """One frame as RGB, in any order."""
    with reading(path, "a video", REMEDY):
        reader = _open_readers(os.getpid())(path, path.stat().st_mtime_ns)
        with reader.lock:
            return None if (frame := reader.frame(pts)) is None else rgb(frame)


def _keyframe_between(stream: Any, now: int, wanted: int) -> bool:
    """Whether seeking would skip enough frames to be worth it."""
    if (wanted - now) * stream.time_base < SHORTEST_SEEK:
        return False
    entry = stream.index_entries.search_timestamp(wanted)
    return entry < 0 or stream.index_entries[entry].timestamp > now


def _frames_from(container: Any, stream: Any, pts: int) -> Iterator[Any]:
    """Frames from one at or before `pts`. With reordered frames a seek can land late, and is tried earlier."""
    for seconds in SEEK_LEADS:
        container.seek(pts - int(seconds / stream.time_base), stream=stream)
        frames = _undamaged(container, stream)
        first = next(frames, None)
        if first is not None and (first.pts <= pts or seconds == SEEK_LEADS[-1]):
            yield first
            yield from frames
            return


def _undamaged(container: Any, stream: Any) -> Iterator[Any]:
    """Decoded frames. Damage spreads to every frame that builds on it, so it costs all up to the next keyframe."""
    damaged = False
    for packet in container.demux(stream):
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            damaged = True
            continue
        for frame in frames:
            damaged = frame.is_corrupt or (damaged and not frame.key_frame)
            if not damaged:
                yield frame


def quarter_turns(frame: Any) -> int:
    """How often the file's rotation tag turns its pictures anticlockwise."""
    return round(frame.rotation / 90) % 4


def luma(frame: Any) -> np.ndarray:
    """A frame's upright 8-bit brightness, without a copy where the decoder has it."""
    if frame.format.name in PLANAR_8_BIT:
        plane = frame.planes[0]
        image = np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)[: frame.height, : frame.width]
    else:
        image = frame.to_ndarray(format="gray")
    return np.rot90(image, turns) if (turns := quarter_turns(frame)) else image


def fitted_size(frame: Any, longest: int | None) -> tuple[int, int]:
    """A frame's width and height, shrunk to even numbers of which none is over `longest`."""
    if longest is None or (scale := longest / max(frame.width, frame.height)) >= 1:
        return frame.width, frame.height
    return max(2, round(frame.width * scale / 2) * 2), max(2, round(frame.height * scale / 2) * 2)


def rgb(frame: Any, longest: int | None = None) -> np.ndarray:
    width, height = fitted_size(frame, longest)
    image = frame.to_ndarray(width=width, height=height, format="rgb24")
    return np.ascontiguousarray(np.rot90(image, quarter_turns(frame)))
