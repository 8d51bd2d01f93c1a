"""Keeping the parts of the last ingest that an edit has not touched, so that a new annotation decodes no CAN."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from mdmcorpus.store.durable import digest
from mdmcorpus.store.facts import IngestedPart, IngestFacts
from mdmcorpus.store.reading import stored_rows
from mdmcorpus.store.records import Output
from mdmcorpus.store.session import SessionFolder

FileRow = dict[str, Any]  # of the table `files`


@dataclass
class Parts:
    """The parts of one ingest. `session` still holds the last one."""

    session: SessionFolder
    out: Output
    made: dict[str, IngestedPart] = field(default_factory=dict)

    @property
    def earlier(self) -> IngestFacts | None:
        """What the last ingest found, if this version of the step made it."""
        record = self.session.record("ingest")
        return self.session.facts(IngestFacts) if record and record.version == self.out.record.version else None

    def ingest(self, name: str, inputs: object, tables: list[str], make: Callable[[], list[FileRow]]) -> list[FileRow]:
        """Have `make` write a part's tables, unless they were last made from the same inputs. Gives its files' rows."""
        record, source = self.out.record, digest(inputs)
        first_note, first_warning = len(record.notes), len(record.warnings)
        first_row = sum(part.n_files for part in self.made.values())
        rows = self._kept(name, source, tables)
        if rows is None:
            rows = make()
        self.made[name] = IngestedPart(
            source=source,
            first_file=first_row,
            n_files=len(rows),
            notes=record.notes[first_note:],
            warnings=record.warnings[first_warning:],
        )
        return rows

    def _kept(self, name: str, source: str, tables: list[str]) -> list[FileRow] | None:
        part = self.earlier.parts.get(name) if self.earlier else None
        if part is None or part.source != source or any(map(self.session.is_damaged, ["files", *tables])):
            return None
        [files, *stored] = filter(None, map(self.session.file, ["files", *tables]))
        for table, file in zip(tables, stored, strict=True):
            shutil.copyfile(file, self.out.file(table))
        self.out.record.notes += part.notes
        self.out.record.warnings += part.warnings
        return stored_rows(files)[part.first_file :][: part.n_files]
