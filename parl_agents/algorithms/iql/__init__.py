"""Implicit Q-learning (Kostrikov, Nair and Levine, 2021): offline RL that values only logged actions."""
