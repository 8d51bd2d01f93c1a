"""Seeing a clapboard close in depth frames: a stick moves fast, and stops dead against something at its own depth.

A depth picture is (rows, columns) distances along the camera's axis, in metres. A *clip* is `CLOSING_FRAMES + 1 +
STILL_FRAMES` consecutive pictures, in which the stick may arrive just before or just after the middle one.
"""

from collections import deque
from collections.abc import Callable, Iterator

import cv2
import numpy as np

from mdmcorpus.progress import progress
from mdmcorpus.sync.observations import Clap

# All values here are rules of thumb.
SEARCH_SECONDS = 600  # from the start, in which the first clap must lie
AFTER_SECONDS = 20  # how long to keep looking for more claps
SHORTEST_INTERVAL = 0.2  # seconds between two claps
SPEED_RANGE_DB = 4  # below the fastest closing, in which others count as claps
NO_RETURN = 10.0  # metres; stands in where the camera measured nothing
APART = 0.04  # metres between two surfaces that are not the same one
CLOSING_FRAMES, STILL_FRAMES = 4, 3
OPEN_FRAME = 1  # of a clip: the picture in which the stick is looked for, while it is still well away

# Motion that stops.
LEAST_MOVING_SHARE = 1 / 2000  # of a picture's pixels, which change from frame to frame while the stick closes
MOST_MOTION_LEFT = 0.5  # afterwards, as a share of that

# The stick. Areas are multiples of the one that it has in `OPEN_FRAME`.
DEPTH_PERCENTILES = (5, 95)  # of its pixels, which give its range of depth
MOST_VACATED_AREA = 1.15  # at its depth. If more was vacated, the whole board moved
LEAST_ARRIVED_AREA, MOST_ARRIVED_AREA = 0.3, 1.3  # outside these, something came into sight or left it
LEAST_ELONGATION = 2.5  # its length over its width
FEWEST_PIXELS = 8  # that show it at all
TIP_PIXELS = 4  # the farthest from the board, whose mean distance is the gap

# Its approach.
CLOSED_GAP = 2  # pixels
LEAST_SPEED = 2  # pixels a frame, at the end
LAST_OVER_TOP_SPEED = 0.7  # the least ratio of its last measured speed to its highest
FINAL_OVER_MEAN_SPEED = 0.9  # the least ratio of its fitted final speed to its mean
MOST_FRAMES_TO_GO = 1.6  # at its final speed, from the last picture that shows it open
LATEST_ARRIVAL = 1.3  # frames after that picture

_TWO_BY_TWO = np.ones((2, 2), np.uint8)


def seen_claps(depth_picture: Callable[[int], np.ndarray], times: np.ndarray) -> list[Clap]:
    """The claps in a depth camera's frames, given their (n,) device times and a way to read each by its number."""
    claps: list[Clap] = []
    clip_length = CLOSING_FRAMES + 1 + STILL_FRAMES
    clip: deque[np.ndarray] = deque(maxlen=clip_length)
    changed_pixels: deque[int] = deque(maxlen=clip_length - 1)
    for frame in progress(_frames_to_search(times, claps), "Looking for the clap in depth"):
        picture = np.fmin(depth_picture(frame), NO_RETURN)
        if clip:
            changed_pixels.append(cv2.countNonZero(_without_flicker(cv2.absdiff(picture, clip[-1]) > APART)))
        clip.append(picture)
        if len(clip) < clip_length or not _motion_stops(list(changed_pixels), picture.size):
            continue
        gaps = _stick_gaps(list(clip))
        if gaps is None:
            continue
        clap = _arrival(gaps, times[frame + 1 - clip_length : frame + 1])
        if clap is not None and (not claps or clap.time - claps[-1].time >= SHORTEST_INTERVAL):
            claps.append(clap)
    fastest = max((clap.level for clap in claps), default=0)
    return [clap._replace(level=clap.level - fastest) for clap in claps if clap.level > fastest - SPEED_RANGE_DB]


def _frames_to_search(times: np.ndarray, claps_so_far: list[Clap]) -> Iterator[int]:
    """Frame numbers until it is time to give up, which depends on the claps that the caller adds meanwhile."""
    for frame, time in enumerate(times):
        deadline = claps_so_far[-1].time + AFTER_SECONDS if claps_so_far else SEARCH_SECONDS
        if time > deadline:
            return
        yield frame


def _motion_stops(changed_pixels: list[int], picture_size: int) -> bool:
    """A quick test of a clip, from the number of pixels that changed between each two of its pictures."""
    closing, still = changed_pixels[:CLOSING_FRAMES], changed_pixels[CLOSING_FRAMES:]
    # The last change while closing may be slight, if the stick had almost arrived.
    was_moving = min(closing[-3:-1]) > LEAST_MOVING_SHARE * picture_size
    return was_moving and bool(np.mean(still) < MOST_MOTION_LEFT * max(closing[-2:]))


