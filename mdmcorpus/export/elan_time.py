"""The time line of an ELAN export, and where each video lies on it."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from mdmcorpus.errors import listed
from mdmcorpus.formats.elan_writer import Link
from mdmcorpus.query.session import SessionView
from mdmcorpus.settings.rig import Face
from mdmcorpus.store.facts import IngestFacts

LATEST_ZERO = 60.0  # seconds; a camera that starts later than this does not hide the others' beginning
SLACK = 1e-4  # half the largest drift between two cameras; it keeps every offset above 0
LEAST_SLACK = 0.001  # seconds, for ELAN's rounding
NOTICEABLE = 0.02  # seconds: about a frame


@dataclass(frozen=True)
class TimeLine:
    """The file's time: that of one device with an unbroken clock, or else the session's, from `origin` on."""

    device: str | None
    origin: float
    offset: float = 0
    rate: float = 1

    def clock(self, t: np.ndarray | float) -> np.ndarray:
        """Session times on the clock that the file is on."""
        return (np.asarray(t) - self.offset) / self.rate

    def session_time(self, seconds: np.ndarray) -> np.ndarray:
        return self.offset + self.rate * (self.origin + seconds)


class Video(NamedTuple):
    """An aligned file."""

    path: str
    device: str
    chapter: int  # from 0, among its device's aligned files
    duration: float  # on its own clock
    first: float  # session times
    middle: float
    last: float


def face_camera(session: SessionView) -> str:
    return (session.rig.settings.face if session.record("rig") else Face()).camera


def aligned_videos(session: SessionView) -> list[Video]:
    videos, chapters = [], Counter[str]()
    for file in session.table("files", where={"kind": "video"}).to_dict("records"):
        device = file["device"]
        device_times = file["start"] + file["duration"] * np.array([0, 0.5, 1 - 1e-9])
        first, middle, last = session.clock(device).to_session(device_times)
        if np.isfinite(middle):
            videos.append(Video(file["path"], device, chapters[device], file["duration"], first, middle, last))
            chapters[device] += 1
    return videos


def whole_milliseconds(seconds: float) -> float:
    return float(np.floor(1000 * seconds + 1e-6) / 1000)


def choose_time_line(session: SessionView, videos: list[Video], annotations: pd.DataFrame) -> TimeLine:
    """On the camera that was annotated on, or that shows the face. ELAN has no times below 0, and handles no video
    that starts after 0, so 0 is when the last of them starts, unless an annotation comes earlier."""
    first_chapters = [video for video in videos if video.chapter == 0]
    latest = float(np.fmin(annotations["start"].min(), LATEST_ZERO))
    starts = [
        video.middle - video.duration / 2 + SLACK * video.duration + LEAST_SLACK
        for video in first_chapters
        if video.first <= latest
    ]
    zero = min(max(starts, default=latest if videos else 0), latest)

    filmed = [video.device for video in first_chapters]
    annotated_on = annotations["device"].value_counts().index
    for device in [*annotated_on, face_camera(session), session.facts(IngestFacts).clock, *filmed]:
        if device in filmed and len(stretches := session.clock(device).stretches) == 1:
            offset, rate = stretches[0].offset, stretches[0].rate
            return TimeLine(device, whole_milliseconds((zero - offset) / rate), offset, rate)
    return TimeLine(None, whole_milliseconds(zero))


def raw_links(session: SessionView, videos: list[Video], line: TimeLine, out: Path) -> Iterator[Link]:
    """A drifting video is put right at its middle, which halves the worst error. First chapters come first, since
    ELAN shows only four videos."""
    for video in sorted(videos, key=lambda video: (video.chapter, video.device != line.device)):
        origin = video.duration / 2 - (float(line.clock(video.middle)) - line.origin)
        path = _shortcut(session.raw.path / video.path, Path("media", session.name, video.path), out)
        yield Link(path, round(1000 * origin))


def _shortcut(video: Path, place: Path, out: Path) -> str:
    """A video's path from the export. A symbolic link there keeps the names of this machine's folders out of it."""
    link = out / place
    link.parent.mkdir(parents=True, exist_ok=True)
    if link.is_symlink():
        link.unlink()
    with suppress(OSError):  # Windows and some disks allow none; or a copy of the video has been put there
        link.symlink_to(video)
    return (place if os.path.lexists(link) else video).as_posix()


def beyond_elan(videos: list[Video], line: TimeLine) -> Iterator[str]:
    """What ELAN cannot do with the raw videos."""
    if late := [video.path for video in videos if line.clock(video.first) > line.origin + NOTICEABLE]:
        yield f"start {listed(late, 3)} part of the way through"
    drifts = [abs(line.clock(video.last) - line.clock(video.first) - video.duration) / 2 for video in videos]
    if (drift := np.nanmax([0, *drifts])) > NOTICEABLE:
        yield f"follow a drift of up to {drift * 1000:.0f} ms"
