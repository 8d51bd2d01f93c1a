"""Finding AprilTags in pictures, and following rigid sets of them. Pictures in, poses out."""
