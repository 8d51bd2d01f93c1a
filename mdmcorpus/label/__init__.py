"""The steps that label a session: cap, cameras, face, head, board and gaze."""
