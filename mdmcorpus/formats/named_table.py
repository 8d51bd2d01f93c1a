"""A user's table by its columns' names: a Parquet file or folder, or text as people type it."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from mdmcorpus.errors import MdmError, reading, unknown
from mdmcorpus.formats.table import plain, read_sheet


def read_named(
    path: Path,
    numbers: Sequence[str],
    texts: Sequence[str] = (),
    optional: Sequence[str] = (),
    whole: Sequence[str] = (),
) -> pd.DataFrame:
    """Every column. The named ones match in any letter case, take the spelling given here, and must be there unless
    they are `optional`. In `whole` numbers, a point or comma can only group digits."""
    wanted = {plain(name): name for name in [*texts, *numbers]}
    if path.is_dir() or path.suffix.lower() == ".parquet":
        with reading(path, "Parquet", "Name a Parquet or CSV table."):
            rows = pd.read_parquet(path)
            rows = rows.reset_index(drop=not any(rows.index.names))
        rows = rows.rename(columns=lambda name: wanted.get(plain(str(name)), name))
    else:
        sheet = read_sheet(path, "|".join(wanted))
        columns = {name: column for key, name in wanted.items() if (column := sheet.find(key)) is not None}
        columns |= {name: index for index, name in enumerate(sheet.header) if name and plain(name) not in wanted}
        rows = pd.DataFrame()
        for name, index in sorted(columns.items(), key=lambda column: column[1]):
            typed = sheet.numbers(index, name in whole) if name in numbers else sheet.texts(index)
            rows[name] = typed if name in numbers else [text or None for text in typed]
    if rows.columns.has_duplicates:
        raise MdmError(
            f"{path}: has two columns named {rows.columns[rows.columns.duplicated()][0]!r}. Keep one of them."
        )
    for name in wanted.values():
        if name not in rows and name not in optional:
            needed = ", ".join(column for column in wanted.values() if column not in optional)
            cause = unknown("column", name, map(str, rows)) if len(rows.columns) else "has no header"
            raise MdmError(
                f"{path}: {str(cause).rstrip('.')}{'' if str(cause).endswith('?') else '.'} It needs: {needed}"
            )
        if name in numbers and name in rows and not pd.api.types.is_numeric_dtype(rows[name]):
            raise MdmError(f"{path}: the column {name!r} does not hold numbers. Correct it, or name another.")
    return rows
