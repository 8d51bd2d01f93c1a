"""Every device's clock on the session's: by shared sound, by a clap that is seen, or by hand."""
