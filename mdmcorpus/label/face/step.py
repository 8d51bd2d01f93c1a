"""The `face` step: the driver's face, the cap's placement on the head, and the depth camera's refined clock."""

from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mdmcorpus.geometry.pose import POSITION, columns_of, degrees_between, stack
from mdmcorpus.geometry.trajectory import Trajectory
from mdmcorpus.label.cameras import Spans, cap_in_cabin
from mdmcorpus.label.face.clouds import ReadCloud, depth_points
from mdmcorpus.label.face.fit import ClockMismatch, FaceFit, NoFace, fit_to_depth
from mdmcorpus.label.face.placement import Placement
from mdmcorpus.query.streams import DepthStream, VideoStream
from mdmcorpus.store.clocks import Clock, Stretch
from mdmcorpus.store.records import Output, Skip
from mdmcorpus.store.session import SessionStore, quoted

LONGEST_CAP_STEP = 2.5  # frames of the cap's camera: its pose is interpolated over one missing frame, but not two


@dataclass(frozen=True)
class _Inputs:
    """All that the step reads of a session."""

    camera: VideoStream  # that films the cap
    camera_clock: Clock
    cap: Trajectory  # `cabin_from_cap` on session time
    depth: DepthStream
    depth_clock: Stretch  # as sync found it
    hand_time: float | None  # the depth camera's time of the clap, if a person gave it
    read_cloud: ReadCloud
    eye_offset: np.ndarray


def fit_face(session: SessionStore, out: Output, pool: Executor) -> None:
    inputs = _read_inputs(session)
    depth = inputs.depth
    try:
        fit = fit_to_depth(
            inputs.read_cloud, depth.times, inputs.depth_clock, inputs.cap, inputs.eye_offset, inputs.hand_time
        )
    except NoFace:
        raise Skip(f"{depth.name!r} shows no face in front of the cap") from None
    except ClockMismatch:
        if inputs.hand_time is None:
            out.write("depth_clocks", pd.DataFrame([Stretch(depth.name, 0)]))  # unaligned, in place of sync's clock
        command = f"mdm sync {quoted(session.name)} --clap {quoted(depth.name)}=SECONDS"
        out.problem(
            f"the head does not move in {depth.name!r} when the cap does. Give its own time of the clap: {command}"
        )
        raise Skip(f"the clock of {depth.name!r} is wrong") from None
    _write(fit, inputs, out)


def eye_offset(session: SessionStore) -> np.ndarray:
    """(3,) metres: where the settings put the eyes in the cap's frame."""
    return np.array(session.settings.driver.eye_offset or session.rig.settings.cap.eye_offset)


def _read_inputs(session: SessionStore) -> _Inputs:
    cap_rows, cabin_from_cap = cap_in_cabin(session)
    camera = VideoStream(session, session.rig.settings.cap.camera)
    depth, depth_spans = _read_placed_depth_camera(session)
    clocks = session.clocks(refined=False)
    [depth_clock] = clocks[depth.name].stretches

    cap_times = clocks[camera.name].to_session(cap_rows["device_t"].to_numpy())
    is_timed = np.isfinite(cap_times)
    if np.isnan(depth_clock.offset) or not is_timed.any():
        raise Skip(f"{depth.name!r} and {camera.name!r} are not aligned")
    return _Inputs(
        camera=camera,
        camera_clock=clocks[camera.name],
        cap=Trajectory(cap_times[is_timed], cabin_from_cap[is_timed], LONGEST_CAP_STEP * camera.period),
        depth=depth,
        depth_clock=depth_clock,
        hand_time=session.fact("sync", "hand_times").get(depth.name),
        read_cloud=_cloud_reader(depth, depth_spans),
        eye_offset=eye_offset(session),
    )


def _read_placed_depth_camera(session: SessionStore) -> tuple[DepthStream, Spans]:
    """The first depth camera whose place in the cabin is known, and its poses there."""
    names = session.devices("depth")
    for name in names:
        spans = Spans.of(session, "cameras", name)
        if len(spans.rows):
            return DepthStream(session, name), spans
    raise Skip("no depth camera is placed in the cabin" if names else "there is no depth camera")


def _cloud_reader(depth: DepthStream, spans: Spans) -> ReadCloud:
    cabin_from_camera, is_placed, _ = spans.at(depth.times)
    matrices = cabin_from_camera.as_matrix().astype(np.float32)

    def read_cloud(frame: int) -> np.ndarray:
        return depth_points(depth.xyz(frame), matrices[frame]) if is_placed[frame] else np.empty((0, 3))

    return read_cloud


def _write(fit: FaceFit, inputs: _Inputs, out: Output) -> None:
    cap_fits = _cap_fit_rows(fit.placements, inputs.camera, inputs.camera_clock)
    out.facts["eye_sd"] = fit.eye_sd
    out.write("face", dict(zip(POSITION, fit.surface.points().T)))
    out.write("depth_clocks", pd.DataFrame([fit.clock._replace(via=inputs.camera.name)]))
    out.write("cap_fits", cap_fits)

    drift_ppm = (fit.clock.rate - 1) * 1e6
    out.note(f"{inputs.depth.name}: drift {drift_ppm:+.0f} ppm, clock within {fit.clock.error * 1e3:.1f} ms")
    for placement, slip in zip(fit.placements, cap_fits["slip"]):
        if slip > 0:
            out.note(f"the cap slipped by {slip:.1f} deg at {placement.start:.2f} s")


def _cap_fit_rows(placements: list[Placement], camera: VideoStream, clock: Clock) -> pd.DataFrame:
    """Spans are stored on the device time of the cap's camera."""
    cap_from_face = stack(placement.cap_from_face for placement in placements)
    slips = degrees_between(cap_from_face.rotation[1:], cap_from_face.rotation[:-1])
    return pd.DataFrame(
        {
            "stream": camera.name,
            "device_start": _next_frame_times(camera, clock, [placement.start for placement in placements]),
            "device_end": _next_frame_times(camera, clock, [placement.end for placement in placements]),
            **columns_of(cap_from_face),
            "slip": np.append(np.nan, slips),
            "n_frames": [placement.n_frames for placement in placements],
            "rotation_sd": [placement.rotation_sd for placement in placements],
        }
    )


def _next_frame_times(camera: VideoStream, clock: Clock, session_times: list[float]) -> np.ndarray:
    """The device time of the first frame at or after each session time; past the last frame, the stream's end."""
    device_times = np.append(camera.times, camera.end)
    # Unaligned frames repeat the time before them, which keeps the order that the search needs.
    ascending = pd.Series(clock.to_session(device_times)).ffill().fillna(-np.inf).to_numpy()
    return device_times[np.searchsorted(ascending, session_times).clip(0, len(camera))]
