"""The `mdm` command. Each verb imports what it needs only when it runs."""

import io
import sys
from pathlib import Path
from typing import Annotated

import typer

from mdmcorpus.cli import (
    agreement,
    benchmark,
    calibrate,
    demo,
    export,
    gaze,
    glances,
    ingest,
    label,
    pose,
    reference,
    reliability,
    report,
    rig,
    run,
    status,
    sync,
    validate,
    view,
)
from mdmcorpus.errors import MdmError, system_fault

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"mdm {version('mdmcorpus')}")
        raise typer.Exit


@app.callback()
def mdm(
    corpus: Annotated[Path | None, typer.Option(help="The corpus folder; else MDM_CORPUS, else ./corpus.")] = None,
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Turn driver-monitoring recordings into a labelled Parquet corpus. Start with: mdm demo"""


for command in (
    demo.demo,
    run.run,
    ingest.ingest,
    sync.sync,
    calibrate.calibrate,
    label.label,
    export.export,
    status.status,
    validate.validate,
    report.report,
    view.view,
    reference.reference,
    reliability.reliability,
    agreement.agreement,
    glances.glances,
    benchmark.benchmark,
):
    app.command()(command)
app.add_typer(rig.app, name="rig")
app.add_typer(gaze.app, name="gaze")
app.add_typer(pose.app, name="pose")


def main(arguments: list[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace", line_buffering=True)
    try:
        app(arguments, prog_name="mdm")
    except MdmError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(f"error: {system_fault(error)}")
