from pathlib import Path
from typing import Annotated

import typer

from mdmcorpus.cli.common import DEFAULT_CORPUS, CorpusFolder, Sessions, opened
from mdmcorpus.errors import MdmError


def agreement(
    tier: Annotated[
        list[str], typer.Option(help="The tier that two have annotated; or, given twice, their two tiers.")
    ],
    sessions: Sessions = None,
    overlap: Annotated[float, typer.Option(min=0.01, max=1, help="Of the longer span, for two to match.")] = 0.6,
    out: Annotated[Path, typer.Option(help="The Parquet file to write.")] = Path("agreement.parquet"),
    corpus: CorpusFolder = DEFAULT_CORPUS,
) -> None:
    """Measure how far two annotators agree."""
    from mdmcorpus.analysis import agreement as analysis
    from mdmcorpus.export.owned import write_frame

    if len(tier) > 2:
        raise MdmError("--tier is given more than twice. Name one tier, or two.")
    table = analysis.agreement(opened(corpus, sessions, "annotations", "Run: mdm ingest RAW"), tier, overlap)
    write_frame(out, table.assign(rule=(rule := analysis.RULE.format(overlap=overlap))))
    print(table.fillna({"session": "(all)"}).round(3).to_string(index=False))
    print(f"{rule}\nWrote {out}")
