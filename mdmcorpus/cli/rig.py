import re
from pathlib import Path
from typing import Annotated

import typer

from mdmcorpus.cli.common import Jobs
from mdmcorpus.errors import MdmError

app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Set up a rig folder: its settings, tags and lenses."
)
Folder = Annotated[Path, typer.Argument(help="The rig folder.")]

FEWEST_CORNERS = 3  # along each side of a chessboard
# Beyond these rules of thumb, a lens's calibration comes with a warning.
WORST_FOCAL_SD = 0.003  # of the focal length
LEAST_REACH = 0.8  # of the way to the picture's corners


@app.command()
def init(rig: Folder) -> None:
    """Start a rig folder with a commented rig.toml."""
    from importlib.resources import files

    if (rig / "rig.toml").exists():
        raise MdmError(f"{rig / 'rig.toml'}: exists already. Edit it, or name another folder.")
    for name in ("lenses", "survey", "reference"):
        (rig / name).mkdir(parents=True, exist_ok=True)
    (rig / "rig.toml").write_bytes((files("mdmcorpus.settings") / "rig_template.toml").read_bytes())
    print(f"Wrote {rig / 'rig.toml'}. Edit it, then print its tags: mdm rig tags {rig}")


@app.command()
def tags(
    rig: Folder,
    out: Annotated[Path | None, typer.Option(help="The PDF to write; RIG/tags.pdf by default.")] = None,
    helpers: Annotated[int, typer.Option(min=0, max=500, help="Extra tags, which link the survey's photos.")] = 40,
) -> None:
    """Write the rig's tags, and a chessboard, as a PDF to print at true size."""
    from mdmcorpus.calibrate.folder import RigFolder
    from mdmcorpus.report.printing import write_tags

    path = out or rig / "tags.pdf"
    n_pages = write_tags(RigFolder(rig).settings, helpers, path)
    print(f"Wrote {path}, {n_pages} pages. Print it at 100% on matt paper.")


@app.command()
def lens(
    pictures: Annotated[list[Path], typer.Argument(help="Photos or videos of a chessboard, or folders of them.")],
    out: Annotated[Path, typer.Option(help="The OpenCV YAML file to write, such as RIG/lenses/back.yaml.")],
    corners: Annotated[str, typer.Option(help="The chessboard's inner corners.")] = "9x6",
    fisheye: Annotated[bool, typer.Option("--fisheye", help="Fit the fisheye model, as a wide lens needs.")] = False,
    jobs: Jobs = None,
) -> None:
    """Calibrate a lens from pictures of a chessboard."""
    from mdmcorpus.calibrate.chessboard import calibrate_lens
    from mdmcorpus.export.owned import MARK, check_replaceable
    from mdmcorpus.formats.lens import opencv_yaml
    from mdmcorpus.pipeline.pools import local_pool
    from mdmcorpus.store.durable import replacing

    pattern = _chessboard_pattern(corners)
    check_replaceable(out)
    with local_pool(jobs) as pool:
        fit = calibrate_lens(pictures, pattern, fisheye, pool)
    with replacing(out) as partial:
        partial.write_text(f"{opencv_yaml(fit.lens)}# {MARK}\n")
    print(f"Wrote {out}: {fit.rms:.2f} px RMS over {fit.views} of {fit.pictures} pictures")
    print(
        f"  fx {fit.lens.fx:.1f} (sd {fit.focal_sd:.1f}), cx {fit.lens.cx:.1f}, cy {fit.lens.cy:.1f}, "
        f"k1 {fit.lens.distortion[0]:.3f}"
    )
    if fit.focal_sd > WORST_FOCAL_SD * fit.lens.fx:
        share = fit.focal_sd / fit.lens.fx
        print(f"  Distances will be uncertain by {share:.1%}. More pictures, close and tilted, lower that.")
    if fit.reach < LEAST_REACH:
        print(
            f"  The board came only {fit.reach:.0%} of the way to the corners; beyond that, the lens is extrapolated."
        )


def _chessboard_pattern(corners: str) -> tuple[int, int]:
    if counts := re.fullmatch(r"\s*(\d\d?)\s*[x,]\s*(\d\d?)\s*", corners.lower()):
        pattern = int(counts[1]), int(counts[2])
        if min(pattern) >= FEWEST_CORNERS:
            return pattern
    raise MdmError(f"--corners {corners}: is not a chessboard's inner corners. Write it like 9x6.")
