"""How far two annotators agree on a tier."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from mdmcorpus.annotations.markers import marker_key
from mdmcorpus.annotations.tiers import tier
from mdmcorpus.errors import MdmError, listed, unknown
from mdmcorpus.formats.table import plain
from mdmcorpus.query.session import SessionView

RULE = (
    "Two spans match if they overlap by at least {overlap:.0%} of the longer one. Each span matches at most once, "
    "the best overlaps first. Values are compared without letter case or padding, and marker numbers in any spelling."
)
SHARE_ROUNDING = 1e-9  # so that an overlap of exactly the limit matches


def agreement(sessions: Sequence[SessionView], tiers: Sequence[str], overlap: float) -> pd.DataFrame:
    """A row for each session that two have annotated, and one, with a null `session`, for all of them together.

    The two sides are two tiers; or, of one tier, its two annotators or else its two files.
    """
    pairs_by_session = {}
    known_tiers: set[str] = set()
    for session in sessions:
        annotations = session.table("annotations")
        known_tiers.update(annotations["tier"])
        if sides := _two_sides(session.name, annotations, tiers):
            pairs = _paired_values(*sides, overlap)
            pairs_by_session[session.name] = pd.DataFrame(pairs, columns=["first", "second"], dtype=object)
    for name in tiers:
        if plain(name) not in map(plain, known_tiers):
            raise unknown("annotated tier", name, known_tiers)
    if not pairs_by_session:
        raise MdmError(
            f"no session has two annotators' work on {listed(map(repr, tiers))}. "
            "Put both their files in the raw folder, or name their two tiers."
        )
    rows = [{"session": name} | _figures(pairs) for name, pairs in pairs_by_session.items()]
    together = {"session": None} | _figures(pd.concat(pairs_by_session.values()))
    return pd.DataFrame([*rows, together])


def _two_sides(
    session: str, annotations: pd.DataFrame, tiers: Sequence[str]
) -> tuple[pd.DataFrame, pd.DataFrame] | None:
    """The two sets of spans to compare; None unless the session has both."""
    sides = [tier(annotations, name) for name in tiers]
    if any(side["start"].isna().sum() > side["device_start"].isna().sum() for side in sides):
        raise MdmError(f"{session}: some annotations are on a clock that is not aligned. Run: mdm sync")
    if len(sides) == 1:
        author = "annotator" if sides[0]["annotator"].nunique() > 1 else "file"
        by_author = dict(iter(sides[0].groupby(author, dropna=False)))
        if len(by_author) > 2:
            raise MdmError(f"{session}: {tiers[0]!r} comes from {listed(by_author)}. Give two of them a tier each.")
        sides = list(by_author.values())
    sides = [side[side["end"] > side["start"]] for side in sides]
    if len(sides) != 2 or any(side.empty for side in sides):
        return None
    return sides[0], sides[1]


def _overlapping_rows(first: pd.DataFrame, second: pd.DataFrame, overlap: float) -> list[tuple[int, int]]:
    """The pairs of row numbers whose spans overlap enough, the best overlap first."""
    starts, ends = second["start"].to_numpy(), second["end"].to_numpy()
    candidates = []
    for first_row, (start, end) in enumerate(zip(first["start"], first["end"])):
        shared = np.minimum(end, ends) - np.maximum(start, starts)
        shares = shared / np.maximum(end - start, ends - starts)
        for second_row in np.flatnonzero(shares >= overlap - SHARE_ROUNDING):
            candidates.append((-shares[second_row], first_row, int(second_row)))
    return [(first_row, second_row) for _, first_row, second_row in sorted(candidates)]


def _paired_values(
    first: pd.DataFrame, second: pd.DataFrame, overlap: float
) -> Iterator[tuple[str | None, str | None]]:
    """The values of each matched pair, and of each unmatched span beside None."""
    unmatched_first = dict(enumerate(map(_comparable, first["value"])))
    unmatched_second = dict(enumerate(map(_comparable, second["value"])))
    for first_row, second_row in _overlapping_rows(first, second, overlap):
        if first_row in unmatched_first and second_row in unmatched_second:
            yield unmatched_first.pop(first_row), unmatched_second.pop(second_row)
    yield from ((value, None) for value in unmatched_first.values())
    yield from ((None, value) for value in unmatched_second.values())


def _comparable(value: str) -> str:
    key = marker_key(value)
    return key if key.isdecimal() else value.strip().casefold()


def _figures(pairs: pd.DataFrame) -> dict[str, float]:
    n_first, n_second = pairs.count()
    matched = pairs.dropna()
    agrees = matched["first"] == matched["second"]
    return {
        "first_spans": n_first,
        "second_spans": n_second,
        "matched": 2 * len(matched) / (n_first + n_second),
        "raw_agreement": agrees.mean(),
        "kappa": _kappa(matched),
        "raw_agreement_with_unmatched": agrees.sum() / len(pairs),
        "kappa_with_unmatched": _kappa(pairs),
    }


def _kappa(pairs: pd.DataFrame) -> float:
    """Cohen's kappa, (observed - chance) / (1 - chance), with "no span" as one more value.

    NaN where chance alone would give full agreement.
    """
    if pairs.empty:
        return np.nan
    codes, values = pd.factorize(pairs.to_numpy().T.ravel())
    first, second = codes.reshape(2, -1) + 1  # "no span" has the code -1, and becomes 0
    n_codes = len(values) + 1
    observed = np.mean(first == second)
    chance = np.bincount(first, minlength=n_codes) @ np.bincount(second, minlength=n_codes) / len(pairs) ** 2
    return (observed - chance) / (1 - chance) if chance < 1 else np.nan
