"""The `board` step: the moving board's position, in the spans in which the driver follows it."""

from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np

from mdmcorpus.formats.video import luma
from mdmcorpus.geometry.pose import POSITION
from mdmcorpus.graph import sources
from mdmcorpus.graph.inputs import Inputs
from mdmcorpus.label.tracking import CHUNK, recorded_lens
from mdmcorpus.progress import parallel
from mdmcorpus.query.spans import covering
from mdmcorpus.query.streams import Clip, VideoStream
from mdmcorpus.query.times import timed
from mdmcorpus.store.records import Output, Skip
from mdmcorpus.tags.sequence import track
from mdmcorpus.tags.tagset import TagSet
from mdmcorpus.tags.tracker import Tracker

MARGIN = 2  # frames beyond each end of a span, so that gaze can be interpolated right up to it


def track_board(inputs: Inputs, out: Output, pool: Executor) -> None:
    spans = inputs.get(sources.board_spans)
    if spans.empty:
        raise Skip(f"the tier {inputs.get(sources.tier_name, 'board')!r} has no annotations")
    board = inputs.get(sources.board_tag)
    if not (
        board and inputs.get(sources.camera_kind, board.camera) == "video" and inputs.get(sources.lens, board.camera)
    ):
        raise Skip("it needs [board] in rig.toml, and that camera's video and lens")
    stream = VideoStream(inputs, board.camera)
    spans = timed(inputs, spans, sources.synced_clock)
    spans = spans.assign(start=spans["start"] - MARGIN * stream.period, end=spans["end"] + MARGIN * stream.period)
    frame_times = inputs.get(sources.synced_clock, board.camera).to_session(stream.times)
    frames = np.flatnonzero(covering(spans, frame_times) >= 0)
    unbroken_runs = np.split(frames, np.flatnonzero(np.diff(frames) > 1) + 1)
    clips = [clip for run in unbroken_runs for clip in stream.clips(run, CHUNK)]

    family = inputs.get(sources.tag_family)
    body = TagSet(family, np.array([board.tag]), np.array([board.size]), np.eye(4)[None], np.zeros(1))
    tracker = Tracker(body, recorded_lens(stream))
    parts = parallel(pool, partial(_track, tracker), clips, f"{inputs.name}: tracking the board")
    out.write_parts("board", (part | {"stream": stream.name} for part in parts))
    out.note(f"seen in {sum(np.isfinite(part['x']).sum() for part in parts)} of {len(frames)} frames of {stream.name}")


def _track(tracker: Tracker, clip: Clip) -> dict[str, Any]:
    """A far tag's tilt may be ambiguous, but its centre is the same either way."""
    fits = track(tracker, (None if frame is None else luma(frame) for frame in clip.decode()), clip.times)
    values = np.array([[*fit.pose[:3, 3], fit.verdict.position_sd] if fit else [np.nan] * 4 for fit in fits])
    return {"frame": clip.frames, "device_t": clip.times} | dict(zip([*POSITION, "position_sd"], values.T))
