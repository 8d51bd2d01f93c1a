"""A rig's tags as a PDF that prints at true size. Lengths are millimetres, from a page's top left corner."""

from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

import numpy as np
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch, Rectangle
from matplotlib.path import Path as Outline

from mdmcorpus.errors import MdmError
from mdmcorpus.export.owned import MARK, check_replaceable
from mdmcorpus.settings.rig import RigSettings
from mdmcorpus.store.durable import replacing
from mdmcorpus.tags.family import BLACK, tag_cells, tag_count

MM_AN_INCH = 25.4
PAGE = (210.0, 279.0)  # which fits both A4 and Letter
MARGIN = 12.0
CAPTION = 7.0  # the height under each tag
FOOT = 16.0  # the height for the ruler and its note
RULER = 100
NARROWEST_COLUMN = 30  # which leaves room for a small tag's caption
COLUMN_GAP = 3
CUTTING_BORDER = 0.25  # cells between a tag and the line to cut along
CHESSBOARD = (9, 6)  # inner corners
CHESSBOARD_SQUARE = 22
UNIT_SQUARE = [(0, 0), (1, 0), (1, 1), (0, 1)]


class Page:
    """A sheet with a ruler at its foot."""

    def __init__(self, size: tuple[float, float] = PAGE) -> None:
        self.width, self.height = size
        self.figure = Figure((self.width / MM_AN_INCH, self.height / MM_AN_INCH))
        self.axes = self.figure.add_axes((0, 0, 1, 1), xlim=(0, self.width), ylim=(self.height, 0))
        self.axes.axis("off")
        bottom = self.height - MARGIN
        self.axes.plot([MARGIN, MARGIN + RULER], [bottom, bottom], "k|-", lw=0.5, solid_capstyle="butt")
        self.write(MARGIN, bottom - 4, f"Print at 100%, not fitted to the page: this line must measure {RULER} mm.")

    @classmethod
    def holding(cls, side: float) -> "Page":
        """Of the usual size, or larger if a tag with this side needs it."""
        return cls((max(PAGE[0], side + 2 * MARGIN), max(PAGE[1], side + 2 * MARGIN + CAPTION + FOOT)))

    def fits_across(self, x: float, side: float) -> bool:
        return x + side <= self.width - MARGIN

    def fits_down(self, y: float, side: float) -> bool:
        return y + side + CAPTION <= self.height - MARGIN - FOOT

    def write(self, x: float, y: float, text: str) -> None:
        self.axes.text(x, y, text, fontsize=6.5, va="top", parse_math=False)

    def fill(self, black: np.ndarray, x: float, y: float, cell: float) -> None:
        """Paint a (rows, columns) mask. One outline holds all cells, so that no seams show between them."""
        top_lefts = np.argwhere(black)[:, ::-1]  # (n, 2) columns and rows
        squares = (top_lefts[:, None] + UNIT_SQUARE) * cell + (x, y)
        self.axes.add_patch(PathPatch(Outline.make_compound_path_from_polys(squares), color="black", lw=0))


def write_tags(settings: RigSettings, helpers: int, path: Path) -> int:
    """Every tag of a rig, some more to help the survey, and a chessboard. Gives the number of pages."""
    check_replaceable(path)
    with replacing(path) as partial, PdfPages(partial, metadata={"Creator": MARK}) as pdf:
        for page in pages(settings, helpers):
            pdf.savefig(page.figure)
        return pdf.get_pagecount()


def pages(settings: RigSettings, helpers: int) -> Iterator[Page]:
    """Tags in rows, from the smallest to the largest, and then the chessboard."""
    names = _tag_names(settings, helpers)
    page = Page()
    x = y = MARGIN
    row_height = 0.0
    for tag in sorted(names, key=lambda tag: (settings.size(tag), tag)):
        cells, _, cells_across_black = tag_cells(settings.family, tag)
        size = 1000 * (settings.size(tag) or 0)  # of the black square
        cell = size / cells_across_black
        side = cell * (len(cells) + 2 * CUTTING_BORDER)
        if not page.fits_across(x, side):
            x = MARGIN
            y += row_height
            row_height = 0
        if not (page.fits_across(x, side) and page.fits_down(y, side)):
            if y > MARGIN:
                yield page
            page = Page.holding(side)
            y = MARGIN
        page.axes.add_patch(Rectangle((x, y), side, side, fill=False, color="0.7", lw=0.3))
        page.fill(cells == BLACK, x + CUTTING_BORDER * cell, y + CUTTING_BORDER * cell, cell)
        page.write(x, y + side + 1, f"{tag}: {names[tag]}, {size:g} mm")
        x = x + max(side, NARROWEST_COLUMN) + COLUMN_GAP
        row_height = max(row_height, side + CAPTION)
    yield page
    yield _chessboard()


def _tag_names(settings: RigSettings, helpers: int) -> dict[int, str]:
    """What each tag to print is for. Helpers take the lowest free numbers, if the rig has a size for them."""
    markers = {tag: f"marker {name}" for name, tag in settings.markers.tags.items()}
    names = {tag: markers.get(tag, role) for role, (_, tags) in settings.groups.items() for tag in tags}
    if settings.tag_size:
        free_tags = (tag for tag in count() if tag not in names)
        names |= dict.fromkeys(islice(free_tags, helpers), "survey")
    available = tag_count(settings.family)
    if max(names) >= available:
        raise MdmError(
            f"{settings.family} has no tag {max(names)}. Use tags from 0 to {available - 1}, or fewer --helpers."
        )
    return names


def _chessboard() -> Page:
    down, across = CHESSBOARD
    page = Page()
    page.fill(np.indices((down + 1, across + 1)).sum(0) % 2 == 0, x=28, y=20, cell=CHESSBOARD_SQUARE)
    caption = f"Chessboard of {down}x{across} inner corners, for `mdm rig lens`. Glue it to something flat."
    page.write(MARGIN, 250, caption)
    return page
