"""Refining a depth camera's clock from head motion that the cap's camera saw too."""

import numpy as np
from scipy.ndimage import median_filter

from mdmcorpus.geometry.pose import Rotation
from mdmcorpus.geometry.trajectory import Trajectory
from mdmcorpus.store.clocks import Stretch
from mdmcorpus.sync.fit import DRIFT_SD

SEARCH = 60  # seconds either way, in case the clap that was seen was taken for the wrong one that was heard
CALM, MOVING = np.radians(10), np.radians(25)  # per second
NUDGE = 0.01


def spin(cap: Trajectory, times: np.ndarray) -> np.ndarray:
    """The cap's (n, 3) angular velocity in its own frame; NaN where it is not known."""
    (before, known), (after, also) = cap.at(times - NUDGE), cap.at(times + NUDGE)
    return np.where((known & also)[:, None], (before.rotation.inv() * after.rotation).as_rotvec() / (2 * NUDGE), np.nan)


def coarse_shift(cap: Trajectory, times: np.ndarray, faces: Rotation) -> float:
    """The shift of these session times at which the face turns most like the cap; 0 unless another is far better."""
    own, theirs = (
        turns - np.median(turns, axis=0)
        for turns in (
            (faces * faces.mean().inv()).as_rotvec(),
            (cap.poses.rotation * cap.poses.rotation.mean().inv()).as_rotvec(),
        )
    )
    axis = own.std(0).argmax()
    shifts = np.arange(-SEARCH, SEARCH + 0.01, 0.05)
    misses = np.interp(times + shifts[:, None], cap.times, theirs[:, axis]) - own[:, axis]
    cost = np.abs(misses - np.median(misses, axis=1, keepdims=True)).mean(axis=1)
    return float(shifts[cost.argmin()]) if cost.min() < 0.6 * cost[np.abs(shifts) < 0.06].min() else 0.0


def refined(clock: Stretch, cap: Trajectory, device_times: np.ndarray, faces: Rotation, kept: float | None) -> Stretch:
    """The clock under which the cap does not seem to move on the head whenever the head turns.

    `kept` is a device time whose session time a person gave; then only the drift is fitted.
    """
    pivot = device_times.mean() if kept is None else kept
    for reach in (0.3, 0.1, 0.03, 0.01, 0, 0):  # seconds that the clock may still be off by
        times = clock.offset + clock.rate * device_times
        poses, velocity = cap.at(times)[0], spin(cap, times)
        speed = np.linalg.norm(velocity, axis=1)
        calm, moving = np.flatnonzero(speed < CALM), np.flatnonzero(speed > MOVING)
        if len(calm) < 5 or len(moving) < 10:
            return clock
        fits = poses.rotation.inv() * faces
        turns = (fits * fits[calm].mean().inv()).as_rotvec()
        usual = median_filter(turns[calm], (5, 1), mode="mirror")[np.searchsorted(calm, moving).clip(0, len(calm) - 1)]
        late = ((turns[moving] - usual) * velocity[moving]).sum(1) / speed[moving] ** 2  # what each frame says
        noise = max(1.5 * np.median(np.abs(late * speed[moving])), 1e-3) / speed[moving]
        weights = 1 / (noise**2 + reach**2 + late**2 / 4)
        terms = np.column_stack([np.ones(len(moving)), device_times[moving] - pivot])
        prior = np.diag([0 if kept is None else 1e18, DRIFT_SD**-2])
        information = (terms.T * weights) @ terms + prior
        shift, drift = np.linalg.solve(information, (terms.T * weights) @ late - prior @ [0, clock.rate - 1])
        clock = clock._replace(offset=clock.offset + shift - drift * pivot, rate=clock.rate + drift)
    ends = np.column_stack([np.ones(2), device_times[[0, -1]] - pivot])
    error = 0.001 + 4 * np.sqrt(np.einsum("ij,jk,ik->i", ends, np.linalg.inv(information), ends).max())
    return (
        clock._replace(method="motion", error=error)
        if kept is None
        else clock._replace(error=min(clock.error, error + 0.01))
    )
