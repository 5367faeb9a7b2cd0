"""Proximal policy optimisation with generalised advantage estimation, for discrete or continuous actions."""
