"""Replay: a checked uniform buffer, and n-step transitions on top of it."""

from parl_agents.data.replay.uniform import UniformReplayBuffer

__all__ = ["UniformReplayBuffer"]
