"""A session's raw pictures and depth, reached by frame or device time across their files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mdmcorpus.formats import video
from mdmcorpus.formats.depth import DepthFrame, read_depth
from mdmcorpus.formats.image import as_8_bit, read_grey
from mdmcorpus.geometry.trajectory import bracket
from mdmcorpus.graph import sources
from mdmcorpus.graph.source import Reader
from mdmcorpus.store.raw import frame_names

if TYPE_CHECKING:
    from mdmcorpus.geometry.lens import Lens

Frames = Sequence[int] | np.ndarray
FIRST_KEYFRAMES = 8  # that are tried before a video's start counts as damaged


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
    """One camera's frames. `times` are on its own clock."""

    def __init__(self, session: Reader, name: str) -> None:
        self.name = name
        self._session = session
        self._footage = session.get(sources.footage, name)
        self.times: np.ndarray = self._footage.frames["device_t"].to_numpy()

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

    def greys(self, frames: Frames) -> Iterator[np.ndarray | None]:
        """8-bit pictures of ascending frames; None for one that has no picture."""
        raise NotImplementedError

    def picture(self, frame: int) -> np.ndarray | None:
        return next(self.greys([frame]))

    @property
    def lens(self) -> "Lens | None":
        """The rig's lens, at the size and rotation that the camera recorded in. None if no frame can be decoded."""
        raise NotImplementedError


class VideoStream(Stream):
    @cached_property
    def keyframes(self) -> np.ndarray:
        return np.flatnonzero(self._footage.frames["keyframe"].to_numpy(bool))

    def clips(self, frames: Frames, length: int | None = None) -> list[Clip]:
        """Ascending frames, cut at each file's end and, given a length, at the first keyframe after that many."""
        frames = np.asarray(frames, dtype=int)
        chapters = self._footage.files[self._footage.files["kind"] == "video"]
        first_frames = chapters["first_frame"].to_numpy(int)
        cuts = set(np.searchsorted(frames, first_frames))
        if length:
            last_cut = 0
            for position in np.unique(np.searchsorted(frames, self.keyframes)):
                if position in cuts or position - last_cut >= length:
                    cuts.add(position)
                    last_cut = position
        pts = self._footage.frames["pts"].to_numpy()
        paths: dict[int, Path] = {}
        clips = []
        for part in filter(len, np.split(frames, sorted(cuts))):
            chapter = int(np.searchsorted(first_frames, part[0], side="right")) - 1
            if chapter not in paths:
                paths[chapter] = self._footage.raw.file(chapters["path"].iloc[chapter])
            clips.append(Clip(paths[chapter], part, pts[part].astype(np.int64), self.times[part]))
        return clips

    def greys(self, frames: Frames) -> Iterator[np.ndarray | None]:
        for clip in self.clips(frames):
            yield from (None if frame is None else video.luma(frame) for frame in clip.decode())

    def first_picture(self) -> Any:
        """The first decoded frame, which shows the stream's size and rotation; None if its start is damaged."""
        frames = (frame for clip in self.clips(self.keyframes[:FIRST_KEYFRAMES]) for frame in clip.decode())
        return next(filter(None, frames), None)

    def picture(self, frame: int) -> np.ndarray | None:
        [clip] = self.clips([frame])
        return video.picture_at(clip.path, int(clip.pts[0]))

    @cached_property
    def lens(self) -> "Lens | None":
        from mdmcorpus.query.lenses import camera_lens

        frame = self.first_picture()
        if frame is None:
            return None
        return camera_lens(self._session, self.name, video.luma(frame).shape, video.quarter_turns(frame))


class DepthStream(Stream):
    def __init__(self, session: Reader, name: str) -> None:
        super().__init__(session, name)
        self._sequences: dict[str, tuple[Path, list[str]]] = {}  # the folder and files of `depth`, and of `grey`
        for kind, path in zip(self._footage.files["kind"], self._footage.files["path"]):
            pattern = self._footage.raw.file(path)
            self._sequences[kind] = pattern.parent, frame_names(pattern)

    def _file(self, kind: str, frame: int) -> Path:
        folder, names = self._sequences[kind]
        return folder / names[frame]

    def depth(self, frame: int) -> DepthFrame:
        return read_depth(self._file("depth", frame))

    @cached_property
    def lens(self) -> "Lens":
        from mdmcorpus.query.lenses import camera_lens

        return camera_lens(self._session, self.name, self.depth(0).z.shape)

    def xyz(self, frame: int) -> np.ndarray:
        """(rows, columns, 3) points in the camera's frame, NaN where there is no return."""
        depth = self.depth(frame)
        return self.lens.points(depth.z) if depth.xyz is None else depth.xyz

    def points(self, frame: int) -> np.ndarray:
        """The (n, 3) points of `xyz` that have a return."""
        xyz = self.xyz(frame).reshape(-1, 3)
        return xyz.compress(np.isfinite(xyz[:, 2]), axis=0)

    def greys(self, frames: Frames) -> Iterator[np.ndarray | None]:
        for frame in frames:
            if "grey" in self._sequences:
                yield read_grey(self._file("grey", frame))
            else:
                grey = self.depth(frame).grey
                yield None if grey is None else as_8_bit(grey)


def open_stream(session: Reader, camera: str) -> Stream:
    return (
        VideoStream(session, camera)
        if session.get(sources.camera_kind, camera) == "video"
        else DepthStream(session, camera)
    )
