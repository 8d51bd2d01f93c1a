"""Keeping the clap times that a person gave, even where sound says otherwise."""

import numpy as np

from mdmcorpus.store.records import Output
from mdmcorpus.sync.claps import hand_clap, heard_or_seen_claps, main_clap
from mdmcorpus.sync.recording import Group
from mdmcorpus.sync.ties import HAND_ERROR
from mdmcorpus.sync.tolerances import FRAME

# Both are rules of thumb.
NEAR_A_CLAP = 0.25  # seconds; a time this near a detected clap means that one, and not the main clap
WORTH_A_WARNING = 2 * FRAME  # seconds between a given time and what sound says


def keep_hand_times(aligned: Group, out: Output) -> None:
    """Shift each clock that was given a clap time, so that this time falls on the session's clap."""
    if not aligned:
        return
    reference, *others = aligned
    automatic = [reference, *(recording for recording in others if recording.hand_time is None)]
    for recording in others:
        if recording.hand_time is None:
            continue
        found = recording.group_time(recording.hand_time)
        wanted = _clap_meant(found, automatic)
        if wanted is None or np.isnan(found):
            out.problem(f"no clap is known on {reference.name!r}. Give its time too: --clap {reference.name}=SECONDS")
            continue
        if abs(wanted - found) > WORTH_A_WARNING:
            out.warn(f"{recording.name}: the time given by hand is kept, but sound puts it {found - wanted:+.3f} s off")
        recording.stretches = [
            stretch._replace(
                offset=stretch.offset + wanted - found, method="hand", error=max(stretch.error, HAND_ERROR)
            )
            for stretch in recording.stretches
        ]


def _clap_meant(session_time: float, automatic: Group) -> float | None:
    """The session time of the clap that a person meant, whose given time now falls on `session_time`."""
    given_on_session_clock = hand_clap(automatic[:1])
    if given_on_session_clock is not None:
        return given_on_session_clock
    for clap in heard_or_seen_claps(automatic):
        if abs(clap.time - session_time) < NEAR_A_CLAP:
            return clap.time
    return main_clap(automatic)
