"""Annotations that need a second look."""

from collections.abc import Iterator

import pandas as pd

from mdmcorpus.annotations.head_turns import HeadTurns
from mdmcorpus.annotations.markers import marker_names
from mdmcorpus.annotations.tiers import tier
from mdmcorpus.errors import listed
from mdmcorpus.formats.table import plain
from mdmcorpus.graph import sources
from mdmcorpus.query.session import SessionView
from mdmcorpus.settings.session import PROTOCOL

ROUNDING = 0.0011  # seconds
BEYOND = 0.1  # seconds past the recordings' ends that an annotation may reach


def vocabulary(session: SessionView, name: str) -> list[str]:
    """What a tier may hold: the rig's markers, the mapped activities, or what its ELAN files allow. Empty for any."""
    settings = session.settings
    if plain(name) == plain(settings.tiers.markers) and session.record("rig"):
        return list(session.rig.settings.markers.tags)
    values = tier(session.table("vocabularies"), name)["value"].dropna().tolist()
    if plain(name) == plain(settings.tiers.activity) and settings.activities:
        values += [*settings.activities, *PROTOCOL]
    return list(dict.fromkeys(values))


def annotation_faults(session: SessionView) -> Iterator[str]:
    rows = session.table("annotations")
    first, last = _recorded(session)
    for name, own in rows.groupby("tier"):
        own = own.sort_values(["start", "end"])
        lanes = [own[column].fillna("") for column in ("file", "annotator")]
        faults = {
            "values outside its vocabulary": _outside_vocabulary(session, str(name), own["value"]),
            "overlaps": own["start"] < own["end"].groupby(lanes).cummax().groupby(lanes).shift() - ROUNDING,
            "spans outside the recording": (own["start"] < first - BEYOND) | (own["end"] > last + BEYOND),
            "spans without a length or a time": ~(own["device_end"] > own["device_start"]),
        }
        for fault, mask in faults.items():
            if mask.any():
                places = (
                    f"{value[:40]!r} at {start:.2f} s" for value, start in zip(own["value"][mask], own["start"][mask])
                )
                yield f"the tier {name!r} has {fault}: {listed(places, 20)}. Correct them in ELAN"
    if session.has("gaze") and len(odd := HeadTurns.of(session).contradicted()):
        places = (f"{row.target!r} at {row.t:.2f} s" for row in odd.itertuples())
        yield f"the head's direction contradicts the markers {listed(places, 20)}. Check them in ELAN"


def _recorded(session: SessionView) -> tuple[float, float]:
    """From the first sample of any aligned device to the last. NaN while there is none, or a clock is unknown."""
    clocks = session.clocks()
    spans = pd.DataFrame(
        [
            (clocks[own.device].to_session(own.start), clocks[own.device].to_session(own.end, ends=True))
            if own.device in clocks
            else (None, None)
            for own in session.get(sources.recordings)
        ],
        columns=["start", "end"],
        dtype=float,
    )
    return spans["start"].min(skipna=False), spans["end"].max(skipna=False)


def _outside_vocabulary(session: SessionView, name: str, values: pd.Series) -> pd.Series:
    if not (allowed := vocabulary(session, name)):
        return pd.Series(False, values.index)
    if plain(name) == plain(session.settings.tiers.markers):
        return marker_names(values, allowed).isna()
    same = plain if plain(name) == plain(session.settings.tiers.activity) else str.strip
    return ~values.map(same).isin(list(map(same, allowed)))
