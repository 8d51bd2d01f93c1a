"""Fitting a clock to measured lags: one drift, and an offset that steps where a recorder dropped samples."""

from dataclasses import dataclass

import numpy as np

from mdmcorpus.store.clocks import Stretch

DRIFT_SD = 75e-6  # consumer recorders drift by up to twice this
PATH_SPREAD = 0.0025  # sounds from different places reach two microphones with lags that differ by twice this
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

    @property
    def inliers(self) -> np.ndarray:
        return np.abs(self.residuals) < 2 * max(PATH_SPREAD, self.noise)

    def lag_at(self, time: float) -> float:
        return float(self.levels[self.segments[np.abs(self.times - time).argmin()]] + self.drift * time)

    def stretches(self, like: Stretch, end: float) -> list[Stretch]:
        """The clock from `like.start` to `end`. Where a large step may lie, times are unknown."""
        spans = [self.times[self.inliers & (self.segments == segment)] for segment in range(len(self.levels))]
        stretches, start = [], like.start
        for segment, (level, times) in enumerate(zip(self.levels, spans)):
            if segment + 1 == len(spans):
                stop = resume = end
            elif abs(self.levels[segment + 1] - level) < FRAME:
                stop = resume = (times[-1] + spans[segment + 1][0]) / 2
            else:
                stop, resume = times[-1], spans[segment + 1][0]
            reach = max(np.median(times) - start, stop - np.median(times))
            scatter = np.median(np.abs(self.residuals[self.inliers & (self.segments == segment)]))
            error = like.error + 2 * self.drift_sd * reach + 2 * max(self.noise, scatter)
            stretches.append(like._replace(start=start, offset=level, rate=1 + self.drift, error=error))
            if stop < resume:
                stretches.append(Stretch(like.device, stop))
            start = resume
        return stretches


def fit_lags(times: np.ndarray, lags: np.ndarray, noise: float = 1.5e-4) -> LagFit:
    """`noise` is the error of one measurement, when its sound came from where the others' did."""
    order = np.argsort(times)
    times, lags = times[order], lags[order]
    drift, drift_sd = _drift(times, lags, noise)
    flat = lags - drift * times
    segments = _segments(flat, max(PATH_SPREAD, 2 * noise))
    levels = np.array([_level(flat[segments == segment]) for segment in range(segments[-1] + 1)])
    return LagFit(times, flat - levels[segments], segments, levels, drift, drift_sd, noise)


def _drift(times: np.ndarray, lags: np.ndarray, noise: float) -> tuple[float, float]:
    """From pairs of measurements ever further apart. A pair that spans a step or two sources finds no agreement."""
    first, second = np.triu_indices(len(times), 1)
    apart, change = times[second] - times[first], lags[second] - lags[first]
    drift, doubt, sd = 0.0, 2 * DRIFT_SD, DRIFT_SD
    for reach in 2.0 ** np.arange(2, np.log2(max(np.ptp(times), 4)) + 1):
        near = np.flatnonzero(apart <= reach)
        near = near[:: len(near) // 20_000 + 1]
        if not len(near):
            continue
        span, moved = apart[near], change[near]
        for narrowing in (1, 0.5, 0.25, 0.12, 0, 0):
            agree = np.exp(-0.5 * (moved - drift * span) ** 2 / (4 * noise**2 + (narrowing * doubt * span) ** 2))
            # Each measurement is in many pairs, but counts once.
            used = len(np.union1d(first[near][agree > 0.3], second[near][agree > 0.3]))
            weight = agree * max(used - 1, 0) / max(agree.sum(), 1) / (2 * noise**2)
            information = weight @ span**2 + DRIFT_SD**-2
            if used:
                drift, sd = weight @ (span * moved) / information, information**-0.5
        doubt = min(2 * DRIFT_SD, 4 * sd)
    if len(times) < 5:  # so few sounds may well have come from different places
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


def _level(flat: np.ndarray) -> float:
    """The median of the values around the densest one."""
    near = np.abs(flat[:, None] - flat) < 2 * PATH_SPREAD
    return float(np.median(flat[near[near.sum(axis=1).argmax()]]))
