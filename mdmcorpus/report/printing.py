"""A rig's tags as a PDF that prints at true size."""

from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

import numpy as np
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch, Rectangle
from matplotlib.path import Path as Outline

from mdmcorpus.errors import MdmError
from mdmcorpus.export.owned import MARK, mark_of
from mdmcorpus.settings.rig import RigSettings
from mdmcorpus.store.durable import replacing
from mdmcorpus.tags.family import BLACK, tag_cells, tag_count

PAGE = (210.0, 279.0)  # millimetres that fit both A4 and Letter
MARGIN, CAPTION, FOOT = 12.0, 7.0, 16.0
CHESSBOARD = (9, 6)  # inner corners


class Page:
    def __init__(self, size: tuple[float, float] = PAGE) -> None:
        self.size, self.figure = size, Figure((size[0] / 25.4, size[1] / 25.4))
        self.axes = self.figure.add_axes((0, 0, 1, 1), xlim=(0, size[0]), ylim=(size[1], 0))
        self.axes.axis("off")
        self.axes.plot([MARGIN, MARGIN + 100], [size[1] - MARGIN] * 2, "k|-", lw=0.5, solid_capstyle="butt")
        self.write(
            MARGIN, size[1] - MARGIN - 4, "Print at 100%, not fitted to the page: this line must measure 100 mm."
        )

    def write(self, x: float, y: float, text: str) -> None:
        self.axes.text(x, y, text, fontsize=6.5, va="top", parse_math=False)

    def fill(self, black: np.ndarray, x: float, y: float, cell: float) -> None:
        """One outline for all cells, so that no seams show between them."""
        squares = (np.argwhere(black)[:, None, ::-1] + [(0, 0), (1, 0), (1, 1), (0, 1)]) * cell + (x, y)
        self.axes.add_patch(PathPatch(Outline.make_compound_path_from_polys(squares), color="black", lw=0))


def write_tags(settings: RigSettings, helpers: int, path: Path) -> int:
    """Every tag of a rig, some more to help the survey, and a chessboard. Gives the number of pages."""
    mark_of(path)
    with replacing(path) as partial, PdfPages(partial, metadata={"Creator": MARK}) as pdf:
        for page in pages(settings, helpers):
            pdf.savefig(page.figure)
        return pdf.get_pagecount()


def pages(settings: RigSettings, helpers: int) -> Iterator[Page]:
    markers = {tag: f"marker {name}" for name, tag in settings.markers.tags.items()}
    names = {tag: markers.get(tag, role) for role, (_, tags) in settings.groups.items() for tag in tags}
    free = (tag for tag in count() if tag not in names)
    names |= dict.fromkeys(islice(free, helpers if settings.tag_size else 0), "survey")
    if max(names) >= (available := tag_count(settings.family)):
        raise MdmError(
            f"{settings.family} has no tag {max(names)}. Use tags from 0 to {available - 1}, or fewer --helpers."
        )
    page, x, y, row = Page(), MARGIN, MARGIN, 0.0
    for tag in sorted(names, key=lambda tag: (settings.size(tag), tag)):
        cells, _, width = tag_cells(settings.family, tag)
        size = 1000 * (settings.size(tag) or 0)
        side = size / width * (len(cells) + 0.5)
        if x + side > page.size[0] - MARGIN:
            x, y, row = MARGIN, y + row, 0
        if y + side + CAPTION > page.size[1] - MARGIN - FOOT or x + side > page.size[0] - MARGIN:
            if y > MARGIN:
                yield page
            page, y = Page((max(PAGE[0], side + 2 * MARGIN), max(PAGE[1], side + 2 * MARGIN + CAPTION + FOOT))), MARGIN
        page.axes.add_patch(Rectangle((x, y), side, side, fill=False, color="0.7", lw=0.3))
        page.fill(cells == BLACK, x + size / width / 4, y + size / width / 4, size / width)
        page.write(x, y + side + 1, f"{tag}: {names[tag]}, {size:g} mm")
        x, row = x + max(side, 30) + 3, max(row, side + CAPTION)
    yield page
    yield _chessboard()


def _chessboard() -> Page:
    page = Page()
    page.fill(np.indices((CHESSBOARD[0] + 1, CHESSBOARD[1] + 1)).sum(0) % 2 == 0, 28, 20, 22)
    page.write(
        MARGIN,
        250,
        f"Chessboard of {CHESSBOARD[0]}x{CHESSBOARD[1]} inner corners, for `mdm rig lens`. Glue it to something flat.",
    )
    return page
