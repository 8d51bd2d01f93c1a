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
from mdmcorpus.formats import catalog
from mdmcorpus.formats.table import read_columns

EXTENDED = 1 << 31  # set in the id of a 29-bit frame, as in a DBC
DATED = 1e6  # seconds, or 12 days: longer than any recording, so a later time is a date
FD_BYTES = 64  # the longest payload
NO_DATA = -1  # the id of error and remote frames
SAVVYCAN = {"Time Stamp": "timestamp", "ID": "id", "Extended": "extended", "Bus": "bus", "LEN": "len", "D1": "d1"}


@dataclass(frozen=True)
class Frames:
    time: np.ndarray  # seconds, as the log has them
    bus: np.ndarray
    id: np.ndarray
    data: list[bytes]


def has_own_zero(path: Path, first_time: float) -> bool:
    """Whether a log's times count from the start of its recording, not from a date or a machine's start."""
    return catalog.format_with(catalog.CAN_MESSAGES, path).counts_from_start and first_time < DATED


def read_log(path: Path, size: int = 2**17) -> Iterator[Frames]:
    """A log's frames, with buses numbered from 0."""
    buses: dict[object, int] = {}
    log_format = catalog.format_with(catalog.CAN_MESSAGES, path)
    with reading(path, "a CAN log"), closing(log_format.reader(catalog.CAN_MESSAGES)(path)) as messages:
        # Only plain values are kept: a block of message objects would keep the garbage collector busy.
        while block := [(m.timestamp, m.channel, _frame_id(m), bytes(m.data)) for m in islice(messages, size)]:
            times, channels, ids, data = (list(map(itemgetter(column), block)) for column in range(4))
            for channel in dict.fromkeys(channels):
                if channel not in buses:
                    taken = {number for named, number in buses.items() if named is not None}
                    buses[channel] = _bus_number(channel, log_format.first_bus, taken)
            yield Frames(np.array(times), np.array(list(map(buses.get, channels))), np.array(ids), data)


def _frame_id(message: can.Message) -> int:
    if message.is_error_frame or message.is_remote_frame:
        return NO_DATA
    return message.arbitration_id | EXTENDED if message.is_extended_id else message.arbitration_id


def python_can_messages(path: Path) -> Generator[can.Message]:
    with can.LogReader(path) as reader:
        yield from reader


def mdf_messages(path: Path) -> Generator[can.Message]:
    extra("asammdf", "daq", path)
    return python_can_messages(path)


def savvycan_messages(path: Path) -> Generator[can.Message]:
    sheet, columns = read_columns(path, SAVVYCAN)
    numbers = (sheet.numbers(columns[name], whole=True) for name in ("Time Stamp", "Bus", "LEN"))
    places = [place for byte in range(1, FD_BYTES + 1) if (place := sheet.find(f"d{byte}")) is not None]
    places += range(places[-1] + 1, places[-1] + 1 + FD_BYTES - 8)  # an FD frame runs on beyond the header
    for index, (row, microseconds, bus, length) in enumerate(zip(sheet.rows, *numbers)):
        try:
            data = bytes(int(row[place].removesuffix(".0"), 16) for place in places[: int(length)])
            extended = row[columns["Extended"]].lower() in ("true", "1", "yes")
            frame_id = int(row[columns["ID"]].removesuffix(".0"), 16)
            yield can.Message(int(microseconds) / 1e6, frame_id, is_extended_id=extended, data=data, channel=int(bus))
        except (ValueError, IndexError):
            raise sheet.fault(index, "is not a CAN frame as SavvyCAN saves it") from None


def _bus_number(channel: object, first_bus: int, taken: set[int]) -> int:
    if channel is None:  # an error frame that names no bus
        return 0
    digits = re.search(r"\d+$", str(channel))
    number = max(0, int(digits[0]) - first_bus) if digits else 0
    while number in taken:
        number += 1
    return number
