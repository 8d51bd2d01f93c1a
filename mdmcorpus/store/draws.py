"""Random choices about drivers that must never change once made: their split, and their pseudonyms."""

import os
import re
import secrets
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import pandas as pd

from mdmcorpus.errors import MdmError
from mdmcorpus.store.durable import digest, read_json, write_json
from mdmcorpus.store.locks import locked

SPLITS = ("train", "validation", "test")
USUAL_SHARES = (0.6, 0.2, 0.2)
PSEUDONYM = re.compile(r"session-[0-9a-f]{10}\b")


def _remembered(corpus: Path, name: str, keys: Iterable[str], draw: Callable[[dict[str, str]], str]) -> dict[str, str]:
    """A value for each key: the one that it was given before, else a new one."""
    file = corpus / "decisions.json"
    with locked(corpus, "decisions"):
        decisions = read_json(file) or {}
        drawn = decisions.get(name) or {}
        new = [key for key in keys if key not in drawn]
        for key in new:
            drawn[key] = draw(drawn)
        if new and os.access(corpus, os.W_OK):
            write_json(file, decisions | {name: drawn})
    return drawn


def splits(corpus: Path, drivers: Mapping[str, str], shares: Sequence[float], seed: int) -> pd.DataFrame:
    """In a seeded order, each new driver joins the split that is furthest below its share; an empty one first."""
    if len(shares) != len(SPLITS) or not all(0 <= share < float("inf") for share in shares) or not sum(shares):
        raise MdmError("give three shares, for train, validation and test, such as 0.6 0.2 0.2")
    wanted = {name: share / sum(shares) for name, share in zip(SPLITS, shares) if share}

    def neediest(drawn: dict[str, str]) -> str:
        counts = Counter(drawn.values())
        return max(
            (name for name in ("train", "test", "validation") if name in wanted),
            key=lambda name: (not counts[name], (wanted[name] * (len(drawn) + 1) - counts[name]) * bool(counts[name])),
        )

    order = sorted(set(drivers.values()), key=lambda driver: digest([seed, driver]))
    name = f"splits {' '.join(f'{wanted.get(name, 0):.4f}' for name in SPLITS)}, seed {seed}"
    drawn = _remembered(corpus, name, order, neediest)
    rows = [(session, driver, drawn[driver]) for session, driver in drivers.items()]
    return pd.DataFrame(rows, columns=["session", "driver", "split"])


def pseudonyms(corpus: Path, kind: str, names: Iterable[str]) -> dict[str, str]:
    """Random names, which say nothing of the order of recording. Only the corpus holds the key."""
    return _remembered(corpus, f"{kind} pseudonyms", dict.fromkeys(names), lambda _: f"{kind}-{secrets.token_hex(5)}")
