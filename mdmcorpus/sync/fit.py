"""Fitting a clock to measured lags: one drift, and an offset that steps where a recorder dropped samples."""

from dataclasses import dataclass

import numpy as np

from mdmcorpus.store.clocks import Stretch
from mdmcorpus.sync.drift import estimate_drift
from mdmcorpus.sync.levels import level_of, segment_numbers
from mdmcorpus.sync.tolerances import DRIFT_SD, FRAME, PATH_SPREAD

# All values here are rules of thumb. The `sync-hard` benchmark shows their effect on simulated sound.
MATCH_BLUR = 0.6  # seconds, just over half a window: a match says that its lag held at some moment this near its time
MATCHES_PER_STEP = 2  # by which each step lowers a fit's support
LEAST_SCATTER = PATH_SPREAD / 3  # seconds: lags from one source agree, yet share the error of its path
LONGEST_UNHEARD = 60  # seconds beyond the outermost match. Further on, a clock may have stepped unnoticed ...
UNHEARD_DRIFT = 4 * DRIFT_SD  # ... so its error grows by this much a second, which makes it more than a frame
COARSE_NOISE = PATH_SPREAD / 2  # seconds; noisier lags are too coarse to locate a step
STEADY_SHARE = 0.9  # of such coarse lags, that must agree for the clock to count as steady

# Estimating the noise of lags from waveforms.
FEWEST_BENDS = 9  # with fewer, `USUAL_NOISE` is assumed
BEND_QUANTILE = 0.4  # low enough to pass over outliers and changes of talker
LEAST_NOISE, USUAL_NOISE, MOST_NOISE = 4e-5, 1e-4, 2e-4  # seconds; a sample of a track is 1.25e-4
SHORTEST_INTERVAL = 0.1  # seconds; matches that are nearer count as this far apart


