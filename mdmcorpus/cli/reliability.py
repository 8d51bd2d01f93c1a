from pathlib import Path
from typing import Annotated

import typer

from mdmcorpus.cli.common import DEFAULT_CORPUS, CorpusFolder, Jobs, Seed, Sessions, opened, running


def reliability(
    sessions: Sessions = None,
    out: Annotated[Path, typer.Option(help="The folder for the tables and the figure.")] = Path("reliability"),
    seed: Seed = 0,
    jobs: Jobs = None,
    corpus: CorpusFolder = DEFAULT_CORPUS,
) -> None:
    """Compare the cap's rotation from subsets of its tags with that from all of them."""
    from mdmcorpus.analysis.reliability import fewest_tags, subset_reliability, tags_seen
    from mdmcorpus.report.reliability import write_reliability

    with running(corpus, jobs) as runner:
        chosen = opened(corpus, sessions, "cap_pose", "Run: mdm label --only cap")
        table = subset_reliability(chosen, runner.pool, seed)
        seen = tags_seen(chosen)
    write_reliability(table, seen, out)
    means = table.pivot_table("mean", "n_tags", ["estimator", "axis"], sort=False)
    print(f"Mean difference from all tags, in degrees:\n{means.round(3).to_string(na_rep='')}")
    print(f"Largest standard error, as a share of its mean: {(table['standard_error'] / table['mean']).max():.0%}")
    fewest = fewest_tags(table).to_string(na_rep="never", float_format="%.0f")
    print(f"\nFewest tags that stay under 1 degree:\n{fewest}")
    posed = seen[seen["n_tags"] > 0]
    mean_tags = posed["n_tags"] @ posed["frames"] / posed["frames"].sum()
    print(f"\nA posed frame has {mean_tags:.1f} tags on average. Wrote {out}.")
