"""Finding AprilTags in pictures, and following rigid sets of them. Pictures in, poses out.

The detector's four corners only give a start. Poses and exact corners come from edges: an edge is the border between
one black and one white cell of a tag. To follow one frame through the code, read `sequence`, `tracker`, `predict`,
`measure` and `solver`, with `edges` at hand for the columns.
"""
