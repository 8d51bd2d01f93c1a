"""A camera's lens, as users get it."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from mdmcorpus.errors import MdmError

if TYPE_CHECKING:
    from mdmcorpus.geometry import lens as geometry


class Lens:
    """A camera's lens, for pictures of the size that it recorded: `session.lens("face")`.

    `matrix` and `distortion` go straight into OpenCV. Pixel centres are at whole numbers.
    """

    def __init__(self, lens: "geometry.Lens") -> None:
        self._lens = lens

    def __repr__(self) -> str:
        lens, model = self._lens, "fisheye" if self.fisheye else "standard"
        return (
            f"<lens for {lens.size[0]} x {lens.size[1]}: fx {lens.fx:.1f}, fy {lens.fy:.1f}, "
            f"cx {lens.cx:.1f}, cy {lens.cy:.1f}, {model} model>"
        )

    @property
    def size(self) -> tuple[int, int]:
        """The picture's width and height in pixels."""
        return self._lens.size

    @property
    def matrix(self) -> np.ndarray:
        """The 3 x 3 camera matrix."""
        lens = self._lens
        return np.array([[lens.fx, 0, lens.cx], [0, lens.fy, lens.cy], [0, 0, 1]])

    @property
    def distortion(self) -> np.ndarray:
        """OpenCV's k1, k2, p1, p2 and k3; for a fisheye, k1 to k4."""
        return np.array([*self._lens.distortion, 0, 0, 0, 0, 0][: 4 if self.fisheye else 5], float)

    @property
    def fisheye(self) -> bool:
        """Whether `distortion` is for `cv2.fisheye`."""
        return self._lens.fisheye

    @property
    def readout(self) -> float:
        """The rolling shutter's seconds from the sensor's first row to its last."""
        return self._lens.readout

    def project(self, points: ArrayLike) -> np.ndarray:
        """Find where points appear in the picture.

        Args:
            points: (..., 3) metres in the camera's frame.

        Returns:
            Their (..., 2) columns and rows. A point that is behind the camera or outside the picture gets NaN.

        Raises:
            MdmError: If the last axis does not have three numbers.
        """
        return self._lens.visible_pixels(_shaped(points, "points", 3))

    def rays(self, pixels: ArrayLike) -> np.ndarray:
        """Find the directions that pixels see.

        Args:
            pixels: (..., 2) columns and rows.

        Returns:
            The (..., 3) points of the camera's frame, at z = 1, that appear there.

        Raises:
            MdmError: If the last axis does not have two numbers.
        """
        return self._lens.rays(_shaped(pixels, "pixels", 2))


def _shaped(values: ArrayLike, name: str, width: int) -> np.ndarray:
    array = np.asarray(values, dtype=float)
    if array.shape[-1:] != (width,):
        raise MdmError(f"{name} have the shape {array.shape}. Give an array of the shape (..., {width}).")
    return array
