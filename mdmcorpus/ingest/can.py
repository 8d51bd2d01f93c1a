"""CAN logs: their frames are stored as they are, then decoded with the DBC that fits each bus."""

import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mdmcorpus.errors import MdmError, listed, unknown
from mdmcorpus.formats import catalog
from mdmcorpus.formats.canlog import DATED, has_own_zero, read_log
from mdmcorpus.formats.dbc import Dbc, decode_signals
from mdmcorpus.formats.signals import Signal, read_signals
from mdmcorpus.ingest.layout import Layout
from mdmcorpus.ingest.vehicle import Name, ingest_vehicle
from mdmcorpus.progress import progress
from mdmcorpus.settings.session import Can
from mdmcorpus.store.records import Output
from mdmcorpus.store.writing import ROW_GROUP

Key = tuple[str, int, int]  # device, bus, frame id
Seen = dict[Key, Counter[int]]  # how many frames had each length of payload


def ingest_can(layout: Layout, settings: Can, kept_frames: Path | None, out: Output) -> list[dict[str, Any]]:
    """Write `can_frames`, `can` and `vehicle`, and give the logs' `files` rows. Unchanged logs are not read again."""
    dbcs = {file.path: catalog.read(catalog.CAN_DATABASE, layout.root / file.path) for file in layout.of("dbc")}
    for fault in (fault for dbc in dbcs.values() for fault in dbc.faults):
        out.warn(fault)
    if kept_frames:
        shutil.copyfile(kept_frames, out.file("can_frames"))
    else:
        out.write_parts("can_frames", progress(_frames(layout), "Reading CAN logs"))

    seen: Seen = defaultdict(Counter)
    ends: dict[str, float] = defaultdict(float)
    for frames, groups in _grouped(out.file("can_frames")):
        _, lengths, _ = _payloads(frames)
        times = frames["device_t"].to_numpy()
        for key, rows in groups.items():
            seen[key].update(dict(zip(*np.unique(lengths[rows], return_counts=True))))
            ends[key[0]] = max(ends[key[0]], times[rows].max())
    messages = _assign(seen, dbcs, settings, out)
    names: set[Name] = set()
    decoded = (decode_frames(frames, groups, messages, names) for frames, groups in _grouped(out.file("can_frames")))
    out.write_parts("can", chain(progress(decoded, "Decoding CAN"), _signal_tables(layout, ends, names, out)))
    ingest_vehicle(settings, names, out)

    _note_undecoded(seen, messages, out)
    if seen and not dbcs:
        out.warn("no DBC: put the car's .dbc file beside the CAN log and ingest again to decode it")
    logs = [
        file._asdict() | {"recording": 0, "start": 0.0, "duration": ends[file.device or ""]}
        for file in layout.of("can") + layout.of("signals")
    ]
    return logs + [file._asdict() | {"device": None} for file in layout.of("dbc")]


def _note_undecoded(seen: Seen, messages: dict[Key, Any], out: Output) -> None:
    for device, bus in sorted({key[:2] for key in seen}):
        keys = [key for key in seen if key[:2] == (device, bus)]
        lost = Counter[Key]()
        for key in keys:
            for length, count in seen[key].items():
                if key not in messages or length < messages[key].length:
                    lost[key] += count
        total = sum(seen[key].total() for key in keys)
        out.note(
            f"{device}: {total} CAN frames on bus {bus}; {lost.total()} of them, with {len(lost)} ids, not decoded"
        )


def _frames(layout: Layout) -> Iterator[dict[str, Any]]:
    for device in dict.fromkeys(file.device for file in layout.of("can")):
        paths = [layout.root / file.path for file in layout.of("can", device)]
        firsts = {path: block.time.min() for path in paths if (block := next(read_log(path, 1000), None))}
        if empty := [path for path in paths if path not in firsts]:
            raise MdmError(f"{empty[0]}: holds no CAN frames. Copy it again from the logger, or move it away.")
        dated = {path: first for path, first in firsts.items() if not has_own_zero(path, first)}
        for path in sorted(paths, key=firsts.__getitem__):
            zero = min(dated.values()) if path in dated else 0
            for block in read_log(path):
                yield {
                    "device_t": block.time - zero,
                    "bus": block.bus,
                    "id": block.id,
                    "data": block.data,
                    "device": device,
                }


def _signal_tables(layout: Layout, ends: dict[str, float], names: set[Name], out: Output) -> Iterator[dict[str, Any]]:
    """Signals that came decoded. Their times count from the device's zero, unless they are dates."""
    for file in layout.of("signals"):
        device = file.device or ""
        unread = []
        count = 0
        zero = None
        for signal in read_signals(layout.root / file.path):
            if not isinstance(signal, Signal):
                unread.append(signal)
            elif len(signal.times):
                if zero is None:
                    zero = signal.times[0] if signal.times[0] > DATED else 0.0
                ends[device] = max(ends[device], signal.times[-1] - zero)
                count += 1
                names.add(name := Name(device, None, Path(file.path).stem, signal.name, signal.unit))
                for first in range(0, len(signal.times), ROW_GROUP):
                    times, values = (column[first : first + ROW_GROUP] for column in (signal.times, signal.values))
                    yield name._asdict() | {"device_t": times - zero, "value": values.astype(float)}
        out.note(f"{file.path}: {count} decoded signals")
        if unread:
            warning = f"{file.path}: unreadable: {listed(unread, 100)}"
            advice = catalog.format_with(catalog.SIGNALS, layout.root / file.path).unreadable_advice
            out.warn(f"{warning}. {advice}" if advice else warning)


