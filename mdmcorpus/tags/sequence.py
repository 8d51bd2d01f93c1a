"""Following a rigid set of tags through consecutive frames."""

from collections import deque
from collections.abc import Iterable

import cv2
import numpy as np

from mdmcorpus.tags.detect import prepared, usual_decimation
from mdmcorpus.tags.edges import advance
from mdmcorpus.tags.tracker import STILL, Fit, Tracker

LONGEST_WAIT = 16  # frames between two runs of the detector while the body is lost
NEIGHBOURS = 0.11  # seconds; frames further apart say nothing about velocity
UNSEEN_SPIN = 150  # deg/s that a lone frame may have been turning at
SHAKY = 2  # degrees of `rotation_sd` beyond which a pose does not help to predict the next


def track(tracker: Tracker, images: Iterable[np.ndarray | None], times: np.ndarray) -> list[Fit | None]:
    """A fit for each frame in which the body can be seen.

    While it is lost, the detector runs ever more rarely. The frames in between are kept, and tracked backwards
    once it is found again, so the wait costs no labels.
    """
    fits: list[Fit | None] = [None] * len(times)
    skipped: deque[tuple[int, np.ndarray]] = deque(maxlen=LONGEST_WAIT)
    last: Fit | None = None
    lost = searches = 0
    for index, image in enumerate(images):
        if image is None:
            continue
        image = prepared(image)
        fit = _step(tracker, image, fits, times, index, -1)
        if fit is None and last is not None and lost:
            fit = tracker.follow(image, last.pose)
        if fit is None and (lost % LONGEST_WAIT == 0 or lost in (2, 6)):
            searches += 1
            fit = tracker.find(image, max(1, usual_decimation(image) - (searches % 8 == 0)))
        fits[index] = fit
        if fit is None:
            lost += 1
            skipped.append((index, image))
            continue
        last, lost, searches = fit, 0, 0
        for earlier, image in reversed(skipped):
            fits[earlier] = _step(tracker, image, fits, times, earlier, 1)
        skipped.clear()
    return _with_velocities(tracker, fits, times)


def _velocity(fits: list[Fit | None], times: np.ndarray, first: int, second: int) -> np.ndarray | None:
    if not (0 <= first < len(fits) and 0 <= second < len(fits)):
        return None
    start, end, seconds = fits[first], fits[second], times[second] - times[first]
    if start is None or end is None or not 0 < abs(seconds) < NEIGHBOURS:
        return None
    if start.ambiguous or end.ambiguous or max(start.rotation_sd, end.rotation_sd) > SHAKY:
        turn = np.zeros(3)
    else:
        turn = cv2.Rodrigues(end.pose[:3, :3] @ start.pose[:3, :3].T)[0].ravel()
    return np.concatenate([turn, end.pose[:3, 3] - start.pose[:3, 3]]) / seconds


def _step(
    tracker: Tracker, image: np.ndarray, fits: list[Fit | None], times: np.ndarray, index: int, side: int
) -> Fit | None:
    """Follow the body from the neighbouring frames on one side."""
    neighbour = fits[index + side] if 0 <= index + side < len(fits) else None
    if neighbour is None:
        return None
    velocity = _velocity(fits, times, index + 2 * side, index + side)
    velocity, pose = STILL if velocity is None else velocity, neighbour.pose.copy()
    advance(pose, velocity, times[index] - times[index + side])
    return tracker.follow(image, pose, velocity)


def _with_velocities(tracker: Tracker, fits: list[Fit | None], times: np.ndarray) -> list[Fit | None]:
    """The last word on each pose, now that the frames on both sides of it give its velocity."""
    velocities = []
    for index in range(len(fits)):
        sides = (_velocity(fits, times, index + side, index) for side in (-1, 1))
        velocities.append([velocity for velocity in sides if velocity is not None])
    for fit, known in zip(fits, velocities):
        if fit is not None:
            tracker.with_velocity(fit, sum(known, STILL) / max(len(known), 1))
            if not known:
                fit.covariance[:3, :3] += np.eye(3) * (np.radians(UNSEEN_SPIN) * tracker.lens.readout / 2) ** 2 / 3
    return fits
