"""The standard signals, which mean the same in every car."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow.compute as pc
import pyarrow.dataset as ds

from mdmcorpus.errors import MdmError, listed, unknown
from mdmcorpus.formats.table import plain
from mdmcorpus.settings.session import Can, Signal
from mdmcorpus.store.records import Output

NAMES = {
    "speed": ("speed", "vehiclespeed"),
    "steering": ("steering", "steeringangle", "steeringwheelangle"),
    "accelerator": ("accelerator", "acceleratorpedal"),
    "brake": ("brake", "brakepressure"),
}
UNITS = {  # factors to metres a second, and to degrees
    "speed": {"m/s": 1, "mps": 1, "km/h": 1 / 3.6, "kph": 1 / 3.6, "kmh": 1 / 3.6, "mph": 0.44704},
    "steering": {"deg": 1, "degree": 1, "degrees": 1, "°": 1, "rad": 180 / math.pi},
}


class Name(NamedTuple):
    """Of a signal in `can`."""

    device: str
    bus: int | None
    message: str
    signal: str
    unit: str | None


def ingest_vehicle(settings: Can, decoded: set[Name], out: Output) -> None:
    """Write `vehicle` from the `can` table that this step has just written, which holds these signals."""
    can = ds.dataset(out.file("can"))
    signals = sorted(decoded, key=str)
    stated = {str(name): setting for name, setting in settings.signals.items()}
    chosen = {}
    for name, usual in NAMES.items():
        alike = [signal for signal in signals if plain(signal.signal) in usual]
        if signals and name in stated:
            chosen[name] = _resolve(name, stated[name], signals)
        elif len(alike) == 1 and (scale := _scale(name, alike[0].unit)):
            chosen[name] = alike, scale
    out.write_parts("vehicle", (rows for name in chosen for rows in _samples(can, name, *chosen[name])))
    if signals:
        sources = (f"{name} = {' + '.join(part.signal for part in parts)}" for name, (parts, _) in chosen.items())
        out.note(f"standard signals: {listed(sources) or 'none; name them under [can.signals] in session.toml'}")


def _scale(name: str, unit: str | None) -> float | None:
    return UNITS[name].get((unit or "").strip().lower()) if name in UNITS else 1


def _resolve(name: str, setting: Signal, signals: list[Name]) -> tuple[list[Name], float]:
    where = f"can.signals.{name} in session.toml"
    parts = []
    for wanted in setting.signals:
        found = [known for known in signals if wanted in (known.signal, f"{known.message}.{known.signal}")]
        if not found:
            raise unknown(f"decoded signal ({where})", wanted, {known.signal for known in signals})
        parts += found
    if len({(part.device, part.bus, part.message) for part in parts}) > 1:
        places = listed(f"{part.message}.{part.signal} on bus {part.bus}" for part in parts)
        raise MdmError(
            f"{where}: its signals must be in one message, not {places}. Write MESSAGE.SIGNAL, or set can.buses."
        )
    scale = _scale(name, setting.unit or parts[0].unit)
    if scale is None:
        raise MdmError(
            f"{where}: the unit {setting.unit or parts[0].unit!r} is unknown. Set unit: {listed(UNITS[name])}."
        )
    return parts, scale / (len(parts) if setting.combine == "mean" else 1)


def _samples(can: Any, name: str, parts: list[Name], scale: float) -> Iterator[dict[str, Any]]:
    wanted = pc.field("signal").isin([part.signal for part in parts])
    for column, entry in zip(("device", "bus", "message"), parts[0]):
        wanted &= pc.field(column).is_null() if entry is None else pc.field(column) == entry
    rows = can.to_table(columns=["device_t", "signal", "value"], filter=wanted).to_pandas()
    columns = [rows[rows["signal"] == part.signal] for part in parts]
    if len({len(column) for column in columns}) > 1:
        raise MdmError(f"can.signals.{name} in session.toml: its signals are not sent together. Name only one of them.")
    value = scale * sum(column["value"].to_numpy() for column in columns)
    yield {"device_t": columns[0]["device_t"], "signal": name, "value": value, "device": parts[0].device}
