from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from mdmcorpus.cli.common import DEFAULT_CORPUS, CorpusFolder, Jobs, Seed, Sessions, Shares, running
from mdmcorpus.errors import MdmError

ExportFolder = Annotated[Path, typer.Option(help="The folder to export to.")]


def _flag(name: str, about: str) -> object:
    return typer.Option(f"--{name}", help=about)


def export(
    sessions: Sessions = None,
    parquet: Annotated[bool, _flag("parquet", "Every table, as OUT/<table>/, with a dataset card.")] = False,
    csv: Annotated[bool, _flag("csv", "Every table for a spreadsheet, in OUT/csv/.")] = False,
    training: Annotated[bool, _flag("training", "Head pose with gaze, as OUT/training/.")] = False,
    aligned: Annotated[str | None, typer.Option(metavar="STREAM", help="One table on this camera's frames.")] = None,
    samples: Annotated[
        str | None, typer.Option(metavar="STREAM", help="This camera's pictures or point clouds, with labels.")
    ] = None,
    splits: Annotated[bool, _flag("splits", "Train, validation and test drivers, as OUT/splits.parquet.")] = False,
    elan: Annotated[bool, _flag("elan", "OUT/<session>.eaf, with every video linked at its offset.")] = False,
    proxies: Annotated[
        bool, _flag("proxies", "With --elan: link small, joined, aligned copies of the videos.")
    ] = False,
    table: Annotated[
        list[str] | None, typer.Option(help="With --csv or --aligned: only this table; repeatable.")
    ] = None,
    every: Annotated[int, typer.Option(min=1, help="With --samples: take one frame in so many.")] = 10,
    shares: Shares = (0.6, 0.2, 0.2),
    seed: Seed = 0,
    anonymise: Annotated[bool, _flag("anonymise", "Rename drivers and sessions; drop dates and free text.")] = False,
    gps: Annotated[bool, _flag("gps", "Keep the signals that give the car's position.")] = False,
    out: ExportFolder = Path("export"),
    jobs: Jobs = None,
    corpus: CorpusFolder = DEFAULT_CORPUS,
) -> None:
    """Write tables, training samples or ELAN files for use outside the corpus."""
    from mdmcorpus.export import parquet as tables
    from mdmcorpus.export.sharing import Sharing

    if not (parquet or csv or training or aligned or samples or splits or elan or proxies):
        raise MdmError("say what to export: --parquet, --csv, --training, --aligned, --samples, --splits or --elan")
    if anonymise and (samples or elan or proxies):
        raise MdmError("an anonymised export holds no media. Leave out --samples and --elan, or --anonymise.")
    if table and not (csv or aligned):
        raise MdmError("--table chooses for --csv and --aligned only. Add one of them, or leave it out.")
    with running(corpus, jobs) as runner:
        views, exports = Sharing(runner.corpus, gps, anonymise).views(sessions, out), []
        if parquet:
            exports.append(tables.export_parquet(views, out, runner.pool.sessions))
        if csv:
            from mdmcorpus.export.spreadsheet import export_csv

            exports.append(export_csv(views, table or [], out))
        if training:
            exports.append(tables.export_training(views, out))
        if aligned:
            exports.append(tables.export_aligned(views, aligned.lower(), table or [], out))
        if splits:
            exports.append(tables.export_splits(views, runner.corpus.splits(shares, seed), out))
        if samples:
            from mdmcorpus.export.samples import export_samples

            sides = runner.corpus.splits(shares, seed)
            exports.append(export_samples(views, samples.lower(), every, sides, out, runner.pool))
        if elan or proxies:
            from mdmcorpus.export.elan import export_elan

            exports.append(export_elan(views, proxies, out, runner.pool, runner.fail))
        said = set()
        for line in chain(*exports):
            if line not in said:
                print(line)
                said.add(line)
