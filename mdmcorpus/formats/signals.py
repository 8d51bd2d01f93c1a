"""Signals that are already decoded: delimited tables, MDF and DEWESoft files."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mdmcorpus.errors import MdmError, extra, reading
from mdmcorpus.formats.table import NOTHING, as_seconds, is_number, plain, read_sheet

DEWESOFT = (".d7d", ".dxd")
TIME_COLUMN = r"(t|time|timestamps?|zeit)(in)?(s|sec|seconds|ms|us|μs|ns)?"
TIME_UNITS = {"ms": 1e-3, "us": 1e-6, "μs": 1e-6, "ns": 1e-9}
SLOWEST_SOUND = 8000  # Hz; a DEWESoft channel this fast is a microphone


class Signal(NamedTuple):
    name: str
    unit: str | None
    times: np.ndarray
    values: np.ndarray


def read_signals(path: Path) -> Iterator[Signal | str]:
    """Each signal, or the name of one that cannot be read as numbers."""
    suffix = path.suffix.lower()
    reader = _dewesoft if suffix in DEWESOFT else _mdf if suffix in (".mf4", ".mdf") else _table
    with reading(path, "a table of signals"):
        yield from reader(path)


def _table(path: Path) -> Iterator[Signal | str]:
    """A time column, and a column for each signal. Units stand in brackets after the names, or in a row below them."""
    sheet = read_sheet(path, TIME_COLUMN)
    clock = sheet.find(TIME_COLUMN)
    if clock is None or not sheet.rows:
        raise MdmError(f"{path}: has no time column with rows below it. Name one 'time', in seconds.")
    names = [re.fullmatch(r"(.*?)\s*(?:[\[(]([^\[(]*)[\])])?", name, re.DOTALL).groups() for name in sheet.header]  # type: ignore[union-attr]
    names = [(name, unit or below) for (name, unit), below in zip(names, sheet.units + ("",) * len(names))]
    if ":" in sheet.texts(clock)[0]:
        times = np.array([as_seconds(text) for text in sheet.texts(clock)], dtype=float)
    else:
        unit = plain(names[clock][1] or "") or re.fullmatch(TIME_COLUMN, plain(sheet.header[clock]))[3]  # type: ignore[index]
        times = sheet.numbers(clock) * TIME_UNITS.get(unit, 1)
    if np.isnan(times).any():
        raise sheet.fault(int(np.isnan(times).argmax()), "the time is missing, or is not in seconds")
    for column, (name, unit) in enumerate(names):
        cells = [cell for cell in sheet.texts(column) if cell.casefold() not in NOTHING]
        if column != clock and name and cells:
            if sum(map(is_number, cells[:200])) > len(cells[:200]) / 2:
                values = sheet.numbers(column)
                yield Signal(name, unit or None, times[~np.isnan(values)], values[~np.isnan(values)])
            else:
                yield name


def _mdf(path: Path) -> Iterator[Signal | str]:
    with extra("asammdf", "daq", path).MDF(path) as file:
        for group, entry in enumerate(file.groups):
            for index in (index for index in range(len(entry.channels)) if index != file.masters_db.get(group)):
                [signal] = file.select([(None, group, index)], ignore_value2text_conversions=True, validate=True)
                numeric = signal.samples.dtype.kind in "fiub" and signal.samples.ndim == 1
                yield (
                    Signal(signal.name, signal.unit or None, signal.timestamps, signal.samples)
                    if numeric
                    else signal.name
                )


def open_dewesoft(path: Path) -> Any:
    return extra("dwdatareader", "daq", path).DWFile(str(path))


def microphones(file: Any) -> list[Any]:
    """A DEWESoft file's fastest channels, if they are fast enough for sound."""
    even = [channel for channel in file.values() if channel.channel_type == 0 and channel.array_size == 1]
    fastest = max((channel.sample_rate for channel in even), default=0)
    return [channel for channel in even if channel.sample_rate == fastest >= SLOWEST_SOUND]


def _dewesoft(path: Path) -> Iterator[Signal | str]:
    with open_dewesoft(path) as file:
        sound = {channel.index for channel in microphones(file)}
        for channel in (channel for channel in file.values() if channel.index not in sound):
            try:
                times, values = channel.scaled()
            except RuntimeError:  # the vendor's library no longer reads CAN channels
                yield channel.name
            else:
                yield (
                    Signal(channel.name, channel.unit or None, times, values)
                    if len(times) == len(values)
                    else channel.name
                )
