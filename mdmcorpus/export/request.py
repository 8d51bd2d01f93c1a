"""What every export is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from mdmcorpus.export.sharing import SharedSession, Sharing
from mdmcorpus.pipeline.pools import Pool
from mdmcorpus.store.draws import USUAL_SHARES


@dataclass(frozen=True)
class Request:
    sharing: Sharing
    sessions: Sequence[SharedSession]
    out: Path
    pool: Pool
    fail: Callable[[str], None]  # reports one session's error, and lets the others go on
    tables: Sequence[str] = ()
    every: int = 1
    shares: Sequence[float] = USUAL_SHARES
    seed: int = 0
    proxies: bool = False

    def splits(self) -> pd.DataFrame:
        return self.sharing.corpus.splits(self.shares, self.seed)
