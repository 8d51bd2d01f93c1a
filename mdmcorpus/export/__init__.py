"""What leaves the corpus."""
