"""Detecting tags, and placing their corners far more exactly than the detector does."""

from collections import Counter
from collections.abc import Container
from typing import NamedTuple

import cv2
import numpy as np

from mdmcorpus.geometry.lens import Lens
from mdmcorpus.geometry.squares import CORNERS
from mdmcorpus.tags import edges as e
from mdmcorpus.tags.apriltag import borrowed_detector
from mdmcorpus.tags.family import tag_edges
from mdmcorpus.tags.solver import BIAS_SD, LEAST_NOISE, SHARED_ERROR

SMALLEST_PICTURE = 16  # pixels; the detector crashes on much less


class Sighting(NamedTuple):
    tag: int
    corners: np.ndarray  # (4, 2)
    covariance: np.ndarray  # (8, 8)


def prepared(image: np.ndarray) -> np.ndarray:
    """A picture in the one memory layout that the kernels are compiled for."""
    view = np.ascontiguousarray(image).view()
    view.flags.writeable = False
    return view


def usual_decimation(image: np.ndarray) -> int:
    return max(1, round(min(image.shape) / 540))


def detect(image: np.ndarray, family: str, decimation: int = 1) -> dict[int, np.ndarray]:
    """The detector's corners by tag, in OpenCV's pixel convention. A tag that occurs twice is left out."""
    if min(image.shape) < SMALLEST_PICTURE * decimation:
        return {}
    with borrowed_detector(family) as own:
        own.tag_detector_ptr.contents.quad_decimate = decimation
        found = own.detect(image)
    counts = Counter(tag.tag_id for tag in found)
    return {tag.tag_id: tag.corners - 0.5 for tag in found if counts[tag.tag_id] == 1}


def detect_still(image: np.ndarray, family: str, decimation: int = 1) -> dict[int, np.ndarray]:
    """`detect`, with a closer look at a depth camera's small picture, where cells are a pixel or two wide."""
    found = detect(image, family, decimation)
    if max(image.shape) < 640:
        larger = detect(cv2.resize(image, None, fx=3, fy=3, interpolation=cv2.INTER_CUBIC), family)
        return {tag: (corners - 1) / 3 for tag, corners in larger.items()} | found
    return found


def sight_tags(
    image: np.ndarray, family: str, lens: Lens, wanted: Container[int], decimation: int = 1
) -> list[Sighting]:
    """The wanted tags in a picture, each fitted to all the edges of its cells."""
    found = detect_still(image, family, decimation)
    image = prepared(image)
    fits = (_fit_corners(image, lens, family, tag, corners) for tag, corners in sorted(found.items()) if tag in wanted)
    return [fit for fit in fits if fit]


def _through(homography: np.ndarray, lens: Lens, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pixels of (n, 2) points on a tag, and their derivatives by the point and by the homography's 8 unknowns."""
    plane = np.column_stack([points, np.ones(len(points))])
    pixels, slopes = lens.linearised(plane @ homography.T)
    return pixels, slopes @ homography[:, :2], (slopes[..., None] * plane[:, None, None]).reshape(-1, 2, 9)[..., :8]


def _fit_corners(image: np.ndarray, lens: Lens, family: str, tag: int, corners: np.ndarray) -> Sighting | None:
    """A homography and the edge biases. None for a tag that is too blurred or hidden, or is not that tag."""
    model = tag_edges(family, tag)
    homography = cv2.getPerspectiveTransform(CORNERS[:, :2].astype("f4"), lens.rays(corners)[:, :2].astype("f4"))
    axes = np.stack([model[:, 2:4], model[:, [3, 2]]], axis=2)
    rim = np.abs(model[:, :2]).max(1) > 0.49  # has a bias of its own: a tag may be cut close, or stuck on grey
    biases = np.column_stack([model[:, 4], 1 - model[:, 4], model[:, 5], rim])
    prior = np.diag([1e-6] * 8 + [BIAS_SD**-2] * 4)
    for fine in (False, True, True):
        pixels, by_point, by_homography = _through(homography, lens, model[:, :2])
        edges = np.zeros((len(model), e.FIELDS))
        edges[:, e.U : e.V + 1] = pixels
        e.find_edges(image, edges, np.ascontiguousarray((by_point @ axes).mT).reshape(-1, 4), fine)
        found, normals = edges[:, e.FOUND] > 0, edges[:, e.NORMAL_U : e.NORMAL_V + 1]
        if found.mean() < 0.6 or (edges[:, e.FOUND] < 0).mean() > 0.05:
            return None
        terms = np.hstack([(normals[:, None] @ by_homography)[:, 0], biases])[found]
        offsets = left = (normals * (edges[:, e.U : e.V + 1] - pixels)).sum(1)[found]
        for _ in range(3):
            noise = max(1.6 * np.median(np.abs(left)), LEAST_NOISE)
            weighted = terms.T * 1.25 / (noise**2 + left**2 / 4)
            covariance = np.linalg.inv(weighted @ terms + prior)
            step = covariance @ weighted @ offsets
            left = offsets - terms @ step
        homography = homography + np.append(step[:8], 0).reshape(3, 3)
    if noise > 0.3 * np.median(edges[:, e.HALF_CELL]):
        return None
    corners, _, by_homography = _through(homography, lens, CORNERS[:, :2])
    spread = by_homography.reshape(8, 8) @ covariance[:8, :8] @ by_homography.reshape(8, 8).T
    spread += (SHARED_ERROR * noise) ** 2 * (np.tile(np.eye(2), (4, 4)) + np.eye(8))
    return Sighting(tag, corners, spread)
