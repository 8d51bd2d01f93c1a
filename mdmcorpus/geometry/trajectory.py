"""Sampling a timed series at other times, without bridging its gaps."""

from dataclasses import dataclass

import numpy as np

from mdmcorpus.geometry.pose import Pose, slerp


def bracket(times: np.ndarray, at: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each of `at`: the samples before and after it, and how far it lies between them (0 to 1, NaN outside).

    `times` is sorted and not empty. A time that hits a sample has that sample on both sides.
    """
    before = np.searchsorted(times, at, side="right") - 1
    inside = (before >= 0) & (at <= times[-1])
    before = before.clip(0)
    time_before = times[before]
    between_samples = time_before != at
    after = np.minimum(before + between_samples, len(times) - 1)
    span = times[after] - time_before
    share = (at - time_before) / np.where(span > 0, span, 1)
    return before, after, np.where(inside, share, np.nan)


@dataclass(frozen=True)
class Trajectory:
    """Poses at sorted times. Between two that lie further apart than `longest_step`, the pose is unknown."""

    times: np.ndarray
    poses: Pose
    longest_step: float  # seconds

    def at(self, times: np.ndarray) -> tuple[Pose, np.ndarray]:
        """A pose for each time, and a mask of those that are known."""
        before, after, share = bracket(self.times, times)
        known = np.isfinite(share) & (self.times[after] - self.times[before] <= self.longest_step)
        share = np.nan_to_num(share)
        first, second = self.poses[before], self.poses[after]
        position = first.translation + share[:, None] * (second.translation - first.translation)
        return Pose.from_components(position, slerp(first.rotation, second.rotation, share)), known
