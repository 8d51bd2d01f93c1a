"""A small renderer: shaded meshes and exactly anti-aliased tags, through a real lens with a rolling shutter."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from mdmcorpus.geometry.jit import compiled
from mdmcorpus.geometry.lens import Lens
from mdmcorpus.geometry.matrices import moved
from mdmcorpus.geometry.squares import CORNERS
from mdmcorpus.tags.family import BLACK, tag_cells

INK, PAPER = 0.04, 0.75  # linear light
MOMENT = 1e-4  # seconds over which rates of change are taken


class Mesh(NamedTuple):
    vertices: np.ndarray
    triangles: np.ndarray
    shades: np.ndarray  # of the vertices


class Tag(NamedTuple):
    family: str
    number: int
    size: float
    body_from_tag: np.ndarray


class Thing(NamedTuple):
    """Parts that move as one. `motion` is how fast the 4 x 4 pose changes, per second."""

    parts: Iterable[Mesh | Tag]
    world_from_body: np.ndarray = np.eye(4)
    motion: np.ndarray = np.zeros((4, 4))


def grid_mesh(vertices: np.ndarray, shades: np.ndarray | float) -> Mesh:
    index = np.arange(vertices[..., 0].size).reshape(vertices.shape[:2])
    a, b, c, d = index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, 1:]
    triangles = np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3)
    return Mesh(vertices.reshape(-1, 3), triangles, np.broadcast_to(shades, index.shape).ravel().astype(float))


def sphere_grid(longitudes: np.ndarray, latitudes: np.ndarray) -> np.ndarray:
    around, up = np.meshgrid(longitudes, latitudes)
    return np.stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)], axis=-1)


def ellipsoid(centre: Iterable[float], radii: Iterable[float], shade: float) -> Mesh:
    unit = sphere_grid(np.linspace(-np.pi, np.pi, 25), np.linspace(-np.pi / 2, np.pi / 2, 15))
    return grid_mesh(unit * tuple(radii) + tuple(centre), shade * (0.8 + 0.2 * unit[..., 2]))


def panel(corner: Iterable[float], across: Iterable[float], up: Iterable[float], shade: float) -> Mesh:
    a, b = np.meshgrid(*[np.linspace(0, 1, 7)] * 2)
    return grid_mesh(np.array(corner) + a[..., None] * tuple(across) + b[..., None] * tuple(up), shade)


@dataclass
class Canvas:
    """Linear light and depth, and the box that has been drawn in."""

    lens: Lens
    light: np.ndarray
    depth: np.ndarray
    box: tuple[int, int, int, int] = (10**6, 10**6, 0, 0)  # left, top, right and bottom; empty at first

    def copy(self) -> "Canvas":
        """With an empty box."""
        return Canvas(self.lens, self.light.copy(), self.depth.copy())

    def draw(self, camera_from_world: np.ndarray, things: Iterable[Thing]) -> None:
        tags = []
        for thing in things:
            pose, motion = camera_from_world @ thing.world_from_body, camera_from_world @ thing.motion
            for part in thing.parts:
                if isinstance(part, Tag):
                    tags.append((part, pose @ part.body_from_tag, motion @ part.body_from_tag))
                else:
                    pixels, z = self._project(part.vertices, pose, motion)
                    _draw_triangles(self.light, self.depth, pixels, z, part.triangles, part.shades)
                    self._touch(pixels)
        for tag, pose, motion in sorted(tags, key=lambda entry: -entry[1][2, 3]):
            self._draw_tag(tag, pose, motion)

    def _project(self, points: np.ndarray, pose: np.ndarray, motion: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        still = moved(pose, points)
        still[(still[:, 2] < 0.02) | ((still[:, :2] ** 2).sum(1) > 1.5 * self.lens.reach * still[:, 2] ** 2)] = np.nan
        pixels = self.lens.project(still)
        if self.lens.readout and motion.any():
            still = still + self.lens.delay(pixels)[:, None] * moved(motion, points)
            pixels = self.lens.project(still)
        return pixels, still[:, 2].copy()

    def _touch(self, pixels: np.ndarray) -> tuple[int, int, int, int]:
        """Widen the box to hold (n, 2) pixels. Gives their own box."""
        known = pixels[np.isfinite(pixels[:, 0])]
        if not len(known):
            return 0, 0, 0, 0
        bounds = np.clip([known.min(0) - 3, known.max(0) + 4], 0, self.lens.size)
        (left, top), (right, bottom) = bounds.astype(int).tolist()
        if left < right and top < bottom:
            self.box = min(left, self.box[0]), min(top, self.box[1]), max(right, self.box[2]), max(bottom, self.box[3])
        return left, top, right, bottom

    def _draw_tag(self, tag: Tag, pose: np.ndarray, motion: np.ndarray) -> None:
        if pose[:3, 2] @ pose[:3, 3] >= 0:
            return
        sums, width = _summed_cells(tag.family, tag.number)
        cell, side = tag.size / width, len(sums) - 1
        box = self._touch(self._project(CORNERS * cell * side * 1.05, pose, motion)[0])
        tag_from_cells = np.array([[cell, 0, -cell * side / 2], [0, -cell, cell * side / 2], [0, 0, 0], [0, 0, 1]])
        now, soon = (np.linalg.inv(((pose + seconds * motion) @ tag_from_cells)[:3]) for seconds in (0, MOMENT))
        delays = self.lens.delay(np.column_stack([np.zeros(self.lens.size[1]), np.arange(self.lens.size[1])]))
        _draw_cells(self.light, self.depth, self.lens.pixel_rays, now, (soon - now) / MOMENT, delays, sums, box)


@cache
def _summed_cells(family: str, number: int) -> tuple[np.ndarray, int]:
    """A tag's summed-area table of light, and the cells across its black square."""
    cells, _, width = tag_cells(family, number)
    return np.pad(np.where(cells == BLACK, INK, PAPER).cumsum(0).cumsum(1), ((1, 0), (1, 0))), width


