"""CAN logs, read as blocks of columns."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import can
import numpy as np

from mdmcorpus.errors import reading

EXTENDED = 1 << 31  # set in the id of a 29-bit frame, as in a DBC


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
    return log_suffix(path) in (".asc", ".trc") and first_time < 1e6


def read_log(path: Path, size: int = 2**17) -> Iterator[Frames]:
    """A log's data frames, with buses numbered from 0. Error and remote frames carry no data and are left out."""
    buses: dict[object, int] = {}
    with reading(path, "a CAN log"), can.LogReader(path) as reader:
        messages = (message for message in reader if not message.is_error_frame and not message.is_remote_frame)
        while block := list(islice(messages, size)):
            for channel in dict.fromkeys(message.channel for message in block):
                if channel not in buses:
                    buses[channel] = _bus_number(path, channel, set(buses.values()))
            yield Frames(
                np.array([message.timestamp for message in block]),
                np.array([buses[message.channel] for message in block]),
                np.array([message.arbitration_id | EXTENDED * message.is_extended_id for message in block]),
                [bytes(message.data) for message in block],
            )


def _bus_number(path: Path, channel: object, taken: set[int]) -> int:
    digits = re.search(r"\d+$", str(channel))
    number = max(0, int(digits[0]) - (log_suffix(path) == ".trc")) if digits else 0
    while number in taken:
        number += 1
    return number
