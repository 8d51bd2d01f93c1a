"""Analyses of a corpus. Tables in, tables out."""
