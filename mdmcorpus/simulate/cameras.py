"""What a video camera and a depth camera make of a scene."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from mdmcorpus.geometry.lens import Lens
from mdmcorpus.simulate.render import Canvas, Thing

NOTHING = 1e3  # metres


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
        for _ in range(60):
            box = (
                self.rng.uniform(0, 1, 2) * (width, height),
                self.rng.uniform(0.01, 0.15, 2) * width,
                self.rng.uniform(0, 90),
            )
            corners = cv2.boxPoints((tuple(box[0]), tuple(box[1]), box[2])).astype(np.int32)
            cv2.fillConvexPoly(self._clutter, corners, self.rng.uniform(0.02, 0.5))
        self._noise = (
            (self.optics.noise * self.rng.standard_normal((height + 200, width + 200), "f4")).round().astype("i2")
        )
        self._slant = np.add.outer(np.arange(height) * 0.7, np.arange(width)).astype("f4") / width

    def shoot(
        self, cabin_from_camera: np.ndarray, moving: Callable[[float], Sequence[Thing]], t: float = 0
    ) -> np.ndarray:
        camera_from_cabin, optics = np.linalg.inv(cabin_from_camera), self.optics
        whole = slice(None), slice(None)
        if not np.array_equal(cabin_from_camera, self._pose):
            self._pose = cabin_from_camera
            self._still = Canvas(self.lens, self._clutter.copy(), np.full(self._clutter.shape, NOTHING, "f4"))
            self._still.draw(camera_from_cabin, self.fixed)
            self._developed = self._develop(self._still.light, whole, 0)
        canvases = []
        for moment in np.linspace(-0.4, 0.4, 5) * optics.exposure if optics.exposure else [0]:
            canvases.append(Canvas(self.lens, self._still.light.copy(), self._still.depth.copy()))
            canvases[-1].draw(camera_from_cabin, moving(t + moment))
        picture, (left, top, right, bottom) = self._developed.copy(), canvases[len(canvases) // 2].box
        if left < right:
            part = slice(max(0, top - 30), bottom + 30), slice(max(0, left - 30), right + 30)
            picture[part] = self._develop(sum(canvas.light[part] for canvas in canvases) / len(canvases), part, t)  # type: ignore[arg-type]
        row, column = self.rng.integers(0, 200, 2)
        noise = self._noise[row : row + picture.shape[0], column : column + picture.shape[1]]
        return cv2.add(picture, noise, dtype=cv2.CV_8U)

    def _develop(self, light: np.ndarray, part: tuple[slice, slice], t: float) -> np.ndarray:
        """Optics blur the light before the tone curve, which is not quite the one that the tracker assumes."""
        light = light * np.float32(self.optics.brightness)
        if self.optics.glare:
            light *= 0.7 + 5 * (6 * np.sin(19 * self._slant[part] + np.float32(2.5 * t)) - 2).clip(0, 1)
        return cv2.convertScaleAbs(
            cv2.pow(cv2.GaussianBlur(light, (0, 0), self.optics.blur).clip(1e-6), 0.5), alpha=255
        )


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
        canvas = Canvas(self.lens, self._still.light.copy(), self._still.depth.copy())
        canvas.draw(np.linalg.inv(self.cabin_from_camera), moving)
        z, (noise, chance) = (
            canvas.depth,
            (rng.standard_normal(canvas.depth.shape, "f4"), rng.random(canvas.depth.shape, "f4")),
        )
        behind = cv2.dilate(np.where(z < NOTHING, z, 0), np.ones((2, 2), np.uint8))
        z = np.where((behind > z + 0.05) & (chance < 0.5), z + 2 * chance * (behind - z), z)
        z = z + noise * 0.004 * z**2
        blotches = cv2.resize(rng.random((20, 26), "f4"), self.lens.size) > 0.96
        z[(canvas.depth > 4) | (canvas.light < 0.02) | blotches | (chance > 0.99)] = 0
        grey = 255 * np.sqrt(cv2.GaussianBlur(canvas.light, (0, 0), 0.5)) + noise
        return (z * 1000).round().clip(0, 65535).astype(np.uint16), grey.clip(0, 255).astype(np.uint8)
