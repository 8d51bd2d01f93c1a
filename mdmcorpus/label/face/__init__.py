"""The face in depth frames: its surface, the cap's placement on the head, and the depth camera's clock.

`step` alone reads the session, and `fit` runs the stages: `fusion` makes a surface of many depth frames,
`registration` finds that surface in single frames, and comparing those poses with the cap's gives the `depth_clock`
and the `placement` of the cap between `slips`. `landmarks` finds the nose and the eyes. `reference` compares two faces.

In a face's frame, x points out of the face, y to its left and z up. A *step* is a small motion as six numbers: a
rotation vector in radians, and a translation in metres.
"""
