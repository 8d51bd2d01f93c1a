"""Telling formats apart by their content, where a file's name says too little."""

import mmap
import re
from functools import cached_property
from pathlib import Path

from mdmcorpus.errors import MdmError, reading
from mdmcorpus.formats.table import SIGNAL_TIME_COLUMN, plain, read_sheet

FIRST_ROWS = 40  # of a text table; room for a title block above the header
SAVVYCAN_COLUMNS = {"timestamp", "id", "len"}


class Candidate:
    """A file of unknown format. Its start is parsed once, however many formats look at it."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def rows(self) -> list[list[str]]:
        """Its first rows as a text table; none if it is not one."""
        try:
            return read_sheet(self.path, peek=True).rows[:FIRST_ROWS]
        except MdmError:
            return []

    @cached_property
    def timed_header(self) -> set[str]:
        """The `plain` names in the first row that names a time column and another; empty if no row does."""
        for row in self.rows:
            names = {plain(cell) for cell in row}
            if len(names) > 1 and any(re.fullmatch(SIGNAL_TIME_COLUMN, name) for name in names):
                return names
        return set()


def is_candump(file: Candidate) -> bool:
    """Its lines start with a time in brackets."""
    with file.path.open("rb") as log:
        return bool(re.match(rb"\s*\(\d+\.\d+\)", log.read(200)))


def is_mdf_bus_log(file: Candidate) -> bool:
    with (
        reading(file.path, "an MDF file"),
        file.path.open("rb") as mdf,
        mmap.mmap(mdf.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        return data.find(b"CAN_DataFrame") >= 0


def is_savvycan(file: Candidate) -> bool:
    return file.timed_header >= SAVVYCAN_COLUMNS


def is_signal_table(file: Candidate) -> bool:
    return bool(file.timed_header)


def is_elan_text(file: Candidate) -> bool:
    from mdmcorpus.formats.elan_text import is_annotation  # it brings pympi, which few scans need

    return sum(map(is_annotation, file.rows)) > len(file.rows) / 2
