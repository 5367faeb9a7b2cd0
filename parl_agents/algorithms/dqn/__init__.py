"""Deep Q-learning with double Q targets and n-step returns."""
