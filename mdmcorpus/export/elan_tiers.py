"""The tiers of an ELAN export: those that were annotated, the protocol's, and proposals."""

from collections.abc import Callable, Container, Iterator
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mdmcorpus.annotations.faults import vocabulary
from mdmcorpus.annotations.head_turns import HeadTurns, unposed_spans
from mdmcorpus.annotations.tiers import tier
from mdmcorpus.formats.elan_receipt import Lane, span_key
from mdmcorpus.formats.elan_writer import Tier, xml_text
from mdmcorpus.formats.table import plain
from mdmcorpus.query.session import SessionView
from mdmcorpus.settings.session import PROTOCOL

Milliseconds = Callable[[Any], np.ndarray]
AUTOMATIC = "automatic, by mdm"


class Authorship(NamedTuple):
    """What the annotations of one exported tier have in common. Text that is not stated is empty."""

    tier: str
    file: str = ""
    parent_tier: str = ""
    participant: str = ""
    annotator: str = ""


def annotated_tiers(
    session: SessionView, annotations: pd.DataFrame, milliseconds: Milliseconds, origin: float
) -> tuple[list[Tier], dict[str, Lane]]:
    """The tiers, and what is stored of each. One annotator's tier is split further only where it overlaps itself."""
    rows = annotations.assign(**{name: milliseconds(annotations[name].to_numpy()) for name in ("start", "end")})
    groups = _grouped(session, rows.fillna(dict.fromkeys(Authorship._fields, "")))
    stored_names = {author.tier for author in groups}
    tiers: dict[str, Tier] = {}
    lanes: dict[str, Lane] = {}
    for author, group in groups.items():
        choices = _choices(session, author.tier, rows)
        for layer in _layers(group.sort_values(["start", "end"])):
            name = _free_name(author.tier, tiers, stored_names)
            spans = list(zip(layer["start"], layer["end"], map(xml_text, layer["value"])))
            people = author.participant or None, author.annotator or None
            tiers[name] = Tier(name, spans, choices, author.parent_tier, *people)
            keys = (span_key(origin + start / 1000, origin + end / 1000, value) for start, end, value in spans)
            lanes[name] = Lane(tier=author.tier, file=author.file or None, ids=dict(zip(keys, layer["id"])))
    for child in tiers.values():
        if not (child.parent in tiers and _lies_within(child, tiers[child.parent])):
            child.parent = None
    return list(tiers.values()), lanes


def _grouped(session: SessionView, rows: pd.DataFrame) -> dict[Authorship, pd.DataFrame]:
    """With an empty group for each tier that has no annotations yet: the protocol's, and those of the ELAN files."""
    groups = {Authorship(*map(str, key)): group for key, group in rows.groupby(list(Authorship._fields), sort=False)}
    known = {plain(name) for name in rows["tier"]}
    for name in [*session.table("vocabularies")["tier"], *dict(session.settings.tiers).values()]:
        if plain(name) not in known:
            groups[Authorship(name)] = rows[:0]
            known.add(plain(name))
    return groups


def _free_name(name: str, exported: Container[str], stored: Container[str]) -> str:
    """The tier's own name; if that is taken, the first of `name (2)`, `name (3)`... that no tier has."""
    if xml_text(name) not in exported:
        return xml_text(name)
    numbered = (f"{name} ({number})" for number in count(2))
    return next(xml_text(other) for other in numbered if xml_text(other) not in exported and other not in stored)


def _layers(rows: pd.DataFrame) -> list[pd.DataFrame]:
    """Ordered spans, each in the first layer in which it overlaps no other."""
    last_of_each: dict[int, tuple[int, int]] = {}
    layers = []
    for span in zip(rows["start"], rows["end"]):
        free = (layer for layer, last in last_of_each.items() if last[1] <= span[0] and last != span)
        layers.append(next(free, len(last_of_each)))
        last_of_each[layers[-1]] = span
    return [layer for _, layer in rows.groupby(np.array(layers))] or [rows]


def _lies_within(child: Tier, parent: Tier) -> bool:
    if child is parent or not child.spans or not parent.spans:
        return False
    inner = np.array([span[:2] for span in child.spans])  # (n, 2) starts and ends
    outer = np.array([span[:2] for span in parent.spans])
    around = np.searchsorted(outer[:, 0], inner[:, 0], side="right") - 1  # the last to start no later than each
    return bool(((around >= 0) & (inner[:, 1] <= outer[around, 1])).all())


def _choices(session: SessionView, name: str, rows: pd.DataFrame) -> list[str]:
    """What ELAN offers for a tier. Activities without a vocabulary get the protocol's, and those in use."""
    allowed = vocabulary(session, name)
    if allowed or plain(name) != plain(session.settings.tiers.activity):
        return allowed
    return [value for value in dict.fromkeys([*PROTOCOL, *tier(rows, name)["value"]]) if value.strip()]


def proposed_tiers(session: SessionView, milliseconds: Milliseconds) -> Iterator[Tier]:
    """A proposed marker ends in a question mark, so that even a copy of it names no marker until someone agrees."""
    if not session.has("gaze"):
        return
    turns = HeadTurns.of(session)
    proposals = {
        "head turns": [(start, end, f"{marker or ''}?") for start, end, marker in turns.proposals()],
        "no head pose": [(*span, "no pose") for span in unposed_spans(turns.head)],
    }
    for name, spans in proposals.items():
        timed = [(int(milliseconds(start)), int(milliseconds(end)), value) for start, end, value in spans]
        lasting = [(start, end, value) for start, end, value in timed if start < end]
        yield Tier(f"AUTOMATIC {name} (not ground truth)", lasting, annotator=AUTOMATIC)
