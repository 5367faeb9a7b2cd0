"""Checkpoints, run folders, and the migrations that keep old ones opening."""
