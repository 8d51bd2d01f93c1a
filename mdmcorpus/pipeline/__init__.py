"""The only code that decides what runs, and where."""
