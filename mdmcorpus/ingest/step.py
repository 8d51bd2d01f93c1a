"""The `ingest` step."""

import json
import os
from collections import defaultdict
from pathlib import Path
from typing import Any

import pandas as pd

from mdmcorpus.errors import MdmError, listed, unknown
from mdmcorpus.ingest.annotations import ingest_annotations, ingest_road_pixels
from mdmcorpus.ingest.can import ingest_can
from mdmcorpus.ingest.layout import Layout, device_name
from mdmcorpus.ingest.media import index_media
from mdmcorpus.settings.session import SessionSettings, read_session_settings
from mdmcorpus.store.durable import digest
from mdmcorpus.store.records import Output
from mdmcorpus.store.session import SessionStore


def ingest(session: SessionStore, layout: Layout, fingerprints: dict[str, str], out: Output) -> None:
    settings = read_session_settings([layout.root / file.path for file in layout.of("settings")])
    media = index_media(layout, settings, out)
    ingest_annotations(layout, [row for row in media.files if row["kind"] in ("video", "sound")], out)
    out.facts["logs"] = digest([(*file, fingerprints[file.path]) for file in layout.of("can")])
    unchanged = out.facts["logs"] == session.fact("ingest", "logs") and not session.is_damaged("can_frames")
    rows = media.files + ingest_can(layout, settings.can, session.file("can_frames") if unchanged else None, out)
    ingest_road_pixels(layout, out)
    rows += [file._asdict() for file in layout.of("elan") + layout.of("pixels") + layout.of("settings")]
    rows = [row | {"fingerprint": fingerprints[row["path"]]} for row in rows]

    out.write("files", pd.DataFrame(rows))
    out.write_parts("frames", media.frames)
    out.write("audio", pd.DataFrame(media.audio))
    driver = settings.driver
    details = json.dumps(driver.model_dump(mode="json", include=set(driver.model_extra or ())), ensure_ascii=False)
    out.write("drivers", {"driver": [driver.id or session.name], "glasses": driver.glasses, "details": details})
    _record_facts(session, layout, settings, rows, out)
    for advice in layout.advice:
        out.warn(advice)
    used = {row["path"] for row in rows}
    if unused := layout.unused + [file.path for file in layout.files if file.path not in used]:
        out.note(f"not used: {listed(map(printable, unused), 40)}")


def printable(path: str) -> str:
    return os.fsencode(path).decode(errors="replace")


def _record_facts(
    session: SessionStore, layout: Layout, settings: SessionSettings, rows: list[dict[str, Any]], out: Output
) -> None:
    """Later steps depend on these one by one, so that an edited annotation, say, costs no tracking."""
    devices: dict[str, list[str]] = defaultdict(list)
    recordings: dict[str, list[Any]] = defaultdict(list)
    for row in rows:
        if row["device"]:
            devices[row["device"]] += [row["kind"], *["sound"] * bool(row.get("channels"))]
            recordings[row["device"]].append([row["fingerprint"], row.get("start"), row.get("duration")])
    for name in [*settings.claps, *settings.devices, *filter(None, [settings.clock])]:
        if device_name(name).split(":")[0] not in devices and not layout.root.with_name("lab.toml").is_file():
            raise unknown(f"device ({layout.root / 'session.toml'})", name, devices)
    wishes = [device_name(settings.clock or ""), session.fact("ingest", "clock"), "back"]
    wishes += [device for device in sorted(devices) if "video" in devices[device]] + sorted(devices)
    clock = next((device for device in wishes if device in devices), None)
    restarts = [row["start"] for row in rows if row["device"] == clock and row.get("recording")]
    out.facts.update(
        {f"recordings.{device}": digest(own) for device, own in recordings.items()},
        raw=str(layout.root),
        recorded=[row["path"] for row in rows if row.get("recording") is not None],
        devices={device: sorted(set(kinds)) for device, kinds in sorted(devices.items())},
        recordings=digest(recordings),
        clock=clock,
        seconds=sum(row["duration"] for row in rows if row["device"] == clock and row["kind"] == "video"),
        restarted=min(restarts, default=None),
        settings=settings.model_dump(mode="json"),
        claps=settings.claps,
        eye_offset=settings.driver.eye_offset,
    )


def check_same_session(session: SessionStore, root: Path, fingerprints: dict[str, str], forget: bool) -> None:
    """Refuse to replace a stored session by another of the same name, or by a part of itself."""
    before = {path: mark for path, (_, mark) in (session.fact("ingest", "files") or {}).items()}
    recorded = session.fact("ingest", "recorded") or []
    gone = [path for path in recorded if path not in fingerprints and before[path] not in fingerprints.values()]
    if forget or not before:
        return
    if root != session.raw and not {before[path] for path in recorded or before} & set(fingerprints.values()):
        raise MdmError(
            f"{root}: the corpus already has another session named {session.name!r}, from {session.raw}. "
            "Rename this folder, or pass --replace to put it in that one's place."
        )
    if gone:
        raise MdmError(
            f"{root}: no longer has {listed(gone)}, which the stored session rests on. "
            "Put them back, or pass --replace to ingest the session without them."
        )
