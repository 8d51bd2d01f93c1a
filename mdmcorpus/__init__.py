"""Ingest, synchronise, calibrate and label multimodal driver-monitoring recordings."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mdmcorpus.errors import MdmError

if TYPE_CHECKING:
    from mdmcorpus import models
    from mdmcorpus.store.corpus import Corpus, Session, open_corpus

__all__ = ["Corpus", "MdmError", "Session", "models", "open_corpus"]


def __getattr__(name: str) -> Any:
    """Import the store and the models on first use, so that `mdm --help` loads nothing heavy."""
    if name == "models":
        return import_module("mdmcorpus.models")
    if name in __all__:
        return getattr(import_module("mdmcorpus.store.corpus"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
