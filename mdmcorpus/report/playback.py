"""A session, or a span of it, in Rerun: everything on one timeline, the session's."""

import os
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import pandas as pd

from mdmcorpus.errors import MdmError, extra
from mdmcorpus.export.owned import writing_noted
from mdmcorpus.formats.video import rgb
from mdmcorpus.geometry.lens import Lens
from mdmcorpus.geometry.pose import POSITION, QUATERNION, pose_of, unit_vectors
from mdmcorpus.progress import bounded_map, progress
from mdmcorpus.query.lenses import camera_lens
from mdmcorpus.query.session import SessionView
from mdmcorpus.query.streams import Clip, Stream, VideoStream, open_stream
from mdmcorpus.query.traces import head_traces, vehicle_traces
from mdmcorpus.report.parts import AXIS_COLOURS, square_outlines, thinned

rr = extra("rerun", "view")
TIME = "session time"
UNTIMED_TABLES = ("markers", "rig_tags")
# These keep the recording small enough for the viewer, and are rules of thumb.
MOST_FRAMES = 2000  # of each camera, unless a rate is asked for
MOST_POINTS = 5000  # of each point cloud
LONGEST_SIDE = 640  # pixels
CLIP_FRAMES, CLIPS_AT_ONCE = 60, 4  # what is decoded ahead of being sent
HEAD_AXIS_LENGTH = 0.15  # metres
LONGEST_GAZE_RAY = 5  # metres, which is also its length where the target's distance is not known

Colour = tuple[int, int, int]


class ShownFrame(NamedTuple):
    number: int
    image: np.ndarray | None  # small, and BGR or grey
    points: np.ndarray | None = None  # (n, 3) metres in the camera's frame


def play(session: SessionView, start: float, end: float, fps: float | None, out: Path | None, pool: Executor) -> None:
    """Open the viewer on this machine, or write a file for it."""
    if len(session.devices()) > 1:
        session.require("clocks")
    recording = rr.RecordingStream("mdm", recording_id=f"{session.name} {start} {end}")
    playback = Playback(recording, session, start, end, fps, pool)
    has_frames = any(len(frames) for _, frames in playback.cameras.values())
    if not has_frames and playback.table("annotations").empty:
        raise MdmError(f"{session.name}: has no frames or annotations from {start} to {end} s. Choose another span.")
    if out is None:
        if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ):
            raise MdmError("there is no screen to open Rerun on. Write a file for it with: --out session.rrd")
        recording.spawn(hide_welcome_screen=True, default_blueprint=playback.layout())
        playback.send()
        return
    with writing_noted(out) as partial:
        recording.save(partial, default_blueprint=playback.layout())
        playback.send()
        recording.disconnect()


