"""The `face` step: the driver's face, the cap's placement on the head, and the depth camera's refined clock."""

from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mdmcorpus.errors import quoted
from mdmcorpus.geometry.pose import POSITION, columns_of, degrees_between, stack
from mdmcorpus.geometry.trajectory import Trajectory
from mdmcorpus.graph import sources
from mdmcorpus.graph.inputs import Inputs
from mdmcorpus.label.cabin_cap import cap_in_cabin
from mdmcorpus.label.face.clouds import ReadCloud, depth_points
from mdmcorpus.label.face.fit import ClockMismatch, FaceFit, NoFace, fit_to_depth
from mdmcorpus.label.face.placement import Placement
from mdmcorpus.query.placements import PoseSpans, placements
from mdmcorpus.query.streams import DepthStream, VideoStream
from mdmcorpus.store.clocks import Clock, Stretch
from mdmcorpus.store.facts import FaceFacts
from mdmcorpus.store.records import Output, Skip

LONGEST_CAP_STEP = 2.5  # frames of the cap's camera: its pose is interpolated over one missing frame, but not two


@dataclass(frozen=True)
class _Scene:
    """All that the step reads of a session."""

    camera: VideoStream  # that films the cap
    camera_clock: Clock
    cap: Trajectory  # `cabin_from_cap` on session time
    depth: DepthStream
    depth_clock: Stretch  # as sync found it
    hand_time: float | None  # the depth camera's time of the clap, if a person gave it
    read_cloud: ReadCloud
    eye_offset: np.ndarray


def fit_face(inputs: Inputs, out: Output, pool: Executor) -> None:
    scene = _read_scene(inputs)
    depth = scene.depth
    try:
        fit = fit_to_depth(
            scene.read_cloud, depth.times, scene.depth_clock, scene.cap, scene.eye_offset, scene.hand_time
        )
    except NoFace:
        raise Skip(f"{depth.name!r} shows no face in front of the cap") from None
    except ClockMismatch:
        if scene.hand_time is None:
            out.write("depth_clocks", pd.DataFrame([Stretch(depth.name, 0)]))  # unaligned, in place of sync's clock
        command = f"mdm sync {quoted(inputs.name)} --clap {quoted(depth.name)}=SECONDS"
        out.problem(
            f"the head does not move in {depth.name!r} when the cap does. Give its own time of the clap: {command}"
        )
        raise Skip(f"the clock of {depth.name!r} is wrong") from None
    _write(fit, scene, out)


def _read_scene(inputs: Inputs) -> _Scene:
    cap_rows, cabin_from_cap = cap_in_cabin(inputs)
    camera = VideoStream(inputs, inputs.get(sources.cap_camera))
    depth, depth_spans = _placed_depth_camera(inputs)
    camera_clock = inputs.get(sources.synced_clock, camera.name)
    [depth_clock] = inputs.get(sources.synced_clock, depth.name).stretches

    cap_times = camera_clock.to_session(cap_rows["device_t"].to_numpy())
    is_timed = np.isfinite(cap_times)
    if np.isnan(depth_clock.offset) or not is_timed.any():
        raise Skip(f"{depth.name!r} and {camera.name!r} are not aligned")
    return _Scene(
        camera=camera,
        camera_clock=camera_clock,
        cap=Trajectory(cap_times[is_timed], cabin_from_cap[is_timed], LONGEST_CAP_STEP * camera.period),
        depth=depth,
        depth_clock=depth_clock,
        hand_time=inputs.get(sources.kept_clap, depth.name),
        read_cloud=_cloud_reader(depth, depth_spans),
        eye_offset=np.array(inputs.get(sources.eye_offset)),
    )


def _placed_depth_camera(inputs: Inputs) -> tuple[DepthStream, PoseSpans]:
    """The first depth camera whose place in the cabin is known, and its poses there."""
    names = inputs.get(sources.cameras_of_kind, "depth")
    for name in names:
        if spans := placements(inputs, name):
            return DepthStream(inputs, name), spans
    raise Skip("no depth camera is placed in the cabin" if names else "there is no depth camera")


def _cloud_reader(depth: DepthStream, spans: PoseSpans) -> ReadCloud:
    cabin_from_camera, is_placed, _ = spans.at(depth.times)
    matrices = cabin_from_camera.as_matrix().astype(np.float32)

    def read_cloud(frame: int) -> np.ndarray:
        return depth_points(depth.xyz(frame), matrices[frame]) if is_placed[frame] else np.empty((0, 3))

    return read_cloud


def _write(fit: FaceFit, scene: _Scene, out: Output) -> None:
    cap_fits = _cap_fit_rows(fit.placements, scene.camera, scene.camera_clock)
    out.keep(FaceFacts(eye_sd=fit.eye_sd))
    out.write("face", dict(zip(POSITION, fit.surface.points().T)))
    out.write("depth_clocks", pd.DataFrame([fit.clock._replace(via=scene.camera.name)]))
    out.write("cap_fits", cap_fits)

    drift_ppm = (fit.clock.rate - 1) * 1e6
    out.note(f"{scene.depth.name}: drift {drift_ppm:+.0f} ppm, clock within {fit.clock.error * 1e3:.1f} ms")
    for placement, slip in zip(fit.placements, cap_fits["slip"]):
        if slip > 0:
            out.note(f"the cap slipped by {slip:.1f} deg at {placement.start:.2f} s")


def _cap_fit_rows(on_head: list[Placement], camera: VideoStream, clock: Clock) -> pd.DataFrame:
    """Spans are stored on the device time of the cap's camera."""
    cap_from_face = stack(placement.cap_from_face for placement in on_head)
    slips = degrees_between(cap_from_face.rotation[1:], cap_from_face.rotation[:-1])
    return pd.DataFrame(
        {
            "stream": camera.name,
            "device_start": _next_frame_times(camera, clock, [placement.start for placement in on_head]),
            "device_end": _next_frame_times(camera, clock, [placement.end for placement in on_head]),
            **columns_of(cap_from_face),
            "slip": np.append(np.nan, slips),
            "n_frames": [placement.n_frames for placement in on_head],
            "rotation_sd": [placement.rotation_sd for placement in on_head],
        }
    )


def _next_frame_times(camera: VideoStream, clock: Clock, session_times: list[float]) -> np.ndarray:
    """The device time of the first frame at or after each session time; past the last frame, the stream's end."""
    device_times = np.append(camera.times, camera.end)
    # Unaligned frames repeat the time before them, which keeps the order that the search needs.
    ascending = pd.Series(clock.to_session(device_times)).ffill().fillna(-np.inf).to_numpy()
    return device_times[np.searchsorted(ascending, session_times).clip(0, len(camera))]
