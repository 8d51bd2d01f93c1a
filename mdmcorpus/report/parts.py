"""What pages are made of. Pictures are embedded, so a page is one file."""

import base64
import io
from dataclasses import dataclass, field

import cv2
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mdmcorpus.geometry.pose import pose_of
from mdmcorpus.geometry.squares import corners_of
from mdmcorpus.report.style import WIDTH

AXIS_COLOURS = ((255, 70, 70), (70, 230, 70), (80, 150, 255))  # RGB of x, y and z


@dataclass(frozen=True)
class Picture:
    uri: str
    caption: str


@dataclass(frozen=True)
class Row:
    """Pictures side by side."""

    title: str
    pictures: list[Picture]


@dataclass
class Section:
    title: str
    about: str
    charts: list[Picture] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    tables: list[pd.DataFrame] = field(default_factory=list)
    folded: list[Picture] = field(default_factory=list)  # charts that open on a click


def _uri(kind: str, data: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def new_figure(height: float) -> Figure:
    return Figure((WIDTH, height), layout="constrained")


def chart(figure: Figure, caption: str) -> Picture:
    file = io.BytesIO()
    figure.savefig(file, format="webp", dpi=100, pil_kwargs={"quality": 82, "method": 2})
    return Picture(_uri("webp", file.getvalue()), caption)


def photo(image: np.ndarray, caption: str, longest: int = 320) -> Picture:
    """Of an RGB or grey picture, whose sides are made at most `longest` pixels."""
    scale = min(1, longest / max(image.shape[:2]))
    small = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    bgr_or_grey = small[..., ::-1] if small.ndim == 3 else small
    _, jpeg = cv2.imencode(".jpg", bgr_or_grey, [cv2.IMWRITE_JPEG_QUALITY, 78])
    return Picture(_uri("jpeg", jpeg.tobytes()), caption)


def thinned(points: np.ndarray, most: int) -> np.ndarray:
    """At most so many of the points, taken at even steps."""
    return points[:: len(points) // most + 1]


def square_outlines(tags: pd.DataFrame) -> np.ndarray:
    """(n, 5, 3) closed lines around tags, from rows with a pose and a `size`."""
    corners = corners_of(pose_of(tags).as_matrix(), tags["size"].to_numpy())
    return corners[:, [0, 1, 2, 3, 0]]
