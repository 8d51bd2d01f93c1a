"""Deciding whether two recordings share a sound."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mdmcorpus.sync.observations import Matches
from mdmcorpus.sync.rhythm import match_rhythms
from mdmcorpus.sync.track import HOP, RATE, Track
from mdmcorpus.sync.waveform import match_waveforms

# All values here are rules of thumb. The `sync-hard` benchmark shows their effect on simulated sound.
LEAD_OVER_RIVAL = 1.7  # the least ratio of a lag's support to that of any other
CONVINCING_MATCHES = 6  # fewer might be claps of one board on two occasions, so other sounds must not contradict them
EVENTS_CHECKED = 40  # the strongest of each recording, which the other should have heard too
SAME_EVENT = 0.04  # seconds between two onsets of one sound
CONTRADICTING_EVENTS = 3  # the fewest unheard events that contradict a lag ...
CONTRADICTING_SHARE = 0.6  # ... and their least share of those checked


class Comparison(NamedTuple):
    matches: Matches | None  # None unless the two share a sound
    objection: str | None = None  # why matches that were found were rejected. It reads on with the other's name


def compare_sound(track: Track, other: Track, hints: list[float]) -> Comparison:
    """`hints` are lags that a person judged."""
    objections = []
    for matches in _candidates(track, other, hints):
        if matches.support < LEAD_OVER_RIVAL * matches.rival_support:
            objections.append("fits equally well at several lags against")
        elif matches.support < CONVINCING_MATCHES and _contradicted(track, other, float(np.median(matches.lags))):
            objections.append("has a clap, but otherwise other sounds than")
        else:
            return Comparison(matches)
    return Comparison(None, objections[0] if objections else None)


def _candidates(track: Track, other: Track, hints: list[float]) -> Iterator[Matches]:
    """The more precise method first. One match of waveforms means something, but a rhythm takes two."""
    matches = match_waveforms(track, other, hints)
    if matches is not None and matches.support >= 1:
        yield matches
    matches = match_rhythms(track, other)
    if matches is not None and matches.support >= 2:
        yield matches


def _contradicted(track: Track, other: Track, lag: float) -> bool:
    """Whether, at this lag, each recording is full of events that the other did not hear."""
    return _mostly_unheard(track, other, lag) and _mostly_unheard(other, track, -lag)


def _mostly_unheard(track: Track, listener: Track, lag: float) -> bool:
    expected = track.events[:EVENTS_CHECKED] * HOP / RATE + lag
    expected = expected[listener.covers(expected)]
    heard = listener.events * HOP / RATE
    missed = sum(np.abs(heard - time).min(initial=np.inf) > SAME_EVENT for time in expected)
    return missed >= max(CONTRADICTING_EVENTS, CONTRADICTING_SHARE * len(expected))
