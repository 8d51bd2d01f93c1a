"""What annotators made: ELAN files, on the clock of the media that they link, and road targets' pixels."""

from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from mdmcorpus.formats.elan import Annotation, Media, read_eaf
from mdmcorpus.formats.elan_text import read_elan_text
from mdmcorpus.formats.table import read_columns
from mdmcorpus.ingest.layout import Layout, device_name
from mdmcorpus.store.steps import Output


def ingest_annotations(layout: Layout, recorded: list[dict[str, Any]], out: Output) -> None:
    """`recorded` holds the `files` rows of the session's video and sound."""
    tables, links = [], []
    for file in layout.of("elan"):
        elan = (read_eaf if file.path.lower().endswith(".eaf") else read_elan_text)(layout.root / file.path)
        own = [
            {"file": file.path, "device": row["device"], "origin": row["start"] + (media.origin or 0)}
            | {"stated": media.origin is not None}
            for media in elan.media
            if (row := _linked(media, recorded))
        ]
        device, origin = (own[0]["device"], own[0]["origin"]) if own else (None, 0)
        rows = pd.DataFrame(elan.annotations, columns=Annotation._fields)
        rows = rows.assign(device_start=rows.pop("start") + origin, device_end=rows.pop("end") + origin)
        tables.append(rows.assign(file=file.path, device=device))
        links += own
        clock = f"the clock of {device}" if device else "the session's clock"
        clock += f" (it links {elan.media[0].parts[-1]}, which is not here)" if elan.media and not own else ""
        out.note(f"{file.path}: {len(rows)} annotations in {rows['tier'].nunique()} tiers, on {clock}")
    out.write_parts("annotations", tables)
    out.write("elan_links", pd.DataFrame(links))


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
