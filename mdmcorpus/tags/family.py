"""What a tag looks like, read from the detector library's own tables."""

import ctypes
from functools import cache

import numpy as np

from mdmcorpus.tags.apriltag import borrowed_detector

BLACK, WHITE, NO_CELL = 0, 1, -1


def tag_count(family: str) -> int:
    with borrowed_detector(family) as own:
        return own.family.contents.ncodes


@cache
def tag_cells(family: str, tag: int) -> tuple[np.ndarray, np.ndarray, int]:
    """A tag's cells from the top left, which of them carry its code, and how many make up its `size`."""
    with borrowed_detector(family) as own:
        layout = own.family.contents
    width, margin = layout.width_at_border, (layout.total_width - layout.width_at_border) // 2
    cells, code = np.full((layout.total_width,) * 2, NO_CELL), np.zeros((layout.total_width,) * 2, bool)
    cells[margin - 1 : margin + width + 1, margin - 1 : margin + width + 1] = not layout.reversed_border
    cells[margin : margin + width, margin : margin + width] = layout.reversed_border
    cells[margin + 1 : margin + width - 1, margin + 1 : margin + width - 1] = NO_CELL
    for bit in range(layout.nbits):
        place = tuple(ctypes.c_int32(axis[bit]).value + margin for axis in (layout.bit_y, layout.bit_x))
        cells[place], code[place] = layout.codes[tag] >> (layout.nbits - 1 - bit) & 1, True
    return cells, code, width


@cache
def tag_edges(family: str, tag: int) -> np.ndarray:
    """A row for each border between a black and a white cell, in a tag of size 1.

    Columns: the middle (x, y); half a cell towards the white side (x, y); whether the border is upright; +1 if only
    its white side is one cell thin, -1 if only its black side is; whether both cells carry the code.
    """
    cells, code, width = tag_cells(family, tag)
    cells, code, rows = np.pad(cells, 2, constant_values=NO_CELL), np.pad(code, 2), []
    for row, column in np.argwhere(cells == BLACK):
        for down, right in ((0, 1), (0, -1), (1, 0), (-1, 0)):
            if cells[row + down, column + right] == WHITE:
                middle = np.array([column + right / 2, -(row + down / 2)]) + np.array([-1, 1]) * (len(cells) - 1) / 2
                thin = int(cells[row + 2 * down, column + 2 * right] != WHITE) - int(
                    cells[row - down, column - right] != BLACK
                )
                coded = code[row, column] and code[row + down, column + right]
                rows.append([*middle / width, right / 2 / width, -down / 2 / width, abs(right), thin, coded])
    return np.array(rows, dtype=float)
