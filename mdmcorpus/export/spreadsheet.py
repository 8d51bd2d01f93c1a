"""Tables as CSV that a spreadsheet opens whole, and in which no text becomes a formula."""

import codecs
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from mdmcorpus.export.owned import remove_noted, writing_noted
from mdmcorpus.export.parquet import EXPORTED, shortfalls
from mdmcorpus.export.sharing import SharedSession
from mdmcorpus.progress import progress
from mdmcorpus.store.corpus import with_session
from mdmcorpus.store.reading import Query
from mdmcorpus.store.tables import declared

SHEET_ROWS = 1_000_000  # a spreadsheet cuts off what lies beyond 1,048,576
FORMULA = r"(^|[;\t\r\n])(\s*[=+\-@\x{FF1D}\x{FF0B}\x{FF0D}\x{FF20}])"  # also where another separator would cut a cell


def export_csv(sessions: Sequence[SharedSession], names: Sequence[str], out: Path) -> Iterator[str]:
    tables, count = list(map(declared, names)) or EXPORTED, 0
    for session in progress(sessions, "Writing CSV", len(sessions)):
        with session.lock():
            stale = session.stale_steps()
            for table in tables:
                number, stem = 0, out / "csv" / f"part-{session.alias}"
                if table.step not in stale and session.file(table.name):
                    for number, batches in groupby(_numbered(session, table.name), lambda pair: pair[0]):
                        _write(_sheet(stem, table.name, number), (rows for _, rows in batches))
                        count += 1
                while remove_noted(_sheet(stem, table.name, number := number + 1)):
                    pass
        yield from shortfalls(session, stale)
    yield f"{out / 'csv'}: {count} files exported"


def _sheet(stem: Path, table: str, number: int) -> Path:
    return stem.with_name(f"{stem.name}.{table}{f'.{number}' * (number > 1)}.csv")


def _numbered(session: SharedSession, table: str) -> Iterator[tuple[int, pa.Table]]:
    """Batches, each with the number of the file that it goes into."""
    number, filled = 1, 0
    for rows in filter(len, session.batches(Query(declared(table)))):
        if (filled := filled + len(rows)) > SHEET_ROWS:
            number, filled = number + 1, len(rows)
        yield number, with_session(rows, session.alias)


def _write(path: Path, batches: Iterator[pa.Table]) -> None:
    with writing_noted(path) as partial, partial.open("wb") as file:
        file.write(codecs.BOM_UTF8)  # without which Excel misreads accents
        for index, rows in enumerate(batches):
            columns = [_as_text(own) if own.type == pa.string() else own for own in rows.columns]
            csv.write_csv(pa.table(columns, rows.column_names), file, csv.WriteOptions(include_header=not index))


def _as_text(column: pa.ChunkedArray) -> pa.Array:
    coded = column.combine_chunks().dictionary_encode()
    return pc.replace_substring_regex(coded.dictionary, FORMULA, r"\1'\2").take(coded.indices)
