"""The baseline that needs no training: rigid ICP of each frame against earlier views of the same head."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from mdmcorpus.geometry.pose import CAMERA_FROM_FACING, Pose, Rotation, degrees_between, usual_rotation
from mdmcorpus.geometry.surface import Surface, smoothed
from mdmcorpus.models.head.crop import find_head

MOST_POINTS, MOST_VIEWS = 1500, 200
SPACING = 10  # degrees between views
REACH, NOISE = 0.01, 0.001  # metres
LOST, SURE, FOUND = 0.45, 0.7, 0.75  # shares of points that must fit: to go on, to add a view, and to begin again
CORE = 0.12  # metres from the head's middle; what lies further out is as likely the chest


class View(NamedTuple):
    """The head as the camera once saw it. Its x points at the camera, from the head's middle."""

    surface: Surface
    head_from_view: Pose


class Fit(NamedTuple):
    share: float
    head_from_cloud: Pose


def icp_rotations(clouds: Iterable[np.ndarray], cabin_from_camera: Rotation) -> np.ndarray:
    """(n, 4) quaternions `cabin_from_head` for a camera's n frames; NaN where the head is lost.

    It sees no label, so its zero is the driver's own usual pose.
    """
    quaternions = np.array([np.full(4, np.nan) if own is None else own.as_quat() for own in _tracked(clouds)])
    if (known := np.isfinite(quaternions[:, 0])).any():
        rotations = cabin_from_camera[known] * CAMERA_FROM_FACING * Rotation.from_quat(quaternions[known]).inv()
        quaternions[known] = (rotations * usual_rotation(rotations[:: len(rotations) // 5000 + 1]).inv()).as_quat()
    return quaternions


def _tracked(clouds: Iterable[np.ndarray]) -> Iterator[Rotation | None]:
    """From the last pose, against the view nearest to it. Once the head is lost, against every view."""
    views: list[View] = []
    turns, last = Rotation.identity(0), None
    for found in map(find_head, clouds):
        if found is None:
            yield None
            continue
        points, middle = (CAMERA_FROM_FACING.inv().apply(own) for own in found)
        points = points[np.linalg.norm(points - middle, axis=1) < CORE]
        some, centred = points[:: len(points) // MOST_POINTS + 1], Pose.from_translation(-middle)
        if last is None:
            fits = (_fit(view, some, view.head_from_view * centred) for view in views)
            share, pose = max(fits, key=lambda fit: fit.share, default=Fit(1, centred))
            share *= share > FOUND
        else:
            share, pose = _fit(views[degrees_between(turns, last.rotation).argmin()], some, last)
        if share > SURE and len(views) < MOST_VIEWS and not (degrees_between(turns, pose.rotation) < SPACING).any():
            surface = Surface(smoothed(Surface.fused(points - middle).height, 0.002, least=0.1))
            views.append(View(surface, pose * centred.inv()))
            turns = Rotation.concatenate([view.head_from_view.rotation for view in views])
        last = pose if share >= LOST else None
        yield None if last is None else last.rotation


def _fit(view: View, points: np.ndarray, head_from_cloud: Pose) -> Fit:
    fit = view.surface.register(points, view.head_from_view.inv() * head_from_cloud, REACH, NOISE)
    return Fit(fit.count / max(len(points), 1), view.head_from_view * fit.surface_from_cloud)
