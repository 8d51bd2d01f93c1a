"""Fitting a clock to measured lags: one drift, and an offset that steps where a recorder dropped samples."""

from dataclasses import dataclass

import numpy as np

from mdmcorpus.store.clocks import Stretch

DRIFT_SD = 75e-6  # consumer recorders drift by up to twice this
PATH_SPREAD = 0.0025  # sounds from different places reach two microphones with lags that differ by twice this
BLUR = 0.6  # seconds; a match says that the lag held at some moment this near its time
LONGEST_UNHEARD = 60  # seconds beyond the outermost match; further on, a clock may have stepped unnoticed
FRAME = 1 / 60  # a time that may be further off than this is not good


@dataclass(frozen=True)
class LagFit:
    """`lag = levels[segment] + drift * time`, for measurements in order of time."""

    times: np.ndarray
    residuals: np.ndarray
    segments: np.ndarray
    levels: np.ndarray
    drift: float
    drift_sd: float
    noise: float
    spread: float

    @property
    def inliers(self) -> np.ndarray:
        return np.abs(self.residuals) < 2 * self.spread

    @property
    def support(self) -> int:
        """How many measurements agree with the clock. Every step that it needs counts against it."""
        return int(self.inliers.sum()) - 2 * (len(self.levels) - 1)

    def lag_at(self, time: float) -> float:
        return float(self.levels[self.segments[np.abs(self.times - time).argmin()]] + self.drift * time)

    def stretches(self, like: Stretch, end: float) -> list[Stretch]:
        """The clock from `like.start` to `end`. Wherever a large step may lie, times are unknown."""
        if self.noise > PATH_SPREAD / 2 and (len(self.levels) > 1 or self.inliers.mean() < 0.9):
            return self._wandering(like)
        spans = [self.times[self.inliers & (self.segments == segment)] for segment in range(len(self.levels))]
        bounds = np.array([(times[0] + BLUR, times[-1] - BLUR) for times in spans])
        large = np.abs(np.diff(self.levels)) > FRAME - 2 * self.spread
        for segment in np.flatnonzero(~large).tolist():
            bounds[segment, 1] = bounds[segment + 1, 0] = (bounds[segment, 1] + bounds[segment + 1, 0]) / 2
        # Beyond the first and last match, trust a clock unless it is known to step, or a stray match hints at a step.
        for side, limit in ((0, like.start), (-1, end)):
            beyond = abs(limit - spans[side][side])
            if abs(self.residuals[side]) < FRAME and (not large.any() or beyond < 2 * BLUR):
                bounds[side, side] = limit
        stretches, position = [], like.start
        small_step = np.abs(np.diff(self.levels))[~large].max(initial=0)
        for segment, (start, stop) in enumerate(bounds.clip(like.start, end)):
            if start < stop:
                own = self.inliers & (self.segments == segment)
                reach = np.abs(np.array([start, stop]) - np.median(self.times[own])).max()
                scatter = max(self.noise, np.median(np.abs(self.residuals[own])), PATH_SPREAD / 3)
                unheard = max(self.times[own][0] - start, stop - self.times[own][-1])
                error = like.error + 2 * self.drift_sd * reach + 2 * scatter + small_step
                error += 4 * DRIFT_SD * unheard * (unheard > LONGEST_UNHEARD)
                stretches += [Stretch(like.device, position)] * int(position < start)
                stretches.append(
                    like._replace(start=start, offset=self.levels[segment], rate=1 + self.drift, error=error)
                )
                position = stop
        return stretches + [Stretch(like.device, position)] * int(position < end)

    def _wandering(self, like: Stretch) -> list[Stretch]:
        """Far-apart microphones cannot tell a step from a source that moved: follow each lag, and doubt them all."""
        flat = self.levels[self.segments] + self.residuals
        like = like._replace(rate=1 + self.drift, error=like.error + float(np.ptp(flat)))
        stretches = [like._replace(offset=flat[0])]
        for start, lag in zip((self.times[1:] + self.times[:-1]) / 2, flat[1:]):
            if abs(lag - stretches[-1].offset) > self.spread:
                stretches.append(like._replace(start=start, offset=lag))
        return stretches


