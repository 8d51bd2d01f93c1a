"""The corpus's folder: where its sessions, rigs and reference faces are."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Literal

from mdmcorpus.store.durable import read_json, write_json
from mdmcorpus.store.locks import locked
from mdmcorpus.store.records import FORMAT, StepFolder, check_format

Shared = Literal["rig", "reference"]  # what a corpus makes once, and each session keeps a copy of


class CorpusFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._marker = self.path / "corpus.json"
        if (marker := read_json(self._marker)) is not None:
            check_format(self.path, marker.get("format"))

    @property
    def exists(self) -> bool:
        return self._marker.is_file()

    def create(self) -> None:
        """Make it a corpus of this release's format, if it is none or is of an older one."""
        if read_json(self._marker) != {"format": FORMAT}:
            write_json(self._marker, {"format": FORMAT})

    def names(self) -> list[str]:
        """Of the sessions that have been ingested."""
        return sorted(record.parent.name for record in self.path.glob("sessions/*/ingest.json"))

    def session_path(self, name: str) -> Path:
        return self.path / "sessions" / name

    def stored_name(self, name: str) -> str:
        """A session's name in the letter case of its folder, since some disks do not tell cases apart."""
        folders = self.path.glob("sessions/*")
        return next((folder.name for folder in folders if folder.name.casefold() == name.casefold()), name)

    def lock(self, kind: Shared) -> AbstractContextManager[None]:
        """Only one command at a time may write the rigs, or the reference faces."""
        return locked(self.path, kind)

    def numbered(self, kind: Shared) -> dict[int, StepFolder]:
        """The rigs or reference faces, by number. Each is written once, and never changed."""
        folders = (record.parent for record in self.path.glob(f"{kind}s/*/{kind}.json"))
        found = {int(path.name): StepFolder(path) for path in folders if path.name.isdecimal()}
        return dict(sorted(found.items()))

    def next_numbered(self, kind: Shared) -> tuple[int, StepFolder]:
        number = max(self.numbered(kind), default=0) + 1
        return number, StepFolder(self.path / f"{kind}s" / str(number))
