"""The sections that show how head pose and gaze are distributed: figures 10 and 11 of the corpus paper."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm

from mdmcorpus.geometry.pose import ANGLES
from mdmcorpus.query.session import SessionView
from mdmcorpus.report.parts import Section, chart, new_figure

CELL_EDGES = np.arange(-180, 181)  # degrees
N_CELLS = len(CELL_EDGES) - 1  # along each axis
MARGIN = 8  # degrees that are shown around the cells that have frames
HEAD_VIEWS = (("yaw", "pitch"), ("yaw", "roll"), ("roll", "pitch"))  # across, and up
GAZE_VIEWS = {
    "markers, driving": "source == 'marker' and driving",
    "markers, parked or not known": "source == 'marker' and not driving",
    "the moving board": "source == 'board'",
}
POSITIVE_SIDE = {"yaw": "left", "pitch": "down", "roll": "right", "azimuth": "left", "elevation": "up"}


def distributions(sessions: Sequence[SessionView]) -> Iterator[Section]:
    head_counts = _head_counts(sessions)
    if head_counts.any():
        figure = new_figure(3.4)
        for panel, counts, view in zip(figure.subplots(1, len(HEAD_VIEWS)), head_counts, HEAD_VIEWS):
            _draw_counts(panel, counts, *view)
        yield Section("Head pose", "Frames in each square degree.", [chart(figure, "The distribution of head pose")])

    gaze_counts = {title: counts for title, counts in zip(GAZE_VIEWS, _gaze_counts(sessions)) if counts.any()}
    if gaze_counts:
        figure = new_figure(3.4)
        for panel, (title, counts) in zip(figure.subplots(1, len(gaze_counts), squeeze=False)[0], gaze_counts.items()):
            _draw_counts(panel, counts, "azimuth", "elevation")
            panel.set_title(title)
        yield Section("Gaze", "Frames in each square degree.", [chart(figure, "The distribution of gaze")])


def _head_counts(sessions: Sequence[SessionView]) -> np.ndarray:
    """(views, up, across) counts of frames."""
    counts = np.zeros((len(HEAD_VIEWS), N_CELLS, N_CELLS))
    for session in sessions:
        if session.can_read("head_pose"):
            rows = session.table("head_pose", ANGLES).dropna()
            counts += [_histogram(rows, *view) for view in HEAD_VIEWS]
    return counts


def _gaze_counts(sessions: Sequence[SessionView]) -> np.ndarray:
    """(views, up, across) counts of frames."""
    counts = np.zeros((len(GAZE_VIEWS), N_CELLS, N_CELLS))
    for session in sessions:
        if session.can_read("gaze"):
            rows = session.table("gaze", ["azimuth", "elevation", "source", "driving"]).dropna(subset="azimuth")
            rows = rows.assign(driving=rows["driving"].eq(True).fillna(False).astype(bool))
            counts += [_histogram(rows.query(view), "azimuth", "elevation") for view in GAZE_VIEWS.values()]
    return counts


def _histogram(rows: pd.DataFrame, across: str, up: str) -> np.ndarray:
    cells = (rows[[up, across]].to_numpy(float) - CELL_EDGES[0]).astype(int).clip(0, N_CELLS - 1)
    flat_cells = cells[:, 0] * N_CELLS + cells[:, 1]
    return np.bincount(flat_cells, minlength=N_CELLS**2).reshape(N_CELLS, N_CELLS)


def _draw_counts(panel: Axes, counts: np.ndarray, across: str, up: str) -> None:
    rows, columns = np.nonzero(counts)
    x, y = CELL_EDGES[columns] + 0.5, CELL_EDGES[rows] + 0.5
    colours = LogNorm(1, max(counts.max(), 10))
    dots = panel.scatter(x, y, 9, counts[rows, columns], marker="s", norm=colours, linewidths=0)
    panel.figure.colorbar(dots, ax=panel, pad=0.01, format="{x:,.0f}").minorticks_off()
    panel.set(xlim=_limits(across, x), ylim=_limits(up, y))
    panel.set(xlabel=f"{across} (deg, + {POSITIVE_SIDE[across]})", ylabel=f"{up} (deg, + {POSITIVE_SIDE[up]})")


def _limits(angle: str, degrees: np.ndarray) -> tuple[float, float]:
    """An axis as the driver would see it: left is on the left, and up is up."""
    low, high = degrees.min() - MARGIN, degrees.max() + MARGIN
    return (high, low) if POSITIVE_SIDE[angle] in ("left", "down") else (low, high)