def fit_lags(times: np.ndarray, lags: np.ndarray, noise: float | None = None) -> LagFit:
    """`noise` is the error of one measurement among those of one source. For waveforms it is estimated."""
    order = np.argsort(times)
    times, lags = times[order], lags[order]
    if noise is None:
        bends = np.abs(np.diff(np.diff(lags) / np.diff(times).clip(0.1))) * np.diff(times)[1:]
        noise = float(np.clip(np.quantile(bends, 0.4), 4e-5, 2e-4)) if len(bends) > 8 else 1e-4
    drift, drift_sd = _drift(times, lags, noise)
    flat, spread = lags - drift * times, max(PATH_SPREAD, 2 * noise)
    segments = _segments(flat, spread)
    levels = np.array([_level(flat[segments == segment], spread) for segment in range(segments[-1] + 1)])
    return LagFit(times, flat - levels[segments], segments, levels, drift, drift_sd, noise, spread)


def _drift(times: np.ndarray, lags: np.ndarray, noise: float) -> tuple[float, float]:
    """The drift that most pairs of measurements agree on, from pairs ever further apart.

    A pair that spans a step, or two sources of sound, finds no others to agree with.
    """
    first, second = np.triu_indices(len(times), 1)
    apart, change = times[second] - times[first], lags[second] - lags[first]
    drift, doubt, sd = 0.0, 3 * DRIFT_SD, DRIFT_SD
    for reach in 2.0 ** np.arange(3, np.log2(max(np.ptp(times), 8)) + 1):
        near = np.flatnonzero(apart <= reach)
        near = near[:: len(near) // 10_000 + 1]
        span, moved = apart[near], change[near]
        tried = drift + np.linspace(
            -doubt, doubt, int(np.clip(2 * doubt * reach / noise, 3, 600 * 1000 // (len(near) + 1000)))
        )
        agreement = np.exp(-((moved - tried[:, None] * span) ** 2) / (8 * noise**2))
        best = (agreement.sum(1) * np.exp(-0.02 * (tried / DRIFT_SD) ** 2)).argmax()
        agree = agreement[best]
        used = len(np.union1d(first[near][agree > 0.3], second[near][agree > 0.3]))
        if used:
            weight = (
                agree * (used - 1) / agree.sum() / (2 * noise**2)
            )  # each measurement is in many pairs, but counts once
            information = weight @ span**2 + DRIFT_SD**-2
            drift, sd = weight @ (span * moved) / information, information**-0.5
            doubt = min(3 * DRIFT_SD, max(8 * sd, 4 * noise / reach)) if used > 4 else 3 * DRIFT_SD
            if used <= 4:  # so few sounds may agree by chance, though they came from different places
                sd = min(DRIFT_SD, max(sd, PATH_SPREAD / max(np.ptp(times), 1)))
    return float(drift), float(sd)


def _segments(flat: np.ndarray, spread: float) -> np.ndarray:
    """Number the runs of one level, by the cheapest path through the levels. A step must outlast two outliers."""
    levels = np.unique(np.round(flat * 4 / spread)) * spread / 4
    cost = np.clip(np.abs(flat[:, None] - levels) / spread - 1, 0, 1)
    total, origins = cost[0], []
    for row in cost[1:]:
        switch = total.min() + 2.5 < total
        origins.append(np.where(switch, total.argmin(), np.arange(len(levels))))
        total = np.minimum(total, total.min() + 2.5) + row
    path = [int(total.argmin())]
    for origin in reversed(origins):
        path.append(origin[path[-1]])
    return np.cumsum(np.diff(path[::-1], prepend=path[-1]) != 0)


def _level(flat: np.ndarray, spread: float) -> float:
    """The median of the values around the densest one."""
    near = np.abs(flat[:, None] - flat) < 2 * spread
    return float(np.median(flat[near[near.sum(axis=1).argmax()]]))
