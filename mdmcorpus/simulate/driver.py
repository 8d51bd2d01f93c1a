"""A driver's head and body. Each number gives another face."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mdmcorpus.geometry.pose import Pose, from_angles
from mdmcorpus.simulate.car import SKULL
from mdmcorpus.simulate.render import Mesh, grid_mesh, sphere_grid


@dataclass(frozen=True)
class Driver:
    number: int
    glasses: bool = False

    def _rng(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.number, purpose])

    @cached_property
    def head(self) -> list[Mesh]:
        """In the head frame: the origin is midway between the fronts of the eyes."""
        vary = iter(1 + self._rng(0).uniform(-1, 1, 20) * ([0.07] * 6 + [0.25] * 14)).__next__
        radii, eye, nose, level = (
            np.array([0.095, 0.076, 0.116]) * (vary(), vary(), vary()),
            0.032 * vary(),
            -0.036 * vary(),
            0.008 * vary(),
        )
        bumps = [  # y, z, width, height, how far it stands out
            (0, nose, 0.011 * vary(), 0.011, 0.016 * vary()),
            (0, nose / 2, 0.008, 0.018, 0.008 * vary()),
            (eye, 0, 0.016, 0.01 * vary(), -0.008 * vary()),
            (eye, 0.021, 0.024, 0.007, 0.004 * vary()),
            (0.046, -0.03, 0.018, 0.016, 0.006 * vary()),
            (0, nose - 0.032, 0.02, 0.008, 0.008 * vary()),
            (0, nose - 0.062, 0.022, 0.013, 0.018 * vary()),
        ]

        def relief(y: np.ndarray, z: np.ndarray) -> np.ndarray:
            return sum(
                out * np.exp(-((np.abs(y) - y0) ** 2) / (2 * wide**2) - (z - z0) ** 2 / (2 * tall**2))
                for y0, z0, wide, tall, out in bumps
            )  # type: ignore[return-value]

        even = np.linspace(-1, 1, 91)
        unit = sphere_grid(np.pi * (0.35 * even + 0.65 * even**5), np.pi / 2 * (0.7 * even + 0.3 * even**3))
        x, y, z = np.moveaxis(unit * radii - (0, 0, level), -1, 0)
        front = radii[0] * np.sqrt(1 - (eye / radii[1]) ** 2 - (level / radii[2]) ** 2) + relief(
            np.array(eye), np.array(0)
        )
        x = x + relief(y, z) * (x / 0.03).clip(0, 1) - front
        from_eye = np.hypot((np.abs(y) - eye) / 1.4, z)
        shades = np.where((z > 0.07) | (x < -0.09), 0.06, 0.3 + 0.15 * unit[..., 0]) * np.where(
            from_eye < 0.006, 0.3, 1
        )
        if not self.glasses:
            return [grid_mesh(np.stack([x, y, z], axis=-1), shades)]
        shades[np.hypot(np.abs(y) - eye - 0.008, z - 0.006) < 0.005] = 0  # a reflection gives no depth
        angle, inset = np.meshgrid(np.linspace(0, 2 * np.pi, 20), [0, 0.003])
        rim = (0.025 - inset) * np.cos(angle) + eye, (0.018 - inset) * np.sin(angle)
        rims = [grid_mesh(np.stack([0.022 - 4 * rim[0] ** 2, side * rim[0], rim[1]], axis=-1), 0.1) for side in (-1, 1)]
        return [grid_mesh(np.stack([x, y, z], axis=-1), shades), *rims]

    @cached_property
    def seat(self) -> np.ndarray:
        """How far the eyes are from those of the average driver."""
        return self._rng(1).uniform(-1, 1, 3) * (0.04, 0.015, 0.025)

    @cached_property
    def posture(self) -> np.ndarray:
        """Yaw, pitch and roll when looking at the road. Driver 0 sits straight."""
        return self._rng(2).uniform(-4, 4, 3) * (self.number > 0)

    @cached_property
    def head_from_cap(self) -> Pose:
        rng = self._rng(3)
        return Pose.from_components(SKULL + rng.uniform(-0.005, 0.005, 3), from_angles(rng.uniform(-7, 7, 3)))
