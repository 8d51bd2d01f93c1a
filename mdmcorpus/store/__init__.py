"""The corpus on disk. This is the only code that knows its folder layout."""
