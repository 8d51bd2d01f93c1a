"""Tiers, the protocol, marker names, edits and proposals."""
