"""Telling a user that a value which they asked for occurs nowhere, and which ones do."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from mdmcorpus.errors import listed, near_matches
from mdmcorpus.query.session import SessionView
from mdmcorpus.store.reading import Query

MOST_LISTED, MOST_MESSAGES = 30, 5


def no_match(what: str, wanted: object, present: Sequence[str]) -> str:
    if near := near_matches(str(wanted), present):
        return f"{what} {wanted!r}. Did you mean {' or '.join(map(repr, near))}?"
    return f"{what} {wanted!r}. It has: {listed(present, MOST_LISTED) or 'no values'}"


def unmatched_values(sessions: Sequence[SessionView], query: Query, rows: pa.Table) -> Iterator[str]:
    """A message for each text in a query's `where` that no session has. `rows` are what the query gave."""
    for column, wanted in query.wanted.items():
        if column not in query.table.texts or (len(rows) and len(wanted) == 1):
            continue
        missing = set(wanted.to_pylist()) - {None}
        if column in rows.column_names:
            missing -= set(rows[column].unique().to_pylist())
        present: set[str | None] = set()
        batches = (batch for session in sessions for batch in session.batches(Query(query.table, [column], coded=True)))
        while missing and (batch := next(batches, None)) is not None:
            present.update(batch[column].unique().to_pylist())
            missing -= present
        names = sorted(value for value in present if value is not None)
        for value in sorted(missing)[:MOST_MESSAGES]:
            yield no_match(f"the table {query.table.name!r} has no {column}", value, names)
