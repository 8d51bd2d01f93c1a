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
            if min(closing[-3:-1]) > picture.size / 2000 and np.mean(still) < 0.5 * max(closing[-2:]):
                clap = _closing(list(pictures), times[frame - BEFORE - AFTER : frame + 1])
                if clap and not (claps and clap.time - claps[-1].time < 0.2):
                    claps.append(clap)
    fastest = max((clap.level for clap in claps), default=0)
    return [clap._replace(level=clap.level - fastest) for clap in claps if clap.level > fastest - 4]


def _until(times: np.ndarray, claps: list[Clap]) -> Iterator[int]:
    for frame, time in enumerate(times):
        if time > (claps[-1].time + AFTER_SECONDS if claps else SEARCH_SECONDS):
            return
        yield frame


def _solid(mask: np.ndarray) -> np.ndarray:
    """A mask without the single pixels that flicker along every edge."""
    return cv2.erode(mask.view(np.uint8), np.ones((2, 2), np.uint8))


def _largest(mask: np.ndarray) -> np.ndarray:
    """A mask's largest solid part."""
    solid = cv2.dilate(_solid(mask), np.ones((2, 2), np.uint8), anchor=(0, 0))
    count, labels, sizes, _ = cv2.connectedComponentsWithStats(solid)
    return labels == (1 + sizes[1:, cv2.CC_STAT_AREA].argmax() if count > 1 else -1)


def _gaps(pictures: list[np.ndarray]) -> np.ndarray | None:
    """How many pixels the moving part still had to go, in each frame up to the last that may show it moving."""
    closed = np.min(pictures[BEFORE + 1 :], axis=0)  # several frames fill each other's holes
    left = _largest(pictures[1] < closed - APART)
    if not left.any():
        return None
    near, far = np.percentile(pictures[1][left], [5, 95]) + np.array([-APART, APART])
    there = (closed > near) & (closed < far)
    arrived = there & (closed < pictures[1] - APART)
    if _solid((pictures[1] < closed - APART) & (pictures[1] > near) & (pictures[1] < far)).sum() > 1.15 * left.sum():
        return None  # the whole board moved
    width, length = np.sqrt(np.linalg.eigvalsh(np.cov(np.nonzero(left))).clip(0))
    if not (
        0.3 * left.sum() < _largest(arrived).sum() and _solid(arrived).sum() < 1.3 * left.sum() and length > 2.5 * width
    ):
        return None  # it is no stick, or it came into sight or left it
    distance = cv2.distanceTransform((~there).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    parts = (
        _largest((picture < closed - APART) & (picture > near) & (picture < far)) for picture in pictures[: BEFORE + 1]
    )
    return np.array([np.sort(distance[part])[-4:].mean() if part.sum() >= 8 else 0 for part in parts])


def _closing(pictures: list[np.ndarray], times: np.ndarray) -> Clap | None:
    """When the moving part arrived, between two frames: its distance from its last place is extrapolated to zero."""
    gaps = _gaps(pictures)
    if gaps is None or (count := int(np.argmin(np.append(gaps, 0) > 2))) < BEFORE:
        return None
    gaps, since, step = gaps[:count], times[:count] - times[count - 1], times[count] - times[count - 1]
    speeds = -np.diff(gaps) / np.diff(since)
    gain, speed, gap = np.polyfit(since, gaps, 2) * (-2, -1, 1)
    if (
        speeds.min() <= 0
        or speeds[-1] < 0.7 * speeds.max()
        or speed < 0.9 * speeds.mean()
        or not max(2, gap / 1.6) < speed * step
    ):
        return None  # it slowed down, as a hand or a head does
    wait = 2 * gap / (speed + np.sqrt(speed**2 + 2 * max(gain, 0) * abs(gap)))
    return Clap(float(times[count - 1] + min(wait, 1.3 * step)), level=20 * np.log10(speed))
