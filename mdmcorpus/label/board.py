"""The `board` step: the moving board's position, in the spans in which the driver follows it."""

from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np

from mdmcorpus.formats.video import luma
from mdmcorpus.geometry.pose import POSITION
from mdmcorpus.label.cap import CHUNK, video_lens
from mdmcorpus.progress import parallel
from mdmcorpus.query.align import covering, tier
from mdmcorpus.query.streams import Clip, VideoStream
from mdmcorpus.store.records import Output, Skip
from mdmcorpus.store.session import SessionStore
from mdmcorpus.tags.sequence import track
from mdmcorpus.tags.tracker import TagSet, Tracker


def track_board(session: SessionStore, out: Output, pool: Executor) -> None:
    settings = session.rig.settings
    spans = tier(session.table("annotations"), session.settings.tiers.board)
    if spans.empty:
        raise Skip(f"the tier {session.settings.tiers.board!r} has no annotations")
    if settings.board is None or settings.board.camera not in set(session.devices("video")) & set(session.rig.cameras):
        raise Skip("it needs [board] in rig.toml, and that camera's video and lens")
    stream, tag = VideoStream(session, settings.board.camera), settings.board.tag
    spans = spans.assign(start=spans["start"] - 2 * stream.period, end=spans["end"] + 2 * stream.period)
    frames = np.flatnonzero(covering(spans, session.clock(stream.name).to_session(stream.times)) >= 0)
    board = TagSet(settings.family, np.array([tag]), np.array([settings.size(tag)]), np.eye(4)[None], np.zeros(1))
    runs = np.split(frames, np.flatnonzero(np.diff(frames) > 1) + 1)
    clips = [clip for run in runs for clip in stream.clips(run, CHUNK)]
    parts = parallel(
        pool, partial(_track, Tracker(board, video_lens(stream))), clips, f"{session.name}: tracking the board"
    )
    out.write_parts("board", (part | {"stream": stream.name} for part in parts))
    out.note(f"seen in {sum(np.isfinite(part['x']).sum() for part in parts)} of {len(frames)} frames of {stream.name}")


def _track(tracker: Tracker, clip: Clip) -> dict[str, Any]:
    """A far tag's tilt may be ambiguous, but its centre is the same either way."""
    fits = track(tracker, (None if frame is None else luma(frame) for frame in clip.decode()), clip.times)
    values = np.array([[*fit.pose[:3, 3], fit.verdict.position_sd] if fit else [np.nan] * 4 for fit in fits])
    return {"frame": clip.frames, "device_t": clip.times} | dict(zip([*POSITION, "position_sd"], values.T))
