"""What a tag looks like, read from the detector library's own tables."""

import ctypes
from functools import cache
from typing import NamedTuple

import numpy as np

from mdmcorpus.tags.apriltag import borrowed_detector

BLACK, WHITE, NO_CELL = 0, 1, -1


class TagEdges(NamedTuple):
    """The n borders between a black and a white cell, in the frame of a tag of size 1."""

    middle: np.ndarray  # (n, 2)
    to_white: np.ndarray  # (n, 2): half a cell, across the edge towards its white side
    along: np.ndarray  # (n, 2): half a cell along it
    upright: np.ndarray  # (n,): 1 if it runs along y, else 0
    thin: np.ndarray  # (n,): +1 if only its white side is one cell thin, -1 if only its black side is, else 0
    coded: np.ndarray  # (n,): 1 if both its cells carry the code, else 0


def tag_count(family: str) -> int:
    with borrowed_detector(family) as detector:
        return detector.family.contents.ncodes


@cache
def tag_cells(family: str, tag: int) -> tuple[np.ndarray, np.ndarray, int]:
    """A tag's cells from the top left, which of them carry its code, and how many make up its `size`."""
    with borrowed_detector(family) as detector:
        layout = detector.family.contents
    width = layout.width_at_border
    margin = (layout.total_width - width) // 2
    cells = np.full((layout.total_width, layout.total_width), NO_CELL)
    coded = np.zeros(cells.shape, bool)

    # The square that the detector finds lies between two rings of cells.
    outer_ring, inner_ring = (BLACK, WHITE) if layout.reversed_border else (WHITE, BLACK)
    for inset, colour in ((-1, outer_ring), (0, inner_ring), (1, NO_CELL)):
        square = slice(margin + inset, margin + width - inset)
        cells[square, square] = colour

    for bit in range(layout.nbits):
        # Bits outside the square have negative places, which the binding reads as unsigned.
        row = margin + ctypes.c_int32(layout.bit_y[bit]).value
        column = margin + ctypes.c_int32(layout.bit_x[bit]).value
        is_set = (layout.codes[tag] >> (layout.nbits - 1 - bit)) & 1
        cells[row, column] = WHITE if is_set else BLACK
        coded[row, column] = True
    return cells, coded, width


@cache
def tag_edges(family: str, tag: int) -> TagEdges:
    cells, coded, width = tag_cells(family, tag)
    cells = np.pad(cells, 2, constant_values=NO_CELL)  # so that every cell has two neighbours on each side
    coded = np.pad(coded, 2)
    centre = (len(cells) - 1) / 2
    edges = []
    for row, column in np.argwhere(cells == BLACK):
        for down, right in ((0, 1), (0, -1), (1, 0), (-1, 0)):
            if cells[row + down, column + right] != WHITE:
                continue
            middle = np.array([column + right / 2 - centre, centre - (row + down / 2)]) / width
            to_white = np.array([right, -down]) / 2 / width
            white_is_thin = cells[row + 2 * down, column + 2 * right] != WHITE
            black_is_thin = cells[row - down, column - right] != BLACK
            both_coded = coded[row, column] and coded[row + down, column + right]
            thin = int(white_is_thin) - int(black_is_thin)
            edges.append((middle, to_white, to_white[::-1], abs(right), thin, both_coded))
    return TagEdges(*(np.array(values, dtype=float) for values in zip(*edges)))
