"""Behaviour cloning: supervised learning of the demonstrated action."""
