"""Tables as CSV that a spreadsheet opens whole, and in which no text becomes a formula."""

import codecs
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from mdmcorpus.export.owned import remove_noted, writing_noted
from mdmcorpus.export.parquet import EXPORTED, shortfalls
from mdmcorpus.export.request import Request
from mdmcorpus.export.sharing import SharedSession
from mdmcorpus.progress import progress
from mdmcorpus.query.corpus import with_session
from mdmcorpus.store.reading import Query
from mdmcorpus.store.tables import declared

SHEET_ROWS = 1_000_000  # a spreadsheet cuts off what lies beyond 1,048,576
FORMULA = r"(^|[;\t\r\n])(\s*[=+\-@\x{FF1D}\x{FF0B}\x{FF0D}\x{FF20}])"  # also where another separator would cut a cell


def export_csv(request: Request) -> Iterator[str]:
    tables = [declared(name) for name in request.tables] or EXPORTED
    folder = request.out / "csv"
    count = 0
    for session in progress(request.sessions, "Writing CSV", len(request.sessions)):
        with session.lock():
            count += sum(_write_sheets(session, table.name, folder / f"part-{session.alias}") for table in tables)
        yield from shortfalls(session)
    yield f"{folder}: {count} files exported"


def _write_sheets(session: SharedSession, table: str, stem: Path) -> int:
    """Gives their number. The further files of an earlier, longer export are removed."""
    written = 0
    if session.has(table):
        for written, batches in groupby(_numbered(session, table), lambda pair: pair[0]):
            _write(_sheet(stem, table, written), (rows for _, rows in batches))
    surplus = written + 1
    while remove_noted(_sheet(stem, table, surplus)):
        surplus += 1
    return written


def _sheet(stem: Path, table: str, number: int) -> Path:
    sequel = f".{number}" if number > 1 else ""
    return stem.with_name(f"{stem.name}.{table}{sequel}.csv")


def _numbered(session: SharedSession, table: str) -> Iterator[tuple[int, pa.Table]]:
    """Batches, each with the number of the file that it goes into."""
    number = 1
    n_rows = 0
    for rows in filter(len, session.batches(Query(declared(table)))):
        n_rows += len(rows)
        if n_rows > SHEET_ROWS:
            number += 1
            n_rows = len(rows)
        yield number, with_session(rows, session.alias)


def _write(path: Path, batches: Iterator[pa.Table]) -> None:
    with writing_noted(path) as partial, partial.open("wb") as file:
        file.write(codecs.BOM_UTF8)  # without which Excel misreads accents
        for index, rows in enumerate(batches):
            columns = [_without_formulas(column) if column.type == pa.string() else column for column in rows.columns]
            csv.write_csv(pa.table(columns, rows.column_names), file, csv.WriteOptions(include_header=index == 0))


def _without_formulas(column: pa.ChunkedArray) -> pa.Array:
    """With an apostrophe before whatever would start a formula. Each distinct text is searched once."""
    coded = column.combine_chunks().dictionary_encode()
    return pc.replace_substring_regex(coded.dictionary, FORMULA, r"\1'\2").take(coded.indices)
