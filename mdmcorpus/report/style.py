"""How charts look."""

from typing import Any

WIDTH = 11  # inches
STYLE: Any = {"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}


def short(text: object, most: int = 24) -> str:
    """Anyone's text, fit for a chart."""
    line = "".join(filter(str.isprintable, " ".join(str(text).split())))
    return line if len(line) <= most else f"{line[: most - 1]}…"
