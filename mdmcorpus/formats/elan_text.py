"""ELAN's tab-delimited export: tier, perhaps a participant, begin, end and perhaps duration in any formats, value."""

from pathlib import Path

import numpy as np

from mdmcorpus.errors import MdmError
from mdmcorpus.formats.elan import Annotation, ElanFile
from mdmcorpus.formats.table import Sheet, as_seconds, read_sheet

ROUNDING = 0.0025  # seconds by which two columns of one time may differ, each being rounded to a millisecond
LEAST_IN_ORDER = 0.8  # the share of rows that must end after they begin, for two columns to be those times


def is_annotation(row: list[str]) -> bool:
    timed = [as_seconds(cell) is not None for cell in row[:4]] + [False] * 4
    return bool(row[0]) and not timed[0] and timed[2] and (timed[1] or timed[3])


def read_elan_text(path: Path) -> ElanFile:
    sheet = read_sheet(path)
    first = next((index for index, row in enumerate(sheet.rows) if any(map(as_seconds, row[1:]))), len(sheet.rows))
    sheet = Sheet(path, [], sheet.rows[first:], sheet.lines[first:])
    for index, row in enumerate(sheet.rows):
        if not is_annotation(row):
            raise sheet.fault(index, "is not a tier, two times and a value", "Correct it, or ingest the .eaf instead.")
    tiers = sheet.texts(0)
    width = max(map(len, sheet.rows), default=0)
    times = [_seconds(sheet.texts(column)) for column in range(width + 1)]
    # A participant's name may be a number, but is the same throughout a tier.
    by_tier = len(set(zip(tiers, sheet.texts(1)))) == len(set(tiers)) < len(tiers)
    begin = column = 2 if np.isnan(times[1]).any() or by_tier else 1

    def repeats(*others: np.ndarray) -> bool:
        return any((np.abs(times[column] - other) < ROUNDING).all() for other in others)

    while repeats(times[begin]):
        column += 1
    start, end = times[begin], times[column]
    if not np.mean(end >= start) > LEAST_IN_ORDER or np.isnan(start + end).any():
        raise MdmError(f"{path}: has no begin and end times. Export it again with both, or ingest the .eaf instead.")
    while repeats(end, end - start):
        column += 1
    participants = sheet.texts(1) if begin == 2 else [""] * len(tiers)
    rows = zip(tiers, start, end, sheet.texts(column), participants)
    return ElanFile([Annotation(*row[:4], participant=row[4] or None) for row in rows], [])


def _seconds(cells: list[str]) -> np.ndarray:
    """Whole numbers are milliseconds."""
    values = np.array([as_seconds(cell) for cell in cells], dtype=float)
    return values / 1000 if all(cell.isdecimal() for cell in cells) else values
