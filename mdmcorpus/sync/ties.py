"""Tying islands to the session's clock: by a time given by hand, by ELAN's offsets, or by a clap that is seen."""

import numpy as np
import pandas as pd

from mdmcorpus.store.records import Output
from mdmcorpus.sync.fit import DRIFT_SD, FRAME
from mdmcorpus.sync.islands import Island, linked

SIGHT_ERROR = 0.008
SAME_CLAP = 0.05


def _claps(island: Island, sense: str) -> list[tuple[float, float]]:
    """The time and mean level of each clap that an island heard, or saw."""
    members = [one for one in island if (one.track is not None) == (sense == "sound") and one.claps]
    each = sorted((float(one.time(clap.time)), clap.level) for one in members for clap in one.claps)
    each = [clap for clap in each if np.isfinite(clap[0])]
    groups = (
        np.split(np.array(each), np.flatnonzero(np.diff([time for time, _ in each]) > SAME_CLAP) + 1) if each else []
    )
    unheard = -20.0
    return [(np.median(group[:, 0]), unheard + (group[:, 1] - unheard).sum() / len(members)) for group in groups]


def _loud_claps(island: Island) -> list[float]:
    claps = _claps(island, "sound") or _claps(island, "sight")
    return [float(time) for time, level in claps if level > max(level for _, level in claps) - 6]


def main_clap(island: Island) -> float | None:
    """The clap inside the car: the first of those that are nearly the loudest."""
    return next(iter(_loud_claps(island)), None)


def _hand_clap(island: Island) -> float | None:
    return next((float(one.time(one.by_hand)) for one in island if one.by_hand is not None), None)


def tie(islands: list[Island], links: pd.DataFrame) -> Island:
    """The recordings that reach the session's clock, with their clocks on it."""
    aligned, *waiting = islands
    session_hand = _hand_clap(aligned[:1])
    waiting.sort(key=lambda island: (island[0].track is None, -len(island)))
    while found := next((one for island in waiting if (one := _tie_one(island, aligned, session_hand, links))), None):
        island, method, moment, t, error = found
        for recording in island:
            reach = np.abs(recording.first.offset + np.array([recording.start, recording.end]) - moment).max()
            recording.stretches = [
                stretch._replace(offset=stretch.offset + t - moment, error=stretch.error + error + 2 * DRIFT_SD * reach)
                for stretch in recording.stretches
            ]
        island[0].stretches = [island[0].stretches[0]._replace(method=method, via=aligned[0].device)]
        waiting.remove(island)
        aligned = aligned + island
    return aligned


def _tie_one(
    island: Island, aligned: Island, session_hand: float | None, links: pd.DataFrame
) -> tuple[Island, str, float, float, float] | None:
    """One moment on both an island's time and the session's, how it is known, and its error."""
    clap = main_clap(aligned) if session_hand is None else session_hand
    if (given := _hand_clap(island)) is not None and clap is not None:
        return island, "hand", given, clap, FRAME / 2
    for recording, other, own, theirs in linked(island, aligned, links):
        return island, "elan", recording.time(own), other.time(theirs), FRAME
    own_main, their_main = main_clap(island), main_clap(aligned)
    if own_main is None:
        return None
    own_sense, other_sense = ("sight", "sound") if island[0].track is None else ("sound", "sight")
    if own_sense == "sound" and any(recording.track and recording.claps for recording in aligned):
        return None  # both heard claps, and their sound says that those are not the same
    if their_main is not None and _claps(aligned, other_sense):
        lags = np.array([b - a for a, _ in _claps(island, own_sense) for b, _ in _claps(aligned, other_sense)])
        pairings = [lags[np.abs(lags - shift) < SAME_CLAP / 2] for shift in (their_main - own_main, *lags)]
        best, error = max(pairings, key=len), SIGHT_ERROR
        if len(best) == 1:  # then any other loud clap would do as well
            error += max(np.ptp(_loud_claps(side)) for side in (island, aligned))
        return island, "sight", own_main, own_main + float(best.mean()), error
    return None if session_hand is None else (island, "hand", own_main, session_hand, FRAME)


def keep_hand_times(aligned: Island, out: Output) -> None:
    """Move each clock that was given a clap time through that time, even where sound says otherwise."""
    automatic = [one for one in aligned if one.by_hand is None or one is aligned[0]]
    claps = [time for time, _ in _claps(automatic, "sound") or _claps(automatic, "sight")]
    for recording in aligned[1:]:
        if recording.by_hand is not None:
            now, clap = float(recording.time(recording.by_hand)), _hand_clap(aligned[:1])
            if clap is None:
                clap = next((time for time in claps if abs(time - now) < 0.25), main_clap(automatic))
            if clap is None or np.isnan(now):
                out.problem(
                    f"no clap is known on {aligned[0].name!r}. Give its time too: --clap {aligned[0].name}=SECONDS"
                )
                continue
            if abs(clap - now) > 2 * FRAME:
                out.warn(f"{recording.name}: the time given by hand is kept, but sound puts it {now - clap:+.3f} s off")
            recording.stretches = [
                stretch._replace(offset=stretch.offset + clap - now, method="hand", error=max(stretch.error, FRAME / 2))
                for stretch in recording.stretches
            ]
