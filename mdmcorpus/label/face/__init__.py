"""The face in depth frames: its surface, how the cap sits on the head, and the depth camera's clock."""
