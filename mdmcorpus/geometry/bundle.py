"""Robust bundle adjustment of square tags. It serves the cap and the cabin alike."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from mdmcorpus.geometry.lens import Lens
from mdmcorpus.geometry.pose import Rotation
from mdmcorpus.geometry.squares import body_pose, corner_errors, corners_of, moved, square_poses

OUTLIER = 8  # a sighting this many times further off than the median one is rejected
LENS_STEPS = np.array([1e-2, 1e-2, 1e-2, 1e-5, 1e-5])  # of the focal length, cx, cy, k1 and k2


@dataclass(frozen=True)
class Sightings:
    """Each time that a view saw a tag."""

    view: np.ndarray
    tag: np.ndarray
    corners: np.ndarray  # (n, 4, 2) pixels
    covariance: np.ndarray  # (n, 8, 8), of the corners

    @cached_property
    def whitening(self) -> np.ndarray:
        """What turns the corners' errors into independent ones of unit size."""
        return np.linalg.inv(np.linalg.cholesky(self.covariance))

    def __getitem__(self, rows: np.ndarray) -> "Sightings":
        return Sightings(self.view[rows], self.tag[rows], self.corners[rows], self.covariance[rows])

    def groups(self, views: int, tags: int) -> np.ndarray:
        """For each view and then each tag, the number of the connected group that it is in."""
        links = sparse.coo_array((np.ones(len(self.tag)), (self.view, views + self.tag)), (views + tags,) * 2)
        return connected_components(links, directed=False)[1]


