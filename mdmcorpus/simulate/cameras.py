"""What a video camera and a depth camera make of a scene."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce

import cv2
import numpy as np

from mdmcorpus.geometry.lens import Lens
from mdmcorpus.simulate.render import Canvas, Thing

NOTHING = 1e3  # metres: the depth of a pixel that shows no surface
CLUTTER_BOXES = 60  # in a video camera's background
NOISE_MARGIN = 200  # pixels by which the stored noise exceeds a picture, so that each frame takes another part of it
REDRAWN_MARGIN = 30  # pixels around what moves

# The depth camera's faults. They are chosen to look like a real camera's, and are not measured.
EDGE_STEP = 0.05  # metres between neighbours, beyond which points fly between the two surfaces
RANGE_NOISE = 0.004  # metres at 1 m; it grows with the square of the range
LONGEST_RANGE = 4  # metres
LEAST_LIGHT = 0.02  # that a surface must give back


@dataclass(frozen=True)
class Optics:
    blur: float = 0.7  # pixels
    noise: float = 1.5  # grey levels
    brightness: float = 1.0
    glare: bool = False  # stripes of sun that burn the whites out
    exposure: float = 0.0  # seconds of motion blur


@dataclass
class VideoCamera:
    """Only the part of the picture that moves is drawn again for each frame."""

    lens: Lens
    fixed: Sequence[Thing]
    optics: Optics
    rng: np.random.Generator
    _pose: np.ndarray = field(default_factory=lambda: np.zeros((4, 4)))

    def __post_init__(self) -> None:
        width, height = self.lens.size
        self._clutter = cv2.resize(self.rng.uniform(0.05, 0.3, (6, 9)).astype("f4"), (width, height))
        for _ in range(CLUTTER_BOXES):
            centre = self.rng.uniform(0, 1, 2) * (width, height)
            sides = self.rng.uniform(0.01, 0.15, 2) * width
            degrees = self.rng.uniform(0, 90)
            corners = cv2.boxPoints((tuple(centre), tuple(sides), degrees)).astype(np.int32)
            cv2.fillConvexPoly(self._clutter, corners, self.rng.uniform(0.02, 0.5))
        noise = self.rng.standard_normal((height + NOISE_MARGIN, width + NOISE_MARGIN), "f4")
        self._noise = (self.optics.noise * noise).round().astype("i2")
        self._slant = np.add.outer(np.arange(height) * 0.7, np.arange(width)).astype("f4") / width

    def shoot(
        self, cabin_from_camera: np.ndarray, moving: Callable[[float], Sequence[Thing]], t: float = 0
    ) -> np.ndarray:
        """The grey picture at a time. `moving` gives the things that move, as they are at any time."""
        camera_from_cabin = np.linalg.inv(cabin_from_camera)
        if not np.array_equal(cabin_from_camera, self._pose):
            self._pose = cabin_from_camera
            self._still = Canvas(self.lens, self._clutter.copy(), np.full(self._clutter.shape, NOTHING, "f4"))
            self._still.draw(camera_from_cabin, self.fixed)
            self._developed = self._develop(self._still.light, (slice(None), slice(None)), 0)

        moments = np.linspace(-0.4, 0.4, 5) * self.optics.exposure if self.optics.exposure else [0]
        canvases = [self._still.copy() for _ in moments]
        for canvas, moment in zip(canvases, moments):
            canvas.draw(camera_from_cabin, moving(t + moment))
        picture = self._developed.copy()
        left, top, right, bottom = canvases[len(canvases) // 2].box
        if left < right:
            rows = slice(max(0, top - REDRAWN_MARGIN), bottom + REDRAWN_MARGIN)
            columns = slice(max(0, left - REDRAWN_MARGIN), right + REDRAWN_MARGIN)
            light = reduce(np.add, (canvas.light[rows, columns] for canvas in canvases)) / len(canvases)
            picture[rows, columns] = self._develop(light, (rows, columns), t)

        row, column = self.rng.integers(0, NOISE_MARGIN, 2)
        noise = self._noise[row : row + picture.shape[0], column : column + picture.shape[1]]
        return cv2.add(picture, noise, dtype=cv2.CV_8U)

    def _develop(self, light: np.ndarray, part: tuple[slice, slice], t: float) -> np.ndarray:
        """Optics blur the light before the tone curve, which is not quite the one that the tracker assumes."""
        light = light * np.float32(self.optics.brightness)
        if self.optics.glare:
            light *= 0.7 + 5 * (6 * np.sin(19 * self._slant[part] + np.float32(2.5 * t)) - 2).clip(0, 1)
        blurred = cv2.GaussianBlur(light, (0, 0), self.optics.blur)
        return cv2.convertScaleAbs(cv2.pow(blurred.clip(1e-6), 0.5), alpha=255)


@dataclass
class DepthCamera:
    """A time-of-flight camera: noise that grows with range, points that fly at edges, and holes."""

    lens: Lens
    fixed: Sequence[Thing]
    cabin_from_camera: np.ndarray
    seed: int

    def __post_init__(self) -> None:
        shape = self.lens.size[::-1]
        self._still = Canvas(self.lens, np.full(shape, 0.05, "f4"), np.full(shape, NOTHING, "f4"))
        self._still.draw(np.linalg.inv(self.cabin_from_camera), self.fixed)

    def shoot(self, moving: Sequence[Thing], frame: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """z in millimetres, and the grey picture."""
        rng = np.random.default_rng([self.seed, frame])
        canvas = self._still.copy()
        canvas.draw(np.linalg.inv(self.cabin_from_camera), moving)
        z = canvas.depth
        noise = rng.standard_normal(z.shape, "f4")
        chance = rng.random(z.shape, "f4")
        behind = cv2.dilate(np.where(z < NOTHING, z, 0), np.ones((2, 2), np.uint8))
        flies = (behind > z + EDGE_STEP) & (chance < 0.5)
        z = np.where(flies, z + 2 * chance * (behind - z), z)
        z = z + noise * RANGE_NOISE * z**2
        blotches = cv2.resize(rng.random((20, 26), "f4"), self.lens.size) > 0.96
        specks = chance > 0.99
        z[(canvas.depth > LONGEST_RANGE) | (canvas.light < LEAST_LIGHT) | blotches | specks] = 0
        grey = 255 * np.sqrt(cv2.GaussianBlur(canvas.light, (0, 0), 0.5)) + noise
        return (z * 1000).round().clip(0, 65535).astype(np.uint16), grey.clip(0, 255).astype(np.uint8)
