"""The corpus paper's network: five levels of sampling, grouping and PointNet, then a regression to rotation."""

import os
from collections.abc import Iterable, Mapping
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import nn

from mdmcorpus.errors import reading
from mdmcorpus.geometry.pose import CAMERA_FROM_FACING, Rotation
from mdmcorpus.models.archive import Archive
from mdmcorpus.models.head.crop import head_sample
from mdmcorpus.models.head.grouping import sample_and_group

FILE = Archive("mdm.head-model", 1)
POINTS, BATCH = 512, 32
UNIT = 0.1  # metres
# Each level's anchors, radius in metres, points in a group, and features.
LEVELS = ((128, 0.025, 12, 32), (48, 0.04, 8, 64), (16, 0.07, 8, 128), (6, 0.12, 8, 160), (1, 1.0, 6, 256))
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
        self.point, self.anchor = nn.Linear(inputs + 3, width), nn.Linear(3, width, bias=False)
        self.second, self.norm = nn.Linear(width, width, bias=False), nn.BatchNorm1d(width)

    def forward(self, points: Any, features: Any, anchors: Any, groups: Any, radius: float) -> Any:
        scale = 1 / min(radius, UNIT)
        own = self.point(torch.cat([points * scale, features], 1))
        centres = self.anchor(anchors / UNIT) - (anchors * scale) @ self.point.weight[:, :3].T
        grouped = own.index_select(0, groups.T.flatten()).view(-1, *centres.shape).add(centres).relu_()
        return self.norm(self.second(grouped).max(0).values).relu_()


class PointCloudPose(nn.Module):
    """Head rotation from a depth camera's points. `mdm pose train` makes one, and `load` reads it."""

    def __init__(self) -> None:
        super().__init__()
        widths = [0, *(level[-1] for level in LEVELS)]
        self.levels = nn.ModuleList(Level(*pair) for pair in pairwise(widths))
        self.regression = nn.Sequential(nn.Linear(widths[-1], 256), nn.ReLU(), nn.Linear(256, 6))
        self.drivers: list[str] = []  # whom it has learnt from

    def forward(self, clouds: np.ndarray) -> Any:
        """Rotation matrices for `straightened` heads. Two free axes are made orthonormal, which has no seams."""

        def tensor(values: np.ndarray) -> Any:
            return torch.from_numpy(values).to(self.regression[0].weight.device)

        clouds = np.ascontiguousarray(clouds, np.float32)
        features = tensor(np.empty((clouds[..., 0].size, 0), np.float32))
        for level, (count, radius, size, _) in zip(self.levels, LEVELS):
            anchors, groups = sample_and_group(clouds, count, radius, size)
            points, centres = (tensor(own.reshape(-1, 3)) for own in (clouds, anchors))
            features, clouds = level(points, features, centres, tensor(groups.reshape(-1, size)), radius), anchors
        forward, left = (self.regression(features).view(-1, 2, 3) + tensor(FRONTAL.T[:2])).unbind(1)
        forward = nn.functional.normalize(forward)
        up = nn.functional.normalize(torch.linalg.cross(forward, left))
        return torch.stack([forward, torch.linalg.cross(up, forward), up], -1)

    def rotations(self, heads: np.ndarray) -> np.ndarray:
        """`camera_from_head` matrices for (b, n, 3) heads in the camera's frame. The mirror image gets a vote too."""
        clouds, camera_from_straight = straightened(heads[:, :POINTS])
        with torch.inference_mode():
            both = self.eval()(np.concatenate([clouds, clouds * (-1, 1, 1)])).cpu().numpy()
        return (
            camera_from_straight @ Rotation.from_matrix(both[: len(heads)] + mirrored(both[len(heads) :])).as_matrix()
        )

    def predict(self, clouds: Iterable[np.ndarray]) -> np.ndarray:
        """(n, 4) quaternions `camera_from_head` for whole frames' (m, 3) points; NaN for a frame without a head."""
        heads, parts = (head_sample(cloud, POINTS) for cloud in clouds), [np.empty((0, 4))]
        while batch := list(islice(heads, BATCH)):
            parts.append(np.full((len(batch), 4), np.nan))
            if found := [row for row, head in enumerate(batch) if head is not None]:
                parts[-1][found] = Rotation.from_matrix(
                    self.rotations(np.array([batch[row] for row in found]))
                ).as_quat()
        return np.concatenate(parts)

    def save(self, path: Path, header: Mapping[str, Any] = {}, arrays: Mapping[str, Any] = {}) -> None:
        weights = {f"weights.{name}": value.cpu().numpy() for name, value in self.state_dict().items()}
        FILE.write(path, {"drivers": self.drivers, **header}, weights | dict(arrays))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        with reading(Path(path), "a head-pose model", "Name a file that `mdm pose train` wrote."):
            (header, arrays), model = FILE.read(Path(path)), cls()
            model.load_state_dict({name: torch.from_numpy(arrays[f"weights.{name}"]) for name in model.state_dict()})
            model.drivers = header["drivers"]
            return model.eval()


def mirrored(rotations: np.ndarray) -> np.ndarray:
    """The rotation matrices of heads whose picture is flipped left to right."""
    return rotations * np.outer([-1, 1, 1], [1, -1, 1]).astype(np.float32)
