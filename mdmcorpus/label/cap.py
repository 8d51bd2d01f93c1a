"""The steps `cap_model` and `cap`: the cap's pose in every frame of its camera."""

from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mdmcorpus.errors import listed
from mdmcorpus.formats.video import luma, quarter_turns
from mdmcorpus.geometry.lens import Lens
from mdmcorpus.geometry.pose import Pose, columns_of
from mdmcorpus.geometry.squares import moved
from mdmcorpus.progress import parallel
from mdmcorpus.query.streams import Clip, VideoStream
from mdmcorpus.store.durable import replacing
from mdmcorpus.store.records import Output, Skip, conform
from mdmcorpus.store.session import SessionStore
from mdmcorpus.store.tables import TABLES
from mdmcorpus.tags import edges as e
from mdmcorpus.tags.detect import detect
from mdmcorpus.tags.sequence import track
from mdmcorpus.tags.tracker import Fit, TagSet, Tracker

CHUNK = 240  # frames that are tracked and saved together. Chunks are independent, so any pool gives one result.
SAMPLED_FRAMES = 200  # kept for `mdm reliability`; fewer of a short recording


def cap_stream(session: SessionStore) -> VideoStream:
    camera = session.rig.settings.cap.camera
    if camera not in session.devices("video"):
        raise Skip(
            f"the cap's camera {camera!r} is not among the videos ({listed(session.devices('video')) or 'none'})"
        )
    return VideoStream(session, camera)


def video_lens(stream: VideoStream) -> Lens:
    """The rig's lens for a stream, at the size and rotation that it was recorded in."""
    if (frame := stream.first_picture()) is None:
        raise Skip(f"the video of {stream.name!r} cannot be decoded")
    return stream.session.rig.lens(stream.name, luma(frame).shape, quarter_turns(frame))


def model_cap(session: SessionStore, out: Output, pool: Executor) -> None:
    stream, rig = cap_stream(session), session.rig
    rows = session.table("rig_tags", where={"role": "cap"}).drop(columns="role")
    if rows.empty:
        from mdmcorpus.calibrate.cap import cap_model, scan_frames, video_views

        clips = stream.clips(scan_frames(len(stream), stream.keyframes), length=20)
        views = video_views(rig.settings, rig.lens(stream.name), clips, pool)
        rows, _ = cap_model(views, rig.settings, f"{session.name}: {stream.name}", out)
    out.write("cap_model", rows)


@dataclass(frozen=True)
class Chunk:
    """One clip's tracking, which saves its own rows so that a killed run resumes."""

    tracker: Tracker
    stream: str
    clip: Clip
    sampled: frozenset[int]
    folder: Path

    def file(self, table: str) -> Path:
        return self.folder / f"{table}-{self.clip.frames[0]}-{len(self.clip.frames)}.parquet"

    def run(self) -> None:
        if self.file("cap_pose").exists():
            return
        kept: dict[int, np.ndarray] = {}

        def images() -> Iterator[np.ndarray | None]:
            for number, frame in zip(self.clip.frames, self.clip.decode()):
                image = None if frame is None else luma(frame)
                if image is not None and number in self.sampled:
                    kept[number] = image.copy()
                yield image

        pictures, poses = images(), []
        samples: list[dict[str, Any]] = []
        # Where keyframes are rare, a clip is long: its edges are not all held at once.
        for rows in np.array_split(np.arange(len(self.clip.frames)), -(-len(self.clip.frames) // (3 * CHUNK))):
            frames, times = self.clip.frames[rows], self.clip.times[rows]
            fits = [
                fit if fit and fit.is_sure else None for fit in track(self.tracker, islice(pictures, len(rows)), times)
            ]
            for frame, fit in zip(frames, fits):
                if (image := kept.pop(frame, None)) is not None and fit:
                    samples += self._samples(frame, fit, image)
            poses.append(
                conform(
                    {"frame": frames, "device_t": times, "stream": self.stream} | fit_columns(fits),
                    TABLES["cap_pose"].stored,
                )
            )
        self._save("tag_samples", pa.Table.from_pylist(samples, TABLES["tag_samples"].stored))
        self._save("cap_pose", pa.concat_tables(poses))

    def _samples(self, frame: int, fit: Fit, image: np.ndarray) -> Iterator[dict[str, Any]]:
        """Each tag's edges, and the detector's corners from a crop around the cap."""
        body = self.tracker.body
        outline = self.tracker.lens.project(moved(fit.pose, body.corners[fit.tags]))
        margin = 0.4 * np.ptp(outline, axis=1).max()
        (left, top), (right, bottom) = (
            (outline.min((0, 1)) - margin).clip(0).astype(int),
            (outline.max((0, 1)) + margin).astype(int),
        )
        found = detect(image[top:bottom, left:right], body.family, max(1, round(margin / 10)))
        for index in fit.tags:
            tag = body.tags[index]
            corners = (found[tag] + (left, top)).ravel() if tag in found else None
            yield {
                "frame": frame,
                "tag": tag,
                "edges": fit.edges[fit.edges[:, e.TAG] == index].ravel(),
                "corners": corners,
            }

    def _save(self, table: str, rows: pa.Table) -> None:
        with replacing(self.file(table)) as partial:
            pq.write_table(rows, partial, use_dictionary=False, write_statistics=False)


def fit_columns(fits: list[Fit | None]) -> dict[str, Any]:
    poses = Pose.from_matrix(np.array([fit.pose for fit in fits if fit]).reshape(-1, 4, 4))
    quality = [(fit.verdict.n_tags, *fit.verdict[-3:]) if fit else (0, *[np.nan] * 3) for fit in fits]
    names = ("n_tags", "fit_error", "rotation_sd", "position_sd")
    return columns_of(poses, np.array([fit is not None for fit in fits])) | dict(
        zip(names, map(np.array, zip(*quality)))
    )


def chunks_of(session: SessionStore, folder: Path) -> list[Chunk]:
    stream = cap_stream(session)
    tracker = Tracker(TagSet.from_rows(session.rig.settings.family, session.table("cap_model")), video_lens(stream))
    count = min(SAMPLED_FRAMES, len(stream), 30 + len(stream) // 100)
    sampled = frozenset(np.random.default_rng(0).choice(len(stream), count, replace=False).tolist())
    return [Chunk(tracker, stream.name, clip, sampled, folder) for clip in stream.clips(np.arange(len(stream)), CHUNK)]


def track_cap(session: SessionStore, out: Output, pool: Executor) -> None:
    chunks = chunks_of(session, out.scratch)
    out.facts["shape"] = chunks[0].tracker.lens.size[::-1]
    parallel(pool, Chunk.run, chunks, f"{session.name}: tracking the cap", session.name)
    tables = {
        name: pa.concat_tables(pq.ParquetFile(chunk.file(name)).read() for chunk in chunks)
        for name in ("cap_pose", "tag_samples")
    }
    for name, rows in tables.items():
        out.write(name, rows.combine_chunks())
    posed = tables["cap_pose"].select(["n_tags", "rotation_sd"]).to_pandas().dropna()
    if posed.empty:
        out.problem(
            f"the cap was never seen in {chunks[0].stream!r}. Check that this session was recorded with this rig."
        )
    else:
        out.note(
            f"{len(posed)} of {len(tables['cap_pose'])} frames posed; medians: {posed['n_tags'].median():.0f} tags, "
            f"rotation_sd {posed['rotation_sd'].median():.3f} deg"
        )
