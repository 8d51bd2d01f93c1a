"""What users hold in Python. Each class wraps an inner one, so that completion shows only what the manual documents."""
