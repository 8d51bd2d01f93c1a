"""Reading ELAN annotation files."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pympi
from defusedxml.ElementTree import parse

from mdmcorpus.errors import MdmError, reading

MAX_BYTES = 100 * 2**20
MAX_NESTING = 100
IDS = {"TIME_SLOT_ID", "TIME_SLOT_REF1", "TIME_SLOT_REF2", "ANNOTATION_ID", "ANNOTATION_REF", "PREVIOUS_ANNOTATION"}
ALIGNED, REFERRING, ATTRIBUTES = range(3)  # the parts of a tier in pympi
PREVIOUS = 2  # of a referring annotation there

Span = tuple[float, float]


class Annotation(NamedTuple):
    tier: str
    start: float  # seconds on the file's own time line; NaN when it has no time
    end: float
    value: str
    parent_tier: str | None = None
    participant: str | None = None
    annotator: str | None = None


class Media(NamedTuple):
    """A linked recording. Its time is annotation time + `origin`."""

    parts: tuple[str, ...]  # of its path, which is usually on someone else's disk
    origin: float | None


@dataclass(frozen=True)
class ElanFile:
    annotations: list[Annotation]
    media: list[Media]
    vocabularies: dict[str, list[str]] = field(default_factory=dict)  # of every tier; empty where it has none
    properties: dict[str, str] = field(default_factory=dict)


def read_eaf(path: Path) -> ElanFile:
    """Every annotation of every tier. pympi parses the file; its own look-ups lose nested and subdivided tiers."""
    with reading(path, "an ELAN file", "Open it in ELAN and save it again."):
        if path.stat().st_size > MAX_BYTES:
            raise MdmError(f"{path}: is over the limit of {MAX_BYTES >> 20} MB for an ELAN file. Split it.")
        tree = parse(path)
        vocabularies = _vocabularies(tree.getroot(), path.parent)
        properties = {entry.get("NAME", ""): entry.text or "" for entry in tree.iterfind("HEADER/PROPERTY")}
        eaf = _parsed(tree)
        spans = _aligned_spans(eaf)
        _add_referring_spans(eaf, spans)
        annotations = []
        for tier, (aligned, referring, attributes, _) in eaf.tiers.items():
            values = {key: value for key, (_, _, value, *_) in aligned.items()}
            values |= {key: value for key, (_, value, *_) in referring.items()}
            about = [attributes.get(name) or None for name in ("PARENT_REF", "PARTICIPANT", "ANNOTATOR")]
            for key, value in values.items():
                start, end = spans.get(key, (np.nan, np.nan))
                annotations.append(Annotation(tier, start / 1000, end / 1000, value, *about))
        return ElanFile(annotations, list(map(_media, eaf.media_descriptors)), vocabularies, properties)


def _vocabularies(root: Any, folder: Path) -> dict[str, list[str]]:
    """Each tier's allowed values. An external vocabulary counts if its file lies beside this one."""
    external = [folder / _url_parts(link.get("VALUE", ""))[-1] for link in root.iterfind("EXTERNAL_REF[@TYPE='ecv']")]
    entries: dict[str | None, list[str]] = defaultdict(list)
    for source in [root, *(parse(file).getroot() for file in external if file.is_file())]:
        for vocabulary in source.iterfind("CONTROLLED_VOCABULARY"):
            values = [*vocabulary.iter("CV_ENTRY"), *vocabulary.iter("CVE_VALUE")]
            entries[vocabulary.get("CV_ID")] += [value.text for value in values if value.text]
    kinds = {
        kind.get("LINGUISTIC_TYPE_ID"): kind.get("CONTROLLED_VOCABULARY_REF") for kind in root.iter("LINGUISTIC_TYPE")
    }
    return {tier.get("TIER_ID"): entries[kinds.get(tier.get("LINGUISTIC_TYPE_REF"))] for tier in root.iter("TIER")}


def _parsed(tree: Any) -> Any:
    """pympi expands entities, and fails on valid files that lack optional attributes: it gets a checked, plain copy."""
    root = tree.getroot()
    if root.tag != "ANNOTATION_DOCUMENT":
        raise ValueError("it is another kind of XML")
    root.set("{http://www.w3.org/2001/XMLSchema-instance}noNamespaceSchemaLocation", "")
    root[:] = [part for part in root if part.tag in ("HEADER", "TIME_ORDER", "TIER")]
    for header in root.iter("HEADER"):
        header[:] = header.findall("MEDIA_DESCRIPTOR")
    for element in root.iter():
        for name in IDS & element.attrib.keys():
            element.attrib[name] += "_0"  # pympi needs a digit in every id
    with TemporaryDirectory() as folder:
        tree.write(copy := Path(folder, "plain.eaf"), encoding="utf-8")
        return pympi.Elan.Eaf(str(copy), suppress_version_warning=True)


def _media(descriptor: dict[str, str]) -> Media:
    url = descriptor.get("RELATIVE_MEDIA_URL") or descriptor.get("MEDIA_URL", "")
    origin = descriptor.get("TIME_ORIGIN")
    return Media(_url_parts(url), float(origin) / 1000 if origin else None)


def _url_parts(url: str) -> tuple[str, ...]:
    return tuple(re.split(r"[/\\]+", unquote(url)))


def _depth(eaf: Any, tier: str) -> int:
    for depth in range(MAX_NESTING):
        tier = eaf.tiers[tier][ATTRIBUTES].get("PARENT_REF")
        if tier not in eaf.tiers:
            return depth
    raise ValueError(f"tiers nest more than {MAX_NESTING} deep, or in a circle")


def _aligned_spans(eaf: Any) -> dict[str, Span]:
    """Spans in milliseconds. Unaligned slots are spread evenly between their aligned neighbours, parents first."""
    times = {slot: time for slot, time in eaf.timeslots.items() if time is not None}
    spans: dict[str, Span] = {}
    for tier in sorted(eaf.tiers, key=lambda tier: _depth(eaf, tier)):
        aligned = eaf.tiers[tier][ALIGNED]
        following = {start: end for start, end, *_ in aligned.values()}
        for start in [slot for slot in following if slot in times]:
            chain = [start, following[start]]
            while chain[-1] not in times and chain[-1] in following and len(chain) <= len(following):
                chain.append(following[chain[-1]])
            if chain[-1] in times and len(chain) > 2:
                times.update(zip(chain, np.linspace(times[start], times[chain[-1]], len(chain))))
        spans |= {key: (times.get(start, np.nan), times.get(end, np.nan)) for key, (start, end, *_) in aligned.items()}
    return spans


def _add_referring_spans(eaf: Any, spans: dict[str, Span]) -> None:
    """Annotations that refer to one parent share its span evenly, in their stated order."""
    for tier in sorted(eaf.tiers, key=lambda tier: _depth(eaf, tier)):
        referring = eaf.tiers[tier][REFERRING]
        children = defaultdict(list)
        for key, (parent, *_) in referring.items():
            children[parent].append(key)
        for parent, keys in children.items():
            following = {referring[key][PREVIOUS]: key for key in keys}
            ordered = [following.get(None, keys[0])]
            while ordered[-1] in following and len(ordered) < len(keys):
                ordered.append(following[ordered[-1]])
            if set(ordered) != set(keys):
                ordered = keys
            bounds = np.linspace(*spans.get(parent, (np.nan, np.nan)), len(keys) + 1)
            spans.update(zip(ordered, pairwise(bounds)))
