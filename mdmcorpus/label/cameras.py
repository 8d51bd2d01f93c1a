"""The `cameras` step: where each camera sat in this session, from the anchor tags."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from mdmcorpus.geometry.lens import Lens
from mdmcorpus.geometry.pose import Pose, Rotation, columns_of, degrees_between, pose_of
from mdmcorpus.geometry.squares import moved
from mdmcorpus.label.cap import video_lens
from mdmcorpus.progress import parallel
from mdmcorpus.query.align import covering
from mdmcorpus.query.streams import DepthStream, Stream, VideoStream, open_stream
from mdmcorpus.store.records import Output, Skip
from mdmcorpus.store.session import SessionStore
from mdmcorpus.tags.detect import detect_still, prepared, usual_decimation
from mdmcorpus.tags.tracker import Fit, TagSet, Tracker

SECONDS_A_SAMPLE, FEWEST_SAMPLES, MOST_SAMPLES = 30, 10, 80
SMALLEST_BUMP = 0.08  # degrees that the anchors move in the picture
MOST_SHAKE = 0.25  # degrees between one sample and the next, in a camera that is fixed to the car
WORST_FIT = 0.15  # degrees between the anchors in the picture and in the map
WORST_ROTATION_SD = 0.5


@dataclass
class Watch:
    """One camera's view of the anchors, frame by frame."""

    stream: Stream
    tracker: Tracker
    fits: dict[int, Fit | None] = field(default_factory=dict)
    misfits: int = 0  # frames whose anchors contradict the map

    def at(self, frame: int) -> Fit | None:
        if frame not in self.fits:
            image = next(self.stream.greys([frame]))
            self.fits[frame] = None if image is None else self._fit(prepared(image))
        return self.fits[frame]

    def _fit(self, image: np.ndarray) -> Fit | None:
        body = self.tracker.body
        found = detect_still(image, body.family, usual_decimation(image))
        fit, detected = self.tracker.from_detections(image, found), len(found.keys() & set(body.tags))
        if (
            fit is None
            or len(fit.tags) < 0.7 * detected
            or np.degrees(fit.verdict.error / self.tracker.lens.fx) > WORST_FIT
        ):
            self.misfits += detected >= 2
            return None
        return fit if fit.is_sure and len(fit.tags) >= 2 and fit.rotation_sd <= WORST_ROTATION_SD else None

    def shift(self, first: Fit, second: Fit) -> float:
        """How far, in degrees, the anchors lie apart in two fits' pictures."""
        corners = self.tracker.body.corners[min(first.tags, second.tags, key=len)]
        pixels = [self.tracker.lens.project(moved(fit.pose, corners)) for fit in (first, second)]
        return float(np.degrees(np.linalg.norm(pixels[0] - pixels[1], axis=-1).mean() / self.tracker.lens.fx))


def place_cameras(session: SessionStore, out: Output, pool: Executor) -> None:
    rig = session.rig
    names = [name for name in session.devices("video", "depth") if name in rig.cameras]
    anchors = session.table("rig_tags", where={"role": "anchor"})
    if anchors.empty:
        return _place_as_stated(session, names, out)
    body = TagSet.from_rows(rig.settings.family, anchors)
    stills = session.table("rig_cameras").set_index("stream")
    placed = parallel(pool, _place, [(session, name, body) for name in names], f"{session.name}: placing cameras")
    out.write_parts("cameras", (pd.DataFrame(rows) for rows, *_ in placed))
    out.facts["shapes"] = {name: lens.size[::-1] for name, (*_, lens) in zip(names, placed)}
    for name, (rows, doubt, _) in zip(names, placed):
        if doubt:
            (out.problem if name == rig.settings.cap.camera else out.warn)(f"{name!r} is not placed: {doubt}.")
            continue
        text = f"{name}: placed from {rows[0]['n_tags']} anchors"
        if name in stills.index:
            text += f", {_difference(pose_of(stills.loc[name]), rows[0])} from its reference still"
        for before, after in pairwise(rows):
            text += (
                f"; bumped by {_difference(pose_of(pd.Series(before)), after)} at {after['device_start']:.1f} s "
                "of its own time"
            )
        out.note(text)
    for name in sorted(set(session.devices("video", "depth")) - set(names)):
        out.note(f"{name!r} is not placed: rig.toml has no lens for it")
    return None


def _difference(pose: Pose, row: dict[str, Any]) -> str:
    other = pose_of(pd.Series(row))
    distance = np.linalg.norm(pose.translation - other.translation)
    return f"{degrees_between(pose.rotation, other.rotation):.1f} deg and {distance * 1e3:.0f} mm"


def _place_as_stated(session: SessionStore, names: list[str], out: Output) -> None:
    """Without anchors, only the camera that defines the cabin frame has a place, and only by definition."""
    from mdmcorpus.calibrate.cabin import stated_camera_pose

    cabin = session.rig.settings.cabin
    if cabin.tags or cabin.camera not in names or session.table("rig_tags")["role"].ne("cap").any():
        raise Skip("the rig has no anchors to place the cameras by")
    span = {
        "stream": cabin.camera,
        "device_start": 0.0,
        "device_end": open_stream(session, cabin.camera).end,
        "n_tags": 0,
    }
    out.write("cameras", span | columns_of(stated_camera_pose(cabin)))
    out.note(f"{cabin.camera}: the rig has no anchors, so it is taken to be where [cabin] says, and never to move")


