"""Deciding whether two recordings share a sound."""

import numpy as np

from mdmcorpus.sync.rhythm import by_rhythm, contradicted
from mdmcorpus.sync.track import Moments, Track
from mdmcorpus.sync.waveform import by_waveform

CONVINCING = 6  # matches; fewer might be claps of one board on two occasions


def shared_moments(track: Track, other: Track, hints: list[float]) -> Moments | str | None:
    """The moments that both heard; else what is wrong with those that seem so; else None."""
    doubt = None
    for find in (lambda: by_waveform(track, other, hints), lambda: by_rhythm(track, other)):
        moments = find()
        if moments is None or moments.support < (1 if moments.noise is None else 2):
            continue
        if moments.support < 1.7 * moments.rival:
            doubt = doubt or "fits equally well at several lags against"
        elif moments.support < CONVINCING and contradicted(track, other, float(np.median(moments.lags))):
            doubt = doubt or "has a clap, but otherwise other sounds than"
        else:
            return moments
    return doubt