@dataclass(frozen=True)
class LagFit:
    """`lag = levels[segment] + drift * time + residual`, for n matches in order of time. Times are in seconds."""

    times: np.ndarray  # (n,)
    residuals: np.ndarray  # (n,)
    segments: np.ndarray  # (n,) indices into `levels`
    levels: np.ndarray  # (segments,)
    drift: float
    drift_sd: float
    noise: float  # the error of one lag among those of one source of sound
    spread: float  # how far the lags of different sources lie from their level

    @property
    def inliers(self) -> np.ndarray:
        return np.abs(self.residuals) < 2 * self.spread

    @property
    def support(self) -> int:
        """How many matches agree with the clock. Every step that it needs counts against it."""
        return int(self.inliers.sum()) - MATCHES_PER_STEP * (len(self.levels) - 1)

    def lag_at(self, time: float) -> float:
        nearest = np.abs(self.times - time).argmin()
        return float(self.levels[self.segments[nearest]] + self.drift * time)

    def stretches(self, template: Stretch, end: float) -> list[Stretch]:
        """The clock from `template.start` to `end`. Wherever a large step may lie, times are unknown.

        `template` gives the device, `method` and `via`, and the `error` of the clock that the lags lead to.
        """
        is_steady = len(self.levels) == 1 and self.inliers.mean() >= STEADY_SHARE
        if self.noise > COARSE_NOISE and not is_steady:
            return self._wandering_stretches(template)

        stretches = []
        covered_to = template.start
        for segment, (start, stop) in enumerate(self._segment_bounds(template.start, end)):
            if start >= stop:
                continue
            if covered_to < start:
                stretches.append(Stretch(template.device, covered_to))  # unaligned
            error = template.error + self._error(segment, start, stop)
            stretches.append(
                template._replace(start=start, offset=self.levels[segment], rate=1 + self.drift, error=error)
            )
            covered_to = stop
        if covered_to < end:
            stretches.append(Stretch(template.device, covered_to))
        return stretches

    @property
    def _step_sizes(self) -> np.ndarray:
        return np.abs(np.diff(self.levels))

    @property
    def _is_large_step(self) -> np.ndarray:
        """Which steps would put a time on their wrong side off by more than a frame."""
        return self._step_sizes > FRAME - 2 * self.spread

    def _inliers_of(self, segment: int) -> np.ndarray:
        return self.inliers & (self.segments == segment)

    def _segment_bounds(self, start: float, end: float) -> np.ndarray:
        """(segments, 2) device times between which each level is trusted, in a recording from `start` to `end`."""
        matched = [self.times[self._inliers_of(segment)] for segment in range(len(self.levels))]
        starts = np.array([times[0] + MATCH_BLUR for times in matched])
        stops = np.array([times[-1] - MATCH_BLUR for times in matched])
        for before_step in np.flatnonzero(~self._is_large_step):
            halfway = (stops[before_step] + starts[before_step + 1]) / 2
            stops[before_step] = halfway
            starts[before_step + 1] = halfway
        if self._holds_beyond(self.residuals[0], abs(matched[0][0] - start)):
            starts[0] = start
        if self._holds_beyond(self.residuals[-1], abs(end - matched[-1][-1])):
            stops[-1] = end
        return np.column_stack([starts, stops]).clip(start, end)

    def _holds_beyond(self, outermost_residual: float, seconds: float) -> bool:
        """Whether to trust the clock for so many seconds before its first inlier, or after its last."""
        if abs(outermost_residual) >= FRAME:
            return False  # a stray match there hints at a step
        return not self._is_large_step.any() or seconds < 2 * MATCH_BLUR

    def _error(self, segment: int, start: float, stop: float) -> float:
        """An estimate of a segment's worst error: two standard errors each of drift and level, and any small step."""
        inliers = self._inliers_of(segment)
        times = self.times[inliers]
        lever = np.abs(np.array([start, stop]) - np.median(times)).max()
        scatter = max(self.noise, np.median(np.abs(self.residuals[inliers])), LEAST_SCATTER)
        largest_small_step = self._step_sizes[~self._is_large_step].max(initial=0)
        error = 2 * self.drift_sd * lever + 2 * scatter + largest_small_step
        unheard = max(times[0] - start, stop - times[-1])
        if unheard > LONGEST_UNHEARD:
            error += UNHEARD_DRIFT * unheard
        return error

    def _wandering_stretches(self, template: Stretch) -> list[Stretch]:
        """Far-apart microphones cannot tell a step from a source that moved: follow each lag, and state their range."""
        offsets = self.levels[self.segments] + self.residuals
        template = template._replace(rate=1 + self.drift, error=template.error + float(np.ptp(offsets)))
        stretches = [template._replace(offset=offsets[0])]
        halfway_times = (self.times[1:] + self.times[:-1]) / 2
        for start, offset in zip(halfway_times, offsets[1:]):
            if abs(offset - stretches[-1].offset) > self.spread:
                stretches.append(template._replace(start=start, offset=offset))
        return stretches


def fit_lags(times: np.ndarray, lags: np.ndarray, noise: float | None = None) -> LagFit:
    """Fit (n,) lags at (n,) times, in any order. `noise` is the error of one lag; if None, it is estimated."""
    order = np.argsort(times)
    times, lags = times[order], lags[order]
    if noise is None:
        noise = _estimate_noise(times, lags)
    drift = estimate_drift(times, lags, noise)
    offsets = lags - drift.value * times
    spread = max(PATH_SPREAD, 2 * noise)
    segments = segment_numbers(offsets, spread)
    levels = np.array([level_of(offsets[segments == segment], spread) for segment in range(segments[-1] + 1)])
    return LagFit(times, offsets - levels[segments], segments, levels, drift.value, drift.sd, noise, spread)


def _estimate_noise(times: np.ndarray, lags: np.ndarray) -> float:
    """From the bends: how far each lag lies from the line through the two before it, which drift does not change."""
    intervals = np.diff(times)
    slopes = np.diff(lags) / intervals.clip(SHORTEST_INTERVAL)
    bends = np.abs(np.diff(slopes)) * intervals[1:]
    if len(bends) < FEWEST_BENDS:
        return USUAL_NOISE
    return float(np.clip(np.quantile(bends, BEND_QUANTILE), LEAST_NOISE, MOST_NOISE))
