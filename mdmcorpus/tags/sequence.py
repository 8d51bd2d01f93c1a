"""Following a rigid set of tags through consecutive frames."""

from collections import deque
from collections.abc import Iterable

import numpy as np

from mdmcorpus.geometry.matrices import turn_between
from mdmcorpus.geometry.vectors import advance
from mdmcorpus.tags.detect import prepared, usual_decimation
from mdmcorpus.tags.tracker import STILL, Fit, Tracker

EARLIER, LATER = -1, 1  # the sides of a frame

# All of these are rules of thumb. While the body is lost, so many frames pass between:
RETRY_WAIT = 4  # two looks at where it was last seen
DETECTOR_WAIT = 16  # two runs of the detector
CLOSE_SEARCH_WAIT = 8 * DETECTOR_WAIT  # two runs of it at a finer resolution,
FIRST_CLOSE_SEARCH = 2 * DETECTOR_WAIT  # and before the first such run
NEIGHBOUR_SECONDS = 0.11  # frames further apart say nothing about velocity
UNSEEN_SPIN = 150  # deg/s that a lone frame may have been turning at
SHAKY_ROTATION_SD = 2  # degrees; a less certain rotation does not help to predict the next


def track(tracker: Tracker, images: Iterable[np.ndarray | None], times: np.ndarray) -> list[Fit | None]:
    """A fit for each frame in which the body can be seen. A frame that could not be decoded is None.

    While the body is lost, the detector runs only now and then. The frames in between are kept, and tracked backwards
    once it is found again, so the wait costs no labels.
    """
    fits: list[Fit | None] = [None] * len(times)
    unfitted: deque[tuple[int, np.ndarray]] = deque(maxlen=DETECTOR_WAIT)
    last_fit: Fit | None = None
    frames_lost = 0
    for index, image in enumerate(images):
        if image is None:
            continue
        image = prepared(image)
        fit = _follow_from(EARLIER, tracker, image, fits, times, index)
        if fit is None:
            frames_lost += 1
            fit = _recover(tracker, image, last_fit, frames_lost, must_search=index in (0, len(times) - 1))
        if fit is None:
            unfitted.append((index, image))
            continue
        fits[index] = last_fit = fit
        frames_lost = 0
        while unfitted:
            earlier_index, earlier_image = unfitted.pop()
            fits[earlier_index] = _follow_from(LATER, tracker, earlier_image, fits, times, earlier_index)
    _correct_rolling_shutter(tracker, fits, times)
    return fits


def _follow_from(
    side: int, tracker: Tracker, image: np.ndarray, fits: list[Fit | None], times: np.ndarray, index: int
) -> Fit | None:
    """Follow the body into frame `index` from the two neighbouring frames on one side."""
    neighbour = _fit_at(fits, index + side)
    if neighbour is None:
        return None
    velocity = _velocity(fits, times, index + 2 * side, index + side)
    if velocity is None:
        velocity = STILL
    pose = neighbour.pose.copy()
    advance(pose, velocity, times[index] - times[index + side])
    return tracker.follow(image, pose, velocity, previous=neighbour)


def _recover(
    tracker: Tracker, image: np.ndarray, last_fit: Fit | None, frames_lost: int, must_search: bool
) -> Fit | None:
    """Look for a lost body, in whichever ways are due. `frames_lost` counts this frame too."""
    fit = None
    if last_fit is not None and frames_lost % RETRY_WAIT == 0:
        fit = tracker.follow(image, last_fit.pose)
    if fit is None and (must_search or frames_lost % DETECTOR_WAIT == 0):
        usual = usual_decimation(image)
        finest = max(1, usual - 1) if frames_lost % CLOSE_SEARCH_WAIT == FIRST_CLOSE_SEARCH else usual
        # One large tag is enough to start from, so a coarse search comes first.
        fit = tracker.find(image, 2 * usual) or tracker.find(image, finest)
    return fit


def _correct_rolling_shutter(tracker: Tracker, fits: list[Fit | None], times: np.ndarray) -> None:
    """The last word on each pose, now that the frames on both sides of it give its velocity."""
    to_next = [_velocity(fits, times, index, index + 1) for index in range(len(fits))]
    from_previous = [None, *to_next[:-1]]
    for fit, before, after in zip(fits, from_previous, to_next):
        if fit is None:
            continue
        known = [velocity for velocity in (before, after) if velocity is not None]
        if known:
            tracker.with_velocity(fit, (known[0] + known[-1]) / 2)
        else:
            tracker.with_velocity(fit, STILL)
            unseen_turn = UNSEEN_SPIN * tracker.lens.readout / 2
            fit.verdict = fit.verdict._replace(rotation_sd=float(np.hypot(fit.rotation_sd, unseen_turn)))


def _velocity(fits: list[Fit | None], times: np.ndarray, first: int, second: int) -> np.ndarray | None:
    """The body's (6,) velocity between two frames, if they tell it."""
    start, end = _fit_at(fits, first), _fit_at(fits, second)
    if start is None or end is None:
        return None
    seconds = times[second] - times[first]
    if not 0 < abs(seconds) < NEIGHBOUR_SECONDS:
        return None
    if start.ambiguous or end.ambiguous or max(start.rotation_sd, end.rotation_sd) > SHAKY_ROTATION_SD:
        turn = np.zeros(3)
    else:
        turn = turn_between(start.pose, end.pose)
    return np.concatenate([turn, end.pose[:3, 3] - start.pose[:3, 3]]) / seconds


def _fit_at(fits: list[Fit | None], index: int) -> Fit | None:
    return fits[index] if 0 <= index < len(fits) else None
