"""Putting groups that share no sound with the session's clock on it, each by one moment that is known on both."""

from typing import NamedTuple

import numpy as np

from mdmcorpus.sync.claps import SAME_CLAP, group_claps, hand_clap, loud_clap_times, main_clap
from mdmcorpus.sync.elan_offsets import ElanOrigins, lined_up
from mdmcorpus.sync.recording import Group, Sense
from mdmcorpus.sync.tolerances import DRIFT_SD, FRAME

# The error of each kind of tie, in seconds. All are rules of thumb.
HAND_ERROR = FRAME / 2  # a person picked the nearest frame
ELAN_ERROR = FRAME  # a person lined up two videos
HAND_TO_DETECTED_ERROR = FRAME  # a person timed the clap on one side only
SIGHT_ERROR = 0.008  # about a third of the time between depth frames at 45 a second
UNMEASURED_DRIFT = 2 * DRIFT_SD  # one moment says nothing about drift, so the error grows by this much a second


class Tie(NamedTuple):
    """One moment on both a group's time and the session's."""

    method: str  # as in `clocks`
    group_time: float
    session_time: float
    error: float


def tie_groups(groups: list[Group], elan: ElanOrigins) -> Group:
    """The recordings that reach the session's clock, with their clocks moved onto it. It leads the first group."""
    aligned = list(groups[0])
    # Groups with sound go first, and large ones before small: their claps may be what ties the others.
    waiting = sorted(groups[1:], key=lambda group: (group[0].track is None, -len(group)))
    while (found := _next_tie(waiting, aligned, elan)) is not None:
        group, tie = found
        _move_onto_session_time(group, tie, via=aligned[0].device)
        waiting.remove(group)
        aligned += group
    return aligned


def _next_tie(waiting: list[Group], aligned: Group, elan: ElanOrigins) -> tuple[Group, Tie] | None:
    """The first group that can be tied, and how. What a person said goes before what was detected."""
    for group in waiting:
        tie = _by_hand(group, aligned) or _by_elan(group, aligned, elan) or _by_detected_clap(group, aligned)
        if tie is not None:
            return group, tie
    return None


def _by_hand(group: Group, aligned: Group) -> Tie | None:
    group_time = hand_clap(group)
    session_time = hand_clap(aligned[:1])
    if session_time is None:
        session_time = main_clap(aligned)
    if group_time is None or session_time is None:
        return None
    return Tie("hand", group_time, session_time, HAND_ERROR)


def _by_elan(group: Group, aligned: Group, elan: ElanOrigins) -> Tie | None:
    pair = next(lined_up(group, aligned, elan), None)
    if pair is None:
        return None
    return Tie("elan", pair.recording.group_time(pair.time), pair.partner.group_time(pair.partner_time), ELAN_ERROR)


def _by_detected_clap(group: Group, aligned: Group) -> Tie | None:
    """The group's main clap is one that the others saw if it heard it, or heard if it saw it; or the one given."""
    group_time = main_clap(group)
    if group_time is None:
        return None
    sense = group[0].sense
    if sense == "sound" and any(recording.sense == "sound" and recording.claps for recording in aligned):
        return None  # both heard claps, and their sound says that those are not the same

    other_sense: Sense = "sight" if sense == "sound" else "sound"
    session_time = main_clap(aligned)
    session_claps = group_claps(aligned, other_sense)
    if session_time is not None and session_claps:
        lags = np.array([partner.time - clap.time for clap in group_claps(group, sense) for partner in session_claps])
        agreeing = _most_agreeing(lags, preferred=session_time - group_time)
        error = SIGHT_ERROR
        if len(agreeing) == 1:  # then any other loud clap would do as well
            error += max(np.ptp(loud_clap_times(group)), np.ptp(loud_clap_times(aligned)))
        return Tie("sight", group_time, group_time + float(agreeing.mean()), error)

    given_time = hand_clap(aligned[:1])
    if given_time is None:
        return None
    return Tie("hand", group_time, given_time, HAND_TO_DETECTED_ERROR)


def _most_agreeing(lags: np.ndarray, preferred: float) -> np.ndarray:
    """The largest cluster among the (n,) lags of all pairings of claps. In a draw, that around `preferred` wins."""
    clusters = [lags[np.abs(lags - centre) < SAME_CLAP / 2] for centre in (preferred, *lags)]
    return max(clusters, key=len)


def _move_onto_session_time(group: Group, tie: Tie, via: str) -> None:
    for recording in group:
        ends = recording.first_aligned.offset + np.array([recording.start, recording.end])
        drift_error = UNMEASURED_DRIFT * np.abs(ends - tie.group_time).max()
        recording.stretches = [
            stretch._replace(
                offset=stretch.offset + tie.session_time - tie.group_time,
                error=stretch.error + tie.error + drift_error,
            )
            for stretch in recording.stretches
        ]
    reference = group[0]
    reference.stretches = [reference.stretches[0]._replace(method=tie.method, via=via)]
