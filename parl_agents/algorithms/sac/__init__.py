"""Soft actor-critic with a learned temperature and n-step returns."""
