"""Diffusion Policy (Chi et al., 2023): action sequences made by denoising, given the last observations."""
