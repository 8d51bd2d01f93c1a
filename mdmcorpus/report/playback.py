"""A session, or a span of it, in Rerun: everything on one timeline, the session's."""

import os
import sys
from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd

from mdmcorpus.errors import MdmError, extra
from mdmcorpus.export.owned import writing_noted
from mdmcorpus.formats.video import rgb
from mdmcorpus.geometry.lens import Lens
from mdmcorpus.geometry.pose import POSITION, QUATERNION, pose_of, unit_vectors
from mdmcorpus.geometry.squares import corners_of
from mdmcorpus.progress import progress
from mdmcorpus.query.lenses import camera_lens
from mdmcorpus.query.session import SessionView
from mdmcorpus.query.streams import Clip, Stream, VideoStream, open_stream
from mdmcorpus.query.traces import head_traces, vehicle_traces
from mdmcorpus.report.parts import AXIS_COLOURS

rr = extra("rerun", "view")
TIME = "session time"
MOST_FRAMES, MOST_POINTS, LONGEST_SIDE = 2000, 5000, 640


def play(session: SessionView, start: float, end: float, fps: float | None, out: Path | None, pool: Executor) -> None:
    """Open the viewer on this machine, or write a file for it."""
    if len(session.devices()) > 1:
        session.require("clocks")
    recording = rr.RecordingStream("mdm", recording_id=f"{session.name} {start} {end}")
    playback = Playback(recording, session, start, end, fps, pool)
    if not any(len(frames) for _, frames in playback.cameras.values()) and playback.table("annotations").empty:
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
    recording: Any
    session: SessionView
    start: float
    end: float
    fps: float | None
    pool: Executor

    def table(self, name: str) -> pd.DataFrame:
        """Empty if it has not been made; one that is out of date is an error."""
        timed: dict[str, Any] = {"start": self.start, "end": self.end} if name not in ("markers", "rig_tags") else {}
        return self.session.table(name, **timed) if self.session.file(name) else pd.DataFrame()

    @cached_property
    def cameras(self) -> dict[str, tuple[Stream, np.ndarray]]:
        """Each camera's frames to show. Where few are wanted, keyframes spare decoding all the others."""
        cameras = {}
        for name in self.session.cameras:
            stream = open_stream(self.session, name)
            times = self.session.clock(name).to_session(stream.times)
            frames = np.flatnonzero((times >= self.start) & (times < self.end))
            step = max(1, round(1 / (self.fps * (stream.period or 1)))) if self.fps else len(frames) // MOST_FRAMES + 1
            keys = np.intersect1d(frames, stream.keyframes) if isinstance(stream, VideoStream) else frames
            if len(keys) >= len(frames) / step / 2 and step > 1:
                frames, step = keys, max(1, round(len(keys) * step / max(len(frames), 1)))
            cameras[name] = stream, frames[::step]
        return cameras

    def layout(self) -> Any:
        views = rr.blueprint
        pictures = [
            views.Spatial2DView(origin=_path("cabin", "cameras", name, "picture"), name=name) for name in self.cameras
        ]
        cabin = views.Spatial3DView(
            origin="cabin", name="cabin", line_grid=False,
            eye_controls=views.EyeControls3D(position=(-1.9, 1.3, 1.0), look_target=(-0.4, 0.1, 0.1)),
        )  # fmt: skip
        plots = [views.TimeSeriesView(origin=name, name=name) for name in ("head", "vehicle")]
        below = views.Horizontal(*plots, views.TextLogView(origin="annotations", name="annotations"))
        top = views.Horizontal(cabin, views.Grid(*pictures))
        return views.Blueprint(views.Vertical(top, below, row_shares=[5, 2]), collapse_panels=True)

    def send(self) -> None:
        self._cabin()
        self._head()
        self._series()
        for name, (stream, frames) in self.cameras.items():
            self._camera(name, stream, frames)
        self.recording.flush()

    def _columns(self, path: str, times: Any, columns: Any) -> None:
        if len(times):
            self.recording.send_columns(path, [rr.TimeColumn(TIME, duration=np.asarray(times))], columns)

    def _at(self, t: float, path: str, thing: Any) -> None:
        self.recording.set_time(TIME, duration=float(t))
        self.recording.log(path, thing)

    def _cabin(self) -> None:
        self.recording.log("cabin", rr.ViewCoordinates.FLU, static=True)
        if len(markers := self.table("markers").dropna()):
            points = rr.Points3D(
                markers[POSITION].to_numpy(), radii=0.012, colors=(255, 150, 0), labels=list(markers["marker"])
            )
            self.recording.log("cabin/markers", points, static=True)
        if len(tags := self.table("rig_tags")) and len(anchors := tags[tags["role"] == "anchor"]):
            corners = corners_of(pose_of(anchors).as_matrix(), anchors["size"].to_numpy())[:, [0, 1, 2, 3, 0]]
            self.recording.log("cabin/anchors", rr.LineStrips3D(corners, colors=(170, 170, 170)), static=True)

    def _head(self) -> None:
        """Where there is no label, nothing is drawn: the last one is never held."""
        if (head := self.table("head_pose")).empty:
            return
        posed = head["qw"].notna().to_numpy()
        axes = pose_of(head[posed]).rotation.as_matrix().mT * 0.15
        self._arrows("cabin/head", head, posed, axes, AXIS_COLOURS)
        if len(gaze := self.table("gaze")):
            gaze = gaze.set_index("frame").reindex(head["frame"])
            known = gaze["azimuth"].notna().to_numpy() & posed
            reach = np.linalg.norm(
                gaze[[f"target_{axis}" for axis in POSITION]].to_numpy() - head[POSITION].to_numpy(), axis=1
            )
            rays = unit_vectors(gaze.loc[known, ["azimuth", "elevation"]].to_numpy(float))
            self._arrows(
                "cabin/gaze", head, known, (rays * np.fmin(reach[known], 5)[:, None])[:, None], [(255, 230, 0)]
            )

    def _arrows(self, path: str, head: pd.DataFrame, shown: np.ndarray, vectors: np.ndarray, colours: Any) -> None:
        """(shown frames, arrows, 3) vectors that start between the eyes."""
        origins = np.repeat(head.loc[shown, POSITION].to_numpy(), len(colours), axis=0)
        self.recording.log(path, rr.Arrows3D.from_fields(colors=colours, radii=0.003), static=True)
        columns = rr.Arrows3D.columns(vectors=vectors.reshape(-1, 3), origins=origins)
        if shown.any():
            self._columns(path, head["t"], columns.partition(shown * len(colours)))

    def _series(self) -> None:
        for group, series in (("head", head_traces(self.session)), ("vehicle", vehicle_traces(self.session))):
            for name, rows in series.items():
                rows = rows[rows["t"].between(self.start, self.end)]
                self._columns(_path(group, name), rows["t"], rr.Scalars.columns(scalars=rows["value"].to_numpy()))
        for row in self.table("annotations").to_dict("records"):
            for t, text in ((max(row["start"], self.start), row["value"]), (row["end"], f"end of {row['value']}")):
                if t <= self.end:
                    self._at(t, _path("annotations", row["tier"]), rr.TextLog(text))

    def _camera(self, name: str, stream: Stream, frames: np.ndarray) -> None:
        path, clock, places = _path("cabin", "cameras", name), self.session.clock(name), self.table("cameras")
        places = places[places["stream"] == name].dropna(subset="qw") if len(places) else places
        for _, place in places.iterrows():
            pose = rr.Transform3D(
                translation=place[POSITION].to_numpy(float), quaternion=place[QUATERNION].to_numpy(float)
            )
            self._at(max(place["start"], self.start), path, pose)
        straight = None
        for frame, image, points in progress(
            self._frames(stream, frames, len(places) > 0), f"Sending {name}", len(frames)
        ):
            t = float(clock.to_session(stream.times[frame]))
            if image is not None:
                if straight is None and len(places):
                    straight = self._pinhole(f"{path}/picture", camera_lens(self.session, name, image.shape))
                image = image if straight is None else cv2.remap(image, straight, None, cv2.INTER_LINEAR)
                jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 75])[1].tobytes()
                self._at(t, f"{path}/picture", rr.EncodedImage(contents=jpeg, media_type="image/jpeg"))
            if points is not None:
                self._at(t, f"{path}/points", rr.Points3D(points, radii=0.002, colors=(150, 190, 230)))

    def _pinhole(self, path: str, lens: Lens) -> np.ndarray:
        """Rerun knows no distortion. This gives the map that takes it out of the pictures."""
        ideal = Lens(lens.size, lens.fx, lens.fy, lens.cx, lens.cy)
        camera = rr.Pinhole(focal_length=(lens.fx, lens.fy), principal_point=(lens.cx + 0.5, lens.cy + 0.5),
                            resolution=lens.size, image_plane_distance=0.08)  # fmt: skip
        self.recording.log(path, camera, static=True)
        return lens.project(ideal.pixel_rays).astype(np.float32)

    def _frames(self, stream: Stream, frames: np.ndarray, placed: bool) -> Iterator[tuple[int, Any, Any]]:
        """Each frame's number, its small BGR or grey picture, and its points."""
        if isinstance(stream, VideoStream):
            clips = stream.clips(frames, 60)
            for first in range(0, len(clips), 4):  # a few at a time, so that memory does not grow
                yield from (own for part in self.pool.map(_pictures, clips[first : first + 4]) for own in part)
            return
        for frame, grey in zip(frames, stream.greys(frames)):
            points = self.session.depth_stream(stream.name).points(frame) if placed else None
            yield frame, grey, None if points is None else points[:: len(points) // MOST_POINTS + 1]


def _pictures(clip: Clip) -> list[tuple[int, Any, None]]:
    images = (own and cv2.cvtColor(rgb(own, LONGEST_SIDE), cv2.COLOR_RGB2BGR) for own in clip.decode())
    return [(frame, image, None) for frame, image in zip(clip.frames, images)]


def _path(*parts: str) -> str:
    return rr.new_entity_path(list(parts))
