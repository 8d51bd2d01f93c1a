"""The dataset card: a README that lets someone without mdm use a Parquet export."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow.parquet as pq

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
"""
ANONYMOUS = "It is anonymised: sessions and drivers are renamed, and dates, free text and media are left out.\n"
OLDER = """\
## Tables by an older version

An older version of a step made these tables, or ones that they rest on, and a newer one may give other values.
`mdm status` tells the lab how to remake them.

| table | older steps | sessions |
| --- | --- | --- |"""
OLDER_STEPS = b"mdm.older_steps"  # the key of a file's metadata that names them


def write_card(out: Path, tables: Sequence[Table], anonymous: bool) -> Iterator[str]:
    if not tables:
        return
    footers = {table.name: _footers(out / table.name) for table in tables}
    drivers = [pq.read_table(file)["driver"][0].as_py() for file in footers.get("drivers", ())]
    intro = INTRO.format(
        sessions=len(drivers), drivers=len(set(drivers)), anonymous=ANONYMOUS if anonymous else "", first=tables[0].name
    )
    lines = [f"<!-- {MARK}: remove this line to keep your own changes -->", intro]
    if older := [line for name in footers for line in _older_lines(name, footers[name])]:
        lines += [OLDER, *older, ""]
    lines.append("## Tables\n")
    for table in tables:
        rows = sum(footer.num_rows for footer in footers[table.name].values())
        lines += [f"### {table.name}\n\nOne row per {table.row}: {rows:,} in all.\n", *table.column_lines(), ""]
    try:
        write_bytes(out / "README.md", "\n".join(lines).encode())
    except MdmError:
        yield f"{out / 'README.md'}: is your own, so no dataset card was written"


def _footers(folder: Path) -> dict[Path, pq.FileMetaData]:
    return {file: pq.read_metadata(file) for file in sorted(folder.glob("part-*.parquet"))}


def _older_lines(table: str, footers: dict[Path, pq.FileMetaData]) -> Iterator[str]:
    sessions_by_steps = defaultdict(list)
    for file, footer in footers.items():
        if steps := (footer.metadata or {}).get(OLDER_STEPS):
            name = file.stem.removeprefix("part-")
            sessions_by_steps[steps.decode()].append(re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", name))  # as plain text
    for steps, sessions in sessions_by_steps.items():
        yield f"| `{table}` | {steps} | {', '.join(sessions)} |"
