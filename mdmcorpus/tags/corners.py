"""Placing one tag's corners far more exactly than the detector does, from all the edges of its cells.

The unknowns are a homography from the tag's plane to the camera's rays, whose ninth entry is held, and four biases:
the three of `solver`, and one for the tag's rim, which may be cut close or stuck on grey.
"""

from typing import NamedTuple

import cv2
import numpy as np

from mdmcorpus.geometry.lens import Lens
from mdmcorpus.geometry.robust import student_weight
from mdmcorpus.geometry.squares import CORNERS
from mdmcorpus.tags.edges import FIELDS, FOUND, HALF_CELL, HALF_CELL_FIELDS, MATCH, NORMAL_U, NORMAL_V, REVERSED, U, V
from mdmcorpus.tags.family import TagEdges, tag_edges
from mdmcorpus.tags.measure import find_edges
from mdmcorpus.tags.solver import BIAS_SD, LEAST_NOISE, SHARED_ERROR

HOMOGRAPHY_UNKNOWNS, BIASES = 8, 4
PRIOR_INFORMATION = np.diag([1e-6] * HOMOGRAPHY_UNKNOWNS + [BIAS_SD**-2] * BIASES)  # the homography is all but free
RIM = 0.49  # of a tag's size from its centre: edges further out are on its square, at 0.5, or beyond

# All of these are rules of thumb.
REWEIGHTINGS = 3
NOISE_MEDIANS = 1.6  # the noise's scale, in median absolute residuals
LEAST_FOUND, MOST_REVERSED = 0.6, 0.05  # of a tag's edges
WORST_NOISE = 0.3  # of half a cell


class Sighting(NamedTuple):
    tag: int
    corners: np.ndarray  # (4, 2) pixels
    covariance: np.ndarray  # (8, 8), of u and v of each corner in turn


class _Projected(NamedTuple):
    pixels: np.ndarray  # (n, 2)
    by_point: np.ndarray  # (n, 2, 2) Jacobians
    by_homography: np.ndarray  # (n, 2, HOMOGRAPHY_UNKNOWNS)


class _Solution(NamedTuple):
    unknowns: np.ndarray  # the homography's step, then the biases
    covariance: np.ndarray
    noise: float  # pixels


def fit_corners(image: np.ndarray, lens: Lens, family: str, tag: int, corners: np.ndarray) -> Sighting | None:
    """Improve on the detector's (4, 2) corners. None for a tag that is too blurred or hidden, or is not that tag."""
    pattern = tag_edges(family, tag)
    on_rim = np.abs(pattern.middle).max(1) > RIM
    by_biases = np.column_stack([pattern.upright, 1 - pattern.upright, pattern.thin, on_rim])
    rays = lens.rays(corners)
    homography = cv2.getPerspectiveTransform(CORNERS[:, :2].astype(np.float32), rays[:, :2].astype(np.float32))
    for fine in (False, True, True):
        expected = _project(homography, lens, pattern.middle)
        edges = _measured_edges(image, pattern, expected, fine)
        found = edges[:, MATCH] == FOUND
        if found.mean() < LEAST_FOUND or (edges[:, MATCH] == REVERSED).mean() > MOST_REVERSED:
            return None
        normals = edges[:, NORMAL_U : NORMAL_V + 1]
        offsets = (normals * (edges[:, U : V + 1] - expected.pixels)).sum(1)
        jacobian = np.hstack([(normals[:, None] @ expected.by_homography)[:, 0], by_biases])
        solution = _solve_robustly(jacobian[found], offsets[found])
        homography = homography + np.append(solution.unknowns[:HOMOGRAPHY_UNKNOWNS], 0).reshape(3, 3)
    if solution.noise > WORST_NOISE * np.median(edges[:, HALF_CELL]):
        return None
    fitted = _project(homography, lens, CORNERS[:, :2])
    return Sighting(tag, fitted.pixels, _corner_covariance(fitted, solution))


def _project(homography: np.ndarray, lens: Lens, points: np.ndarray) -> _Projected:
    """Of (n, 2) points on the tag."""
    homogeneous = np.column_stack([points, np.ones(len(points))])
    pixels, by_ray = lens.linearised(homogeneous @ homography.T)
    by_entries = (by_ray[..., None] * homogeneous[:, None, None]).reshape(-1, 2, homography.size)
    return _Projected(pixels, by_ray @ homography[:, :2], by_entries[..., :HOMOGRAPHY_UNKNOWNS])


def _measured_edges(image: np.ndarray, pattern: TagEdges, expected: _Projected, fine: bool) -> np.ndarray:
    """(n, FIELDS) edges, with only the columns that `find_edges` reads and fills."""
    edges = np.zeros((len(expected.pixels), FIELDS))
    edges[:, U : V + 1] = expected.pixels
    half_cells = np.stack([pattern.to_white, pattern.along], axis=1) @ expected.by_point.mT
    find_edges(image, edges, np.ascontiguousarray(half_cells).reshape(-1, HALF_CELL_FIELDS), fine)
    return edges


def _solve_robustly(jacobian: np.ndarray, offsets: np.ndarray) -> _Solution:
    """`jacobian @ unknowns = offsets`, by iteratively reweighted least squares."""
    residuals = offsets
    for _ in range(REWEIGHTINGS):
        noise = max(NOISE_MEDIANS * float(np.median(np.abs(residuals))), LEAST_NOISE)
        weighted = jacobian.T * student_weight(residuals, noise**2)
        covariance = np.linalg.inv(weighted @ jacobian + PRIOR_INFORMATION)
        unknowns = covariance @ weighted @ offsets
        residuals = offsets - jacobian @ unknowns
    return _Solution(unknowns, covariance, noise)


def _corner_covariance(corners: _Projected, solution: _Solution) -> np.ndarray:
    """The homography's covariance carried to the corners, plus what no number of edges averages away."""
    jacobian = corners.by_homography.reshape(-1, HOMOGRAPHY_UNKNOWNS)
    from_fit = jacobian @ solution.covariance[:HOMOGRAPHY_UNKNOWNS, :HOMOGRAPHY_UNKNOWNS] @ jacobian.T
    all_together = np.tile(np.eye(2), (4, 4))
    each_alone = np.eye(8)
    return from_fit + (SHARED_ERROR * solution.noise) ** 2 * (all_together + each_alone)
