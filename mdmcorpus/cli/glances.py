from pathlib import Path
from typing import Annotated

import typer

from mdmcorpus.cli.common import DEFAULT_CORPUS, CorpusFolder, Sessions, opened
from mdmcorpus.cli.gaze import Zones
from mdmcorpus.errors import MdmError


def glances(
    sessions: Sessions = None,
    tier: Annotated[str | None, typer.Option(help="A tier whose values are zones; by default, the protocol's.")] = None,
    model: Annotated[Path | None, typer.Option(help="A file from `mdm gaze train`, in place of a tier.")] = None,
    zones: Zones = None,
    road: Annotated[list[str], typer.Option(help="A zone that is the road. Repeat it for several.")] = ["road"],  # noqa: B006
    out: Annotated[Path, typer.Option(help="The Parquet file to write.")] = Path("glances.parquet"),
    corpus: CorpusFolder = DEFAULT_CORPUS,
) -> None:
    """Count and time glances for each driver, activity and zone."""
    from mdmcorpus.analysis.glances import glance_table
    from mdmcorpus.calibrate.folder import RigFolder
    from mdmcorpus.export.owned import write_frame
    from mdmcorpus.models.gaze.glance_sources import from_model, from_tier

    if tier and model:
        raise MdmError("give either --tier or --model, not both.")
    rig_zones = RigFolder(zones).settings.zones if zones else None
    if model:
        source = from_model(opened(corpus, sessions, "head_pose", "Run: mdm label"), model, rig_zones, road)
    else:
        source = from_tier(opened(corpus, sessions, "annotations", "Run: mdm ingest RAW"), tier, rig_zones, road)
    table = glance_table(source.spans, road, source.name)
    write_frame(out, table)
    print(table.drop(columns="source").round(2).to_string(index=False, max_rows=80, na_rep=""))
    print(f"Source: {source.name}. Time without a zone counts as unknown, not as the road.\nWrote {out}")
