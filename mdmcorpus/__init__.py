"""Ingest, synchronise, calibrate and label multimodal driver-monitoring recordings."""

import importlib as _importlib
import typing as _typing

from mdmcorpus.errors import MdmError, NoMatchWarning

if _typing.TYPE_CHECKING:
    from mdmcorpus import models
    from mdmcorpus.api.corpus import Corpus, open_corpus
    from mdmcorpus.api.lens import Lens
    from mdmcorpus.api.session import Session

__all__ = ["Corpus", "Lens", "MdmError", "NoMatchWarning", "Session", "models", "open_corpus"]
_HOMES = {"open_corpus": "api.corpus", "Corpus": "api.corpus", "Session": "api.session", "Lens": "api.lens"}


def __getattr__(name: str) -> _typing.Any:
    """Import the API and the models on first use, so that `mdm --help` loads nothing heavy."""
    if name == "models":
        return _importlib.import_module("mdmcorpus.models")
    if name in _HOMES:
        return getattr(_importlib.import_module(f"mdmcorpus.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
