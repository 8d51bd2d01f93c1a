"""What the calls of a corpus and of a session do alike with their arguments."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, overload

import pandas as pd

from mdmcorpus.annotations.tiers import inside
from mdmcorpus.errors import MdmError, NoMatchWarning
from mdmcorpus.query.session import SessionView
from mdmcorpus.store.tables import declared

Names = str | Sequence[str]  # one, or several


@overload
def as_list(names: Names) -> list[str]: ...
@overload
def as_list(names: None) -> None: ...
def as_list(names: Names | None) -> list[str] | None:
    if names is None:
        return None
    return [names] if isinstance(names, str) else list(names)


def warn_unmatched(messages: Iterable[str]) -> None:
    """The warnings point at the user's own call."""
    for message in messages:
        warnings.warn(message, NoMatchWarning, stacklevel=3)


def selected(session: SessionView, name: str, during: Mapping[str, Any], columns: list[str] | None) -> pd.DataFrame:
    times = declared(name).times
    if not times:
        raise MdmError(f"the table {name!r} has no times to select by. Read it with table().")
    t = session.table(name, times[:1])[times[0]].to_numpy()
    return session.table(name, columns)[inside(session.table("annotations"), t, during)].reset_index(drop=True)
