"""The dataset card: a README that lets someone without mdm use a Parquet export."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow.dataset as ds

from mdmcorpus.errors import MdmError
from mdmcorpus.export.owned import MARK, write_bytes
from mdmcorpus.store.tables import Table

INTRO = """\
# Driver-monitoring corpus

Sessions: {sessions}. Drivers: {drivers}. Written by mdmcorpus. Each table is a folder with a Parquet file a session.
{anonymous}
```python
pandas.read_parquet("{first}")
polars.read_parquet("{first}/*.parquet")
duckdb.sql("select * from '{first}/*.parquet'")
```

## How the labels were made

Annotations are the lab's own. Everything else was computed: clocks from claps and shared sound, head pose from a cap
of AprilTags, and gaze as the direction from the eyes to an annotated target. No eye was tracked. Columns that end in
`_sd` give a label's expected error. A value that is not known is null.

## Conventions

Units are metres, seconds and degrees. `t`, `start` and `end` are on the session's clock, and each has a twin such as
`device_t` on its recorder's. Spans leave out their end. The cabin and the head have x forward, y left and z up; a
camera has x right, y down and z forward. Yaw, pitch and roll are intrinsic z-y'-x''.

## Tables
"""
ANONYMOUS = "It is anonymised: sessions and drivers are renamed, and dates, free text and media are left out.\n"


def write_card(out: Path, tables: Sequence[Table], anonymous: bool) -> Iterator[str]:
    if not tables:
        return
    data = {table.name: ds.dataset(sorted((out / table.name).glob("part-*.parquet"))) for table in tables}
    drivers = data["drivers"].to_table()["driver"] if "drivers" in data else None
    counts = {"sessions": len(drivers or ()), "drivers": len(drivers.unique()) if drivers else 0}
    lines = [f"<!-- {MARK}: remove this line to keep your own changes -->"]
    lines.append(INTRO.format(**counts, anonymous=ANONYMOUS * anonymous, first=tables[0].name))
    for table in tables:
        rows = data[table.name].count_rows()
        lines += [f"### {table.name}\n\nOne row per {table.row}: {rows:,} in all.\n", *table.column_lines(), ""]
    try:
        write_bytes(out / "README.md", "\n".join(lines).encode())
    except MdmError:
        yield f"{out / 'README.md'}: is your own, so no dataset card was written"
