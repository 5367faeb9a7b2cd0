"""From demonstrations to batches, and from plans to actions: what cloning and diffusion share."""
