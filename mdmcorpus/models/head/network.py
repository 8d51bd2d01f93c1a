"""The corpus paper's network: five levels of sampling, grouping and PointNet, then a regression to rotation."""

import os
from collections.abc import Iterable, Mapping
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import nn

from mdmcorpus.errors import reading
from mdmcorpus.geometry.pose import CAMERA_FROM_FACING, Rotation
from mdmcorpus.models.archive import Archive
from mdmcorpus.models.head.crop import head_sample
from mdmcorpus.models.head.grouping import sample_and_group


class Grouping(NamedTuple):
    """The sizes of one level."""

    anchors: int
    radius: float  # metres
    points: int  # in each anchor's group
    features: int


FILE = Archive("mdm.head-model", 1)
# The paper gives no sizes; these suit a CPU. Model files hold weights of these shapes.
POINTS = 512
LEVELS = (
    Grouping(anchors=128, radius=0.025, points=12, features=32),
    Grouping(anchors=48, radius=0.04, points=8, features=64),
    Grouping(anchors=16, radius=0.07, points=8, features=128),
    Grouping(anchors=6, radius=0.12, points=8, features=160),
    Grouping(anchors=1, radius=1.0, points=6, features=256),
)
REGRESSION_WIDTH = 256
BATCH = 32
UNIT = 0.1  # metres, about a head's radius; coordinates are divided by it, or by a smaller group's radius
FRONTAL = CAMERA_FROM_FACING.as_matrix().astype(np.float32)


