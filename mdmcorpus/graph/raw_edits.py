"""What is out of date when raw files were edited, and `mdm ingest` has not taken that in yet."""

from collections.abc import Iterator
from typing import NamedTuple

from mdmcorpus.errors import MdmError
from mdmcorpus.graph.source import Part, setting, table
from mdmcorpus.settings.session import SessionSettings, read_session_settings
from mdmcorpus.store.session import SessionFolder
from mdmcorpus.store.tables import TABLES

MEDIA_TABLES = ("files", "frames", "audio")  # in which a raw file's rows are its device's alone


class StalePart(NamedTuple):
    part: Part
    device: str | None = None  # whose rows; None for all of them


def edited_parts(session: SessionFolder, changed: list[str]) -> Iterator[StalePart]:
    """The parts that were made from some raw files."""
    files = SessionFolder(session.path).stored("files", ["path", "kind", "device"], path=changed)
    for kind, device in zip(files["kind"], files["device"]):
        if kind == "settings":
            yield from _edited_settings(session)
        for name in _made_from(kind):
            yield StalePart(table(name), device if name in MEDIA_TABLES else None)


def _made_from(origin: str) -> list[str]:
    return [name for name, declared in TABLES.items() if origin in declared.made_from]


def _edited_settings(session: SessionFolder) -> Iterator[StalePart]:
    files = SessionFolder(session.path).stored("files", ["path"], kind="settings")
    before = _flat(session.settings)
    try:
        now = _flat(read_session_settings([session.raw.path / path for path in files["path"]]))
    except MdmError:  # ingest will name the fault; until then, any key may be meant to change
        now = {}
    for key in before.keys() | now.keys():
        if key not in before or key not in now or before[key] != now[key]:
            yield StalePart(setting(key))
            yield from (StalePart(table(name)) for name in _made_from(setting(key).name))
            if key == "clock":
                timed = [name for name, declared in TABLES.items() if declared.step == "ingest" and declared.times]
                yield from (StalePart(table(name)) for name in timed)


def _flat(settings: SessionSettings) -> dict[str, object]:
    """Each section by its name, and each of the driver's keys as `driver.key`."""
    values = settings.model_dump(mode="json")
    return values | {f"driver.{key}": value for key, value in values["driver"].items()}
