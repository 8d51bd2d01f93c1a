"""Where one camera was over its recording, from the anchor tags in a sample of its frames."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mdmcorpus.geometry.matrices import moved
from mdmcorpus.geometry.pose import Pose, degrees_between
from mdmcorpus.query.streams import Stream, VideoStream
from mdmcorpus.tags.detect import detect_still, prepared, usual_decimation
from mdmcorpus.tags.tracker import Fit, Tracker

# The limits below are rules of thumb that were tried on simulated recordings.
SECONDS_A_SAMPLE, FEWEST_SAMPLES, MOST_SAMPLES = 30, 10, 80
FEWEST_ANCHORS = 2  # one tag alone may be tilted either way
LEAST_FITTED = 0.7  # of the anchors that the detector reads; if fewer fit one pose, they contradict the map
WORST_FIT = 0.15  # degrees between the anchors in the picture and in the map
WORST_ROTATION_SD = 0.5  # degrees
MOST_SHAKE = 0.25  # degrees between one sample and the next, in a camera that is fixed to the car
# A bump must move the anchors in the picture by more than each of these three.
SMALLEST_BUMP = 0.08  # degrees
SMALLEST_BUMP_PIXELS = 0.5
SHAKES_A_BUMP = 4  # times the usual shift between samples
# A camera with more placements than both of these is not bumped, but keeps moving.
MOST_PLACEMENTS, SAMPLES_A_PLACEMENT = 3, 4


class NotPlaced(Exception):
    """With the cause and the remedy."""


class Placement(NamedTuple):
    start: float  # device time
    end: float
    cabin_from_camera: Pose
    n_tags: int
    fit_error: float  # pixels
    rotation_sd: float  # degrees
    position_sd: float  # metres


@dataclass
class AnchorView:
    """One camera's view of the anchors, in whichever frames are asked for."""

    stream: Stream
    tracker: Tracker
    misfits: int = 0  # frames whose anchors contradict the map
    _fits: dict[int, Fit | None] = field(default_factory=dict)

    def fit(self, frame: int) -> Fit | None:
        """`camera_from_cabin`, if the frame shows it clearly."""
        if frame not in self._fits:
            image = next(self.stream.greys([frame]))
            self._fits[frame] = None if image is None else self._fitted(prepared(image))
        return self._fits[frame]

    def _fitted(self, image: np.ndarray) -> Fit | None:
        anchors = self.tracker.body
        detections = detect_still(image, anchors.family, usual_decimation(image))
        n_detected = len(detections.keys() & set(anchors.tags))
        fit = self.tracker.from_detections(image, detections)
        if fit is None or len(fit.tags) < LEAST_FITTED * n_detected or self.degrees(fit.verdict.error) > WORST_FIT:
            self.misfits += n_detected >= FEWEST_ANCHORS
            return None
        is_clear = fit.is_sure and len(fit.tags) >= FEWEST_ANCHORS and fit.rotation_sd <= WORST_ROTATION_SD
        return fit if is_clear else None

    def degrees(self, pixels: float) -> float:
        return float(np.degrees(pixels / self.tracker.lens.fx))

    def shift(self, first: Fit, second: Fit) -> float:
        """How far, in degrees, the anchors lie apart in two fits' pictures."""
        corners = self.tracker.body.corners[min(first.tags, second.tags, key=len)]
        before, after = (self.tracker.lens.project(moved(fit.pose, corners)) for fit in (first, second))
        return self.degrees(np.linalg.norm(after - before, axis=-1).mean())


