"""What annotators made: ELAN files, and road targets' pixels."""

from collections import Counter

import numpy as np
import pandas as pd

from mdmcorpus.annotations.statements import Link, Recorded, links_of, statements_of, time_line
from mdmcorpus.formats.catalog import ANNOTATIONS, read
from mdmcorpus.formats.elan_receipt import Receipt
from mdmcorpus.formats.table import read_columns
from mdmcorpus.ingest.layout import Layout
from mdmcorpus.store.records import Output


def ingest_annotations(layout: Layout, recorded: list[Recorded], out: Output) -> None:
    statements = []
    hand_links: list[Link] = []
    links_before_export: list[Link] = []
    seen = Counter[str]()
    for file in layout.of("elan"):
        path = layout.root / file.path
        elan = read(ANNOTATIONS, path)
        links, receipt = links_of(file.path, elan, recorded), Receipt.of(elan, path)
        statements.append(statements_of(file.path, elan, receipt, links, seen))
        if receipt:  # its offsets came from sync, so they are no check on sync: those made by hand still are
            links_before_export = [Link(**link) for link in receipt.links]
        else:
            hand_links += links
        device, _ = time_line(links, receipt)
        clock = f"the clock of {device}" if device else "the session's clock"
        if elan.media and not (links or receipt):
            clock += f" (it links {elan.media[0].parts[-1]}, which is not here)"
        tiers = {annotation.tier for annotation in elan.annotations}
        out.note(f"{file.path}: {len(elan.annotations)} annotations in {len(tiers)} tiers, on {clock}")
    out.write_parts("statements", statements)
    out.write("elan_links", pd.DataFrame(hand_links or links_before_export))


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
