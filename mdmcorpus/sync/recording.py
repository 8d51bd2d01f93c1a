"""A recording with what sync has learnt of it, and a group of them."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from mdmcorpus.store.clocks import Clock, Recording, Stretch
from mdmcorpus.sync.fit import LagFit
from mdmcorpus.sync.observations import Clap
from mdmcorpus.sync.track import Track

Sense = Literal["sound", "sight"]


@dataclass(eq=False)
class SyncRecording(Recording):
    """The step fills in what was observed. `groups`, `ties` and `hand_times` then set `stretches`, in that order."""

    track: Track | None = None
    claps: list[Clap] = field(default_factory=list)
    hand_time: float | None = None  # the device time of a clap, as a person gave it
    stretches: list[Stretch] = field(default_factory=list)  # its clock, onto the time of its group
    fit: LagFit | None = None  # the matches behind `stretches`, if it was aligned by sound
    failure: str = "has no sound, and shows no clap"  # what to say after its name, should it stay unaligned

    @property
    def sense(self) -> Sense:
        """How it perceives claps."""
        return "sight" if self.track is None else "sound"

    @property
    def clock(self) -> Clock:
        return Clock(self.stretches)

    @property
    def error(self) -> float:
        """The largest error that any of its stretches states."""
        return worst_error(self.stretches)

    @property
    def first_aligned(self) -> Stretch:
        return next(stretch for stretch in self.stretches if np.isfinite(stretch.offset))

    def group_time(self, device_time: float) -> float:
        """NaN where its clock is not known."""
        return float(self.clock.to_session(device_time))


# Mutually aligned recordings. The group's time counts from the start of the first, its reference. The time of the
# group that begins with the session's own clock is session time.
Group = list[SyncRecording]


def worst_error(stretches: list[Stretch]) -> float:
    """0 if none states an error: an unaligned stretch has NaN."""
    return max((stretch.error for stretch in stretches if stretch.error > 0), default=0.0)
