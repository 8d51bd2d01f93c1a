"""The `ingest` step."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from mdmcorpus.annotations.statements import Recorded
from mdmcorpus.errors import MdmError, listed, unknown
from mdmcorpus.formats.catalog import SOUND_INFO, suffixes_with
from mdmcorpus.ingest.annotations import ingest_annotations, ingest_road_pixels
from mdmcorpus.ingest.can import ingest_can
from mdmcorpus.ingest.layout import Layout, RawFile
from mdmcorpus.ingest.media import index_media
from mdmcorpus.ingest.reuse import FileRow, Parts
from mdmcorpus.settings.session import Driver, SessionSettings, read_session_settings
from mdmcorpus.store.durable import digest
from mdmcorpus.store.facts import IngestFacts
from mdmcorpus.store.raw import RawFolder, device_name
from mdmcorpus.store.records import Output
from mdmcorpus.store.session import SessionFolder

USUAL_CLOCK = "back"  # the cap's camera by default; ingest knows no rig that could name another


def ingest(session: SessionFolder, layout: Layout, raw: RawFolder, out: Output) -> None:
    """`raw` is the folder as it is now. `session` still holds what the last ingest found."""
    fingerprints, parts = raw.fingerprints, Parts(session, out)
    settings = read_session_settings([layout.root / file.path for file in layout.of("settings")])

    def content(files: Iterable[RawFile]) -> list[tuple[str | None, ...]]:
        return [(*file, fingerprints[file.path]) for file in files]

    def read_media() -> list[FileRow]:
        media = index_media(layout, settings, out)
        out.write_parts("frames", media.frames)
        out.write("audio", pd.DataFrame(media.audio))
        return media.files

    def read_signals() -> list[FileRow]:
        """A better DBC decodes the stored frames again, and does not read their logs."""
        has_same_logs = parts.earlier and parts.earlier.logs == logs and not session.is_damaged("can_frames")
        return ingest_can(layout, settings.can, session.file("can_frames") if has_same_logs else None, out)

    media_inputs = content(filter(_is_media, layout.files)), settings.model_dump(mode="json", include={"devices"})
    media_rows = parts.ingest("media", media_inputs, ["frames", "audio"], read_media)
    linkable = [row for row in media_rows if row["kind"] in ("video", "sound")]
    ingest_annotations(layout, [Recorded(row["path"], row["device"], row["start"]) for row in linkable], out)
    logs = digest(content(layout.of("can")))
    signal_inputs = logs, content(layout.of("dbc") + layout.of("signals")), settings.can.model_dump(mode="json")
    signal_rows = parts.ingest("signals", signal_inputs, ["can_frames", "can", "vehicle"], read_signals)
    ingest_road_pixels(layout, out)

    typed_rows = [file._asdict() for kind in ("elan", "pixels", "settings") for file in layout.of(kind)]
    rows = [row | {"fingerprint": fingerprints[row["path"]]} for row in media_rows + signal_rows + typed_rows]
    out.write("files", pd.DataFrame(rows))
    out.write("drivers", _driver_row(settings.driver, session.name))
    out.keep(_facts(raw, rows, settings, logs, parts))

    for advice in layout.advice:
        out.warn(advice)
    used = {row["path"] for row in rows}
    if unused := layout.unused + [file.path for file in layout.files if file.path not in used]:
        out.note(f"not used: {listed(map(printable, unused), 40)}")


def _is_media(file: RawFile) -> bool:
    """Whether it has pictures, their times, or sound, as a logger's file may too."""
    return file.kind in ("frames", "timestamps") or file.path.lower().endswith(suffixes_with(SOUND_INFO))


def _driver_row(driver: Driver, session: str) -> dict[str, object]:
    details = json.dumps(driver.model_dump(mode="json", include=set(driver.model_extra or ())), ensure_ascii=False)
    return {"driver": [driver.id or session], "glasses": driver.glasses, "details": details}


def printable(path: str) -> str:
    return os.fsencode(path).decode(errors="replace")


def _facts(raw: RawFolder, rows: list[FileRow], settings: SessionSettings, logs: str, parts: Parts) -> IngestFacts:
    earlier = parts.session.find_facts(IngestFacts)
    devices = _devices(rows)
    _check_named_devices(raw.path, settings, devices)
    with_video = [device for device, kinds in devices.items() if "video" in kinds]
    candidates = [device_name(settings.clock or ""), earlier and earlier.clock, USUAL_CLOCK, *with_video, *devices]
    clock = next((device for device in candidates if isinstance(device, str) and device in devices), None)
    recorded = [row for row in rows if row.get("recording") is not None]
    on_clock = [row for row in recorded if row["device"] == clock]
    ends: dict[str, float] = defaultdict(float)
    for row in recorded:
        ends[row["device"]] = max(ends[row["device"]], row["start"] + row["duration"])
    return IngestFacts(
        raw=str(raw.path),
        files=dict(raw.files),
        recorded=[row["path"] for row in recorded],
        logs=logs,
        parts=parts.made,
        devices=devices,
        ends=ends,
        clock=clock,
        restarted=min((row["start"] for row in on_clock if row["recording"] > 0), default=None),
        seconds=sum(row["duration"] for row in on_clock if row["kind"] == "video"),
        settings=settings,
    )


def _devices(rows: list[FileRow]) -> dict[str, list[str]]:
    """The kinds of file that each device has, both in order. A video's sound track counts as sound."""
    kinds: dict[str, set[str]] = defaultdict(set)
    for row in rows:
        if row["device"]:
            kinds[row["device"]].add(row["kind"])
            if row.get("channels"):
                kinds[row["device"]].add("sound")
    return {device: sorted(kinds[device]) for device in sorted(kinds)}


def _check_named_devices(root: Path, settings: SessionSettings, devices: dict[str, list[str]]) -> None:
    if root.with_name("lab.toml").is_file():  # a lab's defaults may name a device that one session lacks
        return
    for name in [*settings.claps, *settings.devices, *filter(None, [settings.clock])]:
        if device_name(name).split(":")[0] not in devices:
            raise unknown(f"device ({root / 'session.toml'})", name, devices)


def check_same_session(session: SessionFolder, raw: RawFolder) -> None:
    """Refuse to replace a stored session by another of the same name, or by a part of itself."""
    earlier = session.find_facts(IngestFacts)
    if earlier is None:
        return
    before, now = session.raw.fingerprints, raw.fingerprints
    has_shared_file = any(before[path] in now.values() for path in earlier.recorded or before)
    if raw.path != session.raw.path and not has_shared_file:
        raise MdmError(
            f"{raw.path}: the corpus already has another session named {session.name!r}, from {session.raw.path}. "
            "Rename this folder, or pass --replace to put it in that one's place."
        )
    if gone := [path for path in earlier.recorded if path not in now and before[path] not in now.values()]:
        raise MdmError(
            f"{raw.path}: no longer has {listed(gone)}, which the stored session rests on. "
            "Put them back, or pass --replace to ingest the session without them."
        )
