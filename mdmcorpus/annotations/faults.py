"""Annotations that need a second look."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from mdmcorpus.annotations.head_turns import HeadTurns
from mdmcorpus.annotations.markers import marker_names
from mdmcorpus.annotations.tiers import tier
from mdmcorpus.errors import listed
from mdmcorpus.formats.table import plain
from mdmcorpus.graph import sources
from mdmcorpus.query.session import SessionView
from mdmcorpus.settings.session import PROTOCOL

TIME_ROUNDING = 0.0011  # seconds; just over the millisecond that ELAN rounds times to
MOST_OVERHANG = 0.1  # seconds that an annotation may reach past the recordings' ends; a rule of thumb
MOST_LISTED = 20  # annotations in one message
LONGEST_VALUE = 40  # characters of each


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
    """A message for each kind of fault in each tier, and one for the glances that the head contradicts."""
    annotations = session.table("annotations")
    first, last = _recorded_span(session)
    for name, spans in annotations.groupby("tier"):
        spans = spans.sort_values(["start", "end"])
        is_outside = (spans["start"] < first - MOST_OVERHANG) | (spans["end"] > last + MOST_OVERHANG)
        faults = {
            "values outside its vocabulary": _outside_vocabulary(session, str(name), spans["value"]),
            "overlaps": _overlaps_earlier(spans),
            "spans outside the recording": is_outside,
            "spans without a length or a time": ~(spans["device_end"] > spans["device_start"]),
        }
        for fault, has_fault in faults.items():
            if has_fault.any():
                yield f"the tier {name!r} has {fault}: {_places(spans[has_fault])}. Correct them in ELAN"
    if session.has("gaze"):
        contradicted = HeadTurns.of(session).contradicted()
        if len(contradicted):
            places = (f"{glance.target!r} at {glance.t:.2f} s" for glance in contradicted.itertuples())
            yield f"the head's direction contradicts the markers {listed(places, MOST_LISTED)}. Check them in ELAN"


def _places(spans: pd.DataFrame) -> str:
    places = (f"{value[:LONGEST_VALUE]!r} at {start:.2f} s" for value, start in zip(spans["value"], spans["start"]))
    return listed(places, MOST_LISTED)


def _overlaps_earlier(spans: pd.DataFrame) -> pd.Series:
    """Whether each of a tier's ordered spans starts before an earlier one of its file and annotator has ended."""
    authors = [spans[column].fillna("") for column in ("file", "annotator")]
    latest_earlier_end = spans["end"].groupby(authors).cummax().groupby(authors).shift()
    return spans["start"] < latest_earlier_end - TIME_ROUNDING


def _recorded_span(session: SessionView) -> tuple[float, float]:
    """From the first sample of any aligned device to the last. NaN while there is none, or a clock is unknown."""
    clocks = session.clocks()
    recordings = session.get(sources.recordings)
    if not recordings or any(recording.device not in clocks for recording in recordings):
        return np.nan, np.nan
    starts = [clocks[recording.device].to_session(recording.start) for recording in recordings]
    ends = [clocks[recording.device].to_session(recording.end, ends=True) for recording in recordings]
    return float(np.min(starts)), float(np.max(ends))


def _outside_vocabulary(session: SessionView, name: str, values: pd.Series) -> pd.Series:
    allowed = vocabulary(session, name)
    if not allowed:
        return pd.Series(False, values.index)
    if plain(name) == plain(session.settings.tiers.markers):
        return marker_names(values, allowed).isna()
    comparable = plain if plain(name) == plain(session.settings.tiers.activity) else str.strip
    return ~values.map(comparable).isin(list(map(comparable, allowed)))
