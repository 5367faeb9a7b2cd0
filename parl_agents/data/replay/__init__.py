"""Replay: checked uniform and prioritised buffers, and n-step transitions on top of them."""

from parl_agents.data.replay.uniform import UniformReplayBuffer as UniformReplayBuffer  # its first home
