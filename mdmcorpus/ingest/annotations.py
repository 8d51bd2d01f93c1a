"""What annotators made: ELAN files, on the clock of the media that they link, and road targets' pixels."""

from collections import Counter
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from mdmcorpus.formats.elan import Annotation, ElanFile, Media, read_eaf
from mdmcorpus.formats.elan_receipt import Receipt, span_key
from mdmcorpus.formats.elan_text import read_elan_text
from mdmcorpus.formats.table import read_columns
from mdmcorpus.ingest.layout import Layout, device_name
from mdmcorpus.store.durable import digest
from mdmcorpus.store.records import Output
from mdmcorpus.store.session import SessionStore


def ingest_annotations(layout: Layout, recorded: list[dict[str, Any]], out: Output) -> None:
    """`recorded` holds the `files` rows of the session's video and sound."""
    tables, links, exported_links, seen = [], [], [], Counter[str]()
    for file in layout.of("elan"):
        path = layout.root / file.path
        elan = (read_eaf if file.path.lower().endswith(".eaf") else read_elan_text)(path)
        own, receipt = _links(file.path, elan, recorded), Receipt.of(elan, path)
        device, origin = _time_line(own, receipt)
        tables.append(_statements(file.path, elan, receipt, device, origin, seen))
        if receipt:  # its offsets came from sync, so they are no check on sync: those made by hand still are
            exported_links = receipt.links
        else:
            links += own
        clock = f"the clock of {device}" if device else "the session's clock"
        if elan.media and not (own or receipt):
            clock += f" (it links {elan.media[0].parts[-1]}, which is not here)"
        tiers = {annotation.tier for annotation in elan.annotations}
        out.note(f"{file.path}: {len(elan.annotations)} annotations in {len(tiers)} tiers, on {clock}")
    out.write_parts("statements", tables)
    out.write("elan_links", pd.DataFrame(links or exported_links))


def edited_statements(session: SessionStore, name: str, elan: ElanFile, receipt: Receipt) -> pd.DataFrame:
    """What an edited export says, when it is ingested by itself."""
    recorded = session.table("files", where={"kind": ["video", "sound"]}).to_dict("records")
    return _statements(name, elan, receipt, *_time_line(_links(name, elan, recorded), receipt), Counter())


def _links(name: str, elan: ElanFile, recorded: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [
        {"file": name, "device": row["device"], "origin": row["start"] + (media.origin or 0)}
        | {"stated": media.origin is not None}
        for media in elan.media
        if (row := _linked(media, recorded))
    ]


def _time_line(links: list[dict[str, Any]], receipt: Receipt | None) -> tuple[str | None, float]:
    """The device whose clock a file is on, and that device's time at the file's 0. An export stays on its clock
    whichever video an annotator makes the first, and follows that video's offset if the annotator moves it."""
    if receipt:
        origins = (link["origin"] for link in links if link["device"] == receipt.device)
        return receipt.device, next(origins, receipt.origin)
    return (links[0]["device"], links[0]["origin"]) if links else (None, 0)


def _statements(
    name: str, elan: ElanFile, receipt: Receipt | None, device: str | None, origin: float, seen: Counter[str]
) -> pd.DataFrame:
    spans = [own._replace(start=own.start + origin, end=own.end + origin) for own in elan.annotations]
    rows = list(_compared(name, spans, receipt) if receipt else _numbered(name, spans, seen))
    for tier, values in elan.vocabularies.items():
        if not receipt or tier not in receipt.automatic:
            stored = receipt.stored_name(tier) if receipt else tier
            rows += [{"tier": stored, "value": value, "says": "allowed"} for value in values or (None,)]
    table = pd.DataFrame(rows, columns=[*Annotation._fields, "file", "id", "says"])
    table = table.rename(columns={"start": "device_start", "end": "device_end"})
    return table.assign(device=device, document=receipt.document if receipt else "raw")


def _numbered(name: str, spans: list[Annotation], seen: Counter[str]) -> Iterator[dict[str, Any]]:
    """An id follows from the content, so an edit still finds its annotation in a renamed file."""
    for span in spans:
        seen[key := digest(span[:4])] += 1
        yield span._asdict() | {"file": name, "id": f"raw-{digest([key, seen[key]])[:12]}", "says": "added"}


def _compared(name: str, spans: list[Annotation], receipt: Receipt) -> Iterator[dict[str, Any]]:
    """How a file differs from what was exported."""
    missing = {(tier, key): own for tier, lane in receipt.lanes.items() for key, own in lane.ids.items()}
    for span in (span for span in spans if span.tier not in receipt.automatic):
        lane, key = receipt.lanes.get(span.tier), span_key(span.start, span.end, span.value)
        kept = missing.pop((span.tier, key), None)
        yield span._asdict() | {
            "tier": receipt.stored_name(span.tier),
            "parent_tier": span.parent_tier and receipt.stored_name(span.parent_tier),
            "file": lane.file if lane and lane.ids else name,
            "id": kept or f"{receipt.document}-{digest([span.tier, key, span.annotator])[:12]}",
            "says": "kept" if kept else "added",
        }
    yield from ({"id": own, "says": "removed"} for own in [*missing.values(), *receipt.removed])


def _linked(media: Media, recorded: list[dict[str, Any]]) -> dict[str, Any] | None:
    """The recorded file that a link means: the one whose path ends most like it, else the device of its name."""
    parts = [device_name(part) for part in reversed(media.parts)]

    def likeness(row: dict[str, Any]) -> int:
        own = [device_name(part) for part in reversed(row["path"].split("/"))]
        return next((count for count, pair in enumerate(zip(own, parts)) if pair[0] != pair[1]), len(own))

    best = max(map(likeness, recorded), default=0)
    alike = [row for row in recorded if best and likeness(row) == best]
    if len(alike) == 1:
        return alike[0]
    return next((row for row in recorded if row["device"] == PurePosixPath(parts[0]).stem), None)


def ingest_road_pixels(layout: Layout, out: Output) -> None:
    tables = []
    for file in layout.of("pixels"):
        sheet, columns = read_columns(layout.root / file.path, {"frame": "frame", "u": "[ux](px)?", "v": "[vy](px)?"})
        rows = {name: sheet.numbers(column, whole=name == "frame") for name, column in columns.items()}
        if (bad := ~(np.min(list(rows.values()), axis=0) >= 0) | (rows["frame"] % 1 != 0)).any():
            raise sheet.fault(int(bad.argmax()), "a whole frame number, u and v are all needed, and none below 0")
        if (distance := sheet.find("distancem?")) is not None:
            rows["distance"] = sheet.numbers(distance)
            if (bad := rows["distance"] <= 0).any():
                raise sheet.fault(int(bad.argmax()), "a distance must be above 0 metres, or empty")
        tables.append(rows)
        out.note(f"{file.path}: {len(sheet.rows)} pixels of road targets")
    out.write_parts("road_pixels", tables)
