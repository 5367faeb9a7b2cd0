"""Implicit Q-learning (Kostrikov, Nair and Levine, 2021): offline RL, which never asks the value of an unseen action."""
