"""Finding a known face in single depth frames, by point-to-plane ICP (iterative closest point)."""

from typing import NamedTuple

import numpy as np

from mdmcorpus.geometry.icp import Registration
from mdmcorpus.geometry.pose import Pose, stack
from mdmcorpus.geometry.surface import Surface
from mdmcorpus.label.face.clouds import HeadClouds
from mdmcorpus.progress import progress

# All values here are rules of thumb.
# A frame is tried again if it fits worse than the last that fitted, by either of these factors.
RETRY_COUNT, RETRY_RMS = 0.8, 1.3
RETRY_REACH = 0.03  # metres from the surface, within which points count at first
LEAST_RMS = 1e-4  # metres; no fit counts as closer than this
# A frame fits if more points do than either of these.
ENOUGH_POINTS = 200
ENOUGH_SHARE = 0.08  # of the surface's cells
# A fit is kept if it comes within these factors of the better quartile of all fits.
KEPT_COUNT, KEPT_RMS = 0.5, 1.5
RMS_MARGIN = 2e-4  # metres that are allowed on top, for depth with hardly any noise


class FacePoses(NamedTuple):
    """The face's pose in n depth frames."""

    frames: np.ndarray  # (n,) ascending
    cabin_from_face: Pose
    information: np.ndarray  # (n, 6, 6) inverse covariance of a step in the face's frame

    def select(self, rows: np.ndarray) -> "FacePoses":
        return FacePoses(self.frames[rows], self.cabin_from_face[rows], self.information[rows])


def register_frames(
    surface: Surface, clouds: HeadClouds, frames: np.ndarray, cabin_from_cap: Pose, cap_from_face: Pose
) -> FacePoses:
    """Those of (n,) frames in which the face is found, given the cap's n poses and its n expected placements.

    ICP starts from the expected pose. Where that fits badly, as after a slip that is not yet known, it also starts
    from the cap's placement in the last frame that fitted.
    """
    expected = cabin_from_cap * cap_from_face
    enough_points = min(ENOUGH_POINTS, ENOUGH_SHARE * np.isfinite(surface.height).sum())
    fits: dict[int, Registration] = {}
    last_fit, last_cap = None, Pose.identity()
    for row, frame in enumerate(progress(frames, "Fitting the face", len(frames))):
        cap = cabin_from_cap[row]
        points = clouds.points(frame, cap)
        fit = surface.register(points, expected[row].inv())
        if last_fit is not None and _is_much_worse(fit, last_fit):
            face_from_cap = last_fit.surface_from_cloud * last_cap
            retried = surface.register(points, face_from_cap * cap.inv(), reach=RETRY_REACH)
            fit = max(fit, retried, key=_quality)
        if fit.count > enough_points:
            fits[frame] = fit
            last_fit, last_cap = fit, cap

    fits = _without_poor_fits(fits)
    return FacePoses(
        frames=np.array(list(fits), int),
        cabin_from_face=stack(fit.surface_from_cloud for fit in fits.values()).inv(),
        information=np.array([fit.information for fit in fits.values()]),
    )


def _is_much_worse(fit: Registration, other: Registration) -> bool:
    return fit.count < RETRY_COUNT * other.count or fit.rms > RETRY_RMS * other.rms


def _quality(fit: Registration) -> float:
    return fit.count / max(fit.rms, LEAST_RMS)


def _without_poor_fits(fits: dict[int, Registration]) -> dict[int, Registration]:
    if not fits:
        return fits
    least_count = KEPT_COUNT * np.percentile([fit.count for fit in fits.values()], 75)
    most_rms = KEPT_RMS * np.percentile([fit.rms for fit in fits.values()], 25) + RMS_MARGIN
    return {frame: fit for frame, fit in fits.items() if fit.count > least_count and fit.rms < most_rms}
