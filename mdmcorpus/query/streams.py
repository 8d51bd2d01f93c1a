"""A session's raw pictures, depth and sound, reached by frame or device time across their files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mdmcorpus.errors import unknown
from mdmcorpus.formats import video
from mdmcorpus.formats.depth import DepthFrame, read_depth
from mdmcorpus.formats.image import as_8_bit, read_grey
from mdmcorpus.geometry.trajectory import bracket
from mdmcorpus.store.raw import frame_names
from mdmcorpus.store.session import SessionStore

if TYPE_CHECKING:
    from mdmcorpus.geometry.lens import Lens


@dataclass(frozen=True)
class Clip:
    """Frames of one video file. It holds all that a worker needs to decode them."""

    path: Path
    frames: np.ndarray
    pts: np.ndarray
    times: np.ndarray

    def decode(self, threads: int = 1) -> Iterator[Any]:
        return video.decode(self.path, self.pts, threads)


class Stream:
    """One device's frames."""

    def __init__(self, session: SessionStore, name: str) -> None:
        self.session, self.name = session, name
        self.files = session.table("files", where={"device": name})
        self.index = session.table("frames", ["device_t", "pts", "keyframe"], where={"stream": name})
        self.times = self.index["device_t"].to_numpy()

    def __len__(self) -> int:
        return len(self.times)

    @cached_property
    def period(self) -> float:
        return float(np.median(np.diff(self.times))) if len(self) > 1 else 0.0

    @property
    def end(self) -> float:
        return float(self.times[-1] + self.period)

    def nearest(self, device_times: np.ndarray) -> np.ndarray:
        """The frame nearest to each time; -1 where none is within a frame's length."""
        before, after, _ = bracket(self.times, device_times)
        frames = np.where(self.times[after] - device_times < device_times - self.times[before], after, before)
        return np.where(np.abs(self.times[frames] - device_times) <= self.period, frames, -1)

    def greys(self, frames: Sequence[int] | np.ndarray) -> Iterator[np.ndarray | None]:
        """8-bit pictures of ascending frames; None for one that has no picture."""
        raise NotImplementedError

    def picture(self, frame: int) -> np.ndarray | None:
        return next(self.greys([frame]))


class VideoStream(Stream):
    @cached_property
    def keyframes(self) -> np.ndarray:
        return np.flatnonzero(self.index["keyframe"].to_numpy(bool))

    @cached_property
    def _chapters(self) -> pd.DataFrame:
        return self.files[self.files["kind"] == "video"]

    def clips(self, frames: Sequence[int] | np.ndarray, length: int | None = None) -> list[Clip]:
        """Ascending frames, cut at each file's end and, given a length, at the first keyframe after that many."""
        frames, firsts = np.asarray(frames, dtype=int), self._chapters["first_frame"].to_numpy(int)
        cuts = set(np.searchsorted(frames, firsts))
        if length:
            last = 0
            for position in np.unique(np.searchsorted(frames, self.keyframes)):
                if position in cuts or position - last >= length:
                    cuts.add(last := position)
        pts, paths, clips = self.index["pts"].to_numpy(), {}, []
        for part in np.split(frames, sorted(cuts)):
            if len(part):
                chapter = np.searchsorted(firsts, part[0], side="right") - 1
                if chapter not in paths:
                    paths[chapter] = self.session.raw_file(self._chapters["path"].iloc[chapter])
                clips.append(Clip(paths[chapter], part, pts[part].astype(np.int64), self.times[part]))
        return clips

    def greys(self, frames: Sequence[int] | np.ndarray) -> Iterator[np.ndarray | None]:
        for clip in self.clips(frames):
            yield from (None if frame is None else video.luma(frame) for frame in clip.decode())

    def first_picture(self) -> Any:
        """The first decoded frame, which shows the stream's size and rotation; None if its start is damaged."""
        return next(filter(None, (frame for clip in self.clips(self.keyframes[:8]) for frame in clip.decode())), None)

    def picture(self, frame: int) -> np.ndarray | None:
        [clip] = self.clips([frame])
        return video.picture_at(clip.path, int(clip.pts[0]))


class DepthStream(Stream):
    def __init__(self, session: SessionStore, name: str) -> None:
        super().__init__(session, name)
        self._folders = {}
        for kind, path in zip(self.files["kind"], self.files["path"]):
            if kind in ("depth", "grey"):
                pattern = session.raw_file(path)
                self._folders[kind] = pattern.parent, frame_names(pattern)

    def _file(self, kind: str, frame: int) -> Path:
        folder, names = self._folders[kind]
        return folder / names[frame]

    def depth(self, frame: int) -> DepthFrame:
        return read_depth(self._file("depth", frame))

    @cached_property
    def _lens(self) -> "Lens":
        return self.session.rig.lens(self.name, self.depth(0).z.shape)

    def xyz(self, frame: int) -> np.ndarray:
        """(rows, columns, 3) points in the camera's frame, NaN where there is no return."""
        depth = self.depth(frame)
        return self._lens.points(depth.z) if depth.xyz is None else depth.xyz

    def greys(self, frames: Sequence[int] | np.ndarray) -> Iterator[np.ndarray | None]:
        for frame in frames:
            if "grey" in self._folders:
                yield read_grey(self._file("grey", frame))
            else:
                grey = self.depth(frame).grey
                yield None if grey is None else as_8_bit(grey)


def open_stream(session: SessionStore, name: str) -> Stream:
    if name not in session.devices("video", "depth"):
        raise unknown(f"camera in {session.name} named", name, session.devices("video", "depth"))
    return (VideoStream if name in session.devices("video") else DepthStream)(session, name)
