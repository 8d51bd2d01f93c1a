"""Gaze regions from head pose, as scikit-learn estimators; and head pose from point clouds, which needs PyTorch."""

from typing import Any

from mdmcorpus.errors import extra
from mdmcorpus.models.catalog import PUBLIC, PUBLIC_WITH_TORCH, imported

__all__ = sorted(PUBLIC)  # `import *` must work without PyTorch


def __getattr__(name: str) -> Any:
    """Each is imported on first use, since scikit-learn and PyTorch take seconds to load."""
    if name in PUBLIC_WITH_TORCH:
        extra("torch", "learn", name)
        return imported(PUBLIC_WITH_TORCH[name])
    if name in PUBLIC:
        return imported(PUBLIC[name])
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*PUBLIC, *PUBLIC_WITH_TORCH]
