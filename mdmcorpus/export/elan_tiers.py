"""The tiers of an ELAN export: those that were annotated, the protocol's, and proposals."""

from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

import numpy as np
import pandas as pd

from mdmcorpus.annotations.faults import vocabulary
from mdmcorpus.annotations.head_turns import HeadTurns, unposed_spans
from mdmcorpus.formats.elan_receipt import Lane, span_key
from mdmcorpus.formats.elan_writer import Tier, xml_text
from mdmcorpus.formats.table import plain
from mdmcorpus.query.align import tier
from mdmcorpus.settings.session import PROTOCOL
from mdmcorpus.store.session import SessionStore

Milliseconds = Callable[[Any], np.ndarray]
AUTOMATIC = "automatic, by mdm"
AUTHORSHIP = ["tier", "file", "parent_tier", "participant", "annotator"]


def annotated_tiers(
    session: SessionStore, annotations: pd.DataFrame, milliseconds: Milliseconds, origin: float
) -> tuple[list[Tier], dict[str, Lane]]:
    """The tiers, and what is stored of each. One annotator's tier is split further only where it overlaps itself."""
    rows = annotations.assign(**{name: milliseconds(annotations[name].to_numpy()) for name in ("start", "end")})
    rows = rows.fillna(dict.fromkeys(AUTHORSHIP, ""))
    groups = list(rows.groupby(AUTHORSHIP, sort=False))
    known = {plain(name) for name in rows["tier"]}
    for name in [*session.table("vocabularies")["tier"], *dict(session.settings.tiers).values()]:
        if plain(name) not in known:
            groups.append(((name, "", "", "", ""), rows[:0]))
            known.add(plain(name))

    tiers: dict[str, Tier] = {}
    lanes: dict[str, Lane] = {}
    stored = {key[0] for key, _ in groups}
    for (name, file, parent, participant, annotator), own in groups:
        for layer in _layers(own.sort_values(["start", "end"])):
            spare = (f"{name} ({number})" for number in count(2))
            shown = xml_text(name if xml_text(name) not in tiers else next(
                other for other in spare if xml_text(other) not in tiers and other not in stored
            ))  # fmt: skip
            spans = list(zip(layer["start"], layer["end"], map(xml_text, layer["value"])))
            tiers[shown] = Tier(
                shown, spans, _choices(session, name, rows), parent, participant or None, annotator or None
            )
            keys = (span_key(origin + start / 1000, origin + end / 1000, value) for start, end, value in spans)
            lanes[shown] = Lane(tier=name, file=file or None, ids=dict(zip(keys, layer["id"])))
    for own in tiers.values():
        own.parent = own.parent if own.parent in tiers and _lies_within(own, tiers[own.parent]) else None
    return list(tiers.values()), lanes


def _layers(rows: pd.DataFrame) -> list[pd.DataFrame]:
    lasts: list[tuple[int, int]] = []
    layers = []
    for span in zip(rows["start"], rows["end"]):
        layers.append(next((n for n, last in enumerate(lasts) if last[1] <= span[0] and last != span), len(lasts)))
        lasts[layers[-1] : layers[-1] + 1] = [span]
    return [own for _, own in rows.groupby(np.array(layers))] or [rows]


def _lies_within(child: Tier, parent: Tier) -> bool:
    if child is parent or not child.spans or not parent.spans:
        return False
    inner, outer = (np.array([span[:2] for span in own.spans]) for own in (child, parent))
    around = np.searchsorted(outer[:, 0], inner[:, 0], side="right") - 1
    return bool(((around >= 0) & (inner[:, 1] <= outer[around, 1])).all())


def _choices(session: SessionStore, name: str, rows: pd.DataFrame) -> list[str]:
    if (allowed := vocabulary(session, name)) or plain(name) != plain(session.settings.tiers.activity):
        return allowed
    return [value for value in dict.fromkeys([*PROTOCOL, *tier(rows, name)["value"]]) if value.strip()]


def proposed_tiers(session: SessionStore, milliseconds: Milliseconds) -> Iterator[Tier]:
    """A proposed marker ends in a question mark, so that even a copy of it names no marker until someone agrees."""
    if not (session.is_current("gaze") and session.file("head_pose")):
        return
    turns = HeadTurns.of(session)
    proposals = {
        "head turns": [(start, end, f"{marker or ''}?") for start, end, marker in turns.proposals()],
        "no head pose": [(*span, "no pose") for span in unposed_spans(turns.head)],
    }
    for name, spans in proposals.items():
        timed = [(int(milliseconds(start)), int(milliseconds(end)), value) for start, end, value in spans]
        yield Tier(
            f"AUTOMATIC {name} (not ground truth)", [own for own in timed if own[0] < own[1]], annotator=AUTOMATIC
        )
