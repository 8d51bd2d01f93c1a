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


def agreement(sessions: Sequence[SessionView], tiers: Sequence[str], overlap: float) -> pd.DataFrame:
    """A row for each session that two have annotated, and one, with a null `session`, for all of them together.

    The two sides are two tiers; or, of one tier, its two annotators or else its two files.
    """
    pairs, known = {}, set()
    for session in sessions:
        annotations = session.table("annotations")
        known |= set(annotations["tier"])
        if sides := _sides(session.name, annotations, tiers):
            pairs[session.name] = pd.DataFrame(
                _matched(sides[0], sides[1], overlap), columns=["first", "second"], dtype=object
            )
    for name in tiers:
        if plain(name) not in map(plain, known):
            raise unknown("annotated tier", name, known)
    if not pairs:
        raise MdmError(
            f"no session has two annotators' work on {listed(map(repr, tiers))}. "
            "Put both their files in the raw folder, or name their two tiers."
        )
    rows = [{"session": name} | _figures(own) for name, own in pairs.items()]
    return pd.DataFrame([*rows, {"session": None} | _figures(pd.concat(pairs.values()))])


def _sides(session: str, annotations: pd.DataFrame, tiers: Sequence[str]) -> list[pd.DataFrame]:
    sides = [tier(annotations, name) for name in tiers]
    if any(side["start"].isna().sum() > side["device_start"].isna().sum() for side in sides):
        raise MdmError(f"{session}: some annotations are on a clock that is not aligned. Run: mdm sync")
    if len(sides) == 1:
        by = "annotator" if sides[0]["annotator"].nunique() > 1 else "file"
        if len(groups := dict(iter(sides[0].groupby(by, dropna=False)))) > 2:
            raise MdmError(f"{session}: {tiers[0]!r} comes from {listed(groups)}. Give two of them a tier each.")
        sides = list(groups.values())
    sides = [side[side["end"] > side["start"]] for side in sides]
    return sides if len(sides) == 2 and all(map(len, sides)) else []


def _matched(first: pd.DataFrame, second: pd.DataFrame, overlap: float) -> Iterator[tuple[str | None, str | None]]:
    """The values of each matched pair, and of each unmatched span beside None."""
    starts, ends, candidates = second["start"].to_numpy(), second["end"].to_numpy(), []
    for row, (start, end) in enumerate(zip(first["start"], first["end"])):
        shares = (np.minimum(end, ends) - np.maximum(start, starts)) / np.maximum(end - start, ends - starts)
        candidates += [(-shares[other], row, int(other)) for other in np.flatnonzero(shares >= overlap - 1e-9)]
    left, right = (dict(enumerate(map(_comparable, side["value"]))) for side in (first, second))
    for _, row, other in sorted(candidates):
        if row in left and other in right:
            yield left.pop(row), right.pop(other)
    yield from ((value, None) for value in left.values())
    yield from ((None, value) for value in right.values())


def _comparable(value: str) -> str:
    return key if (key := marker_key(value)).isdecimal() else value.strip().casefold()


def _figures(pairs: pd.DataFrame) -> dict[str, float]:
    matched, (first, second) = pairs.dropna(), pairs.count()
    return {
        "first_spans": first,
        "second_spans": second,
        "matched": 2 * len(matched) / (first + second),
        "raw_agreement": (matched["first"] == matched["second"]).mean(),
        "kappa": _kappa(matched),
        "raw_agreement_with_unmatched": (matched["first"] == matched["second"]).sum() / len(pairs),
        "kappa_with_unmatched": _kappa(pairs),
    }


def _kappa(pairs: pd.DataFrame) -> float:
    """Cohen's, with "no span" as one more value. NaN where chance alone would give full agreement."""
    if pairs.empty:
        return np.nan
    first, second = pd.factorize(pairs.to_numpy().T.ravel())[0].reshape(2, -1) + 1
    size = max(first.max(), second.max()) + 1
    chance = np.bincount(first, minlength=size) @ np.bincount(second, minlength=size) / len(pairs) ** 2
    return (np.mean(first == second) - chance) / (1 - chance) if chance < 1 else np.nan
