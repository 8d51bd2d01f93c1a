"""Where a bundle puts the corners of its sightings, and how that changes with its unknowns.

A pose changes by a step of six numbers: the rotation vector of a turn about the origin of its source frame, then a
shift, both along the axes of its target frame. A turn `w` moves a point at the arm `a` from that origin by
`cross(w, a)`. So if `g` is a pixel coordinate's derivative by the point, its derivative by `w` is `cross(a, g)`.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdmcorpus.geometry.bundle.model import COORDINATES, Bundle, Sightings
from mdmcorpus.geometry.lens import Lens
from mdmcorpus.geometry.pose import Rotation
from mdmcorpus.geometry.squares import corners_of

POSE_UNKNOWNS = 6
TURN, SHIFT = slice(0, 3), slice(3, 6)  # of a pose's step or velocity
LENS_UNKNOWNS = 5  # the focal length, cx, cy, k1 and k2
LENS_DIFFERENCES = np.array([1e-2, 1e-2, 1e-2, 1e-5, 1e-5])  # the steps of their numerical derivatives
SIGHTING_UNKNOWNS = 2 * POSE_UNKNOWNS + LENS_UNKNOWNS

# All of these are rules of thumb.
NEAREST_DEPTH = 1e-3  # metres; a corner behind its camera is projected from here
NEIGHBOUR_SECONDS = 0.1  # frames further apart say nothing about velocity
OUTLIER_MEDIANS = 8  # a sighting this many times further off than the median one is rejected,
ALWAYS_INLIER = 0.5  # unless it is within this many pixels RMS


class Linearised(NamedTuple):
    residuals: np.ndarray  # (n, 8) pixels: where the corners should be, less where they were seen
    jacobians: np.ndarray  # (n, 8, SIGHTING_UNKNOWNS): by the view's step, the tag's step and the unknown lens


class SightingErrors(NamedTuple):
    pixels: np.ndarray  # RMS over the four corners; NaN for a sighting that is not placed
    inliers: np.ndarray  # a mask


def view_velocities(bundle: Bundle) -> np.ndarray:
    """(views, 6) steps a second of `view_from_world`, from the frames next to each view. 0 for a photo."""
    placed = bundle.placed_views
    seconds = np.diff(bundle.times)
    pairs = np.flatnonzero(placed[:-1] & placed[1:] & (np.abs(seconds) < NEIGHBOUR_SECONDS))
    total = np.zeros((bundle.view_count, POSE_UNKNOWNS))
    count = np.zeros((bundle.view_count, 1))
    if len(pairs):
        first, second = bundle.view_from_world[pairs], bundle.view_from_world[pairs + 1]
        turns = Rotation.from_matrix(second[:, :3, :3] @ first[:, :3, :3].mT).as_rotvec()
        velocities = np.hstack([turns, second[:, :3, 3] - first[:, :3, 3]]) / seconds[pairs, None]
        for views in (pairs, pairs + 1):
            total[views] += velocities
            count[views] += 1
    return total / np.maximum(count, 1)


def linearise(bundle: Bundle, sightings: Sightings, velocities: np.ndarray) -> Linearised:
    """Of n placed sightings. Each corner is moved on by `view_velocities` to the time when its row was exposed."""
    view_from_world = bundle.view_from_world[sightings.view]
    world_from_tag = bundle.world_from_tag[sightings.tag]
    world_corners = corners_of(world_from_tag, bundle.sizes[sightings.tag])  # (n, 4, 3), as are the next four
    view_arms = world_corners @ view_from_world[:, :3, :3].mT
    tag_arms = world_corners - world_from_tag[:, None, :3, 3]
    view_corners = view_arms + view_from_world[:, None, :3, 3]
    velocity = velocities[sightings.view, None]
    corner_velocities = np.cross(velocity[..., TURN], view_arms) + velocity[..., SHIFT]

    pixels = np.empty(sightings.corners.shape)
    by_view_shift = np.empty((*pixels.shape, 3))
    by_lens = np.zeros((*pixels.shape, LENS_UNKNOWNS))
    for index, lens in enumerate(bundle.lenses):
        rows = bundle.lens_of[sightings.view] == index
        points = view_corners[rows] + lens.delay(sightings.corners[rows])[..., None] * corner_velocities[rows]
        points[..., 2] = points[..., 2].clip(NEAREST_DEPTH)
        pixels[rows], by_view_shift[rows] = lens.linearised(points)
        if index == bundle.unknown_lens:
            for unknown, step in enumerate(np.diag(LENS_DIFFERENCES)):
                by_lens[rows, ..., unknown] = (stepped_lens(lens, step).project(points) - pixels[rows]) / step[unknown]

    by_view_turn = np.cross(view_arms[:, :, None], by_view_shift)
    by_tag_shift = by_view_shift @ view_from_world[:, None, :3, :3]
    by_tag_turn = np.cross(tag_arms[:, :, None], by_tag_shift)
    jacobians = np.concatenate([by_view_turn, by_view_shift, by_tag_turn, by_tag_shift, by_lens], axis=-1)
    residuals = pixels - sightings.corners
    return Linearised(residuals.reshape(-1, COORDINATES), jacobians.reshape(-1, COORDINATES, SIGHTING_UNKNOWNS))


def sighting_errors(bundle: Bundle) -> SightingErrors:
    """Of all the bundle's sightings."""
    placed = bundle.placed_sightings
    residuals = linearise(bundle, bundle.sightings[placed], view_velocities(bundle)).residuals
    pixels = np.full(len(placed), np.nan)
    pixels[placed] = np.sqrt((residuals**2).sum(1) / 4)
    whitened = np.linalg.norm(bundle.sightings.whitening[placed] @ residuals[..., None], axis=(1, 2))
    inliers = np.zeros(len(placed), bool)
    inliers[placed] = (whitened < OUTLIER_MEDIANS * np.median(whitened)) | (pixels[placed] < ALWAYS_INLIER)
    return SightingErrors(pixels, inliers)


def stepped_poses(poses: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """(n, 4, 4) poses after (n, 6) steps."""
    poses = poses.copy()
    poses[:, :3, :3] = Rotation.from_rotvec(steps[:, TURN]).as_matrix() @ poses[:, :3, :3]
    poses[:, :3, 3] += steps[:, SHIFT]
    return poses


def stepped_lens(lens: Lens, step: np.ndarray) -> Lens:
    """A lens after a step in its `LENS_UNKNOWNS`."""
    focal_step, cx_step, cy_step, k1_step, k2_step = step.tolist()
    k1, k2, *other_terms = lens.all_distortion
    return replace(
        lens,
        fx=lens.fx + focal_step,
        fy=lens.fy + focal_step,
        cx=lens.cx + cx_step,
        cy=lens.cy + cy_step,
        distortion=(k1 + k1_step, k2 + k2_step, *other_terms),
    )
