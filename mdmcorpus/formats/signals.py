"""Signals that are already decoded, in delimited tables and MDF files."""

import re
from collections.abc import Iterator
from itertools import chain, repeat
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mdmcorpus.errors import MdmError, extra, reading
from mdmcorpus.formats import catalog
from mdmcorpus.formats.table import NOTHING, SIGNAL_TIME_COLUMN, Sheet, as_seconds, is_number, plain, read_sheet

TIME_UNITS = {"ms": 1e-3, "us": 1e-6, "μs": 1e-6, "ns": 1e-9}  # in seconds
NAME_AND_UNIT = re.compile(r"(?P<name>.*?)\s*[\[(](?P<unit>[^\[(]*)[\])]", re.DOTALL)
JUDGED_CELLS = 200  # a column holds numbers if most of its first cells do


class Signal(NamedTuple):
    name: str
    unit: str | None
    times: np.ndarray
    values: np.ndarray


def read_signals(path: Path) -> Iterator[Signal | str]:
    """Each signal, or the name of one that cannot be read as numbers."""
    with reading(path, "a table of signals"):
        yield from catalog.read(catalog.SIGNALS, path)


def table_signals(path: Path) -> Iterator[Signal | str]:
    """A time column, and a column for each signal. Units stand in brackets after the names, or in a row below them."""
    sheet = read_sheet(path, SIGNAL_TIME_COLUMN)
    clock = sheet.find(SIGNAL_TIME_COLUMN)
    if clock is None or not sheet.rows:
        raise MdmError(f"{path}: has no time column with rows below it. Name one 'time', in seconds.")
    headings = list(map(_name_and_unit, sheet.header, chain(sheet.units, repeat(""))))
    times = _seconds(sheet, clock, headings[clock][1])
    for column, (name, unit) in enumerate(headings):
        cells = [cell for cell in sheet.texts(column) if cell.casefold() not in NOTHING][:JUDGED_CELLS]
        if column == clock or not name or not cells:
            continue
        if sum(map(is_number, cells)) > len(cells) / 2:
            values = sheet.numbers(column)
            known = ~np.isnan(values)
            yield Signal(name, unit or None, times[known], values[known])
        else:
            yield name


def _name_and_unit(heading: str, unit_below: str) -> tuple[str, str]:
    if found := NAME_AND_UNIT.fullmatch(heading):
        return found["name"], found["unit"] or unit_below
    return heading, unit_below


def _seconds(sheet: Sheet, column: int, stated_unit: str) -> np.ndarray:
    if ":" in sheet.texts(column)[0]:
        times = np.array([as_seconds(text) for text in sheet.texts(column)], dtype=float)
    else:
        unit = plain(stated_unit)
        if not unit and (heading := re.fullmatch(SIGNAL_TIME_COLUMN, plain(sheet.header[column]))):
            unit = heading["unit"]
        times = sheet.numbers(column) * TIME_UNITS.get(unit, 1)
    if np.isnan(times).any():
        raise sheet.fault(int(np.isnan(times).argmax()), "the time is missing, or is not in seconds")
    return times


def mdf_signals(path: Path) -> Iterator[Signal | str]:
    with extra("asammdf", "daq", path).MDF(path) as file:
        for group, entry in enumerate(file.groups):
            for index in range(len(entry.channels)):
                if index == file.masters_db.get(group):  # the group's times
                    continue
                [signal] = file.select([(None, group, index)], ignore_value2text_conversions=True, validate=True)
                if signal.samples.dtype.kind in "fiub" and signal.samples.ndim == 1:
                    yield Signal(signal.name, signal.unit or None, signal.timestamps, signal.samples)
                else:
                    yield signal.name
