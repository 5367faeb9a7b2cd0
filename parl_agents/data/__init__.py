"""Replay and episode datasets. Nothing here imports Paddle."""

from typing import TYPE_CHECKING

from parl_agents.extras import on_first_use

if TYPE_CHECKING:
    from parl_agents.data.episodes import Episodes
    from parl_agents.data.formats import load, save
    from parl_agents.data.recorder import Recorder
    from parl_agents.data.replay.prioritized import PrioritizedReplayBuffer
    from parl_agents.data.replay.uniform import UniformReplayBuffer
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
__getattr__ = on_first_use(
    __name__,
    ArraySpec="specs",
    Episodes="episodes",
    PrioritizedReplayBuffer="replay.prioritized",
    Recorder="recorder",
    UniformReplayBuffer="replay.uniform",
    WindowDataset="windows",
    load="formats",
    save="formats",
)
