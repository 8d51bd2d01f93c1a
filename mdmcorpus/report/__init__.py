"""Looking at a corpus: static pages, and playback in Rerun."""
