"""Which marker an annotator meant."""

import re

import pandas as pd

from mdmcorpus.formats.table import plain

NUMBERED = re.compile(r"(?:(?:marker|m|no)[\s._:-]*)?#?0*(?P<number>\d+)(?:[.,]0*)?")


def marker_key(text: str) -> str:
    """The same for `14`, ` 14 `, `14.0`, `014` and `marker 14`; and for a name in any letter case."""
    text = text.strip().casefold()
    if numbered := NUMBERED.fullmatch(text):
        return numbered["number"]
    return plain(text.removeprefix("marker")) if text[:1].isalpha() else text


def marker_names(values: pd.Series, names: list[str]) -> pd.Series:
    """The marker that each annotated value means; null where it means none."""
    markers = {marker_key(name): name for name in names} | {name: name for name in names}
    meant = [markers.get(text.strip()) or markers.get(marker_key(text)) for text in values]
    return pd.Series(meant, values.index, "str")
