"""The error that users see, and helpers that word it."""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from importlib import import_module
from pathlib import Path
from typing import Any

MOST_MATCHES = 3
LEAST_LIKENESS = 0.75  # by difflib's ratio, which allows about one wrong letter in four


class MdmError(Exception):
    """A fault that the user can mend. The message names the input, the cause and the remedy."""


class NoMatchWarning(UserWarning):
    """A value that a query asked for occurs nowhere. The message names the nearest ones that do."""


def unknown(kind: str, name: str, valid: Iterable[str]) -> MdmError:
    """The error for a name that is not among the valid ones."""
    names = sorted(valid)
    if near := near_matches(name, names):
        return MdmError(f"there is no {kind} {name!r}. Did you mean {' or '.join(map(repr, near))}?")
    return MdmError(f"there is no {kind} {name!r}. Choose from: {listed(names, 30) or '(none yet)'}")


def near_matches(name: str, names: Sequence[str]) -> list[str]:
    """The few names that are most like one, in any letter case: as a whole or, failing that, in a part."""
    wanted = name.casefold().strip("*?")
    folded = {other: other.casefold() for other in names}
    close = get_close_matches(wanted, set(folded.values()), MOST_MATCHES, LEAST_LIKENESS)

    def has_close_word(text: str) -> bool:
        return bool(get_close_matches(wanted, re.findall(r"[^\W_]+", text), 1, LEAST_LIKENESS))

    same = [other for other in names if folded[other] == wanted]
    alike = [other for spelling in close for other in names if folded[other] == spelling]
    partly = [
        other for other in names if len(wanted) > 2 and (wanted in folded[other] or has_close_word(folded[other]))
    ]
    return (same or alike or partly)[:MOST_MATCHES]


def quoted(word: object) -> str:
    """A word as it must be typed in a suggested command."""
    text = str(word)
    return text if re.fullmatch(r"[\w+=.,:/@-]+", text) else shlex.quote(text)  # which would quote every accent too


def extra(module: str, name: str, user: object = None) -> Any:
    """A module that only one of the package's extras installs."""
    try:
        return import_module(module)
    except ImportError as error:
        subject = f"{user}:" if user else "this command"
        raise MdmError(f'{subject} needs the {name} extra. In the checkout, run: pip install ".[{name}]"') from error


def system_fault(error: OSError) -> str:
    place = f"{error.filename}: " if error.filename else ""
    return f"{place}{error.strerror or error}. Stored work is safe; mend that and run the command again."


def listed(items: Iterable[object], most: int = 8) -> str:
    """Items as text for a message, cut short when there are many."""
    texts = [str(item) for item in items]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "")


@contextmanager
def reading(path: Path, kind: str, remedy: str = "Copy it again from its source, or move it away.") -> Iterator[None]:
    """Word whatever a parser raises on a bad file as an error about that file."""
    try:
        yield
    except MdmError:
        raise
    except Exception as error:  # third-party parsers raise every type, bare Exception included
        cause = getattr(error, "strerror", None) or str(error).strip().split("\n")[0] or type(error).__name__
        raise MdmError(f"{path}: cannot be read as {kind} ({cause[:200]}). {remedy}") from error
