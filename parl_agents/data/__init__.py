"""Replay and episode datasets. Nothing here imports Paddle."""

from parl_agents.data.episodes import Episodes
from parl_agents.data.formats import load, save
from parl_agents.data.recorder import Recorder
from parl_agents.data.replay import PrioritizedReplayBuffer, UniformReplayBuffer
from parl_agents.data.specs import ArraySpec
from parl_agents.data.windows import WindowDataset

__all__ = [
    "ArraySpec",
    "Episodes",
    "PrioritizedReplayBuffer",
    "Recorder",
    "UniformReplayBuffer",
    "WindowDataset",
    "load",
    "save",
]
