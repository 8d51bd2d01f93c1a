"""Converting between a device's time and the session's."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


@dataclass(eq=False)
class Recording:
    """An unbroken run of one device, from device time `start` to `end`."""

    device: str
    number: int
    start: float
    end: float

    @property
    def name(self) -> str:
        return f"{self.device}:{self.number + 1}" if self.number else self.device


class Stretch(NamedTuple):
    """From device time `start` on, `t = offset + rate * device time`. A row of `clocks`."""

    device: str
    start: float
    offset: float = np.nan
    rate: float = np.nan
    method: str = "none"
    via: str | None = None
    error: float = np.nan


class Clock:
    """One device's clock. Times are NaN where it is not aligned."""

    def __init__(self, stretches: Iterable[Stretch]) -> None:
        self.stretches = sorted(stretches, key=lambda stretch: stretch.start)
        self.mapping = [(float(row.start), float(row.offset), float(row.rate)) for row in self.stretches]
        self.starts, self.offsets, self.rates = np.array(self.mapping or [(0, np.nan, np.nan)]).T

    def to_session(self, device_time: np.ndarray | float, ends: bool = False) -> np.ndarray:
        """With `ends`, a time on the border of two stretches belongs to the earlier one."""
        if len(self.starts) == 1:
            return self.offsets[0] + self.rates[0] * device_time
        row = (np.searchsorted(self.starts, device_time, side="left" if ends else "right") - 1).clip(0)
        return self.offsets[row] + self.rates[row] * device_time

    def to_device(self, t: np.ndarray | float) -> np.ndarray:
        """NaN, too, for times that fall between two stretches, when the device was not recording."""
        found = np.full(np.shape(t), np.nan)
        bounds = [-np.inf, *self.starts[1:], np.inf]
        for low, high, offset, rate in zip(bounds, bounds[1:], self.offsets, self.rates):
            device_time = (t - offset) / rate
            found = np.where((device_time >= low) & (device_time < high), device_time, found)
        return found

    def bounds(self, start: float, end: float) -> tuple[float, float]:
        """Device times that enclose a span of session time, with room for rounding."""
        aligned = np.isfinite(self.offsets)
        times = (np.array([[start], [end]]) - self.offsets[aligned]) / self.rates[aligned]
        return times[0].min(initial=np.inf) - 1e-6, times[1].max(initial=-np.inf) + 1e-6


SESSION_CLOCK = Clock([Stretch("", 0, 0, 1)])
UNALIGNED = Clock([])
