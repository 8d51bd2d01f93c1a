"""The claps that a group's recordings heard or saw, on the group's time."""

from typing import NamedTuple

import numpy as np

from mdmcorpus.sync.recording import Group, Sense

# All values here are rules of thumb.
SAME_CLAP = 0.05  # seconds between two recordings' times of one clap
UNHEARD_DB = -20.0  # the level that a clap counts with in a recording that missed it
NEARLY_LOUDEST_DB = 6  # below the loudest clap


class GroupClap(NamedTuple):
    time: float  # the median over the recordings that have it
    level: float  # dB: the mean over the recordings that have any clap


def group_claps(group: Group, sense: Sense) -> list[GroupClap]:
    """Each clap once, in order of time."""
    witnesses = [recording for recording in group if recording.sense == sense and recording.claps]
    observed = [(recording.group_time(clap.time), clap.level) for recording in witnesses for clap in recording.claps]
    observed = [(time, level) for time, level in sorted(observed) if np.isfinite(time)]
    if not observed:
        return []
    times, levels = np.array(observed).T
    cuts = np.flatnonzero(np.diff(times) > SAME_CLAP) + 1
    return [
        GroupClap(float(np.median(clap_times)), UNHEARD_DB + (clap_levels - UNHEARD_DB).sum() / len(witnesses))
        for clap_times, clap_levels in zip(np.split(times, cuts), np.split(levels, cuts))
    ]


def heard_or_seen_claps(group: Group) -> list[GroupClap]:
    """Those that were heard, which are timed better; failing that, those that were seen."""
    return group_claps(group, "sound") or group_claps(group, "sight")


def loud_clap_times(group: Group) -> list[float]:
    claps = heard_or_seen_claps(group)
    loudest = max((clap.level for clap in claps), default=0)
    return [clap.time for clap in claps if clap.level > loudest - NEARLY_LOUDEST_DB]


def main_clap(group: Group) -> float | None:
    """The time of the clap inside the car: the first of those that are nearly the loudest."""
    times = loud_clap_times(group)
    return times[0] if times else None


def hand_clap(group: Group) -> float | None:
    """The first clap time that a person gave for any of the group's recordings, on the group's time."""
    for recording in group:
        if recording.hand_time is not None:
            return recording.group_time(recording.hand_time)
    return None
