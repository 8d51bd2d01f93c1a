"""What a person types: `rig.toml` and `session.toml`."""
