"""What pages are made of. Pictures are embedded, so a page is one file."""

import base64
import io
from dataclasses import dataclass, field

import cv2
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mdmcorpus.report.style import WIDTH

AXIS_COLOURS = ((255, 70, 70), (70, 230, 70), (80, 150, 255))  # x, y, z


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
    figure.savefig(file := io.BytesIO(), format="webp", dpi=100, pil_kwargs={"quality": 82, "method": 2})
    return Picture(_uri("webp", file.getvalue()), caption)


def photo(image: np.ndarray, caption: str, longest: int = 320) -> Picture:
    """Of an RGB or grey picture."""
    scale = min(1, longest / max(image.shape[:2]))
    image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    data = cv2.imencode(".jpg", image[..., ::-1] if image.ndim == 3 else image, [cv2.IMWRITE_JPEG_QUALITY, 78])[1]
    return Picture(_uri("jpeg", data.tobytes()), caption)