@dataclass
class Bundle:
    """Views and tags in one frame. The poses of those that could not be placed are NaN."""

    sightings: Sightings
    sizes: np.ndarray  # of the tags
    lenses: list[Lens]
    lens_of: np.ndarray  # each view's
    times: np.ndarray  # each view's, where views are frames of a moving video; else NaN
    unknown_lens: int | None = None
    view_from_world: np.ndarray = field(init=False)
    world_from_tag: np.ndarray = field(init=False)

    def solve(self) -> None:
        """Place the largest connected group of views and tags."""
        self._chain()
        self._adjust(40)
        measured = self.sightings
        for _ in range(2):
            self._mend()
            self._allow_for_model(measured)
            self._adjust(25)

    def _allow_for_model(self, measured: Sightings) -> None:
        """Real tags are not quite flat, nor lenses quite as modelled: add the error that the residuals show."""
        residuals, covariance = self._linearised(measured[self.used])[0][..., None], measured.covariance[self.used]
        for sd in np.geomspace(0.005, 2, 18):
            if np.median(residuals.mT @ np.linalg.solve(covariance + sd**2 * np.eye(8), residuals)) < 6:
                break
        self.sightings = replace(measured, covariance=measured.covariance + sd**2 * np.eye(8))

    @property
    def used(self) -> np.ndarray:
        seen = self.sightings
        return np.isfinite(self.view_from_world[seen.view, 0, 0] + self.world_from_tag[seen.tag, 0, 0])

    def errors(self) -> tuple[np.ndarray, np.ndarray]:
        """Each sighting's RMS corner error in pixels, NaN if it is not placed; and whether it is an inlier."""
        used, pixels, inliers = self.used, np.full(len(self.used), np.nan), np.zeros(len(self.used), bool)
        residuals = self._linearised(self.sightings[used])[0]
        pixels[used] = np.sqrt((residuals**2).sum(1) / 4)
        whitened = np.linalg.norm(self.sightings.whitening[used] @ residuals[..., None], axis=(1, 2))
        inliers[used] = (whitened < OUTLIER * np.median(whitened)) | (pixels[used] < 0.5)
        return pixels, inliers

    def position_sd(self) -> np.ndarray:
        """Each tag's expected RMS position error, once the whole is lined up as well as it can be."""
        normal, _, _ = self._normal_equations(self.sightings[self.used])
        tags = np.flatnonzero(np.isfinite(self.world_from_tag[:, 0, 0]))
        columns = (6 * (len(self.times) + tags)[:, None] + np.arange(3, 6)).ravel()
        unit = sparse.eye_array(normal.shape[0], format="csc")[:, columns].toarray()
        covariance = splu(_damped(normal, 1e-10)).solve(unit)[columns]
        centres = self.world_from_tag[tags, :3, 3] - self.world_from_tag[tags, :3, 3].mean(0)
        rigid = np.concatenate([_cross_matrices(centres), np.tile(np.eye(3), (len(tags), 1, 1))], axis=2).reshape(-1, 6)
        weights = np.ones(len(rigid))
        for _ in range(3):  # line up on the tags that are well known
            free = np.eye(len(rigid)) - rigid @ np.linalg.pinv(rigid * weights[:, None]) * weights
            variance = np.einsum("ij,ij->i", free @ covariance, free).reshape(-1, 3).sum(1).clip(1e-14)
            weights = np.repeat(np.maximum(variance, np.median(variance)) ** -0.5, 3)
        sd = np.full(len(self.sizes), np.nan)
        sd[tags] = np.sqrt(variance)
        return sd

    def _chain(self) -> None:
        """Start from one view, then add the view that sees most placed tags, and so on."""
        seen, views = self.sightings, len(self.times)
        self.view_from_world, self.world_from_tag = (
            np.full((views, 4, 4), np.nan),
            np.full((len(self.sizes), 4, 4), np.nan),
        )
        self._look()
        groups = seen.groups(views, len(self.sizes))
        counts = np.bincount(seen.view, minlength=views) * (groups[:views] == np.bincount(groups[views:]).argmax())
        view, next_adjustment = int(counts.argmax()), 4
        self.view_from_world[view] = np.eye(4)
        for placed in range(1, views + 1):
            for tag in seen.tag[seen.view == view]:
                if np.isnan(self.world_from_tag[tag, 0, 0]):
                    self.world_from_tag[tag] = self._tag_pose(tag)
            if placed == next_adjustment:  # before errors add up along the chain
                next_adjustment *= 2
                self._mend(views=False)
                self._adjust(6, lens=placed >= 16)
            waiting = np.isnan(self.view_from_world[seen.view, 0, 0]) & np.isfinite(self.world_from_tag[seen.tag, 0, 0])
            if not waiting.any():
                return
            view = int(np.bincount(seen.view[waiting]).argmax())
            self.view_from_world[view] = self._view_pose(view)

    def _look(self) -> None:
        """What each sighting says by itself, with the lenses as they are now."""
        seen = self.sightings
        self._rays = np.empty((len(seen.tag), 4, 3))
        for index, lens in enumerate(self.lenses):
            rows = self.lens_of[seen.view] == index
            self._rays[rows] = lens.rays(seen.corners[rows])
        self._view_from_tag = np.array([square_poses(rays, self.sizes[tag]) for rays, tag in zip(self._rays, seen.tag)])

    def _view_pose(self, view: int) -> np.ndarray:
        seen = self.sightings
        rows = (seen.view == view) & np.isfinite(self.world_from_tag[seen.tag, 0, 0])
        tags = seen.tag[rows]
        return body_pose(self._rays[rows], self._view_from_tag[rows], self.world_from_tag[tags], self.sizes[tags])

    def _tag_pose(self, tag: int) -> np.ndarray:
        """Of the tag's present pose and those that its views propose, the one that its views agree with most."""
        seen = self.sightings
        rows = np.flatnonzero((seen.tag == tag) & np.isfinite(self.view_from_world[seen.view, 0, 0]))
        views, some = self.view_from_world[seen.view[rows]], slice(None, None, len(rows) // 12 + 1)
        proposed = (np.linalg.inv(views[some])[:, None] @ self._view_from_tag[rows[some]]).reshape(-1, 4, 4)
        poses = np.concatenate([self.world_from_tag[tag, None], proposed])
        missed = corner_errors(moved(views, corners_of(poses, self.sizes[tag])[:, None]), self._rays[rows])
        return poses[np.log(missed + 1e-4).sum(1).argmin()]

    def _mend(self, views: bool = True) -> None:
        """Move tags and views that are stuck in a flipped pose."""
        if self.unknown_lens is not None:
            self._look()
        for tag in np.flatnonzero(np.isfinite(self.world_from_tag[:, 0, 0])).tolist():
            self.world_from_tag[tag] = self._tag_pose(tag)
        if views:
            doubted = self.used & ~self.errors()[1]
            for view in np.unique(self.sightings.view[doubted]):
                self.view_from_world[view] = self._view_pose(view)

    def _velocities(self) -> np.ndarray:
        """How fast the world turns and moves in each view, from the frames next to it."""
        poses, steps = self.view_from_world, np.diff(self.times)
        adjacent = np.flatnonzero(np.isfinite(steps + poses[1:, 0, 0] + poses[:-1, 0, 0]) & (np.abs(steps) < 0.1))
        total, count = np.zeros((len(poses), 6)), np.zeros((len(poses), 1))
        if len(adjacent):
            first, second = poses[adjacent], poses[adjacent + 1]
            turn = Rotation.from_matrix(second[:, :3, :3] @ first[:, :3, :3].mT).as_rotvec()
            velocity = np.hstack([turn, second[:, :3, 3] - first[:, :3, 3]]) / steps[adjacent, None]
            for views in (adjacent, adjacent + 1):
                total[views] += velocity
                count[views] += 1
        return total / np.maximum(count, 1)

    def _linearised(self, seen: Sightings, velocities: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """(n, 8) residuals, and their (n, 8, 17) derivatives by the view, the tag and the unknown lens."""
        views, tags = self.view_from_world[seen.view], self.world_from_tag[seen.tag]
        world = corners_of(tags, self.sizes[seen.tag])
        arms = world @ views[:, :3, :3].mT
        velocity = (self._velocities() if velocities is None else velocities)[seen.view, None]
        motion = np.cross(velocity[..., :3], arms) + velocity[..., 3:]
        pixels, by_point, by_lens = (
            np.empty(seen.corners.shape),
            np.empty((len(world), 4, 2, 3)),
            np.zeros((len(world), 4, 2, 5)),
        )
        for index, lens in enumerate(self.lenses):
            rows = self.lens_of[seen.view] == index
            points = arms[rows] + views[rows, None, :3, 3] + lens.delay(seen.corners[rows])[..., None] * motion[rows]
            points[..., 2] = points[..., 2].clip(1e-3)
            pixels[rows], by_point[rows] = lens.linearised(points)
            if index == self.unknown_lens:
                for column, step in enumerate(np.diag(LENS_STEPS)):
                    by_lens[rows, ..., column] = (_nudged(lens, step).project(points) - pixels[rows]) / step[column]
        by_world = by_point @ views[:, None, :3, :3]
        turn_view = np.cross(arms[:, :, None], by_point)
        turn_tag = np.cross((world - tags[:, None, :3, 3])[:, :, None], by_world)
        derivatives = np.concatenate([turn_view, by_point, turn_tag, by_world, by_lens], axis=-1)
        return (pixels - seen.corners).reshape(-1, 8), derivatives.reshape(-1, 8, 17)

    def _normal_equations(
        self, seen: Sightings, velocities: np.ndarray | None = None, lens: bool = True
    ) -> tuple[sparse.csc_array, np.ndarray, float]:
        """Weighted by a Cauchy loss on each sighting, whose scale is also returned."""
        residuals, derivatives = self._linearised(seen, velocities)
        residuals, derivatives = (seen.whitening @ residuals[..., None])[..., 0], seen.whitening @ derivatives
        derivatives[..., 12:] *= lens
        squares = (residuals**2).sum(1)
        scale = 4 * max(float(np.median(squares)), 4)
        weights = np.sqrt(32 / (scale + squares))
        views, size = len(self.times), 6 * (len(self.times) + len(self.sizes)) + 5
        starts = np.stack([6 * seen.view, 6 * (views + seen.tag), np.full(len(weights), size - 5)], axis=1)
        columns = (starts[..., None] + np.arange(6)).reshape(-1, 1, 18)[..., :17].repeat(8, axis=1)
        values = (derivatives * weights[:, None, None]).ravel()
        jacobian = sparse.csr_array(
            (values, columns.ravel(), np.arange(0, len(values) + 1, 17)), (residuals.size, size)
        )
        return (jacobian.T @ jacobian).tocsc(), jacobian.T @ (residuals * weights[:, None]).ravel(), scale

    def _cost(self, seen: Sightings, velocities: np.ndarray, scale: float) -> float:
        residuals = seen.whitening @ self._linearised(seen, velocities)[0][..., None]
        return float(np.log1p((residuals**2).sum((1, 2)) / scale).sum())

    def _adjust(self, rounds: int, lens: bool = True) -> None:
        """Levenberg-Marquardt. Its damping also holds the frame, which the sightings leave free."""
        seen, damping, views = self.sightings[self.used], 1e-5, len(self.times)
        for _ in range(rounds):
            velocities = self._velocities()
            normal, gradient, scale = self._normal_equations(seen, velocities, lens)
            cost, start = self._cost(seen, velocities, scale), (self.view_from_world, self.world_from_tag, self.lenses)
            for _ in range(8):
                step = -splu(_damped(normal, damping), "MMD_AT_PLUS_A", diag_pivot_thresh=0).solve(gradient)
                poses = _stepped(np.concatenate(start[:2]), step[:-5].reshape(-1, 6))
                self.view_from_world, self.world_from_tag = poses[:views], poses[views:]
                self.lenses = [
                    _nudged(old, step[-5:]) if i == self.unknown_lens else old for i, old in enumerate(start[2])
                ]
                if (gain := cost - self._cost(seen, velocities, scale)) >= 0:
                    break
                damping *= 10
            else:
                self.view_from_world, self.world_from_tag, self.lenses = start
                return
            damping = max(damping / 10, 1e-10)
            if gain < 1e-5 * cost:
                return


def _damped(normal: sparse.csc_array, damping: float) -> sparse.csc_array:
    return (normal + sparse.diags_array(damping * normal.diagonal() + 1e-6)).tocsc()


def _stepped(poses: np.ndarray, steps: np.ndarray) -> np.ndarray:
    poses = poses.copy()
    poses[:, :3, :3] = Rotation.from_rotvec(steps[:, :3]).as_matrix() @ poses[:, :3, :3]
    poses[:, :3, 3] += steps[:, 3:]
    return poses


def _nudged(lens: Lens, step: np.ndarray) -> Lens:
    k1, k2, *rest = (*lens.distortion, 0, 0, 0, 0, 0)[: 4 if lens.fisheye else 5]
    focal, cx, cy, dk1, dk2 = map(float, step)
    return replace(
        lens,
        fx=lens.fx + focal,
        fy=lens.fy + focal,
        cx=lens.cx + cx,
        cy=lens.cy + cy,
        distortion=(k1 + dk1, k2 + dk2, *rest),
    )


def _cross_matrices(vectors: np.ndarray) -> np.ndarray:
    return np.cross(np.eye(3), vectors[:, None])
