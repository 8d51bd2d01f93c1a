"""Training the point-cloud network. A run that was stopped resumes, and ends as if it had not been."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mdmcorpus.errors import MdmError, reading
from mdmcorpus.geometry.pose import Rotation, degrees_between
from mdmcorpus.models.head.dataset import HeadPoseDataset
from mdmcorpus.models.head.network import BATCH, FILE, POINTS, PointCloudPose, mirrored, straightened
from mdmcorpus.progress import progress
from mdmcorpus.store.durable import digest

CHECKPOINTS = 20  # in a run; each also gives the error on the validation drivers
MOST_VALIDATED = 1000  # frames

# These settings are our choices, not the corpus paper's.
FASTEST_RATE = 4e-3
WARM_UP = 0.05  # the share of the steps over which the learning rate rises; it then falls evenly to 0
WEIGHT_DECAY = 0.02
DIRECTION_CELL = 0.25  # in the components of a unit vector, so about 14 degrees: directions that count as alike
CELL_PRIOR = 10.0  # frames added to each cell's count, so that a lone outlier is not drawn all the time
TURN_SD = 6  # degrees about each axis
STRETCH_SD = 0.04  # the share of the head's size along each axis
SHIFT_SD = 0.004  # metres


def chosen_device(name: str | None) -> Any:
    try:
        return torch.zeros(1, device=name or ("cuda" if torch.cuda.is_available() else "cpu")).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise MdmError(
            f"--device {name}: PyTorch cannot use it here. Choose cpu, or install its CUDA build."
        ) from error


def train(
    data: HeadPoseDataset,
    held_out: HeadPoseDataset | None,
    out: Path,
    steps: int,
    seed: int,
    device: Any,
    say: Callable[[str], None],
) -> None:
    """Train a model and write it to `out`. Until then, its checkpoint lies beside that."""
    checkpoint = out.with_name(f"{out.name}.checkpoint")
    run = digest([steps, seed, data.labels[["session", "frame"]].to_json(), float(data.rotations.sum())])
    torch.manual_seed(seed)
    model = PointCloudPose().to(device)
    model.drivers = sorted({driver for dataset in (data, held_out) if dataset for driver in dataset.labels["driver"]})
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    if first := _resumed(checkpoint, run, model, optimiser):
        say(f"Resuming from step {first}")
    chances = _chances(data.rotations)
    for step in progress(range(first, steps), "Training", steps - first):
        clouds, rotations = _batch(data, chances, np.random.default_rng([seed, step]))  # the same after a resume
        done = (step + 0.5) / steps
        optimiser.param_groups[0]["lr"] = FASTEST_RATE * min(done / WARM_UP, (1 - done) / (1 - WARM_UP))
        optimiser.zero_grad()
        errors = model.train()(clouds) - torch.from_numpy(rotations).to(device)
        loss = errors.flatten(1).norm(dim=1).mean()  # the chordal distance, 2 √2 sin(angle / 2)
        loss.backward()
        optimiser.step()
        if (step + 1) * CHECKPOINTS // steps > step * CHECKPOINTS // steps:
            model.save(checkpoint, {"run": run, "step": step + 1}, _moments(optimiser))
            if held_out:
                say(f"step {step + 1} of {steps}: {mean_error(model, held_out):.2f} deg on the validation drivers")
    model.save(out)
    checkpoint.unlink()


def mean_error(model: PointCloudPose, data: HeadPoseDataset) -> float:
    """In degrees, over evenly spread frames."""
    rows = np.arange(0, len(data), len(data) // MOST_VALIDATED + 1)
    batches = np.array_split(rows, len(rows) // BATCH + 1)
    found = np.concatenate([model.rotations(data.frames[batch]) for batch in batches])
    return float(degrees_between(Rotation.from_matrix(found), Rotation.from_matrix(data.rotations[rows])).mean())


def _chances(rotations: np.ndarray) -> np.ndarray:
    """Cumulative chances of being drawn. Drivers mostly look ahead, so rare directions are drawn more often."""
    facing = rotations[:, :, 0]
    _, cell, counts = np.unique((facing / DIRECTION_CELL).round(), axis=0, return_inverse=True, return_counts=True)
    weights = (counts[cell.ravel()] + CELL_PRIOR) ** -0.5
    return weights.cumsum() / weights.sum()


def _batch(data: HeadPoseDataset, chances: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """(b, n, 3) `straightened` heads and their (b, 3, 3) rotations.

    They get other shapes than the drivers': each is stretched along its own axes, turned and shifted, and every second
    one is mirrored.
    """
    rows = np.searchsorted(chances[:-1], rng.random(BATCH))
    points = rng.permutation(data.frames.shape[1])[:POINTS]
    clouds, camera_from_straight = straightened(data.frames[rows][:, points])
    straight_from_head = camera_from_straight.mT @ data.rotations[rows]
    turns = Rotation.from_rotvec(rng.normal(0, TURN_SD, (BATCH, 3)), degrees=True).as_matrix()
    turned_from_head = turns @ straight_from_head
    in_head = clouds @ straight_from_head * rng.normal(1, STRETCH_SD, (BATCH, 1, 3))
    clouds = in_head @ turned_from_head.mT + rng.normal(0, SHIFT_SD, (BATCH, 1, 3))
    clouds[::2, :, 0] *= -1
    turned_from_head[::2] = mirrored(turned_from_head[::2])
    return clouds, turned_from_head.astype(np.float32)


def _moments(optimiser: Any) -> dict[str, np.ndarray]:
    return {
        f"optimiser.{index}.{name}": value.cpu().numpy()
        for index, state in optimiser.state_dict()["state"].items()
        for name, value in state.items()
    }


def _resumed(checkpoint: Path, run: str, model: PointCloudPose, optimiser: Any) -> int:
    """The step to go on from."""
    if not checkpoint.exists():
        return 0
    with reading(checkpoint, "a checkpoint", "Delete it to train afresh."):
        header, arrays = FILE.read(checkpoint)
        if header["run"] != run:
            raise MdmError(
                f"{checkpoint}: is of other data or options. Repeat that command, or delete it to start anew."
            )
        model.load_state_dict(PointCloudPose.load(checkpoint).state_dict())
        state: dict[int, dict[str, Any]] = {}
        for key, array in arrays.items():
            if key.startswith("optimiser."):
                _, index, name = key.split(".")
                state.setdefault(int(index), {})[name] = torch.from_numpy(array)
        optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
        return int(header["step"])
