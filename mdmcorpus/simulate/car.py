"""A car with its cameras, tags and cap."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mdmcorpus.geometry.lens import Lens
from mdmcorpus.geometry.pose import FORWARD_FROM_CAMERA, Pose, from_angles
from mdmcorpus.simulate.render import Mesh, Tag, Thing, grid_mesh, sphere_grid
from mdmcorpus.tags.family import tag_cells

# Places are metres in the cabin's frame.
EYES = np.array([-0.72, 0.36, 0.2])  # of the average driver
MIDDLE = np.array([-0.55, 0.05, 0.1])  # of the cabin
SKULL = np.array([-0.09, 0, 0.02])  # the cap's middle, in the head frame
DEPTH_LENS = Lens((224, 171), 208.0, 208.0, 110.8, 84.3, (0.05, -0.03))
FIRST_ANCHOR, FIRST_MARKER, FIRST_HELPER = 40, 101, 150  # tag numbers
WINDSHIELD = [
    (0.25 - 1.3 * z - 0.1 * y * y, y, z)
    for z, n in ((0.31, 4), (0.17, 5), (0.03, 4))
    for y in np.linspace(0.6, -0.6, n)
]
MARKERS = np.array([
    *WINDSHIELD, (-0.25, 0.02, 0.3), (-0.1, 0.92, -0.02), (-0.1, -0.92, -0.02), (-0.5, 0.78, 0.12), (-0.5, -0.78, 0.12),
    (-0.06, 0.38, -0.15), (-0.1, 0.0, -0.22), (-0.35, 0.02, -0.45),
])  # fmt: skip


def facing(place: Any, towards: Any, spin: float = 0) -> np.ndarray:
    """The pose at `place` whose z points at `towards`, with y down as for a camera."""
    x, y, z = np.subtract(towards, place)
    angles = np.degrees(np.arctan2(y, x)), -np.degrees(np.arctan2(z, np.hypot(x, y))), spin
    return (Pose.from_components(np.array(place, float), from_angles(angles)) * FORWARD_FROM_CAMERA).as_matrix()


def spread_directions(count: int) -> np.ndarray:
    """(count, 3) unit vectors on a spiral that advances by the golden angle, and leaves out the poles."""
    up = np.linspace(0.85, -0.85, count)
    around = np.arange(count) * np.pi * (3 - 5**0.5)
    return np.column_stack([np.sqrt(1 - up**2) * np.cos(around), np.sqrt(1 - up**2) * np.sin(around), up])


@dataclass(frozen=True)
class Car:
    """Everything that stays the same from one session to the next."""

    seed: int = 0
    size: tuple[int, int] = (960, 540)  # of the cap's camera and the road's
    fps: float = 30000 / 1001
    family: str = "tag36h11"
    fisheye: bool = False
    readout: float = 0.008
    headband: bool = False  # 17 small tags on the forehead, seen from the front, instead of the Fi-Cap
    cap_distance: float = 0.45

    @property
    def cap_camera(self) -> str:
        return "front" if self.headband else "back"

    @cached_property
    def lenses(self) -> dict[str, Lens]:
        rng = np.random.default_rng([self.seed, 1])
        lenses = {"picoflex": DEPTH_LENS}
        sizes = {self.cap_camera: self.size, "road": self.size, "face": (640, 360), "survey": (1280, 960)}
        for name, size in sizes.items():
            lens = Lens.pinhole(size, size[0] * (0.66 if name == "survey" else 0.54) * rng.uniform(0.97, 1.03))
            distortion = (0.05, 0.01, 0.0, 0.0) if self.fisheye else (rng.uniform(-0.06, 0), 0.01, 0.0003, -0.0002, 0.0)
            readout = 0 if name == "survey" else self.readout
            lenses[name] = replace(
                lens, cx=lens.cx + rng.normal(0, 3), distortion=distortion, fisheye=self.fisheye, readout=readout
            )
        return lenses

    @cached_property
    def cameras(self) -> dict[str, np.ndarray]:
        """`cabin_from_camera` in the reference stills."""
        skull = EYES + SKULL
        return {
            self.cap_camera: facing(
                skull + np.array([1 if self.headband else -1, -0.1, 0.15]) * self.cap_distance, skull
            ),
            "road": FORWARD_FROM_CAMERA.as_matrix(),
            "face": facing((-0.08, 0.42, -0.02), EYES),
            "picoflex": facing((-0.14, 0.3, 0), EYES - (0, 0, 0.03)),
        }

    @cached_property
    def cap(self) -> list[Mesh | Tag]:
        """In its own frame, which has the head's axes when it is worn straight."""
        if self.headband:
            radius, size, rows = 0.112, 0.016, [(0, 12 * (np.arange(17) - 8))]
            shell = sphere_grid(np.linspace(-np.pi, np.pi, 40), np.radians([-6, 0, 6]))
        else:
            radius, size = 0.12, 0.032
            rows = [
                (up, 180 + step * (np.arange(n) - (n - 1) / 2))
                for up, step, n in ((-8, 23, 9), (16, 24, 8), (41, 33, 5), (67, 0, 1))
            ]
            shell = sphere_grid(np.radians(np.linspace(72, 288, 24)), np.radians(np.linspace(-20, 90, 14)))
        places = np.concatenate([sphere_grid(np.radians(around), np.radians([up]))[0] for up, around in rows]) * radius
        cells, _, width = tag_cells(self.family, 0)
        size *= 1.25 * width / len(cells)  # so that the printed tags are as large in every family
        lift = np.array([0, 0, 0.035 if self.headband else 0.0])
        rng = np.random.default_rng([self.seed, 2])
        tags = [
            Tag(self.family, n, size, facing(at + lift, 2 * at + lift, 180 + rng.normal(0, 3)))
            for n, at in enumerate(places)
        ]
        return [grid_mesh(shell * (radius - 0.003) + lift, 0.03), *tags]

    def _tags(self, first: int, size: float, places: Any, viewers: Any) -> Iterator[Tag]:
        rng = np.random.default_rng([self.seed, first])
        for number, (place, viewer) in enumerate(zip(places, np.broadcast_to(viewers, np.shape(places))), first):
            yield Tag(self.family, number, size, facing(place, viewer + rng.normal(0, 0.08, 3), rng.uniform(0, 360)))

    @cached_property
    def anchors(self) -> list[Tag]:
        """A few around the rim of each camera's picture, clear of the driver."""
        if self.family != "tag36h11":  # the small families have too few tags for a cabin
            return []
        places, viewers = [], []
        for name, distance in (("road", 0.42), ("picoflex", 0.8), (self.cap_camera, 1.0), ("face", 0.85)):
            lens, pose = self.lenses[name], self.cameras[name]
            rim = np.array([(0.12, 0.2), (0.87, 0.22), (0.14, 0.7), (0.86, 0.72)])  # shares of the picture's sides
            if name == "road":
                rim[:, 1] += 0.12
            rays = lens.rays(rim * lens.size)
            directions = rays / np.linalg.norm(rays, axis=1)[:, None]
            for ray, reach in zip(directions, distance * np.array([1, 1.15, 1.1, 0.95])):
                places.append(pose[:3, :3] @ ray * reach + pose[:3, 3])
                viewers.append(0.7 * pose[:3, 3] + 0.3 * MIDDLE)
        return list(self._tags(FIRST_ANCHOR, 0.06, places, viewers))

    @cached_property
    def survey_tags(self) -> list[Tag]:
        """Those that are in the car only for the survey: over the markers, and wherever they help."""
        shell = MIDDLE + spread_directions(56) * (1.15, 1.05, 0.8)
        return [*self._tags(FIRST_MARKER, 0.04, MARKERS, MIDDLE), *self._tags(FIRST_HELPER, 0.08, shell, MIDDLE)]

    @property
    def board(self) -> Tag:
        return Tag(self.family, 29, 0.25, np.eye(4))

    @property
    def fixed(self) -> list[Thing]:
        return [Thing(self.anchors)]
