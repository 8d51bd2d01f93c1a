"""Islands: recordings whose clocks are known against each other, because they share sound."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from mdmcorpus.store.clocks import Clock, Recording, Stretch
from mdmcorpus.sync.fit import LagFit, fit_lags
from mdmcorpus.sync.shared import shared_moments
from mdmcorpus.sync.track import Clap, Moments, Track

GOOD = 0.005  # seconds; a recording aligned this well needs no other partner


@dataclass(eq=False)
class Member(Recording):
    """A recording, with what sync has learnt of it."""

    track: Track | None = None
    claps: list[Clap] = field(default_factory=list)
    by_hand: float | None = None
    stretches: list[Stretch] = field(default_factory=list)  # onto the time of its island
    fit: LagFit | None = None
    failure: str = "has no sound, and shows no clap"

    @property
    def error(self) -> float:
        return max((stretch.error for stretch in self.stretches if stretch.error > 0), default=0.0)

    @property
    def first(self) -> Stretch:
        return next(stretch for stretch in self.stretches if np.isfinite(stretch.offset))

    def time(self, device_time: Any) -> Any:
        return Clock(self.stretches).to_session(device_time)

    def as_root(self) -> "Island":
        self.stretches = [Stretch(self.device, self.start, -self.start, 1, "reference", None, 0)]
        return [self]


Island = list[Member]  # recordings whose clocks are known against the first one's


def join_by_sound(recordings: list[Member], links: pd.DataFrame) -> list[Island]:
    """Grow each island from its first recording. Whatever misses that one may share sound with a later member."""
    islands, waiting = [], list(recordings)
    while waiting:
        island = waiting.pop(0).as_root()
        for partner in island:
            for recording in [*waiting, *(one for one in island[island.index(partner) + 1 :] if one.error > GOOD)]:
                if _align(recording, partner, links) and recording in waiting:
                    waiting.remove(recording)
                    island.append(recording)
        islands.append(island)
    return islands


def _align(recording: Member, partner: Member, links: pd.DataFrame) -> bool:
    if recording.track is None or partner.track is None or recording.device == partner.device:
        return False
    hints = [(own, theirs) for *_, own, theirs in linked([recording], [partner], links)]
    if recording.by_hand is not None and partner.by_hand is not None:
        hints.append((recording.by_hand, partner.by_hand))
    lags = [(theirs - partner.start) - (own - recording.start) for own, theirs in hints]
    moments = shared_moments(recording.track, partner.track, lags)
    if not isinstance(moments, Moments):
        recording.failure = f"{moments} {partner.name!r}" if moments else recording.failure
        return False
    times = recording.start + moments.times
    to_island = partner.time(partner.start + moments.times + moments.lags) - times
    if not (known := np.isfinite(to_island)).any():
        return False
    fit = fit_lags(times[known], to_island[known], moments.noise)
    like = Stretch(recording.device, recording.start, method="sound", via=partner.device, error=partner.error)
    stretches = fit.stretches(like, recording.end)
    errors = [stretch.error for stretch in stretches if stretch.error > 0]
    if not errors:
        return False
    if not recording.stretches or max(errors) < recording.error / 2:
        recording.stretches, recording.fit = stretches, fit
    return True


def linked(some: Island, others: Island, links: pd.DataFrame) -> Iterator[tuple[Member, Member, float, float]]:
    """Pairs of recordings that a person lined up in ELAN, and the device times that they took for one moment."""
    for _, rows in links.groupby("file"):
        if rows["stated"].any():
            ends = [
                [(one, row.origin) for one in side for row in rows.itertuples()
                 if row.device == one.device and (one.start <= max(row.origin, 0) < one.end)]
                for side in (some, others)
            ]  # fmt: skip
            yield from ((one, ends[1][0][0], own, ends[1][0][1]) for one, own in ends[0] if ends[1])
