"""Timing and describing sudden sounds (transients), and telling which of them are claps."""

from typing import NamedTuple

import numpy as np

from mdmcorpus.sync.observations import Clap

# All thresholds here are rules of thumb. The `sync-hard` benchmark shows their effect on simulated sound.

# The excerpt around an onset, and places in it, in milliseconds.
EXCERPT_MS = 320
ONSET_AT_MS = 125  # where the onset envelope puts the onset
SEARCH_MS = 35  # either side of that, in which the sound must peak
BACKGROUND_MS = 70  # at the excerpt's start, taken for background
SMOOTHING_MS = 2  # of the moving average that gives the power

# Spans around the moment at which the power rises, in milliseconds.
QUIET_MS = 30  # before it, that the sound is compared with
GUARD_MS = 3  # just before it, left out of the quiet because the sound may have begun
ATTACK_MS = 5  # after it, in which the sound must have become loud
# Spans from the onset, in milliseconds.
BURST_MS = 20
TAIL_FROM_MS, TAIL_TO_MS = 25, 65

# Ratios of power.
PEAK_OVER_RISE = 8  # the power has risen once it is within this factor of its peak
ATTACK_OVER_QUIET = 20  # the least that makes a sound sudden
PEAK_OVER_ONSET = 50  # the onset is the first sample within this factor of the peak ...
ONSET_OVER_QUIET = 10  # ... and this far above the quiet
QUIETEST = 1e-7  # of the peak: digital silence counts as this, which caps a rise at 70 dB
BRIGHT_SHARE = 0.2  # of the power that a bright sound adds, at least this much is treble
SILENCE = 1e-20  # power that keeps logarithms finite

MOST_TRANSIENTS = 60  # in one recording
TRANSIENT_RANGE_DB = 30  # below the loudest transient, in which others are kept
MOST_CLAPS = 12
CLAP_RANGE_DB = 25  # below the loudest clap, in which others are kept
CLAP_DECAY = 0.15  # a clap's tail has less than this share of its burst's power ...
CLAP_RISE_DB = 45  # ... or it rises by more than this, which is too sudden for a voice


class Transient(NamedTuple):
    time: float  # seconds since the track's start
    level: float  # dB, of the treble in its burst
    rise: float  # dB above the sound just before
    bright: bool  # a clap is bright, and a door's slam is dull
    decay: float  # the share of its burst's power that is left in its tail


def measure_transient(excerpt: np.ndarray, first_sample: int, rate: int) -> Transient | None:
    """The transient in `EXCERPT_MS` of sound that begin at a track's `first_sample`; None if nothing there is sudden.

    It is timed to a sample on the treble: the squared first difference of the sound, halved so that it is as strong as
    the sound itself at a quarter of the sample rate.
    """
    ms = rate // 1000
    treble = np.diff(excerpt, prepend=excerpt[0]) ** 2 / 2
    smoothing = SMOOTHING_MS * ms
    power = np.convolve(treble, np.ones(smoothing) / smoothing)[: len(excerpt)]

    search_start = (ONSET_AT_MS - SEARCH_MS) * ms
    search_end = (ONSET_AT_MS + SEARCH_MS) * ms
    peak = power[search_start:search_end].max()
    risen = search_start + int(np.argmax(power[search_start:] > peak / PEAK_OVER_RISE))
    quiet_end = risen - GUARD_MS * ms
    quiet = power[risen - QUIET_MS * ms : quiet_end].mean() + QUIETEST * peak + SILENCE
    is_sudden = power[risen : risen + ATTACK_MS * ms].max() > ATTACK_OVER_QUIET * quiet
    if not is_sudden:
        return None

    threshold = max(peak / PEAK_OVER_ONSET, ONSET_OVER_QUIET * quiet)
    onset = quiet_end + int(np.argmax(treble[quiet_end : risen + 1] > threshold))
    burst = slice(onset, onset + BURST_MS * ms)
    tail = slice(onset + TAIL_FROM_MS * ms, onset + TAIL_TO_MS * ms)
    burst_treble = treble[burst].mean()
    added_power = np.var(excerpt[burst]) - np.var(excerpt[: BACKGROUND_MS * ms])
    level, rise = 10 * np.log10([burst_treble + SILENCE, peak / quiet])
    return Transient(
        time=(first_sample + onset) / rate,
        level=level,
        rise=rise,
        bright=burst_treble > BRIGHT_SHARE * added_power,
        decay=(treble[tail].mean() - quiet) / 10 ** (level / 10),
    )


def loudest_transients(transients: list[Transient]) -> list[Transient]:
    """The loudest few, in order of time."""
    by_level = sorted(transients, key=lambda transient: -transient.level)[:MOST_TRANSIENTS]
    return sorted(transient for transient in by_level if transient.level > by_level[0].level - TRANSIENT_RANGE_DB)


def claps_among(transients: list[Transient], track_start: float) -> list[Clap]:
    """The first few loud claps, on the device's clock."""
    claps = [transient for transient in transients if _sounds_like_a_clap(transient)]
    loudest = max((clap.level for clap in claps), default=0)
    loud = [clap for clap in claps if clap.level > loudest - CLAP_RANGE_DB]
    return [Clap(track_start + clap.time, clap.level - loudest, clap.rise) for clap in loud[:MOST_CLAPS]]


def _sounds_like_a_clap(transient: Transient) -> bool:
    return transient.bright and (transient.decay < CLAP_DECAY or transient.rise > CLAP_RISE_DB)