def straightened(heads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(b, n, 3) points about their mean, as a camera that looked straight at them would see them; and the matrices
    `camera_from_straight`. So the network need not learn each place in the picture."""
    middle = heads.mean(1)
    ahead = middle / np.linalg.norm(middle, axis=1, keepdims=True)
    right = np.cross([0, 1, 0], ahead)
    right /= np.linalg.norm(right, axis=1, keepdims=True)
    matrices = np.stack([right, np.cross(ahead, right), ahead], axis=-1).astype(np.float32)
    return (heads - middle[:, None]) @ matrices, matrices


class Level(nn.Module):
    """A two-layer PointNet on each group. The first layer is linear in a point and its anchor, so it is applied to
    each of them once, and not once for every group that they are in."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.point = nn.Linear(inputs + 3, width)
        self.anchor = nn.Linear(3, width, bias=False)
        self.second = nn.Linear(width, width, bias=False)
        self.norm = nn.BatchNorm1d(width)

    def forward(self, points: Any, features: Any, anchors: Any, groups: Any, radius: float) -> Any:
        """(m, width) features of (m, 3) anchors, from (n, 3) points with (n, inputs) features and (m, size) groups."""
        scale = 1 / min(radius, UNIT)
        by_point = self.point(torch.cat([points * scale, features], 1))
        # The second term makes each point's position relative to its anchor.
        by_anchor = self.anchor(anchors / UNIT) - (anchors * scale) @ self.point.weight[:, :3].T
        grouped = by_point.index_select(0, groups.T.flatten()).view(-1, *by_anchor.shape).add(by_anchor).relu_()
        return self.norm(self.second(grouped).max(0).values).relu_()


class PointCloudPose(nn.Module):
    """Head rotation from a depth camera's points. `mdm pose train` makes one, and `load` reads it.

    Attributes:
        drivers: The drivers on whom it was trained or validated.
    """

    def __init__(self) -> None:
        super().__init__()
        widths = [0, *(grouping.features for grouping in LEVELS)]
        self.levels = nn.ModuleList(Level(inputs, width) for inputs, width in pairwise(widths))
        self.regression = nn.Sequential(
            nn.Linear(widths[-1], REGRESSION_WIDTH), nn.ReLU(), nn.Linear(REGRESSION_WIDTH, 6)
        )
        self.drivers: list[str] = []

    def forward(self, clouds: np.ndarray) -> Any:
        """Run the network alone, as training does. `predict` takes a camera's whole frames.

        Args:
            clouds: (b, n, 3) points of heads in metres, about their mean, as a camera that looked straight at them
                would see them.

        Returns:
            A (b, 3, 3) tensor of the heads' rotation matrices in that camera's frame.
        """
        clouds = np.ascontiguousarray(clouds, np.float32)
        features = self._tensor(np.empty((clouds[..., 0].size, 0), np.float32))
        for level, grouping in zip(self.levels, LEVELS):
            anchors, groups = sample_and_group(clouds, grouping.anchors, grouping.radius, grouping.points)
            points, centres, members = (self._tensor(values).flatten(0, 1) for values in (clouds, anchors, groups))
            features = level(points, features, centres, members, grouping.radius)
            clouds = anchors
        # Two free axes are made orthonormal, which has no seams as angles do. An output of 0 faces the camera.
        forward, left = (self.regression(features).view(-1, 2, 3) + self._tensor(FRONTAL.T[:2])).unbind(1)
        forward = nn.functional.normalize(forward)
        up = nn.functional.normalize(torch.linalg.cross(forward, left))
        return torch.stack([forward, torch.linalg.cross(up, forward), up], -1)

    def _tensor(self, values: np.ndarray) -> Any:
        return torch.from_numpy(values).to(self.regression[0].weight.device)

    def rotations(self, heads: np.ndarray) -> np.ndarray:
        """Estimate the rotation of heads that are already cropped, as the mean for each head and its mirror image.

        Args:
            heads: (b, n, 3) points in metres in the camera's frame, in random order. The first 512 are used.

        Returns:
            (b, 3, 3) matrices `camera_from_head`.
        """
        clouds, camera_from_straight = straightened(heads[:, :POINTS])
        with torch.inference_mode():
            both = self.eval()(np.concatenate([clouds, clouds * (-1, 1, 1)])).cpu().numpy()
        seen, in_mirror = np.split(both, 2)
        straight_from_head = Rotation.from_matrix(seen + mirrored(in_mirror))  # the rotation nearest to the sum
        return camera_from_straight @ straight_from_head.as_matrix()

    def predict(self, clouds: Iterable[np.ndarray]) -> np.ndarray:
        """Find the head in each frame, and estimate its rotation.

        Args:
            clouds: For each of n frames, all its (m, 3) points in metres in the camera's frame.

        Returns:
            (n, 4) quaternions `camera_from_head` as x, y, z, w; NaN for a frame without a head.
        """
        heads = (head_sample(cloud, POINTS) for cloud in clouds)
        parts = [np.empty((0, 4))]
        while batch := list(islice(heads, BATCH)):
            quaternions = np.full((len(batch), 4), np.nan)
            if found := [row for row, head in enumerate(batch) if head is not None]:
                matrices = self.rotations(np.array([batch[row] for row in found]))
                quaternions[found] = Rotation.from_matrix(matrices).as_quat()
            parts.append(quaternions)
        return np.concatenate(parts)

    def save(
        self, path: str | os.PathLike[str], header: Mapping[str, Any] = {}, arrays: Mapping[str, Any] = {}
    ) -> None:
        """Write the model to a NumPy archive, which holds no code.

        Args:
            path: The file to write, usually named `.npz`. An earlier head-pose model there is replaced.
            header: More entries for its JSON header, such as a checkpoint's step.
            arrays: More arrays by name, such as an optimiser's state.

        Raises:
            MdmError: If another kind of file is in its place.
        """
        weights = {f"weights.{name}": value.cpu().numpy() for name, value in self.state_dict().items()}
        FILE.write(Path(path), {"drivers": self.drivers, **header}, weights | dict(arrays))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a trained model.

        Args:
            path: A file that `mdm pose train` or `save` wrote.

        Returns:
            The model, on the CPU and ready to predict.

        Raises:
            MdmError: If the file is not a head-pose model of a format that this release reads.
        """
        with reading(Path(path), "a head-pose model", "Name a file that `mdm pose train` wrote."):
            header, arrays = FILE.read(Path(path))
            model = cls()
            model.load_state_dict({name: torch.from_numpy(arrays[f"weights.{name}"]) for name in model.state_dict()})
            model.drivers = header["drivers"]
            return model.eval()


def mirrored(rotations: np.ndarray) -> np.ndarray:
    """The rotation matrices of heads whose picture is flipped left to right: the camera's x and the head's y."""
    return rotations * np.outer([-1, 1, 1], [1, -1, 1]).astype(np.float32)