def find_placements(stream: Stream, tracker: Tracker) -> list[Placement]:
    """One for each span in which the camera was not bumped. Raises `NotPlaced`."""
    view = AnchorView(stream, tracker)
    fits = {int(frame): fit for frame in _sampled_frames(stream) if (fit := view.fit(frame))}
    shifts = [view.shift(*pair) for pair in pairwise(fits.values())]
    shake = float(np.median(shifts)) if len(shifts) > 2 else 0.0
    smallest_bump = max(SMALLEST_BUMP, SHAKES_A_BUMP * shake, view.degrees(SMALLEST_BUMP_PIXELS))

    def is_like(first: Fit, frame: int) -> bool:
        fit = view.fit(frame)
        return fit is not None and view.shift(first, fit) < smallest_bump

    runs: list[list[int]] = []  # of sampled frames with one placement
    for frame in fits:
        if runs and is_like(fits[runs[-1][0]], frame):
            runs[-1].append(frame)
        else:
            runs.append([frame])

    if view.misfits > len(fits):
        raise NotPlaced(
            "the anchors in its picture do not fit the map. Check its lens, and that stabilisation and zoom were off"
        )
    if len(fits) < min(2, len(stream)):
        raise NotPlaced("it sees fewer than two anchors clearly. Fix more anchors in its view, and calibrate again")
    if shake > MOST_SHAKE or len(runs) > max(MOST_PLACEMENTS, len(fits) / SAMPLES_A_PLACEMENT):
        raise NotPlaced(
            "its picture keeps moving against the car. Turn electronic stabilisation off, and tighten the mount"
        )

    bounds = np.append(stream.times, stream.end)
    placements = []
    for index, run in enumerate(runs):
        is_same = partial(is_like, fits[run[0]])
        first = _last_true(is_same, run[0], runs[index - 1][-1]) if index else 0
        last = _last_true(is_same, run[-1], runs[index + 1][0]) if index + 1 < len(runs) else len(stream) - 1
        placements.append(_pooled([fits[frame] for frame in run], bounds[first], bounds[last + 1]))
    return placements


def _sampled_frames(stream: Stream) -> np.ndarray:
    """Spread evenly. Of a video, they are keyframes where it has enough, since those decode alone."""
    count = int(np.clip(stream.end / SECONDS_A_SAMPLE, FEWEST_SAMPLES, MOST_SAMPLES))
    frames = np.linspace(0, len(stream) - 1, count).astype(int)
    if isinstance(stream, VideoStream) and len(stream.keyframes) >= count / 2:
        frames[:-1] = stream.keyframes[np.searchsorted(stream.keyframes, frames[:-1], side="right") - 1]
    return np.unique(frames)


def _last_true(holds: Callable[[int], bool], inside: int, outside: int) -> int:
    """By bisection, the last frame on the way from `inside` to `outside` at which something holds."""
    while abs(outside - inside) > 1:
        middle = (inside + outside) // 2
        if holds(middle):
            inside = middle
        else:
            outside = middle
    return inside


def _pooled(fits: list[Fit], start: float, end: float) -> Placement:
    """The mean of a run's poses, weighted by the inverse of their variance.

    The map's errors are the same in all of them, and do not average away. So the stated variance is that of the best
    single fit, plus the scatter of the fits about their mean.
    """
    poses = Pose.from_matrix(np.array([fit.pose for fit in fits])).inv()
    weights = np.array([fit.rotation_sd**-2 for fit in fits])
    mean = Pose.from_components(np.average(poses.translation, axis=0, weights=weights), poses.rotation.mean(weights))
    rotation_scatter = np.average(degrees_between(poses.rotation, mean.rotation) ** 2, weights=weights)
    position_scatter = np.average(np.linalg.norm(poses.translation - mean.translation, axis=1) ** 2, weights=weights)

    best = min(fits, key=lambda fit: fit.rotation_sd)
    # A turn w and a shift s of `camera_from_cabin`, whose translation is t, move the camera by t x w + s, in size.
    camera_motion = np.hstack([np.cross(np.eye(3), best.pose[:3, 3]), np.eye(3)])  # (3, 6)
    position_variance = np.trace(camera_motion @ best.covariance @ camera_motion.T)
    return Placement(
        start,
        end,
        mean,
        n_tags=len(best.tags),
        fit_error=best.verdict.error,
        rotation_sd=float(np.sqrt(best.rotation_sd**2 + rotation_scatter)),
        position_sd=float(np.sqrt(position_variance + position_scatter)),
    )