def _stick_gaps(clip: list[np.ndarray]) -> np.ndarray | None:
    """(CLOSING_FRAMES + 1,) pixels that the stick's tip had to go in a clip's first pictures; None if no stick."""
    closed = np.min(clip[CLOSING_FRAMES + 1 :], axis=0)  # several pictures fill each other's holes
    opened = clip[OPEN_FRAME]
    stick = _largest_part(opened < closed - APART)
    if not stick.any():
        return None
    near, far = np.percentile(opened[stick], DEPTH_PERCENTILES) + np.array([-APART, APART])

    def at_stick_depth(picture: np.ndarray) -> np.ndarray:
        return (picture > near) & (picture < far)

    def vacated_since(picture: np.ndarray) -> np.ndarray:
        return at_stick_depth(picture) & (picture < closed - APART)

    board = at_stick_depth(closed)
    arrived = board & (closed < opened - APART)
    if not _is_a_closing_stick(stick, vacated_since(opened), arrived):
        return None

    distance_to_board = cv2.distanceTransform((~board).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    gaps = []
    for picture in clip[: CLOSING_FRAMES + 1]:
        distances = distance_to_board[_largest_part(vacated_since(picture))]
        gaps.append(np.sort(distances)[-TIP_PIXELS:].mean() if len(distances) >= FEWEST_PIXELS else 0)
    return np.array(gaps)


def _is_a_closing_stick(stick: np.ndarray, vacated: np.ndarray, arrived: np.ndarray) -> bool:
    """From masks of the largest thing that moved, of all that left its depth, and of all that came there."""
    area = stick.sum()
    if _without_flicker(vacated).sum() > MOST_VACATED_AREA * area:
        return False
    width, length = np.sqrt(np.linalg.eigvalsh(np.cov(np.nonzero(stick))).clip(0))  # along its principal axes
    return bool(
        _largest_part(arrived).sum() > LEAST_ARRIVED_AREA * area
        and _without_flicker(arrived).sum() < MOST_ARRIVED_AREA * area
        and length > LEAST_ELONGATION * width
    )


def _arrival(gaps: np.ndarray, clip_times: np.ndarray) -> Clap | None:
    """When the stick arrived, between two frames; None if it slowed down first, as a hand or a head does.

    `gap(t) = last_gap - speed t - acceleration t² / 2` is fitted to the pictures that show it open, with t = 0 at the
    last of them, and solved for zero. The clap's level is that speed in dB.
    """
    open_count = int(np.argmin(np.append(gaps, 0) > CLOSED_GAP))
    if open_count < CLOSING_FRAMES:
        return None
    last_open_time = clip_times[open_count - 1]
    frame_interval = clip_times[open_count] - last_open_time
    t = clip_times[:open_count] - last_open_time
    gaps = gaps[:open_count]

    speeds = -np.diff(gaps) / np.diff(t)
    quadratic, linear, last_gap = np.polyfit(t, gaps, 2)
    speed, acceleration = -linear, -2 * quadratic
    slows_down = (
        speeds.min() <= 0
        or speeds[-1] < LAST_OVER_TOP_SPEED * speeds.max()
        or speed < FINAL_OVER_MEAN_SPEED * speeds.mean()
    )
    arrives_soon = speed * frame_interval > max(LEAST_SPEED, last_gap / MOST_FRAMES_TO_GO)
    if slows_down or not arrives_soon:
        return None
    # This form of the quadratic's root also holds without acceleration.
    wait = 2 * last_gap / (speed + np.sqrt(speed**2 + 2 * max(acceleration, 0) * abs(last_gap)))
    return Clap(float(last_open_time + min(wait, LATEST_ARRIVAL * frame_interval)), level=20 * np.log10(speed))


def _without_flicker(mask: np.ndarray) -> np.ndarray:
    """A mask as 0 and 1, eroded so that the single pixels which flicker along every edge are gone."""
    return cv2.erode(mask.view(np.uint8), _TWO_BY_TWO)


def _largest_part(mask: np.ndarray) -> np.ndarray:
    """The largest connected part of a mask, after a morphological opening."""
    opened = cv2.dilate(_without_flicker(mask), _TWO_BY_TWO, anchor=(0, 0))
    count, labels, statistics, _ = cv2.connectedComponentsWithStats(opened)
    if count == 1:  # label 0 is the background
        return np.zeros_like(mask)
    return labels == 1 + statistics[1:, cv2.CC_STAT_AREA].argmax()
