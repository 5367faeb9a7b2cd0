"""Environment wrappers. Nothing here imports Paddle."""

from parl_agents.envs.wrappers import (
    ClipReward,
    EpisodicLife,
    FireReset,
    FrameStack,
    MaxAndSkip,
    NoopReset,
    ObsNorm,
    ObsTranspose,
    Ram,
    RewardNorm,
    RunningMeanStd,
    ScaledFloatFrame,
    WarpFrame,
    wrap,
)

__all__ = [
    "ClipReward",
    "EpisodicLife",
    "FireReset",
    "FrameStack",
    "MaxAndSkip",
    "NoopReset",
    "ObsNorm",
    "ObsTranspose",
    "Ram",
    "RewardNorm",
    "RunningMeanStd",
    "ScaledFloatFrame",
    "WarpFrame",
    "wrap",
]
