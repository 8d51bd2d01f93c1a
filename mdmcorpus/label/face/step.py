"""The `face` step: the driver's face, the cap's seat on the head, and the depth camera's refined clock."""

from collections.abc import Callable
from concurrent.futures import Executor

import cv2
import numpy as np
import pandas as pd

from mdmcorpus.geometry.pose import POSITION, columns_of, degrees_between, stack
from mdmcorpus.geometry.squares import moved
from mdmcorpus.geometry.trajectory import Trajectory
from mdmcorpus.label.cameras import Spans, cap_in_cabin
from mdmcorpus.label.face.fit import ClockMismatch, FaceFit, NoFace
from mdmcorpus.query.streams import DepthStream, VideoStream
from mdmcorpus.store.clocks import Stretch
from mdmcorpus.store.records import Output, Skip
from mdmcorpus.store.session import SessionStore, quoted

EDGE = 0.018  # metres within a pixel's neighbours; across such a step, a depth camera invents points


def eye_offset(session: SessionStore) -> np.ndarray:
    return np.array(session.settings.driver.eye_offset or session.rig.settings.cap.eye_offset)


def fit_face(session: SessionStore, out: Output, pool: Executor) -> None:
    rows, cabin_from_cap = cap_in_cabin(session)
    clocks, camera = session.clocks(refined=False), VideoStream(session, session.rig.settings.cap.camera)
    cameras = [name for name in session.devices("depth") if len(Spans.of(session, "cameras", name).rows)]
    if not cameras:
        raise Skip("no depth camera is placed in the cabin" if session.devices("depth") else "there is no depth camera")
    depth = DepthStream(session, cameras[0])
    times, [clock] = clocks[camera.name].to_session(rows["device_t"].to_numpy()), clocks[depth.name].stretches
    if np.isnan(clock.offset) or np.isnan(times).all():
        raise Skip(f"{depth.name!r} and {camera.name!r} are not aligned")
    cap = Trajectory(times[np.isfinite(times)], cabin_from_cap[np.isfinite(times)], 2.5 * camera.period)
    kept = session.fact("sync", "hand_times").get(depth.name)
    fit = FaceFit(_clouds(session, depth), depth.times, clock, cap, eye_offset(session), kept)
    try:
        fit.run()
    except NoFace:
        raise Skip(f"{depth.name!r} shows no face in front of the cap") from None
    except ClockMismatch:
        if kept is None:
            out.write("depth_clocks", pd.DataFrame([Stretch(depth.name, 0)]))
        command = f"mdm sync {quoted(session.name)} --clap {quoted(depth.name)}=SECONDS"
        out.problem(
            f"the head does not move in {depth.name!r} when the cap does. Give its own time of the clap: {command}"
        )
        raise Skip(f"the clock of {depth.name!r} is wrong") from None

    out.facts["eye_sd"] = fit.eye_sd
    out.write("face", dict(zip(POSITION, fit.surface.points().T)))
    out.write("depth_clocks", pd.DataFrame([fit.clock._replace(via=camera.name)]))
    starts, ends, seats, n_frames, rotation_sd = zip(*fit.spans)
    poses = stack(seats)
    slips = np.append(np.nan, degrees_between(poses.rotation[1:], poses.rotation[:-1]))
    own = np.append(camera.times, camera.end)
    t = pd.Series(clocks[camera.name].to_session(own)).ffill().fillna(-np.inf)
    first, last = (own[np.searchsorted(t, bounds).clip(0, len(camera))] for bounds in (starts, ends))
    columns = {
        "device_start": first,
        "device_end": last,
        "slip": slips,
        "n_frames": n_frames,
        "rotation_sd": rotation_sd,
    }
    out.write("cap_fits", columns | columns_of(poses) | {"stream": camera.name})
    out.note(f"{depth.name}: drift {(fit.clock.rate - 1) * 1e6:+.0f} ppm, clock within {fit.clock.error * 1e3:.1f} ms")
    for start, slip in zip(starts, slips):
        if slip > 0:
            out.note(f"the cap slipped by {slip:.1f} deg at {start:.2f} s")


def _clouds(session: SessionStore, depth: DepthStream) -> Callable[[int], np.ndarray]:
    poses, placed, _ = Spans.of(session, "cameras", depth.name).at(depth.times)
    matrices = poses.as_matrix().astype(np.float32)

    def cloud(frame: int) -> np.ndarray:
        return depth_points(depth.xyz(frame), matrices[frame]) if placed[frame] else np.empty((0, 3))

    return cloud


def depth_points(xyz: np.ndarray, cabin_from_camera: np.ndarray) -> np.ndarray:
    """A depth picture's points in the cabin, without those that fly at the edges of things."""
    z, around = xyz[..., 2], np.ones((3, 3), np.uint8)
    step = cv2.dilate(np.fmax(z, 0), around) - cv2.erode(np.fmin(z, 1e3), around)
    return moved(cabin_from_camera, xyz[np.isfinite(z) & ((step < EDGE) | (len(z) == 1))])
