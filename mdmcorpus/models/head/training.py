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

CHECKS, FASTEST_RATE, WARM_UP = 20, 4e-3, 0.05
MOST_VALIDATED = 1000
TURN_SD, STRETCH_SD, SHIFT_SD = 6, 0.04, 0.004  # degrees, share, metres


def chosen_device(name: str | None) -> Any:
    try:
        return torch.zeros(1, device=name or ("cuda" if torch.cuda.is_available() else "cpu")).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise MdmError(
            f"--device {name}: PyTorch cannot use it here. Choose cpu, or install its CUDA build."
        ) from error


def train(
    data: HeadPoseDataset, held_out: HeadPoseDataset | None, out: Path, steps: int, seed: int, device: Any,
    say: Callable[[str], None],
) -> None:  # fmt: skip
    """The checkpoint lies beside `out` until that is written."""
    checkpoint = out.with_name(f"{out.name}.checkpoint")
    run = digest([steps, seed, data.labels[["session", "frame"]].to_json(), float(data.rotations.sum())])
    torch.manual_seed(seed)
    model = PointCloudPose().to(device)
    model.drivers = sorted({driver for own in (data, held_out) if own for driver in own.labels["driver"]})
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.02, fused=True)
    if first := _resumed(checkpoint, run, model, optimiser):
        say(f"Resuming from step {first}")
    chances = _chances(data.rotations)
    for step in progress(range(first, steps), "Training", steps - first):
        clouds, rotations = _batch(data, chances, np.random.default_rng([seed, step]))
        done = (step + 0.5) / steps
        optimiser.param_groups[0]["lr"] = FASTEST_RATE * min(done / WARM_UP, (1 - done) / (1 - WARM_UP))
        optimiser.zero_grad()
        (model.train()(clouds) - torch.from_numpy(rotations).to(device)).flatten(1).norm(dim=1).mean().backward()
        optimiser.step()
        if (step + 1) * CHECKS // steps > step * CHECKS // steps:
            model.save(checkpoint, {"run": run, "step": step + 1}, _moments(optimiser))
            if held_out:
                say(f"step {step + 1} of {steps}: {mean_error(model, held_out):.2f} deg on the validation drivers")
    model.save(out)
    checkpoint.unlink()


def mean_error(model: PointCloudPose, data: HeadPoseDataset) -> float:
    rows = np.arange(0, len(data), len(data) // MOST_VALIDATED + 1)
    found = np.concatenate([model.rotations(data.frames[own]) for own in np.array_split(rows, len(rows) // BATCH + 1)])
    return float(degrees_between(Rotation.from_matrix(found), Rotation.from_matrix(data.rotations[rows])).mean())


def _chances(rotations: np.ndarray) -> np.ndarray:
    """Cumulative chances of being drawn. Drivers mostly look ahead, so rare directions are drawn more often."""
    _, cell, counts = np.unique((rotations[:, :, 0] * 4).round(), axis=0, return_inverse=True, return_counts=True)
    weights = (counts[cell.ravel()] + 10.0) ** -0.5
    return weights.cumsum() / weights.sum()


def _batch(data: HeadPoseDataset, chances: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Heads of other shapes than the drivers': stretched along their own axes, turned, shifted and mirrored."""
    rows = np.searchsorted(chances[:-1], rng.random(BATCH))
    clouds, camera_from_straight = straightened(data.frames[rows][:, rng.permutation(data.frames.shape[1])[:POINTS]])
    rotations = camera_from_straight.mT @ data.rotations[rows]
    turned = Rotation.from_rotvec(rng.normal(0, TURN_SD, (BATCH, 3)), degrees=True).as_matrix() @ rotations
    clouds = (clouds @ rotations * rng.normal(1, STRETCH_SD, (BATCH, 1, 3))) @ turned.mT
    clouds += rng.normal(0, SHIFT_SD, (BATCH, 1, 3))
    clouds[::2, :, 0], turned[::2] = -clouds[::2, :, 0], mirrored(turned[::2])
    return clouds, turned.astype(np.float32)


def _moments(optimiser: Any) -> dict[str, np.ndarray]:
    states = optimiser.state_dict()["state"].items()
    return {f"optimiser.{index}.{name}": value.cpu().numpy() for index, own in states for name, value in own.items()}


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
        for key in (key for key in arrays if key.startswith("optimiser.")):
            _, index, name = key.split(".")
            state.setdefault(int(index), {})[name] = torch.from_numpy(arrays[key])
        optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
        return int(header["step"])
