"""A driver's head and body. Each number gives another face."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mdmcorpus.geometry.pose import Pose, from_angles
from mdmcorpus.simulate.car import SKULL
from mdmcorpus.simulate.render import Mesh, grid_mesh, sphere_grid


class Bump(NamedTuple):
    """A Gaussian hill on both sides of the face, in metres."""

    y: float
    z: float
    width: float
    height: float
    rise: float


def _relief(bumps: list[Bump], y: np.ndarray, z: np.ndarray) -> np.ndarray:
    """How far the face stands out from an ellipsoid."""
    relief = np.zeros(np.shape(y))
    for bump in bumps:
        across = (np.abs(y) - bump.y) ** 2 / (2 * bump.width**2)
        up = (z - bump.z) ** 2 / (2 * bump.height**2)
        relief += bump.rise * np.exp(-across - up)
    return relief


def _spectacle_rims(eye: float) -> list[Mesh]:
    """For eyes that are `eye` metres from the middle."""
    angle, inset = np.meshgrid(np.linspace(0, 2 * np.pi, 20), [0, 0.003])
    y = (0.025 - inset) * np.cos(angle) + eye
    z = (0.018 - inset) * np.sin(angle)
    return [grid_mesh(np.stack([0.022 - 4 * y**2, side * y, z], axis=-1), 0.1) for side in (-1, 1)]


@dataclass(frozen=True)
class Driver:
    number: int
    glasses: bool = False

    def _rng(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.number, purpose])

    @cached_property
    def head(self) -> list[Mesh]:
        """In the head frame: the origin is midway between the fronts of the eyes."""
        # Each call gives the next factor: the first six are within 7% of 1, and the others within 25%.
        vary = iter(1 + self._rng(0).uniform(-1, 1, 20) * ([0.07] * 6 + [0.25] * 14)).__next__
        radii = np.array([0.095, 0.076, 0.116]) * (vary(), vary(), vary())
        eye = 0.032 * vary()  # y of the left eye
        nose = -0.036 * vary()  # z of its tip
        level = 0.008 * vary()  # of the eyes above the ellipsoid's middle
        bumps = [
            Bump(0, nose, 0.011 * vary(), 0.011, 0.016 * vary()),  # the nose's tip
            Bump(0, nose / 2, 0.008, 0.018, 0.008 * vary()),  # its bridge
            Bump(eye, 0, 0.016, 0.01 * vary(), -0.008 * vary()),  # eye sockets
            Bump(eye, 0.021, 0.024, 0.007, 0.004 * vary()),  # brows
            Bump(0.046, -0.03, 0.018, 0.016, 0.006 * vary()),  # cheeks
            Bump(0, nose - 0.032, 0.02, 0.008, 0.008 * vary()),  # lips
            Bump(0, nose - 0.062, 0.022, 0.013, 0.018 * vary()),  # chin
        ]

        even = np.linspace(-1, 1, 91)
        unit = sphere_grid(np.pi * (0.35 * even + 0.65 * even**5), np.pi / 2 * (0.7 * even + 0.3 * even**3))
        x, y, z = np.moveaxis(unit * radii - (0, 0, level), -1, 0)
        ellipsoid_at_eye = radii[0] * np.sqrt(1 - (eye / radii[1]) ** 2 - (level / radii[2]) ** 2)
        front_of_eye = ellipsoid_at_eye + _relief(bumps, np.array(eye), np.array(0))
        x = x + _relief(bumps, y, z) * (x / 0.03).clip(0, 1) - front_of_eye

        is_hair = (z > 0.07) | (x < -0.09)
        is_eye = np.hypot((np.abs(y) - eye) / 1.4, z) < 0.006
        shades = np.where(is_hair, 0.06, 0.3 + 0.15 * unit[..., 0]) * np.where(is_eye, 0.3, 1)
        rims = []
        if self.glasses:
            shades[np.hypot(np.abs(y) - eye - 0.008, z - 0.006) < 0.005] = 0  # a reflection gives no depth
            rims = _spectacle_rims(eye)
        return [grid_mesh(np.stack([x, y, z], axis=-1), shades), *rims]

    @cached_property
    def seat(self) -> np.ndarray:
        """How far the eyes are from those of the average driver."""
        return self._rng(1).uniform(-1, 1, 3) * (0.04, 0.015, 0.025)

    @cached_property
    def posture(self) -> np.ndarray:
        """Yaw, pitch and roll when looking at the road. Driver 0 sits straight."""
        return self._rng(2).uniform(-4, 4, 3) if self.number > 0 else np.zeros(3)

    @cached_property
    def head_from_cap(self) -> Pose:
        rng = self._rng(3)
        return Pose.from_components(SKULL + rng.uniform(-0.005, 0.005, 3), from_angles(rng.uniform(-7, 7, 3)))
