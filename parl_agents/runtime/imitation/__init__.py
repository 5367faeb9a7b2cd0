"""What behaviour cloning and Diffusion Policy share: everything but the network and its loss."""
