"""Each benchmark takes a work folder and yields the rows of one table."""