def _grouped(file: Path) -> Iterator[tuple[pa.Table, dict[Key, np.ndarray]]]:
    """Stored frames a block at a time, with the rows of each message."""
    with pq.ParquetFile(file) as stored:
        for group in range(stored.num_row_groups):
            frames = stored.read_row_group(group)
            yield frames, group_frames(frames)


def group_frames(frames: pa.Table) -> dict[Key, np.ndarray]:
    numbered = frames.select(["device", "bus", "id"]).append_column("row", pa.array(np.arange(len(frames))))
    groups = numbered.group_by(["device", "bus", "id"], use_threads=False).aggregate([("row", "list")])
    keys = zip(*(groups[name].to_pylist() for name in ("device", "bus", "id")))
    return {key: rows.values.to_numpy() for key, rows in zip(keys, groups["row_list"])}


def _payloads(frames: pa.Table) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where each frame's payload starts, its length, and all their bytes."""
    data = frames["data"].combine_chunks()
    bounds = np.frombuffer(data.buffers()[1], np.int32)[data.offset : data.offset + len(data) + 1]
    return bounds[:-1], np.diff(bounds), np.frombuffer(data.buffers()[2] or b"", np.uint8)


def _assign(seen: Seen, dbcs: dict[str, Dbc], settings: Can, out: Output) -> dict[Key, Any]:
    """The message that each id stands for on its bus. One id means different things on different buses."""
    buses = sorted({key[:2] for key in seen})
    fits = {
        (path, bus): sum(
            dbc.messages[key[2]].length in seen[key] for key in seen if key[:2] == bus and key[2] in dbc.messages
        )
        for path, dbc in dbcs.items()
        for bus in buses
    }
    by_name = {name.lower(): path for path in dbcs for name in (path, Path(path).name)}
    for name in (name for names in settings.buses.values() for name in names if name.lower() not in by_name):
        raise unknown("DBC (can.buses in session.toml)", name, dbcs)
    messages: dict[Key, Any] = {}
    for bus in buses:
        if settings.buses:
            paths = [by_name[name.lower()] for name in settings.buses.get(bus[1], [])]
        else:
            rivals = [other for other in buses if other[0] == bus[0]]
            paths = [path for path in dbcs if fits[path, bus] == max(1, *(fits[path, other] for other in rivals))]
            paths.sort(key=lambda path: -fits[path, bus])
        for key in (key for key in seen if key[:2] == bus):
            if defined := [dbcs[path].messages[key[2]] for path in paths if key[2] in dbcs[path].messages]:
                messages[key] = defined[0]
        if paths:
            how = (
                "" if settings.buses or len(buses) == len(dbcs) == 1 else ", as the best fit; can.buses overrides that"
            )
            out.note(f"{bus[0]}: bus {bus[1]} is decoded with {listed(paths).replace(', ', ', else ')}{how}")
    return messages


def decode_frames(frames: pa.Table, groups: dict[Key, np.ndarray], messages: dict[Key, Any], names: set[Name]) -> Any:
    """Rows of `can` in the frames' order, whose signals are added to `names`.

    A frame that is shorter than its message is not that message.
    """
    starts, lengths, payload = _payloads(frames)
    decoded = []
    counts = np.zeros(len(frames), np.int32)  # of the signals in each frame
    for key in sorted(groups.keys() & messages.keys()):
        message = messages[key]
        rows = groups[key][lengths[groups[key]] >= message.length]
        for signal, carrying, values in decode_signals(
            message, payload[starts[rows, None] + np.arange(message.length)]
        ):
            names.add(name := Name(key[0], key[1], message.name, signal.name, signal.unit or None))
            decoded.append((name, rows[carrying], values))
            counts[rows[carrying]] += 1
    if not decoded:
        return {}
    free = counts.cumsum() - counts  # each frame's next row of the result
    value = np.empty(counts.sum())
    signal_of = np.empty(counts.sum(), np.int32)  # each row's index in `decoded`
    for index, (_, rows, values) in enumerate(decoded):
        places = free[rows]
        value[places] = values
        signal_of[places] = index
        free[rows] = places + 1
    columns = {"device_t": frames["device_t"].to_numpy().repeat(counts), "value": value}
    for column, entries in zip(Name._fields, zip(*(name for name, *_ in decoded))):
        if column == "bus":
            by_signal = pa.array(entries, pa.int64())
        else:
            by_signal = pa.array(entries, pa.string()).dictionary_encode()
        columns[column] = by_signal.take(signal_of)
    return columns
