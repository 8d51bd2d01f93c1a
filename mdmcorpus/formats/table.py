"""The one reader for tables that people type, or save from a spreadsheet."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from charset_normalizer import from_bytes

from mdmcorpus.errors import MdmError, listed, reading

MAX_BYTES = 512 * 2**20
PEEK_BYTES = 2**15
JUDGED_CHARACTERS = 2**16  # from which the separator is chosen
HEADER_ROWS = 30  # among which a header is looked for
SIGNAL_TIME_COLUMN = r"(t|time|timestamps?|zeit)(in)?(?P<unit>s|sec|seconds|ms|us|μs|ns)?"
SEPARATORS = ("\t", ";", "|", ",", " ")
SEPARATOR_WEIGHTS = {" ": 0.4, ",": 0.6}  # these also occur inside cells, so the other separators win over them
NOTHING = {"", "na", "n/a", "nan", "null", "none", "#n/a", "-"}
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?")
PLAIN_NUMBER = re.compile(f"({NUMBER.pattern})?")
GROUPED = re.compile(r"[1-9]\d{0,2}([.,]\d{3})+")
COMMENT = re.compile(r"#(?![A-Z/0]+[!?]?$).*|```\w*", re.DOTALL)  # not a spreadsheet's error, such as #DIV/0!
THOUSANDS = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+(\{point}\d*)?") for mark, point in (",.", ".,")}


def plain(name: str) -> str:
    """A name without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


@dataclass(frozen=True)
class Sheet:
    """A table's text cells. `header` is empty when the file has none."""

    path: Path
    header: list[str]
    rows: list[list[str]]
    lines: list[int]
    units: tuple[str, ...] = ()  # a row of words right below the header

    def find(self, pattern: str) -> int | None:
        """The column whose `plain` name matches a regular expression."""
        matches = [index for index, name in enumerate(self.header) if re.fullmatch(pattern, plain(name))]
        if len({tuple(self.texts(index)) for index in matches}) > 1:
            names = listed(repr(self.header[index]) for index in matches)
            raise MdmError(f"{self.path}: the columns {names} claim the same meaning. Keep one of them.")
        return matches[0] if matches else None

    def texts(self, column: int) -> list[str]:
        return [row[column] if column < len(row) else "" for row in self.rows]

    def numbers(self, column: int, whole: bool = False) -> np.ndarray:
        """A column as floats, NaN where a cell is empty. The whole column decides what a comma means, unless its
        numbers are known to be `whole`."""
        texts = self.texts(column)
        if all(map(str.isdecimal, texts)) or (not whole and all(map(PLAIN_NUMBER.fullmatch, texts))):
            return np.array([float(text or "nan") for text in texts])
        cells = [_tidied(text) for text in texts]
        if whole:
            cells = [re.sub(r"[.,]", "", cell) if GROUPED.fullmatch(cell) else cell for cell in cells]
        thousands = self._thousands_mark(cells)
        values = np.full(len(cells), np.nan)
        for row, cell in enumerate(cells):
            if cell.casefold() not in NOTHING:
                if not NUMBER.fullmatch(cell := cell.replace(thousands, "").replace(",", ".")):
                    raise self.fault(row, f"{texts[row]!r} is not a number")
                values[row] = float(cell)
        return values

    def fault(self, row: int, cause: str, remedy: str = "Correct that line.") -> MdmError:
        return MdmError(f"{self.path}, line {self.lines[row]}: {cause}. {remedy}")

    def _thousands_mark(self, cells: list[str]) -> str:
        for mark, other in (",.", ".,"):
            if any(cell.count(mark) > 1 or 0 <= cell.find(mark) < cell.find(other) for cell in cells):
                for row, cell in enumerate(cells):
                    if mark in cell and not THOUSANDS[mark].fullmatch(cell):
                        raise self.fault(row, f"{cell!r} is not a number like the others")
                return mark
        commas = [row for row, cell in enumerate(cells) if "," in cell]
        if commas and all(THOUSANDS[","].fullmatch(cells[row]) for row in commas):
            if any("." in cell for cell in cells):
                return ","
            cause = f"the comma in {cells[commas[0]]!r} may mark decimals or thousands"
            raise self.fault(commas[0], cause, "Save the numbers with a decimal point and no grouping.")
        return ""


