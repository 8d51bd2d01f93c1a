from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mdmcorpus.cli.benchmark import Absolute, ScoresFolder, score
from mdmcorpus.cli.common import DEFAULT_CORPUS, CorpusFolder, Jobs, Seed, Sessions, Shares, opened, running, say
from mdmcorpus.errors import MdmError, extra, listed

if TYPE_CHECKING:
    import pandas as pd

    from mdmcorpus.models.head.network import PointCloudPose
    from mdmcorpus.query.session import SessionView

app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Head pose from point clouds: train, evaluate and use models."
)

ICP = "icp"
Stream = Annotated[str | None, typer.Option(help="The depth camera, if there are several.")]
Device = Annotated[str | None, typer.Option(help="cpu or cuda; cuda by default, if there is one.")]
Model = Annotated[str, typer.Argument(help=f"A file from `mdm pose train`, or {ICP} for the untrained baseline.")]


@app.command()
def train(
    sessions: Sessions = None,
    out: Annotated[Path, typer.Option(help="The model file to write.")] = Path("pose.npz"),
    steps: Annotated[int, typer.Option(min=1, help="Batches of 32 frames to learn from.")] = 15_000,
    frames: Annotated[int, typer.Option(min=1, help="About the most frames to take of a session.")] = 3000,
    shares: Shares = (0.6, 0.2, 0.2),
    seed: Seed = 0,
    stream: Stream = None,
    device: Device = None,
    jobs: Jobs = None,
    corpus: CorpusFolder = DEFAULT_CORPUS,
) -> None:
    """Train the point-cloud network on the train split's drivers. Run it again to resume."""
    torch = extra("torch", "learn")
    from mdmcorpus.models.head import training
    from mdmcorpus.models.head.dataset import HeadPoseDataset
    from mdmcorpus.models.head.network import FILE
    from mdmcorpus.models.head.predictions import depth_stream
    from mdmcorpus.pipeline.pools import cores
    from mdmcorpus.query.corpus import CorpusView

    FILE.check_replaceable(out)
    labelled = opened(corpus, sessions, "head_pose", "Run: mdm label")
    camera = depth_stream(labelled, stream)
    torch_device = training.chosen_device(device)
    split_of = CorpusView.open(corpus).splits(shares, seed).set_index("session")["split"]
    out.parent.mkdir(parents=True, exist_ok=True)
    with_camera = [session for session in labelled if camera in session.devices("depth")]
    datasets = {}
    for split in ("train", "validation"):
        if members := [session for session in with_camera if split_of[session.name] == split]:
            names = [session.name for session in members]
            every = _frame_step(members, camera, frames)
            dataset = HeadPoseDataset(corpus, camera, sessions=names, every=every, jobs=jobs)
            say(f"{split}: {len(dataset)} frames of {dataset.labels['driver'].nunique()} drivers")
            datasets[split] = dataset
    if "train" not in datasets:
        raise MdmError("none of these sessions' drivers is in the train split. Name others, or pass --shares 1 0 0.")
    torch.set_num_threads(jobs or cores())
    training.train(datasets["train"], datasets.get("validation"), out, steps, seed, torch_device, say)
    print(f"Wrote {out}. To score it on other drivers: mdm pose evaluate {out}")


def _frame_step(sessions: list["SessionView"], camera: str, most_frames: int) -> int:
    """Taking one frame in so many leaves a session of average length with at most `most_frames`."""
    n_frames = sum(len(session.table("frames", ["frame"], where={"stream": camera})) for session in sessions)
    return n_frames // (len(sessions) * most_frames) + 1


def _network(model: str, device: str | None) -> "PointCloudPose | None":
    """None stands for ICP."""
    if model == ICP:
        return None
    extra("torch", "learn").set_num_threads(1)
    from mdmcorpus.models.head.network import PointCloudPose
    from mdmcorpus.models.head.training import chosen_device

    return PointCloudPose.load(model).to(chosen_device(device))


def _predicted(
    model: "PointCloudPose | None", sessions: list["SessionView"], stream: str | None, corpus: Path, jobs: int | None
) -> "pd.DataFrame":
    import pandas as pd

    from mdmcorpus.models.head.predictions import depth_stream, predictions

    camera = depth_stream(sessions, stream)
    with running(corpus, jobs) as runner:
        with_camera = [session for session in sessions if camera in session.devices("depth")]
        return pd.concat(runner.pool.map(partial(predictions, model, camera), with_camera), ignore_index=True)


@app.command()
def predict(
    model: Model,
    sessions: Sessions = None,
    out: Annotated[Path, typer.Option(help="The Parquet file to write.")] = Path("pose-predictions.parquet"),
    stream: Stream = None,
    device: Device = None,
    jobs: Jobs = None,
    corpus: CorpusFolder = DEFAULT_CORPUS,
) -> None:
    """Estimate the head's rotation in every depth frame, without the cap."""
    from mdmcorpus.export.owned import check_replaceable, write_frame

    check_replaceable(out)
    network = _network(model, device)
    rows = _predicted(network, opened(corpus, sessions, "cameras", "Run: mdm label"), stream, corpus, jobs)
    write_frame(out, rows)
    print(f"Wrote {out}: {rows['yaw'].count()} of {len(rows)} frames have a prediction")


@app.command()
def evaluate(
    model: Model,
    sessions: Sessions = None,
    out: ScoresFolder = Path("pose-evaluation"),
    absolute: Absolute = False,
    stream: Stream = None,
    device: Device = None,
    jobs: Jobs = None,
    corpus: CorpusFolder = DEFAULT_CORPUS,
) -> None:
    """Score a model beside ICP, on the drivers that it has neither learnt from nor been validated on."""
    from mdmcorpus.analysis.estimates import table_estimates
    from mdmcorpus.export.owned import write_frame

    network = _network(model, device)
    labelled = opened(corpus, sessions, "head_pose", "Run: mdm label")
    seen = [session for session in labelled if network is not None and session.driver in network.drivers]
    unseen = [session for session in labelled if session not in seen]
    if not unseen or (sessions and seen):
        raise MdmError(
            f"{model}: knows the drivers of {listed(session.name for session in seen)}. Choose other drivers' sessions."
        )
    models: dict[str, PointCloudPose | None] = {ICP: None} if network is None else {"network": network, ICP: None}
    estimators = {}
    for name, estimator in models.items():
        file = out / f"{name}.parquet"
        rows = _predicted(estimator, unseen, stream, corpus, jobs)
        write_frame(file, rows)
        estimators[name] = table_estimates(rows, file, {session.name: session for session in unseen})
    score(estimators, absolute, None, out)
