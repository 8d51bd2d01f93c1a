"""The baseline that needs no training: rigid ICP of each frame against the driver's own face."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from mdmcorpus.geometry.pose import Pose, Rotation, degrees_between, from_angles, usual_rotation
from mdmcorpus.geometry.surface import Registration, Surface, smoothed
from mdmcorpus.models.head.crop import find_head

Head = tuple[np.ndarray, np.ndarray]  # its points and its middle, along the cabin's axes
SAMPLES, MOST_POINTS = 80, 1500
ALIKE = 25  # degrees from the first face, within which a frame adds to it
SURE, LOST = 0.5, 0.15  # shares of a head's points that fit the face
RESTARTS = from_angles([(yaw, pitch, 0) for yaw in (0, -35, 35, -65, 65) for pitch in (-10, 20)])


def icp_rotations(cloud: Callable[[int], np.ndarray], cabin_from_camera: Rotation, frames: Iterable[int]) -> np.ndarray:
    """(n, 4) quaternions `cabin_from_head` for a camera's n frames; NaN where the face is lost.

    It sees no label, so its zero is the driver's own usual pose.
    """

    def head(frame: int) -> Head | None:
        if (found := find_head(cloud(frame))) is None:
            return None
        points, middle = found
        return cabin_from_camera[frame].apply(points[:: len(points) // MOST_POINTS + 1]), cabin_from_camera[
            frame
        ].apply(middle)

    count = len(cabin_from_camera)
    quaternions = np.full((count, 4), np.nan)
    if samples := [own for frame in range(0, count, count // SAMPLES + 1) if (own := head(frame))]:
        for frame, fit in enumerate(_tracked(_face(samples), map(head, frames))):
            if fit:
                quaternions[frame] = fit.surface_from_cloud.rotation.inv().as_quat()
    if (known := np.isfinite(quaternions[:, 0])).any():
        rotations = Rotation.from_quat(quaternions[known])
        quaternions[known] = (rotations * usual_rotation(rotations[:: len(rotations) // 5000 + 1]).inv()).as_quat()
    return quaternions


def _surface(points: np.ndarray) -> Surface:
    return Surface(smoothed(Surface.fused(points[points[:, 0] > 0]).height, 0.002))


def _face(samples: list[Head]) -> Surface:
    """From the frame that the most others fit, which shows a usual pose; then from those others too."""
    best: list[np.ndarray] = []
    for points, middle in samples[::4]:
        face, parts = _surface(points - middle), [points - middle]
        for other, centre in samples:
            fit = face.register(other, Pose.from_translation(-centre))
            if (
                fit.count > SURE * len(other)
                and degrees_between(fit.surface_from_cloud.rotation, Rotation.identity()) < ALIKE
            ):
                parts.append(fit.surface_from_cloud.apply(other))
        best = max(best, parts, key=len)
    return _surface(np.concatenate(best))


def _tracked(face: Surface, heads: Iterable[Head | None]) -> Iterator[Registration | None]:
    """From the last frame's pose; and where that fits poorly, from poses all round."""

    def quality(fit: Registration) -> float:
        return fit.count / max(fit.rms, 1e-3) ** 0.5

    last: Registration | None = None
    for frame, head in enumerate(heads):
        if head is None:
            yield None
            continue
        points, middle = head
        fits = [face.register(points, last.surface_from_cloud)] if last else []
        if not fits or (fits[0].count < SURE * len(points) and frame % 3 == 0):
            starts = Pose.from_rotation(RESTARTS.inv()) * Pose.from_translation(-middle)
            fits += [face.register(points, start) for start in starts]
        fit = max(fits, key=quality)
        yield (last := fit if fit.count > LOST * len(points) else None)