def read_text(path: Path, size: int = -1) -> str:
    with path.open("rb") as file:
        return str(from_bytes(file.read(size), threshold=1, cp_isolation=["utf_8", "utf_16", "cp1252"]).best() or "")


def read_sheet(path: Path, header: str | None = None, peek: bool = False) -> Sheet:
    """Read a delimited text file, whatever its separator, without its titles, comments and empty rows.

    The header is the last row that stands above the data and has a cell whose `plain` name matches `header`.
    A `peek` reads only the start of the file.
    """
    with reading(path, "a table"):
        if path.stat().st_size > MAX_BYTES and not peek:
            raise MdmError(f"{path}: is over the limit of {MAX_BYTES >> 20} MB for a text table. Split it.")
        text = read_text(path, PEEK_BYTES if peek else -1)
        separator = max(SEPARATORS, key=lambda separator: _fit(text[:JUDGED_CHARACTERS], separator))
        rows = dict(_rows(text, separator))
    lines = list(rows)
    names: list[str] = []
    for line in lines[:HEADER_ROWS]:
        if header and any(re.fullmatch(header, plain(cell)) for cell in rows[line]):
            names = rows[line]
            lines = [other for other in rows if other > line]
        elif names and any(map(is_number, rows[line])):
            break
    lines = [line for line in lines if rows[line] != names and not COMMENT.fullmatch(rows[line][0])]
    if lines and plain(rows[lines[-1]][0]) in ("total", "sum"):
        lines.pop()
    has_units = names and lines and not any(re.match(r"[-+(]?\d", cell) for cell in rows[lines[0]])
    units = tuple(cell.strip("[]()") for cell in rows[lines.pop(0)]) if has_units else ()
    return Sheet(path, names, [rows[line] for line in lines], lines, units)


def read_columns(path: Path, patterns: Mapping[str, str]) -> tuple[Sheet, dict[str, int]]:
    """A sheet, and the position of each named column, all of which it must have."""
    sheet = read_sheet(path, "|".join(patterns.values()))
    found = {name: column for name, pattern in patterns.items() if (column := sheet.find(pattern)) is not None}
    if missing := [name for name in patterns if name not in found]:
        raise MdmError(f"{path}: has no column {listed(missing)}. Give it a header with: {listed(patterns)}.")
    return sheet, found


def _tidied(cell: str) -> str:
    """Without spaces, and with a minus sign in front however it was written."""
    cell = re.sub(r"[\s'\u2019]", "", unicodedata.normalize("NFKC", cell)).replace("\u2212", "-")
    return re.sub(r"^\((.+)\)$|^([^-]+)-$", r"-\1\2", cell)


def is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[+-]?[.,]?\d[\d.,]*([eE][+-]?\d+)?", _tidied(cell)))


def _rows(text: str, separator: str) -> Iterable[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    for row in reader:
        cells = [cell.strip() for cell in row]
        if any(cells):
            yield reader.line_num, cells


def _fit(text: str, separator: str) -> float:
    """How well a separator explains a text: the share of rows that it cuts into the commonest number of cells."""
    widths = Counter(len(cells) for _, cells in _rows(text, separator))
    width, count = max(widths.items(), key=lambda item: item[::-1], default=(1, 0))
    share = sum(rows for cells, rows in widths.items() if cells > 1) / max(1, widths.total())
    return 0 if width == 1 or not count else share * SEPARATOR_WEIGHTS.get(separator, 1)


def as_seconds(text: str) -> float | None:
    """A time typed as `62.5`, `62,5`, `1:02.5` or `00:01:02.500`; None if it is none of these."""
    if not re.fullmatch(r"(\d+:){0,2}\d+([.,]\d*)?([eE][+-]?\d\d?)?", text := _tidied(text)):
        return None
    return sum(float(part) * 60**power for power, part in enumerate(reversed(text.replace(",", ".").split(":"))))
