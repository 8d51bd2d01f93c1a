"""What others do to get the cap's pose from a picture. They are given the exact cap."""

from collections.abc import Callable

import cv2
import numpy as np
from pupil_apriltags import Detector

from mdmcorpus.analysis.paper_pose import paper_poses
from mdmcorpus.geometry.squares import corners_of
from mdmcorpus.simulate import Car
from mdmcorpus.simulate.render import Tag

OUTLIER = 2.5  # times the median error of a corner; 99% of normally distributed errors lie within that
REJECTION_ROUNDS, FEWEST_CORNERS = 3, 4
Peer = Callable[[np.ndarray], np.ndarray | None]  # a picture to the rotation matrix of `camera_from_cap`


class KeptDetector(Detector):
    def __del__(self) -> None:
        """The library's destructor can crash."""


def cap_peers(car: Car, rejecting: bool) -> dict[str, Peer]:
    """`rejecting` ones drop outliers, as mdm does. That makes them more accurate, and slower."""
    lens = car.lenses[car.cap_camera]
    model = {tag.number: corners_of(tag.body_from_tag, np.array(tag.size)) for tag in car.cap if isinstance(tag, Tag)}

    def apriltags(decimation: int) -> Callable[[np.ndarray], dict[int, np.ndarray]]:
        detector = KeptDetector(car.family, quad_decimate=decimation)
        return lambda image: {tag.tag_id: tag.corners - 0.5 for tag in detector.detect(image)}

    settings = cv2.aruco.DetectorParameters()
    settings.useAruco3Detection, settings.cornerRefinementMethod = True, cv2.aruco.CORNER_REFINE_SUBPIX
    settings.minMarkerLengthRatioOriginalImg = 0.015
    aruco = cv2.aruco.ArucoDetector(cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_APRILTAG_36h11), settings)

    def aruco3(image: np.ndarray) -> dict[int, np.ndarray]:
        corners, tags, _ = aruco.detectMarkers(image)
        return (
            {}
            if tags is None
            else {tag: own.reshape(4, 2)[[1, 0, 3, 2]].astype(float) for tag, own in zip(tags.ravel(), corners)}
        )

    def pnp(pixels: np.ndarray, points: np.ndarray) -> np.ndarray:
        points, rays = points.reshape(-1, 3), lens.rays(pixels)[..., :2].reshape(-1, 2).copy()
        start = cv2.solvePnP(points, rays, np.eye(3), None, flags=cv2.SOLVEPNP_SQPNP)[1:]
        pose = cv2.solvePnPRefineLM(points, rays, np.eye(3), None, *start)
        for _ in range(REJECTION_ROUNDS if rejecting else 0):
            errors = np.linalg.norm(cv2.projectPoints(points, *pose, np.eye(3), None)[0][:, 0] - rays, axis=1)
            kept = errors <= OUTLIER * np.median(errors)
            if kept.sum() >= FEWEST_CORNERS:
                pose = cv2.solvePnPRefineLM(points[kept], rays[kept], np.eye(3), None, *pose)
        return cv2.Rodrigues(pose[0])[0]

    def kabsch(pixels: np.ndarray, points: np.ndarray) -> np.ndarray:
        return paper_poses(lens, pixels, points, np.ones((1, len(points)), bool))[0, :3, :3]

    def peer(detect: Callable[[np.ndarray], dict[int, np.ndarray]], solve: Callable[..., np.ndarray]) -> Peer:
        def rotation(image: np.ndarray) -> np.ndarray | None:
            found = [(corners, model[tag]) for tag, corners in detect(image).items() if tag in model]
            return solve(*map(np.array, zip(*found))) if found else None

        return rotation

    return {
        "the paper's way": peer(apriltags(2), kabsch),
        "pupil-apriltags": peer(apriltags(2), pnp),
        "pupil-apriltags, decimate 4": peer(apriltags(4), pnp),
        "OpenCV ArUco3": peer(aruco3, pnp),
    }
