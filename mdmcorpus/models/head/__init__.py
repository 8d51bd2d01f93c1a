"""Head pose from point clouds. Only `dataset`, `network` and `training` need PyTorch."""
