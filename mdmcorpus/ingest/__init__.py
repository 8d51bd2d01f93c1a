"""From a raw session folder to the `ingest` step's tables."""
