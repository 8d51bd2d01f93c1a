"""The error that users see, and helpers that word it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib import import_module
from pathlib import Path
from typing import Any


class MdmError(Exception):
    """A fault that the user can mend. The message names the input, the cause and the remedy."""


def unknown(kind: str, name: str, valid: Iterable[str]) -> MdmError:
    """The error for a name that is not among the valid ones."""
    names = sorted(valid)
    if close := get_close_matches(name, names, n=1, cutoff=0.75):
        return MdmError(f"there is no {kind} {name!r}. Did you mean {close[0]!r}?")
    return MdmError(f"there is no {kind} {name!r}. Choose from: {listed(names, 30) or '(none yet)'}")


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
