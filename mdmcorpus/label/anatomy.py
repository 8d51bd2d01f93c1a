"""Landmarks on a face surface whose x points roughly out of the face, and z roughly up."""

import numpy as np
from scipy.optimize import minimize

from mdmcorpus.geometry.pose import Pose, Rotation
from mdmcorpus.geometry.surface import AXIS, Surface, smoothed

Y, Z = np.meshgrid(AXIS, AXIS, indexing="ij")
EYES_FROM_NOSE = np.array([-0.03, 0, 0.038])  # for an average adult
HALF_EYE_DISTANCE = 0.032
SEEN_EYE_SD, ASSUMED_EYE_SD = 0.005, 0.01


def nose_tip(surface: Surface) -> np.ndarray | None:
    """The point that stands out most from its surroundings, near the front of the head."""
    height = smoothed(surface.height, 0.003)
    sides = np.fmax(np.roll(height, 13, axis=0), np.roll(height, -13, axis=0))
    surrounded = np.isfinite(np.roll(height, 13, axis=0) + np.roll(height, -13, axis=0) + np.roll(height, -25, axis=1))
    prominence = np.where(surrounded, height - np.fmax(sides, np.roll(height, -15, axis=1)), np.nan)
    prominence[~(np.abs(height) < 0.07) | (np.abs(Y) > 0.06) | ~(prominence < 0.04)] = np.nan
    if not (prominence > 0.006).any():
        return None
    cell = np.unravel_index(np.nanargmax(prominence), height.shape)
    near = np.hypot(Y - Y[cell], Z - Z[cell]) < 0.01
    cell = np.unravel_index(np.nanargmax(np.where(near, height, np.nan)), height.shape)
    return np.array([height[cell], Y[cell], Z[cell]])


def face_only(surface: Surface) -> Surface:
    """Brow to upper lip, with the origin near the eyes. The jaw moves in speech, and hair moves with the cap."""
    return surface.cropped(((Y / 0.068) ** 4 + ((Z + 0.005) / 0.062) ** 4 < 1) & (np.abs(surface.height) < 0.07))


def upright_from_surface(surface: Surface) -> Pose:
    """The smallest motion that puts the face's plane of symmetry at y = 0."""
    mirror = np.diag([1.0, -1, 1, 1])
    fit = surface.register(surface.points() @ mirror[:3, :3], Pose.identity(), reach=0.03)
    reflection = fit.surface_from_cloud.as_matrix() @ mirror
    normal = np.linalg.eigh(reflection[:3, :3] + reflection[:3, :3].T)[1][:, 0]
    normal *= np.sign(normal[1])
    return Pose.from_components([0, -normal @ reflection[:3, 3] / 2, 0], Rotation.align_vectors([0, 1, 0], normal)[0])


def eye_point(surface: Surface) -> tuple[np.ndarray, float]:
    """The point between the fronts of the eyes, and its expected error. The eyes lie in the hollow between brow
    and cheek. Where dark glasses hide that, an average face's distance from the nose stands in."""
    upright_from_face = upright_from_surface(surface)
    upright = Surface.fused(upright_from_face.apply(surface.points()), least=1)
    nose = nose_tip(upright)
    assumed = np.zeros(3) if nose is None else nose * (1, 0, 1) + EYES_FROM_NOSE
    height = smoothed(upright.height, 0.002)
    hollows = (height - smoothed(upright.height, 0.01))[np.abs(np.abs(AXIS) - 0.028) <= 0.01]
    known = np.isfinite(hollows)
    profile = np.where(known.mean(0) > 0.6, np.nansum(hollows, 0) / known.sum(0).clip(1), np.nan)
    near = np.flatnonzero(np.abs(AXIS - assumed[2]) <= 0.016)
    if np.isfinite(profile[near]).all() and 0 < (lowest := profile[near].argmin()) < len(near) - 1:
        before, at, after = profile[near[lowest - 1 : lowest + 2]]
        z = AXIS[near[lowest]] + (AXIS[1] - AXIS[0]) * (before - after) / (2 * (before - 2 * at + after))
        eyes = height[np.hypot(np.abs(Y) - HALF_EYE_DISTANCE, Z - z) < 0.005]
        if np.isfinite(eyes).mean() > 0.5 and abs(np.nanmedian(eyes) - assumed[0]) < 0.018:
            return upright_from_face.inv().apply([np.nanmedian(eyes), 0, z]), SEEN_EYE_SD
    return upright_from_face.inv().apply(assumed), ASSUMED_EYE_SD


def reference_from_face(reference: Surface, face: Surface) -> tuple[Rotation, float]:
    """How a face is turned against the reference, and the RMS distance that is left between them.

    Symmetry gives yaw and roll whatever the two look like. Pitch is that of the best ICP fit, with the face
    stretched to the reference's proportions so that a longer face does not pass for a tilted one.
    """
    uprights = [upright_from_surface(surface) for surface in (reference, face)]
    target = Surface.fused(uprights[0].apply(reference.points()), least=1)
    target, points = Surface(smoothed(target.height, 0.001)), uprights[1].apply(face.points())

    def misfit(stretch: np.ndarray) -> float:
        fit = target.register(points * np.exp(stretch), Pose.identity())
        return fit.rms**2 * (1 + stretch @ stretch / 0.3**2)

    simplex = np.vstack([np.zeros(3), 0.05 * np.eye(3)])
    stretch = minimize(misfit, simplex[0], method="Nelder-Mead", options={"initial_simplex": simplex, "xatol": 2e-3}).x
    fit = target.register(points * np.exp(stretch), Pose.identity())
    pitch = Rotation.from_rotvec(fit.surface_from_cloud.rotation.as_rotvec() * (0, 1, 0))
    return uprights[0].rotation.inv() * pitch * uprights[1].rotation, fit.rms
