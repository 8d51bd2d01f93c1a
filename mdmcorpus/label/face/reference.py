"""How one face is turned against another, allowing for the ways in which their anatomy differs."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist

from mdmcorpus.geometry.icp import CELL
from mdmcorpus.geometry.pose import Pose, Rotation, as_step, from_step
from mdmcorpus.geometry.surface import Surface, smoothed
from mdmcorpus.label.face.landmarks import Y, Z, upright_from_surface

# How two faces differ. These follow the simulator's faces, and are not measured on real ones.
PROPORTION_SD = 0.07  # of the stretch along each axis
FEATURE_SD, FEATURE_WIDTH = 0.002, 0.015  # metres: how far a feature stands out, and how wide it is
SKIN_SD = 0.0004  # metres of noise in each cell, along the surface's normal

# The rest are rules of thumb.
MOTION_SD = 1.0  # radians or metres: a prior so wide that it only keeps the equations solvable
REFITS = 3
SLOPE_SMOOTHING = 0.0015  # metres
MOST_DIFFERENCE = 0.01  # metres between the two faces, in a cell that is used
STEEPEST_SLOPE = 2  # of a cell that is used
RELIEF_SMOOTHING = 0.004  # metres
GLASSES_CELLS = (4, 4)  # the frame of glasses is too thin to cover such a square ...
GLASSES_RELIEF = 0.001  # ... and stands out by more metres than this
RIM_CELLS = 2

SYMMETRIC_MOTION = [1, 3, 5]  # the parts of a step that keep a face upright: pitch, and shifts along x and z


class _Correction(NamedTuple):
    motion: np.ndarray  # (3,) as in `SYMMETRIC_MOTION`
    stretch: np.ndarray  # (3,) along x, y and z
    pitch_sd: float  # radians


def reference_from_face(reference: Surface, face: Surface) -> tuple[Rotation, float]:
    """How a face is turned against the reference, and the expected error of that in degrees.

    Symmetry gives yaw and roll whatever the two look like. ICP gives a first pitch, in which a fuller lip or a longer
    face passes for a tilt. So the pitch is fitted again, allowing for the ways in which faces differ.
    """
    reference = _without_glasses(reference)
    face = _without_glasses(face)
    upright_from_reference = upright_from_surface(reference)
    upright_from_face = upright_from_surface(face)
    upright_reference = reference.moved(upright_from_reference)
    upright_face = face.moved(upright_from_face)

    by_icp = upright_reference.register(upright_face.points(), Pose.identity()).surface_from_cloud
    step = np.zeros(6)
    step[SYMMETRIC_MOTION] = as_step(by_icp)[SYMMETRIC_MOTION]
    stretch = np.zeros(3)
    for _ in range(REFITS):
        correction = _correction(upright_reference, upright_face.moved(from_step(step), 1 + stretch), stretch)
        step[SYMMETRIC_MOTION] += correction.motion
        stretch += correction.stretch
    rotation = upright_from_reference.rotation.inv() * from_step(step).rotation * upright_from_face.rotation
    return rotation, float(np.degrees(correction.pitch_sd))


def _without_glasses(surface: Surface) -> Surface:
    """A face without thin things that stand out from it, nor its ragged rim."""
    relief = np.nan_to_num(surface.height - smoothed(surface.height, RELIEF_SMOOTHING))
    is_glasses = ndimage.binary_dilation(ndimage.white_tophat(relief, GLASSES_CELLS) > GLASSES_RELIEF)
    is_inside = ndimage.binary_erosion(np.isfinite(surface.height), iterations=RIM_CELLS)
    return surface.cropped(is_inside & ~is_glasses)


def _correction(target: Surface, face: Surface, stretch_so_far: np.ndarray) -> _Correction:
    """The further motion and stretch that take one upright face to another, by generalised least squares (GLS).

    Over the n cells of half the face, `differences = J change + features + noise`. The features are a Gaussian process
    with a squared-exponential kernel. With C the (n, n) covariance of features and noise, and P the prior information,
    `change = (Jᵀ C⁻¹ J + P)⁻¹ (Jᵀ C⁻¹ differences - P change_so_far)`.
    """
    target_height = _mean_of_both_sides(target)
    face_height = _mean_of_both_sides(face)
    differences = target_height - face_height
    height = (target_height + face_height) / 2
    slope_y, slope_z = np.gradient(smoothed(height, SLOPE_SMOOTHING), CELL)
    used = (Y >= 0) & (np.abs(differences) < MOST_DIFFERENCE) & (np.hypot(slope_y, slope_z) < STEEPEST_SLOPE)
    x, y, z = height[used], Y[used], Z[used]
    slope_y, slope_z = slope_y[used], slope_z[used]

    # A point that moves by (dx, dy, dz) changes the height at its place by dx - slope_y dy - slope_z dz.
    jacobian = np.column_stack(
        [
            z + slope_z * x,  # pitch
            np.ones(len(x)),  # shift along x
            -slope_z,  # shift along z
            x,  # stretch along x
            -slope_y * y,  # stretch along y
            -slope_z * z,  # stretch along z
        ]
    )
    places = np.column_stack([y, z])
    features = FEATURE_SD**2 * np.exp(-cdist(places, places, "sqeuclidean") / (2 * FEATURE_WIDTH**2))
    noise = np.diag(SKIN_SD**2 * (1 + slope_y**2 + slope_z**2))
    weighted = np.linalg.solve(features + noise, jacobian)  # C⁻¹ J

    prior = np.repeat([MOTION_SD**-2, PROPORTION_SD**-2], 3)
    change_so_far = np.concatenate([np.zeros(3), stretch_so_far])
    covariance = np.linalg.inv(jacobian.T @ weighted + np.diag(prior))
    change = covariance @ (weighted.T @ differences[used] - prior * change_so_far)
    return _Correction(motion=change[:3], stretch=change[3:], pitch_sd=float(np.sqrt(covariance[0, 0])))


def _mean_of_both_sides(upright: Surface) -> np.ndarray:
    """A grid of heights that is symmetric in y. Where only one side is known, it stands for both."""
    height, mirrored = upright.height, upright.height[::-1]
    return (np.fmax(height, mirrored) + np.fmin(height, mirrored)) / 2