@compiled
def _draw_triangles(
    light: np.ndarray, depth: np.ndarray, pixels: np.ndarray, z: np.ndarray, triangles: np.ndarray, shades: np.ndarray
) -> None:
    for row in range(len(triangles)):
        a, b, c = triangles[row, 0], triangles[row, 1], triangles[row, 2]
        au, av, bu, bv, cu, cv = pixels[a, 0], pixels[a, 1], pixels[b, 0], pixels[b, 1], pixels[c, 0], pixels[c, 1]
        area = (bu - au) * (cv - av) - (cu - au) * (bv - av)
        if abs(area) > 1e-9:
            for v in range(max(0, int(min(av, bv, cv))), min(light.shape[0], int(max(av, bv, cv)) + 1)):
                for u in range(max(0, int(min(au, bu, cu))), min(light.shape[1], int(max(au, bu, cu)) + 1)):
                    second = ((u - au) * (cv - av) - (cu - au) * (v - av)) / area
                    third = ((bu - au) * (v - av) - (u - au) * (bv - av)) / area
                    first = 1 - second - third
                    if min(first, second, third) >= 0:
                        distance = 1 / (first / z[a] + second / z[b] + third / z[c])
                        if distance < depth[v, u]:
                            depth[v, u] = distance
                            light[v, u] = first * shades[a] + second * shades[b] + third * shades[c]


@compiled
def _on_tag(
    rays: np.ndarray, v: int, u: int, now: np.ndarray, change: np.ndarray, delay: float
) -> tuple[float, float, float]:
    """Where a pixel's ray meets a tag, in cells, and its depth. The (3, 3) homography is `now + delay * change`."""
    x, y = rays[v, u, 0], rays[v, u, 1]
    a = now[0, 0] * x + now[0, 1] * y + now[0, 2] + delay * (change[0, 0] * x + change[0, 1] * y + change[0, 2])
    b = now[1, 0] * x + now[1, 1] * y + now[1, 2] + delay * (change[1, 0] * x + change[1, 1] * y + change[1, 2])
    c = now[2, 0] * x + now[2, 1] * y + now[2, 2] + delay * (change[2, 0] * x + change[2, 1] * y + change[2, 2])
    return a / c, b / c, 1 / c


@compiled
def _sum_to(sums: np.ndarray, x: float, y: float) -> float:
    """The summed light of the cells from the tag's corner to a point, interpolated."""
    i, j = min(int(y), len(sums) - 2), min(int(x), len(sums) - 2)
    top = sums[i, j] + (x - j) * (sums[i, j + 1] - sums[i, j])
    return top + (y - i) * (sums[i + 1, j] + (x - j) * (sums[i + 1, j + 1] - sums[i + 1, j]) - top)


@compiled
def _draw_cells(
    light: np.ndarray, depth: np.ndarray, rays: np.ndarray, now: np.ndarray, change: np.ndarray, delays: np.ndarray,
    sums: np.ndarray, box: tuple[int, int, int, int],
) -> None:  # fmt: skip
    """Each pixel gets the mean of the cells in its footprint."""
    side = len(sums) - 1.0
    for v in range(box[1], min(box[3], light.shape[0] - 1)):
        for u in range(box[0], min(box[2], light.shape[1] - 1)):
            x, y, z = _on_tag(rays, v, u, now, change, delays[v])
            if 0 < z < depth[v, u] + 0.002 and -2 < x < side + 2 and -2 < y < side + 2:
                xr, yr, _ = _on_tag(rays, v, u + 1, now, change, delays[v])
                xd, yd, _ = _on_tag(rays, v + 1, u, now, change, delays[v])
                wide, tall = np.hypot(xr - x, xd - x) / 2, np.hypot(yr - y, yd - y) / 2
                x0, x1, y0, y1 = max(x - wide, 0.0), min(x + wide, side), max(y - tall, 0.0), min(y + tall, side)
                if x0 < x1 and y0 < y1:
                    covered = (x1 - x0) * (y1 - y0) / (4 * wide * tall)
                    total = (
                        _sum_to(sums, x1, y1) - _sum_to(sums, x0, y1) - _sum_to(sums, x1, y0) + _sum_to(sums, x0, y0)
                    )
                    light[v, u] = light[v, u] * (1 - covered) + total / (4 * wide * tall)
                    if covered > 0.5:
                        depth[v, u] = z
