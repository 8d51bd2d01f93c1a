"""The baseline that needs no training: rigid ICP of each frame against earlier views of the same head."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from mdmcorpus.geometry.pose import CAMERA_FROM_FACING, Pose, Rotation, degrees_between, usual_rotation
from mdmcorpus.geometry.surface import Surface, smoothed
from mdmcorpus.models.head.crop import find_head

# These settings are our choices, not the corpus paper's.
MOST_POINTS = 1500  # of a frame, that are registered
MOST_VIEWS = 200
SPACING = 10  # degrees between views
CORE = 0.12  # metres from the head's middle; what lies further out is as likely the chest
REACH = 0.01  # metres from a view's surface within which points count at first
NOISE = 0.001  # metres, of a point's depth
SMOOTHING = 0.002  # metres: the standard deviation of the blur on a view's surface
LEAST_KNOWN = 0.1  # the share of the cells around that a cell of that surface needs to be known
ZERO_FRAMES = 5000  # from which the usual pose is found
# The shares of a frame's points that must fit a view.
FIT_TO_GO_ON = 0.45
FIT_TO_ADD_VIEW = 0.7
FIT_TO_RESUME = 0.75  # once the head is lost


class View(NamedTuple):
    """The head as the camera once saw it. Its x points at the camera, from the head's middle."""

    surface: Surface
    head_from_view: Pose


class Fit(NamedTuple):
    share: float  # of the points that lie on the view's surface
    head_from_cloud: Pose


def icp_rotations(clouds: Iterable[np.ndarray], cabin_from_camera: Rotation) -> np.ndarray:
    """(n, 4) quaternions `cabin_from_head` for a camera's n frames; NaN where the head is lost.

    It sees no label, so its zero is the driver's own usual pose.
    """
    quaternions = np.array([np.full(4, np.nan) if found is None else found.as_quat() for found in _tracked(clouds)])
    known = np.isfinite(quaternions[:, 0])
    if known.any():
        cloud_from_head = Rotation.from_quat(quaternions[known]).inv()
        cabin_from_head = cabin_from_camera[known] * CAMERA_FROM_FACING * cloud_from_head
        usual = usual_rotation(cabin_from_head[:: len(cabin_from_head) // ZERO_FRAMES + 1])
        quaternions[known] = (cabin_from_head * usual.inv()).as_quat()
    return quaternions


def _tracked(clouds: Iterable[np.ndarray]) -> Iterator[Rotation | None]:
    """Each frame's `head_from_cloud`, where the head's axes are those of its first view.

    A frame is registered from the last pose, to the view nearest to that. Once the head is lost, every view is tried.
    """
    views: list[View] = []
    view_rotations = Rotation.identity(0)
    last_pose = None
    for found in map(find_head, clouds):
        if found is None:
            yield None
            continue
        points, middle = map(CAMERA_FROM_FACING.inv().apply, found)
        points = points[np.linalg.norm(points - middle, axis=1) < CORE]
        sample = points[:: len(points) // MOST_POINTS + 1]
        centred_from_cloud = Pose.from_translation(-middle)
        if last_pose is None:
            fits = (_fit(view, sample, view.head_from_view * centred_from_cloud) for view in views)
            share, pose = max(fits, key=lambda fit: fit.share, default=Fit(1, centred_from_cloud))
            is_tracked = share > FIT_TO_RESUME
        else:
            nearest = views[degrees_between(view_rotations, last_pose.rotation).argmin()]
            share, pose = _fit(nearest, sample, last_pose)
            is_tracked = share >= FIT_TO_GO_ON
        if not is_tracked:
            last_pose = None
            yield None
            continue
        may_add_view = share > FIT_TO_ADD_VIEW and len(views) < MOST_VIEWS
        if may_add_view and not (degrees_between(view_rotations, pose.rotation) < SPACING).any():
            surface = Surface(smoothed(Surface.fused(points - middle).height, SMOOTHING, least=LEAST_KNOWN))
            views.append(View(surface, pose * centred_from_cloud.inv()))
            view_rotations = Rotation.concatenate([view.head_from_view.rotation for view in views])
        last_pose = pose
        yield pose.rotation


def _fit(view: View, points: np.ndarray, head_from_cloud: Pose) -> Fit:
    fit = view.surface.register(points, view.head_from_view.inv() * head_from_cloud, REACH, NOISE)
    return Fit(fit.count / max(len(points), 1), view.head_from_view * fit.surface_from_cloud)
