"""Still pictures."""

from pathlib import Path

import cv2
import numpy as np

from mdmcorpus.errors import reading

WHITE_PERCENTILE = 99.8  # of a deep picture's values; the few above it are glints
GAMMA = 2.2  # of the usual tone curve


def read_image(path: Path, flags: int = cv2.IMREAD_UNCHANGED) -> np.ndarray:
    with reading(path, "a picture"):
        image = cv2.imdecode(np.fromfile(path, np.uint8), flags)
        if image is None:
            raise ValueError("damaged, or not in a known format")
        return image


def read_grey(path: Path) -> np.ndarray:
    """A picture as 8-bit grey, as the sensor saw it: a lens does not turn with a photo's orientation tag."""
    return as_8_bit(read_image(path, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION))


def as_8_bit(grey: np.ndarray) -> np.ndarray:
    """Deeper pictures are linear in light and seldom fill their range: stretch them, with the usual tone curve."""
    if grey.dtype == np.uint8:
        return grey
    grey = np.nan_to_num(grey)
    white = max(np.percentile(grey, WHITE_PERCENTILE), 1e-9)
    return (255 * (grey / white).clip(0, 1) ** (1 / GAMMA)).round().astype(np.uint8)


def write_image(path: Path, image: np.ndarray) -> None:
    path.write_bytes(cv2.imencode(path.suffix, image)[1].tobytes())
