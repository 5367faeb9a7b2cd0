"""Building blocks on Paddle: tensors, layers, distributions, the optimiser, devices and saved state."""
