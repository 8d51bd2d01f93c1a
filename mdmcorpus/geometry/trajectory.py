"""Sampling a timed series at other times, without bridging its gaps."""

from dataclasses import dataclass

import numpy as np

from mdmcorpus.geometry.pose import Pose, slerp


def bracket(times: np.ndarray, at: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each of `at`: the samples before and after it, and how far it lies between them (NaN outside).

    `times` is sorted and not empty. A time that hits a sample has that sample on both sides.
    """
    before = np.searchsorted(times, at, side="right") - 1
    inside = (before >= 0) & (at <= times[-1])
    earlier = times[before := before.clip(0)]
    after = np.minimum(before + (earlier != at), len(times) - 1)
    span = times[after] - earlier
    return before, after, np.where(inside, (at - earlier) / np.where(span > 0, span, 1), np.nan)


@dataclass(frozen=True)
class Trajectory:
    """Poses at sorted times. Between two that lie further apart than `longest_step`, the pose is unknown."""

    times: np.ndarray
    poses: Pose
    longest_step: float

    def at(self, times: np.ndarray) -> tuple[Pose, np.ndarray]:
        """A pose for each time, and a mask of those that are known."""
        before, after, share = bracket(self.times, times)
        known = np.isfinite(share) & (self.times[after] - self.times[before] <= self.longest_step)
        first, second, share = self.poses[before], self.poses[after], np.nan_to_num(share)
        position = first.translation + share[:, None] * (second.translation - first.translation)
        return Pose.from_components(position, slerp(first.rotation, second.rotation, share)), known
