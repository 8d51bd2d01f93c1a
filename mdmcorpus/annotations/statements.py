"""What an ELAN file says, as rows of `statements` on the clock of the media that it links."""

from collections import Counter
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import pandas as pd

from mdmcorpus.formats.elan import Annotation, ElanFile, Media
from mdmcorpus.formats.elan_receipt import Receipt, span_key
from mdmcorpus.query.session import SessionView
from mdmcorpus.store.durable import digest
from mdmcorpus.store.raw import device_name

ID_DIGITS = 12  # an annotation's id is its document's name, a dash, and so many digits
Row = dict[str, Any]


class Recorded(NamedTuple):
    """A video or sound file of the session."""

    path: str
    device: str
    start: float


class Link(NamedTuple):
    """A row of `elan_links`."""

    file: str
    device: str
    origin: float
    stated: bool


def links_of(name: str, elan: ElanFile, recorded: list[Recorded]) -> list[Link]:
    """The file's links to recordings that are in the session."""
    return [
        Link(name, file.device, file.start + (media.origin or 0), media.origin is not None)
        for media in elan.media
        if (file := _linked(media, recorded))
    ]


def _linked(media: Media, recorded: list[Recorded]) -> Recorded | None:
    """The recorded file that a link means: the one whose path ends most like it, else the device of its name."""
    linked_parts = [device_name(part) for part in reversed(media.parts)]

    def likeness(file: Recorded) -> int:
        parts = [device_name(part) for part in reversed(file.path.split("/"))]
        return next((count for count, pair in enumerate(zip(parts, linked_parts)) if pair[0] != pair[1]), len(parts))

    best = max(map(likeness, recorded), default=0)
    alike = [file for file in recorded if best and likeness(file) == best]
    if len(alike) == 1:
        return alike[0]
    return next((file for file in recorded if file.device == PurePosixPath(linked_parts[0]).stem), None)


def time_line(links: list[Link], receipt: Receipt | None) -> tuple[str | None, float]:
    """The device whose clock a file is on, and that device's time at the file's 0. An export stays on its clock
    whichever video an annotator makes the first, and follows that video's offset if the annotator moves it."""
    if receipt:
        origins = (link.origin for link in links if link.device == receipt.device)
        return receipt.device, next(origins, receipt.origin)
    return (links[0].device, links[0].origin) if links else (None, 0)


def statements_of(
    name: str, elan: ElanFile, receipt: Receipt | None, links: list[Link], seen: Counter[str]
) -> pd.DataFrame:
    """`seen` counts equal annotations over a session's files, so that each gets an id of its own."""
    device, origin = time_line(links, receipt)
    spans = [span._replace(start=span.start + origin, end=span.end + origin) for span in elan.annotations]
    rows = list(_compared(name, spans, receipt) if receipt else _numbered(name, spans, seen))
    for tier, values in elan.vocabularies.items():
        if not receipt or tier not in receipt.automatic:
            stored = receipt.stored_name(tier) if receipt else tier
            rows += [{"tier": stored, "value": value, "says": "allowed"} for value in values or (None,)]
    table = pd.DataFrame(rows, columns=[*Annotation._fields, "file", "id", "says"])
    table = table.rename(columns={"start": "device_start", "end": "device_end"})
    return table.assign(device=device, document=receipt.document if receipt else "raw")


def edited_statements(session: SessionView, name: str, elan: ElanFile, receipt: Receipt) -> pd.DataFrame:
    """What an edited export says, when it is ingested by itself."""
    files = session.table("files", Recorded._fields, where={"kind": ["video", "sound"]})
    recorded = list(map(Recorded._make, files.itertuples(index=False)))
    return statements_of(name, elan, receipt, links_of(name, elan, recorded), Counter())


def _numbered(name: str, spans: list[Annotation], seen: Counter[str]) -> Iterator[Row]:
    """An id follows from the content, so an edit still finds its annotation in a renamed file."""
    for span in spans:
        content = digest([span.tier, span.start, span.end, span.value])
        seen[content] += 1
        yield span._asdict() | {
            "file": name,
            "id": f"raw-{digest([content, seen[content]])[:ID_DIGITS]}",
            "says": "added",
        }


def _compared(name: str, spans: list[Annotation], receipt: Receipt) -> Iterator[Row]:
    """How a file differs from what was exported."""
    unseen_ids = {(tier, key): id_ for tier, lane in receipt.lanes.items() for key, id_ in lane.ids.items()}
    for span in (span for span in spans if span.tier not in receipt.automatic):
        lane, key = receipt.lanes.get(span.tier), span_key(span.start, span.end, span.value)
        kept_id = unseen_ids.pop((span.tier, key), None)
        yield span._asdict() | {
            "tier": receipt.stored_name(span.tier),
            "parent_tier": span.parent_tier and receipt.stored_name(span.parent_tier),
            "file": lane.file if lane and lane.ids else name,
            "id": kept_id or f"{receipt.document}-{digest([span.tier, key, span.annotator])[:ID_DIGITS]}",
            "says": "kept" if kept_id else "added",
        }
    yield from ({"id": id_, "says": "removed"} for id_ in [*unseen_ids.values(), *receipt.removed])
