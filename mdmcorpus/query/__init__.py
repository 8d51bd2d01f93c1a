"""Reading a session: what steps, analyses and exports share."""
