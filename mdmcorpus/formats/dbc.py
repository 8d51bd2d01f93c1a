"""DBC files, and decoding their signals a column at a time."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cantools
import numpy as np

from mdmcorpus.errors import MdmError, reading
from mdmcorpus.formats.canlog import EXTENDED
from mdmcorpus.formats.table import read_text

MAX_BYTES = 50 * 2**20
MESSAGE = re.compile(r"^[ \t]*BO_[ \t]+(\S+)[ \t]*(\w*).*(?:\s*\n[ \t]*SG_\b.*)*", re.MULTILINE)


@dataclass(frozen=True)
class Dbc:
    messages: dict[int, Any]  # cantools messages, by frame id
    faults: list[str]


def read_dbc(path: Path) -> Dbc:
    """A DBC's messages. Where cantools refuses the file, each is read alone, so a fault costs only its own message."""
    with reading(path, "a DBC"):
        if path.stat().st_size > MAX_BYTES:
            raise MdmError(f"{path}: is over the limit of {MAX_BYTES >> 20} MB for a DBC. Keep only the bus's part.")
        text = read_text(path)
    text = "\n".join(text.splitlines())
    messages = _parsed(text)
    faults = []
    if messages is None:
        messages = []
        for block in MESSAGE.finditer(text):
            extras = re.findall(rf"^[ \t]*(?:SIG_VALTYPE_|SG_MUL_VAL_) +{re.escape(block[1])} .*", text, re.MULTILINE)
            if parsed := _parsed("\n".join(['VERSION ""', block[0], *extras, ""])):
                messages += parsed
            else:
                line = text.count("\n", 0, block.start()) + 1
                faults.append(f"{path.name}, line {line}: the message {block[2]} is faulty and was left out")
        if not messages:
            raise MdmError(f"{path}: defines no CAN message that can be read. Replace it, or move it away.")
    return Dbc({_frame_id(message): message for message in messages}, faults)


def _frame_id(message: Any) -> int:
    return message.frame_id | EXTENDED if message.is_extended_frame else message.frame_id


def _parsed(text: str) -> list[Any] | None:
    try:
        database: Any = cantools.database.load_string(text, "dbc", strict=False)
    except (cantools.database.Error, ValueError):
        return None
    return list(database.messages)


def decode_signals(message: Any, data: np.ndarray) -> Iterator[tuple[Any, np.ndarray, np.ndarray]]:
    """For each signal of a message: the rows of the (n, bytes) payloads that carry it, and its values there."""
    signals = {signal.name: signal for signal in message.signals}

    def carried(signal: Any) -> np.ndarray:
        rows = np.full(len(data), _bytes_of(signal)[-1] < data.shape[1])
        if signal.multiplexer_signal in signals and rows.any():
            switch = signals[signal.multiplexer_signal]
            rows &= carried(switch) & np.isin(_raw(switch, data), signal.multiplexer_ids or [])
        return rows

    for signal in signals.values():
        rows = np.flatnonzero(carried(signal))
        if len(rows):
            raw = _raw(signal, data if len(rows) == len(data) else data[rows])
            with np.errstate(invalid="ignore", over="ignore"):
                yield signal, rows, raw.astype(float) * signal.scale + signal.offset


def _first_bit(signal: Any) -> int:
    """Counted from the first byte's lowest bit for little-endian signals, from its highest for big-endian ones."""
    return signal.start if signal.byte_order == "little_endian" else signal.start ^ 7


def _bytes_of(signal: Any) -> range:
    first = _first_bit(signal)
    return range(first // 8, (first + max(signal.length, 1) - 1) // 8 + 1)


def _raw(signal: Any, data: np.ndarray) -> np.ndarray:
    """(n,) unscaled values. Each byte is shifted into its place in a 64-bit word."""
    first = _first_bit(signal)
    length = min(signal.length, 64)
    bits = np.zeros(len(data), np.uint64)
    for byte in _bytes_of(signal):
        shift = 8 * byte - first if signal.byte_order == "little_endian" else first + length - 8 * byte - 8
        if byte < data.shape[1] and abs(shift) < 64:
            column = data[:, byte].astype(np.uint64)
            bits |= column << np.uint64(shift) if shift >= 0 else column >> np.uint64(-shift)
    # Up to the word's top and back down: that drops the neighbours' bits, and extends a sign.
    spare = 64 - length
    bits <<= np.uint64(spare)
    if signal.is_float:
        return (bits >> np.uint64(spare)).astype(f"u{length // 8}").view(f"f{length // 8}")
    return bits.view(np.int64) >> spare if signal.is_signed else bits >> np.uint64(spare)
