"""Refining a depth camera's clock from head motion that the cap's camera saw too.

If a depth frame was really taken `delay` seconds after its clock says, the face in it has turned further than the cap
by `delay * angular velocity`. So under a wrong clock, the cap seems to move on the head whenever the head turns.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from mdmcorpus.geometry.pose import Rotation
from mdmcorpus.geometry.robust import student_weight
from mdmcorpus.label.face.registration import FacePoses
from mdmcorpus.label.face.timeline import Timeline
from mdmcorpus.store.clocks import Stretch
from mdmcorpus.sync.tolerances import DRIFT_SD

# All values here are rules of thumb. The `depth-clock` benchmark shows their effect on simulated drives.
COARSE_REACH = 60  # seconds either way, in case the clap that was seen was taken for the wrong one that was heard
COARSE_STEP = 0.05  # seconds
FAR_BETTER = 0.6  # a shift is taken only if it leaves less than this share of the present clock's misfit

CALM_SPEED, MOVING_SPEED = np.radians(10), np.radians(25)  # a second
FEWEST_CALM, FEWEST_MOVING = 5, 10  # frames
CALM_NEIGHBOURS = 5  # calm frames whose median gives the cap's placement at some time
CLOCK_SDS = (0.3, 0.1, 0.03, 0.01, 0, 0)  # seconds that the clock may still be off by, in each round
SD_PER_MEDIAN = 1.5  # a normal error's standard deviation over its median size (1.48)
LEAST_NOISE = 1e-3  # radians, in a frame's rotation
FIXED = 1e18  # a prior's information that holds its parameter still

# The stated error is `LEAST_ERROR` and `ERROR_SDS` standard errors, at the worse end of the recording.
LEAST_ERROR = 0.001  # seconds
ERROR_SDS = 4
HAND_TIME_ERROR = 0.01  # seconds that a time given by hand adds


class _Delays(NamedTuple):
    """What each of n frames in which the head moves says about the clock."""

    device_times: np.ndarray  # (n,)
    delays: np.ndarray  # (n,) seconds to add to its session time
    sds: np.ndarray  # (n,) seconds


def coarsely_shifted_clock(timeline: Timeline, faces: FacePoses) -> Stretch:
    """The clock shifted to where the face turns most like the cap, if that is far better than where it is."""
    face_turns = _turns_from_typical(faces.cabin_from_face.rotation)
    cap_turns = _turns_from_typical(timeline.cap.poses.rotation)
    axis = face_turns.std(axis=0).argmax()

    shifts = np.arange(-COARSE_REACH, COARSE_REACH + COARSE_STEP / 2, COARSE_STEP)
    shifted_times = timeline.times(faces.frames) + shifts[:, None]  # (shifts, n)
    misses = np.interp(shifted_times, timeline.cap.times, cap_turns[:, axis]) - face_turns[:, axis]
    misfit = np.abs(misses - np.median(misses, axis=1, keepdims=True)).mean(axis=1)
    present_misfit = misfit[np.abs(shifts) < 1.5 * COARSE_STEP].min()  # no shift, or one step either way
    if misfit.min() < FAR_BETTER * present_misfit:
        return timeline.clock._replace(offset=timeline.clock.offset + float(shifts[misfit.argmin()]))
    return timeline.clock


def _turns_from_typical(rotations: Rotation) -> np.ndarray:
    """(n, 3) rotation vectors in the cabin's frame, with a median of zero."""
    turns = (rotations * rotations.mean().inv()).as_rotvec()
    return turns - np.median(turns, axis=0)


def refined_clock(timeline: Timeline, faces: FacePoses, hand_time: float | None) -> Stretch:
    """The clock under which the cap does not seem to move on the head whenever the head turns.

    `delay = shift + drift * (device time - pivot)` is fitted by iteratively reweighted least squares, with a prior
    on the clock's whole drift. If a person gave the session time of `hand_time`, that is the pivot and there is no
    shift. If the head moves too little, the clock keeps its `method` and `error`.
    """
    clock = timeline.clock
    device_times = timeline.device_times[faces.frames]
    pivot = device_times.mean() if hand_time is None else hand_time
    prior = np.diag([0 if hand_time is None else FIXED, DRIFT_SD**-2])
    for clock_sd in CLOCK_SDS:
        measured = _measure_delays(timeline.with_clock(clock), faces)
        if measured is None:
            return clock
        # Scaled so that a frame without a delay counts as its inverse variance, against the prior and in the error.
        weights = student_weight(measured.delays, measured.sds**2 + clock_sd**2) / student_weight(0.0, 1.0)
        design = _design_matrix(measured.device_times, pivot)
        weighted = design.T * weights
        information = weighted @ design + prior
        shift, drift = np.linalg.solve(information, weighted @ measured.delays - prior @ [0, clock.rate - 1])
        clock = clock._replace(offset=clock.offset + shift - drift * pivot, rate=clock.rate + drift)

    ends = _design_matrix(device_times[[0, -1]], pivot)
    variances = np.einsum("ij,jk,ik->i", ends, np.linalg.inv(information), ends)
    error = LEAST_ERROR + ERROR_SDS * np.sqrt(variances.max())
    if hand_time is None:
        return clock._replace(method="motion", error=error)
    return clock._replace(error=min(clock.error, error + HAND_TIME_ERROR))


def _design_matrix(device_times: np.ndarray, pivot: float) -> np.ndarray:
    """(n, 2) derivatives of the delays by the shift and by the drift."""
    return np.column_stack([np.ones(len(device_times)), device_times - pivot])


def _measure_delays(timeline: Timeline, faces: FacePoses) -> _Delays | None:
    """`delay = apparent turn · velocity / |velocity|²`; None if there are too few calm frames, or moving ones."""
    velocity = timeline.cap_velocity(faces.frames)
    speed = np.linalg.norm(velocity, axis=1)
    calm = np.flatnonzero(speed < CALM_SPEED)
    moving = np.flatnonzero(speed > MOVING_SPEED)
    if len(calm) < FEWEST_CALM or len(moving) < FEWEST_MOVING:
        return None

    cap_from_face = timeline.cabin_from_cap(faces.frames).rotation.inv() * faces.cabin_from_face.rotation
    turns = (cap_from_face * cap_from_face[calm].mean().inv()).as_rotvec()
    # Calm frames show the true placement whatever the clock. Using the nearest ones allows for slips.
    calm_turns = median_filter(turns[calm], (CALM_NEIGHBOURS, 1), mode="mirror")
    next_calm = np.searchsorted(calm, moving).clip(0, len(calm) - 1)
    apparent_turns = turns[moving] - calm_turns[next_calm]

    delays = (apparent_turns * velocity[moving]).sum(axis=1) / speed[moving] ** 2
    rotation_noise = max(SD_PER_MEDIAN * np.median(np.abs(delays * speed[moving])), LEAST_NOISE)
    return _Delays(timeline.device_times[faces.frames[moving]], delays, rotation_noise / speed[moving])
