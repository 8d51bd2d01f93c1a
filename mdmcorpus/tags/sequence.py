"""Following a rigid set of tags through consecutive frames."""

from collections import deque
from collections.abc import Iterable

import cv2
import numpy as np

from mdmcorpus.geometry.vectors import advance
from mdmcorpus.tags.detect import prepared, usual_decimation
from mdmcorpus.tags.tracker import STILL, Fit, Tracker

LONGEST_WAIT = 16  # frames between two runs of the detector while the body is lost
NEIGHBOURS = 0.11  # seconds; frames further apart say nothing about velocity
UNSEEN_SPIN = 150  # deg/s that a lone frame may have been turning at
SHAKY = 2  # degrees of `rotation_sd` beyond which a pose does not help to predict the next


def track(tracker: Tracker, images: Iterable[np.ndarray | None], times: np.ndarray) -> list[Fit | None]:
    """A fit for each frame in which the body can be seen.

    While it is lost, the detector runs only now and then. The frames in between are kept, and tracked backwards
    once it is found again, so the wait costs no labels.
    """
    fits: list[Fit | None] = [None] * len(times)
    skipped: deque[tuple[int, np.ndarray]] = deque(maxlen=LONGEST_WAIT)
    last: Fit | None = None
    lost = 0
    for index, image in enumerate(images):
        if image is None:
            continue
        image = prepared(image)
        fit = _step(tracker, image, fits, times, index, -1)
        if fit is None and last is not None and lost % 4 == 3:
            fit = tracker.follow(image, last.pose)
        if fit is None and (index == 0 or (lost + 1) % LONGEST_WAIT == 0 or index + 1 == len(times)):
            fit = _search(tracker, image, closely=lost % (8 * LONGEST_WAIT) == 2 * LONGEST_WAIT - 1)
        fits[index] = fit
        if fit is None:
            lost += 1
            skipped.append((index, image))
            continue
        last, lost = fit, 0
        for earlier, image in reversed(skipped):
            fits[earlier] = _step(tracker, image, fits, times, earlier, 1)
        skipped.clear()
    return _with_velocities(tracker, fits, times)


def _search(tracker: Tracker, image: np.ndarray, closely: bool) -> Fit | None:
    """One large tag is enough to start from, so a coarse search comes first."""
    usual = usual_decimation(image)
    return tracker.find(image, 2 * usual) or tracker.find(image, max(1, usual - closely))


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
    return tracker.follow(image, pose, velocity, like=neighbour)


def _with_velocities(tracker: Tracker, fits: list[Fit | None], times: np.ndarray) -> list[Fit | None]:
    """The last word on each pose, now that the frames on both sides of it give its velocity."""
    steps = [None, *(_velocity(fits, times, index, index + 1) for index in range(len(fits)))]
    for fit, before, after in zip(fits, steps, steps[1:]):
        known = [velocity for velocity in (before, after) if velocity is not None]
        if fit is not None:
            tracker.with_velocity(fit, (known[0] + known[-1]) / 2 if known else STILL)
            if not known:
                unseen = UNSEEN_SPIN * tracker.lens.readout / 2
                fit.verdict = fit.verdict._replace(rotation_sd=float(np.hypot(fit.rotation_sd, unseen)))
    return fits
