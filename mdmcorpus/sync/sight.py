"""Seeing a clapboard close in depth frames: something moves fast, and stops dead against its like."""

from collections import deque
from collections.abc import Callable, Iterator

import cv2
import numpy as np

from mdmcorpus.progress import progress
from mdmcorpus.sync.track import Clap

SEARCH_SECONDS = 600
AFTER_SECONDS = 20  # how long to keep looking for more claps
FAR = 10.0  # metres; stands in for no return
APART = 0.04  # metres between two surfaces that are not the same one
BEFORE, AFTER = 4, 3  # frames of closing and of stillness


def seen_claps(depth: Callable[[int], np.ndarray], times: np.ndarray) -> list[Clap]:
    """Claps among the frames that `depth` gives as z pictures."""
    claps: list[Clap] = []
    pictures: deque[np.ndarray] = deque(maxlen=BEFORE + 1 + AFTER)
    motion: deque[int] = deque(maxlen=BEFORE + AFTER)
    for frame in progress(_until(times, claps), "Looking for the clap in depth"):
        picture = np.fmin(depth(frame), FAR)
        if pictures:
            motion.append(cv2.countNonZero(_solid(cv2.absdiff(picture, pictures[-1]) > APART)))
        pictures.append(picture)
        if len(motion) == motion.maxlen:
            closing, still = list(motion)[:BEFORE], list(motion)[BEFORE:]
            if min(closing[-3:-1]) > picture.size / 2000 and max(still) < 0.25 * max(closing[-2:]):
                time = _closing_time(list(pictures), times[frame - BEFORE - AFTER : frame + 1])
                if time is not None and not (claps and time - claps[-1].time < 0.2):
                    claps.append(Clap(time))
    return claps


def _until(times: np.ndarray, claps: list[Clap]) -> Iterator[int]:
    for frame, time in enumerate(times):
        if time > (claps[-1].time + AFTER_SECONDS if claps else SEARCH_SECONDS):
            return
        yield frame


def _solid(mask: np.ndarray) -> np.ndarray:
    """A mask without the single pixels that flicker along every edge."""
    return cv2.erode(mask.view(np.uint8), np.ones((2, 2), np.uint8))


def _closing_time(pictures: list[np.ndarray], times: np.ndarray) -> float | None:
    """When the moving part arrived, between two frames: its distance from its last place is extrapolated to zero."""
    closed = pictures[BEFORE + 1]
    left = _solid(pictures[BEFORE - 3] < closed - APART) > 0
    arrived = _solid(closed < pictures[BEFORE - 3] - APART) > 0
    if not left.any() or arrived.sum() < 0.3 * left.sum():
        return None  # it went out of sight
    near, far = np.percentile(pictures[BEFORE - 3][left], [5, 95]) + np.array([-APART, APART])
    elsewhere = ((closed < near) | (closed > far)).view(np.uint8)
    distance = cv2.distanceTransform(elsewhere, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    gaps = []
    for picture in pictures[: BEFORE + 1]:
        ahead = (picture < closed - APART) & (picture > near) & (picture < far)
        outline = cv2.morphologyEx(ahead.view(np.uint8), cv2.MORPH_OPEN, np.ones((2, 2), np.uint8)) > 0
        gaps.append(np.sort(distance[outline])[-3:].mean() if outline.sum() >= 6 else 0.0)
    last = max((row for row, gap in enumerate(gaps) if gap > 1.5), default=0)
    if last < 2:
        return None
    speeds = -np.diff(gaps[last - 2 : last + 1]) / np.diff(times[last - 2 : last + 1])
    step = times[last + 1] - times[last]
    if speeds.min() <= 0 or speeds[1] < 0.7 * speeds[0] or speeds[1] * step < 1.5 or gaps[last] > 2.5 * speeds[1] * step:
        return None  # it slowed down, as a hand or a head does
    gain = max(0, (speeds[1] - speeds[0]) / ((times[last] - times[last - 2]) / 2))
    speed = speeds[1] + gain * (times[last] - times[last - 1]) / 2
    wait = 2 * gaps[last] / (speed + np.sqrt(speed**2 + 2 * gain * gaps[last]))
    return float(times[last] + min(wait, 1.3 * step))