@dataclass(frozen=True)
class Playback:
    recording: Any  # a rerun.RecordingStream
    session: SessionView
    start: float
    end: float
    fps: float | None
    pool: Executor

    def table(self, name: str) -> pd.DataFrame:
        """Empty if it has not been made; one that is out of date is an error."""
        if not self.session.file(name):
            return pd.DataFrame()
        if name in UNTIMED_TABLES:
            return self.session.table(name)
        return self.session.table(name, start=self.start, end=self.end)

    @cached_property
    def cameras(self) -> dict[str, tuple[Stream, np.ndarray]]:
        """Each camera's stream, and the frames of it to show."""
        streams = {name: open_stream(self.session, name) for name in self.session.cameras}
        return {name: (stream, self._chosen_frames(stream)) for name, stream in streams.items()}

    def _chosen_frames(self, stream: Stream) -> np.ndarray:
        """Where keyframes give at least half of the frames wanted, they spare decoding all the others."""
        times = self.session.clock(stream.name).to_session(stream.times)
        frames = np.flatnonzero((times >= self.start) & (times < self.end))
        step = max(1, round(1 / (self.fps * (stream.period or 1)))) if self.fps else len(frames) // MOST_FRAMES + 1
        if step > 1 and isinstance(stream, VideoStream):
            keyframes = np.intersect1d(frames, stream.keyframes)
            if len(keyframes) >= len(frames) / step / 2:
                keyframe_step = max(1, round(len(keyframes) * step / max(len(frames), 1)))
                return keyframes[::keyframe_step]
        return frames[::step]

    def layout(self) -> Any:
        """The viewer's blueprint: the cabin and the pictures above, the traces and annotations below."""
        views = rr.blueprint
        pictures = [
            views.Spatial2DView(origin=_path("cabin", "cameras", name, "picture"), name=name) for name in self.cameras
        ]
        eye = views.EyeControls3D(position=(-1.9, 1.3, 1.0), look_target=(-0.4, 0.1, 0.1))
        cabin = views.Spatial3DView(origin="cabin", name="cabin", line_grid=False, eye_controls=eye)
        plots = [views.TimeSeriesView(origin=name, name=name) for name in ("head", "vehicle")]
        below = views.Horizontal(*plots, views.TextLogView(origin="annotations", name="annotations"))
        above = views.Horizontal(cabin, views.Grid(*pictures))
        return views.Blueprint(views.Vertical(above, below, row_shares=[5, 2]), collapse_panels=True)

    def send(self) -> None:
        self._send_cabin()
        self._send_head_and_gaze()
        self._send_traces()
        self._send_annotations()
        for stream, frames in self.cameras.values():
            self._send_camera(stream, frames)
        self.recording.flush()

    def _send_columns(self, path: str, times: pd.Series, columns: object) -> None:
        if len(times):
            self.recording.send_columns(path, [rr.TimeColumn(TIME, duration=np.asarray(times))], columns)

    def _send_at(self, t: float, path: str, archetype: object) -> None:
        self.recording.set_time(TIME, duration=float(t))
        self.recording.log(path, archetype)

    def _send_cabin(self) -> None:
        self.recording.log("cabin", rr.ViewCoordinates.FLU, static=True)
        markers = self.table("markers").dropna()
        if len(markers):
            positions, names = markers[POSITION].to_numpy(), list(markers["marker"])
            points = rr.Points3D(positions, radii=0.012, colors=(255, 150, 0), labels=names)
            self.recording.log("cabin/markers", points, static=True)
        anchors = _rows_with(self.table("rig_tags"), "role", "anchor")
        if len(anchors):
            outlines = rr.LineStrips3D(square_outlines(anchors), colors=(170, 170, 170))
            self.recording.log("cabin/anchors", outlines, static=True)

    def _send_head_and_gaze(self) -> None:
        """Where there is no label, nothing is drawn: the last one is never held."""
        head = self.table("head_pose")
        if head.empty:
            return
        posed = head["qw"].notna().to_numpy()
        axes = pose_of(head[posed]).rotation.as_matrix().mT * HEAD_AXIS_LENGTH
        self._send_arrows("cabin/head", head, posed, axes, AXIS_COLOURS)

        gaze = self.table("gaze")
        if gaze.empty:
            return
        gaze = gaze.set_index("frame").reindex(head["frame"])
        known = gaze["azimuth"].notna().to_numpy() & posed
        targets = gaze[[f"target_{axis}" for axis in POSITION]].to_numpy()
        distances = np.linalg.norm(targets - head[POSITION].to_numpy(), axis=1)
        directions = unit_vectors(gaze.loc[known, ["azimuth", "elevation"]].to_numpy(float))
        rays = directions * np.fmin(distances[known], LONGEST_GAZE_RAY)[:, None]
        self._send_arrows("cabin/gaze", head, known, rays[:, None], [(255, 230, 0)])

    def _send_arrows(
        self, path: str, head: pd.DataFrame, shown: np.ndarray, vectors: np.ndarray, colours: Sequence[Colour]
    ) -> None:
        """(shown frames, arrows, 3) vectors that start between the eyes, with a colour for each arrow."""
        n_arrows = len(colours)
        origins = np.repeat(head.loc[shown, POSITION].to_numpy(), n_arrows, axis=0)
        self.recording.log(path, rr.Arrows3D.from_fields(colors=colours, radii=0.003), static=True)
        columns = rr.Arrows3D.columns(vectors=vectors.reshape(-1, 3), origins=origins)
        if shown.any():
            self._send_columns(path, head["t"], columns.partition(np.where(shown, n_arrows, 0)))

    def _send_traces(self) -> None:
        for group, traces in (("head", head_traces(self.session)), ("vehicle", vehicle_traces(self.session))):
            for name, rows in traces.items():
                rows = rows[rows["t"].between(self.start, self.end)]
                self._send_columns(_path(group, name), rows["t"], rr.Scalars.columns(scalars=rows["value"].to_numpy()))

    def _send_annotations(self) -> None:
        for span in self.table("annotations").to_dict("records"):
            entries = (max(span["start"], self.start), span["value"]), (span["end"], f"end of {span['value']}")
            for t, text in entries:
                if t <= self.end:
                    self._send_at(t, _path("annotations", span["tier"]), rr.TextLog(text))

    def _send_camera(self, stream: Stream, frames: np.ndarray) -> None:
        path = _path("cabin", "cameras", stream.name)
        clock = self.session.clock(stream.name)
        is_placed = self._send_placements(path, stream.name)
        undistortion = None
        for frame in progress(self._decoded(stream, frames, is_placed), f"Sending {stream.name}", len(frames)):
            t = float(clock.to_session(stream.times[frame.number]))
            if frame.image is not None:
                if is_placed and undistortion is None:
                    lens = camera_lens(self.session, stream.name, frame.image.shape)
                    self._send_pinhole(f"{path}/picture", lens)
                    undistortion = _undistortion(lens)
                self._send_at(t, f"{path}/picture", _encoded(frame.image, undistortion))
            if frame.points is not None:
                self._send_at(t, f"{path}/points", rr.Points3D(frame.points, radii=0.002, colors=(150, 190, 230)))

    def _send_placements(self, path: str, camera: str) -> bool:
        """Gives whether the camera has any."""
        placements = _rows_with(self.table("cameras"), "stream", camera)
        if len(placements):
            placements = placements.dropna(subset="qw")
        for _, placement in placements.iterrows():
            position, quaternion = placement[POSITION].to_numpy(float), placement[QUATERNION].to_numpy(float)
            pose = rr.Transform3D(translation=position, quaternion=quaternion)
            self._send_at(max(placement["start"], self.start), path, pose)
        return len(placements) > 0

    def _send_pinhole(self, path: str, lens: Lens) -> None:
        camera = rr.Pinhole(
            focal_length=(lens.fx, lens.fy),
            principal_point=(lens.cx + 0.5, lens.cy + 0.5),  # from the first pixel's corner, not its centre
            resolution=lens.size,
            image_plane_distance=0.08,
        )
        self.recording.log(path, camera, static=True)

    def _decoded(self, stream: Stream, frames: np.ndarray, is_placed: bool) -> Iterator[ShownFrame]:
        if isinstance(stream, VideoStream):
            for clip_frames in bounded_map(self.pool, _decoded_clip, stream.clips(frames, CLIP_FRAMES), CLIPS_AT_ONCE):
                yield from clip_frames
            return
        for number, grey in zip(frames, stream.greys(frames)):
            points = thinned(self.session.depth_stream(stream.name).points(number), MOST_POINTS) if is_placed else None
            yield ShownFrame(number, grey, points)


def _decoded_clip(clip: Clip) -> list[ShownFrame]:
    return [
        ShownFrame(number, None if frame is None else cv2.cvtColor(rgb(frame, LONGEST_SIDE), cv2.COLOR_RGB2BGR))
        for number, frame in zip(clip.frames, clip.decode())
    ]


def _undistortion(lens: Lens) -> np.ndarray:
    """Rerun knows no distortion. This (rows, columns, 2) map for `cv2.remap` takes it out of the pictures."""
    ideal = Lens(lens.size, lens.fx, lens.fy, lens.cx, lens.cy)
    return lens.project(ideal.pixel_rays).astype(np.float32)


def _encoded(image: np.ndarray, undistortion: np.ndarray | None) -> object:
    if undistortion is not None:
        image = cv2.remap(image, undistortion, None, cv2.INTER_LINEAR)
    _, jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 75])
    return rr.EncodedImage(contents=jpeg.tobytes(), media_type="image/jpeg")


def _rows_with(table: pd.DataFrame, column: str, value: str) -> pd.DataFrame:
    """The table may be one that has not been made, and so has no columns."""
    return table[table[column] == value] if len(table) else table


def _path(*parts: str) -> str:
    return rr.new_entity_path(list(parts))
