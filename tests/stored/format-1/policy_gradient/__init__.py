"""Softmax policy gradient (REINFORCE). Read model.py, algorithm.py, agent.py, then train.py."""