def _place(job: tuple[SessionStore, str, TagSet]) -> tuple[list[dict[str, Any]], str | None, Lens]:
    """A camera's rows, or one row without a pose and the reason; and its lens."""
    session, name, body = job
    stream = open_stream(session, name)
    count = int(np.clip(stream.end / SECONDS_A_SAMPLE, FEWEST_SAMPLES, MOST_SAMPLES))
    frames = np.linspace(0, len(stream) - 1, count).astype(int)
    if isinstance(stream, VideoStream):
        lens, cheap = video_lens(stream), stream.keyframes
        if len(cheap) >= count / 2:
            frames = np.append(cheap[np.searchsorted(cheap, frames[:-1], side="right") - 1], frames[-1])
    else:
        assert isinstance(stream, DepthStream)
        lens = session.rig.lens(name, picture.shape if (picture := stream.picture(0)) is not None else None)
    watch = Watch(stream, Tracker(body, lens))
    seen = {int(frame): fit for frame in np.unique(frames) if (fit := watch.at(frame))}

    shifts = [watch.shift(*pair) for pair in pairwise(seen.values())]
    shake = float(np.median(shifts)) if len(shifts) > 2 else 0.0
    limit = max(SMALLEST_BUMP, 4 * shake, np.degrees(0.5 / lens.fx))
    runs: list[list[int]] = []
    for frame, fit in seen.items():
        if runs and watch.shift(seen[runs[-1][0]], fit) < limit:
            runs[-1].append(frame)
        else:
            runs.append([frame])
    doubt = None
    if watch.misfits > len(seen):
        doubt = (
            "the anchors in its picture do not fit the map. Check its lens, and that stabilisation and zoom were off"
        )
    elif len(seen) < min(2, len(stream)):
        doubt = "it sees fewer than two anchors clearly. Fix more anchors in its view, and calibrate again"
    elif shake > MOST_SHAKE or len(runs) > max(3, len(seen) / 4):
        doubt = "its picture keeps moving against the car. Turn electronic stabilisation off, and tighten the mount"
    if doubt:
        return [{"stream": name, "device_start": 0.0, "device_end": stream.end}], doubt, lens

    rows, times = [], np.append(stream.times, stream.end)
    for index, run in enumerate(runs):

        def same(frame: int, like: Fit = seen[run[0]]) -> bool:
            return (fit := watch.at(frame)) is not None and watch.shift(like, fit) < limit

        first = _last_true(same, run[0], runs[index - 1][-1]) if index else 0
        last = _last_true(same, run[-1], runs[index + 1][0]) if index + 1 < len(runs) else len(stream) - 1
        span = {"stream": name, "device_start": times[first], "device_end": times[last + 1]}
        rows.append(span | _pooled([seen[frame] for frame in run]))
    return rows, None, lens


def _last_true(holds: Callable[[int], bool], inside: int, outside: int) -> int:
    while abs(outside - inside) > 1:
        middle = (inside + outside) // 2
        inside, outside = (middle, outside) if holds(middle) else (inside, middle)
    return inside


def _pooled(fits: list[Fit]) -> dict[str, Any]:
    """The mean of a run's poses. The map's errors are the same in all of them, so its doubt stays that of one."""
    poses, best = (
        Pose.from_matrix(np.array([fit.pose for fit in fits])).inv(),
        min(fits, key=lambda fit: fit.rotation_sd),
    )
    weights = np.array([fit.rotation_sd**-2 for fit in fits])
    mean = Pose.from_components(np.average(poses.translation, axis=0, weights=weights), poses.rotation.mean(weights))
    lever = np.hstack([np.cross(np.eye(3), best.pose[:3, 3]), np.eye(3)])
    turned, shifted = (
        degrees_between(poses.rotation, mean.rotation),
        np.linalg.norm(poses.translation - mean.translation, axis=1),
    )
    return {name: values[0] for name, values in columns_of(mean).items()} | {
        "n_tags": len(best.tags),
        "fit_error": best.verdict.error,
        "rotation_sd": np.sqrt(best.rotation_sd**2 + np.average(turned**2, weights=weights)),
        "position_sd": np.sqrt(np.trace(lever @ best.covariance @ lever.T) + np.average(shifted**2, weights=weights)),
    }


@dataclass(frozen=True)
class Spans:
    """Poses that each hold for a span of one device's time: rows of `cameras` or `cap_fits`."""

    rows: pd.DataFrame

    @classmethod
    def of(cls, session: SessionStore, table: str, stream: str) -> "Spans":
        rows = session.table(table, where={"stream": stream}).dropna(subset="qw")
        return cls(rows.assign(start=rows["device_start"], end=rows["device_end"]).reset_index(drop=True))

    def at(self, device_times: np.ndarray) -> tuple[Pose, np.ndarray, pd.DataFrame]:
        """For each time: a pose, whether it is known, and its row."""
        row = covering(self.rows, device_times)
        if self.rows.empty:
            return Pose.from_rotation(Rotation.identity(len(row))), row >= 0, self.rows.reindex(row)
        return pose_of(self.rows)[row], row >= 0, self.rows.reindex(row)


def cap_in_cabin(session: SessionStore) -> tuple[pd.DataFrame, Pose]:
    """The rows of `cap_pose` whose pose in the cabin is known, with the camera's doubt added; and those poses."""
    camera = session.rig.settings.cap.camera
    rows = session.table("cap_pose").dropna(subset="qw")
    cabin_from_camera, known, placement = Spans.of(session, "cameras", camera).at(rows["device_t"].to_numpy())
    if not known.any():
        raise Skip(f"the cap's pose in the cabin is not known: it needs the cap, and a place for {camera!r}")
    doubts = {
        name: np.hypot(rows[name], placement[name].fillna(0).to_numpy()) for name in ("rotation_sd", "position_sd")
    }
    return rows.assign(**doubts)[known], (cabin_from_camera * pose_of(rows))[known]
