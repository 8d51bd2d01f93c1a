"""CAN logs, read as blocks of columns."""

import re
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter
from pathlib import Path

import can
import numpy as np

from mdmcorpus.errors import extra, reading
from mdmcorpus.formats.table import read_columns

EXTENDED = 1 << 31  # set in the id of a 29-bit frame, as in a DBC
DATED = 1e6  # seconds; a later time is a date
NO_DATA = -1  # the id of error and remote frames
SAVVYCAN = {"Time Stamp": "timestamp", "ID": "id", "Extended": "extended", "Bus": "bus", "LEN": "len", "D1": "d1"}


@dataclass(frozen=True)
class Frames:
    time: np.ndarray
    bus: np.ndarray
    id: np.ndarray
    data: list[bytes]


def log_suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def has_own_zero(path: Path, first_time: float) -> bool:
    """Whether a log's times count from the start of its recording, not from a date or a machine's start."""
    return log_suffix(path) in (".asc", ".trc") and first_time < DATED


def read_log(path: Path, size: int = 2**17) -> Iterator[Frames]:
    """A log's frames, with buses numbered from 0."""
    buses: dict[object, int] = {}
    with reading(path, "a CAN log"), closing(_messages(path)) as messages:
        # Only plain values are kept: a block of message objects would keep the garbage collector busy.
        while block := [(m.timestamp, m.channel, _frame_id(m), bytes(m.data)) for m in islice(messages, size)]:
            times, channels, ids, data = (list(map(itemgetter(column), block)) for column in range(4))
            for channel in dict.fromkeys(channels):
                if channel not in buses:
                    buses[channel] = _bus_number(path, channel, {buses[named] for named in buses if named is not None})
            yield Frames(np.array(times), np.array(list(map(buses.get, channels))), np.array(ids), data)


def _frame_id(message: can.Message) -> int:
    if message.is_error_frame or message.is_remote_frame:
        return NO_DATA
    return message.arbitration_id | EXTENDED * message.is_extended_id


def _messages(path: Path) -> Generator[can.Message]:
    if log_suffix(path) == ".mf4":
        extra("asammdf", "daq", path)
    if log_suffix(path) in (".csv", ".tsv", ".txt"):
        yield from _savvycan(path)
    else:
        with can.LogReader(path) as reader:
            yield from reader


def _savvycan(path: Path) -> Iterator[can.Message]:
    sheet, columns = read_columns(path, SAVVYCAN)
    numbers = (sheet.numbers(columns[name], whole=True) for name in ("Time Stamp", "Bus", "LEN"))
    places = [place for byte in range(1, 65) if (place := sheet.find(f"d{byte}")) is not None]
    places += range(places[-1] + 1, places[-1] + 57)  # an FD frame runs on beyond the header
    for index, (row, microseconds, bus, length) in enumerate(zip(sheet.rows, *numbers)):
        try:
            data = bytes(int(row[place].removesuffix(".0"), 16) for place in places[: int(length)])
            extended = row[columns["Extended"]].lower() in ("true", "1", "yes")
            frame_id = int(row[columns["ID"]].removesuffix(".0"), 16)
            yield can.Message(int(microseconds) / 1e6, frame_id, is_extended_id=extended, data=data, channel=int(bus))
        except (ValueError, IndexError):
            raise sheet.fault(index, "is not a CAN frame as SavvyCAN saves it") from None


def _bus_number(path: Path, channel: object, taken: set[int]) -> int:
    if channel is None:  # an error frame that names no bus
        return 0
    digits = re.search(r"\d+$", str(channel))
    number = max(0, int(digits[0]) - (log_suffix(path) in (".trc", ".mf4"))) if digits else 0
    while number in taken:
        number += 1
    return number
