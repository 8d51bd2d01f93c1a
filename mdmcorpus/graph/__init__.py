"""What each step may read, and from that, the steps' order and which of their results are out of date."""
